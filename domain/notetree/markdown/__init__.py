"""Markdown notes: the typed model and the parser that builds it."""

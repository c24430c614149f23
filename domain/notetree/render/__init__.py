"""Diffs and merges as people and programs read them: rows, summaries and JSON."""

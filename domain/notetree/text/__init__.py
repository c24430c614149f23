"""Helpers for plain text: encodings, lines, words, and the alignment of two sequences."""

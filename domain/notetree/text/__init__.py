"""Plain text: encodings, lines, words, and aligning two sequences."""

"""The three-way merge. `note.py` reads as the algorithm; start there."""

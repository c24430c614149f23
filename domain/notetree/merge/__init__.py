"""The three-way merge of notes. Start reading at `note.py`, which calls the steps in order."""

"""Change a part of a note, and leave every other byte as it is."""

"""The history of notes and sections in a repository, and citations of them."""

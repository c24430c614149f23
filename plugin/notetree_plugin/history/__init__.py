"""The history of notes and sections in a repository: log, blame, search, restore and citations.

Start at `states.py`, which reads the vault at any commit, and `walk.py`, which traces a section
back.
"""

"""`notetree solve` and the git merge driver: finish merges that git, Muse or a sync left open.

Each source of conflicts builds a `Case` (`case.py`), and `solver.py` merges the case, asks the
user, and writes the result.
"""

"""`notetree sync`: commit, fetch, merge and push without asking anything. Start at `cycle.py`.

A sync never leaves conflict markers. Where the sides conflict, one version stays in the note, and
the other goes into a conflict copy beside it. The merge commit records this as a "dispute", which
`notetree solve` resolves later.
"""

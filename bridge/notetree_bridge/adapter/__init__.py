"""The adapter, which answers a server's lookups: it finds an approval's commit, or makes it.

Start at `vault.py`. `committing.py` commits approvals in order, each as planned by
`from_journal.py`, or by `as_found.py` if it has no journal entry.
"""

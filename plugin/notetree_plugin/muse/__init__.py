"""Support for Muse, a version control system in which a plugin ("domain") diffs and merges.

`store.py` and `repository.py` read a repository without Muse. `plugin.py` is our domain,
`knowtation`. `launcher.py` runs Muse with that domain, and `guard.py` keeps its commands from
losing notes.
"""

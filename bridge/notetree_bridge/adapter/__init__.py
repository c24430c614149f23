"""Answer a server's lookups: find an approval's commit, or make it."""

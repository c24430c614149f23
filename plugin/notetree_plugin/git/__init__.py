"""Notes in a git repository."""

"""Write a vault's files, all or none, and record each change so that it can be undone."""

"""Where notes live: vault folders and repositories."""

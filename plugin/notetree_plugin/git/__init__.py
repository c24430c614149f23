"""Run git, read its commits, index and state, make commits, and install the driver and hooks."""

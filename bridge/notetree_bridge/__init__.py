"""notetree on the web."""

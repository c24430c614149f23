"""Follow a note or a section from one version to the next."""

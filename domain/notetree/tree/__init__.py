"""Match and merge trees of nodes, independently of any file format."""

"""Trees that are not Markdown. Each reads into `tree.items.Node`s, and writes them back."""

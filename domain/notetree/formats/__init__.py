"""Trees that are not Markdown. Each reads into `tree.items.Item`s, and writes them back."""

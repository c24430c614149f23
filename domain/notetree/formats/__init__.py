"""The formats of a vault's files: Markdown, mind maps and graphs. Start at `registry.py`."""

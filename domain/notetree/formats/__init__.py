"""A vault's file formats: Markdown, canvases, bases, mind maps, graphs and Obsidian's settings.

Start at `registry.py`, which picks the format for a file. `format.py` is the interface of each.
"""

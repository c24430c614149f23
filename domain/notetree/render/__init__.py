"""Present diffs and merges to people and programs: as rows, summaries, Markdown, HTML and JSON."""

"""Finding one's way in a vault: its index, lists, search, links and citations."""

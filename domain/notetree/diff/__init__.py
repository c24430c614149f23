"""The structural diff: typed changes between two notes, or two states of a vault."""

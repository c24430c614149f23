"""Check and repair the links of a vault on disk, and plan and report the moves of `notetree mv`."""

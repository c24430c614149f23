"""The life of a proposal: drafted, reviewed, approved into the vault, and given its ref."""

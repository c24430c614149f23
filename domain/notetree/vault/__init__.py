"""Many notes at once: what corresponds to what, their diff and their merge."""

"""Read files from the disk, say which of them belong to a vault, and give them as snapshots."""

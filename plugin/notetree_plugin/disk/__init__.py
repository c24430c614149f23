"""Read and write files on disk, decide which belong to a vault, and list them as snapshots."""

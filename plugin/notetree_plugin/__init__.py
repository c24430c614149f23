"""Read and write notes where they are stored: in a vault's folder, in git or in Muse."""

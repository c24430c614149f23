"""Operations on many notes at once: matching files and sections, links, diffs, merges and moves."""

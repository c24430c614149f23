"""The documented limits on size and depth. Input beyond them is refused with `LIMIT_EXCEEDED`."""

from notetree.errors import LimitError, TooLargeError

MAX_NOTE_BYTES = 10 * 1024 * 1024
# The most text that a structural merge accepts: a few seconds of work. Blank lines do not count.
MAX_MERGE_BYTES, MAX_MERGE_LINES = 1_000_000, 40_000
MAX_YAML_DEPTH = 64
MAX_JSON_DEPTH = 256
# The deepest nesting of a mind map. Each of its levels takes two levels of JSON.
MAX_TREE_DEPTH = 120
# How much YAML aliases may add to frontmatter when expanded: its characters, plus one per value.
MAX_YAML_EXPANSION = 1_000_000


def check_note_size(size: int) -> None:
    """Raise `TooLargeError` if a note of `size` bytes exceeds the limit of 10 MB."""
    if size > MAX_NOTE_BYTES:
        raise TooLargeError(
            "the note is larger than the limit of 10 MB; split it into smaller notes"
        )


def check_tree_depth(depth: int) -> None:
    """Raise `LimitError` if `depth` exceeds the limit on the nesting of nodes, as in a mind map."""
    if depth > MAX_TREE_DEPTH:
        raise LimitError(f"its nodes go deeper than the limit of {MAX_TREE_DEPTH} levels")


def check_merge_work(text: str) -> None:
    """Raise `LimitError` if `text` has too many bytes or lines to be merged by its structure.

    `text` is one version of a note, normally without the long stretches that no side changed.
    """
    size = len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))
    if size > MAX_MERGE_BYTES or text.count("\n") - text.count("\n\n") > MAX_MERGE_LINES:
        raise LimitError(
            f"the changed part of the note is past the limit of {MAX_MERGE_BYTES // 1000:,} kB or "
            f"{MAX_MERGE_LINES:,} lines for a structural merge"
        )

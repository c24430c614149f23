"""The stated limits. Past one of them, input is refused with `LIMIT_EXCEEDED`."""

from notetree.errors import LimitError, TooLargeError

MAX_NOTE_BYTES = 10 * 1024 * 1024
# What a structural merge takes on: a few seconds of work. Blank lines do not count.
MAX_MERGE_BYTES, MAX_MERGE_LINES = 1_000_000, 40_000
MAX_YAML_DEPTH = 64
MAX_JSON_DEPTH = 256
# Each level of a mind map takes two of JSON.
MAX_TREE_DEPTH = 120
# What aliases may add to frontmatter: characters, and one more for each value.
MAX_YAML_EXPANSION = 1_000_000


def check_note_size(size: int) -> None:
    if size > MAX_NOTE_BYTES:
        raise TooLargeError(
            "the note is larger than the limit of 10 MB; split it into smaller notes"
        )


def check_tree_depth(depth: int) -> None:
    if depth > MAX_TREE_DEPTH:
        raise LimitError(f"its nodes go deeper than the limit of {MAX_TREE_DEPTH} levels")


def check_merge_work(text: str) -> None:
    """`text` is what is left of one version when all that the three have alike is folded away."""
    size = len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))
    if size > MAX_MERGE_BYTES or text.count("\n") - text.count("\n\n") > MAX_MERGE_LINES:
        raise LimitError(
            f"the changed part of the note is past the limit of {MAX_MERGE_BYTES // 1000:,} kB or "
            f"{MAX_MERGE_LINES:,} lines for a structural merge"
        )

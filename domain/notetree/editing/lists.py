"""Even out the numbers and bullets of lists whose items come from two versions of a section."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from textwrap import dedent

from notetree.markdown.conventions import split_block
from notetree.markdown.parse import parse_note
from notetree.markdown.tree import TextNode, tree_of
from notetree.tree.node import walk


def blocks_of(body: str) -> TextNode:
    """Parse a section's `body` into a tree of blocks, never taking its start for frontmatter."""
    return tree_of(parse_note(f"\n{body}").root)


def with_even_lists(body: str, versions: Sequence[str]) -> str:
    """Return `body`, a mix of several `versions` of a text, with consistent list markers.

    Items are renumbered from 1 if they count up from 1 in every version. If each version uses a
    single kind of bullet, all items get the first version's, since another bullet would start
    another list.
    """
    root, trees = blocks_of(body), [*map(blocks_of, versions)]
    numbered = [item for tree in trees for item in _numbered(tree)]
    if numbered and all(_marker(node) == str(number) for number, node in numbered):
        for number, node in [*_numbered(root)]:
            _set_marker(node, str(number))
    bullets = [{_marker(node) for node in walk(tree) if _has_bullet(node)} for tree in trees]
    if all(len(kinds) == 1 for kinds in bullets):
        for node in filter(_has_bullet, walk(root)):
            _set_marker(node, *bullets[0])
    return "".join(node.source + node.gap_after for node in walk(root)).removeprefix("\n")


def list_markers(text: str) -> list[str]:
    """Return the list markers in `text`, such as `["-", "1"]`, to compare two texts by.

    First comes each top-level block's bullet or number, or "" if it is not a list item. Then come
    the numbers of nested items.
    """
    tops = blocks_of(dedent(text)).children
    nested = (_marker(node) for top in tops for node in walk(top) if node is not top)
    return [*map(_marker, tops), *filter(str.isdigit, nested)]


def _numbered(root: TextNode) -> Iterator[tuple[int, TextNode]]:
    """Yield (position in its list from 1, item) for each numbered list item below `root`."""
    for parent in walk(root):
        for is_numbered, items in groupby(parent.children, lambda node: _marker(node).isdigit()):
            if is_numbered:
                yield from enumerate(items, 1)


def _has_bullet(node: TextNode) -> bool:
    """Return whether `node` is a list item that starts with `-`, `*` or `+`."""
    return _marker(node) in ("-", "*", "+")


def _marker(node: TextNode) -> str:
    """Return the bullet or the number of a list item, as "-" or "12", or "" for any other block."""
    return split_block(node.text).marker.strip(".) \t") if node.is_item else ""


def _set_marker(node: TextNode, marker: str) -> None:
    """Replace the bullet or number of the list item `node` with `marker`.

    Do nothing if `marker` has another width and the item has further lines or children, as their
    indent would then be wrong.
    """
    # A wider number would need a deeper indent for all that is below it.
    is_one_line = not node.children and node.text.count("\n") <= 1
    if is_one_line or len(_marker(node)) == len(marker):
        node.text = node.text.replace(_marker(node), marker, 1)

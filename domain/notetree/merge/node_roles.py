"""Classify a block or a heading by its role, such as placeholder, entry or footer.

The merge uses these roles to decide how to combine what both sides added.
"""

from collections.abc import Hashable

from notetree.markdown.conventions import attribute_lines, prompt_of, split_block
from notetree.markdown.tree import DEFINITIONS, VERBATIM, TextNode
from notetree.merge.periods import period_of
from notetree.records.inline import merge_hashtags
from notetree.records.rules import is_placeholder
from notetree.threeway import Sides
from notetree.tree.node import walk


def is_unfilled(node: TextNode) -> bool:
    """Say whether a template left a node to be filled in."""
    if node.is_row:
        return is_placeholder(node.text.replace("|", " ").strip())
    return node.traits.is_replaceable and is_placeholder(text_without_marker(node).strip())


def is_filled_in_by(one: TextNode, other: TextNode) -> bool:
    """Say whether, of two versions with no base, `one` is the blank that `other` fills in."""
    (prompt, answer), (asked, filled) = (
        prompt_of(text_without_marker(node)) for node in (one, other)
    )
    is_unanswered = bool(prompt) and prompt == asked and is_placeholder(answer)
    return (is_unfilled(one) and not is_unfilled(other)) or (
        is_unanswered and not is_placeholder(filled)
    )


def text_without_marker(node: TextNode) -> str:
    if node.is_row:
        return node.text.lstrip(" \t>|")
    return node.text.lstrip("# ") if node.is_section else split_block(node.text).words


def is_entry(node: TextNode) -> bool:
    """Say whether a node makes sense without the siblings that were written with it."""
    return node.is_section or node.is_item or node.is_row or node.kind in DEFINITIONS


def is_numbered(node: TextNode) -> bool:
    """Say whether a heading or an item has a number.

    A date counts as a number only if its section has subsections.
    """
    name = text_without_marker(node).strip("[]*_ \n")
    is_day = period_of(f"{name}.md") and not any(child.is_section for child in node.children)
    return any(map(str.isdigit, name)) and not is_day


def have_different_prose(*tops: TextNode) -> bool:
    """Say whether both nodes hold prose or numbered steps that the other lacks.

    Two lists add up. Two paragraphs under one heading are more likely two accounts of one thing.
    """

    def is_prose(node: TextNode) -> bool:
        is_step = split_block(node.text).marker[:1].isdigit()
        return (is_step or not is_entry(node)) and not (node.attribute or is_unfilled(node))

    ours, theirs = ({node.heading for node in walk(top) if is_prose(node)} for top in tops)
    return bool(ours - theirs and theirs - ours)


def is_footer(node: TextNode) -> bool:
    """Say whether a node is of a kind that stays at a note's end, whatever heading is above it."""
    return node.kind in DEFINITIONS or node.text.startswith(("%%", "<!--"))


def text_and_labels(node: TextNode) -> set[str]:
    return {node.heading, *(f"{key.value}:" for key in node.keys if key.kind == "label")}


def field_names(node: TextNode) -> set[Hashable]:
    """Return the names of the attributes, `key:: value` lines or hashtags in a node."""
    if node.attribute:
        return {("field", node.attribute)}
    if node.is_section or node.is_item or node.kind in VERBATIM:
        return set()
    own = split_block(node.text).words
    lines = own.rstrip() + "\n"
    # The merge of hashtags gives a result only for a text that has nothing but hashtags.
    if merge_hashtags(Sides("", lines, lines)):
        return {"#tags"}
    return {("field", found.key) for line, found in attribute_lines(own) if found and "::" in line}

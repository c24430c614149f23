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


def is_placeholder_node(node: TextNode) -> bool:
    """Return whether `node` is a template's placeholder that nobody filled in, such as `- TBD`."""
    if node.is_row:
        return is_placeholder(node.text.replace("|", " ").strip())
    return node.traits.is_replaceable and is_placeholder(text_without_marker(node).strip())


def is_filled_in_by(blank: TextNode, filled_in: TextNode) -> bool:
    """Return whether `blank` is a template's placeholder, and `filled_in` has real text there.

    The placeholder may be the whole node, or the answer after a prompt that both share: `Mood:` and
    `Mood: calm`.
    """
    (prompt, answer), (asked, filled) = (
        prompt_of(text_without_marker(node)) for node in (blank, filled_in)
    )
    is_unanswered = bool(prompt) and prompt == asked and is_placeholder(answer)
    return (is_placeholder_node(blank) and not is_placeholder_node(filled_in)) or (
        is_unanswered and not is_placeholder(filled)
    )


def text_without_marker(node: TextNode) -> str:
    """Return a node's text without its leading `#` signs, bullet, checkbox or pipe."""
    if node.is_row:
        return node.text.lstrip(" \t>|")
    return node.text.lstrip("# ") if node.is_section else split_block(node.text).words


def is_entry(node: TextNode) -> bool:
    """Return whether `node` is a section, list item, table row, footnote or link definition.

    An entry makes sense without the siblings that were written with it, unlike a paragraph.
    """
    return node.is_section or node.is_item or node.is_row or node.kind in DEFINITIONS


def is_numbered(node: TextNode) -> bool:
    """Return whether a heading or an item has a number in its text, as "Step 2" has.

    A bare date, such as `2031-04-07`, is no number, unless it is a heading with subsections.
    """
    name = text_without_marker(node).strip("[]*_ \n")
    is_day = period_of(f"{name}.md") and not any(child.is_section for child in node.children)
    return any(map(str.isdigit, name)) and not is_day


def have_different_prose(*tops: TextNode) -> bool:
    """Return whether each of two subtrees has prose or numbered steps that the other lacks.

    If so, a merge should not simply combine them. Two bullet lists can be combined, but two
    paragraphs under one heading are more likely two accounts of the same thing.
    """

    def is_prose(node: TextNode) -> bool:
        """Return whether `node` is running text or a numbered step, and not a placeholder."""
        is_step = split_block(node.text).marker[:1].isdigit()
        return (is_step or not is_entry(node)) and not (node.attribute or is_placeholder_node(node))

    ours, theirs = ({node.heading for node in walk(top) if is_prose(node)} for top in tops)
    return bool(ours - theirs and theirs - ours)


def is_footer(node: TextNode) -> bool:
    """Return whether `node` is a footnote, a link definition or a comment.

    Those blocks tend to stay at a note's end, whatever heading is above them.
    """
    return node.kind in DEFINITIONS or node.text.startswith(("%%", "<!--"))


def text_and_labels(node: TextNode) -> set[str]:
    """Return a set of the node's normalised text and any label that starts it, like `hotel:`."""
    return {node.heading, *(f"{key.value}:" for key in node.keys if key.kind == "label")}


def field_names(node: TextNode) -> set[Hashable]:
    """Return the names of the fields that the block `node` sets, each as ("field", key).

    Those are its `key:: value` lines. An annotation line, such as `^id` or a caption, counts as one
    field. A block of only hashtags gives {"#tags"}. Sections, list items and code give an empty
    set.
    """
    if node.attribute:
        return {("field", node.attribute)}
    if node.is_section or node.is_item or node.kind in VERBATIM:
        return set()
    text = split_block(node.text).words
    lines = text.rstrip() + "\n"
    # The merge of hashtags gives a result only for a text that has nothing but hashtags.
    if merge_hashtags(Sides("", lines, lines)):
        return {"#tags"}
    return {("field", found.key) for line, found in attribute_lines(text) if found and "::" in line}

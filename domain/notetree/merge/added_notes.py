"""Merge two notes that the sides added under one name.

The note of a day, a week or a month is one note on every device, so its versions are joined.
Under any other name, such as `Untitled.md`, the two may have nothing to do with each other.
"""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace

from notetree.errors import NotetreeError
from notetree.limits import check_merge_work
from notetree.markdown.conventions import parts_of
from notetree.markdown.meaning import same_meaning
from notetree.markdown.model import BlockKind, Note
from notetree.markdown.parse import parse_note
from notetree.markdown.tree import DEFINITIONS, TextNode, cells, label_of, tree_of
from notetree.merge.check import worded_lines
from notetree.merge.envelope import without_envelope
from notetree.merge.frontmatter import merge_frontmatter
from notetree.merge.note import Draft, mark, merge_markdown
from notetree.merge.options import MergeOptions, Take
from notetree.merge.periods import period_of
from notetree.records.frontmatter import Frontmatter, comments_of
from notetree.records.rules import FieldRule, Rules, rule_of, set_members
from notetree.records.values import NULL, Value
from notetree.text.words import nfc
from notetree.threeway import Conflict, MergeResult, Reason, Resolution, Rule, Sides
from notetree.tree.node import SIDE_AND_OTHER, Tree

# The variables of a template that stand for the note's name, and all of its variables and scripts.
_NAME = r"\{\{ *(?:title|date(?::YYYY-MM-DD)?) *\}\}|<% *tp\.(?:file\.title|date\.now\(\)) *%>"
_VARIABLE = r"(?s)\{\{.*?\}\}|<%.*?%>"


def merge_added_notes(texts: Sides[str], path: str, options: MergeOptions) -> MergeResult:
    """Merge two different notes that have a blank base, by the rule for the name `path`."""
    if not (period := period_of(path)):
        return _keep_apart(texts, options)
    name = posixpath.splitext(posixpath.basename(path))[0]
    template = re.sub(_NAME, lambda _: name, options.template_for(path, period))
    if all(_is_made_from(template, text) for text in (texts.ours, texts.theirs)):
        texts = texts._replace(base=template)
    return merge_markdown(*texts, options)


def _is_made_from(template: str, text: str) -> bool:
    """Say whether a note has at least half of a template's lines, whatever it has filled in.

    A device may have made its note without the template, and must not seem to have deleted that.
    """
    lines = worded_lines(re.sub(_VARIABLE, "", without_envelope(template)))
    note = without_envelope(text)
    return bool(lines) and 2 * sum(line.partition(":")[0] in note for line in lines) >= len(lines)


def _keep_apart(texts: Sides[str], options: MergeOptions) -> MergeResult:
    """Return the note that holds all of the other, or else one conflict between the whole notes."""
    bare = Sides("", without_envelope(texts.ours), without_envelope(texts.theirs))
    if notes := _parsed(bare):
        fuller = [
            texts[side]
            for side, other in SIDE_AND_OTHER
            if _has_fields_of(
                notes[side].frontmatter, notes[other].frontmatter, options.field_rules
            )
            and _has_blocks_of(notes[side], notes[other])
        ]
        if fuller:
            return _whole(max(sorted(fuller), key=len), Rule.FULLER_EDIT, options)
        if options.take is Take.BOTH and (both := _one_after_the_other(notes, texts, options)):
            return both
    if options.takes_one_side:
        return _whole(texts[options.preferred], options.taken_rule, options)
    return mark(Draft([Conflict(Reason.BOTH_INSERTED, *bare)]), texts, options._replace(take=None))


def _parsed(texts: Sides[str]) -> Sides[Note] | None:
    """Parse the notes. Return None if one is past a limit."""
    try:
        for text in texts:
            check_merge_work(text)
        return Sides(*map(parse_note, texts))
    except NotetreeError:
        return None


def _whole(text: str, rule: Rule, options: MergeOptions) -> MergeResult:
    """Return a result that is exactly `text`, with the warnings that any merge would give of it."""
    return replace(merge_markdown(text, text, text, options), resolutions=(Resolution(rule),))


def _has_fields_of(longer: Frontmatter, shorter: Frontmatter, rules: Rules) -> bool:
    if longer.error or shorter.error:
        return shorter.source in ("", longer.source)
    has_comments = set(comments_of(shorter)) <= set(comments_of(longer))
    return has_comments and _has_value(dict(longer.values), dict(shorter.values), "", rules)


def _has_value(longer: Value, shorter: Value, key: str, rules: Rules) -> bool:
    """Return whether `longer` is `shorter`, but for more keys or more members of a set."""
    if isinstance(longer, dict) and isinstance(shorter, dict):
        return all(k in longer and _has_value(longer[k], v, k, rules) for k, v in shorter.items())
    if rule_of(key, rules) is FieldRule.SET and (members := set_members(shorter)) is not None:
        return set(members) <= set(set_members(longer) or ())
    return shorter in (longer, NULL)


def _has_blocks_of(longer: Note, shorter: Note) -> bool:
    """Return whether `longer` has each block of `shorter`, in order and below the same parent."""
    long, short = Tree(tree_of(longer.root)), Tree(tree_of(shorter.root))
    found, rest = {short.root: long.root}, iter(long.nodes[1:])
    for block in filter(lambda node: node.text.strip(), short.nodes[1:]):
        parent = found[short.parent[block]]
        same = (one for one in rest if _is_same(one, block) and parent in _ancestors(one, long))
        if (match := next(same, None)) is None:
            return False
        found[block] = match
    return True


def _is_same(one: TextNode, other: TextNode) -> bool:
    """Return whether two blocks differ at most in layout."""
    if (one.kind, one.state, one.above.split()) != (other.kind, other.state, other.above.split()):
        return False
    if one.kind is BlockKind.TABLE:
        return one.columns == other.columns and _cells(one) == _cells(other)
    if not one.is_item:
        return same_meaning(nfc(one.text), nfc(other.text))
    # Without its parent, an item's indent would make it code.
    first, second = (parts_of(nfc(n.text))._replace(indent="", marker="- ") for n in (one, other))
    return same_meaning(first.text, second.text)


def _cells(node: TextNode) -> list[str]:
    """Return the cells of a table's row or header, without their padding."""
    line = nfc(node.text).partition("\n")[0].strip(" \t>").removeprefix("|").removesuffix("|")
    return [cell.strip() for cell in cells(line)]


def _ancestors(node: TextNode, tree: Tree[TextNode]) -> Iterator[TextNode]:
    while node is not tree.root:
        node = tree.parent[node]
        yield node


def _one_after_the_other(
    notes: Sides[Note], texts: Sides[str], options: MergeOptions
) -> MergeResult | None:
    """Put both bodies below one frontmatter. Return None if a value or a label would be lost."""
    fields = merge_frontmatter(Sides(*(note.frontmatter for note in notes)), options.field_rules)
    ours, theirs = _definitions(notes.ours), _definitions(notes.theirs)
    if fields.superseded or not ours.isdisjoint(theirs):
        return None
    upper, lower = notes.ours.root.text.strip("\n"), notes.theirs.root.text.lstrip("\n")
    bodies = Conflict(Reason.BOTH_INSERTED, "", upper and f"{upper}\n\n", lower)
    result = mark(Draft([*fields.pieces, bodies]), texts, options)
    return result if result.clean else None


def _definitions(note: Note) -> set[str]:
    """Return the labels of the footnotes and links that a note defines."""
    return {
        label_of(b.text) for section in note.walk() for b in section.blocks if b.kind in DEFINITIONS
    }

"""Merge two notes that the sides added under one name.

The note of a day, a week or a month is one note on every device, so its versions are joined.
Under any other name, such as `Untitled.md`, the two may have nothing to do with each other.
"""

import posixpath
import re
from dataclasses import replace

from notetree.errors import InputError
from notetree.limits import check_merge_work
from notetree.markdown.conventions import split_block
from notetree.markdown.meaning import same_meaning
from notetree.markdown.model import BlockKind, Note
from notetree.markdown.parse import parse_note
from notetree.markdown.tree import TextNode, cells, tree_of
from notetree.merge.envelope import without_envelope
from notetree.merge.frontmatter import merge_frontmatter
from notetree.merge.inventory import worded_lines
from notetree.merge.note import MergeDraft, mark, merge_markdown
from notetree.merge.options import MergeOptions, Take
from notetree.merge.periods import period_of
from notetree.records.frontmatter import Frontmatter, comments_of
from notetree.records.rules import FieldRule, Rules, rule_of, set_members
from notetree.records.values import NULL, Value
from notetree.threeway import (
    Conflict,
    MergeResult,
    Reason,
    Resolution,
    Rule,
    Sides,
    choice_resolution,
)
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
    """Say whether a note has most of a template's lines, whatever it has filled in or ticked.

    A device may have made its note without the template, and must not seem to have deleted that.
    """
    wanted, found = (
        {line.partition(":")[0] for line in worded_lines(without_envelope(one))}
        for one in (re.sub(_VARIABLE, "\0", template), text)
    )
    # A line with a variable before any colon cannot be compared, so it is left out.
    wanted = {line for line in wanted if "\0" not in line}
    return 2 * len(wanted & found) > len(wanted)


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
            return _whole(max(sorted(fuller), key=len), Resolution(Rule.FULLER_EDIT), options)
        if options.take is Take.BOTH and (both := _one_after_the_other(notes, texts, options)):
            return both
    conflict = Conflict(Reason.BOTH_INSERTED, bare.base, bare.ours, bare.theirs)
    if options.takes_one_side:
        step = choice_resolution(conflict, options.taken_rule, options.device)
        return _whole(texts[options.preferred], step, options)
    return mark(MergeDraft([conflict]), texts, options._replace(take=None))


def _parsed(texts: Sides[str]) -> Sides[Note] | None:
    """Parse the notes. Return None if one is past a limit."""
    try:
        for text in texts:
            check_merge_work(text)
        return Sides(*map(parse_note, texts))
    except InputError:
        return None


def _whole(text: str, step: Resolution, options: MergeOptions) -> MergeResult:
    """Return a result that is exactly `text`, with the warnings that any merge would give of it."""
    return replace(merge_markdown(text, text, text, options), resolutions=(step,))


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
    """Return whether `longer` has each block of `shorter`, in order and under the same parent."""
    long, short = Tree(tree_of(longer.root)), Tree(tree_of(shorter.root))
    # Blocks at the top still match if the longer note only put a title above them.
    titles = [node for node in long.root.children if node.level == 1]
    homes = {short.root: [long.root]}
    if len(titles) == 1:
        homes[short.root] += titles
    rest = iter(long.nodes[1:])
    for block in filter(lambda node: node.text.strip(), short.nodes[1:]):
        parents = homes[short.parent[block]]
        same = (one for one in rest if long.parent[one] in parents and _is_same(one, block))
        if (match := next(same, None)) is None:
            return False
        homes[block] = [match]
    return True


def _is_same(one: TextNode, other: TextNode) -> bool:
    """Return whether two blocks differ at most in layout."""
    if (one.kind, one.state, one.above.split()) != (other.kind, other.state, other.above.split()):
        return False
    if one.kind is BlockKind.TABLE:
        return one.columns == other.columns and _cells(one) == _cells(other)
    if not one.is_item:
        return same_meaning(one.text, other.text)
    parts = [split_block(node.text) for node in (one, other)]
    if len({(p.indent.count(">"), p.marker[:1].isdigit()) for p in parts}) > 1:
        return False
    # Without its parent, an item's indent would make it code.
    return same_meaning(*(p._replace(indent="", marker="- ").text for p in parts))


def _cells(node: TextNode) -> list[str]:
    """Return the cells of a table's row or header, without their padding."""
    line = node.text.partition("\n")[0].strip(" \t>").removeprefix("|").removesuffix("|")
    return [cell.strip() for cell in cells(line)]


def _one_after_the_other(
    notes: Sides[Note], texts: Sides[str], options: MergeOptions
) -> MergeResult | None:
    """Put both bodies below one frontmatter. Return None if they cannot both stand."""
    fields = merge_frontmatter(Sides(*(note.frontmatter for note in notes)), options.field_rules)
    if fields.superseded:
        return None
    upper, lower = notes.ours.root.text.strip("\n"), notes.theirs.root.text.lstrip("\n")
    bodies = Conflict(Reason.BOTH_INSERTED, "", upper and f"{upper}\n\n", lower)
    result = mark(MergeDraft([*fields.pieces, bodies]), texts, options)
    return result if result.clean else None

"""Merge two notes that both sides created at the same path.

A daily, weekly or monthly note is the same note on every device, so its two versions are combined.
Under any other name, such as `Untitled.md`, the two notes may be unrelated.
"""

import posixpath
import re
from dataclasses import replace

from notetree.errors import InputError
from notetree.markdown.conventions import split_block
from notetree.markdown.meaning import same_meaning
from notetree.markdown.model import BlockKind, Note
from notetree.markdown.tree import TextNode, cells, tree_of
from notetree.merge.envelope import without_envelope
from notetree.merge.frontmatter import merge_frontmatter
from notetree.merge.inventory import worded_lines
from notetree.merge.note import MergeDraft, mark, merge_markdown, parse_versions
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

# _NAME matches the template variables that expand to the note's name. _VARIABLE matches any
# template variable or script.
_NAME = r"\{\{ *(?:title|date(?::YYYY-MM-DD)?) *\}\}|<% *tp\.(?:file\.title|date\.now\(\)) *%>"
_VARIABLE = r"(?s)\{\{.*?\}\}|<%.*?%>"


def merge_added_notes(texts: Sides[str], path: str, options: MergeOptions) -> MergeResult:
    """Merge two different notes that both sides created at `path`, so that the base is blank.

    Daily, weekly and monthly notes are combined, with their template as the base if both were made
    from it. Other notes conflict as a whole, unless one contains the other.
    """
    if not (period := period_of(path)):
        return _keep_apart(texts, options)
    name = posixpath.splitext(posixpath.basename(path))[0]
    template = re.sub(_NAME, lambda _: name, options.template_for(path, period))
    if all(_is_made_from(template, text) for text in (texts.ours, texts.theirs)):
        texts = texts._replace(base=template)
    return merge_markdown(*texts, options)


def _is_made_from(template: str, text: str) -> bool:
    """Return whether the note `text` was made from `template`: it has most of the template's lines.

    Lines are compared only up to a colon, so `Mood: calm` matches `Mood:`. A note that a device
    created without the template must not seem to have deleted the template's lines.
    """
    wanted, found = (
        {line.partition(":")[0] for line in worded_lines(without_envelope(version))}
        for version in (re.sub(_VARIABLE, "\0", template), text)
    )
    # A line with a variable before any colon cannot be compared, so it is left out.
    wanted = {line for line in wanted if "\0" not in line}
    return 2 * len(wanted & found) > len(wanted)


def _keep_apart(texts: Sides[str], options: MergeOptions) -> MergeResult:
    """Merge two possibly unrelated new notes without mixing their text.

    If one note contains all of the other, that note is the result. Otherwise the two whole notes
    are one conflict, which `options.take` may resolve.
    """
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
        resolution = choice_resolution(conflict, options.taken_rule, options.device)
        return _whole(texts[options.preferred], resolution, options)
    return mark(MergeDraft([conflict]), texts, options._replace(take=None))


def _parsed(texts: Sides[str]) -> Sides[Note] | None:
    """Parse the three texts as notes. Return None if any is too large or too complex to merge."""
    try:
        return parse_versions(texts)
    except InputError:
        return None


def _whole(text: str, resolution: Resolution, options: MergeOptions) -> MergeResult:
    """Return a clean merge result that is exactly `text`, with `resolution` as its only decision.

    The result has the warnings that any merge would give for that text.
    """
    return replace(merge_markdown(text, text, text, options), resolutions=(resolution,))


def _has_fields_of(longer: Frontmatter, shorter: Frontmatter, rules: Rules) -> bool:
    """Return whether the frontmatter `longer` has every field, value and comment of `shorter`.

    If either is invalid, `shorter` must be empty or have the same source text.
    """
    if longer.error or shorter.error:
        return shorter.source in ("", longer.source)
    has_comments = set(comments_of(shorter)) <= set(comments_of(longer))
    return has_comments and _has_value(dict(longer.values), dict(shorter.values), "", rules)


def _has_value(longer: Value, shorter: Value, key: str, rules: Rules) -> bool:
    """Return whether the frontmatter value `longer` contains all of `shorter`.

    A mapping may have more keys. A list may have more members if `rules` treat its field `key` as a
    set, like `tags`. Other values must be equal, unless `shorter` is null.
    """
    if isinstance(longer, dict) and isinstance(shorter, dict):
        return all(k in longer and _has_value(longer[k], v, k, rules) for k, v in shorter.items())
    if rule_of(key, rules) is FieldRule.SET and (members := set_members(shorter)) is not None:
        return set(members) <= set(set_members(longer) or ())
    return shorter in (longer, NULL)


def _has_blocks_of(longer: Note, shorter: Note) -> bool:
    """Return whether `longer` has each block of `shorter`, in order and under the same parent.

    Top-level blocks of `shorter` may also be under the only `# Title` of `longer`.
    """
    long, short = Tree(tree_of(longer.root)), Tree(tree_of(shorter.root))
    # Blocks at the top still match if the longer note only put a title above them.
    titles = [node for node in long.root.children if node.level == 1]
    allowed_parents = {short.root: [long.root]}
    if len(titles) == 1:
        allowed_parents[short.root] += titles
    rest = iter(long.nodes[1:])
    for block in filter(lambda node: node.text.strip(), short.nodes[1:]):
        parents = allowed_parents[short.parent[block]]
        same = (
            candidate
            for candidate in rest
            if long.parent[candidate] in parents and _is_same(candidate, block)
        )
        if (match := next(same, None)) is None:
            return False
        allowed_parents[block] = [match]
    return True


def _is_same(first: TextNode, second: TextNode) -> bool:
    """Return whether two blocks are equal apart from layout, such as wrapping or the bullet."""
    if (first.kind, first.state) != (second.kind, second.state):
        return False
    if first.above.split() != second.above.split():
        return False
    if first.kind is BlockKind.TABLE:
        return first.columns == second.columns and _cells(first) == _cells(second)
    if not first.is_item:
        return same_meaning(first.text, second.text)
    parts = [split_block(node.text) for node in (first, second)]
    if len({(p.indent.count(">"), p.marker[:1].isdigit()) for p in parts}) > 1:
        return False
    # Without its parent, an item's indent would make it code.
    return same_meaning(*(p._replace(indent="", marker="- ").text for p in parts))


def _cells(node: TextNode) -> list[str]:
    """Return the stripped cell texts of `node`, a row or the header of a Markdown table."""
    line = node.text.partition("\n")[0].strip(" \t>").removeprefix("|").removesuffix("|")
    return [cell.strip() for cell in cells(line)]


def _one_after_the_other(
    notes: Sides[Note], texts: Sides[str], options: MergeOptions
) -> MergeResult | None:
    """Merge two notes into one: the merged frontmatter, the body of ours, then the body of theirs.

    `texts` are the notes' raw texts. The caller's `options` must say to keep both sides of a
    conflict. Return None if a conflict is left, or if a frontmatter value would be dropped.
    """
    fields = merge_frontmatter(Sides(*(note.frontmatter for note in notes)), options.field_rules)
    if fields.superseded:
        return None
    upper, lower = notes.ours.root.text.strip("\n"), notes.theirs.root.text.lstrip("\n")
    bodies = Conflict(Reason.BOTH_INSERTED, "", upper and f"{upper}\n\n", lower)
    result = mark(MergeDraft([*fields.pieces, bodies]), texts, options)
    return result if result.clean else None

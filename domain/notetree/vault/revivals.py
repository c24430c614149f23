"""Find what a merge would bring back that a file once had and has since lost."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby

from notetree.markdown.model import Note
from notetree.merge.frontmatter import merge_frontmatter
from notetree.merge.note import with_heading_paths
from notetree.records.frontmatter import Frontmatter, body_of, split_frontmatter
from notetree.records.rules import FieldRule, Rules, is_unfilled, rule_of, set_members
from notetree.records.values import Value, texts
from notetree.text.align import hunks
from notetree.text.lines import split_lines
from notetree.threeway import Conflict, Piece, Reason, Resolution, Sides, join_pieces
from notetree.tree.node import THEIRS
from notetree.vault.units import TextEdit

Facts = Counter[tuple[str, ...]]


def disputed(pieces: Sequence[Piece], edits: Iterable[TextEdit]) -> list[Piece]:
    """Turn the lines that `edits` change into conflicts, whose own side is the edited text.

    The edits' offsets refer to our side's text. A conflict that is there already keeps its reason.
    """
    text = join_pieces(pieces)
    letters = list(text)
    for start, end, new in edits:
        if start < end:
            letters[start:end] = [new, *[""] * (end - start - 1)]
    result: list[Piece] = [piece for piece in pieces if isinstance(piece, Resolution)]
    start, lead = 0, ""
    for piece in _lines_and_conflicts(pieces):
        end = start + len(join_pieces([piece]))
        ours, theirs = "".join(letters[start:end]), lead + join_pieces([piece], THEIRS)
        lead = ""
        if ours[-1:] not in ("", "\n") and end < len(text):
            # The edits took the line's end away, so it runs on in the next one.
            letters[end], lead = ours + letters[end], theirs
        elif isinstance(piece, Conflict):
            result.append(replace(piece, ours=ours, theirs=theirs))
        elif ours == theirs:
            result.append(ours)
        else:
            _add_removal(result, ours, theirs)
        start = end
    return result


def placed(pieces: list[Piece]) -> list[Piece]:
    """Give each conflict over removed text its heading, or in frontmatter its field."""
    head = _frontmatter(join_pieces(pieces, THEIRS))
    ends = [*accumulate((len(f.text) for f in head.fields), initial=len(head.opening + head.lead))]
    result, offset = list[Piece](), 0
    for piece, located in zip(pieces, with_heading_paths(pieces), strict=True):
        if isinstance(located, Conflict) and located.reason is Reason.REMOVED:
            keys = (f.key for f, end in zip(head.fields, ends[1:], strict=True) if offset < end)
            result.append(replace(located, field=next(keys, None)))
        else:
            result.append(piece)
        offset += len(join_pieces([piece], THEIRS))
    return result


def field_removal(
    merged: str, note: str, earlier: Iterable[str], rules: Rules
) -> Iterator[TextEdit]:
    """Yield the edits that take out of merged frontmatter what the note has removed from its own.

    A merge with an earlier version as the base repeats the note's removals since that version.
    """

    def facts(head: Frontmatter) -> Facts:
        return Counter(_facts_of(dict(head.values), (), rules))

    full = lean = _frontmatter(merged)
    own = _frontmatter(note)
    heads = dict.fromkeys(text.removesuffix(body_of(text)) for text in earlier)
    versions = [*map(_frontmatter, heads)]
    # A list that the note removed whole counts as emptied, if the copy has a new member for it.
    new_facts = facts(full) - sum(map(facts, versions), Facts())
    lists = (f.key for f in full.fields if rule_of(f.key, rules) is FieldRule.SET)
    keys = {fact[0] for fact in new_facts}.intersection(lists) - own.values.keys()
    emptied = "".join(f"{key}{' =' if full.is_toml else ':'} []\n" for key in sorted(keys))
    stand_in = _frontmatter(full.opening + own.source + emptied + full.closing)
    for version in versions:
        if brings_back(Sides(facts(version), facts(own), facts(lean))):
            merged_fields = merge_frontmatter(Sides(version, stand_in, lean), rules)
            lean = _frontmatter(join_pieces(merged_fields.pieces))
    old = split_lines(full.text)
    new = split_lines(lean.text) if lean is full or lean.fields or own.opening else []
    starts = [0, *accumulate(map(len, old))]
    for i, i_end, j, j_end in hunks(old, new):
        yield TextEdit(starts[i], starts[i_end], "".join(new[j:j_end]))


def brings_back(facts: Sides[Facts]) -> bool:
    """Say whether theirs has something that the base had and that ours lacks."""
    return bool((facts.base & facts.theirs) - facts.ours)


def facts_in(document: Note) -> Facts:
    """Count the nodes of a canvas or a map, the lines of their texts, and their fields' values."""
    facts = Facts()
    for node in document.walk():
        facts.update((node.heading, line) for line in ("", *node.body.split("\n")))
        facts.update(_facts_of({f.key: f.value for f in node.fields}, (node.heading,), {}))
    return facts


def _facts_of(value: Value, path: tuple[str, ...], rules: Rules) -> Iterator[tuple[str, ...]]:
    """Yield a tuple for each key and value: `tags: [farm]` gives (tags,) and (tags, farm)."""
    if isinstance(value, dict):
        for key, member in value.items():
            yield (*path, key)
            yield from _facts_of(member, (*path, key), rules)
    elif not is_unfilled(value):
        members = set_members(value) if rule_of(path[-1], rules) is FieldRule.SET else None
        yield from ((*path, text) for text in members or texts(value))


def _frontmatter(text: str) -> Frontmatter:
    return split_frontmatter(text, toml=True)[0]


def _lines_and_conflicts(pieces: Iterable[Piece]) -> Iterator[Piece]:
    for is_conflict, run in groupby(pieces, key=lambda piece: isinstance(piece, Conflict)):
        alike = list(run)
        yield from alike if is_conflict else split_lines(join_pieces(alike))


def _add_removal(pieces: list[Piece], ours: str, theirs: str) -> None:
    """Append a conflict. Removed lines with only blank ones between them make one conflict."""
    k = len(pieces) - 1
    while k > 0 and pieces[k] == "\n":
        k -= 1
    last = pieces[k] if pieces else None
    if isinstance(last, Conflict) and last.reason is Reason.REMOVED and not (last.ours or ours):
        theirs = join_pieces(pieces[k:], THEIRS) + theirs
        del pieces[k:]
    pieces.append(Conflict(Reason.REMOVED, theirs, ours, theirs))

"""Stop a person's change to a section from being merged into another one that took its heading.

The merge pairs sections by heading, so it would mistake the new section for the old one, rewritten.

    base       Garage#Notes: gutters
    now        Garage#Log: gutters
    proposed   Roof#Notes: gutters, and a new Garage#Notes: cellar
    -> a conflict, and not Garage#Log: cellar
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from notetree.markdown.dialects import heading_key
from notetree.markdown.model import Section
from notetree.markdown.parse import parse_note
from notetree_bridge.proposals.edits import Obstacle, decoded_or_none
from notetree_bridge.proposals.move_records import headings_at
from notetree_bridge.proposals.wire import operations_of
from notetree_bridge.search.neighbourhood import Contents
from notetree_bridge.store.records import FileEdit, Proposal


def reused_heading_obstacles(
    proposal: Proposal, edits: Sequence[FileEdit], current: Contents
) -> Iterator[Obstacle]:
    """Yield a reason to refuse approval wherever a person's edit could land in the wrong section.

    That can happen if the proposal moves or renames a section and gives its heading to another
    section, while a person has changed the first one. Any change to the note's headings counts,
    since the person may have moved the section or given it a subsection. `edits` are the proposal's
    file changes, and `current` has the files' bytes today.
    """
    moved = _moved_headings(proposal, edits)
    for edit in edits:
        path = edit.old_path
        if path not in moved or edit.follow_problem or current[path] == edit.base:
            continue
        base, now, proposed = map(_sections, (edit.base, current[path], edit.proposed))
        old_outline = [section.heading_path for section in base]
        is_rearranged = old_outline != [section.heading_path for section in now]
        bodies = {(section.heading_path, section.body.strip()) for section in now}
        arrived = {heading_key(section.heading) for section in _missing(proposed, base)}
        for old in _missing(base, proposed):
            is_changed = is_rearranged or (old.heading_path, old.body.strip()) not in bodies
            if is_changed and heading_key(old.heading) in moved[path] & arrived:
                message = (
                    "the note has changed since the proposal, which puts another section "
                    f"'{old.heading}' in the place of its own; propose again"
                )
                yield Obstacle(message, path)


def _moved_headings(proposal: Proposal, edits: Sequence[FileEdit]) -> dict[str, set[str]]:
    """Map each note's path to the normalised headings that the proposal moves or renames.

    A change of only letter case or punctuation is no rename. `edits` record the sections that each
    move operation changed, even if it only repaired a link there. So a heading counts only if one
    move changed it in two notes, or if the move names it as its source or target.
    """
    goals = {
        str(number): (str(operation["from"]).strip(), str(operation["to"]).strip())
        for number, operation in enumerate(operations_of(proposal), 1)
        if operation.get("merge") or "#" in str(operation.get("from"))
        if not _only_respells(str(operation["from"]), str(operation["to"]))
    }
    changed: list[tuple[str | None, str, str]] = []
    for edit in edits:
        if not edit.is_repair:
            for move in edit.moves.keys() & goals:
                changed += [(edit.old_path, move, name) for name in headings_at(edit.moves[move])]
    counts = Counter((move, heading) for _, move, heading in changed)
    moved: dict[str, set[str]] = {}
    for path, move, heading in changed:
        if path and (
            counts[move, heading] > 1 or any(end.endswith(heading) for end in goals[move])
        ):
            moved.setdefault(path, set()).add(heading_key(heading))
    return moved


def _only_respells(source: str, goal: str) -> bool:
    """Return whether moving `source` to `goal` keeps the heading, apart from case or punctuation.

    Both are written `NOTE#HEADING`. The notes are not compared.
    """
    old, new = (heading_key(end.partition("#")[2]) for end in (source, goal))
    return "#" in goal and old == new


def _sections(data: bytes | None) -> list[Section]:
    """Return the sections of the note `data` that have a heading, in order.

    The list is empty if `data` is None or is not text.
    """
    return [section for section in parse_note(decoded_or_none(data) or "").walk() if section.level]


def _missing(sections: Sequence[Section], others: Sequence[Section]) -> list[Section]:
    """Return those of `sections` whose text equals that of none of `others`."""
    texts = {section.text.strip() for section in others}
    return [section for section in sections if section.text.strip() not in texts]

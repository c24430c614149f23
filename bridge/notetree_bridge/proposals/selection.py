"""Reduce a proposal's edits to the parts that a reviewer chose, with the reviewer's rewordings."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import replace
from typing import NamedTuple

from notetree.vault.change import ChangedSnapshot
from notetree.vault.link_repair import with_repaired_heading_links
from notetree.vault.note_parts import OLD, Part
from notetree.vault.parts import Wording
from notetree_bridge.errors import as_bad_request, bad_request
from notetree_bridge.proposals.choices import Choices, PlaceInNote
from notetree_bridge.proposals.edits import change_of
from notetree_bridge.proposals.wire import Verdict
from notetree_bridge.store.records import FileEdit


class ChosenParts(NamedTuple):
    """The result of a partial or reworded approval: the edits to write, and what to record."""

    # The edits with only the chosen changes, in the reviewer's wording.
    edits: list[FileEdit]
    # The API record's `partial`, which lists the chosen parts. None if parts were only reworded.
    partial: dict[str, object] | None
    # Whether each part was chosen, by its key in `Choices.keys`.
    taken: dict[str, bool]
    # The places of the conflicts that lie in what was chosen.
    disputed: set[PlaceInNote]
    # The place and the text of each rewording, as the record shows them.
    rewordings: list[dict[str, object]]
    # The reviewer's texts, and the proposed texts that they replace.
    rewritten: list[str]


def select(choices: Choices, verdict: Verdict) -> ChosenParts:
    """Return what to apply when a reviewer approves only some of a proposal, or rewords it.

    `choices` has the edits that the reviewer can tick, and `verdict` is the request to approve. The
    result has the reduced file edits, and a record of what was chosen. Raise a 400 if nothing is
    chosen, or if the chosen edits cannot be applied without others.
    """
    wording = _wording(choices, verdict.edits or {})
    whole = {*map(choices.find_note, verdict.notes or ())}
    named = {member for name in verdict.sections or () for member in choices.find_sections(name)}
    named |= {member for name in verdict.fields or () for member in choices.find_fields(name)}
    picked = {*(member for member in named if isinstance(member, Part)), *wording}
    picked |= {choices.find_part(name, "block") for name in verdict.blocks or ()}
    parts = {member for part in picked for member in choices.offered.get(part, [part])}
    files = {path for name in whole for path in choices.files_with(name)}
    whole_files = files if verdict.is_partial else choices.parts.of_file.keys()
    for path in whole_files:
        parts.update(choices.parts.of_file[path])
    places = {choices.place_of(member) if isinstance(member, Part) else member for member in named}
    disputed = {member for member in choices.disputed if member in places or member[0] in whole}
    if not (parts or disputed or verdict.resolutions):
        raise bad_request("choose at least one note, section, field or block")
    with as_bad_request():
        parts = choices.parts.completed(parts)
        made = [*_edits_with(choices, parts, {})]
        made = _reworded(choices, made, parts, wording) if wording else made
    taken = _taken(choices, parts)
    approved = _approved(choices, taken, disputed, names_notes=choices.is_set or bool(whole))
    return ChosenParts(
        made,
        approved if verdict.is_partial else None,
        {choices.keys[part]: is_taken for part, is_taken in taken.items()},
        disputed,
        [choices.whereabouts(part) | {"text": text} for part, text in wording.items()],
        [
            *wording.values(),
            *(choices.parts.notes[p.path].proposed_text(p) or "" for p in wording),
        ],
    )


def _wording(choices: Choices, edits: Mapping[str, str]) -> dict[Part, str]:
    """Return the reviewer's replacement texts `edits`, keyed by part instead of by the part's id.

    A part is one selectable change of a proposal, such as a block's, and `choices` has them all.
    Raise a 400 if a part has no proposed text to replace, or if its whole section is reworded too.
    """
    wording = {choices.find_part(name, "part"): text for name, text in edits.items()}
    for part in wording:
        note = choices.parts.notes[part.path]
        if note.proposed_text(part) is None:
            raise bad_request(f"{note.name_of(part)} has no proposed text here to reword")
        if part != part.section and part.section in wording:
            raise bad_request(f"{note.name_of(part)} is reworded twice: with its section too")
    return wording


def _reworded(
    choices: Choices, proposed: Sequence[FileEdit], parts: AbstractSet[Part], wording: Wording
) -> list[FileEdit]:
    """Return a proposal's file edits with only the chosen changes, in the reviewer's wording.

    `choices` has all the selectable changes, `parts` the chosen ones, and `wording` the reviewer's
    texts for some. Links to a reworded heading are repaired, by comparison with `proposed`, the
    same edits before rewording.
    """
    edits, old = [*_edits_with(choices, parts, wording)], choices.parts.states[OLD]
    before, after = (ChangedSnapshot(old, change_of(version)) for version in (proposed, edits))
    paths = [edit.path for edit in edits if edit.path]
    repaired = with_repaired_heading_links(before, after, paths, choices.parts.scanner)
    return [replace(e, proposed=repaired[e.path]) if e.path in repaired else e for e in edits]


def _edits_with(choices: Choices, parts: AbstractSet[Part], wording: Wording) -> Iterator[FileEdit]:
    """Yield the proposal's file edits, reduced to the changes that a reviewer chose.

    A part is one selectable change, such as a block's or a field's. `choices` has them all, `parts`
    the chosen ones, and `wording` the reviewer's replacement text for some. An edit that only
    repairs links is yielded only if all the moves that caused it are chosen.
    """
    change = choices.parts.making(parts, wording)
    made = {move for move, moved in choices.moves.items() if not parts.isdisjoint(moved)}
    for edit in choices.edits:
        edit_parts = choices.parts_of(edit)
        if edit.is_repair:
            if edit.moves and made >= edit.moves.keys():
                yield edit
        elif parts >= {*edit_parts} and all(part.path != edit.name for part in wording):
            yield edit
        elif not parts.isdisjoint(edit_parts):
            old_path = edit.old_path
            path = change.renames.get(old_path, old_path) if old_path else edit.name
            file = change.files.get(path)
            is_stamped = bool(file) and (edit.is_stamped or bool(wording) or not edit.path)
            proposed = file.after if file else edit.base
            yield replace(edit, path=path, proposed=proposed, is_stamped=is_stamped)


def _taken(choices: Choices, parts: AbstractSet[Part]) -> dict[Part, bool]:
    """Map each file, field and section that a proposal changes to whether the reviewer chose it.

    `choices` has all the selectable changes, and `parts` the chosen ones. A section of which only
    some changes are chosen gets an entry for each of its changes instead.
    """
    taken: dict[Part, bool] = {}
    for whole, members in choices.offered.items():
        answers = {part: part in parts for part in members}
        is_divided = whole.section and len({*answers.values()}) > 1
        taken |= answers if is_divided else {whole: any(answers.values())}
    return taken


def _approved(
    choices: Choices,
    taken: Mapping[Part, bool],
    disputed: Iterable[PlaceInNote],
    *,
    names_notes: bool,
) -> dict[str, object]:
    """Return the JSON that lists the sections, fields and blocks which a partial approval includes.

    `choices` has the proposal's parts (the changes that can be approved one by one), and `taken`
    says whether the reviewer chose each. `disputed` has the chosen sections and fields that
    conflict. With `names_notes`, the notes' paths are listed too. The API shows this JSON as a
    proposal's `partial`.
    """
    chosen = [part for part, is_taken in taken.items() if is_taken]
    blocks = [part for part in chosen if part not in choices.offered]
    places = [
        choices.place_of(part) or (part.path, None) for part in chosen if part in choices.offered
    ]
    places += sorted({*disputed}.difference(places), key=repr)
    approved: dict[str, object] = {
        "sections": [list(key) for _, key in places if isinstance(key, tuple)],
        "fields": sorted({key for _, key in places if isinstance(key, str)}),
    }
    if blocks:
        approved["blocks"] = [
            {"id": choices.id(member), **choices.whereabouts(member)} for member in blocks
        ]
    if names_notes:
        paths = {*(path for path, _ in places), *(part.path for part in blocks)}
        listed = (name for name in choices.numbers if choices.listed.get(name) in paths)
        approved["notes"] = [*dict.fromkeys((*listed, *sorted(paths)))]
    return approved

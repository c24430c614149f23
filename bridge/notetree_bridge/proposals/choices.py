"""The parts of a proposal that can be approved by themselves: notes, sections and fields.

The parts of one move are *tied*: with only some of them, text would be lost or doubled, or links
would break.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

from notetree.diff.model import NoteDiff, OutlineEntry, Status, VaultDiff
from notetree.editing.partial import is_choice, partly_changed
from notetree.formats.registry import diff_text
from notetree.markdown.parse import is_note_path
from notetree.merge.check import worded_lines
from notetree.records.frontmatter import split_frontmatter
from notetree.text.encoding import BOM, encoded, encoding_of
from notetree.text.lines import to_json, with_lf
from notetree.tree.node import HeadingPath, place
from notetree_bridge.errors import bad_request
from notetree_bridge.proposals.content import NOTE_CHANGED, refusal, text_of
from notetree_bridge.proposals.wire import NoteField, NoteSection, Verdict
from notetree_bridge.store.records import FileEdit

_NAMED = 5


class Part(NamedTuple):
    """A section by its position in the note's outline, a field by its key, or with None a file."""

    path: str
    key: int | str | None


# A note's path, with a section's heading path or a field's key.
PlaceInNote = tuple[str, HeadingPath | str]


class NoteChoices(NamedTuple):
    """Both are empty for a file that can only be chosen whole."""

    number: int
    sections: dict[int, HeadingPath]
    fields: list[str]


class Selection(NamedTuple):
    # With just the chosen changes.
    edits: list[FileEdit]
    # Which those are, as the record shows them.
    parts: dict[str, object]
    # Whether each part was chosen, by its key.
    taken: dict[str, bool]
    # The places of the conflicts that lie in what was chosen.
    disputed: set[PlaceInNote]


class Choices:
    """`diff` is that of the merged `edits`. Repaired links go with their move.

    A `disputed` place has a conflict. It can be named even if it has no other change.
    """

    def __init__(
        self,
        edits: Sequence[FileEdit],
        diff: VaultDiff,
        state_id: str,
        *,
        is_set: bool,
        disputed: Collection[PlaceInNote] = (),
    ) -> None:
        self._edits = edits = [edit for edit in edits if not edit.is_idle]
        self._state_id, self.is_set, self._disputed = state_id, is_set, {*disputed}
        self._diffs = {note.path: note for note in diff.notes}
        whole = {
            path
            for edit in edits
            if edit.old_path and edit.old_path != edit.path
            for path in (edit.old_path, edit.path)
        }
        self.notes: dict[str, NoteChoices] = {}
        for edit in (one for one in edits if not one.is_repair):
            for path in filter(None, (edit.path, edit.old_path)):
                note = self._diffs.get(path)
                if note and path not in whole and note.status is not Status.RENAMED:
                    sections = {
                        n: e.heading_path for n, e in enumerate(note.outline) if _is_choice(e)
                    }
                    fields = [*dict.fromkeys(c.field for c in note.header if c.field)]
                else:
                    sections, fields = {}, []
                self.notes.setdefault(path, NoteChoices(len(self.notes), sections, fields))

    @property
    def count(self) -> int:
        return sum(len(self.parts(path)) for path in self.notes)

    def id(self, path: str, position: int) -> str:
        """It names the state too, since a position means something else in another."""
        note = f"{self.notes[path].number}." if self.is_set else ""
        return f"{note}{position}@{self._state_id}"

    @cached_property
    def keys(self) -> dict[Part, str]:
        """For each part, a name that it keeps while other parts of its note change."""
        keys, seen = {}, Counter[PlaceInNote | str]()
        for part in (part for path in self.notes for part in self.parts(path)):
            seen[name := self._place(part) or part.path] += 1
            keys[part] = key_of(name, seen[name])
        return keys

    @cached_property
    def tied(self) -> set[Part]:
        return {part for tie in self._ties if len(tie) > 1 for part in tie}

    def report(self) -> dict[str, object]:
        return {
            "notes": [{"path": path, "fields": note.fields} for path, note in self.notes.items()],
            "sections": [
                {"id": self.id(path, position), "path": path, "heading_path": list(heading_path)}
                for path, note in self.notes.items()
                for position, heading_path in note.sections.items()
            ],
            "fields": [*dict.fromkeys(key for note in self.notes.values() for key in note.fields)],
            "together": [[*map(self._reported, tie)] for tie in self._ties if len(tie) > 1],
        }

    def chosen(self, verdict: Verdict) -> Selection:
        whole = {*map(self._note, verdict.notes or ())}
        named = {one for name in verdict.sections or () for one in self._sections(name)}
        named |= {one for name in verdict.fields or () for one in self._fields(name)}
        parts = {one for one in named if isinstance(one, Part)}
        parts |= {part for path in whole & self.notes.keys() for part in self.parts(path)}
        places = {*named, *map(self._place, parts)}
        disputed = {one for one in self._disputed if one in places or one[0] in whole}
        # A moved file is chosen by either of its names.
        for edit in self._edits:
            if edit.old_path and edit.path and not parts.isdisjoint(ends := _ends(edit)):
                parts |= ends
        if not (parts or disputed or verdict.resolutions):
            raise bad_request("choose at least one note, section or field")
        if missing := self._tied_to(parts):
            names = ", ".join(map(self._name, missing[:_NAMED])) + ", …" * (len(missing) > _NAMED)
            taken = next(p for tie in self._ties if not parts >= {*tie} for p in tie if p in parts)
            raise bad_request(f"{self._name(taken)} is half of a move; choose it with {names}")
        moves = {number for number, tie in self._moves.items() if not parts.isdisjoint(tie)}
        keys: dict[str, set[int | str | None]] = defaultdict(set)
        for path, key in parts:
            keys[path].add(key)
        edits = [
            edit if edit.is_repair else self._partly(edit, keys[edit.name])
            for edit in self._edits
            if (edit.moves and moves >= edit.moves.keys() if edit.is_repair else edit.name in keys)
        ]
        if self.is_set:
            _check_nothing_is_halved(self._edits, edits)
        ordered = [self._place(part) or (part.path, None) for part in self.keys if part in parts]
        ordered += sorted(disputed.difference(ordered), key=repr)
        approved: dict[str, object] = {
            "sections": [list(key) for _, key in ordered if isinstance(key, tuple)],
            "fields": sorted({key for _, key in ordered if isinstance(key, str)}),
        }
        approved |= {"notes": [*dict(ordered)]} if self.is_set or whole else {}
        by_key = {key: part in parts for part, key in self.keys.items()}
        return Selection(edits, approved, by_key, disputed)

    def parts(self, path: str) -> list[Part]:
        note = self.notes[path]
        keys: list[int | str | None] = [*note.fields, *note.sections]
        return [Part(path, key) for key in keys or [None]]

    def _tied_to(self, chosen: set[Part]) -> list[Part]:
        """The other parts that must go with these, and those that must go with them in turn."""
        reached, ties = dict.fromkeys(chosen), self._ties
        while touched := [tie for tie in ties if not reached.keys().isdisjoint(tie)]:
            ties = [tie for tie in ties if reached.keys().isdisjoint(tie)]
            reached |= dict.fromkeys(part for tie in touched for part in tie)
        return [part for part in reached if part not in chosen]

    def _place(self, part: Part) -> PlaceInNote | None:
        path, key = part
        if isinstance(key, int):
            return path, self.notes[path].sections[key]
        return None if key is None else (path, key)

    def _partly(self, edit: FileEdit, keys: set[int | str | None]) -> FileEdit:
        if None in keys or (self.is_set and len(keys) == len(self.parts(edit.name))):
            return edit
        old, new = (text_of(data) or "" for data in (edit.base, edit.proposed))
        shown = self._diffs[edit.name].outline
        positions = [
            position
            for position, owner in enumerate(_owners(diff_text(old, new, edit.name).outline, shown))
            if owner in keys
        ]
        text = partly_changed(old, new, positions, [key for key in keys if isinstance(key, str)])
        return replace(edit, proposed=encoded(text, encoding_of(edit.proposed or b"")))

    @cached_property
    def _moves(self) -> dict[str, list[Part]]:
        """The parts that each operation of moving changed."""
        moves = defaultdict[str, list[Part]](list)
        for edit in (one for one in self._edits if not one.is_repair):
            outline = note.outline if (note := self._diffs.get(edit.name)) else ()
            for number, places in edit.moves.items():
                changed = {one if isinstance(one, str) else tuple(one) for one in places}
                names = {
                    part: _heading_paths(outline[part.key])
                    if isinstance(part.key, int)
                    else {part.key}
                    for part in self.parts(edit.name)
                }
                found = changed & set[object]().union(*names.values())
                # If a later operation renamed what this one changed, any part may be that.
                is_untraceable = not changed or not all(_is_within(one, found) for one in changed)
                moves[number] += [
                    part for part in names if is_untraceable or not changed.isdisjoint(names[part])
                ]
        return moves

    @cached_property
    def _ties(self) -> list[list[Part]]:
        """What an operation moved, and what the diff shows to have passed between notes."""
        ties = [*self._moves.values()]
        ties += [
            sorted(_ends(edit))
            for edit in self._edits
            if edit.old_path and edit.path != edit.old_path and edit.path
        ]
        left, came = defaultdict[object, list[Part]](list), defaultdict[object, list[Part]](list)
        for path in self.notes if len(self.notes) > 1 else ():
            if note := self._diffs.get(path):
                for part, lost, gained in self._exchanged(note):
                    for texts, parts in ((lost, left), (gained, came)):
                        for text in texts:
                            parts[text].append(part)
                if note.old_path in self.notes:
                    ties.append([*self.parts(path), *self.parts(note.old_path)])
        # The same words that every note loses or gains have not moved.
        crossed = ([*left[text], *came[text]] for text in left if text in came)
        ties += [tie for tie in crossed if len({part.path for part in tie}) > 1]
        return [[*tie] for tie in dict.fromkeys(tuple(dict.fromkeys(tie)) for tie in ties)]

    def _exchanged(self, note: NoteDiff) -> Iterator[tuple[Part, set[object], set[object]]]:
        """Each changed section, with the sections and lines that left it and that came to it."""
        arrived: dict[object, object] = {}
        for position, entry in enumerate(note.outline):
            changes = [change for change in entry.changes if change.kind.subject == "section"]
            old = {line for change in changes for line in body_lines(change.old_text or "")}
            new = {line for change in changes for line in body_lines(change.new_text or "")}
            lost, gained = set[object](old - new), set[object](new - old)
            if entry.moved_to:
                lost.add((note.old_path or note.path, entry.heading_path))
            for change in (one for one in entry.changes if one.old_path):
                arrived[entry.heading_path] = (change.old_path, change.old_heading_path)
            if changes:
                # A subsection that was edited on the way comes with its section.
                gained |= {
                    arrived[one] for one in _with_ancestors(entry.heading_path) if one in arrived
                }
            is_own = position in self.notes[note.path].sections
            for part in [Part(note.path, position)] if is_own else self.parts(note.path):
                yield part, lost, gained

    def _note(self, path: str) -> str:
        if path not in self.notes and all(path != one for one, _ in self._disputed):
            is_repair = any(edit.path == path for edit in self._edits)
            why = (
                "only has links repaired, which go with their move"
                if is_repair
                else "is not changed"
            )
            raise bad_request(f"'{path}' {why}; choose among the diff's choices")
        return path

    def _fields(self, name: str | NoteField) -> Sequence[Part | PlaceInNote]:
        key, path = (name, None) if isinstance(name, str) else (name.field, self._note(name.path))
        notes = self.notes.items()
        found = [Part(p, key) for p, note in notes if path in (None, p) and key in note.fields]
        if named := found or self._disputes(path, key):
            return named
        raise bad_request(f"the proposal does not change the field '{key}'")

    def _sections(self, name: str | list[str] | NoteSection) -> Sequence[Part | PlaceInNote]:
        if isinstance(name, str):
            require_state(name, self._state_id)
            found, what = [*filter(None, [self._by_id.get(name)])], name
        else:
            path = None if isinstance(name, list) else self._note(name.path)
            wanted = tuple(name if isinstance(name, list) else name.heading_path)
            sections = ((p, note.sections) for p, note in self.notes.items() if path in (None, p))
            found = [Part(p, n) for p, some in sections for n in some if some[n] == wanted]
            if not found and (disputes := self._disputes(path, wanted)):
                return disputes
            what = place(wanted)
        if len(found) != 1:
            raise bad_request(
                f"'{what}' names {len(found)} changed sections; use an id from the diff's choices"
            )
        return found

    def _disputes(self, path: str | None, key: HeadingPath | str) -> list[PlaceInNote]:
        return [one for one in self._disputed if path in (None, one[0]) and one[1] == key]

    @cached_property
    def _by_id(self) -> dict[str, Part]:
        notes = self.notes.items()
        return {self.id(path, n): Part(path, n) for path, note in notes for n in note.sections}

    def _name(self, part: Part) -> str:
        path, key = part
        inside = place(self.notes[path].sections[key]) if isinstance(key, int) else key
        return f"'{inside}' in {path}" if inside else path

    def _reported(self, part: Part) -> dict[str, str]:
        path, key = part
        if isinstance(key, int):
            return {"path": path, "section": self.id(path, key)}
        return {"path": path} if key is None else {"path": path, "field": key}


def require_state(given_id: str, state_id: str) -> None:
    """The id of a section or a conflict ends with the state of the notes that it is for."""
    if "@" in given_id and not given_id.endswith(f"@{state_id}"):
        raise refusal(NOTE_CHANGED)


def key_of(*values: object) -> str:
    """A short name that tells nothing of them, and is safe in a page."""
    return sha256(to_json(values).encode()).hexdigest()[:16]


def _is_choice(entry: OutlineEntry) -> bool:
    return is_choice(entry) or bool(entry.moved_to)


def _ends(edit: FileEdit) -> set[Part]:
    return {Part(path, None) for path in (edit.old_path, edit.path) if path}


def _heading_paths(entry: OutlineEntry) -> set[object]:
    return {entry.heading_path, *(one.old_heading_path for one in entry.changes)}


def _with_ancestors(heading_path: HeadingPath) -> list[HeadingPath]:
    """Itself and the headings above it. The preamble is above none."""
    return [heading_path[:end] for end in range(len(heading_path), 0, -1)] or [()]


def _is_within(place: HeadingPath | str, places: AbstractSet[object]) -> bool:
    return not places.isdisjoint([place] if isinstance(place, str) else _with_ancestors(place))


def body_lines(text: str) -> list[str]:
    """Headings are alike by chance, so they are left out."""
    return [line for line in worded_lines(with_lf(text)).elements() if not re.match("#+ ", line)]


def _check_nothing_is_halved(whole: Sequence[FileEdit], chosen: Sequence[FileEdit]) -> None:
    """Whatever the ties missed: no line may end up rarer or commoner than with all or none."""
    with_all, notes = _line_gains(whole), defaultdict[str, list[str]](list)
    for edit in whole:
        for line in (line for line, gain in _line_gains([edit]).items() if gain):
            notes[line].append(edit.name)
    for line, gain in _line_gains(chosen).items():
        # A move within one note is `partly_changed`'s to judge.
        if len(notes[line]) > 1 and not min(with_all[line], 0) <= gain <= max(with_all[line], 0):
            names = ", ".join(notes[line][:_NAMED])
            raise bad_request(f"that is half of a move; choose more of {names}")


def lines_of_note(data: bytes | None) -> list[str]:
    return body_lines(split_frontmatter((text_of(data) or "").removeprefix(BOM))[1])


def _line_gains(edits: Iterable[FileEdit]) -> Counter[str]:
    """How many more of each line the notes' bodies have afterwards."""
    gains = Counter[str]()
    for edit in (one for one in edits if is_note_path(one.name) and not one.is_repair):
        gains.update(lines_of_note(edit.proposed))
        gains.subtract(lines_of_note(edit.base))
    return gains


def _owners(outline: Sequence[OutlineEntry], shown: Sequence[OutlineEntry]) -> Iterator[int]:
    """For each entry of one note's own diff, the entry that stands for it in the diff of them all.

    There, a section that left for another note or came from one stands for its subsections too.
    """
    position, choices = -1, dict[HeadingPath, int]()
    for entry in outline:
        following = shown[position + 1] if position + 1 < len(shown) else None
        position += bool(following and following.heading_path == entry.heading_path)
        if _is_choice(shown[position]):
            choices[entry.heading_path] = position
        above = (choices[one] for one in _with_ancestors(entry.heading_path) if one in choices)
        yield next(above, position) if is_choice(entry) else position

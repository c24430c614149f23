"""Offer a proposal's parts to a reviewer for partial approval: their ids and what each needs.

A *part* is the smallest change that can be approved alone: a file's name, a field, a heading or a
block. `notetree.vault.parts` finds the parts, and the *ties* that say which of them need others.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from collections.abc import Set as AbstractSet
from functools import cached_property
from hashlib import sha256
from itertools import product

from notetree.markdown.links import file_key
from notetree.text.lines import to_json
from notetree.tree.node import HeadingPath, place
from notetree.vault.note_parts import Part, PartKind
from notetree.vault.parts import ChangeParts
from notetree.vault.ties import TieReason
from notetree_bridge.errors import bad_request
from notetree_bridge.proposals.edits import NOTE_CHANGED, conflict_error
from notetree_bridge.proposals.wire import SET_STATE, NoteField, NoteSection
from notetree_bridge.store.records import FileEdit

# A note's path, with a section's heading path or a field's key.
PlaceInNote = tuple[str, HeadingPath | str]


class Choices:
    """Divides a proposal's `edits` into the changes that a reviewer can approve separately.

    Each is to a file, field, section or block. A note that only has its links repaired offers none.
    `disputed` lists the sections and fields with a conflict, which a reviewer can select even if
    they have no other change.
    """

    def __init__(
        self,
        edits: Sequence[FileEdit],
        parts: ChangeParts,
        state_id: str,
        disputed: Collection[PlaceInNote] = (),
    ) -> None:
        self.edits = [edit for edit in edits if not edit.is_noop]
        self.parts, self._state_id, self.disputed = parts, state_id, {*disputed}
        self.is_set = state_id.startswith(SET_STATE)
        main_edits = [edit for edit in self.edits if not edit.is_repair]
        names = dict.fromkeys(
            name for edit in main_edits for name in (edit.path, edit.old_path) if name
        )
        # Each name that a changed file has or had, with the number that it has in ids.
        self.numbers = {name: number for number, name in enumerate(names)}
        # For each of those names, the path under which the diff lists the file.
        self.listed = {name: path for path in parts.of_file for name in parts.names(path) if name}
        # The diff may pair files otherwise than the operations did, as when two swap their names.
        self._indivisible = set[str]()
        for edit in main_edits:
            if any(parts.names(path) != (edit.old_path, edit.path) for path in self.files_of(edit)):
                self._indivisible.update(self.files_of(edit))
                parts.tie(self.parts_of(edit))
        # The parts that each move operation changes, by its number. They are approved together.
        self.moves = defaultdict[str, list[Part]](list)
        for edit in main_edits:
            for move, places in edit.moves.items():
                self.moves[move] += self._changed_by_move(edit, places)
        for moved in self.moves.values():
            parts.tie(moved)
        self._tie_to_freed_names(main_edits)

    def _tie_to_freed_names(self, edits: Sequence[FileEdit]) -> None:
        """Record that a proposed move needs any rename or deletion in `edits` that frees its name.

        A reviewer then cannot approve the move alone. With `f.md` to `w/c.md` and `c.md` to `g.md`,
        `[[f]]` is repaired to `[[c]]`. If only the first move were approved, that link would lead
        to the old `c.md`.
        """
        freeing = defaultdict[str, list[Part]](list)
        for edit in edits:
            if edit.old_path and (key := file_key(edit.old_path)) != file_key(edit.path or ""):
                whole = (PartKind.NAME, PartKind.FILE)
                freeing[key] += (part for part in self.parts_of(edit) if part.kind in whole)
        for edit in edits:
            for move, needed in product(edit.moves, freeing[file_key(edit.path or "")]):
                self.parts.tie_links(self.moves[move], needed)

    def files_of(self, edit: FileEdit) -> list[str]:
        """Return the paths under which a proposal's diff lists the file that `edit` changes.

        There are two if the diff lists its old and its new path as different files.
        """
        names = (name for name in (edit.path, edit.old_path) if name in self.listed)
        return [*dict.fromkeys(self.listed[name] for name in names)]

    def files_with(self, name: str) -> set[str]:
        """Return the paths in a proposal that are approved if a reviewer selects the file `name`.

        They are the file whose old or new path is `name`, and any files that cannot be approved
        without it, as when two files swap names. Paths are spelled as in the proposal's diff.
        """
        files = {self.listed[name]} if name in self.listed else set()
        while files & self._indivisible:
            touching = (
                edit_files
                for edit_files in map(self.files_of, self.edits)
                if files.intersection(edit_files)
            )
            if (wider := files.union(*touching)) == files:
                break
            files = wider
        return files

    def parts_of(self, edit: FileEdit) -> list[Part]:
        """Return a proposal's separately approvable changes to the files that `edit` touches."""
        return [part for path in self.files_of(edit) for part in self.parts.of_file[path]]

    def _changed_by_move(self, edit: FileEdit, places: Sequence[list[str] | str]) -> list[Part]:
        """Return the selectable changes that one move operation of a proposal made in a file.

        `edit` is the proposal's edit of that file. `places` are the heading paths and field keys
        that the move touched when it was applied. If a later operation has renamed any of them,
        return all of the file's changes. A change of the file's name is always included.
        """
        changed = {place if isinstance(place, str) else tuple(place) for place in places}
        names = {part: self._names_of(part) for part in self.parts_of(edit)}
        found = changed & set[object]().union(*names.values())
        # If a later operation renamed what this move changed, that could now be any part.
        is_recorded = changed or any(part.kind is PartKind.NAME for part in names)
        is_untraceable = not (is_recorded and all(_is_within(place, found) for place in changed))
        return [
            part
            for part, part_names in names.items()
            if is_untraceable or part.kind is PartKind.NAME or not changed.isdisjoint(part_names)
        ]

    def _names_of(self, part: Part) -> set[object]:
        """Return the names of the place that `part`, one change in a proposal, applies to.

        That is a frontmatter field's key, or a section's old and new heading paths. A change to the
        whole file gives `{None}`.
        """
        if not part.section:
            return {part.key}
        entry = self.parts.notes[part.path].entry_of(part)
        return {entry.heading_path, *(change.old_heading_path for change in entry.changes)}

    @cached_property
    def offered(self) -> dict[Part, list[Part]]:
        """Map each field and section that a proposal changes to its separately approvable edits.

        Such an edit is, say, a renamed heading or a changed paragraph. A whole file is the key
        instead if it has no changed field or section, or must be approved whole.
        """
        offered = defaultdict[Part, list[Part]](list)
        for path, parts in self.parts.of_file.items():
            inner = [] if path in self._indivisible else [p for p in parts if p.key is not None]
            for part in inner:
                offered[part.section or part].append(part)
            if not inner:
                offered[Part(path, PartKind.FILE)] = parts
        return dict(offered)

    def id(self, part: Part) -> str:
        """Return the id by which a reviewer selects `part`, one of the changes in a proposal.

        The id is its position, and a hash (STATE) of the version of the notes that it is in:

            3@STATE    a section      3.h@STATE  its heading      3.b0@STATE  its first block
            f0@STATE   a field        1.3@STATE  section 3 of note 1, if there are several notes
        """
        if part.kind is PartKind.FIELD:
            name = f"f{self.parts.notes[part.path].header.index(part)}"
        else:
            suffixes = {PartKind.HEADING: ".h", PartKind.BLOCK: f".b{part.number}"}
            name = f"{part.key}{suffixes.get(part.kind, '')}"
        if self.is_set:
            name = f"{self.numbers[part.path]}.{name}"
        return f"{name}@{self._state_id}"

    @cached_property
    def _by_id(self) -> dict[str, Part]:
        """Map ids to a proposal's changed fields, sections, headings and blocks.

        Only those that a reviewer can select for approval are included.
        """
        named = (part for whole, members in self.offered.items() for part in (whole, *members))
        return {self.id(part): part for part in named if self._has_id(part)}

    def _has_id(self, part: Part) -> bool:
        """Return whether the proposed change `part` has an id by which a reviewer can select it.

        Return False for a change to a whole file, and for any change in a file that can only be
        approved whole.
        """
        return part.key is not None and part.path not in self._indivisible

    @cached_property
    def keys(self) -> dict[Part, str]:
        """Map each change that a reviewer can select in a proposal to a hash that identifies it.

        An approval of only some changes is stored as these hashes, since they, unlike ids, survive
        edits elsewhere in the note. A hash is made from the note's path and the heading path or
        field key, and for a block also from its text.
        """
        keys, seen = dict[Part, str](), Counter[object]()

        def add(part: Part, name: object) -> None:
            """Store an identifying hash for `part`, one selectable change in a proposal.

            It is made from `name` and the number of times that name has occurred, so equal names
            get different hashes.
            """
            seen[name] += 1
            keys[part] = key_of(name, seen[name])

        for whole, members in self.offered.items():
            add(whole, self.place_of(whole) or whole.path)
            if not whole.section:
                continue
            for part in members:
                change = self.parts.notes[part.path].blocks.get(part)
                texts = (change.old_text, change.new_text) if change else ()
                add(part, (self.place_of(part), *texts, part.kind.name))
        return keys

    @cached_property
    def needs(self) -> dict[Part, dict[Part, TieReason]]:
        """Map each change in a proposal to the others that must be approved with it, and why.

        Changes that are included automatically, such as the heading of a new section, are not
        listed.
        """
        needs = defaultdict[Part, dict[Part, TieReason]](dict)
        for part, needed, reason in self.parts.ties:
            is_own_file = part.path == needed.path and PartKind.FILE in (part.kind, needed.kind)
            is_own_heading = needed.kind is PartKind.HEADING and part.section == needed.section
            # A part's file, and a new section's heading, are included automatically.
            if not (is_own_file or (is_own_heading and self.parts.is_new_section(part))):
                needs[part].setdefault(needed, reason)
        return dict(needs)

    def report(self, with_text: bool) -> dict[str, object]:
        """Return JSON that lists a proposal's changes, from which a reviewer can select some.

        It lists notes, sections, blocks and fields, and the groups that depend on each other.
        `with_text` includes each block's old and new text.
        """
        fields = defaultdict[str, dict[object, str]](dict)
        for part in (part for part in self.offered if part.kind is PartKind.FIELD):
            fields[part.path][part.key] = self.id(part)
        sections = [part for part in self.offered if part.section]
        return {
            "notes": [
                {"path": name, "fields": [*fields[name]], "field_ids": fields[name]}
                for name in self.numbers
            ],
            "sections": [{"id": self.id(part), **self.whereabouts(part)} for part in sections],
            "blocks": [
                self._block(p, with_text) for section in sections for p in self.offered[section]
            ],
            "fields": [*dict.fromkeys(key for keys in fields.values() for key in keys)],
            "together": [[*map(self._reference, group)] for group in self._together()],
        }

    def _block(self, part: Part, with_text: bool) -> dict[str, object]:
        """Return JSON that describes `part`, a block or heading that a proposal changes.

        It has its id, location, type, what was done to it, and the other changes that must be
        approved with it. `with_text` adds its old and new text.
        """
        note = self.parts.notes[part.path]
        before, _ = note.versions_of(note.entry_of(part).node)
        old = before.heading_source.strip() if before else None
        if change := note.blocks.get(part):
            kind, acts = change.type, [*map(str, change.acts)]
        else:
            entry = note.entry_of(part)
            verbs = (
                change.kind.verb for change in entry.changes if change.kind.subject == "section"
            )
            kind, acts = "heading", ["moved"] if entry.moved_to else [*verbs]
        texts = {
            "old_text": change.old_text if change else old,
            "new_text": note.proposed_text(part),
        }
        return {
            "id": self.id(part),
            **self.whereabouts(part),
            "type": kind,
            "acts": acts,
            "needs": [*map(self._reference, self.needs.get(part, ()))],
        } | {name: text for name, text in texts.items() if with_text and text is not None}

    def _together(self) -> list[list[Part]]:
        """Return groups of a proposal's files, fields and sections that depend on each other.

        Two are in one group if a change in one cannot be approved without a change in the other,
        directly or through others.
        """
        groups: dict[Part, dict[Part, None]] = {}
        pairs = ((part, needed) for part, needs in self.needs.items() for needed in needs)
        for part, needed in pairs:
            ends = (self._whole_of(part), self._whole_of(needed))
            small, large = sorted((groups.get(end, {end: None}) for end in ends), key=len)
            if small is not large:
                large |= small
                groups |= dict.fromkeys((*small, *ends), large)
        distinct = {id(group): group for group in groups.values() if len(group) > 1}
        order = {part: number for number, part in enumerate(self.offered)}
        return [sorted(group, key=lambda p: order.get(p, -1)) for group in distinct.values()]

    def _whole_of(self, part: Part) -> Part:
        """Return the section, field or file under which the review page lists the change `part`."""
        if not self._has_id(part):
            return Part(part.path, PartKind.FILE)
        return part.section or part

    def _reference(self, part: Part) -> dict[str, object]:
        """Return JSON that identifies `part`, one change in a proposal.

        It has the file's path. If the change can be approved apart from its file, it also has a
        field key, section id or block id.
        """
        if not self._has_id(part):
            return {"path": part.path}
        if part.kind is PartKind.FIELD:
            return {"path": part.path, "field": part.key}
        name = "section" if part.kind is PartKind.SECTION else "block"
        return {"path": part.path, name: self.id(part)}

    def place_of(self, part: Part) -> PlaceInNote | None:
        """Return (note path, heading path or field key) for `part`, one change in a proposal.

        Return None if it is in no section or frontmatter field, as for a rename.
        """
        if part.section:
            return part.path, self.parts.notes[part.path].entry_of(part).heading_path
        return None if part.key is None else (part.path, str(part.key))

    def whereabouts(self, part: Part) -> dict[str, object]:
        """Return JSON that says where `part`, one change in a proposal, is.

        It has `path`, and either `field` (a frontmatter key) or `heading_path`, which is empty for
        a change to the whole file.
        """
        path, inside = self.place_of(part) or (part.path, ())
        named = {"field": inside} if isinstance(inside, str) else {"heading_path": [*inside]}
        return {"path": path, **named}

    def find_note(self, path: str) -> str:
        """Return `path` if a reviewer can select that note in the proposal, or else raise a 400.

        The note must be changed or have a conflict. Having only its links repaired is not enough.
        """
        if path not in self.numbers and all(path != other for other, _ in self.disputed):
            is_repair = any(edit.path == path for edit in self.edits)
            why = (
                "only has links repaired, which go with their move"
                if is_repair
                else "is not changed"
            )
            raise bad_request(f"'{path}' {why}; choose among the diff's choices")
        return path

    def find_part(self, given_id: str, noun: str) -> Part:
        """Return the proposal's changed section, heading, block or field whose id is `given_id`.

        Raise a 409 if the id was issued for another version of the notes. Raise a 400 if it is
        unknown, with a message that says that it names no `noun`.
        """
        require_state(given_id, self._state_id)
        if given_id not in self._by_id:
            raise bad_request(f"'{given_id}' names no {noun}; use an id from the diff's choices")
        return self._by_id[given_id]

    def find_fields(self, name: str | NoteField) -> Sequence[Part | PlaceInNote]:
        """Return the proposal's changes to the frontmatter field `name`.

        A string is a key, and matches in every note. If no change matches, return (note path, key)
        for each such field that has a conflict. Raise a 400 if there is none either.
        """
        if isinstance(name, str):
            key, path = name, None
        else:
            key, path = name.field, self.find_note(name.path)
        if found := self._at(path, key):
            return found
        raise bad_request(f"the proposal does not change the field '{key}'")

    def find_sections(self, name: str | list[str] | NoteSection) -> Sequence[Part | PlaceInNote]:
        """Return, in a list, the proposal's changed section that a reviewer means by `name`.

        `name` is an id, a heading path, or a note with a heading path. If the heading path matches
        no changed section, return (note path, heading path) for each match that has a conflict.
        Raise a 400 if nothing matches, or if several changed sections do.
        """
        if isinstance(name, str):
            return [self.find_part(name, "changed section")]
        if isinstance(name, list):
            path, wanted = None, tuple(name)
        else:
            path, wanted = self.find_note(name.path), tuple(name.heading_path)
        found = self._at(path, wanted)
        if not found or (len(found) > 1 and isinstance(found[0], Part)):
            raise bad_request(
                f"'{place(wanted)}' names {len(found)} changed sections; "
                "use an id from the diff's choices"
            )
        return found

    def _at(self, path: str | None, key: HeadingPath | str) -> Sequence[Part | PlaceInNote]:
        """Return a proposal's selectable changes to the section or field `key` of the note `path`.

        `key` is a heading path or a frontmatter key. A `path` of None means every note. If there is
        no such change, return instead (note path, `key`) for each of these notes that has a
        conflict at `key`.
        """
        offered = [
            part for part in self._by_place_in_note.get(key, ()) if path in (None, part.path)
        ]
        return offered or [
            place for place in self.disputed if path in (None, place[0]) and place[1] == key
        ]

    @cached_property
    def _by_place_in_note(self) -> dict[HeadingPath | str, list[Part]]:
        """Map each heading path and field key to the sections or fields a proposal changes there.

        There can be several, as in different notes. Only those that a reviewer can select are
        included.
        """
        found = defaultdict(list)
        for part in self.offered:
            if where := self.place_of(part):
                found[where[1]].append(part)
        return found


def require_state(given_id: str, state_id: str) -> None:
    """Raise a 409 if a reviewer selected a change in an outdated version of a proposal's diff.

    `given_id` is the id of the selected change or conflict. It ends in `@` and a hash of the notes
    as they were then, which must equal `state_id`, the hash now. An id with no `@` passes.
    """
    if "@" in given_id and not given_id.endswith(f"@{state_id}"):
        raise conflict_error(NOTE_CHANGED)


def key_of(*values: object) -> str:
    """Return a 16-digit hex hash of `values`, which is safe to use in HTML."""
    return sha256(to_json(values).encode()).hexdigest()[:16]


def _is_within(place: HeadingPath | str, places: AbstractSet[object]) -> bool:
    """Return whether `place`, a frontmatter key or a heading path, is in `places`.

    A heading path also counts if the path of one of its ancestor sections is there.
    """
    if isinstance(place, str):
        return place in places
    # The empty heading path is the text before the first heading, and no section's ancestor.
    shortest = 1 if place else 0
    return any(place[:end] in places for end in range(shortest, len(place) + 1))

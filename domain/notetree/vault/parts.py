"""Split a change of a vault into parts, and apply or undo a chosen subset of them.

A part is the change of a file's name or format, of a field, of a heading or of a block. A tie says
that one part needs another, as with the two ends of a move, or a link and its target. `restore -p`,
partial approval and the settling of conflicts all choose through this module.
"""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import replace
from functools import cache, cached_property
from itertools import islice
from textwrap import dedent

from notetree.diff.model import Act, NoteDiff, Status
from notetree.diff.note import ChangedSections
from notetree.editing.partial_blocks import PartialBlocks
from notetree.errors import InputError
from notetree.markdown.dialects import OBSIDIAN
from notetree.markdown.parse import is_note_path
from notetree.markdown.tree import TextNode
from notetree.text.encoding import encoded, encoding_of
from notetree.vault.change import ChangedSnapshot, FileChange, MemorySnapshot, VaultChange
from notetree.vault.correspondence import correspond
from notetree.vault.diff import diff_files
from notetree.vault.link_index import Scanner, name_keys
from notetree.vault.note_parts import NEW, OLD, NoteParts, Part, PartKind
from notetree.vault.partial_note import PartialNote
from notetree.vault.snapshot import Snapshot, differing_paths
from notetree.vault.ties import LinkTies, Tie, TieReason, mutual_ties, text_ties
from notetree.vault.wholeness import TextCheck, require_links

# The most parts that one error message names.
_NAMED = 5
# A person's own text for some parts, to use instead of the proposed text.
Wording = Mapping[Part, str]


class ChangeParts:
    """Splits the change from `old` to `new` into choosable parts, and applies any subset of them.

    A part is the change of one file name, field, heading or block. `scanner` resolves links. The
    files at `left_out` get no parts: the caller applies their changes itself.
    """

    def __init__(
        self, old: Snapshot, new: Snapshot, scanner: Scanner, left_out: Container[str] = ()
    ) -> None:
        self.states, self.scanner, self._left_out = (old, new), scanner, left_out
        self._found = correspond(old, new, differing_paths(old, new))
        changed = ChangedSections()
        listed = diff_files(self._found, changed)
        self.diffs = {diff.path: diff for diff in listed if diff.path not in left_out}
        self._comparison = changed.blocks
        self.notes = {
            path: NoteParts(diff, self._found, self._comparison)
            for path, diff in self.diffs.items()
            if path in self._found.pairs and all(map(is_note_path, filter(None, self.names(path))))
        }
        self.of_file = {path: [*self._parts_of(path)] for path in self.diffs}
        self._recorded: list[Tie] = []

    def _parts_of(self, path: str) -> Iterator[Part]:
        """Yield the parts of the file `path` in a diff: the changes that can be selected singly.

        Its rename, creation or deletion comes first, and then its field, heading and block changes.
        An edited file whose changes cannot be split has one part for its whole content.
        """
        (was, now), (old, new) = self.names(path), self.states
        if was and now and was != now:
            yield Part(path, PartKind.NAME)
        own = self.notes[path].parts if path in self.notes else []
        if not (was and now) or (not own and old.versions[was] != new.versions[now]):
            yield Part(path, PartKind.FILE)
        yield from own

    def names(self, path: str) -> tuple[str | None, str | None]:
        """Return the old and the new path of the file that the diff lists under `path`.

        A path is None if the file does not exist in that version.
        """
        return self._found.files[path]

    def _all_names(self, paths: Iterable[str]) -> list[str]:
        """Return the old and the new path of each file in `paths`, which are files of a diff.

        No path is listed twice, so only a renamed file gives two.
        """
        return [*dict.fromkeys(name for path in paths for name in self.names(path) if name)]

    def of_section(self, section: Part) -> list[Part]:
        """Return all parts (selectable changes in a diff) that lie in one section of a note.

        `section` is any part in that section, or the part that stands for the section itself.
        """
        note = self.notes[section.path]
        return note.sections[note.entry_of(section).node]

    def is_new_section(self, part: Part) -> bool:
        """Return whether `part`, a selectable change in a diff, is in a section new to its note."""
        note = self.notes[part.path] if part.section else None
        return note is not None and not note.versions_of(note.entry_of(part).node)[OLD]

    def tie(self, parts: Iterable[Part]) -> None:
        """Record that `parts`, selectable changes in a diff, form one move: choose all or none.

        Call this before any parts are chosen.
        """
        self._recorded += mutual_ties(parts, TieReason.MOVE)

    def tie_links(self, parts: Iterable[Part], needed: Part) -> None:
        """Record that `parts` cannot be chosen without `needed`, as their links would break.

        Each is one selectable change in a diff. Call this before any are chosen.
        """
        self._recorded += (Tie(part, needed, TieReason.LINK) for part in parts if part != needed)

    @cached_property
    def ties(self) -> list[Tie]:
        """Return every dependency of one selectable change in the diff on another.

        Each says that a change cannot be applied without the other. They come from moves, nesting,
        footnotes, links, and the creation or deletion of a file.
        """
        ties = [*self._recorded, *text_ties(self.notes, self._found, self._comparison)]
        whole = {path: Part(path, PartKind.FILE) for path in self.diffs.keys() - self.notes.keys()}
        ties += LinkTies(self.states, self.scanner, self._found, self.notes, whole)
        for path, (first, *others) in self.of_file.items():
            if self.diffs[path].status is Status.ADDED:
                ties += (Tie(part, first, TieReason.STRUCTURE) for part in others)
            elif self.diffs[path].status is Status.REMOVED:
                ties += (Tie(first, part, TieReason.STRUCTURE) for part in others)
        known = {part for parts in self.of_file.values() for part in parts}
        return [tie for tie in ties if tie.part in known and tie.needed in known]

    @cached_property
    def _needs(self) -> tuple[dict[Part, list[Part]], dict[Part, list[Part]]]:
        """Return two maps of the dependencies between parts (selectable changes in a diff).

        The first maps a part to those that must be applied with it, and the second to those that
        must be undone with it.
        """
        making, undoing = (defaultdict[Part, list[Part]](list) for _ in range(2))
        for part, needed, _ in self.ties:
            making[part].append(needed)
            undoing[needed].append(part)
        return making, undoing

    def with_ties(
        self, parts: Iterable[Part], *, undoing: bool = False, given: Container[Part] = ()
    ) -> set[Part]:
        """Return `parts`, selectable changes in a diff, plus all that they need, even indirectly.

        With `undoing`, return instead all that must be undone together with `parts`. The parts in
        `given` are left out, and so is what only they need. If the diff deletes a note (or, with
        `undoing`, adds it), selecting all its content also selects the file itself.
        """
        to_make, to_undo = self._needs
        needs = to_undo if undoing else to_make
        reached, pending = set[Part](), [*parts]
        vanishing = Status.ADDED if undoing else Status.REMOVED
        while pending:
            touched = set[str]()
            while pending:
                if (part := pending.pop()) not in reached and part not in given:
                    reached.add(part)
                    touched.add(part.path)
                    pending += needs.get(part, ())
            # If all of a note's content is removed, its file is removed too.
            for own in (self.of_file[p] for p in touched if self.diffs[p].status is vanishing):
                if all(part in reached or part in given for part in islice(own, 1, None)):
                    file_part = own[0]
                    if file_part not in reached and file_part not in given:
                        pending.append(file_part)
        return reached

    def completed(self, parts: Iterable[Part]) -> set[Part]:
        """Return `parts`, the changes that a reviewer selected in a diff, plus those they imply.

        A block of a new section implies its heading, and anything in a new note implies creating
        the file. Selecting all the content of a deleted note implies deleting the file. Raise
        `InputError` if a selected change depends on any other that is not selected.
        """
        chosen = set(parts)
        for part in [*filter(self.is_new_section, chosen)]:
            note = self.notes[part.path]
            chosen.add(note.headings[note.entry_of(part).node])
        for path in {part.path for part in chosen}:
            first, *others = self.of_file[path]
            status = self.diffs[path].status
            if status is Status.ADDED or (status is Status.REMOVED and chosen.issuperset(others)):
                chosen.add(first)
        for part, needed, reason in self.ties:
            if part in chosen and needed not in chosen:
                lacking = self.with_ties([part], given=chosen - {part}) - {part}
                # A new note comes with any of its parts, so it need not be named beside one.
                lacking -= {
                    Part(other.path, PartKind.FILE) for other in lacking if other.key is not None
                }
                ordered = (
                    other
                    for of_file in self.of_file.values()
                    for other in of_file
                    if other in lacking
                )
                names = [*dict.fromkeys(map(self._name_among(lacking), ordered))]
                listed = ", ".join(names[:_NAMED])
                if len(names) > _NAMED:
                    listed += ", …"
                raise InputError(
                    f"{self._name_among(chosen)(part)} {reason}; choose it with {listed}"
                )
        return chosen

    def _name_among(self, parts: AbstractSet[Part]) -> Callable[[Part], str]:
        """Return a function that names a part (a selectable change in a diff) for a message.

        It names the part's file, field, section or block. If `parts` includes every change in a
        section, it names that section instead of a block in it.
        """

        is_whole = cache(lambda section: parts >= {*self.of_section(section)})

        def name(part: Part) -> str:
            """Return the name by which a message calls `part`, one selectable change in a diff.

            That is the name of the changed file, field, section or block.
            """
            if part.key is None:
                return part.path
            named = part.section if part.section and is_whole(part.section) else part
            return self.notes[part.path].name_of(named)

        return name

    def shown(self, parts: AbstractSet[Part]) -> list[NoteDiff]:
        """Return a diff for each file that `parts` touch, showing only those parts.

        A part is one selectable change of a file name, field, heading or block. To save time,
        sections that have none of the parts are not diffed.
        """
        sections = dict[str, set[Part]]()
        for part in parts:
            of_note = sections.setdefault(part.path, set())
            if part.section:
                of_note.add(part.section)
        diffs = []
        for path in sorted(sections):
            note = self.notes.get(path)
            diff = note.shown(parts, sections[path]) if note else self.diffs[path]
            is_whole = diff.status is not Status.RENAMED and Part(path, PartKind.FILE) in parts
            if not (is_whole or Part(path, PartKind.NAME) in parts):
                diff = replace(diff, status=Status.MODIFIED, old_path=None)
            diffs.append(diff)
        return diffs

    def making(self, parts: AbstractSet[Part], wording: Wording | None = None) -> VaultChange:
        """Return the file writes that apply only `parts` to the vault's old state.

        A part is one selectable change in a diff, and `parts` must include all that they depend on.
        Raise `InputError` if applying them as proposed would lose or double text, or break a link.
        `wording` has a person's own text for some parts. It is applied after that check, and is
        refused only if it would change how other text parses.
        """
        change = self._checked_change(parts, {part.path for part in parts}, OLD)
        return self._change(parts, {p.path for p in parts}, OLD, wording) if wording else change

    def undoing(self, parts: AbstractSet[Part]) -> VaultChange:
        """Return the file writes that undo only `parts`, starting from the vault's new state.

        A part is one selectable change in the diff from the old state, such as the edit of a block.
        Raise `InputError` if the result would lose or double text, or break a link.
        """
        made = {part for of_file in self.of_file.values() for part in of_file} - parts
        return self._checked_change(made, {part.path for part in parts}, NEW)

    def _checked_change(self, made: AbstractSet[Part], paths: set[str], start: int) -> VaultChange:
        """Return the file writes and renames that leave `paths` with only the parts `made` applied.

        A part is one selectable change in a diff of two vault states. `start`, OLD or NEW, is the
        state that the writes apply to. Raise `InputError` if the result loses or doubles text, or
        has a newly broken link.
        """
        change = self._change(made, paths, start, {})
        result = ChangedSnapshot(self.states[start], change)
        self.require_whole(result)
        keys = {
            key for name in self._all_names(paths) for key in name_keys(name, self.scanner.dialect)
        }
        linking = (p for p in self.scanner.links_to(result, keys) if p not in self._left_out)
        index = self.scanner.index
        require_links(
            sorted({*self._all_names(self.diffs), *linking}), index(result), map(index, self.states)
        )
        return change

    def require_whole(
        self, result: Snapshot, base: Snapshot | None = None, rewritten: Sequence[str] = ()
    ) -> None:
        """Raise `InputError` if `result` has lost or doubled text.

        `result` is the vault with only some of the changes between its old and its new state
        applied. `base` is the common ancestor of the two states, if they are being merged. The
        texts in `rewritten`, which a person wrote or replaced, are not checked.
        """
        reworded = [
            (change.old_nodes[0], change.new_nodes[0])
            for note in self.notes.values()
            for change in note.blocks.values()
            if Act.EDITED in change.acts and change.acts[0] in (Act.MOVED, Act.REORDERED)
        ]
        check = TextCheck(self._all_names(self.diffs), *self.states, base)
        check.require_whole(result, reworded, rewritten)

    def _change(
        self, made: AbstractSet[Part], paths: set[str], start: int, wording: Wording
    ) -> VaultChange:
        """Return the file writes and renames that leave `paths` with only the parts `made` applied.

        A part is one selectable change in a diff of two vault states. `start`, OLD or NEW, is the
        state that the writes apply to. `wording` gives a person's own text for some parts, to use
        instead of the new text. The result is not checked for lost text or broken links.
        """
        is_made: dict[TextNode, bool] = {
            self._comparison.matching.new_of.get(node, node): part in made
            for note in self.notes.values()
            for node, part in note.owners.items()
        }
        blocks, renames, files = PartialBlocks(self._comparison, is_made), {}, {}
        for path in sorted(paths):
            names, own = self.names(path), self.of_file[path]
            end = NEW if own[0] in made else OLD
            name, goal = names[start], names[end]
            if name and goal and name != goal:
                renames[name] = goal
            content = [part for part in own if part.kind is not PartKind.NAME]
            reworded = {part: text for part, text in wording.items() if part.path == path}
            if not reworded and all((part in made) == (start == NEW) for part in content):
                continue
            # A file that cannot be read could not be restored later, so it is never replaced.
            try:
                before = self.states[start].read(name) if name else None
                after = self._content(path, made, blocks, start, reworded) if goal else None
            except InputError as error:
                raise error.about(path) from None
            if after != before:
                sources = {names[1 - start]} - {None, goal or path}
                files[goal or path] = FileChange(before, after, (*filter(None, sources),))
        return VaultChange(files, renames)

    def _content(
        self,
        path: str,
        made: AbstractSet[Part],
        blocks: PartialBlocks,
        start: int,
        wording: Wording,
    ) -> bytes:
        """Return the bytes of the file `path` with only the parts `made` applied.

        A part is one selectable change in a diff, and `blocks` has the blocks that result from this
        selection. `wording` has a person's own text for some parts.

        A partly changed file gets the line ends and encoding of the version `start`, OLD or NEW.
        But if the diff changes that format, the file gets the new format only if that change is in
        `made`.
        """
        names = self.names(path)
        sides = {part in made for part in self.of_file[path] if part.kind is not PartKind.NAME}
        is_whole = len(sides) == 1
        # This is the version whose line ends, encoding and spacing the result has.
        if (form := Part(path, PartKind.FORMAT)) in self.of_file[path]:
            side = NEW if form in made else OLD
        elif is_whole:
            side = NEW if True in sides else OLD
        else:
            side = start
        data = self.states[side if names[side] else 1 - side].read(names[side] or path)
        if is_whole and not wording:
            return data
        text = PartialNote(self.notes[path], made, blocks, side, wording).text()
        return encoded(text, encoding_of(data))


def tied_texts(texts: Sequence[tuple[str, str]]) -> list[tuple[int, int]]:
    """Return the index pairs (i, j) of conflicts in `texts` between which some text was moved.

    Each conflict is given as the texts of its two sides. Text is moved if one side has it in
    conflict i and the other in conflict j. Answering those two differently would lose or double it.
    """
    old, new = (
        MemorySnapshot(
            {f"{n}.md": encoded(f"\n{dedent(both[side])}", "utf-8") for n, both in enumerate(texts)}
        )
        for side in (OLD, NEW)
    )
    ties = ChangeParts(old, new, Scanner(OBSIDIAN)).ties if len(texts) > 1 else []
    paths = ((tie.part.path, tie.needed.path) for tie in ties if tie.reason is TieReason.MOVE)
    numbers = ((int(a.removesuffix(".md")), int(b.removesuffix(".md"))) for a, b in paths if a != b)
    return sorted(set(numbers))

"""The parts of a change to a vault, what ties them together, and the making of some of them.

    a file's name, its format, a field, a heading, a block      the parts
    a move, a footnote, a link and its target, a list's items   what ties them

`restore -p`, partial approval and the settling of conflicts all choose through this module.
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

_NAMED = 5
Wording = Mapping[Part, str]


class ChangeParts:
    """The parts of the change from `old` to `new`. Links resolve by the dialect of `scanner`.

    The files at `left_out` have no parts. The caller applies their changes itself.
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
        (was, now), (old, new) = self.names(path), self.states
        if was and now and was != now:
            yield Part(path, PartKind.NAME)
        own = self.notes[path].parts if path in self.notes else []
        if not (was and now) or (not own and old.versions[was] != new.versions[now]):
            yield Part(path, PartKind.FILE)
        yield from own

    def names(self, path: str) -> tuple[str | None, str | None]:
        """Return the old and the new path of the file that the diff lists under `path`."""
        return self._found.files[path]

    def _all_names(self, paths: Iterable[str]) -> list[str]:
        return [*dict.fromkeys(name for path in paths for name in self.names(path) if name)]

    def of_section(self, section: Part) -> list[Part]:
        """Return all parts of the section that a part is in, or stands for."""
        note = self.notes[section.path]
        return note.sections[note.entry_of(section).node]

    def is_new_section(self, part: Part) -> bool:
        """Say whether a part is in a section that its note did not have."""
        note = self.notes[part.path] if part.section else None
        return note is not None and not note.versions_of(note.entry_of(part).node)[OLD]

    def tie(self, parts: Iterable[Part]) -> None:
        """Record that some parts are one move. Call it before anything is chosen."""
        self._recorded += mutual_ties(parts, TieReason.MOVE)

    def tie_links(self, parts: Iterable[Part], needed: Part) -> None:
        """Record, before anything is chosen, that the links of some parts rely on `needed`."""
        self._recorded += (Tie(part, needed, TieReason.LINK) for part in parts if part != needed)

    @cached_property
    def ties(self) -> list[Tie]:
        """Return every tie between two parts."""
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
        """Return what each part needs in order to be made, and what in order to be undone."""
        making, undoing = (defaultdict[Part, list[Part]](list) for _ in range(2))
        for part, needed, _ in self.ties:
            making[part].append(needed)
            undoing[needed].append(part)
        return making, undoing

    def with_ties(
        self, parts: Iterable[Part], *, undoing: bool = False, given: Container[Part] = ()
    ) -> set[Part]:
        """Return some parts with all that they need, less those that are `given` already."""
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
            # A note of which nothing is left goes as a file too.
            for own in (self.of_file[p] for p in touched if self.diffs[p].status is vanishing):
                if all(part in reached or part in given for part in islice(own, 1, None)):
                    file_part = own[0]
                    if file_part not in reached and file_part not in given:
                        pending.append(file_part)
        return reached

    def completed(self, parts: Iterable[Part]) -> set[Part]:
        """Return the chosen parts, and the heading or file that each implies. Raise if any is tied
        to a part that is not chosen.

        A block of a new section brings its heading, and a part of a new note brings the file.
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
                lacking -= {Part(one.path, PartKind.FILE) for one in lacking if one.key is not None}
                ordered = (one for some in self.of_file.values() for one in some if one in lacking)
                names = [*dict.fromkeys(map(self._name_among(lacking), ordered))]
                listed = ", ".join(names[:_NAMED])
                if len(names) > _NAMED:
                    listed += ", …"
                raise InputError(
                    f"{self._name_among(chosen)(part)} {reason}; choose it with {listed}"
                )
        return chosen

    def _name_among(self, parts: AbstractSet[Part]) -> Callable[[Part], str]:
        """Return a function that names a part, by its section if all of that is among `parts`."""

        is_whole = cache(lambda section: parts >= {*self.of_section(section)})

        def name(part: Part) -> str:
            if part.key is None:
                return part.path
            named = part.section if part.section and is_whole(part.section) else part
            return self.notes[part.path].name_of(named)

        return name

    def shown(self, parts: AbstractSet[Part]) -> list[NoteDiff]:
        """Return the diff of just some parts. It looks at no section that they are not in."""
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
        """Return the change of `old` that makes some parts, which must have all that they need.

        The result is checked with the proposed texts. Then `wording`, a person's own text for some
        parts, takes their place; it is refused only if it would change how other text reads.
        """
        change = self._checked_change(parts, {part.path for part in parts}, OLD)
        return self._change(parts, {p.path for p in parts}, OLD, wording) if wording else change

    def undoing(self, parts: AbstractSet[Part]) -> VaultChange:
        """Return the change of `new` that takes some parts back, and leaves all else as it is."""
        made = {part for some in self.of_file.values() for part in some} - parts
        return self._checked_change(made, {part.path for part in parts}, NEW)

    def _checked_change(self, made: AbstractSet[Part], paths: set[str], start: int) -> VaultChange:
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
        """Raise if a mix of `old` and `new` loses or doubles text. See `TextCheck`."""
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
        """Return the change of the state `start` after which the files at `paths` have `made`."""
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
            # What cannot be read cannot be kept, and so is not replaced.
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
        """Return the bytes of a file that is there when the parts `made` are made."""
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
    """Return the pairs of conflicts that are two ends of a move, by their positions in `texts`.

    Each conflict is given as its two sides. Unlike answers to such a pair lose or double text.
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

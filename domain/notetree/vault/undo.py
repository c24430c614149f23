"""Go through what was done to a vault, and undo the changes that a person picks."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from notetree.diff.fields import frontmatter_changes
from notetree.diff.model import VaultDiff
from notetree.diff.note import Migrations, Outliner
from notetree.editing.partial import is_choice, partly_changed
from notetree.errors import InputError
from notetree.markdown.dialects import GITHUB
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import is_note_path, section_lines
from notetree.markdown.scan import NoteScan
from notetree.text.encoding import encoded, encoding_of
from notetree.text.lines import line_endings, usual_ending, with_lf
from notetree.tree.match import match_trees
from notetree.vault.change import Change, ChangedSnapshot, FileChange
from notetree.vault.correspondence import correspond
from notetree.vault.diff import diff_vault
from notetree.vault.snapshot import Snapshot, differing_paths


class Answer(Enum):
    """To the question whether to undo a change."""

    YES = "y"
    NO = "n"
    # This one and the rest of its file; none of those.
    REST = "a"
    NONE = "d"
    QUIT = "q"


class _Part(NamedTuple):
    """One thing about a file. With no other value set, it is all of its content."""

    path: str
    is_name: bool = False
    field: str | None = None
    # A position in the outline of the diff that would undo everything.
    section: int | None = None


class Undo:
    """A change is one section, field, name or whole file, with all that cannot be parted from it:
    the subsections of a section that came or went, the other end of a move, and a footnote."""

    def __init__(self, then: Snapshot, now: Snapshot, wanted: Callable[[str], bool]) -> None:
        self._then, self._now = then, now
        self._found = correspond(then, now, differing_paths(then, now))
        self._chosen: set[_Part] = set()
        self._content = lru_cache(maxsize=8)(self._undone)
        self._groups: dict[_Part, set[_Part]] = {}
        self._part_of: dict[object, _Part] = {}
        for path, (was, name) in sorted(self._found.files.items()):
            if was and name and was != name:
                self._join(_Part(path, is_name=True))
            if was and name and then.versions[was] == now.versions[name]:
                continue
            if was and name and is_note_path(path) and path in self._found.pairs:
                self._add_parts(path, *self._found.pairs[path])
            else:
                self._join(_Part(path))
        migrations = self._found.migrations
        for after, arrival in migrations.arrived.items():
            homes = (p for p, (was, _) in self._found.files.items() if was == arrival.path)
            left = self._part_of.get(arrival.section, _Part(next(homes)))
            self._join(
                left, self._part_of.get(after, _Part(migrations.departed_to[arrival.section]))
            )
        self._wanted = {
            p for p, names in self._found.files.items() if any(map(wanted, filter(None, names)))
        }
        # The files that cannot be put back, each with the reason.
        self.passed_over: dict[str, str] = {}

    def choose(self, ask: Callable[[VaultDiff], Answer]) -> Change:
        """`ask` is shown what was done."""
        by_file: dict[str, list[set[_Part]]] = defaultdict(list)
        for group in {id(group): group for group in self._groups.values()}.values():
            for path in {part.path for part in group}:
                by_file[path].append(group)
        for path in sorted(self._wanted):
            if not self._choose_in(path, by_file[path], ask):
                break
        return self._changes(self._chosen).with_traced_sources()

    def _choose_in(
        self, path: str, groups: list[set[_Part]], ask: Callable[[VaultDiff], Answer]
    ) -> bool:
        """False if the questions are to end. A change of two files is asked about in the first."""
        own = [one for one in groups if path == min({part.path for part in one} & self._wanted)]
        unasked, answer = set[_Part]().union(*own), Answer.NO
        for group in self._questions(path, own, groups):
            answer = answer if answer is Answer.REST else ask(self._diff(group))
            if answer in (Answer.NONE, Answer.QUIT):
                break
            if answer is Answer.REST and self._is_possible(group | unasked):
                group = group | unasked
            unasked -= group
            self._chosen |= group if answer is not Answer.NO else set()
        return answer is not Answer.QUIT

    def _add_parts(self, path: str, then: Note, now: Note) -> None:
        for change in frontmatter_changes(then.frontmatter, now.frontmatter):
            if change.field:
                self._join(_Part(path, field=change.field))
        matching = match_trees(now.root, then.root)
        outline = list(Outliner(matching, path, Migrations()).entries(then.root, 0))
        parts = {e.node: _Part(path, section=n) for n, e in enumerate(outline) if is_choice(e)}
        self._part_of |= parts
        for entry in filter(is_choice, outline):
            blocks = (block for change in entry.changes for block in change.blocks)
            together = [entry.node, *(block.destination for block in blocks)]
            for tree, other in ((matching.old, matching.new_of), (matching.new, matching.old_of)):
                if (
                    entry.node in tree.parent
                    and not {entry.node, tree.parent[entry.node]} & other.keys()
                ):
                    together.append(tree.parent[entry.node])
            self._join(*(parts[node] for node in together if node in parts))
        for sections in (*_sharing_labels(then, now), *_sharing_labels(now, then)):
            nodes = {matching.new_of.get(section, section) for section in sections}
            self._join(*(parts[node] for node in nodes if node in parts))

    def _join(self, *parts: _Part) -> None:
        group = set(parts).union(*(self._groups.get(part, ()) for part in parts))
        self._groups |= dict.fromkeys((*parts, *group), group)

    def _questions(
        self, path: str, own: list[set[_Part]], groups: list[set[_Part]]
    ) -> Iterator[set[_Part]]:
        """Each change that can be undone by itself, and then those that can only be together."""
        waiting: set[_Part] = set()
        for group in (one for one in own if not one <= self._chosen):
            if self._is_possible(group):
                yield group
            else:
                waiting |= group
        if waiting - self._chosen and self._is_possible(waiting):
            yield waiting
            waiting = set()
        # What is left is the file's format, or what can only be undone with all the rest.
        rest = waiting | {_Part(path)}
        is_all_undone = all(one <= self._chosen or one <= waiting for one in groups)
        if is_all_undone and self._is_possible(rest) and self._differs(rest):
            yield rest

    def _is_possible(self, group: set[_Part]) -> bool:
        try:
            self._changes(self._around(group) | group)
        except InputError as error:
            self.passed_over |= {part.path: str(error) for part in group}
            return False
        for part in group:
            self.passed_over.pop(part.path, None)
        return True

    def _around(self, group: set[_Part]) -> set[_Part]:
        """What has been chosen already in the same files."""
        paths = {part.path for part in group}
        return {part for part in self._chosen if part.path in paths}

    def _differs(self, group: set[_Part]) -> bool:
        return self._changes(self._around(group) | group) != self._changes(self._around(group))

    def _diff(self, group: set[_Part]) -> VaultDiff:
        chosen = self._around(group)
        undone, kept = (
            ChangedSnapshot(self._now, self._changes(p)) for p in (chosen | group, chosen)
        )
        return diff_vault(undone, kept)

    def _changes(self, parts: Iterable[_Part]) -> Change:
        by_file: dict[str, list[_Part]] = defaultdict(list)
        for part in sorted(parts, key=lambda part: part.path):
            by_file[part.path].append(part)
        renames, files = {}, {}
        for path, own in by_file.items():
            was, name = self._found.files[path]
            if was and _Part(path, is_name=True) in own:
                renames[path] = was
            if any(not part.is_name for part in own):
                # What cannot be read cannot be kept, and so is not replaced.
                current = self._now.read(name) if name else None
                if (content := self._content(path, frozenset(own), current or b"")) != current:
                    goal = renames.get(path, path)
                    sources = (was,) if was and was != goal else ()
                    files[goal] = FileChange(current, content, sources)
        return Change(files, renames)

    def _undone(self, path: str, parts: frozenset[_Part], current: bytes) -> bytes | None:
        if _Part(path) in parts:
            was = self._found.files[path].old
            return self._then.read(was) if was else None
        then, now = (note.text for note in self._found.pairs[path])
        if len(line_endings(now)) == 1:
            then = with_lf(then).replace("\n", usual_ending(now))
        sections = [part.section for part in parts if part.section is not None]
        text = partly_changed(now, then, sections, [part.field for part in parts if part.field])
        return encoded(text, encoding_of(current))


def _sharing_labels(note: Note, other: Note) -> Iterator[list[Section]]:
    """For each definition that `other` lacks, the sections that hold it and use it."""
    own, others = (NoteScan(one.text, GITHUB) for one in (note, other))
    sections, starts = zip(*section_lines(note).items(), strict=True)
    lines = {
        key: [one.lines.start]
        for key, one in own.definitions.items()
        if key not in others.definitions
    }
    for use in own.uses:
        lines.get(use.key, []).append(use.lines.start)
    return ([sections[bisect_right(starts, line) - 1] for line in some] for some in lines.values())

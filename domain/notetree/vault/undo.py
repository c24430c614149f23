"""Ask about each change between two states of a vault, and plan to undo the chosen ones."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum
from itertools import groupby
from typing import NamedTuple

from notetree.diff.model import NoteDiff, Status
from notetree.errors import InputError
from notetree.vault.change import VaultChange
from notetree.vault.link_index import Scanner
from notetree.vault.note_parts import NoteParts, Part, PartKind
from notetree.vault.parts import ChangeParts
from notetree.vault.snapshot import Snapshot


class UndoReply(Enum):
    """A person's answer when asked whether to undo a change. Each value is the key to press."""

    YES = "y"
    NO = "n"
    # Ask separately about each of the change's sections or blocks.
    SPLIT = "s"
    # REST undoes this change and the remaining ones in its file. NONE keeps them all.
    REST = "a"
    NONE = "d"
    QUIT = "q"


class UndoQuestion(NamedTuple):
    """A question whether to undo a change, together with everything that must be undone with it."""

    # The diffs of the change.
    diffs: Sequence[NoteDiff]
    can_split: bool = False
    # Whether this repeats a question with more changes, as the first could not be undone alone.
    is_widened: bool = False


class Undo:
    """Asks a person about each change from `then` to `now`, and plans to undo the chosen ones."""

    def __init__(
        self,
        then: Snapshot,
        now: Snapshot,
        scanner: Scanner,
        ask: Callable[[UndoQuestion], UndoReply],
    ) -> None:
        self._states, self._parts, self._ask = (then, now), ChangeParts(then, now, scanner), ask
        # The changes that the person has said yes to, and all of their parts.
        self._accepted: list[set[Part]] = []
        self._chosen: set[Part] = set()
        # The parts that were shown in a question to which they said no.
        self._declined: set[Part] = set()
        # The parts that the person chose to keep, and all the parts that these need.
        self._kept: set[Part] = set()
        # Maps each file in which something cannot be undone to the reason.
        self.passed_over: dict[str, str] = {}

    def choose(self, wanted: Callable[[str], bool]) -> VaultChange:
        """Ask the user which changes to undo, and return the file edits that would undo them.

        Only files whose old or new path passes `wanted` are asked about. Nothing is written.
        """
        for path in self._parts.of_file:
            is_wanted = any(map(wanted, filter(None, self._parts.names(path))))
            if is_wanted and self._ask_about(path) is UndoReply.QUIT:
                break
        try:
            change = self._parts.undoing(self._chosen)
        except InputError:
            change = self._parts.undoing(self._possible())
        return change.with_traced_sources()

    def _ask_about(self, path: str) -> UndoReply:
        """Ask whether to undo each change in `path`, record the answers, and return the last.

        A change is not offered if undoing it would also undo something that the person chose to
        keep. Return NO if nothing was asked.
        """
        pending, reply = deque(self._changes_of(path)), UndoReply.NO
        while pending and reply is not UndoReply.QUIT:
            unasked = [part for part in pending.popleft() if part not in self._chosen]
            own = [part for part in unasked if part not in self._kept]
            group = self._with_ties(own)
            pieces = self._pieces(own, group) if group else []
            if not (group and self._kept.isdisjoint(group)):
                pending.extendleft(reversed(pieces))
                # Say why nothing is asked, unless the person declined a change in this file.
                if unasked and not pieces and self._declined.isdisjoint(self._parts.of_file[path]):
                    self.passed_over[path] = "it is tied to a change that you kept"
                continue
            if not self._is_readable(group):
                continue
            if reply not in (UndoReply.REST, UndoReply.NONE):
                reply = self._ask(UndoQuestion(self._parts.shown(group), bool(pieces)))
            if reply is UndoReply.SPLIT:
                pending.extendleft(reversed(pieces or [own]))
            elif reply in (UndoReply.YES, UndoReply.REST):
                self._accepted.append({*group})
                self._chosen |= group
            else:
                self._declined |= group
                self._kept |= self._parts.with_ties(own, given=self._kept)
        return reply

    def _changes_of(self, path: str) -> Iterator[list[Part]]:
        """Yield the changes to the file `path`, as one list for each "undo this?" question.

        A list usually covers one field, one section or a rename. A created or deleted file is
        usually a single list.
        """
        parts, note = self._parts.of_file[path], self._parts.notes.get(path)
        if not note or note.diff.status in (Status.ADDED, Status.REMOVED):
            if parts[0].kind is PartKind.FILE:
                yield parts
            else:
                yield from ([part] for part in parts)
            return
        yield from ([part] for part in parts if not part.section)
        yield from _sections(note)

    def _pieces(self, parts: list[Part], group: frozenset[Part]) -> list[list[Part]]:
        """Split the changes `parts` by section, or else by block, to ask about each separately.

        `group` is everything that must be undone with `parts`. Return an empty list if splitting is
        useless, because undoing any one piece would need all of `group`.
        """
        by_section = [[*run] for _, run in groupby(parts, lambda part: part.section or part)]
        # Undoing a heading can take the blocks below it along, so it is asked about last.
        by_block = [[part] for part in sorted(parts, key=lambda p: p.kind is not PartKind.BLOCK)]
        for pieces in (sorted(by_section, key=lambda piece: piece[0].key is None), by_block):
            # If a piece needs the first one undone too, trying the first one is enough.
            tied = self._parts.with_ties(pieces[0], given=self._chosen)
            free = (piece for piece in pieces if tied.isdisjoint(piece))
            if len(pieces) > 1 and any(
                self._with_ties(candidate) != group for candidate in (pieces[0], *free)
            ):
                return pieces
        return []

    def _with_ties(self, parts: Iterable[Part]) -> frozenset[Part]:
        """Return the changes `parts` plus every other change that must be undone with them.

        Changes that the person has already chosen to undo are left out.
        """
        return frozenset(self._parts.with_ties(parts, undoing=True, given=self._chosen))

    def _is_readable(self, group: frozenset[Part]) -> bool:
        """Return whether the files that `group`, a set of changes to undo, replaces are readable.

        Only changes to a whole file are checked, in both its versions. The first unreadable file is
        recorded, with its error, in `passed_over`.
        """
        for path in (p.path for p in group if p.kind is PartKind.FILE):
            try:
                for state, name in zip(self._states, self._parts.names(path), strict=True):
                    if name:
                        state.read(name)
            except InputError as error:
                self.passed_over[path] = str(error)
                return False
        return True

    def _possible(self) -> set[Part]:
        """Return the changes to undo, when those that the person picked cannot all be undone.

        As many picks as possible are included. For each remaining pick, the person is asked whether
        to undo more of the same note, if that makes it possible.

        This is rare. For example, if two subsections both got a deeper level, undoing only the
        first would put the second below it.
        """
        self._chosen = set()
        for group, error in [*self._add_possible(self._accepted)]:
            paths = {part.path for part in group}
            others = [part for path in paths for part in self._parts.of_file[path]]
            headings = [part for part in others if part.kind is PartKind.HEADING]
            wider = (self._with_ties([*group, *more]) for more in ([], headings, others))
            found = next((candidate for candidate in wider if not self._fault(candidate)), None)
            if found is None or not self._accepts_widened(found):
                self.passed_over |= {path: error.removeprefix(f"{path}: ") for path in paths}
            else:
                self._chosen |= found
        return self._chosen

    def _accepts_widened(self, parts: frozenset[Part]) -> bool:
        """Return whether the user agrees to undo `parts`: a picked change plus those that it needs.

        The user is asked, unless they have already agreed to each of them.
        """
        if parts <= set[Part]().union(*self._accepted):
            return True
        reply = self._ask(UndoQuestion(self._parts.shown(parts), is_widened=True))
        return reply in (UndoReply.YES, UndoReply.REST)

    def _add_possible(self, groups: list[set[Part]]) -> Iterator[tuple[set[Part], str]]:
        """Mark for undoing as many of the `groups` of changes as can be undone, found by bisection.

        Yield each group that cannot be undone, with the reason.
        """
        parts = self._with_ties(part for group in groups for part in group)
        if not (fault := self._fault(parts)):
            self._chosen |= parts
        elif len(groups) == 1:
            yield groups[0], fault
        else:
            yield from self._add_possible(groups[: len(groups) // 2])
            yield from self._add_possible(groups[len(groups) // 2 :])

    def _fault(self, parts: frozenset[Part]) -> str | None:
        """Return why the changes `parts` cannot be undone along with those already chosen.

        Return None if they can.
        """
        try:
            self._parts.undoing(self._chosen | parts)
        except InputError as error:
            return str(error)
        return None


def _sections(note: NoteParts) -> Iterator[list[Part]]:
    """Yield the heading and block changes in `note`, as one list for each changed section.

    The list of an added or removed section includes the changes of its added or removed
    subsections.
    """
    runs: dict[object, list[Part]] = {}
    for node, parts in note.sections.items():
        tree = note.matching.new if node in note.matching.new.position else note.matching.old
        top = node
        while not (note.is_paired(top) or note.is_paired(tree.parent[top])):
            top = tree.parent[top]
        runs.setdefault(top, []).extend(parts)
    yield from runs.values()

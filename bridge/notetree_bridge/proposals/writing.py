"""Write the files of a decision: all of them, or in the end none.

A person may edit them at any moment, and the process may die at any step. So each step first asks
whether it was made already, and `finish` can be called any number of times.
"""

from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from notetree.errors import NotetreeError, UnavailableError
from notetree.merge.options import MergeOptions
from notetree.threeway import Sides
from notetree_bridge.clock import iso
from notetree_bridge.proposals.content import (
    NOTE_CHANGED,
    read_current,
    refusal,
    stamped,
)
from notetree_bridge.proposals.merging import merge_edits, merge_versions
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.store.proposals import ProposalStore
from notetree_bridge.store.records import Decision, FileEdit, Write
from notetree_plugin.disk.vault import on_disk
from notetree_plugin.journal.replace import Replacement, replace_if_unchanged

_ATTEMPTS = 5


class Writer:
    def __init__(
        self, store: ProposalStore, index: VaultIndex, decision: Decision, proposed_by: str
    ) -> None:
        self._store, self._index, self._vault = store, index, index.vault
        self.decision, self._proposed_by = decision, proposed_by
        # The numbers of the writes that this process knows to be made.
        self._made: set[int] = set()
        # Where each renamed file comes from. Either name stands for two files in turn, so an edit
        # under it cannot be merged: it might land in the wrong one.
        self._old_paths = {
            n["path"]: n["old_path"] for n in decision.notes or () if "old_path" in n
        }
        self._renamed = {*self._old_paths, *self._old_paths.values()}

    def finish(self) -> None:
        """Whatever a person has saved meanwhile is merged in. If it cannot be, this raises."""
        if self.decision.is_undoing:
            raise refusal(NOTE_CHANGED)
        for _ in range(_ATTEMPTS):
            current = dict(self._unmade())
            if current:
                self._require_arrived(but=current)
            if any(data != self.decision.writes[n].expected for n, data in current.items()):
                self._merge_anew(current)
            if all(map(self._make, current)):
                return
        raise refusal("the note keeps changing; try again")

    def undo(self) -> None:
        """Take back what was written. A person's edit of that stays, in it or beside it."""
        self._vault.require_present()
        self._store.mark_undoing(self.decision.proposal_id)
        writes = [
            (write, step)
            for number, write in enumerate(self.decision.writes)
            if (step := self._step_if_reachable(number))
        ]
        if any(self._is_written(write, step) for write, step in writes):
            # A file that was moved away may have given up text which is now to be taken back.
            for write, step in writes:
                is_set_aside = write.result is None and step.is_made()
                if write.expected and not is_set_aside and _content(step.path) is None:
                    step.keep_in_sight(write.expected)
        for write, step in reversed(writes):
            if self._is_written(write, step):
                self._take_back(step, write)
            step.forget()

    def clear_up(self) -> None:
        """After this, it can no longer be told which files were written."""
        for step in filter(None, map(self._step_if_reachable, range(len(self.decision.writes)))):
            step.forget()

    def _unmade(self) -> Iterator[tuple[int, bytes | None]]:
        """The writes that are still to be made, each with what its file holds now."""
        for number, write in enumerate(self.decision.writes):
            step = self._step_if_reachable(number)
            if number in self._made or (step and step.is_made() and self._stands(step)):
                continue
            data = read_current(self._vault, write.path, write.expected)
            if data != write.result and not self._bears_stamp(write, data):
                yield number, data

    def _require_arrived(self, but: Container[int]) -> None:
        """A person who saw moved text in both places may have removed it from the new one."""
        for number, write in enumerate(self.decision.writes):
            if number not in but and write.result:
                data = read_current(self._vault, write.path, write.result)
                if not _lines(write.result) <= _lines(write.expected) | _lines(data):
                    raise refusal(NOTE_CHANGED)

    def _is_written(self, write: Write, step: Replacement) -> bool:
        return step.is_made() or self._bears_stamp(write, _content(step.path))

    def _stands(self, step: Replacement) -> bool:
        """A write that was reverted while the server was down is made again."""
        if step.data is None or step.expected is None or _content(step.path) != step.expected:
            return True
        step.forget()
        return False

    def _make(self, number: int) -> bool:
        if is_made := self._step(number).make():
            self._made.add(number)
        return is_made

    def _merge_anew(self, current: dict[int, bytes | None]) -> None:
        decision, writes = self.decision, [*self.decision.writes]
        if decision.is_pinned:
            raise refusal(NOTE_CHANGED)
        for number, data in current.items():
            if data != (write := writes[number]).expected:
                if write.expected is None and not write.is_stamped:
                    raise refusal(f"another file has taken the name {write.path}")
                if write.path in self._renamed:
                    raise refusal(f"{write.path} has changed while it was being renamed")
                old, new = (
                    None if one is None else write.path for one in (write.expected, write.result)
                )
                edit = FileEdit(old, new, write.expected, write.result)
                if (merged := merge_edits(self._index, [edit], {write.path: data})).obstacle:
                    raise merged.refusal()
                writes[number] = stamped(
                    replace(write, expected=data, result=merged.edits[0].proposed),
                    self._proposed_by,
                    decision.approved_by,
                    decision.approved_ms,
                )
        self.decision = replace(decision, writes=tuple(writes))
        self._store.decide(self.decision)

    def _take_back(self, step: Replacement, write: Write) -> None:
        if write.result is None:
            step.put_back()
            return
        token = f"{step.token}-undo"
        Replacement(step.path, write.result, write.expected, token).forget()
        for _ in range(_ATTEMPTS):
            if (data := _content(step.path)) in (None, write.expected):
                return
            restored = write.expected
            if data != write.result:
                versions = Sides(write.result or b"", data or b"", write.expected or b"")
                outcome = merge_versions(write.path, versions, MergeOptions(always_joins=True))
                if (
                    write.expected is not None
                    and write.path not in self._renamed
                    and outcome.is_clean
                    and isinstance(outcome.content, bytes)
                ):
                    restored = outcome.content
                else:
                    step.keep_in_sight(data or b"")
            if replace_if_unchanged(step.path, data, restored, token):
                return
        raise UnavailableError("a note keeps changing, so an approval is half undone")

    def _bears_stamp(self, write: Write, data: bytes | None) -> bool:
        """This shows that a note was written, if its receipt did not outlast a power cut."""
        stamp = iso(self.decision.approved_ms).encode()
        has, had = (stamp in (one or b"").replace(b"\0", b"") for one in (data, write.expected))
        return write.is_stamped and has and not had

    def _step(self, number: int) -> Replacement:
        write, proposal_id = self.decision.writes[number], self.decision.proposal_id
        file = self._vault.for_path(write.path).locate(write.path)
        token = f"{proposal_id}-{number}" if number else proposal_id
        old_path = self._old_paths.get(write.path)
        source = on_disk(self._vault.root, old_path) if old_path else None
        return Replacement(file, write.expected, write.result, token, source)

    def _step_if_reachable(self, number: int) -> Replacement | None:
        with suppress(NotetreeError):
            return self._step(number)
        return None


def _lines(data: bytes | None) -> set[bytes]:
    """As bytes, since the file may be an attachment."""
    return {*map(bytes.strip, (data or b"").splitlines())} - {b""}


def _content(file: Path) -> bytes | None:
    with suppress(OSError):
        return file.read_bytes() if file.is_file() else None
    return None

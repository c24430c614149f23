"""Store, read and expire the journal's entries, each of which records one change of a vault.

    journal-UID/
        12              an entry: one line of JSON, and then the bytes of each version in it
        last            the number of the newest entry
        unfinished/     the entries of the changes that are under way, with names such as `13.open`
        settled/        an empty file for each resolved conflict whose notes do not show it resolved
        tidied          an empty file, whose time says when old entries were last removed

Adding an entry lists no folder of entries, so its cost does not grow with their number.
"""

import getpass
import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, BinaryIO

from notetree.errors import WriteError
from notetree.text.words import nfc
from notetree.vault.change import FileChange, VaultChange
from notetree_plugin.disk.files import patiently, remove_file, write_atomically, write_error
from notetree_plugin.git.index import IndexChange
from notetree_plugin.journal.place import SETTLED, UNFINISHED, list_folder, place_of_journal
from notetree_plugin.journal.replace import sync_folder

_DAY = 86_400
KEPT_DAYS, MOST_BYTES = 30, 512 * 1024 * 1024
# Each entry counts as at least this size, so that the size limit also caps their number.
_LEAST_BYTES = 16 * 1024
# Tidying looks at every entry. So it is due only once a day, after `_TIDY_EVERY` entries, or after
# an entry larger than `_TIDY_AFTER_BYTES`.
_TIDY_EVERY, _TIDY_AFTER_BYTES = 256, 256 * 1024
_SLOWEST_WRITE_SECONDS = 600
_FORMAT = 1
_PLAIN_KEYS = (
    *("command", "subject", "who", "at", "token", "log", "heads", "is_kept"),
    *("remarks", "settles", "folders"),
)

APPROVAL, MERGE = "approval", "merge"


class Progress(StrEnum):
    """The state of an unfinished journal entry: being applied, being reverted, or fully applied."""

    OPEN = "open"
    UNDOING = "undoing"
    # All steps are applied, and only the scratch files remain to be deleted.
    MADE = "made"


class Recovery(StrEnum):
    """Whether the next writer should finish or revert a change that a crash has interrupted."""

    FINISH_IF_BEGUN = "finish if begun"
    FINISH = "finish"
    TAKE_BACK = "take back"


def _login() -> str:
    """Return the current user's login name, or "unknown"."""
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return "unknown"


@dataclass(frozen=True, slots=True)
class JournalEntry:
    """The journal's record of one change: its command, its author, and each file before and after.

    It holds all that is needed to apply the change, recover it after a crash, or undo it. Its paths
    are relative to `root`, in the Unicode form that they have on disk.
    """

    root: Path
    # The command that made the change, such as `mv`, `check --fix` or `APPROVAL`. An entry of
    # `MERGE` changes nothing, and only has `set_aside`.
    command: str
    change: VaultChange = field(default_factory=VaultChange)
    # What the command was about, for a person.
    subject: str = ""
    # By path, the content of a version that a merge discarded, kept so that it can be recovered.
    set_aside: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    # By path, a line that says why the version in `set_aside` was discarded.
    remarks: Mapping[str, str] = field(default_factory=dict, repr=False)
    # By its key, each conflict that the change resolves (True) or reopens (False), where the files
    # alone would not show that.
    settles: Mapping[str, bool] = field(default_factory=dict)
    index: IndexChange | None = None
    who: str = field(default_factory=_login)
    at: float = field(default_factory=time.time)
    # A unique id, which also names the scratch folders. An approval uses its proposal's id.
    token: str = field(default_factory=lambda: os.urandom(8).hex())
    # The path of an approval's log.
    log: str | None = None
    # For an approval: HEAD's commit, by the key "git" or "muse". It is "" before the first commit.
    heads: Mapping[str, str] = field(default_factory=dict)
    # The files in which an approval only repaired links.
    repairs: tuple[str, ...] = ()
    after_crash: Recovery = Recovery.FINISH_IF_BEGUN
    # If False, as for a checkout, the entry is deleted as soon as its change is applied.
    is_kept: bool = True
    # The folders that the change has to create.
    new_folders: tuple[str, ...] = ()
    # For a folder that is renamed in one step: its new path, by its old path. `change.renames` then
    # lists that folder's files.
    folders: Mapping[str, str] = field(default_factory=dict)
    # The entry's serial number, or 0 until the entry is stored.
    number: int = 0

    @property
    def is_checkout(self) -> bool:
        """Return whether this entry fast-forwards git's branch to a commit and writes its files."""
        return bool(self.index and self.index.commit)

    @property
    def paths(self) -> set[str]:
        """Return each path that this logged write changes, renames or saves a discarded copy of.

        A rename gives both its old and its new path.
        """
        renames = self.change.renames
        return {*self.change.files, *renames, *renames.values(), *self.set_aside}


class Journal:
    """One user's on-disk log of the changes to the vault in `root`, for undo and crash recovery.

    The vaults of one repository share a journal. So do all vaults that have no repository, in the
    folder `data`.
    """

    def __init__(self, root: Path, data: Path | None = None) -> None:
        self.root = root.resolve()
        self.folder, self.top, self._base = place_of_journal(self.root, data)

    def add(self, entry: JournalEntry, progress: Progress = Progress.OPEN) -> JournalEntry:
        """Write `entry` durably to the undo journal, and return it with its new number.

        It is stored as unfinished. `progress` says how far its file changes have been applied.
        """
        data = _packed(entry, self._base)
        try:
            number, file = self._create_next(progress)
            try:
                with file.open("r+b") as opened:
                    opened.write(data)
                    opened.flush()
                    os.fsync(opened.fileno())
            except OSError:
                file.unlink()
                raise
            sync_folder(file.parent)
            if len(data) > _TIDY_AFTER_BYTES or number % _TIDY_EVERY == 0:
                (self.folder / "tidied").unlink(missing_ok=True)
        except OSError as error:
            raise write_error("the journal", error) from None
        return replace(entry, number=number)

    def add_finished(self, entry: JournalEntry) -> JournalEntry:
        """Add `entry`, which changes no file, to the undo journal, and return it with its number.

        It is marked as finished at once, and needs no lock.
        """
        entry = self.add(entry, Progress.MADE)
        # If this fails, the next writer does it.
        with suppress(OSError):
            self.mark(entry.number, None)
        return entry

    def set_aside(self, versions: Mapping[str, bytes], remarks: Mapping[str, str]) -> JournalEntry:
        """Save the file contents that a merge discarded as a new journal entry, and return it.

        Both arguments are by path. `remarks` says why each version was discarded.
        """
        return self.add_finished(
            JournalEntry(self.root, MERGE, set_aside=versions, remarks=remarks)
        )

    def settled(self, days_ago: int = 0) -> set[str]:
        """Return the ids of the conflicts marked as resolved at least `days_ago` days ago."""
        folder, latest = self.folder / SETTLED, time.time() - days_ago * _DAY
        keys = list_folder(folder)
        return {key for key in keys if not days_ago or (folder / key).stat().st_mtime < latest}

    def record_settled(self, settles: Mapping[str, bool]) -> None:
        """Record in the journal which merge conflicts the user has resolved.

        `settles` maps a conflict's identifying key to True if it is resolved, or False if it is
        open again.
        """
        try:
            for key, is_settled in settles.items():
                (self.folder / SETTLED).mkdir(exist_ok=True)
                file = self.folder / SETTLED / key
                if is_settled:
                    file.touch()
                else:
                    file.unlink(missing_ok=True)
        except OSError as error:
            raise write_error("the journal", error) from None

    def save(self, entry: JournalEntry) -> None:
        """Atomically overwrite the undo journal's stored copy of the unfinished `entry`."""
        try:
            write_atomically(self._file(entry.number), _packed(entry, self._base))
        except WriteError as error:
            raise write_error("the journal", error) from None
        sync_folder(self.folder / UNFINISHED)

    def get(self, number: int) -> JournalEntry | None:
        """Return the undo journal's entry `number`, or None if it is missing or damaged.

        Also return None if it is about an unrelated vault. The vaults of one repository see each
        other's entries.
        """
        entry = self._read(number)
        is_ours = entry and (self._base == self.top or self.root.is_relative_to(entry.root))
        return entry if is_ours else None

    def entries(self) -> Iterator[JournalEntry]:
        """Yield the readable entries of this vault's undo journal, the newest first.

        In a repository, the entries of its other vaults are included.
        """
        return filter(None, map(self.get, sorted(self.numbers(), reverse=True)))

    def numbers(self) -> set[int]:
        """Return the numbers of all entries in the undo journal, finished or not."""
        # In this order, an entry that is finished meanwhile is not missed.
        return {*self.unfinished(), *self._finished()}

    def unfinished(self) -> dict[int, Progress]:
        """Map each unfinished undo journal entry's number to its stage, newest first."""
        names = (name.partition(".") for name in list_folder(self.folder / UNFINISHED))
        found = {int(n): Progress(how) for n, _, how in names if n.isdigit() and how in [*Progress]}
        return dict(sorted(found.items(), reverse=True))

    def is_made(self, number: int) -> bool:
        """Return whether the file changes of the journal entry `number` were all applied.

        Their temporary files may not have been deleted yet.
        """
        return any(self._path_for(number, progress).exists() for progress in (Progress.MADE, None))

    def mark(self, number: int, progress: Progress | None) -> None:
        """Record how far the unfinished journal entry `number` has got. None marks it as finished.

        Do nothing if the entry is already finished.
        """
        if (old := self.unfinished().get(number)) not in (None, progress):
            patiently(self._path_for(number, old).rename, self._path_for(number, progress))

    def remove(self, number: int) -> None:
        """Delete the entry `number` from the journal, if it exists."""
        with suppress(FileNotFoundError):
            remove_file(self._file(number))

    def tidy(self, has_commit: Callable[[JournalEntry], bool]) -> None:
        """Delete the undo journal's expired entries, and more if it is too big, when that is due.

        A clean-up is due daily, or sooner after much was written. The entry for an approved
        proposal expires only once `has_commit` returns True for it, but can still be deleted to
        meet the size limit. This needs no lock.
        """
        marker, now = self.folder / "tidied", time.time()
        with suppress(OSError):
            if marker.exists() and now - marker.stat().st_mtime < _DAY:
                return
            marker.touch()
            self._remove_leftovers()
            sizes = {}
            for number in self._finished():
                status = self._path_for(number, None).stat()
                if now - status.st_mtime > KEPT_DAYS * _DAY and self._may_go(number, has_commit):
                    self.remove(number)
                else:
                    sizes[number] = max(status.st_size, _LEAST_BYTES)
            excess = sum(sizes.values()) - MOST_BYTES
            # The newest entry stays. Huge entries go first, so that a video evicts no notes.
            for number in sorted(
                [*sizes][:-1], key=lambda candidate: sizes[candidate] < MOST_BYTES // 10
            ):
                if excess <= 0:
                    break
                self.remove(number)
                excess -= sizes[number]

    def purge(self, path: str | None, before: float | None) -> int:
        """Delete the journal entries about the note or folder `path`, and return how many.

        With no `path`, any entry of the vault matches. Older entries about a note's earlier names
        match too. An entry is kept if its change is unfinished, or is later than the time `before`.
        """
        unfinished, count = self.unfinished(), 0
        wanted = {_in_nfc(self.root / (path or ""))}

        def is_wanted(file: Path) -> bool:
            """Return whether `file` is, or lies below, one of the paths that are being purged."""
            file = _in_nfc(file)
            return not wanted.isdisjoint([file, *file.parents])

        for entry in self.entries():
            # An entry's paths may start at the top of a repository, above the vault.
            root = entry.root
            is_about = any(is_wanted(root / name) for name in entry.paths)
            renames = entry.change.whole_moves()
            wanted |= {_in_nfc(root / was) for was, now in renames if is_wanted(root / now)}
            if is_about and entry.number not in unfinished and entry.at <= (before or entry.at):
                self.remove(entry.number)
                count += 1
        self._remove_leftovers()
        return count

    def _may_go(self, number: int, has_commit: Callable[[JournalEntry], bool]) -> bool:
        """Return whether the expired journal entry `number` may be deleted.

        An entry for a proposal's approval must stay until `has_commit` returns True for it. Any
        other entry, or an unreadable one, may go.
        """
        entry = self._read(number)
        return entry is None or entry.command != APPROVAL or has_commit(entry)

    def _remove_leftovers(self) -> None:
        """Delete the undo journal's files that a crash left half written.

        Their changes were never begun. A recent file is kept, as it may still be being written.
        """
        for file in (self.folder / UNFINISHED).glob("*"):
            if time.time() - file.stat().st_mtime > _SLOWEST_WRITE_SECONDS:
                try:
                    with suppress(LookupError), file.open("rb") as opened:
                        _unpacked(opened, 0, self._base)
                    # A dot-file is the temporary file of a `save` that was cut short.
                    is_leftover = file.name.startswith(".")
                except ValueError:
                    is_leftover = True
                if is_leftover:
                    file.unlink()

    def _create_next(self, progress: Progress) -> tuple[int, Path]:
        """Create an empty file for the undo journal's next entry, and return (number, file).

        The file's name shows `progress`: how far the entry's change has been applied. Two processes
        never get the same number.
        """
        if not (self.folder / UNFINISHED).is_dir():
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # `.muse` and the data folder may lie in a git working tree.
            (self.folder / ".gitignore").write_bytes(b"*\n")
            (self.folder / UNFINISHED).mkdir(exist_ok=True)
        counter, number = self.folder / "last", 0
        with suppress(FileNotFoundError, ValueError):
            number = int(counter.read_bytes())
        number = number or max(self._finished(), default=0)
        while True:
            number += 1
            # Written over the old number, as emptying a file first makes some disks flush it.
            with os.fdopen(os.open(counter, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as opened:
                opened.write(b"%12d" % number)
            with suppress(FileExistsError):
                (file := self._path_for(number, progress)).touch(mode=0o600, exist_ok=False)
                # Another process may hold this number under another name. The names are checked
                # in the order in which an entry gets them, so that none is missed.
                names = (
                    self._path_for(number, state)
                    for state in (*Progress, None)
                    if state != progress
                )
                if not any(name.exists() for name in names):
                    return number, file
                file.unlink()

    def _finished(self) -> list[int]:
        """Return the numbers of the undo journal's finished entries, the oldest first."""
        return sorted(int(name) for name in list_folder(self.folder) if name.isdecimal())

    def _path_for(self, number: int, progress: Progress | None) -> Path:
        """Return the file that holds journal entry `number` while it is at the stage `progress`.

        None means finished.
        """
        return self.folder / (f"{UNFINISHED}/{number}.{progress}" if progress else str(number))

    def _file(self, number: int) -> Path:
        """Return the current path of the file that stores entry `number` of the undo journal."""
        return self._path_for(number, self.unfinished().get(number))

    def _read(self, number: int) -> JournalEntry | None:
        """Read the journal entry `number`, even if it belongs to another vault.

        Return None if it is missing or damaged.
        """
        try:
            with self._file(number).open("rb") as file:
                return _unpacked(file, number, self._base)
        except (OSError, ValueError, LookupError, TypeError):
            return None


def _in_nfc(path: Path) -> Path:
    """Return `path` in Unicode's composed form, NFC."""
    return Path(nfc(str(path)))


def _packed(entry: JournalEntry, base: Path) -> bytes:
    """Serialise a journal entry: one line of JSON, followed by the bytes of each file version.

    The entry's root is stored relative to `base`.
    """
    versions: list[bytes] = []

    def size(version: bytes | None) -> int | None:
        """Queue a file's content to be stored in a journal entry, and return its length in bytes.

        A `version` of None means no file, and gives None.
        """
        versions.append(version or b"")
        return None if version is None else len(version)

    header = {
        "format": _FORMAT,
        "root": entry.root.relative_to(base).as_posix(),
        **{key: getattr(entry, key) for key in _PLAIN_KEYS},
        "after_crash": entry.after_crash,
        "new_folders": entry.new_folders,
        "repairs": entry.repairs,
        "index": entry.index,
        "renames": entry.change.renames,
        "files": {
            path: [size(file.before), size(file.after), file.sources, file.is_same_file, file.mode]
            for path, file in entry.change.files.items()
        },
        "set_aside": {path: size(version) for path, version in entry.set_aside.items()},
    }
    return b"".join([json.dumps(header).encode(), b"\n", *versions])


def _unpacked(file: BinaryIO, number: int, base: Path) -> JournalEntry:
    """Parse the journal entry `number` from `file`, resolving its root folder against `base`.

    Raise `ValueError` if the entry is truncated, and `LookupError` if its format is unknown.
    """
    header: dict[str, Any] = json.loads(file.readline())
    if header["format"] != _FORMAT:
        raise LookupError("a later notetree wrote this entry")

    def version(size: int | None) -> bytes | None:
        """Read the next `size` bytes as one version of a file. A size of None means no file."""
        data = None if size is None else file.read(size)
        if data is not None and len(data) != size:
            raise ValueError("the entry is cut short")
        return data

    files = {
        path: FileChange(version(before), version(after), tuple(sources), *rest)
        for path, (before, after, sources, *rest) in header["files"].items()
    }
    return JournalEntry(
        root=base / header["root"],
        change=VaultChange(files, header["renames"]),
        set_aside={path: version(size) or b"" for path, size in header["set_aside"].items()},
        index=header["index"] and IndexChange(*header["index"]),
        new_folders=tuple(header["new_folders"]),
        repairs=tuple(header.get("repairs", ())),
        after_crash=Recovery(header["after_crash"]),
        number=number,
        **{key: header[key] for key in _PLAIN_KEYS if key in header},
    )

"""Open the files that a proposal names, and hold them in memory while operations change them."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from notetree.errors import InputError, LimitError, NotetreeError, UsageError
from notetree.markdown.parse import parse_note
from notetree.paths import invalid_path, vault_path
from notetree.text.encoding import decode_note
from notetree.text.lines import printable
from notetree.text.words import nfc
from notetree_bridge.errors import ApiError, as_api_error
from notetree_bridge.proposals.base_texts import ProposalBases
from notetree_bridge.proposals.wire import MOST_FILES
from notetree_bridge.search.neighbourhood import Contents, is_settings_path
from notetree_bridge.store.records import FileEdit
from notetree_plugin.disk.vault import Vault
from notetree_plugin.history.approval_logs import is_log_path

MOST_BYTES = 64 * 1024 * 1024


def open_for_proposal(vault: Vault, given: str) -> tuple[str, Path, bytes | None]:
    """Return the normalised path, the file on disk and the bytes (None if missing) for `given`.

    Raise if a proposal may not touch that path: for example in a folder that is hidden from agents,
    or in `approvals/`, where only the server writes.
    """
    path = nfc(vault_path(given))
    file, data = vault.read_for_writing(path)
    if is_log_path(path) or is_log_path(file.relative_to(vault.root).as_posix()):
        raise invalid_path("approvals/ holds the approval logs, which only the server writes")
    if path != printable(path).strip() or "\t" in path:
        raise invalid_path("it holds a control character, or starts or ends with a space")
    return path, file, data


def open_for_change_set(vault: Vault, path: str) -> bytes | None:
    """Return the bytes of a file that a proposal's operations name, or None if it does not exist.

    `path` is already normalised. Raise if operations may not touch it: for example in `approvals/`
    or `config/`, in a folder that is hidden from agents, or through a symlink.
    """
    _, real, data = open_for_proposal(vault.for_path(path), path)
    if is_settings_path(path):
        raise invalid_path("config/ holds the vault's settings")
    if nfc(real.relative_to(vault.root).as_posix()) != path:
        raise invalid_path("it is a symlink or lies behind one; name the file itself")
    return data


@dataclass(slots=True, eq=False)
class DraftFile:
    """One file in memory, with the operations of a new proposal applied so far.

    `old_path` and `base` are its original path and bytes, and `path` and `data` its current ones.
    `data` is None if the file is deleted or not yet created.
    """

    old_path: str | None
    path: str
    base: bytes | None
    data: bytes | None
    is_stamped: bool = False
    moves: dict[str, list[list[str] | str]] = field(default_factory=dict)
    redirects: dict[str, str] = field(default_factory=dict)

    @property
    def is_changed(self) -> bool:
        """Return whether a proposal's operations create, edit, rename or delete this file."""
        return self.data != self.base or (self.data is not None and self.path != self.old_path)

    def edit(self) -> FileEdit:
        """Return this file's path and bytes before and after a proposal, as a `FileEdit`."""
        path = None if self.data is None else self.path
        is_stamped = self.is_stamped and self.data is not None
        return FileEdit(
            self.old_path, path, self.base, self.data, is_stamped, self.moves, self.redirects
        )


class DraftFiles:
    """The in-memory copies of all files that a new proposal's operations have opened so far."""

    def __init__(self, vault: Vault, bases: ProposalBases) -> None:
        self._vault, self._bases, self._bytes_read = vault, bases, 0
        self.all: list[DraftFile] = []
        # Each file by the path that it has now.
        self.at: dict[str, DraftFile] = {}

    def open(self, given: str) -> DraftFile:
        """Return the in-memory copy of the file `given`, which a new proposal's operations edit.

        It is loaded on first use, in the version that the proposer read if that is known. Raise if
        the proposal has opened too many files or bytes.
        """
        if (path := nfc(vault_path(given))) not in self.at:
            data = self._bases.as_read(path, open_for_change_set(self._vault, path))
            self._bytes_read += len(data or b"")
            if self._bytes_read > MOST_BYTES or len(self.all) > 2 * MOST_FILES:
                raise too_large()
            self.add(DraftFile(None if data is None else path, path, data, data))
        return self.at[path]

    def add(self, file: DraftFile) -> None:
        """Add `file`, under its current path, to the in-memory files that a new proposal edits."""
        self.all.append(file)
        self.at[file.path] = file

    def contents(self) -> Contents:
        """Map each path that a new proposal's operations opened to its bytes after their edits.

        A file that does not exist has None.
        """
        return {path: file.data for path, file in self.at.items()}


def operation_error(error: NotetreeError, number: int, op: str) -> ApiError:
    """Convert `error` to an API error that says which operation (`number`, from 1) failed."""
    cause = as_api_error(InputError(str(error)) if isinstance(error, UsageError) else error)
    message = f"operation {number} ({op}): {cause}"
    return ApiError(cause.status, cause.code, message, operation=number)


def too_large() -> NotetreeError:
    """Return the error for a proposal that touches too many files or bytes."""
    return LimitError(
        f"with its repairs, a set may touch {MOST_FILES:,} files and {MOST_BYTES >> 20} MiB"
    )


def changed_places(old: bytes | None, new: bytes | None) -> list[list[str] | str]:
    """Return what differs between two versions of a note: sections and frontmatter fields.

    A section is given as its heading path (a list), and a field as its key (a string).
    """
    notes = (parse_note(decode_note(data or b"")) for data in (old, new))
    before, after = (
        Counter[tuple[tuple[str, ...] | str, str]](
            [
                (section.heading_path, (section.heading_source + section.body).strip())
                for section in note.walk()
            ]
            + [(field.key, field.text) for field in note.frontmatter.fields]
        )
        for note in notes
    )
    places = dict.fromkeys(place for place, _ in (before - after) + (after - before))
    return [place if isinstance(place, str) else list(place) for place in places]

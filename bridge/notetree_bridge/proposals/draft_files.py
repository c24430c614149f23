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
    """Return a clean path, its file and its bytes, or raise if a proposal may not name it."""
    path = nfc(vault_path(given))
    file, data = vault.read_for_writing(path)
    if is_log_path(path) or is_log_path(file.relative_to(vault.root).as_posix()):
        raise invalid_path("approvals/ holds the approval logs, which only the server writes")
    if path != printable(path).strip() or "\t" in path:
        raise invalid_path("it holds a control character, or starts or ends with a space")
    return path, file, data


def open_for_change_set(vault: Vault, path: str) -> bytes | None:
    """Return the bytes at a clean path, or raise if a change set may not name it."""
    _, real, data = open_for_proposal(vault.for_path(path), path)
    if is_settings_path(path):
        raise invalid_path("config/ holds the vault's settings")
    if nfc(real.relative_to(vault.root).as_posix()) != path:
        raise invalid_path("it is a symlink or lies behind one; name the file itself")
    return data


@dataclass(slots=True, eq=False)
class DraftFile:
    """One file as the operations have left it. `data` is None if it is deleted or not yet made."""

    old_path: str | None
    path: str
    base: bytes | None
    data: bytes | None
    is_stamped: bool = False
    moves: dict[str, list[list[str] | str]] = field(default_factory=dict)
    redirects: dict[str, str] = field(default_factory=dict)

    @property
    def is_changed(self) -> bool:
        return self.data != self.base or (self.data is not None and self.path != self.old_path)

    def edit(self) -> FileEdit:
        path = None if self.data is None else self.path
        is_stamped = self.is_stamped and self.data is not None
        return FileEdit(
            self.old_path, path, self.base, self.data, is_stamped, self.moves, self.redirects
        )


class DraftFiles:
    """The files that the operations have opened so far."""

    def __init__(self, vault: Vault, bases: ProposalBases) -> None:
        self._vault, self._bases, self._bytes_read = vault, bases, 0
        self.all: list[DraftFile] = []
        # Each file by the path that it has now.
        self.at: dict[str, DraftFile] = {}

    def open(self, given: str) -> DraftFile:
        if (path := nfc(vault_path(given))) not in self.at:
            data = self._bases.as_read(path, open_for_change_set(self._vault, path))
            self._bytes_read += len(data or b"")
            if self._bytes_read > MOST_BYTES or len(self.all) > 2 * MOST_FILES:
                raise too_large()
            self.add(DraftFile(None if data is None else path, path, data, data))
        return self.at[path]

    def add(self, file: DraftFile) -> None:
        self.all.append(file)
        self.at[file.path] = file

    def contents(self) -> Contents:
        return {path: file.data for path, file in self.at.items()}


def operation_error(error: NotetreeError, number: int, op: str) -> ApiError:
    cause = as_api_error(InputError(str(error)) if isinstance(error, UsageError) else error)
    message = f"operation {number} ({op}): {cause}"
    return ApiError(cause.status, cause.code, message, operation=number)


def too_large() -> NotetreeError:
    return LimitError(
        f"with its repairs, a set may touch {MOST_FILES:,} files and {MOST_BYTES >> 20} MiB"
    )


def changed_places(old: bytes | None, new: bytes | None) -> list[list[str] | str]:
    """Return the heading paths of the sections that differ, and the keys of the fields that do."""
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

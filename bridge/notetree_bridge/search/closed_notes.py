"""Read the closed folders, for the server's own checks.

No name or text from there may reach a caller.
"""

import math
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from pathlib import Path

from notetree.errors import InputError
from notetree.formats.registry import is_document_path
from notetree.text.words import nfc, words
from notetree.vault.change import lines_of
from notetree_bridge.search.index import TICK_SECONDS
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.vault import IS_WINDOWS, Vault, on_disk

_REMEMBERED_FOLDERS = 20_000
# A note that keeps no more than this share of its old text was emptied, and is not a template that
# someone filled in.
_STILL_FROM_TEMPLATE = 0.25


def share_kept(old: bytes | None, new: bytes | None) -> float:
    """Return the fraction of the pairs of adjacent words in `old` that are also in `new`.

    None counts as an empty text. If `old` has no pairs, return 1.
    """
    return _share(_word_pairs(old), _word_pairs(new))


def _share(pairs: set[str], others: set[str]) -> float:
    """Return the fraction of `pairs` that are also in `others`, or 1 if `pairs` is empty."""
    return len(pairs & others) / len(pairs) if pairs else 1


def _word_pairs(data: bytes | None) -> set[str]:
    """Return the pairs of adjacent words in each line of `data`. A lone word counts as a pair."""
    pairs = set[str]()
    for line in map(words, lines_of(data)):
        if len(line) > 1:
            pairs.update(map(" ".join, pairwise(line)))
        else:
            pairs.update(line)
    return pairs


class ClosedNotes:
    """Reads the files in the folders that a vault hides from clients, during one request.

    The server uses it to decide what to withhold from a caller. Nothing is read until it is needed.
    """

    def __init__(self, vault: Vault) -> None:
        self._vault, self.whole_vault = vault, vault.without_closed_folders()
        self._pairs, self._changed_ms = cache(self._read_pairs), cache(self._last_change_ms)

    @cached_property
    def paths(self) -> set[str]:
        """The paths of all files in the folders that the vault's settings hide from the server.

        A folder that cannot be listed is skipped.
        """
        found, pending = set[str](), [""]
        while pending:
            folder = self._vault.root / (prefix := pending.pop())
            with suppress(OSError):
                status = folder.stat()
                # Two changes within one tick of the disk's clock leave the same times.
                is_settled = max(status.st_mtime, status.st_ctime) < time.time() - TICK_SECONDS
                signature = (status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
                listed = _listing if is_settled else _listing.__wrapped__
                folders, files = listed(folder, prefix, self._vault.scope, signature)
                pending += filter(self.whole_vault.scope.holds, folders)
                found.update(filter(self.whole_vault.scope.holds, files))
        return found

    def may_have_received(
        self, old: bytes | None, now: bytes, since_ms: int, committed: Callable[[str], bytes | None]
    ) -> bool:
        """Return whether a note's `old` text probably moved to a folder hidden from the server.

        That is so if a hidden note has over half of `old`, and more of it than the visible note's
        present content, `now`, has.

        A hidden note may instead be the template that the visible note was made from. So if `now`
        still has over a quarter of `old`, a hidden note is ignored if it is unchanged since
        `since_ms`, or already had as much of `old` in its earlier contents, `committed(path)`.
        """
        pairs = _word_pairs(old)
        kept = _share(pairs, _word_pairs(now))

        def has_taken(path: str) -> bool:
            """Return whether a visible note's old text probably moved to the hidden note `path`.

            The hidden note must have over half of that text, and more than the visible note kept.
            It does not count if it may be the template that the visible note was made from.
            """
            may_be_template = kept > _STILL_FROM_TEMPLATE
            if may_be_template and self._changed_ms(path) < since_ms:
                return False
            share = _share(pairs, self._pairs(path))
            return share > max(kept, 0.5) and not (
                may_be_template and share_kept(old, committed(path)) >= share
            )

        return kept < 1 and any(map(has_taken, filter(is_document_path, self.paths)))

    def _read_pairs(self, path: str) -> set[str]:
        """Return the pairs of adjacent words in the file at `path`. Unreadable files have none."""
        with suppress(InputError):
            return _word_pairs(self.whole_vault.for_path(path).read_for_writing(path)[1])
        return set()

    def _last_change_ms(self, path: str) -> float:
        """Return the latest ctime, in milliseconds, of `path` and its folders within the vault.

        Unlike mtime, no program can set ctime back. Return infinity, so that the file counts as
        just changed, if the time is unknown, as on Windows.
        """
        folder = path.rpartition("/")[0]
        with suppress(OSError):
            changed_ms = (
                math.inf if IS_WINDOWS else on_disk(self._vault.root, path).lstat().st_ctime * 1000
            )
            return max(changed_ms, self._changed_ms(folder)) if folder else changed_ms
        return math.inf


@lru_cache(_REMEMBERED_FOLDERS)
def _listing(
    folder: Path, prefix: str, scope: FileFilter, _signature: object
) -> tuple[list[str], list[str]]:
    """Return the paths of one folder's subfolders, and of those of its files that `scope` hides.

    Each path starts with `prefix`. The result is cached, so that a review does not list every file
    of a large vault. `_signature` is only there to make the cache miss when the folder changes.
    """
    with os.scandir(folder) as entries:
        is_folder = {prefix + entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
    closed = [nfc(path) for path in is_folder if not is_folder[path] and scope.ignores(path)]
    return [f"{path}/" for path in is_folder if is_folder[path]], closed

"""Detect that Muse has stopped in the middle of a merge or a rebase, and advise how to continue."""

import re
import sys
from contextlib import AbstractContextManager, redirect_stdout
from typing import Any, TextIO

from notetree.errors import ConflictError
from notetree_plugin.muse.store import MERGE_STATE, REBASE_STATE, Store

WAY_OUT = (
    "run notetree solve, edit the conflicts, and then notetree muse merge --continue; "
    "or give up with notetree muse merge --abort"
)
# Matches the output in which `merge`, `pull` and `status` advise running `muse commit`.
_ADVICE_TO_COMMIT = re.compile(r'(?:\nFix |  \(use ).*"muse commit')


def is_stopped(store: Store) -> bool:
    """Return whether a merge in `store`, a Muse repository, has stopped on conflicts.

    Muse is another version control system.
    """
    return (store.folder / MERGE_STATE).exists()


def refuse_during_rebase(store: Store) -> None:
    """Raise `ConflictError` if a rebase by the Muse version control system is in progress.

    That happens only if Muse was run without notetree, or was killed.
    """
    if (store.folder / REBASE_STATE).exists():
        raise ConflictError(
            "a rebase is in progress, which Muse cannot finish safely; "
            "run notetree muse rebase --abort"
        )


def without_advice_to_commit(store: Store) -> AbstractContextManager[object]:
    """Return a context manager that keeps the advice to run `muse commit` off stdout.

    Muse, another version control system, prints that advice when a merge stops on a conflict. It is
    wrong: the command cannot finish such a merge.
    """
    return redirect_stdout(_WithoutAdvice(sys.stdout, store))


class _WithoutAdvice:
    """A wrapper of stdout that drops Muse's advice to run `muse commit` during a stopped merge.

    All other output passes through unbuffered, so colours and progress display work as usual.
    """

    def __init__(self, stream: TextIO, store: Store) -> None:
        self._stream, self._store = stream, store

    def write(self, text: str) -> int:
        """Write `text` to the stream, unless it advises committing during a conflicted merge."""
        is_wrong = _ADVICE_TO_COMMIT.match(text) and is_stopped(self._store)
        return len(text) if is_wrong else self._stream.write(text)

    def flush(self) -> None:
        self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

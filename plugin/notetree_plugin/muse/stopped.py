"""Tell whether Muse has stopped in a merge or a rebase, and say how to get out of it."""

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
# How `merge`, `pull` and `status` start that advice.
_ADVICE_TO_COMMIT = re.compile(r'(?:\nFix |  \(use ).*"muse commit')


def is_stopped(store: Store) -> bool:
    return (store.folder / MERGE_STATE).exists()


def refuse_during_rebase(store: Store) -> None:
    """Only Muse run by itself, or killed, leaves one."""
    if (store.folder / REBASE_STATE).exists():
        raise ConflictError(
            "a rebase is in progress, which Muse cannot finish safely; "
            "run notetree muse rebase --abort"
        )


def without_advice_to_commit(store: Store) -> AbstractContextManager[object]:
    """Muse tells people to end a stopped merge with `muse commit`, which cannot end one."""
    return redirect_stdout(_WithoutAdvice(sys.stdout, store))


class _WithoutAdvice:
    """Passes all else on at once, so that colours and progress stay as they are."""

    def __init__(self, stream: TextIO, store: Store) -> None:
        self._stream, self._store = stream, store

    def write(self, text: str) -> int:
        is_wrong = _ADVICE_TO_COMMIT.match(text) and is_stopped(self._store)
        return len(text) if is_wrong else self._stream.write(text)

    def flush(self) -> None:
        self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

"""What `solve` reports, and how it keeps what a merge sets aside, for git and Muse alike."""

import hashlib
import os
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from notetree.errors import InvalidPathError, NotetreeError, NotFoundError
from notetree.merge.options import MergeOptions
from notetree.render.merge_summary import summary
from notetree.threeway import MergeResult, Reason, Resolution
from notetree_plugin.disk.files import write_atomically, write_error

if TYPE_CHECKING:
    from notetree.vault.files import FileOutcome

ONE_SIDE = ("notetree solve --ours", "notetree solve --theirs")
ANY_SIDE = (*ONE_SIDE, "notetree solve --both")


class Outcome(NamedTuple):
    path: str
    solved: bool
    message: str
    # If it is not solved, the commands that would settle it, each without the path.
    remedies: tuple[str, ...] = ()


def nothing_at(path: str) -> NotetreeError:
    return NotFoundError(f"nothing is in conflict at '{path}'")


def markers_settled(options: MergeOptions, saved: str) -> str:
    kept = summary(MergeResult("", (), (Resolution(options.taken_rule),)))
    return f"{kept} of each conflict; with its markers it is saved as {saved}"


def remedies_for(outcome: "FileOutcome") -> tuple[str, ...]:
    """Return the commands that would settle an outcome. Some conflicts cannot hold both sides."""
    if outcome.is_clean:
        return ()
    needs_one_side = any(
        one.field not in (None, "", "text") or one.reason is Reason.BROKEN_RULE
        for one in outcome.result.conflicts
    )
    return ONE_SIDE if needs_one_side else ANY_SIDE


def save_version(store: Path, path: str, data: bytes) -> str:
    """Keep a version that a merge leaves out, outside the vault. Returns where, for a person.

    `store` is notetree's own folder, such as `.git/notetree`.
    """
    name = f"{date.today()}-{hashlib.sha256(data).hexdigest()[:8]}"
    folder = store / "saved" / name
    if not (file := Path(os.path.normpath(folder / path))).is_relative_to(os.path.normpath(folder)):
        raise InvalidPathError(f"refusing to write '{path}': it leads out of the vault")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise write_error(f"cannot write {file}", error) from None
    write_atomically(file, data)
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)

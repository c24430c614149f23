"""Detect a repository of Muse 0.2 or later, which notetree can neither read nor write.

Only things that a later Muse writes count as evidence. A missing or unreadable file does not, so a
damaged 0.1 repository is still reported as damaged.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from notetree.errors import UnsupportedRepositoryError

# From 0.2 on, Muse writes this before each id.
ID_PREFIX = "sha256:"

_PREFIXED_ID = re.compile(rf"{ID_PREFIX}[0-9a-f]{{64}}")
_LAST_SUPPORTED = (0, 1)


def is_later_format(root: Path) -> bool:
    """Return whether `root` is a repository of Muse, a version control system, in 0.2 or later.

    notetree supports only Muse 0.1.
    """
    return any(_signs(root))


def refuse_later_format(root: Path, name: str = "this repository") -> None:
    """Raise `UnsupportedRepositoryError` if `root` is a repository of Muse 0.2 or later.

    Muse is a version control system, of which only 0.1 is supported. The message calls the
    repository `name`.
    """
    if sign := next(_signs(root), None):
        raise UnsupportedRepositoryError(
            f"{name} is of Muse 0.2 or later ({sign}), and that version is not supported; "
            "notetree works with Muse 0.1 and with git"
        )


def is_linked_worktree(root: Path) -> bool:
    """Return whether `root` is a linked worktree of Muse 0.2 or later, where `.muse` is a file.

    That file names the shared store. Muse 0.1 makes a symlink instead.
    """
    return _text(root / ".muse").startswith("musestore: ")


def _signs(root: Path) -> Iterator[str]:
    """Yield a phrase for each sign that the repository `root` is of Muse 0.2 or later."""
    folder = root / ".muse"
    if is_linked_worktree(root):
        yield ".muse is a link to a shared store"
    about = _json_object(folder / "repo.json")
    # Muse records its own version here. The earliest ones wrote a bare "1" or "2".
    version = re.match(r"(\d{1,4})\.(\d{1,4})", str(about.get("schema_version")))
    if version and (int(version[1]), int(version[2])) > _LAST_SUPPORTED:
        yield f"its repo.json says {version[0]}"
    refs = (folder / "HEAD", *(folder / "refs" / "heads").rglob("*"))
    ids = (str(about.get("repo_id")), *(_text(ref).removeprefix("commit: ") for ref in refs))
    if any(map(_PREFIXED_ID.fullmatch, ids)):
        yield f"its ids start with {ID_PREFIX}"


def _json_object(file: Path) -> dict[str, object]:
    """Return the JSON object in `file`, or {} if the file is unreadable or holds anything else."""
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(_text(file)), dict):
            return found
    return {}


def _text(file: Path) -> str:
    """Return the text of `file` without surrounding whitespace, or "" if it cannot be read."""
    try:
        return file.read_bytes().decode(errors="replace").strip()
    except OSError:
        return ""

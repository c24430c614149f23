"""The one rule for a path inside a vault."""

import posixpath
import re

from notetree.errors import InvalidPathError, NotetreeError

# Padding must not hide a root: Knowtation trims a path before it uses it.
_PADDING = re.compile(r"\A[\s\ufeff]+|(?<![\s\ufeff])[\s\ufeff]++\Z")


def vault_path(path: str) -> str:
    """`path` with forward slashes and without `.` or empty segments, or `NotetreeError`."""
    slashed = path.replace("\\", "/")
    bare = _PADDING.sub("", slashed)
    if "\0" in bare:
        raise invalid_path("it holds a NUL character")
    if bare.startswith("/") or re.match(r"[A-Za-z]:/", posixpath.normpath(bare) + "/"):
        raise invalid_path("it is absolute; give it relative to the vault")
    if ".." in bare.split("/"):
        raise invalid_path("it has a '..' segment, which could leave the vault")
    if posixpath.normpath(bare) == ".":
        raise invalid_path("it names no note")
    return posixpath.normpath(slashed)


def is_dotted(path: str) -> bool:
    """Say whether a clean path is that of a dot-file, or leads into a dot-folder."""
    return "/." in f"/{path}"


def moved_path(path: str, old: str, new: str) -> str:
    """Return where a path is once the folder `old` has become `new`."""
    return new + path[len(old) :] if f"{path}/".startswith(f"{old}/") else path


def invalid_path(reason: str) -> NotetreeError:
    # The path is not repeated: an absolute one would tell a remote caller about the host.
    return InvalidPathError(f"Invalid path: {reason}")

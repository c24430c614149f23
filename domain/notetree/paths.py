"""Validate and normalise paths inside a vault."""

import posixpath
import re

from notetree.errors import InvalidPathError, NotetreeError

# White space at either end. Knowtation trims a path before using it, so ` /etc` is absolute too.
_PADDING = re.compile(r"\A[\s\ufeff]+|(?<![\s\ufeff])[\s\ufeff]++\Z")


def vault_path(path: str) -> str:
    """Return `path` normalised: with forward slashes, and without `.` or empty segments.

    Raise `InvalidPathError` if the path is empty or absolute, or has a `..` segment or a NUL.
    """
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
    """Return whether the name of the file `path`, or of a folder above it, starts with a dot."""
    return "/." in f"/{path}"


def moved_path(path: str, old: str, new: str) -> str:
    """Return `path` after the folder `old` is renamed to `new`: unchanged if outside `old`."""
    return new + path[len(old) :] if f"{path}/".startswith(f"{old}/") else path


def invalid_path(reason: str) -> NotetreeError:
    """Return, for the caller to raise, an `InvalidPathError` that gives `reason`."""
    # The path is not repeated: an absolute one would tell a remote caller about the host.
    return InvalidPathError(f"Invalid path: {reason}")

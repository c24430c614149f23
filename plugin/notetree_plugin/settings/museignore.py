"""Match paths against `.museignore` as Muse does, and add Obsidian's unshared files to that file.

Unshared files should stay on one device: the workspace, and plugins' data, which may hold API keys.
"""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path, PurePosixPath

from notetree_plugin.disk.files import invalid_settings, read_note_bytes, write_atomically
from notetree_plugin.settings.special_files import BUILT_IN_PATTERNS, UNSHARED_PATTERNS

MUSEIGNORE = ".museignore"

_COMMENT = "# Obsidian's open files, and its plugins' settings, which may hold API keys."


def ignore_rule(root: Path, domain: str | None = None) -> Callable[[str], bool]:
    """Return a function that says whether Muse, a version control system, ignores a path.

    It uses Muse's built-in patterns and the `.museignore` in `root`: that file's global list, and
    its section `domain`, or all sections if that is None.
    """
    return partial(_is_ignored, patterns=[*BUILT_IN_PATTERNS, *_ignore_patterns(root, domain)])


def owners_ignore_rule(root: Path, domain: str) -> Callable[[str], bool]:
    """Return a function that says whether the ignore file `.museignore` in `root` ignores a path.

    Its global list and its section `domain` count. The patterns built into Muse, the version
    control system that reads the file, do not.
    """
    return partial(_is_ignored, patterns=_ignore_patterns(root, domain))


def unshared_rule(root: Path, domain: str) -> Callable[[str], bool]:
    """Return a function that says whether a path is an Obsidian file to keep on one device.

    Those are the workspace and plugins' data, unless the owner re-includes them with `!` in
    `.museignore`, the ignore file of the version control system Muse. That file's global list and
    its section `domain` are read.
    """
    with_owners = [*UNSHARED_PATTERNS, *_ignore_patterns(root, domain)]
    return lambda path: (
        ".obsidian" in path
        and _is_ignored(path, UNSHARED_PATTERNS)
        and _is_ignored(path, with_owners)
    )


def add_unshared_patterns(root: Path, domain: str) -> bool:
    """Add patterns for Obsidian's workspace and plugin data to the ignore file `.museignore`.

    Return whether any were missing from both its global list and its section `domain`. They go
    first in the global list, so that the owner's patterns override them. Raise if they cannot be
    inserted while keeping the rest of the text.
    """
    present = _ignore_patterns(root, domain)
    if not (missing := [pattern for pattern in UNSHARED_PATTERNS if pattern not in present]):
        return False
    text = _text(root)
    wanted = tomllib.loads(text)
    table = wanted.setdefault("global", {})
    table["patterns"] = [*missing, *table.get("patterns", [])]
    for candidate in _insertions(text, missing):
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(candidate) == wanted:
                write_atomically(root / MUSEIGNORE, candidate.encode())
                return True
    problem = f"add these to its patterns under [global] yourself: {json.dumps(missing)}"
    raise invalid_settings(Path(MUSEIGNORE), problem)


def _insertions(text: str, patterns: list[str]) -> Iterator[str]:
    """Yield candidate texts of `.museignore`, each with `patterns` inserted at a different place.

    The places are those that may be the start of the `[global]` list. The caller parses each
    candidate to find the right one.
    """
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = (_COMMENT, *(f'"{pattern}",' for pattern in patterns))
    members = "".join(f"{newline}    {line}" for line in lines)
    key = f"{newline}patterns = [{members}{newline}]"
    for place, addition in ((r"patterns[\"']?\s*=\s*\[", members), (r"global\W*?\][^\r\n]*", key)):
        for found in re.finditer(place, text):
            yield text[: found.end()] + addition + text[found.end() :]
    yield f"{text}{newline if text else ''}[global]{key}{newline}"


def _text(root: Path) -> str:
    """Return the text of the `.museignore` in `root`, or "" if there is no such file."""
    path = root / MUSEIGNORE
    return read_note_bytes(path).decode("utf-8-sig") if path.exists() else ""


def _ignore_patterns(root: Path, domain: str | None) -> list[str]:
    """Return the patterns in `.museignore`, the ignore file of the version control system Muse.

    The global patterns come first, then those of the file's section `domain`, or of all sections if
    that is None. Raise if the file is invalid.
    """
    try:
        tables = tomllib.loads(_text(root))
        domains = (
            table for name, table in tables.get("domain", {}).items() if domain in (None, name)
        )
        sections = (tables.get("global", {}), *domains)
        return [str(pattern) for section in sections for pattern in section.get("patterns", [])]
    except (ValueError, AttributeError, TypeError) as error:
        problem = f"it must be TOML with lists of patterns ({error})"
        raise invalid_settings(Path(MUSEIGNORE), problem) from None


def _is_ignored(path: str, patterns: Sequence[str]) -> bool:
    """Return whether `patterns` ignore `path`.

    The last match decides, and a leading `!` re-includes.
    """
    pure = PurePosixPath(path)
    fitting = (rule for rule in reversed(patterns) if _matches(pure, rule.removeprefix("!")))
    return not next(fitting, "!").startswith("!")


def _matches(path: PurePosixPath, pattern: str) -> bool:
    """Return whether one glob `pattern` of the ignore file `.museignore` matches `path`.

    A final `/` means a folder's contents, and a leading `/` anchors it at the root. A pattern with
    no `/` is matched against the file name.
    """
    if pattern.endswith("/"):
        return str(path).startswith(pattern) or _matches(path, pattern.rstrip("/") + "/*")
    if pattern.startswith("/"):
        return fnmatch(str(path), pattern[1:])
    if "/" not in pattern:
        return fnmatch(path.name, pattern)
    return any(path.match(form) for form in {pattern, pattern.removeprefix("**/")})

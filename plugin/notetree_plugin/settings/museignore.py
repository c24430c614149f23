"""Read `.museignore` as Muse does, and add Obsidian's unshared files to it."""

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
    """Return the function that says whether the Muse repository in `root` ignores a path.

    With no `domain`, the patterns of every domain count.
    """
    return partial(_is_ignored, patterns=[*BUILT_IN_PATTERNS, *_ignore_patterns(root, domain)])


def owners_ignore_rule(root: Path, domain: str) -> Callable[[str], bool]:
    """Return the function that says whether `.museignore` itself, not Muse, ignores a path."""
    return partial(_is_ignored, patterns=_ignore_patterns(root, domain))


def unshared_rule(root: Path, domain: str) -> Callable[[str], bool]:
    """Return the function that says whether a path is one of Obsidian's unshared files.

    A file that `.museignore` brings back with `!` is not, since its owner chose to share it.
    """
    with_owners = [*UNSHARED_PATTERNS, *_ignore_patterns(root, domain)]
    return lambda path: (
        ".obsidian" in path
        and _is_ignored(path, UNSHARED_PATTERNS)
        and _is_ignored(path, with_owners)
    )


def add_unshared_patterns(root: Path, domain: str) -> bool:
    """Add the patterns of the unshared files to `.museignore`. Return False if it has them all.

    They go first, so that the owner's patterns overrule them. The rest of the text is kept.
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
    """Yield `text` with the patterns in each place that may be the start of the global list."""
    newline = "\r\n" if "\r\n" in text else "\n"
    lines = (_COMMENT, *(f'"{pattern}",' for pattern in patterns))
    members = "".join(f"{newline}    {line}" for line in lines)
    key = f"{newline}patterns = [{members}{newline}]"
    for place, addition in ((r"patterns[\"']?\s*=\s*\[", members), (r"global\W*?\][^\r\n]*", key)):
        for found in re.finditer(place, text):
            yield text[: found.end()] + addition + text[found.end() :]
    yield f"{text}{newline if text else ''}[global]{key}{newline}"


def _text(root: Path) -> str:
    path = root / MUSEIGNORE
    return read_note_bytes(path).decode("utf-8-sig") if path.exists() else ""


def _ignore_patterns(root: Path, domain: str | None) -> list[str]:
    try:
        tables = tomllib.loads(_text(root))
        domains = (one for name, one in tables.get("domain", {}).items() if domain in (None, name))
        sections = (tables.get("global", {}), *domains)
        return [str(pattern) for section in sections for pattern in section.get("patterns", [])]
    except (ValueError, AttributeError, TypeError) as error:
        problem = f"it must be TOML with lists of patterns ({error})"
        raise invalid_settings(Path(MUSEIGNORE), problem) from None


def _is_ignored(path: str, patterns: Sequence[str]) -> bool:
    """The last pattern that fits decides, and one that starts with `!` brings a file back."""
    pure = PurePosixPath(path)
    fitting = (rule for rule in reversed(patterns) if _fits(pure, rule.removeprefix("!")))
    return not next(fitting, "!").startswith("!")


def _fits(path: PurePosixPath, pattern: str) -> bool:
    if pattern.endswith("/"):
        return str(path).startswith(pattern) or _fits(path, pattern.rstrip("/") + "/*")
    if pattern.startswith("/"):
        return fnmatch(str(path), pattern[1:])
    if "/" not in pattern:
        return fnmatch(path.name, pattern)
    return any(path.match(form) for form in {pattern, pattern.removeprefix("**/")})

"""Read `.museignore` as Muse does."""

import tomllib
from collections.abc import Callable
from fnmatch import fnmatch
from functools import partial
from pathlib import Path, PurePosixPath

from notetree_plugin.disk.files import invalid_settings, read_note_bytes

_ALWAYS_IGNORED = ["*.pem", "*.key", "*.p12", "*.pfx", "Thumbs.db"]


def ignore_rule(root: Path, domain: str | None = None) -> Callable[[str], bool]:
    """Return the function that says whether the Muse repository in `root` ignores a path.

    With no `domain`, the patterns of every domain count.
    """
    return partial(_is_ignored, patterns=_ALWAYS_IGNORED + _ignore_patterns(root, domain))


def _ignore_patterns(root: Path, domain: str | None) -> list[str]:
    path = root / ".museignore"
    try:
        tables = tomllib.loads(read_note_bytes(path).decode("utf-8-sig")) if path.exists() else {}
        domains = (one for name, one in tables.get("domain", {}).items() if domain in (None, name))
        sections = (tables.get("global", {}), *domains)
        return [str(pattern) for section in sections for pattern in section.get("patterns", [])]
    except (ValueError, AttributeError, TypeError) as error:
        problem = f"it must be TOML with lists of patterns ({error})"
        raise invalid_settings(Path(path.name), problem) from None


def _is_ignored(path: str, patterns: list[str]) -> bool:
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

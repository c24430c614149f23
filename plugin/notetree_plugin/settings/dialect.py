"""Determine a vault's dialect: the tool, such as Obsidian, by whose rules its links are read."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from notetree.errors import InputError, SettingsError
from notetree.markdown.dialects import DIALECTS, GITHUB, MKDOCS, Dialect, mkdocs_dialect
from notetree.markdown.sites import WIKI_CLONE, Sites
from notetree.records.values import NULL, spelled
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.settings.settings_file import did_you_mean, read_settings


def load_dialect(root: Path) -> Dialect:
    """Return the dialect of the vault `root`: which tool's rules, such as Obsidian's, links follow.

    It is named in `.notetree.yaml`, or else detected from a tool's files, such as `.obsidian`.
    Raise `SettingsError` if the settings are invalid.
    """
    place, named = (file := read_settings(root)).find("dialect")
    if named == NULL:
        return _detected(root)
    if (name := spelled(named).lower()) not in DIALECTS:
        problem = f"'dialect' must be one of {', '.join(DIALECTS)}"
        raise file.refusal(place, problem + did_you_mean(name, DIALECTS))
    return _set_up(DIALECTS[name], root)


def likely_dialect(root: Path) -> Dialect:
    """Return the dialect (one tool's rules for links) that the vault `root` uses.

    It comes from the settings. If they name none or are invalid, it is detected from the vault's
    files.
    """
    try:
        return load_dialect(root)
    except SettingsError:
        return _detected(root)


def merge_dialect(root: Path, paths: Iterable[str]) -> Dialect:
    """Return the dialect (one tool's rules for links) to use when merging the repository `root`.

    `paths` are its files. If `root` has no dialect configured or detected, but a top-level folder
    is the vault of an editor such as Obsidian, use that folder's dialect.
    """
    dialect = likely_dialect(root)
    if dialect.name == GITHUB.name and read_settings(root).find("dialect")[1] == NULL:
        for folder in sorted({path.partition("/")[0] for path in paths if "/" in path}):
            if (inner := likely_dialect(root / folder)).is_editor:
                return inner._replace(has_several_vaults=True, other_sites=dialect.other_sites)
    return dialect


@dataclass(frozen=True)
class _Listing:
    """A callable that lists the names in a folder of the vault `root`.

    It is a class because, unlike a closure, it can be compared and sent to a worker process.
    """

    root: Path

    def __call__(self, folder: str) -> list[str]:
        """Return the names in `folder`, or none if it cannot be read.

        A folder named `*.wiki` is the clone of a wiki, which is signalled by the extra name
        `WIKI_CLONE`.
        """
        place = self.root / folder
        names = [WIKI_CLONE] if place.suffix == ".wiki" else []
        with suppress(OSError, ValueError):
            names += os.listdir(place)  # noqa: PTH208 - names alone are quicker
        return names


def _detected(root: Path) -> Dialect:
    """Return the link rules of the tool that the vault `root` seems to use, or else GitHub's.

    A tool is recognised by its own files, such as `.obsidian`. The first one found wins.
    """
    sites = Sites(_Listing(root))
    for dialect in DIALECTS.values():
        if any(os.path.exists(f"{root}/{sign}") for sign in dialect.signs):  # noqa: PTH110 - keeps the slash
            return _set_up(dialect, root)._replace(other_sites=None if dialect is MKDOCS else sites)
    return GITHUB._replace(other_sites=sites)


def _set_up(dialect: Dialect, root: Path) -> Dialect:
    """Return `dialect` (a tool's rules for links), with MkDocs's settings applied if it is MkDocs.

    They are read from the `mkdocs.yml` in `root`. If that cannot be read, `dialect` is unchanged.
    """
    if dialect is not MKDOCS:
        return dialect
    for sign in dialect.signs:
        with suppress(InputError):
            return mkdocs_dialect(read_note_bytes(root / sign).decode("utf-8-sig", "replace"))
    return dialect

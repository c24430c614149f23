"""Find out which tool's links a vault is written in."""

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
    """Return the dialect that `.notetree.yaml` names, else the first with a sign in the root."""
    place, named = (file := read_settings(root)).find("dialect")
    if named == NULL:
        return _detected(root)
    if (name := spelled(named).lower()) not in DIALECTS:
        problem = f"'dialect' must be one of {', '.join(DIALECTS)}"
        raise file.refusal(place, problem + did_you_mean(name, DIALECTS))
    return _set_up(DIALECTS[name], root)


def likely_dialect(root: Path) -> Dialect:
    """Return the vault's dialect even if its settings have a mistake, as warnings need."""
    try:
        return load_dialect(root)
    except SettingsError:
        return _detected(root)


def merge_dialect(root: Path, paths: Iterable[str]) -> Dialect:
    """Return the dialect in which to merge a repository, whose files have the `paths`.

    If the root shows no dialect, a vault may be one folder of it.
    """
    dialect = likely_dialect(root)
    if dialect.name == GITHUB.name and read_settings(root).find("dialect")[1] == NULL:
        for folder in sorted({path.partition("/")[0] for path in paths if "/" in path}):
            if (inner := likely_dialect(root / folder)).is_editor:
                return inner._replace(has_several_vaults=True, other_sites=dialect.other_sites)
    return dialect


@dataclass(frozen=True)
class _Listing:
    """Lists the folders of a vault. Unlike a closure, it can be compared and sent to a worker."""

    root: Path

    def __call__(self, folder: str) -> list[str]:
        place = self.root / folder
        names = [WIKI_CLONE] if place.suffix == ".wiki" else []
        with suppress(OSError, ValueError):
            names += os.listdir(place)  # noqa: PTH208 - names alone are quicker
        return names


def _detected(root: Path) -> Dialect:
    sites = Sites(_Listing(root))
    for dialect in DIALECTS.values():
        if any(os.path.exists(f"{root}/{sign}") for sign in dialect.signs):  # noqa: PTH110 - keeps the slash
            return _set_up(dialect, root)._replace(other_sites=None if dialect is MKDOCS else sites)
    return GITHUB._replace(other_sites=sites)


def _set_up(dialect: Dialect, root: Path) -> Dialect:
    if dialect is not MKDOCS:
        return dialect
    for sign in dialect.signs:
        with suppress(InputError):
            return mkdocs_dialect(read_note_bytes(root / sign).decode("utf-8-sig", "replace"))
    return dialect

"""The settings that are shared with Knowtation, and where a vault's root is."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from notetree.errors import SettingsError
from notetree.records.values import NULL, Scalar
from notetree_plugin.disk.file_filter import KNOWTATION_IGNORE, FileFilter
from notetree_plugin.disk.files import read_yaml_file
from notetree_plugin.settings.ignore import (
    IgnoreFault,
    IgnoreList,
    faults_in,
    stray_keys,
    written_entries,
)
from notetree_plugin.settings.settings_file import KEYS as OWN_KEYS
from notetree_plugin.settings.settings_file import SettingsFile

VAULT_SIGNS = (".obsidian", ".notetree.yaml", ".muse/repo.json")
_DEFAULT = Path("config/local.yaml")
_KEYS = (
    *("vault_path", "ignore", "muse"),
    # Only Knowtation reads these.
    *("air", "daemon", "data_dir", "embedding", "hub_url", "indexer", "llm", "mcp", "memory"),
    *("qdrant_url", "transcription", "vault", "vector_store"),
)
# An `ignore` in one of these closes nothing, though whoever put it there thinks so.
_WRONG_PLACES = (".notetree.yaml", ".notetree.yml", "config/local.yml", "local.yaml")


class LocalSettings(NamedTuple):
    vault_path: Path | None
    ignore: IgnoreList
    # Knowtation's three folders, unless `ignore` takes their place.
    closed_by_default: tuple[str, ...]
    muse_url: str

    @property
    def closed_folders(self) -> tuple[str, ...]:
        """The patterns that are closed to outside callers. An unclear entry raises an error."""
        for fault in self.ignore.faults():
            raise fault.error
        return (*self.ignore.patterns, *self.closed_by_default)


def settings_path(root: Path = Path()) -> Path:
    """The file that `KNOWTATION_CONFIG` names, else `config/local.yaml` here or in `root`."""
    if named := os.environ.get("KNOWTATION_CONFIG"):
        return Path(named)
    return _DEFAULT if _is_there(_DEFAULT) else root / _DEFAULT


def load_settings(root: Path | None = None) -> LocalSettings:
    """Load the file at `settings_path`, and refuse any mistake in it or in the vault `root`.

    Without a root, the other files of the working directory do not count, as it may be no vault.
    """
    file = _read_main(root or Path())
    listed, faults = _read_ignore(root or Path(), file, _WRONG_PLACES if root else ())
    for fault in faults:
        raise fault.error
    file.mapping(keys=_KEYS)
    file.mapping("muse", keys=["url"])
    named, url = _text(file, "vault_path"), _text(file, "muse", "url")
    vault = os.environ.get("KNOWTATION_VAULT_PATH") or named
    path = Path(os.path.expanduser(vault)) if vault else None  # noqa: PTH111 - never raises
    return LocalSettings(path, listed, _defaults(file), url)


def owner_scope(root: Path) -> FileFilter:
    """Return what a vault's owner sees: `templates` too, and whatever the settings get wrong."""
    entries = written_entries(_read_main(root))
    return FileFilter(("node_modules", *(entry.pattern for entry in entries)))


def closing_rule(root: Path, folder: Path, *, with_defaults: bool) -> Callable[[str], bool]:
    """Return the function that says whether the settings of `folder` close a path within it.

    The owner's commands in `root` must work despite a mistake in the settings. So the function
    raises only for a path that the mistake may concern.
    """
    file = _read_main(folder)
    listed, faults = _read_ignore(folder, file)
    defaults = _defaults(file) if with_defaults else ()
    is_closed = FileFilter((*listed.patterns, *defaults)).ignores
    # The entries are checked against the disk only in a folder that they were written for.
    if folder == root or is_vault_root(folder) or _is_there(folder / _DEFAULT):
        faults += listed.faults()
    doubts = [(listed.may_mean(fault), fault.error) for fault in faults]

    def closes(path: str) -> bool:
        for meant, error in doubts:
            if meant.ignores(path) and not is_closed(path):
                raise error
        return is_closed(path)

    return closes


def closed_in(root: Path, path: str) -> list[Path]:
    """Return those folders above a path, up to `root`, whose settings close it to agents."""
    file = root / path
    return [
        folder
        for folder in file.parents
        if folder.is_relative_to(root)
        if closing_rule(root, folder, with_defaults=True)(file.relative_to(folder).as_posix())
    ]


def data_folder() -> Path:
    """Where notetree keeps what belongs to no repository."""
    # Imported only now, as few commands need it.
    from platformdirs import user_data_path

    return Path(os.environ.get("NOTETREE_DATA_DIR") or user_data_path("notetree"))


def vault_root(folder: Path, default: Path | None = None) -> Path:
    """The nearest folder at or above `folder` that is marked as a vault, or is a repository."""
    return next(filter(is_vault_root, (folder, *folder.parents)), default or folder)


def is_vault_root(folder: Path) -> bool:
    """Say whether a folder is marked as a vault, or is the top of a repository."""
    return any((folder / sign).exists() for sign in (*VAULT_SIGNS, ".git"))


def _read_main(root: Path) -> SettingsFile:
    path = settings_path(root)
    is_needed = os.environ.get("KNOWTATION_CONFIG") or _is_there(path)
    return SettingsFile(path, read_yaml_file(path) if is_needed else {})


def _read_ignore(
    root: Path, main: SettingsFile, wrong_places: Iterable[str] = _WRONG_PLACES
) -> tuple[IgnoreList, list[IgnoreFault]]:
    """Return what `main` and the vault's own file list, and the faults of form in its settings."""
    files, real = [main], os.path.realpath(main.path)
    if _is_there(own := root / _DEFAULT) and os.path.realpath(own) != real:
        files.append(SettingsFile(own, read_yaml_file(own)))
    faults = [fault for file in files for fault in faults_in(file)]
    for path in (root / name for name in wrong_places):
        # A file that cannot be read may be another program's.
        with suppress(SettingsError):
            if path.is_file() and os.path.realpath(path) != real:
                file = SettingsFile(path, read_yaml_file(path))
                faults += stray_keys(file, OWN_KEYS, f"in {_DEFAULT.as_posix()}")
    return IgnoreList([entry for file in files for entry in written_entries(file)], root), faults


def _defaults(file: SettingsFile) -> tuple[str, ...]:
    """Return what is closed by default. As in Knowtation, only `ignore` in lower case ends that."""
    return KNOWTATION_IGNORE if file.values.get("ignore", NULL) in (NULL, Scalar("str", "")) else ()


def _text(file: SettingsFile, *names: str) -> str:
    place, value = file.find(*names)
    if not isinstance(value, Scalar):
        raise file.refusal(place, f"'{names[-1]}' must be one line of text")
    return value.text


def _is_there(path: Path) -> bool:
    """A link to a file that is gone is an error to report, and not an absence of settings."""
    return path.is_symlink() or path.exists()

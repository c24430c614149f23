"""Read `config/local.yaml`, the settings shared with Knowtation, and find a vault's root."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from notetree.errors import SettingsError
from notetree.records.values import NULL, Scalar
from notetree_plugin.disk.file_filter import KNOWTATION_IGNORE, OWNER_IGNORE, FileFilter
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

# A folder that contains one of these is the root of a vault.
VAULT_SIGNS = (".obsidian", ".notetree.yaml", ".muse/repo.json")
_DEFAULT = Path("config/local.yaml")
_KEYS = (
    *("vault_path", "ignore", "muse"),
    # Only Knowtation reads these.
    *("air", "daemon", "data_dir", "embedding", "hub_url", "indexer", "llm", "mcp", "memory"),
    *("qdrant_url", "transcription", "vault", "vector_store"),
)
# Files in which someone may put `ignore` by mistake. It would close nothing there, so it is
# refused.
_WRONG_PLACES = (".notetree.yaml", ".notetree.yml", "config/local.yml", "local.yaml")


class LocalSettings(NamedTuple):
    """The settings in `config/local.yaml`.

    They are the vault's path, the folders hidden from agents, and the URL of the Muse version
    control server.
    """

    vault_path: Path | None
    ignore: IgnoreList
    # The three folders that Knowtation closes by default, or () if `ignore` replaces them.
    closed_by_default: tuple[str, ...]
    muse_url: str

    @property
    def closed_folders(self) -> tuple[str, ...]:
        """Return the patterns of the paths that are hidden from agents and other outside callers.

        They are the setting `ignore` plus the defaults. Raise `SettingsError` if an entry of
        `ignore` is faulty, since it might leave visible what it was meant to hide.
        """
        for fault in self.ignore.faults():
            raise fault.error
        return (*self.ignore.patterns, *self.closed_by_default)


def settings_path(root: Path = Path()) -> Path:
    """Return the path of the settings file, which need not exist.

    That is `$KNOWTATION_CONFIG` if set, else `config/local.yaml` in the working directory if it is
    there, and else in `root`.
    """
    if named := os.environ.get("KNOWTATION_CONFIG"):
        return Path(named)
    return _DEFAULT if _is_there(_DEFAULT) else root / _DEFAULT


def load_settings(root: Path | None = None) -> LocalSettings:
    """Load and validate `config/local.yaml`, raising `SettingsError` for a bad key or value.

    `$KNOWTATION_CONFIG` may name another file, and `$KNOWTATION_VAULT_PATH` overrides its vault
    path. If the vault's `root` is given, its other settings files are checked for a misplaced
    `ignore` too. Without it they are not, as the working directory may not be a vault.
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
    """Return the filter that says which files the vault owner's own commands work on.

    It leaves out `node_modules` and what the setting `ignore` lists, without validating that list.
    The folders `templates` and `meta`, which are hidden from agents by default, are included.
    """
    entries = written_entries(_read_main(root))
    return FileFilter((*OWNER_IGNORE, *(entry.pattern for entry in entries)))


def closing_rule(root: Path, folder: Path, *, with_defaults: bool) -> Callable[[str], bool]:
    """Return a function that says whether the settings in `folder` hide a path from agents.

    The path is relative to `folder`, which is the vault `root` or lies inside it. `with_defaults`
    includes the folders that are hidden by default. If the settings have a mistake, the function
    raises `SettingsError` only for the paths that the mistake may affect, so that the owner's
    commands still work.
    """
    file = _read_main(folder)
    listed, faults = _read_ignore(folder, file)
    defaults = _defaults(file) if with_defaults else ()
    is_closed = FileFilter((*listed.patterns, *defaults)).ignores
    # Compare the entries with the disk only if they were written for this folder.
    if folder == root or is_vault_root(folder) or _is_there(folder / _DEFAULT):
        faults += listed.faults()
    doubts = [(listed.may_mean(fault), fault.error) for fault in faults]

    def closes(path: str) -> bool:
        """Return whether the settings hide `path` from agents.

        Raise `SettingsError` if they do not, but an invalid `ignore` entry may have been meant to.
        """
        for suspected, error in doubts:
            if suspected.ignores(path) and not is_closed(path):
                raise error
        return is_closed(path)

    return closes


def closed_in(root: Path, path: str) -> list[Path]:
    """Return each folder above `path`, up to `root`, whose settings hide that path from agents.

    The list is empty if agents may see the path.
    """
    file = root / path
    return [
        folder
        for folder in file.parents
        if folder.is_relative_to(root)
        if closing_rule(root, folder, with_defaults=True)(file.relative_to(folder).as_posix())
    ]


def data_folder() -> Path:
    """Return the folder for notetree's data outside any repository.

    That is `$NOTETREE_DATA_DIR` if set, or else the system's usual per-user data folder for it.
    """
    # Imported only now, as few commands need it.
    from platformdirs import user_data_path

    return Path(os.environ.get("NOTETREE_DATA_DIR") or user_data_path("notetree"))


def vault_root(folder: Path, default: Path | None = None) -> Path:
    """Return the nearest folder at or above `folder` that is a vault's or a repository's root.

    If there is none, return `default`, or else `folder` itself.
    """
    return next(filter(is_vault_root, (folder, *folder.parents)), default or folder)


def is_vault_root(folder: Path) -> bool:
    """Return whether `folder` has `.obsidian`, `.notetree.yaml`, or a git or Muse repository."""
    return any((folder / sign).exists() for sign in (*VAULT_SIGNS, ".git"))


def _read_main(root: Path) -> SettingsFile:
    """Read the settings file that applies in `root`, usually `config/local.yaml`.

    A missing file gives no values, unless `$KNOWTATION_CONFIG` names it, which is an error.
    """
    path = settings_path(root)
    is_needed = os.environ.get("KNOWTATION_CONFIG") or _is_there(path)
    return SettingsFile(path, read_yaml_file(path) if is_needed else {})


def _read_ignore(
    root: Path, main: SettingsFile, wrong_places: Iterable[str] = _WRONG_PLACES
) -> tuple[IgnoreList, list[IgnoreFault]]:
    """Return (the entries of the setting `ignore`, the faults found in how it is written).

    The entries come from the settings file `main`, and from the vault `root`'s own
    `config/local.yaml`. The faults are misspelt keys, malformed values, and an `ignore` in one of
    the files `wrong_places`. The entries are not compared with the disk here.
    """
    files, real = [main], os.path.realpath(main.path)
    if _is_there(in_vault := root / _DEFAULT) and os.path.realpath(in_vault) != real:
        files.append(SettingsFile(in_vault, read_yaml_file(in_vault)))
    faults = [fault for file in files for fault in faults_in(file)]
    for path in (root / name for name in wrong_places):
        # A file that cannot be read may be another program's.
        with suppress(SettingsError):
            if path.is_file() and os.path.realpath(path) != real:
                file = SettingsFile(path, read_yaml_file(path))
                faults += stray_keys(file, OWN_KEYS, f"in {_DEFAULT.as_posix()}")
    return IgnoreList([entry for file in files for entry in written_entries(file)], root), faults


def _defaults(file: SettingsFile) -> tuple[str, ...]:
    """Return the folders hidden from agents by default, or () if the settings replace them.

    The settings `file` replaces them if its key `ignore`, in lower case, is neither null nor "".
    The Knowtation notes app, which reads the same file, does likewise.
    """
    return KNOWTATION_IGNORE if file.values.get("ignore", NULL) in (NULL, Scalar("str", "")) else ()


def _text(file: SettingsFile, *names: str) -> str:
    """Return the text of the setting at the nested keys `names`, or "" if it is missing.

    Raise `SettingsError` if it is a list or a mapping.
    """
    place, value = file.find(*names)
    if not isinstance(value, Scalar):
        raise file.refusal(place, f"'{names[-1]}' must be one line of text")
    return value.text


def _is_there(path: Path) -> bool:
    """Return whether `path` exists or is a dangling symlink.

    A link to missing settings must be reported as an error, and not be taken for having no
    settings.
    """
    return path.is_symlink() or path.exists()

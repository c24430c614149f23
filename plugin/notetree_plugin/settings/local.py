"""The settings that are shared with Knowtation, and where a vault's root is."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from notetree.errors import SettingsError
from notetree.records.values import NULL, Scalar, Value
from notetree_plugin.disk.file_filter import KNOWTATION_IGNORE, FileFilter
from notetree_plugin.disk.files import invalid_settings, read_yaml_file
from notetree_plugin.settings.ignore import IgnoreSetting
from notetree_plugin.settings.settings_file import KEYS as OWN_KEYS

VAULT_SIGNS = (".obsidian", ".notetree.yaml", ".muse/repo.json")
_DEFAULT = Path("config/local.yaml")
# `ignore` does not belong in these, but whoever put it there meant it.
_WRONG_PLACES = (".notetree.yaml", ".notetree.yml", "config/local.yml", "local.yaml")


class Settings(NamedTuple):
    vault_path: Path | None
    ignore: IgnoreSetting
    # Whether Knowtation's three folders are closed too.
    closes_defaults: bool
    muse_url: str

    @property
    def closed_folders(self) -> tuple[str, ...]:
        """Those that an outside caller may not read."""
        return (*self.ignore.patterns(), *(KNOWTATION_IGNORE if self.closes_defaults else ()))


def settings_path(root: Path = Path()) -> Path:
    """The file that `KNOWTATION_CONFIG` names, else `config/local.yaml` here or in `root`."""
    named = os.environ.get("KNOWTATION_CONFIG")
    return Path(named) if named else _DEFAULT if _is_there(_DEFAULT) else root / _DEFAULT


def load_settings(root: Path = Path()) -> Settings:
    """Those of `settings_path`. What the vault in `root` closes in its own files stays closed."""
    path = settings_path(root)
    values = read_yaml_file(path) if os.environ.get("KNOWTATION_CONFIG") or _is_there(path) else {}
    muse = values.get("muse")
    url = muse.get("url") if isinstance(muse, dict) else None
    vault = values.get("vault_path", NULL)
    if not isinstance(vault, Scalar):
        raise invalid_settings(path, "vault_path must be a path")
    vault_path = os.environ.get("KNOWTATION_VAULT_PATH") or vault.text
    return Settings(
        vault_path=Path(os.path.expanduser(vault_path)) if vault_path else None,  # noqa: PTH111 - never raises
        ignore=IgnoreSetting(_other_files(root, path) | {path: values}, root),
        closes_defaults=values.get("ignore", NULL) in (NULL, Scalar("str", "")),
        muse_url=url.text if isinstance(url, Scalar) else "",
    )


def owner_scope(root: Path) -> FileFilter:
    """What a vault's owner sees. Unlike an outside caller, they see `templates` by default."""
    return FileFilter(
        ("node_modules", *load_settings(root).ignore.certain_patterns(settings_path(root)))
    )


def closed_in(root: Path, path: str) -> list[Path]:
    """Return those folders above a path, up to `root`, whose settings close it to agents."""
    file = root / path
    return [
        folder
        for folder in file.parents
        if folder.is_relative_to(root)
        if FileFilter(load_settings(folder).closed_folders).ignores(
            file.relative_to(folder).as_posix()
        )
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


def _other_files(root: Path, main: Path) -> dict[Path, dict[str, Value]]:
    """The vault's own files of settings, other than `main`."""
    files = {}
    if _is_there(own := root / _DEFAULT) and os.path.realpath(own) != os.path.realpath(main):
        files[own] = read_yaml_file(own)
    for misplaced in filter(Path.is_file, (root / name for name in _WRONG_PLACES)):
        # A file that cannot be read may be another program's.
        with suppress(SettingsError):
            values = read_yaml_file(misplaced)
            files[misplaced] = {key: values[key] for key in values if key not in OWN_KEYS}
    return files


def _is_there(path: Path) -> bool:
    """A link to a file that is gone is an error to report, and not an absence of settings."""
    return path.is_symlink() or path.exists()

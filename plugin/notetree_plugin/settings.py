"""The settings that are shared with Knowtation, and where a vault's root is."""

import os
from pathlib import Path
from typing import NamedTuple

from notetree.records.values import NULL, Scalar
from notetree_plugin.file_filter import KNOWTATION_IGNORE, FileFilter
from notetree_plugin.files import invalid_settings, read_yaml_file

VAULT_SIGNS = (".obsidian", ".notetree.yaml", ".muse/repo.json")
_DEFAULT = Path("config/local.yaml")


class Settings(NamedTuple):
    vault_path: Path | None = None
    # Names of folders to leave alone, at any depth. None if the settings do not say.
    ignore: tuple[str, ...] | None = None
    muse_url: str = ""

    @property
    def closed_folders(self) -> tuple[str, ...]:
        """Those that an outside caller may not read."""
        return KNOWTATION_IGNORE if self.ignore is None else self.ignore


def settings_path(root: Path = Path()) -> Path:
    """The file that `KNOWTATION_CONFIG` names, else `config/local.yaml` here or in `root`."""
    named = os.environ.get("KNOWTATION_CONFIG")
    return Path(named) if named else _DEFAULT if _DEFAULT.is_file() else root / _DEFAULT


def load_settings(root: Path = Path()) -> Settings:
    path = settings_path(root)
    values = read_yaml_file(path) if os.environ.get("KNOWTATION_CONFIG") or path.is_file() else {}
    muse = values.get("muse")
    url = muse.get("url") if isinstance(muse, dict) else None
    vault, ignore = values.get("vault_path", NULL), values.get("ignore", NULL)
    names = ignore if isinstance(ignore, list) else [ignore]
    if not isinstance(vault, Scalar):
        raise invalid_settings(path, "vault_path must be a path")
    if not all(isinstance(name, Scalar) for name in names):
        raise invalid_settings(path, "ignore must be a list of folder names")
    vault_path = os.environ.get("KNOWTATION_VAULT_PATH") or vault.text
    return Settings(
        vault_path=Path(os.path.expanduser(vault_path)) if vault_path else None,  # noqa: PTH111 - never raises
        ignore=None if ignore == NULL else tuple(n.text for n in names if isinstance(n, Scalar)),
        muse_url=url.text if isinstance(url, Scalar) else "",
    )


def owner_scope(root: Path) -> FileFilter:
    """What a vault's owner sees. Unlike an outside caller, they see `templates` by default."""
    return FileFilter(("node_modules", *(load_settings(root).ignore or ())))


def vault_root(folder: Path, default: Path | None = None) -> Path:
    """The nearest folder at or above `folder` that is marked as a vault, or is a repository."""
    signs = (*VAULT_SIGNS, ".git")
    found = (p for p in (folder, *folder.parents) if any((p / sign).exists() for sign in signs))
    return next(found, default or folder)

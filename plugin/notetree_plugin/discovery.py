"""Find the repository around a folder."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from notetree_plugin.git.repository import GitRepository
from notetree_plugin.muse.repository import MuseRepository
from notetree_plugin.muse.store import DOMAIN, Store, find_root
from notetree_plugin.repository import Repository


@contextmanager
def open_repository(folder: Path) -> Iterator[Repository]:
    root = muse_root(folder)
    with closing(MuseRepository(root) if root else GitRepository(folder)) as repository:
        yield repository


def muse_root(folder: Path) -> Path | None:
    """The nearer repository wins. In one folder with git, Muse wins only with our domain."""
    root = find_root(folder)
    if root is None or os.environ.get("MUSE_REPO_ROOT"):
        return root
    if os.environ.get("GIT_DIR"):
        return None
    folder = folder.resolve()
    git = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)
    if git == root:
        return root if Store(root).domain() == DOMAIN else None
    return None if git and git.is_relative_to(root) else root

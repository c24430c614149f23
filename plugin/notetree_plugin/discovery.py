"""Find the repository around a folder."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from notetree.errors import NotetreeError
from notetree_plugin.git.process import try_git
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.linked_vault import LinkedVault
from notetree_plugin.muse.repository import MuseRepository
from notetree_plugin.muse.store import DOMAIN, Store, find_root
from notetree_plugin.muse.versions import is_later_format
from notetree_plugin.repository import Repository


@contextmanager
def open_repository(folder: Path) -> Iterator[Repository]:
    root = muse_root(folder)
    with closing(MuseRepository(root) if root else GitRepository(folder)) as repository:
        yield repository


@contextmanager
def open_vault(root: Path, *, in_git: bool = False) -> Iterator[LinkedVault]:
    """It needs no repository, unless it must be `in_git`."""
    with ExitStack() as stack:
        repository: Repository | None = None
        if in_git:
            # A hook may be given GIT_DIR, and git then takes the folder it runs in for the top.
            top = Path.cwd() if os.environ.get("GIT_DIR") else root
            repository = stack.enter_context(closing(GitRepository(top)))
            if not root.is_relative_to(repository.root):
                raise NotetreeError(f"{root} is outside the repository", "USAGE_ERROR")
        else:
            with suppress(NotetreeError):
                found = stack.enter_context(open_repository(root))
                repository = found if root.is_relative_to(found.root) else None
        yield stack.enter_context(closing(LinkedVault(root, repository)))


def muse_root(folder: Path) -> Path | None:
    """The nearer repository wins. In one folder with git, Muse wins only with our domain.

    A Muse repository of a later format gives way to a git repository that has its files.
    """
    root = find_root(folder)
    if root is None or os.environ.get("MUSE_REPO_ROOT"):
        return root
    if os.environ.get("GIT_DIR"):
        return None
    folder = folder.resolve()
    git = next((above for above in (folder, *folder.parents) if (above / ".git").exists()), None)
    if git is None:
        return root
    if git == root:
        return None if is_later_format(root) or Store(root).domain() != DOMAIN else root
    is_git_nearer = git.is_relative_to(root)
    return None if is_git_nearer or (is_later_format(root) and _git_tracks(root)) else root


def _git_tracks(folder: Path) -> bool:
    """A vault may just lie inside another project, and must never be committed to that."""
    return bool(try_git(folder, "ls-files").stdout)

"""Open the repository around a folder, and the vault or the history in it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from notetree.errors import NoRepositoryError, NotetreeError, RepositoryError, UsageError
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.files import relative_path
from notetree_plugin.git.process import try_git
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.links.linked_vault import LinkedVault
from notetree_plugin.muse.repository import MuseRepository
from notetree_plugin.muse.store import DOMAIN, Store, find_root
from notetree_plugin.muse.versions import is_later_format
from notetree_plugin.repository import Repository
from notetree_plugin.settings.local import owner_scope

if TYPE_CHECKING:
    from notetree_plugin.history.states import States
    from notetree_plugin.journal.entries import Journal, JournalEntry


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
                raise UsageError(f"{root} is outside the repository")
        else:
            with suppress(NoRepositoryError):
                found = stack.enter_context(open_repository(root))
                repository = found if root.is_relative_to(found.root) else None
        yield stack.enter_context(closing(LinkedVault(root, repository)))


@contextmanager
def open_vault_history(vault: Path, ignored: Iterable[str]) -> Iterator["States"]:
    """Open a vault's history. If the vault is a folder of its repository, only that is seen."""
    # Imported only now, so that a command which reads no history starts sooner.
    from notetree_plugin.history.states import vault_states

    with open_repository(vault) as repository:
        yield vault_states(repository, vault, FileFilter(ignored))


@contextmanager
def open_own_history() -> Iterator["States"]:
    """Open the history around the working directory, as the vault's owner sees it."""
    from notetree_plugin.history.states import States

    with open_repository(Path.cwd()) as repository:
        yield States(repository, owner_scope(repository.root))


def heads_of(vault: Path, git_head: str | None) -> dict[str, str]:
    """Return `JournalEntry.heads` for a vault, given git's HEAD. It runs no program."""
    heads = {} if git_head is None else {"git": git_head}
    with suppress(NotetreeError, OSError):
        if root := find_root(vault):
            heads["muse"] = Store(root).head() or ""
    return heads


def tidy_journal(journal: "Journal") -> None:
    """Remove a journal's old entries if that is due, but keep the approvals that await a commit."""

    def has_commit(approval: "JournalEntry") -> bool:
        log = approval.root / (approval.log or "")
        try:
            with open_repository(approval.root) as repository:
                head, name = repository.find_commit("HEAD"), relative_path(log, repository.root)
                # People delete old logs, and then nothing is left to commit.
                return not log.exists() or bool(head and repository.version(head, name))
        except RepositoryError as error:
            return isinstance(error, NoRepositoryError)

    journal.tidy(has_commit)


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

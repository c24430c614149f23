"""Find and open the git or Muse repository around a folder, and the vault or history in it."""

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
    """Open the repository that contains `folder`, and close it when the `with` block ends.

    It may be of git or of Muse, another version control system. Raise `NoRepositoryError` if there
    is neither.
    """
    root = muse_root(folder)
    with closing(MuseRepository(root) if root else GitRepository(folder)) as repository:
        yield repository


@contextmanager
def open_vault(root: Path, *, in_git: bool = False) -> Iterator[LinkedVault]:
    """Open the vault in the folder `root`, together with its repository if it has one.

    With `in_git`, only a git repository is considered, and an error is raised unless it contains
    `root`.
    """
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
    """Open the commit history of the vault in the folder `vault`, without the `ignored` paths.

    If the vault is a subfolder of its repository, files outside that subfolder are hidden.
    """
    # Imported only now, so that a command which reads no history starts sooner.
    from notetree_plugin.history.states import vault_states

    with open_repository(vault) as repository:
        yield vault_states(repository, vault, FileFilter(ignored))


@contextmanager
def open_own_history() -> Iterator["States"]:
    """Open the commit history of the repository that contains the working directory.

    This is for the vault's owner, so it includes the folders that are hidden from agents.
    """
    from notetree_plugin.history.states import States

    with open_repository(Path.cwd()) as repository:
        yield States(repository, owner_scope(repository.root))


def heads_of(vault: Path, git_head: str | None) -> dict[str, str]:
    """Return the id of HEAD's commit under the key "git", and the same for Muse under "muse".

    Muse is another version control system. A key is missing if the vault has no such repository,
    and an id is "" before the first commit. Git's HEAD is passed in and Muse's is read from its
    files, so no program is run.
    """
    heads = {} if git_head is None else {"git": git_head}
    with suppress(NotetreeError, OSError):
        if root := find_root(vault):
            heads["muse"] = Store(root).head() or ""
    return heads


def tidy_journal(journal: "Journal") -> None:
    """Delete the expired entries of a vault's undo journal, at most once a day.

    An approved proposal's entry does not expire until its change is committed. But if the journal
    is too big, any entry may go.
    """

    def has_commit(approval: "JournalEntry") -> bool:
        """Return whether `approval`, the undo record of an approved proposal, may be deleted.

        The record is needed until the change is committed. Each approval writes a log file into the
        vault, so the answer is True if HEAD contains that file, if the file is gone, or if there is
        no repository.
        """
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
    """Return the root of the Muse repository to use for `folder`, or None to use git instead.

    Muse is another version control system. If both contain `folder`:
    - `MUSE_REPO_ROOT` forces Muse, and failing that `GIT_DIR` forces git.
    - Otherwise the nearer root wins. At the same root, Muse wins only if it uses notetree's plugin.
    - But a Muse repository in a format too new for us loses if git tracks its files.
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
    """Return whether git tracks any file in `folder`.

    If not, the vault merely lies inside another project's repository, and must never be committed
    to that project.
    """
    return bool(try_git(folder, "ls-files").stdout)

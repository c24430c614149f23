"""Read a vault's note as it stood at a revision or a time."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from notetree.errors import NotetreeError
from notetree.history.step import Place
from notetree_plugin.discovery import open_repository
from notetree_plugin.file_filter import FileFilter
from notetree_plugin.history.states import States
from notetree_plugin.history.walk import place_at
from notetree_plugin.repository import Repository
from notetree_plugin.revisions import require_commit
from notetree_plugin.settings import owner_scope
from notetree_plugin.vault import note_not_found


@contextmanager
def open_vault_history(vault: Path, ignored: Iterable[str]) -> Iterator[States]:
    """The vault may be a folder of its repository. Nothing outside it is seen."""
    with open_repository(vault) as repository:
        yield vault_states(repository, vault, FileFilter(ignored))


def vault_states(repository: Repository, vault: Path, scope: FileFilter) -> States:
    if not vault.resolve().is_relative_to(repository.root):
        raise NotetreeError("the vault is not inside the repository", "REPOSITORY_ERROR")
    return States(repository, scope.at(vault.resolve().relative_to(repository.root).as_posix()))


@contextmanager
def open_own_history() -> Iterator[States]:
    """Of the repository around the working directory, as its owner sees it."""
    with open_repository(Path.cwd()) as repository:
        yield States(repository, owner_scope(repository.root))


def read_as_it_stood(states: States, path: str, revision: str) -> str:
    commit = require_commit(states.repository, revision)
    return states.note(commit, name_as_it_stood(states, path, commit)).text


def name_as_it_stood(states: States, path: str, commit: str) -> str:
    """If nothing had that path then, this is the old name of the note that has it now."""
    then, name, head = states.snapshot(commit), path, require_commit(states.repository, "HEAD")
    if path not in then.versions and states.readable_note(head, path):
        name = (place_at(states, head, Place(path), commit) or Place(path)).path
    if name not in then.versions or not then.is_note(name):
        raise note_not_found(path)
    return name

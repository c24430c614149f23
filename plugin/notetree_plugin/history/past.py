"""Read a vault's note as it stood at a revision or a time."""

from pathlib import Path

from notetree.errors import NoRepositoryError
from notetree.history.step import SectionRef
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.vault import note_not_found
from notetree_plugin.history.revisions import require_commit
from notetree_plugin.history.states import States
from notetree_plugin.history.walk import place_at
from notetree_plugin.repository import Repository


def vault_states(repository: Repository, vault: Path, scope: FileFilter) -> States:
    if not vault.resolve().is_relative_to(repository.root):
        raise NoRepositoryError("the vault is not inside the repository")
    return States(repository, scope.at(vault.resolve().relative_to(repository.root).as_posix()))


def read_as_it_stood(states: States, path: str, revision: str) -> str:
    commit = require_commit(states.repository, revision)
    return states.note(commit, name_as_it_stood(states, path, commit)).text


def name_as_it_stood(states: States, path: str, commit: str) -> str:
    """If nothing had that path then, this is the old name of the note that has it now."""
    then, name, head = states.snapshot(commit), path, require_commit(states.repository, "HEAD")
    if path not in then.versions and states.readable_note(head, path):
        name = (place_at(states, head, SectionRef(path), commit) or SectionRef(path)).path
    if name not in then.versions or not then.is_note(name):
        raise note_not_found(path)
    return name

"""Find the note and the section that `NOTE#HEADING` names."""

import re
from posixpath import join, normpath
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree.history.address import Addresses
from notetree.history.step import Place
from notetree.markdown.model import Note, Section
from notetree.text.words import nfc
from notetree_plugin.history.states import WORKING, States


class Target(NamedTuple):
    state: str
    note: Note
    section: Section

    @property
    def place(self) -> Place:
        return Place(self.note.path, list(self.note.walk()).index(self.section))

    @property
    def address(self) -> str:
        return Addresses(self.note).of(self.section)


def find_target(states: States, state: str, typed: str, folder: str = "") -> Target:
    """The note is looked for in `folder`, and then from the vault's root. `.md` is optional."""
    snapshot = states.snapshot(state)
    # A file's name may hold a `#` too, so each one is tried as the place where the name ends.
    for end in [len(typed), *(found.start() for found in re.finditer("#", typed))]:
        for path in _paths(nfc(typed[:end]), folder):
            if path in snapshot.versions and snapshot.is_note(path):
                note = _read(states, state, path)
                heading = typed[end + 1 :]
                return Target(state, note, Addresses(note).find(heading) if heading else note.root)
    where = "the working tree" if state == WORKING else f"commit {state[:12]}"
    raise NotetreeError(f"{where} has no note '{typed.partition('#')[0]}'", "NOT_FOUND")


def _paths(name: str, folder: str) -> list[str]:
    bases = dict.fromkeys(normpath(join(start, name)) for start in (folder, ""))
    return [base + suffix for base in bases for suffix in ("", ".md")]


def _read(states: States, state: str, path: str) -> Note:
    try:
        return states.note(state, path)
    except NotetreeError as error:
        raise NotetreeError(f"{path}: {error}", error.code) from None

"""Find the note and the section that `NOTE#HEADING` names."""

from typing import NamedTuple

from notetree.errors import InputError, NotFoundError
from notetree.history.step import SectionRef
from notetree.markdown.address import Addresses
from notetree.markdown.model import Note, Section
from notetree_plugin.history.names import Name, Named
from notetree_plugin.history.states import WORKING, States


class Target(NamedTuple):
    state: str
    note: Note
    section: Section

    @property
    def place(self) -> SectionRef:
        return SectionRef(self.note.path, list(self.note.walk()).index(self.section))

    @property
    def address(self) -> str:
        return Addresses(self.note).of(self.section)


def find_target(states: States, state: str, name: str | Name) -> Target:
    """A plain text is the note's path from the vault's root, and perhaps `#HEADING`."""
    path, heading, _ = find_note(states, state, name if isinstance(name, Name) else Name(name))
    return target_in(states, state, path, heading)


def find_note(states: States, state: str, name: Name) -> Named:
    snapshot = states.snapshot(state)
    if found := name.among({*filter(snapshot.is_note, snapshot.versions)}):
        return found
    where = "the working tree" if state == WORKING else f"commit {state[:12]}"
    raise NotFoundError(f"{where} has no note '{name.typed.partition('#')[0]}'")


def target_in(states: States, state: str, path: str, heading: str = "") -> Target:
    try:
        note = states.note(state, path)
    except InputError as error:
        raise error.about(path) from None
    return Target(state, note, Addresses(note).find(heading) if heading else note.root)


def target_at(states: States, state: str, place: SectionRef) -> Target:
    note = states.note(state, place.path)
    return Target(state, note, list(note.walk())[place.position])

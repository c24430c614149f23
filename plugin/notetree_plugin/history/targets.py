"""Find the note and the section that a name of the form `NOTE#HEADING` refers to in one state."""

from typing import NamedTuple

from notetree.errors import InputError, NotFoundError
from notetree.history.step import SectionRef
from notetree.markdown.address import Addresses
from notetree.markdown.model import Note, Section
from notetree_plugin.history.names import Name, Named
from notetree_plugin.history.states import WORKING, States


class Target(NamedTuple):
    """The section of a note that a history command is about, in a commit or the working tree.

    `state` is the commit's id, or `WORKING`. If `section` is the note's root, the whole note is
    meant.
    """

    state: str
    note: Note
    section: Section

    @property
    def place(self) -> SectionRef:
        """Return the note's path together with the section's index in document order."""
        return SectionRef(self.note.path, list(self.note.walk()).index(self.section))

    @property
    def address(self) -> str:
        """Return the `NOTE#HEADING` that names this section, or just the path for a whole note."""
        return Addresses(self.note).of(self.section)


def find_target(states: States, state: str, name: str | Name) -> Target:
    """Return the note or section that `name` refers to, or raise `NotFoundError`.

    `state` names the commit or working tree to look in, which `states` reads. A plain string must
    be the note's path from the vault's root, optionally followed by `#HEADING`.
    """
    path, heading, _ = find_note(states, state, name if isinstance(name, Name) else Name(name))
    return target_in(states, state, path, heading)


def find_note(states: States, state: str, name: Name) -> Named:
    """Find the note that a user's `name`, such as `Plan#Costs`, means, and return path and heading.

    `state` names the commit or working tree to look in, which `states` reads. Raise `NotFoundError`
    if no note matches. The heading is not looked up.
    """
    snapshot = states.snapshot(state)
    if found := name.among({*filter(snapshot.is_note, snapshot.versions)}):
        return found
    where = "the working tree" if state == WORKING else f"commit {state[:12]}"
    raise NotFoundError(f"{where} has no note '{name.typed.partition('#')[0]}'")


def target_in(states: States, state: str, path: str, heading: str = "") -> Target:
    """Find the section `heading` of the note at exactly `path`, and return it as a `Target`.

    With an empty `heading`, the target is the whole note. `state` names a commit or the working
    tree, and `states` reads the note from it.
    """
    try:
        note = states.note(state, path)
    except InputError as error:
        raise error.about(path) from None
    return Target(state, note, Addresses(note).find(heading) if heading else note.root)


def target_at(states: States, state: str, place: SectionRef) -> Target:
    """Return the section at `place`, a note's path and a section's index, with its parsed note.

    `state` names a commit or the working tree, and `states` reads the note from it.
    """
    note = states.note(state, place.path)
    return Target(state, note, list(note.walk())[place.position])

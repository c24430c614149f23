"""The parts of a proposal that can be approved by themselves."""

import re
from typing import NamedTuple

from notetree.contracts.source import served_id
from notetree.diff.model import NoteDiff
from notetree.editing.partial import is_choice, partly_changed
from notetree.formats.registry import diff_text
from notetree.tree.node import HeadingPath, place
from notetree_bridge.errors import ApiError, bad_request
from notetree_bridge.proposals.wire import Verdict

NOTE_CHANGED = "the note has changed since it was viewed; look again"


class Choices(NamedTuple):
    """Each changed section by its position in the diff's outline, and the changed keys."""

    sections: dict[int, HeadingPath]
    fields: list[str]
    state_id: str

    @classmethod
    def of(cls, diff: NoteDiff, state_id: str) -> "Choices":
        sections = {
            n: entry.heading_path for n, entry in enumerate(diff.outline) if is_choice(entry)
        }
        return cls(sections, [*dict.fromkeys(c.field for c in diff.header if c.field)], state_id)

    def id(self, position: int) -> str:
        """It names the state too, since a position means something else in another."""
        return f"{position}@{self.state_id}"

    def report(self) -> dict[str, object]:
        sections = [
            {"id": self.id(n), "heading_path": list(path)} for n, path in self.sections.items()
        ]
        return {"sections": sections, "fields": self.fields}

    def position(self, name: str | list[str]) -> int:
        if isinstance(name, str):
            number, at, state_id = name.partition("@")
            if at and state_id != self.state_id:
                raise ApiError(409, "CONFLICT", NOTE_CHANGED, conflicts=[])
            found = (
                [int(number)]
                if at and re.fullmatch("[0-9]{1,9}", number) and int(number) in self.sections
                else []
            )
        else:
            found = [n for n, path in self.sections.items() if path == tuple(name)]
        if len(found) != 1:
            what = name if isinstance(name, str) else place(tuple(name))
            raise bad_request(
                f"'{what}' names {len(found)} changed sections; use an id from the diff's choices"
            )
        return found[0]


def chosen(current: str | None, merged: str, verdict: Verdict) -> tuple[str, dict[str, object]]:
    """The text with just the chosen changes, and which those are."""
    choices = Choices.of(diff_text(current or "", merged, "note.md"), served_id(current))
    positions, fields = (
        {choices.position(name) for name in verdict.sections or ()},
        verdict.fields or [],
    )
    if unknown := sorted({*fields} - {*choices.fields}):
        raise bad_request(f"the proposal does not change the field '{unknown[0]}'")
    if not (positions or fields):
        raise bad_request("choose at least one section or field")
    parts: dict[str, object] = {
        "sections": [list(choices.sections[n]) for n in sorted(positions)],
        "fields": sorted({*fields}),
    }
    return partly_changed(current or "", merged, positions, fields), parts

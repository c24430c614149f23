"""What the form of a proposal's page sends back: ticks, rewordings, settled conflicts, a button.

Each control is named by a key that tells of its text. So a browser that goes back, and a page that
is shown again after its note has changed, can only put a tick on the change that it was given to.
Its value is the id that the part had in the state that was looked at.
"""

from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, Literal
from urllib.parse import unquote

from notetree.text.lines import with_lf
from notetree_bridge.errors import ApiError, bad_request
from notetree_bridge.proposals.choices import key_of
from notetree_bridge.proposals.verdicts import verdict_key
from notetree_bridge.proposals.wire import ConflictResolution, NoteField, Verdict
from notetree_bridge.store.records import Proposal

_BOXES = ("note", "field", "section", "block")


class ProposalForm:
    """What the reviewer sent. If that is refused, the page is shown again with all of it.

    `extent` is the button: "all", "chosen" for the ticked parts, or "rest" for all but the
    conflicts that are not settled. With "!" after it, the reviewer was asked and is sure. After
    that may come the key of a preview that they accept. "preview" only shows what would be written,
    and among conflicts the Enter key sends "none".
    """

    def __init__(self, form: Mapping[str, Sequence[str]]) -> None:
        self._form = form
        # The value of each ticked box, by its kind and then by its key.
        self._ticks = {kind: self._named(kind) for kind in _BOXES}
        self.ticked = {key for ticks in self._ticks.values() for key in ticks}
        self.extent, sure, self.accepted = self.value("extent").partition("!")
        self._is_confirmed, self.is_preview = bool(sure), self.extent == "preview"
        if self.is_preview:
            self.extent, self._is_confirmed = "chosen" if self.ticked else "rest", True
        self._conflicts = dict(value.partition(" ")[::2] for value in form.get("conflict", ()))

    def _named(self, prefix: str) -> dict[str, str]:
        """Return the values of the controls that are named `prefix-KEY`, by their keys."""
        names = (name.partition("-") for name in self._form)
        return {
            key: self.value(f"{prefix}-{key}") for kind, _, key in names if kind == prefix and key
        }

    def value(self, name: str) -> str:
        return with_lf(self._form.get(name, [""])[0])

    @property
    def question(self) -> Literal["enter", "ticked", "unticked"] | None:
        """Return what to ask first, where the button and the boxes disagree."""
        if self.extent == "none":
            return "enter"
        if self._is_confirmed:
            return None
        if self.ticked:
            return "ticked" if self.extent in ("all", "rest") else None
        is_any_settled = any(self.value(f"take-{key}") for key in self._conflicts.values())
        return "unticked" if self.extent == "chosen" and is_any_settled else None

    @property
    def rewordings(self) -> dict[str, str]:
        """Return each part's text that the reviewer has changed, by the part's key."""
        return {
            key: text
            for key, given in self._named("proposed").items()
            if key_of((text := self.value(f"wording-{key}")).strip("\n")) != given.partition(" ")[0]
        }

    @property
    def own_texts(self) -> dict[str, str]:
        """Return all that the reviewer wrote for parts and for conflicts, by their keys."""
        keys = (key for key in self._conflicts.values() if self.value(f"take-{key}") == "text")
        return self.rewordings | {key: self.value(f"text-{key}") for key in keys}

    def stranded_texts(self, keys: Container[str]) -> list[str]:
        """Return what was typed for anything but these keys, now or before earlier refusals."""
        typed = [text for key, text in self.own_texts.items() if key not in keys and text.strip()]
        return [*map(with_lf, self._form.get("stranded", ())), *typed]

    def has_approved(self, proposal: Proposal) -> bool:
        """Say whether a proposal was approved just as this form asks, as after a double click."""
        stored = (proposal.texts and proposal.texts.verdict) or {}
        try:
            key = verdict_key(self.verdict())
        except ApiError:
            return False
        return key == stored.get("key") and bool(
            key or not (proposal.parts or proposal.reviewer_edited)
        )

    def verdict(self) -> Verdict:
        ticks = {kind: [*values.values()] for kind, values in self._ticks.items()}
        parts: dict[str, Any] = {
            "notes": [*map(unquote, ticks["note"])],
            "fields": [*map(_field_named, ticks["field"])],
            "sections": ticks["section"],
            "blocks": ticks["block"],
        }
        is_whole = self.extent in ("all", "rest")
        if not (is_whole or self.ticked or self.rewordings or self._is_confirmed):
            raise bad_request("tick at least one note, section, field or block")
        ids = {key: given.partition(" ")[2] for key, given in self._named("proposed").items()}
        return Verdict.model_construct(
            # What was not looked at is never approved.
            base_state_id=self.value("state") or "unseen",
            resolutions=dict(self._resolutions()),
            edits={ids[key]: text for key, text in self.rewordings.items()},
            **({} if is_whole else parts),
        )

    def _resolutions(self) -> Iterator[tuple[str, ConflictResolution]]:
        takes = [self.value(f"take-{key}") for key in self._conflicts.values()]
        if self.extent == "all" and (left := [str(n) for n, t in enumerate(takes, 1) if not t]):
            which = (
                f"conflict {left[0]} is" if len(left) == 1 else f"conflicts {', '.join(left)} are"
            )
            raise bad_request(f"{which} not settled; choose a side, or skip the conflicts")
        for (name, key), take in zip(self._conflicts.items(), takes, strict=True):
            if take == "text":
                yield name, ConflictResolution(text=self.value(f"text-{key}"))
            else:
                yield name, ConflictResolution(take="proposed" if take == "proposed" else "current")


def _field_named(value: str) -> NoteField:
    """Return the field of a box, whose value is a path, a space and a key, both escaped."""
    path, _, key = value.rpartition(" ")
    return NoteField.model_construct(path=unquote(path), field=unquote(key))

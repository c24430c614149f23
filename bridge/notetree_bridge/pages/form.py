"""Read the form of a proposal's page: ticked boxes, rewordings, resolved conflicts and the button.

Each control's name has a *key*, a hash of the text that it belongs to. So after Back, or when the
page is shown again for a changed note, a tick can only land on the change that it was given to. A
box's value is the id that the part had in the version that the reviewer saw.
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
    """The submitted form of a proposal's review page. After an error, it fills in the page again.

    The form's field `extent` says which button was pressed:

        all      approve everything
        chosen   approve the ticked changes
        rest     approve all but the unresolved conflicts
        preview  only show what would be written
        none     the Enter key, on a page with conflicts

    A "!" after that value means that the reviewer has confirmed. The hash of an accepted preview
    may follow.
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
        # The key of each conflict's controls, by the conflict's id.
        self._conflicts = dict(value.partition(" ")[::2] for value in form.get("conflict", ()))

    def _named(self, prefix: str) -> dict[str, str]:
        """Map KEY to the submitted value, for each HTML form field named `<prefix>-KEY`."""
        names = (name.partition("-") for name in self._form)
        return {
            key: self.value(f"{prefix}-{key}") for kind, _, key in names if kind == prefix and key
        }

    def value(self, name: str) -> str:
        """Return the first value of form field `name`, with LF line endings, or "" if absent."""
        return with_lf(self._form.get(name, [""])[0])

    @property
    def question(self) -> Literal["enter", "ticked", "unticked"] | None:
        """Return which confirmation the reviewer must give before this approval, or None.

        - "enter": they submitted a page with conflicts by pressing Enter.
        - "ticked": they ticked some changes, but pressed a button that ignores the ticks.
        - "unticked": they resolved a conflict and pressed the button that approves the ticked
          changes, but ticked none.

        "ticked" and "unticked" become None once the reviewer has confirmed.
        """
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
        """Return the text of each proposed block or field that the reviewer edited on the page.

        Each is under the key of its text box.
        """
        return {
            key: text
            for key, given in self._named("proposed").items()
            if key_of((text := self.value(f"wording-{key}")).strip("\n")) != given.partition(" ")[0]
        }

    @property
    def own_texts(self) -> dict[str, str]:
        """Return the texts that a reviewer typed to reword changes or to resolve conflicts.

        Each is under the key of its text box on the review page.
        """
        keys = (key for key in self._conflicts.values() if self.value(f"take-{key}") == "text")
        return self.rewordings | {key: self.value(f"text-{key}") for key in keys}

    def stranded_texts(self, keys: Container[str]) -> list[str]:
        """Return what a reviewer typed into text boxes that the review page no longer has.

        A box disappears when its note changes, and `keys` names the boxes that remain. The page
        lists the returned texts, so that they are not lost. Texts that it listed on an earlier
        submit are returned again.
        """
        typed = [text for key, text in self.own_texts.items() if key not in keys and text.strip()]
        return [*map(with_lf, self._form.get("stranded", ())), *typed]

    def has_approved(self, proposal: Proposal) -> bool:
        """Return whether `proposal` was already approved with the choices in this submitted form.

        That happens when a reviewer clicks Approve twice.
        """
        stored = (proposal.texts and proposal.texts.verdict) or {}
        try:
            key = verdict_key(self.verdict())
        except ApiError:
            return False
        return key == stored.get("key") and bool(
            key or not (proposal.parts or proposal.reviewer_edited)
        )

    def verdict(self) -> Verdict:
        """Convert the submitted review form to the API's request to approve the proposal.

        Raise a 400 if it approves only the ticked changes, but nothing is ticked, reworded or
        confirmed.
        """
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
            # Without a state id, use one that matches nothing: unseen text is never approved.
            base_state_id=self.value("state") or "unseen",
            resolutions=dict(self._resolutions()),
            edits={ids[key]: text for key, text in self.rewordings.items()},
            **({} if is_whole else parts),
        )

    def _resolutions(self) -> Iterator[tuple[str, ConflictResolution]]:
        """Yield (conflict id, the reviewer's resolution) for each conflict on the review form.

        An unanswered conflict keeps the note's current text, or raises a 400 if the reviewer
        pressed the button that approves everything.
        """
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
    """Parse the `value` of the checkbox by which a reviewer selects a frontmatter field.

    It is the note's path and the field's key, each URL-escaped, with a space between them.
    """
    path, _, key = value.rpartition(" ")
    return NoteField.model_construct(path=unquote(path), field=unquote(key))

"""Show a reviewer what is about to be written, if they ask or if it may not be what they meant."""

from typing import NamedTuple

from notetree.diff.model import VaultDiff
from notetree_bridge.pages.form import ProposalForm
from notetree_bridge.pages.parts import Controls
from notetree_bridge.proposals.choices import key_of
from notetree_bridge.proposals.review import Review
from notetree_bridge.proposals.verdicts import plan_approval, verdict_key, warned_diff


class Preview(NamedTuple):
    # With the warnings for just this.
    diff: VaultDiff
    # What else to tell the reviewer.
    remarks: list[str]
    # What the form sends back once the reviewer has accepted just this.
    key: str


def preview_of(review: Review, form: ProposalForm) -> Preview | None:
    """Return what to show before a form's verdict is carried out, or None if there is no need.

    A warning that the page gave for the whole proposal is not given again. Once there was a
    preview, a choice or a warning that is not as it showed them brings another.
    """
    verdict = form.verdict()
    if not (form.is_preview or form.accepted or verdict_key(verdict)):
        return None
    diff = warned_diff(review.index, plan_approval(review.index, review.proposal, verdict).edits)
    remarks = []
    if any(not text.strip() for text in form.own_texts.values()):
        remarks.append("A text of your own is empty, so what it stands for is deleted or left out.")
    if form.is_preview and any(
        not form.value(f"take-{key}") for key in review.conflicts.keys.values()
    ):
        remarks.append("A conflict that is not settled keeps the note's text.")
    if verdict.is_partial and review.choices:
        overruled = Controls(review.choices, form, has_boxes=True).ticked_whole_and_in_part()
        remarks += (
            f"All of {name} is ticked, so its unticked parts are taken too." for name in overruled
        )
    unseen = [warning for warning in diff.warnings if warning not in review.rest_diff.warnings]
    warned = [(warning.path, warning.target, warning.message) for warning in unseen]
    key = key_of(verdict_key(verdict), sorted(form.ticked), warned)
    is_needed = key != form.accepted and (form.is_preview or form.accepted or unseen or remarks)
    return Preview(diff, remarks, key) if is_needed else None

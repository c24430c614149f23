"""Show a reviewer what an approval would write, on request or if it may not be what they intend."""

from typing import NamedTuple

from notetree.diff.model import VaultDiff
from notetree_bridge.pages.form import ProposalForm
from notetree_bridge.pages.parts import Controls
from notetree_bridge.proposals.choices import key_of
from notetree_bridge.proposals.review import Review
from notetree_bridge.proposals.verdicts import plan_approval, verdict_key, warned_diff


class Preview(NamedTuple):
    """What an approval with the reviewer's choices would write, shown for them to confirm."""

    # The diff of what would be written, with its warnings.
    diff: VaultDiff
    # What else to tell the reviewer.
    remarks: list[str]
    # A hash of the choices and warnings, which the form sends back to confirm this very preview.
    key: str


def preview_of(review: Review, form: ProposalForm) -> Preview | None:
    """Return the diff that a reviewer must confirm before a proposal is approved, or None.

    `form` has the choices that they submitted on the page for `review`. A preview is needed if they
    ask for one, or if their choices cause a remark or a warning that the page did not show. It is
    needed again if the choices or warnings have changed since the preview that they confirmed.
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

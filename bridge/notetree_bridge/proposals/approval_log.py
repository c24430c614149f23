"""Build the name and text of the note in `approvals/` that records an approval.

`notetree_plugin.history.approval_logs` reads such notes.
"""

import os
import re
from pathlib import Path

from notetree.editing.note import revised
from notetree.text.words import nfc
from notetree_bridge.clock import DAY_MS, iso, now_ms
from notetree_bridge.proposals.wire import is_plain
from notetree_bridge.store.records import Decision, PendingLog, Proposal
from notetree_plugin.history.approval_logs import file_hash, log_name
from notetree_plugin.journal.entries import JournalEntry

_MAX_INTENT = 400


def pending_log(decision: Decision, proposal: Proposal, entry: JournalEntry) -> PendingLog:
    """Return the data for the note, written later, that records a proposal's approval in the vault.

    That is the time of the approval `decision`, and the hash of each file that it wrote, from the
    undo journal's `entry`. If a plain one-note proposal wrote only its note, the hash is in
    `approved_sha256`. Otherwise the hashes are listed under `files`.
    """
    hashes = {nfc(path): file_hash(file.after) for path, file in entry.change.files.items()}
    evidence: dict[str, object] = {
        "files": [
            {"target_path": path, "approved_sha256": digest} for path, digest in hashes.items()
        ]
    }
    path = (decision.followed or {}).get(proposal.path, proposal.path)
    if is_plain(proposal) and hashes.keys() == {path}:
        evidence = {"approved_sha256": hashes[path]}
    evidence |= {"target_path": path}
    return PendingLog(decision.proposal_id, decision.vault_id, decision.approved_ms, evidence)


def log_path(approval: Decision | PendingLog) -> str:
    """Return the path of the note that records a proposal's approval: `approvals/DAY-ID.md`."""
    return log_name(iso(approval.approved_ms)[:10], approval.proposal_id)


def has_log(root: Path, proposal: Proposal) -> bool:
    """Return whether the vault at `root` has the note that records the approval of `proposal`.

    That note's name has its date, so each day since the proposal is tried. That beats listing all
    such notes.
    """
    days = range(proposal.created_ms // DAY_MS, now_ms() // DAY_MS + 1)
    names = (log_name(iso(day * DAY_MS)[:10], proposal.id) for day in days)
    return any(os.path.isfile(root / name) for name in names)  # noqa: PTH113 - never raises


def log_text(approved: Proposal, log: PendingLog) -> str:
    """Return the Markdown note that records an approval: the people, the reason and file hashes.

    It quotes no note, since a quote would remain after that note was deleted or purged.
    """
    intent = _unlinked((approved.texts and approved.texts.intent) or "")
    if len(intent) > _MAX_INTENT:
        intent = intent[:_MAX_INTENT] + "…"
    sources = (approved.texts and approved.texts.sources) or ()
    fields = {
        "kind": "approval_log",
        "proposal_id": approved.id,
        "target_path": approved.path,
        "approved_at": iso(log.approved_ms),
        "approved_by": approved.decided_by,
        "proposed_by": approved.proposed_by,
        "intent": intent or None,
        "source": approved.source,
        "sources": [*map(_unlinked, sources)] or None,
        "reviewer_edited": approved.reviewer_edited,
        **log.evidence,
    }
    part = "A part of the" if approved.parts else "The"
    return revised("", f"{part} proposal {approved.id} was approved.", fields)


def _unlinked(text: str) -> str:
    """Return `text` with its links disabled: `[[a]]` becomes `[a]`, and `[a](b)` becomes `[a] (b)`.

    This is for the note that logs an approval, where a link would count as a backlink, and break
    when its target moves.
    """
    return re.sub(r"\[\[+|\]\]+|(?<=\])(?=\()", lambda found: found[0][:1] or " ", text.strip())

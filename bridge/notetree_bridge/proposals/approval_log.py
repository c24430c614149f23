"""The note in `approvals/` that records an approval: written by a server, read by the adapter."""

import hashlib
import re
from typing import NamedTuple

from notetree.editing.note import revised
from notetree.markdown.parse import parse_note
from notetree.records.values import Scalar
from notetree_bridge.clock import iso
from notetree_bridge.store.records import Decision, Proposal

FOLDER = "approvals"
_MAX_INTENT = 400


class ApprovalLog(NamedTuple):
    """Empty for what a log does not say. The Hub's own have no hash."""

    proposal_id: str
    target_path: str
    approved_by: str
    proposed_by: str
    approved_sha256: str


def is_log_path(path: str) -> bool:
    return path.lower().startswith(f"{FOLDER}/")


def is_log_of(name: str, proposal_id: str) -> bool:
    return name[10:] == f"-{_in_name(proposal_id)}.md"


def log_path(decision: Decision) -> str:
    return f"{FOLDER}/{iso(decision.approved_ms)[:10]}-{_in_name(decision.proposal_id)}.md"


def log_text(proposal: Proposal, decision: Decision) -> str:
    """Unlike the Hub's, it has no excerpt: that would outlive the note, and every purge."""
    intent = ((proposal.texts and proposal.texts.intent) or "").strip()
    fields = {
        "kind": "approval_log",
        "proposal_id": proposal.id,
        "target_path": proposal.path,
        "approved_at": iso(decision.approved_ms),
        "approved_by": decision.approved_by,
        "proposed_by": proposal.proposed_by,
        "intent": intent[:_MAX_INTENT] + "…" * (len(intent) > _MAX_INTENT) or None,
        "source": proposal.source,
        "approved_sha256": hashlib.sha256(decision.result).hexdigest(),
    }
    part = "A part of the" if decision.parts else "The"
    return revised("", f"{part} proposal {proposal.id} was approved.", fields)


def read_log(text: str) -> ApprovalLog | None:
    values = parse_note(text).frontmatter.values
    texts = {key: value.text for key, value in values.items() if isinstance(value, Scalar)}
    if texts.get("kind") != "approval_log":
        return None
    return ApprovalLog(*(texts.get(name, "") for name in ApprovalLog._fields))


def _in_name(proposal_id: str) -> str:
    return re.sub("[^a-zA-Z0-9-]", "_", proposal_id)[:80]

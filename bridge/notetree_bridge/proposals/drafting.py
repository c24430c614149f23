"""Turn what a client sent into a proposal, or refuse it."""

import hashlib
import json
import uuid

from notetree.contracts.source import names_state
from notetree.markdown.parse import parse_note
from notetree.paths import invalid_path, vault_path
from notetree.text.lines import printable
from notetree.text.words import nfc
from notetree_bridge.auth.rights import Action, Caller
from notetree_bridge.clock import now_ms
from notetree_bridge.errors import ApiError
from notetree_bridge.lineage import normalize_external_ref
from notetree_bridge.proposals.content import proposed_text, text_of
from notetree_bridge.proposals.wire import Draft
from notetree_bridge.store.proposals import ProposalStore
from notetree_bridge.store.records import Base, Lineage, Proposal, Texts
from notetree_plugin.approvals import is_log_path
from notetree_plugin.vault import Vault

_MAX_LABELS, _MAX_LABEL = 32, 64


def drafted(
    vault: Vault, vault_id: str, draft: Draft, author: Caller, key: str | None = None
) -> Proposal:
    """Checked as far as it can be without being stored."""
    now, proposal_id = now_ms(), str(uuid.uuid4())
    path = nfc(vault_path(draft.path or f"inbox/proposal-{now}-{proposal_id[:8]}.md"))
    file, data = vault.read_for_writing(path)
    if is_log_path(path) or is_log_path(file.relative_to(vault.root).as_posix()):
        raise invalid_path("approvals/ holds the approval logs, which only the server writes")
    if path != printable(path).strip() or "\t" in path:
        raise invalid_path("it holds a control character, or starts or ends with a space")
    named, base = (draft.base_state_id or "").strip(), Base.ASSUMED
    if named:
        base = Base.NAMED if names_state(named, text_of(data)) else Base.STALE
    texts = Texts(draft.intent, draft.body, draft.frontmatter or {}, data, _request_hash(draft))
    parse_note(proposed := proposed_text(texts))
    # To say that a value is the note's own would let a caller who may not read it guess it.
    is_same = author.may(Action.READ) and proposed == (text_of(data) or "")
    if draft.ignored_keys and (is_same or (draft.body is None and not draft.frontmatter)):
        raise ApiError(
            400,
            "BAD_REQUEST",
            f"this proposes nothing, and has unknown keys: {', '.join(draft.ignored_keys)}. "
            "A change goes in body or frontmatter",
            ignored_keys=draft.ignored_keys,
        )
    labels = dict.fromkeys(label.strip()[:_MAX_LABEL] for label in draft.labels or ())
    ref = normalize_external_ref(draft.external_ref)
    return Proposal(
        id=proposal_id,
        vault_id=vault_id,
        path=path,
        labels=[*filter(None, labels)][:_MAX_LABELS],
        source=(draft.source or "").strip()[:_MAX_LABEL] or None,
        base=base,
        base_state_id=named or None,
        external_ref=ref or None,
        lineage=Lineage.CLIENT if ref else Lineage.OFF,
        proposed_by=author.sub,
        created_ms=now,
        updated_ms=now,
        idempotency_key=key,
        texts=texts,
    )


def create(
    store: ProposalStore, vault: Vault, vault_id: str, draft: Draft, author: Caller, key: str | None
) -> Proposal:
    """With an idempotency key, the same request again gives the first one's proposal."""
    key = key and _hash([vault_id, author.sub, key])
    proposal = store.by_key(key) or store.add(drafted(vault, vault_id, draft, author, key or None))
    if key and (proposal.texts and proposal.texts.request_hash) != _request_hash(draft):
        raise ApiError(
            409, "IDEMPOTENCY_CONFLICT", "that Idempotency-Key came with another request"
        )
    return proposal


def _request_hash(draft: Draft) -> str:
    return _hash({name: getattr(draft, name) for name in Draft.model_fields})


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()

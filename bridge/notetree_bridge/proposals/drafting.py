"""Turn a client's request into a new proposal, or reject the request."""

import hashlib
import json
import uuid
from collections.abc import Sequence
from datetime import datetime

from notetree.markdown.parse import is_note_path
from notetree.render.diff_markdown import code_span
from notetree.text.lines import to_json, with_lf
from notetree.vault.names import require_free
from notetree_bridge.auth.rights import Action, Caller
from notetree_bridge.clock import local_now, now_ms
from notetree_bridge.errors import ApiError, forbidden
from notetree_bridge.lineage import normalize_external_ref
from notetree_bridge.proposals.appends import Appender
from notetree_bridge.proposals.attaching import require_no_links_taken
from notetree_bridge.proposals.base_texts import KnownVersions, ProposalBases
from notetree_bridge.proposals.code_notes import require_no_code_written
from notetree_bridge.proposals.edits import (
    change_of,
    decoded_or_none,
    paths_to_check,
    with_sources,
)
from notetree_bridge.proposals.operations import ChangeSet
from notetree_bridge.proposals.wire import (
    DAILY,
    MCP_SOURCE,
    AppendOperation,
    AttachOperation,
    DeleteOperation,
    Draft,
    MoveOperation,
    Operation,
    ReplaceOperation,
    WriteOperation,
    operations_as_sent,
    operations_for_record,
)
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.store.proposals import ProposalStore
from notetree_bridge.store.records import FileEdit, Lineage, Proposal, ProposalTexts, note_change
from notetree_plugin.discovery import heads_of
from notetree_plugin.disk.vault import Vault, on_disk
from notetree_plugin.git.state import git_state
from notetree_plugin.journal.guards import require_like_filters

_MAX_LABELS, _MAX_LABEL = 32, 64
_BODY_INTRO = "This proposal is a set of changes, made in this order.\n"


def draft_proposal(
    index: VaultIndex,
    versions: KnownVersions,
    vault_id: str,
    draft: Draft,
    author: Caller,
    key: str | None = None,
    local_time: datetime | None = None,
) -> Proposal:
    """Build a proposal from `draft`, a client's request to change notes, without storing it.

    The request is validated and applied to the vault's files in memory. `versions` finds the
    earlier note texts that `author` based it on. `key` is the idempotency key to record, and
    `local_time` decides which daily note is today's.
    """
    # Update the index first, so that earlier changes are not mistaken for later ones.
    index.read_recent()
    root = index.vault.root
    now, proposal_id = now_ms(), str(uuid.uuid4())
    may_read = author.may(Action.READ)
    bases = ProposalBases(versions, author.sub, is_strict=may_read and draft.source == MCP_SOURCE)
    appender = Appender(index, local_time or local_now(), may_read)
    changes = ChangeSet(index, bases, appender)
    if operations := appender.resolved(draft.operations or []):
        if not may_read and any(map(_reveals_text, operations)):
            raise forbidden(
                "replace, move, add and remove tell of a note's text, and need notes:read"
            )
        # Rejecting a write that changes nothing would reveal the note's text too.
        edits = changes.apply_all(operations, keeps_noops=not may_read)
        _require_like_filters(index.vault, edits, changes.mover.flows, may_read)
    else:
        default_path = f"{index.inbox()}/proposal-{now}-{proposal_id[:8]}.md"
        edits = changes.apply_alone(draft.as_write(default_path))
        # A caller who may not read must not learn that a guessed value equals the note's.
        old, new = edits[0].base, edits[0].proposed
        is_same = may_read and decoded_or_none(new) == (decoded_or_none(old) or "")
        _refuse_misspelt(draft, is_same)
    require_free(*paths_to_check(index, edits))
    require_no_code_written(edits)
    require_no_links_taken(index, edits, may_read)
    bases.require_none_gone(edits, index)
    earliest = bases.earliest(edits, index.renames)
    labels = dict.fromkeys(label.strip()[:_MAX_LABEL] for label in draft.labels or ())
    ref = normalize_external_ref(draft.external_ref)
    return Proposal(
        id=proposal_id,
        vault_id=vault_id,
        path=edits[0].old_path or edits[0].name,
        labels=[*filter(None, labels)][:_MAX_LABELS],
        source=(draft.source or "").strip()[:_MAX_LABEL] or None,
        base=bases.base_kind,
        base_state_id=(draft.base_state_id or "").strip() or None,
        base_ms=earliest.at_ms if earliest else None,
        base_heads=(earliest and earliest.heads) or heads_of(root, git_state(root).head),
        files=[note_change(edit.old_path, edit.path) for edit in edits] if operations else None,
        external_ref=ref or None,
        lineage=Lineage.CLIENT if ref else Lineage.OFF,
        proposed_by=author.sub,
        created_ms=now,
        updated_ms=now,
        idempotency_key=key,
        texts=ProposalTexts(
            draft.intent,
            "\n".join([_BODY_INTRO, *map(_described, operations)]) if operations else draft.body,
            draft.frontmatter or {},
            _request_hash(draft),
            operations_for_record(operations) or None,
            sources=[*dict.fromkeys(filter(None, map(str.strip, draft.sources or ())))] or None,
            edits=edits,
        ),
    )


def _refuse_misspelt(draft: Draft, changes_nothing: bool) -> None:
    """Raise a 400 if a request for a proposal has unknown keys and also changes nothing.

    Together these suggest a misspelt key. The request `draft` changes nothing if it has neither
    body nor frontmatter, or if the caller passes `changes_nothing`.
    """
    if draft.ignored_keys and (changes_nothing or (draft.body is None and not draft.frontmatter)):
        raise ApiError(
            400,
            "BAD_REQUEST",
            f"this proposes nothing, and has unknown keys: {', '.join(draft.ignored_keys)}. "
            "A change goes in body, frontmatter or operations",
            ignored_keys=draft.ignored_keys,
        )


def _require_like_filters(
    vault: Vault, edits: Sequence[FileEdit], moved: list[tuple[str, str]], may_read: bool
) -> None:
    """Raise if `edits` move text between paths with different git filters, such as git-crypt's.

    `moved` has the (from, to) paths of the move operations. If the proposer may not read notes
    (`may_read`), all edited notes must have the same filters, whether text moves or not.
    """
    if may_read:
        notes = (note_change(edit.old_path, edit.path) for edit in edits)
        flows = [*moved, *with_sources(change_of(edits), notes).flows()]
    else:
        # An answer that depended on the text would let this caller test guesses at it.
        notes_named = [edit.name for edit in edits if is_note_path(edit.name)]
        flows = [(notes_named[0], name) for name in notes_named[1:]]

    def spelled(path: str) -> str:
        """Return `path` as the disk spells it, relative to the vault."""
        return on_disk(vault.root, path).relative_to(vault.root).as_posix()

    require_like_filters(vault.root, [(spelled(source), spelled(other)) for source, other in flows])


def _reveals_text(operation: Operation) -> bool:
    """Return whether a proposer could learn what a note says from whether `operation` succeeds.

    That is true of a replace, a move, and a write that has `add` or `remove` set.
    """
    if isinstance(operation, WriteOperation):
        return bool(operation.add or operation.remove)
    return isinstance(operation, ReplaceOperation | MoveOperation)


def _described(operation: Operation) -> str:
    """Describe a proposed edit in Markdown, such as "Delete `a.md`."

    This is for clients that can only show a proposal's body.
    """
    if isinstance(operation, MoveOperation):
        names = map(code_span, (operation.source, operation.to))
        what = "Merge {} into {}" if operation.merge else "Move {} to {}"
        return f"{what.format(*names)}, and repair the links to it.\n"
    name = code_span(operation.path)
    if isinstance(operation, DeleteOperation):
        return f"Delete {name}.\n"
    if isinstance(operation, AttachOperation):
        return f"Attach {name}.\n"
    if isinstance(operation, AppendOperation):
        place = f", under {code_span(operation.heading)}" if operation.heading else ""
        return f"Append to {name}{place}:\n\n{_as_code(operation.text)}"
    if isinstance(operation, ReplaceOperation):
        return f"In {name}, replace\n\n{_as_code(operation.old)}\nwith\n\n{_as_code(operation.new)}"
    fields = {
        "set the fields": operation.frontmatter,
        "add to the fields": operation.add,
        "remove from the fields": operation.remove,
    }
    parts = [
        f"In {name}, {what}\n\n{_as_code(to_json(values))}"
        for what, values in fields.items()
        if values
    ]
    body = [] if operation.body is None else [f"Write {name}:\n\n{_as_code(operation.body)}"]
    return "\n".join(body + parts)


def _as_code(text: str) -> str:
    """Return `text` as an indented Markdown code block. Empty text is shown as "(nothing)"."""
    return "".join(f"    {line}\n" for line in with_lf(text or "(nothing)").split("\n"))


def create(
    store: ProposalStore,
    index: VaultIndex,
    versions: KnownVersions,
    vault_id: str,
    draft: Draft,
    author: Caller,
    key: str | None,
) -> Proposal:
    """Make a proposal from `draft`, a client's request to change notes, then store and return it.

    If this author has used the idempotency `key` in this vault before, return the proposal from
    that request instead, or raise a 409 if the two requests differ. For an append to the daily
    note, only uses of the key on the same day count.
    """
    local_time = local_now()
    # On another day, the same request means another note.
    if key and draft.appends_to(DAILY):
        key = f"{key}\n{local_time.date()}"
    key = key and stored_key(vault_id, author, key)
    proposal = store.by_key(key) or store.add(
        draft_proposal(index, versions, vault_id, draft, author, key or None, local_time)
    )
    if key and (proposal.texts and proposal.texts.request_hash) != _request_hash(draft):
        raise ApiError(
            409, "IDEMPOTENCY_CONFLICT", "that Idempotency-Key came with another request"
        )
    edits = proposal.texts.edits if proposal.texts else ()
    versions.use_reads(author.sub, (edit.old_path for edit in edits if edit.old_path))
    return proposal


def stored_key(vault_id: str, author: Caller, key: str) -> str:
    """Return the idempotency `key` as it is stored: hashed together with the account and vault."""
    return _hash([vault_id, author.sub, key])


def _request_hash(draft: Draft) -> str:
    """Return a hash of `draft`, to tell whether a repeated idempotency key has the same request.

    `operations` and `sources` are hashed only if set, so hashes from older releases still match.
    """
    later = {"operations": operations_as_sent(draft.operations or []), "sources": draft.sources}
    request = {name: getattr(draft, name) for name in Draft.model_fields if name not in later}
    return _hash(request | {name: value for name, value in later.items() if value})


def _hash(value: object) -> str:
    """Return the SHA-256 of `value` as JSON with sorted keys, in hex."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()

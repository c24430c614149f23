"""Store, find and update proposals, and the decisions of approvals that are being written."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, fields, replace
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import sqlalchemy as sa

from notetree.errors import SettingsError
from notetree.text.lines import to_json
from notetree.vault.change import FileChange, VaultChange
from notetree_bridge.clock import now_ms
from notetree_bridge.store import events
from notetree_bridge.store.database import Database
from notetree_bridge.store.records import (
    Decision,
    EventType,
    FileEdit,
    Lineage,
    PendingLog,
    PendingLookup,
    Proposal,
    ProposalStatus,
    ProposalTexts,
)
from notetree_bridge.store.schema import (
    batches,
    decisions,
    edits,
    labels,
    outbox,
    owed_logs,
    proposals,
    texts,
    vaults,
    writes,
)

_TEXTS = [field.name for field in fields(ProposalTexts) if field.name != "edits"]
_EDIT = ("old_path", "path", "base", "proposed", "is_stamped", "moves", "redirects")
_LARGE_TEXTS = ("body", "frontmatter", "operations", "resolutions", "taken", "verdict")
_BATCH_CHARACTERS = 1_000_000
_SAMPLED = 2000
# Matches a proposal's id anywhere in a word, such as a URL, or a word that is the start of an id.
# Fewer than eight characters would match ids by chance.
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|^[0-9a-f]{8}[0-9a-f-]*$")


def _select(*left_out: str) -> sa.Select[Any]:
    """Return the query for proposals and their large texts, with NULL for the texts `left_out`."""
    columns = (sa.null().label(name) if name in left_out else texts.c[name] for name in _TEXTS)
    return (
        sa.select(proposals, outbox.c.due_ms.label("lookup_due_ms"), *columns)
        .outerjoin(texts, texts.c.proposal_id == proposals.c.id)
        .outerjoin(outbox, outbox.c.proposal_id == proposals.c.id)
    )


_WHOLE, _WITHOUT_TEXT = _select(), _select(*_LARGE_TEXTS)


@dataclass(frozen=True, slots=True, kw_only=True)
class Filter:
    """The conditions and order for a list of proposals. A condition that is unset matches all."""

    vault_id: str
    status: str | None = None
    lineage: str | None = None
    label: str | None = None
    source: str | None = None
    path_prefix: str | None = None
    # Whether `path_prefix` ignores case.
    ignores_case: bool = False
    proposed_by: str | None = None
    # Each word must match the id, or occur in a path, the intent, the text, a field, the reason for
    # a discard, a label or the proposer's name.
    words: tuple[str, ...] = ()
    ids: Collection[str] | None = None
    newest_first: bool = False


class Listing(NamedTuple):
    """One page of proposals, the total that match, and the next page's cursor or None."""

    # Their large texts, such as bodies and edits, are not loaded.
    proposals: list[Proposal]
    total: int
    next_cursor: str | None


class ProposalStore:
    """Reads and writes proposals in the database, with the state of approvals in progress."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def register_vault(self, vault_id: str, root: Path) -> None:
        """Record that the vault `vault_id` is in the folder `root`.

        Raise if that id has proposals and belongs to another folder that still exists.
        """
        with self.database.vault_lock(vault_id), self.database.writing() as connection:
            is_this_vault = vaults.c.id == vault_id
            if (known := connection.execute(vaults.select().where(is_this_vault)).first()) is None:
                row = {
                    "id": vault_id,
                    "root": str(root),
                    **{status.value: 0 for status in ProposalStatus},
                }
                connection.execute(vaults.insert(), row)
                return
            is_used = known.proposed or known.approved or known.discarded
            if is_used and Path(known.root).is_dir() and not root.samefile(known.root):
                raise SettingsError(
                    f"this database holds the proposals of {known.root} as the vault '{vault_id}'; "
                    "give another --data folder, or another id as in --vault ID=DIR"
                )
            connection.execute(vaults.update().where(is_this_vault).values(root=str(root)))

    def roots(self) -> dict[str, Path]:
        """Return each vault's folder by its id, as of the last time that a server started."""
        with self.database.reading() as connection:
            return {row.id: Path(row.root) for row in connection.execute(vaults.select())}

    def count(self, status: ProposalStatus, vault_id: str | None = None) -> int:
        """Return how many proposals have `status`, in one vault or in all."""
        query = sa.select(sa.func.sum(vaults.c[status]))
        query = query.where(vaults.c.id == vault_id) if vault_id else query
        with self.database.reading() as connection:
            return int(connection.execute(query).scalar() or 0)

    def add(self, proposal: Proposal) -> Proposal:
        """Insert a new proposal, and return it with its sequence number.

        If its idempotency key is taken, return the proposal that has the key instead.
        """
        assert proposal.texts, "a new proposal has its text"
        row = {name: getattr(proposal, name) for name in proposals.c.keys() if name != "seq"}  # noqa: SIM118 - not a dict
        text = {name: getattr(proposal.texts, name) for name in _TEXTS}
        text |= {"proposal_id": proposal.id, "frontmatter": to_json(text["frontmatter"])}
        try:
            with self.database.writing() as connection:
                events.record(
                    connection,
                    EventType.CREATED,
                    proposal.vault_id,
                    proposal.id,
                    proposal.proposed_by,
                )
                seq = connection.execute(
                    proposals.insert().returning(proposals.c.seq), row
                ).scalar_one()
                connection.execute(texts.insert(), text)
                files = (
                    {key: getattr(edit, key) for key in _EDIT} for edit in proposal.texts.edits
                )
                _insert_files(connection, edits, proposal.id, files)
                for label in {label.lower() for label in proposal.labels}:
                    connection.execute(labels.insert(), {"label": label, "proposal_seq": seq})
        except sa.exc.IntegrityError:
            if first := self.by_key(proposal.idempotency_key):
                return first
            raise
        return replace(proposal, seq=seq)

    def get(self, proposal_id: str, *, with_text: bool = True) -> Proposal | None:
        """Return a proposal, or None. Without `with_text`, its edits and bodies are not loaded."""
        return self._load(proposals.c.id == proposal_id, with_text)

    def by_key(self, key: str | None) -> Proposal | None:
        """Return the proposal that was created with the idempotency key `key`, or None."""
        return self._load(proposals.c.idempotency_key == key, with_text=True) if key else None

    def revert_of(self, proposal_id: str) -> Proposal | None:
        """Return an approved proposal that reverts `proposal_id`, else an open one, else None."""
        reverts = proposals.c.reverts == proposal_id
        approved, still_open = (
            reverts & (proposals.c.status == status)
            for status in (ProposalStatus.APPROVED, ProposalStatus.PROPOSED)
        )
        return self._load(approved, with_text=False) or self._load(still_open, with_text=False)

    def page(self, wanted: Filter, cursor: int, offset: int, limit: int) -> Listing:
        """Return a page of up to `limit` proposals that match `wanted`, without their large texts.

        The page starts after the proposal with the sequence number `cursor` (at the start if that
        is 0), and then skips `offset` more. The result also has the total count, and the next
        page's cursor.
        """
        basic = [proposals.c.vault_id == wanted.vault_id]
        if wanted.status:
            basic.append(proposals.c.status == wanted.status)
        further = _further_conditions(wanted)
        if further:
            count = sa.select(sa.func.count()).select_from(proposals).where(*basic, *further)
        else:
            # The vault's row has a count for each status, which is faster than counting rows.
            tallies = (
                vaults.c[status] for status in ProposalStatus if wanted.status in (None, "", status)
            )
            count = (
                sa.select(sum(tallies, sa.literal(0)))
                .select_from(vaults)
                .where(vaults.c.id == wanted.vault_id)
            )
        seq = proposals.c.seq
        if cursor:
            basic.append(seq < cursor if wanted.newest_first else seq > cursor)
        query = _WITHOUT_TEXT.where(*basic, *further).order_by(
            seq.desc() if wanted.newest_first else seq
        )
        with self.database.reading() as connection:
            rows = connection.execute(query.offset(offset).limit(limit + 1)).mappings()
            found = [*map(_proposal, rows)]
            next_cursor = str(found[limit - 1].seq) if len(found) > limit else None
            return Listing(found[:limit], connection.execute(count).scalar() or 0, next_cursor)

    def authors_and_labels(self, vault_id: str, status: str) -> tuple[list[str], list[str]]:
        """Return (proposers, lower-case labels), both sorted, of a vault's proposals with `status`.

        Only the newest proposals are read, so that the cost does not grow with their number.
        """
        query = (
            sa.select(proposals.c.proposed_by, proposals.c.labels)
            .where(proposals.c.vault_id == vault_id, proposals.c.status == status)
            .order_by(proposals.c.seq.desc())
            .limit(_SAMPLED)
        )
        with self.database.reading() as connection:
            rows = connection.execute(query).all()
        named = {label.lower() for row in rows for label in row.labels}
        return sorted({row.proposed_by for row in rows}), sorted(named)

    def bases(self, proposal: Proposal) -> dict[str, bytes | None]:
        """Return, by path, the bytes that each file had before `proposal`'s edits.

        A path that it creates or renames a file to has None. The proposed texts are not loaded.
        """
        with self.database.reading() as connection:
            files = sa.select(edits.c.path, edits.c.old_path, edits.c.base)
            rows = connection.execute(files.where(edits.c.proposal_id == proposal.id)).all()
        absent: dict[str, bytes | None] = {row.path: None for row in rows if row.path}
        return absent | {row.old_path: row.base for row in rows if row.old_path}

    def with_texts(self, listed: list[Proposal]) -> Iterator[list[Proposal]]:
        """Yield the `listed` proposals with bodies and frontmatter loaded, about 1 MB at a time."""
        length = sa.func.length(texts.c.frontmatter) + sa.func.coalesce(
            sa.func.length(texts.c.body), 0
        )
        query = sa.select(texts.c.proposal_id, length)
        with self.database.reading() as connection:
            found = connection.execute(query.where(texts.c.proposal_id.in_([p.id for p in listed])))
            lengths = dict(found.all())
        groups: defaultdict[int, list[Proposal]] = defaultdict(list)
        for end, proposal in zip(
            accumulate(lengths.get(p.id, 0) for p in listed), listed, strict=True
        ):
            groups[end // _BATCH_CHARACTERS].append(proposal)
        for batch in groups.values():
            query = _WHOLE.where(proposals.c.id.in_([p.id for p in batch]))
            with self.database.reading() as connection:
                loaded = {row["id"]: _texts(row) for row in connection.execute(query).mappings()}
            yield [replace(proposal, texts=loaded[proposal.id]) for proposal in batch]

    def decide(self, decision: Decision, *, is_revised: bool = False) -> None:
        """Store `decision`, the file changes that an approval is about to write.

        So the approval can be finished after a crash. With `is_revised`, it replaces the decision
        that is already stored for the proposal.
        """
        with self.database.writing() as connection:
            if is_revised:
                _delete_decision(connection, decision.proposal_id)
            row = {column.name: getattr(decision, column.name) for column in decisions.c}
            connection.execute(decisions.insert(), row)
            rows = (
                {
                    "path": path,
                    "expected": file.before,
                    "result": file.after,
                    "is_stamped": path in decision.stamped,
                }
                for path, file in decision.change.files.items()
            )
            _insert_files(connection, writes, decision.proposal_id, rows)

    def mark_undoing(self, proposal_id: str) -> None:
        """Record that a proposal's approval failed, and its files are being rolled back."""
        with self.database.writing() as connection:
            is_this_decision = decisions.c.proposal_id == proposal_id
            connection.execute(decisions.update().where(is_this_decision).values(is_undoing=True))

    def drop_decision(self, proposal_id: str) -> None:
        """Delete the stored plan for approving a proposal, once its file changes are rolled back.

        The proposal stays open.
        """
        with self.database.writing() as connection:
            _delete_decision(connection, proposal_id)

    def unfinished(self, vault_id: str) -> list[Decision]:
        """Return a vault's stored decisions: the approvals that have begun but are not finished."""
        with self.database.reading() as connection:
            rows = connection.execute(decisions.select().where(decisions.c.vault_id == vault_id))
            return [_decision(connection, row) for row in rows.mappings().all()]

    def mark_approved(
        self,
        proposal: Proposal,
        decision: Decision,
        log: str | PendingLog,
        lookup: PendingLookup | None,
    ) -> None:
        """Mark a proposal as approved, now that the files of its plan `decision` are written.

        The same transaction deletes the stored plan, records the event, and queues `lookup`, the
        search for the approval's commit id. `log` is the path of the approval's log file, or the
        log itself if that is still to be written. A commit id that the approver gave is final,
        while the lookup may replace one that the proposer gave.
        """
        ref = decision.client_ref or proposal.external_ref
        lineage = Lineage.PENDING if lookup else Lineage.OFF
        values = {
            "status": ProposalStatus.APPROVED,
            "decided_by": decision.approved_by,
            "updated_ms": now_ms(),
            "approval_log_path": log if isinstance(log, str) else None,
            "parts": decision.parts,
            "followed": decision.followed,
            "reviewer_edited": decision.is_edited or None,
            "external_ref": ref,
            "lineage": Lineage.CLIENT if decision.client_ref else lineage,
        }
        with self.database.writing() as connection:
            _delete_decision(connection, decision.proposal_id)
            if _close(connection, decision.proposal_id, values):
                events.record(
                    connection,
                    EventType.APPROVED,
                    decision.vault_id,
                    decision.proposal_id,
                    decision.approved_by,
                    decision.client_ref or None,
                    decision.notes,
                )
                if decision.resolutions or decision.taken or decision.verdict:
                    update_texts = texts.update().where(texts.c.proposal_id == decision.proposal_id)
                    connection.execute(
                        update_texts.values(
                            resolutions=decision.resolutions,
                            taken=decision.taken,
                            verdict=decision.verdict,
                        )
                    )
                if lookup:
                    connection.execute(outbox.insert(), asdict(lookup))
                if isinstance(log, PendingLog):
                    connection.execute(owed_logs.insert(), asdict(log))

    def oldest_pending_log(self, vault_id: str) -> PendingLog | None:
        """Return the data of the oldest unwritten note that records an approval, or None."""
        query = owed_logs.select().where(owed_logs.c.vault_id == vault_id)
        with self.database.reading() as connection:
            rows = connection.execute(query.order_by(owed_logs.c.approved_ms).limit(1))
            return next((PendingLog(**row) for row in rows.mappings().all()), None)

    def mark_logged(self, proposal_id: str, log_path: str) -> None:
        """Record that the log file of a proposal's approval is now in the vault, at `log_path`.

        If a lookup of the approval's commit is queued, it is made due now, since it could not
        succeed without the log.
        """
        with self.database.writing() as connection:
            for statement in (
                proposals.update()
                .where(proposals.c.id == proposal_id)
                .values(approval_log_path=log_path),
                outbox.update().where(outbox.c.proposal_id == proposal_id).values(due_ms=now_ms()),
                owed_logs.delete().where(owed_logs.c.proposal_id == proposal_id),
            ):
                connection.execute(statement)

    def mark_discarded(self, proposal: Proposal, actor: str, reason: str | None) -> None:
        """Mark an open proposal as discarded, and record the event. Ignore any other proposal."""
        values = {"status": ProposalStatus.DISCARDED, "decided_by": actor, "updated_ms": now_ms()}
        with self.database.writing() as connection:
            if _close(connection, proposal.id, values):
                events.record(
                    connection, EventType.DISCARDED, proposal.vault_id, proposal.id, actor
                )
                is_its_text = texts.c.proposal_id == proposal.id
                connection.execute(texts.update().where(is_its_text).values(reason=reason))

    def reopen(self, proposal: Proposal, actor: str) -> bool:
        """Reopen a discarded proposal. Return False if its text has been purged."""
        values = {"status": ProposalStatus.PROPOSED, "decided_by": None, "updated_ms": now_ms()}
        with self.database.writing() as connection:
            connection.execute(
                proposals.select().where(proposals.c.id == proposal.id).with_for_update()
            )
            update_texts = texts.update().where(texts.c.proposal_id == proposal.id)
            if not connection.execute(update_texts.values(reason=None)).rowcount:
                return False
            connection.execute(
                proposals.update().where(proposals.c.id == proposal.id).values(values)
            )
            events.record(connection, EventType.REOPENED, proposal.vault_id, proposal.id, actor)
        return True

    def purge(self, path: str | None, before_ms: int | None) -> int:
        """Erase the text of approved and discarded proposals, and return how many were erased.

        With `path`, only those that touch this note or folder are erased, and with `before_ms`,
        only those decided by then. All stored results of bulk decisions are deleted too.
        """
        closed = sa.select(proposals.c.id).where(proposals.c.status != ProposalStatus.PROPOSED)
        if path:
            named = _touches(f"{path}/", ending="/")
            # An approval may have written to a note that its proposal does not name.
            written = events.approvals_in(self.database, path, ~named)
            closed = closed.where(named | proposals.c.id.in_(written))
        if before_ms is not None:
            closed = closed.where(proposals.c.updated_ms <= before_ms)
        # Locked, so that none is reopened meanwhile.
        closed = closed.with_for_update(of=proposals)
        with self.database.writing() as connection:
            count = connection.execute(
                texts.delete().where(texts.c.proposal_id.in_(closed))
            ).rowcount
            kept = sa.select(texts.c.proposal_id)
            connection.execute(edits.delete().where(edits.c.proposal_id.not_in(kept)))
            # The warnings in stored batch results name headings and the targets of links.
            connection.execute(batches.delete())
        self.database.scrub()
        return count

    def _load(self, which: sa.ColumnElement[bool], with_text: bool) -> Proposal | None:
        """Return the first proposal that matches the SQL condition `which`, or None.

        Its edits and other large texts are loaded only `with_text`.
        """
        query = (_WHOLE if with_text else _WITHOUT_TEXT).where(which)
        with self.database.reading() as connection:
            if (row := connection.execute(query).mappings().first()) is None:
                return None
            found = _proposal(row)
            if with_text and found.texts:
                files = _edits(connection, found.id)
                return replace(found, texts=replace(found.texts, edits=files))
        return found


def _further_conditions(wanted: Filter) -> list[sa.ColumnElement[bool]]:
    """Return the SQL conditions for a filter on proposals, except its vault and status."""
    conditions = []
    if wanted.source:
        conditions.append(proposals.c.source == wanted.source)
    if wanted.lineage:
        conditions.append(proposals.c.lineage == wanted.lineage)
    if wanted.label:
        labelled = sa.select(labels.c.proposal_seq).where(labels.c.label == wanted.label.lower())
        conditions.append(proposals.c.seq.in_(labelled))
    if wanted.path_prefix:
        conditions.append(_touches(wanted.path_prefix, ignores_case=wanted.ignores_case))
    if wanted.proposed_by:
        conditions.append(proposals.c.proposed_by == wanted.proposed_by)
    if wanted.ids is not None:
        conditions.append(proposals.c.id.in_(wanted.ids))
    conditions += map(_mentions, wanted.words)
    return conditions


def _touches(prefix: str, ending: str = "", ignores_case: bool = False) -> sa.ColumnElement[bool]:
    """Return the SQL condition that a proposal has a path which starts with `prefix`.

    `ending` is appended to each path first. So with the ending "/", the prefix "a/" matches the
    paths `a` and `a/b`, but not `ab`.
    """

    def fits(column: sa.Column[str]) -> sa.ColumnElement[bool]:
        """Return SQL that tests if the path in `column`, plus `ending`, starts with `prefix`."""
        if ignores_case:
            return (column + ending).istartswith(prefix, autoescape=True)
        return sa.func.substr(column + ending, 1, len(prefix)) == prefix

    sets = sa.select(edits.c.proposal_id).where(fits(edits.c.path) | fits(edits.c.old_path))
    return fits(proposals.c.path) | proposals.c.id.in_(sets)


def _mentions(word: str) -> sa.ColumnElement[bool]:
    """Return the SQL condition that `word` is in a proposal's id, paths, labels, author or text."""

    def has(*columns: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
        """Return SQL that tests if any of `columns` has the search `word`, ignoring letter case."""
        return sa.or_(*(column.icontains(word, autoescape=True) for column in columns))

    text_row = texts.alias()
    # Fields are stored as JSON: a change set's in its body, which describes its operations.
    # With the quotes left out, "owner:" finds {"owner":"Ann"}.
    fields_json = sa.case(
        (text_row.c.operations.is_(None), text_row.c.frontmatter), else_=text_row.c.body
    )
    in_fields = sa.func.replace(fields_json, '"', "", type_=sa.Text).icontains(
        to_json(word).replace('"', ""), autoescape=True
    )
    named = _ID.search(word.lower())
    return sa.or_(
        proposals.c.id.startswith(named[0]) if named else sa.false(),
        has(proposals.c.path, proposals.c.proposed_by),
        proposals.c.seq.in_(sa.select(labels.c.proposal_seq).where(has(labels.c.label))),
        sa.exists().where(
            edits.c.proposal_id == proposals.c.id, has(edits.c.path, edits.c.old_path)
        ),
        sa.exists().where(
            text_row.c.proposal_id == proposals.c.id,
            has(text_row.c.intent, text_row.c.reason, text_row.c.body) | in_fields,
        ),
    )


def _insert_files(
    connection: sa.Connection,
    table: sa.Table,
    proposal_id: str,
    files: Iterable[Mapping[str, object]],
) -> None:
    """Insert a row into `table` for each of `files`, with the proposal's id and a position."""
    rows = [{**file, "proposal_id": proposal_id, "number": n} for n, file in enumerate(files)]
    if rows:
        connection.execute(table.insert(), rows)


def _edits(connection: sa.Connection, proposal_id: str) -> tuple[FileEdit, ...]:
    """Load a proposal's file edits, in their order."""
    query = sa.select(*(edits.c[name] for name in _EDIT))
    query = query.where(edits.c.proposal_id == proposal_id).order_by(edits.c.number)
    return tuple(FileEdit(*row) for row in connection.execute(query))


def _decision(connection: sa.Connection, row: sa.RowMapping) -> Decision:
    """Build a `Decision`, the stored plan of an unfinished approval, from its database `row`.

    Its file changes are loaded from the table `writes`.
    """
    query = writes.select().where(writes.c.proposal_id == row["proposal_id"])
    files = connection.execute(query.order_by(writes.c.number)).all()
    change = VaultChange({file.path: FileChange(file.expected, file.result) for file in files})
    stamped = frozenset(file.path for file in files if file.is_stamped)
    return Decision(**row, change=change, stamped=stamped)


def _delete_decision(connection: sa.Connection, proposal_id: str) -> None:
    """Delete the stored plan for approving a proposal, and the file contents in that plan."""
    for table in (decisions, writes):
        connection.execute(table.delete().where(table.c.proposal_id == proposal_id))


def _close(connection: sa.Connection, proposal_id: str, values: Mapping[str, object]) -> bool:
    """Set `values` on a proposal's row if the proposal is still open, and return whether it was."""
    is_open = (proposals.c.id == proposal_id) & (proposals.c.status == ProposalStatus.PROPOSED)
    return bool(connection.execute(proposals.update().where(is_open).values(dict(values))).rowcount)


def _proposal(row: sa.RowMapping) -> Proposal:
    """Build a `Proposal` from a query's `row`. Its file edits are not loaded."""
    return Proposal(**{name: row[name] for name in row if name not in _TEXTS}, texts=_texts(row))


def _texts(row: sa.RowMapping) -> ProposalTexts | None:
    """Return a proposal's large texts, such as its body, from a `row`, or None if erased."""
    if row["request_hash"] is None:
        return None
    values = {name: row[name] for name in _TEXTS}
    return ProposalTexts(**values | {"frontmatter": json.loads(values["frontmatter"] or "{}")})

"""Decide who may see the text that a proposal stores.

That text repeats its notes. So, beyond admins and its proposer, it is only for those who may read
each of these notes now, or could once it is created. A note that is gone may have been hidden.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

from notetree.errors import InputError, NotetreeError
from notetree.markdown.parse import is_note_path
from notetree.vault.change import lines_of
from notetree_bridge.auth.rights import Action, Caller
from notetree_bridge.errors import ApiError, forbidden
from notetree_bridge.proposals.closed_notes import closed_files
from notetree_bridge.proposals.content import edits_of
from notetree_bridge.proposals.following import name_now
from notetree_bridge.proposals.since import Since
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.store import events
from notetree_bridge.store.proposals import ProposalStore
from notetree_bridge.store.records import Base, FileEdit, Proposal, Status
from notetree_plugin.disk.vault import Vault

_REMEMBERED = 10_000


def require_not_withheld(proposal: Proposal) -> None:
    if proposal.withheld:
        raise forbidden(
            "a note of this proposal is closed or gone, so it is only for admins and its proposer"
        )


class Audience:
    """Withholds the text of proposals from the callers who may not see it."""

    def __init__(self, store: ProposalStore, indexes: Mapping[str, VaultIndex]) -> None:
        self._store, self._indexes = store, indexes
        self._known_notes = lru_cache(_REMEMBERED)(self._notes_now)
        self._closed_lines = lru_cache(1)(self._lines_of_closed_notes)

    def as_seen_by(self, caller: Caller, proposals: list[Proposal]) -> list[Proposal]:
        """Return the proposals, each whole or with its text withheld."""
        if caller.may(Action.ADMINISTER):
            return proposals
        others = [one for one in proposals if one.texts and one.proposed_by != caller.sub]
        versions = {}
        for vault_id in {one.vault_id for one in others}:
            with suppress(NotetreeError):
                self._indexes[vault_id].catch_up()
                versions[vault_id] = self._indexes[vault_id].version()
        hidden = {one.id for one in others if not self._is_open(one, versions.get(one.vault_id))}
        return [
            replace(one, texts=None, withheld=True) if one.id in hidden else one
            for one in proposals
        ]

    def _is_open(self, proposal: Proposal, version: object) -> bool:
        """Say whether all of a proposal's notes can be read. In doubt, they cannot."""
        vault = self._indexes[proposal.vault_id].vault
        with suppress(NotetreeError, ApiError):
            paths = self._known_notes(proposal.id, proposal.status, version)
            # The index may not have been told of a change, so the disk has the last word.
            return paths is not None and all(vault.for_path(p).locate(p).is_file() for p in paths)
        return False

    def _notes_now(self, proposal_id: str, _status: str, version: object) -> list[str] | None:
        """Return today's path of each file whose text a proposal has, or None if one is hidden."""
        if not ((proposal := self._store.get(proposal_id)) and proposal.texts):
            return None
        index, known = self._indexes[proposal.vault_id], []
        for edit in self._as_left(proposal):
            if edit.old_path:
                known.append(edit)
            elif edit.path and proposal.base != Base.STALE:
                # This raises if the note would be created in a closed folder.
                index.vault.for_path(edit.path).locate(edit.path)
            else:
                return None
        at_ms = proposal.updated_ms if proposal.status == Status.APPROVED else proposal.base_ms
        texts = replace(proposal.texts, edits=tuple(known))
        since = Since(index, replace(proposal, base_ms=at_ms, texts=texts))
        paths = [self._path_now(since, edit, proposal.vault_id, version) for edit in known]
        return [*filter(None, paths)] if all(paths) else None

    def _path_now(self, since: Since, edit: FileEdit, vault_id: str, version: object) -> str | None:
        """Return where the file on an edit's old side is now, or None if it is closed or gone."""
        vault, path, then = since.index.vault, edit.old_path or "", edit.base or b""
        now = _read(vault, path)
        if now is None or since.journal.last_name(path) != path:
            path = name_now(since, path, then, now) or ""
            now = _read(vault, path) if path else None
        if now is None or (
            is_note_path(path) and self._is_filed_away(vault_id, version, then, now)
        ):
            return None
        return path

    def _as_left(self, proposal: Proposal) -> Iterator[FileEdit]:
        """Yield each edit, with the file that the proposal left behind as its old side.

        An approved deletion has neither side. A note that was merged into another is left out.
        """
        edits = edits_of(proposal)
        if proposal.status != Status.APPROVED:
            yield from edits
            return
        written = {edit.old_path or edit.name: edit.path for edit in edits if not edit.is_idle}
        if proposal.parts or proposal.reviewer_edited:
            written = {
                one.get("old_path", one["path"]): None
                if one["change"] == "deleted"
                else one["path"]
                for one in events.written_by(self._store.database, proposal.id)
            }
        merged = {path for edit in edits for path in edit.redirects}
        for edit in edits:
            if (name := edit.old_path or edit.name) not in written:
                yield edit
            elif (path := written[name]) or name not in merged:
                yield FileEdit(path, path, edit.proposed or edit.base, None)

    def _is_filed_away(self, vault_id: str, version: object, then: bytes, now: bytes) -> bool:
        """Say whether a note was moved to a closed folder, and another one made under its name.

        It was if a closed note has the lines that are left here, and most of those that went.
        """
        had, has = lines_of(then).keys(), lines_of(now).keys()
        kept, gone = {*map(hash, had & has)}, {*map(hash, had - has)}
        return bool(gone) and any(
            kept <= lines and 2 * len(gone & lines) > len(gone)
            for lines in self._closed_lines(vault_id, version)
        )

    def _lines_of_closed_notes(self, vault_id: str, _version: object) -> list[set[int]]:
        """Return the hashes of each closed note's lines. Their text is not kept in memory."""
        vault = self._indexes[vault_id].vault
        whole = vault.without_closed_folders()
        notes = filter(is_note_path, closed_files(vault))
        return [{*map(hash, lines_of(_read(whole, path)))} for path in notes]


def _read(vault: Vault, path: str) -> bytes | None:
    """Return a file's bytes, or None if it is missing or closed."""
    with suppress(InputError):
        return vault.for_path(path).read_for_writing(path)[1]
    return None

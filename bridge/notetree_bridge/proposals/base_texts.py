"""Find the version of a note that a proposer read, to use as the proposal's merge base.

If the note has changed since and its current text were the base, the proposal would undo the later
edits. A *state id* is the hash by which a client names the version that it read.
"""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from notetree.contracts.source import matches_state_id
from notetree.errors import ConflictError, InputError, NotetreeError, RepositoryError
from notetree.markdown.parse import is_note_path
from notetree.records.frontmatter import comments_of, split_frontmatter
from notetree.records.javascript import json_of
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.vault.change import lines_of
from notetree_bridge.clock import now_ms
from notetree_bridge.errors import ApiError
from notetree_bridge.search.history import VaultHistory
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.store.records import BaseKind, FileEdit
from notetree_plugin.journal.renames import JournaledRenames

_KEPT_CHARACTERS, _KEPT_TEXTS = 16_000_000, 4000
# How far back the history is searched.
_COMMITS, _BYTES = 200, 4_000_000


class EarlierText(NamedTuple):
    """The text of an earlier version of a note, and when the note had it."""

    text: str
    # A time at which the note had this text.
    at_ms: int
    # If the text comes from history, its commit id under the key `git` or `muse`.
    heads: dict[str, str] | None = None


class _Read(NamedTuple):
    """When an account last read a note, and the id of the version that it got."""

    at_ms: int
    # Empty once the account has made a proposal from it.
    state_id: str


class KnownVersions:
    """Finds earlier versions of one vault's notes, in a cache or else in the commit history.

    The cache has the texts that the server recently sent to clients. Each is found only for the
    account that it was sent to, so nothing leaks.
    """

    def __init__(self, history: VaultHistory) -> None:
        self._history, self._lock = history, threading.Lock()
        self._served, self._size = OrderedDict[tuple[str, str, str], EarlierText](), 0
        self._last_reads = OrderedDict[tuple[str, str], _Read]()

    def remember(self, account: str, path: str, state_id: str, text: str) -> None:
        """Record that `account` read `text` at `path`, and cache it as a later proposal's base.

        `state_id` is a hash of the text that ignores YAML comments and spelling. If another text is
        cached under that hash, it stays. With the newer as its base, a proposal made from the older
        would undo the edit between them.
        """
        key, served = (account, path, state_id), EarlierText(text, now_ms())
        with self._lock:
            if (known := self._served.pop(key, None)) is None:
                self._size += len(text)
            self._served[key] = known if known and known.text != text else served
            while self._size > _KEPT_CHARACTERS or len(self._served) > _KEPT_TEXTS:
                self._size -= len(self._served.popitem(last=False)[1].text)
            self._last_reads[account, path] = _Read(served.at_ms, state_id)
            self._last_reads.move_to_end((account, path))
            if len(self._last_reads) > _KEPT_TEXTS:
                self._last_reads.popitem(last=False)

    def has_served(self, account: str, path: str, state_id: str) -> bool:
        """Return whether the cache has version `state_id` of `path`, as sent to `account`."""
        return (account, path, state_id) in self._served

    def forget_read(self, account: str, path: str) -> int | None:
        """Forget that `account` read `path`. Return when it did, in ms, or None if it had not.

        The text itself stays in the cache.
        """
        with self._lock:
            read = self._last_reads.pop((account, path), None)
        return read.at_ms if read else None

    def unused_read(self, account: str, path: str) -> EarlierText | None:
        """Return the text that `account` last read at `path`.

        Return None if that is unknown, or if the account has proposed a change to the note since.
        """
        read = self._last_reads.get((account, path))
        return self._served.get((account, path, read.state_id)) if read else None

    def use_reads(self, account: str, paths: Iterable[str]) -> None:
        """Record that `account` has made a proposal from its last reads of the notes at `paths`.

        A later proposal is then not assumed to be based on those same reads.
        """
        with self._lock:
            for key in {(account, path) for path in paths} & self._last_reads.keys():
                self._last_reads[key] = self._last_reads[key]._replace(state_id="")

    def find(self, account: str, path: str, state_id: str, now: str | None) -> EarlierText | None:
        """Return the earlier version of the note at `path` whose content hash is `state_id`.

        It is sought among the texts that the server sent to `account`, and then in recent commits.
        Return None if it is not found, or is the current text, `now`. The hash ignores YAML
        comments, so a sent text that differs from `now` is returned even if both have this hash.
        """
        if served := self._served.get((account, path, state_id)):
            return None if served.text == now else served
        if not (matches_state_id(state_id, now) or matches_state_id(state_id, None)):
            with suppress(RepositoryError, InputError):
                return self._committed(path, state_id)
        return None

    def _committed(self, path: str, state_id: str) -> EarlierText | None:
        """Search recent commits for the version of `path` with the content hash `state_id`.

        Return None if it is not found. Raise if that note has since been deleted, or hidden from
        the server.
        """
        with self._history.states() as states:
            repository, seen, size = states.repository, set[str](), 0
            head = repository.find_commit("HEAD")
            for commit in islice(repository.commits(head) if head else (), _COMMITS):
                if size > _BYTES:
                    break
                if (version := states.version(commit.id, path)) and version not in seen:
                    seen.add(version)
                    size += len(data := states.content(version, path))
                    if matches_state_id(state_id, text := decode_note(data)):
                        # This raises if that note has since been deleted or closed.
                        self._history.as_it_stood(states, path, commit.id)
                        at_ms = min(round(commit.authored.timestamp() * 1000), now_ms())
                        return EarlierText(text, at_ms, {repository.kind: commit.id})
        return None


class ProposalBases:
    """Chooses the merge base of each note in one new proposal: the version that its author read.

    `is_strict` turns on further checks for an author who reads notes only through this server, as
    over MCP, so that the server knows every version that they have seen.
    """

    def __init__(self, versions: KnownVersions, account: str, *, is_strict: bool) -> None:
        self._versions, self._account, self._is_strict = versions, account, is_strict
        # By path: the state id that was named, a body sent without one, and the text found.
        self._named: dict[str, str] = {}
        self._bodies: dict[str, str] = {}
        self._found: dict[str, EarlierText] = {}
        # The result of each check of a named version. One False makes the proposal stale.
        self._matches: list[bool] = []

    def expect(self, path: str, state_id: str) -> None:
        """Remember that the proposer read the version of `path` with the hash `state_id`.

        Call this before `as_read`, which looks that version up. Only the first hash for a path
        counts, and the hash that means "no such file" is ignored.
        """
        if not matches_state_id(state_id, None):
            self._named.setdefault(path, state_id)

    def expect_body(self, path: str, body: str) -> None:
        """Remember a proposed `body` for `path` whose author did not say which version they read.

        Only the first body for a path is kept. It is used later to guess whether the author wrote
        it from the version that they last read.
        """
        self._bodies.setdefault(path, body)

    def as_read(self, path: str, data: bytes | None) -> bytes | None:
        """Return the bytes of the note `path` as a proposer read them, or else its current `data`.

        The version is looked up by the hash that they named. If they named none, their last read is
        used, provided that the note has gained lines since and their proposed body has none of
        those lines.
        """
        found = None
        if path in self._named and is_note_path(path):
            now = None if data is None else decode_note(data)
            found = self._versions.find(self._account, path, self._named[path], now)
        elif path in self._bodies and (read := self._versions.unused_read(self._account, path)):
            # If the body has none of the lines added since that read, it was written from it.
            gained = lines_of(data).keys() - lines_of(read.text.encode()).keys()
            if gained and gained.isdisjoint(lines_of(self._bodies[path].encode())):
                found = read
        if found is None:
            return data
        self._found[path] = found
        return encoded(found.text, encoding_of(data or b""))

    def check(self, state_id: str, base: bytes | None) -> None:
        """Record whether `state_id`, the note version that a proposer named, is the hash of `base`.

        `base` is the content that their edit is applied to, or None for no file. A mismatch marks
        the new proposal as outdated.
        """
        self._matches.append(
            matches_state_id(state_id, None if base is None else decode_note(base))
        )

    def check_frontmatter(self, path: str | None, old: str, new: str) -> None:
        """Keep a proposed note text from undoing a person's edit of YAML comments or spelling.

        `old` and `new` are the note at `path` now and as proposed. The hash by which the author
        named the version that they read ignores such edits, so it cannot reveal them. Do nothing
        unless the author named a version, and reads only through this server.

        - If the server no longer has the text that it sent the author, any change to the YAML marks
          the proposal as outdated.
        - If the text that it sent is the current one, raise `ConflictError` if `new` drops a
          comment or respells a value. The author may have used an older read, from before a
          restart.
        """
        if not (self._is_strict and path and path in self._named):
            return
        was, now = (split_frontmatter(text.removeprefix(BOM))[0] for text in (old, new))
        is_served = self._versions.has_served(self._account, path, self._named[path])
        self._matches.append(is_served or was.source == now.source)
        is_respelled = any(
            value != now.values[key] and json_of(value) == json_of(now.values[key])
            for key, value in was.values.items()
            if key in now.values
        )
        loses_comment = not {*comments_of(was)} <= {*comments_of(now)}
        if is_served and path not in self._found and (is_respelled or loses_comment):
            raise ConflictError(
                "this body drops a YAML comment or respells a value, which may be a person's edit; "
                "keep those as you last read them, or change them with replace"
            )

    def require_none_gone(self, edits: Sequence[FileEdit], index: VaultIndex) -> None:
        """Raise a 409 if `edits` recreate a note moved or deleted since the proposer read it.

        The read is then forgotten, so that a second try succeeds if they do want a new note of that
        name. This applies only to a proposer who reads notes solely through this server.
        """
        if not self._is_strict:
            return
        created = {edit.name for edit in edits if edit.old_path is None}
        causes = [
            f"{path} has {_where_it_went(index, path, at_ms)} since you read it"
            for path in sorted(created - {edit.old_path for edit in edits})
            if (at_ms := self._versions.forget_read(self._account, path))
        ]
        if causes:
            raise ApiError(
                409,
                "CONFLICT",
                f"{'; '.join(causes)}. Change the note where it is now. Only if you want a new "
                "note under the old name, send this again",
            )

    @property
    def base_kind(self) -> BaseKind:
        """Return whether the server can confirm the note versions that a proposal's author read.

        ASSUMED means that they named no version. NAMED means that each named version is current, or
        that its earlier text was recovered. STALE means that one is neither, or that
        `check_frontmatter` could not rule out that the proposal undoes a person's YAML edit.
        """
        if not self._matches:
            return BaseKind.ASSUMED
        return BaseKind.NAMED if all(self._matches) else BaseKind.STALE

    def earliest(self, edits: Iterable[FileEdit], renames: JournaledRenames) -> EarlierText | None:
        """Return the oldest note version that the proposer worked from and that has changed since.

        Return None if there is none, or if another note in `edits` was renamed after that version's
        time. Approval redirects edits along all `renames` since then, so it would send that note's
        edit to the wrong file.
        """
        if not self._found:
            return None
        oldest = min(self._found, key=lambda path: self._found[path].at_ms)
        between = renames.since(self._found[oldest].at_ms / 1000)
        others = {edit.old_path for edit in edits if edit.old_path} - {oldest}
        return None if any(between.last_name(p) != p for p in others) else self._found[oldest]


def _where_it_went(index: VaultIndex, path: str, at_ms: int) -> str:
    """Return "moved to B.md" or "moved or gone" for a note that has left `path` since `at_ms`.

    A new path in a folder that is hidden from the server is never named.
    """
    name = index.renames.since(at_ms / 1000).last_name(path)
    try:
        index.vault.read_note(name)
    except NotetreeError:
        return "moved or gone"
    return f"moved to {name}"

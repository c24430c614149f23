"""Read and write Muse's files under `.muse/` directly, without Muse.

Everything read is validated.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from notetree.errors import ConflictError, NotetreeError, RepositoryError
from notetree.text.lines import printable
from notetree_plugin.disk.files import read_error, read_note_bytes, write_atomically
from notetree_plugin.muse.versions import is_linked_worktree, refuse_later_format

DOMAIN = "knowtation"
MERGE_STATE, REBASE_STATE, STASHES = "MERGE_STATE.json", "REBASE_STATE.json", "stash.json"
# The files of one tree: each path, mapped to the id of the blob with its content.
Manifest = dict[str, str]

_ID = re.compile(r"[0-9a-f]{64}")
_COMMIT_FORMAT = 5


def find_root(folder: Path) -> Path | None:
    """Return the root of the repository of Muse, a git-like tool, that contains `folder`, or None.

    If `$MUSE_REPO_ROOT` is set, only that folder is tried, as in Muse itself.
    """
    named = os.environ.get("MUSE_REPO_ROOT")
    folder = Path(named or folder).resolve()
    candidates = [folder] if named else [folder, *folder.parents]
    for root in candidates:
        # The `.muse` in a home folder holds a user's identity, and is no repository.
        has_store = any((root / ".muse" / name).exists() for name in ("repo.json", "HEAD"))
        if has_store or is_linked_worktree(root):
            return root
    return None


def object_id(data: bytes) -> str:
    """Return the blob id of the content `data`, which is its SHA-256 in hex."""
    return hashlib.sha256(data).hexdigest()


def authorship(commit: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of `commit` that say who wrote it: author, agent, model, toolchain."""
    return {key: commit.get(key, "") for key in ("author", "agent_id", "model_id", "toolchain_id")}


def damaged(what: str, how: str = "corrupt") -> NotetreeError:
    """Return a `RepositoryError` saying that the stored item `what` is corrupt or missing."""
    return RepositoryError(f"Muse's {what} is {how}; run muse verify, and restore it from a copy")


class Store:
    """Reads and writes a repository of Muse, a git-like version control system, in `.muse/`.

    All access to its commits, snapshots, blobs and refs goes through this class. The constructor
    refuses a repository of Muse 0.2 or later.
    """

    def __init__(self, root: Path) -> None:
        refuse_later_format(root)
        self.root, self.folder = root, root / ".muse"

    def domain(self) -> str:
        """Return the name of the plugin that merges this repository, such as `knowtation`."""
        return str(self._record("repo.json", "file repo.json").get("domain"))

    def is_bare(self) -> bool:
        """Return whether the repository was made without a working tree."""
        return bool(self._record("repo.json", "file repo.json").get("bare"))

    def branch(self) -> str | None:
        """Return the name of the current branch, or None if HEAD is detached."""
        head = self._text("HEAD")
        return head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else None

    def head(self) -> str | None:
        """Return the id of the commit at HEAD, or None if the current branch has no commits yet."""
        if (branch := self.branch()) is not None:
            return self.ref(f"refs/heads/{branch}")
        return _checked(self._text("HEAD").removeprefix("commit: "), "file HEAD")

    def ref(self, name: str) -> str | None:
        """Return the commit id in the ref `name`, such as "refs/heads/main".

        Return None if it is missing or empty.
        """
        if ".." in name.split("/") or not os.path.isfile(self.folder / name):  # noqa: PTH113 - never raises
            return None
        text = self._text(name)
        return _checked(text, f"file {name}") if text else None

    def commit_ids(self, prefix: str) -> list[str]:
        """Return the ids of all stored commits that start with `prefix`."""
        return [path.stem for path in (self.folder / "commits").glob(f"{prefix}*.json")]

    def tags(self) -> Iterator[tuple[str, str]]:
        """Yield (tag name, commit id) for each tag in the repository."""
        for path in (self.folder / "tags").glob("*/*.json"):
            tag = self._record(str(path.relative_to(self.folder)), f"tag {path.stem[:12]}")
            yield str(tag.get("tag")), _checked(tag.get("commit_id"), f"tag {path.stem[:12]}")

    def commit(self, commit: str) -> dict[str, Any]:
        """Return the JSON record of the commit with the id `commit`.

        Raise if it is missing or corrupt.
        """
        what = f"commit {commit[:12]}"
        record = self._record(f"commits/{_checked(commit, what)}.json", what)
        if record.get("commit_id") != commit:
            raise damaged(what)
        for key in ("snapshot_id", "parent_commit_id", "parent2_commit_id"):
            if record.get(key) or key == "snapshot_id":
                _checked(record.get(key), what)
        return record

    def manifest(self, commit: str | None) -> Manifest:
        """Return the files of `commit` as a map of path to blob id.

        With None, return an empty map.
        """
        return self.snapshot(self.commit(commit)["snapshot_id"]) if commit else {}

    def snapshot(self, snapshot: str) -> Manifest:
        """Read the stored file tree whose id is `snapshot`, and return its map of path to blob id.

        Raise if the content does not hash to that id.
        """
        what = f"snapshot {snapshot[:12]}"
        manifest = self._record(f"snapshots/{_checked(snapshot, what)}.json", what).get("manifest")
        if not isinstance(manifest, dict) or _snapshot_id(manifest) != snapshot:
            raise damaged(what)
        return manifest

    def blob_path(self, blob: str) -> Path:
        """Return the path of the file in which the repository stores the blob with the id `blob`.

        The file may not exist. Raise `RepositoryError` if the id is malformed.
        """
        return Path(f"{self.folder}/objects/{_checked(blob, 'list of files')[:2]}/{blob[2:]}")

    def read_file(self, blob: str, path: str) -> bytes:
        """Return the content of the blob with the id `blob`.

        `path` is unused, as this kind of repository has no content filters like git's.
        """
        return self.read_blob(blob)

    def read_blob(self, blob: str) -> bytes:
        """Return the content of the blob `blob`, after verifying its hash.

        Raise `NotetreeError` if it is missing, corrupt, or over the size limit for a note.
        """
        path = self.blob_path(blob)
        if not path.exists():
            raise damaged(f"object {blob[:12]}", "missing")
        if object_id(data := read_note_bytes(path)) != blob:
            raise damaged(f"object {blob[:12]}")
        return data

    def write_blob(self, data: bytes) -> str:
        """Store `data` as a blob, unless it is there already, and return its id."""
        if not (path := self.blob_path(blob := object_id(data))).exists():
            self.write(path, data)
        return blob

    def write_commit(
        self, manifest: Manifest, parents: Sequence[str], message: str, details: Mapping[str, Any]
    ) -> str:
        """Commit the files in `manifest` to the current branch, and return the commit's id.

        `manifest` has the ids of stored blobs, by path. `details` are extra fields for the commit's
        record. Raise `ConflictError` if the branch is no longer at the first of `parents`, and
        `RepositoryError` if HEAD is detached.
        """
        if (branch := self.branch()) is None:
            raise RepositoryError("HEAD is on no branch; check one out first")
        now, snapshot = datetime.now(UTC), _snapshot_id(manifest)
        commit = _joined_id([*(sorted(parents) or [""]), snapshot, message, now.isoformat()])
        first, second, *_ = (*parents, None, None)
        if not (path := self.folder / f"snapshots/{snapshot}.json").exists():
            files = {"snapshot_id": snapshot, "manifest": manifest, "created_at": now.isoformat()}
            self.write_json(path, files)
        record = {
            "commit_id": commit,
            "repo_id": self._record("repo.json", "file repo.json").get("repo_id"),
            "branch": branch,
            "snapshot_id": snapshot,
            "message": message,
            "committed_at": now.isoformat(),
            "parent_commit_id": first,
            "parent2_commit_id": second,
            "author": "",
            "metadata": {},
            "structured_delta": None,
            "sem_ver_bump": "none",
            "breaking_changes": [],
            "format_version": _COMMIT_FORMAT,
            **details,
        }
        self.write_json(self.folder / f"commits/{commit}.json", record)
        # Muse takes no locks, so check for a concurrent commit as late as possible.
        if self.head() != first:
            raise ConflictError("the branch moved while committing; try again")
        self.write(self.folder / f"refs/heads/{branch}", commit.encode())
        entry = f"{first or '0' * 64} {commit} user {now.timestamp():.0f} +0000\tcommit: "
        for log in (self.folder / "logs/HEAD", self.folder / f"logs/refs/heads/{branch}"):
            log.parent.mkdir(parents=True, exist_ok=True)
            with log.open("a", encoding="utf-8") as lines:
                lines.write(entry + printable(message.partition("\n")[0]) + "\n")
        return commit

    def amend(self, commit: str, details: Mapping[str, Any]) -> None:
        """Overwrite the fields `details` in the stored JSON record of `commit`.

        Use this only for fields that do not go into the commit's id, such as the author or the
        description of its changes.
        """
        self.write_json(self.folder / f"commits/{commit}.json", {**self.commit(commit), **details})

    def read_json(self, name: str, what: str) -> Any:
        """Return the parsed JSON of the file `name` in `.muse/`.

        An error's message calls the file `what`.
        """
        try:
            return json.loads(self._bytes(name, what))
        except (ValueError, RecursionError):
            raise damaged(what) from None

    def write_json(self, path: Path, value: object) -> None:
        """Write `value` to `path` as indented JSON, atomically."""
        self.write(path, json.dumps(value, indent=2).encode() + b"\n")

    def write(self, path: Path, data: bytes) -> None:
        """Write `data` to `path` atomically, creating its folders if needed."""
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, data)

    def _record(self, name: str, what: str) -> dict[str, Any]:
        """Return the JSON object in the file `name` in `.muse/`.

        If the file holds anything else, raise a `RepositoryError` that calls it `what`.
        """
        if not isinstance(record := self.read_json(name, what), dict):
            raise damaged(what)
        return record

    def _text(self, name: str) -> str:
        """Return the text of the file `name` in `.muse/`, without surrounding whitespace."""
        return self._bytes(name, f"file {name}").decode(errors="replace").strip()

    def _bytes(self, name: str, what: str) -> bytes:
        """Return the content of the file `name` in `.muse/`.

        An error's message calls the file `what`.
        """
        try:
            return (self.folder / name).read_bytes()
        except FileNotFoundError:
            raise damaged(what, "missing") from None
        except OSError as error:
            raise read_error(f"Muse's {what} cannot be read", error) from None


def _checked(value: object, what: str) -> str:
    """Return `value` if it is a valid id of 64 hex digits. Otherwise raise that `what` is corrupt.

    Ids become parts of file paths, so anything else would be unsafe.
    """
    if isinstance(value, str) and _ID.fullmatch(value):
        return value
    raise damaged(what)


def _snapshot_id(manifest: Mapping[str, object]) -> str:
    """Return the id of the file tree `manifest`: a hash of its sorted paths and blob ids."""
    return _joined_id(sorted(f"{path}\0{blob}" for path, blob in manifest.items()))


def _joined_id(parts: list[str]) -> str:
    """Return the hex SHA-256 of `parts` joined by NUL bytes, as used for commit ids."""
    return object_id("\0".join(parts).encode(errors="surrogatepass"))

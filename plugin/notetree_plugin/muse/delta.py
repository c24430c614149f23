"""Convert our diff to a Muse delta, the list of operations that Muse stores in each commit.

Deltas are pushed to remotes, so they contain no text of a note's body.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from notetree.diff.model import Change, ChangeKind, NoteDiff, Status, VaultDiff
from notetree.errors import NotetreeError
from notetree.markdown.parse import is_note_path
from notetree.render.rows import sentence, vault_summary
from notetree.text.lines import printable
from notetree.tree.node import place
from notetree.vault.diff import diff_vault
from notetree_plugin.muse.store import DOMAIN, Manifest, Store
from notetree_plugin.muse.working import DiskSnapshot

Operation = dict[str, Any]

# `muse commit` derives a version bump from the operations. An insert is minor, and a delete is
# major. A replace is major too, unless a summary contains the word "implementation" and no summary
# matches `_SOUNDS_BREAKING`.
_COMPATIBLE, _BREAKING = "implementation", "signature"
_SOUNDS_BREAKING = re.compile(rf"{_BREAKING}|\Arenamed to ")
# The prefix that `muse show` prints before a patch's summary. It shows no child operations, so the
# summary lists them, with this between the lines.
_NEXT_LINE = "\n    └─ "
_MAX_LINE = 200
_PATH_KEYS = ("path", "old_path", "moved_from_note", "moved_to_note")


class _Line(NamedTuple):
    """One change in a file, described in a line of `text`.

    `where` is a dotted heading path or a field's name, or "" for the file as a whole. `effect`
    decides the commit's semantic version bump.
    """

    text: str
    where: str
    # A change is "breaking" if something that other notes could link to has moved or been renamed.
    effect: Literal["insert", "delete", "breaking", "compatible"]


def delta(diff: VaultDiff, old: Manifest, new: Manifest) -> dict[str, Any]:
    """Convert `diff` to the form that the version control system Muse uses: an operation per file.

    `old` and `new` map paths to blob ids, before and after.
    """
    operations = [_file_operation(note, old, new) for note in diff.notes]
    return {"domain": DOMAIN, "ops": operations, "summary": vault_summary(diff)}


def stored_delta(diff: VaultDiff, old: Manifest, new: Manifest) -> dict[str, Any]:
    """Convert `diff` to the list of changes that the version control system Muse keeps in a commit.

    `old` and `new` map paths to blob ids, before and after. The result has an operation for each
    file, whose `record` has that file's changes as structured JSON for programs to read.
    """
    # Imported only now, because pydantic starts slowly.
    from notetree.render.diff_json import typed_note_report

    found = delta(diff, old, new)
    for note, operation in zip(diff.notes, found["ops"], strict=True):
        operation["record"] = _fit_to_push(typed_note_report(note))
    return found


def compare(store: Store, old: Manifest, new: Manifest) -> VaultDiff:
    """Return the diff between two manifests (maps of path to blob id).

    It lists every file whose bytes differ, even a mind map that was only opened.
    """
    snapshots = DiskSnapshot(store, old, None), DiskSnapshot(store, new, None)
    found = diff_vault(*snapshots)
    # A mind map that was only opened has no changes in our diff, but Muse still stores new bytes.
    listed = {path for note in found.notes for path in (note.path, note.old_path)}
    idle = (note for note in whole_files(old, new, {}).notes if note.path not in listed)
    return replace(found, notes=(*found.notes, *idle))


def add_delta(store: Store, commit: str) -> None:
    """Add a list of changes and a semantic version bump to `commit`, as `muse commit` would.

    Muse is a version control system. The changes are against the first parent. Nothing is stored
    for a root commit, if a version cannot be read, or if the repository does not use notetree's
    plugin. This does not run Muse, and does not change the commit's id.
    """
    parent = store.commit(commit).get("parent_commit_id")
    if not parent or store.domain() != DOMAIN:
        return
    try:
        old, new = store.manifest(parent), store.manifest(commit)
        found = stored_delta(compare(store, old, new), old, new)
    except NotetreeError:
        # An old version is damaged. The commit is sound without a delta, as in Muse's own commit.
        return
    verdict = _version_bump(found["ops"])
    store.amend(commit, {"structured_delta": found | verdict, **verdict})


def _version_bump(files: list[Operation]) -> dict[str, Any]:
    """Return a commit's `sem_ver_bump` and `breaking_changes`, as Muse (version control) would.

    `files` has one operation for each changed file. The bump is major if anything was deleted or
    marked as breaking, else minor if anything was inserted, else patch, or none without changes. A
    change is ignored if the last name in its address starts with `_`.
    """
    leaves = (leaf for file in files for leaf in file.get("child_ops", [file]))
    counted = [leaf for leaf in leaves if not _is_skipped(leaf["address"])]
    breaking = {
        leaf["address"]
        for leaf in counted
        if leaf["op"] == "delete" or leaf.get("old_summary") == _BREAKING
    }
    if breaking:
        bump = "major"
    elif any(leaf["op"] == "insert" for leaf in counted):
        bump = "minor"
    else:
        bump = "patch" if counted else "none"
    return {"sem_ver_bump": bump, "breaking_changes": sorted(breaking)}


def _is_skipped(address: str) -> bool:
    """Return whether the last name in `address`, after any `::` or `.`, starts with `_`.

    The address is like `a.md::Heading._sub`. Muse, a version control system, ignores a change there
    when it derives a commit's semantic version bump.
    """
    return address.split("::")[-1].split(".")[-1].startswith("_")


def whole_files(old: Manifest, new: Manifest, renames: Mapping[str, str]) -> VaultDiff:
    """Return a diff that only says which files were added, deleted, modified or renamed.

    No file is read. `renames` maps old paths to new paths.
    """
    was = {now: before for before, now in renames.items()}

    def status(path: str) -> Status:
        """Return whether the file at `path` was modified, removed, renamed or added."""
        if path in old:
            return Status.MODIFIED if path in new else Status.REMOVED
        return Status.RENAMED if path in was else Status.ADDED

    paths = sorted({path for path, _ in old.items() ^ new.items()} - renames.keys())
    return VaultDiff(
        tuple(
            NoteDiff(
                path=p, status=status(p), old_path=was.get(p), is_attachment=not is_note_path(p)
            )
            for p in paths
        )
    )


def _file_operation(note: NoteDiff, old: Manifest, new: Manifest) -> Operation:
    """Convert one file's diff to an operation, as the version control system Muse records it.

    An added file gives an insert, and a removed file a delete. Any other gives a patch with a child
    operation for each change, or a replace if no changes are known. `old` and `new` map paths to
    blob ids.
    """
    ids = old.get(note.old_path or note.path, ""), new.get(note.path, "")
    if note.status in (Status.ADDED, Status.REMOVED):
        effect: Literal["insert", "delete"] = "insert" if ids[1] else "delete"
        return _operation(_Line(note.status, "", effect), note.path, ids)
    if not (lines := [line._replace(text=_cut(line.text)) for line in _lines(note)]):
        return _operation(_Line(note.status, "", "compatible"), note.path, ids)
    children = [_operation(line, _address(note.path, line.where), ids) for line in lines]
    kinds = {child["op"] for child in children}
    # Muse shows a file as added or deleted if all of its children are, and skips `_` addresses.
    if kinds in ({"insert"}, {"delete"}) or all(_is_skipped(c["address"]) for c in children):
        rest = _Line("(the rest is unchanged)", "", "compatible")
        children.append(_operation(rest, f"{note.path}::", ids))
    patch: Operation = {"op": "patch", "address": note.path}
    if note.old_path:
        patch["from_address"] = note.old_path
    return patch | {
        "new_content_id": ids[1],
        "child_ops": children,
        "child_domain": DOMAIN,
        "child_summary": _NEXT_LINE.join(line.text for line in lines),
    }


def _cut(text: str) -> str:
    """Shorten `text` to about 200 characters by replacing its middle with an ellipsis.

    Shorter text is unchanged. The limit is needed because headings are stored in commit records,
    and a long paragraph above `---` can become a heading by accident.
    """
    half = _MAX_LINE // 2
    return text if len(text) <= _MAX_LINE else f"{text[:half]}…{text[-half:]}"


def _fit_to_push(value: Any) -> Any:
    """Return the JSON `value` with long strings shortened and control characters escaped.

    This prepares it for storing in a commit's record. The values of keys that hold paths are
    unchanged.
    """
    if isinstance(value, dict):
        return {k: v if k in _PATH_KEYS else _fit_to_push(v) for k, v in value.items()}
    if isinstance(value, list):
        return [*map(_fit_to_push, value)]
    return _cut(printable(value)) if isinstance(value, str) else value


def _address(path: str, where: str) -> str:
    """Return `path::where`, by which Muse (a version control system) names a section or field.

    A long `where` is cut short. A dot is appended if the last dotted name starts with `_`, since
    Muse would otherwise ignore the change when it derives a commit's semantic version bump.
    """
    address = f"{path}::{_cut(printable(where))}"
    return f"{address}." if _is_skipped(address) else address


def _lines(note: NoteDiff) -> Iterator[_Line]:
    """Yield a one-line description of each change in the diff `note`, with its place and effect.

    The effect, such as "insert" or "breaking", decides the commit's semantic version bump. A rename
    of the note gets a line too, as does each section that moved to another note. These two kinds
    are "breaking".
    """
    if note.old_path:
        yield _Line(printable(f"renamed from {note.old_path}"), "", "breaking")
    yield from map(_line, note.header)
    for entry in note.outline:
        if entry.moved_to:
            text = printable(f"{place(entry.heading_path)}: moved to {entry.moved_to}")
            yield _Line(text, ".".join(entry.heading_path), "breaking")
        yield from map(_line, entry.changes)


def _line(change: Change) -> _Line:
    """Return a one-line description of `change`, with the section or field and the effect.

    The effect decides a commit's semantic version bump. Adding a section is an "insert", removing
    one a "delete", and renaming one is "breaking". Any other change is "compatible".
    """
    text, where = sentence(change), change.field or ".".join(change.heading_path)
    if change.kind is ChangeKind.SECTION_ADDED:
        return _Line(text, where, "insert")
    if change.kind is ChangeKind.SECTION_REMOVED:
        return _Line(text, where, "delete")
    return _Line(
        text, where, "breaking" if change.kind is ChangeKind.SECTION_RENAMED else "compatible"
    )


def _operation(line: _Line, address: str, ids: tuple[str, str]) -> Operation:
    """Convert `line`, a described change, to an insert, delete or replace operation in JSON.

    The format is that of Muse, a version control system. `address` names the file, section or
    field. For a compatible change whose text Muse would mistake for a breaking one, `._` is
    appended so that Muse ignores it. `ids` are the old and new content ids of the whole file, since
    the hash of a short section could reveal its text.
    """
    old_id, new_id = ids
    if line.effect in ("insert", "delete"):
        content_id = new_id if line.effect == "insert" else old_id
        content = {"content_id": content_id, "content_summary": line.text}
        return {"op": line.effect, "address": address, "position": None, **content}
    is_compatible = line.effect == "compatible"
    if is_compatible and _SOUNDS_BREAKING.search(line.text):
        # A heading such as "Email signature" must not make an edit a breaking change. Muse gives
        # no version bump for an address whose last part starts with an underscore.
        address = f"{address}._"
    return {
        "op": "replace",
        "address": address,
        "position": None,
        "old_content_id": old_id,
        "new_content_id": new_id,
        "old_summary": _COMPATIBLE if is_compatible else _BREAKING,
        "new_summary": line.text,
    }

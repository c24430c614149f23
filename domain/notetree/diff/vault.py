"""The diff of a whole vault: notes that came, went or were renamed, and what moved between them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from notetree.diff.broken_links import LinkCheck
from notetree.diff.migrations import find_migrations
from notetree.diff.model import (
    Change,
    ChangeKind,
    DiffWarning,
    NoteDiff,
    Status,
    VaultDiff,
    WarningCode,
)
from notetree.diff.note import diff_notes
from notetree.diff.renames import pair_files
from notetree.errors import NotetreeError
from notetree.markdown.model import Note
from notetree.markdown.parse import parse_note
from notetree.snapshot import Snapshot
from notetree.text.encoding import decode_note
from notetree.tree.match import match_trees

# Wraps a loop over paths, to show how far it has come. It is told what the loop does.
Tracker = Callable[[list[str], str], Iterable[str]]


def diff_vault(
    old: Snapshot,
    new: Snapshot,
    wanted: Callable[[str], bool] = lambda _: True,
    track: Tracker = lambda paths, _: paths,
) -> VaultDiff:
    """Compare the `wanted` files. One that cannot be read gets a warning and stops nothing."""
    differing = {path for path, _ in old.versions.items() ^ new.versions.items()}
    changed = sorted(filter(wanted, differing))
    warnings: dict[str, DiffWarning] = {}
    old_notes: dict[str, Note] = {}
    new_notes: dict[str, Note] = {}
    for path in track(changed, "Reading notes"):
        for snapshot, notes in ((old, old_notes), (new, new_notes)):
            if path in snapshot.versions and snapshot.is_note(path):
                try:
                    notes[path] = parse_note(decode_note(snapshot.read(path)), path)
                except NotetreeError as error:
                    message = f"in the old version, {error}" if snapshot is old else str(error)
                    warnings[path] = DiffWarning(WarningCode.UNREADABLE_NOTE, path, message)

    files = {v.new or v.old or "": v for v in pair_files(changed, old, new, old_notes, new_notes)}
    pairs = {
        path: (old_notes[was] if was else _empty(path), new_notes[now] if now else _empty(path))
        for path, (was, now) in files.items()
        if (was is None or was in old_notes) and (now is None or now in new_notes)
    }
    matchings = {
        path: match_trees(pairs[path][0].root, pairs[path][1].root)
        for path in track(list(pairs), "Matching sections")
    }
    migrations = find_migrations(matchings, files)
    diffs = []
    for path in track(sorted(files), "Comparing notes"):
        was, now = files[path]
        if path in pairs:
            diff = diff_notes(*pairs[path], matchings[path], migrations)
            if not (was and now):
                diff = _as_whole_note(
                    diff, ChangeKind.SECTION_ADDED if now else ChangeKind.SECTION_REMOVED
                )
            if was == now and pairs[path][0].text == pairs[path][1].text:
                diff = replace(diff, header=(_REENCODED,))
        else:
            diff = NoteDiff(path=path, is_attachment=not (new if now else old).is_note(path))
        old_path = was if now and was != now else None
        diffs.append(replace(diff, status=_status(was, now), old_path=old_path))

    found = [*warnings.values(), *_frontmatter_warnings(new_notes.values())]
    check = LinkCheck(files.values(), new.versions, old_notes, new_notes)
    if check.needed:
        for path, note in new_notes.items():
            found += check.broken_in(note, files[path].old or path)
        others = [path for path in new.versions if path not in files and new.is_note(path)]
        found += _broken_elsewhere(check, new, track(others, "Checking links"))
    return VaultDiff(tuple(diffs), tuple(sorted(found, key=lambda warning: warning.path)))


_REENCODED = Change(kind=ChangeKind.NOTE_REFORMATTED, aspect="encoding")


def _empty(path: str) -> Note:
    return parse_note("", path)


def _as_whole_note(diff: NoteDiff, kind: ChangeKind) -> NoteDiff:
    """The preamble of a note that came or went is added or removed, like its other sections."""
    preamble, *rest = diff.outline
    edits = [change for change in preamble.changes if change.kind is ChangeKind.SECTION_EDITED]
    if not edits or edits[0].old_path:
        return diff
    return replace(
        diff, outline=(replace(preamble, changes=(replace(edits[0], kind=kind),)), *rest)
    )


def _status(was: str | None, now: str | None) -> Status:
    if was is None or now is None:
        return Status.ADDED if now else Status.REMOVED
    return Status.MODIFIED if was == now else Status.RENAMED


def _frontmatter_warnings(notes: Iterable[Note]) -> Iterator[DiffWarning]:
    for note in notes:
        if note.frontmatter.error:
            yield DiffWarning(WarningCode.INVALID_FRONTMATTER, note.path, note.frontmatter.error)


def _broken_elsewhere(
    check: LinkCheck, snapshot: Snapshot, paths: Iterable[str]
) -> Iterator[DiffWarning]:
    for path in paths:
        try:
            data = snapshot.read(path)
            if check.may_be_affected(data):
                yield from check.broken_in(parse_note(decode_note(data), path), path)
        except NotetreeError:
            # This change did not touch the note, so its faults are not this diff's to report.
            continue

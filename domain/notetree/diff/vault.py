"""The diff of a whole vault: notes that came, went or were renamed, and what moved between them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from notetree.diff.broken_links import LinkCheck
from notetree.diff.correspondence import (
    Correspondence,
    Tracker,
    correspond,
    differing_paths,
    untracked,
)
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
from notetree.errors import NotetreeError
from notetree.markdown.model import Note
from notetree.markdown.parse import is_note_path, parse_note
from notetree.snapshot import Snapshot
from notetree.text.encoding import decode_note

_REENCODED = Change(kind=ChangeKind.NOTE_REFORMATTED, aspect="encoding")


def diff_vault(
    old: Snapshot,
    new: Snapshot,
    wanted: Callable[[str], bool] = lambda _: True,
    track: Tracker = untracked,
    *,
    check_links: bool = True,
) -> VaultDiff:
    """Compare the `wanted` files. One that cannot be read gets a warning and stops nothing."""
    found = correspond(old, new, list(filter(wanted, differing_paths(old, new))), track)
    files, notes = found.files, found.notes
    diffs = [_diff_file(path, found) for path in track(sorted(files), "Comparing notes")]
    # A map that was only opened, folded or panned has not changed.
    diffs = [diff for diff in diffs if not _is_idle(diff)]
    warnings = [*notes.warnings.values(), *_frontmatter_warnings(notes.new.values())]
    if (
        check_links
        and (check := LinkCheck(files.values(), new.versions, notes.old, notes.new)).needed
    ):
        for path, note in notes.new.items():
            warnings += check.broken_in(note, files[path].old or path)
        others = [
            path
            for path in new.versions
            if path not in files and is_note_path(path) and new.is_note(path)
        ]
        warnings += _broken_elsewhere(check, new, track(others, "Checking links"))
    return VaultDiff(tuple(diffs), tuple(sorted(warnings, key=lambda warning: warning.path)))


def _diff_file(path: str, found: Correspondence) -> NoteDiff:
    was, now = found.files[path]
    if path in found.pairs:
        before, after = found.pairs[path]
        diff = diff_notes(before, after, found.matchings[path], found.migrations)
        if not (was and now):
            kind = ChangeKind.SECTION_ADDED if now else ChangeKind.SECTION_REMOVED
            diff = _as_whole_note(diff, kind)
        if was == now and before.text == after.text and not after.source:
            diff = replace(diff, header=(_REENCODED,))
    else:
        diff = NoteDiff(path=path, is_attachment=path not in found.notes.warnings)
    return replace(diff, status=_status(was, now), old_path=was if now and was != now else None)


def _is_idle(diff: NoteDiff) -> bool:
    is_touched = diff.header or any(entry.changes or entry.moved_to for entry in diff.outline)
    return bool(diff.outline) and diff.status is Status.MODIFIED and not is_touched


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

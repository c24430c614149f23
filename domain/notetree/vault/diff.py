"""The diff of a whole vault: notes that came, went or were renamed, and the links that broke."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from urllib.parse import unquote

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
from notetree.formats.registry import read_document
from notetree.markdown.links import (
    FileIndex,
    anchors_of,
    file_key,
    has_anchor,
    public_destination,
)
from notetree.markdown.model import Link, Note
from notetree.markdown.parse import is_note_path, parse_note
from notetree.text.encoding import decode_note, encoding_of
from notetree.text.words import nfc
from notetree.vault.correspondence import (
    Correspondence,
    Reader,
    Snapshot,
    Tracker,
    Versions,
    correspond,
    differing_paths,
    untracked,
)

_MARKUP_ESCAPE = re.compile(r"\\(?=[^\w\s])")
# The `#` of an anchor follows a name, unlike that of a heading or a tag.
_ANCHOR_SIGN = re.compile(rb"#(?<=[^\n#(\[]#)(?![#\n])")
# Each way to write a destination, loosely. One pattern each, as a fixed start is found fastest.
_DESTINATIONS = [
    re.compile(pattern)
    for pattern in (
        rb"\[\[([^\n\[\]]*)",
        rb"\][(:]\s*((?:[^\n\]]|\](?![(:]))*)",
        rb"=[\"']([^\"'\n]*)",
    )
]

_REENCODED = Change(kind=ChangeKind.NOTE_REFORMATTED, aspect="encoding")


class LinkCheck:
    """Takes the changed files, all paths of the new vault, and the changed notes by path."""

    def __init__(
        self,
        files: Collection[Versions],
        paths: Iterable[str],
        old_notes: Mapping[str, Note],
        new_notes: Mapping[str, Note],
    ) -> None:
        gone = {was for was, now in files if was and was != now}
        come = {now for was, now in files if now and was != now}
        self._new_paths = set(paths)
        self._old_paths = (self._new_paths - come) | gone
        self._renamed_from = {now: was for was, now in files if was and now}
        self._old_anchors = {path: anchors_of(note) for path, note in old_notes.items()}
        self._new_anchors = {path: anchors_of(note) for path, note in new_notes.items()}
        self._lost_files = set(map(file_key, gone))
        self._lost_anchors = {
            file_key(path)
            for path, anchors in self._new_anchors.items()
            if self._old_anchors.get(path, anchors) - anchors
        }
        self._indexes: tuple[FileIndex, FileIndex] | None = None
        self._lost_name = re.compile("|".join(map(re.escape, sorted(self._lost_files))))

    @property
    def needed(self) -> bool:
        """False when nothing is gone that a link could have named."""
        return bool(self._lost_files or self._lost_anchors)

    def may_be_affected(self, data: bytes) -> bool:
        """A quick look at an unchanged note's bytes. False only if none of its links can break."""
        if encoding_of(data) != "utf-8":
            return True
        if self._lost_files:
            found = b"\n".join(text for form in _DESTINATIONS for text in form.findall(data))
            if any(self._lost_name.search(text) for text in _spellings(found)):
                return True
        if self._lost_anchors:
            for sign in _ANCHOR_SIGN.finditer(data):
                written = data[max(0, sign.start() - 800) : sign.start()].rpartition(b"\n")[2]
                if any(
                    self._lost_anchors.intersection(_names_ending(t)) for t in _spellings(written)
                ):
                    return True
        return False

    def broken_in(self, note: Note, old_path: str) -> Iterator[DiffWarning]:
        """The links of `note` that led somewhere before the change, and no longer do."""
        for link in {link.destination: link for link in note.links}.values():
            if lost := self._lost_by(link, old_path, note.path):
                message = f"the {lost} that this link points to is no longer there"
                target = public_destination(link, note.path) or public_destination(link, old_path)
                yield DiffWarning(WarningCode.BROKEN_LINK, note.path, message, target)

    def _lost_by(self, link: Link, old_path: str, new_path: str) -> str | None:
        if self._indexes is None:
            self._indexes = FileIndex(self._old_paths), FileIndex(self._new_paths)
        old, new = self._indexes
        exactly = old.resolve(link, old_path, exactly=True) is not None
        now = new.resolve(link, new_path, exactly=exactly)
        # A link that was brought up to date with a renamed note may still miss its heading.
        was = old.resolve(link, old_path) or self._renamed_from.get(now or "")
        if was is None:
            return None
        if now is None:
            return "note" if is_note_path(was) else "attachment"
        if not link.anchor or was not in self._old_anchors or now not in self._new_anchors:
            return None
        if has_anchor(self._old_anchors[was], link) and not has_anchor(
            self._new_anchors[now], link
        ):
            return "block" if link.block_id else "heading"
        return None


def _names_ending(text: str) -> Iterator[str]:
    """The file keys that `text` could end with, each starting where a destination can."""
    key = file_key(text)
    yield key
    yield from (key[found.end() :] for found in re.finditer(r"[\[(<:\"'] *", key))


def _spellings(written: bytes) -> set[str]:
    text = _MARKUP_ESCAPE.sub("", written.decode(errors="replace")).replace("&amp;", "&")
    return {nfc(form).lower() for form in {text, unquote(text)}}


def diff_vault(
    old: Snapshot,
    new: Snapshot,
    wanted: Callable[[str], bool] = lambda _: True,
    track: Tracker = untracked,
    *,
    check_links: bool = True,
    read: Reader = read_document,
) -> VaultDiff:
    """Compare the `wanted` files. One that cannot be read gets a warning and stops nothing."""
    found = correspond(old, new, list(filter(wanted, differing_paths(old, new))), track, read)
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

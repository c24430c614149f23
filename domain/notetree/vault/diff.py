"""The diff of a whole vault: added, deleted, renamed and edited notes, and the links that broke."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property

from notetree.diff.model import (
    Change,
    ChangeKind,
    DiffWarning,
    LostText,
    NoteDiff,
    Status,
    VaultDiff,
    WarningCode,
)
from notetree.diff.note import ChangedSections, diff_notes
from notetree.formats.format import Finding
from notetree.formats.registry import read_document, scan_change
from notetree.markdown.links import FileIndex, LinkRole, WrittenLink, file_key, public_destination
from notetree.markdown.model import Note
from notetree.markdown.parse import is_note_path
from notetree.paths import is_dotted
from notetree.vault.correspondence import Correspondence, PathPair, Reader, correspond
from notetree.vault.findings import Located, added_findings, as_hint_on_other_sites
from notetree.vault.link_index import BROKEN_LINK, LinkContext, LinkIndex
from notetree.vault.lost import lost_text, may_have_lost_text
from notetree.vault.snapshot import (
    Snapshot,
    Subset,
    Tracker,
    differing_paths,
    without_dot_files,
    without_progress,
)

_REENCODED = Change(kind=ChangeKind.NOTE_REFORMATTED, aspect="encoding")


def diff_vault(
    old: Snapshot,
    new: Snapshot,
    wanted: Callable[[str], bool] = lambda _: True,
    track: Tracker = without_progress,
    *,
    links: LinkContext | None = None,
    read: Reader = read_document,
) -> VaultDiff:
    """Return the diff between two versions of a vault, for the paths that `wanted` accepts.

    `track` shows progress, and `read` parses a file. A file that cannot be read gets a warning, and
    the diff goes on. Broken links are reported only if `links` is given. Text that was deleted and
    not moved elsewhere is searched for only when the result's `find_lost` is called.
    """
    differing = differing_paths(old, new)
    paths = list(filter(wanted, differing))
    found = correspond(old, new, paths, track, read)
    changed = ChangedSections()
    diffs, notes = diff_files(found, changed, track), found.notes
    warnings = [*notes.warnings.values(), *_frontmatter_warnings(notes.new.values())]
    warnings += [
        DiffWarning(WarningCode(finding.code), path, finding.message, finding.target)
        for path, pair in found.pairs.items()
        for finding in scan_change(*pair)
    ]
    if links:
        warnings += _link_warnings(old, new, found.files, links, track)

    @cache
    def find_lost() -> LostText:
        """Return the text that a change removed from the files being diffed, and put nowhere else.

        If only some of the changed files are being diffed, the others are searched for the text
        too.
        """
        if len(paths) == len(differing) or not may_have_lost_text(found, changed):
            return lost_text(old, new, found, changed, wanted, track)
        # Text may have gone to a file that is not wanted, so all files are compared.
        whole, all_changed = correspond(old, new, differing, track, read), ChangedSections()
        diff_files(whole, all_changed, track)
        return lost_text(old, new, whole, all_changed, wanted, track)

    warnings.sort(key=lambda warning: warning.path)
    return VaultDiff(tuple(diffs), tuple(warnings), find_lost)


def diff_files(
    found: Correspondence, changed: ChangedSections, track: Tracker = without_progress
) -> list[NoteDiff]:
    """Return the diff of each changed file, and add the files' changed sections to `changed`.

    A file is left out if only its bytes changed, as for a mind map that was merely panned. `found`
    pairs the old and new versions of the files, and `track` shows progress.
    """
    paths = track(sorted(found.files), "Comparing notes")
    diffs = (_diff_file(path, found, changed) for path in paths)
    # A mind map that was only opened, folded or panned does not count as changed.
    return [diff for diff in diffs if not _is_idle(diff)]


def _diff_file(path: str, found: Correspondence, changed: ChangedSections) -> NoteDiff:
    """Return the diff of the file `path`, and add its changed sections to `changed`.

    `found` pairs the old and new versions of a vault's files. A file that is no readable note gets
    a diff with only its status and paths.
    """
    was, now = found.files[path]
    if path in found.pairs:
        before, after = found.pairs[path]
        diff = diff_notes(before, after, found.matchings[path], found.migrations, changed)
        if not (was and now):
            kind = ChangeKind.SECTION_ADDED if now else ChangeKind.SECTION_REMOVED
            diff = _as_whole_note(diff, kind)
        if was == now and before.text == after.text and not after.source:
            diff = replace(diff, header=(_REENCODED,))
    else:
        diff = NoteDiff(path=path, is_attachment=path not in found.notes.warnings)
    return replace(diff, status=_status(was, now), old_path=was if now and was != now else None)


def _is_idle(diff: NoteDiff) -> bool:
    """Return whether a file's bytes changed but no section or field did, so a diff can omit it.

    An example is a mind map that was only panned. Return False for a file that was added, deleted
    or renamed, or that has no sections to compare, such as an image.
    """
    is_touched = diff.header or any(entry.changes or entry.moved_to for entry in diff.outline)
    return bool(diff.outline) and diff.status is Status.MODIFIED and not is_touched


def _as_whole_note(diff: NoteDiff, kind: ChangeKind) -> NoteDiff:
    """Return the `diff` of an added or deleted note, with its preamble's edit relabelled as `kind`.

    The preamble is the text above the first heading, and `kind` is "section added" or "section
    removed". The note was compared with an empty one, so its preamble would otherwise show as
    edited. A preamble that came from another file keeps its label.
    """
    preamble, *rest = diff.outline
    edits = [change for change in preamble.changes if change.kind is ChangeKind.SECTION_EDITED]
    if not edits or edits[0].old_path:
        return diff
    return replace(
        diff, outline=(replace(preamble, changes=(replace(edits[0], kind=kind),)), *rest)
    )


def _status(was: str | None, now: str | None) -> Status:
    """Return ADDED, REMOVED, RENAMED or MODIFIED for a file with old path `was` and new path `now`.

    A path is None where the file does not exist.
    """
    if was is None or now is None:
        return Status.ADDED if now else Status.REMOVED
    return Status.MODIFIED if was == now else Status.RENAMED


def _frontmatter_warnings(notes: Iterable[Note]) -> Iterator[DiffWarning]:
    """Yield a warning for each of `notes` whose frontmatter is invalid."""
    for note in notes:
        if note.frontmatter.error:
            yield DiffWarning(WarningCode.INVALID_FRONTMATTER, note.path, note.frontmatter.error)


def _link_warnings(
    old: Snapshot,
    new: Snapshot,
    files: Mapping[str, PathPair],
    context: LinkContext,
    track: Tracker,
) -> Iterator[DiffWarning]:
    """Yield a warning for each link that the change from `old` to `new` broke, or new broken link.

    `files` has the old and new path of each changed file. Links cannot cross into or out of a
    dot-folder. So a note that moves into `.trash` counts as deleted, and a note in a dot-folder is
    checked only for its links to itself.
    """
    visible = {
        path: PathPair(*(None if name and is_dotted(name) else name for name in names))
        for path, names in files.items()
    }
    check = _LinkCheck(without_dot_files(old), without_dot_files(new), visible, context)
    yield from check.warnings(track)
    for path, names in files.items():
        if is_dotted(path) and names == PathPair(path, path) and new.is_note(path):
            before, after = Subset(old, {path}), Subset(new, {path})
            check = _LinkCheck(before, after, {path: names}, LinkContext(context.scanner))
            yield from check.warnings(without_progress)


class _LinkCheck:
    """Finds the working links that a change broke, and the broken links that it added."""

    def __init__(
        self, old: Snapshot, new: Snapshot, files: Mapping[str, PathPair], context: LinkContext
    ) -> None:
        self._files, self._snapshot, self._context = files, new, context
        self._old, self._new = context.scanner.index(old), context.scanner.index(new)

    def warnings(self, track: Tracker) -> Iterator[DiffWarning]:
        """Yield a warning for each link that a change broke, and for each new link that is broken.

        Links in unchanged files are checked too. `track` shows progress.
        """
        scanner, keys = self._context.scanner, self._lost_keys()
        for was, now in self._files.values():
            if now:
                yield from self._broken(self._new.links(now), was or now, now)
        yield from self._added()
        for path, links in scanner.links_to(self._snapshot, keys, track).items():
            if path not in self._files:
                yield from self._broken(links, path, path)

    def _lost_keys(self) -> set[str]:
        """Return the normalised names of the files to which a change may have broken links.

        Those are the files that were deleted or renamed, or lost a heading, an id or a title.
        """

        def names(index: LinkIndex, path: str) -> set[object]:
            """Return the titles, headings and ids that links can name in the file `path`."""
            if not (scan := index.scan(path)):
                return set()
            return {*scan.titles, *(anchor._replace(line=0) for anchor in scan.anchors)}

        return {
            file_key(was)
            for was, now in self._files.values()
            if was and (was != now or names(self._old, was) - names(self._new, was))
        }

    def _broken(self, links: Iterable[WrittenLink], was: str, now: str) -> Iterator[DiffWarning]:
        """Yield a warning for each of `links` that worked before the diffed change, but not after.

        `was` and `now` are the old and the new path of the file that contains the links. A repeated
        link gives one warning. Links that are never reported, such as those in comments, give none.
        """
        distinct = {link.destination: link for link in links if link.role != LinkRole.SILENT}
        for link in distinct.values():
            lost = "file" if self._new.is_passed_over(link, now) else self._new.lost(link, now)
            if lost and (file := self._reached(link, was, now)):
                if lost not in ("heading", "block"):
                    lost = "note" if is_note_path(file) else "attachment"
                message = f"the {lost} that this link points to is no longer there"
                target = public_destination(link, now) or public_destination(link, was)
                yield DiffWarning(WarningCode.BROKEN_LINK, now, message, target)

    def _reached(self, link: WrittenLink, was: str, now: str) -> str | None:
        """Return the file that `link` led to in a diff's old version, or None if it was broken.

        `was` and `now` are the old and the new path of the note that contains the link. A link that
        has been updated to a file's new name gives that file's old path. If the link finds a file
        in the new version, the heading or id that it names must also have existed in the old one.
        """
        file, new_file = self._old.files.resolve(link, was), self._new.files.resolve(link, now)
        if file is None and new_file is not None and new_file in self._files:
            # A link that was brought up to date with a renamed note may still miss its heading.
            file = self._files[new_file].old
        if file is None or file not in self._old.paths:
            return None
        if not new_file or self._old.anchor_in(file, link):
            return file
        # An anchor that is not exact may still have worked in an editor or a forgiving browser.
        had = self._old.anchor_in(file, link, loosely=True)
        return file if had and not self._new.anchor_in(new_file, link, loosely=True) else None

    def _added(self) -> Iterator[DiffWarning]:
        """Yield a warning for each link that the diffed change added, and that leads nowhere.

        A link that may lead to a file outside version control gets no warning.
        """
        old, new = list[Located](), list[Located]()
        for path, (was, now) in self._files.items():
            old += [(path, finding) for _, finding in _dead_links(self._old, was)]
            for link, finding in _dead_links(self._new, now):
                if link and (self._reached(link, was or path, path) or self._may_exist(link, path)):
                    continue
                new.append((path, finding))
        added = {(path, finding.written): finding for path, finding in added_findings(old, new)}
        for (path, _), warned in added.items():
            message = warned.message.replace("this ", "a new ", 1)
            yield DiffWarning(WarningCode.BROKEN_LINK, path, message, warned.target)

    def _may_exist(self, link: WrittenLink, path: str) -> bool:
        """Return whether `link`, in the file `path`, may lead to a file outside version control.

        Git may ignore that file, for example. A link to a versioned file gives False. Any other
        link is looked up among the unversioned files, and gives True if no list of them is
        available.
        """
        if self._new.files.resolve(link, path):
            return False
        return not self._context.unversioned or bool(self._unversioned.resolve(link, path))

    @cached_property
    def _unversioned(self) -> FileIndex:
        """Return an index of the files that exist but are not under version control."""
        unversioned = self._context.unversioned
        return FileIndex(unversioned() if unversioned else (), self._new.dialect)


def _dead_links(index: LinkIndex, path: str | None) -> list[tuple[WrittenLink | None, Finding]]:
    """Return the links in the file `path` that `notetree check` calls broken, with their findings.

    The link is None for a `[text][label]` whose label is undefined. The list is empty if `path` is
    None.
    """
    if not (path and (scan := index.scan(path))):
        return []
    found = [*index.findings(path), *((None, finding) for finding in scan.findings)]
    weighed = (
        (link, as_hint_on_other_sites(finding, link, path, index) if link else finding)
        for link, finding in found
    )
    return [(link, finding) for link, finding in weighed if finding.code == BROKEN_LINK]

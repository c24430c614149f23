"""Find where a note, a heading or a block id went between two states of a vault.

A diff may pair any two similar texts. A link or an edit follows only the pairs that `evidence.py`
confirms, since a wrong guess here would change what somebody wrote.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial

from notetree.errors import InputError
from notetree.markdown.links import Anchor, file_key
from notetree.markdown.model import Note
from notetree.markdown.parse import is_note_path, parse_note, section_lines
from notetree.text.lines import split_lines
from notetree.text.words import likeness, shingles, words
from notetree.threeway import Sides
from notetree.tree.match_headings import match_trees
from notetree.tree.node import OURS, THEIRS
from notetree.vault.correspondence import (
    Correspondence,
    are_differently_dated,
    correspond,
    find_renames,
)
from notetree.vault.evidence import Form, is_same_note, is_same_passage, is_same_section
from notetree.vault.link_index import Destination, Scanner
from notetree.vault.snapshot import Snapshot, differing_paths, text_at

# How many of a note's most similar notes are read, to distinguish its own text from a template's.
_SIMILAR_NOTES = 10
# A note that is less similar than this to its old text, of which an exact copy exists, was started
# anew rather than edited.
_STILL_ITSELF = 0.8
_OLD, _NEW = "old", "new"

# Takes a side of a merge and a path of the base. Returns the name that the side's history gives it.
LastName = Callable[[int, str], str | None]


class Successors:
    """Finds where the files, headings and block ids of `old` are in `new`, after renames and moves.

    Files are read only when needed. `old` and `new` may list only the files that differ. In that
    case, pass `whole`, a function that returns the complete old state.
    """

    def __init__(
        self, old: Snapshot, new: Snapshot, whole: Callable[[], Snapshot] | None = None
    ) -> None:
        self._old, self._new, self._whole = old, new, whole or (lambda: old)
        self._form = cache(self._read_form)
        self._is_renamed = cache(self.is_same_file)

    def file(self, path: str) -> str | None:
        """Return the path that the file `path` has after a change to the vault, or None if deleted.

        A rename that is not certain counts as a deletion. A path that did not exist before the
        change is returned as it is.
        """
        if path in self._new.versions or path not in self._old.versions:
            return path
        now = self._guessed_renames.get(path)
        return now if now and self._is_renamed(path, now) else None

    def origin(self, path: str) -> str | None:
        """Return the path that the file now at `path` had before a change, or None if it is new.

        A rename that is not certain counts as a new file. A path that existed before, or does not
        exist now, is returned as it is.
        """
        if path in self._old.versions or path not in self._new.versions:
            return path
        was = next((was for was, now in self._guessed_renames.items() if now == path), None)
        return was if was and self._is_renamed(was, path) else None

    def anchor(self, path: str, anchor: Anchor, scanner: Scanner) -> Destination | None:
        """Return the note and anchor to which a link to `path#anchor` must point after a change.

        `anchor` is a heading or an id. Return None if it is gone. If its section became a whole
        note, the result has no anchor.
        """
        if self._old.versions.get(path) == self._new.versions.get(path):
            return Destination(path, anchor)
        return (self._heading if anchor.level else self._id)(path, anchor, scanner)

    def is_same_file(self, was: str, now: str) -> bool:
        """Return whether the old file `was` was renamed to `now`, and does not just resemble it.

        This weighs their names and contents, and whether other notes are as similar. For a file
        that is not a note, the answer is always True.
        """
        is_exact = self._old.versions[was] == self._new.versions[now]
        if not is_note_path(was):
            return True
        if file_key(was) == file_key(now) and (is_exact or self._is_known_by_name(was, now)):
            return True
        old, new = self._form(_OLD, was), self._form(_NEW, now)
        return not are_differently_dated(was, now) and is_same_note(
            old, new, self._similar_notes(was, now), _have_like_names(was, now)
        )

    def has_moved(self, before: str, after: str, was: str, now: str) -> bool:
        """Return whether a passage really moved from the old note `was` to the new note `now`.

        `before` and `after` are its texts in the two notes, already known to be alike. Return False
        if that may be only because the notes come from one template, as when `was` is deleted and
        `now` is named for another date. Return True if `now` is `was` itself, even renamed, or if
        either file is not a note.
        """
        if self.file(was) == now or not (is_note_path(was) and is_note_path(now)):
            return True
        is_deleted = self.file(was) is None
        if is_deleted and (
            self._guessed_renames.get(was) == now or are_differently_dated(was, now)
        ):
            return False
        old, new = self._form(_OLD, was), self._form(_NEW, now)
        is_swap = is_deleted and self.origin(now) is None
        return is_same_passage(before, after, old, new, self._similar_notes(was, now), is_swap)

    def _heading(self, path: str, anchor: Anchor, scanner: Scanner) -> Destination | None:
        """Return the note and heading that a link to the heading `anchor` must name after a change.

        The heading was in the old note `path`. Return None if it is gone. The note's own new
        version is tried first, which usually avoids reading the other notes.
        """
        old, now = _note_at(self._old, path), self.file(path)
        sections = [*section_lines(old).items()]
        section = next(
            (candidate for candidate, line in sections if candidate.level and line == anchor.line),
            None,
        )
        if section is None:
            return None
        new = _note_at(self._new, now) if now else None
        after = new and match_trees(old.root, new.root).new_of.get(section)
        if not (now and new and after):
            return self._moved_heading(path, anchor, scanner)
        if not is_same_section(section, after, old):
            return None
        return self._heading_on(now, section_lines(new)[after] if after.level else 0, scanner)

    def _moved_heading(self, path: str, anchor: Anchor, scanner: Scanner) -> Destination | None:
        """Return a link's new destination if a change moved its heading's section to another note.

        The heading is `anchor` in the old note `path`. Return None if it did not move so.
        """
        notes, migrations = self._changes.notes, self._changes.migrations
        lines = section_lines(notes.old[path]) if path in notes.old else {}
        for after, (_, before, _) in migrations.arrived.items():
            if before.level and lines.get(before) == anchor.line:
                now = migrations.departed_to[before]
                old_text = before.text.removeprefix(before.heading_source)
                new_text = after.text.removeprefix(after.heading_source)
                if self.has_moved(old_text, new_text, path, now):
                    line = section_lines(notes.new[now])[after] if after.level else 0
                    return self._heading_on(now, line, scanner)
        return None

    def _heading_on(self, path: str, line: int, scanner: Scanner) -> Destination:
        """Return a link destination for the heading on `line` of the note `path`, after a change.

        If that line has no heading, the destination is the whole note.
        """
        anchors = _anchors(scanner, self._new, path)
        return Destination(path, next((a for a in anchors if a.level and a.line == line), None))

    def _id(self, path: str, anchor: Anchor, scanner: Scanner) -> Destination | None:
        """Return the note and id that a link to a block id or `{#id}` must name after a change.

        The id `anchor` was in the note `path`, and is first looked for in that note, even if
        renamed. Failing that, exactly one other note must have gained the id, with text that
        evidently moved there. Otherwise return None.
        """

        def find(files: Snapshot, note: str | None) -> Anchor | None:
            """Return the block id or `{#id}` in the file `note` that is named like `anchor`.

            `anchor` is the id that the enclosing method is tracing. Return None if `note` lacks it.
            """
            anchors = _anchors(scanner, files, note)
            return next(
                (other for other in anchors if not other.level and other.name == anchor.name), None
            )

        now = self.file(path)
        if now and (found := find(self._new, now)):
            return Destination(now, found)
        homes = [
            (note, found)
            for note in self._changed
            if (found := find(self._new, note)) and not find(self._old, self.origin(note))
        ]
        if len(homes) != 1:
            return None
        now, found = homes[0]
        before = _block_of(_note_at(self._old, path), anchor)
        after = _block_of(_note_at(self._new, now), found)
        return Destination(now, found) if self.has_moved(before, after, path, now) else None

    def _is_known_by_name(self, was: str, now: str) -> bool:
        """Return whether its file name alone proves that a note moved from `was` to `now`.

        No other old file may have had that name. Also, one of the two folders must be the vault's
        root, or hold a file that stayed in place. Otherwise the notes may be unrelated, like
        `Ann/index` and `Bob/index`.
        """
        others = self._whole().versions.keys() - {was}
        if file_key(was) in map(file_key, others):
            return False
        folders = tuple(path[: path.rfind("/") + 1] for path in (was, now))
        lasting = others.difference(self._old.versions.keys() - self._new.versions.keys())
        return "" in folders or any(path.startswith(folders) for path in lasting)

    def _similar_notes(self, was: str, now: str) -> list[Form]:
        """Return the few notes, before or after a change, that share most lines with `was`.

        They help to tell whether the old note `was` was renamed to `now`, or merely shares a
        template with it. The old `was` and the new `now` are left out. Each note is given as a
        `Form`: its values by heading or label.
        """
        votes = Counter(note for line in _lines(self._old, was) for note in self._holders[line])
        del votes[_OLD, was], votes[_NEW, now]
        return [self._form(*note) for note, _ in votes.most_common(_SIMILAR_NOTES)]

    @cached_property
    def _holders(self) -> dict[str, list[tuple[str, str]]]:
        """Map each line that a changed note had before the change to the notes that contain it.

        A note is given as ("old", path) before the change, or ("new", path) after it. All old notes
        are searched, but of the new ones only those that changed.
        """
        wanted = {line for path in self._changed for line in _lines(self._old, path)}
        whole, holders = self._whole(), defaultdict(list)
        for state, files, paths in (
            (_OLD, whole, whole.versions),
            (_NEW, self._new, self._changed),
        ):
            for path in paths:
                for line in wanted.intersection(_lines(files, path)):
                    holders[line].append((state, path))
        return holders

    def _read_form(self, state: str, path: str) -> Form:
        """Read the note `path` as a filled-in form: the values under each heading and `label:`.

        `state` says whether to read the old or the new version of the vault.
        """
        return Form(_note_at(self._new if state == _NEW else self._whole(), path))

    @cached_property
    def _changed(self) -> list[str]:
        """Return the paths of the files that differ between the old and the new vault."""
        return differing_paths(self._old, self._new)

    @cached_property
    def _guessed_renames(self) -> dict[str, str]:
        """Return the unconfirmed renames that similarity suggests, as {old path: new path}."""
        return find_renames(self._old, self._new)

    @cached_property
    def _changes(self) -> Correspondence:
        """Return which old files and sections became which new ones, among the changed files."""
        return correspond(self._old, self._new, self._changed)


def _note_at(files: Snapshot, path: str) -> Note:
    """Parse the note `path`. An unreadable note is returned as an empty one."""
    try:
        return parse_note(text_at(files, path) or "", path)
    except InputError:
        return parse_note("", path)


def _lines(files: Snapshot, path: str) -> list[str]:
    """Return the distinct non-blank lines of the note `path`, stripped. Any other file has none."""
    text = text_at(files, path) if path in files.versions and is_note_path(path) else None
    return [*filter(None, dict.fromkeys(map(str.strip, (text or "").splitlines())))]


def _anchors(scanner: Scanner, files: Snapshot, path: str | None) -> tuple[Anchor, ...]:
    """Return the headings and ids of the file `path`, or nothing if `files` has no such file."""
    scan = scanner.scan(files, path) if path and path in files.versions else None
    return tuple(scan.anchors) if scan else ()


def _block_of(note: Note, anchor: Anchor) -> str:
    """Return the text that the block id `anchor` (such as `^abc`) marks in `note`.

    That is the id's line, plus the non-blank line above if the id stands alone.
    """
    lines = [line for line in split_lines(note.text)[: anchor.line] if line.strip()]
    return "\n".join(lines[-2:] if lines and lines[-1].strip() == anchor.name else lines[-1:])


def _have_like_names(one: str, other: str) -> bool:
    """Return whether two file names differ, but one has all the words of the other.

    `Roof` and `Roof repairs` are an example. Folders are ignored, and an added number alone does
    not count.
    """
    shorter, longer = sorted(({*words(file_key(path))} for path in (one, other)), key=len)
    # `Meeting 2` is not `Meeting`, and each folder may have its own `index`.
    is_numbered = shorter < longer and not any(map(str.isalpha, longer - shorter))
    return (
        bool(shorter) and shorter <= longer and not is_numbered and file_key(one) != file_key(other)
    )


def corresponding_paths(
    snapshots: Sides[Snapshot], last_name: LastName = lambda _side, _path: None
) -> Iterator[Sides[str | None]]:
    """Yield each file's path in the base, ours and theirs, following renames.

    A path is None in a version that lacks the file. `last_name` can supply a rename from a side's
    history, for a file that seems to have been deleted.
    """
    base, ours, theirs = (snapshot.versions for snapshot in snapshots)
    our_names = _renames(snapshots.base, snapshots.ours, snapshots.theirs, partial(last_name, OURS))
    their_names = _renames(
        snapshots.base, snapshots.theirs, snapshots.ours, partial(last_name, THEIRS)
    )
    our_own, their_own = set(ours), set(theirs)
    for path in base:
        our, their = our_names.get(path, path), their_names.get(path, path)
        our_own.discard(our)
        their_own.discard(their)
        yield Sides(path, our if our in ours else None, their if their in theirs else None)
    for path in sorted(our_own | their_own):
        yield Sides(None, path if path in our_own else None, path if path in their_own else None)


def _renames(
    base: Snapshot, side: Snapshot, other: Snapshot, last_name: Callable[[str], str | None]
) -> dict[str, str]:
    """Return {old path: new path} for the renames from `base` to `side` that matter to a merge.

    A rename matters if the `other` side changed or deleted the old file, or has another file at the
    new path. A note that `side` copied and then started afresh, like an inbox, counts as renamed to
    the copy. For a file that seems deleted, `last_name` may give its new path from the side's
    history.
    """
    successors = Successors(base, side)
    touched = sorted(path for path, _ in base.versions.items() - other.versions.items())
    added = sorted(side.versions.keys() - base.versions.keys())
    renames = {was: now for was in touched if (now := successors.file(was)) and now != was}
    for path in added:
        is_wanted = other.versions.get(path, side.versions[path]) != side.versions[path]
        if is_wanted and (origin := successors.origin(path)):
            renames[origin] = path
    copies = {side.versions[path]: path for path in added}
    for path in filter(side.versions.__contains__, touched):
        copy = copies.get(base.versions[path])
        if not copy or successors.origin(copy) or not is_started_anew(base, side, path):
            continue
        if successors.is_same_file(path, copy):
            renames[path] = copies.pop(base.versions[path])
    unexplained = set(added).difference(renames.values())
    for path in touched:
        if path in side.versions or path in renames:
            continue
        now = last_name(path) if unexplained else None
        if now and now in unexplained and not successors.origin(now):
            renames[path] = now
            unexplained.remove(now)
    return renames


def is_started_anew(base: Snapshot, side: Snapshot, path: str) -> bool:
    """Return whether the note `path` on `side` is no longer much like its version in `base`.

    That happens when an inbox is filed away, and a fresh one is made under its name. Return False
    if the note is missing in either, or was empty.
    """
    old, new = text_at(base, path), text_at(side, path)
    if not old or new is None:
        return False
    return likeness(shingles(old), shingles(new)) < _STILL_ITSELF

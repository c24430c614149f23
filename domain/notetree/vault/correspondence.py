"""Match the files of two states of a vault through renames, and their sections through moves."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from notetree.diff.model import DiffWarning, WarningCode
from notetree.diff.note import Arrival, Migrations
from notetree.errors import InputError
from notetree.formats.registry import is_attachment, read_document
from notetree.markdown.links import file_key
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import parse_note
from notetree.records.rules import PROVENANCE_KEYS, FieldRule, rule_of
from notetree.text.encoding import decode_note
from notetree.text.words import best_pairs, likeness, shingles
from notetree.tree.match_headings import match_across_trees, match_trees
from notetree.tree.matcher import SIMILAR
from notetree.tree.node import Matching, Tree
from notetree.vault.snapshot import Snapshot, Tracker, without_progress

# Parses a file, given its text and its path.
Reader = Callable[[str, str], Note]


class PathPair(NamedTuple):
    """A file's path before and after a change. A path is None if the file did not exist then."""

    old: str | None
    new: str | None


def pair_files(
    changed: list[str],
    old: Snapshot,
    new: Snapshot,
    old_notes: Mapping[str, Note],
    new_notes: Mapping[str, Note],
) -> list[PathPair]:
    """Return the old and the new path of each file among the `changed` paths, detecting renames.

    A removed and an added file are one renamed file if their content is equal, or if they are among
    the parsed `old_notes` and `new_notes` and have similar text.
    """
    removed = [path for path in changed if path not in new.versions]
    added = [path for path in changed if path not in old.versions]
    was: dict[str, str] = {}
    for by_name in (True, False):
        waiting: dict[object, deque[str]] = defaultdict(deque)
        taken = set(was.values())
        for path in removed:
            if path not in taken:
                key = old.versions[path], old.is_note(path), file_key(path) if by_name else ""
                waiting[key].append(path)
        for path in added:
            key = new.versions[path], new.is_note(path), file_key(path) if by_name else ""
            if path not in was and waiting[key]:
                was[path] = waiting[key].popleft()

    taken = set(was.values())
    olds = [path for path in removed if path in old_notes and path not in taken]
    news = [path for path in added if path in new_notes and path not in was] if olds else []
    before = [shingles(_unstamped(old_notes[path])) for path in olds] if news else []
    after = [shingles(_unstamped(new_notes[path])) for path in news]

    def score(i: int, j: int) -> float:
        """Score how likely the added note `j` is to be the removed note `i`, renamed.

        The score is the similarity of their texts, with a bonus for an equal file name. It is 0 if
        they are too different, or have different dates in their names.
        """
        if are_differently_dated(olds[i], news[j]):
            return 0
        alike = likeness(before[i], after[j]) + (file_key(olds[i]) == file_key(news[j])) / 4
        return alike if alike >= SIMILAR else 0

    was |= {news[j]: olds[i] for i, j in best_pairs(before, after, score)}
    taken = set(was.values())
    pairs = []
    for path in changed:
        if path in taken:
            continue
        if path not in new.versions:
            pairs.append(PathPair(path, None))
        elif path in old.versions:
            pairs.append(PathPair(path, path))
        else:
            pairs.append(PathPair(was.get(path), path))
    return pairs


def _unstamped(note: Note) -> str:
    """Return the text of `note` without the provenance fields that an approval writes.

    Those fields are alike in all notes, and could outweigh a short note's text in a comparison.
    """
    text = note.text
    for field in note.frontmatter.fields:
        if field.key in PROVENANCE_KEYS:
            text = text.replace(field.text, "", 1)
    return text


def are_differently_dated(one: str, other: str) -> bool:
    """Return whether the file names of both paths hold dates or weeks, and these differ.

    Only forms like `2024-03-05`, `20240305` and `2024-W10` count. Daily notes share a template, so
    they look alike although they are different notes.
    """
    days = [
        re.findall(r"\d{4}-?(?:\d\d-?\d\d|W\d\d)", file_key(path).upper()) for path in (one, other)
    ]
    return all(days) and days[0] != days[1]


@dataclass(frozen=True, slots=True)
class Readings:
    """The parsed notes of an old and a new snapshot, and warnings for unreadable ones, by path."""

    old: dict[str, Note]
    new: dict[str, Note]
    warnings: dict[str, DiffWarning]


@dataclass(frozen=True, slots=True)
class Correspondence:
    """How the changed files and sections of two states of a vault match each other.

    The dicts are keyed by a file's new path, or by its old path if it was deleted. `files` has both
    paths of each file. For readable notes, `pairs` has both versions, and `matchings` their matched
    sections. An added or deleted note is paired with an empty one. `migrations` has the sections
    that moved between notes.
    """

    notes: Readings
    files: dict[str, PathPair]
    pairs: dict[str, tuple[Note, Note]]
    matchings: dict[str, Matching[Section]]
    migrations: Migrations


def correspond(
    old: Snapshot,
    new: Snapshot,
    changed: list[str],
    track: Tracker = without_progress,
    read: Reader = read_document,
) -> Correspondence:
    """Read the `changed` paths of two snapshots, and match their files and sections.

    Renamed files, and sections that moved between notes, are detected. `track` shows the progress,
    and `read` parses a note.
    """
    notes = _read(old, new, track(changed, "Reading notes"), read)
    files = {v.new or v.old or "": v for v in pair_files(changed, old, new, notes.old, notes.new)}
    pairs = {
        path: (notes.old[was] if was else _empty(path), notes.new[now] if now else _empty(path))
        for path, (was, now) in files.items()
        if (was is None or was in notes.old) and (now is None or now in notes.new)
    }
    matchings = {
        path: match_trees(pairs[path][0].root, pairs[path][1].root)
        for path in track(list(pairs), "Matching sections")
    }
    return Correspondence(notes, files, pairs, matchings, find_migrations(matchings, files))


def find_renames(old: Snapshot, new: Snapshot) -> dict[str, str]:
    """Return a map from old path to new path of the files that were renamed from `old` to `new`.

    Files with equal content are paired first. Only if some removed and some added files remain are
    notes read, and paired by similarity.
    """
    paths = sorted(old.versions.keys() ^ new.versions.keys())
    files = pair_files(paths, old, new, {}, {})
    removed = [pair.old for pair in files if not pair.new]
    added = [pair.new for pair in files if not pair.old]
    if removed and added:
        rest = [path for path in removed + added if path]
        notes = _read(old, new, rest)
        files += pair_files(rest, old, new, notes.old, notes.new)
    return {was: now for was, now in files if was and now}


def _read(
    old: Snapshot, new: Snapshot, paths: Iterable[str], read: Reader = read_document
) -> Readings:
    """Parse the notes at `paths` in both snapshots, with a warning for each that cannot be read.

    `read` parses a (text, path). Attachments, and paths that a snapshot lacks, are skipped.
    """
    found = Readings({}, {}, {})
    for path in paths:
        for snapshot, notes in ((old, found.old), (new, found.new)):
            if path in snapshot.versions and snapshot.is_note(path):
                try:
                    notes[path] = read(decode_note(snapshot.read(path)), path)
                except InputError as error:
                    # A bad note only gets a warning. A broken repository raises no `InputError`,
                    # and so stops the diff.
                    if is_attachment(path, error):
                        continue
                    message = f"in the old version, {error}" if snapshot is old else str(error)
                    found.warnings[path] = DiffWarning(
                        WarningCode.UNREADABLE_NOTE, path, message, cause=error.code
                    )
    return found


def _empty(path: str) -> Note:
    """Return an empty note with the path `path`."""
    return parse_note("", path)


def find_migrations(
    matchings: Mapping[str, Matching[Section]], files: Mapping[str, PathPair]
) -> Migrations:
    """Find the sections that moved between notes, among those that `matchings` left unmatched.

    Any section of an added or deleted note may have moved too. Both arguments are keyed by note:
    `matchings` pairs its old and new sections, and `files` gives its old and new path.
    """
    left: dict[Section, Arrival] = {}
    entered: dict[Section, str] = {}
    for path, matching in matchings.items():
        was, now = files[path]
        # A preamble can have moved only if its whole note was added or deleted.
        for section in matching.old.nodes:
            if was and (section not in matching.new_of or now is None):
                left[section] = Arrival(was, section, matching.old.parent.get(section))
        for section in matching.new.nodes:
            if now and (section not in matching.old_of or was is None):
                entered[section] = now
    left = {s: arrival for s, arrival in left.items() if s.level or s.body.strip()}
    entered = {s: path for s, path in entered.items() if s.level or s.body.strip()}
    trees = [tree for matching in matchings.values() for tree in (matching.old, matching.new)]
    common = _boilerplate(trees[::2]) | _boilerplate(trees[1::2]) if left and entered else set()
    moves = {
        after: before
        for after, before in match_across_trees(list(left), list(entered), common).items()
        if after in entered and left[before].path != files[entered[after]].old
    }
    return Migrations(
        arrived={after: left[before] for after, before in moves.items()},
        departed_to={before: entered[after] for after, before in moves.items()},
    )


def _boilerplate(trees: list[Tree[Section]]) -> set[Section]:
    """Return the sections that several notes have with an equal heading and similar text.

    They probably come from a template.
    """
    by_heading: dict[str, list[tuple[Tree[Section], Section]]] = defaultdict(list)
    for tree in trees:
        for section in tree.nodes[1:]:
            by_heading[section.heading].append((tree, section))
    common: set[Section] = set()
    for group in by_heading.values():
        for (tree, section), (other_tree, other) in pairwise(group):
            if tree is other_tree:
                continue
            if likeness(shingles(section.body), shingles(other.body)) >= SIMILAR:
                common.update((section, other))
    return common


def is_stamp_field(key: str) -> bool:
    """Return whether the frontmatter field `key` only records when or by whom a note was edited.

    Such a field, like `updated` or a key that an approval writes, is not part of what a note says.
    """
    return key in PROVENANCE_KEYS or rule_of(key, {}) is FieldRule.LATEST

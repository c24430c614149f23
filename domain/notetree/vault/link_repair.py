"""Repair the links that one side of a merge added, so that each leads to what its author saw.

A link's heading is recognised by the text below it, since another heading may have taken its name:

base: Tuesday > Notes      ours: adds [[Log#Notes]]      theirs: adds Monday > Notes above it
-> [[Log#Tuesday#Notes]], or a conflict if no link can name that heading
"""

from collections import ChainMap, Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from difflib import SequenceMatcher
from functools import cache, partial
from typing import NamedTuple

from notetree.errors import InputError
from notetree.formats.format import LintContext, Scan
from notetree.formats.registry import holds_links, identify, scan_bytes
from notetree.markdown.events import to_bytes
from notetree.markdown.links import WrittenLink
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import is_note_path, parse_note, section_lines
from notetree.text.words import likeness, shingles
from notetree.threeway import Sides
from notetree.tree.match_headings import match_trees
from notetree.tree.matcher import SIMILAR
from notetree.tree.node import OURS, THEIRS, other_side
from notetree.vault.evidence import is_same_section
from notetree.vault.files import VaultFile
from notetree.vault.link_index import Destination, LinkIndex, PriorLink, Scanner
from notetree.vault.rearrange import MovedPlace, aim_at_merged_note, rebased_link, with_links
from notetree.vault.snapshot import Snapshot, text_at
from notetree.vault.successors import Successors

# Passed in place of a side, this means the merged vault.
_MERGED = -1
# An id that is at most this many lines from a heading belongs to it.
_ID_REACH = 2
# A side's section, its match in the merged note, and the line of that match.
_Pair = tuple[Section, Section | None, int | None]


class Redirects(NamedTuple):
    """A record of the moves that the side "theirs" made by command, such as joining two notes.

    Comparing the files does not reveal such moves. A merge uses the record to repair the links that
    our side added.
    """

    # Maps each note that was appended to another to (the receiving note, the heading above the
    # appended text).
    merged: Mapping[str, tuple[str, str]]
    place: MovedPlace
    # For each note, the headings of the sections that those moves may have taken or brought.
    headings: Mapping[str, Collection[str]]


class Repaired(NamedTuple):
    """A merged file's text after link repair, and the links in it that could not be repaired."""

    text: str
    # Maps each added link that no longer leads to the same text, and cannot be repaired, to the
    # file that it led to. That file is given by its path in the merged vault.
    astray: dict[WrittenLink, str]


def with_repaired_heading_links(
    before: Snapshot, after: Snapshot, paths: Iterable[str], scanner: Scanner
) -> dict[str, bytes]:
    """Return the notes at `paths` in `after`, with their links to reworded headings repaired.

    `before` holds the same files before the rewording. The result maps each path to its new
    content, and leaves out the notes that need no repair.
    """
    old, new, successors = scanner.index(before), scanner.index(after), Successors(before, after)

    def retarget(path: str, link: WrittenLink) -> WrittenLink | None:
        """Return `link`, from the note `path`, rewritten to follow a heading that was reworded.

        Return None to leave the link as it is, as when the rewording did not break it.
        """
        worked = old.before(link, path) if new.lost(link, path) else None
        if not (worked and worked.destination.anchor):
            return None
        goal = successors.anchor(worked.destination.path, worked.destination.anchor, scanner)
        return goal and new.spelled(link, path, goal, worked)

    return {
        path: with_links(after.read(path), path, scanner.dialect, partial(retarget, path))
        for path in paths
        if any(retarget(path, link) for link in new.links(path))
    }


class LinkRepair:
    """Repairs the links that one `side` of a merge added, where the other side moved their targets.

    `paths` are the files of the merged vault, and `merged_text` returns the text of each.
    """

    def __init__(
        self,
        side: int,
        files: Sequence[VaultFile],
        paths: Collection[str],
        merged_text: Callable[[str], str | None],
        scanner: Scanner,
        redirects: Redirects | None = None,
    ) -> None:
        dialect = scanner.dialect

        def scan(path: str) -> Scan | None:
            """Return the links and anchors of the merged file `path`, or None if it has no text."""
            text = merged_text(path) if holds_links(path) else None
            return scan_bytes(to_bytes(text), path, LintContext(dialect)) if text else None

        self._side, self._other = side, other_side(side)
        self._snapshots: Sides[Snapshot] = files[0].snapshots
        self._scanner, self._merged_text = scanner, merged_text
        self._redirects = redirects if side == OURS else None
        self._moved_headings = redirects.headings if redirects else {}
        self._indexes = Sides(*map(self._scanner.index, self._snapshots))
        self._successors = Successors(self._snapshots.base, self._snapshots[self._other])
        self._merged = LinkIndex(paths, dialect, scan)
        self._files: dict[int, Mapping[str | None, VaultFile]] = {
            each_side: {file.paths[each_side]: file for file in files}
            for each_side in (OURS, THEIRS)
        }
        self._added, self._partners = cache(self._added_links), cache(self._paired_sections)
        self._note, self._others_links = cache(self._read_note), cache(self._working_links_of_other)

    def repaired(
        self,
        text: str,
        path: str,
        sources: Iterable[VaultFile],
        may_link: Callable[[str, str], bool],
    ) -> Repaired:
        """Repair links that one side of a merge added, and whose targets the other side moved.

        `text` is the merged text of the file `path`, and `sources` are the files that it was merged
        from. A link is rewritten only if `may_link(path, new target's path)` is true. Return the
        new text, with the links that needed a repair and could not get one.
        """
        own = (file.paths[self._side] for file in sources)
        origins = ChainMap(*(self._added(path) for path in own if path))
        astray: dict[WrittenLink, str] = {}

        def retarget(link: WrittenLink) -> WrittenLink | None:
            """Return `link` rewritten to reach its target after a merge, or None to leave it.

            The merge repairs the new links of one side at a time, and other links are left. A link
            that cannot be repaired, and must be a conflict, is recorded in the dict `astray`.
            """
            if not (origin := origins.get(link.destination)):
                return None
            if (before := self._working(self._side, link, origin)) is None:
                return self._rebased(link, origin, path)
            goal, form = self._aim(link, path, before)
            new = goal and self._merged.spelled(link, path, goal, form)
            if new == link:
                return None
            # If the other side has the same link, this one may be theirs, and must not change.
            is_own = link.destination not in self._others_links(origin)
            if goal and new and is_own and may_link(path, goal.path):
                return new
            if self._is_astray(link, path, before.destination, goal):
                astray[link] = self._files[self._side][before.destination.path].path
            return None

        with suppress(InputError):
            if any(origins.maps):
                found, (file,) = identify(path, text)
                text = found.retargeted(file, self._merged.dialect.at(path), retarget)
        return Repaired(text, astray)

    def _rebased(self, link: WrittenLink, origin: str, path: str) -> WrittenLink | None:
        """Return `link`, which was written in the note `origin`, rewritten to work from `path`.

        Return None unless both of these hold:
        - The link's target cannot be checked, as with a folder.
        - The merge has a record of moves made by commands such as `notetree mv`.
        """
        index = self._indexes[self._side]
        if self._redirects and index.is_unknowable(link, origin):
            return rebased_link(link, origin, path, index.dialect, self._redirects.place)
        return None

    def _aim(
        self, link: WrittenLink, path: str, before: PriorLink
    ) -> tuple[Destination | None, PriorLink]:
        """Return (the target that `link` must have after a merge, the style in which to write it).

        `path` is the merged file that has the link. `before` says where the link led before the
        merge, and in what style. The target is None if it is unknown. The style is `before` itself,
        possibly adjusted if the linked note was appended to another note.
        """
        was = before.destination
        if not (self._redirects and was.path in self._redirects.merged):
            return self._follow(was, link), before
        to, heading = self._redirects.merged[was.path]
        goal = self._by_text(was, link)
        # Trust the text if it shows that a later move renamed the heading or took it elsewhere.
        # Otherwise find the heading by its position, since `to` may have another of that name.
        if not goal or (goal.path, _name(goal)) == (to, _name(was)):
            goal = self._in_joined_note(was, to, heading) or self._follow(was, link)
        if goal and not link.anchor:
            return aim_at_merged_note(self._merged, link, path, goal, before)
        return goal, before

    def _is_astray(
        self, link: WrittenLink, path: str, was: Destination, goal: Destination | None
    ) -> bool:
        """Return whether a `link` that a merge could not repair must be reported as a conflict.

        The link is in the merged file `path`. It led to `was`, and should now lead to `goal`, which
        is None if unknown. A link that now leads to other text is a conflict, since nobody would
        notice that. A dead link is a conflict only if a move command took its section away. Any
        other is left for `notetree check` to report.
        """
        if not self._merged.lost(link, path):
            now = self._merged.follow(link, path)
            return now != goal and bool(goal or (was.anchor and now and now.anchor))
        return _name(was) in self._moved_headings.get(was.path, ())

    def _in_joined_note(self, was: Destination, to: str, heading: str) -> Destination | None:
        """Return the new target for a link to `was`, whose note was appended to the note `to`.

        `heading` is the heading above the appended text. A link to the whole note now leads to that
        heading, or to `to` itself if the heading is missing or not unique. A link to a heading or
        block leads to the same one in the appended text, or gives None if that is not found.
        """
        anchors = self._merged.anchors(to)
        tops = [
            number
            for number, anchor in enumerate(anchors)
            if anchor.level and anchor.name == heading
        ]
        below = anchors[tops[0] :] if len(tops) == 1 else ()
        if was.anchor is None:
            return Destination(to, below[0] if below else None)
        old_anchors = self._indexes[self._side].anchors(was.path)
        number = old_anchors.index(was.anchor)
        old, new = [anchor.name for anchor in old_anchors], [anchor.name for anchor in below]
        for start, there, size in SequenceMatcher(None, old, new, False).get_matching_blocks():
            if start <= number < start + size:
                return Destination(to, below[there + number - start])
        return None

    def _added_links(self, path: str) -> dict[str, str]:
        """Return the links that a merge's side, whose links are being repaired, added to `path`.

        The result maps each link's destination, as written, to `path`. It is empty if the base or
        the opposite side has the very same file content.
        """
        file = self._files[self._side][path]
        if file.versions.count(file.versions[self._side]) > 1:
            return {}
        base_links = self._indexes.base.links(file.paths.base) if file.paths.base else ()
        had = Counter(link.destination for link in base_links)
        has = Counter(link.destination for link in self._indexes[self._side].links(path))
        return dict.fromkeys(has - had, path)

    def _working_links_of_other(self, path: str) -> set[str]:
        """Return the destinations, as written, of the unbroken links in one side's copy of a file.

        A merge is repairing the links of one side, on which the file is at `path`. The links
        returned are those of the opposite side. There are none if that side lacks the file.
        """
        if not (name := self._files[self._side][path].paths[self._other]):
            return set()
        links = self._indexes[self._other].links(name)
        return {link.destination for link in links if self._working(self._other, link, name)}

    def _working(self, side: int, link: WrittenLink, path: str) -> PriorLink | None:
        """Return where `link` in the file `path` leads on one `side` of a merge, or None if broken.

        The result also records how the link was written, for use in repairing it.
        """
        index = self._indexes[side]
        return None if index.lost(link, path) else index.before(link, path)

    def _follow(self, was: Destination, link: WrittenLink) -> Destination | None:
        """Return where `was`, the target of `link` on the side that added it, is after a merge.

        The target is a file, heading or block id. Return None if it is gone, or cannot be found.
        """
        file = self._files[self._side][was.path]
        base, now = file.paths.base, file.path
        if now not in self._merged.paths and base and (renamed := self._successors.file(base)):
            now = self._merged_path(renamed)
        found = self._in_merged(self._side, was, now)
        if not was.anchor:
            return found
        found = self._after_recorded_move(was, found) or found or self._by_text(was, link)
        named = self._merged.anchor_in(now, link) if now in self._merged.paths else None
        if named and self._is_respelled_anchor(Destination(now, named), was, found):
            return Destination(now, named)
        return found

    def _is_respelled_anchor(
        self, named: Destination, was: Destination, found: Destination | None
    ) -> bool:
        """Return whether a link's target seems the same after a merge, with only a new anchor.

        The link led to the heading or id `was`, and now leads to `named`. `found` is where the text
        of `was` is now, or None if that is unknown.
        - If it is known, one of the two must be an id, and `found` must be near `named`, as when
          `## Run` gained `<a id="run">` above it.
        - If not, it is enough that one is an id, or that the heading `named` is new to the note, as
          when `## IO mode` became `## I/O mode`.
        """
        if not (named.anchor and was.anchor):
            return False
        has_id = not (named.anchor.level and was.anchor.level)
        if found is None:
            seen = self._indexes[self._side].anchors(was.path)
            return has_id or all(anchor.name != named.anchor.name for anchor in seen)
        near = found.anchor if has_id and found.path == named.path else None
        return near is not None and abs(near.line - named.anchor.line) <= _ID_REACH

    def _after_recorded_move(
        self, was: Destination, found: Destination | None
    ) -> Destination | None:
        """Return where the section `was` is after a merge, if their side moved it by a command.

        The candidates are the sections with the same heading in the notes that such commands
        touched, and `found`, the section now in its old place. The one with the most similar text
        wins. Return None if no such move is on record, none is similar enough, or two are tied.
        """
        moved, name = self._moved_headings, _name(was)
        if not (self._redirects and name in moved.get(was.path, ())):
            return None
        notes = (path for path in moved if name in moved[path] and path in self._merged.paths)
        places = [Destination(p, a) for p in notes for a in self._merged.anchors(p)]
        marks = shingles(self._section_text(self._side, was))
        scores = {
            place: likeness(marks, shingles(self._section_text(_MERGED, place)))
            for place in (found, *(candidate for candidate in places if _name(candidate) == name))
            if place
        }
        best = [place for place in scores if scores[place] == max(SIMILAR, *scores.values())]
        return best[0] if len(best) == 1 else None

    def _by_text(self, was: Destination, link: WrittenLink) -> Destination | None:
        """Return where the section or block that `link` pointed to is after a merge, or None.

        `was` is the link's target on the side that added the link. That target is looked up in the
        base, and then recognised by its text among the other side's edits and moves. The result is
        None if the base lacks it, or it cannot be recognised.
        """
        base = self._files[self._side][was.path].paths.base
        anchor = self._indexes.base.anchor_in(base, link) if base else None
        found = self._successors.anchor(base, anchor, self._scanner) if base and anchor else None
        return found and self._in_merged(self._other, found, self._merged_path(found.path))

    def _in_merged(self, side: int, place: Destination, now: str) -> Destination | None:
        """Return where a link's target `place` is after a merge, or None if it is gone.

        `place` is a file, heading or block id as it was on one `side`. `now` is the path of its
        file in the merged vault.
        """
        if now not in self._merged.paths:
            return None
        if (anchor := place.anchor) is None:
            return Destination(now)
        anchors = self._merged.anchors(now)
        partners = self._partners(side, place.path, now) if anchor.level else {}
        if anchor.line in partners:
            old, new, line = partners[anchor.line]
            if not (new and is_same_section(old, new, self._note(side, place.path))):
                return None
            same = (other for other in anchors if other.level and other.line == line)
        else:
            same = (
                other for other in anchors if (other.name, other.slug) == (anchor.name, anchor.slug)
            )
        return next((Destination(now, other) for other in same), None)

    def _paired_sections(self, side: int, path: str, now: str) -> dict[int, _Pair]:
        """Match the sections of the note `path` on one `side` of a merge with the merged note's.

        `now` is the merged note's path. The result maps each heading's line number on that side to
        (its section, the merged section, that section's line number). The last two are None if
        there is no match. The result is empty if the two notes have the same text.
        """
        old, new = self._note(side, path), self._note(_MERGED, now)
        if old.text == new.text:
            return {}
        partners, lines = match_trees(old.root, new.root).new_of, section_lines(new)
        pairs: dict[int, _Pair] = {}
        for section, line in section_lines(old).items():
            if section.level:
                partner = partners.get(section)
                pairs[line] = section, partner, lines[partner] if partner else None
        return pairs

    def _section_text(self, side: int, place: Destination) -> str:
        """Return the heading and body of the section at `place` on one `side` of a merge, or "".

        Subsections are left out.
        """
        for section, line in section_lines(self._note(side, place.path)).items():
            if section.level and place.anchor and line == place.anchor.line:
                return f"{section.heading}\n{section.body}"
        return ""

    def _read_note(self, side: int, path: str) -> Note:
        """Parse the note `path` as it is on one `side` of a merge, or in the result for `_MERGED`.

        A file that is not text or is not Markdown gives an empty note.
        """
        text = self._merged_text(path) if side == _MERGED else text_at(self._snapshots[side], path)
        return parse_note(text if text and is_note_path(path) else "", path)

    def _merged_path(self, others_path: str) -> str:
        """Return the path that the file `others_path` has after a merge, which may have renamed it.

        `others_path` is its path on the side opposite to the one whose links are being repaired. An
        unknown path is returned unchanged.
        """
        file = self._files[self._other].get(others_path)
        return file.path if file else others_path


def _name(place: Destination) -> str | None:
    """Return the heading text or the id that `place` points to, or None if it is a whole file."""
    return place.anchor.name if place.anchor else None

"""Repair the links that one side added to a note or a heading that the other side renamed."""

from collections import ChainMap, Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from functools import cache, partial
from typing import NamedTuple

from notetree.errors import InputError
from notetree.formats.format import LintContext, Scan
from notetree.formats.registry import holds_links, identify, scan_bytes
from notetree.markdown.events import to_bytes
from notetree.markdown.links import Anchor, WrittenLink
from notetree.threeway import Sides
from notetree.tree.node import BASE, OURS, THEIRS, other_side
from notetree.vault.files import VaultFile
from notetree.vault.link_index import Before, Destination, LinkIndex, Scanner
from notetree.vault.rearrange import MovedPlace, aim_at_merged_note, rebased_link, with_links
from notetree.vault.snapshot import Snapshot
from notetree.vault.successors import Successors


class Redirects(NamedTuple):
    """The note merges and folder moves of their side, which its files alone do not show."""

    # Each note that went into another, with that note and the heading above its text there.
    merged: Mapping[str, tuple[str, str]]
    place: MovedPlace


def with_repaired_heading_links(
    before: Snapshot, after: Snapshot, paths: Iterable[str], scanner: Scanner
) -> dict[str, bytes]:
    """Return the notes at `paths` in `after`, with their links to reworded headings repaired.

    `before` has the same files. A note that needs no repair is left out.
    """
    old, new, successors = scanner.index(before), scanner.index(after), Successors(before, after)

    def retarget(path: str, link: WrittenLink) -> WrittenLink | None:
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
    """Repairs the links that `side` added. `merged_text` reads the merged vault's `paths`."""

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
            text = merged_text(path) if holds_links(path) else None
            return scan_bytes(to_bytes(text), path, LintContext(dialect)) if text else None

        self._side, self._other = side, other_side(side)
        self._snapshots: Sides[Snapshot] = files[0].snapshots
        self._scanner, self._redirects = scanner, redirects if side == OURS else None
        self._indexes = Sides(*map(self._scanner.index, self._snapshots))
        self._successors = Successors(self._snapshots.base, self._snapshots[self._other])
        self._merged = LinkIndex(paths, dialect, scan)
        self._files: dict[int, Mapping[str | None, VaultFile]] = {
            one: {file.paths[one]: file for file in files} for one in (OURS, THEIRS)
        }
        self._added = cache(self._added_links)

    def repaired(
        self,
        text: str,
        path: str,
        sources: Iterable[VaultFile],
        may_link: Callable[[str, str], bool],
    ) -> str:
        """Return the `text` of the merged file `path`, made from `sources`, with links repaired.

        A link stays as it is unless `may_link` allows `path` to name the link's new target.
        """
        own = (file.paths[self._side] for file in sources)
        origins = ChainMap(*(self._added(path) for path in own if path))

        def retarget(link: WrittenLink) -> WrittenLink | None:
            origin = origins.get(link.destination)
            return self._retargeted(link, origin, path, may_link) if origin else None

        try:
            found, (file,) = identify(path, text)
            return (
                found.retargeted(file, self._merged.dialect.at(path), retarget)
                if any(origins.maps)
                else text
            )
        except InputError:
            return text

    def _retargeted(
        self, link: WrittenLink, origin: str, path: str, may_link: Callable[[str, str], bool]
    ) -> WrittenLink | None:
        """Return a link that was added to the file `origin`, as the merged file `path` needs it."""
        index, merged, redirects = self._indexes[self._side], self._merged, self._redirects
        if (before := self._working(self._side, link, origin)) is None:
            if redirects and index.is_unknowable(link, origin):
                return rebased_link(link, origin, path, index.dialect, redirects.place)
            return None
        was = before.destination
        if redirects and was.path in redirects.merged:
            to, heading = redirects.merged[was.path]
            goal = self._by_text(was, link)
            # The text shows if a later move renamed the heading or took it to another note.
            # Otherwise go by its position, since `to` may have another heading of that name.
            if not goal or (goal.path, _name(goal)) == (to, _name(was)):
                goal = self._in_joined_note(was, to, heading) or self._follow(was, link)
            if goal and not link.anchor:
                goal, before = aim_at_merged_note(merged, link, path, goal, before)
        else:
            goal = self._follow(was, link)
        new = goal and merged.spelled(link, path, goal, before)
        return new if goal and new and new != link and may_link(path, goal.path) else None

    def _in_joined_note(self, was: Destination, to: str, heading: str) -> Destination | None:
        """Return where a place in a note is, now that its text is below `heading` in `to`."""
        anchors = self._merged.anchors(to)
        tops = [number for number, one in enumerate(anchors) if one.level and one.name == heading]
        below = anchors[tops[0] :] if len(tops) == 1 else ()
        if was.anchor is None:
            return Destination(to, below[0] if below else None)
        own = self._indexes[self._side].anchors(was.path)
        number, (old, new) = own.index(was.anchor), ([a.name for a in s] for s in (own, below))
        for start, there, size in SequenceMatcher(None, old, new, False).get_matching_blocks():
            if start <= number < start + size:
                return Destination(to, below[there + number - start])
        return None

    def _added_links(self, path: str) -> dict[str, str]:
        """Return each destination that the side added to a file, with that file's path."""
        file = self._files[self._side][path]
        if file.versions.count(file.versions[self._side]) > 1:
            return {}
        was, own, others = (
            self._indexes[one].links(name) if (name := file.paths[one]) else ()
            for one in (BASE, self._side, self._other)
        )
        added = Counter(link.destination for link in own) - Counter(
            link.destination for link in was
        )
        # If the other side has the same link and it works there, nothing says which one is meant.
        for link in others:
            if link.destination in added and self._working(
                self._other, link, file.paths[self._other] or ""
            ):
                del added[link.destination]
        return dict.fromkeys(added, path)

    def _working(self, side: int, link: WrittenLink, path: str) -> Before | None:
        """Return where a link leads on one side, or None unless its anchor is there too."""
        index = self._indexes[side]
        return None if index.lost(link, path) else index.before(link, path)

    def _follow(self, was: Destination, link: WrittenLink) -> Destination | None:
        """Return where the file or anchor that the link's author saw is in the merged vault."""
        file, merged = self._files[self._side][was.path], self._merged
        base, now = file.paths.base, file.path
        if now not in merged.paths and base and (renamed := self._successors.file(base)):
            now = self._merged_path(renamed)
        anchor = merged.anchor_in(now, link) if now in merged.paths else None
        if not was.anchor or (anchor and not self._has_other_twins(file, was.anchor)):
            return Destination(now, anchor) if now in merged.paths else None
        return self._by_text(was, link)

    def _by_text(self, was: Destination, link: WrittenLink) -> Destination | None:
        """Return where the other side put the section or block that a link names, if known."""
        base = self._files[self._side][was.path].paths.base
        anchor = self._indexes.base.anchor_in(base, link) if base else None
        found = self._successors.anchor(base, anchor, self._scanner) if base and anchor else None
        return found and self._in_merged(found)

    def _has_other_twins(self, file: VaultFile, heading: Anchor) -> bool:
        """Say whether only the other side changed how many of a note's headings have this name.

        A link by that name then still finds a heading, but perhaps not the one that it meant.
        """

        def count(side: int) -> int:
            anchors = self._indexes[side].anchors(path) if (path := file.paths[side]) else ()
            return sum(bool(one.level) and one.name == heading.name for one in anchors)

        return 0 < count(BASE) == count(self._side) != count(self._other)

    def _in_merged(self, others: Destination) -> Destination | None:
        """Return a place of the other side as the merged vault has it, perhaps on another line."""
        path, anchor = self._merged_path(others.path), others.anchor
        if path not in self._merged.paths:
            return None
        if anchor is None:
            return Destination(path)
        anchors = self._merged.anchors(path)
        alike = (one for one in anchors if (one.name, one.slug) == (anchor.name, anchor.slug))
        return next((Destination(path, one) for one in alike), None)

    def _merged_path(self, others_path: str) -> str:
        file = self._files[self._other].get(others_path)
        return file.path if file else others_path


def _name(place: Destination) -> str | None:
    return place.anchor.name if place.anchor else None

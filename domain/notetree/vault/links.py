"""Repair the links that one side added to a note or a heading that the other side renamed."""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property

from notetree.errors import NotetreeError
from notetree.formats.registry import identify, read_document
from notetree.markdown.links import FileIndex, anchors_of, has_anchor, section_named
from notetree.markdown.model import Link, Note, Section
from notetree.markdown.parse import is_note_path
from notetree.markdown.retargeting import spelled_anchor, spelled_target
from notetree.threeway import Sides
from notetree.tree.node import BASE, OURS, THEIRS, other_side
from notetree.vault.correspondence import (
    Correspondence,
    Snapshot,
    correspond,
    differing_paths,
    find_renames,
    is_blank,
    text_at,
)
from notetree.vault.files import VaultFile


class LinkRepair:
    """For the links that `side` added. `merged_text` reads the merged vault, which has `paths`."""

    def __init__(
        self,
        side: int,
        files: Sequence[VaultFile],
        paths: Collection[str],
        merged_text: Callable[[str], str | None],
    ) -> None:
        self._side, self._other = side, other_side(side)
        self._snapshots: Sides[Snapshot] = files[0].snapshots
        self._paths, self._index = paths, FileIndex(paths)
        self._indexes = {one: FileIndex(self._snapshots[one].versions) for one in (OURS, THEIRS)}
        self._files: dict[int, Mapping[str | None, VaultFile]] = {
            one: {file.paths[one]: file for file in files} for one in (OURS, THEIRS)
        }
        self._anchors = cache(lambda path: _anchors(merged_text(path), path))
        self._note, self._anchors_of = cache(self._read), cache(anchors_of)
        self._added = cache(self._added_links)

    def repaired(self, text: str, path: str, sources: Iterable[VaultFile]) -> str:
        """`text` is that of the merged file `path`, which holds text of the `sources`."""
        own = (file.paths[self._side] for file in sources)
        origins = ChainMap(*(self._added(path) for path in own if path))

        def retarget(link: Link, *, is_path: bool = False) -> str | None:
            origin = origins.get(link.destination)
            return self._destination(link, origin, path, is_path) if origin else None

        try:
            found, (file,) = identify(path, text)
            return found.retargeted(file, retarget) if any(origins.maps) else text
        except NotetreeError:
            return text

    def _added_links(self, path: str) -> dict[str, str]:
        """Each destination that the side added to one of its files, with that file's path."""
        file = self._files[self._side][path]
        if file.versions.count(file.versions[self._side]) > 1:
            return {}
        was, own, others = (
            note.links if (note := self._note(one, file.paths[one])) else ()
            for one in (BASE, self._side, self._other)
        )
        added = Counter(link.destination for link in own) - Counter(
            link.destination for link in was
        )
        # If the other side has the same link and it works there, nothing says which one is meant.
        for link in others:
            if link.destination in added and self._target(self._other, link, file):
                del added[link.destination]
        return dict.fromkeys(added, path)

    def _target(self, side: int, link: Link, file: VaultFile) -> str | None:
        """The file to which a link leads on one side, if its anchor is there too."""
        found = self._indexes[side].resolve(link, file.paths[side] or "")
        if found and link.anchor and is_note_path(found):
            note = self._note(side, found)
            return found if note and has_anchor(self._anchors_of(note), link) else None
        return found

    def _destination(self, link: Link, origin: str, path: str, is_path: bool) -> str | None:
        was = self._target(self._side, link, self._files[self._side][origin])
        place = self._follow(was, link) if was else None
        if not (was and place):
            return None
        file, anchor = place
        is_exact = self._indexes[self._side].resolve(link, origin, exactly=True) == was
        if is_path:
            target = file
        elif self._index.resolve(link, path, exactly=is_exact) == file:
            target = link.target
        else:
            target = spelled_target(link, (origin, was), (path, file), self._index)
        destination = replace(link, target=target, anchor=anchor).destination
        return None if destination == link.destination else destination

    def _follow(self, target: str, link: Link) -> tuple[str, str] | None:
        """The merged file and the anchor that stand for what the link's author saw."""
        file = self._files[self._side][target]
        now = file.path
        if now not in self._paths and file.paths.base in self._renames:
            now = self._merged_path(self._renames[file.paths.base or ""])
        if not (link.anchor and is_note_path(target)) or self._has_anchor(now, link):
            return (now, link.anchor) if now in self._paths else None
        place = self._block_now(link) if link.block_id else self._heading_now(file, link)
        is_there = place and self._has_anchor(place[0], replace(link, anchor=place[1]))
        return place if is_there else None

    def _block_now(self, link: Link) -> tuple[str, str] | None:
        """An id stays as it is wherever its block goes."""
        homes = self._gained_anchors.get(link.anchor.lower(), [])
        return (self._merged_path(homes[0]), link.anchor) if len(homes) == 1 else None

    def _heading_now(self, file: VaultFile, link: Link) -> tuple[str, str] | None:
        note = self._changes.notes.old.get(file.paths.base or "")
        before = section_named(note, link) if note else None
        if before is None or before not in self._successors:
            return None
        path, after = self._successors[before]
        is_same = before.heading == after.heading and "#" not in link.anchor
        # A section that became a whole note has no heading, and needs no anchor.
        anchor = link.anchor if is_same else spelled_anchor(link, after.heading)
        return self._merged_path(path), anchor

    @cached_property
    def _successors(self) -> dict[Section, tuple[str, Section]]:
        """What the other side made of each section of the notes that it changed, and where."""
        matchings, migrations = self._changes.matchings, self._changes.migrations
        return {
            before: (path, after)
            for path, matching in matchings.items()
            for before, after in matching.new_of.items()
        } | {
            was.section: (migrations.departed_to[was.section], after)
            for after, was in migrations.arrived.items()
        }

    @cached_property
    def _gained_anchors(self) -> dict[str, list[str]]:
        """The notes in which the other side has each anchor that they lacked."""
        homes = defaultdict(list)
        for path, (before, after) in self._changes.pairs.items():
            for anchor in anchors_of(after) - anchors_of(before):
                homes[anchor].append(path)
        return homes

    def _has_anchor(self, path: str, link: Link) -> bool:
        return path in self._paths and (not link.anchor or has_anchor(self._anchors(path), link))

    def _merged_path(self, others_path: str) -> str:
        file = self._files[self._other].get(others_path)
        return file.path if file else others_path

    @cached_property
    def _renames(self) -> dict[str, str]:
        renames = find_renames(self._snapshots.base, self._snapshots[self._other])
        # One blank note is not another one under a new name.
        return {was: now for was, now in renames.items() if not is_blank(self._snapshots.base, was)}

    @cached_property
    def _changes(self) -> Correspondence:
        base, other = self._snapshots.base, self._snapshots[self._other]
        return correspond(base, other, differing_paths(base, other))

    def _read(self, side: int, path: str | None) -> Note | None:
        return _parsed(text_at(self._snapshots[side], path), path) if path else None


def _parsed(text: str | None, path: str) -> Note | None:
    try:
        return None if text is None else read_document(text, path)
    except NotetreeError:
        return None


def _anchors(text: str | None, path: str) -> frozenset[str]:
    return anchors_of(note) if (note := _parsed(text, path)) else frozenset()

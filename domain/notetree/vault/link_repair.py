"""Repair the links that one side added to a note or a heading that the other side renamed."""

from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, cached_property

from notetree.errors import NotetreeError
from notetree.formats.format import LintContext, Scan
from notetree.formats.registry import holds_links, identify, scan_bytes
from notetree.markdown.dialects import OBSIDIAN, Dialect
from notetree.markdown.events import to_bytes
from notetree.markdown.links import Anchor, WrittenLink
from notetree.markdown.model import Section
from notetree.markdown.parse import section_lines
from notetree.threeway import Sides
from notetree.tree.node import BASE, OURS, THEIRS, other_side
from notetree.vault.correspondence import Correspondence, correspond, find_renames
from notetree.vault.files import VaultFile
from notetree.vault.link_index import Before, Destination, LinkIndex, Scanner
from notetree.vault.snapshot import Snapshot, differing_paths, is_blank

# It finds whatever a stricter tool would, and a link that was exact stays so.
LENIENT_DIALECT = OBSIDIAN._replace(has_several_vaults=True)


class LinkRepair:
    """For the links that `side` added. `merged_text` reads the merged vault, which has `paths`."""

    def __init__(
        self,
        side: int,
        files: Sequence[VaultFile],
        paths: Collection[str],
        merged_text: Callable[[str], str | None],
        dialect: Dialect,
    ) -> None:
        def scan(path: str) -> Scan | None:
            text = merged_text(path) if holds_links(path) else None
            return scan_bytes(to_bytes(text), path, LintContext(dialect)) if text else None

        self._side, self._other = side, other_side(side)
        self._snapshots: Sides[Snapshot] = files[0].snapshots
        self._indexes = Sides(*map(Scanner(dialect).index, self._snapshots))
        self._merged = LinkIndex(paths, dialect, scan)
        self._files: dict[int, Mapping[str | None, VaultFile]] = {
            one: {file.paths[one]: file for file in files} for one in (OURS, THEIRS)
        }
        self._added, self._lines = cache(self._added_links), cache(section_lines)

    def repaired(self, text: str, path: str, sources: Iterable[VaultFile]) -> str:
        """`text` is that of the merged file `path`, which holds text of the `sources`."""
        own = (file.paths[self._side] for file in sources)
        origins = ChainMap(*(self._added(path) for path in own if path))

        def retarget(link: WrittenLink) -> WrittenLink | None:
            origin = origins.get(link.destination)
            before = self._working(self._side, link, origin) if origin else None
            goal = self._follow(before.destination, link) if before else None
            return self._merged.spelled(link, path, goal, before) if before and goal else None

        try:
            found, (file,) = identify(path, text)
            return (
                found.retargeted(file, self._merged.dialect, retarget)
                if any(origins.maps)
                else text
            )
        except NotetreeError:
            return text

    def _added_links(self, path: str) -> dict[str, str]:
        """Each destination that the side added to one of its files, with that file's path."""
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
        """Where a link leads on one side, if its anchor is there too."""
        index = self._indexes[side]
        return None if index.lost(link, path) else index.before(link, path)

    def _follow(self, was: Destination, link: WrittenLink) -> Destination | None:
        """What stands in the merged vault for what the link's author saw."""
        file, merged = self._files[self._side][was.path], self._merged
        now = file.path
        if now not in merged.paths and file.paths.base in self._renames:
            now = self._merged_path(self._renames[file.paths.base or ""])
        anchor = merged.anchor_in(now, link) if now in merged.paths else None
        if anchor or not was.anchor:
            return Destination(now, anchor) if now in merged.paths else None
        return self._heading_now(file, link) if was.anchor.level else self._id_now(link, was.anchor)

    def _id_now(self, link: WrittenLink, was: Anchor) -> Destination | None:
        """An id stays as it is wherever its block goes."""
        homes = [*map(self._merged_path, self._gained_ids.get(was.name, []))]
        anchor = self._merged.anchor_in(homes[0], link) if len(homes) == 1 else None
        return anchor and Destination(homes[0], anchor)

    def _heading_now(self, file: VaultFile, link: WrittenLink) -> Destination | None:
        note = self._changes.notes.old.get(file.paths.base or "")
        anchor = note and self._indexes.base.anchor_in(note.path, link)
        if not (note and anchor):
            return None
        sections = {line: section for section, line in self._lines(note).items()}
        if (before := sections.get(anchor.line)) is None or before not in self._successors:
            return None
        path, after = self._successors[before]
        line = self._lines(self._changes.pairs[path][1])[after]
        theirs, now = self._indexes[self._other].heading_on(path, line), self._merged_path(path)
        if not after.level:
            return Destination(now) if now in self._merged.paths else None
        alike = [
            one
            for one in self._merged.anchors(now)
            if theirs and (one.name, one.slug) == (theirs.name, theirs.slug)
        ]
        return Destination(now, alike[0]) if alike else None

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
    def _gained_ids(self) -> dict[str, list[str]]:
        """The notes in which the other side has each id that they lacked."""
        homes = defaultdict(list)
        for path, versions in self._changes.files.items():
            old, new = (
                {one.name for one in self._indexes[side].anchors(name) if not one.level}
                if name
                else set()
                for side, name in zip((BASE, self._other), versions, strict=True)
            )
            for name in new - old:
                homes[name].append(path)
        return homes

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

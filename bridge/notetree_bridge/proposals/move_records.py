"""Record what a proposal's move operations did, for use when it is approved.

A partial approval needs to know which move caused each link repair. And links that are written
after the proposal can only be repaired if it is known where folders and merged notes went.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from notetree.paths import moved_path
from notetree.vault.change import VaultChange
from notetree.vault.link_index import LinkIndex, link_key
from notetree.vault.link_repair import Redirects
from notetree.vault.names import with_folders
from notetree.vault.rearrange import MovedPlace, TextMove, spells_path
from notetree.vault.snapshot import Snapshot
from notetree_bridge.proposals.draft_files import DraftFile
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Contents, Neighbourhood
from notetree_bridge.store.records import FileEdit


class QueuedMove(NamedTuple):
    """A move in a proposal: it renames the file `old` to `new`, or moves text between them."""

    old: str
    new: str
    # The operation's position in the proposal, from 1.
    number: int
    # Plans the move of text. None for the rename of a file.
    plan: Callable[[Snapshot], TextMove] | None


def are_independent(batch: Sequence[QueuedMove], contents: Contents, near: Neighbourhood) -> bool:
    """Return whether no note of one move in `batch` links to a note of another move.

    A move renames a file or moves text between two notes, and its notes are its source and its
    target. `contents` has their bytes by path, and `near` extracts their names and links.
    """
    keys = [
        (move.number, near.keys(path, contents[path]))
        for move in batch
        for path in {move.old, move.new}
    ]
    owners = defaultdict[str, set[int]](set)
    for number, note_keys in keys:
        for name in note_keys.names:
            owners[name].add(number)
    return all(
        owners[key] <= {number} for number, note_keys in keys for key in note_keys.links - {""}
    )


def causes_of(
    change: VaultChange, batch: Sequence[QueuedMove], before: Contents, near: Neighbourhood
) -> dict[str, set[int]]:
    """Map each file that `change` touches, by new path, to the numbers of the moves behind it.

    `change` carries out a proposal's moves `batch`, with their link repairs. `before` has the
    files' earlier bytes, and `near` extracts their links. A reviewer may approve only some moves,
    and then gets only their repairs. A relative link between two files that both move counts for
    both moves, even if it is unchanged.
    """
    by_name, causes = defaultdict[str, set[int]](set), {move.new: {move.number} for move in batch}
    for old, new, number, _ in batch:
        for key in near.keys(old, before[old]).names | near.keys(new, before[old]).names:
            by_name[key].add(number)
    rewritten = {
        path: {move.number} for move in batch if move.plan for path in (move.old, move.new)
    }
    for path in (causes.keys() | change.files.keys()) - rewritten.keys():
        old, known_causes = change.old_path(path), causes.get(path, set())
        was = near.links(old, before[old])
        now = near.links(path, change.files[path].after) if path in change.files else was
        pairs = zip(was, now, strict=True)
        keys = {link_key(a) for a, b in pairs if a != b or (known_causes and spells_path(a))}
        # Repairing a link inside a heading renames that heading, and so changes links to it. Such a
        # change cannot be traced to one move, so it counts for all of them.
        causes[path] = known_causes.union(*(by_name[key] for key in keys)) or {
            move.number for move in batch
        }
    return causes | rewritten


def folder_move(index: VaultIndex, old: str, new: str, moved: Collection[str]) -> MovedPlace:
    """Return a function that maps a path to its new path after the folder `old` moves to `new`.

    Of the files that `index` has in that folder, only the `moved` ones go. The path is returned
    unchanged for a file that stays, a subfolder of which nothing moves, and a path that may not be
    read.
    """
    staying = with_folders(index.below(old)) - with_folders(moved)
    holds = index.vault.scope.holds
    return lambda path: moved_path(path, old, new) if holds(path) and path not in staying else path


def record_folder_move(file: DraftFile, old: str, new: str, place: MovedPlace) -> None:
    """Record in `file.redirects` that a proposal moves the file's folder `old` to `new`.

    The record lets links that are written later follow the move. Its key is the path that the
    folder had before the proposal. Earlier records of moved folders are updated with `place`, which
    maps a path to where this move puts it.
    """
    earlier = {was: now for was, now in file.redirects.items() if was.endswith("/")}
    file.redirects |= {was: place(now) for was, now in earlier.items()}
    for name in (old, *(moved_path(old, now, was[:-1]) for was, now in earlier.items())):
        if (file.old_path or "").startswith(f"{name}/"):
            file.redirects.setdefault(f"{name}/", new)


def record_text_move(
    files: Mapping[str, DraftFile], move: TextMove, before: LinkIndex, after: LinkIndex
) -> None:
    """Record, for each note that `move` merges into another, the heading that now holds its text.

    This goes into the `redirects` of the receiving note in `files`, so that links to the merged
    note can follow. A move can rename or move the heading of an earlier merge, so those entries are
    updated too. `before` and `after` index the headings before and after the move.
    """
    places = {files[path].old_path or path: goal for path, goal in move.merged.items()}
    line_now = {
        (line.path, line.number): (path, number)
        for path, lines in move.lines.items()
        for number, line in enumerate(lines, 1)
    }
    for path in move.lines:
        for old, heading in [*files[path].redirects.items()]:
            tops = [
                anchor.line
                for anchor in before.anchors(path)
                if anchor.level and anchor.name == heading
            ]
            goal = line_now.get((path, tops[0])) if len(tops) == 1 else move.merged.get(path)
            if goal and not old.endswith("/"):
                places[old] = goal
                del files[path].redirects[old]
    for old, (to, line) in places.items():
        names = (
            anchor.name for anchor in after.anchors(to) if anchor.level and anchor.line == line
        )
        files[to].redirects[old] = next(names, "")


def redirects_of(
    index: VaultIndex, edits: Sequence[FileEdit], disputed: Collection[str]
) -> Redirects:
    """Return where a proposal's `edits` move folders, merged notes and sections, for link repair.

    `disputed` has the numbers of the proposal's move operations in which a reviewer resolved a
    conflict. The sections of those moves are left out, since the resolution may have dropped them.
    """
    merged, folders = {}, defaultdict[tuple[str, str], list[str]](list)
    deleted = {edit.old_path for edit in edits if not edit.path}
    for edit in edits:
        for old, new in edit.redirects.items():
            if old.endswith("/"):
                folders[old[:-1], new].append(edit.old_path or "")
            elif edit.path and old in deleted:
                merged[old] = edit.path, new
    # A subfolder that moved by itself comes before the folder around it.
    places = [folder_move(index, *names, folders[names]) for names in sorted(folders, reverse=True)]
    return Redirects(
        merged,
        lambda path: next((p(path) for p in places if p(path) != path), path),
        _moved_headings(edits, disputed),
    )


def _moved_headings(edits: Sequence[FileEdit], disputed: Collection[str]) -> dict[str, set[str]]:
    """Map each note's path to the headings of the sections that a proposal may move in or out.

    A heading counts if the proposal's move operations, as recorded in `edits`, changed a section
    with that heading in two or more notes. The operations whose numbers are in `disputed` are
    ignored.
    """
    changed = [
        (
            edit,
            headings_at(
                place for move in edit.moves.keys() - disputed for place in edit.moves[move]
            ),
        )
        for edit in edits
        if not edit.is_repair
    ]
    counts = Counter(heading for _, headings in changed for heading in headings)
    return {
        path: {heading for heading in headings if counts[heading] > 1}
        for edit, headings in changed
        for path in filter(None, (edit.old_path, edit.path))
    }


def headings_at(places: Iterable[list[str] | str]) -> set[str]:
    """Return the last heading of each heading path in `places`.

    A place is a list of headings, or a frontmatter key as a string. Keys and empty lists are
    skipped.
    """
    return {place[-1] for place in places if place and not isinstance(place, str)}

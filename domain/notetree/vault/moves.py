"""Find the notes between which a side moved text, and merge those together.

    base: Monday: - [ ] Call Ann      ours: Tuesday: - [ ] Call Ann      theirs: Monday: - [x] …
    -> Tuesday: - [x] Call Ann

Notes are merged one by one wherever that is right: when the other side left the moved text alone,
and neither note is in conflict.
"""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from notetree.errors import InputError
from notetree.limits import check_merge_work
from notetree.markdown.conventions import gist
from notetree.markdown.embedded import runs_code
from notetree.markdown.model import Note
from notetree.markdown.parse import is_note_path, parse_note
from notetree.markdown.tree import TextNode
from notetree.merge.envelope import without_envelope
from notetree.merge.inventory import worded_lines
from notetree.merge.lines import small_conflict
from notetree.merge.note import MergeDraft, mark
from notetree.merge.options import MergeOptions
from notetree.merge.periods import period_of
from notetree.merge.together import forest_of, frame_of, merge_together
from notetree.text.encoding import decode_note
from notetree.text.words import words
from notetree.threeway import Reason, Resolution, Rule, Sides, is_trivial_merge
from notetree.tree.match import match_trees
from notetree.tree.match_blocks import match_blocks
from notetree.tree.moves import moved_nodes
from notetree.tree.node import BASE, SIDES, Matching, Tree, other_side, walk
from notetree.vault.correspondence import PathPair, find_migrations
from notetree.vault.files import FileOutcome, VaultFile, note_outcome
from notetree.vault.snapshot import Snapshot, text_at
from notetree.vault.successors import Successors


class _Note(NamedTuple):
    file: VaultFile
    data: Sides[bytes]
    versions: Sides[Note]


class _Move(NamedTuple):
    """A node of the base that one side put into another note, with what is below it."""

    side: int
    node: TextNode
    source: int
    target: int


def merge_moves(
    files: Sequence[VaultFile], conflicted: Container[str], options: MergeOptions
) -> Iterator[dict[str, FileOutcome]]:
    """The outcomes of each group of notes that passed text among them.

    `files` are the changed notes, and `conflicted` those that do not merge by themselves.
    """
    shared = [
        file for file in files if file.paths.base and file.versions.base not in file.versions[1:]
    ]
    if len(files) < 2:
        return
    has_conflict = any(file.path in conflicted for file in files)
    # Matching only the notes that both sides changed is cheap, and mostly shows that there is
    # nothing to follow.
    if not (has_conflict or _Forests(_read(shared)).may_be_contested()):
        return
    notes = _read(files)
    forests = _Forests(notes)

    def matters(move: _Move) -> bool:
        ends = (notes[k].file.path for k in (move.source, move.target))
        return forests.is_contested(move.side, move.node) or any(p in conflicted for p in ends)

    # If only some of the moves out of a deleted note were followed, a conflict over one of them
    # could bring back all of the note, and with it the text that the other moves took away.
    found = [*forests.moves()]
    emptied = {
        (move.side, move.source)
        for move in found
        if not notes[move.source].file.paths[move.side] and matters(move)
    }
    moves = [move for move in found if (move.side, move.source) in emptied or matters(move)]
    snapshots = files[0].snapshots
    successors = {side: Successors(snapshots.base, snapshots[side]) for side in SIDES}
    doubted = {move for move in moves if forests.is_unproven(move, successors[move.side])}
    for move in doubted.union(_of_common_text(moves, notes, snapshots.base)):
        forests.forget(move)
        moves.remove(move)
    for members in _linked(moves):
        inside = (move for move in moves if move.source in members)
        is_contested = any(forests.is_contested(move.side, move.node) for move in inside)
        group = [notes[k] for k in members]
        ours, theirs = forests.restricted(members)
        versions = [note.versions for note in group]
        renamed = {k for k, note in enumerate(group) if note.file.is_renamed_and_deleted}
        merged = merge_together(versions, ours, theirs, options.field_rules, renamed)
        if merged:
            drafts = [MergeDraft([Resolution(Rule.FOLLOWED_MOVE), *pieces]) for pieces in merged]
        elif is_contested:
            drafts = [_as_one_conflict(note) for note in group]
        else:
            continue
        yield {n.file.path: _outcome(n, d, options) for n, d in zip(group, drafts, strict=True)}


def _as_one_conflict(note: _Note) -> MergeDraft:
    """Taking one side in all notes of a group gives that side's notes, so nothing is doubled."""
    texts = Sides(*(version.text for version in note.versions))
    is_same = texts.ours == texts.theirs
    return MergeDraft([texts.ours] if is_same else small_conflict(texts, Reason.FAILED_CHECK))


def _read(files: Sequence[VaultFile]) -> list[_Note]:
    notes = []
    # A note with code is merged by itself, since its text may not work in another note.
    for file in (one for one in files if not runs_code(one.path)):
        try:
            versions = file.read()
            texts = [without_envelope(decode_note(data)) for data in versions]
            check_merge_work(max(texts, key=len))
            # Two notes that only got one name must not become one by a move into either.
            if not (texts[BASE].strip() or is_trivial_merge(*texts) or period_of(file.path)):
                continue
            notes.append(_Note(file, versions, Sides(*map(parse_note, texts))))
        except InputError:
            continue
    return notes


def _outcome(note: _Note, draft: MergeDraft, options: MergeOptions) -> FileOutcome:
    result = mark(draft, Sides(*map(decode_note, note.data)), options)
    return note_outcome(note.file, note.data, result, options)


class _Forests:
    """The three versions of some notes, each as one tree, and each side matched with the base."""

    def __init__(self, notes: Sequence[_Note]) -> None:
        self._notes = notes
        self._frames = Sides(*([_frame(note, side) for note in notes] for side in range(3)))
        # For each node of any version, the position of its note among `notes`.
        self._home: dict[TextNode, int] = {}
        for frames in self._frames:
            for k, top in enumerate(frames):
                self._home.update(dict.fromkeys(walk(top), k))
        self._base = forest_of(self._frames.base)
        self._matchings = {side: self._match(side) for side in SIDES}

    def _match(self, side: int) -> Matching[TextNode]:
        sections, files = {}, {}
        for k, (file, _, versions) in enumerate(self._notes):
            name = str(k)
            sections[name] = match_trees(versions.base.root, versions[side].root)
            files[name] = PathPair(*(file.paths[one] and name for one in (BASE, side)))
        pairs = [pair for matching in sections.values() for pair in matching.new_of.items()]
        arrivals = find_migrations(sections, files).arrived.items()
        # Where a section became a whole note, or the other way round, its blocks move one by one.
        pairs += [(was.section, now) for now, was in arrivals if now.level and was.section.level]
        nodes = {node.raw: node for node in self._home if node.raw}
        known = [*zip(self._frames.base, self._frames[side], strict=True)]
        known += [(nodes[was], nodes[now]) for was, now in pairs if now in nodes]
        matching = match_blocks(self._base, forest_of(self._frames[side]), gist, known)
        # Text that went to two notes at once is not surely either of them.
        counts = Counter(node.heading for node in matching.new.nodes if node not in matching.old_of)
        matching.doubtful.update(
            now
            for was, now in self._crossing(matching)
            if counts[was.heading] and not was.is_section
        )
        return matching

    def _crossing(self, matching: Matching[TextNode]) -> Iterator[tuple[TextNode, TextNode]]:
        home = self._home
        return (
            (was, now) for was, now in matching.new_of.items() if home.get(was) != home.get(now)
        )

    def moves(self) -> Iterator[_Move]:
        for side, matching in self._matchings.items():
            for was, now in self._crossing(matching):
                if matching.new_of.get(matching.old.parent[was]) is not matching.new.parent[now]:
                    yield _Move(side, was, self._home[was], self._home[now])

    def may_be_contested(self) -> bool:
        """Whether text has left a note on one side, and the other side did something to it."""
        return any(
            self._has_left(side, node) and self.is_contested(side, node)
            for side, matching in self._matchings.items()
            for node in matching.old.nodes[1:]
            if node.text
        )

    def _has_left(self, side: int, node: TextNode) -> bool:
        """Or seems to have been edited, when a like text may just have taken its place."""
        now = self._matchings[side].new_of.get(node)
        return not now or self._home[now] != self._home[node] or now.heading != node.heading

    def is_contested(self, side: int, node: TextNode) -> bool:
        own, other = (self._matchings[one] for one in (side, other_side(side)))
        moved, kept = own.new_of.get(node), other.new_of.get(node)
        if kept is None:
            return True
        if self._home[kept] == self._home[node]:
            has_stayed = other.old_of.get(other.new.parent[kept]) is other.old.parent[node]
            return not has_stayed or kept in self._moved or _shape(kept) != _shape(node)
        # Two devices may each have rolled one task over to the same day.
        return moved is None or (
            (self._home[moved], own.new.parent[moved].heading, _shape(moved))
            != (self._home[kept], other.new.parent[kept].heading, _shape(kept))
        )

    @cached_property
    def _moved(self) -> set[TextNode]:
        return {node for matching in self._matchings.values() for node in moved_nodes(matching)}

    def is_unproven(self, move: _Move, successors: Successors) -> bool:
        """Say whether the text of a deleted note may only resemble that of another note."""
        source, target = (self._notes[k].file.paths for k in (move.source, move.target))
        if source[move.side]:
            return False
        before, after = map(_text, (move.node, self._matchings[move.side].new_of[move.node]))
        return not successors.has_moved(before, after, source.base or "", target[move.side] or "")

    def forget(self, move: _Move) -> None:
        """It counts as deleted in one note, and written anew in the other."""
        matching = self._matchings[move.side]
        for node in walk(move.node):
            if (now := matching.new_of.get(node)) and self._home[now] == move.target:
                del matching.new_of[node], matching.old_of[now]

    def restricted(self, members: Sequence[int]) -> Iterator[Matching[TextNode]]:
        """Our matching and theirs, of only some of the notes."""
        trees = [Tree(forest_of([frames[k] for k in members])) for frames in self._frames]
        for side, whole in self._matchings.items():
            matching = Matching(trees[BASE], trees[side])
            for node in matching.old.nodes[1:]:
                if (now := whole.new_of.get(node)) and now in matching.new.position:
                    matching.new_of[node], matching.old_of[now] = now, node
            matching.doubtful = whole.doubtful
            yield matching


def _frame(note: _Note, side: int) -> TextNode:
    """A note that is new counts as empty where it is not yet."""
    is_deleted = note.file.paths.base and not note.file.paths[side]
    return frame_of(None if is_deleted else note.versions[side])


def _text(top: TextNode) -> str:
    return "".join(node.source for node in walk(top))


def _shape(top: TextNode) -> list[tuple[list[str], int]]:
    return [(node.source.split(), len(node.children)) for node in walk(top)]


def _of_common_text(moves: list[_Move], notes: Sequence[_Note], base: Snapshot) -> list[_Move]:
    """Text that another note has too may have come from a template, and not have moved at all.

    A tick of today's "Water the plants" must not land on tomorrow's.
    """
    if not moves:
        return []
    pending = {move: _lines(_text(move.node)) for move in moves}
    telling = {
        move: max(" ".join(lines).split(), key=len, default="") for move, lines in pending.items()
    }
    common = []
    for path in filter(is_note_path, base.versions):
        text = text_at(base, path) or ""
        suspects = [
            move
            for move in pending
            if telling[move] in text and notes[move.source].file.paths.base != path
        ]
        lines = _lines(text) if suspects else set()
        for move in suspects:
            if pending[move] <= lines:
                common.append(move)
                del pending[move]
    return common


def _lines(text: str) -> set[str]:
    return {" ".join(words(gist(line))) for line in worded_lines(text)}


def _linked(moves: Sequence[_Move]) -> list[list[int]]:
    """The notes, in groups that no move connects."""
    groups: dict[int, frozenset[int]] = {}
    for _, _, source, target in moves:
        joined = groups.get(source, frozenset([source])) | groups.get(target, {target})
        groups |= dict.fromkeys(joined, joined)
    return sorted(map(sorted, set(groups.values())))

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
from notetree.tree.match_blocks import match_blocks
from notetree.tree.match_headings import match_trees
from notetree.tree.moves import moved_nodes
from notetree.tree.node import BASE, SIDES, Matching, Tree, other_side, walk
from notetree.vault.correspondence import PathPair, find_migrations
from notetree.vault.files import FileOutcome, VaultFile, note_outcome
from notetree.vault.snapshot import Snapshot, text_at
from notetree.vault.successors import Successors


class _Note(NamedTuple):
    """A changed note in a vault merge: its file, and its three versions as bytes and parsed."""

    file: VaultFile
    data: Sides[bytes]
    versions: Sides[Note]


class _Move(NamedTuple):
    """A section or block of the base that `side` moved, with its descendants, to another note.

    `source` and `target` are the positions of the two notes in the list that is being merged.
    """

    side: int
    node: TextNode
    source: int
    target: int


def merge_moves(
    files: Sequence[VaultFile], conflicted: Container[str], options: MergeOptions
) -> Iterator[dict[str, FileOutcome]]:
    """Merge together the notes between which a side moved text, so that edits follow that text.

    `files` are the changed notes. Yield the outcomes of each group of such notes, by path. A move
    is followed mainly if the other side touched its text, or one of its notes is in `conflicted`,
    the paths that have conflicts when merged alone. Text that may just come from a template is not
    followed.
    """
    if len(files) < 2:
        return
    changed_by_both = [
        file for file in files if file.paths.base and file.versions.base not in file.versions[1:]
    ]
    has_conflict = any(file.path in conflicted for file in files)
    # Matching only the notes that both sides changed is cheap, and mostly shows that there is
    # nothing to follow.
    if not (has_conflict or _Forests(_read(changed_by_both)).may_be_contested()):
        return
    notes = _read(files)
    forests = _Forests(notes)

    def matters(move: _Move) -> bool:
        """Return whether `move`, of text to another note by one side, affects the merge.

        It does if the other side edited, moved or deleted that text, or if either note has
        conflicts.
        """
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
    """Return a merge of `note` in which everything that differs between the sides is one conflict.

    If the sides are equal, there is no conflict. This is for notes between which text moved.
    Choosing one side in all of those notes gives exactly that side's notes, so no text is doubled.
    """
    texts = Sides(*(version.text for version in note.versions))
    is_same = texts.ours == texts.theirs
    return MergeDraft([texts.ours] if is_same else small_conflict(texts, Reason.FAILED_CHECK))


def _read(files: Sequence[VaultFile]) -> list[_Note]:
    """Read and parse the three versions of each of `files`, to look for text moved between them.

    Left out are notes that are unreadable, too large or run as code, and two different notes that
    the sides added under one name.
    """
    notes = []
    for file in files:
        # A note with code is merged by itself, since its text may not work in another note.
        if runs_code(file.path):
            continue
        try:
            versions = file.read()
            texts = [without_envelope(decode_note(data)) for data in versions]
            check_merge_work(max(texts, key=len))
            # Two unrelated notes with one name must not be joined just because text moved into one.
            if not (texts[BASE].strip() or is_trivial_merge(*texts) or period_of(file.path)):
                continue
            notes.append(_Note(file, versions, Sides(*map(parse_note, texts))))
        except InputError:
            continue
    return notes


def _outcome(note: _Note, draft: MergeDraft, options: MergeOptions) -> FileOutcome:
    """Return the final merge result for the file `note`, with markers around any conflicts.

    `draft` is the note's merged text and conflicts, before any markers are written.
    """
    result = mark(draft, Sides(*map(decode_note, note.data)), options)
    return note_outcome(note.file, note.data, result, options)


class _Forests:
    """Matches sections and blocks across several notes, to find text that moved between them.

    Each version of the notes is treated as one tree, and each side's is matched with the base's.
    """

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
        """Match the sections and blocks of the base with those on `side`, across all notes.

        So text that `side` moved to another note is paired with its original. A block that appears
        in two other notes at once is marked as a doubtful match.
        """
        sections, files = {}, {}
        for k, (file, _, versions) in enumerate(self._notes):
            name = str(k)
            sections[name] = match_trees(versions.base.root, versions[side].root)
            files[name] = PathPair(*(file.paths[version] and name for version in (BASE, side)))
        pairs = [pair for matching in sections.values() for pair in matching.new_of.items()]
        arrivals = find_migrations(sections, files).arrived.items()
        # Where a section became a whole note, or the other way round, its blocks move one by one.
        pairs += [(was.section, now) for now, was in arrivals if now.level and was.section.level]
        nodes = {node.raw: node for node in self._home if node.raw}
        known = [*zip(self._frames.base, self._frames[side], strict=True)]
        known += [(nodes[was], nodes[now]) for was, now in pairs if now in nodes]
        matching = match_blocks(self._base, forest_of(self._frames[side]), gist, known)
        # If text appears in two other notes at once, it is doubtful which of them it moved to.
        counts = Counter(node.heading for node in matching.new.nodes if node not in matching.old_of)
        matching.doubtful.update(
            now
            for was, now in self._crossing(matching)
            if counts[was.heading] and not was.is_section
        )
        return matching

    def _crossing(self, matching: Matching[TextNode]) -> Iterator[tuple[TextNode, TextNode]]:
        """Yield each pair of a base node and its match that are in different notes."""
        home = self._home
        return (
            (was, now) for was, now in matching.new_of.items() if home.get(was) != home.get(now)
        )

    def moves(self) -> Iterator[_Move]:
        """Yield each move of a section or block to another note, by either side.

        A node that only went along with its parent is not yielded separately.
        """
        for side, matching in self._matchings.items():
            for was, now in self._crossing(matching):
                if matching.new_of.get(matching.old.parent[was]) is not matching.new.parent[now]:
                    yield _Move(side, was, self._home[was], self._home[now])

    def may_be_contested(self) -> bool:
        """Return whether a side may have moved to another note text that the other side changed.

        This is a rough test. Any text that one side edited, deleted or took out of its note counts
        as possibly moved. The other side must have edited, moved or deleted the same text.
        """
        return any(
            self._has_left(side, node) and self.is_contested(side, node)
            for side, matching in self._matchings.items()
            for node in matching.old.nodes[1:]
            if node.text
        )

    def _has_left(self, side: int, node: TextNode) -> bool:
        """Return whether, on `side`, the base's `node` may no longer be in its note.

        That is so if the side deleted it, moved it to another note, or changed its text. A change
        counts because similar text may just have taken the node's place.
        """
        now = self._matchings[side].new_of.get(node)
        return not now or self._home[now] != self._home[node] or now.heading != node.heading

    def is_contested(self, side: int, node: TextNode) -> bool:
        """Return whether the side other than `side` edited, moved or deleted the base's `node`.

        It does not count if both sides moved the node to the same place in another note, with equal
        text.
        """
        own, other = (self._matchings[each] for each in (side, other_side(side)))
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
        """Return the sections and blocks that either side of a vault's merge moved or reordered.

        Descendants that only went along with a moved node are not included.
        """
        return {node for matching in self._matchings.values() for node in moved_nodes(matching)}

    def is_unproven(self, move: _Move, successors: Successors) -> bool:
        """Return whether an apparent `move` of text out of a deleted note may be a chance likeness.

        Return False if the source note still exists. Otherwise return True unless `successors`,
        which traces where a deleted note's text went, confirms the move. The two texts may only
        share a template.
        """
        source, target = (self._notes[k].file.paths for k in (move.source, move.target))
        if source[move.side]:
            return False
        before, after = map(_text, (move.node, self._matchings[move.side].new_of[move.node]))
        return not successors.has_moved(before, after, source.base or "", target[move.side] or "")

    def forget(self, move: _Move) -> None:
        """Stop treating `move`, of a section or block to another note, as a move.

        Its old and new nodes are unpaired, so the merge sees a deletion in one note and an
        insertion in the other.
        """
        matching = self._matchings[move.side]
        for node in walk(move.node):
            if (now := matching.new_of.get(node)) and self._home[now] == move.target:
                del matching.new_of[node], matching.old_of[now]

    def restricted(self, members: Sequence[int]) -> Iterator[Matching[TextNode]]:
        """Yield the node matchings of base to ours, then base to theirs, limited to some notes.

        `members` are the indexes of those notes in the list that is being merged.
        """
        trees = [Tree(forest_of([frames[k] for k in members])) for frames in self._frames]
        for side, whole in self._matchings.items():
            matching = Matching(trees[BASE], trees[side])
            for node in matching.old.nodes[1:]:
                if (now := whole.new_of.get(node)) and now in matching.new.position:
                    matching.new_of[node], matching.old_of[now] = now, node
            matching.doubtful = whole.doubtful
            yield matching


def _frame(note: _Note, side: int) -> TextNode:
    """Return the tree of the version `side` of `note`, under a node that represents the file.

    That node has no children if the side deleted the note. A version from before the note was
    created counts as an empty note.
    """
    is_deleted = note.file.paths.base and not note.file.paths[side]
    return frame_of(None if is_deleted else note.versions[side])


def _text(top: TextNode) -> str:
    """Return the source text of the node `top` and all its descendants."""
    return "".join(node.source for node in walk(top))


def _shape(top: TextNode) -> list[tuple[list[str], int]]:
    """Return (words, number of children) for each node of the subtree `top`, in order.

    Two subtrees that differ only in white space give equal results.
    """
    return [(node.source.split(), len(node.children)) for node in walk(top)]


def _of_common_text(moves: list[_Move], notes: Sequence[_Note], base: Snapshot) -> list[_Move]:
    """Return the `moves` of text between notes whose text is also in another note of `base`.

    Such text probably comes from a template, and may not have moved at all. If "Water the plants"
    is in every daily note, ticking off today's must not tick off tomorrow's.
    """
    if not moves:
        return []
    pending = {move: _lines(_text(move.node)) for move in moves}
    longest_word = {
        move: max(" ".join(lines).split(), key=len, default="") for move, lines in pending.items()
    }
    common = []
    for path in filter(is_note_path, base.versions):
        text = text_at(base, path) or ""
        suspects = [
            move
            for move in pending
            if longest_word[move] in text and notes[move.source].file.paths.base != path
        ]
        lines = _lines(text) if suspects else set()
        for move in suspects:
            if pending[move] <= lines:
                common.append(move)
                del pending[move]
    return common


def _lines(text: str) -> set[str]:
    """Return the lines of `text` reduced to their words, without list syntax, tags and dates."""
    return {" ".join(words(gist(line))) for line in worded_lines(text)}


def _linked(moves: Sequence[_Move]) -> list[list[int]]:
    """Group the notes between which `moves` carry text, directly or by way of other notes.

    Each group is a sorted list of the notes' indexes in the list that is being merged.
    """
    groups: dict[int, frozenset[int]] = {}
    for _, _, source, target in moves:
        joined = groups.get(source, frozenset([source])) | groups.get(target, {target})
        groups |= dict.fromkeys(joined, joined)
    return sorted(map(sorted, set(groups.values())))

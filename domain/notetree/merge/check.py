"""Check a result against its three inputs, knowing nothing of how it was made.

It uses no matching. Words and lines are counted, and a block is known by its exact text, if that
stands once in its note.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterator
from functools import cached_property
from operator import attrgetter

from notetree.markdown.conventions import (
    gist,
    without_list_syntax,
)
from notetree.markdown.model import BlockKind, Note
from notetree.markdown.parse import parse_note
from notetree.markdown.tree import PROSE, TextNode, tree_of
from notetree.merge.fences import breaks_data
from notetree.merge.frontmatter import has_misplaced_value
from notetree.merge.inventory import DISTINCT_WORDS, Inventory, block_name, worded_lines
from notetree.records.rules import Rules
from notetree.text.align import Hunk, hunks
from notetree.text.words import best_pairs, likeness, shingles, words
from notetree.threeway import Piece, Sides, changed, is_clean, is_trivial_merge, join_pieces
from notetree.tree.node import SIDE_AND_OTHER, SIDES, walk

# Likeness at which a new block is a vanished one, edited; and below which it surely is not.
_SAME_BLOCK, _UNRELATED = 0.6, 0.2


class MergeCheck:
    """The `trees` were made with the `unread` sections left whole. If the notes have folds,
    `unfolded` gives the whole text of a block."""

    def __init__(
        self,
        notes: Sides[Note],
        trees: Sides[TextNode],
        rules: Rules,
        unread: Container[str] = (),
        unfolded: Callable[[str], str] = str,
    ) -> None:
        self._unfolded = unfolded
        self._inputs, self._unread = Sides(*map(Inventory, notes, trees)), unread
        self._rules, self._excused = rules, set[str]()
        texts = Sides(*(without_list_syntax(note.text) for note in notes))
        ours, theirs = (Counter(words(text)) for text in texts[1:])
        ours_removed, ours_added = _word_edits(texts.base, texts.ours)
        theirs_removed, theirs_added = _word_edits(texts.base, texts.theirs)
        # The result is each side, less at most what the other removed, plus at most what it added.
        self._least = (ours - theirs_removed) | (theirs - ours_removed)
        self._most = (ours + theirs_added) & (theirs + ours_added)

    def excuse(self, superseded: str) -> None:
        """Allow for text that a rule dropped, such as the earlier of two stamps."""
        self._excused.update(words(superseded))

    def fault(self, pieces: list[Piece]) -> str | None:
        """What is wrong with a result, if anything is."""
        ours, theirs = (join_pieces(pieces, side) for side in SIDES)
        faults = self._of_clean(ours) if is_clean(pieces) else self._of_conflicted(ours, theirs)
        return next(faults, None)

    def _read(self, text: str) -> Inventory:
        note = parse_note(text)
        return Inventory(note, tree_of(note.root, self._unread))

    def _of_clean(self, text: str) -> Iterator[str]:
        merged, (_, ours, theirs) = self._read(text), self._inputs
        counts = Counter(words(without_list_syntax(text)))
        if (self._least - counts).keys() - self._excused:
            yield "it would lose words"
        if self._doubles(merged):
            yield "text would stand twice"
        if merged.doubles_a_key_of(ours, theirs):
            yield "two entries would have one key"
        if self._breaks_a_run(merged):
            yield "what one side inserted would be broken up"
        if self._revives(merged):
            yield "deleted text would be back"
        if (counts - self._most).keys() - self._excused:
            yield "it would hold words that neither side put there"
        frontmatters = Sides(*(one.note.frontmatter for one in self._inputs))
        if has_misplaced_value(frontmatters, merged.note.frontmatter, self._rules):
            yield "its frontmatter would be invalid, or have a value where neither side put it"
        if self._breaks_a_block(merged):
            yield "a block would run into its neighbour, or turn into another kind"
        if self._misplaces(merged):
            yield "a block or an attribute would get a parent that neither side chose"
        if any(self._has_wrong_state(name, merged) for name in merged.unique):
            yield "a task would get a state that neither side chose"
        ticked = (
            merged.tasks(finished=True) - ours.tasks(finished=True) - theirs.tasks(finished=True)
        )
        if ticked and ticked & (ours.tasks(finished=False) ^ theirs.tasks(finished=False)):
            yield "a task that nobody finished would be ticked"
        if self._breaks_data(merged):
            yield "the data in a fence would no longer parse, or be valid"
        yield from self._of_edited_blocks(merged)

    def _of_conflicted(self, *resolved: str) -> Iterator[str]:
        """Conflicts are whole: taking one side in all of them loses and doubles nothing."""
        counts = Counter(words(without_list_syntax("\n".join(resolved))))
        if (self._least - counts).keys() - self._excused:
            yield "it would lose words"
        base, ours, theirs = (one.lines for one in self._inputs)
        kept = (ours & theirs) & (ours + theirs - base)
        passages = Counter({line: 2 for line in kept if line.count(" ") >= DISTINCT_WORDS})
        for text in resolved:
            taken = self._read(text)
            lost = kept - taken.lines
            # One side's layout may have given a kept line's words other breaks.
            if lost and Counter(words("\n".join(kept.elements()))) - Counter(words(text)):
                yield "choosing a side would lose text"
            # A changelog's entry that is kept out of a release repeats the headings above it.
            if self._doubles(taken, but_headings=True) or _is_repeated(
                taken.lines & passages, ours, theirs
            ):
                yield "choosing a side would double text"
            yield from self._of_blocks_edited_once(taken)
            if self._breaks_data(taken):
                yield "choosing a side would leave data in a fence that does not parse"
            if taken.note.frontmatter.error and not self._has_invalid_side:
                yield "choosing a side would leave its frontmatter invalid"

    def _of_blocks_edited_once(self, taken: Inventory) -> Iterator[str]:
        """Of a block that one side kept and the other edited, just one version must be there."""
        for was, now in self._edited_once:
            if taken.counts[was] and taken.counts[now]:
                yield "choosing a side would double edited text"
            if not (taken.counts[was] or taken.counts[now]):
                yield "choosing a side would lose edited text"

    @cached_property
    def _edited_once(self) -> list[tuple[str, str]]:
        base, found = self._inputs.base, []
        for side, other in ((self._inputs[k] for k in pair) for pair in SIDE_AND_OTHER):
            old = {
                name: shingles(gist(one.node.body))
                for name, one in base.unique.items()
                if one.node
                and one.node.kind in PROSE
                and name in other.unique
                and not side.counts[name]
            }
            names = list(old)
            successors, _ = _successors([*old.values()], side, base)
            found += [(names[k], now) for k, now in successors.items() if not other.counts[now]]
        return found

    @cached_property
    def _has_invalid_side(self) -> bool:
        return any(one.note.frontmatter.error for one in self._inputs[1:])

    def _doubles(self, merged: Inventory, *, but_headings: bool = False) -> bool:
        """Say whether something stands more often than on either side, or went to two places."""
        base, ours, theirs = self._inputs
        headings = [node for node in walk(merged.root) if node.is_section and but_headings]
        lines = merged.lines - Counter(node.text.strip() for node in headings)
        counts = merged.counts - Counter(map(block_name, headings))
        repeated = ((name, count) for name, count in merged.once.items() if count > 1)
        return (
            any(
                count > max(ours.once[name], theirs.once[name], _added_up(name, self._inputs))
                for name, count in repeated
            )
            or _is_repeated(lines, base.lines, ours.lines, theirs.lines)
            or _is_repeated(merged.sentences, base.sentences, ours.sentences, theirs.sentences)
            or _is_repeated(counts, base.counts, ours.counts, theirs.counts)
        )

    def _breaks_a_run(self, merged: Inventory) -> bool:
        """Say whether lines that a side inserted in one piece no longer stand in one piece."""
        base = self._inputs.base
        if not base.outline:
            return False
        text = "\n".join(["", *(line for line, _ in merged.outline), ""])
        return any(
            "\n".join(["", *run, ""]) not in text and all(f"\n{line}\n" in text for line in run)
            for side, other in SIDE_AND_OTHER
            for run in _inserted_runs(base, self._inputs[side], self._inputs[other])
        )

    def _revives(self, merged: Inventory) -> bool:
        """Whether a line of the body or a sentence is there, though one side removed it."""
        fields = worded_lines(self._inputs.base.note.frontmatter.text)
        for counts_of in (attrgetter("lines"), attrgetter("sentences")):
            base, ours, theirs = map(counts_of, self._inputs)
            for text in counts_of(merged).keys() & base.keys():
                # A side that added a copy wants the text, whatever the other side deleted.
                if min(ours[text], theirs[text]) or max(ours[text], theirs[text]) > base[text]:
                    continue
                if not (text in fields or self._excused.issuperset(words(text))):
                    return True
        return False

    def _breaks_a_block(self, merged: Inventory) -> bool:
        """Whether a block is gone though both sides have it, or its line is no block any more."""
        base, ours, theirs = self._inputs
        for name, (_, _, node) in (ours.unique | theirs.unique).items():
            if node and node.kind is not BlockKind.BLANK and name not in merged.counts:
                is_kept = ours.counts[name] and theirs.counts[name] and base.counts[name] <= 1
                is_kept = is_kept and not self._excused.issuperset(words(node.body or node.heading))
                line = without_list_syntax(node.text).strip(" \t\n>")
                # An item that is indented too far for its parent reads as code or as more text.
                is_new_item = node.is_item and sum(one.lines[line] for one in self._inputs) == 1
                # A row of the base is none any more if a side removed the table above it.
                is_new_row = node.is_row and name not in base.counts
                if is_kept or ((is_new_row or is_new_item) and line in merged.lines):
                    return True
        return False

    def _misplaces(self, merged: Inventory) -> bool:
        """Whether a block or an attribute has a parent that no side gave it."""
        base, ours, theirs = self._inputs
        new_homes = [_new_homes(side, base, merged) for side in (theirs, ours)]
        for name, (parent, _, _) in merged.unique.items():
            was, *versions = (one.unique.get(name) for one in self._inputs)
            chosen = {version.parent for version in versions if version}
            if not chosen or any(one.counts[name] > 1 for one in self._inputs):
                continue
            if was and all(versions):
                chosen = chosen - {was.parent} or chosen
            elif not was and not all(versions):
                # It may be one side's rewording of a block, which followed the other side's move.
                chosen |= new_homes[0] if versions[0] else new_homes[1]
            is_reworded = parent not in base.counts and not chosen <= merged.counts.keys()
            if not (parent in chosen or is_reworded or self._is_title(parent)):
                return True
        return False

    def _is_title(self, name: str) -> bool:
        """Whether it is a heading that a side put above the whole note."""
        tops = (one.note.sections for one in self._inputs[1:])
        is_top = any(len(top) == 1 and f"section {top[0].heading}" == name for top in tops)
        return is_top and name not in self._inputs.base.counts

    def _has_wrong_state(self, name: str, merged: Inventory) -> bool:
        versions = [one.unique.get(name) for one in self._inputs]
        states = [version.state for version in versions if version]
        return len(states) == 3 and not (
            is_trivial_merge(*states) and merged.unique[name].state == changed(*states)
        )

    def _breaks_data(self, merged: Inventory) -> bool:
        """Say whether a fence that neither side wrote as it is has data which does not parse."""
        sides = self._inputs[1:]
        names = (n for n in merged.counts if n.startswith(BlockKind.CODE))
        if all(any(name in side.counts for side in sides) for name in names):
            return False
        return breaks_data(*(self._unfolded(one.note.text) for one in (merged, *sides)))

    def _of_edited_blocks(self, merged: Inventory) -> Iterator[str]:
        """Follow the blocks that neither side kept as they were, by their likeness to new ones."""
        base, ours, theirs = self._inputs
        gone = [
            shingles(gist(one.node.body))
            for name, one in base.unique.items()
            if one.node
            and one.node.kind in PROSE
            and not (ours.counts[name] or theirs.counts[name])
        ]
        (in_ours, near_ours), (in_theirs, near_theirs) = (
            _successors(gone, side, base) for side in (ours, theirs)
        )
        for found, near, other in ((in_ours, near_theirs, theirs), (in_theirs, near_ours, ours)):
            for k, name in found.items():
                if merged.counts[name] and k not in near and not other.counts[name]:
                    yield "text that one side deleted would be back, edited"
        for k in in_ours.keys() & in_theirs.keys():
            one, another = in_ours[k], in_theirs[k]
            are_apart = not (theirs.counts[one] or ours.counts[another])
            if are_apart and merged.counts[one] and merged.counts[another]:
                yield "two versions of one passage would stand in it"


def _inserted_runs(base: Inventory, side: Inventory, other: Inventory) -> Iterator[list[str]]:
    """Yield each run of lines that a side inserted between two old ones, if it has several.

    A run ends where its parent does, and at a line that was moved or that both sides added.
    """
    old, own, others = (Counter(line for line, _ in one.outline) for one in (base, side, other))
    for hunk in hunks(*([line for line, _ in one.outline] for one in (base, side))):
        if hunk.old_start < hunk.old_end:
            continue
        runs: list[list[tuple[str, int]]] = [[]]
        for line, level in side.outline[hunk.new_start : hunk.new_end]:
            is_foreign = own[line] <= old[line] or (others[line] and not old[line])
            if is_foreign or (runs[-1] and level < runs[-1][0][1]):
                runs.append([])
            # Old lines at either end could as well belong to the text beside the run.
            if not is_foreign and (runs[-1] or not old[line]):
                runs[-1].append((line, level))
        for run in runs:
            while run and old[run[-1][0]]:
                run.pop()
            if len(run) > 1:
                yield [line for line, _ in run]


def _new_homes(side: Inventory, base: Inventory, merged: Inventory) -> set[str]:
    """The parents that a side gave to blocks which the result does not have as they were."""
    return {
        now.parent
        for name, now in side.unique.items()
        if name not in merged.counts and (was := base.unique.get(name)) and was.parent != now.parent
    }


def _is_repeated(merged: Counter[str], *inputs: Counter[str]) -> bool:
    """Whether the result repeats what each of the inputs has once."""
    repeated = (name for name, count in merged.items() if count > 1)
    return any(all(one[name] == 1 for one in inputs) for name in repeated)


def _added_up(name: object, inputs: Sides[Inventory]) -> int:
    """Return how many copies of an already repeated text the result may hold, or else 0."""
    base, ours, theirs = (one.once[name] for one in inputs)
    return ours + theirs - base if base > 1 or (base and min(ours, theirs) > 1) else 0


def _word_edits(base: str, side: str) -> tuple[Counter[str], Counter[str]]:
    """The words that a side removed, and those that it added."""
    removed: Counter[str] = Counter()
    added: Counter[str] = Counter()
    old_lines, new_lines = base.split("\n"), side.split("\n")
    for i, i_end, j, j_end in hunks(old_lines, new_lines):
        old, new = words("\n".join(old_lines[i:i_end])), words("\n".join(new_lines[j:j_end]))
        # Lines that share only a few words, such as "the", were replaced and not edited.
        is_edit = 2 * (Counter(old) & Counter(new)).total() > min(len(old), len(new))
        edits = hunks(old, new) if is_edit else [Hunk(0, len(old), 0, len(new))]
        for k, k_end, m, m_end in edits:
            removed.update(old[k:k_end])
            added.update(new[m:m_end])
    return removed, added


def _successors(
    gone: list[frozenset[str]], side: Inventory, base: Inventory
) -> tuple[dict[int, str], set[int]]:
    """What each vanished block became; and which of them may have become anything at all."""
    added = {n: one.node for n, one in side.unique.items() if one.node and not base.counts[n]}
    names = list(added)
    new = [shingles(gist(node.body)) for node in added.values()] if gone else []
    pairs = best_pairs(gone, new, lambda i, j: likeness(gone[i], new[j]))
    anywhere = frozenset().union(*new)
    return (
        {i: names[j] for i, j in pairs if likeness(gone[i], new[j]) >= _SAME_BLOCK},
        {i for i, own in enumerate(gone) if len(own & anywhere) > _UNRELATED * len(own)},
    )

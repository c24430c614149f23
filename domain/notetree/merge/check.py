"""Check a merge's result against its three inputs, independently of how the result was made.

The check does not use the matcher, so that it can catch the matcher's mistakes. It counts words and
lines, and recognises a block by its exact text if that text occurs once in its note.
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

# From a `likeness` of _SAME_BLOCK, a new block is an edit of a vanished block. A vanished block was
# surely deleted if the new blocks have no more than the fraction _UNRELATED of its shingles.
_SAME_BLOCK, _UNRELATED = 0.6, 0.2


class MergeCheck:
    """Checks a result of merging the three `notes` for lost, doubled, revived or misplaced text.

    `trees` are the notes' trees of blocks. For speed, the check can skip unchanged text: `unread`
    has the texts of the sections that were not split into blocks, and `unfolded` restores text that
    was replaced by placeholder lines.
    """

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
        # The result must have each side's words, minus at most what the other side removed, plus at
        # most what the other side added.
        self._least = (ours - theirs_removed) | (theirs - ours_removed)
        self._most = (ours + theirs_added) & (theirs + ours_added)

    def excuse(self, superseded: str) -> None:
        """Let the words of `superseded` be lost or repeated without failing the check.

        This is for text that a merge rule replaced on purpose, such as the earlier of two date
        stamps.
        """
        self._excused.update(words(superseded))

    def fault(self, pieces: list[Piece]) -> str | None:
        """Return a phrase for the first fault in a note's merge result, or None if it has none.

        An example is "it would lose words". `pieces` are the result's stretches of text and
        conflicts.
        """
        ours, theirs = (join_pieces(pieces, side) for side in SIDES)
        faults = (
            self._faults_of_clean(ours)
            if is_clean(pieces)
            else self._faults_of_conflicted(ours, theirs)
        )
        return next(faults, None)

    def _read(self, text: str) -> Inventory:
        """Parse the merge result `text`, and return counts of its blocks, lines and keys."""
        note = parse_note(text)
        return Inventory(note, tree_of(note.root, self._unread))

    def _faults_of_clean(self, text: str) -> Iterator[str]:
        """Yield a phrase for each way in which `text`, a conflict-free merge of a note, is wrong.

        Examples are "it would lose words" and "deleted text would be back".
        """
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
        frontmatters = Sides(*(version.note.frontmatter for version in self._inputs))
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
        yield from self._faults_of_double_edits(merged)

    def _faults_of_conflicted(self, *resolved: str) -> Iterator[str]:
        """Yield a description of each fault in a merge result that has conflicts.

        `resolved` are the texts that choosing ours, and choosing theirs, in every conflict gives.
        Neither may lose or double text, or leave data invalid.
        """
        counts = Counter(words(without_list_syntax("\n".join(resolved))))
        if (self._least - counts).keys() - self._excused:
            yield "it would lose words"
        base, ours, theirs = (version.lines for version in self._inputs)
        kept = (ours & theirs) & (ours + theirs - base)
        passages = Counter({line: 2 for line in kept if line.count(" ") >= DISTINCT_WORDS})
        for text in resolved:
            taken = self._read(text)
            lost = kept - taken.lines
            # One side may have rewrapped a kept line, so its words are counted as well.
            if lost and Counter(words("\n".join(kept.elements()))) - Counter(words(text)):
                yield "choosing a side would lose text"
            # A changelog's entry that is kept out of a release repeats the headings above it.
            if self._doubles(taken, but_headings=True) or _is_repeated(
                taken.lines & passages, ours, theirs
            ):
                yield "choosing a side would double text"
            yield from self._faults_of_single_edits(taken)
            if self._breaks_data(taken):
                yield "choosing a side would leave data in a fence that does not parse"
            if taken.note.frontmatter.error and not self._has_invalid_side:
                yield "choosing a side would leave its frontmatter invalid"

    def _faults_of_single_edits(self, taken: Inventory) -> Iterator[str]:
        """Yield a message for each block that only one side edited, and `taken` loses or doubles.

        `taken` is the merge result with the same side chosen in every conflict. It must have the
        block's old version or its new one, and not both.
        """
        for was, now in self._edited_once:
            if taken.counts[was] and taken.counts[now]:
                yield "choosing a side would double edited text"
            if not (taken.counts[was] or taken.counts[now]):
                yield "choosing a side would lose edited text"

    @cached_property
    def _edited_once(self) -> list[tuple[str, str]]:
        """Return (old, new) for each prose block that only one side of a merge edited.

        Each version is a string of the block's kind and text. Blocks that occur twice are left out.
        """
        base, found = self._inputs.base, []
        for side, other in ((self._inputs[k] for k in pair) for pair in SIDE_AND_OTHER):
            old = {
                name: shingles(gist(occurrence.node.body))
                for name, occurrence in base.unique.items()
                if occurrence.node
                and occurrence.node.kind in PROSE
                and name in other.unique
                and not side.counts[name]
            }
            names = list(old)
            successors, _ = _successors([*old.values()], side, base)
            found += [(names[k], now) for k, now in successors.items() if not other.counts[now]]
        return found

    @cached_property
    def _has_invalid_side(self) -> bool:
        """Return whether our note or their note already has invalid frontmatter."""
        return any(side.note.frontmatter.error for side in self._inputs[1:])

    def _doubles(self, merged: Inventory, *, but_headings: bool = False) -> bool:
        """Return whether the merge result `merged` repeats text that its inputs did not repeat.

        That is a block, line or sentence which base, ours and theirs each have once, or a key or
        block id that occurs more often than the sides explain. With `but_headings`, headings are
        ignored.
        """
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
        """Return whether a merge split up or reordered consecutive lines that one side inserted.

        An insertion is checked only if all its lines are in the result, `merged`.
        """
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
        """Return whether the result `merged` has a sentence or line that one side deleted entirely.

        Exempt are frontmatter, text of which the opposite side added a copy, and text that a merge
        rule replaced on purpose.
        """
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
        """Return whether the merge made a block run into its neighbour, or turn into another kind.

        That shows as a block that both sides have and `merged` lacks, or as a new item or row whose
        line is in `merged` but is no longer parsed as an item or row.
        """
        base, ours, theirs = self._inputs
        for name, (_, _, node) in (ours.unique | theirs.unique).items():
            if node and node.kind is not BlockKind.BLANK and name not in merged.counts:
                is_kept = ours.counts[name] and theirs.counts[name] and base.counts[name] <= 1
                is_kept = is_kept and not self._excused.issuperset(words(node.body or node.heading))
                line = without_list_syntax(node.text).strip(" \t\n>")
                # An item that is indented too far for its parent reads as code or as more text.
                is_new_item = (
                    node.is_item and sum(version.lines[line] for version in self._inputs) == 1
                )
                # Only new rows count, since an old row stops being a row if a side removed its
                # table's header.
                is_new_row = node.is_row and name not in base.counts
                if is_kept or ((is_new_row or is_new_item) and line in merged.lines):
                    return True
        return False

    def _misplaces(self, merged: Inventory) -> bool:
        """Return whether the merge result has a block under a parent that no side put it under.

        A parent is the enclosing section or block. If only one side moved the block, it must be
        under the new parent. A block's id and the like are checked too. Repeated blocks are exempt,
        and so are those whose parent may have been reworded or is a newly added title.
        """
        base, ours, theirs = self._inputs
        new_parents = [_new_parents(side, base, merged) for side in (theirs, ours)]
        for name, (parent, _, _) in merged.unique.items():
            was, *versions = (note.unique.get(name) for note in self._inputs)
            chosen = {version.parent for version in versions if version}
            if not chosen or any(note.counts[name] > 1 for note in self._inputs):
                continue
            if was and all(versions):
                chosen = chosen - {was.parent} or chosen
            elif not was and not all(versions):
                # The block may be one side's rewording of a block that the other side moved.
                chosen |= new_parents[0] if versions[0] else new_parents[1]
            is_reworded = parent not in base.counts and not chosen <= merged.counts.keys()
            if not (parent in chosen or is_reworded or self._is_title(parent)):
                return True
        return False

    def _is_title(self, name: str) -> bool:
        """Return whether `name` is a heading that one side added to enclose all its sections.

        `name` is a node's kind and text, such as "section Plan".
        """
        tops = (side.note.sections for side in self._inputs[1:])
        is_top = any(len(top) == 1 and f"section {top[0].heading}" == name for top in tops)
        return is_top and name not in self._inputs.base.counts

    def _has_wrong_state(self, name: str, merged: Inventory) -> bool:
        """Return whether a merge gave the task `name` (its kind and text) a wrong checkbox.

        The checkbox in `merged` must be that of the side that changed it. If the sides changed it
        differently, any result is wrong. Return False unless each input has the task exactly once.
        """
        versions = [note.unique.get(name) for note in self._inputs]
        states = [version.state for version in versions if version]
        return len(states) == 3 and not (
            is_trivial_merge(*states) and merged.unique[name].state == changed(*states)
        )

    def _breaks_data(self, merged: Inventory) -> bool:
        """Return whether the merge made the JSON or YAML in a code block of `merged` invalid."""
        sides = self._inputs[1:]
        names = (n for n in merged.counts if n.startswith(BlockKind.CODE))
        if all(any(name in side.counts for side in sides) for name in names):
            return False
        return breaks_data(*(self._unfolded(version.note.text) for version in (merged, *sides)))

    def _faults_of_double_edits(self, merged: Inventory) -> Iterator[str]:
        """Yield the faults of `merged` in prose blocks that both sides edited or deleted.

        A fault is that one side's edit of a block is kept though the opposite side deleted the
        block, or that two different edits of it are both kept. Edits are recognised by similarity.
        """
        base, ours, theirs = self._inputs
        gone = [
            shingles(gist(occurrence.node.body))
            for name, occurrence in base.unique.items()
            if occurrence.node
            and occurrence.node.kind in PROSE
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
            our_edit, their_edit = in_ours[k], in_theirs[k]
            are_apart = not (theirs.counts[our_edit] or ours.counts[their_edit])
            if are_apart and merged.counts[our_edit] and merged.counts[their_edit]:
                yield "two versions of one passage would stand in it"


def _inserted_runs(base: Inventory, side: Inventory, other: Inventory) -> Iterator[list[str]]:
    """Yield each list of two or more consecutive lines that `side` inserted into `base`.

    A list ends where the enclosing section or block of its first line ends. It also ends at a line
    that was only moved, or that the `other` side added too.
    """
    old, in_side, in_other = (
        Counter(line for line, _ in version.outline) for version in (base, side, other)
    )
    for hunk in hunks(*([line for line, _ in version.outline] for version in (base, side))):
        if hunk.old_start < hunk.old_end:
            continue
        runs: list[list[tuple[str, int]]] = [[]]
        for line, level in side.outline[hunk.new_start : hunk.new_end]:
            is_foreign = in_side[line] <= old[line] or (in_other[line] and not old[line])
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


def _new_parents(side: Inventory, base: Inventory, merged: Inventory) -> set[str]:
    """Return the parents to which `side` moved blocks whose text is no longer in `merged`.

    `side` is ours or theirs in a merge, and the opposite side may have reworded those blocks. A
    parent is the enclosing section or block, as a string of its kind and text. Only blocks that
    occur once in both `base` and `side` count.
    """
    return {
        now.parent
        for name, now in side.unique.items()
        if name not in merged.counts and (was := base.unique.get(name)) and was.parent != now.parent
    }


def _is_repeated(merged: Counter[str], *inputs: Counter[str]) -> bool:
    """Return whether a text is counted more than once in `merged`, but once in each of `inputs`."""
    repeated = (name for name, count in merged.items() if count > 1)
    return any(all(counts[name] == 1 for counts in inputs) for name in repeated)


def _added_up(name: object, inputs: Sides[Inventory]) -> int:
    """Return how many times a merged note may have `name`, such as a key or a block id.

    Such a name is normally unique. If the note repeats it on purpose, return its count in ours plus
    theirs minus the base, and otherwise 0. It is on purpose if the base repeats it, or if the base
    has it and both sides repeat it.
    """
    base, ours, theirs = (version.once[name] for version in inputs)
    return ours + theirs - base if base > 1 or (base and min(ours, theirs) > 1) else 0


def _word_edits(base: str, side: str) -> tuple[Counter[str], Counter[str]]:
    """Count the words that `side` removed from `base`, and the words that it added.

    Where lines were replaced by quite different ones, all their words count, even shared ones.
    """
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
    """Find which new blocks of `side` are edited versions of blocks that it dropped from `base`.

    `gone` has, for each dropped block, the set of its words and word pairs. Return two things:
    - a map from an index in `gone` to the kind and text of that block's edited version
    - the indexes in `gone` of the sets of which over a fifth occurs in the new blocks
    """
    added = {n: found.node for n, found in side.unique.items() if found.node and not base.counts[n]}
    names = list(added)
    new = [shingles(gist(node.body)) for node in added.values()] if gone else []
    pairs = best_pairs(gone, new, lambda i, j: likeness(gone[i], new[j]))
    anywhere = frozenset().union(*new)
    return (
        {i: names[j] for i, j in pairs if likeness(gone[i], new[j]) >= _SAME_BLOCK},
        {
            i
            for i, old_words in enumerate(gone)
            if len(old_words & anywhere) > _UNRELATED * len(old_words)
        },
    )

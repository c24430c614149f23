"""Merge three versions of one block: by its parts, and then by its lines, cells or sentences.

The parts of a block are its indent, bullet, checkbox, words, date stamp and id. Two different
rewordings of one line, cell or sentence conflict, since blending them would give text that nobody
wrote.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations

from notetree.markdown.conventions import (
    HASHTAG,
    BlockParts,
    attribute_lines,
    attribute_of,
    gist,
    split_block,
)
from notetree.markdown.model import BlockKind
from notetree.markdown.sentences import is_wrapped, line_tree, sentence_tree
from notetree.markdown.tree import PROSE, VERBATIM, TextNode, cells, have_same_columns
from notetree.merge.additions import pair_additions
from notetree.merge.decide import NodeMerger, decide
from notetree.merge.fences import breaks_data
from notetree.merge.lines import conflict_in_lines, merge_lines, small_conflict
from notetree.merge.node_roles import is_filled_in_by
from notetree.merge.wording import (
    differ_only_in_layout,
    finishes_another_row,
    finishes_another_task,
    is_other_block,
    merge_layout_and_words,
    merge_links_and_words,
    task_words,
)
from notetree.merge.write import Run, TextDecision, join_decisions, texts_of
from notetree.records.inline import merge_hashtags, merge_inline_field
from notetree.records.rules import Rules
from notetree.text.lines import split_lines
from notetree.threeway import (
    Conflict,
    Piece,
    Reason,
    Resolution,
    Rule,
    Sides,
    T,
    changed,
    is_clean,
    is_trivial_merge,
    join_pieces,
    merged_order,
    trivial_merge_pieces,
)
from notetree.tree.arrange import arrange
from notetree.tree.match_blocks import match_blocks
from notetree.tree.moves import moved_nodes
from notetree.tree.node import SIDES, walk

# Merges three texts in smaller units, such as sentences. It returns None if it cannot.
_Finer = Callable[[Sides[str]], list[Piece] | None]

# The states of a task that nobody has started. If both sides added a task, any other state wins.
_UNSTARTED = ("", "[ ]", "TODO", "LATER")


class BlockMerger:
    """Three-way merges the text of a note's blocks and headings, once their versions are paired.

    `has_base` is False if the base is empty, as when both sides created the note.
    """

    def __init__(self, rules: Rules, *, has_base: bool) -> None:
        self._has_base = has_base
        # Text that a rule allowed to be dropped, such as the earlier of two stamps.
        self.superseded: list[str] = []
        self._sentences = _SentenceMerger(rules, self.superseded)

    def merge_node(self, base: TextNode | None, ours: TextNode, theirs: TextNode) -> list[Piece]:
        """Three-way merge one block or heading, and return the merged text and any conflicts.

        The metadata lines above it, such as `key:: value`, are merged too. `base` is None if both
        sides added the node.
        """
        above = Sides(base.above if base else "", ours.above, theirs.above)
        lead = _merge_attributes(above) if any(above) else []
        return lead + self._merge_text(base, ours, theirs)

    def merge_stretch(self, runs: Sides[Run]) -> list[Piece]:
        """Three-way merge some consecutive blocks, and return the merged text and any conflicts.

        `runs` has the blocks of the base, ours and theirs. If each has a single prose block, the
        merge is by sentences, and otherwise by lines. It is a conflict if one side only ticked or
        annotated that single block, and the other replaced its words.
        """
        kinds = {node.kind for run in runs for node in run}
        is_one_block = kinds.issubset(PROSE) and all(len(run) == 1 for run in runs)
        if is_one_block and _annotates_a_replaced_block(*(run[0] for run in runs)):
            return small_conflict(texts_of(runs), Reason.DELETED_AND_CHANGED)
        finer = self._merge_prose if is_one_block else merge_lines
        return _merge_by_rules(texts_of(runs), finer, verbatim=not kinds.isdisjoint(VERBATIM))

    def stands_alone(self, node: TextNode) -> bool:
        """Return True, since any block can go next to a block that the other side inserted."""
        return True

    def _merge_text(self, base: TextNode | None, ours: TextNode, theirs: TextNode) -> list[Piece]:
        """Three-way merge one block's own text, and return the merged text and any conflicts.

        Table rows are merged by cells, prose by sentences, and code and other blocks by lines.
        `base` is None if both sides added the block. An annotation line, such as `^id`, conflicts
        if the sides changed it differently, and so does JSON or YAML in a fence that the merge
        would make invalid.
        """
        texts = Sides(base.text if base else "", ours.text, theirs.text)
        if is_trivial_merge(*texts):
            return trivial_merge_pieces(texts)
        if not base and (filled := _filled_in(ours, theirs, self.superseded)):
            return filled
        if base and _annotates_a_replaced_block(base, ours, theirs):
            return small_conflict(texts, Reason.DELETED_AND_CHANGED)
        kinds = {node.kind for node in (base, ours, theirs) if node}
        if ours.attribute:
            return small_conflict(texts)
        if kinds == {BlockKind.TABLE}:
            columns = [node.columns for node in (base or ours, ours, theirs)]
            if all(have_same_columns(columns[0], side) for side in columns[1:]):
                return _merge_rows(
                    texts, may_fill=bool(base) or not (self._has_base and ours.is_row)
                )
        elif kinds.issubset(PROSE):
            return self._merge_prose(texts)
        elif len(kinds) == 1 and ours.kind in VERBATIM:
            by_lines = partial(_merge_code, ours.kind)
            pieces = _merge_by_rules(texts, by_lines if base else None, verbatim=True)
            is_broken = any(breaks_data(join_pieces(pieces, side), *texts[1:]) for side in SIDES)
            return small_conflict(texts, Reason.BROKEN_RULE) if is_broken else pieces
        return _merge_by_rules(
            texts, merge_lines if base else None, verbatim=not kinds.isdisjoint(VERBATIM)
        )

    def _merge_prose(self, texts: Sides[str]) -> list[Piece]:
        """Three-way merge a paragraph, a list item or a quote into text and any conflicts.

        The indent, bullet, checkbox, date stamp and block id are merged separately from the words.
        So one side can tick a task while the other side tags it.
        """
        versions = Sides(*map(split_block, texts))
        indents, markers, states, wordings, stamps, ids = (
            Sides(*part) for part in zip(*versions, strict=True)
        )
        if not texts.base:
            indent = max(indents)
            indents = Sides(indent, indent, indent)
            # `[x] Call Ann` does not tick `[ ] Call Ann again`.
            if task_words(versions.ours) == task_words(versions.theirs):
                unstarted = [state for state in states[1:] if state.strip() in _UNSTARTED]
                states = states._replace(base=min(unstarted, key=len, default=""))
        elif any(
            finishes_another_task(versions.base, *sides) for sides in permutations(versions[1:])
        ):
            side_texts = (
                versions[side]._replace(block_id=_merged_or_own(ids, side)).text for side in SIDES
            )
            return small_conflict(Sides(texts.base, *side_texts))
        do_margins_merge = is_trivial_merge(*indents) and is_trivial_merge(*markers)
        if not do_margins_merge or _strands_lines(versions):
            return small_conflict(texts)
        resolutions: list[Piece] = []
        if stamps.ours and stamps.theirs and not is_trivial_merge(*stamps):
            self.superseded += stamps
            later = max(stamps[1:], key=lambda stamp: stamp.strip()[1:])
            stamps = Sides(later, later, later)
            resolutions.append(Resolution(Rule.LATER_INSTANT))
        states = Sides(*(state and state.rstrip() + " " for state in states))
        # A date stamp belongs to the state that it was written with, so they are merged together.
        progress = Sides(*zip(states, stamps, strict=True))
        if states.ours == states.theirs:
            progress = progress._replace(base=(states.ours, stamps.base))
        words = _merge_by_rules(wordings, self._merge_sentences, verbatim=False)

        def resolved_for(side: int) -> str:
            """Return the merged block's text, taking the version of `side` in each conflict."""
            (state, stamp), block_id = _merged_or_own(progress, side), _merged_or_own(ids, side)
            indent, marker = changed(*indents), changed(*markers)
            return BlockParts(indent, marker, state, join_pieces(words, side), stamp, block_id).text

        ours, theirs = map(resolved_for, SIDES)
        if ours != theirs:
            return conflict_in_lines(Sides(texts.base, ours, theirs))
        resolutions += [piece for piece in words if isinstance(piece, Resolution)]
        return [*(resolutions or [Resolution(Rule.SEPARATE_PARTS)]), ours]

    def _merge_sentences(self, texts: Sides[str]) -> list[Piece] | None:
        """Merge three versions of a block's words sentence by sentence.

        If any sentence conflicts, the result is one conflict whose two sides both include the edits
        that did merge. Return None where that is not safe: if there is a conflict and a side also
        moved a sentence, and for some blocks that both sides added, such as hard-wrapped ones.
        """
        wrapped = any(map(is_wrapped, [texts.base] if texts.base else texts))
        if not texts.base and (wrapped or (self._has_base and _differ_in_words(texts))):
            return None
        cut = partial(sentence_tree, wrapped=wrapped, by_lines=not texts.base)
        roots = Sides(*map(cut, texts))
        decisions, has_moves = _merge_inside_block(roots, self._sentences)
        if all(is_clean(decision.pieces) for decision in decisions):
            return join_decisions(decisions, _last_nodes(roots))
        # A sentence that one side moved could appear twice, if a person chose the other side's edit
        # of it.
        if has_moves:
            return None
        ours, theirs = (
            join_pieces(join_decisions(_decided_for(side, decisions), _last_nodes(roots)))
            for side in SIDES
        )
        return [Conflict(Reason.BOTH_CHANGED, texts.base, ours, theirs)]


class _SentenceMerger:
    """Three-way merges the individual sentences and lines inside one block of prose.

    Text that is deliberately replaced, such as the old value of a `key:: value` field, is appended
    to the list `superseded`.
    """

    def __init__(self, rules: Rules, superseded: list[str]) -> None:
        self._rules, self._superseded = rules, superseded

    def merge_node(self, base: TextNode | None, ours: TextNode, theirs: TextNode) -> list[Piece]:
        """Three-way merge one sentence, and return the merged text or a conflict.

        `base` is None if both sides added it. Hashtags merge as a set, and a `key:: value` field by
        the vault's rule for that key. Any other sentence conflicts if both sides edited it
        differently. It does not if one side changed only layout or links, or added a template's
        placeholder that the other filled in.
        """
        texts = Sides(base.text if base else "", ours.text, theirs.text)
        if is_trivial_merge(*texts):
            return trivial_merge_pieces(texts)
        if not base and (filled := _filled_in(ours, theirs, self._superseded)):
            return filled
        lines = Sides(*(text and text + "\n" for text in texts))
        if (tags := merge_hashtags(lines)) is not None:
            found: tuple[str, Rule] | None = tags, Rule.SET_MERGE
        elif ours.attribute or theirs.attribute:
            found = merge_inline_field(lines, self._rules)
        else:
            return _merge_by_rules(texts, None, verbatim=False)
        if not found:
            return small_conflict(texts)
        self._superseded += texts
        return [Resolution(found[1]), found[0].removesuffix("\n")]

    def merge_stretch(self, runs: Sides[Run]) -> list[Piece]:
        """Three-way merge some consecutive sentences, and return the merged text and any conflict.

        `runs` has the sentences of the base, ours and theirs. Each side's are joined into one text.
        """
        return _merge_by_rules(texts_of(runs), None, verbatim=False)

    def stands_alone(self, node: TextNode) -> bool:
        """Return whether the sentence `node` has a line to itself.

        If so, a merge can keep it next to whatever the other side inserted at the same place.
        """
        return "\n" in node.gap_after and (
            "\n" in node.gap_before or node.previous is None or not node.previous.text
        )


class _CodeLineMerger:
    """Three-way merges the individual lines inside one code, math or HTML block."""

    def merge_node(self, base: TextNode | None, ours: TextNode, theirs: TextNode) -> list[Piece]:
        """Three-way merge one line of code into text or a conflict.

        If both sides edited it differently, they conflict, unless one changed only trailing space.
        """
        return _merge_by_rules(
            Sides(base.text if base else "", ours.text, theirs.text), None, verbatim=True
        )

    def merge_stretch(self, runs: Sides[Run]) -> list[Piece]:
        """Three-way merge some consecutive code lines, and return the merged text and any conflict.

        `runs` has the lines of the base, ours and theirs. Each side's are joined into one text.
        """
        return _merge_by_rules(texts_of(runs), None, verbatim=True)

    def stands_alone(self, node: TextNode) -> bool:
        """Return False: a line of code depends on its neighbours.

        So if both sides insert lines at one position, they conflict.
        """
        return False


def _annotates_a_replaced_block(base: TextNode, ours: TextNode, theirs: TextNode) -> bool:
    """Return whether one side only ticked or annotated a block, and the other replaced its words.

    The tick, id or attribute would then land on text that it was not meant for:

      base: Call the dentist      ours: Call the dentist ^a1      theirs: Call the plumber
    """
    return any(
        annotated.heading == base.heading
        and _without_layout(annotated) != _without_layout(base)
        and is_other_block(base, other)
        for annotated, other in ((ours, theirs), (theirs, ours))
    )


def _without_layout(node: TextNode) -> str:
    """Return a block's text without its bullet and without any white space.

    Its checkbox and its metadata, such as a `^block-id`, are kept.
    """
    return "".join(split_block(node.text)._replace(indent="", marker="").text.split())


def _strands_lines(versions: Sides[BlockParts]) -> bool:
    """Return whether one side added lines to a block that the other side bulleted or quoted.

    Removing the bullet or the quote sign counts too. The added lines would have the wrong indent.
    """
    base = versions.base
    return bool(base.words) and any(
        (bool(side.marker), ">" in side.indent) != (bool(base.marker), ">" in base.indent)
        and other.words.count("\n") > base.words.count("\n")
        for side, other in permutations(versions[1:])
    )


def _differ_in_words(texts: Sides[str]) -> bool:
    """Return whether our and their text differ, ignoring hashtags, spaces and metadata lines.

    Metadata lines are those such as `key:: value` and `^block-id`. A moved line break does count.
    """
    ours, theirs = (
        [
            re.sub(HASHTAG, "", line).split()
            for line, attribute in attribute_lines(text)
            if not attribute
        ]
        for text in texts[1:]
    )
    return [*filter(None, ours)] != [*filter(None, theirs)]


def _merged_or_own(versions: Sides[T], side: int) -> T:
    """Three-way merge `versions` as whole values, falling back on the value of `side`.

    The fallback is used if both sides changed the value, and differently.
    """
    return changed(*versions) if is_trivial_merge(*versions) else versions[side]


def _filled_in(ours: TextNode, theirs: TextNode, superseded: list[str]) -> list[Piece] | None:
    """Merge two added blocks if one is a template's placeholder and the other fills it in.

    Return a record of the rule used, and the filled-in text. The placeholder's text is appended to
    `superseded`. Return None for any other two blocks, or if the placeholder is a task whose
    progress, such as a tick, would be lost.
    """
    for blank, filled in ((ours, theirs), (theirs, ours)):
        if is_filled_in_by(blank, filled) and blank.state in (*_UNSTARTED, filled.state):
            superseded.append(blank.text)
            return [Resolution(Rule.FULLER_EDIT), filled.text]
    return None


def _merge_by_rules(texts: Sides[str], finer: _Finer | None, *, verbatim: bool) -> list[Piece]:
    """Merge three versions of a text by the first rule that applies, into texts and conflicts.

    The rules, in order:

    - Only one change was made.
    - One side deleted the text, which is a conflict.
    - One side changed only layout, or the sides differ only in layout.
    - `finer`, if given, merges smaller units cleanly.
    - One side changed only links.

    If none applies, the result has a conflict. `verbatim` is true for code, in which indents and
    line breaks are content, and there are no links.
    """
    if is_trivial_merge(*texts):
        return trivial_merge_pieces(texts)
    if not (texts.ours and texts.theirs):
        return small_conflict(texts)
    if (text := merge_layout_and_words(texts, verbatim=verbatim)) is not None:
        return [Resolution(Rule.LAYOUT_AND_WORDS), text]
    if differ_only_in_layout(texts.ours, texts.theirs, verbatim=verbatim):
        # The choice must not depend on which side is ours.
        return [Resolution(Rule.SAME_CHANGE), max(texts.ours, texts.theirs)]
    pieces = finer(texts) if finer else None
    if pieces is not None and is_clean(pieces):
        return [Resolution(Rule.SEPARATE_PARTS), *pieces]
    if not verbatim and (text := merge_links_and_words(texts)) is not None:
        return [Resolution(Rule.LAYOUT_AND_WORDS), text]
    return small_conflict(texts) if pieces is None else pieces


def _merge_code(kind: BlockKind, texts: Sides[str]) -> list[Piece]:
    """Merge three versions of a code, math or HTML block by lines, into text and any conflicts."""
    roots = Sides(*(line_tree(text, kind) for text in texts))
    return join_decisions(_merge_inside_block(roots, _CodeLineMerger())[0], _last_nodes(roots))


def _merge_inside_block(
    roots: Sides[TextNode], merger: NodeMerger
) -> tuple[list[TextDecision], bool]:
    """Merge one block's lines or sentences, given as trees of the base's, our and their version.

    Return (the merged texts and conflicts in order, whether a side moved a line or sentence). The
    meaning of a line or sentence depends on its position, so a move is merged as a deletion and an
    addition.
    """
    ours, theirs = (match_blocks(roots.base, root, gist) for root in roots[1:])
    moved = [(side, node) for side in (ours, theirs) for node in moved_nodes(side)]
    for side, node in moved:
        del side.new_of[side.old_of.pop(node)]
    shared, disputes = pair_additions(ours, theirs)
    # A line of code may repeat for good reasons.
    disputes = {} if isinstance(merger, _CodeLineMerger) else disputes
    slots = arrange(ours, theirs, shared=shared, disputes=disputes, rank=_rank_in_block)
    return list(decide(slots, merger)), bool(moved)


def _decided_for(side: int, decisions: list[TextDecision]) -> Iterator[TextDecision]:
    """Yield a merge's `decisions` (its texts and conflicts), with each conflict won by `side`.

    `side` is `OURS` or `THEIRS`.
    """
    for decision in decisions:
        if is_clean(decision.pieces):
            yield decision
        else:
            runs = Sides[Run](*(run if k == side else () for k, run in enumerate(decision.runs)))
            yield TextDecision([join_pieces(decision.pieces, side)], runs)


def _last_nodes(roots: Sides[TextNode]) -> Sides[TextNode]:
    """Return the last node in document order of each of the three trees."""
    return Sides(*([*walk(root)][-1] for root in roots))


def _rank_in_block(node: TextNode) -> int:
    """Return a rank that orders what both sides inserted at one point in a block. Highest is first.

    The order is: a sentence that continues the line, metadata such as `key:: value`, a new line,
    and last the `^block-id`.
    """
    if node.attribute:
        return 0 if node.attribute == "^id" else 2
    return 1 if "\n" in node.gap_before else 3


def _merge_attributes(texts: Sides[str]) -> list[Piece]:
    """Three-way merge the metadata lines above a block by key, into merged text or a conflict.

    An example of such a line is `key:: value`. A key conflicts if the two sides changed its line
    differently. Each line keeps the blank lines that follow it.
    """
    if is_trivial_merge(*texts):
        return trivial_merge_pieces(texts)
    records = Sides[dict[str, str]]({}, {}, {})
    for record, text in zip(records, texts, strict=True):
        key = ""
        for line in split_lines(text):
            key = attribute.key if (attribute := attribute_of(line)) else key
            record[key] = record.get(key, "") + line
    keys = merged_order(Sides(*map(list, records)))
    values = [Sides(*(record.get(key, "") for record in records)) for key in keys]
    ours, theirs = ("".join(_merged_or_own(value, side) for value in values) for side in SIDES)
    return [ours] if ours == theirs else conflict_in_lines(Sides(texts.base, ours, theirs))


def _merge_rows(texts: Sides[str], *, may_fill: bool) -> list[Piece]:
    """Three-way merge a table row, or a header with its dashes, cell by cell.

    Return the merged text or a conflict. It conflicts if, for example, a cell does, or the versions
    have different numbers of cells. `may_fill` lets one side's text fill the other's empty cell in
    a row that both added. Without it, any two rows that differ in more than layout conflict.
    """
    rows = [cells(text) for text in texts]
    rows[0] = rows[0] if texts.base else [""] * len(rows[1])
    differ_in_words = not differ_only_in_layout(texts.ours, texts.theirs, verbatim=False)
    if len({len(row) for row in rows}) > 1 or (differ_in_words and not may_fill):
        return small_conflict(texts)
    if any(finishes_another_row(rows[0], *sides) for sides in permutations(rows[1:])):
        return small_conflict(texts)
    merged = [(cell, _merge_cell(Sides(*cell))) for cell in zip(*rows, strict=True)]
    ours, theirs = (
        "|".join(cell[side] if text is None else text for cell, text in merged) for side in SIDES
    )
    if ours != theirs:
        return small_conflict(Sides(texts.base, ours, theirs))
    return [Resolution(Rule.SEPARATE_PARTS), ours]


def _merge_cell(texts: Sides[str]) -> str | None:
    """Merge three versions of a table cell, or return None if they conflict.

    The content is merged first, and then padded to the width that the sides gave the column. In the
    line of dashes below a header, only the colons that set the alignment can conflict.
    """
    if is_trivial_merge(*texts):
        return changed(*texts)
    contents = Sides(*(text.strip(" ") for text in texts))
    widest = max(texts[1:], key=lambda text: (len(text), text))
    # In the line of dashes below a header, only the colons that set the alignment matter.
    if all("-" in content and not content.strip(":-") for content in contents[1:]):
        colons = Sides(*((content[:1] == ":", content[-1:] == ":") for content in contents))
        fitting = (
            text
            for text, value in zip(texts[1:], colons[1:], strict=True)
            if value == changed(*colons)
        )
        return max(fitting, key=len) if is_trivial_merge(*colons) else None
    pieces = _merge_by_rules(contents, None, verbatim=False)
    if not is_clean(pieces):
        return None
    content = join_pieces(pieces)
    # If a side changed only the padding, its padding is the model for the result.
    padders = [
        text for text, value in zip(texts[1:], contents[1:], strict=True) if value == contents.base
    ]
    model = max(padders, key=len, default=widest)
    lead, tail = len(model) - len(model.lstrip(" ")), len(model) - len(model.rstrip(" "))
    if lead > 1 and lead > tail:
        return (content + " " * tail).rjust(len(widest))
    text = " " * min(lead, 1) + content + " " * min(tail, 1)
    return text.ljust(len(widest)) if tail > 1 else text

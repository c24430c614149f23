"""Check that a mix of two states of a vault loses no text, doubles none and breaks no link.

The check knows nothing of how the mix was made. Text that both states have must be there, and no
more often than they have it. A link that neither state breaks must work.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from notetree.errors import InputError
from notetree.markdown.conventions import prompt_of
from notetree.markdown.model import BlockKind
from notetree.markdown.parse import is_note_path, parse_note
from notetree.markdown.sentences import is_wrapped
from notetree.markdown.tree import TextNode, text_node, tree_of
from notetree.merge.envelope import without_envelope
from notetree.text.words import chunks, likeness, shingles, words
from notetree.tree.matcher import SIMILAR
from notetree.tree.node import walk
from notetree.vault.link_index import BROKEN_LINK, UNWRITTEN_NOTE, LinkIndex
from notetree.vault.snapshot import Snapshot, text_at
from notetree.vault.units import block_sentences

# A sentence of fewer words, such as "See above.", can occur in two blocks by chance.
_DISTINCTIVE_WORDS = 3
# From this many words, what follows a label is prose.
_VALUE_WORDS = 6
_NOTES_NAMED = 3
# The kind of node that `as_paragraph` makes.
_NO_BLOCK = "no block"


class Statement(NamedTuple):
    """A block, sentence, cell or line, as counted to detect lost or doubled text.

    `words` is its text without layout.
    """

    words: str
    # Whether it is a whole block, or a line by itself. Every copy of such a statement counts.
    stands_alone: bool
    # The label of a short value, such as "Status:". Another value under that label is an update.
    label: str = ""


class _Tally(NamedTuple):
    """The count of one sentence or block in a merged result, to see if it was lost or doubled.

    `versions` are the text's wordings. The count `found` is right if it lies between the smallest
    and the largest of `expected`.
    """

    versions: list[Statement]
    found: int
    expected: list[int]


def statements(block: TextNode) -> list[Statement]:
    """Return the texts of `block` to count in checking that a merge lost or doubled nothing.

    The list has, in this order:
    - The whole block, unless it is a heading or a field's value that was wrapped as a paragraph.
    - Each longer sentence.
    - Each sentence that has a line to itself, in a paragraph of several that is not hard-wrapped.
    """
    sentences = block_sentences(block)
    found = [
        Statement(sentence, False, _label_of(sentence))
        for sentence in sentences
        if _is_distinctive(sentence)
    ]
    if block.kind is BlockKind.PARAGRAPH and len(sentences) > 1 and not is_wrapped(block.text):
        # The paragraph is not hard-wrapped, so each line stands alone, and a short one counts too.
        lines = {" ".join(chunks(line)) for line in block.text.splitlines()}
        found += (
            Statement(sentence, True, _label_of(sentence))
            for sentence in sentences
            if sentence in lines
        )
    if sentences and block.traits.kind != _NO_BLOCK:
        found.insert(0, Statement(" ".join(sentences), True))
    return found


def _is_distinctive(sentence: str) -> bool:
    """Return whether `sentence` has enough words not to repeat by chance. A bare date does not."""
    return len(words(sentence)) >= _DISTINCTIVE_WORDS and any(map(str.isalpha, sentence))


def _label_of(sentence: str) -> str:
    """Return the label that starts a `sentence` like `Status: done`, or "" if it has none.

    The result is also "" if more than a few words follow the label.
    """
    label, value = prompt_of(sentence)
    return label if is_short_value(value) else ""


def is_short_value(value: str) -> bool:
    """Return whether `value` has only a few words, like a status or a date, and so is not prose."""
    return len(words(value)) < _VALUE_WORDS


def statements_in(text: str) -> Counter[Statement]:
    """Count how often each block, heading and longer sentence occurs in the note `text`."""
    root = tree_of(parse_note(without_envelope(text)).root)
    blocks = (as_paragraph(node.heading) if node.is_section else node for node in walk(root))
    return Counter(statement for block in blocks for statement in statements(block))


def as_paragraph(text: str) -> TextNode:
    """Wrap `text`, such as a heading or a value, in a paragraph node to compare it with blocks."""
    return text_node(f"{text}\n", BlockKind.PARAGRAPH, text, _NO_BLOCK)


class TextCheck:
    """Checks that applying only some of the changes between two snapshots loses or doubles no text.

    The snapshots, `one` and `other`, are of a vault. Text that both have must be in the result, and
    no more often than they have it. If they have a common `base`, it may also occur as often as in
    a merge of them. Only the notes at `paths` are checked.
    """

    def __init__(
        self, paths: Collection[str], one: Snapshot, other: Snapshot, base: Snapshot | None = None
    ) -> None:
        self._paths, self._states = [*filter(is_note_path, paths)], (one, other, base or one)
        self._of_text: dict[str, Counter[Statement]] = {}

    def require_whole(
        self,
        result: Snapshot,
        reworded: Iterable[tuple[TextNode, TextNode]],
        rewritten: Sequence[str] = (),
    ) -> None:
        """Raise `InputError` if `result` loses or doubles text, as by applying only half of a move.

        `result` is a vault that takes some changes from each of two snapshots. `reworded` has the
        two versions of each block that was both moved and edited. `rewritten` has texts that are
        exempt: those that a person wrote, and those that they replace.
        """
        held = self._count(result)
        excused = {statement for text in rewritten for statement in statements_in(text)}
        for versions, count, expected in (*self._kept(held), *self._reworded(held, reworded)):
            if excused.isdisjoint(versions) and not min(expected) <= count <= max(expected):
                names = " and ".join(self._holders(versions)[:_NOTES_NAMED])
                raise InputError(
                    f"that would {'lose' if count < min(expected) else 'double'} text that was "
                    f"moved, in {names}; it is half of a move, so choose both ends alike"
                )

    def _kept(self, held: Counter[Statement]) -> Iterator[_Tally]:
        """Yield the actual and the expected counts of each text that a mix of two vaults must keep.

        The mix takes some changes from each of two snapshots of a vault, and must keep each
        sentence or block that both have. `held` counts the texts in the mix. These are skipped:
        - A short value that was merely updated, as after `Status:`.
        - A sentence that many blocks repeat, if the mix has at least one copy of it.
        """
        one, other, base = self._counts
        *labels, held_labels = (Counter(s.label for s in c.elements()) for c in (one, other, held))
        for statement in (statement for statement in one if statement in other):
            merged = one[statement] + other[statement] - base[statement]
            expected = [one[statement], other[statement], merged]
            # A sentence that many blocks repeat comes and goes with them, and has not moved.
            is_repeated = not statement.stands_alone and min(expected) > 1
            # If the label occurs as often as in both states, its value was only updated.
            label = statement.label
            is_updated = label and all(counts[label] == held_labels[label] for counts in labels)
            if not (is_updated or (is_repeated and held[statement])):
                yield _Tally([statement], held[statement], expected)

    def _reworded(
        self, held: Counter[Statement], pairs: Iterable[tuple[TextNode, TextNode]]
    ) -> Iterator[_Tally]:
        """Yield the actual and the expected counts of each reworded block in a mix of two vaults.

        The mix takes some changes from each of two snapshots of a vault, and `held` counts its
        texts. Each of `pairs` is one block as the two snapshots word it. Both wordings count as the
        same block, and so does a similar new wording that a merge made.
        """
        one, other, _ = self._counts
        novel = [s for s in held if s.stands_alone and s not in one and s not in other]
        for pair in pairs:
            versions = [*dict.fromkeys(stated[0] for stated in map(statements, pair) if stated)]
            if len(versions) == 2:
                marks = shingles(versions[0].words)
                versions += (s for s in novel if likeness(shingles(s.words), marks) >= SIMILAR)
                found, *expected = (sum(c[s] for s in versions) for c in (held, one, other))
                yield _Tally(versions, found, expected)

    @cached_property
    def _counts(self) -> list[Counter[Statement]]:
        """Return three counters of sentences and blocks, for the check that no text is lost.

        They are for the two vault snapshots that the result is made from, and their common base.
        With no base, the first snapshot stands in for it.
        """
        return [*map(self._count, self._states)]

    def _count(self, state: Snapshot) -> Counter[Statement]:
        """Count each sentence and block of `state`, in the notes checked for lost text."""
        total = Counter[Statement]()
        for path in self._paths:
            total.update(self._in_note(state, path))
        return total

    def _in_note(self, state: Snapshot, path: str) -> Counter[Statement]:
        """Count how often each sentence and block occurs in the note `path` of `state`.

        The result is empty for a missing note.
        """
        text = (text_at(state, path) if path in state.versions else None) or ""
        if text not in self._of_text:
            self._of_text[text] = statements_in(text)
        return self._of_text[text]

    def _holders(self, versions: list[Statement]) -> list[str]:
        """Return the paths of the notes that contain any of `versions`, the wordings of one text.

        Only the notes being checked for lost text are searched, in both of the vault snapshots that
        the result was made from.
        """
        notes = ((p, self._in_note(state, p)) for state in self._states[:2] for p in self._paths)
        return [*dict.fromkeys(path for path, counts in notes if any(counts[s] for s in versions))]


def require_links(paths: Collection[str], result: LinkIndex, states: Iterable[LinkIndex]) -> None:
    """Raise `InputError` if the vault `result` has a newly broken link in the files `paths`.

    A link is newly broken if it is broken in none of `states`, the versions of the vault from which
    `result` was made.
    """
    broken = _broken_links(paths, result)
    known = {link for state in states for link in _broken_links(paths, state)} if broken else set()
    if newly_broken := broken.keys() - known:
        link = min(newly_broken)
        raise InputError(
            f"that would break the link to {link} in {broken[link]}; "
            "choose the link together with what it leads to"
        )


def _broken_links(paths: Collection[str], index: LinkIndex) -> dict[str, str]:
    """Return {link as written: its note's path} for the broken links in the notes `paths`.

    A link to a note that is not written yet counts, as does a footnote or link label that has no
    definition.
    """
    return {
        finding.written or finding.target or "": path
        for path in paths
        if path in index.paths and (scan := index.scan(path))
        for finding in (*scan.findings, *(finding for _, finding in index.findings(path)))
        if finding.code in (BROKEN_LINK, UNWRITTEN_NOTE)
    }

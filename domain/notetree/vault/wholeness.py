"""The one check of a result that mixes two states of a vault.

It knows nothing of how the result was made. Text that both states have must be there, and no more
often than they have it. A link that neither state breaks must work.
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

# A sentence of fewer words, such as "See above.", stands in two blocks by chance.
_TELLING_WORDS = 3
# From this many words, what follows a label is prose.
_VALUE_WORDS = 6
_NOTES_NAMED = 3
# The kind of node that `as_paragraph` makes.
_NO_BLOCK = "no block"


class Statement(NamedTuple):
    """The words of a whole block, or of a sentence, cell or line of code, in any layout."""

    words: str
    # Whether it is all of a block, or a line by itself. Then each copy of it counts.
    stands_alone: bool
    # The label of a short value, such as "Status:". A value in its place is an update of it.
    label: str = ""


class _Tally(NamedTuple):
    """How often the wordings of one text stand in a result, and how often they would fit there."""

    versions: list[Statement]
    found: int
    expected: list[int]


def statements(block: TextNode) -> list[Statement]:
    """Return what a block says: all of it first, and then each of its longer sentences.

    What `as_paragraph` makes has no statement for the whole.
    """
    said = block_sentences(block)
    found = [Statement(one, False, _label_of(one)) for one in said if _is_telling(one)]
    if block.kind is BlockKind.PARAGRAPH and len(said) > 1 and not is_wrapped(block.text):
        # Each line was ended on purpose, so a short one counts too.
        lines = {" ".join(chunks(line)) for line in block.text.splitlines()}
        found += (Statement(one, True, _label_of(one)) for one in said if one in lines)
    if said and block.traits.kind != _NO_BLOCK:
        found.insert(0, Statement(" ".join(said), True))
    return found


def _is_telling(sentence: str) -> bool:
    """Say whether a sentence has enough words not to repeat by chance. A bare date has none."""
    return len(words(sentence)) >= _TELLING_WORDS and any(map(str.isalpha, sentence))


def _label_of(sentence: str) -> str:
    label, value = prompt_of(sentence)
    return label if is_short_value(value) else ""


def is_short_value(value: str) -> bool:
    """Say whether the value of a label or a field has only a few words, as a status or a date."""
    return len(words(value)) < _VALUE_WORDS


def statements_in(text: str) -> Counter[Statement]:
    """Count the statements in the blocks and headings of a note."""
    root = tree_of(parse_note(without_envelope(text)).root)
    blocks = (as_paragraph(node.heading) if node.is_section else node for node in walk(root))
    return Counter(statement for block in blocks for statement in statements(block))


def as_paragraph(text: str) -> TextNode:
    """Return a text that is no block, such as a heading, as one whose words can be followed."""
    return text_node(f"{text}\n", BlockKind.PARAGRAPH, text, _NO_BLOCK)


class TextCheck:
    """Checks the notes at `paths` in a result, which is made from the states `one` and `other`.

    If both of these come from a `base`, the result may also hold what a merge of them would.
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
        """Raise if the result loses or doubles text.

        `reworded` has the two versions of each block that was both moved and edited. `rewritten`
        has what a person wrote themselves, and the texts that it replaces. Those are not checked.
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
        """Yield a tally for each statement that both states have."""
        one, other, base = self._counts
        *labels, held_labels = (Counter(s.label for s in c.elements()) for c in (one, other, held))
        for statement in (statement for statement in one if statement in other):
            merged = one[statement] + other[statement] - base[statement]
            expected = [one[statement], other[statement], merged]
            # A sentence that many blocks repeat comes and goes with them, and has not moved.
            is_repeated = not statement.stands_alone and min(expected) > 1
            # If its label stands as often as in both states, another value has taken its place.
            label = statement.label
            is_updated = label and all(some[label] == held_labels[label] for some in labels)
            if not (is_updated or (is_repeated and held[statement])):
                yield _Tally([statement], held[statement], expected)

    def _reworded(
        self, held: Counter[Statement], pairs: Iterable[tuple[TextNode, TextNode]]
    ) -> Iterator[_Tally]:
        """Yield a tally for each block that has two wordings. A merge may have made a third."""
        one, other, _ = self._counts
        novel = [s for s in held if s.stands_alone and s not in one and s not in other]
        for pair in pairs:
            versions = [*dict.fromkeys(said[0] for said in map(statements, pair) if said)]
            if len(versions) == 2:
                marks = shingles(versions[0].words)
                versions += (s for s in novel if likeness(shingles(s.words), marks) >= SIMILAR)
                found, *expected = (sum(c[s] for s in versions) for c in (held, one, other))
                yield _Tally(versions, found, expected)

    @cached_property
    def _counts(self) -> list[Counter[Statement]]:
        return [*map(self._count, self._states)]

    def _count(self, state: Snapshot) -> Counter[Statement]:
        total = Counter[Statement]()
        for path in self._paths:
            total.update(self._in_note(state, path))
        return total

    def _in_note(self, state: Snapshot, path: str) -> Counter[Statement]:
        text = (text_at(state, path) if path in state.versions else None) or ""
        if text not in self._of_text:
            self._of_text[text] = statements_in(text)
        return self._of_text[text]

    def _holders(self, versions: list[Statement]) -> list[str]:
        """Return the notes that have some wording of a text in either state."""
        notes = ((p, self._in_note(state, p)) for state in self._states[:2] for p in self._paths)
        return [*dict.fromkeys(path for path, said in notes if any(said[s] for s in versions))]


def require_links(paths: Collection[str], result: LinkIndex, states: Iterable[LinkIndex]) -> None:
    """Raise if the files at `paths` have a broken link in `result` that is broken in no state."""
    broken = _broken_links(paths, result)
    known = {link for state in states for link in _broken_links(paths, state)} if broken else set()
    if newly_broken := broken.keys() - known:
        link = min(newly_broken)
        raise InputError(
            f"that would break the link to {link} in {broken[link]}; "
            "choose the link together with what it leads to"
        )


def _broken_links(paths: Collection[str], index: LinkIndex) -> dict[str, str]:
    """Return each link that leads nowhere and each undefined label, with a note that has it."""
    return {
        finding.written or finding.target or "": path
        for path in paths
        if path in index.paths and (scan := index.scan(path))
        for finding in (*scan.findings, *(finding for _, finding in index.findings(path)))
        if finding.code in (BROKEN_LINK, UNWRITTEN_NOTE)
    }

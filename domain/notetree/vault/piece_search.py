"""Search for the sentences, lines and values ("pieces") that a change removed.

`PieceSearch` looks in the text that the change added, and `runs_in_notes` in the whole vault.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import groupby
from operator import itemgetter
from urllib.parse import unquote

from notetree.diff.lookalikes import normalized_lower
from notetree.diff.note import ChangedSections
from notetree.diff.passages import Passage, PassagePiece, block_passage, missing_from, plain_words
from notetree.diff.rewording import Rewordings
from notetree.errors import InputError
from notetree.formats.registry import is_data_file, read_document
from notetree.markdown.conventions import without_list_syntax
from notetree.markdown.links import file_key
from notetree.markdown.model import Section
from notetree.markdown.tree import TextNode, tree_of
from notetree.records.values import texts
from notetree.text.words import tokens
from notetree.tree.node import walk
from notetree.vault.correspondence import Correspondence
from notetree.vault.snapshot import Snapshot, text_at
from notetree.vault.touched import TouchedText

# A sequence of words, without markup or case.
Run = tuple[str, ...]

# A shorter run of words occurs in other notes by chance, and so is not searched for.
SHORTEST_RUN = 5
# For more runs than this, searching a note for each takes longer than splitting it.
_FEW_RUNS = 16
_ONLY_ALPHANUMERIC = bytes(k if bytes([k]).isalnum() else ord(" ") for k in range(256))
_LINK = re.compile(r"\[\[[^][\n]*\]\]|\[[^][\n]*\]\([^()\n]*\)")


def gone_pieces(passages: list[Passage]) -> list[PassagePiece]:
    """Return the sentences, lines and values that an edit removed from `passages`.

    A passage is the old version of a block, heading or field. Mere syntax and placeholders are left
    out.
    """
    return [piece for passage in passages for piece in passage.gone_pieces if piece.stems]


class PieceSearch:
    """Searches the text that a change added for each sentence, line or value that it removed."""

    def __init__(
        self, touched: TouchedText, found: Correspondence, changed: ChangedSections
    ) -> None:
        self._found, self._matching = found, changed.blocks.matching
        self._passages, self._gone = touched.old, gone_pieces(touched.old)
        was = {passage.partner: passage.pieces for passage in touched.old if passage.partner}
        self._come = [
            p for passage in touched.new for p in missing_from(passage.pieces, was.get(passage, []))
        ]
        self._arrivals: dict[Run, list[PassagePiece]] = defaultdict(list)
        for piece in self._come:
            self._arrivals[piece.words].append(piece)
        self._old_pieces = cache(self._cut_old_note)
        self._old_counts = cache(lambda path: Counter(p.words for p in self._old_pieces(path)))
        self._gone_counts = Counter((piece.passage.path, piece.words) for piece in self._gone)
        self._arrived_in = {(piece.passage.path, piece.words) for piece in self._come}
        self._siblings = cache(self._texts_beside)
        self._headings = {
            tuple(plain_words(section.heading))
            for _, note in found.pairs.values()
            for section in note.walk()
        }
        # The removed pieces that were found in the added text.
        self.moved: set[PassagePiece] = set()

    def missing(self) -> list[PassagePiece]:
        """Return the sentences, lines and values that a change removed and did not add elsewhere.

        Text that has a remaining duplicate is left out. Of a reworded sentence, only the dropped
        portions are returned. As a side effect, the moved and reworded text is stored in
        `self.moved`.
        """
        self.moved = {
            piece for piece in self._gone if self._has_arrived(piece) or self._is_relinked(piece)
        }
        rest = [p for p in self._gone if p not in self.moved and not self._is_duplicate(p)]
        # A sentence that only moved is no rewording of another.
        fresh = missing_from(self._come, [piece for piece in self._gone if piece in self.moved])
        reworded = Rewordings(rest, fresh, self._old_pieces).find()
        self.moved.update(reworded)
        return [part for piece in rest for part in reworded.get(piece, [piece])]

    def deleted_stretches(self) -> Iterator[list[PassagePiece]]:
        """Yield each list of consecutive sentences and lines that an edit deleted, not moved.

        Lines that are only Markdown syntax are included. Call `missing` first, as it finds the
        moved ones.
        """
        gone = {piece for passage in self._passages for piece in passage.gone_pieces}
        deleted = gone - self.moved
        pieces = (piece for passage in self._passages for piece in passage.pieces)
        for (_, is_deleted), stretch in groupby(
            pieces, lambda piece: (piece.passage.source, piece in deleted)
        ):
            if is_deleted:
                yield list(stretch)

    def is_stock(self, piece: PassagePiece) -> bool:
        """Return whether the sentence or line `piece` occurred more than once in its old note."""
        return self._old_counts(piece.passage.source)[piece.words] > 1

    def _has_arrived(self, piece: PassagePiece) -> bool:
        """Return whether a sentence or line that an edit removed reappears in the text it added.

        The words of `piece` must match exactly. A short piece may match by chance. So its match in
        another note counts only if neither note still has one of its earlier copies of those words.
        """
        if not (arrivals := self._arrivals.get(piece.words)):
            return False
        path = piece.passage.path
        if len(piece.words) >= SHORTEST_RUN or (path, piece.words) in self._arrived_in:
            return True
        return all(
            self._old_counts(note)[piece.words] <= self._gone_counts[note, piece.words]
            for note in (path, arrivals[0].passage.path)
        )

    def _is_relinked(self, piece: PassagePiece) -> bool:
        """Return whether the seemingly removed sentence or line `piece` only had its links updated.

        That is so if its section gained text with the same words outside links, and a link in
        `piece` names a file or heading that was renamed or moved.
        """
        links = " ".join(_LINK.findall(piece.text))
        if not links or _without_links(piece) not in self._linking:
            return False
        names = re.split(r"[][()<>#|/]", unquote(links))
        return any(tuple(plain_words(file_key(name))) in self._former_names for name in names)

    @cached_property
    def _linking(self) -> set[tuple[Section, Run]]:
        """Return (section, words outside links) for each sentence with a link that a change added.

        A removed sentence with the same pair may only have had its links updated.
        """
        return {_without_links(piece) for piece in self._come if _LINK.search(piece.text)}

    @cached_property
    def _former_names(self) -> set[Run]:
        """Return the words of each file name and heading that a change renamed or moved away."""
        found = self._found
        names = [file_key(was) for was, now in found.files.values() if was and now and was != now]
        names += (
            file_key(arrival.path)
            for arrival in found.migrations.arrived.values()
            if not arrival.section.level
        )
        names += (section.heading for section in found.migrations.departed_to)
        for matching in found.matchings.values():
            names += (
                was.heading for was, now in matching.new_of.items() if was.heading != now.heading
            )
        return {tuple(plain_words(name)) for name in names} - {()}

    def _is_duplicate(self, piece: PassagePiece) -> bool:
        """Return whether `piece`, some text that a change removed, has a duplicate that remains.

        A heading has one if a changed note still has an equal heading. A sentence or line has one
        if its whole block was removed, and an equal block remains under the same parent.
        """
        node = piece.passage.node
        if piece.type == "heading":
            return piece.words in self._headings
        if node is None or node in self._matching.new_of:
            return False
        parent = self._matching.new_of.get(self._matching.old.parent[node])
        if parent is None:
            return False
        siblings = self._siblings(piece.passage.section if parent.is_section else parent)
        return _words_and_signs(node.text) in siblings

    def _texts_beside(self, parent: Section | TextNode) -> set[Run]:
        """Return the texts of the blocks directly under `parent`, a section or block.

        Each text is a tuple of its words and symbols. They are used to tell whether a block that a
        change removed has a duplicate that remains.
        """
        if isinstance(parent, TextNode):
            return {_words_and_signs(child.text) for child in parent.children}
        return {_words_and_signs(block.text) for block in parent.blocks if not block.outer_depth}

    def _cut_old_note(self, path: str) -> list[PassagePiece]:
        """Return all the sentences, lines and cells that the note `path` had before a change.

        Its headings and frontmatter are left out.
        """
        root = self._found.pairs[path][0].root
        blocks = (node for node in walk(tree_of(root)) if not node.is_section)
        return [piece for node in blocks for piece in block_passage(path, root, node).pieces]


def _words_and_signs(text: str) -> Run:
    """Return the lower-case words and symbols of `text`, without list syntax and `.,;:!*_`.

    Other symbols are kept, so "C++" differs from "C".
    """
    return tuple(
        token
        for token in tokens(normalized_lower(without_list_syntax(text)))
        if token not in ".,;:!*_"
    )


def _without_links(piece: PassagePiece) -> tuple[Section, Run]:
    """Return the section that the sentence or line `piece` is in, and its words outside links."""
    return piece.passage.section, tuple(plain_words(_LINK.sub(" ", piece.text)))


def runs_in_notes(runs: Iterable[Run], files: Snapshot, paths: Iterable[str]) -> set[Run]:
    """Return the word sequences among `runs` that occur in a note at `paths`.

    Markup and letter case are ignored. Each run must have at least `SHORTEST_RUN` words. No more
    notes are read once all runs are found.
    """
    wanted = set(runs)
    lengths: dict[Run, set[int]] = defaultdict(set)
    for run in wanted:
        lengths[run[:SHORTEST_RUN]].add(len(run))
    may_have_one = _quick_test(wanted)
    found: set[Run] = set()
    for path in paths:
        if found == wanted:
            break
        text = _written_text(files, path)
        if may_have_one(normalized_lower(text)):
            words = tuple(plain_words(text))
            starts = zip(*(words[k:] for k in range(SHORTEST_RUN)), strict=False)
            for at, ends in filter(itemgetter(1), enumerate(map(lengths.get, starts))):
                found |= wanted.intersection(words[at : at + length] for length in ends or ())
    return found


def _quick_test(runs: set[Run]) -> Callable[[str], bool]:
    """Return a fast test of whether a lower-case text may contain one of the phrases `runs`.

    Each phrase is a tuple of words. The test rejects most texts, but never one that has a phrase.
    """
    if len(runs) <= _FEW_RUNS:
        longest_first = [sorted({*run}, key=len, reverse=True) for run in runs]
        return lambda text: any(
            all(map(text.__contains__, run_words)) for run_words in longest_first
        )
    by_longest: dict[bytes, list[set[bytes]]] = defaultdict(list)
    for run in runs:
        parts = _ascii_parts(" ".join(run))
        by_longest[max(parts, key=len)].append(parts)

    def test(text: str) -> bool:
        """Return whether `text` has, in any order, all the ASCII words of a phrase being sought.

        This is a cheap filter before the exact search.
        """
        parts = _ascii_parts(text)
        return any(
            run_parts <= parts for key in by_longest.keys() & parts for run_parts in by_longest[key]
        )

    return test


def _ascii_parts(text: str) -> set[bytes]:
    """Return the ASCII words and numbers in `text`, plus an empty word.

    With the empty word, the set is not empty even for text in another script.
    """
    return {b"", *text.encode(errors="replace").translate(_ONLY_ALPHANUMERIC).split()}


def _written_text(files: Snapshot, path: str) -> str:
    """Return the text of the note `path`, or "" if it is missing or unreadable.

    For a data file, such as a mind map or a canvas, return only its nodes' texts, without the JSON.
    """
    try:
        text = text_at(files, path) or ""
        if not is_data_file(path):
            return text
        return "\n".join(
            part
            for node in read_document(text, path).walk()
            for part in (node.heading, node.body, *texts([field.value for field in node.fields]))
        )
    except InputError:
        return ""

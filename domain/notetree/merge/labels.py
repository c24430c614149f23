"""Keep each citation with its own footnote or link definition, whatever labels the sides chose.

    ours: One.[^1]      theirs: Two.[^1]      ->      One.[^1]  Two.[^1-2]
          [^1]: A             [^1]: B                 [^1]: A   [^1-2]: B

The two definitions are still a conflict, so that a person sees them, but choosing either side keeps
both. A label's "source" is the text of its definition.

If a side reuses an old label for another source, no citation is rewritten. `may_cite_wrongly`
detects afterwards whether that matters.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

from notetree.errors import InputError
from notetree.markdown.events import outside_code
from notetree.markdown.tree import label_of
from notetree.text.words import is_respelled, words
from notetree.threeway import Conflict, Piece, Sides, join_pieces
from notetree.tree.node import SIDES

_DEFINITION = r"(?m)^[ \t>]*(\[[^\]\n]+\]:)"
# A definition goes on over its next lines, but after a blank line only if they are indented.
_ONLY_DEFINITIONS = r"\n*(?:\[[^\]\n]+\]:.*\n(?:.+\n|\n+(?:[ \t].*\n|\Z))*+\n*)*+"
# A citation is recognised by the text before it in its line, up to this many bytes.
_LEAD = 40
# The source of a label that a version does not define.
_UNDEFINED = "(undefined)"


class _Version:
    """One version of a note, with the definition and the citations of each footnote or link label.

    Citations of the `known_labels` are found even if this version does not define those labels.
    """

    def __init__(self, text: str, known_labels: Iterable[str] = ()) -> None:
        # Imported only now, as the merge driver seldom has a use for links.
        from notetree.markdown.dialects import OBSIDIAN
        from notetree.markdown.scan import NoteScan

        # The parser skips citations of undefined labels, so a dummy definition of each label is
        # appended. A real definition comes earlier in the text, and wins.
        text += "".join(f"\n\n[{label}]: {_UNDEFINED}" for label in known_labels)
        self.scan, lines = NoteScan(text, OBSIDIAN), text.split("\n")
        # The text of each definition, by its label.
        self.sources = {
            key: " ".join(lines[n - 1].strip() for n in label.lines).partition("]:")[2].strip()
            for key, label in self.scan.definitions.items()
        }
        # The words that lead up to each citation, by its label.
        self.citations = defaultdict[str, Counter[str]](Counter)
        # By label: each citing line with the two lines above it. They tell apart citations that
        # follow the same words.
        self.citing_lines = defaultdict[str, list[list[str]]](list)
        for use in self.scan.uses:
            line, start = use.lines.start, use.span[0]
            self.citing_lines[use.key].append(lines[max(line - 3, 0) : line])
            lead = self.scan.source[max(start - _LEAD, 0) : start].rpartition(b"\n")[2]
            self.citations[use.key][" ".join(words(lead.decode(errors="ignore")))] += 1

    @cached_property
    def wording(self) -> str:
        """Return all words of the note's body joined by single spaces, without punctuation."""
        return " ".join(words(self.scan.body))

    def defines(self, label: str) -> bool:
        """Return whether this version of the note defines the footnote or link `label`."""
        return self.sources.get(label, _UNDEFINED) != _UNDEFINED

    def clues_to(self, label: str) -> set[str]:
        """Return the texts by which the footnote `label` can be recognised after it is renumbered.

        They are the text of its definition, and the words before each of its citations.
        """
        return {self.sources.get(label, ""), *self.citations[label]} - {"", _UNDEFINED}


class Relabelled(NamedTuple):
    """The three texts of a merge, after renaming clashing footnote or link labels in theirs."""

    texts: Sides[str]
    # The labels that both sides added, and their replacements.
    doubled_labels: set[str]


def with_own_labels(texts: Sides[str]) -> Relabelled:
    """Before a merge, rename the footnote and link labels in theirs that clash with labels in ours.

    A label such as `[^1]` clashes if both sides added it with different definitions, unless both
    cite it in the same places. Return the three texts, and one set with the old and new names of
    the renamed labels.
    """
    _, in_ours, in_theirs = _old_and_changed_labels(texts)
    if in_ours.isdisjoint(in_theirs):
        return Relabelled(texts, set())
    from notetree.markdown.retargeting import free_labels, relabelled

    try:
        base, ours, theirs = map(_Version, texts)
    except InputError:
        return Relabelled(texts, set())
    # A label that both sides cite in the same places is one footnote in two wordings.
    clashing = [
        key
        for key, source in ours.sources.items()
        if key not in base.sources and theirs.sources.get(key, source) != source
        if ours.citing_lines[key] != theirs.citing_lines[key]
    ]
    renamed = free_labels(clashing, {*base.sources, *ours.sources, *theirs.sources})
    new_texts = texts._replace(theirs=relabelled(theirs.scan, renamed))
    return Relabelled(new_texts, {*renamed, *renamed.values()})


def may_cite_wrongly(texts: Sides[str], pieces: list[Piece]) -> bool:
    """Return whether a citation in the result `pieces` may point to the wrong footnote or link.

    Both choices of side in conflicts are checked. Here "Two." would cite Z, so the answer is True:

      base: One.[^1]      ours: Zero.[^1] One.[^2]      theirs: One.[^1] Two.[^1]
            [^1]: A             [^1]: Z   [^2]: A               [^1]: A
    """
    old, in_ours, in_theirs = _old_and_changed_labels(texts)
    if not (labels := old & (in_ours | in_theirs)):
        return False
    outcomes = {join_pieces(with_cited_definitions(pieces), side) for side in SIDES}
    try:
        base, *sides = (_Version(text, labels) for text in texts)
        results = [_Version(text, labels) for text in outcomes]
    except InputError:
        return False
    for side, other in permutations(sides):
        renumbered = _renumbered(labels, base, side)
        # One side renumbered, and the other changed the definitions in another way.
        if renumbered and other.sources not in (base.sources, side.sources):
            return True
        for label in renumbered | {label for label in labels if _is_replaced(label, base, side)}:
            is_cited_as_before = side.citations[label] == base.citations[label]
            if _is_named_link(label) or (is_cited_as_before and side.defines(label)):
                is_always_miscited = all(_is_miscited(label, outcome, sides) for outcome in results)
                is_dead_link = is_always_miscited and not side.defines(label)
                if is_dead_link or _cites_anew(label, base, other):
                    return True
            elif any(_is_miscited(label, result, sides) for result in results):
                return True
    return False


def _cites_anew(label: str, base: _Version, side: _Version) -> bool:
    """Return whether `side` cites the footnote or link `label` in a place where `base` did not.

    It does if it has more citations, or has moved one to words that `base` already had. Rewording
    the sentence before an old citation does not count.
    """
    before, after = base.citations[label], side.citations[label]
    return after.total() > before.total() or any(lead in base.wording for lead in after - before)


def _is_miscited(label: str, result: _Version, sides: list[_Version]) -> bool:
    """Return whether a merge made a reference such as `[^1]` point to the wrong footnote or link.

    It did if the merged note `result` uses `label` in a place where none of `sides` used it with
    the definition that `result` has.
    """
    agreeing = [side for side in sides if side.sources.get(label) == result.sources.get(label)]
    intended = sum((side.citations[label] for side in agreeing), Counter[str]())
    return bool(result.citations[label] - intended)


def _renumbered(labels: set[str], base: _Version, side: _Version) -> set[str]:
    """Return the members of `labels` whose footnote seems to have another label in `side`.

    That is so if the text of its definition in `base`, or the words before one of its citations,
    now belong to another label. Named links, such as `[latest]`, never count.
    """
    gained = {clue for key in side.sources for clue in side.clues_to(key) - base.clues_to(key)}
    return {
        label
        for label in labels
        if not _is_named_link(label) and side.sources.get(label) != base.sources.get(label)
        if (base.clues_to(label) - side.clues_to(label)) & gained
    }


def _is_replaced(label: str, base: _Version, side: _Version) -> bool:
    """Return whether `side` deleted the definition of `label` in `base`, or swapped it for another.

    `label` is a footnote's or a reference link's. A mere rewording does not count, nor does a new
    address for a named link such as `[latest]`.
    """
    before, after = (version.sources.get(label, _UNDEFINED) for version in (base, side))
    if before in (after, _UNDEFINED):
        return False
    return after == _UNDEFINED or not (_is_named_link(label) or _is_reworded(before, after))


def _is_named_link(label: str) -> bool:
    """Return whether `label` is a link's name, such as `[latest]`, and not a footnote or a number.

    A named link keeps its meaning when its address changes.
    """
    return not (label.startswith("^") or label.isdigit())


def _is_reworded(before: str, after: str) -> bool:
    """Return whether `after` is only a light edit of the footnote or link definition `before`.

    It is if it only gained words, only lost words, or had a typo fixed. A change to a number is not
    a typo fix.
    """
    old, new = ({*words(source.casefold())} for source in (before, after))
    has_same_numbers = re.findall(r"\d+", before) == re.findall(r"\d+", after)
    return old <= new or new <= old or (has_same_numbers and is_respelled(before, after))


def _old_and_changed_labels(texts: Sides[str]) -> Sides[set[str]]:
    """Return three sets of footnote and link labels: the base's, and those that each side changed.

    A side's set has each label whose definition it added, changed or removed. The lines are not
    parsed, so this is quick, but also counts definitions inside code.
    """

    def definitions(text: str) -> set[tuple[str, str]]:
        """Return (label, content) for each footnote or link definition in `text`, even in code."""
        if "]:" not in text:
            return set()
        _, *parts = re.split(_DEFINITION, text)
        bodies = (re.split(r"\n\n(?=\S)", rest, maxsplit=1)[0].strip() for rest in parts[1::2])
        return set(zip(map(label_of, parts[::2]), bodies, strict=True))

    base, ours, theirs = map(definitions, texts)
    return Sides(*({label for label, _ in found} for found in (base, ours ^ base, theirs ^ base)))


def with_cited_definitions(pieces: list[Piece]) -> list[Piece]:
    """Return a merge's texts and conflicts, changed so that resolving cannot lose a new footnote.

    If a conflict holds only new footnote or link definitions that the note cites, each of its sides
    gets all of them. So choosing a side cannot leave a citation undefined.
    """
    conflicts = [piece for piece in pieces if isinstance(piece, Conflict)]
    if not any("]:" in found.ours + found.theirs for found in conflicts):
        return pieces
    agreed = "".join(piece for piece in pieces if isinstance(piece, str))
    defined = Counter(
        defined_labels(agreed + "".join(found.ours + found.theirs for found in conflicts))
    )
    whole = "".join(join_pieces(pieces, side) for side in SIDES)
    cited = {label_of(f"{use}:") for use in re.findall(r"\[[^][]+\](?!:)", whole)}

    def kept(conflict: Conflict) -> Conflict:
        """Return `conflict` with all its footnote and link definitions on both of its sides.

        It is returned unchanged unless it consists only of new definitions, each of which the note
        cites and defines just once.
        """
        both = conflict.ours + conflict.theirs
        is_needed = all(defined[label] == 1 and label in cited for label in defined_labels(both))
        if is_needed and not conflict.base and re.fullmatch(_ONLY_DEFINITIONS, both):
            return replace(conflict, ours=both, theirs=both)
        return conflict

    return [kept(piece) if isinstance(piece, Conflict) else piece for piece in pieces]


def defined_labels(text: str) -> list[str]:
    """Return the labels of the footnotes and links that `text` defines outside code, in order."""
    # `outside_code` does not classify the first line, so one is put before it.
    text = f"\n{text}\n"
    labels = {found.start(): label_of(found[1]) for found in re.finditer(_DEFINITION, text)}
    return [labels[offset] for offset in sorted(outside_code(text, list(labels)))]

"""Keep each side's new footnotes and link definitions its own, when both chose the same label.

    ours: One.[^1]      theirs: Two.[^1]      ->      One.[^1]  Two.[^1-2]
          [^1]: A             [^1]: B                 [^1]: A   [^1-2]: B

The two definitions are still a conflict, for a person to see. Any choice of side keeps both.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from notetree.markdown.tree import label_of
from notetree.threeway import Conflict, Piece, Sides, text_of
from notetree.tree.node import SIDES

if TYPE_CHECKING:
    from notetree.markdown.scan import Label

_DEFINITION = r"(?m)^[ \t>]*\[[^\]\n]+\]:"
_ONLY_DEFINITIONS = r"\n*(?:\[[^\]\n]+\]:.*\n(?:[ \t].*\n|\n)*+)*+"


def with_own_labels(texts: Sides[str]) -> tuple[Sides[str], set[str]]:
    """Return the texts with new labels for theirs, and both sides' labels that were one."""
    if "]:" not in texts.ours or "]:" not in texts.theirs:
        return texts, set()
    base, ours, theirs = (set(_labels(text)) for text in texts)
    if not (new := (ours & theirs) - base):
        return texts, set()
    # Imported only now, as the merge driver seldom has a use for links.
    from notetree.markdown.dialects import OBSIDIAN
    from notetree.markdown.retargeting import free_labels, relabelled
    from notetree.markdown.scan import NoteScan

    scans = [NoteScan(text, OBSIDIAN) for text in texts[1:]]
    lines = [text.split("\n") for text in texts[1:]]

    def differing(*labels: Iterable["Label"]) -> set[str]:
        """Return the keys that both sides have, and not on the same lines of text."""
        one, other = map(_lines_by_key, labels, lines)
        return {key for key in one.keys() & other.keys() if one[key] != other[key]}

    # If the same lines cite it on both sides, it is one footnote in two wordings.
    clashing = new & differing(*(scan.uses for scan in scans))
    clashing &= differing(*(scan.definitions.values() for scan in scans))
    renamed = free_labels(sorted(clashing), base | ours | theirs)
    return texts._replace(theirs=relabelled(scans[1], renamed)), {*renamed, *renamed.values()}


def with_cited_definitions(pieces: list[Piece]) -> list[Piece]:
    """Give both sides of a conflict between new definitions all of them, if the note cites them."""
    conflicts = [piece for piece in pieces if isinstance(piece, Conflict)]
    if not any("]:" in one.ours + one.theirs for one in conflicts):
        return pieces
    agreed = "".join(piece for piece in pieces if isinstance(piece, str))
    defined = Counter(_labels(agreed + "".join(one.ours + one.theirs for one in conflicts)))
    whole = "".join(text_of(pieces, side) for side in SIDES)
    cited = {label_of(f"{use}:") for use in re.findall(r"\[[^][]+\](?!:)", whole)}

    def kept(conflict: Conflict) -> Conflict:
        both = conflict.ours + conflict.theirs
        is_needed = all(defined[label] == 1 and label in cited for label in _labels(both))
        if is_needed and not conflict.base and re.fullmatch(_ONLY_DEFINITIONS, both):
            return replace(conflict, ours=both, theirs=both)
        return conflict

    return [kept(piece) if isinstance(piece, Conflict) else piece for piece in pieces]


def _lines_by_key(labels: Iterable["Label"], lines: list[str]) -> dict[str, set[str]]:
    found = defaultdict[str, set[str]](set)
    for label in labels:
        found[label.key].update(lines[number - 1].strip() for number in label.lines)
    return found


def _labels(text: str) -> list[str]:
    return [label_of(line) for line in re.findall(_DEFINITION, text)]

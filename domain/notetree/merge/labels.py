"""Keep each sentence with its own footnote or link definition, whatever labels the sides chose.

    ours: One.[^1]      theirs: Two.[^1]      ->      One.[^1]  Two.[^1-2]
          [^1]: A             [^1]: B                 [^1]: A   [^1-2]: B

The two definitions are still a conflict, for a person to see. Any choice of side keeps both.
"""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree.markdown.events import outside_code
from notetree.markdown.tree import label_of
from notetree.threeway import Conflict, Piece, Sides, text_of
from notetree.tree.node import SIDES

_DEFINITION = r"(?m)^[ \t>]*(\[[^\]\n]+\]:)(.*)"
# A definition goes on over its next lines, but after a blank line only if they are indented.
_ONLY_DEFINITIONS = r"\n*(?:\[[^\]\n]+\]:.*\n(?:.+\n|\n+(?:[ \t].*\n|\Z))*+\n*)*+"


class _Version:
    """One version of a note, with what each label stands for and where it is cited."""

    def __init__(self, text: str) -> None:
        # Imported only now, as the merge driver seldom has a use for links.
        from notetree.markdown.dialects import OBSIDIAN
        from notetree.markdown.scan import NoteScan

        self.scan, lines = NoteScan(text, OBSIDIAN), text.split("\n")
        self.sources = {
            key: " ".join(lines[n - 1].strip() for n in label.lines).partition("]:")[2].strip()
            for key, label in self.scan.definitions.items()
        }
        # The line of each citation, by its label.
        self.citations = defaultdict[str, list[str]](list)
        for use in self.scan.uses:
            self.citations[use.key].append(lines[use.lines.start - 1].strip())

    def changes_from(self, base: "_Version") -> set[str]:
        """Return the labels whose definitions this version added, edited or removed."""
        return {key for key, _ in self.sources.items() ^ base.sources.items()}


class Relabelled(NamedTuple):
    texts: Sides[str]
    # The labels that clashed, and their replacements.
    labels: set[str]


def with_own_labels(texts: Sides[str]) -> Relabelled | None:
    """Give each new definition of theirs another label if a new one of ours has its label.

    Return None if a side renumbered its footnotes while the other used the old numbers.
    """
    if not _may_clash(texts):
        return Relabelled(texts, set())
    from notetree.markdown.retargeting import free_labels, relabelled

    try:
        base, ours, theirs = map(_Version, texts)
    except NotetreeError:
        return Relabelled(texts, set())
    if _uses_old_numbers(base, ours, theirs) or _uses_old_numbers(base, theirs, ours):
        return None
    # If the same lines cite it on both sides, it is one footnote in two wordings.
    clashing = [
        key
        for key, source in ours.sources.items()
        if key not in base.sources and theirs.sources.get(key, source) != source
        if ours.citations[key] != theirs.citations[key]
    ]
    renamed = free_labels(clashing, {*base.sources, *ours.sources, *theirs.sources})
    own = texts._replace(theirs=relabelled(theirs.scan, renamed))
    return Relabelled(own, {*renamed, *renamed.values()})


def _may_clash(texts: Sides[str]) -> bool:
    """Say quickly whether both sides defined one label, or a side changed an old definition."""
    if all("]:" not in text for text in texts):
        return False
    base, *sides = ({*re.findall(_DEFINITION, text)} for text in texts)
    old, ours, theirs = (
        {label_of(label) for label, _ in lines} for lines in (base, *(s ^ base for s in sides))
    )
    return bool(ours & theirs or old & (ours | theirs))


def _uses_old_numbers(base: _Version, side: _Version, other: _Version) -> bool:
    """Say whether `side` may have renumbered the footnotes, while `other` used the old numbers.

    base: One.[^1]      side: Zero.[^1] One.[^2]      other: One.[^1] Two.[^1]

    A change of just one definition is an edit. Any more than that could be a renumbering.
    """
    changed = side.changes_from(base)
    old = changed & base.sources.keys()
    if not old or (len(changed) == 1 and old <= side.sources.keys()):
        return False
    if any(len(other.citations[key]) > len(base.citations[key]) for key in old):
        return any(other.citations[key] != side.citations[key] for key in old)
    rivals = other.changes_from(base) & other.changes_from(side)
    is_moved = any(base.sources[key] in side.sources.values() for key in old)
    return bool(rivals if is_moved else rivals & changed)


def with_cited_definitions(pieces: list[Piece]) -> list[Piece]:
    """If a conflict holds only new definitions that the note cites, put all on both its sides."""
    conflicts = [piece for piece in pieces if isinstance(piece, Conflict)]
    if not any("]:" in one.ours + one.theirs for one in conflicts):
        return pieces
    agreed = "".join(piece for piece in pieces if isinstance(piece, str))
    defined = Counter(defined_labels(agreed + "".join(one.ours + one.theirs for one in conflicts)))
    whole = "".join(text_of(pieces, side) for side in SIDES)
    cited = {label_of(f"{use}:") for use in re.findall(r"\[[^][]+\](?!:)", whole)}

    def kept(conflict: Conflict) -> Conflict:
        both = conflict.ours + conflict.theirs
        is_needed = all(defined[label] == 1 and label in cited for label in defined_labels(both))
        if is_needed and not conflict.base and re.fullmatch(_ONLY_DEFINITIONS, both):
            return replace(conflict, ours=both, theirs=both)
        return conflict

    return [kept(piece) if isinstance(piece, Conflict) else piece for piece in pieces]


def defined_labels(text: str) -> list[str]:
    """Return the labels of the footnotes and links that a text defines."""
    # `outside_code` does not classify the first line, so one is put before it.
    text = f"\n{text}\n"
    labels = {found.start(): label_of(found[1]) for found in re.finditer(_DEFINITION, text)}
    return [labels[offset] for offset in sorted(outside_code(text, list(labels)))]

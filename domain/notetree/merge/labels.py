"""Keep each sentence with its own footnote or link definition, whatever labels the sides chose.

    ours: One.[^1]      theirs: Two.[^1]      ->      One.[^1]  Two.[^1-2]
          [^1]: A             [^1]: B                 [^1]: A   [^1-2]: B

The two definitions are still a conflict, for a person to see. Any choice of side keeps both.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from notetree.errors import NotetreeError
from notetree.markdown.events import outside_code
from notetree.markdown.tree import label_of
from notetree.threeway import Conflict, Piece, Sides, text_of
from notetree.tree.node import SIDE_AND_OTHER, SIDES

_DEFINITION = r"(?m)^[ \t>]*(\[[^\]\n]+\]:)(.*)"
_ONLY_DEFINITIONS = r"\n*(?:\[[^\]\n]+\]:.*\n(?:[ \t].*\n|\n)*+)*+"


class _Version:
    """One version of a note, with each label's definition and the lines that cite it."""

    def __init__(self, text: str) -> None:
        # Imported only now, as the merge driver seldom has a use for links.
        from notetree.markdown.dialects import OBSIDIAN
        from notetree.markdown.scan import NoteScan

        self.text, self._scan, lines = text, NoteScan(text, OBSIDIAN), text.split("\n")
        self.sources = {
            key: " ".join(lines[n - 1].strip() for n in label.lines).partition("]:")[2].strip()
            for key, label in self._scan.definitions.items()
        }
        self.citations = defaultdict[str, set[str]](set)
        for use in self._scan.uses:
            self.citations[use.key].add(lines[use.lines.start - 1].strip())

    def relabelled(self, labels: Mapping[str, str]) -> "_Version":
        from notetree.markdown.retargeting import relabelled

        return _Version(relabelled(self._scan, labels)) if labels else self

    def renumbering_in(self, later: "_Version") -> dict[str, str]:
        """Return the new label of each definition that a later version has under another one."""
        labels = {source: key for key, source in later.sources.items()}
        return {
            key: labels[source]
            for key, source in self.sources.items()
            if later.sources.get(key) != source and source in labels
            if self.sources.get(labels[source]) != source
        }


def with_own_labels(texts: Sides[str]) -> tuple[Sides[str], set[str]]:
    """Rename labels so that each means one thing in all three texts.

    Return the texts, and the old and new labels of the definitions to which both sides gave one.
    """
    if not _may_clash(texts):
        return texts, set()
    from notetree.markdown.retargeting import free_labels

    try:
        base, ours, theirs = versions = _renumbered_alike(Sides(*map(_Version, texts)))
    except NotetreeError:
        return texts, set()

    def clashes(key: str) -> bool:
        if len({version.sources.get(key) for version in versions}) < 3:
            return False
        # If the same lines cite it on both sides, it is one footnote in two wordings.
        one, other = ours.citations[key], theirs.citations[key]
        return bool(one and other) and (
            one.isdisjoint(other) if key in base.sources else one != other
        )

    clashing = [key for key in ours.sources if key in theirs.sources and clashes(key)]
    renamed = free_labels(clashing, {key for version in versions for key in version.sources})
    return Sides(base.text, ours.text, theirs.relabelled(renamed).text), {
        *renamed,
        *renamed.values(),
    }


def _may_clash(texts: Sides[str]) -> bool:
    """Say quickly whether both sides defined one label, or one side relabelled a definition."""
    if "]:" not in texts.ours and "]:" not in texts.theirs:
        return False
    base, *sides = (
        {(label_of(label), source) for label, source in re.findall(_DEFINITION, text)}
        for text in texts
    )
    ours, theirs = (dict(side - base) for side in sides)
    old_sources = {source for _, source in base}
    return bool(ours.keys() & theirs.keys() or old_sources & {*ours.values(), *theirs.values()})


def _renumbered_alike(versions: Sides[_Version]) -> Sides[_Version]:
    """If a side renumbered its footnotes, renumber the base's and the other side's alike."""
    from notetree.markdown.retargeting import free_labels

    base = versions.base
    for side, other in SIDE_AND_OTHER:
        model, follower = versions[side], versions[other]
        if not (renumbering := base.renumbering_in(model)):
            continue
        taken = {key for version in versions for key in version.sources}
        # What else had one of those numbers makes way, be it old or the other side's.
        old = renumbering | free_labels(
            {*renumbering.values()} & base.sources.keys() - renumbering.keys(), taken
        )
        origins = {now: was for was, now in base.renumbering_in(follower).items()}
        left = {*origins.values()}
        labels = {}
        for key, source in follower.sources.items():
            if key in origins or (key in base.sources and key not in left):
                was = origins.get(key, key)
                labels[key] = old.get(was, was)
            elif model.sources.get(key, source) != source:
                labels |= free_labels([key], taken | {*old.values()})
        changed = {side: model, other: follower.relabelled(labels)}
        return Sides(base.relabelled(old), *(changed[one] for one in SIDES))
    return versions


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
    # `outside_code` cannot tell for the very first line.
    text = f"\n{text}\n"
    labels = {found.start(): label_of(found[1]) for found in re.finditer(_DEFINITION, text)}
    return [labels[offset] for offset in sorted(outside_code(text, list(labels)))]

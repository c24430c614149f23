"""Settle conflicts as a person chose: for one side, or for both."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from dataclasses import replace
from itertools import accumulate, pairwise, takewhile

from notetree.merge.envelope import without_envelope
from notetree.merge.fences import breaks_data, crosses_a_fence, data_fences
from notetree.merge.labels import defined_labels, with_cited_definitions
from notetree.merge.markers import is_readable, read_markers
from notetree.merge.options import MergeOptions, Take
from notetree.records.frontmatter import body_of
from notetree.text.encoding import BOM
from notetree.text.lines import split_lines, usual_ending
from notetree.threeway import Conflict, Piece, Reason, Resolution, Rule, text_of
from notetree.tree.node import OURS, SIDES, THEIRS

# A line of an item, a table or a quote. Plain text right below one would be read as more of it.
_IN_A_BLOCK = r"[-+*] |\d+[.)] |[ \t|>]"
_BLOCK_ID = r"(?m)(?<!\S)\^[A-Za-z0-9-]+(?=[ \t]*$)"


def taken(pieces: list[Piece], options: MergeOptions, own_text: str | None = None) -> list[Piece]:
    """Settle each conflict as `options.take` says. `own_text` is the chosen side's whole note."""
    if not options.take:
        return pieces
    if options.take is Take.BOTH:
        return _with_both(pieces)
    side, pieces = options.preferred, with_cited_definitions(pieces)
    settled: list[Piece] = []
    for piece in pieces if own_text is None else with_gaps_closed(pieces, side, [own_text]):
        if isinstance(piece, Conflict):
            step = Resolution(options.kept(side), piece.heading_path, piece.field)
            settled += [step, text_of([piece], side)]
        else:
            settled.append(piece)
    return settled


def _with_both(pieces: list[Piece]) -> list[Piece]:
    """Keep both sides of each conflict, except where the note could not be read with both."""
    texts = {side: text_of(pieces, side) for side in SIDES}
    both = "".join(map(_both_texts, pieces))
    is_breaking = breaks_data(both, *texts.values())
    # Keeping both sides must not define a name twice, unless a side already did.
    allowed = _names_defined(texts[OURS]) | _names_defined(texts[THEIRS])
    doubled = _names_defined(both) - allowed
    in_frontmatter, in_data = set[int](), set[int]()
    for side, text in texts.items():
        head = len(text) - len(body_of(text.removeprefix(BOM))) - text.startswith(BOM)
        fences = [fence.span for fence in data_fences(text)] if is_breaking else []
        offsets = accumulate((len(text_of([piece], side)) for piece in pieces), initial=0)
        for k, (start, end) in enumerate(pairwise(offsets)):
            if start < head:
                in_frontmatter.add(k)
            elif any(start <= span.stop and span.start <= end for span in fences):
                in_data.add(k)
    settled: list[Piece] = []
    for k, piece in enumerate(pieces):
        if not isinstance(piece, Conflict) or k in in_frontmatter:
            settled.append(piece)
        elif k in in_data or _exclude_each_other(piece, doubled):
            settled.append(replace(piece, reason=Reason.BROKEN_RULE))
        else:
            settled += [Resolution(Rule.KEPT_BOTH, piece.heading_path), _both_texts(piece)]
    return settled


def _exclude_each_other(conflict: Conflict, doubled: Counter[str]) -> bool:
    """Say whether keeping both sides would leave a fence open, or define a `doubled` name."""
    if crosses_a_fence(conflict.ours) and crosses_a_fence(conflict.theirs):
        return True
    return any(doubled[name] for name in _names_defined(conflict.ours + conflict.theirs))


def _names_defined(text: str) -> Counter[str]:
    """Count how often a text defines each label and each block id."""
    return Counter([*defined_labels(text), *re.findall(_BLOCK_ID, text)])


def _both_texts(piece: Piece) -> str:
    """Return a piece's text. In a conflict, a blank line keeps their blocks from running on."""
    if not isinstance(piece, Conflict):
        return text_of([piece])
    ours, theirs = piece.ours, piece.theirs
    if not (ours.strip() and theirs.strip()) or ours.endswith("\n\n") or theirs.startswith("\n"):
        return ours + theirs
    runs_on = re.match(_IN_A_BLOCK, split_lines(ours)[-1]) and not re.match(_IN_A_BLOCK, theirs)
    return ours + usual_ending(ours) * bool(runs_on or "\n\n" in ours + theirs) + theirs


def with_gaps_closed(pieces: list[Piece], side: int, sources: Iterable[str]) -> list[Piece]:
    """Remove the extra blank lines that remain where the chosen side of a conflict is empty."""
    own, closed = "".join(f"\0{without_envelope(text)}\0" for text in sources), list(pieces)
    parts = [text_of([piece], side) for piece in pieces]
    for k, piece in enumerate(pieces):
        if isinstance(piece, Conflict) and not parts[k]:
            above, below = (
                [*takewhile(lambda n: not parts[n].strip(), places)]
                for places in (range(k - 1, -1, -1), range(k + 1, len(parts)))
            )
            start, end = min(above, default=k), max(below, default=k) + 1
            gaps = ["".join(parts[n] for n in run) for run in (above, below)]
            before, after = "".join(parts[max(start - 1, 0) : start]), "".join(parts[end : end + 1])
            # Blank lines that the side has itself, as in code, stay.
            if (before or "\0") + "".join(gaps) + (after or "\0") in own:
                continue
            narrower = below if not before or (after and len(gaps[0]) > len(gaps[1])) else above
            for n in narrower:
                if isinstance(pieces[n], str):
                    closed[n] = parts[n] = ""
    return closed


def settle_markers(text: str, options: MergeOptions, quoted: Container[str] = ()) -> str | None:
    """Settle a text's markers as `options.take` says. Return None unless all can be settled.

    `quoted` are the lines that only look like markers.
    """
    pieces = taken(read_markers(text.removeprefix(BOM), quoted), options)
    kinds = set(map(type, pieces))
    if Conflict in kinds or Resolution not in kinds or not is_readable(text, quoted):
        return None
    return BOM * text.startswith(BOM) + text_of(pieces)

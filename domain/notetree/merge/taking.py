"""Settle conflicts as a person chose: for one side, or for both."""

from collections.abc import Container, Iterator

from notetree.merge.markers import is_readable, read_markers
from notetree.merge.options import MergeOptions, Take
from notetree.records.frontmatter import body_of
from notetree.text.encoding import BOM
from notetree.threeway import Conflict, Piece, Resolution, Rule, text_of
from notetree.tree.node import SIDES


def taken(pieces: list[Piece], options: MergeOptions) -> Iterator[Piece]:
    """With each conflict settled as `options.take` says. Frontmatter cannot hold both sides."""
    # For each side, how much of its frontmatter is still to come.
    heads = {
        side: len(text) - len(body_of(text))
        for side in (SIDES if options.take is Take.BOTH else ())
        for text in [text_of(pieces, side).removeprefix(BOM)]
    }
    for piece in pieces:
        if not (options.take and isinstance(piece, Conflict)) or any(n > 0 for n in heads.values()):
            yield piece
        elif options.take is Take.BOTH:
            yield Resolution(Rule.KEPT_BOTH, piece.heading_path)
            yield piece.ours + piece.theirs
        else:
            yield Resolution(options.kept(options.preferred), piece.heading_path, piece.field)
            yield text_of([piece], options.preferred)
        heads = {side: left - len(text_of([piece], side)) for side, left in heads.items()}


def settle_markers(text: str, options: MergeOptions, quoted: Container[str] = ()) -> str | None:
    """A marked text with `options.take` applied, or None if it has no markers that allow that.

    `quoted` are the lines that only look like markers.
    """
    pieces = list(taken(read_markers(text.removeprefix(BOM), quoted), options))
    kinds = set(map(type, pieces))
    if Conflict in kinds or Resolution not in kinds or not is_readable(text, quoted):
        return None
    return BOM * text.startswith(BOM) + text_of(pieces)

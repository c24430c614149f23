"""Step back without parsing a whole note, where an edit left a section's headings alone.

Most commits are of this kind. The answers are those of `Step`, which decides all the others.
"""

from functools import lru_cache

from notetree.diff.note import Migrations, Outliner
from notetree.history.step import Extent, Place, Trace
from notetree.markdown.chunks import Chunk, Recut, definitions_in
from notetree.markdown.parse import parse_note
from notetree.tree.match import Matching
from notetree.tree.node import HeadingPath, Tree

# Each excerpt is needed twice: as the old version of one commit, and the new one of the next.
_parse = lru_cache(maxsize=2)(parse_note)


def shortcut(old: Recut, new: list[Chunk], place: Place, extent: Extent) -> Trace | None:
    position = place.position
    if position < old.same_start and extent is Extent.OWN_TEXT:
        return Trace(place)
    if position >= len(new) - old.same_end:
        earlier = position + len(old.chunks) - len(new)
    elif position < old.same_start or _headings(old.chunks) == _headings(new):
        earlier = position
    else:
        return None
    (old_above, before), (above, after) = (
        _excerpt(old.chunks, earlier, extent),
        _excerpt(new, position, extent),
    )
    if _headings(old_above + before) != _headings(above + after) or len(old_above) != len(above):
        return None
    if before == after:
        return Trace(Place(place.path, earlier), ())
    if not (position and _is_lone_edit(old, new)):
        return None
    # The empty line keeps the text from being taken for frontmatter.
    lead = "\n" + definitions_in(new) + "".join([chunk.heading_source for chunk in above])
    one, other = (
        Tree(_parse(lead + "".join([c.text for c in side]), place.path).root)
        for side in (before, after)
    )
    # Cut off from its footnote, a heading reads differently.
    names = [chunk.heading for chunk in above + after]
    if any([node.heading for node in tree.nodes[1:]] != names for tree in (one, other)):
        return None
    matching = Matching(one, other)
    matching.new_of.update(zip(one.nodes, other.nodes, strict=True))
    matching.old_of.update(zip(other.nodes, one.nodes, strict=True))
    outliner, changes = Outliner(matching, place.path, Migrations()), []
    for was, now, section in zip(before, after, other.nodes[-len(after) :], strict=True):
        found = [*outliner.changes(section)] if was != now else []
        if was != now and not found:
            return None
        changes += found
    return Trace(Place(place.path, earlier), tuple(changes))


def heading_path_at(chunks: list[Chunk], position: int) -> HeadingPath:
    above, own = _excerpt(chunks, position, Extent.OWN_TEXT)
    return tuple(chunk.heading for chunk in above + own if chunk.level)


def _excerpt(chunks: list[Chunk], position: int, extent: Extent) -> tuple[list[Chunk], list[Chunk]]:
    """A section's ancestors, and the section with or without what is below it."""
    above, level = [], chunks[position].level
    for chunk in chunks[position:0:-1]:
        if chunk.level < level:
            above.append(chunk)
            level = chunk.level
    end = position + 1
    while (
        extent is not Extent.OWN_TEXT
        and end < len(chunks)
        and chunks[end].level > chunks[position].level
    ):
        end += 1
    return above[::-1], chunks[position:end]


def _is_lone_edit(old: Recut, new: list[Chunk]) -> bool:
    """With two, the texts may have changed places, which only the matcher can tell."""
    start, end = old.same_start, len(new) - old.same_end
    if len(old.chunks) != len(new) or _headings(old.chunks[start:end]) != _headings(new[start:end]):
        return False
    return (
        sum(was != now for was, now in zip(old.chunks[start:end], new[start:end], strict=True)) <= 1
    )


def _headings(chunks: list[Chunk]) -> list[str]:
    return [chunk.heading_source for chunk in chunks]

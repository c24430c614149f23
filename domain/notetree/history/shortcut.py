"""Trace a section back through a commit that changed no heading, without parsing the whole note.

Most commits are of this kind. The answers equal those of `NoteStep`, which handles all other
commits. A note is given here as chunks: each is a heading with the text up to the next heading.
"""

from dataclasses import replace
from functools import lru_cache

from notetree.diff.fields import frontmatter_changes
from notetree.diff.model import Change
from notetree.diff.note import Migrations, Outliner
from notetree.history.step import Extent, SectionRef, Trace
from notetree.markdown.chunks import Chunk, Recut, definitions_in
from notetree.markdown.parse import parse_note
from notetree.text.lines import line_endings, trimmed
from notetree.tree.node import HeadingPath, Matching, Tree

# Each excerpt is needed twice: as the old version of one commit, and the new one of the next.
_parse = lru_cache(maxsize=4)(parse_note)


def shortcut(old: Recut, new: list[Chunk], place: SectionRef, extent: Extent) -> Trace | None:
    """Return where the section at `place` was before a commit and how it changed, by a quick check.

    `old` and `new` are the note's two versions, cut at their headings. `extent` says whether to
    look at the section alone, its subsections too, or the whole note. Return None if only a full
    diff of the note can tell, as when the section's heading changed.
    """
    if extent is Extent.NOTE:
        return _whole_note(old, new, place)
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
    if [chunk.text for chunk in before] == [chunk.text for chunk in after]:
        return Trace(SectionRef(place.path, earlier), ())
    edited = _lone_edit(old, new)
    changes = _changes(old, new, edited[0], place.path) if edited else ()
    return Trace(place, changes) if changes else None


def _whole_note(old: Recut, new: list[Chunk], place: SectionRef) -> Trace | None:
    """Return what a commit changed in the note at `place`, if a quick comparison can tell.

    `old` and `new` are the note's two versions, cut at their headings. At most the frontmatter and
    one section's text may differ. Return None if more does, or if in doubt, so that the caller runs
    a full diff.
    """
    if (edited := _lone_edit(old, new)) is None:
        return None
    changes = _changes(old, new, edited[0], place.path) if edited else ()
    # If the line endings changed, only `NoteStep` can say what that means for the whole note.
    old_endings, new_endings = (
        line_endings(chunks[0].head + "".join(chunks[k].text for k in edited)).keys()
        for chunks in (old.chunks, new)
    )
    if old_endings != new_endings or (edited and not changes):
        return None
    if old.chunks[0].head == new[0].head:
        return Trace(place, changes)
    was, now = (_parse(chunks[0].head, place.path) for chunks in (old.chunks, new))
    header = tuple(frontmatter_changes(was.frontmatter, now.frontmatter))
    return Trace(place, header + changes) if header and was.bom == now.bom else None


def _changes(old: Recut, new: list[Chunk], position: int, path: str) -> tuple[Change, ...]:
    """Return the changes to the section at index `position` between two versions of a note.

    `old` and `new` are the versions, cut at their headings. For speed, only that section and its
    ancestors' headings are parsed. Return () if the headings then parse differently than in the
    whole note.
    """
    above, (chunk,) = _excerpt(new, position, Extent.OWN_TEXT)
    texts = old.chunks[position].text, chunk.text
    # The empty line keeps the text from being taken for frontmatter.
    lead = "\n" + definitions_in(new) + "".join(_headings(above))
    old_tree, new_tree = (Tree(_parse(lead + text, path).root) for text in old.folded or texts)
    # A heading with a footnote reference parses differently without the footnote's definition.
    names = [part.heading for part in (*above, chunk) if part.level]
    if any([node.heading for node in tree.nodes[1:]] != names for tree in (old_tree, new_tree)):
        return ()
    matching = Matching(old_tree, new_tree)
    matching.new_of.update(zip(old_tree.nodes, new_tree.nodes, strict=True))
    matching.old_of.update(zip(new_tree.nodes, old_tree.nodes, strict=True))
    # A merge commit is judged by comparing whole texts, so the changes get back the unchanged lines
    # that were folded away. The blocks' line numbers are then wrong, but history shows no text.
    was, now = (trimmed(text[len(chunk.heading_source) :]) for text in texts)
    return tuple(
        replace(change, old_text=was, new_text=now) if change.kind.subject == "section" else change
        for change in Outliner(matching, path, Migrations()).changes(new_tree.nodes[-1])
    )


def heading_path_at(chunks: list[Chunk], position: int) -> HeadingPath:
    """Return the headings from the outermost ancestor down to the section at index `position`.

    `chunks` is a note cut at its headings.
    """
    above, own = _excerpt(chunks, position, Extent.OWN_TEXT)
    return tuple(chunk.heading for chunk in above + own if chunk.level)


def _excerpt(chunks: list[Chunk], position: int, extent: Extent) -> tuple[list[Chunk], list[Chunk]]:
    """Return (the ancestors of the section at index `position`, that section and its subsections).

    `chunks` is a note cut at its headings, and both results are lists of chunks. The subsections
    are left out if `extent` is `OWN_TEXT`.
    """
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


def _lone_edit(old: Recut, new: list[Chunk]) -> list[int] | None:
    """Return `[index]` of the only section whose text differs in two versions of a note.

    `old` and `new` are the versions, cut at their headings. Return `[]` if no section differs, and
    None if a heading or several sections do. Two texts may then have changed places, which only a
    full diff can detect.
    """
    start, end = old.same_start, len(new) - old.same_end
    if len(old.chunks) != len(new) or _headings(old.chunks[start:end]) != _headings(new[start:end]):
        return None
    edited = [k for k in range(start, end) if old.chunks[k].text != new[k].text]
    return edited if len(edited) <= 1 else None


def _headings(chunks: list[Chunk]) -> list[str]:
    """Return the Markdown source of each heading in `chunks`, a note cut at its headings."""
    return [chunk.heading_source for chunk in chunks]

"""Collect the old and the new text of the blocks, headings and fields that a change touched.

Each of these is a passage. `lost.py` uses them to find lost text.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from notetree.diff.blocks import Excerpt
from notetree.diff.fields import loose_lines
from notetree.diff.note import ChangedSections
from notetree.diff.passages import Passage, add_cell, add_sentences, block_passage, row_cells
from notetree.markdown.links import file_key
from notetree.markdown.model import Note, Section
from notetree.markdown.tree import TextNode
from notetree.records.frontmatter import Field
from notetree.records.values import Scalar, Value, spelled
from notetree.text.words import words
from notetree.vault.correspondence import Correspondence, is_stamp_field

# A shorter value that is replaced, such as a status or a date, is updated and not lost.
_PROSE_WORDS = 5
# The fields of a map's node or a canvas's card that people write, if only with one word.
_WRITTEN_KEYS = ("label", "name", "title", "note", "description")


class TouchedText:
    """The blocks, headings and fields that a change touched, as input to the search for lost text.

    `old` lists the old passages that may have lost text, and `new` the new passages that may have
    received it. Both are in the order of the notes and of their text.
    """

    def __init__(self, found: Correspondence, changed: ChangedSections) -> None:
        self.old: list[Passage] = []
        self.new: list[Passage] = []
        # The old sections that are gone, and those of which some block is in the new vault.
        self.removed: set[Section] = set()
        self.with_kept_blocks: set[Section] = set()
        self._blocks = changed.blocks
        self._new_blocks: dict[TextNode, Passage] = {}
        arrived, departed = found.migrations.arrived, found.migrations.departed_to
        came_from = {arrival.section: after for after, arrival in arrived.items()}
        for path, (before, after) in found.pairs.items():
            matching, (was, now) = found.matchings[path], found.files[path]
            if now and now != was:
                self.new.append(Passage(path, after.root, "name", "").add(file_key(now), "line"))
            first = len(self.old)
            self._add_fields(path, after.root, before.frontmatter.fields, after.frontmatter.fields)
            if before.frontmatter.text != after.frontmatter.text:
                self._add_loose_lines(path, before, after)
            for section in matching.new.nodes:
                earlier = matching.old_of.get(section)
                if section in arrived:
                    earlier = arrived[section].section
                elif earlier in departed:
                    earlier = None
                self._add_new(path, earlier, section)
            for section in matching.old.nodes:
                if section in departed:
                    self._add_old(departed[section], section, came_from[section])
                else:
                    self._add_old(path, section, matching.new_of.get(section))
            for passage in self.old[first:]:
                passage.source = path
        for passage in self.old:
            self._find_partner(passage)

    def _add_new(self, path: str, before: Section | None, after: Section) -> None:
        """Record the text that an edit may have added to the section `after` of the note `path`.

        Its new or changed heading and blocks are appended to `self.new`, and so are the fields of a
        new section. `before` is the section's old version, or None if it is new.
        """
        if _has_worded_heading(after) and not (before and before.heading == after.heading):
            self.new.append(
                Passage(path, after, "heading", after.heading).add(after.heading, "line")
            )
        if before is None:
            self._add_fields(path, after, (), after.fields, is_data=True)
        _, excerpt = self._blocks.excerpts.get(after, (None, None))
        for node in self._changed_blocks(excerpt, is_old=False):
            self._new_blocks[node] = block_passage(path, after, node)
            self.new.append(self._new_blocks[node])
        if _is_uncut(after) and not (before and before.body == after.body):
            self.new.append(add_sentences(Passage(path, after, "text", after.body), after.body))

    def _add_old(self, path: str, before: Section, after: Section | None) -> None:
        """Record the text that an edit may have removed from the section `before` of `path`.

        Its changed or removed heading, fields and blocks are appended to `self.old`. `after` is the
        section's new version, or None if it was removed.
        """
        section = after or before
        if after is None:
            self.removed.add(before)
        # Renaming a heading loses nothing. But a mind map node's label is all of its text, so it
        # can be lost.
        is_relabelled = after and after.heading != before.heading and before.traits.names_parent
        if _has_worded_heading(before) and (
            not after or (is_relabelled and _is_prose(before.heading))
        ):
            passage = Passage(path, section, "heading", before.heading)
            self.old.append(passage.add(before.heading, "heading"))
        if before.fields or (after and after.fields):
            self._add_fields(
                path, section, before.fields, after.fields if after else (), is_data=True
            )
        columns: dict[tuple[TextNode | None, str], Passage] = {}
        excerpt = self._blocks.excerpts.get(section, (None, None))[0]
        if excerpt and excerpt.section is not before:
            # A section became a new note's preamble. The excerpt is that section's, and
            # `before` is the empty preamble with which a new note is paired.
            excerpt = None
        if excerpt and any(
            n in self._blocks.matching.new_of and words(n.body) for n in excerpt.spans
        ):
            self.with_kept_blocks.add(before)
        for node in self._changed_blocks(excerpt, is_old=True):
            partner = self._blocks.matching.new_of.get(node)
            if node.is_row and partner:
                self._add_row(path, section, node, partner, columns)
            else:
                self.old.append(block_passage(path, section, node))
        if _is_uncut(before) and not (after and before.body == after.body):
            self.old.append(add_sentences(Passage(path, section, "text", before.body), before.body))

    def _changed_blocks(self, excerpt: Excerpt | None, *, is_old: bool) -> Iterator[TextNode]:
        """Yield the blocks in `excerpt` that are absent or different in the note's other version.

        `excerpt` covers blocks of one section, in the old version if `is_old` and else in the new.
        """
        if not excerpt:
            return
        partners = self._blocks.matching.new_of if is_old else self._blocks.matching.old_of
        for node in excerpt.spans:
            if node not in partners or partners[node].source != node.source:
                yield node

    def _add_row(
        self,
        path: str,
        section: Section,
        row: TextNode,
        partner: TextNode,
        columns: dict[tuple[TextNode | None, str], Passage],
    ) -> None:
        """Record an edited table `row`'s cells in `self.old`, for the search for lost text.

        `partner` is the row's new version. The cells of a dropped column are instead gathered in
        one entry for that column, which is kept in `columns`.
        """
        passage = Passage(path, section, "row", row.source.rstrip("\n"), node=row)
        self.old.append(passage)
        old_cells, new_cells = row_cells(row), row_cells(partner)
        for k, cell in enumerate(old_cells):
            name = row.columns[k] if k < len(row.columns) else ""
            at = _new_column(k, row.columns, partner.columns)
            if at is None:
                key = self._blocks.matching.old.parent[row], name
                if key not in columns:
                    columns[key] = Passage(path, section, "column", name)
                    self.old.append(columns[key])
                columns[key].add(cell, "cell")
            elif k and at < len(new_cells) and new_cells[at] and not _is_prose(cell):
                # The first cell says which row it is. Any other short one was updated.
                passage.add(cell, "syntax")
            else:
                add_cell(passage, cell)

    def _find_partner(self, passage: Passage) -> None:
        """Find the new version of `passage`, a block of a note before an edit, if it has one.

        Store it in `passage.partner`, and set `passage.has_stayed` to whether the block was not
        moved.
        """
        if passage.node and (after := self._blocks.matching.new_of.get(passage.node)):
            passage.partner = self._new_blocks.get(after)
            passage.has_stayed = self._blocks.stayed(passage.node) is not None

    def _add_loose_lines(self, path: str, before: Note, after: Note) -> None:
        """Record the frontmatter comments and other lines outside any field that an edit changed.

        Those only in `before` are appended to `self.old`, and those only in `after` to `self.new`.
        """
        old, new = (loose_lines(note.frontmatter) for note in (before, after))
        for passages, lines, others in ((self.old, old, {*new}), (self.new, new, {*old})):
            passages += (
                Passage(path, after.root, "comment", line).add(line, "comment")
                for line in lines
                if line not in others
            )

    def _add_fields(
        self,
        path: str,
        section: Section,
        old: Sequence[Field],
        new: Sequence[Field],
        *,
        is_data: bool = False,
    ) -> None:
        """Record the fields of `section` that differ from `old` to `new`, to find lost text.

        The two versions are appended to `self.old` and `self.new`. Automatic fields, such as
        timestamps, are skipped. `is_data` marks the fields of a mind map or a canvas, where only
        text that people wrote counts.
        """
        values: dict[str, tuple[list[Value], list[Value]]] = defaultdict(lambda: ([], []))
        for side, fields in enumerate((old, new)):
            for field in fields:
                values[field.key][side].append(field.value)
        for key, (before, after) in values.items():
            if before == after or is_stamp_field(key):
                continue
            was, now = ([*_written(key, side, is_data)] for side in (before, after))
            gone, come = [t for t in was if t not in {*now}], [t for t in now if t not in {*was}]
            # In a list of several members, a new one does not count as replacing a removed one.
            is_list = len(was) > 1 and isinstance(before[0], list)
            is_one_value = bool(now) and isinstance(after[0], Scalar)
            is_replaced = not is_list and (is_one_value or len(come) >= len(gone))
            shown = ", ".join(was) if is_data else "\n".join(map(spelled, before))
            passage = Passage(path, section, "field", shown, key, has_stayed=True)
            passage.partner = Passage(path, section, "field", "", key)
            passage.add(key, "syntax")
            for text in was:
                if text not in gone or (is_replaced and not _is_prose(text)):
                    passage.add(text, "syntax")
                else:
                    add_sentences(passage, text)
            for text in come:
                add_sentences(passage.partner, text)
            self.new.append(passage.partner)
            self.old.append(passage)


def _written(key: str, value: Value, is_data: bool) -> Iterator[str]:
    """Yield the texts in the `value` of the field `key`, at any depth, except booleans and nulls.

    Blank texts are skipped. `is_data` marks a field of a mind map or canvas. There, single ASCII
    words such as ids are skipped too, except URLs and the values of keys that people fill in, such
    as `label`.
    """
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _written(name, member, is_data)
    elif not isinstance(value, Scalar):
        for member in value:
            yield from _written(key, member, is_data)
    elif value.type not in ("bool", "null") and value.text.strip():
        is_prose = " " in value.text or "://" in value.text or not value.text.isascii()
        if not is_data or is_prose or key in _WRITTEN_KEYS:
            yield value.text


def _is_prose(text: str) -> bool:
    """Return whether `text` has enough words to be prose, and not a short value like a status."""
    return len(words(text)) >= _PROSE_WORDS and not (text.isascii() and text.count(" ") < 3)


def _has_worded_heading(section: Section) -> bool:
    """Return whether `section` has a heading that a person wrote.

    A canvas card has none, since its id stands in as its heading.
    """
    identity = section.traits.identity
    return bool(section.level) and not (identity and identity.key == section.heading)


def _is_uncut(section: Section) -> bool:
    """Return whether `section` has text but no blocks, as when it stands for a card in a canvas."""
    return bool(section.body.strip()) and not section.blocks


def _new_column(at: int, old: tuple[str, ...], new: tuple[str, ...]) -> int | None:
    """Return the new position of a table's `old` column number `at`, or None if it was dropped.

    `old` and `new` are the column names. A renamed column is recognised if as many names were added
    as were removed.
    """
    if old == new or at >= len(old):
        return at
    if old[at] in new:
        return new.index(old[at])
    gone = [k for k, name in enumerate(old) if name not in new]
    come = [k for k, name in enumerate(new) if name not in old]
    return come[gone.index(at)] if len(gone) == len(come) else None

"""Count the blocks, lines, sentences and keys of one note, for the check of a merge's result."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from notetree.markdown.conventions import (
    Attribute,
    attribute_lines,
    has_attributes,
    is_finished,
    split_block,
    without_list_syntax,
)
from notetree.markdown.keys import unique_keys
from notetree.markdown.model import Note
from notetree.markdown.tree import DEFINITIONS, PROSE, TextNode, is_label, label_of
from notetree.merge.wording import task_words
from notetree.tree.node import walk

# Paragraphs with fewer spaces between words, such as "For example:", repeat for good reasons.
DISTINCT_WORDS = 3
# The prefix of an attribute line's name. A block's name starts with its kind instead.
_ATTRIBUTE = "@"


class _Occurrence(NamedTuple):
    """One occurrence of a block, or of a metadata line like `key:: value`, in a note.

    `parent` is the kind and text of the enclosing node, and `state` is the checkbox. `node` is the
    block, or None for a metadata line.
    """

    parent: str
    state: str
    node: TextNode | None


class Inventory:
    """Counts of the lines, sentences and blocks in one note, for checking a merge's result.

    Blocks are counted by kind and text: `counts` says how often each occurs, and `unique` says
    where each is that occurs only once. What identifies a block, such as a list item's leading
    link, is counted too.
    """

    def __init__(self, note: Note, root: TextNode) -> None:
        self.note, self.root = note, root
        self.lines = worded_lines(note.text)
        # Counts of what should not repeat: a frontmatter key, a label, a block id, and a block or
        # an attribute among its siblings.
        self.once: Counter[object] = Counter(("key", f.key) for f in note.frontmatter.fields)
        self.counts = Counter([block_name(root)])
        self.sentences: Counter[str] = Counter()
        found: dict[str, _Occurrence] = {}
        for parent in walk(root):
            # Two records in a note may have the same children, so each parent is counted
            # separately.
            in_parent: Counter[object] = Counter()
            for node in parent.children:
                for name, occurrence in self._read(node, parent, in_parent):
                    self.counts[name] += 1
                    found[name] = occurrence
            for name_in_parent, count in in_parent.items():
                self.once[name_in_parent] = max(self.once[name_in_parent], count)
        self.unique = {name: found[name] for name in found if self.counts[name] == 1}

    @cached_property
    def _keys(self) -> tuple[set[object], set[object]]:
        """Return (the keys that occur once in this note, the keys that repeat).

        A key is what identifies a block such as a list item: for example its leading link or label.
        It is counted among the block's siblings, except that an id such as `D-2` is counted across
        the note.
        """
        unique, repeated = set[object](), set[object]()
        for parent in (node for node in walk(self.root) if node.children):
            place = parent.heading_path, block_name(parent)
            entries = [child.keys for child in parent.children]
            counts = Counter(value for keys in entries for value in {key.value for key in keys})
            unique.update((place, value) for value in unique_keys(entries))
            repeated.update((place, value) for value, count in counts.items() if count > 1)
        ids = Counter(key for node in walk(self.root) for key in node.keys if key.is_note_wide)
        unique.update(key for key, count in ids.items() if count == 1)
        repeated.update(key for key, count in ids.items() if count > 1)
        return unique - repeated, repeated

    def doubles_a_key_of(self, *sides: "Inventory") -> bool:
        """Return whether this merged note repeats an entry that each of `sides` has exactly once.

        An entry, such as a list item, is recognised by its key: its leading link or its id.
        """
        repeated = self._keys[1]
        return bool(repeated and repeated.intersection(*(side._keys[0] for side in sides)))

    def tasks(self, *, finished: bool) -> set[tuple[str, ...]]:
        """Return the note's finished checkbox tasks if `finished` is true, or else its open ones.

        Each task is given as a tuple of its words.
        """
        return {
            tuple(task_words(split_block(node.text)))
            for node in walk(self.root)
            if node.is_item and node.state and is_finished(node.state) == finished
        }

    @cached_property
    def outline(self) -> list[tuple[str, int]]:
        """Return (line, level of its node) for each line of the note's body, in order.

        The lines have no list, quote or heading syntax. Blank lines and metadata lines, such as
        `key:: value`, are left out.
        """
        return [
            (line, node.level)
            for node in walk(self.root)
            if not node.attribute
            for written, attribute in attribute_lines(without_list_syntax(node.text))
            if (line := " ".join(written.lstrip(" \t>#").split())) and not attribute
        ]

    def _read(
        self, node: TextNode, parent: TextNode, in_parent: Counter[object]
    ) -> Iterator[tuple[str, _Occurrence]]:
        """Count what the block `node` contains, and yield (identifying text, place) for it.

        A pair is also yielded for each of its metadata lines, such as `key:: value`. Its sentences,
        its footnote or link label and its `^id` are added to the note's counts. What should not
        repeat among the children of `parent` is counted in `in_parent`.
        """
        name = block_name(node)
        yield name, _Occurrence(block_name(parent), node.state, node)
        if node.kind in DEFINITIONS:
            self.once["label", label_of(node.text)] += 1
        elif (
            node.is_item
            or node.is_row
            or (node.kind in PROSE and node.body.count(" ") >= DISTINCT_WORDS)
        ):
            is_distinct = bool(node.heading) and not is_label(node)
            in_parent[node.heading_path, block_name(parent), name] += is_distinct
        if node.kind in PROSE:
            sentences = re.split(r"(?<=[.!?]) ", " ".join(node.body.split()) + " ")[:-1]
            self.sentences.update(
                sentence for sentence in sentences if sentence.count(" ") >= DISTINCT_WORDS - 1
            )
        if node.attribute and not (parent.is_section or parent.is_item):
            in_parent[node.attribute, block_name(parent)] += 1
        if not (node.above or (node.kind in PROSE and has_attributes(node.text))):
            return
        parts = split_block(node.text)
        lines = [*attribute_lines(node.above), *attribute_lines(parts.words)]
        attributes = [(line.lstrip(" \t>").rstrip(), found) for line, found in lines if found]
        if parts.block_id:
            attributes.append((parts.block_id.strip(), Attribute("^id")))
        # A paragraph of nothing but `key:: value` lines gives them to its section.
        is_own = node.is_item or not all(found for line, found in lines if line.strip())
        for line, attribute in attributes:
            self.once["id", line] += attribute.key == "^id"
            if not (node.attribute or attribute.is_of_line):
                in_parent[attribute.key, name if is_own else node.heading_path] += 1
            if is_own and not node.attribute:
                yield _ATTRIBUTE + line, _Occurrence(name, "", None)


def block_name(node: TextNode) -> str:
    """Return a node's kind and text as one string, to recognise it in any version of its note."""
    return f"{node.traits.kind} {node.heading}"


def worded_lines(text: str) -> Counter[str]:
    """Count how often each line of `text` occurs, ignoring its list and quote markers.

    Lines with no letter or digit are skipped.
    """
    lines = (line.strip(" \t>") for line in without_list_syntax(text).split("\n"))
    return Counter(line for line in lines if any(map(str.isalnum, line)))

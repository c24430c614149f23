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

# Shorter paragraphs, such as "For example:", repeat for good reasons.
DISTINCT_WORDS = 3
# What the name of an attribute's line starts with. A block's starts with its kind.
_ATTRIBUTE = "@"


class _Occurrence(NamedTuple):
    """Where and how a block or an attribute stands in one note."""

    parent: str
    state: str
    node: TextNode | None


class Inventory:
    """What the check knows of one note."""

    def __init__(self, note: Note, root: TextNode) -> None:
        self.note, self.root = note, root
        self.lines = worded_lines(note.text)
        # What a note should hold once: a key, a label, a block among its siblings.
        self.once: Counter[object] = Counter(("key", f.key) for f in note.frontmatter.fields)
        self.counts = Counter([block_name(root)])
        self.sentences: Counter[str] = Counter()
        found: dict[str, _Occurrence] = {}
        for parent in walk(root):
            # Each record of a note may have what another has, so each parent is counted by itself.
            in_parent: Counter[object] = Counter()
            for node in parent.children:
                for name, standing in self._read(node, parent, in_parent):
                    self.counts[name] += 1
                    found[name] = standing
            for name_in_parent, count in in_parent.items():
                self.once[name_in_parent] = max(self.once[name_in_parent], count)
        self.unique = {name: one for name, one in found.items() if self.counts[name] == 1}

    @cached_property
    def _keys(self) -> tuple[set[object], set[object]]:
        """The keys that tell entries apart, and those that repeat. An id counts note-wide."""
        telling, repeated = set[object](), set[object]()
        for parent in (node for node in walk(self.root) if node.children):
            place, entries = (
                (parent.heading_path, block_name(parent)),
                [n.keys for n in parent.children],
            )
            holders = Counter(value for keys in entries for value in {key.value for key in keys})
            telling.update((place, value) for value in unique_keys(entries))
            repeated.update((place, value) for value, count in holders.items() if count > 1)
        ids = Counter(key for node in walk(self.root) for key in node.keys if key.is_note_wide)
        telling.update(key for key, count in ids.items() if count == 1)
        repeated.update(key for key, count in ids.items() if count > 1)
        return telling - repeated, repeated

    def doubles_a_key_of(self, *sides: "Inventory") -> bool:
        """Say whether this note repeats a key that is unique on each of the sides."""
        repeated = self._keys[1]
        return bool(repeated and repeated.intersection(*(side._keys[0] for side in sides)))

    def tasks(self, *, finished: bool) -> set[tuple[str, ...]]:
        """Return what each finished task asks for, or what each open one does."""
        return {
            tuple(task_words(split_block(node.text)))
            for node in walk(self.root)
            if node.is_item and node.state and is_finished(node.state) == finished
        }

    @cached_property
    def outline(self) -> list[tuple[str, int]]:
        """The lines in their order, each with its node's level. Attributes are left out."""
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
            self.sentences.update(one for one in sentences if one.count(" ") >= DISTINCT_WORDS - 1)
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
    return f"{node.traits.kind} {node.heading}"


def worded_lines(text: str) -> Counter[str]:
    lines = (line.strip(" \t>") for line in without_list_syntax(text).split("\n"))
    return Counter(line for line in lines if any(map(str.isalnum, line)))

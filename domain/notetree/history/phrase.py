"""Find the sections in which a phrase was added or removed between two versions of a note."""

import re
from bisect import bisect_right
from collections import Counter
from itertools import accumulate
from typing import NamedTuple

from notetree.errors import UsageError
from notetree.history.step import SectionRef
from notetree.markdown.model import Note, Section
from notetree.records.values import texts
from notetree.text.lines import with_lf
from notetree.text.words import chunks, nfc, unwrapped
from notetree.tree.match_headings import match_trees
from notetree.tree.node import HeadingPath, Tree

# The end of a line, and the indent and the quote marks that start the next.
_BREAK = r"[^\S\r\n]*+[\r\n][\s>]*"
_SPACE = rf"(?:{_BREAK}|\s++)"


class Match(NamedTuple):
    """A section, or the frontmatter, in which a change added or removed a phrase `times` times."""

    is_added: bool
    times: int
    heading_path: HeadingPath
    is_in_frontmatter: bool
    # The section and its ancestors: in the new version if the phrase was added, else in the old.
    within: frozenset[SectionRef]


class Phrase:
    """A text to search for in notes, which matches across line wraps and in either Unicode form.

    The search is case-sensitive.
    """

    def __init__(self, text: str) -> None:
        words = unwrapped(re.sub(_BREAK, "\n", with_lf(nfc(text)).strip())).split()
        if not words:
            raise UsageError("the text to look for is empty")
        # In a script that uses no spaces, a line may end after any character.
        patterns = (f"(?:{_BREAK})?".join(map(re.escape, chunks(word))) for word in words)
        self._pattern = re.compile(_SPACE.join(patterns))

    def is_in_text(self, text: str) -> bool:
        """Return whether the phrase occurs in `text`."""
        return bool(self._pattern.search(nfc(text)))

    def is_in(self, note: Note) -> bool:
        """Return whether the phrase occurs in the frontmatter or the sections of `note`."""
        return bool(self._count(note))

    def matches(self, old: Note | None, new: Note | None) -> list[Match]:
        """Return the places where the phrase was removed or added between `old` and `new`.

        Removals come first. `old` or `new` is None if the note does not exist in that version. A
        section that was only renamed, or moved within the note, counts as keeping its text.
        """
        before, after = self._count(old), self._count(new)
        old_of = match_trees(old.root, new.root).old_of if old and new else {}
        for now in [*after]:
            was = now and old_of.get(now, now)
            kept = min(before[was], after[now])
            before[was] -= kept
            after[now] -= kept
        return [*_matches(old, +before, is_added=False), *_matches(new, +after, is_added=True)]

    def _count(self, note: Note | None) -> Counter[Section | None]:
        """Count the phrase's occurrences in `note`, by the section in which each starts.

        The key None is the frontmatter.
        """
        if note is None:
            return Counter()
        sections = [*note.walk()]
        parts = [
            nfc(note.frontmatter.text),
            *(nfc(_own_text(note, section)) for section in sections),
        ]
        owners, ends = [None, *sections], [*accumulate(map(len, parts))]
        found = self._pattern.finditer("".join(parts))
        return Counter(owners[bisect_right(ends, match.start())] for match in found)


def _own_text(note: Note, section: Section) -> str:
    """Return the text of `section` to search: its heading and body, without its subsections.

    For a mind map's node or a canvas's card, the values of its fields are included.
    """
    if note.source is None:
        return section.heading_source + section.body
    values = (text for field in section.fields for text in texts(field.value))
    # No phrase contains a NUL, so no match can span two of these texts.
    return "".join(f"{text}\0" for text in dict.fromkeys((section.heading, section.body, *values)))


def _matches(note: Note | None, counts: Counter[Section | None], *, is_added: bool) -> list[Match]:
    """Return a `Match` for each section of `note` that has gained or lost a searched phrase.

    `counts` says how many occurrences, by section, with the key None for the frontmatter.
    `is_added` says whether they were gained.
    """
    if not (note and counts):
        return []
    tree, matches = Tree(note.root), []
    for section, times in counts.items():
        above = [section or note.root]
        while parent := tree.parent.get(above[-1]):
            above.append(parent)
        within = frozenset(SectionRef(note.path, tree.position[ancestor]) for ancestor in above)
        matches.append(Match(is_added, times, above[0].heading_path, section is None, within))
    return matches

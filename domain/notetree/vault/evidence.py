"""Judge whether two like texts are one text, or only come from one template.

The evidence is a text's *own* words, which no other note has. The template may be nowhere in the
vault, so two notes are also read as forms, whose fields and sections are filled in:

    Ann.md: ## Role / Plumber      Bob.md: ## Role / Accountant      -> two notes
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import Enum, auto

from notetree.markdown.conventions import prompt_of, split_block
from notetree.markdown.links import file_key
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import parse_note
from notetree.records.rules import is_placeholder
from notetree.text.words import Shingles, is_respelled, overlap, shingles, words
from notetree.tree.node import walk
from notetree.vault.correspondence import is_stamp_field

# The shingles of a sentence of four words. A section with fewer holds a value, such as a name.
_SENTENCE = 7
# The shingles of about 200 words, which is more prose than a template has.
_ESSAY = 300
# A sentence that keeps this much was reworded, and one that keeps less was replaced.
_REWORDED = 2 / 3
# A section's label is `#` and its heading. This one is for the text above and under the title.
_TOP = "#"


class _Difference(Enum):
    NONE = auto()
    # A blank has been filled in.
    FILLED = auto()
    # A value has given way to another, or to a blank.
    REPLACED = auto()


class Form:
    """A note read as a filled-in form: what stands under each heading, and after each label."""

    def __init__(self, note: Note) -> None:
        self.slots: dict[str, list[str]] = defaultdict(list)
        # The lines that are no heading, task, table row or labelled value.
        self.prose: set[str] = set()
        # All of the note but its stamps.
        self.text = note.root.text
        self._name = set(words(file_key(note.path)))
        for field in note.frontmatter.fields:
            if not is_stamp_field(field.key):
                self.text += f"\n{field.text}"
                self._add_field(field.key, field.text.replace(field.key, "", 1).lstrip(" :="))
        titles = [section for section in note.root.children if section.level == 1]
        tops = []
        if not note.root.body.strip():
            tops = [section.heading for section in titles or note.root.children[:1]]
        named = [
            field.text.partition(":")[2]
            for field in note.frontmatter.fields
            if field.key == "title"
        ]
        self.title = set(words(next(iter(named + tops), "").casefold()))
        for section in note.walk():
            heading = _TOP if titles == [section] else f"#{section.heading.casefold()}"
            self.slots.setdefault(heading, [])
            for line in section.body.splitlines():
                self._add_line(heading, line)

    def _add_line(self, heading: str, line: str) -> None:
        parts = split_block(line)
        row = re.fullmatch(r"\|([^|]*)\|(.*)", parts.words.strip())
        label, value = row.groups() if row else prompt_of(parts.words.replace("::", ":", 1))
        if label:
            self._add_field(label, value)
        elif words(value) and not is_placeholder(value):
            self.slots[heading].append(value)
            if not parts.state:
                self.prose.add(value)

    def _add_field(self, label: str, value: str) -> None:
        label = label.strip().casefold()
        # A title that repeats the file's name changes when the note is renamed.
        is_name = label == "title" and not self._name.isdisjoint(words(value.lower()))
        if words(label) and not (is_name or is_stamp_field(label)):
            values = self.slots.setdefault(label, [])
            if words(value) and not is_placeholder(value):
                values.append(value)


def is_same_note(old: Form, new: Form, others: Sequence[Form], has_like_name: bool) -> bool:
    """Say whether `new` is `old`, perhaps edited. `others` are the notes most like `old`."""
    before = _marks(old.text)
    if old.text == new.text:
        is_common = any(before <= _marks(other.text) for other in others)
        is_blank_form = not any(old.slots.values())
        return bool(before) and (has_like_name or not (is_common or is_blank_form))
    if not (kept := _own_text_kept(old.text, new.text, others)):
        return False
    prose = _prose_among(kept, old, new)
    labels = (old.slots.keys() & new.slots.keys()) - {_TOP}
    is_template_known = bool(labels) and any(labels <= other.slots.keys() for other in others)
    difference = _difference(old, new)
    if difference is _Difference.REPLACED or (_is_retitled(old, new) and not has_like_name):
        return bool(prose) and (is_template_known or has_like_name or len(prose) >= _ESSAY)
    has_lost_words = bool(Counter(words(old.text)) - Counter(words(new.text)))
    if has_lost_words or difference is _Difference.FILLED:
        return bool(prose) or has_like_name or (is_template_known and len(kept) >= _SENTENCE)
    return True


def _is_retitled(old: Form, new: Form) -> bool:
    """Say whether a note has a new title: not a longer or shorter one, nor an old heading."""
    headings = (set(words(label)) for label in old.slots if label.startswith("#"))
    return not (old.title <= new.title or new.title <= old.title or new.title in headings)


def is_same_section(old: Section, new: Section, note: Note) -> bool:
    """Say whether a section of `note` was renamed, and not replaced by one from its template."""
    before, after = ({*words(one.heading.casefold())} for one in (old, new))
    body = old.text.removeprefix(old.heading_source)
    is_alike = before <= after or after <= before or is_respelled(old.heading, new.heading)
    if is_alike or not words(body):
        return True
    forms = (Form(parse_note(f"# Title\n{section.body}")) for section in (old, new))
    if _difference(*forms) is _Difference.REPLACED:
        return False
    inside = set(walk(old))
    others = _marks(
        "\n".join(one.heading_source + one.body for one in note.walk() if one not in inside)
    )
    filled = (line for line in body.splitlines() if not line.rstrip("*_ ").endswith(":"))
    own = _marks("\n".join(filled)) - others
    return not own.isdisjoint(_marks(new.text.removeprefix(new.heading_source)))


def is_same_passage(
    before: str, after: str, old: Form, new: Form, others: Sequence[Form], is_swap: bool
) -> bool:
    """Say whether the text `before` left the note `old` to become the text `after` in `new`.

    `is_swap` says that `old` was deleted and `new` was added.
    """
    kept = _own_text_kept(before, after, others)
    # One word, such as "TBD", is as likely to be the other note's own.
    if len(kept) < 2:
        return False
    difference = _difference(old, new)
    if is_swap and difference is _Difference.REPLACED:
        return False
    return difference is _Difference.NONE or bool(_prose_among(kept, old, new))


def _own_text_kept(before: str, after: str, others: Sequence[Form]) -> Shingles:
    """Return what `after` has of the own text of `before`, or nothing if that is under half."""
    own = _marks(before).difference(*(_marks(other.text) for other in others))
    kept = own & _marks(after)
    return kept if 2 * len(kept) >= len(own) else frozenset()


def _prose_among(kept: Shingles, old: Form, new: Form) -> Shingles:
    """Return the part of `kept` that is prose, if it has a whole sentence or is most of `kept`."""
    prose = kept & _marks("\n".join(old.prose)) & _marks("\n".join(new.prose))
    unchanged = map(shingles, old.prose & new.prose)
    has_sentence = any(
        len(line) >= _SENTENCE and 2 * len(line & kept) > len(line) for line in unchanged
    )
    is_most = len(prose) >= _SENTENCE and 2 * len(prose) > len(kept)
    return prose if has_sentence or is_most else frozenset()


def _difference(old: Form, new: Form) -> _Difference:
    """Compare what the two notes have under the labels that both have."""
    # A section that became a note of its own stands at the top there, and replaces nothing.
    known = {line for lines in old.slots.values() for line in lines}
    top = [line for line in new.slots[_TOP] if line in old.slots[_TOP] or line not in known]
    shared = {label: lines for label, lines in new.slots.items() if label in old.slots}
    slots = [(label, old.slots[label], lines) for label, lines in (shared | {_TOP: top}).items()]
    if any(_is_replaced(*slot) for slot in slots):
        return _Difference.REPLACED
    is_filled = any(after and not before for label, before, after in slots if label != _TOP)
    return _Difference.FILLED if is_filled else _Difference.NONE


def _is_replaced(label: str, before: list[str], after: list[str]) -> bool:
    if not after:
        return bool(before) and label != _TOP
    gone, come = (
        _marks("\n".join(set(one) - set(other)))
        for one, other in ((before, after), (after, before))
    )
    was, now = ({mark for mark in marks if " " not in mark} for marks in (gone, come))
    if was <= now or now <= was:
        return False
    is_value = not label.startswith("#") or len(_marks("\n".join(before))) <= _SENTENCE
    return is_value or overlap(gone, come) < _REWORDED


def _marks(text: str) -> Shingles:
    """Return the shingles of each line. A pair of words across two lines is nobody's wording."""
    return frozenset().union(*map(shingles, text.splitlines()))

"""Judge whether two similar texts are versions of one text, or only come from the same template.

The evidence is a text's distinctive words, which no other note has. They are compared as shingles:
single words, and pairs of neighbouring words. The template may not be in the vault, so two notes
are also compared as forms, whose fields and sections are filled in:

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

# The number of shingles in a sentence of four words. A shorter section holds a value, such as a
# name.
_SENTENCE = 7
# The number of shingles in about 200 words, which is more prose than a template has.
_ESSAY = 300
# A sentence that keeps this share of its shingles was reworded. One that keeps less was replaced.
_REWORDED = 2 / 3
# A section's label is `#` plus its heading. This label is for the preamble and the title's section.
_TOP = "#"


class _Difference(Enum):
    """How one note's values differ from another's under the same headings and `label:`s.

    They are kept, a blank is filled in, or a value is replaced.
    """

    NONE = auto()
    # A blank has been filled in.
    FILLED = auto()
    # A value has been replaced by another, or by a blank.
    REPLACED = auto()


class Form:
    """A note read as a filled-in form: the values under each heading, and after each `label:`.

    `slots` maps each heading or label to its lines or values. `title` holds the title's words.
    """

    def __init__(self, note: Note) -> None:
        self.slots: dict[str, list[str]] = defaultdict(list)
        # The lines that are not a heading, a task, a table row or a labelled value.
        self.prose: set[str] = set()
        # The note's text, without the fields that only record its last edit.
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
        """Add one `line` of a note to `slots`, the map from the note's labels to their values.

        `Role: Plumber` or `| Role | Plumber |` is recorded under "Role". Any other line is recorded
        under `heading`, and also as prose unless it is a task. Such a line is skipped if it has no
        words or is a placeholder.
        """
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
        """Add a note's `label: value` pair to `slots`, the map from its labels to their values.

        If `value` is a placeholder or has no words, only the label is recorded. Fields that only
        record the last edit, and a title that shares a word with the file's name, are skipped.
        """
        label = label.strip().casefold()
        # A title that repeats the file's name changes when the note is renamed.
        is_name = label == "title" and not self._name.isdisjoint(words(value.lower()))
        if words(label) and not (is_name or is_stamp_field(label)):
            values = self.slots.setdefault(label, [])
            if words(value) and not is_placeholder(value):
                values.append(value)


def is_same_note(old: Form, new: Form, others: Sequence[Form], has_like_name: bool) -> bool:
    """Return whether `new` is a version of the note `old`, and does not just share its template.

    This is a guess from the wording that `new` keeps. `others` are the notes most like `old`: text
    that they have too is no evidence. Less evidence is needed with `has_like_name`, which says that
    the file names are similar. Without it, even equal texts give False if they are a blank
    template.
    """
    before = _line_shingles(old.text)
    if old.text == new.text:
        is_common = any(before <= _line_shingles(other.text) for other in others)
        is_blank_form = not any(old.slots.values())
        return bool(before) and (has_like_name or not (is_common or is_blank_form))
    if not (kept := _distinctive_text_kept(old.text, new.text, others)):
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
    """Return whether `new` has a different title from `old`.

    Return False if words were only added or only removed, or if the new title was one of the
    headings of `old`.
    """
    headings = (set(words(label)) for label in old.slots if label.startswith("#"))
    return not (old.title <= new.title or new.title <= old.title or new.title in headings)


def is_same_section(old: Section, new: Section, note: Note) -> bool:
    """Return whether `new` is the section `old` of `note`, and not another from the same template.

    It is if the headings are alike or `old` has no text. Otherwise `new` must replace none of the
    filled-in values of `old`, and must share wording with it that the rest of `note` lacks.
    """
    before, after = ({*words(section.heading.casefold())} for section in (old, new))
    body = old.text.removeprefix(old.heading_source)
    is_alike = before <= after or after <= before or is_respelled(old.heading, new.heading)
    if is_alike or not words(body):
        return True
    forms = (Form(parse_note(f"# Title\n{section.body}")) for section in (old, new))
    if _difference(*forms) is _Difference.REPLACED:
        return False
    inside = set(walk(old))
    outside = (section for section in note.walk() if section not in inside)
    others = _line_shingles("\n".join(section.heading_source + section.body for section in outside))
    filled = (line for line in body.splitlines() if not line.rstrip("*_ ").endswith(":"))
    own = _line_shingles("\n".join(filled)) - others
    return not own.isdisjoint(_line_shingles(new.text.removeprefix(new.heading_source)))


def is_same_passage(
    before: str, after: str, old: Form, new: Form, others: Sequence[Form], is_swap: bool
) -> bool:
    """Return whether the text `before` moved out of the note `old` and became `after` in `new`.

    A `Form` is a note read as values under headings and `label:`s. All of these must hold:
    - Leaving out wording that the similar notes `others` have too, `after` keeps at least half of
      the wording of `before`, and more than one word.
    - If the notes look like one template filled in differently, some of the kept wording is prose.
    - If `is_swap` (`old` was deleted and `new` was added), `new` replaces no value of `old`.
    """
    kept = _distinctive_text_kept(before, after, others)
    # A single word, such as "TBD", may just as well have been written anew in the other note.
    if len(kept) < 2:
        return False
    difference = _difference(old, new)
    if is_swap and difference is _Difference.REPLACED:
        return False
    return difference is _Difference.NONE or bool(_prose_among(kept, old, new))


def _distinctive_text_kept(before: str, after: str, others: Sequence[Form]) -> Shingles:
    """Return the distinctive words and word pairs of `before` that are also in `after`.

    One is distinctive if no note in `others` has it. If `after` keeps fewer than half of the
    distinctive ones, return an empty set.
    """
    own = _line_shingles(before).difference(*(_line_shingles(other.text) for other in others))
    kept = own & _line_shingles(after)
    return kept if 2 * len(kept) >= len(own) else frozenset()


def _prose_among(kept: Shingles, old: Form, new: Form) -> Shingles:
    """Return the words and word pairs of `kept` that are in the prose of both `old` and `new`.

    `kept` is wording that may have moved from one note to the other. Prose excludes headings,
    tasks, table rows and `label: value` lines. Return an empty set, as too little to show a move,
    unless one of these holds:
    - The result is a sentence's worth, and most of `kept`.
    - `kept` covers most of a sentence that both notes have.
    """
    prose = kept & _line_shingles("\n".join(old.prose)) & _line_shingles("\n".join(new.prose))
    unchanged = map(shingles, old.prose & new.prose)
    has_sentence = any(
        len(line) >= _SENTENCE and 2 * len(line & kept) > len(line) for line in unchanged
    )
    is_most = len(prose) >= _SENTENCE and 2 * len(prose) > len(kept)
    return prose if has_sentence or is_most else frozenset()


def _difference(old: Form, new: Form) -> _Difference:
    """Return whether the note `new` replaced a value of `old`, only filled a blank, or neither.

    A value is the text under a heading or after a `label:`. Only the headings and labels that both
    notes have are compared.
    """
    # When a section becomes a note, its text is at the top of that note, and replaces nothing.
    known = {line for lines in old.slots.values() for line in lines}
    top = [line for line in new.slots[_TOP] if line in old.slots[_TOP] or line not in known]
    shared = {label: lines for label, lines in new.slots.items() if label in old.slots}
    slots = [(label, old.slots[label], lines) for label, lines in (shared | {_TOP: top}).items()]
    if any(_is_replaced(*slot) for slot in slots):
        return _Difference.REPLACED
    is_filled = any(after and not before for label, before, after in slots if label != _TOP)
    return _Difference.FILLED if is_filled else _Difference.NONE


def _is_replaced(label: str, before: list[str], after: list[str]) -> bool:
    """Return whether a note's lines under a heading or field, `label`, were removed or replaced.

    `before` and `after` are those lines in two versions. These give False: only adding words, only
    dropping some words, lightly rewording a section's prose, and removing all text at the note's
    top.
    """
    if not after:
        return bool(before) and label != _TOP
    gone, come = (
        _line_shingles("\n".join(set(lines) - set(other)))
        for lines, other in ((before, after), (after, before))
    )
    was, now = ({mark for mark in marks if " " not in mark} for marks in (gone, come))
    if was <= now or now <= was:
        return False
    is_value = not label.startswith("#") or len(_line_shingles("\n".join(before))) <= _SENTENCE
    return is_value or overlap(gone, come) < _REWORDED


def _line_shingles(text: str) -> Shingles:
    """Return the words in `text`, and its pairs of neighbouring words within each line.

    A pair across two lines is left out, as nobody wrote it as a phrase.
    """
    return frozenset().union(*map(shingles, text.splitlines()))

"""Use a template as the base of two notes that were made from it.

    template: workout: false      ours: workout: true      theirs: workout: false      -> true

A template is a doubtful base: it may have changed since, and a device may have made its note
without it. So it only shows which lines a side edited, and never that a side deleted one.
"""

import posixpath
import re
from typing import NamedTuple

from notetree.markdown.conventions import parts_of, prompt_of
from notetree.markdown.tree import cells
from notetree.records.rules import FieldRule, Rules, is_placeholder, rule_of
from notetree.text.align import equal_pairs, gaps
from notetree.text.encoding import BOM
from notetree.text.lines import split_lines
from notetree.text.words import likeness, shingles, words
from notetree.threeway import Sides

# The variables that stand for the note's name. A line with any other is in neither note.
_NAME = r"\{\{ *(?:title|date(?::YYYY-MM-DD)?) *\}\}|<% *tp\.(?:file\.title|date\.now\(\)) *%>"
# Likeness at which a line is an edit of another. "Call the dentist" and "Call the vet" reach 0.6.
_REWORDED = 0.62
# Where more pairs of lines than this would have to be compared, no edit is looked for.
_MAX_PAIRS = 10_000


class _Use(NamedTuple):
    """What one side did with the template. Each key is the number of a line of the template."""

    # The number of the side's line that is equal to it.
    kept: dict[int, int]
    # The text that the side changed it to.
    edited: dict[int, str]
    # The lines that did not come from the template.
    added: set[str]


def with_edits_shared(texts: Sides[str], template: str, path: str, rules: Rules) -> Sides[str]:
    """Return the sides, each with the other's edits of the template's lines that it left alone."""
    name = posixpath.splitext(posixpath.basename(path))[0]
    lines = list(_worded_lines(re.sub(_NAME, lambda _: name, template)).values())
    ours, theirs = (_use_of(lines, text, rules) for text in (texts.ours, texts.theirs))
    return Sides(
        texts.base, _with_edits(texts.ours, ours, theirs), _with_edits(texts.theirs, theirs, ours)
    )


def _with_edits(text: str, own: _Use, other: _Use) -> str:
    # One like line is too little to show that the other side had a longer template.
    if len(other.kept) + len(other.edited) < min(2, len(own.kept) + len(own.edited)):
        return text
    lines = split_lines(text)
    for number, edit in other.edited.items():
        if number in own.kept and edit not in own.added:
            at = own.kept[number]
            lines[at] = lines[at].replace(_bare(lines[at]), edit, 1)
    return "".join(lines)


def _use_of(template: list[str], text: str, rules: Rules) -> _Use:
    numbered = _worded_lines(text)
    numbers, lines = list(numbered), list(numbered.values())
    equal = equal_pairs(template, lines)
    edits: list[tuple[int, int]] = []
    for i, i_end, j, j_end in gaps(equal, len(template), len(lines)):
        if (i_end - i) * (j_end - j) <= _MAX_PAIRS:
            pairs = [
                (old, new)
                for old in range(i, i_end)
                for new in range(j, j_end)
                if _is_edit(template[old], lines[new], rules)
            ]
            # A line that fits two others is not surely either.
            olds, news = [old for old, _ in pairs], [new for _, new in pairs]
            edits += [(a, b) for a, b in pairs if olds.count(a) == news.count(b) == 1]
    known = {new for _, new in equal + edits}
    return _Use(
        {old: numbers[new] for old, new in equal},
        {old: lines[new] for old, new in edits},
        {line for new, line in enumerate(lines) if new not in known},
    )


def _is_edit(old: str, new: str, rules: Rules) -> bool:
    """Return whether `new` gives the label of `old` another value, or has nearly its words."""
    before, after = parts_of(old), parts_of(new)
    if (before.indent, bool(before.marker)) != (after.indent, bool(after.marker)):
        return False
    (label, _), (new_label, value) = _labelled(before.words), _labelled(after.words)
    if label or new_label:
        # Another value for a set would take the old members away.
        is_set = rule_of(label, rules) is FieldRule.SET
        return label == new_label and not (is_set or is_placeholder(value))
    one, other = (shingles(re.sub(r"\d+", "0", parts.words)) for parts in (before, after))
    return likeness(one, other) >= _REWORDED


def _labelled(text: str) -> tuple[str, str]:
    """Split a field, a prompt or a table's row into its label and its value."""
    if text.startswith("|"):
        label, *values = cells(text[1:])
        return label.strip(), "".join(values)
    return prompt_of(text.replace("::", ":", 1))


def _worded_lines(text: str) -> dict[int, str]:
    return {number: _bare(line) for number, line in enumerate(split_lines(text)) if words(line)}


def _bare(line: str) -> str:
    return line.removeprefix(BOM).rstrip()

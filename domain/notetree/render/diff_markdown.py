"""A diff as Markdown, for a pull request's comment.

All that comes from a note stands in code, so it can neither format the comment nor mention anyone.
"""

import re
from collections.abc import Iterable, Iterator

from notetree.diff.model import LostText, VaultDiff
from notetree.render.excerpt import Line
from notetree.render.lost import lost_notes, lost_summary, unchecked_sentences
from notetree.render.rows import (
    SIGNS,
    WORD_MARKS,
    NoteRows,
    note_rows,
    note_summary,
    pruned,
    vault_summary,
    warning_sentence,
)
from notetree.text.lines import counted, printable

# GitHub refuses a comment of more than 65,536 characters.
_ROOM = 60_000
_MOST_WARNINGS = 50
_LONGEST_LINE = 500


def diff_markdown(diff: VaultDiff, *, brief: bool = False, lost: LostText | None = None) -> str:
    """Return a comment that shows a diff. Its first line counts the `lost` text."""
    notes = (NoteRows(one.path, note_summary(one), note_rows(one)) for one in diff.notes)
    return _comment(
        vault_summary(diff, lost), [*map(warning_sentence, diff.warnings)], notes, brief
    )


def lost_markdown(lost: LostText, *, brief: bool = False) -> str:
    """Return a comment that shows only the lost text."""
    return _comment(lost_summary(lost), unchecked_sentences(lost), lost_notes(lost), brief)


def _comment(summary: str, sentences: list[str], notes: Iterable[NoteRows], brief: bool) -> str:
    """Return a comment. A note that does not fit is shown without its text, or only counted."""
    warnings = [f"- {code_span(one)}" for one in sentences[:_MOST_WARNINGS]]
    if more := len(sentences) - len(warnings):
        warnings.append(f"- and {more:,} more")
    parts = [f"**notetree:** {summary}"]
    if warnings:
        parts.append("\n".join(("**Warnings**", "", *warnings)))
    room, unshown, shortened = _ROOM - sum(map(len, parts)), 0, 0
    for note in notes:
        if unshown:
            unshown += 1
            continue
        part = _note(note, brief)
        is_shortened = len(part) >= room and not brief
        if is_shortened:
            part = _note(note, brief=True)
        if len(part) >= room:
            unshown = 1
            continue
        parts.append(part)
        room -= len(part) + 2
        shortened += is_shortened
    left_out = []
    if shortened:
        left_out.append(f"the text of {counted(shortened, 'file')}")
    if unshown:
        left_out.append(counted(unshown, "more file"))
    if left_out:
        parts.append(f"Left out for length: {' and '.join(left_out)}.")
    return "\n\n".join(parts) + "\n"


def _note(note: NoteRows, brief: bool) -> str:
    summary = note.summary
    shown = summary if re.fullmatch("[a-z0-9, ]+", summary) else code_span(summary)
    title = f"**{code_span(note.path)}** {shown}"
    text = "\n".join(_cut(line).rstrip() for line in _lines(note, brief))
    fence = _ticks(text, fewest=3)
    return f"{title}\n\n{fence}diff\n{text}\n{fence}" if text else title


def _lines(note: NoteRows, brief: bool) -> Iterator[str]:
    """GitHub colours a line by its first character."""
    for row, _, _ in pruned(note.rows):
        indent = "  " * (row.depth - 1)
        sign = "! " if row.mark in ("changed", "moved") else SIGNS[row.mark] or "  "
        yield f"{sign}{indent}{printable(row.title)}  {printable(row.summary)}"
        yield from (f"    {indent}{printable(label)}: {_words(one)}" for label, one in row.details)
        if brief:
            continue
        for line in row.lines:
            if line and len(line) == 1 and line[0].style in WORD_MARKS:
                sign = SIGNS["added" if line[0].style == "insert" else "removed"]
                yield f"{sign}    {indent}{printable(line[0].text)}"
            else:
                yield f"      {indent}{'⋯' if line is None else _words(line)}"


def _words(line: Line) -> str:
    forms = WORD_MARKS | {"remark": "  ({})"}
    return "".join(forms.get(style, "{}").format(printable(text)) for style, text in line)


def code_span(text: str) -> str:
    text = _cut(printable(text))
    ticks = _ticks(text, fewest=1)
    gap = " " if "`" in text else ""
    return f"{ticks}{gap}{text}{gap}{ticks}"


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]} ⋯"


def _ticks(text: str, fewest: int) -> str:
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])

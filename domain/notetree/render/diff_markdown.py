"""Format a diff as Markdown, for a comment on a pull request.

All text from a note is put in code spans or fences, so it cannot format the comment or mention
anyone.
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
    """Return a pull request comment that shows `diff`. With `brief`, the changed lines are omitted.

    If `lost` is given, the first line also counts the text that the change lost.
    """
    notes = (NoteRows(note.path, note_summary(note), note_rows(note)) for note in diff.notes)
    return _comment(
        vault_summary(diff, lost), [*map(warning_sentence, diff.warnings)], notes, brief
    )


def lost_markdown(lost: LostText, *, brief: bool = False) -> str:
    """Return a pull request comment that shows only the text which a change lost.

    With `brief`, the losses are located and counted, but not quoted.
    """
    return _comment(lost_summary(lost), unchecked_sentences(lost), lost_notes(lost), brief)


def _comment(summary: str, sentences: list[str], notes: Iterable[NoteRows], brief: bool) -> str:
    """Build a pull request comment from a `summary`, warning `sentences` and each note's changes.

    With `brief`, the changed text is omitted. To fit GitHub's size limit, a note is shown without
    its text, or else only counted. Warnings beyond a fixed number are only counted too.
    """
    warnings = [f"- {code_span(sentence)}" for sentence in sentences[:_MOST_WARNINGS]]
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
    """Return the Markdown for one note: its path and summary, and its changes in a `diff` fence.

    With `brief`, the changed text is omitted.
    """
    summary = note.summary
    shown = summary if re.fullmatch("[a-z0-9, ]+", summary) else code_span(summary)
    title = f"**{code_span(note.path)}** {shown}"
    text = "\n".join(_cut(line).rstrip() for line in _lines(note, brief))
    fence = _ticks(text, fewest=3)
    return f"{title}\n\n{fence}diff\n{text}\n{fence}" if text else title


def _lines(note: NoteRows, brief: bool) -> Iterator[str]:
    """Yield the lines that show one note's changes in a `diff` code fence of a GitHub comment.

    With `brief`, the changed text is left out, and only the sections and fields are listed. GitHub
    colours each line by its first character: `+`, `-` or `!`.
    """
    for row, _, _ in pruned(note.rows):
        indent = "  " * (row.depth - 1)
        sign = "! " if row.mark in ("changed", "moved") else SIGNS[row.mark] or "  "
        yield f"{sign}{indent}{printable(row.title)}  {printable(row.summary)}"
        yield from (
            f"    {indent}{printable(label)}: {_words(value)}" for label, value in row.details
        )
        if brief:
            continue
        for line in row.lines:
            if line and len(line) == 1 and line[0].style in WORD_MARKS:
                sign = SIGNS["added" if line[0].style == "insert" else "removed"]
                yield f"{sign}    {indent}{printable(line[0].text)}"
            else:
                yield f"      {indent}{'⋯' if line is None else _words(line)}"


def _words(line: Line) -> str:
    """Return `line` as plain text, with changes marked as `[-deleted-]` and `{+inserted+}`.

    Any remark about the line is put in parentheses.
    """
    forms = WORD_MARKS | {"remark": "  ({})"}
    return "".join(forms.get(style, "{}").format(printable(text)) for style, text in line)


def code_span(text: str) -> str:
    """Return `text` as Markdown inline code, made printable and cut off at 500 characters."""
    text = _cut(printable(text))
    ticks = _ticks(text, fewest=1)
    gap = " " if "`" in text else ""
    return f"{ticks}{gap}{text}{gap}{ticks}"


def _cut(text: str) -> str:
    """Return `text`, cut off with an ellipsis if it is longer than 500 characters."""
    return text if len(text) <= _LONGEST_LINE else f"{text[:_LONGEST_LINE]} ⋯"


def _ticks(text: str, fewest: int) -> str:
    """Return a run of at least `fewest` backticks that is longer than any such run in `text`."""
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])

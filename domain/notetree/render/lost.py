"""Arrange the text that a change lost as rows and summaries, for people to read."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter

from notetree.diff.encoded import without_encoded_data
from notetree.diff.model import Loss, LostText, Unchecked, counted_losses
from notetree.formats.registry import is_data_file
from notetree.render.excerpt import Line, Span
from notetree.render.rows import Mark, NoteRows, Row
from notetree.text.lines import counted, printable, with_lf
from notetree.tree.node import place

# Of a longer note, section, block or run of code, only the start is shown.
_MOST_LINES = 6
_MOST_NAMED = 10
_UNCHECKED = {
    Unchecked.UNREADABLE: "unreadable note",
    Unchecked.ATTACHMENT_REMOVED: "deleted attachment",
    Unchecked.ATTACHMENT_MODIFIED: "changed attachment",
}
_WARNINGS = {
    Unchecked.UNREADABLE: "this note cannot be read, so it may have lost text",
    Unchecked.ATTACHMENT_REMOVED: "this attachment was deleted",
}


def lost_notes(lost: LostText) -> Iterator[NoteRows]:
    """Yield, for each note from which a change deleted text, a summary and rows to display.

    There is one row for each section that lost text.
    """
    for path, group in groupby(lost.losses, attrgetter("path")):
        losses = list(group)
        rows = [_row(title, list(here)) for title, here in groupby(losses, _title)]
        summary = "deleted" if losses[0].type == "note" else f"lost {counted_losses(losses)}"
        yield NoteRows(path, summary, rows)


def lost_summary(lost: LostText) -> str:
    """Return one line that counts the text that a change deleted, and the files not compared.

    An example is "No text was lost". Uncompared files are mentioned only if there are any.
    """
    reasons = Counter(reason for _, reason in lost.unchecked)
    unchecked = ", ".join(
        counted(reasons[kind], _UNCHECKED[kind]) for kind in Unchecked if reasons[kind]
    )
    if not lost.losses:
        found = "No text was lost" + (" in what was compared" if unchecked else "")
    elif all(loss.type == "note" for loss in lost.losses):
        found = f"Lost: {counted_losses(lost.losses)}"
    else:
        notes = counted(len({loss.path for loss in lost.losses}), "note")
        found = f"Lost from {notes}: {counted_losses(lost.losses)}"
    return f"{found}. Not compared: {unchecked}" if unchecked else found


def unchecked_sentences(lost: LostText) -> list[str]:
    """Return warnings about the files that could not be checked for lost text.

    Those are unreadable notes and deleted attachments. The first few of each are named, and the
    rest are counted.
    """
    sentences = []
    for reason, message in _WARNINGS.items():
        paths = [path for path, cause in lost.unchecked if cause is reason]
        sentences += [printable(f"{path}: {message}") for path in paths[:_MOST_NAMED]]
        if more := len(paths[_MOST_NAMED:]):
            sentences.append(f"and {counted(more, f'more {_UNCHECKED[reason]}')}")
    return sentences


def _title(loss: Loss) -> str:
    """Return a report's title for the place from which a change deleted the text `loss`.

    That is its two innermost headings, or a stand-in such as "(frontmatter)" or "(file)".
    """
    if loss.type == "note":
        return "(file)"
    if not loss.heading_path and is_data_file(loss.path):
        return "(file)"
    if not loss.heading_path and loss.type in ("field", "comment"):
        return "(frontmatter)"
    return place(loss.heading_path[-2:])


def _row(title: str, losses: list[Loss]) -> Row:
    """Return a report's row that counts and quotes `losses`, the texts that a change deleted.

    `title` names where they were, such as a heading. Long texts are cut.
    """
    is_whole = losses[0].type in ("note", "section") and len(losses) == 1
    summary = f"the whole {losses[0].type}" if is_whole else counted_losses(losses)
    lines: list[Line] = []
    for loss_type, run in groupby(losses, attrgetter("type")):
        texts = [loss.text if loss.field is None else f"{loss.field}: {loss.text}" for loss in run]
        if loss_type == "line":
            texts = ["\n".join(texts)]
        for text in texts:
            lines += _first_lines(text)
    mark: Mark = "removed" if is_whole or losses[0].is_in_removed_section else "changed"
    return Row(1, title, mark, summary, lines=tuple(lines))


def _first_lines(text: str) -> list[Line]:
    """Return the first non-blank lines of `text`, styled as deleted, and a count of the rest."""
    text = without_encoded_data(with_lf(text), "")[0]
    lines = [[Span("delete", line)] for line in text.split("\n") if line.strip()]
    if len(lines) <= _MOST_LINES + 1:
        return lines
    return [*lines[:_MOST_LINES], [Span("equal", f"⋯ {len(lines) - _MOST_LINES:,} more lines")]]

"""Draw a diff as a tree in the terminal."""

from collections.abc import Iterable, Iterator, Mapping

from rich.console import Console
from rich.text import Text

from notetree.diff.model import LostText, NoteDiff, VaultDiff
from notetree.render.excerpt import Line
from notetree.render.lost import lost_notes, lost_summary, unchecked_sentences
from notetree.render.rows import (
    SIGNS,
    WORD_MARKS,
    NoteRows,
    Row,
    note_rows,
    note_summary,
    pruned,
    vault_summary,
    warning_sentence,
)
from notetree.text.lines import printable
from notetree_cli.output import write_lines

_COLOURS = {
    "added": "green",
    "removed": "red",
    "moved": "cyan",
    "renamed": "cyan",
    "changed": "yellow",
    "modified": "yellow",
    "unchanged": "dim",
}
_WORD_STYLES = {
    "delete": "red strike",
    "insert": "green underline",
    "moved": "cyan",
    "left": "cyan dim",
    "remark": "cyan italic",
}
# The signs in the margin of a block that moved to this place, and of a block that moved away.
_MOVE_SIGNS = {"moved": "> ", "left": "< "}
# Text gets at least this many columns, however narrow the window or deep the tree.
_MIN_WIDTH = 12


class DiffTree:
    """Prints a diff to the terminal, with each note as a tree of its changed sections.

    With `brief`, the changes are named but their text is left out.
    """

    def __init__(self, console: Console, *, brief: bool) -> None:
        self._console, self._brief = console, brief
        ascii_only = console.options.ascii_only
        self._guides = ("|- ", "`- ", "|  ") if ascii_only else ("├─ ", "└─ ", "│  ")

    def print(self, diff: VaultDiff, lost: LostText | None = None) -> None:
        """Print each changed note, the warnings, and a summary that also counts `lost` text."""
        for note in diff.notes:
            lines = list(self.note_lines(note))
            write_lines(
                self._console,
                [*lines, Text()] if len(lines) > 1 or note is diff.notes[-1] else lines,
            )
        summary = Text(vault_summary(diff, lost), "dim")
        if lost and lost.losses:
            summary.append(" (see --lost)")
            summary.highlight_regex("lost: .*", "not dim red")
        self._print_ending(map(warning_sentence, diff.warnings), summary)

    def print_lost(self, lost: LostText) -> None:
        """Print only the lost text: what was deleted and is now nowhere in the vault."""
        for note in lost_notes(lost):
            write_lines(self._console, [*self._tree(note, _COLOURS["removed"]), Text()])
        self._print_ending(unchecked_sentences(lost), Text(lost_summary(lost)))

    def _print_ending(self, warnings: Iterable[str], summary: Text) -> None:
        """Print the warnings and the summary line that end a diff."""
        for warning in warnings:
            text = Text.assemble(("warning: ", "bold yellow"), warning)
            write_lines(self._console, list(self._wrapped(text, "", "  ")))
        write_lines(self._console, list(self._wrapped(summary, "", "")))

    def note_lines(self, note: NoteDiff) -> Iterator[Text]:
        """Yield the lines that show one note's diff as a tree."""
        drawn = NoteRows(note.path, note_summary(note), note_rows(note))
        return self._tree(drawn, _COLOURS[note.status])

    def _tree(self, note: NoteRows, colour: str) -> Iterator[Text]:
        """Yield the lines that show one note's diff as a tree, starting with its path and summary.

        The changed sections and fields follow as branches. `colour` is that of the summary.
        """
        summary = printable(note.summary), colour
        yield from self._wrapped(
            Text.assemble((printable(note.path), "bold"), "  ", summary), "", "  "
        )
        branch, last_branch, bar = self._guides
        guides: list[str] = []
        for row, is_last, has_children in pruned(note.rows):
            guides[row.depth - 1 :] = ["   " if is_last else bar]
            below = "".join(guides) + (bar if has_children else "  ")
            above = "".join(guides[:-1]) + (last_branch if is_last else branch)
            yield from self._wrapped(_title(row), above, below)
            for text in self._body(row):
                yield from self._wrapped(text, below, below + "  ")

    def _body(self, row: Row) -> Iterator[Text]:
        """Yield the lines below the title of `row`, a section or the frontmatter in a diff.

        They are its changed values, such as link targets, and then its changed text unless the diff
        is brief.
        """
        for label, segments in row.details:
            yield Text.assemble((f"{printable(label)}: ", "dim"), self._words(segments))
        if self._brief:
            return
        for line in row.lines:
            if line is None:
                yield Text("⋯", "dim")
            elif len(line) == 1 and line[0].style in WORD_MARKS:
                # A whole line reads better with a sign in the margin than struck or underlined.
                mark = "added" if line[0].style == "insert" else "removed"
                yield Text(SIGNS[mark] + printable(line[0].text), _COLOURS[mark])
            else:
                sign = next((_MOVE_SIGNS[s.style] for s in line if s.style in _MOVE_SIGNS), "  ")
                yield Text.assemble(
                    (sign, _COLOURS["moved"] if sign.strip() else ""), self._words(line)
                )

    def _words(self, spans: Line) -> Text:
        """Return a line of text with its deleted, inserted and moved words marked."""
        return marked_text(self._console, spans, _WORD_STYLES)

    def _wrapped(self, text: Text, first: str, rest: str) -> Iterator[Text]:
        """Yield `text` as lines, wrapped to the console's width if it is a terminal.

        The first line is prefixed with `first`, and each later line with `rest`.
        """
        return wrapped(self._console, text, first, rest)


def marked_text(console: Console, spans: Line, styles: Mapping[str, str]) -> Text:
    """Return a line of text with its changed words marked.

    On a colour console each span gets its style from `styles`. Otherwise it is put between
    plain-text marks.
    """
    words = Text()
    for style, text in spans:
        shown = printable(f"  ({text})" if style == "remark" else text)
        if console.color_system is None:
            words.append(WORD_MARKS.get(style, "{}").format(shown))
        else:
            words.append(shown, styles.get(style))
    return words


def wrapped(console: Console, text: Text, first: str, rest: str) -> Iterator[Text]:
    """Yield `text` as lines with a prefix: `first` on the first line, and `rest` on the others.

    Text is wrapped to the width of a terminal. It is not wrapped for a pipe.
    """
    lines = [text]
    room = max(console.width - max(len(first), len(rest)), _MIN_WIDTH)
    if console.is_terminal and (text.cell_len > room or "\t" in text.plain):
        lines = list(text.wrap(console, room, tab_size=4))
    for number, line in enumerate(lines):
        guided = Text.assemble((rest if number else first, "dim"), line)
        guided.rstrip()
        yield guided


def _title(row: Row) -> Text:
    """Return the coloured title line for `row`, which is a section or field in a printed diff.

    It has a sign such as `+` for the kind of change, the row's title, and a summary of the change.
    """
    colour = _COLOURS[row.mark]
    return Text.assemble(
        (SIGNS[row.mark], colour),
        (printable(row.title), "dim" if row.mark == "unchanged" else "bold"),
        "  ",
        (printable(row.summary), colour),
    )

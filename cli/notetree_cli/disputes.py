"""Show the two sides of a conflict in the terminal, and ask the user which to keep."""

import sys
from collections.abc import Iterator

import click
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from notetree.diff.words import Operation
from notetree.merge.answers import Answer, OwnText
from notetree.merge.options import Take
from notetree.render.excerpt import Span, marked_words, text_excerpt
from notetree.text.lines import printable
from notetree_cli.diff_tree import marked_text, wrapped
from notetree_cli.output import print_stderr, write_lines
from notetree_plugin.solve.case import ShownConflict
from notetree_plugin.solve.questions import ConflictQuestion

# A list of conflicts shows this many lines of each side. A question shows all of them.
_LISTED_LINES = 12
# Neither side is a deletion, so neither is struck through.
_STYLES = {"delete": "cyan underline", "insert": "yellow underline"}


def print_texts(console: Console, dispute: ShownConflict, most: int | None = _LISTED_LINES) -> None:
    """Print both sides of a conflict, each with the words marked that the other side lacks.

    A long side is cut to `most` lines, unless that is None.
    """
    if dispute.texts:
        write_lines(console, [*_text_lines(console, dispute.texts, dispute.names, most)])


def _text_lines(
    console: Console, texts: tuple[str, str], names: tuple[str, str], most: int | None
) -> Iterator[Text]:
    """Yield terminal lines that show both `texts` of a conflict, with their `names` in the margin.

    Words that the other side lacks are marked, and lines far from those are omitted. Each side is
    cut to about `most` lines, unless that is None.
    """
    ours, theirs = (text.strip("\n") for text in texts)
    width = max(cell_len(printable(name)) for name in names)
    styles: tuple[Operation, ...] = "delete", "insert"
    for name, text, other_text, style in zip(
        names, (ours, theirs), (theirs, ours), styles, strict=True
    ):
        segments = [
            segment if segment.operation == "equal" else segment._replace(operation=style)
            for segment in marked_words(other_text, text, exact=True)
            if segment.operation != "delete"
        ]
        # A side that only lacks words has none to mark, and is shown whole.
        excerpt = text_excerpt(segments) or [[Span("equal", line)] for line in text.split("\n")]
        lines = [
            Text("⋯", "dim") if line is None else marked_text(console, line, _STYLES)
            for line in excerpt
        ]
        if not text.strip():
            lines = [Text("(nothing)", "dim")]
        if most and len(lines) > most + 1:
            lines[most:] = [Text(f"⋯ and {len(lines) - most:,} more lines", "dim")]
        margin = f"    {' ' * width} | "
        label = f"    {printable(name)}{' ' * (width - cell_len(printable(name)))} | "
        for number, line in enumerate(lines):
            yield from wrapped(console, line, margin if number else label, margin)


class ConflictPrompt:
    """Asks the user on the terminal how to resolve each conflict.

    After the user quits, or the input ends, later conflicts are left unresolved without asking.
    """

    def __init__(self, console: Console) -> None:
        self._console, self._has_quit = console, False

    def __call__(self, question: ConflictQuestion) -> Answer | None:
        """Show a conflict and return the user's choice, or None if they skip the file or quit."""
        if self._has_quit:
            return None
        count = f" ({question.number} of {question.total})" if question.total > 1 else ""
        for dispute in question.disputes:
            place, why = printable(dispute.place), printable(dispute.why)
            write_lines(self._console, [Text.assemble((place, "bold"), f": {why}{count}")])
            print_texts(self._console, dispute, None)
        our_name, their_name = map(printable, question.disputes[0].names)
        takes = {"1": Take.OURS, "2": Take.THEIRS}
        offers = [f"[1] {our_name}", f"[2] {their_name}"]
        if question.can_keep_both:
            takes["b"] = Take.BOTH
            offers.append("[b]oth")
        if question.can_edit:
            offers.append("[e]dit")
        offers += ["[s]kip this file", "[q]uit"]
        while True:
            print(f"Keep {', '.join(offers)}? ", end="", flush=True)
            typed = sys.stdin.readline()
            key = typed.strip().lower()[:1] if typed else "q"
            answer = _edited(question.disputes[0]) if key == "e" and question.can_edit else None
            if answer or key in (*takes, "s", "q"):
                print("" if typed else "\n")
                self._has_quit = key == "q"
                if key in ("s", "q") and question.number > 1:
                    print("This file stays as it is, without your earlier answers.")
                return answer or takes.get(key)


def _edited(dispute: ShownConflict) -> OwnText | None:
    """Open both sides of a conflict in the user's editor, and return the text that they save.

    Return None if they close the editor without saving, or if it fails.
    """
    both = "\n".join(text.strip("\n") for text in dispute.texts or () if text.strip()) + "\n"
    try:
        text = click.edit(both, extension=".md")
    except (click.ClickException, UnicodeError):
        print_stderr("notetree: the editor failed; name one in EDITOR, and save the text as UTF-8")
        return None
    return None if text is None else OwnText(text)

"""Draw a log and a blame in the terminal."""

from collections.abc import Iterable, Iterator, Mapping

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from notetree import Section
from notetree.render.rows import sentence
from notetree.text.lines import printable
from notetree.tree.node import place
from notetree_cli.output import write_lines
from notetree_plugin.history.walk import Entry
from notetree_plugin.repository import Commit

_UNCOMMITTED = "not committed"


def print_lines(console: Console, lines: Iterable[Text]) -> None:
    for line in lines:
        write_lines(console, [line])


def log_lines(entries: Iterable[Entry], path: str) -> Iterator[Text]:
    for entry in entries:
        if commit := entry.commit:
            parts = (f"{commit.authored:%Y-%m-%d %H:%M}", _who(commit), printable(commit.subject))
            yield Text.assemble((commit.id[:8], "yellow"), "  ", "  ".join(filter(None, parts)))
        else:
            yield Text(_UNCOMMITTED, "yellow")
        has_arrived = any(change.old_path for change in entry.changes)
        notes = [
            entry.path != path and f"in {entry.path}",
            entry.old_path and not has_arrived and f"{entry.path} was {entry.old_path}",
            entry.is_new and not entry.changes and "created",
            entry.warning and f"its history ends here: {entry.warning}",
        ]
        yield from (Text(f"    {printable(note)}", "cyan") for note in notes if note)
        yield from (Text(f"    {sentence(change)}") for change in entry.changes)
        for name, home in entry.moved_out:
            yield Text(printable(f"    {place(name)}: moved to {home}"))


def blame_lines(entries: Mapping[Section, Entry]) -> Iterator[Text]:
    rows = [
        (section, entry, _who(entry.commit) if entry.commit else "")
        for section, entry in entries.items()
    ]
    width = max((cell_len(who) for *_, who in rows), default=0)
    for section, entry, who in rows:
        commit = entry.commit
        stamp = f"{commit.id[:8]}  {commit.authored:%Y-%m-%d}" if commit else _UNCOMMITTED
        verbs = dict.fromkeys(c.kind.verb for c in entry.changes if c.kind.subject == "section")
        what = f"or earlier: {entry.warning}" if entry.warning else ", ".join(verbs) or "changed"
        indent = "  " * len(section.heading_path[1:])
        yield Text.assemble(
            (f"{stamp:<20}", "yellow"),
            f"  {who}{' ' * (width - cell_len(who))}  {indent}",
            (printable(place(section.heading_path[-1:])), "bold"),
            (f"  {what}", "dim"),
        )


def _who(commit: Commit) -> str:
    people = ", ".join(filter(None, (commit.author, *commit.co_authors)))
    agent = commit.agent
    program = ", ".join(filter(None, (agent.id, agent.model, agent.toolchain))) if agent else ""
    return printable(f"{people} [agent: {program}]".strip() if program else people)

"""Format the output of `notetree log` and `notetree blame` for the terminal."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import filterfalse, groupby

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from notetree import Section, parse_note
from notetree.diff.model import Change, NoteDiff, OutlineEntry, Status
from notetree.render.rows import sentence
from notetree.text.lines import printable
from notetree.tree.node import place
from notetree_cli.diff_tree import DiffTree
from notetree_cli.output import write_lines
from notetree_plugin.history.walk import LogEntry
from notetree_plugin.repository import Commit, Trailer

_UNCOMMITTED = "not committed"


def print_lines(console: Console, lines: Iterable[Text]) -> None:
    """Print each line as soon as it is produced, so that a long log starts at once."""
    for line in lines:
        write_lines(console, [line])


def log_lines(
    commits: Iterable[list[LogEntry]], path: str, patch_console: Console | None = None
) -> Iterator[Text]:
    """Yield the lines of `notetree log` for `path`: each commit's header, and then its changes.

    `commits` has one list of entries for each commit. With `patch_console`, each change is drawn as
    a diff with its text.
    """
    for entries in commits:
        if commit := entries[0].commit:
            parts = (
                f"{commit.authored:%Y-%m-%d %H:%M}",
                _authors(commit),
                printable(commit.subject),
            )
            yield Text.assemble((commit.id[:8], "yellow"), "  ", "  ".join(filter(None, parts)))
            yield from _remarks(_proposals(commit))
        else:
            yield Text(_UNCOMMITTED, "yellow")
        for entry in entries:
            yield from _match_lines(entry)
            if patch_console:
                yield from DiffTree(patch_console, brief=False).note_lines(_as_diff(entry))
                yield from _remarks(entry.warning and f"its history ends here: {entry.warning}")
                yield Text()
            elif entry.matches:
                yield from _remarks(entry.warning and f"its history ends here: {entry.warning}")
            else:
                yield from _entry_lines(entry, path)


def _match_lines(entry: LogEntry) -> Iterator[Text]:
    """Yield a line for each section where the commit of `entry` added or removed searched text.

    That is the text which the user gave to `notetree log -S`.
    """
    for match in entry.matches:
        verb, colour = ("came to", "green") if match.is_added else ("went from", "red")
        section = "frontmatter" if match.is_in_frontmatter else place(match.heading_path)
        remarks = [f"{match.times} times"] if match.times > 1 else []
        if entry.is_new:
            remarks.append("note created")
        if entry.is_removed:
            remarks.append("note removed")
        if entry.old_path:
            remarks.append(f"note renamed from {entry.old_path}")
        yield Text.assemble(
            (f"    {verb} ", colour),
            printable(f"{entry.path}: {section}"),
            (printable(f" ({', '.join(remarks)})") if remarks else "", "dim"),
        )


def _entry_lines(entry: LogEntry, path: str) -> Iterator[Text]:
    """Yield the lines that say what one commit did to one note, in the log of `path`."""
    is_folder = path.endswith("/")
    # If a whole note was removed, or created in a folder's log, its sections are not listed.
    is_whole = not entry.heading_path and (entry.is_removed or (entry.is_new and is_folder))
    if is_whole:
        yield from _remarks(f"{entry.path} {'removed' if entry.is_removed else 'created'}")
    else:
        has_moved_in = any(change.old_path for change in entry.changes)
        is_renamed = entry.old_path and not has_moved_in
        yield from _remarks(
            entry.path != path and not (is_folder and is_renamed) and f"in {entry.path}",
            is_renamed and f"{entry.path} was {entry.old_path}",
            entry.is_new and not entry.changes and "created",
            entry.warning and f"its history ends here: {entry.warning}",
        )
    listed = (change for change in entry.changes if change.old_path or not is_whole)
    yield from (Text(f"    {sentence(change)}") for change in listed)
    for name, home in entry.moved_out:
        yield Text(printable(f"    {place(name)}: moved to {home}"))


def _remarks(*remarks: object) -> Iterator[Text]:
    """Yield an indented, coloured log line for each of `remarks` that is not empty or False."""
    return (Text(f"    {printable(str(remark))}", "cyan") for remark in remarks if remark)


def _as_diff(entry: LogEntry) -> NoteDiff:
    """Convert a log entry to a `NoteDiff`, so that `DiffTree` can draw it.

    Each section is titled with its whole heading path, since its parents are not shown.
    """

    def is_header(change: Change) -> bool:
        """Return whether a change is to the whole note or its frontmatter, not to a section."""
        return not change.heading_path and change.kind.subject in ("field", "tag", "note")

    runs = groupby(filterfalse(is_header, entry.changes), lambda change: change.heading_path)
    # A log entry has no parsed sections, and drawing does not use them, so an empty one will do.
    listed = partial(OutlineEntry, node=parse_note("").root)
    outline = [listed((place(name),), min(len(name), 1), tuple(run)) for name, run in runs]
    outline += [listed((place(name),), 1, moved_to=home) for name, home in entry.moved_out]
    status = Status.MODIFIED
    if entry.old_path and not any(change.old_path for change in entry.changes):
        status = Status.RENAMED
    elif not entry.heading_path and (entry.is_new or entry.is_removed):
        status = Status.ADDED if entry.is_new else Status.REMOVED
    return NoteDiff(
        path=entry.path,
        status=status,
        old_path=entry.old_path,
        header=tuple(filter(is_header, entry.changes)),
        outline=tuple(outline),
    )


def blame_lines(entries: Mapping[Section, LogEntry]) -> Iterator[Text]:
    """Yield a line for each section, with the commit, date and authors of its last change."""
    rows = [
        (section, entry, _authors(entry.commit) if entry.commit else "")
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
            (f"  {_proposals(commit)}".rstrip() if commit else "", "cyan"),
        )


def _proposals(commit: Commit) -> str:
    """Return `proposal:ID` for each approved proposal that `commit` records, or "" if none.

    A warning is added if the commit may also contain someone else's edit.
    """
    revisions = printable(
        " ".join(f"proposal:{proposal_id}" for proposal_id in commit.proposal_ids)
    )
    if commit.values_of(Trailer.AS_FOUND):
        return f"{revisions} (committed as found, so this may be another's edit)"
    if commit.is_amended:
        return f"{revisions} (amended since, so this may be another's edit)"
    return revisions


def _authors(commit: Commit) -> str:
    """Return a commit's author and co-authors as one string, with its agent if it names one."""
    people = ", ".join(filter(None, (commit.author, *commit.co_authors)))
    agent = commit.agent
    program = ", ".join(filter(None, (agent.id, agent.model, agent.toolchain))) if agent else ""
    return printable(f"{people} [agent: {program}]".strip() if program else people)

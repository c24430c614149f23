"""The commands that read a vault's history: `notetree log`, `show`, `blame` and `cite`."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from notetree.errors import InputError, NotetreeError, NotFoundError, UnknownFormatError, UsageError
from notetree.markdown.address import quoted_list
from notetree.text.encoding import BOM, decode_note, encoded
from notetree.text.lines import printable
from notetree.tree.node import HeadingPath
from notetree_cli.history_lines import blame_lines, log_lines, print_lines
from notetree_cli.output import (
    Colour,
    make_console,
    print_file,
    print_json,
    print_stderr,
    report_error,
)
from notetree_plugin.discovery import open_own_history
from notetree_plugin.disk.files import read_named_note
from notetree_plugin.history import attachments, walk
from notetree_plugin.history.lookup import find_at, find_ever
from notetree_plugin.history.names import Name, typed_name
from notetree_plugin.history.revisions import require_commit
from notetree_plugin.history.search import Search
from notetree_plugin.history.states import WORKING, CommitRange, States
from notetree_plugin.history.targets import find_target
from notetree_plugin.history.walk import LogEntry

At = Annotated[
    str | None,
    typer.Option(metavar="REV|TIME", help="Look back from this commit or time, not from now."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, with no body text.")]
Color = Annotated[Colour, typer.Option(help="When to use colour.")]


class _Log(NamedTuple):
    """The result of `notetree log`: what it is about, and the commits that changed that.

    `path` and `heading_path` name the file, folder or section. `commits` yields one list of log
    entries for each commit.
    """

    path: str
    heading_path: HeadingPath
    commits: Iterator[list[LogEntry]]


def log(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="NOTE[#HEADING]",
            help="A note, a mind map, a graph, a section of one of these, an attachment or a "
            "folder. Default: the whole vault.",
        ),
    ] = None,
    text: Annotated[
        str | None,
        typer.Option("-S", metavar="TEXT", help="Only the commits that added or removed TEXT."),
    ] = None,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="REV|TIME",
            help="Only the commits after this one, or since a time such as yesterday.",
        ),
    ] = None,
    at: At = None,
    limit: Annotated[
        int | None,
        typer.Option(
            "--max-count", "-n", min=0, max=10**9, metavar="N", help="Stop after N commits."
        ),
    ] = None,
    patch: Annotated[
        bool, typer.Option("--patch", "-p", help="Show the text of each change.")
    ] = False,
    as_json: AsJson = False,
    color: Color = Colour.AUTO,
) -> None:
    """List the commits that touched a note, a section or a folder, through renames and moves.

    To see the history of something that was deleted, give the name that it had.
    """
    if patch and as_json:
        raise UsageError("--json holds no text, so leave out --patch")
    with open_own_history() as states:
        name = Name("./") if target is None else typed_name(target, states.repository.root)
        start, period = _start(states, at), CommitRange(states, since)
        states = states.for_name(name)
        if (folder := _folder(states, start, name)) is not None:
            states = states.with_dot_files()
        search = None if text is None else Search(states, text, with_changes=patch or as_json)
        if folder is None:
            found = _file_log(states, start, name, period, search, with_text=patch)
        else:
            read = search.in_folder if search else partial(walk.log_folder, states)
            found = _Log(folder or "./", (), read(start, folder, period.end(start)))
        commits = (entries for entries in found.commits if period.has(entries[0].commit))
        if as_json:
            from notetree_plugin.history.report import commits_report

            print_json(commits_report(found.path, found.heading_path, commits, limit))
        elif first := [*islice(commits, 1)]:
            console, shown = make_console(color), islice(chain(first, commits), limit)
            print_lines(console, log_lines(shown, found.path, console if patch else None))
        elif search:
            print_stderr("notetree: that text came or went in none of these commits")
        if search and search.unread:
            print_stderr(
                f"notetree: could not read every version of {quoted_list(sorted(search.unread))}"
            )


def _file_log(
    states: States,
    start: str,
    name: Name,
    period: CommitRange,
    search: Search | None,
    *,
    with_text: bool,
) -> _Log:
    """Return the log of the note, section or attachment called `name`, going back from `start`.

    `period` says where to stop. With `search`, the log has only the commits that added or removed
    the searched text. `with_text` includes the text of each change.
    """
    if attachment := attachments.resolve_attachment(states, name, start):
        return _attachment_log(states, start, attachment.path, period, search)
    try:
        found, removal = find_ever(states, start, name)
    except (NotFoundError, UnknownFormatError):
        if not (last := attachments.last_version(states, start, name)):
            raise
        return _attachment_log(states, last[0], last[1].path, period, search)
    if search:
        commits = search.in_target(start, found, period.end(start))
    else:
        until = period.end(found.state)
        entries = walk.log(states, found.state, found.place, until, with_text=with_text)
        commits = ([entry] for entry in chain(filter(None, [removal]), entries))
    return _Log(found.note.path, found.section.heading_path, commits)


def _attachment_log(
    states: States, start: str, path: str, period: CommitRange, search: Search | None
) -> _Log:
    """Return the commits that changed the attachment at `path`, going back from `start`.

    `period` says where to stop. Raise `UsageError` if `search` is given, as only notes can be
    searched.
    """
    if search:
        raise UsageError(f"-S looks only in notes, and {path} is an attachment")
    entries = attachments.log_attachment(states, start, path, period.end(start))
    return _Log(path, (), ([entry] for entry in entries))


def show(
    target: Annotated[
        str, typer.Argument(metavar="NOTE[#HEADING]", help="A note, or a section of one.")
    ],
    at: Annotated[
        str | None,
        typer.Option(
            metavar="REV|TIME", help="As it was at a commit, or at a time such as yesterday."
        ),
    ] = None,
) -> None:
    """Print a note, or a section with its subsections.

    If it has been deleted, its last version is printed.
    """
    with open_own_history() as states:
        name = typed_name(target, states.repository.root)
        states = states.for_name(name)
        if at:
            found = find_at(states, _start(states, at), name)
        else:
            found = find_ever(states, WORKING, name).target
    if not at and found.state != WORKING:
        print_stderr(f"notetree: this has been deleted; here it is as of {found.state[:8]}")
    text = found.section.text if found.section.level else found.note.text
    print_file(encoded(text, "utf-8"))


def blame(
    note: Annotated[str, typer.Argument(metavar="NOTE", help="A note, mind map or graph.")],
    at: At = None,
    as_json: AsJson = False,
    color: Color = Colour.AUTO,
) -> None:
    """Show who last changed each section of a note."""
    with open_own_history() as states:
        name = typed_name(note, states.repository.root)
        states = states.for_name(name)
        found, _ = find_ever(states, _start(states, at), name)
        entries = walk.blame(states, found.state, found.note, found.section)
    if as_json:
        from notetree_plugin.history.report import blame_report

        print_json(blame_report(found, entries))
    else:
        print_lines(make_console(color), blame_lines(entries))


def cite(
    target: Annotated[
        str | None,
        typer.Argument(metavar="NOTE[#HEADING]", help="The note or the section to cite."),
    ] = None,
    resolve: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Check the citations in FILE. Give - for standard input."
        ),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option(metavar="REV|TIME", help="Cite, or check, as of this commit or time."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="With --resolve, print JSON.")] = False,
) -> None:
    """Print a citation of a note or a section, or check citations made earlier.

    A citation is JSON that names the text and the commit that has it. With --resolve, each citation
    is reported as current, changed, moved or removed.
    """
    if (target is None) == (resolve is None):
        raise UsageError("give either NOTE[#HEADING] or --resolve FILE")
    with open_own_history() as states:
        if resolve:
            _resolve(states, resolve, at, as_json)
        elif target:
            _cite(states, target, at)


def _cite(states: States, typed: str, at: str | None) -> None:
    """Print a JSON citation of the note or section `typed`, at the revision `at` or else HEAD."""
    from notetree_plugin.history import citations

    found = find_target(
        states, _start(states, at or "HEAD"), typed_name(typed, states.repository.root)
    )
    print_json(citations.cite(states, found).model_dump())
    if at is None and citations.is_edited_on_disk(states, found):
        print_stderr("notetree: this cites the last commit, and you have changed the text since")


def _resolve(states: States, file: Path, at: str | None, as_json: bool) -> None:
    """Print whether each citation in `file` is current, changed, moved or removed, and then exit.

    The file `-` is stdin. The exit code is 2 if a citation could not be checked.
    """
    from notetree_plugin.history.citations import read_citation, resolve_citation

    data = sys.stdin.buffer.read() if str(file) == "-" else read_named_note(file, str(file))
    now = _start(states, at)
    cited = [*map(read_citation, _json_values(decode_note(data).removeprefix(BOM)))]
    has_failed = False
    for citation in cited:
        try:
            standing = resolve_citation(states, citation, now)
        except NotetreeError as error:
            report_error(f"{citation.id}: {error}", error.code, as_json)
            has_failed = True
            continue
        if as_json:
            print_json(standing.model_dump())
            continue
        is_moved, where = standing.status == "moved", ""
        if standing.now and standing.now.id != citation.id:
            where = f" to {standing.now.id}" if is_moved else f", now called {standing.now.id}"
        also = ", and changed" if is_moved and standing.changed else ""
        typer.echo(printable(f"{citation.id}: {standing.status}{where}{also}"))
    raise typer.Exit(2 if has_failed else 0)


def _json_values(text: str) -> list[object]:
    """Parse `text`, which has one JSON value, an array, or a value on each line, into a list."""
    try:
        try:
            value = json.loads(text)
        except ValueError:
            value = [json.loads(line) for line in text.strip().split("\n")]
    except (ValueError, RecursionError):
        raise InputError("the citations must be JSON, as notetree cite prints it") from None
    return value if isinstance(value, list) else [value]


def _start(states: States, at: str | None) -> str:
    """Return the commit that `at` names, or `WORKING` (the files on disk) if `at` is not given."""
    return require_commit(states.repository, at) if at else WORKING


def _folder(states: States, start: str, name: Name) -> str | None:
    """Return the folder that the typed `name` refers to, or None if it names no folder.

    It is looked up in `start`, a commit or the working tree. The result ends in a slash, or is ""
    for the root. A name that ends in a slash is always a folder, even a deleted one. Otherwise a
    note with exactly that path wins over a folder.
    """
    paths = states.snapshot(start).versions
    if not name.spells_folder and name._replace(dialect=None).among(paths):
        return None
    folder = name.folder_among(paths)
    # A deleted folder is recognised only by the slash at the end of its name.
    return name.folders()[0] if folder is None and name.spells_folder else folder

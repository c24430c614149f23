"""Build the JSON output of `log` and `blame`.

It has paths and headings, but no text of a note's body.
"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import islice
from typing import Any

from notetree.errors import without_position
from notetree.history.phrase import Match
from notetree.markdown.model import Section
from notetree.render.diff_json import change_report
from notetree.tree.node import HeadingPath
from notetree_plugin.history.targets import Target
from notetree_plugin.history.walk import LogEntry
from notetree_plugin.repository import Trailer


def log_report(target: Target, entries: Iterator[LogEntry], limit: int | None) -> dict[str, Any]:
    """Return the JSON that `notetree log` prints for the note or section `target`.

    It has at most `limit` of the history's `entries`, or all if that is None.
    """
    commits = ([entry] for entry in entries)
    return commits_report(target.note.path, target.section.heading_path, commits, limit)


def commits_report(
    path: str, heading_path: HeadingPath, commits: Iterator[list[LogEntry]], limit: int | None
) -> dict[str, Any]:
    """Return the JSON that `notetree log` prints for the file or folder `path`, or for a section.

    Each of `commits` is the list of one commit's log entries. At most `limit` commits are included.
    """
    return {
        "schema": "notetree.log/v1",
        "path": path,
        "heading_path": list(heading_path),
        "entries": [_entry(entry) for entries in islice(commits, limit) for entry in entries],
        "truncated": next(commits, None) is not None,
    }


def blame_report(target: Target, entries: Mapping[Section, LogEntry]) -> dict[str, Any]:
    """Return the JSON that `notetree blame` prints for the note or section `target`.

    `entries` maps each of its sections to the last commit that changed that section.
    """
    sections = [
        {"heading_path": list(section.heading_path), "last_change": _entry(entry)}
        for section, entry in entries.items()
    ]
    return {"schema": "notetree.blame/v1", "path": target.note.path, "sections": sections}


def _entry(entry: LogEntry) -> dict[str, Any]:
    """Return the JSON for one log entry: the commit's details, and what it did to the note."""
    commit = entry.commit
    approvals = commit.proposal_ids if commit else []
    report: dict[str, Any] = {
        "commit": commit and commit.id,
        "author": commit and commit.author,
        "co_authors": list(commit.co_authors) if commit else [],
        "agent": commit and commit.agent and asdict(commit.agent),
        "proposal_id": approvals[0] if len(approvals) == 1 else None,
        "proposal_ids": approvals,
        "amended": bool(commit and commit.is_amended),
        "as_found": bool(commit and commit.values_of(Trailer.AS_FOUND)),
        "time": commit and commit.authored.isoformat(timespec="seconds"),
        "subject": commit and commit.subject,
        "path": entry.path,
        "old_path": entry.old_path,
        "heading_path": list(entry.heading_path),
        "changes": [*map(change_report, entry.changes)],
        "moved_out": [{"heading_path": list(name), "path": path} for name, path in entry.moved_out],
        "removed": entry.is_removed,
        "warning": entry.warning and without_position(entry.warning),
    }
    if entry.matches:
        report["matches"] = [*map(_match, entry.matches)]
    return report


def _match(match: Match) -> dict[str, Any]:
    """Return the JSON for one place where the text searched with `log -S` was added or removed."""
    return {
        "kind": "added" if match.is_added else "removed",
        "count": match.times,
        "heading_path": list(match.heading_path),
        "frontmatter": match.is_in_frontmatter,
    }

"""History as JSON. It is body-free."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from itertools import islice
from typing import Any

from notetree.markdown.model import Section
from notetree.render.diff_json import change_report
from notetree.wire import without_position
from notetree_plugin.history.targets import Target
from notetree_plugin.history.walk import Entry


def log_report(target: Target, entries: Iterator[Entry], limit: int | None) -> dict[str, Any]:
    listed = [*map(_entry, islice(entries, limit))]
    has_more = next(entries, None) is not None
    return {"schema": "notetree.log/v1", **_where(target), "entries": listed, "truncated": has_more}


def blame_report(target: Target, entries: Mapping[Section, Entry]) -> dict[str, Any]:
    sections = [
        {"heading_path": list(section.heading_path), "last_change": _entry(entry)}
        for section, entry in entries.items()
    ]
    return {"schema": "notetree.blame/v1", "path": target.note.path, "sections": sections}


def _where(target: Target) -> dict[str, Any]:
    return {"path": target.note.path, "heading_path": list(target.section.heading_path)}


def _entry(entry: Entry) -> dict[str, Any]:
    commit = entry.commit
    return {
        "commit": commit and commit.id,
        "author": commit and commit.author,
        "co_authors": list(commit.co_authors) if commit else [],
        "agent": commit and commit.agent and asdict(commit.agent),
        "time": commit and commit.authored.isoformat(timespec="seconds"),
        "subject": commit and commit.subject,
        "path": entry.path,
        "old_path": entry.old_path,
        "heading_path": list(entry.heading_path),
        "changes": [*map(change_report, entry.changes)],
        "moved_out": [{"heading_path": list(name), "path": path} for name, path in entry.moved_out],
        "warning": entry.warning and without_position(entry.warning),
    }

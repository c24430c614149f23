"""Read the metadata of git commits as a stream, from `git rev-list`."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from notetree.errors import NotetreeError, RepositoryError
from notetree_plugin.git.process import Pipe, git, line
from notetree_plugin.repository import Agent, Commit

_FIELDS = ("%H", "%P", "%aN", "%aI", "%ct", "%s", "%(trailers:only,unfold,separator=%x1f)")
_AGENT_TRAILERS = ("agent-id", "agent", "assisted-by", "generated-by")
_LARGEST_BATCH = 64


def read_commits(root: Path, start: str) -> Iterator[list[Commit]]:
    """Yield the commit `start` and its ancestors, newest first, in batches that double in size.

    Batches let the caller read ahead. They start small so that a short walk wastes little, even in
    a partial clone that must fetch each file.
    """
    # Unlike `git log`, `rev-list` is not changed by the user's settings.
    arguments = ("--date-order", "--encoding=UTF-8", f"--format={'%x00'.join(_FIELDS)}", start)
    shallow = root / line(git(root, "rev-parse", "--git-path", "shallow"))
    cut_off = set(shallow.read_text().split()) if shallow.exists() else set()
    with closing(Pipe(root, "rev-list", *arguments, "--")) as pipe:
        rows = (row for row in pipe.ask() if not row.startswith(b"commit "))
        size = 1
        while batch := [*map(_commit, islice(rows, size))]:
            size = min(2 * size, _LARGEST_BATCH)
            yield [
                replace(commit, is_cut_off=True) if commit.id in cut_off else commit
                for commit in batch
            ]
        if pipe.has_failed():
            raise corruption_error(f"the history of {start[:12]}")


def corruption_error(what: str) -> NotetreeError:
    """Return the error which says that `what` is missing from git's store or is corrupt."""
    return RepositoryError(f"{what} is missing or corrupt; run git fsck")


def _commit(row: bytes) -> Commit:
    """Parse one line of `git rev-list`, whose fields are separated by NUL, into a `Commit`."""
    fields = row.decode(errors="replace").rstrip("\n").split("\0")
    commit, parents, author, authored, committed, subject, trailers = fields
    entered = datetime.fromtimestamp(min(int(committed or 0), 2**35), UTC)
    try:
        written = datetime.fromisoformat(authored)
    except ValueError:
        written = entered
    pairs = [(key.lower(), value) for key, value in re.findall(r"([\w-]+) *: ([^\x1f]*)", trailers)]
    by_key = dict(pairs)
    agent = Agent(
        next((by_key[key] for key in _AGENT_TRAILERS if key in by_key), ""),
        by_key.get("model-id", ""),
        by_key.get("toolchain-id", ""),
    )
    return Commit(
        id=commit,
        parents=tuple(parents.split()),
        author=author,
        authored=written,
        committed=entered,
        subject=subject,
        agent=agent if agent != Agent() else None,
        co_authors=tuple(v.partition(" <")[0] for key, v in pairs if key == "co-authored-by"),
        trailers=tuple(filter(None, trailers.split("\x1f"))),
    )

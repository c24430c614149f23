"""Resolve a revision or a time that a user typed, such as `HEAD~2` or `yesterday`, to a commit."""

import re
from datetime import UTC, date, datetime, time, timedelta

from notetree.errors import NotFoundError
from notetree_plugin.repository import Repository

# The suffixes that select an ancestor of a commit, such as `~1` or `^2`.
_STEPS = r"(?:[~^]\d*)*"
_DAYS = {"day": 1, "week": 7, "month": 30, "year": 365}
_SECONDS = {"second": 1, "minute": 60, "hour": 3600} | {u: n * 86400 for u, n in _DAYS.items()}


def resolve(repository: Repository, revision: str) -> str | None:
    """Return the id of the commit that `revision` names, or raise `NotFoundError`.

    Besides the repository's own revisions, it accepts `proposal:ID`, `git:HASH` or `muse:HASH`, and
    a time. A revision wins over a time that is spelled the same. Return None for `HEAD` in a
    repository with no commits.
    """
    if named := re.fullmatch(rf"(?s)proposal:(.*?)({_STEPS})", revision):
        # Imported only now, since it loads the merge and the journal.
        from notetree_plugin.history.approvals import commit_of_approval

        name = commit_of_approval(repository, named[1]) + named[2]
    else:
        # Strip the prefix of a proposal's `external_ref`, such as `git:1a2b3c4`.
        name = re.sub(
            rf"\A{repository.kind}:(?=(?:sha256:)?[0-9a-f]{{7,}}{_STEPS}\Z)", "", revision
        )
    if (commit := repository.find_commit(name)) or revision == "HEAD":
        return commit
    if (moment := parse_time(revision)) is None:
        raise NotFoundError(
            f"'{revision}' is no {repository.kind} revision, and no time such as 2031-04-30T18:00"
        )
    return _commit_at(repository, moment)


def require_commit(repository: Repository, revision: str) -> str:
    """Return the id of the commit that `revision` names.

    Raise `NotFoundError` even for an unborn `HEAD`.
    """
    if commit := resolve(repository, revision):
        return commit
    raise NotFoundError("the repository has no commits yet")


def parse_time(text: str, *, starts_day: bool = False) -> datetime | None:
    """Parse a time such as `2031-04-30T18:00`, `yesterday` or `2 weeks ago`.

    Return None for other text. A time without a zone is local. A bare date means the end of that
    day, or with `starts_day` its start.
    """
    text = re.sub(r"\Alast[ .](week|month|year)\Z", r"1 \1 ago", text)
    try:
        if ago := re.fullmatch(rf"(\d+)[ .]({'|'.join(_SECONDS)})s?[ .]ago", text):
            return datetime.now(UTC) - timedelta(seconds=int(ago[1]) * _SECONDS[ago[2]])
        if text in ("today", "yesterday"):
            text = str(date.today() - timedelta(days=1 if text == "yesterday" else 0))
        if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            clock = time.min if starts_day else time.max
            return datetime.combine(date.fromisoformat(text), clock).astimezone()
        if re.match(r"\d{4}-\d\d-\d\d[T ]", text):
            return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        pass
    return None


def _commit_at(repository: Repository, moment: datetime) -> str:
    """Return the last commit made on the current branch by `moment`, or raise `NotFoundError`.

    Only first parents are followed, since commits that were merged in later were not on this branch
    then.
    """
    wanted = require_commit(repository, "HEAD")
    for commit in repository.commits(wanted):
        if commit.id == wanted:
            if commit.committed <= moment:
                return commit.id
            wanted = next(iter(commit.parents), "")
    raise NotFoundError(f"nothing had been committed by {moment.isoformat(timespec='seconds')}")

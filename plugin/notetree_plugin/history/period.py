"""The commits that `log --since` lists."""

from collections.abc import Callable

from notetree_plugin.history.revisions import parse_time, resolve
from notetree_plugin.history.states import States
from notetree_plugin.repository import Commit


class Period:
    """The commits made at or after a time, or those that a revision lacks. With None, all.

    A day counts from its start. What is not committed yet is in every period.
    """

    def __init__(self, states: States, since: str | None) -> None:
        self._states = states
        self._has: Callable[[Commit], bool] | None = None
        if since is None:
            return
        repository, moment = states.repository, parse_time(since, starts_day=True)
        if moment and not repository.find_commit(since):
            self._has = lambda commit: commit.committed >= moment
        elif last := resolve(repository, since):
            earlier = {commit.id for commit in repository.commits(last)}
            self._has = lambda commit: commit.id not in earlier

    def has(self, commit: Commit | None) -> bool:
        return not (commit and self._has) or self._has(commit)

    def end(self, start: str) -> str:
        """Return the commit at which a walk from `start` can stop, or "" if there is none.

        That need not be the first one outside the period, as a device's clock may be wrong.
        """
        end = ""
        for commit, state, _ in self._states.history(start) if self._has else ():
            end = "" if self.has(commit) else end or state
        return end

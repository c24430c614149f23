"""Fetch from the branch's upstream, and push to it."""

import re
import subprocess

from notetree.errors import RepositoryError, UnavailableError, UsageError
from notetree_plugin.git.process import detached_git, merge_base, rev_parse
from notetree_plugin.sync.clone import UNATTENDED, Clone

# A connection that has gone silent must not hold up all later syncs.
_SLOWEST_TRANSFER_SECONDS = 1800
_SLOWEST_ANSWER_SECONDS = 60
# What `git ls-remote --exit-code` exits with if it was answered, but the branch is not there.
_NO_SUCH_BRANCH = 2


class UpstreamBranch:
    """The remote branch that the local `branch` tracks, to fetch from and push to.

    The constructor raises `UsageError` if no upstream is configured.
    """

    def __init__(self, clone: Clone, branch: str) -> None:
        self._root = clone.root
        self._remote = clone.config.get(f"branch.{branch}.remote", "")
        self._ref = clone.config.get(f"branch.{branch}.merge", "")
        if not (self._ref and f"remote.{self._remote}.url" in clone.config):
            remotes = (re.fullmatch(r"remote\.(.+)\.url", key) for key in clone.config)
            remote = next((found[1] for found in remotes if found), None)
            adding = "" if remote else "git remote add origin URL && "
            raise UsageError(
                f"the branch {branch} has no upstream; give it one with: "
                f"{adding}git push -u {remote or 'origin'} HEAD"
            )
        self.name = f"{self._remote}/{self._ref.removeprefix('refs/heads/')}"
        self._tracking = f"refs/remotes/{self.name}"

    def last_fetched(self) -> str | None:
        """Return the upstream's commit as of the last fetch, or None if it was never fetched."""
        return rev_parse(self._root, self._tracking)

    def fetch(self) -> str | None:
        """Fetch the upstream branch and return its commit, or None if it does not exist yet.

        Raise if the remote cannot be reached, or if its history was rewritten.
        """
        # Without a leading `+` in the refspec, git refuses a rewritten history.
        refspec = f"{self._ref}:{self._tracking}"
        fetched = self._run("fetch", "--no-tags", "--refmap=", "--", self._remote, refspec)
        known = self.last_fetched()
        if not fetched.returncode:
            return known
        asking = ("ls-remote", "--exit-code", "--", self._remote, self._ref)
        listed = self._run(*asking, timeout=_SLOWEST_ANSWER_SECONDS)
        if listed.returncode == _NO_SUCH_BRANCH:
            return None
        if listed.returncode:
            raise UnavailableError(
                f"cannot reach {self._remote}: this device is offline, or has no access; "
                f"its changes are safe here ({_reason(listed)})"
            )
        tip = listed.stdout.split()[0].decode()
        if tip == known:
            return known
        if (
            known
            and rev_parse(self._root, f"{tip}^{{commit}}")
            and merge_base(self._root, known, tip) != known
        ):
            raise RepositoryError(
                f"the history of {self.name} was rewritten, and a sync would bring back what was "
                "taken out of it; clone it anew, or run git fetch to merge it all the same"
            )
        raise RepositoryError(f"git fetch failed: {_reason(fetched)}")

    def push(self, commit: str) -> RepositoryError | None:
        """Push `commit` to the upstream branch. Return the error, unraised, or None on success."""
        pushed = self._run("push", "--porcelain", "--", self._remote, f"{commit}:{self._ref}")
        if not pushed.returncode:
            return None
        return RepositoryError(f"cannot push to {self.name}: {_reason(pushed)}")

    def _run(
        self, command: str, *arguments: str, timeout: int = _SLOWEST_TRANSFER_SECONDS
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a git command that uses the network, with no prompts, and return its process."""
        return detached_git(
            self._root, command, "--quiet", *arguments, env=UNATTENDED, timeout=timeout
        )


def _reason(done: subprocess.CompletedProcess[bytes]) -> str:
    """Return the first line of git's error output, with any user and password removed from URLs."""
    first = done.stderr.decode(errors="replace").strip().partition("\n")[0].strip()
    return re.sub(r"(?<=://)[^/\s]*@", "", first.removeprefix("fatal: "))

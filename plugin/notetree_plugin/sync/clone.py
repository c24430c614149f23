"""The git clone that is being synced: its settings, its status, its filters and its branch lock."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from notetree.errors import ConflictError, NoRepositoryError, UnavailableError
from notetree_plugin.git.filters import filters_of
from notetree_plugin.git.process import git, line, records, try_git, writing_git
from notetree_plugin.git.state import BRANCH_LOCK, git_state
from notetree_plugin.settings.local import vault_root
from notetree_plugin.solve.dispute_records import device_name

# `NOTETREE=0` turns off our own hooks. The others keep git and its helpers from asking anything.
UNATTENDED = {
    "NOTETREE": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
}
# The timeout for a query to git, and for waiting until a server has committed an approval.
PATIENCE_SECONDS = 60


class OvertakenError(ConflictError):
    """A file, the branch or its upstream changed during a sync, which must then start over."""


class GitStatus(NamedTuple):
    """The parsed output of `git status`: HEAD's commit, the branch's name and the changed files."""

    # HEAD's commit, or None before the first commit.
    head: str | None
    branch: str
    # Git's two letters for each file that differs: how the index differs from HEAD, and how the
    # disk differs from the index. A dot is no difference, and an untracked file has `.?`.
    changes: dict[str, str]


class Clone:
    """The git repository around `folder`, with helpers for committing, pulling and pushing a vault.

    The vault may be a subfolder of the repository, and only the vault's files are ever committed.
    """

    def __init__(self, folder: Path) -> None:
        found = try_git(folder, "rev-parse", "--show-toplevel", "--absolute-git-dir")
        if found.returncode:
            reason = found.stderr.decode(errors="replace").strip().partition("\n")[0]
            raise NoRepositoryError(
                f"sync needs a git working tree; run git init ({reason.removeprefix('fatal: ')})"
            )
        top, _, private = line(found.stdout).partition("\n")
        self.root, self.private = Path(top).resolve(), Path(private)
        self.vault = max(vault_root(folder.resolve()), self.root, key=lambda path: len(path.parts))
        # The pathspec of the vault, or none if that is the whole repository.
        inner = self.vault.relative_to(self.root).as_posix()
        self.pathspec = [] if inner == "." else [f":(literal){inner}"]
        listing = records(git(self.root, "config", "--list", "-z"))
        self.config = {key: value for key, _, value in (item.partition("\n") for item in listing)}

    @property
    def device(self) -> str:
        """Return this device's name: git's setting `notetree.device`, or else the host name."""
        return device_name(self.config.get("notetree.device"))

    def is_hidden(self, path: str) -> bool:
        """Return whether the repository's file `path` is a dot-file, or lies in a dot-folder.

        For a path in the vault, the vault's own folder and those above it do not count.
        """
        inner = self.vault.relative_to(self.root).as_posix()
        return "/." in f"/{path.removeprefix(f'{inner}/')}"

    def status(self) -> GitStatus:
        """Return HEAD, the branch and the vault's uncommitted changes, from `git status`.

        Raise `ConflictError` during a merge or rebase, or with a detached HEAD. Nested repositories
        are left out: a submodule that only lags behind a pull would otherwise be committed as moved
        back.
        """
        if command := git_state(self.root, PATIENCE_SECONDS).stopped:
            raise ConflictError(
                f"a git {command} is in progress; finish it with notetree solve, "
                f"or run git {command} --abort"
            )
        options = ("--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "-uall")
        listing = writing_git(
            self.root, "status", *options, "--ignore-submodules=all", "--", *self.pathspec
        )
        headers, changes = {}, {}
        for record in records(listing):
            kind, _, rest = record.partition(" ")
            if kind == "u":
                raise ConflictError(
                    "a merge is in progress, as git has files in conflict; run notetree solve"
                )
            if kind == "#":
                key, _, headers[key] = rest.partition(" ")
            elif kind != "?":
                changes[rest.split(" ", 7)[7]] = rest[:2]
            elif not rest.endswith("/"):
                changes[rest] = ".?"
        head, branch = headers["branch.oid"], headers["branch.head"]
        if branch == "(detached)":
            raise ConflictError("git is on no branch; go to one with git switch")
        return GitStatus(None if head == "(initial)" else head, branch, changes)

    def filter_env(self, paths: Iterable[str] = ()) -> dict[str, str]:
        """Return environment variables that make git fail when a filter fails, and never prompt.

        Otherwise git would store plain text in place of encrypted text. Raise `ConflictError` if
        the filter of a tracked file, or of one of `paths`, is locked or not set up.
        """
        tracked = records(git(self.root, "ls-files", "-z"))
        filters = filters_of(self.root, [*tracked, *paths], PATIENCE_SECONDS)
        env = {**UNATTENDED}
        count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        for name, path in {name: path for path, name in filters.items()}.items():
            steps = {
                step
                for step in ("clean", "smudge", "process")
                if self.config.get(f"filter.{name}.{step}")
            }
            if steps <= {"smudge"}:
                raise ConflictError(
                    f"the git filter '{name}' of {path} is locked or not set up, so files would be "
                    "committed without it; unlock it, as with git-crypt unlock or git lfs install"
                )
            # Git would fail to check out a file whose required filter can only clean.
            if steps != {"clean"}:
                env[f"GIT_CONFIG_KEY_{count}"] = f"filter.{name}.required"
                env[f"GIT_CONFIG_VALUE_{count}"] = "true"
                count += 1
                env["GIT_CONFIG_COUNT"] = str(count)
        return env

    def store_all(self, contents: Mapping[str, bytes], scratch: Path) -> dict[str, str]:
        """Store `contents`, which are bytes by path, as git blobs, and return their ids by path.

        Each goes through its path's git filter, if it has one. The rest are written to temporary
        files in the folder `scratch`, so that one git process can store them all.
        """
        filters = filters_of(self.root, contents, PATIENCE_SECONDS)
        env = self.filter_env(filters) if filters else None
        storing = ("hash-object", "-w")
        versions = {
            path: line(
                git(self.root, *storing, "--stdin", f"--path={path}", stdin=contents[path], env=env)
            )
            for path in filters
        }
        folder = Path(tempfile.mkdtemp(dir=scratch))
        plain = [path for path in contents if path not in filters]
        for number, path in enumerate(plain):
            (folder / str(number)).write_bytes(contents[path])
        names = os.fsencode("".join(f"{folder}/{number}\n" for number in range(len(plain))))
        ids = git(self.root, *storing, "--no-filters", "--stdin-paths", stdin=names)
        return versions | dict(zip(plain, ids.decode().split(), strict=True))

    @contextmanager
    def moving_branch(self) -> Iterator[Path]:
        """Hold the lock for changing the branch's commit, and yield an empty temporary folder.

        The lock keeps any other sync, and the server that commits approved proposals, from
        committing meanwhile.
        """
        # Imported only now, as a sync with nothing to do has no use for it.
        from filelock import FileLock, Timeout

        scratch = self.private / "notetree" / "sync"
        try:
            lock = FileLock(self.private / BRANCH_LOCK).acquire(PATIENCE_SECONDS)
        except Timeout:
            raise UnavailableError("another sync, or the adapter, is still committing") from None
        with lock:
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                # A git that outlived a killed sync may still be writing to its own folder here.
                yield Path(tempfile.mkdtemp(dir=scratch))
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

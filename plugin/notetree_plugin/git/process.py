"""Run git."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO

from notetree.errors import NoRepositoryError, RepositoryError


class LockedError(RepositoryError):
    """Git failed because another git holds one of its lock files."""


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> bytes:
    """Git's output. A failure is a `RepositoryError` with git's own reason."""
    done = try_git(folder, *arguments, stdin=stdin, env=env, timeout=timeout)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        # Git exits alike for every failure, and names the lock file in every language.
        kind = LockedError if ".lock" in reason else RepositoryError
        raise kind(f"git {arguments[0]} failed: {reason}")
    return done.stdout


def try_git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            [_program(), *arguments],
            cwd=folder,
            input=stdin,
            env={**os.environ, **env} if env else None,
            capture_output=True,
            check=False,
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise RepositoryError(f"git {arguments[0]} did not answer in time") from None
    except OSError as error:
        raise NoRepositoryError(
            f"cannot run git ({error.strerror}); install it and put it on PATH"
        ) from None


def _program() -> str:
    """To search PATH, `subprocess` swaps the warning filters, which is not safe in threads."""
    return shutil.which("git") or "git"


class Pipe:
    """A git command that keeps running, to answer many questions. It starts at the first."""

    def __init__(self, folder: Path, *arguments: str) -> None:
        self._folder, self._arguments = folder, arguments
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, question: bytes = b"") -> IO[bytes]:
        """The stream of answers. If git has died, it is at its end."""
        if self._process is None:
            self._process = subprocess.Popen(
                [_program(), *self._arguments],
                cwd=self._folder,
                env=os.environ | {"GIT_FLUSH": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(question)
            self._process.stdin.flush()
        return self._process.stdout

    def has_failed(self) -> bool:
        """For a command that ends by itself, once its output is read."""
        return self._process is not None and self._process.wait() != 0

    def close(self) -> None:
        if self._process is not None:
            with suppress(BrokenPipeError), self._process as process:
                process.kill()
            self._process = None


def config_value(folder: Path, key: str, *options: str) -> str | None:
    found = try_git(folder, "config", *options, "--get", key)
    return None if found.returncode else line(found.stdout)


def object_id(folder: Path, name: str) -> str | None:
    """Of the object that a revision names, if there is one."""
    if "\0" in name:
        return None
    found = try_git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", name)
    return None if found.returncode else line(found.stdout)


def merge_base(folder: Path, one: str, other: str) -> str | None:
    return line(try_git(folder, "merge-base", one, other).stdout) or None


def current_branch(folder: Path) -> str:
    """As `refs/heads/NAME`. Empty if HEAD is on none."""
    return line(try_git(folder, "symbolic-ref", "--quiet", "HEAD").stdout)


def shows_base(folder: Path) -> bool:
    """Whether the user has asked git to show the base in conflicts."""
    return config_value(folder, "merge.conflictStyle") in ("diff3", "zdiff3")


def records(output: bytes) -> list[str]:
    """The records of a command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def line(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")

"""Run git as a subprocess, parse its output, and turn its failures into notetree's errors."""

import os
import re
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from notetree.errors import ConflictError, NoRepositoryError, RepositoryError
from notetree_plugin.settings.programs import find_program, program_environment

_LOCK_PATIENCE_SECONDS = 2


class LockedError(RepositoryError):
    """Git failed because another git holds one of its lock files."""


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> bytes:
    """Run git in `folder`, and return its standard output.

    If git fails, raise `RepositoryError` with the first line of git's message.
    """
    return _output(try_git(folder, *arguments, stdin=stdin, env=env, timeout=timeout))


def _output(done: subprocess.CompletedProcess[bytes]) -> bytes:
    """Return a finished git's standard output, or raise `RepositoryError` if it failed.

    The error is a `LockedError` if the cause was a lock file.
    """
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        # Git exits alike for every failure, and names the lock file in every language.
        kind = LockedError if ".lock" in reason else RepositoryError
        raise kind(f"git {done.args[1]} failed: {reason}")
    return done.stdout


def writing_git(
    folder: Path, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes:
    """Run a git command that takes a lock, with no terminal, and return its standard output.

    An editor's git often holds a lock briefly, so a locked command is retried for two seconds
    before `ConflictError` is raised.
    """
    deadline = time.monotonic() + _LOCK_PATIENCE_SECONDS
    while True:
        try:
            return _output(done := detached_git(folder, *arguments, stdin=stdin, env=env))
        except LockedError:
            if time.monotonic() > deadline:
                lock = re.findall(r"[\w.-]*\.lock", os.fsdecode(done.stderr))[0]
                raise ConflictError(
                    f"another git holds {lock}; wait for it, or delete that file if no git is "
                    "running, and try again"
                ) from None
            time.sleep(0.05)


def detached_git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run git in a new process session, and return the finished process even if git failed.

    Git then has no terminal to prompt on. And if this process is killed, git still completes its
    command, so it leaves no lock file behind.
    """
    pipe = subprocess.PIPE
    with (
        _starting(arguments[0]),
        subprocess.Popen(
            [find_program("git", folder), *arguments],
            cwd=folder,
            env={**program_environment(), **(env or {})},
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            start_new_session=True,
        ) as process,
    ):
        try:
            output, errors = process.communicate(stdin, timeout)
        except BaseException:
            # On SIGTERM git removes its lock files. Its process group includes any ssh it started.
            with suppress(OSError):
                getattr(os, "killpg", os.kill)(process.pid, signal.SIGTERM)
            raise
    return subprocess.CompletedProcess(process.args, process.returncode, output, errors)


def try_git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run git in `folder`, and return the finished process even if its exit code is not zero."""
    with _starting(arguments[0]):
        return subprocess.run(
            [find_program("git", folder), *arguments],
            cwd=folder,
            input=stdin,
            env={**program_environment(), **(env or {})},
            capture_output=True,
            check=False,
            timeout=timeout,
        )


@contextmanager
def _starting(command: str) -> Iterator[None]:
    """Turn git's timeout, or failure to start, inside the block into a `RepositoryError`."""
    try:
        yield
    except subprocess.TimeoutExpired:
        raise RepositoryError(f"git {command} did not answer in time") from None
    except OSError as error:
        raise NoRepositoryError(
            f"cannot run git ({error.strerror}); install it and put it on PATH"
        ) from None


class Pipe:
    """A long-running git process, such as `git cat-file --batch`, that answers many requests.

    The process is started by the first call of `ask`.
    """

    def __init__(self, folder: Path, *arguments: str) -> None:
        self._folder, self._arguments = folder, arguments
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, question: bytes = b"") -> IO[bytes]:
        """Write `question` to git's input, and return git's output stream to read the answer from.

        If git has died, the stream is at its end.
        """
        if self._process is None:
            self._process = subprocess.Popen(
                [find_program("git", self._folder), *self._arguments],
                cwd=self._folder,
                env=program_environment() | {"GIT_FLUSH": "1"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        assert self._process.stdin and self._process.stdout
        # Windows reports a broken pipe as an invalid argument.
        with suppress(OSError):
            self._process.stdin.write(question)
            self._process.stdin.flush()
        return self._process.stdout

    def has_failed(self) -> bool:
        """Wait for git to exit, and return whether it failed.

        Call this only for a command that ends by itself, after reading all its output.
        """
        return self._process is not None and self._process.wait() != 0

    def close(self) -> None:
        if self._process is not None:
            with suppress(OSError), self._process as process:
                process.kill()
            self._process = None


def config_value(folder: Path, key: str, *options: str) -> str | None:
    """Return the value of git's setting `key`, or None if it is not set."""
    found = try_git(folder, "config", *options, "--get", key)
    return None if found.returncode else line(found.stdout)


def rev_parse(folder: Path, name: str) -> str | None:
    """Return the id of the git object that the revision `name` refers to, or None."""
    if "\0" in name:
        return None
    found = try_git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", name)
    return None if found.returncode else line(found.stdout)


def merge_base(folder: Path, first: str, second: str) -> str | None:
    """Return the best common ancestor of two commits, or None if they have none."""
    return line(try_git(folder, "merge-base", first, second).stdout) or None


def current_branch(folder: Path) -> str:
    """Return the checked-out branch as `refs/heads/NAME`, or "" if HEAD is detached."""
    return line(try_git(folder, "symbolic-ref", "--quiet", "HEAD").stdout)


def shows_base(folder: Path) -> bool:
    """Return whether git's `merge.conflictStyle` asks for the base to be shown in conflicts."""
    return config_value(folder, "merge.conflictStyle") in ("diff3", "zdiff3")


def records(output: bytes) -> list[str]:
    """Split the NUL-terminated output of a git command that was given `-z` into strings."""
    return os.fsdecode(output).split("\0")[:-1]


def line(output: bytes) -> str:
    """Decode git's output, and drop the final newline."""
    return os.fsdecode(output).removesuffix("\n")

"""Run git."""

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
    """Git's output. A failure is a `RepositoryError` with git's own reason."""
    return _output(try_git(folder, *arguments, stdin=stdin, env=env, timeout=timeout))


def _output(done: subprocess.CompletedProcess[bytes]) -> bytes:
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        # Git exits alike for every failure, and names the lock file in every language.
        kind = LockedError if ".lock" in reason else RepositoryError
        raise kind(f"git {done.args[1]} failed: {reason}")
    return done.stdout


def writing_git(
    folder: Path, *arguments: str, stdin: bytes = b"", env: Mapping[str, str] | None = None
) -> bytes:
    """Run a git command that takes one of git's locks, as `detached_git` does. Return its output.

    An editor's git often holds a lock briefly, so this waits for that.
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
    """Run git in a session of its own.

    It has no terminal to ask questions on. And if this process is killed, git still ends its step,
    and so leaves no lock file behind.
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
            # Asked in this way, git removes its lock files. Its group has any ssh that it started.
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
    """Turn the ways in which git can fail to run into our errors."""
    try:
        yield
    except subprocess.TimeoutExpired:
        raise RepositoryError(f"git {command} did not answer in time") from None
    except OSError as error:
        raise NoRepositoryError(
            f"cannot run git ({error.strerror}); install it and put it on PATH"
        ) from None


class Pipe:
    """A git command that keeps running, to answer many questions. It starts at the first."""

    def __init__(self, folder: Path, *arguments: str) -> None:
        self._folder, self._arguments = folder, arguments
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, question: bytes = b"") -> IO[bytes]:
        """The stream of answers. If git has died, it is at its end."""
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
        """For a command that ends by itself, once its output is read."""
        return self._process is not None and self._process.wait() != 0

    def close(self) -> None:
        if self._process is not None:
            with suppress(OSError), self._process as process:
                process.kill()
            self._process = None


def config_value(folder: Path, key: str, *options: str) -> str | None:
    found = try_git(folder, "config", *options, "--get", key)
    return None if found.returncode else line(found.stdout)


def rev_parse(folder: Path, name: str) -> str | None:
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

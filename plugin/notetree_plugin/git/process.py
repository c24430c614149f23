"""Run git."""

import os
import subprocess
from pathlib import Path

from notetree.errors import NotetreeError


def git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes:
    """Git's output. A failure is a `NotetreeError` with git's own reason."""
    done = try_git(folder, *arguments, stdin=stdin)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise NotetreeError(f"git {arguments[0]} failed: {reason}", "REPOSITORY_ERROR")
    return done.stdout


def try_git(
    folder: Path, *arguments: str, stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    try:
        return subprocess.run(
            ["git", *arguments], cwd=folder, input=stdin, capture_output=True, check=False
        )
    except OSError as error:
        raise NotetreeError(
            f"cannot run git ({error.strerror}); install it and put it on PATH", "REPOSITORY_ERROR"
        ) from None


def config_value(folder: Path, key: str, *options: str) -> str | None:
    found = try_git(folder, "config", *options, "--get", key)
    return None if found.returncode else line(found.stdout)


def shows_base(folder: Path) -> bool:
    """Whether the user has asked git to show the base in conflicts."""
    return config_value(folder, "merge.conflictStyle") in ("diff3", "zdiff3")


def records(output: bytes) -> list[str]:
    """The records of a command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def line(output: bytes) -> str:
    return os.fsdecode(output).removesuffix("\n")

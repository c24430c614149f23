"""The one seam for faults: each step that changes a disk, git's index or a database.

Python reports the steps through its audit hooks, and SQLAlchemy through its events. So no test
needs to know the name of a function that writes, and the same faults work on an old release.
"""

import errno
import os
import sys
import threading
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

import sqlalchemy as sa

_KINDS = {
    "open": "write",
    "os.link": "write",
    "os.rename": "rename",
    "os.remove": "remove",
    "os.mkdir": "folder",
    "os.rmdir": "folder",
}
# What is no part of a change: caches, locks, the watcher's markers, and the null device.
_UNWATCHED = ("/cache", "__pycache__", ".lock", "notetree-watch-", "/tidied", "/dev/null")
_listeners, _git_listeners, _local = [], [], threading.local()


class Step(NamedTuple):
    """A change that is about to be made to a disk, git's index or a database, or a run of git."""

    # One of `_KINDS`' values; or "index" for git's index; or "commit" for a database; or "git"
    # for any run of git, whose arguments are then the paths.
    kind: str
    paths: tuple[str, ...] = ()

    def touches(self, name):
        """Return whether one of the step's paths ends in the file name `name`."""
        return any(path.endswith(f"/{name}") for path in self.paths)


class KilledError(Exception):
    """Raised at each step after a simulated kill, so that the process changes nothing more."""


@contextmanager
def watching(listener):
    """Call `listener` before each step, in any thread. If it raises, the step fails with that
    error.
    """
    _install()
    _listeners.append(listener)
    try:
        yield listener
    finally:
        _listeners.remove(listener)


@contextmanager
def watching_with_git(listener):
    """Call `listener` before each step of this thread, and before each time that it runs git."""
    thread = threading.get_ident()

    def hear(step):
        if threading.get_ident() == thread and step.kind != "index":
            listener(step)

    _git_listeners.append(hear)
    try:
        with watching(hear):
            yield listener
    finally:
        _git_listeners.remove(hear)


@contextmanager
def unwatched():
    """Hide this thread's steps from all listeners, as if another process took them."""
    was, _local.is_free = getattr(_local, "is_free", False), True
    try:
        yield
    finally:
        _local.is_free = was


class Fault:
    """A listener that calls `strike` at one step, and `afterwards` at each later step.

    `when` is the number of that step, counted from 1, or a function that returns True for it.
    """

    # The steps that are counted.
    kinds = ("write", "rename", "remove", "index", "commit", "git")

    def __init__(self, when):
        self._when, self._count, self.has_struck = when, 0, False

    def __call__(self, step):
        if self.has_struck:
            self.afterwards(step)
        elif step.kind in self.kinds:
            self._count += 1
            if self._when(step) if callable(self._when) else self._when == self._count:
                self.has_struck = True
                self.strike(step)

    def strike(self, step):
        self.afterwards(step)

    def afterwards(self, step):
        pass


class Failure(Fault):
    """A fault in which one step fails with an I/O error, and later steps work."""

    def strike(self, step):
        raise OSError(errno.EIO, os.strerror(errno.EIO))


class BrokenDisk(Fault):
    """A fault in which one step and all later steps fail with an I/O error."""

    def afterwards(self, step):
        raise OSError(errno.EIO, os.strerror(errno.EIO))


class FullDisk(Fault):
    """From one step on, no file can be written. Renaming and removing still work."""

    kinds = ("write",)

    def afterwards(self, step):
        if step.kind == "write":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


class Kill(Fault):
    """The process dies just before a step: neither that one nor any clean-up is carried out."""

    def afterwards(self, step):
        raise KilledError


class Exit(Fault):
    """The process really dies. This is for a process that a test has started."""

    def strike(self, step):
        os._exit(9)


class Meanwhile(Fault):
    """Something else, such as an editor's save, happens just before a file is put in its place."""

    kinds = ("rename",)

    def __init__(self, when, happen):
        super().__init__(when)
        self._happen = happen

    def strike(self, step):
        self._happen()


@cache
def _install():
    sys.addaudithook(_audit)
    sa.event.listen(sa.Engine, "commit", lambda _connection: _report(Step("commit")))


def _audit(event, arguments):
    """Report one of Python's audit events to the listeners as a `Step`, if it is one."""
    if not _listeners:
        return
    if event == "subprocess.Popen" and _git_listeners:
        _report(Step("git", tuple(arguments[1][1:])), _git_listeners)
    if event == "subprocess.Popen" and "update-index" in arguments[1]:
        _report(Step("index"))
    elif event in _KINDS and not isinstance(arguments[0], int):
        if event == "open" and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        named = arguments[: 2 if event in ("os.rename", "os.link") else 1]
        paths = tuple(os.fsdecode(path).replace(os.sep, "/") for path in named)
        is_idle = event == "os.remove" and arguments[1] == -1 and not os.path.lexists(paths[0])
        if not (is_idle or any(sign in paths[0] for sign in _UNWATCHED)):
            _report(Step(_KINDS[event], paths))


def _report(step, listeners=_listeners):
    if not getattr(_local, "is_free", False):
        with unwatched():
            for listener in [*listeners]:
                listener(step)

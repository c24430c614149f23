"""Skip a test at the moment when it needs something that this system lacks.

On Windows, also let tests read and write text as UTF-8 with plain newlines, as they do elsewhere.
`conftest.py` loads this. Only a test's own use counts, so no fault of notetree's can become a skip.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest

_MISSING_PROGRAMS = [name for name in ("git", "sh") if not shutil.which(name)]


def _has_symlinks():
    with tempfile.TemporaryDirectory() as folder:
        try:
            Path(folder, "link").symlink_to("target")
        except OSError:
            return False
        return Path(folder, "link").is_symlink()


_HAS_SYMLINKS = _has_symlinks()


def _is_called_by_a_test():
    frame = sys._getframe(2)
    while frame.f_globals["__name__"].startswith(("pathlib", "subprocess")):
        frame = frame.f_back
    return Path(frame.f_code.co_filename).is_relative_to(Path(__file__).parent)


def _skip_if_lacking(event, arguments):
    if event == "os.symlink" and not _HAS_SYMLINKS and _is_called_by_a_test():
        pytest.skip("symlinks cannot be made here")
    if event == "subprocess.Popen" and _is_called_by_a_test():
        # Windows has the command as one string.
        words = arguments[1].split() if isinstance(arguments[1], str) else arguments[1]
        if words[0] in _MISSING_PROGRAMS:
            pytest.skip(f"there is no {words[0]} on PATH")


def _with_defaults(method, **defaults):
    def call(*arguments, **given):
        is_bare = _is_called_by_a_test() and len(arguments) == 1 + ("newline" in defaults)
        return method(*arguments, **(defaults | given if is_bare else given))

    return call


def pytest_configure(config):
    if os.name == "nt":
        Path.read_text = _with_defaults(Path.read_text, encoding="utf-8")
        Path.write_text = _with_defaults(Path.write_text, encoding="utf-8", newline="")
    config.addinivalue_line("markers", "posix(what): needs something that Windows does not have")
    if _MISSING_PROGRAMS or not _HAS_SYMLINKS:
        sys.addaudithook(_skip_if_lacking)


def pytest_runtest_setup(item):
    for mark in item.iter_markers("posix") if os.name != "posix" else ():
        pytest.skip(f"Windows has no {mark.args[0]}")

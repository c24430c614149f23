"""Register notetree's merge driver and difftool with git, and unregister them."""

import os
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from notetree.errors import InputError
from notetree.formats.registry import (
    FORMATS,
    format_by_name,
    identify,
    is_attachment,
    is_data_file,
    is_document_path,
)
from notetree.merge.options import SYSTEM_FILES, is_per_device
from notetree.text.encoding import decode_note
from notetree_plugin.disk.files import read_file, read_note_bytes, write_atomically
from notetree_plugin.git.driver import CLEAN, CONFLICT, LABELS
from notetree_plugin.git.process import config_value, git, line, records, try_git

_BEGIN, _END = b"# notetree: begin\n", b"# notetree: end\n"
_BLOCK = re.compile(rb"(?ms)^# notetree: begin\r?\n.*?^# notetree: end\r?\n")
_SECTIONS = ("merge.notetree", "difftool.notetree")
# The patterns that get our driver. Git passes neither `-X ours` nor `-X theirs` to a driver, so no
# pattern is listed that may match another tool's files.
_BY_NAME = (
    *(
        "*" + re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", suffix)
        for entry in FORMATS
        for suffix in entry.suffixes
    ),
    "**/.obsidian*/**/*.json",
    "**/.obsidian*/workspace",
    *SYSTEM_FILES,
)


def python_command(module: str) -> str:
    """Return the shell command that runs `module` with the current Python interpreter.

    The interpreter's path is absolute, since editors start git with a different PATH. `-P` keeps
    the repository's files off the import path.
    """
    return f"{shlex.quote(Path(sys.executable).as_posix())} -P -m {module}"


def driver_command(program: str) -> str:
    """Return the shell command for git's `merge.notetree.driver` setting, which runs `program`.

    If `program` fails or declines, the command runs `git merge-file`. Otherwise git would keep only
    our side, with no markers. With `NOTETREE=0` in the environment, it skips `program`.
    """
    return (
        'if test "$NOTETREE" != 0; then '
        f"{program.replace('%', '%%')} %O %A %B %L %P {' '.join(LABELS.values())}; "
        f"case $? in {CLEAN}) exit 0;; {CONFLICT}) exit 1;; esac; fi; "
        "git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B || exit 1"
    )


def install(root: Path | None, diff_command: str, globs: Iterable[str]) -> tuple[Path, int]:
    """Register the merge driver and difftool in the repository at `root`, or globally if None.

    The difftool runs `diff_command`. `globs` are further file patterns for the driver to merge.
    Return the git attributes file that was written, and the number of files that keep a different
    `merge` attribute.
    """
    claimed, released = _by_content(root) if root else ([], [])
    claimed += (pattern for glob in globs for pattern in _patterns_of(glob))
    settings = {
        "merge.notetree.name": "notetree's structural merge of a vault's files",
        "merge.notetree.driver": driver_command(python_command("notetree_plugin.git.driver")),
        "difftool.notetree.cmd": f'{diff_command} "$LOCAL" "$REMOTE"',
    }
    for key, value in settings.items():
        git(root or Path(), "config", _scope(root), "--replace-all", key, value)
    path = _attributes_file(root)
    others = _BLOCK.sub(b"", _read(path))
    rules = [f"{pattern} merge=notetree" for pattern in (*_BY_NAME, *claimed)]
    exceptions = []
    if root:
        # Git must answer as it would without our rules.
        _write(path, others)
        exceptions = _exceptions(root)
    # At the top, so that the user's own lines below it win.
    block = "".join(f"{rule}\n" for rule in (*rules, *released, *exceptions))
    _write(path, _BEGIN + os.fsencode(block) + _END + others)
    return path, len(exceptions)


def uninstall(root: Path | None) -> None:
    """Remove notetree's git settings and attributes for the clone `root`, or globally if None."""
    path = _attributes_file(root)
    _write(path, _BLOCK.sub(b"", _read(path)))
    for section in _SECTIONS:
        if not try_git(
            root or Path(), "config", _scope(root), "--get-regexp", rf"^{section}\."
        ).returncode:
            git(root or Path(), "config", _scope(root), "--remove-section", section)


def is_installed(folder: Path) -> bool:
    """Return whether git's settings in `folder` define notetree's merge driver."""
    return config_value(folder, "merge.notetree.driver") is not None


def _scope(root: Path | None) -> str:
    """Return the `git config` option for one repository, or for the user if `root` is None."""
    return "--local" if root else "--global"


def _attributes_file(root: Path | None) -> Path:
    """Return the git attributes file to edit for the repository `root`, or for the user if None.

    The file is outside the working tree, so that installing changes nothing that is shared.
    """
    if root:
        return root / line(git(root, "rev-parse", "--git-path", "info/attributes"))
    named = config_value(Path(), "core.attributesFile", "--global", "--includes", "--type=path")
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(named) if named else folder / "git" / "attributes"


def _by_content(root: Path) -> tuple[list[str], list[str]]:
    """Return git attribute entries for data files whose name misleads about their format.

    The first list has patterns for files that notetree can merge, judged by content, though their
    name does not say so. The second has `!merge` rules for files that only share a suffix with a
    format that it can merge.
    """
    claimed, released = [], []
    listing = git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    for path in filter(is_data_file, dict.fromkeys(records(listing))):
        named = format_by_name(path)
        if (named is None or named.is_suffix_ambiguous) and (root / path).is_file():
            is_known = _has_our_format(root, path)
            if is_known and not named:
                claimed.append(_pattern(path))
            elif named and not is_known:
                released.append(f"{_pattern(path)} !merge")
    return claimed, released


def _patterns_of(glob: str) -> list[str]:
    """Convert a `.gitignore`-style glob to the git attribute patterns that match the same files.

    In `.gitignore` a folder's pattern covers all its files, but among attributes it does not.
    """
    name = glob.rstrip("/")
    anchored = name if "/" in name else f"**/{name}"
    patterns = [_quoted(f"{anchored}/**")]
    if not glob.endswith("/"):
        patterns.append(_quoted(anchored))
    return patterns


def _has_our_format(root: Path, path: str) -> bool:
    """Return whether the file at `path` is, by its content, in a format that notetree merges.

    A file that cannot be read or parsed still counts, unless it is judged to be an attachment.
    """
    try:
        identify(path, decode_note(read_note_bytes(root / path)))
    except InputError as error:
        return not is_attachment(path, error)
    return True


def has_own_rule(merge_attribute: str | None) -> bool:
    """Return whether a file's `merge` attribute is specified as something other than notetree.

    `lfs` does not count: LFS sets `merge=lfs` for all that it tracks, but installs no such driver.
    """
    return merge_attribute not in (None, "unspecified", "notetree", "lfs")


def _exceptions(root: Path) -> list[str]:
    """Return a git attribute line for each tracked note that is set to merge without notetree.

    Each line repeats the note's current `merge` attribute. Without them, notetree's rules in
    `info/attributes` would override what `.gitattributes` says.
    """
    tracked = dict.fromkeys(records(git(root, "ls-files", "-z")))
    notes = (path for path in tracked if is_document_path(path) or is_per_device(path))
    listing = b"".join(os.fsencode(path) + b"\0" for path in notes)
    found = records(git(root, "check-attr", "-z", "--stdin", "merge", stdin=listing))
    spellings = {"set": "merge", "unset": "-merge"}
    return [
        f"{_pattern(path)} {spellings.get(value, f'merge={value}')}"
        for path, value in zip(found[::3], found[2::3], strict=True)
        if has_own_rule(value)
    ]


def _pattern(path: str) -> str:
    """Return a quoted git attribute pattern that matches exactly the file `path`."""
    return _quoted("/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path))


def _quoted(pattern: str) -> str:
    """Return `pattern` in double quotes, escaped as a git attributes file requires."""
    return '"' + re.sub(r'[\\"]', r"\\\g<0>", pattern).replace("\n", "\\n") + '"'


def _read(path: Path) -> bytes:
    """Return a file's bytes, or empty bytes if it does not exist."""
    return read_file(path) if path.exists() else b""


def _write(path: Path, content: bytes) -> None:
    """Write `content` to the file `path`, unless it already has that content.

    If `content` is empty, the file is deleted instead. A symlink is never deleted, only emptied.
    """
    if content == _read(path):
        return
    if content or path.is_symlink():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    else:
        path.unlink()

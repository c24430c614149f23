"""Register the merge driver and the difftool with git, and take them out again."""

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
# A driver gets neither `-X ours` nor `-X theirs`, so no file is claimed that may be another's.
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
    """An absolute path, since editors start git with a PATH of their own.

    `-P` keeps the repository's files off the import path.
    """
    return f"{shlex.quote(Path(sys.executable).as_posix())} -P -m {module}"


def driver_command(program: str) -> str:
    """Git keeps our side alone, with no markers, if a driver fails. So the shell falls back."""
    return (
        'if test "$NOTETREE" != 0; then '
        f"{program.replace('%', '%%')} %O %A %B %L %P {' '.join(LABELS.values())}; "
        f"case $? in {CLEAN}) exit 0;; {CONFLICT}) exit 1;; esac; fi; "
        "git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B || exit 1"
    )


def install(root: Path | None, diff_command: str, globs: Iterable[str]) -> tuple[Path, int]:
    """For the repository at `root`, or for the user. `globs` are those that have a `files` rule.

    Returns the attributes file, and how many notes keep a merge rule of their own.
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
    path = _attributes_file(root)
    _write(path, _BLOCK.sub(b"", _read(path)))
    for section in _SECTIONS:
        if not try_git(
            root or Path(), "config", _scope(root), "--get-regexp", rf"^{section}\."
        ).returncode:
            git(root or Path(), "config", _scope(root), "--remove-section", section)


def is_installed(folder: Path) -> bool:
    return config_value(folder, "merge.notetree.driver") is not None


def _scope(root: Path | None) -> str:
    return "--local" if root else "--global"


def _attributes_file(root: Path | None) -> Path:
    """A file outside the working tree, so that installing changes nothing that is shared."""
    if root:
        return root / line(git(root, "rev-parse", "--git-path", "info/attributes"))
    named = config_value(Path(), "core.attributesFile", "--global", "--includes", "--type=path")
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(named) if named else folder / "git" / "attributes"


def _by_content(root: Path) -> tuple[list[str], list[str]]:
    """Patterns for the files that are ours though no name says so; and rules for namesakes."""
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
    """In `.gitignore`, but not among attributes, a folder's pattern is for all that is in it."""
    name = glob.rstrip("/")
    anchored = name if "/" in name else f"**/{name}"
    patterns = [_quoted(f"{anchored}/**")]
    if not glob.endswith("/"):
        patterns.append(_quoted(anchored))
    return patterns


def _has_our_format(root: Path, path: str) -> bool:
    try:
        identify(path, decode_note(read_note_bytes(root / path)))
    except InputError as error:
        return not is_attachment(path, error)
    return True


def has_own_rule(merge_attribute: str | None) -> bool:
    """LFS sets `merge=lfs` for all that it tracks, though it installs no such driver."""
    return merge_attribute not in (None, "unspecified", "notetree", "lfs")


def _exceptions(root: Path) -> list[str]:
    """Files that have a merge rule of their own keep it, though `info/attributes` outranks it."""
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
    return _quoted("/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path))


def _quoted(pattern: str) -> str:
    return '"' + re.sub(r'[\\"]', r"\\\g<0>", pattern).replace("\n", "\\n") + '"'


def _read(path: Path) -> bytes:
    return read_file(path) if path.exists() else b""


def _write(path: Path, content: bytes) -> None:
    if content == _read(path):
        return
    if content or path.is_symlink():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    else:
        path.unlink()

"""Register the merge driver and the difftool with git, and take them out again."""

import os
import re
import shlex
import sys
from pathlib import Path

from notetree.formats.registry import DOCUMENT_SUFFIXES, is_document_path
from notetree_plugin.files import io_error, write_atomically
from notetree_plugin.git.driver import CLEAN, CONFLICT, LABELS
from notetree_plugin.git.process import config_value, git, line, records, try_git

_BEGIN, _END = b"# notetree: begin\n", b"# notetree: end\n"
_BLOCK = re.compile(rb"(?ms)^# notetree: begin\r?\n.*?^# notetree: end\r?\n")
_SECTIONS = ("merge.notetree", "difftool.notetree")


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


def install(root: Path | None, diff_command: str) -> tuple[Path, int]:
    """For the repository at `root`, or for the user.

    Returns the attributes file, and how many notes keep a merge rule of their own.
    """
    settings = {
        "merge.notetree.name": "notetree's structural merge of notes, mind maps and graphs",
        "merge.notetree.driver": driver_command(python_command("notetree_plugin.git.driver")),
        "difftool.notetree.cmd": f'{diff_command} "$LOCAL" "$REMOTE"',
    }
    for key, value in settings.items():
        git(root or Path(), "config", _scope(root), "--replace-all", key, value)
    path = _attributes_file(root)
    others = _BLOCK.sub(b"", _read(path))
    rules = [f"*{_any_case(suffix)} merge=notetree" for suffix in DOCUMENT_SUFFIXES]
    if root:
        # Git must answer as it would without our rules.
        _write(path, others)
        rules += _exceptions(root)
    # At the top, so that the user's own lines below it win.
    _write(path, _BEGIN + os.fsencode("".join(f"{rule}\n" for rule in rules)) + _END + others)
    return path, len(rules) - len(DOCUMENT_SUFFIXES)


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


def _exceptions(root: Path) -> list[str]:
    """Notes that have a merge rule of their own keep it, though `info/attributes` outranks it."""
    notes = filter(is_document_path, dict.fromkeys(records(git(root, "ls-files", "-z"))))
    listing = b"".join(os.fsencode(path) + b"\0" for path in notes)
    found = records(git(root, "check-attr", "-z", "--stdin", "merge", stdin=listing))
    spellings = {"set": "merge", "unset": "-merge"}
    return [
        f"{_pattern(path)} {spellings.get(value, f'merge={value}')}"
        for path, value in zip(found[::3], found[2::3], strict=True)
        if value not in ("unspecified", "notetree")
    ]


def _pattern(path: str) -> str:
    literal = re.sub(r"[\\*?\[]", r"\\\g<0>", path)
    return '"/' + re.sub(r'[\\"]', r"\\\g<0>", literal).replace("\n", "\\n") + '"'


def _any_case(suffix: str) -> str:
    return re.sub("[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", suffix)


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.exists() else b""
    except OSError as error:
        raise io_error(f"cannot read {path}", error) from None


def _write(path: Path, content: bytes) -> None:
    if content == _read(path):
        return
    if content or path.is_symlink():
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    else:
        path.unlink()

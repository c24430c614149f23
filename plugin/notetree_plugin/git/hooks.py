"""The hooks by which git tells notetree of a pull, and how they are added and removed.

A hook that was there before moves to a folder beside `hooks`, and ours runs it first. It keeps its
name and its depth, and links lead to its old neighbours, so it finds all that it found before.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from notetree_plugin.disk.files import read_file, write_atomically
from notetree_plugin.git.process import config_value, git, line

_KEPT = "hooks-before-notetree"
_SHEBANG = b"#!/bin/sh\n"
_BLOCK = re.compile(rb"(?ms)^# notetree: begin\n.*?^# notetree: end\n")
# The manual once told people to write this hook. Ours does its work, so it is kept but not run.
_HAND_MADE = re.compile(rb'#!/bin/sh\n("[^"\n]*notetree"|\S*notetree) solve\n?')

# A rebase that only fast-forwards runs neither post-merge nor post-rewrite. It runs post-checkout,
# but then fails if that has changed a file. So we wait until it moves the branch to `onto`.
_MOVES_THE_BRANCH = """\
test "$1" = committed && test -f "$rebase/onto" && test -f "$rebase/head-name" &&
    test ! -s "$rebase/git-rebase-todo" && test ! -s "$rebase/rewritten-list" &&
    read -r onto <"$rebase/onto" && read -r branch <"$rebase/head-name" &&
    input=$(cat) && case "$input" in *" $onto $branch") ;; *) false ;; esac"""

# For each hook, the shell's test of whether a pull is ending.
_CONDITIONS = {
    "post-merge": 'test "$1" = 0 && test ! -d "$rebase" && test ! -d "${rebase%-merge}-apply"',
    "post-rewrite": 'test "$1" = rebase',
    "reference-transaction": _MOVES_THE_BRANCH,
}

_SCRIPT = """\
# notetree: begin
# `notetree git install` wrote this, and `notetree git uninstall` takes it out.
case "$0" in */{folder}/*) exit 0 ;; esac
kept="{kept}" rebase="${{GIT_DIR:-.git}}/rebase-merge" input= is_due= status=0
if test "$NOTETREE" != 0 && test "${{0##*/}}" = {name} &&
    {condition}
then is_due=1; fi
if test -x "$kept"; then
    if test -n "$input"; then printf '%s\\n' "$input" | "$kept" "$@"; else "$kept" "$@"; fi
    status=$?
fi
test -z "$is_due" || (
    # These must hold in any folder. Git gives them relative to this one, or gives only the first.
    test -z "$GIT_DIR" || export GIT_DIR="$(git rev-parse --absolute-git-dir)" GIT_WORK_TREE="$PWD"
    NOTETREE=0 GIT_TERMINAL_PROMPT=0 {command} </dev/null
) || true
test $status = 0 || exit $status
# notetree: end
"""


def obstacle(root: Path) -> str | None:
    """Say why a repository can get no hooks, if so: other repositories or people may share them."""
    if (path := config_value(root, "core.hooksPath")) is not None:
        return f"core.hooksPath is set to {path}"
    if (folder := _folder(root)).is_symlink():
        return f"{folder} is a link to another folder"
    return None


def install_hooks(root: Path, command: str) -> list[Path]:
    """Have git run the shell's `command` at the end of each pull.

    Return the hooks that were left alone, as they replaced ours while an older one was kept.
    """
    folder, left = _folder(root), []
    folder.mkdir(exist_ok=True)
    for name, condition in _CONDITIONS.items():
        hook, kept = folder / name, folder.with_name(_KEPT) / name
        if os.path.lexists(hook) and not _is_ours(hook):
            if os.path.lexists(kept):
                left.append(hook)
                continue
            _keep(hook, kept)
        is_run = kept.is_file() and not _HAND_MADE.fullmatch(read_file(kept))
        path = _from_a_hook(name) if is_run else ""
        block = _SCRIPT.format(
            name=name, folder=_KEPT, kept=path, condition=condition, command=command
        )
        old = read_file(hook) if hook.exists() else b""
        above, below = _BLOCK.split(old, maxsplit=1) if old else (_SHEBANG, b"")
        if (new := above + os.fsencode(block) + below) != old:
            write_atomically(hook, new)
        hook.chmod(0o755)
    return left


def uninstall_hooks(root: Path) -> None:
    """Remove our hooks, and put back those that were there before."""
    folder = _folder(root)
    store = folder.with_name(_KEPT)
    for name in _CONDITIONS:
        hook, kept = folder / name, store / name
        if _is_ours(hook):
            above, below = _BLOCK.split(read_file(hook), maxsplit=1)
            if above + below == _SHEBANG:
                hook.unlink()
            else:
                # Somebody has added lines to ours. They stay, and so does the call of the old hook.
                call = f'"{_from_a_hook(name)}" "$@"\n' if os.access(kept, os.X_OK) else ""
                write_atomically(hook, above + call.encode() + below)
        if os.path.lexists(kept) and not os.path.lexists(hook):
            kept.rename(hook)
    if store.is_dir() and not any(os.path.lexists(store / name) for name in _CONDITIONS):
        for link in filter(Path.is_symlink, list(store.iterdir())):
            link.unlink()
        with suppress(OSError):
            store.rmdir()


def _keep(hook: Path, kept: Path) -> None:
    """Move a hook out of the way, and link to the files beside it, which it may use."""
    kept.parent.mkdir(exist_ok=True)
    hook.rename(kept)
    for other in hook.parent.iterdir():
        if other.name not in _CONDITIONS and other.suffix != ".sample":
            with suppress(OSError):
                (kept.parent / other.name).symlink_to(Path("..", "hooks", other.name))


def _from_a_hook(name: str) -> str:
    """Return the path of a kept hook, as a script in `hooks` spells it."""
    return f"${{0%/*}}/../{_KEPT}/{name}"


def _is_ours(hook: Path) -> bool:
    return hook.is_file() and not hook.is_symlink() and bool(_BLOCK.search(read_file(hook)))


def _folder(root: Path) -> Path:
    """Return the repository's own folder of hooks, which all its working trees share."""
    return root / line(git(root, "rev-parse", "--git-common-dir")) / "hooks"

"""Install and remove the git hooks that run notetree at the end of each pull.

An existing hook is moved to a folder beside `hooks`, and notetree's hook runs it first. The moved
hook keeps its name and its depth, and symlinks lead to its old neighbours, so its relative paths
still work.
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
# A hook that people wrote by hand to run `notetree solve`. Ours does the same, so such a hook is
# kept but not run.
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
    """Return the reason why notetree must not install hooks in this repository, or None if it may.

    It must not if `core.hooksPath` is set or the hooks folder is a symlink, since other
    repositories or people may then share that folder.
    """
    if (path := config_value(root, "core.hooksPath")) is not None:
        return f"core.hooksPath is set to {path}"
    if (folder := _hooks_folder(root)).is_symlink():
        return f"{folder} is a link to another folder"
    return None


def install_hooks(root: Path, command: str) -> list[Path]:
    """Install git hooks in the repository `root` that run the shell `command` after each pull.

    A user's hook of the same name is moved to a backup folder, and ours calls it. If that folder
    already has a hook of the name, the user's hook stays and ours is skipped. Return the paths of
    the skipped hooks.
    """
    folder, skipped = _hooks_folder(root), []
    folder.mkdir(exist_ok=True)
    for name, condition in _CONDITIONS.items():
        hook, kept = folder / name, folder.with_name(_KEPT) / name
        if os.path.lexists(hook) and not _is_ours(hook):
            if os.path.lexists(kept):
                skipped.append(hook)
                continue
            _move_aside(hook, kept)
        is_run = kept.is_file() and not _HAND_MADE.fullmatch(read_file(kept))
        path = _kept_hook_path(name) if is_run else ""
        block = _SCRIPT.format(
            name=name, folder=_KEPT, kept=path, condition=condition, command=command
        )
        old = read_file(hook) if hook.exists() else b""
        above, below = _BLOCK.split(old, maxsplit=1) if old else (_SHEBANG, b"")
        if (new := above + os.fsencode(block) + below) != old:
            write_atomically(hook, new)
        hook.chmod(0o755)
    return skipped


def uninstall_hooks(root: Path) -> None:
    """Remove notetree's git hooks, and restore the hooks that they had replaced.

    If someone added lines to one of ours, it stays with just those lines and a call of the old
    hook.
    """
    folder = _hooks_folder(root)
    store = folder.with_name(_KEPT)
    for name in _CONDITIONS:
        hook, kept = folder / name, store / name
        if _is_ours(hook):
            above, below = _BLOCK.split(read_file(hook), maxsplit=1)
            if above + below == _SHEBANG:
                hook.unlink()
            else:
                # Somebody has added lines to ours. They stay, and so does the call of the old hook.
                call = f'"{_kept_hook_path(name)}" "$@"\n' if os.access(kept, os.X_OK) else ""
                write_atomically(hook, above + call.encode() + below)
        if os.path.lexists(kept) and not os.path.lexists(hook):
            kept.rename(hook)
    if store.is_dir() and not any(os.path.lexists(store / name) for name in _CONDITIONS):
        for link in filter(Path.is_symlink, list(store.iterdir())):
            link.unlink()
        with suppress(OSError):
            store.rmdir()


def _move_aside(hook: Path, kept: Path) -> None:
    """Move the user's git `hook` to the path `kept`, to make room for notetree's own.

    The other files of the hooks folder are symlinked beside it, since it may use them by relative
    paths.
    """
    kept.parent.mkdir(exist_ok=True)
    hook.rename(kept)
    for other in hook.parent.iterdir():
        if other.name not in _CONDITIONS and other.suffix != ".sample":
            with suppress(OSError):
                (kept.parent / other.name).symlink_to(Path("..", "hooks", other.name))


def _kept_hook_path(name: str) -> str:
    """Return a shell expression for the path of the user's own git hook `name`.

    That hook was moved to another folder to make room for notetree's hook script, in which the
    expression is used.
    """
    return f"${{0%/*}}/../{_KEPT}/{name}"


def _is_ours(hook: Path) -> bool:
    """Return whether `hook` is a regular file that contains notetree's block of shell code."""
    return hook.is_file() and not hook.is_symlink() and bool(_BLOCK.search(read_file(hook)))


def _hooks_folder(root: Path) -> Path:
    """Return the repository's `.git/hooks` folder, which all its working trees share."""
    return root / line(git(root, "rev-parse", "--git-common-dir")) / "hooks"

"""`notetree muse`: run Muse with our domain, and with guards against losing notes."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from notetree.errors import ConflictError, UsageError
from notetree.tree.node import OURS, THEIRS
from notetree_plugin.journal.writer import Writer
from notetree_plugin.muse.diff_warnings import run_diff
from notetree_plugin.muse.guard import Checkout, CherryPick, GuardedRun, Rebase, Revert
from notetree_plugin.muse.host import Muse
from notetree_plugin.muse.plugin import KnowtationPlugin
from notetree_plugin.muse.schema import publish_defaults
from notetree_plugin.muse.stash import StashPop, StashPush, stashes
from notetree_plugin.muse.stopped import (
    WAY_OUT,
    is_stopped,
    refuse_during_rebase,
    without_advice_to_commit,
)
from notetree_plugin.muse.store import DOMAIN, Store, find_root
from notetree_plugin.muse.tracking import (
    ALLOW_UNSHARED,
    domain_warning,
    refuse_unshared_commit,
    refuse_unshared_push,
    warn_of_tracking,
)
from notetree_plugin.muse.versions import refuse_later_format
from notetree_plugin.settings.museignore import MUSEIGNORE, add_unshared_patterns

# A function that locks the vault in a folder and gives its writer, for a `with` block.
OpenWriter = Callable[[Path], AbstractContextManager[Writer]]

# The commands that may stop on a conflict, or report one.
MAY_STOP = ("merge", "cherry-pick", "pull", "status")
_GUARDS: dict[str, type[GuardedRun]] = {
    **dict.fromkeys(("merge", "pull", "reset"), GuardedRun),
    "checkout": Checkout,
    "cherry-pick": CherryPick,
    "rebase": Rebase,
    "revert": Revert,
}


def launch(arguments: list[str], warn: Callable[[str], None], writing: OpenWriter) -> int:
    """Run a command of the version control system Muse with our plugin, and return its exit code.

    `arguments` is the command line. Raise `NotetreeError` to refuse a command that could lose work
    or publish private files. `warn` prints a warning, and `writing` locks the vault.
    """
    command, rest = "".join(arguments[:1]), arguments[1:]
    wants_help, starts_anew = bool({"-h", "--help"} & set(arguments)), command in ("init", "clone")
    if command == "init" and not wants_help and _is_repository(Path.cwd()):
        return _init_again(Store(Path.cwd()), rest, warn)
    sends_unshared = command == "push" and ALLOW_UNSHARED in rest
    if sends_unshared:
        arguments = [argument for argument in arguments if argument != ALLOW_UNSHARED]
    store = None if wants_help or starts_anew else open_store()
    muse = Muse()
    muse.register(KnowtationPlugin(muse, THEIRS if command == "rebase" else OURS, warn))
    if wants_help:
        return muse.run(arguments)
    if arguments[:2] == ["domains", "publish"]:
        return muse.run([*arguments[:2], *publish_defaults(), *arguments[2:]])
    with (
        muse.before("reach_remote", _refuse_later_remote),
        muse.before("push", partial(_check_push, sends_unshared=sends_unshared)),
    ):
        if starts_anew:
            code, root = _init(muse, rest) if command == "init" else _clone(muse, rest)
            _warn_of_domain(root, warn)
            return code
        if store is None:
            return muse.run(arguments)
        _warn_of_domain(store.root, warn)
        with without_advice_to_commit(store) if command in MAY_STOP else nullcontext():
            return _run_in(store, muse, arguments, warn, writing)


def open_store() -> Store | None:
    """Open the repository of Muse (a version control system) around the working directory.

    Return None if there is none. Call this before importing Muse, so that a repository of a newer
    Muse is reported as such, and not with advice to install Muse 0.1.5.
    """
    root = find_root(Path.cwd())
    return Store(root) if root else None


def _run_in(
    store: Store, muse: Muse, arguments: list[str], warn: Callable[[str], None], writing: OpenWriter
) -> int:
    """Run a command of the version control system Muse in `store`, and return the exit code.

    `arguments` is the command line. A command that could lose work is refused, or has its file
    writes checked and recorded for undo. `writing` locks the vault for that, and `warn` prints a
    warning.
    """
    command, rest = "".join(arguments[:1]), arguments[1:]
    guard = _GUARDS.get(command)
    if command == "stash" and not {"list", "drop"} & set(rest):
        guard = StashPop if "pop" in rest else StashPush
    if command == "clean" and not {"-n", "--dry-run"} & set(rest):
        raise ConflictError("clean deletes what was never committed; list that with --dry-run")
    if command in ("status", "diff", "commit"):
        # Muse would take a damaged HEAD for an empty tree.
        store.manifest(store.head())
    if command == "commit":
        refuse_unshared_commit(store)
    if command in ("status", "commit"):
        warn_of_tracking(store, warn)
    if command == "stash" and "drop" in rest:
        _refuse_drop_after_crash(store, writing)
    if guard or command in ("commit", "gc"):
        with writing(store.root) as writer:
            _refuse_unfinished(store, arguments)
            return guard(muse, store, writer, arguments).run() if guard else muse.run(arguments)
    if command == "diff":
        return run_diff(muse, store, arguments, warn)
    if command == "check":
        # Imported only now, because pydantic starts slowly.
        from notetree_plugin.muse.checker import Checker

        with muse.checking_with(Checker(muse)):
            return muse.run(arguments)
    return muse.run(arguments)


def _refuse_drop_after_crash(store: Store, writing: OpenWriter) -> None:
    """If a write was interrupted, recover and raise `ConflictError`, so no stash is dropped.

    The recovery may change the files, and then the stash may still be needed.
    """
    if Writer(store.root).interrupted():
        with writing(store.root):
            raise ConflictError(
                "no stash was dropped, as the files have just changed; look at them, and try again"
            )


def _is_repository(folder: Path) -> bool:
    """Return whether `folder` is the root of a repository of Muse, a version control system.

    Raise if the repository has the unsupported format of Muse 0.2 or later.
    """
    refuse_later_format(folder)
    return (folder / ".muse" / "repo.json").exists()


def _init(muse: Muse, options: list[str]) -> tuple[int, Path | None]:
    """Create a repository of Muse, a version control system, in the working directory.

    Return (the exit code of `muse init`, that directory). The repository is set to use notetree's
    plugin. Unless it is bare, Obsidian's workspace and plugin data are added to its `.museignore`.
    """
    code, root = muse.run(["init", "--domain", DOMAIN, *options]), Path.cwd()
    if not code and not (store := Store(root)).is_bare():
        add_unshared_patterns(root, store.domain())
    return code, root


def _init_again(store: Store, options: list[str], warn: Callable[[str], None]) -> int:
    """Handle `init` in an existing repository of Muse, a version control system, and return 0.

    It only adds missing patterns for Obsidian's workspace and plugin data to `.museignore`. Raise
    `UsageError` if `options` were given, the repository is bare, or there is nothing to add.
    """
    if options or store.is_bare() or not add_unshared_patterns(store.root, store.domain()):
        raise UsageError(
            "this is a Muse repository already, and init --force would empty its branch; "
            f'to use our domain, set "domain" to "{DOMAIN}" in .muse/repo.json'
        )
    print(
        f"{MUSEIGNORE} now ignores Obsidian's workspace and its plugins' data. The next commit "
        "leaves them out, and they stay on disk. Earlier commits keep what they hold."
    )
    _warn_of_domain(store.root, warn)
    return 0


def _clone(muse: Muse, options: list[str]) -> tuple[int, Path | None]:
    """Clone a repository of Muse, a version control system, passing `options` to `muse clone`.

    Return (exit code, the new folder or None if cloning never began). Cloning into a folder that is
    not empty is refused.
    """
    targets: list[Path] = []

    def start(target: Path, *_: str) -> None:
        """Record the folder `target` that a repository is about to be cloned into.

        Raise `ConflictError` if it is not empty, since the clone would delete its contents.
        """
        if any(target.iterdir()):
            raise ConflictError(
                "clone would delete what is in that folder; name an empty or a new one"
            )
        targets.append(target)

    with muse.before("start_clone", start):
        return muse.run(["clone", *options]), next(iter(targets), None)


def _warn_of_domain(root: Path | None, warn: Callable[[str], None]) -> None:
    """Call `warn` if Muse, a version control system, would merge the notes in `root` as code.

    Merging notes as source code can lose edits. Do nothing if `root` is None.
    """
    if root and (finding := domain_warning(root)):
        warn(finding.message)


def _remote_folder(url: str) -> Path | None:
    """Return the local folder that a `file://` URL names, or None for any other URL."""
    parts = urlparse(url)
    return Path(parts.netloc + parts.path) if parts.scheme == "file" else None


def _refuse_later_remote(url: str) -> None:
    """Raise if `url` is a local repository in the unsupported format of Muse 0.2 or later.

    Muse, a version control system, reads and writes a `file://` remote directly, without checking
    its format.
    """
    if folder := _remote_folder(url):
        refuse_later_format(folder, "the remote")


def _check_push(*arguments: Any, sends_unshared: bool) -> None:
    """Raise `ConflictError` if a push by Muse, a version control system, would do harm.

    `arguments` are those of Muse's own push function. A push to a branch that a local remote has
    checked out is refused. So is a push of Obsidian's workspace or plugin data, unless
    `sends_unshared`.
    """
    _transport, url, _token, root, tip, known, branch, _force = arguments
    _refuse_push_under_files(url, branch)
    if not sends_unshared:
        refuse_unshared_push(Store(root), tip, known)


def _refuse_push_under_files(url: str, branch: str) -> None:
    """Raise `ConflictError` if `url` is a local repository with the files of `branch` checked out.

    Muse, the version control system, would move the branch but leave the files, so the next commit
    there would undo the push.
    """
    folder = _remote_folder(url)
    has_files = folder and any(folder.glob("[!.]*"))
    if folder and has_files and (folder / ".muse").is_dir() and Store(folder).branch() == branch:
        raise ConflictError(
            "the remote has that branch checked out, and its next commit would undo this push; "
            "pull from there instead, or push to a repository made with init --bare"
        )


def _refuse_unfinished(store: Store, arguments: list[str]) -> None:
    """Raise `ConflictError` to refuse a command while a merge or rebase is unfinished.

    `arguments` is a command of Muse, a version control system. `rebase --abort` is always allowed,
    and `gc` is also refused while stashes exist.
    """
    if arguments == ["rebase", "--abort"]:
        return
    refuse_during_rebase(store)
    if is_stopped(store):
        raise ConflictError(f"a merge is in progress; {WAY_OUT}")
    if arguments[0] == "gc" and stashes(store):
        raise ConflictError("gc would delete what is stashed; pop or drop the stash first")

"""`notetree muse`: Muse with our domain registered, kept from its own ways of losing notes."""

from pathlib import Path

from notetree.errors import NotetreeError
from notetree_plugin.muse.conflicts import WAY_OUT, is_stopped, refuse_during_rebase
from notetree_plugin.muse.guard import Checkout, CherryPick, GuardedRun, Revert
from notetree_plugin.muse.host import Muse
from notetree_plugin.muse.plugin import KnowtationPlugin
from notetree_plugin.muse.rebase import Rebase
from notetree_plugin.muse.schema import publish_defaults
from notetree_plugin.muse.stash import StashPop, StashPush, stashes
from notetree_plugin.muse.store import DOMAIN, Store, find_root

_WRITERS: dict[str, type[GuardedRun]] = {
    **dict.fromkeys(("merge", "pull", "reset"), GuardedRun),
    "checkout": Checkout,
    "cherry-pick": CherryPick,
    "rebase": Rebase,
    "revert": Revert,
}


def launch(arguments: list[str]) -> int:
    """Muse's exit code, or `NotetreeError` for a refusal."""
    muse = Muse()
    muse.register(KnowtationPlugin(muse))
    command, rest = "".join(arguments[:1]), arguments[1:]
    if {"-h", "--help"} & set(rest):
        return muse.run(arguments)
    if command == "init":
        _refuse_second_init()
        return muse.run([command, "--domain", DOMAIN, *rest])
    if arguments[:2] == ["domains", "publish"]:
        return muse.run([*arguments[:2], *publish_defaults(), *arguments[2:]])
    if (root := find_root(Path.cwd())) is None:
        return muse.run(arguments)
    store = Store(root)
    writer = _WRITERS.get(command)
    if command == "stash" and not {"list", "drop"} & set(rest):
        writer = StashPop if "pop" in rest else StashPush
    if command == "clean" and not {"-n", "--dry-run"} & set(rest):
        raise NotetreeError(
            "clean deletes what was never committed; list that with --dry-run", "CONFLICT"
        )
    if writer or command in ("commit", "gc"):
        _refuse_unfinished(store, arguments)
    if command in ("status", "diff", "commit"):
        # Muse would take a damaged HEAD for an empty tree.
        store.manifest(store.head())
    return writer(muse, store, arguments).run() if writer else muse.run(arguments)


def _refuse_second_init() -> None:
    if (Path.cwd() / ".muse" / "repo.json").exists():
        raise NotetreeError(
            "this is a Muse repository already, and init --force would empty its branch; "
            f'to use our domain, set "domain" to "{DOMAIN}" in .muse/repo.json',
            "USAGE_ERROR",
        )


def _refuse_unfinished(store: Store, arguments: list[str]) -> None:
    if arguments == ["rebase", "--abort"]:
        return
    refuse_during_rebase(store)
    if is_stopped(store):
        raise NotetreeError(f"a merge is in progress; {WAY_OUT}", "CONFLICT")
    if arguments[0] == "gc" and stashes(store):
        raise NotetreeError(
            "gc would delete what is stashed; pop or drop the stash first", "CONFLICT"
        )

"""The wrapper around the installed `muse` package. No other module imports Muse."""

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from notetree.errors import NotetreeError, RepositoryError, SettingsError
from notetree_plugin.muse.store import DOMAIN, Manifest, damaged

# Gives the strategy of `.museattributes` for a path and a dimension.
Strategies = Callable[[str, str], str]

_SOURCE = "github.com/cgcardona/muse"
# We replace private functions of Muse, so even a patch release might bypass our guards.
_TESTED_VERSION = "0.1.5"
# The functions of Muse that we replace or observe: our name for each, with its module and name.
_SEAMS = {
    "replace": ("core.workdir", "apply_manifest"),
    "switch": ("cli.commands.checkout", "_checkout_snapshot"),
    "merge_base": ("core.merge_engine", "find_merge_base"),
    "read_commit": ("core.store", "read_commit"),
    "read_snapshot": ("core.store", "read_snapshot"),
    "write_commit": ("core.store", "write_commit"),
    "find_checker": ("cli.commands.check", "_get_checker"),
    "narrow_diff": ("cli.commands.diff", "_filter_manifest"),
    "start_clone": ("cli.commands.clone", "_init_muse_dir"),
    "reach_remote": ("core.transport", "make_transport"),
    "push": ("cli.commands.push", "_push_mwp"),
}
# The modules whose calls of those functions we redirect.
_CALLERS = ("muse.cli.commands.", "muse.core.rebase")


class StandIns(Protocol):
    """Our replacements for how Muse version control writes files and finds a merge base."""

    def replace(self, target: Manifest) -> None:
        """Update the working tree to have the files in `target`, which maps paths to blob ids."""

    def switch(self, snapshot: str) -> None:
        """Check out the snapshot with the id `snapshot` into the working tree."""

    def merge_base(self, one: str, other: str) -> str | None:
        """Return the id of the newest common ancestor of two commits, or None if they have none."""


class Host(Protocol):
    """The functions that our plugin calls in Muse, a version control system.

    Tests supply a fake.
    """

    def walk(self, root: Path) -> Manifest:
        """Map each file in `root` that Muse version control would commit to its blob id."""

    def strategies(self, root: Path) -> Strategies:
        """Return a function that gives the merge strategy for a path and a dimension.

        A dimension is one aspect of a file, such as its frontmatter. The strategies come from
        `.museattributes` in `root`, which is like `.gitattributes` for the Muse version control
        system.
        """


class Muse:
    """Runs the commands of Muse, a version control system, in this process, and patches it.

    Creating an instance raises `NotetreeError` if Muse is missing, or is not the tested version.
    """

    def __init__(self) -> None:
        if "muse" not in sys.modules and find_spec("muse") is None:
            raise NotetreeError(
                f"this needs Muse ({_SOURCE}, on Python 3.14; not the PyPI package of that name) "
                "in the same environment as notetree",
                "MISSING_DEPENDENCY",
            )
        try:
            version = _part("_version", "__version__")
            if version != _TESTED_VERSION:
                raise _unfit(f"it is version {version}, which notetree was not tested with")
            self._main = _part("cli.app", "main")
            self._registry = _part("plugins.registry", "_REGISTRY")
            self._walk = _part("core.snapshot", "walk_workdir")
            self._load_rules = _part("core.attributes", "load_attributes")
            self._strategy = _part("core.attributes", "resolve_strategy")
            self._report = _part("core.invariants", "make_report")
            self._seams = {name: _part(*place) for name, place in _SEAMS.items()}
        except (ImportError, AttributeError, SyntaxError) as error:
            raise _unfit(str(error)) from None

    def walk(self, root: Path) -> Manifest:
        """Map each file in `root` that Muse version control would commit to its blob id."""
        with _settings(".museignore"):
            return dict(self._walk(root))

    def strategies(self, root: Path) -> Strategies:
        """Return a function that gives the merge strategy for a path and a dimension.

        A dimension is one aspect of a file, such as its frontmatter. The strategies come from
        `.museattributes` in `root`, which is like `.gitattributes` for the Muse version control
        system.
        """
        with _settings(".museattributes"):
            return partial(self._strategy, self._load_rules(root))

    def check_report(self, commit: str, violations: list[dict[str, str]], rules: int) -> object:
        """Return the report that lists `violations` for the command `muse check` of `commit`.

        Muse is a version control system. `rules` is the number of rules that were checked.
        """
        return self._report(commit, DOMAIN, violations, rules)

    def register(self, plugin: object) -> None:
        """Make `plugin` the handler for vaults in Muse, a version control system."""
        self._registry[DOMAIN] = plugin

    def run(self, arguments: list[str]) -> int:
        """Run the `muse` version control command with `arguments` in-process; return its exit code.

        A crash inside Muse is raised as `RepositoryError`.
        """
        try:
            self._main(arguments)
        except SystemExit as ending:
            return int(ending.code or 0) if isinstance(ending.code, int | None) else 1
        except (NotetreeError, BrokenPipeError):
            raise
        except Exception as error:
            raise RepositoryError(f"Muse failed: {error}") from None
        return 0

    def before(self, seam: str, watch: Callable[..., None]) -> AbstractContextManager[None]:
        """Return a context manager in which `watch` runs before each call of a patched function.

        The function belongs to Muse, a version control system, and `seam` is our name for it.
        `watch` gets the same arguments, and can raise to stop the call.
        """
        function = self._seams[seam]

        def watched(*arguments: object) -> object:
            """Pass `arguments` to `watch`, then to the wrapped Muse function for the result."""
            watch(*arguments)
            return function(*arguments)

        # Also patch the defining module, for a command that imports the function only when it runs.
        return _replacing({function: watched}, (*_CALLERS, function.__module__))

    def checking_with(self, checker: object) -> AbstractContextManager[None]:
        """Return a context manager in which the command `muse check` uses `checker` for vaults.

        Muse, a version control system, has no way for a plugin to register a checker, so its lookup
        is patched.
        """
        find = self._seams["find_checker"]
        return _replacing({find: lambda domain: checker if domain == DOMAIN else find(domain)})

    def standing_in(self, ours: StandIns) -> AbstractContextManager[None]:
        """Return a context manager in which the methods of `ours` replace some functions of Muse.

        Muse is a version control system, and those functions write files and find merge bases. In
        addition, an unreadable commit or snapshot raises an error, where Muse would treat it as an
        empty tree.
        """
        seams = self._seams

        def strictly(name: str) -> Callable[[Path, str], object]:
            """Wrap Muse's reading function `name` so that it raises instead of returning None."""

            def read(root: Path, record: str) -> object:
                """Read the commit or snapshot with id `record` from the repository at `root`.

                Raise `RepositoryError` if it is missing or corrupt.
                """
                if (found := seams[name](root, record)) is None:
                    raise damaged(
                        f"{name.removeprefix('read_')} {record[:12]}", "missing or corrupt"
                    )
                return found

            return read

        stand_ins: dict[Any, object] = {
            seams["replace"]: lambda _root, manifest: ours.replace(manifest),
            seams["switch"]: lambda _root, target, _current: ours.switch(target),
            seams["merge_base"]: lambda _root, one, other: ours.merge_base(one, other),
            **{seams[name]: strictly(name) for name in ("read_commit", "read_snapshot")},
        }
        return _replacing(stand_ins)


@contextmanager
def _replacing(stand_ins: dict[Any, object], callers: tuple[str, ...] = _CALLERS) -> Iterator[None]:
    """Within a `with` block, replace each function that is a key of `stand_ins` with its value.

    The replacement is made in every loaded module whose name starts with one of `callers`.
    """
    # Each of Muse's commands imported the functions by name, so each module must be patched.
    uses: list[tuple[object, Any]] = [
        (module, function)
        for name, module in list(sys.modules.items())
        if name.startswith(callers)
        for function in stand_ins
        if vars(module).get(function.__name__) is function
    ]
    for module, function in uses:
        setattr(module, function.__name__, stand_ins[function])
    try:
        yield
    finally:
        for module, function in uses:
            setattr(module, function.__name__, function)


def _part(module: str, name: str) -> Any:
    """Import `muse.<module>`, and return its attribute `name`."""
    return getattr(import_module(f"muse.{module}"), name)


def _unfit(reason: str) -> NotetreeError:
    """Return the error for an unusable installation of Muse, a version control system.

    Its message gives `reason`, and says which version to install.
    """
    return NotetreeError(
        f"the installed package 'muse' does not fit ({reason}); "
        f"install Muse {_TESTED_VERSION} from {_SOURCE}, on Python 3.14",
        "MISSING_DEPENDENCY",
    )


@contextmanager
def _settings(name: str) -> Iterator[None]:
    """Turn a `ValueError` in the `with` block into a `SettingsError` about the file `name`.

    That is a settings file of Muse, a version control system, such as `.museignore`.
    """
    try:
        yield
    except ValueError as error:
        raise SettingsError(f"Muse cannot use {name}: {error}") from None

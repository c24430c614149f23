"""The installed Muse. Nothing else imports it."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

from notetree.errors import NotetreeError
from notetree_plugin.muse.store import DOMAIN, Manifest

# Gives the strategy of `.museattributes` for a path and a dimension.
Strategies = Callable[[str, str], str]

_SOURCE = "github.com/cgcardona/muse"
_FITTING = r"0\.1\.([5-9]|\d\d+)\b"


class Host(Protocol):
    """What the plugin asks of Muse."""

    def walk(self, root: Path) -> Manifest: ...

    def strategies(self, root: Path) -> Strategies: ...


class Muse:
    def __init__(self) -> None:
        if "muse" not in sys.modules and find_spec("muse") is None:
            raise NotetreeError(
                f"this needs Muse ({_SOURCE}, on Python 3.14; not the PyPI package of that name) "
                "in the same environment as notetree",
                "MISSING_DEPENDENCY",
            )
        try:
            version = _part("_version", "__version__")
            if not re.match(_FITTING, version):
                raise _unfit(f"it is version {version}")
            self._main = _part("cli.app", "main")
            self._registry = _part("plugins.registry", "_REGISTRY")
            self._walk = _part("core.snapshot", "walk_workdir")
            self._load_rules = _part("core.attributes", "load_attributes")
            self._strategy = _part("core.attributes", "resolve_strategy")
            self._replace = _part("core.workdir", "apply_manifest")
            self._switch = _part("cli.commands.checkout", "_checkout_snapshot")
        except (ImportError, AttributeError, SyntaxError) as error:
            raise _unfit(str(error)) from None

    def walk(self, root: Path) -> Manifest:
        with _settings(".museignore"):
            return dict(self._walk(root))

    def strategies(self, root: Path) -> Strategies:
        with _settings(".museattributes"):
            return partial(self._strategy, self._load_rules(root))

    def register(self, plugin: object) -> None:
        self._registry[DOMAIN] = plugin

    def run(self, arguments: list[str]) -> int:
        try:
            self._main(arguments)
        except SystemExit as ending:
            return int(ending.code or 0) if isinstance(ending.code, int | None) else 1
        except (NotetreeError, BrokenPipeError):
            raise
        except Exception as error:
            raise NotetreeError(f"Muse failed: {error}", "REPOSITORY_ERROR") from None
        return 0

    @contextmanager
    def writing_through(
        self, replace: Callable[[Manifest], None], switch: Callable[[str], None]
    ) -> Iterator[None]:
        """Stand in for the two functions with which Muse writes the working tree.

        `replace` gets a manifest to make the tree of, and `switch` a snapshot's id to check out.
        """
        stand_ins: dict[Any, object] = {
            self._replace: lambda _root, manifest: replace(manifest),
            self._switch: lambda _root, target, _current: switch(target),
        }
        # Each command has imported the function by name.
        uses: list[tuple[object, Any]] = [
            (module, function)
            for name, module in list(sys.modules.items())
            for function in stand_ins
            if name.startswith("muse.") and vars(module).get(function.__name__) is function
        ]
        for module, function in uses:
            setattr(module, function.__name__, stand_ins[function])
        try:
            yield
        finally:
            for module, function in uses:
                setattr(module, function.__name__, function)


def _part(module: str, name: str) -> Any:
    return getattr(import_module(f"muse.{module}"), name)


def _unfit(reason: str) -> NotetreeError:
    return NotetreeError(
        f"the installed package 'muse' does not fit ({reason}); "
        f"install Muse 0.1.5 from {_SOURCE}, on Python 3.14",
        "MISSING_DEPENDENCY",
    )


@contextmanager
def _settings(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise NotetreeError(f"Muse cannot use {name}: {error}", "INVALID_SETTINGS") from None

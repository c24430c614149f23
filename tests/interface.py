"""List the public interface: Python names, commands and flags, and the keys of JSON output.

At a release, run `python tests/interface.py > tests/data/released-interface.json`.
"""

import dataclasses
import inspect
import json
import subprocess
import sys
import tempfile
from enum import Enum
from importlib import import_module
from pathlib import Path

import typer

from notetree_cli import app
from notetree_cli.commands import muse
from support import write

MODULES = ("notetree", "notetree.contracts", "notetree_bridge.lineage")

# Between them, these bring out every key of a diff.
_HIVE = "## Hive\n\nThe bees were fed with syrup in early March.\n"
_OLD = {
    "Farm.md": "---\ntags: [a, Hens]\n---\n# Farm\n\n## Hens\n\nFour, says [[Log]].\n\n"
    f"## Shed\n\nA rake and two spades.\n\n{_HIVE}",
    "Log.md": "# Log\n",
    "Old name.md": "# Prices\n\nEggs cost two pounds a box.\n",
    "Shop.md": "See [the list](a.md).\n",
    "Windows.md": "One line.\r\n",
    "map.png": b"\0",
}
_NEW = {
    "Farm.md": "---\ntags: [b, hens]\n---\n# Farm\n\n## Chickens\n\nFive, says [[Log]].\n\n"
    "![](map.png) [[Bees]]\n\n### Shed\n\nA rake and two spades.\n",
    "Bees.md": f"# Bees\n\nAll about them, from the first swarm to the last jar.\n\n{_HIVE}",
    "New name.md": _OLD["Old name.md"],
    "Shop.md": "See [the list](b.md).\n",
    "Windows.md": "One line.\n",
    "map.png": b"\0\0",
}
_SIDES = {name: f"---\ntags: [{name}]\nowner: {name}\n---\n" for name in ("base", "ours", "theirs")}


def python_names():
    """Return each public name and class member, with its parameters if it is callable, or else its
    kind.
    """
    found = {}
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value, name = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(value):
                found |= {f"{name}.{key}": member for key, member in _members(value)}
            is_plain = inspect.isclass(value) and issubclass(value, Enum | Exception)
            found[name] = value.__mro__[1].__name__ if is_plain else _parameters(value)
    return found


def _members(cls):
    if issubclass(cls, Enum):
        yield from ((member.name, member.value) for member in cls)
        return
    for owner in cls.__mro__:
        for key, value in vars(owner).items() if owner.__module__.startswith("notetree") else ():
            if not key.startswith(("_", "model_")):
                is_method = inspect.isroutine(getattr(cls, key)) and not hasattr(value, "attrname")
                yield key, _parameters(getattr(cls, key)) if is_method else "attribute"
    fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
    for key in (*(field.name for field in fields), *getattr(cls, "model_fields", ())):
        yield key, "attribute"


def _parameters(function):
    """Return the parameters of `function` as Python spells them, without types. A keyword-only name
    follows a `*`.
    """

    def spelled(parameter):
        # The default of a type that is not public may be spelled in any way.
        is_plain = parameter.default == () or isinstance(parameter.default, str | int | None)
        shown = json.dumps(parameter.default) if is_plain else "..."
        default = "" if parameter.default is parameter.empty else f"={shown}"
        stars = {"KEYWORD_ONLY": "*", "VAR_POSITIONAL": "*...", "VAR_KEYWORD": "*..."}
        return stars.get(parameter.kind.name, "") + parameter.name + default

    return [*map(spelled, inspect.signature(function).parameters.values())]


def commands():
    """Return the arguments and flags of each command, in the notation of `_parameters`."""

    def below(name, command):
        parameters = []
        for one in command.params:
            is_option = one.param_type_name == "option"
            takes = " VALUE" * (is_option and not one.is_flag)
            takes += "..." * (one.multiple or one.nargs < 0)
            default = "" if one.required else f"={getattr(one.default, 'value', one.default)}"
            names = [f"*{o}" for o in one.opts + one.secondary_opts] if is_option else ["ARGUMENT"]
            parameters += [name + takes + default for name in names]
        yield name, parameters
        for word, inner in getattr(command, "commands", {}).items():
            yield from below(f"{name} {word}", inner)

    return {
        **dict(below("notetree", typer.main.get_command(app._app("")))),
        **dict(below("notetree muse merge", typer.main.get_command(muse._ending))),
    }


def json_keys():
    """Return, for each JSON schema, the path and type of every key in some real output."""
    with tempfile.TemporaryDirectory() as scratch:
        for folder, files in (("old", _OLD), ("new", _NEW), (".", _SIDES)):
            write(Path(scratch, folder), files)
        reports = [
            json.loads(
                subprocess.run(
                    [sys.executable, "-m", "notetree_cli", *arguments, "--json"],
                    cwd=scratch,
                    capture_output=True,
                ).stdout
            )
            for arguments in (["diff", "old", "new", "--text"], ["merge", *_SIDES])
        ]
    return {report["schema"]: sorted(set(_keys(report, ""))) for report in reports}


def _keys(value, path):
    yield f"{path}: {type(value).__name__}"
    if isinstance(value, dict):
        for key, member in value.items():
            yield from _keys(member, f"{path}.{key}")
    elif isinstance(value, list):
        for member in value:
            yield from _keys(member, f"{path}[]")


if __name__ == "__main__":
    listing = {"python": python_names(), "commands": commands(), "json": json_keys()}
    print(json.dumps(listing, indent=1, sort_keys=True))

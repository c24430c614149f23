"""What was released stays: names, flags, JSON keys, and the driver line in people's git config."""

import json
import re
import shlex
import subprocess
import sys

import pytest

import interface
import notetree as package
from support import DATA, ROOT, node, write

RELEASED = json.loads((DATA / "released-interface.json").read_text())
# As `notetree git install` of 0.1.0 wrote it, but for the path of Python.
DRIVER_LINE = (
    'if test "$NOTETREE" != 0; then PYTHON -P -m notetree_plugin.git.driver '
    "%O %A %B %L %P %S %X %Y; case $? in 100) exit 0;; 101) exit 1;; esac; fi; "
    "git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B || exit 1"
)


def still_holds(released, now):
    """Every call that worked still works: parameters may only be added, and with a default."""
    if not (isinstance(released, list) and isinstance(now, list)):
        return released == now
    # One that was required may have got a default.
    now = [name if (name := one.partition("=")[0]) in released else one for one in now]
    by_position = [parameter for parameter in released if not parameter.startswith("*")]
    added = set(now) - set(released)
    return (
        now[: len(by_position)] == by_position
        and set(released) <= set(now)
        and all("=" in parameter for parameter in added)
    )


@pytest.mark.parametrize(
    ("part", "listing"), [("python", interface.python_names), ("commands", interface.commands)]
)
def test_released_names_and_parameters_stay(part, listing):
    now = listing()
    assert not {
        name: (released, now.get(name))
        for name, released in RELEASED[part].items()
        if not still_holds(released, now.get(name))
    }


def test_released_json_keys_stay(here):
    now = interface.json_keys()
    for schema, keys in RELEASED["json"].items():
        assert not set(keys) - set(now[schema])


def test_the_diffs_json_gains_no_kind():
    schema = json.loads((ROOT / "docs" / "diff.schema.json").read_text())
    kinds = {kind for name, kind in RELEASED["python"].items() if ".ChangeKind." in name}
    assert set(schema["$defs"]["ChangeKind"]["enum"]) == kinds


def test_a_sections_blocks_are_flat_with_a_depth():
    body = "Intro.\n- One\n  - Two\n    - [ ] Three\n- Four\n"
    (section,) = package.parse_note(f"# List\n{body}").sections
    assert [(block.text, block.depth) for block in section.blocks] == [
        *zip(body.splitlines(keepends=True), [0, 1, 2, 3, 1], strict=True)
    ]


@pytest.mark.parametrize(
    ("theirs", "code", "merged"),
    [
        # These lines touch, so `git merge-file` would stop.
        ("- [ ] Stamps\n- [ ] Parcel\n", 0, "- [x] Stamps\n- [ ] Parcel\n"),
        ("", 1, None),
    ],
)
def test_the_released_driver_line_reaches_our_driver(repo, theirs, code, merged):
    line = DRIVER_LINE.replace("PYTHON", shlex.quote(sys.executable))
    repo.git("config", "merge.notetree.driver", line)
    repo.write({".git/info/attributes": "*.[mM][dD] merge=notetree\n"})
    start = repo.commit({"To do.md": "- [ ] Stamps\n"})
    repo.commit({"To do.md": theirs})
    repo.branch_off("laptop", start)
    repo.commit({"To do.md": "- [x] Stamps\n"})
    done = repo.git("merge", "--no-edit", "main", check=False)
    assert (done.code, done.err.count("notetree: To do.md: ")) == (code, 1)
    assert "left to git" not in done.err
    assert repo.read("To do.md") == merged if merged else "<<<<<<< " in repo.read("To do.md")


def test_importing_the_library_loads_nothing_slow():
    script = "import sys, notetree; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "typer", "rich", "jinja2", "yaml"} & set(loaded)


@pytest.mark.parametrize(
    ("path", "text", "unwanted"),
    [
        ("a.md", "---\ntags: [WORD]\n---\n", ["json", "notetree.formats.json_format"]),
        ("a.smm", json.dumps(node("Root", tag=["WORD"])), ["notetree.formats.graph"]),
    ],
)
def test_the_driver_imports_only_what_the_file_needs(here, path, text, unwanted):
    write(here, {name: text.replace("WORD", name) for name in "bot"})
    driver = [sys.executable, "-v", "-m", "notetree_plugin.git.driver"]
    done = subprocess.run([*driver, *"bot7", path, *"bot"], capture_output=True, text=True)
    assert done.returncode == 100
    loaded = {line.split("'")[1] for line in done.stderr.split("\n") if line.startswith("import '")}
    assert "notetree.formats.registry" in loaded
    assert not loaded & {"pydantic", "subprocess", "pathlib", *unwanted}
    assert not loaded & {"notetree.diff", "notetree.formats.markdown_lint"}


@pytest.mark.parametrize(
    ("argument", "unwanted"),
    [("--help", "rich"), ("--version", "pyromark"), ("check", "notetree.merge.note")],
)
def test_a_command_starts_without_what_it_does_not_need(here, argument, unwanted):
    write(here, {"a.md": "[[a]]"})
    command = [sys.executable, "-X", "importtime", "-m", "notetree_cli", argument]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split("\n")
    assert not {line.rpartition(" ")[2] for line in lines} & {"pydantic", "fastapi", unwanted}


def test_help_lists_every_command_in_its_group(notetree):
    out = notetree("--help").out
    assert re.findall(r"(?m)^(\w.*):$", out) == [
        "For a vault's owner",
        "For a server's operator, and for agents",
        "Other commands",
        "Options",
    ]
    names = {name.split()[1] for name in interface.commands() if " " in name}
    assert set(re.findall(r"(?m)^  ([a-z][a-z-]+)  ", out)) == names


def test_help_lists_an_owners_commands_first(notetree):
    groups = notetree("--help").out.split("\n\n")[2:4]
    owner, operator = (re.findall(r"(?m)^  ([a-z][a-z-]+)  ", group) for group in groups)
    assert owner[:8] == ["sync", "solve", "diff", "restore", "undo", "check", "mv", "log"]
    assert operator[:3] == ["serve", "mcp", "token"]


def test_only_the_servers_need_an_extra(here):
    write(here, {"a.md": "One.\n", "b.md": "Two.\n"})
    extras = "alembic fastapi limits mcp prometheus_client psutil pydantic_settings jwt sqlalchemy"
    script = f"""
import importlib, pkgutil, sys
sys.modules.update(dict.fromkeys("{extras} starlette uvicorn watchfiles".split()))
import notetree_bridge.lineage
from notetree_cli import app, commands
for module in pkgutil.iter_modules(commands.__path__):
    importlib.import_module(f"{{commands.__name__}}.{{module.name}}")
sys.exit(app.run(["diff", "a.md", "b.md", "--html", "diff.html"]))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert "Two" in (here / "diff.html").read_text(encoding="utf-8")


def test_version_and_completion(notetree):
    assert notetree("--version").out == f"notetree {package.__version__}\n"
    assert "--install-completion" in notetree("--help").out

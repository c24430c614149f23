"""Helpers that several test modules share."""

import json
import lzma
import os
import re
import uuid
from functools import cache
from pathlib import Path

import pytest
from hypothesis import strategies as st

from notetree_plugin.journal.entries import Journal

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"


def read_rows(path):
    """Return the JSON value of each line of the file `path`, which may be compressed with xz."""
    opener = lzma.open if path.suffix == ".xz" else open
    with opener(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def outside_file(name):
    """Return the path of a data file that is not shipped with notetree. Skip the test if it is
    missing.
    """
    path = Path(os.environ.get("NOTETREE_TEST_DATA", ROOT.parent / "shared" / "data"), name)
    if not path.exists():
        pytest.skip(f"{name} is under another licence and is not shipped")
    return path


@cache
def outside_rows(name):
    """Return the JSON rows of a data file that is not shipped. Skip the test if it is missing.

    All tests share the rows, so none may change them.
    """
    return read_rows(outside_file(name))


def write(root, files):
    """Write text or bytes to each path, or delete it for None."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())


_FRAGMENTS = [
    *("\n", "\n", "\n\n", "\r\n", "\r", " ", "  ", "    ", "\t", "\ufeff", "\0", "\x85", "\ud83d"),
    *("# ", "## ", "### ", "---\n", "===\n", "- ", "1. ", "> ", "- [ ] ", "```\n", "$$\n", "$"),
    *(
        "| a | b |\n|---|---|\n",
        "|",
        "[[",
        "]]",
        "![",
        "[",
        "](",
        ")",
        "]: ",
        "[^1]",
        "#",
        "*",
        "^",
    ),
    *("<div>", "<pre>", "</script>", "<img src=a>", "`", "\\", "&amp;", "https://a.example/b"),
    *(
        "tags: [a, b]\n",
        "title: ",
        "k: &x v\n",
        "*x",
        '"',
        ": ",
        "one",
        "two. ",
        "Three",
        "茶。",
        "😀",
    ),
]
# Any text at all, thick with the syntax that trips parsers.
markup = st.lists(st.sampled_from(_FRAGMENTS), max_size=30).map("".join)


def node(text, *children, **data):
    """Return a node of a mind map, as a `.smm` file stores it."""
    return {"data": {"text": text, **data}, "children": [*children]}


def card(name, text="", **more):
    """Return a text card of an Obsidian canvas, with the id `name`."""
    place = {"x": 0, "y": 0, "width": 250, "height": 60}
    return {"id": name, "type": "text", "text": text, **place, **more}


def canvas(*cards, edges=()):
    """Return the text of a canvas file with `cards` and `edges`, laid out as Obsidian writes it.

    Each edge is a tuple of the ids of its two ends, and perhaps a mapping of further keys.
    """
    records = [{"id": e[0] + e[1], "fromNode": e[0], "toNode": e[1], **dict(*e[2:])} for e in edges]
    nodes, lines = (
        ",".join("\n\t\t" + json.dumps(one, separators=(",", ":")) for one in members)
        + "\n\t" * bool(members)
        for members in (cards, records)
    )
    return f'{{\n\t"nodes":[{nodes}],\n\t"edges":[{lines}]\n}}'


def graph(*nodes, **more):
    """Return the JSON text of a project graph with `nodes`, and with the top-level keys in `more`.

    Each node is a tuple of its id, type and parent, and perhaps a mapping of further keys.
    """
    records = [
        {"id": n[0], "label": n[0], "type": n[1], "parent": n[2], **dict(*n[3:])} for n in nodes
    ]
    return json.dumps({"project": {"id": "p"}, "nodes": records, "edges": [], **more})


def files_in(root):
    """Return the text of each file below `root` by its relative path, except paths that start with
    a dot.
    """
    paths = (path for path in root.rglob("*") if path.is_file())
    names = {path.relative_to(root).as_posix(): path for path in paths}
    return {n: p.read_bytes().decode("latin-1") for n, p in names.items() if not n.startswith(".")}


def set_aside(root, name):
    """Return the versions of the file `name` that merges set aside in the journal, the oldest
    first.
    """
    entries = reversed([*Journal(root).entries()])
    return [entry.set_aside[name] for entry in entries if name in entry.set_aside]


def forget_journal(root):
    """Hide a vault's journal, as if its entries had expired or were another user's.

    It is renamed, since a running server may add a file to it while it is being deleted.
    """
    folder = Journal(root).folder
    folder.rename(folder.with_name(f"forgotten-{uuid.uuid4()}"))


def unstamped(file):
    """Return the text of the note `file`, without the provenance keys that an approval wrote."""
    text = re.sub(r"(?m)^(author_kind|knowtation_).*\n", "", file.read_bytes().decode())
    return re.sub(r"\A---\r?\n---\r?\n", "", text)

"""The manual is true: its guides run as written, and its links, commands and options exist.

In a guide, each `sh` block is run, and so is each line of a `console` block that starts with `$`.
The lines below such a command are what it must print, where `…` stands for any text. A block that
follows "Save this as `PATH`:" is written to that file. One that follows `<!-- not run: … -->` is
passed over.
"""

import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from markdown_it import MarkdownIt

import interface
from support import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
END_OF_STEP = "\n␞ "
# Ids and times differ from run to run.
VARYING = re.compile(r"\b[0-9a-f]{8}[0-9a-f-]*\b|\d{4}-\d\d-\d\d(?:[ T][\d:.]+Z?)?")


class Step(NamedTuple):
    command: str
    shown_output: str = ""


def steps_of(page):
    """Yield the commands of a guide in order, each with the output that the guide shows."""
    text_above = ""
    for token in MarkdownIt().parse(page):
        if token.type == "fence" and not text_above.startswith("<!-- not run"):
            if saved := re.search(r"Save this as\s`(.+)`:$", text_above):
                path, content = shlex.quote(saved[1]), shlex.quote(token.content)
                yield Step(f"mkdir -p $(dirname {path}); printf %s {content} > {path}")
            elif token.info == "sh":
                yield Step(f"set -e\n{token.content}set +e")
            elif token.info == "console":
                yield from console_steps(token.content)
        text_above = token.content or text_above


def console_steps(block):
    """Yield the steps of a `console` block. An open quote or a backslash continues a command."""
    for chunk in re.split(r"(?m)^\$ ", block)[1:]:
        command, _, rest = chunk.partition("\n")
        while command.count("'") % 2 or command.endswith("\\"):
            line, _, rest = rest.partition("\n")
            command += f"\n{line}"
        yield Step(command, rest)


def run_in_one_shell(steps, folder):
    """Run the steps, stop what they left running, and return the output and status of each."""
    script = "".join(f"{step.command}\nprintf '{END_OF_STEP}%s\\n' $?\n" for step in steps)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with (folder / "transcript").open("w+", encoding="utf-8") as transcript:
        shell = subprocess.Popen(
            ["bash", "-c", script],
            env={**os.environ, "PATH": path, "no_proxy": "127.0.0.1"},
            stdin=subprocess.DEVNULL,
            stdout=transcript,
            stderr=transcript,
            start_new_session=True,
        )
        try:
            shell.wait(timeout=600)
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(shell.pid, signal.SIGKILL)
        transcript.seek(0)
        *results, unfinished = re.split(rf"{END_OF_STEP}(\d+)\n", transcript.read())
    assert shell.returncode == 0, unfinished
    return list(zip(results[::2], map(int, results[1::2]), strict=True))


def is_as_shown(output, shown):
    output, shown = (VARYING.sub("#", text).strip() for text in (output, shown))
    return re.fullmatch(".*".join(map(re.escape, shown.split("…"))), output, re.DOTALL)


@pytest.mark.posix("a shell")
@pytest.mark.parametrize("guide", GUIDES, ids=lambda guide: guide.stem)
def test_a_guide_runs_and_prints_what_it_shows(guide, here):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        free_port = listener.getsockname()[1]
    page = guide.read_text(encoding="utf-8").replace("3333", str(free_port))
    if "$ curl" in page and not shutil.which("curl"):
        pytest.skip("curl is not installed")
    steps = list(steps_of(page))
    assert len(steps) > 10
    for step, (output, status) in zip(steps, run_in_one_shell(steps, here), strict=True):
        report = f"$ {step.command}\n{output}"
        assert is_as_shown(output, step.shown_output), report
        # A command may fail only if the guide shows its complaint.
        assert status == 0 or step.shown_output, report


def test_every_link_in_the_manual_leads_somewhere(notetree, monkeypatch):
    monkeypatch.setenv("NOTETREE_CACHE", "0")
    monkeypatch.chdir(ROOT)
    # One page shows a conflict.
    assert notetree("check", "--json", "--skip=conflict-marker", *PAGES).json["findings"] == []


def code_in(page):
    """Yield each code span of a page, and each line of its shell blocks."""
    for token in MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8")):
        yield from (child.content for child in token.children or () if child.type == "code_inline")
        if token.type == "fence" and token.info in ("sh", "console"):
            yield from token.content.splitlines()


def test_every_command_and_option_in_the_manual_exists():
    known = {
        name: re.findall(r"--[\w-]+", " ".join(parameters))
        for name, parameters in interface.commands().items()
    }
    calls = [
        call
        for page in PAGES
        for code in code_in(page)
        for call in re.findall(r"^(?:\$ )?(notetree (?!muse)(?:git )?[a-z][\w-]*)([^|#]*)", code)
    ]
    assert len(calls) > 100
    for command, arguments in calls:
        assert command in known
        assert set(re.findall(r" (--[a-z][\w-]*)", arguments)) <= set(known[command]), command


def test_every_file_and_function_on_the_architecture_page_exists():
    folders = ("domain", "plugin", "bridge", "cli", "tests")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    spans = "\n".join(code_in(ROOT / "docs" / "architecture.md"))
    places = re.findall(r"(?m)^([\w/]+\.py)(?:: ([\w.]+))?$", spans)
    assert len(places) > 50
    for ending, names in places:
        sources = [path.read_text(encoding="utf-8") for path in files if path.match(ending)]
        assert sources, ending
        for name in filter(None, names.split(".")):
            assert re.search(rf"(def|class) {name}\b", "".join(sources)), (ending, name)

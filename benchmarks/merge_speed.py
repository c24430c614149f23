"""The cost of the merge driver's process, and how the merge grows with the note."""

import compileall
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import notetree
import notetree_plugin
from benchmarks.timing import best_times, report
from notetree import merge_text
from notetree_plugin.git.driver import CLEAN, LABELS

_SHAPES: dict[str, Callable[[int], str]] = {
    "sections": lambda k: f"## Topic {k}\n\nNotes on topic {k} were kept.\n\n- Seen {k} times.\n\n",
    "items in one list": lambda k: f"- Entry {k} was kept for day {k * 7}.\n",
    "sentences on one line": lambda k: f"Entry {k} was kept for day {k * 7}. ",
    "lines in one paragraph": lambda k: f"Entry {k} was kept for day {k * 7}.\n",
    "rows in one table": lambda k: f"| Entry {k} | was kept |\n" + ("" if k else "|---|---|\n"),
}


def _typical(k: int) -> str:
    """Paragraphs under 15 headings, which is about how many 10 kB of real notes have."""
    heading = "" if k % 4 else f"## Topic {k}\n\n"
    return (
        f"{heading}Entry {k} was kept in the [[Log]] for day {k * 7}, with the weather.\n"
        f"It’s the place to look when plot {k} needs water, feed or a new label in the spring.\n\n"
    )


def versions(shape: Callable[[int], str], count: int) -> list[str]:
    """Each side edits one unit in ten, right beside the other's, so git would stop on all."""

    def version(edited: int, word: str) -> str:
        units = (
            shape(k).replace("kept", word if k % 10 == edited else "kept") for k in range(count)
        )
        return f"---\ntags: [notes, {word}]\n---\n{''.join(units)}\n"

    return [version(0, "kept"), version(3, "saved"), version(4, "filed")]


def driver() -> None:
    # As installing a wheel does. An editable install may have no bytecode.
    for package in (notetree, notetree_plugin):
        compileall.compile_dir(package.__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as scratch:
        base, ours, theirs, result = (Path(scratch, name) for name in ("b", "o", "t", "result"))
        for path, text in zip((base, ours, theirs), versions(_typical, 66), strict=True):
            path.write_text(text)
        module = [sys.executable, "-P", "-m", "notetree_plugin.git.driver"]
        command = [*module, str(base), str(result), str(theirs), "7", "a.md", *LABELS.values()]

        def merge() -> None:
            shutil.copy(ours, result)
            assert subprocess.run(command, capture_output=True, check=False).returncode == CLEAN

        bare = partial(subprocess.run, [sys.executable, "-c", "pass"], check=True)
        name = f"the driver on a {base.stat().st_size // 1000} kB note / python -c pass"
        slow, fast = best_times(merge, bare, rounds=30)
        report(name, slow, fast, "9 or less")


def scaling() -> None:
    for name, shape in _SHAPES.items():
        large, small = versions(shape, 10_000), versions(shape, 1000)
        assert merge_text(*large).clean
        slow, fast = best_times(partial(merge_text, *large), partial(merge_text, *small))
        report(f"10,000 / 1,000 {name}", slow, fast, "15 or less")


if __name__ == "__main__":
    driver()
    scaling()

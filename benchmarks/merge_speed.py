"""The cost of the merge driver's process, and how the merge grows with the note."""

import compileall
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import notetree
import notetree_plugin
from benchmarks.reporting import report_figure, report_ratio
from benchmarks.timing import best_times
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


_UNTOUCHED = {
    "prose": _typical,
    "Chinese": lambda k: f"先把水烧到{k}度。茶叶放三克就够了。\n\n",
    **{name: shape for name, shape in _SHAPES.items() if "one line" not in name},
}
# Runs a command and prints its peak in kB. A child of this process would count our memory too.
_PEAK_MEMORY = (
    "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:]); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
)


def versions(shape: Callable[[int], str], count: int) -> list[str]:
    """Each side edits one unit in ten, right beside the other's, so git would stop on all."""

    def version(edited: int, word: str) -> str:
        units = (
            shape(k).replace("kept", word if k % 10 == edited else "kept") for k in range(count)
        )
        return f"---\ntags: [notes, {word}]\n---\n{''.join(units)}\n"

    return [version(0, "kept"), version(3, "saved"), version(4, "filed")]


@contextmanager
def _driver_on(texts: list[str], *wrapper: str) -> Iterator[Callable[[], bytes]]:
    """A job that runs the driver as git does, and gives what was printed."""
    with tempfile.TemporaryDirectory() as scratch:
        base, ours, theirs, result = (Path(scratch, name) for name in ("b", "o", "t", "result"))
        for path, text in zip((base, ours, theirs), texts, strict=True):
            path.write_text(text, encoding="utf-8")
        module = [*wrapper, sys.executable, "-P", "-m", "notetree_plugin.git.driver"]
        command = [*module, str(base), str(result), str(theirs), "7", "a.md", *LABELS.values()]

        def merge() -> bytes:
            shutil.copy(ours, result)
            done = subprocess.run(command, capture_output=True, check=False)
            assert done.returncode == CLEAN and b"by lines" not in done.stderr
            return done.stdout

        yield merge


def driver() -> None:
    # As installing a wheel does. An editable install may have no bytecode.
    for package in (notetree, notetree_plugin):
        compileall.compile_dir(package.__path__[0], quiet=1)
    with _driver_on(versions(_typical, 66)) as merge:
        bare = partial(subprocess.run, [sys.executable, "-c", "pass"], check=True)
        slow, fast = best_times(merge, bare, rounds=30)
    report_ratio("the driver on a 10 kB note / python -c pass", slow, fast, at_most=9)


def _beside_untouched(shape: Callable[[int], str], size: int) -> list[str]:
    """Each side edits a word above so many bytes of text, and another below them."""
    units = "".join(map(shape, range(size // 20))).encode()[:size].decode(errors="ignore")
    note = "- Buy {} milk\n- Call {} Ann\n\n" + units.rpartition("\n")[0] + "\n\nThe {} end.\n"
    edits = ("oat", "aunt", "very"), ("soy", "aunt", "very"), ("oat", "dear", "real")
    return [note.format(*words) for words in edits]


def untouched_text() -> None:
    for name, shape in _UNTOUCHED.items():
        small, large, huge = (_beside_untouched(shape, size) for size in (10**4, 10**6, 10**7))
        with _driver_on(large) as slow, _driver_on(small) as fast:
            times = best_times(slow, fast)
        report_ratio(f"the driver beside 1 MB / 10 kB of {name}", times[0], times[1], at_most=5)
        with _driver_on(huge, sys.executable, "-c", _PEAK_MEMORY) as measure:
            peak = int(measure()) // 1024
        report_figure(f"peak memory of the driver beside 10 MB of {name}", peak, "MB", at_most=300)


def scaling() -> None:
    for name, shape in _SHAPES.items():
        large, small = versions(shape, 10_000), versions(shape, 1000)
        assert (result := merge_text(*large)).clean and not result.fallback
        slow, fast = best_times(partial(merge_text, *large), partial(merge_text, *small))
        report_ratio(f"10,000 / 1,000 {name}", slow, fast, at_most=15)


if __name__ == "__main__":
    driver()
    untouched_text()
    scaling()

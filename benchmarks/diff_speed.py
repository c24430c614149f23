"""The speed and memory of parsing and diffing, as ratios within one run."""

import argparse
import os
import random
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from markdown_it import MarkdownIt

from benchmarks.corpus import read_notes
from benchmarks.reporting import report_figure, report_ratio
from benchmarks.timing import best_times, commit_all, output_of
from known_cases.edits import edit, rename, split
from notetree import diff_text, parse_note

# A child's peak memory starts from its parent's, so a fresh small process does the measuring.
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
_DIFF = [str(Path(sys.executable).with_name("notetree")), "diff"]


def parsing(notes: list[str]) -> None:
    def parse_all(parse: Callable[[str], object]) -> None:
        for note in notes:
            parse(note)

    jobs = (partial(parse_all, parse) for parse in (MarkdownIt().parse, parse_note))
    theirs, ours = best_times(*jobs, rounds=5)
    report_ratio("markdown-it-py's parse / parse_note", theirs, ours, at_least=4)


def vaults(notes: list[str]) -> None:
    typical = [split(note).text() for note in notes if len(note) < 10_000]
    with tempfile.TemporaryDirectory() as scratch:
        large, small = (_vault(Path(scratch, str(size)), typical, size) for size in (10_000, 1000))
        for name, change in (("words", edit), ("headings", rename)):
            for vault in (large, small):
                chance = random.Random(1)
                for number in range(100):
                    root = split(typical[number % len(typical)])
                    change(root, chance)
                    _note_path(vault, number).write_bytes(f"{root.text()}Edited.\n".encode())
            slow, fast = best_times(*(partial(output_of, _DIFF, vault) for vault in (large, small)))
            report_ratio(
                f"100 notes with edited {name}: 10,000 / 1,000 notes", slow, fast, at_most=2
            )
            unit = 1 if sys.platform == "darwin" else 1024
            peak = int(output_of([sys.executable, "-c", _PEAK, *_DIFF], large)) * unit / 1e6
            report_figure(
                f"peak memory of that diff, with edited {name}", int(peak), "MB", at_most=200
            )


def scaling() -> None:
    shapes: dict[str, Callable[[int], str]] = {
        "sections": lambda k: f"## Topic {k}\n\nNotes on topic {k}, seen {k * 7} times.\n\n",
        "identical headings": lambda k: f"## Session\n\nPlayed piece {k} at speed {k % 90}.\n\n",
        "identical sections": lambda _: "## Session\n\nPlayed the same piece.\n\n",
    }
    for name, section in shapes.items():
        jobs = (partial(diff_text, *_versions(section, count)) for count in (10_000, 1000))
        slow, fast = best_times(*jobs)
        report_ratio(f"10,000 / 1,000 {name}", slow, fast, at_most=15)


def _versions(section: Callable[[int], str], count: int) -> tuple[str, str]:
    """One section in ten is edited, one in fifty is moved, and one is put on top."""
    chance = random.Random(1)
    old = [section(k) for k in range(count)]
    new = [text.replace(".", ", slowly.") if chance.random() < 0.1 else text for text in old]
    for _ in range(count // 50):
        new.insert(chance.randrange(count), new.pop(chance.randrange(count)))
    return "".join(old), section(count) + "".join(new)


def _vault(root: Path, notes: list[str], size: int) -> Path:
    for number in range(size):
        path = _note_path(root, number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(f"{notes[number % len(notes)]}Note {number}.\n".encode())
        # Git reads again any file that is as new as its index.
        os.utime(path, (1e9, 1e9))
    commit_all(root)
    return root


def _note_path(root: Path, number: int) -> Path:
    return root / f"folder {number % 50}" / f"note {number}.md"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of notes, or a file of merge cases")
    notes = read_notes(parser.parse_args().corpus)
    parsing(notes[:400])
    vaults(notes)
    scaling()


if __name__ == "__main__":
    main()

"""The cost of following a note or a section through a long history, against git's own log."""

import argparse
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.corpus import read_notes
from benchmarks.reporting import report_ratio
from benchmarks.timing import best_times, output_of
from known_cases.edits import edit, split
from notetree import parse_note
from notetree.markdown.address import Addresses

_COMMITS = 1000
_TASKS, _TASK_COMMITS = 5000, 200
_NOTETREE = str(Path(sys.executable).with_name("notetree"))


def edited_versions(text: str) -> Iterator[str]:
    """Each edits one section of the note."""
    note, chance = split(text), random.Random(1)
    for _ in range(_COMMITS):
        edit(note, chance)
        yield note.text()


def task_versions(sections: int) -> Iterator[str]:
    """Each ticks or rewords one task."""
    chance = random.Random(1)
    tasks = [f"- [ ] Ask about order {k} for room {k * 7 % 100} #house\n" for k in range(_TASKS)]
    size = _TASKS // sections
    for _ in range(_TASK_COMMITS):
        k = chance.randrange(_TASKS)
        tasks[k] = tasks[k].replace(*chance.choice([("[ ]", "[x]"), (" for", " again for")]))
        lists = ("".join(tasks[n * size : (n + 1) * size]) for n in range(sections))
        yield "# Tasks\n" + "".join(f"\n## List {n}\n\n{text}" for n, text in enumerate(lists))


def commit_all(root: Path, versions: list[str]) -> None:
    stream = b"".join(
        b"commit refs/heads/main\ncommitter B <b@example.org> %d +0000\ndata 4\nEdit\n"
        b"M 644 inline note.md\ndata %d\n%s\n" % (10**9 + number, len(data), data)
        for number, data in enumerate(map(str.encode, versions))
    )
    output_of(["git", "init", "--initial-branch=main"], root)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=root, input=stream, check=True)
    for command in (["gc"], ["checkout", "main"]):
        output_of(["git", *command], root)


def compare(name: str, versions: list[str], at_most: float, *, whole: bool = False) -> None:
    """Time the log of the note's middle section and, if `whole` is set, that of the note too."""
    last = parse_note(versions[-1])
    sections = list(last.walk())
    addresses = {"a section's": Addresses(last).of(sections[(len(sections) + whole) // 2])}
    addresses |= {"the note's": "note.md"} if whole else {}
    commands = [[_NOTETREE, "log", address] for address in addresses.values()]
    commands.append(["git", "log", "-p", "--follow", "note.md"])
    with tempfile.TemporaryDirectory() as scratch:
        commit_all(Path(scratch), versions)
        *ours, gits = best_times(*(partial(output_of, c, Path(scratch)) for c in commands))
    for whose, seconds in zip(addresses, ours, strict=True):
        report_ratio(f"{whose} log / git's, {name}", seconds, gits, at_most=at_most)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of notes, or a file of merge cases")
    notes = [note for note in read_notes(parser.parse_args().corpus) if note.count("\n#") >= 5]
    for size in (2000, 5000, 20_000):
        note = min(notes, key=lambda note: abs(len(note) - size))
        compare(f"{size // 1000} kB note", [*edited_versions(note)], at_most=10)
    for lists in (1, 50):
        name = f"{_TASKS:,} tasks in lists of {_TASKS // lists:,}"
        compare(name, [*task_versions(lists)], at_most=15, whole=True)


if __name__ == "__main__":
    main()

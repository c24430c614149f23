"""The cost of following a section through a long history, against git's own log."""

import argparse
import random
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.corpus import read_notes
from benchmarks.known_edits import edit, split
from benchmarks.timing import best_times, output_of, report
from notetree import parse_note
from notetree.history.address import Addresses

_COMMITS = 1000


def build(root: Path, text: str) -> str:
    """Each commit edits one section of the note. Returns the address of its middle section."""
    note, chance, stream = split(text), random.Random(1), []
    for number in range(_COMMITS):
        edit(note, chance)
        data = note.text().encode()
        stream.append(
            b"commit refs/heads/main\ncommitter B <b@example.org> %d +0000\ndata 4\nEdit\n"
            b"M 644 inline note.md\ndata %d\n%s\n" % (10**9 + number, len(data), data)
        )
    output_of(["git", "init", "--initial-branch=main"], root)
    subprocess.run(["git", "fast-import", "--quiet"], cwd=root, input=b"".join(stream), check=True)
    for command in (["gc"], ["checkout", "main"]):
        output_of(["git", *command], root)
    last = parse_note(note.text())
    sections = list(last.walk())
    return Addresses(last).of(sections[len(sections) // 2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of notes, or a file of merge cases")
    notes = [note for note in read_notes(parser.parse_args().corpus) if note.count("\n#") >= 5]
    notetree = str(Path(sys.executable).with_name("notetree"))
    for size in (2000, 5000, 20_000):
        with tempfile.TemporaryDirectory() as scratch:
            address = build(Path(scratch), min(notes, key=lambda note: abs(len(note) - size)))
            commands = [notetree, "log", address], ["git", "log", "-p", "--follow", "note.md"]
            ours, gits = best_times(*(partial(output_of, c, Path(scratch)) for c in commands))
            report(
                f"a section's log / git log -p --follow, {size // 1000} kB note",
                ours,
                gits,
                "10 or less",
            )


if __name__ == "__main__":
    main()

"""Muse with our domain against Muse with its own `code` domain. Needs Muse installed."""

import argparse
import random
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.corpus import read_notes
from benchmarks.reporting import report_ratio
from benchmarks.timing import best_times, output_of
from known_cases.edits import edit, split

_NOTES, _EDITED = 10_000, 100


class Vault:
    def __init__(self, root: Path, command: list[str], notes: list[str]) -> None:
        self._root, self._command, self._notes = root, command, notes
        self._chance = random.Random(1)
        for number in range(_NOTES):
            self._write(number, notes[number % len(notes)])
        self.run("init")
        self.run("commit", "-m", "Notes")

    def run(self, *arguments: str) -> None:
        output_of([*self._command, *arguments], self._root)

    def edit(self) -> None:
        for number in range(_EDITED):
            note = split(self._notes[number % len(self._notes)])
            edit(note, self._chance)
            self._write(number, f"{note.text()}Edit {self._chance.random()}.\n")

    def _write(self, number: int, text: str) -> None:
        path = self._root / f"folder {number % 50}" / f"note {number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(f"{text}Note {number}.\n".encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of notes, or a file of merge cases")
    notes = [note for note in read_notes(parser.parse_args().corpus) if len(note) < 10_000]
    program = Path(sys.executable).with_name
    with tempfile.TemporaryDirectory() as scratch:
        vaults = (
            Vault(Path(scratch, "ours"), [str(program("notetree")), "muse"], notes),
            Vault(Path(scratch, "code"), [str(program("muse"))], notes),
        )
        for command in (["status"], ["diff"], ["commit", "-m", "Edits"]):
            rounds = []
            for _ in range(5):
                for vault in vaults:
                    vault.edit()
                rounds.append(best_times(*(partial(v.run, *command) for v in vaults), rounds=1))
            ours, theirs = map(min, zip(*rounds, strict=True))
            report_ratio(f"muse {command[0]}: knowtation / code", ours, theirs, at_most=1.1)


if __name__ == "__main__":
    main()

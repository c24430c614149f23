"""How often the diff names exactly the edits that were made to a real note."""

import argparse
import random
from collections import Counter
from pathlib import Path

from benchmarks.corpus import read_notes
from known_cases.edits import EDITS, expected, levels, split
from notetree import diff_text


def named(old: str, new: str) -> Counter[tuple[str, int]]:
    """The changes to sections, in the form of `expected`. A link's label is a part of its text."""
    diff = diff_text(old, new)
    found = Counter((change.kind.verb, -1) for change in diff.header)
    for position, entry in enumerate(diff.outline):
        found.update((c.kind.verb, position) for c in entry.changes if c.kind.subject == "section")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of notes, or a file of merge cases")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--misses", action="store_true", help="describe each miss")
    arguments = parser.parse_args()
    chance = random.Random(arguments.seed)
    tried: Counter[str] = Counter()
    exact: Counter[str] = Counter()
    for number, note in enumerate(read_notes(arguments.corpus)):
        old = split(note).text()
        for trial in (*EDITS, "mixture of 2", "mixture of 3", "mixture of 4"):
            kinds = [trial] if trial in EDITS else chance.sample(list(EDITS), int(trial[-1]))
            root = split(note)
            applied = [EDITS[kind](root, chance) for kind in kinds]
            new = root.text()
            # A section that ends in an unclosed fence swallows the headings that it is put before.
            if not all(applied) or levels(split(new)) != levels(root):
                continue
            found, wanted = named(old, new), expected(root)
            tried[trial] += 1
            exact[trial] += found == wanted
            if arguments.misses and found != wanted:
                print(
                    f"note {number} {kinds}: missed {[*wanted - found]}, extra {[*found - wanted]}"
                )
    for trial, count in tried.items():
        print(f"{trial:<20}{exact[trial]:>6} of {count:<6}{exact[trial] / count:>8.2%}")
    print(
        f"{'all':<20}{exact.total():>6} of {tried.total():<6}{exact.total() / tried.total():>8.2%}"
    )


if __name__ == "__main__":
    main()

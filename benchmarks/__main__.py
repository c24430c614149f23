"""Run each benchmark that needs nothing but a corpus, and list the targets that were missed."""

import argparse
import subprocess
import sys
from pathlib import Path

from benchmarks.reporting import MISSED

_READ_THE_CORPUS = ("diff_accuracy", "diff_speed", "history_speed")
_MAKE_THEIR_OWN_NOTES = (
    "known_merges",
    "merge_speed",
    "tree_speed",
    "link_speed",
    "restore_speed",
    "sync_speed",
    "journal_speed",
    "server_speed",
    "backlog_speed",
    "search_speed",
)


def run(name: str, *arguments: str) -> list[str]:
    """Run one benchmark in a new process, and return a line for each miss, or for its crash."""
    print(f"\n== {name}", flush=True)
    command = [sys.executable, "-m", f"benchmarks.{name}", *arguments]
    misses = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            if line.rstrip().endswith(MISSED):
                misses.append(f"{name}: {' '.join(line.split()[:-1])}")
    if process.returncode:
        misses.append(f"{name}: it did not finish")
    return misses


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("corpus", type=Path, help="a folder of notes, or a file of merge cases")
    corpus = parser.parse_args().corpus.expanduser()
    if not corpus.exists():
        parser.error(f"there is no {corpus}")
    misses = [miss for name in _READ_THE_CORPUS for miss in run(name, str(corpus))]
    misses += [miss for name in _MAKE_THEIR_OWN_NOTES for miss in run(name)]
    if misses:
        sys.exit("\n  ".join(["\nThese missed a target, or failed:", *misses]))
    print("\nEvery target was met.")


if __name__ == "__main__":
    main()

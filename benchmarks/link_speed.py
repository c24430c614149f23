"""The speed of `check`, a diff's warnings, many moves and `--help`, as ratios within one run."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.reporting import report_ratio
from benchmarks.server_speed import server
from benchmarks.timing import best_times, commit_all, output_of

_NOTETREE = str(Path(sys.executable).with_name("notetree"))
_RUMDL = ["rumdl", "check", "--no-cache", "--enable", "MD051,MD052,MD057,MD066"]
_HEADINGS, _LINKS, _RENAMED, _INDEXED = 8, 80, 100, 2000


def beside_rumdl(vault: Path) -> None:
    """On a copy of the vault's files."""
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(shutil.copytree(vault, f"{scratch}/v", ignore=shutil.ignore_patterns(".git")))
        commit_all(root)
        note = min(root.rglob("*.md"))

        def first() -> None:
            shutil.rmtree(root / ".git" / "notetree", ignore_errors=True)
            run_check(root)

        def after_an_edit() -> None:
            note.write_bytes(note.read_bytes() + b"Edited.\n")
            run_check(root)

        theirs, cold, warm = best_times(partial(_run, _RUMDL, root), first, after_an_edit)
    report_ratio("the first check / rumdl", cold, theirs, at_most=5)
    report_ratio("check after an edit / rumdl", warm, theirs, at_most=1)


def heading_diff() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        roots = [_linked_vault(Path(scratch, str(size)), size) for size in (10_000, 1000)]
        slow, fast = best_times(*(partial(output_of, [_NOTETREE, "diff"], root) for root in roots))
    report_ratio("renamed headings, warm cache: 10,000 / 1,000 notes", slow, fast, at_most=2)


def namesakes() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        roots = [Path(scratch, str(size)) for size in (10_000, 1000)]
        for root in roots:
            for number in range(int(root.name)):
                (root / f"{number}/assets").mkdir(parents=True)
                (root / f"{number}/assets/image.png").touch()
                (root / f"{number}/note.md").write_text("![[image.png]]\n")
        slow, fast = best_times(*(partial(output_of, [_NOTETREE, "check"], root) for root in roots))
    report_ratio("check of 10,000 / 1,000 attachments with one name", slow, fast, at_most=15)


def many_moves() -> None:
    """Time the proposing of a change set whose notes are all linked from one index."""
    with tempfile.TemporaryDirectory() as scratch:
        (root := Path(scratch, "vault")).mkdir()
        names = [f"note {number}" for number in range(_INDEXED)]
        for name in names:
            (root / f"{name}.md").write_text(f"# {name}\n\nBack to the [index](Index.md).\n")
        (root / "Index.md").write_text("".join(f"- [[{name}]]\n" for name in names))
        moves = [{"op": "move", "from": f"{one}.md", "to": f"old/Old {one}.md"} for one in names]
        with server(Path(scratch), 1) as client:

            def propose(count: int) -> None:
                client.post("/proposals", json={"operations": moves[:count]}).raise_for_status()

            one, some, many = best_times(*(partial(propose, count) for count in (1, 20, 100)))
    report_ratio("a change set of 20 moves / of 1, with one large index", some, one, at_most=4)
    report_ratio("the same with 100 moves", many, one)


def start() -> None:
    commands = [_NOTETREE, "--help"], [sys.executable, "-c", "pass"]
    slow, fast = best_times(*(partial(output_of, one, Path()) for one in commands), rounds=20)
    report_ratio("--help / python -c pass", slow, fast, at_most=15)


def _linked_vault(root: Path, size: int) -> Path:
    """Each note links to headings of others, and some notes have had one renamed."""
    chance = random.Random(1)
    paths = [root / f"folder {number % 50}" / f"note {number}.md" for number in range(size)]
    for number, path in enumerate(paths):
        sections = (
            f"## Topic {topic}\n\nOn topic {topic} of note {number}.\n\n"
            + "".join(
                f"- [[note {chance.randrange(size)}#Topic {chance.randrange(_HEADINGS)}]]\n"
                for _ in range(_LINKS // _HEADINGS)
            )
            for topic in range(_HEADINGS)
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(sections))
        # Git reads again any file that is as new as its index.
        os.utime(path, (1e9, 1e9))
    commit_all(root)
    for path in paths[:_RENAMED]:
        path.write_text(path.read_text().replace("## Topic 3\n", "## Subject 3\n"))
    return root


def run_check(root: Path) -> None:
    _run([_NOTETREE, "check"], root)


def _run(command: list[str], folder: Path) -> None:
    """Findings are expected, and any other failure is not."""
    if subprocess.run(command, cwd=folder, capture_output=True, check=False).returncode > 1:
        sys.exit(f"{' '.join(command)} failed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "vault", type=Path, nargs="?", help="to time beside rumdl, which is on PATH"
    )
    if vault := parser.parse_args().vault:
        beside_rumdl(vault)
    heading_diff()
    namesakes()
    many_moves()
    start()


if __name__ == "__main__":
    main()

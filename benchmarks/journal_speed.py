"""The cost of writing with 10,000 entries in the journal, and against another checkout.

python -m benchmarks.journal_speed [OTHER_CHECKOUT]
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import httpx

from benchmarks.reporting import report_ratio
from benchmarks.server_speed import server, timed
from benchmarks.timing import commit_all, median_times
from notetree.vault.change import FileChange, VaultChange
from notetree_plugin.journal.entries import Journal, JournalEntry

_NOTES, _ENTRIES, _APPROVALS = 500, 10_000, 300
_TEXT = "Some words in a line of a note.\n" * 32
Environment = Mapping[str, str]


def make_vault(root: Path, entries: int) -> Path:
    """Make a repository in which every tenth note links to `Hub.md`, and fill its journal."""
    root.mkdir(parents=True)
    (root / "Hub.md").write_text(f"# Hub\n\n{_TEXT}")
    for number in range(_NOTES):
        (root / f"{number}.md").write_text(_TEXT + "\n[[Hub]]\n" * (number % 10 == 0))
    commit_all(root)
    journal = Journal(root)
    change = VaultChange({"0.md": FileChange(_TEXT.encode(), _TEXT.encode())})
    for _ in range(entries):
        journal.add_finished(JournalEntry(journal.root, "restore", change))
    return root


def command(root: Path, env: Environment, *arguments: str, module: str = "notetree_cli") -> None:
    done = subprocess.run(
        [sys.executable, "-m", module, *arguments],
        cwd=root,
        env={**os.environ, **env},
        capture_output=True,
        check=False,
    )
    assert done.returncode in (0, 100), done.stderr


def moving(root: Path, env: Environment) -> Callable[[], None]:
    """Return a job that renames the note with 50 links to it."""
    numbers = count()

    def move() -> None:
        number = next(numbers)
        command(root, env, "mv", f"Hub{number or ''}", f"Hub{number + 1}")

    return move


def driving(root: Path, env: Environment) -> Callable[[], None]:
    """Return a job that runs the merge driver on one small note."""

    def drive() -> None:
        for name, text in (("b", _TEXT), ("o", f"One.\n\n{_TEXT}"), ("t", f"{_TEXT}\nTwo.\n")):
            (root / name).write_text(text)
        command(root, env, *"bot7", "a.md", *"bot", module="notetree_plugin.git.driver")

    return drive


def approve(client: httpx.Client, number: int) -> float:
    """Time the approval of an edit to one of the notes that have no link."""
    draft = {"path": f"{number * 10 % _NOTES + 1}.md", "body": f"{_TEXT}\nLine {number}."}
    proposal = client.post("/proposals", json=draft).json()["proposal_id"]
    return timed(partial(client.post, f"/proposals/{proposal}/approve"))[0]


def compare(name: str, folders: tuple[Path, Path], other: Environment, at_most: float) -> None:
    """Time `mv` and approve in one folder, against another in the `other` environment."""
    one, two = (folder / "vault" for folder in folders)
    slow, fast = median_times(moving(one, {}), moving(two, other))
    report_ratio(f"mv: {name}", slow, fast, at_most=at_most)
    with server(folders[0], 2) as first, server(folders[1], 2, env=other) as second:
        rounds = [(approve(first, n), approve(second, n)) for n in range(_APPROVALS)]
    slow, fast = map(median, zip(*rounds, strict=True))
    report_ratio(f"approve: {name}", slow, fast, at_most=at_most)


def main(other_checkout: str = "") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        full, few, now, old = (Path(scratch, name) for name in ("full", "few", "now", "old"))
        vaults = make_vault(full / "vault", _ENTRIES), make_vault(few / "vault", 20)
        compare("10,000 / 20 entries", (full, few), {}, at_most=1.1)
        for arguments in (["undo"], ["undo", "--list"]):
            slow, fast = median_times(*(partial(command, one, {}, *arguments) for one in vaults))
            report_ratio(f"{' '.join(arguments)}: 10,000 / 20 entries", slow, fast, at_most=1.1)
        if other_checkout:
            packages = (Path(other_checkout, one) for one in ("domain", "plugin", "bridge", "cli"))
            other = {"PYTHONPATH": os.pathsep.join(str(path.resolve()) for path in packages)}
            for folder in (now, old):
                make_vault(folder / "vault", 0)
            compare("this checkout / the other", (now, old), other, at_most=1.2)
            slow, fast = median_times(driving(now, {}), driving(old, other), rounds=200)
            report_ratio("the driver: this checkout / the other", slow, fast, at_most=1)


if __name__ == "__main__":
    main(*sys.argv[1:])

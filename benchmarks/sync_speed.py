"""The speed of `notetree sync` against git's own commands, and of the first `solve` in a clone."""

import random
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from benchmarks.reporting import report_ratio
from benchmarks.timing import best_times, median_times, output_of

_NOTETREE = str(Path(sys.executable).with_name("notetree"))
_CHANGED, _NOTES, _MERGES = 300, 6600, 20
_SETTINGS = ("user.name=Benchmark", "user.email=benchmark@example.org", "gc.auto=0")
_WORDS = "the a of to and in seed soil rain frost bed row bean kale sow dig water pick early late"


def git(root: Path, *arguments: str) -> None:
    output_of(["git", *arguments], root)


def sync(root: Path) -> None:
    output_of([_NOTETREE, "sync"], root)


def run(root: Path, *command: str) -> None:
    """Run a command that may find conflicts or broken links. Any other failure is an error."""
    done = subprocess.run(command, cwd=root, capture_output=True, check=False)
    assert done.returncode in (0, 1), done.stderr


def clone(remote: Path, name: str) -> Path:
    settings = (f"--config={one}" for one in (*_SETTINGS, f"notetree.device={name}"))
    git(remote.parent, "clone", *settings, str(remote), name)
    return remote.parent / name


def path_of(root: Path, number: int) -> Path:
    return root / f"folder {number % 50}" / f"note {number}.md"


def note(number: int, size: int) -> str:
    """Return a note of about 2 kB with four sections, each of which links to another note."""
    chance = random.Random(number)

    def sentence() -> str:
        return " ".join(chance.choices(_WORDS.split(), k=14)).capitalize() + "."

    sections = (
        f"## Topic {topic}\n\nStep {topic} of plan {number} is open.\n\n"
        f"{' '.join(sentence() for _ in range(4))}\n\n"
        f"- [ ] {sentence()}\n- [ ] Read [[note {chance.randrange(size)}]]\n"
        for topic in range(4)
    )
    return "\n".join([f"# Plan {number}\n", *sections])


def two_devices(folder: Path, size: int) -> tuple[Path, Path, Path]:
    """Return a new bare repository with `size` notes, and two clones of it."""
    (remote := folder / "remote.git").mkdir(parents=True)
    git(remote, "init", "--bare")
    laptop = clone(remote, "laptop")
    for number in range(size):
        path_of(laptop, number).parent.mkdir(exist_ok=True)
        path_of(laptop, number).write_text(note(number, size))
    commit(laptop)
    git(laptop, "push", "--set-upstream", "origin", "HEAD")
    return remote, laptop, clone(remote, "phone")


def commit(root: Path) -> None:
    git(root, "add", "--all")
    git(root, "commit", "--message", "Notes")


def edit(root: Path, numbers: Iterable[int], topic: int) -> None:
    """Reword one sentence in each of some notes, in a way that is this device's own."""
    for number in numbers:
        path, start = path_of(root, number), f"Step {topic} of plan {number} is"
        path.write_text(path.read_text().replace(f"{start} open", f"{start} on the {root.name}"))


def timed(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def both_sides_changed(folder: Path, disputed: int) -> None:
    """Time a whole sync, with its fetch and its push, against only the merge of git."""
    _, laptop, phone = two_devices(folder / "start", _CHANGED)
    for root, topic in ((laptop, 0), (phone, 3)):
        edit(root, range(_CHANGED), topic)
        edit(root, range(disputed), 1)
        commit(root)
    git(phone, "push")
    git(laptop, "remote", "set-url", "origin", "../remote.git")

    def fresh(name: str) -> Path:
        root = Path(shutil.copytree(folder / "start", folder / name), "laptop")
        git(root, "status")
        return root

    synced = [fresh(f"sync {number}") for number in range(3)]
    pulled = fresh("git")
    output_of([_NOTETREE, "git", "install"], pulled)
    git(pulled, "fetch")
    ours = min(timed(partial(sync, root)) for root in synced)
    theirs = timed(partial(run, pulled, "git", "merge", "--no-edit", "@{upstream}"))
    conflicted = output_of(["git", "diff", "--name-only", "--diff-filter=U"], pulled).splitlines()
    assert len([*synced[0].rglob("*conflicted copy*")]) == len(conflicted) == disputed
    name = f"sync / git merge: {_CHANGED} notes, {disputed} disputed"
    report_ratio(name, ours, theirs, at_most=0.2)


def large_vault(folder: Path) -> None:
    remote, laptop, phone = two_devices(folder, _NOTES)
    # Each round is one merge, and every fourth leaves a dispute.
    for number in range(_MERGES):
        for root, topic in ((phone, 3), (laptop, 3 if number % 4 == 0 else 0)):
            edit(root, [number], topic)
            sync(root)

    def least() -> None:
        git(laptop, "status")
        git(laptop, "fetch")
        output_of([_NOTETREE, "--version"], laptop)

    slow, fast = median_times(partial(sync, laptop), least, rounds=20)
    report_ratio(f"idle sync / status + fetch + start: {_NOTES:,} notes", slow, fast, at_most=3)

    new = clone(remote, "new")

    def first(command: str) -> None:
        shutil.rmtree(new / ".git" / "notetree", ignore_errors=True)
        run(new, _NOTETREE, command)

    slow, fast = best_times(partial(first, "solve"), partial(first, "check"), rounds=3)
    report_ratio(
        f"the first solve / the first check: {_MERGES} merges or more", slow, fast, at_most=1
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for disputed in (0, _CHANGED // 10):
            both_sides_changed(Path(scratch, str(disputed)), disputed)
        large_vault(Path(scratch, "large"))


if __name__ == "__main__":
    main()

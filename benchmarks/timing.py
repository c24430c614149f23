"""Time things against each other in one run."""

import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median


def best_times(*jobs: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each job's best time in seconds. They take turns, so that a busy spell hits them alike."""
    return [*map(min, _times(jobs, rounds))]


def median_times(*jobs: Callable[[], object], rounds: int = 50) -> list[float]:
    """Return each job's median time in seconds, which is steadier for jobs that wait for a disk."""
    return [*map(median, _times(jobs, rounds))]


def _times(jobs: Sequence[Callable[[], object]], rounds: int) -> list[list[float]]:
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds):
        for job, own in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            own.append(time.perf_counter() - start)
    return times


def output_of(command: list[str], folder: Path) -> bytes:
    return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout


def commit_all(root: Path) -> None:
    git = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.org"]
    for command in (["init"], ["add", "."], ["-c", "gc.auto=0", "commit", "-m", "Notes"]):
        output_of([*git, *command], root)

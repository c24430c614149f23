"""Time things against each other in one run."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path


def best_times(*jobs: Callable[[], object], rounds: int = 5) -> list[float]:
    """Each job's best time in seconds. They take turns, so that a busy spell hits them alike."""
    best = [float("inf")] * len(jobs)
    for _ in range(rounds):
        for number, job in enumerate(jobs):
            start = time.perf_counter()
            job()
            best[number] = min(best[number], time.perf_counter() - start)
    return best


def output_of(command: list[str], folder: Path) -> bytes:
    return subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout


def commit_all(root: Path) -> None:
    git = ["git", "-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.org"]
    for command in (["init"], ["add", "."], ["-c", "gc.auto=0", "commit", "-m", "Notes"]):
        output_of([*git, *command], root)


def report(name: str, slow: float, fast: float, target: str) -> None:
    print(f"{name:<58}{slow / fast:>6.2f}x  ({slow:.3f} s / {fast:.3f} s; target {target})")

"""Real notes to measure with. None are shipped: bring a vault, or a file of merge cases."""

import json
import lzma
from pathlib import Path

SIDES = ("base", "ours", "theirs")


def read_cases(path: Path) -> list[dict[str, str]]:
    """Merge cases: xz-compressed JSON lines with `base`, `ours`, `theirs` and `resolved`."""
    with lzma.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def read_notes(path: Path) -> list[str]:
    """Every note below a folder, or the base of every case in a file."""
    if not path.is_dir():
        return [case["base"] for case in read_cases(path)]
    files = sorted(file for file in path.rglob("*.md") if file.is_file())
    return [file.read_bytes().decode(errors="replace") for file in files]

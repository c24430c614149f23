"""What a commit of `sync` records about its device, and about the disputes that it kept apart.

    Dispute: [{"path":"Plan.md","copy":"Plan (conflicted copy phone 2031-04-07 0936).md"}]

One trailer has the files that must be settled together. A dispute is open while one of its copies
exists. One that has no copy is open until a `Settled-Dispute` trailer, or the journal, has its key.
"""

import json
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from notetree.text.lines import printable, to_json
from notetree.threeway import Sides
from notetree.tree.node import OURS, SIDES
from notetree_plugin.git.process import try_git
from notetree_plugin.repository import Trailer

_OUTSIDE_THE_VAULT = r"(?i)\0|(?:\A|[/\\])(?:\.\.|\.git|\.muse|)(?:[/\\]|\Z)"


class ApartFile(NamedTuple):
    path: str
    # Where the other version stands, if it was given a copy.
    copy: str | None = None
    # Its paths in the merge's base and its two parents, unless all are `path`.
    names: Sequence[str | None] = ()
    # For markers that were mended later, the merge that had left them.
    merge: str | None = None
    # The merge's parent whose version stands at `path`.
    side: int = OURS

    @property
    def paths(self) -> Sides[str | None]:
        return Sides(*(self.names or [self.path] * 3))


class RecordedDispute(NamedTuple):
    commit: str
    # It tells this dispute from all others, on every device.
    key: str
    # The device that made the commit.
    device: str
    files: list[ApartFile]


def device_name(configured: str | None) -> str:
    """Return the value of git's setting `notetree.device`, or else the computer's own name."""
    return printable(configured or platform.node().partition(".")[0]).strip() or "device"


def is_dispute_key(key: str) -> bool:
    """Say whether a key from `Journal.settled` names a sync's dispute, and not a git merge's."""
    return re.fullmatch(r"[0-9a-f]{12}-\d+", key) is not None


def dispute_trailer(files: Sequence[ApartFile]) -> str:
    usual = ApartFile("")._asdict()
    records = [{k: v for k, v in file._asdict().items() if v != usual[k]} for file in files]
    text = to_json(records)
    # A name that could drive a terminal, or that is no Unicode, is spelled out.
    return Trailer.DISPUTE.line(text if printable(text) == text else json.dumps(records))


def recorded_disputes(root: Path, commits: str = "HEAD") -> tuple[list[RecordedDispute], set[str]]:
    """Return the disputes of some commits, the newest first, and the keys of the settled ones."""
    patterns = (f"--grep=^{key}: " for key in (Trailer.DISPUTE, Trailer.SETTLED))
    listing = try_git(
        root, "rev-list", *patterns, "--encoding=UTF-8", "--format=%B%x00", commits, "--"
    )
    disputes, settled = [], set[str]()
    for record in listing.stdout.decode(errors="replace").split("\0")[:-1]:
        first, *lines = record.strip().split("\n")
        commit, device = first.removeprefix("commit "), "".join(_values(lines, Trailer.DEVICE))
        settled.update(_values(lines, Trailer.SETTLED))
        for number, value in enumerate(_values(lines, Trailer.DISPUTE), 1):
            with suppress(ValueError, TypeError):
                files = [ApartFile(**one) for one in json.loads(value)]
                if files and all(map(_is_sound, files)):
                    disputes.append(
                        RecordedDispute(commit, f"{commit[:12]}-{number}", device, files)
                    )
    return disputes, settled


def _values(lines: list[str], key: Trailer) -> Iterator[str]:
    return (line.removeprefix(f"{key}: ") for line in lines if line.startswith(f"{key}: "))


def _is_sound(file: ApartFile) -> bool:
    """Say whether a record has the form that `sync` writes. Anyone can write a commit's message."""
    names = [name for name in (file.copy, file.merge, *file.paths) if name is not None]
    return file.side in SIDES and all(
        isinstance(name, str) and not re.search(_OUTSIDE_THE_VAULT, name)
        for name in (file.path, *names)
    )

"""Write and read the commit trailers in which `sync` records its unresolved conflicts.

Such a conflict is a "dispute". One version stays in the note, and the other usually goes into a
conflict copy:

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
    """A file that conflicted in a sync, and the path of the copy that has its other version.

    Sync records this in a `Dispute` trailer of its commit message, so that it can be resolved
    later.
    """

    path: str
    # The path of the conflict copy that holds the other version, if one was made.
    copy: str | None = None
    # Its paths in the merge's base and its two parents, unless all are `path`.
    names: Sequence[str | None] = ()
    # If sync repaired committed conflict markers: the merge commit that had left them.
    merge: str | None = None
    # The parent of the merge whose version is in the file at `path`.
    side: int = OURS

    @property
    def paths(self) -> Sides[str | None]:
        """Return the paths of a file that conflicted in a sync: in the base, in ours and in theirs.

        A path is None if that version lacks the file.
        """
        return Sides(*(self.names or [self.path] * 3))


class RecordedDispute(NamedTuple):
    """An unresolved merge conflict, as `notetree sync` recorded it in a commit message.

    It has the commit, an id, the committing device, and the files that must be resolved together.
    """

    commit: str
    # The dispute's unique id, which is the same on every device.
    key: str
    # The device that made the commit.
    device: str
    files: list[ApartFile]


def device_name(configured: str | None) -> str:
    """Return this device's name: `configured`, or else the host name up to its first dot.

    `configured` is the value of git's setting `notetree.device`. A blank name becomes "device".
    """
    return printable(configured or platform.node().partition(".")[0]).strip() or "device"


def is_dispute_key(key: str) -> bool:
    """Return whether `key` has the form of a sync conflict's id: 12 hex digits, `-`, a number.

    The ids of conflicts from a git merge look different.
    """
    return re.fullmatch(r"[0-9a-f]{12}-\d+", key) is not None


def dispute_trailer(files: Sequence[ApartFile]) -> str:
    """Return the commit message line `Dispute: [...]` that records conflicted `files` as JSON."""
    usual = ApartFile("")._asdict()
    records = [{k: v for k, v in file._asdict().items() if v != usual[k]} for file in files]
    text = to_json(records)
    # A name with control characters or invalid Unicode is written with ASCII escapes.
    return Trailer.DISPUTE.line(text if printable(text) == text else json.dumps(records))


def recorded_disputes(root: Path, commits: str = "HEAD") -> tuple[list[RecordedDispute], set[str]]:
    """Read the conflicts that `notetree sync` recorded in the messages of the range `commits`.

    Return all the recorded conflicts, newest first, and the ids of the conflicts that those commits
    mark as resolved. Malformed records are skipped.
    """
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
                files = [ApartFile(**fields) for fields in json.loads(value)]
                if files and all(map(_is_sound, files)):
                    disputes.append(
                        RecordedDispute(commit, f"{commit[:12]}-{number}", device, files)
                    )
    return disputes, settled


def _values(lines: list[str], key: Trailer) -> Iterator[str]:
    """Yield the value of each trailer with `key` among the `lines` of a commit message."""
    return (line.removeprefix(f"{key}: ") for line in lines if line.startswith(f"{key}: "))


def _is_sound(file: ApartFile) -> bool:
    """Return whether a file's record from a commit message is well formed, with paths in the vault.

    Anyone can write a commit message, so it is not trusted.
    """
    names = [name for name in (file.copy, file.merge, *file.paths) if name is not None]
    return file.side in SIDES and all(
        isinstance(name, str) and not re.search(_OUTSIDE_THE_VAULT, name)
        for name in (file.path, *names)
    )

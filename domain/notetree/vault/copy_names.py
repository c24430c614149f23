"""The names that sync tools give to the conflict copies that they leave beside a file."""

import re
from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

from notetree.text.words import nfc

_CONFLICTED_COPY = (
    r"conflicted copy|in Konflikt stehende Kopie|copie en conflit|copia en conflicto"
    r"|copia in conflitto|cópia em conflito|конфликтующая копия|競合コピー|冲突副本"
)
# What each tool puts between a name and its suffix. All but iCloud add a date.
_SURE = (
    # Syncthing: `.sync-conflict-20310407-093612-ABCDEFG`
    r"\.sync-conflict-\d{8}-\d{6}(?:-[A-Z0-9]{7})?",
    # Dropbox, in the user's language: ` (Ann's conflicted copy 2031-04-07)`, and Nextcloud:
    # ` (conflicted copy 2031-04-07 093612)`. A device's name may have brackets of its own.
    r" \((?:[^()]|\([^()]*\))*?(?i:" + _CONFLICTED_COPY + ")"
    r"(?:[^()]|\([^()]*\))*?\d{4}-\d\d-\d\d[\d -]*(?:\(\d+\))?\)(?: \(\d+\))?",
    # Obsidian Sync: ` (Conflicted copy iPhone 203104070936)`
    r" \((?i:conflicted copy)(?:[^()]|\([^()]*\))*?\d{12}[\d ]*\)",
    # Older versions of Nextcloud: `_conflict-20310407-093612`
    r"_conflict-\d{8}-\d{6}",
)
# iCloud: `Plan 2.md`, which may as well be a note of its own.
_DOUBTFUL = r" [2-9]"
# An editor knows some files by two suffixes, so a copy's mark goes before both.
_SUFFIX = r"(?i)((?:\.mindmap\.json|\.excalidraw\.md|\.\w+)?)\Z"
_LONGEST_NAME_BYTES = 255


class Copy(NamedTuple):
    path: str
    # The file that it is a copy of, which may be gone.
    original: str
    is_sure: bool


def copy_name(path: str, device: str, when: datetime, number: int = 1) -> str:
    """Return the name that `sync` gives to a copy. A `number` above 1 tells it from another."""
    folder, slash, name = path.rpartition("/")
    stem, suffix = re.split(_SUFFIX, name, maxsplit=1)[:2]
    ending = f"{_opening(device)}{when:%Y-%m-%d %H%M}{f' {number}' * (number > 1)}){suffix}"
    room = _LONGEST_NAME_BYTES - len(ending.encode(errors="replace"))
    while len(stem.encode(errors="replace")) > room > 0:
        stem = stem[:-1]
    return folder + slash + stem + ending


def is_copy_of_device(path: str, device: str) -> bool:
    """Say whether `copy_name` gave a path to a version of this device's."""
    return re.search(re.escape(_opening(device)) + r"\d{4}-", path) is not None


def _opening(device: str) -> str:
    label = " ".join(re.sub(r"[^\w .-]", " ", device).split())[:30].strip()
    return f" (conflicted copy {label}".rstrip() + " "


def find_copies(paths: Collection[str]) -> Iterator[Copy]:
    known = {nfc(path): path for path in paths}
    sure, doubtful = (
        re.compile(rf"(?:{sign})(?=(?:\.\w+)*\Z)") for sign in ("|".join(_SURE), _DOUBTFUL)
    )
    # Each tool puts a digit into the name.
    for path in sorted(filter(re.compile(r"\d[^/]*\Z").search, paths)):
        folder, slash, name = path.rpartition("/")
        # A copy can be copied again, and then has two marks.
        bare = name
        while (shorter := sure.sub("", bare)) != bare:
            bare = shorter
        is_sure = bare != name
        original = folder + slash + (bare if is_sure else doubtful.sub("", name))
        if original != path and bare and (is_sure or nfc(original) in known):
            yield Copy(path, known.get(nfc(original), original), is_sure)

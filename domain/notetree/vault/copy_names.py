"""Recognise the names that sync tools give to conflict copies, and name our own copies."""

import re
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from posixpath import dirname
from typing import NamedTuple

from notetree.text.words import nfc
from notetree.vault.names import caseless, shortened_to_fit

_CONFLICTED_COPY = (
    r"conflicted copy|in Konflikt stehende Kopie|copie en conflit|copia en conflicto"
    r"|copia in conflitto|cópia em conflito|конфликтующая копия|競合コピー|冲突副本"
)
# The marks that tools put before a file's extension, and that surely mean a conflict copy.
_SURE = (
    # Syncthing: `.sync-conflict-20310407-093612-ABCDEFG`
    r"\.sync-conflict-\d{8}-\d{6}(?:-[A-Z0-9]{7})?",
    # Dropbox, in the user's language: ` (Ann's conflicted copy 2031-04-07)`, and Nextcloud:
    # ` (conflicted copy 2031-04-07 093612)`. A device's name may have brackets of its own.
    r" \((?:[^()]|\([^()]*\))*?(?i:" + _CONFLICTED_COPY + ")"
    r"(?:[^()]|\([^()]*\))*?\d{4}-\d\d-\d\d[\d -]*(?:\(\d+\))?\)(?: \(\d+\))?",
    # Obsidian Sync: ` (Conflicted copy iPhone 203104070936)`
    r" \((?i:conflicted copy)(?:[^()]|\([^()]*\))*?\d{12}[\d ]*\)",
    # Maestral: ` (conflicting copy)`, ` (conflicting copy 1)`. Dropbox names its uploads likewise.
    r" \((?:[^()]*'s )?conflict(?:ing|ed) copy(?: \d{4}-\d\d-\d\d)?(?: \d+)?\)(?: \(\d+\))?",
    # Older versions of Nextcloud: `_conflict-20310407-093612`
    r"_conflict-\d{8}-\d{6}",
)
# Marks of copies that the name of a real note may have too.
_DOUBTFUL = {
    "iCloud": r" [2-9]",
    # OneDrive adds the computer's name. This finds those that Windows gives to a new computer.
    "OneDrive": r"-(?:DESKTOP|LAPTOP)-[A-Z0-9]{7,8}(?:-\d+)?",
    # Maestral renames a file whose name Dropbox takes for that of another file.
    "Maestral": r" \((?:case|unicode|normalization|selective sync) conflict(?: \d+)?\)",
}
# Patterns for what a copy's name may add to the original's, each with its weight as evidence.
_MARKS = {
    # ` (1)`, ` copy 2`, ` - Copy`, `_conflict`
    r" ?\(\d\d?\)": 2,
    r"(?i)[\W_]+(?:copy|kopie|copie|c[oó]pia|копия|コピー|副本|conflict(?:ed)?|konflikt)[\W\d]*": 2,
    # A computer's name as Windows or Apple spells it: `-ANNS-PC`, `-Anns-MacBook-Pro`
    r"-(?:.*\W)?(?:DESKTOP|LAPTOP|PC|MacBook|iMac|Mac)(?:[- ](?:Pro|Air|mini|[A-Z\d]+))*": 2,
    # Any other word that is attached as a computer's name would be: `-thinkpad`, ` (office)`
    r"(?:[-_]| [(\[]).*[^\W\d_].*": 1,
}
_BEFORE_SUFFIX = r"(?=(?:\.\w+)*\Z)"
# An editor knows some files by two suffixes, so a copy's mark goes before both.
_SUFFIX = r"(?i)((?:\.mindmap\.json|\.excalidraw\.md|\.\w+)?)\Z"


class Copy(NamedTuple):
    """A file that is named like a sync tool's conflict copy, and the path of its original.

    `is_sure` is False if an ordinary note could have the name too, as with `Plan 2.md`.
    """

    path: str
    # The file that it is a copy of, which may be gone.
    original: str
    is_sure: bool


def copy_name(path: str, device: str, when: datetime, number: int = 1) -> str:
    """Return the path for a conflict copy of `path`, which holds the version of `device`.

    An example is `Plan (conflicted copy laptop 2031-04-07 0936).md`. A `number` above 1 is added,
    to distinguish copies from the same minute. A name that would be too long has its stem cut.
    """
    stem, suffix = _split(path)
    counter = f" {number}" if number > 1 else ""
    mark = f"{_opening(device)}{when:%Y-%m-%d %H%M}{counter})"
    return shortened_to_fit(stem, mark + suffix)


def _split(path: str) -> list[str]:
    """Split `path` into its stem and its extension, which may be double, as in `.excalidraw.md`."""
    return re.split(_SUFFIX, path, maxsplit=1)[:2]


def possible_originals(copy: str, paths: Mapping[str, list[str]]) -> dict[str, int]:
    """Return the files that `copy` may be a copy of, judged by name, the longest name first.

    Such a file has the same folder and extension, and its stem is the stem of `copy` up to a space
    or punctuation mark. Each maps to how strongly the rest of the name suggests a copy, from 0 to
    2. `Plan-B (1).md` gives `{"Plan-B.md": 2, "Plan.md": 1}`, if both exist. `paths` lists the
    vault's files under their case-folded paths.
    """
    stem, suffix = _split(nfc(copy))
    ends = (end.start() for end in re.compile(r"[\W_]").finditer(stem, stem.rfind("/") + 2))
    signs = {caseless(stem[:end] + suffix): _signs_in(stem[end:]) for end in ends}
    found = (path for key in signs for path in paths.get(key, ()) if dirname(path) == dirname(copy))
    return {path: signs[caseless(path)] for path in sorted(found, key=len, reverse=True)}


def named_original(path: str) -> str | None:
    """Return the original that a copy's name suggests, as `Plan.md` for `Plan 2.md`, or None."""
    stem, suffix = _split(path)
    folder, slash, name = stem.rpartition("/")
    marks = (*_DOUBTFUL.values(), *(mark for mark, signs in _MARKS.items() if signs > 1))
    for end in range(1, len(name)):
        if any(re.fullmatch(mark, name[end:]) for mark in marks):
            return folder + slash + name[:end] + suffix
    return None


def _signs_in(added: str) -> int:
    """Score the text `added` to a file's name, from 0 to 2, by how strongly it suggests a copy.

    ` (1)` and ` - Copy` give 2, and a word that could be a computer's name, as `-thinkpad`, gives
    1.
    """
    return next((signs for mark, signs in _MARKS.items() if re.fullmatch(mark, added)), 0)


def is_copy_of_device(path: str, device: str) -> bool:
    """Return whether `path` is named like a conflict copy of the computer or phone `device`.

    `notetree sync` makes such a copy to hold that device's version of a conflicted file.
    """
    return re.search(re.escape(_opening(device)) + r"\d{4}-", path) is not None


def _opening(device: str) -> str:
    """Return the text before the date in the file name of a conflict copy from `device`.

    For "laptop" that is ` (conflicted copy laptop `.
    """
    label = " ".join(re.sub(r"[^\w .-]", " ", device).split())[:30].strip()
    return f" (conflicted copy {label}".rstrip() + " "


def likely_tool(path: str) -> str:
    """Guess which sync tool made the conflict copy `path`: `Plan 2.md` gives "iCloud".

    Call this only for names that merely suggest a copy, which are those of iCloud, OneDrive and
    Maestral. Any other name raises.
    """
    return next(tool for tool, sign in _DOUBTFUL.items() if re.search(sign + _BEFORE_SUFFIX, path))


def find_copies(paths: Collection[str]) -> Iterator[Copy]:
    """Yield each of `paths` that is named like a sync tool's conflict copy.

    A name that an ordinary note could have, such as `Plan 2.md`, counts only if its original
    exists.
    """
    known = {nfc(path): path for path in paths}
    sure, doubtful = (
        re.compile(f"(?:{sign}){_BEFORE_SUFFIX}")
        for sign in ("|".join(_SURE), "|".join(_DOUBTFUL.values()))
    )
    # For speed, only names with a digit, a `)`, or a hyphen and a capital are tried.
    for path in sorted(filter(re.compile(r"(?:[\d)]|-[A-Z])[^/]*\Z").search, paths)):
        folder, slash, name = path.rpartition("/")
        # A copy can be copied again, and then has two marks.
        bare = name
        while (shorter := sure.sub("", bare)) != bare:
            bare = shorter
        is_sure = bare != name
        original = folder + slash + (bare if is_sure else doubtful.sub("", name))
        if original != path and bare and (is_sure or nfc(original) in known):
            yield Copy(path, known.get(nfc(original), original), is_sure)

"""Decide which file of a new snapshot is which file of an old one."""

import re
from collections import defaultdict, deque
from collections.abc import Mapping
from typing import NamedTuple

from notetree.markdown.model import Note
from notetree.markdown.targets import file_key
from notetree.snapshot import Snapshot
from notetree.text.likeness import best_pairs, likeness, shingles
from notetree.tree.match import SIMILAR


class Versions(NamedTuple):
    """The two paths of one file. None on the side that lacks it."""

    old: str | None
    new: str | None


def pair_files(
    changed: list[str],
    old: Snapshot,
    new: Snapshot,
    old_notes: Mapping[str, Note],
    new_notes: Mapping[str, Note],
) -> list[Versions]:
    """A file keeps its path, or is renamed with the same content, or with similar text."""
    removed = [path for path in changed if path not in new.versions]
    added = [path for path in changed if path not in old.versions]
    was: dict[str, str] = {}
    for by_name in (True, False):
        waiting: dict[object, deque[str]] = defaultdict(deque)
        taken = set(was.values())
        for path in removed:
            if path not in taken:
                key = old.versions[path], old.is_note(path), file_key(path) if by_name else ""
                waiting[key].append(path)
        for path in added:
            key = new.versions[path], new.is_note(path), file_key(path) if by_name else ""
            if path not in was and waiting[key]:
                was[path] = waiting[key].popleft()

    taken = set(was.values())
    olds = [path for path in removed if path in old_notes and path not in taken]
    news = [path for path in added if path in new_notes and path not in was] if olds else []
    before = [shingles(old_notes[path].text) for path in olds] if news else []
    after = [shingles(new_notes[path].text) for path in news]

    def score(i: int, j: int) -> float:
        if _are_other_days(olds[i], news[j]):
            return 0
        alike = likeness(before[i], after[j]) + (file_key(olds[i]) == file_key(news[j])) / 4
        return alike if alike >= SIMILAR else 0

    was |= {news[j]: olds[i] for i, j in best_pairs(before, after, score)}
    taken = set(was.values())
    return [
        Versions(path if path in old.versions else was.get(path), path)
        if path in new.versions
        else Versions(path, None)
        for path in changed
        if path not in taken
    ]


def _are_other_days(one: str, other: str) -> bool:
    """Daily notes share their template, which makes them alike and not the same."""
    days = [
        re.findall(r"\d{4}-?(?:\d\d-?\d\d|W\d\d)", file_key(path).upper()) for path in (one, other)
    ]
    return all(days) and days[0] != days[1]

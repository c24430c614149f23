"""The conflict copies that sync tools leave beside a file: their names, and merging one back."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from notetree.formats.registry import SETTINGS, merge_bytes, named_by
from notetree.markdown.conventions import without_list_syntax
from notetree.markdown.parse import is_note_path
from notetree.merge.options import MergeOptions
from notetree.records.frontmatter import body_of
from notetree.text.encoding import BOM, decode_note
from notetree.text.words import nfc, words
from notetree.threeway import CHOICES, Conflict, MergeResult, Reason, Sides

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


class Copy(NamedTuple):
    path: str
    # The file that it is a copy of, which may be gone.
    original: str
    is_sure: bool


def find_copies(paths: Collection[str]) -> Iterator[Copy]:
    known = {nfc(path): path for path in paths}
    sure, doubtful = (
        re.compile(rf"(?:{mark})(?=(?:\.\w+)*\Z)") for mark in ("|".join(_SURE), _DOUBTFUL)
    )
    for path in sorted(paths):
        folder, slash, name = path.rpartition("/")
        # A copy can be copied again, and then has two marks.
        bare = name
        while (shorter := sure.sub("", bare)) != bare:
            bare = shorter
        is_sure = bare != name
        original = folder + slash + (bare if is_sure else doubtful.sub("", name))
        if original != path and bare and (is_sure or nfc(original) in known):
            yield Copy(path, known.get(nfc(original), original), is_sure)


def merge_copy(
    original: bytes, copy: bytes, path: str, earlier: Iterable[bytes], options: MergeOptions
) -> tuple[bytes, MergeResult]:
    """The original is ours and the copy theirs. Nothing that either has is dropped unasked.

    With no base, nothing counts as deleted. An `earlier` version of a note may show that a text was
    moved or extended, but it is only a guess: the note may have been committed with its own edit.
    """
    unchosen = options._replace(take=None)
    merged, result = merge_bytes(Sides(b"", original, copy), path, options)
    if is_note_path(path) and (options.take or not result.clean):
        for version in earlier:
            base = body_of(decode_note(version).removeprefix(BOM)).encode()
            other, based = merge_bytes(Sides(base, original, copy), path, unchosen)
            if based.clean and not (_words(original) | _words(copy)) - _words(other):
                return other, based
    if named_by(path) is SETTINGS and not (options.take or options.rule_for(path)):
        dropped = (step.field for step in result.resolutions if step.rule in CHOICES)
        clashes = [Conflict(Reason.BOTH_CHANGED, "", "", "", field=key) for key in dropped]
        result = MergeResult(result.text, (*result.conflicts, *clashes)) if clashes else result
    return merged, result


def _words(note: bytes) -> Counter[str]:
    return Counter(words(without_list_syntax(body_of(decode_note(note).removeprefix(BOM)))))

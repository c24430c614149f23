"""Read `ignore`, the list of what is closed to outside callers.

An entry closes what it spells, whatever is on disk. A key or an entry that seems meant to close
something else is refused. No message quotes an entry, since a server's log may keep it.
"""

import os
import re
import sys
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain, combinations
from pathlib import Path
from typing import NamedTuple

from rapidfuzz.distance import OSA

from notetree.errors import NotetreeError
from notetree.records.values import NULL, Scalar, Value
from notetree.text.encoding import decode_note
from notetree_plugin.disk.file_filter import KNOWTATION_IGNORE, FileFilter, bare_pattern, folded
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.settings.settings_file import KeyPath, SettingsFile

# Between names that YAML read as one text: `a, b`, `a; b`, `-a -b`, or the lines of a block.
_SEPARATOR = re.compile(r"[,;，、](?![^{]*\})|(?:^|\n)\s*[-–—•]?|\s[-–—•](?=\S)|(?:^|\s)[•*]\s")
_QUOTES = " \t\xa0\u200b\"'`“”‘’"
# `~/`, `../`, `C:/`, `$HOME/` or `%USERPROFILE%/`
_STARTS_OUTSIDE = re.compile(r"(?:~|\.\.|[a-z]:|\$\{?\w+\}?|%\w+%)/")
_OTHER_WORD = re.compile(r"(private|hide|hidden|skip|closed)((folder|dir|path|file)s?)?|.*exclud.*")
_NOT_FROM_THE_ROOT = "is a link or starts outside the vault; did you mean a path from its root?"
_SEVERAL = (
    "matches nothing, and reads as several names or has stray quotes or spaces; did you mean "
    "a list, as in [One, Two]? If it is one name, create that folder first"
)


class IgnoreEntry(NamedTuple):
    text: str
    file: SettingsFile
    place: KeyPath

    @property
    def pattern(self) -> str:
        """The entry for a `FileFilter`. `[Archive]` is a name, and no glob for one letter."""
        is_name = re.fullmatch(r"\[+[^][]*\]+", bare_pattern(self.text))
        return self.text.replace("[", "[[]") if is_name else self.text

    def fault(self, problem: str, *also_meant: str) -> "IgnoreFault":
        error = self.file.refusal(self.place, f"this entry of 'ignore' {problem}")
        return IgnoreFault(error, [Scalar("str", text) for text in (self.text, *also_meant)])


class IgnoreFault(NamedTuple):
    """Why settings are refused, and the value that may have been meant to close something."""

    error: NotetreeError
    value: Value


def written_entries(file: SettingsFile) -> list[IgnoreEntry]:
    """Return the texts under `ignore`, without checking them or the rest of the file."""
    place, value = file.find("ignore")
    members = enumerate(value) if isinstance(value, list) else [(None, value)]
    return [
        IgnoreEntry(one.text, file, place if at is None else (*place, at))
        for at, one in members
        if isinstance(one, Scalar) and one.text
    ]


def faults_in(file: SettingsFile) -> Iterator[IgnoreFault]:
    """Yield a fault for each misspelt `ignore` key, and for each entry that is not a name."""
    place, value = file.find("ignore")
    yield from stray_keys(file, [place[0]], "at the top of the file")
    is_list = isinstance(value, list)
    for at, one in enumerate(value if isinstance(value, list) else [value]):
        is_name = isinstance(one, Scalar) and (one.text if is_list else one.type != "bool")
        if not is_name or (one == NULL and place[0] in file.values and _has_hash_name(file)):
            problem = "'ignore' must be a list of folder names; quote one that starts with # or ["
            yield IgnoreFault(file.refusal((*place, at), problem), NULL)


def stray_keys(file: SettingsFile, but: Collection[object], where: str) -> Iterator[IgnoreFault]:
    """Yield each key such as `ingore`. `exclude` counts only at the top, as it has other uses."""
    pending = list[tuple[KeyPath, Value]](((k,), v) for k, v in file.values.items() if k not in but)
    for place, value in pending:
        words = re.findall(r"[a-z]+", folded(str(place[-1])))
        is_like = any(one.startswith("ignor") or OSA.distance(one, "ignore") < 3 for one in words)
        if is_like or (len(place) == 1 and _OTHER_WORD.fullmatch("".join(words))):
            problem = (
                f"'{place[-1]}' closes nothing here; did you mean 'ignore' {where}? "
                "List templates and meta there too, if they should stay closed"
            )
            yield IgnoreFault(file.refusal(place, problem), value)
        elif not isinstance(value, Scalar):
            members = value.items() if isinstance(value, dict) else enumerate(value)
            pending += (((*place, step), member) for step, member in members)


class IgnoreList:
    """The `ignore` entries of a vault, with checks against the files that it has."""

    def __init__(self, entries: list[IgnoreEntry], vault: Path) -> None:
        self.entries, self._vault = entries, vault
        self.patterns = tuple(entry.pattern for entry in entries)

    def unmatched(self) -> list[IgnoreEntry]:
        """Return the entries that close nothing in the vault, as a misspelt one would."""
        return [entry for entry in self.entries if not self._is_expected(entry.pattern)]

    def faults(self) -> Iterator[IgnoreFault]:
        """Yield the entries that would leave open what they seem to name.

        `Smith, John` is a name like any other if the vault has it. If not, it may be two.
        """
        is_closed = FileFilter(self.patterns).ignores
        for entry in self.entries:
            text, pattern = entry.text, bare_pattern(entry.text.strip())
            is_one = _parts(text) == [entry.pattern]
            if not pattern:
                yield entry.fault("stands for the whole vault; name the folders to close", "?*")
            elif not (text.isascii() or sys.getfilesystemencoding() == "utf-8"):
                yield entry.fault("may not match, as file names are not UTF-8; set PYTHONUTF8=1")
            elif _STARTS_OUTSIDE.match(pattern) or not all(map(is_closed, self._leads_to(text))):
                yield entry.fault(_NOT_FROM_THE_ROOT, pattern.rpartition("/")[2])
            elif (is_one and len(text.split()) < 2) or self._matches(entry.pattern):
                continue
            elif not is_one or len(entry.place) == 1 or self._is_several(text.split()):
                yield entry.fault(_SEVERAL)

    def may_mean(self, fault: IgnoreFault) -> FileFilter:
        """Return a filter for every path that a refused value may have meant.

        A value that is not text matches everything.
        """
        members = fault.value if isinstance(fault.value, list) else [fault.value]
        texts = [one.text if isinstance(one, Scalar) and one.text else "?*" for one in members]
        names = [name for text in texts for name in (text, *_parts(text))]
        runs = [run for name in names for run in _runs(name.split())]
        return FileFilter(chain(texts, runs, *map(self._leads_to, runs)))

    def _is_several(self, words: list[str]) -> bool:
        """Say whether an entry looks like several existing names run together.

        YAML makes `a - b` of items that are badly indented.
        """
        real = [run for run in _runs(words) if self._is_expected(run) or self._leads_to(run)]
        return bool(real) and ("-" in words or {*words} <= {*" ".join(real).split()})

    def _leads_to(self, name: str) -> list[str]:
        """Return the paths that an entry really names, by a symlink or the vault's own name."""
        vault, parts = self._vault.resolve(), bare_pattern(name).split("/")
        own = {folded(vault.name), folded(self._vault.absolute().name)}
        tails = ["/".join(parts[at:]) for at in range(1, len(parts)) if parts[at - 1] in own]
        # A vault may hold a folder of its own name.
        if tails and any(map(FileFilter([name]).ignores, self._paths)):
            tails = []
        try:
            real = Path(os.path.realpath(vault / os.path.expanduser(name)))  # noqa: PTH111 - never raises
        except ValueError:
            # The system cannot spell that name, so no symlink has it.
            return tails
        is_other = vault in real.parents and real != vault / name
        return [*tails, real.relative_to(vault).as_posix()] if is_other else tails

    def _is_expected(self, name: str) -> bool:
        """Say whether a name matches something, or is one of the usual entries, which need not."""
        pattern = bare_pattern(name)
        is_usual = pattern in KNOWTATION_IGNORE or re.fullmatch(r"\.[\w-]+", pattern)
        return bool(is_usual) or self._matches(name)

    def _matches(self, name: str) -> bool:
        # Most names are of a folder at the top, which spares the walk.
        return os.path.lexists(self._vault / name.lstrip("/")) or any(
            map(FileFilter([name]).ignores, self._paths)
        )

    @cached_property
    def _paths(self) -> list[str]:
        paths = []
        for parent, folders, files in os.walk(self._vault):
            folders[:] = (name for name in folders if name[0] != "." and name != "node_modules")
            prefix = Path(parent).relative_to(self._vault).as_posix()
            paths += [f"{prefix}/{name}" for name in (*folders, *files)]
        return paths


def _has_hash_name(file: SettingsFile) -> bool:
    """Say whether the file has something like `- #Private`, which to YAML is only a comment."""
    return bool(re.search(r"[-:][ \t]+#[^\s#]", decode_note(read_note_bytes(file.path))))


def _parts(text: str) -> list[str]:
    """Split at commas and the like. Strip quotes, and brackets but for a glob's, as in `[Pp]a`."""
    pairs = ((one.strip(_QUOTES), one.strip(_QUOTES + "[]")) for one in _SEPARATOR.split(text))
    return [one if "[" in bare or "]" in bare else bare for one, bare in pairs if bare]


def _runs(words: list[str]) -> list[str]:
    """Return the whole of some words, and each run of up to four of them."""
    spans = combinations(range(len(words) + 1), 2)
    return [" ".join(words[a:b]) for a, b in spans if b - a in (1, 2, 3, 4, len(words))]

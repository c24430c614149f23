"""Read `ignore`, the list of what is closed to outside callers.

An entry closes what it spells, whatever is on disk. A key or an entry that seems meant to close
something else is refused. No message quotes an entry, since a server's log may keep it.
"""

import os
import re
from collections.abc import Iterator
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
from notetree_plugin.settings.settings_file import Place, SettingsFile

# Between names that YAML read as one text: `a, b`, `a; b`, `-a -b`, or the lines of a block.
_SEPARATOR = re.compile(r"[,;，、](?![^{]*\})|(?:^|\n)\s*[-–—•]?|\s[-–—•](?=\S)|(?:^|\s)[•*]\s")
_QUOTES = " \t\xa0\u200b\"'`“”‘’"
# `~/`, `../`, `C:/`, `$HOME/` or `%USERPROFILE%/`
_STARTS_OUTSIDE = re.compile(r"(?:~|\.\.|[a-z]:|\$\{?\w+\}?|%\w+%)/")
_OTHER_WORD = re.compile(r"(private|hide|hidden|skip|closed)((folder|dir|path|file)s?)?|.*exclud.*")
_FROM_THE_ROOT = "did you mean the folder's own path, from the vault's root?"


class Entry(NamedTuple):
    text: str
    file: SettingsFile
    place: Place

    @property
    def pattern(self) -> str:
        """The entry for a `FileFilter`. `[Archive]` is a name, and no glob for one letter."""
        is_name = re.fullmatch(r"\[+[^][]*\]+", bare_pattern(self.text))
        return self.text.replace("[", "[[]") if is_name else self.text

    def refusal(self, problem: str) -> NotetreeError:
        return self.file.refusal(self.place, f"this entry of 'ignore' {problem}")


def written_entries(file: SettingsFile) -> list[Entry]:
    """Return the texts under `ignore`, without checking them or the rest of the file."""
    place, value = file.find("ignore")
    members = enumerate(value) if isinstance(value, list) else [(None, value)]
    return [
        Entry(one.text, file, place if at is None else (*place, at))
        for at, one in members
        if isinstance(one, Scalar) and one.text
    ]


def checked_entries(file: SettingsFile) -> list[Entry]:
    """Return the entries of `ignore`, or raise if it is misspelt or is no list of paths."""
    place, value = file.find("ignore")
    for key in keys_like_ignore({key: one for key, one in file.values.items() if key != place[0]}):
        raise file.refusal(key, f"'{key[-1]}' closes nothing; did you mean 'ignore', at the top?")
    entries, members = written_entries(file), value if isinstance(value, list) else []
    wrong = [(*place, at) for at, one in enumerate(members) if not getattr(one, "text", "")]
    if wrong or isinstance(value, dict) or (isinstance(value, Scalar) and value.type == "bool"):
        problem = "'ignore' must be a list of folder names; quote one that starts with # or ["
        raise file.refusal([*wrong, place][0], problem)
    has_key = value == NULL and place[0] in file.values
    if has_key and re.search(r"[-:][ \t]+#[^\s#]", decode_note(read_note_bytes(file.path))):
        raise file.refusal(place, "'ignore' is empty, as # starts a comment; did you mean '#Name'?")
    for entry in entries:
        if not (pattern := bare_pattern(entry.text.strip())):
            raise entry.refusal("stands for the whole vault; name the folders to close")
        if _STARTS_OUTSIDE.match(pattern):
            raise entry.refusal(f"starts outside the vault; {_FROM_THE_ROOT}")
    return entries


def keys_like_ignore(value: Value, place: Place = ()) -> Iterator[Place]:
    """Yield each key such as `ingore`. `exclude` counts only at the top, as it has other uses."""
    members: dict[str, Value] = value if isinstance(value, dict) else {}
    for key, member in members.items():
        words = re.findall(r"[a-z]+", folded(key))
        is_like = any(one.startswith("ignor") or OSA.distance(one, "ignore") < 3 for one in words)
        if is_like or (not place and _OTHER_WORD.fullmatch("".join(words))):
            yield (*place, key)
        yield from keys_like_ignore(member, (*place, key))
    for at, member in enumerate(value) if isinstance(value, list) else ():
        yield from keys_like_ignore(member, (*place, at))


class Doubt(NamedTuple):
    """Why an entry is refused, and what it may have been meant to close."""

    entry: Entry
    problem: str
    names: list[str]


class Listed:
    """The entries of `ignore` that count for a vault, held against what is in that vault."""

    def __init__(self, entries: list[Entry], vault: Path) -> None:
        self.entries, self._vault = entries, vault
        self.patterns = tuple(entry.pattern for entry in entries)

    def unmatched(self) -> list[Entry]:
        """Return the entries that close nothing in the vault, as a misspelt one would."""
        return [entry for entry in self.entries if not self._is_expected(entry.pattern)]

    def doubts(self) -> Iterator[Doubt]:
        """Yield the entries that leave open what they seem to name.

        `Smith, John` is a name like any other if the vault has it. If not, it may be two.
        """
        is_closed = FileFilter(self.patterns).ignores
        for entry in self.entries:
            if others := [path for path in self._leads_to(entry.text) if not is_closed(path)]:
                yield Doubt(entry, f"is a link or a full path; {_FROM_THE_ROOT}", others)
            parts = [*filter(None, map(_unquoted, _SEPARATOR.split(entry.text)))]
            is_one = parts == [entry.text]
            if (is_one and len(entry.text.split()) < 2) or self._matches(entry.pattern):
                continue
            if not is_one or len(entry.place) == 1 or self._is_several(entry.text.split()):
                problem = (
                    "matches nothing, and reads as several names or a quoted one; did you mean "
                    "a list, as in [One, Two]? If it is one name, create that folder first"
                )
                runs = [run for one in parts for run in _runs(one.split())]
                yield Doubt(entry, problem, [*runs, *chain(*map(self._leads_to, runs))])

    def _is_several(self, words: list[str]) -> bool:
        """Say whether all words are parts of names that exist. YAML joins misaligned items by -."""
        real = [run for run in _runs(words) if self._is_expected(run) or self._leads_to(run)]
        return bool(real) and ("-" in words or {*words} <= {*" ".join(real).split()})

    def _leads_to(self, name: str) -> list[str]:
        """Return where in the vault a symlink leads, or a path through the vault's own folder."""
        vault, parts = self._vault.resolve(), bare_pattern(name).split("/")
        own = {folded(vault.name), folded(self._vault.absolute().name)}
        tails = ["/".join(parts[at:]) for at in range(1, len(parts)) if parts[at - 1] in own]
        # A vault may hold a folder of its own name.
        tails = [] if tails and any(map(FileFilter([name]).ignores, self._paths)) else tails
        real = Path(os.path.realpath(vault / os.path.expanduser(name.replace("\0", ""))))  # noqa: PTH111 - never raises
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


def _unquoted(text: str) -> str:
    """Strip quotes, and brackets unless they belong to a glob such as `[Pp]rivate`."""
    bare = text.strip(_QUOTES + "[]")
    return text.strip(_QUOTES) if "[" in bare or "]" in bare else bare


def _runs(words: list[str]) -> list[str]:
    """Return the whole of some words, and each run of up to four of them."""
    spans = combinations(range(len(words) + 1), 2)
    return [" ".join(words[a:b]) for a, b in spans if b - a in (1, 2, 3, 4, len(words))]

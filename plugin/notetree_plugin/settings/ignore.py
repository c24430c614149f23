"""Read `ignore` as its author meant it.

For outside callers, a slip closes more or is refused, and never opens. From a vault's owner
nothing is hidden on a guess.
"""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rapidfuzz.distance import OSA

from notetree.records.values import NULL, Scalar, Value
from notetree.text.encoding import decode_note
from notetree_plugin.disk.file_filter import KNOWTATION_IGNORE, FileFilter, bare_pattern, folded
from notetree_plugin.disk.files import invalid_settings, read_note_bytes

# Between names that YAML read as one text: `a, b`, `a; b`, `-a -b`, or the lines of a block.
_SEPARATOR = re.compile(r"[,;，、](?![^{]*\})|(?:^|\n)\s*[-–—•]?|\s[-–—•](?=\S)|(?:^|\s)[•*]\s")
_AROUND_A_NAME = " \t\xa0\u200b\"'`“”‘’[]"
_MOST_WORDS_IN_A_NAME = 4
# `~/`, `../`, `C:/`, `$HOME/` or `%USERPROFILE%/`
_STARTS_OUTSIDE = re.compile(r"(?:~|\.\.|[a-z]:|\$\{?\w+\}?|%\w+%)/")
# YAML takes the name in `- #Private` for a comment.
_NAME_IN_COMMENT = re.compile(r"^[ \t]*(?:-|ignore:)[ \t]+(#[^\s#].*?)(?:\s+#|\s*$)", re.MULTILINE)
_OTHER_WORD_FOR_IT = re.compile(
    r"(?:private|hide|hidden|skip|closed)(?:(?:folder|dir|path|file)s?)?"
)


class Entry(NamedTuple):
    text: str
    is_in_list: bool
    file: Path
    # Its place among the file's entries, from 1.
    number: int


class IgnoreSetting:
    """What the `files` of settings, each with its values, close in `vault`."""

    def __init__(self, files: Mapping[Path, dict[str, Value]], vault: Path) -> None:
        self._files, self._vault = files, vault

    def patterns(self) -> tuple[str, ...]:
        """For a `FileFilter`: each entry as it stands, and all else that it may mean."""
        found = []
        for entry in self._entries:
            found += self._with_vault_paths(entry.text)
            for name in self._names(entry):
                self._check(entry, name)
                found += self._with_vault_paths(name)
        return tuple(dict.fromkeys(map(self._escaped_if_real, found)))

    def certain_patterns(self, file: Path) -> list[str]:
        """The entries of the key `ignore` in `file`, and names in them that are all there."""
        found = []
        for text in _scalars(self._files[file].get("ignore", NULL)):
            names = self._separated(text)
            found += [text, *names] if all(map(self._is_real, names)) else [text]
        return [*map(_escaped, found)]

    def unmatched(self) -> list[Entry]:
        """Those with a name that closes nothing in the vault, as a misspelt one would."""
        return [entry for entry in self._entries if not all(map(self._is_real, self._names(entry)))]

    @cached_property
    def _entries(self) -> list[Entry]:
        return [
            Entry(text, is_in_list, file, number)
            for file, values in self._files.items()
            for number, (text, is_in_list) in enumerate(_texts(file, values), 1)
        ]

    def _names(self, entry: Entry) -> list[str]:
        names = self._separated(entry.text)
        return [run for name in names for run in (name, *self._word_runs(name, entry.is_in_list))]

    def _separated(self, text: str) -> list[str]:
        """One name, unless it reads as several and the vault has nothing that is called so."""
        parts = (part.strip(_AROUND_A_NAME) for part in _SEPARATOR.split(text))
        names = [*filter(None, parts)]
        return [text] if names != [text] and self._matches(text) else names

    def _word_runs(self, name: str, is_in_list: bool) -> list[str]:
        """`Private My Diary` may be two folders. In a list, `Old Notes` must not close `Notes`."""
        words = name.split()
        if len(words) < 2 or _STARTS_OUTSIDE.match(bare_pattern(name)) or self._matches(name):
            return []
        runs, covered = [], set[int]()
        for start in range(len(words)):
            for end in range(start + 1, min(start + _MOST_WORDS_IN_A_NAME, len(words)) + 1):
                if self._is_real(run := " ".join(words[start:end])):
                    runs.append(run)
                    covered.update(range(start, end))
        others = [word for at, word in enumerate(words) if at not in covered]
        # `a - b` is what YAML makes of an item that is indented too far.
        if "-" in others:
            return runs
        return [] if not runs or (is_in_list and others) else runs + others

    def _escaped_if_real(self, name: str) -> str:
        """`[Archive]` is a glob only if the vault has nothing that is called so."""
        return _escaped(name) if "[" in name and self._matches(_escaped(name)) else name

    def _check(self, entry: Entry, name: str) -> None:
        if not (pattern := bare_pattern(name)):
            problem = "stands for the whole vault; name the folders to close"
        elif (
            _STARTS_OUTSIDE.match(pattern)
            and self._with_vault_paths(name) == [name]
            # If it is there, it is another vault's.
            and not os.path.exists(self._on_disk(name))  # noqa: PTH110 - never raises
        ):
            problem = "is outside the vault; give its path from the vault's root"
        else:
            return
        raise invalid_settings(entry.file, f"entry {entry.number} of ignore {problem}")

    def _with_vault_paths(self, name: str) -> list[str]:
        """`name`, and `Private` too if it is `~/vault/Private`, or a link to `Private`."""
        vault, parts = self._vault.resolve(), bare_pattern(name).split("/")
        vault_names = {folded(vault.name), folded(self._vault.absolute().name)}
        tails = [
            "/".join(parts[at:]) for at in range(1, len(parts)) if parts[at - 1] in vault_names
        ]
        # A vault may hold a folder of its own name.
        if tails and any(map(FileFilter([name]).ignores, self._paths)):
            tails = []
        real = self._on_disk(name)
        inside = [real.relative_to(vault).as_posix()] if vault in real.parents else []
        return [*dict.fromkeys((name, *tails, *inside))]

    def _on_disk(self, name: str) -> Path:
        try:
            return (self._vault / Path(name).expanduser()).resolve()
        except (OSError, RuntimeError, ValueError):
            return self._vault

    def _is_real(self, name: str) -> bool:
        """It matches something, or is one of the usual entries, which need not."""
        pattern = bare_pattern(name)
        is_usual = pattern in KNOWTATION_IGNORE or re.fullmatch(r"\.[\w-]+", pattern)
        return bool(is_usual) or any(map(self._matches, self._with_vault_paths(name)))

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


def _texts(file: Path, values: Value, is_nested: bool = False) -> Iterator[tuple[str, bool]]:
    """The entries of `ignore`, also if it is misspelt or nested, and whether each is in a list."""
    for member in values if isinstance(values, list) else ():
        yield from _texts(file, member, is_nested=True)
    for key, value in values.items() if isinstance(values, dict) else ():
        if not _means_ignore(key, is_nested):
            yield from _texts(file, value, is_nested=True)
            continue
        members = value if isinstance(value, list) else [value]
        is_exact = key == "ignore" and not is_nested
        if is_exact and not all(isinstance(member, Scalar) for member in members):
            raise invalid_settings(file, "ignore must be a list of folder names")
        # `ignore_case: true` is a switch.
        if is_exact or not (isinstance(value, Scalar) and value.type == "bool"):
            yield from ((text, isinstance(value, list)) for text in _scalars(value))
        if NULL in members:
            source = decode_note(read_note_bytes(file))
            yield from ((name, True) for name in _NAME_IN_COMMENT.findall(source))


def _scalars(value: Value) -> Iterator[str]:
    """All in it that may be a name. In `Private: true`, that is the key."""
    if isinstance(value, list):
        for member in value:
            yield from _scalars(member)
    elif isinstance(value, dict):
        for key, member in value.items():
            yield from (key, *_scalars(member))
    elif value.text.strip():
        yield value.text


def _means_ignore(key: str, is_nested: bool) -> bool:
    """`Ignore` and `ingore` do. Other words do only at the top: below, they have other uses."""
    words = re.findall(r"[a-z]+", folded(key))
    if any(word.startswith("ignor") or OSA.distance(word, "ignore") < 3 for word in words):
        return True
    is_synonym = _OTHER_WORD_FOR_IT.fullmatch("".join(words)) or "exclud" in folded(key)
    return bool(is_synonym) and not is_nested


def _escaped(name: str) -> str:
    return name.replace("[", "[[]")

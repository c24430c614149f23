"""Read `ignore` as its author meant it. A slip closes more or is refused, and never opens."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from rapidfuzz.distance import OSA

from notetree.records.values import NULL, Scalar, Value
from notetree.text.encoding import decode_note
from notetree_plugin.file_filter import KNOWTATION_IGNORE, FileFilter, bare_pattern, folded
from notetree_plugin.files import invalid_settings, read_note_bytes

# Between names that YAML read as one text: `a, b`, `a; b`, `-a -b`, or the lines of a block.
_SEPARATOR = re.compile(r"[,;，、](?![^{]*\})|(?:^|\n)\s*[-–—•]?|\s[-–—•](?=\S)|(?:^|\s)[•*]\s")
_AROUND_A_NAME = " \t\xa0\u200b\"'`“”‘’[]"
# `~/`, `../`, `C:/`, `$HOME/` or `%USERPROFILE%/`
_STARTS_OUTSIDE = re.compile(r"(?:~|\.\.|[a-z]:|\$\{?\w+\}?|%\w+%)/")
# YAML takes the name in `- #Private` for a comment.
_NAME_IN_COMMENT = re.compile(r"^[ \t]*(?:-|ignore:)[ \t]+#[^\s#]", re.MULTILINE)


class Entry(NamedTuple):
    text: str
    is_in_list: bool
    file: Path
    # Its place among the file's entries, from 1.
    number: int


class IgnoreSetting:
    """What the `files` of settings, each with its values, close in `vault`."""

    def __init__(self, files: Mapping[Path, dict[str, Value]], vault: Path) -> None:
        self._vault = vault
        self._entries = [
            Entry(text, is_in_list, file, number)
            for file, values in files.items()
            for number, (text, is_in_list) in enumerate(_texts(file, values), 1)
        ]

    def patterns(self) -> tuple[str, ...]:
        """For a `FileFilter`: each entry as it stands, and all else that it plainly means."""
        found = []
        for entry in self._entries:
            found += self._with_vault_paths(entry.text)
            for name in self._names(entry):
                self._check(entry, name)
                found += self._with_vault_paths(name)
        return tuple(dict.fromkeys(found))

    def unmatched(self) -> list[Entry]:
        """Those with a name that closes nothing in the vault, as a misspelt one would."""
        return [entry for entry in self._entries if not all(map(self._is_real, self._names(entry)))]

    def _names(self, entry: Entry) -> list[str]:
        """One name, unless it reads as several and the vault has nothing that is called so."""
        parts = (part.strip(_AROUND_A_NAME) for part in _SEPARATOR.split(entry.text))
        names = [*filter(None, parts)]
        if names != [entry.text] and self._matches(entry.text):
            return [entry.text]
        return [word for name in names for word in (name, *self._words(name, entry.is_in_list))]

    def _words(self, name: str, is_in_list: bool) -> list[str]:
        """`Private Diary` may be two folders. In a list, `Old Notes` must not close `Notes`."""
        words, enough = name.split(), all if is_in_list else any
        if len(words) < 2 or _STARTS_OUTSIDE.match(bare_pattern(name)) or self._matches(name):
            return []
        return words if enough(map(self._is_real, words)) else []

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


def _texts(file: Path, values: Value) -> Iterator[tuple[str, bool]]:
    """The entries of `ignore`, also if it is misspelt or nested, and whether each is in a list."""
    for member in values if isinstance(values, list) else ():
        yield from _texts(file, member)
    for key, value in values.items() if isinstance(values, dict) else ():
        if not _means_ignore(key):
            yield from _texts(file, value)
            continue
        for name in value if isinstance(value, list) else [value]:
            if not isinstance(name, Scalar):
                raise invalid_settings(file, f"{key} must be a list of folder names")
            if name == NULL and _NAME_IN_COMMENT.search(decode_note(read_note_bytes(file))):
                raise invalid_settings(file, f"in {key}, a name that starts with # needs quotes")
            if name.text.strip():
                yield name.text, isinstance(value, list)


def _means_ignore(key: str) -> bool:
    """`Ignore`, `ingore`, `ignored_folders` and `exclude` do. No key of Knowtation's is near."""
    words = re.findall(r"[a-z]+", folded(key))
    return any(
        word.startswith(("ignor", "exclud")) or OSA.distance(word, "ignore") < 3 for word in words
    )

"""Read and validate the setting `ignore`: the paths that are closed to agents and other callers.

An entry closes the paths that it matches as written, whatever is on disk. A key or an entry that
seems intended to close something else is refused, so that a typo cannot leave a folder open. No
message quotes an entry, since a server's log may keep the message.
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
from notetree_plugin.disk.file_filter import (
    KNOWTATION_IGNORE,
    OWNER_IGNORE,
    FileFilter,
    bare_pattern,
    folded,
)
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.settings.settings_file import KeyPath, SettingsFile

# What separates names that YAML read as one string: `a, b`, `a; b`, `-a -b`, or a block's lines.
_SEPARATOR = re.compile(r"[,;，、](?![^{]*\})|(?:^|\n)\s*[-–—•]?|\s[-–—•](?=\S)|(?:^|\s)[•*]\s")
_QUOTES = " \t\xa0\u200b\"'`“”‘’"
# `~/`, `../`, `C:/`, `$HOME/` or `%USERPROFILE%/`
_STARTS_OUTSIDE = re.compile(r"(?:~|\.\.|[a-z]:|\$\{?\w+\}?|%\w+%)/")
# Keys that a person might write in place of `ignore`.
_OTHER_WORD = re.compile(r"(private|hide|hidden|skip|closed)((folder|dir|path|file)s?)?|.*exclud.*")
_NOT_FROM_THE_ROOT = "is a link or starts outside the vault; did you mean a path from its root?"
_SEVERAL = (
    "matches nothing, and reads as several names or has stray quotes or spaces; did you mean "
    "a list, as in [One, Two]? If it is one name, create that folder first"
)


class IgnoreEntry(NamedTuple):
    """One pattern in the setting `ignore`, with its settings file and its key path in that file."""

    text: str
    file: SettingsFile
    place: KeyPath

    @property
    def pattern(self) -> str:
        """Return this entry of the `ignore` setting as a glob pattern.

        A name that is wholly in brackets, like `[Archive]`, is escaped so that it matches
        literally.
        """
        is_name = re.fullmatch(r"\[+[^][]*\]+", bare_pattern(self.text))
        return self.text.replace("[", "[[]") if is_name else self.text

    def fault(self, problem: str, *also_meant: str) -> "IgnoreFault":
        """Return a fault that reports `problem` at the line of this entry of the `ignore` setting.

        `also_meant` are more patterns, besides the entry's text, that its author may have wanted to
        hide.
        """
        error = self.file.refusal(self.place, f"this entry of 'ignore' {problem}")
        return IgnoreFault(error, [Scalar("str", text) for text in (self.text, *also_meant)])


class IgnoreFault(NamedTuple):
    """A mistake in the setting `ignore`, which lists the paths to hide from agents.

    `error` is the error to raise. `value` is what was written, which shows which paths its author
    may have meant to hide.
    """

    error: NotetreeError
    value: Value


def written_entries(file: SettingsFile) -> list[IgnoreEntry]:
    """Return the entries under `ignore` in `file`, without validating anything."""
    place, value = file.find("ignore")
    members = enumerate(value) if isinstance(value, list) else [(None, value)]
    return [
        IgnoreEntry(member.text, file, place if at is None else (*place, at))
        for at, member in members
        if isinstance(member, Scalar) and member.text
    ]


def faults_in(file: SettingsFile) -> Iterator[IgnoreFault]:
    """Yield a fault for each misspelt `ignore` key in a settings file, and each non-text entry.

    `ignore` lists the paths to hide from agents. Whether its patterns match anything is not
    checked.
    """
    place, value = file.find("ignore")
    yield from stray_keys(file, [place[0]], "at the top of the file")
    is_list = isinstance(value, list)
    for at, member in enumerate(value if isinstance(value, list) else [value]):
        is_name = isinstance(member, Scalar) and (member.text if is_list else member.type != "bool")
        if not is_name or (member == NULL and place[0] in file.values and _has_hash_name(file)):
            problem = "'ignore' must be a list of folder names; quote one that starts with # or ["
            yield IgnoreFault(file.refusal((*place, at), problem), NULL)


def stray_keys(
    file: SettingsFile, skipped: Collection[object], where: str
) -> Iterator[IgnoreFault]:
    """Yield a fault for each key in a settings file that looks like a mistake for `ignore`.

    It may be misspelt or nested in the wrong place. Synonyms such as `exclude` count only at the
    top level, as they have other uses. Nothing under the top-level keys `skipped` is checked.
    `where` is a phrase for the message, which says where `ignore` belongs.
    """
    pending = list[tuple[KeyPath, Value]](
        ((k,), v) for k, v in file.values.items() if k not in skipped
    )
    for place, value in pending:
        words = re.findall(r"[a-z]+", folded(str(place[-1])))
        is_like = any(
            word.startswith("ignor") or OSA.distance(word, "ignore") < 3 for word in words
        )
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
    """The entries of a vault's `ignore` setting, with checks of them against the disk."""

    def __init__(self, entries: list[IgnoreEntry], vault: Path) -> None:
        self.entries, self._vault = entries, vault
        self.patterns = tuple(entry.pattern for entry in entries)

    def unmatched(self) -> list[IgnoreEntry]:
        """Return the `ignore` patterns that match nothing in the vault, and so may be misspelt.

        Common defaults, such as `templates` or `.trash`, are not returned.
        """
        return [entry for entry in self.entries if not self._is_expected(entry.pattern)]

    def faults(self) -> Iterator[IgnoreFault]:
        """Yield a fault for each pattern in the `ignore` setting that fails to hide what it names.

        Examples are a path outside the vault, a symlink, and several names written as one. `Smith,
        John` is fine if the vault has such a folder, and is otherwise suspected to be two names.
        """
        is_closed = FileFilter(self.patterns).ignores
        for entry in self.entries:
            text, pattern = entry.text, bare_pattern(entry.text.strip())
            is_one = _parts(text) == [entry.pattern]
            if not pattern:
                yield entry.fault("stands for the whole vault; name the folders to close", "?*")
            elif not (text.isascii() or sys.getfilesystemencoding() == "utf-8"):
                yield entry.fault("may not match, as file names are not UTF-8; set PYTHONUTF8=1")
            elif _STARTS_OUTSIDE.match(pattern) or not all(map(is_closed, self._real_paths(text))):
                yield entry.fault(_NOT_FROM_THE_ROOT, pattern.rpartition("/")[2])
            elif (is_one and len(text.split()) < 2) or self._matches(entry.pattern):
                continue
            elif not is_one or len(entry.place) == 1 or self._is_several(text.split()):
                yield entry.fault(_SEVERAL)

    def may_mean(self, fault: IgnoreFault) -> FileFilter:
        """Return a filter that hides every path which a mistaken `ignore` entry may have meant.

        `fault` has the entry's value. If that is not text, the filter hides everything.
        """
        members = fault.value if isinstance(fault.value, list) else [fault.value]
        texts = [
            member.text if isinstance(member, Scalar) and member.text else "?*"
            for member in members
        ]
        names = [name for text in texts for name in (text, *_parts(text))]
        runs = [run for name in names for run in _runs(name.split())]
        return FileFilter(chain(texts, runs, *map(self._real_paths, runs)))

    def _is_several(self, words: list[str]) -> bool:
        """Return whether the `words` of one `ignore` entry look like several paths run together.

        They do if every word is part of the name of an existing or commonly ignored path. If one
        word is `-`, a single such name is enough, since YAML reads badly indented list items as the
        one string `a - b`.
        """
        real = [run for run in _runs(words) if self._is_expected(run) or self._real_paths(run)]
        return bool(real) and ("-" in words or {*words} <= {*" ".join(real).split()})

    def _real_paths(self, name: str) -> list[str]:
        """Return other paths in the vault that the ignore pattern `name` may really refer to.

        Those are the target if `name` is a symlink, and `Private` for a pattern such as
        `MyVault/Private` that includes the vault's own name.
        """
        vault, parts = self._vault.resolve(), bare_pattern(name).split("/")
        vault_names = {folded(vault.name), folded(self._vault.absolute().name)}
        tails = [
            "/".join(parts[at:]) for at in range(1, len(parts)) if parts[at - 1] in vault_names
        ]
        # A vault may hold a folder of its own name.
        if tails and any(map(FileFilter([name]).ignores, self._paths)):
            tails = []
        try:
            real = Path(os.path.realpath(vault / os.path.expanduser(name)))  # noqa: PTH111 - never raises
        except ValueError:
            # The system cannot encode that name, so no symlink can have it.
            return tails
        is_other = vault in real.parents and real != vault / name
        return [*tails, real.relative_to(vault).as_posix()] if is_other else tails

    def _is_expected(self, name: str) -> bool:
        """Return whether the ignore pattern `name` matches a path in the vault, or is a common one.

        The common ones, which need not match anything, are dot-names such as `.trash`, and defaults
        such as `templates`.
        """
        pattern = bare_pattern(name)
        is_usual = pattern in KNOWTATION_IGNORE or re.fullmatch(r"\.[\w-]+", pattern)
        return bool(is_usual) or self._matches(name)

    def _matches(self, name: str) -> bool:
        """Return whether the pattern `name` matches any file or folder in the vault."""
        # Most entries name a top-level folder, and testing that first avoids walking the vault.
        return os.path.lexists(self._vault / name.lstrip("/")) or any(
            map(FileFilter([name]).ignores, self._paths)
        )

    @cached_property
    def _paths(self) -> list[str]:
        """Return the paths of the vault's files and folders, except dot-folders and `node_modules`.

        Those at the top level start with `./`.
        """
        paths = []
        for parent, folders, files in os.walk(self._vault):
            folders[:] = (name for name in folders if name[0] != "." and name not in OWNER_IGNORE)
            prefix = Path(parent).relative_to(self._vault).as_posix()
            paths += [f"{prefix}/{name}" for name in (*folders, *files)]
        return paths


def _has_hash_name(file: SettingsFile) -> bool:
    """Return whether the YAML `file` has a value like `- #Private` or `key: #Private`.

    YAML reads such a name as a comment. The raw text is searched, so a real comment can match too.
    """
    return bool(re.search(r"[-:][ \t]+#[^\s#]", decode_note(read_note_bytes(file.path))))


def _parts(text: str) -> list[str]:
    """Split one entry of the `ignore` setting into the several names that it may hold.

    It is split at commas, semicolons, bullets and line breaks. Quotes and brackets around a name
    are stripped, except for the brackets of a glob such as `[Pp]a`.
    """
    pairs = ((part.strip(_QUOTES), part.strip(_QUOTES + "[]")) for part in _SEPARATOR.split(text))
    return [unquoted if "[" in bare or "]" in bare else bare for unquoted, bare in pairs if bare]


def _runs(words: list[str]) -> list[str]:
    """Return each phrase of one to four consecutive `words`, and the phrase of all the words."""
    spans = combinations(range(len(words) + 1), 2)
    return [" ".join(words[a:b]) for a, b in spans if b - a in (1, 2, 3, 4, len(words))]

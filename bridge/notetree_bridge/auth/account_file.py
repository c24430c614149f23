"""One of the Hub's JSON files that give each account a value, such as its role.

An entry that is not understood shuts out the accounts that it names, and nobody else.
"""

import json
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from notetree_bridge.errors import forbidden
from notetree_plugin.disk.file_filter import folded

Value = TypeVar("Value")
_EVERYONE = ("default", "default_role", "defaultrole", "everyone", "all")
# A text or number under such a key describes the file, even if it has an account's name in it.
_METADATA = re.compile(
    r"[_$#/].*|(version|comment|note|description|vault|created|updated|modified)s?_?(at|by|id)?"
)


class FileFormat(NamedTuple, Generic[Value]):
    name: str
    # The key that may stand around all the entries.
    wrapper: str | None
    # None for what is no value. A JSON object comes as a tuple of its pairs.
    parse: Callable[[object], Value | None]
    example: str


class _Entry(NamedTuple, Generic[Value]):
    number: int
    key: str
    value: Value | None
    written: object

    @property
    def is_unclear(self) -> bool:
        is_scalar = not isinstance(self.written, list | tuple)
        return self.value is None and not (is_scalar and _METADATA.fullmatch(folded(self.key)))

    def may_mean(self, account: str) -> bool:
        # In `"viewers": ["ann"]`, the account is not the key.
        texts = [self.key, *_texts(self.written)] if self.is_unclear else [self.key]
        return any(may_mean(text, account) for text in texts)


class AccountFile(Generic[Value]):
    """The file as it is now. One that cannot be read raises a 403 with the cause."""

    def __init__(self, folder: Path, file_format: FileFormat[Value]) -> None:
        self._format, path = file_format, folder / file_format.name
        self._entries: list[_Entry[Value]] = []
        self.exists = True
        try:
            # Pairs, since a dict would drop all but the last of a doubled key.
            self._add(json.loads(path.read_bytes(), object_pairs_hook=tuple), file_format.wrapper)
        except OSError as error:
            self.exists = not isinstance(error, FileNotFoundError) or path.is_symlink()
            if self.exists:
                raise self._unusable(f"cannot be read ({error.strerror})") from None
        except json.JSONDecodeError as error:
            raise self._unusable(f"is not valid JSON near line {error.lineno}") from None
        except (ValueError, RecursionError):
            raise self._unusable("is not JSON in UTF-8 or UTF-16") from None

    @property
    def faulty_entries(self) -> list[int]:
        """The numbers of those that have no value, or another one than their account's first."""
        first = {entry.key: entry.value for entry in reversed(self._entries)}
        return [e.number for e in self._entries if e.is_unclear or e.value != first[e.key]]

    @property
    def value_for_everyone(self) -> Value | None:
        return next((e.value for e in self._entries if folded(e.key) in ("*", *_EVERYONE)), None)

    def value(self, account: str) -> Value | None:
        """Of the entry with exactly that id, if there is one."""
        found = self._values([entry for entry in self._entries if entry.key == account])
        if any(value != found[0] for value in found):
            raise forbidden(f"{self._format.name} lists this account twice; keep one entry")
        return found[0] if found else None

    def limits(self, account: str) -> list[Value]:
        """Its own value, or else those that may be meant for it: only good for allowing less."""
        if (own := self.value(account)) is not None:
            return [own]
        return self._values([entry for entry in self._entries if entry.may_mean(account)])

    def _add(self, pairs: object, wrapper: str | None) -> None:
        if not isinstance(pairs, tuple):
            raise self._unusable(f"does not have the form {self._format.example}")
        for key, written in pairs:
            if folded(key.strip()) == wrapper:
                self._add(written, None)
            else:
                value = self._format.parse(written)
                self._entries.append(_Entry(len(self._entries) + 1, key.strip(), value, written))

    def _values(self, entries: list[_Entry[Value]]) -> list[Value]:
        for entry in entries:
            if entry.value is None:
                raise forbidden(
                    f"entry {entry.number} of {self._format.name} may mean this account, "
                    f"and is not like {self._format.example}"
                )
        return [entry.value for entry in entries if entry.value is not None]

    def _unusable(self, problem: str) -> Exception:
        return forbidden(f"{self._format.name} {problem}, and admits nobody")


def may_mean(text: str, account: str) -> bool:
    """For `github:ann`, these do: `Ann`, `@ann`, `ann, bob`, `github:*`, `*`, `everyone`."""
    names = (folded(account), folded(account.partition(":")[2] or account))
    parts = [part.strip() for part in re.split(r"[,;]", folded(text))]
    patterns = (folded(text), *parts, *(word for part in parts for word in part.split()))
    return any(part in _EVERYONE for part in parts) or any(
        pattern == name or fnmatchcase(name, pattern.removeprefix("@"))
        for pattern in patterns
        for name in names
    )


def _texts(written: object) -> Iterator[str]:
    """Every key, text and number in it, at any depth."""
    pending = [written]
    while pending:
        if isinstance(item := pending.pop(), list | tuple):
            pending += item
        else:
            yield str(item)

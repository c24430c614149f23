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
from notetree_plugin.file_filter import folded

Value = TypeVar("Value")
_EVERYONE = ("default", "default_role", "defaultrole", "everyone", "all")


class Form(NamedTuple, Generic[Value]):
    file: str
    # The key that may stand around all the entries.
    wrapper: str | None
    # None for what is no value. A JSON object comes as a tuple of its pairs.
    parse: Callable[[object], Value | None]
    example: str


class Listing(Generic[Value]):
    """The file as it is now. One that cannot be read raises a 403 with the cause."""

    def __init__(self, folder: Path, form: Form[Value]) -> None:
        self._form, path = form, folder / form.file
        self._entries: list[tuple[str, Value | None, object]] = []
        self.exists = True
        try:
            # Pairs, since a dict would drop all but the last of a doubled key.
            self._add(json.loads(path.read_bytes(), object_pairs_hook=tuple), form.wrapper)
        except OSError as error:
            self.exists = not isinstance(error, FileNotFoundError) or path.is_symlink()
            if self.exists:
                raise self._unusable(f"cannot be read ({error.strerror})") from None
        except json.JSONDecodeError as error:
            raise self._unusable(f"is not valid JSON near line {error.lineno}") from None
        except (ValueError, RecursionError):
            raise self._unusable("is not JSON in UTF-8 or UTF-16") from None

    @property
    def unclear_count(self) -> int:
        """How many entries have no value, or another one than their account's first."""
        first = {key: value for key, value, _ in reversed(self._entries)}
        return sum(value is None or value != first[key] for key, value, _ in self._entries)

    def value(self, account: str) -> Value | None:
        """Of the entry with exactly that id, if there is one."""
        found = self._understood([value for key, value, _ in self._entries if key == account])
        if any(value != found[0] for value in found):
            raise forbidden(f"{self._form.file} lists this account twice; keep one entry")
        return found[0] if found else None

    def values_near(self, account: str) -> list[Value]:
        """Of the entries that may mean an unlisted account. They are only good for allowing less.

        For `github:ann` these are `Ann`, `ann, bob`, `github:*`, `*` and the like.
        """
        found = []
        for key, value, written in self._entries:
            # In `"viewers": ["ann"]`, the account is not the key.
            texts = [key] if value is not None else [key, *_texts(written)]
            if any(_may_mean(text, account) for text in texts):
                found.append(value)
        return self._understood(found)

    def _add(self, entries: object, wrapper: str | None) -> None:
        if not isinstance(entries, tuple):
            raise self._unusable(f"does not have the form {self._form.example}")
        for key, written in entries:
            if folded(key.strip()) == wrapper:
                self._add(written, None)
            else:
                self._entries.append((key.strip(), self._form.parse(written), written))

    def _understood(self, values: list[Value | None]) -> list[Value]:
        if None in values:
            raise forbidden(
                f"{self._form.file} has an entry for this account that is not like "
                f"{self._form.example}"
            )
        return [value for value in values if value is not None]

    def _unusable(self, problem: str) -> Exception:
        return forbidden(f"{self._form.file} {problem}, and admits nobody")


def _texts(written: object) -> Iterator[str]:
    """Every key, text and number in it, at any depth."""
    pending = [written]
    while pending:
        if isinstance(item := pending.pop(), list | tuple):
            pending += item
        else:
            yield str(item)


def _may_mean(text: str, account: str) -> bool:
    names = (folded(account), folded(account.partition(":")[2] or account))
    patterns = (part.strip() for part in re.split(r"[,;]", folded(text)))
    return any(
        pattern in (*_EVERYONE, name) or fnmatchcase(name, pattern)
        for pattern in patterns
        for name in names
    )

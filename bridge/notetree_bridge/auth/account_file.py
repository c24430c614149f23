"""Read a JSON access file, such as `hub_roles.json`, which gives each account a value.

A file with any mistake is refused whole. No message quotes the file, as callers see the message.
"""

import json
import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from notetree_bridge.errors import forbidden
from notetree_plugin.disk.file_filter import folded
from notetree_plugin.settings.settings_file import KeyPath, did_you_mean, line_of

Value = TypeVar("Value")
# Matches a key that is no single account's id: a pattern, a list, or a word such as `everyone`.
NO_ID = re.compile(r".*[*?,;].*|default(_?role)?|everyone|all", re.DOTALL)
# A text or number under one of these keys, such as `version`, is metadata and not an account.
_METADATA = re.compile(
    r"[_$#/].*|(version|comment|note|description|vault|created|updated|modified)s?_?(at|by|id)?"
)


class FileFormat(NamedTuple, Generic[Value]):
    """The format of one JSON access file: its file name, and the type of each account's value.

    `example` is shown in error messages.
    """

    name: str
    value: TypeAdapter[Value]
    # Takes two values and returns the one, or the combination, that grants fewer rights.
    narrow: Callable[[Value, Value], Value]
    example: str
    # An optional top-level key that holds all the entries, as in `{"roles": {…}}`.
    wrapper: str | None = None


class AccountFile(Generic[Value]):
    """The current contents of a JSON access file, which maps account ids to rights such as a role.

    Constructing it reads the file, and raises a 403 with the cause if that is unreadable or
    invalid. A missing file has no entries, and `exists` is False.
    """

    def __init__(self, folder: Path, file_format: FileFormat[Value]) -> None:
        self._format, self._path = file_format, folder / file_format.name
        # By account id. A key that is only metadata, such as `version`, has the value None.
        self.entries: dict[str, Value | None] = {}
        self._places: dict[str, KeyPath] = {}
        self.exists = True
        try:
            # Pairs, since a dict would drop all but the last of a doubled key.
            pairs = json.loads(self._path.read_bytes(), object_pairs_hook=tuple)
            self._add(self._without_doubles(pairs, ()), ())
        except OSError as error:
            self.exists = not isinstance(error, FileNotFoundError) or self._path.is_symlink()
            if self.exists:
                raise self._unusable(f"cannot be read ({error.strerror})") from None
        except json.JSONDecodeError as error:
            raise self._unusable(f"is not valid JSON near line {error.lineno}") from None
        except (ValueError, RecursionError):
            raise self._unusable("is not JSON in UTF-8 or UTF-16") from None

    def value(self, account: str, unlisted: Value) -> Value:
        """Return the rights that the access file lists for `account`, or the default `unlisted`.

        For an unlisted account, an entry for `*` or for its id in another letter case can lower the
        default, but never raise it. If an entry that looks like a misspelling of the id would lower
        it further, raise a 403.
        """
        if (entry := self.entries.get(account)) is not None:
            return entry
        for key, value in self.entries.items():
            if value is not None and folded(key) in ("*", folded(account)):
                unlisted = self._format.narrow(unlisted, value)
        for key, value in self.entries.items():
            is_harmless = value is not None and self._format.narrow(unlisted, value) == unlisted
            if not is_harmless and resembles(key, account):
                problem = f"did you mean '{account}'? If not, give that account an entry of its own"
                raise self.refusal(key, problem)
        return unlisted

    def refusal(self, key: str, problem: str) -> Exception:
        """Return a 403 error that reports `problem` at the line of the account `key`."""
        return self._refusal(self._places[key], problem)

    def _add(self, entries: object, within: KeyPath) -> None:
        """Validate the accounts in an access file's JSON object `entries`, and store their rights.

        `within` is the path of keys that leads to the object. A wrapper key such as `roles` is
        looked into, and a key that only holds metadata gets None. Raise a 403 at the first mistake.
        """
        form = f"the file must be like {self._format.example}"
        if not isinstance(entries, dict):
            raise self._refusal(within, form)
        for written, given in entries.items():
            key, place = written.strip(), (*within, written)
            if not within and folded(key) == self._format.wrapper:
                self._add(given, place)
                continue
            if key in self.entries:
                raise self._refusal(place, "this account is listed twice; keep one entry")
            if folded(key) != "*" and NO_ID.fullmatch(folded(key)):
                problem = "a key is one account's id; did you mean '*', for all that are unlisted?"
                raise self._refusal(place, problem)
            self._places[key] = place
            try:
                self.entries[key] = self._format.value.validate_python(given)
            except ValidationError as error:
                if isinstance(given, list | dict) or not _METADATA.fullmatch(folded(key)):
                    inner = [step for step in error.errors()[0]["loc"] if step != "[key]"]
                    word = given if isinstance(given, str) else str((key, *inner)[-1])
                    advice = did_you_mean(word, re.findall(r"[a-z_]{5,}", self._format.example))
                    raise self._refusal((*place, *inner), form + advice) from None
                self.entries[key] = None

    def _without_doubles(self, value: Any, place: KeyPath) -> Any:
        """Return the JSON `value` with its objects, which were parsed as tuples of pairs, as dicts.

        Raise a 403 if an object repeats a key. `place` is the path of keys to `value`, for that
        message.
        """
        if not isinstance(value, tuple):
            return value
        members: dict[str, Any] = {}
        for key, member in value:
            if key in members:
                raise self._refusal((*place, key), "this key stands twice; keep one entry")
            members[key] = self._without_doubles(member, (*place, key))
        return members

    def _refusal(self, place: KeyPath, problem: str) -> Exception:
        """Return a 403 error that reports `problem`, with the access file's name and a line.

        `place` is the path of keys to the faulty JSON value, whose line number is given.
        """
        return forbidden(f"{self._format.name}, line {line_of(self._path, place)}: {problem}")

    def _unusable(self, problem: str) -> Exception:
        """Return a 403 error that says that the whole file cannot be used because of `problem`."""
        return forbidden(f"{self._format.name} {problem}, and admits nobody")


def resembles(key: str, account: str) -> bool:
    """Return whether `key`, from an access file, may be a mistyped form of the id `account`.

    It may if `key`, or a word of it, matches the id with or without its provider. Case and a
    leading `@` are ignored, and wildcards are expanded. So `@ann` and `ann bob` both resemble
    `github:ann`.
    """
    names = (folded(account), folded(account.partition(":")[2] or account))
    words = (folded(key), *folded(key).split())
    return any(n == word or fnmatchcase(n, word.removeprefix("@")) for word in words for n in names)

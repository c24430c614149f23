"""Decide which notes fit a filter `KEY:VALUE` on a frontmatter field.

A note and a filter each give some keys, and the note fits if they share one:

    owner: "[[People/Ann|Annie]]"    fits  owner:ann, owner:[[Ann]], owner:People/Ann, owner:Annie
    due: 2031-04-30T09:00            fits  due:2031-04-30, due:2031-04, due:2031
    price: 4.50                      fits  price:4.5
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from hashlib import blake2b
from urllib.parse import unquote

from notetree.markdown.model import Note
from notetree.records.rules import SET_FIELDS, set_members
from notetree.records.values import NULL, Scalar, Value, as_wikilink

_LINK = re.compile(
    r"\[\[(?P<page>[^\[\]|#]*+)[^\[\]|]*+(?:\|(?P<alias>[^\[\]]*+))?\]\]"
    r"|\[(?P<label>[^\[\]]*+)\]\(<?(?P<address>[^()<>#]*+)[^()]*+\)"
)
_DAY = re.compile(r"(\d{4})-(\d\d?)-(\d\d?)(?![^Tt ])")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?", re.ASCII)
_JOINER = re.compile(r"[-_](?<=\w.)(?=\w)")
# A longer key is kept as its digest, so that a long description costs the index no more.
_LONGEST_KEY = 40


def field_keys(note: Note) -> set[str]:
    """Return the keys by which a note's fields are found."""
    keys: set[str] = set()
    for field in note.frontmatter.fields:
        for name, scalar in _scalars(field.key, field.value):
            keys.update(_key(name, form) for form in _forms(scalar))
    return keys


def filter_keys(wanted: str) -> set[str]:
    """Return the keys that fit `KEY:VALUE`. Either may hold a colon, as in `og:url:https://a`."""
    return {
        _key(wanted[: colon.start()], form)
        for colon in re.finditer(":", wanted)
        for form in _wanted_forms(wanted[colon.end() :].strip())
    }


def _scalars(name: str, value: Value) -> Iterator[tuple[str, Scalar]]:
    """Yield each value at any depth, with its name. In `a: {b: 1}` that is `a.b`."""
    if link := as_wikilink(value):
        yield name, Scalar("str", link)
    elif isinstance(value, Scalar):
        yield name, value
        if name.lower() in SET_FIELDS and "," in value.text:
            yield from ((name, Scalar("str", one)) for one in set_members(value) or ())
    elif isinstance(value, dict):
        for key, member in value.items():
            yield from _scalars(f"{name}.{key}", member)
    else:
        for member in value or [NULL]:
            yield from _scalars(name, member)


def _forms(value: Scalar) -> Iterator[str]:
    """Yield the ways in which a filter may spell a value."""
    yield value.text
    if value.type in ("int", "float"):
        yield from _as_number(value.text)
    names = [value.text]
    for link in _LINK.finditer(value.text):
        path = _path_of(link)
        name = path.rpartition("/")[2]
        names.append(name)
        # Only a link that names no folder may mean the note in any folder.
        forms = (path, name, link["alias"] or link["label"], f"[[{path}]]")
        yield from filter(None, forms)
    for day in filter(None, map(_DAY.match, names)):
        month = f"{day[1]}-{day[2]:0>2}"
        yield from (day[1], month, f"{month}-{day[3]:0>2}")


def _wanted_forms(text: str) -> Iterator[str]:
    yield text
    yield from _as_number(text)
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = text[1:-1]
        yield text
    link = _LINK.fullmatch(text)
    if link and (path := _path_of(link)):
        yield from (path, f"[[{path.rpartition('/')[2]}]]")


def _path_of(link: re.Match[str]) -> str:
    path = link["page"] or unquote(link["address"] or "")
    return path.strip().removeprefix("./").removesuffix(".md")


def _as_number(text: str) -> Iterator[str]:
    """Yield one spelling for all equal numbers. Text such as `"1.10"` is never given it."""
    if _NUMBER.fullmatch(text):
        with suppress(ValueError):
            yield "\0{}/{}".format(*Decimal(text).as_integer_ratio())


def _key(name: str, value: str) -> str:
    name = _folded(name)
    key = f"{name}:{_folded(value.strip().removeprefix('#') if name == 'tags' else value)}"
    if len(key) > _LONGEST_KEY or not key.isprintable():
        return blake2b(key.encode(errors="replace"), digest_size=10).hexdigest()
    return key


def _folded(text: str) -> str:
    """Make `In Progress`, `in-progress` and `in_progress` equal. `A-`, `A` and `-5` stay apart."""
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return _JOINER.sub(" ", " ".join(words))

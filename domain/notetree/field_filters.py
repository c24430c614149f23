"""Decide which notes match a filter `KEY:VALUE` on a frontmatter field.

A note and a filter are each turned into a set of index keys, and match if they share a key:

    owner: "[[People/Ann|Annie]]"   matches  owner:ann, owner:[[Ann]], owner:People/Ann, owner:Annie
    due: 2031-04-30T09:00           matches  due:2031-04-30, due:2031-04, due:2031
    price: 4.50                     matches  price:4.5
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
# A longer key is replaced by its hash, so that a long description takes no more room in the index.
_LONGEST_KEY = 40


def field_keys(note: Note) -> set[str]:
    """Return the index keys under which a `KEY:VALUE` filter finds `note` by its frontmatter.

    Each value gives a key for every spelling that should match: a date also gives its month and
    year.
    """
    keys: set[str] = set()
    for field in note.frontmatter.fields:
        for name, scalar in _scalars(field.key, field.value):
            keys.update(_key(name, form) for form in _forms(scalar))
    return keys


def filter_keys(wanted: str) -> set[str]:
    """Return the search index's keys that satisfy `wanted`, a frontmatter filter `KEY:VALUE`.

    Both halves may contain a colon, as in `og:url:https://a`, so there are keys for a split at each
    colon.
    """
    return {
        _key(wanted[: colon.start()], form)
        for colon in re.finditer(":", wanted)
        for form in _wanted_forms(wanted[colon.end() :].strip())
    }


def _scalars(name: str, value: Value) -> Iterator[tuple[str, Scalar]]:
    """Yield each scalar in the value of the field `name`, at any depth, with its dotted name.

    `a: {b: 1}` gives `a.b` and 1. A list gives each member, or null if it is empty. In a field such
    as `tags`, `x, y` also gives `x` and `y`.
    """
    if link := as_wikilink(value):
        yield name, Scalar("str", link)
    elif isinstance(value, Scalar):
        yield name, value
        if name.lower() in SET_FIELDS and "," in value.text:
            yield from ((name, Scalar("str", item)) for item in set_members(value) or ())
    elif isinstance(value, dict):
        for key, member in value.items():
            yield from _scalars(f"{name}.{key}", member)
    else:
        for member in value or [NULL]:
            yield from _scalars(name, member)


def _forms(value: Scalar) -> Iterator[str]:
    """Yield each spelling by which a filter can match the frontmatter value `value`.

    These are its text, a canonical form of a number, and the path, name and label of each link in
    it. A date such as 2024-03-05 also gives `2024`, `2024-03` and `2024-03-05`.
    """
    yield value.text
    if value.type in ("int", "float"):
        yield from _as_number(value.text)
    names = [value.text]
    for link in _LINK.finditer(value.text):
        path = _path_of(link)
        name = path.rpartition("/")[2]
        names.append(name)
        # The form in brackets keeps the folder. So `[[A/Ann]]` in a filter matches a bare `[[Ann]]`
        # in a note, but not `[[B/Ann]]`.
        forms = (path, name, link["alias"] or link["label"], f"[[{path}]]")
        yield from filter(None, forms)
    for day in filter(None, map(_DAY.match, names)):
        month = f"{day[1]}-{day[2]:0>2}"
        yield from (day[1], month, f"{month}-{day[3]:0>2}")


def _wanted_forms(text: str) -> Iterator[str]:
    """Yield the spellings to look up for `text`, the value in a `KEY:VALUE` frontmatter filter.

    These are the text itself, a canonical form of a number, the text without its quotes, and for a
    link its path and `[[name]]`.
    """
    yield text
    yield from _as_number(text)
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = text[1:-1]
        yield text
    link = _LINK.fullmatch(text)
    if link and (path := _path_of(link)):
        yield from (path, f"[[{path.rpartition('/')[2]}]]")


def _path_of(link: re.Match[str]) -> str:
    """Return the path that a matched wikilink or Markdown link names, without `./` and `.md`."""
    path = link["page"] or unquote(link["address"] or "")
    return path.strip().removeprefix("./").removesuffix(".md")


def _as_number(text: str) -> Iterator[str]:
    """Yield a canonical spelling of `text` if it is a number, so that `4.50` equals `4.5`.

    That is a NUL and a reduced fraction, here `9/2`. Thanks to the NUL, no string value, such as
    `"1.10"`, can be equal to it.
    """
    if _NUMBER.fullmatch(text):
        with suppress(ValueError):
            yield "\0{}/{}".format(*Decimal(text).as_integer_ratio())


def _key(name: str, value: str) -> str:
    """Return the search index's key for a frontmatter field: `name:value`, normalised.

    Letter case is folded, for example, and a tag loses its `#`. If the key is long or unprintable,
    return its hash instead.
    """
    name = _folded(name)
    key = f"{name}:{_folded(value.strip().removeprefix('#') if name == 'tags' else value)}"
    if len(key) > _LONGEST_KEY or not key.isprintable():
        return blake2b(key.encode(errors="replace"), digest_size=10).hexdigest()
    return key


def _folded(text: str) -> str:
    """Return `text` normalised so that `In Progress`, `in-progress` and `in_progress` are equal.

    Only a `-` or `_` inside a word becomes a space, so `A-` differs from `A`, and `-5` from `5`.
    """
    words = unicodedata.normalize("NFKC", text).casefold().split()
    return _JOINER.sub(" ", " ".join(words))

"""Find the keys of entries: what tells an item, a row, a paragraph or a section from its siblings.

- [mulch](mulch.md) is a loose cover      a link         ## D-2 · Buy a kiln      an id
- `--force` skips the question            a code span    ## [1.4.0] - 2031-03-09  a version
- **Hotel:** Harbour View                 a label        | mulch | a cover |      a first cell
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from notetree.markdown.conventions import DATE, MONTH_AND_DAY


class Key(NamedTuple):
    """A candidate for a key. `telling_keys` says which candidates do tell siblings apart."""

    kind: str
    value: str


Keys = tuple[Key, ...]

_ID = r"(?:[A-Z][A-Za-z]*+[-_])*[A-Z]++[-_]?\d+(?:\.\d+)*[a-z]?|[A-Za-z]+-\d+|#\d+"
_PUNCTUATION = r"(?:[^\w\[`#!\n]|_)*+"
_REFERENCE = re.compile(
    rf"{_PUNCTUATION}(?:!?\[\[(?P<page>[^\]|\n]+?)(?:\\?\|[^\]\n]*)?\]\]"
    r"|(?:!\[[^\[\]]*|\[(?P<shown>[^\[\]]*))\]\((?P<target>[^()]+)\)|(?P<address>\w++://\S+)"
    rf"|\[?(?P<date>(?:{DATE}|{MONTH_AND_DAY})(?:[ T]\d\d?:\d\d)?|\d\d?:\d\d)\]?"
    rf"|[\[`]?(?P<id>{_ID})(?![\w/-]|\.\w)[\]`]?|`(?P<code>[^`\n]+)`"
    r"|\[?[vV]?(?P<version>\d+(?:\.\d+)+[\w+-]*+))"
)
_LABEL = re.compile(
    r"[^\w*\n]*+(?:(?:\*\*|__)(?P<bold>[^*\n]{1,80}?)[:：]?(?:\*\*|__)"
    r"|[*_]?(?P<plain>\w(?:[^:：\n.!?]|\.\S){0,40}?)[*_]?(?:::?[*_]?(?:\s|\Z)|：|\s[-–—=]+\s))"
)
# As in "Decision 7", "Version 1.4" and "3. Soil". A year is no such number.
_NUMBERED = re.compile(
    rf"{_PUNCTUATION}(?:[^\W\d]+ \[?[#vV]?|[vV])?(?:{_ID}|(?!\d{{4}}\b)\d+(?:\.\d+)*[a-z]?)\b"
)
# What a row's other cells give, if they are no link or id.
_NO_KEY = ""
# Where this share of the labels, say, repeat, labels are scopes or prompts and no keys.
_COMMON = 0.25


def opening_keys(text: str) -> Keys:
    """Return the candidates that a line opens with. `text` has no bullet or checkbox.

    After a date comes what tells that day's entries apart. An id may follow any other key.
    """
    keys: list[Key] = []
    day, position = "", 0
    while found := _REFERENCE.match(text, position):
        is_first = all(key.kind == "date" for key in keys)
        if found["id"]:
            keys.append(Key("id", found["id"].upper()))
        elif not is_first:
            break
        elif found["date"]:
            keys.append(Key("date", day := day + found["date"]))
        else:
            keys += [Key(kind, day + value) for kind, value in _references(found)]
        position = found.end()
    if all(key.kind == "date" for key in keys) and (label := _LABEL.match(text, position)):
        name = label["bold"] or label["plain"]
        keys.append(Key("label", day + _folded(name)))
        if (numbered := _NUMBERED.match(name)) and not day:
            keys.append(Key("number", _folded(numbered[0])))
    return tuple(dict.fromkeys(keys))


def heading_keys(text: str) -> Keys:
    """Return the candidates of a heading. A number is one there, as a list's is not."""
    keys = opening_keys(text)
    if all(key.kind in ("label", "number") for key in keys) and (numbered := _NUMBERED.match(text)):
        return (Key("number", _folded(numbered[0])),)
    # `### Fixed:` is no label of a value, but an ordinary heading.
    is_bare_label = _LABEL.fullmatch(text.rstrip()) is not None
    return () if is_bare_label else keys


def row_keys(cells: Sequence[str]) -> Keys:
    """Return the candidates of a row: its first cell, and each other that is a link or an id."""
    first, *others = (cell.strip() for cell in cells)
    keys = [Key("first cell", _folded(first))]
    keys += [key for key in opening_keys(first) if key.kind in ("link", "id", "date")]
    for column, cell in enumerate(others):
        found = _REFERENCE.fullmatch(cell.strip("*_"))
        name = found and (
            found["page"] or found["target"] or found["address"] or found["id"] or found["code"]
        )
        keys.append(Key(f"column {column}", f"{column} {name}" if name else _NO_KEY))
    return tuple(keys)


def telling_keys(siblings: Iterable[Keys]) -> set[str]:
    """Return the values that tell their entries from all the siblings, in one version of a note.

    - fix: a crash       The label `fix` repeats, so it is no key. And as labels often repeat
    - fix: a typo        in this list, `docs` is none either.
    - docs: a new page
    """
    entries = [keys for keys in siblings if keys]
    holders = Counter(value for keys in entries for value in {key.value for key in keys})
    candidates = [key for keys in entries for key in keys]
    totals = Counter(key.kind for key in candidates)
    in_kind = Counter(candidates)
    repeats = Counter(key.kind for key in candidates if in_kind[key] > 1)
    common = {
        kind
        for kind, count in repeats.items()
        if count >= _COMMON * totals[kind] or kind.startswith("column")
    }
    common.add("date")
    return {
        key.value for key in candidates if key.kind not in common and holders[key.value] == 1
    } - {_NO_KEY}


def open_differently(one: Keys, other: Keys) -> bool:
    """Say whether two entries open with different links, code, ids, versions or dates."""
    for kind in ("link", "code", "id", "version", "date"):
        first, second = ({key.value for key in keys if key.kind == kind} for keys in (one, other))
        if first and second and first.isdisjoint(second):
            return True
    return False


def _references(found: re.Match[str]) -> Iterator[Key]:
    """Yield the keys of a link, a code span or a version. A link has its text and its target."""
    for group in ("page", "shown"):
        if found[group]:
            yield Key("link", _folded(found[group]))
    for group, kind in (("target", "link"), ("address", "link"), ("code", "code")):
        if found[group]:
            yield Key(kind, found[group])
    if found["version"]:
        yield Key("version", found["version"])


def _folded(name: str) -> str:
    return " ".join(name.strip("*_` ").casefold().split())

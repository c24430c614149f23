"""Find keys: the leading text that identifies an item, row, paragraph or section among siblings.

Examples are:

    a link         - [mulch](mulch.md) is a loose cover
    a code span    - `--force` skips the question
    a label        - **Hotel:** Harbour View
    an id          ## D-2 · Buy a kiln
    a version      ## [1.4.0] - 2031-03-09
    a first cell   | mulch | a cover |
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from notetree.markdown.conventions import DATE, MONTH_AND_DAY


class Key(NamedTuple):
    """Text that may identify a list item, row or section, such as its leading link, id or label."""

    kind: str
    value: str

    @property
    def is_note_wide(self) -> bool:
        """Return whether this text that identifies an item must be unique in its whole note.

        That is so only for an id such as `D-12` or `ADR-3`. Ids like `#12`, `007` and `Q3` may
        repeat.
        """
        return self.kind == "id" and not re.fullmatch(_MAY_REPEAT, self.value)


Keys = tuple[Key, ...]

# `D-2`, `ADR-0007`, `REQ1.2a`, `bug-12`, `#12`, `007`
_ID = r"(?:[A-Z][A-Za-z]*+[-_])*[A-Z]++[-_]?\d+(?:\.\d+)*[a-z]?|[^\W\d_]++-\d+|#\d+|0\d\d+(?! \d\d)"
# Ids that may recur in other parts of a note, such as `#12`, `007` and `Q3`.
_MAY_REPEAT = r"[#0].*|[A-Z]\d\d?"
# As in `[[D-2 Buy a kiln]]` and `[0002-kiln](0002-kiln.md)`.
_NUMBER_IN_LINK = r"(?:(?:[A-Za-z]+-)++\d+|[A-Z]{3,}+\d+|0\d\d+)\b(?![.#]\w)"
_PUNCTUATION = r"(?:[^\w\[`#!\n]|_)*+"
# After any punctuation, one of: `[[page]]`, `[shown](target)`, a URL, a date or time, an id, a code
# span, or a version such as `v1.4.0`.
_REFERENCE = re.compile(
    rf"{_PUNCTUATION}(?:!?\[\[(?P<page>[^\]|\n]+?)(?:\\?\|[^\]\n]*)?\]\]"
    r"|(?:!\[[^\[\]]*|\[(?P<shown>[^\[\]]*))\]\((?P<target>[^()]+)\)|(?P<address>\w++://\S+)"
    rf"|\[?(?P<date>(?:{DATE}|{MONTH_AND_DAY})(?:[ T]\d\d?:\d\d)?|\d\d?:\d\d)\]?"
    rf"|[\[`]?(?P<id>{_ID})(?![\w/-]|\.\w)[\]`]?|`(?P<code>[^`\n]+)`"
    r"|\[?[vV]?(?P<version>\d+(?:\.\d+)+[\w+-]*+))"
)
# Captures `Hotel` at the start of `**Hotel** x`, `Hotel: x`, `Hotel:: x` or `Hotel - x`.
_LABEL = re.compile(
    r"[^\w*\n]*+(?:(?:\*\*|__)(?P<bold>[^*\n]{1,80}?)[:：]?(?:\*\*|__)"
    r"|[*_]?(?P<plain>\w(?:[^:：\n.!?]|\.\S){0,60}?)[*_]?(?:::?[*_]?(?:\s|\Z)|：|\s[-–—=]+\s))"
)
# As in "Decision 7", "Version 1.4" and "3. Soil". A year does not count.
_NUMBERED = re.compile(
    rf"{_PUNCTUATION}(?:[^\W\d]+ \[?[#vV]?|[vV])?(?:{_ID}|(?!\d{{4}}\b)\d+(?:\.\d+)*[a-z]?)\b"
)
# No more than this many dates, links and ids are read at the start of a line.
_MAX_REFERENCES = 5


def opening_keys(text: str) -> Keys:
    """Return the dates, links, ids and labels that start a list item, and so could identify it.

    `text` is the item's line without its bullet or checkbox. Each `Key` is a kind, such as "link",
    and a text. Any dates come first, then at most one link, code span, version or label, and after
    that only ids. A link or label that follows a date is prefixed with that date, since it only
    distinguishes the entries of one day.
    """
    keys: list[Key] = []
    day, position = "", 0
    while len(keys) < _MAX_REFERENCES and (found := _REFERENCE.match(text, position)):
        is_first = all(key.kind == "date" for key in keys)
        if found["id"]:
            keys.append(Key("id", found["id"].upper()))
        elif not is_first:
            break
        elif date := found["date"] or _date_in(found["page"]):
            keys.append(Key("date", day := day + date))
        else:
            keys += [
                Key(kind, value if kind == "id" else day + value)
                for kind, value in _references(found)
            ]
        position = found.end()
    if all(key.kind == "date" for key in keys) and (label := _LABEL.match(text, position)):
        name = label["bold"] or label["plain"]
        keys.append(Key("label", day + _folded(name)))
        if (numbered := _NUMBERED.match(name)) and not day:
            keys.append(Key("number", _folded(numbered[0])))
    return tuple(dict.fromkeys(keys))


def heading_keys(text: str) -> Keys:
    """Return the ids, dates, links, label or number that start a heading and could identify it.

    Each is a `Key`: a kind and a text. Unlike a list item's number, a heading's counts, so `3.
    Soil` gives `Key("number", "3")`. A label with nothing after it, as in `Fixed:`, gives no key.
    """
    keys = opening_keys(text)
    if all(key.kind in ("label", "number") for key in keys) and (numbered := _NUMBERED.match(text)):
        return (Key("number", _folded(numbered[0])),)
    # `### Fixed:` labels no value. It is an ordinary heading, with no key.
    is_bare_label = _LABEL.fullmatch(text.rstrip()) is not None
    return () if is_bare_label else keys


def row_keys(cells: Sequence[str]) -> Keys:
    """Return the keys of a table row: texts by which it can be recognised in another version.

    They come from its first cell, and from any other cell that is just a link, an id or a code
    span.
    """
    first, *others = (cell.strip() for cell in cells)
    # A first column of dates is a key only if no date in it repeats.
    keys = [
        Key("column of dates" if _date_in(first.strip("[]*")) else "first cell", _folded(first))
    ]
    keys += [key for key in opening_keys(first) if key.kind in ("link", "id", "date")]
    for column, cell in enumerate(others):
        found = _REFERENCE.fullmatch(cell.strip("*_"))
        if not found:
            continue
        names = found.group("page", "target", "address", "id", "code")
        if name := next(filter(None, names), None):
            keys.append(Key(f"column {column}", f"{column} {name}"))
    return tuple(keys)


def unique_keys(siblings: Iterable[Keys]) -> set[str]:
    """Return the texts that identify exactly one of `siblings`, such as the items of a list.

    Each sibling is given as its keys: texts that might identify it, such as its leading link or id.
    Leading dates are never returned, nor are the cells of a table column in which some value
    repeats.
    """
    entries = list(siblings)
    holders = Counter(value for keys in entries for value in {key.value for key in keys})
    candidates = {key for keys in entries for key in keys}
    repeating = {key.kind for key in candidates if holders[key.value] > 1}
    no_keys = {"date", *(kind for kind in repeating if kind.startswith("column"))}
    unique = {
        key.value for key in candidates if key.kind not in no_keys and holders[key.value] == 1
    }
    return unique - {""}


def open_differently(one: Keys, other: Keys) -> bool:
    """Return whether two items, rows or headings start with different links, ids or the like.

    `one` and `other` are the identifying texts at the start of each. They are compared kind by
    kind: links, code spans, ids, versions and dates. The answer is True if both have some of one
    kind, but none of that kind in common.
    """
    for kind in ("link", "code", "id", "version", "date"):
        first, second = ({key.value for key in keys if key.kind == kind} for keys in (one, other))
        if first and second and first.isdisjoint(second):
            return True
    return False


def _references(found: re.Match[str]) -> Iterator[Key]:
    """Yield the keys (texts that identify an item or row) in the regex match `found`.

    The match is a link, a code span or a version number. A link gives its text and its target. If
    its text starts with a serial number such as `D-2`, that is a key too, of the kind "number".
    """
    for group in ("page", "shown"):
        if found[group]:
            yield Key("link", _folded(found[group]))
            is_path = group == "page" and "/" in found[group]
            if not is_path and (number := re.match(_NUMBER_IN_LINK, found[group])):
                yield Key("number", _folded(number[0]))
    for group, kind in (("target", "link"), ("address", "link"), ("code", "code")):
        if found[group]:
            yield Key(kind, found[group])
    if found["version"]:
        yield Key("version", found["version"])


def _date_in(name: str | None) -> str | None:
    """Return `name` if all of it is a date, and otherwise None."""
    return name if name and re.fullmatch(DATE, name) else None


def _folded(name: str) -> str:
    """Return `name` casefolded, without surrounding emphasis or backticks, and single-spaced."""
    return " ".join(name.strip("*_` ").casefold().split())

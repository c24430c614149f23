"""SQL queries of the search index: notes that match filters, and sections that contain words."""

import json
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from difflib import get_close_matches
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, model_validator

from notetree.field_filters import filter_keys
from notetree.search import FACET_NAMES, facet_key, index_spelling, symbol_spellings
from notetree.text.words import nfc
from notetree_bridge.errors import Text, bad_request
from notetree_bridge.search.index import AMONG, VaultIndex
from notetree_bridge.search.keys import SECTION_BITS

# A search returns at most this many sections, over all its pages.
MOST_HITS = 1000
# If every term is in more sections than this, not all matches are ranked. Ranking costs time for
# each match, and so common a word says little about any.
MOST_RANKED = 100_000
_DATE_ORDERS = {"date": "DESC", "date-asc": "ASC"}
_FEW, _SHORTEST_PREFIX = 50, 3
# A day, a month or a year: `2031-04-30`, `2031-04` or `2031`.
_DAY = r"\d{4}(-(0[1-9]|1[0-2])(-(0[1-9]|[12]\d|3[01]))?)?"
# The column of each sort order, and whether it is descending. Ties are broken by path.
_ORDERS = {"date": ("date", True), "date-asc": ("date", False), "changed": ("changed", True)}
# Knowtation's web page sends these as filters. Each is a frontmatter field.
_HUB_FIELDS = ("network", "wallet_address", "payment_status")
_MOST_FIELDS, _LONGEST_FIELD, _LONGEST_QUOTE = 32, 1000, 60


def _as_list(given: object) -> object:
    """Wrap a single string in a list, and turn an empty value into an empty list."""
    return [given] if isinstance(given, str) else given or []


class FacetFilters(BaseModel):
    """Filters on notes, such as folder, tag and date. A note must match all that are given.

    In a tag, project or the like, case and most punctuation are ignored.
    """

    folder: Text | None = Field(default=None, description="With its subfolders.")
    tag: Text | None = None
    project: Text | None = None
    entity: Text | None = None
    category: Text | None = None
    topic: Text | None = None
    term: Text | None = None
    since: Text | None = Field(default=None, description="As 2031-04-30, for date or updated.")
    until: Text | None = None
    field: Annotated[list[Text], BeforeValidator(_as_list)] = Field(
        default=[], description="Frontmatter KEY:VALUE, as status:accepted."
    )


class NoteFilters(FacetFilters):
    """The filters that the HTTP API accepts for listing notes.

    They are those that the MCP tools have, plus some for compatibility with the Knowtation app.
    """

    chain: Text | None = None
    episode: Text | None = None
    content_scope: Literal["", "notes", "all", "approval_logs"] | None = None
    network: Text | None = None
    wallet_address: Text | None = None
    payment_status: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Raise a 400 if the request has an unknown key, and suggest the nearest known one.

        If an unknown filter were ignored, every note would seem to match it.
        """
        known = ["vault_id", *cls.model_fields]
        for field in cls.model_fields.values():
            if isinstance(field.validation_alias, AliasChoices):
                known += map(str, field.validation_alias.choices)
        for name, value in given.items():
            if name not in known:
                name, example = name[:_LONGEST_QUOTE], "VALUE"
                if isinstance(value, str | int | float):
                    example = str(value)[:_LONGEST_QUOTE]
                near = get_close_matches(name.lower(), known, 1, 0.8)
                raise bad_request(
                    f"{name} is no filter. {''.join(f'Did you mean {key}? ' for key in near)}"
                    f"To filter by a frontmatter field, write field={name}:{example}"
                )
        return given


class FoundNote(NamedTuple):
    """One result of a query of the index: a note in a list, or one of its sections in a search."""

    path: str
    # The checksum of the bytes that were indexed. An approval log has none.
    checksum: int | None
    # In a list, the cursor for the page that starts after this note.
    cursor: str = ""
    # In a search, the position of the section in its note.
    position: int = 0


class Hits(NamedTuple):
    """The sections that a search found, in order, with the kind of `match`, such as `phrase`."""

    match: str
    best: list[FoundNote]
    # Whether `best` has every match.
    is_all: bool = True
    # Whether every match was ranked.
    is_ranked: bool = True


def count_notes(
    index: VaultIndex, selection: NoteFilters, after: tuple[str, str] = ("", "")
) -> int:
    """Return how many notes match the filters in `selection`.

    `after` is a sort order and a cursor. If the cursor is given, only the notes after it count.
    """
    where, values = _conditions(selection, *after)
    return int(index.rows(f"SELECT count(*) FROM files WHERE {where}", *values)[0][0])


def find_notes(
    index: VaultIndex, selection: NoteFilters, order: str, cursor: str, offset: int, limit: int
) -> list[FoundNote]:
    """Return up to `limit` notes that match `selection`, sorted by `order`.

    The list starts after `cursor`, and then skips `offset` notes.
    """
    where, values = _conditions(selection, order, cursor)
    column, descends = _ORDERS.get(order, ("path", False))
    rows = index.rows(
        f"SELECT path, checksum, {column} FROM files WHERE {where} "
        f"ORDER BY {column} {'DESC' if descends else ''}, path LIMIT ? OFFSET ?",
        *values,
        limit,
        offset,
    )
    return [FoundNote(path, checksum, _cursor(order, key, path)) for path, checksum, key in rows]


def find_folders(index: VaultIndex) -> set[str]:
    """Return every folder that has an indexed file at any depth.

    The files that the server writes to record approved proposals do not count.
    """
    parents = index.rows(
        "SELECT DISTINCT rtrim(path, replace(path, '/', '')) FROM files WHERE kind != 'log'"
    )
    parts = (parent.split("/")[:-1] for (parent,) in parents)
    return {"/".join(some[:end]) for some in parts for end in range(1, len(some) + 1)}


def facet_values(index: VaultIndex, facet: str) -> list[str]:
    """Return all values that notes have for one `facet`, such as `tag`, the most used first."""
    query = "SELECT key FROM keys WHERE kind = ? GROUP BY key ORDER BY count(*) DESC, key"
    return [key for (key,) in index.rows(query, facet)]


def find_sections(
    index: VaultIndex, match: str, terms: list[str], selection: NoteFilters, order: str
) -> Hits:
    """Search for the sections that have all of `terms`, or any of them if `match` is `any_term`.

    Only notes that pass `selection` are searched, and the number of hits is capped. Sections with
    all terms in their headings come first, except for `any_term`. If there are few hits, the terms
    are also tried as prefixes. If `order` is by date, the hits are sorted by date instead.
    """
    found: dict[int, tuple[str, int, str]] = {}
    is_any, is_dated = match == "any_term", order in _DATE_ORDERS
    is_ranked = is_dated or not all(_is_too_common(index, term) for term in terms)
    # Each pass says whether it looks only in headings, and whether it takes the terms as prefixes.
    passes = [(False, False), (False, True)]
    if not is_any:
        passes.insert(0, (True, False))
    for in_heading, as_prefixes in passes:
        needs_more = len(found) < _FEW if as_prefixes else (len(found) <= MOST_HITS or is_dated)
        if terms and needs_more:
            words = (" OR " if is_any else " AND ").join(
                _phrase(term, as_prefixes) for term in terms
            )
            words = f"{{heading context}}: ({words})" if in_heading else words
            rows = _best(index, words, selection, order, ranks_all=is_ranked or in_heading)
            found |= {number: rest for number, *rest in rows if number not in found}
    ranked = [*found.items()]
    if is_dated:
        ranked.sort(key=lambda item: item[1][2], reverse=order == "date")
    mask, is_all = (1 << SECTION_BITS) - 1, len(found) <= MOST_HITS
    best = [FoundNote(path, checksum, position=n & mask) for n, (path, checksum, _) in ranked]
    return Hits(match, best[:MOST_HITS], is_all, is_ranked or is_all)


def _best(
    index: VaultIndex, words: str, selection: NoteFilters, order: str, *, ranks_all: bool
) -> list[Any]:
    """Return (rowid, path, checksum, date) for the sections that match the FTS5 query `words`.

    Only notes that pass `selection` count, and a match only in a section's parent headings does
    not. The rows are sorted by score. If there are too many matches, the ones kept are:
    - with `ranks_all`, the best scored, or the first by date if `order` is by date;
    - otherwise the first in the index, which is quicker.
    """
    fits, values = "", list[object]()
    if any(selection.model_dump(include={*NoteFilters.model_fields}).values()):
        where, values = _conditions(selection)
        fits = f"rowid >> {SECTION_BITS} IN (SELECT id FROM files WHERE {where}) AND"
    by_date = f"(SELECT date FROM files WHERE id = words.rowid >> {SECTION_BITS})"
    first = f"{by_date} {_DATE_ORDERS[order]}, score" if order in _DATE_ORDERS else "score"
    # The second score is zero if the terms are only in parent headings, which is no hit.
    return index.rows(
        "SELECT number, path, checksum, date FROM "
        "(SELECT rowid AS number, bm25(words, 5, 1, 2) AS score FROM words "
        f"WHERE {fits} words MATCH ? AND bm25(words, 1, 1, 0) < 0 "
        f"ORDER BY {first if ranks_all else 'rowid'} LIMIT {MOST_HITS + 1}) "
        f"JOIN files ON id = number >> {SECTION_BITS} ORDER BY score, path, number",
        *values,
        words,
    )


def _is_too_common(index: VaultIndex, term: str) -> bool:
    """Return whether `term` occurs in too many sections for all of them to be ranked."""
    query = "SELECT 1 FROM words WHERE words MATCH ? LIMIT 1 OFFSET ?"
    return bool(index.rows(query, _phrase(term, as_prefix=False), MOST_RANKED))


def _phrase(term: str, as_prefix: bool) -> str:
    """Return the SQLite FTS5 query for one search term, which may have several words.

    If `as_prefix` is set or the term ends in `*`, its last word also matches longer words, provided
    that the prefix has at least three characters.
    """
    words = index_spelling(term).replace('"', " ")
    # `in C` must not find `in C++`, and `vitamin a` must not find every word that starts with a.
    if term.endswith("*"):
        stem = term.rstrip("*")
    elif as_prefix:
        stem = term.split()[-1]
    else:
        stem = ""
    phrase = f'"{words}"*' if len(stem) >= _SHORTEST_PREFIX else f'"{words}"'
    return "({})".format(" AND ".join([phrase, *(f'"{word}"' for word in symbol_spellings(term))]))


def _conditions(
    selection: NoteFilters, order: str = "", cursor: str = ""
) -> tuple[str, list[object]]:
    """Return the SQL condition, and its parameters, for the notes that pass `selection`.

    With a paging `cursor`, only the notes after it in the sort `order` match. Raise a 400 for a
    malformed filter.
    """
    notes, logs = "kind = 'note' AND state = 'read'", "kind = 'log'"
    scopes = {"all": f"({notes} OR {logs})", "approval_logs": logs}
    found: list[tuple[str, list[object]]] = [(scopes.get(selection.content_scope or "", notes), [])]
    if folder := nfc(selection.folder or "").replace("\\", "/").removeprefix("./").strip("/"):
        found.append(("path > ? AND path < ?", [f"{folder}/", f"{folder}0"]))
    for facet in FACET_NAMES:
        if value := getattr(selection, facet):
            has_key = "id IN (SELECT file FROM keys WHERE keys.kind = ? AND key = ?)"
            found.append((has_key, [facet, facet_key(value)]))
    for keys in _field_keys(selection):
        has_key = f"id IN (SELECT file FROM keys WHERE keys.kind = 'field' AND key IN {AMONG})"
        found.append((has_key, [json.dumps([*keys])]))
    for day, sign in ((selection.since, ">="), (selection.until, "<=")):
        if day:
            if not re.fullmatch(_DAY, day := day.strip()[:10]):
                raise bad_request("since and until take a day, such as 2031-04-30")
            found.append((f"date != '' AND substr(date, 1, ?) {sign} ?", [len(day), day]))
    if cursor:
        column, descends = _ORDERS.get(order, ("path", False))
        key, path = _place(order, cursor)
        after = f"({column} {'<' if descends else '>'} ? OR {column} = ? AND path > ?)"
        found.append((after, [key, key, path]))
    parameters = [parameter for _, some in found for parameter in some]
    return " AND ".join(text for text, _ in found), parameters


def _field_keys(selection: NoteFilters) -> list[set[str]]:
    """Convert a search's frontmatter filters, such as `status:done`, to terms to look up.

    Each filter gives one set of terms, and a note passes it if the search index lists the note
    under any of them. Raise a 400 if a filter is not `KEY:VALUE`, or the filters are too many or
    too long.
    """
    named = [f"{name}:{value}" for name in _HUB_FIELDS if (value := getattr(selection, name))]
    filters = [*filter(None, selection.field), *named]
    if len(filters) > _MOST_FIELDS or any(len(text) > _LONGEST_FIELD for text in filters):
        raise bad_request(f"give at most {_MOST_FIELDS} fields, of {_LONGEST_FIELD:,} characters")
    if not all(":" in text.strip()[1:] for text in filters):
        raise bad_request("field takes KEY:VALUE, such as status:accepted")
    return [*map(filter_keys, filters)]


def _cursor(order: str, key: object, path: str) -> str:
    """Return the paging cursor for the notes that come after one note in the sort `order`.

    It encodes that note's sort `key` and `path` rather than an offset, so notes that are added or
    removed do not shift the next page.
    """
    return urlsafe_b64encode(json.dumps([order, key, path]).encode()).decode().rstrip("=")


def _place(order: str, cursor: str) -> tuple[str | float, str]:
    """Decode a paging cursor to its sort key and path. Raise a 400 if it is not for `order`."""
    try:
        match json.loads(urlsafe_b64decode(cursor + "==")):
            case [made_for, str() | float() as key, str(path)] if made_for == order:
                f"{key}{path}".encode()  # Raises for a lone surrogate, which SQLite refuses.
                return key, path
    except (ValueError, RecursionError):
        pass
    raise bad_request("that is no next_cursor of this list")

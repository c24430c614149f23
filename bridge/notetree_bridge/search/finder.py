"""Build the API's replies that find notes: lists, folders, facets, search and project context."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Annotated, Literal, TypeVar

from pydantic import AliasChoices, Field

from notetree.contracts import metadata_facets
from notetree.contracts.source import note_state, served_id
from notetree.editing.note import section_ids
from notetree.errors import InputError, UnavailableError
from notetree.markdown.address import Addresses
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import parse_note
from notetree.records import javascript
from notetree.records.rules import EDITED_AT, set_members
from notetree.records.values import NULL
from notetree.search import (
    FACET_NAMES,
    facet_key,
    field_text,
    is_question,
    significant_terms,
    snippet,
    terms_of,
)
from notetree.text.encoding import decode_note
from notetree.text.lines import to_json
from notetree_bridge.errors import ApiError, Text, bad_request
from notetree_bridge.search import queries
from notetree_bridge.search.history import Citer, Report, VaultHistory
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.keys import checksum_of
from notetree_bridge.search.queries import FoundNote, Hits, NoteFilters

T = TypeVar("T")
NumberCursor = Annotated[
    str, Field(pattern=r"^[0-9]{0,9}$", description="The last reply's next_cursor.")
]
DEFAULT_BUDGET, LEAST_BUDGET, MOST_BUDGET = 30_000, 2_000, 1_000_000
_PAGE, _MOST_LISTED, _MOST_VALUES, _MOST_TERMS, _ATTEMPTS = 20, 100, 1000, 32, 3
# A page of whole notes ends once it has this many characters.
_MOST_TEXT = 16_000_000
_NOT_RANKED = "These words are too common to rank by, so the best may be missing. Add another."
_NOTICES = {
    "all_terms": "No section has that phrase. These have all of its words.",
    "any_term": "No section has all of the terms, or only by chance. These have some of them.",
}


class ListQuery(NoteFilters):
    """The filters, order and paging of a request to list notes."""

    limit: int = Field(default=0, ge=0, le=_MOST_LISTED, description="0 means 20.")
    offset: int = Field(default=0, ge=0, le=10**9)
    cursor: Text = Field(default="", description="The last reply's next_cursor.")
    order: Text = Field(default="date", description="date, date-asc, changed or path.")
    fields: Literal["path", "path+metadata", "full"] = "path+metadata"
    count_only: bool = False


class SearchQuery(NoteFilters):
    """The words to search for, with filters, order and paging."""

    query: str = Field(min_length=1, max_length=1000)
    match: Literal["phrase", "all_terms", "any_term"] | None = Field(
        default=None, description="If nothing is found, the next is tried, unless it is phrase."
    )
    limit: int | None = Field(default=None, ge=0, description="Or 20. At most 100 are given.")
    cursor: NumberCursor | None = None
    order: Text | None = Field(default=None, description="date or date-asc. Or the best first.")
    fields: Literal["path", "path+snippet", "full"] | None = None
    snippet_chars: int = Field(
        default=300, ge=0, le=10_000, validation_alias=AliasChoices("snippetChars", "snippet_chars")
    )
    mode: Text | None = Field(default=None, description="Search is by keywords in every mode.")
    vault_id: Text | None = Field(default=None, description="Only the vault that is asked.")
    count_only: bool = Field(
        default=False, validation_alias=AliasChoices("count_only", "countOnly")
    )


class ContextQuery(NoteFilters):
    """The filters and the budget in bytes of a request for the text of the newest notes."""

    budget: int = Field(default=DEFAULT_BUDGET, ge=LEAST_BUDGET, le=MOST_BUDGET)
    cursor: Text = ""


class ParsedNote:
    """A parsed note, with its sections in order and the names by which the API identifies each."""

    def __init__(self, note: Note) -> None:
        self.note, self.sections = note, [*note.walk()]

    def place(self, section: Section) -> Report:
        """Return the `heading_path`, `heading` and `section_id` that name `section` in a reply."""
        return {
            "heading_path": list(section.heading_path),
            "heading": self._addresses.of(section).removeprefix(self.note.path)[1:],
            "section_id": self._ids.get(section),
        }

    @cached_property
    def _addresses(self) -> Addresses:
        """The `note#heading` address of each section of the note."""
        return Addresses(self.note)

    @cached_property
    def _ids(self) -> dict[Section, str]:
        """The id by which the HTTP API names each section of the note: its `section_id`."""
        return section_ids(self.note)


def page_of(items: Sequence[T], cursor: str | None, limit: int) -> tuple[Sequence[T], Report]:
    """Return up to `limit` of `items` from the offset `cursor`, and the reply's paging keys.

    Those keys are `total`, `next_cursor` and `omitted`.
    """
    start = int(cursor or 0)
    rest = max(len(items) - start - limit, 0)
    return items[start : start + limit], {
        "total": len(items),
        "next_cursor": str(start + limit) if rest else None,
        "omitted": {"later": rest} if rest else {},
    }


class Finder:
    """Builds the API's replies for listing and searching the notes of one vault.

    The index only selects the notes. Their text is read from the disk.
    """

    def __init__(self, index: VaultIndex, history: VaultHistory) -> None:
        self._index, self._history = index, history

    def notes(self, wanted: ListQuery) -> Report:
        """Return the reply of `GET /notes`: a page of the matching notes, or only their count."""
        index, order, limit = self._index, wanted.order, wanted.limit or _PAGE
        if wanted.count_only:
            with index.complete(needs_links=False):
                return {"total": queries.count_notes(index, wanted), "omitted": self._omitted()}
        page, notes = self._find_and_open(
            lambda: queries.find_notes(index, wanted, order, wanted.cursor, wanted.offset, limit)
        )
        with self._history.citing() as cite:
            rows = [
                _row(opened.note, wanted.fields) | {"citation": cite(opened.note, opened.note.root)}
                for opened in filter(None, (notes[found.path] for found in page))
            ]
        later = page and queries.count_notes(index, wanted, (order, page[-1].cursor))
        return {
            "notes": rows,
            "total": queries.count_notes(index, wanted),
            "next_cursor": page[-1].cursor if later else None,
            "omitted": self._omitted(later=later or 0),
        }

    def folders(self, below: str, cursor: str, limit: int) -> Report:
        """Return a page of all the vault's folders, or of the direct subfolders of `below`.

        The full list starts with the inbox folder, if the server may show it, since a proposal
        without a path goes there. Knowtation, the notes server whose API this one copies, does the
        same.
        """
        self._index.catch_up()
        found = queries.find_folders(self._index)
        if below:
            names = sorted(name for name in found if name.rpartition("/")[0] == below.strip("/"))
        else:
            inbox = self._index.inbox()
            names = [*filter(self._index.vault.scope.holds, [inbox]), *sorted(found - {inbox})]
        page, rest = page_of(names, cursor, limit)
        return {"folders": page} | rest

    def facets(self) -> Report:
        """Return the values that notes can be filtered by, such as tags, projects and folders.

        Long lists are cut short, and the key `omitted` says by how many values.
        """
        plurals = {"entity": "entities", "category": "categories"}
        with self._index.complete(needs_links=False):
            values = {
                plurals.get(facet, f"{facet}s"): queries.facet_values(self._index, facet)
                for facet in FACET_NAMES
            } | {"folders": sorted(queries.find_folders(self._index))}
        omitted = {name: len(some) - _MOST_VALUES for name, some in values.items()}
        shown = {name: some[:_MOST_VALUES] for name, some in values.items()}
        return shown | {"omitted": {name: count for name, count in omitted.items() if count > 0}}

    def search(self, wanted: SearchQuery) -> Report:
        """Return the reply of `POST /search`: a page of matching sections, or only their count."""
        attempts = _attempts(wanted)
        reply: Report = {"query": wanted.query.strip(), "mode": "keyword"}

        def find() -> Sequence[FoundNote]:
            """Run the search, and return the requested page of hits, or none if only counting.

            The total, the paging keys and any notices are added to the enclosing `reply`.
            """
            hits = self._hits(wanted, attempts)
            page, rest = page_of(hits.best, wanted.cursor, min(wanted.limit or _PAGE, _MOST_LISTED))
            notices = [_NOTICES[hits.match]] if hits.match != next(iter(attempts)) else []
            notices += [] if hits.is_ranked else [_NOT_RANKED]
            reply.update(
                rest, total_is_exact=hits.is_all, match=hits.match, notice=" ".join(notices)
            )
            return () if wanted.count_only else page

        page, notes = self._find_and_open(find)
        if not reply["notice"]:
            del reply["notice"]
        reply["omitted"] = self._omitted(**reply["omitted"])
        if wanted.count_only:
            return reply | {
                "count": reply["total"],
                "next_cursor": None,
                "omitted": self._omitted(),
            }
        with self._history.citing() as cite:
            results = [
                _hit(note, found.position, attempts[reply["match"]], wanted, cite)
                for found in page
                if (note := notes[found.path])
            ]
        return {"results": results} | reply

    def context(self, wanted: ContextQuery, remember: Callable[[str, str, str], None]) -> Report:
        """Return the reply of `GET /context`: the newest matching notes, within a byte budget.

        The list stops before a note that does not fit. If that is the very first note, it is
        truncated instead. `remember` is called with the path, the content hash and the text of each
        note that is returned.
        """
        index = self._index
        page, notes = self._find_and_open(
            lambda: queries.find_notes(index, wanted, "changed", wanted.cursor, 0, _MOST_LISTED)
        )
        total, left = (
            queries.count_notes(index, wanted, ("changed", c)) for c in ("", wanted.cursor)
        )
        items, omitted = list[Report](), self._omitted()

        def reply(last: FoundNote | None, *more: Report) -> Report:
            """Build the JSON reply of `GET /context` from the notes gathered so far, plus `more`.

            If matching notes remain, the reply has their number and a cursor that continues after
            the note `last`.
            """
            later = left - len(items) - len(more)
            return {
                "notes": [*items, *more],
                "total": total,
                "budget": wanted.budget,
                "next_cursor": last.cursor if last and later > 0 else None,
                "omitted": omitted | ({"later": later} if later > 0 else {}),
            }

        last = None
        with self._history.citing() as cite:
            for found in page:
                if not (opened := notes[found.path]):
                    continue
                note = opened.note
                item = _row(note, "path+metadata") | {"citation": cite(note, note.root)}
                item |= {"state_id": (state := served_id(note.text))}
                item |= {"text": note.root.text, "truncated": False}
                if (excess := _size(reply(found, item)) - wanted.budget) > 0:
                    if items:
                        break
                    item = _cut(item, excess)
                items.append(item)
                remember(note.path, state, note.text)
                last = found
        if _size(whole := reply(last)) > wanted.budget:
            raise bad_request("the budget is too small for the name of the first note")
        return whole

    def _hits(self, wanted: SearchQuery, attempts: dict[str, list[str]]) -> Hits:
        """Search the index for `wanted` in each way in `attempts`, and return the first hits found.

        `attempts` maps a kind of match, such as "all_terms", to its search terms. There is one
        exception: for a query worded as a question, a few "all_terms" hits may be chance. If they
        lack the note that ranks best for "any_term", the "any_term" hits are returned instead.
        """

        def find(match: str, order: str = wanted.order or "") -> Hits:
            """Return the index's sections for one kind of `match`, such as a phrase, in `order`."""
            return queries.find_sections(self._index, match, attempts[match], wanted, order)

        hits = next(
            (result for result in map(find, attempts) if result.best),
            Hits(next(iter(attempts)), []),
        )
        # A long section may have `how`, `do`, `I` and `my` by chance, and be on another subject.
        is_doubtful = 0 < len(hits.best) < _PAGE and is_question(wanted.query)
        if is_doubtful and hits.match == "all_terms" and "any_term" in attempts:
            best = {result.path for result in find("any_term", "").best[:1]}
            if best - {result.path for result in hits.best}:
                return find("any_term")
        return hits

    def _find_and_open(
        self, find: Callable[[], Sequence[FoundNote]]
    ) -> tuple[Sequence[FoundNote], dict[str, ParsedNote | None]]:
        """Run the index query `find`, and return its results and their parsed notes by path.

        If a note on disk differs from what was indexed, it is indexed again and the query is
        repeated. Raise a 503 if notes keep changing. A note that cannot be read is None. The
        results may be cut short once their notes exceed a size limit.
        """
        for _ in range(_ATTEMPTS):
            with self._index.complete(needs_links=False):
                page = find()
            files: dict[str, bytes | None] = {}
            for number, found in enumerate(page):
                if sum(len(data or b"") for data in files.values()) > _MOST_TEXT and found.cursor:
                    page = page[:number]
                    break
                files[found.path] = files.get(found.path) or self._read(found.path)
            changed = {
                path
                for path, checksum, *_ in page
                if checksum is not None
                and ((data := files[path]) is None or checksum_of(data) != checksum)
            }
            if not changed:
                return page, {path: _parsed(data, path) for path, data in files.items()}
            self._index.reread(changed)
        raise ApiError(503, "UNAVAILABLE", "the notes that were found keep changing; try again")

    def _read(self, path: str) -> bytes | None:
        """Return the bytes of the note at `path`, or None if it is missing or cannot be read."""
        with suppress(InputError, UnavailableError):
            return self._index.vault.read_for_writing(path)[1]
        return None

    def _omitted(self, later: int = 0) -> Report:
        """Return how many notes a search reply leaves out, as in `{"later": 12, "unreadable": 1}`.

        `later` is the number of results on later pages, and "unreadable" counts all unreadable
        files in the index, matching or not. A count of zero is left out.
        """
        counts = {"later": later, "unreadable": self._index.count("unreadable")}
        return {why: count for why, count in counts.items() if count}


def _attempts(wanted: SearchQuery) -> dict[str, list[str]]:
    """Return the kinds of match to try for a search, strictest first, each with its search terms.

    The kinds are `phrase`, `all_terms` and `any_term`. If `wanted` asks for `phrase` or `any_term`,
    only that is tried, and asking for `all_terms` skips `phrase`. A one-word query gets one kind.
    """
    query, match = wanted.query, wanted.match
    phrase, terms = terms_of(query, as_phrase=True), terms_of(query, as_phrase=False)
    if match == "phrase":
        return {match: phrase}
    keywords = significant_terms(query)[:_MOST_TERMS]
    if match == "any_term":
        return {match: keywords}
    attempts = {match: terms} if match else {"phrase": phrase}
    if match and len(terms) > _MOST_TERMS:
        # Too many terms. An empty attempt finds nothing, so the reply reports falling back to
        # `any_term`.
        attempts[match] = []
    if 1 < len(terms) <= _MOST_TERMS:
        attempts["all_terms"] = terms
    return attempts | ({"any_term": keywords} if len(terms) > 1 or len(keywords) > 1 else {})


def _parsed(data: bytes | None, path: str) -> ParsedNote | None:
    """Parse a note's bytes, or return None if `data` is None or is no valid note."""
    with suppress(InputError):
        return None if data is None else ParsedNote(parse_note(decode_note(data), path))
    return None


def _row(note: Note, fields: str) -> Report:
    """Return the JSON entry of `note` for an API reply that lists notes.

    It always has the path, and nothing else if `fields` is "path". With "full" it has the
    frontmatter and body, and otherwise metadata such as the title, tags and date.
    """
    if fields == "path":
        return {"path": note.path}
    if fields == "full":
        return {"path": note.path, **note_state(note.text)._asdict()}
    facets = metadata_facets(note.path, note.frontmatter.text).facets
    values = (note.frontmatter.values.get(key, NULL) for key in ("title", "kind", EDITED_AT))
    title, kind, edited = (
        None if value == NULL else javascript.to_string(value) for value in values
    )
    return {
        "path": note.path,
        "title": title,
        "project": next(iter(_values_with_symbols(note, "project")), facets.project),
        "tags": _values_with_symbols(note, "tags") or facets.tags,
        "date": facets.date,
        "kind": kind,
        EDITED_AT: edited,
    }


def _values_with_symbols(note: Note, key: str) -> list[str]:
    """Return the normalised values of the frontmatter field `key`, if any has an unusual character.

    Return [] if all consist of `a-z`, digits, `/` and `-`. Knowtation, the notes server whose API
    this one copies, drops other characters: it turns the tag `C++` into `c`, by which the note
    could not be found.
    """
    keys = [*map(facet_key, set_members(note.frontmatter.values.get(key, NULL)) or ())]
    return keys if re.search("[^a-z0-9/-]", "".join(keys)) else []


def _hit(
    opened: ParsedNote, position: int, terms: list[str], wanted: SearchQuery, cite: Citer
) -> Report:
    """Return the JSON search result for the section at index `position` in the note `opened`.

    It has the section's location, the note's project and tags, and a citation made by `cite`.
    Unless `wanted.fields` is "path", it has a snippet around the search `terms`. With "full", it
    also has the whole note.
    """
    note, section = opened.note, opened.sections[position]
    row = _row(note, "path+metadata")
    hit = {"path": note.path, "score": 1, "project": row["project"], "tags": row["tags"]}
    hit |= opened.place(section) | {"citation": cite(note, section)}
    if wanted.fields != "path":
        # The fields were indexed with the first section that has any text.
        is_top = not any(above.level or above.body.strip() for above in opened.sections[:position])
        text = f"{section.body}\n{field_text(note) if is_top else ''}".strip() or section.text
        hit["snippet"] = snippet(text, terms, wanted.snippet_chars or 300)
    return hit | _row(note, "full") if wanted.fields == "full" else hit


def _size(value: object) -> int:
    """Return the length of `value` as JSON, in bytes."""
    return len(to_json(value).encode())


def _cut(item: Report, excess: int) -> Report:
    """Return a note's JSON `item` with its "text" cut by at least `excess` bytes.

    The result is marked "truncated". If the text is too short for that, it is emptied, and all
    other details but the path are dropped.
    """
    text, room = item["text"], _size(item["text"]) - excess
    if room < _size(""):
        return {"path": item["path"], "text": "", "truncated": True}
    while (size := _size(text)) > room:
        text = text[: len(text) * room // size]
    return item | {"text": text, "truncated": True}

"""Put a whole note at the end of another: its text as one section, its fields among the other's."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count, dropwhile
from typing import NamedTuple

from notetree.editing.page_properties import LIST_KEYS, joined_properties, page_properties
from notetree.editing.sections import NoteLines, SourceLine, join_lines, moved_section, spaced
from notetree.errors import InputError
from notetree.markdown.dialects import heading_key
from notetree.markdown.links import page_name
from notetree.markdown.parse import parse_note
from notetree.merge.frontmatter import merge_frontmatter
from notetree.records.frontmatter import Frontmatter, comments_of, own_lines, split_frontmatter
from notetree.records.rules import PROVENANCE_KEYS, Rules, instant, is_unfilled
from notetree.records.values import Scalar, Value, texts
from notetree.text.lines import split_lines, with_lf
from notetree.threeway import Conflict, Sides

# These give a note's address on a site. In the other note they would change that one's address.
_ADDRESS_KEYS = ("id", "slug", "permalink", "url")
# These fields describe one note's text, so different values in the two notes are no conflict.
_DESCRIBING_KEYS = (
    "uid",
    "date",
    "description",
    "desc",
    "summary",
    "source",
    "sidebar_label",
    "sidebar_position",
    "nav_order",
    "weight",
)
# The fields by which editors, site builders and their plugins say who may see a note, and when.
_VISIBILITY_KEY = re.compile(
    r"(?i)(?:\w+[-_])?(?:publish|public|share|draft|private|hidden|unlisted|visibility|password)"
    r"|(?:publish|pub|expiry|unpublish)[-_]?date|_?build|headless"
)
# Any other key with such a word, as `isPublic` or `shared`, counts only as a switch that is on.
_PUBLISHING_WORD = re.compile("(?i)publi[cs]|share")
# Tools that read YAML 1.1 take `yes` and `on` for `true`.
_ON = ("true", "yes", "on")
_SWITCH = (*_ON, "false", "no", "off")
# Hugo also reads fields from a JSON object at the top of a page.
_JSON_FIELDS = re.compile(r'\{\s*"[^"\n]+"\s*:')


class _Fields(NamedTuple):
    """The frontmatter of a note that is merged away, sorted by where each part goes."""

    # These join the other note's fields.
    shared: Frontmatter
    # This becomes the heading above the note's text.
    title: str
    # These lines are kept in a code block below that heading.
    own: str


def joined_notes(
    source: NoteLines, target: NoteLines, rules: Rules, now: float
) -> tuple[list[SourceLine], int]:
    """Return `target` with all of `source` in it, and the line of the heading above that text.

    The line is 0 if `source` has nothing but fields that join those of `target`.
    `now`, in seconds since 1970, tells whether a post is due.
    """
    _require_readable_fields(source, target)
    fields = _sorted_fields(source.scan.frontmatter, target.scan.frontmatter.values)
    if title := page_properties(source).get("title"):
        fields = fields._replace(title=title.value)
    head = _joined_head(source, fields.shared, target, rules, _audience_keys(source, target, now))
    joined, heading, size = target.lines, 0, _head_size(target)
    if body := _as_one_section(source, fields, target):
        whole = NoteLines(parse_note(join_lines(body), source.note.path), source.dialect)
        joined = moved_section(whole, whole.note.sections[0], target)[1]
        heading = next(n for n, line in enumerate(joined) if line.path == source.note.path)
        # These lines are numbered as in `whole`. Give them back their numbers in `source`.
        joined[heading:] = [
            body[line.number - 1]._replace(text=line.text) if line.number else line
            for line in joined[heading:]
        ]
    # A blank line keeps new properties apart from the page's first block.
    has_new_properties = page_properties(source).keys() - {"title"} and not page_properties(target)
    if has_new_properties and joined[size:]:
        head.append(SourceLine(target.newline))
    lines = spaced([head, joined[size:]], target.newline, is_tight=True)
    return lines, heading + 1 + len(head) - size if body else 0


def _require_readable_fields(source: NoteLines, target: NoteLines) -> None:
    """Refuse notes whose fields we cannot read, or that keep them in two different forms."""
    for note in (source, target):
        if key := next((k for k in note.scan.frontmatter.values if k.endswith("-plugin")), None):
            raise InputError(f"{note.note.path} is laid out by a plugin ('{key}'); merge by hand")
        if _JSON_FIELDS.match(note.scan.body) and not note.scan.frontmatter.text:
            raise InputError(f"{note.note.path} has its fields in JSON; merge by hand")
    added, own = map(_form_of_fields, (source, target))
    if added and own and added != own:
        raise InputError(
            f"{source.note.path} has {added} and {target.note.path} has {own}; "
            "give both the same form first"
        )


def _form_of_fields(note: NoteLines) -> str:
    """Return the form of a note's fields for a message, or an empty text if it has none."""
    frontmatter = note.scan.frontmatter
    if frontmatter.source.strip():
        return "TOML frontmatter" if frontmatter.is_toml else "YAML frontmatter"
    return "page properties" if page_properties(note) else ""


def _audience_keys(source: NoteLines, target: NoteLines, now: float) -> list[str]:
    """Return the keys by which a merge would publish or hide the text of either note."""
    added, own = _values(source), _values(target)
    keys = [key for key in added | own if _audience(key, added) != _audience(key, own)]
    # Any other switch that is on only in the source would come to hold for the target's text.
    keys += [key for key, text in added.items() if text == "true" and own.get(key) != "true"]
    # A site shows no page before its date.
    if source.dialect.other_site and added.get("date") != own.get("date"):
        keys += ["date" for one in (added, own) if (instant(one.get("date", "")) or 0) > now]
    return keys


def _values(note: NoteLines) -> dict[str, str]:
    """Return each field and page property as text. A switch such as `True` is lowercased."""
    fields = note.scan.frontmatter.values.items()
    found = {key: " ".join(texts(value)) for key, value in fields}
    found |= {key: one.value for key, one in page_properties(note).items()}
    return {key: text.lower() if text.lower() in _SWITCH else text for key, text in found.items()}


def _audience(key: str, values: Mapping[str, str]) -> str:
    """Return the value of `key` if it bears on who sees the note, and else an empty text."""
    text = values.get(key, "")
    if text in _ON and _PUBLISHING_WORD.search(key):
        return text
    # `published` counts only as a switch, since a clipped article keeps its date there.
    bears = _VISIBILITY_KEY.fullmatch(key) or (key == "published" and text in _SWITCH)
    # `draft: false` means the same as no `draft` field.
    return text if bears and (key, text) != ("draft", "false") else ""


def _clash(source: NoteLines, target: NoteLines, keys: Iterable[str | None]) -> InputError:
    what = ", ".join(f"'{key}'" for key in dict.fromkeys(keys) if key) or "their frontmatter"
    return InputError(
        f"{source.note.path} and {target.note.path} differ in {what}; "
        "make that alike in both, or remove it from both"
    )


def _head_size(note: NoteLines) -> int:
    """Count a note's lines up to the end of its frontmatter and its page properties."""
    numbers = (one.line.number for one in page_properties(note).values())
    return max(numbers, default=len(split_lines(note.scan.frontmatter.text)))


def _sorted_fields(frontmatter: Frontmatter, others: Mapping[str, Value]) -> _Fields:
    """Divide a merged note's fields by where each goes. `others` are the target's fields.

    An approval's stamps are dropped, as they tell of an edit to a file that is then gone.
    """
    shared, title, kept = frontmatter.lead, "", ""
    for field in frontmatter.fields:
        key, value, (own, comments) = field.key, field.value, own_lines(field.text)
        is_own = key in _ADDRESS_KEYS or (key in _DESCRIBING_KEYS and key in others)
        # A field with a link is not put into the code block, where the link would stop working.
        is_own &= others.get(key) != value and not (is_unfilled(value) or re.search(r"\][](]", own))
        if frontmatter.error:
            shared += own
        elif key == "title" and isinstance(value, Scalar):
            title = " ".join(value.text.split())
            alone = _read(frontmatter.opening + own + frontmatter.closing)
            shared += "".join(f"{comment}\n" for comment in comments_of(alone))
        elif is_own:
            kept += own
        elif key not in PROVENANCE_KEYS:
            shared += own
        shared += comments
    return _Fields(_read(frontmatter.opening + shared + frontmatter.closing), title, kept)


def _read(text: str) -> Frontmatter:
    """Return the frontmatter in `text`, with each of its lines ending in LF."""
    return split_frontmatter(with_lf(text) + "\n", toml=True)[0]


def _as_one_section(source: NoteLines, fields: _Fields, target: NoteLines) -> list[SourceLine]:
    """Return a note's body under one heading that `target` lacks, so that links can name it.

    That is its own top heading if it will do. Otherwise its title or its name is put above it.
    """
    filled = (n for n in source.numbers[_head_size(source) :] if source.lines[n - 1].text.strip())
    start, tops = next(filled, source.numbers.stop), source.note.sections
    numbers, taken = range(start, source.numbers.stop), {*map(heading_key, _headings(target))}
    if not (numbers or fields.title or fields.own):
        return []
    name = fields.title or page_name(source.note.path)
    # Text above the note's own title, such as tags or imports, goes below it.
    is_title = len(tops) == 1 and (
        tops[0].heading == name or (source.starts[tops[0]] == start and not fields.title)
    )
    if is_title and heading_key(_headings(source)[0]) not in {"", *taken}:
        line = source.starts[tops[0]]
        end = line + len(split_lines(tops[0].heading_source))
        top = source.picked(range(line, end), {}, {})
        above, below = (
            source.picked(n, {}, {}) for n in (range(start, line), range(end, numbers.stop))
        )
        if not (above or fields.own):
            return top + below
        rest = [above, [*dropwhile(lambda one: not one.text.strip(), below)]]
    else:
        names = chain([name], (f"{name} ({number})" for number in count(2)))
        heading = next(one for one in names if heading_key(one) not in taken)
        shift = any(one.level == 1 for one in tops)
        levels = {one: one.level + shift for one in source.note.walk() if one.level}
        top, rest = (
            [SourceLine(f"# {heading}{source.newline}")],
            [source.picked(numbers, levels, {})],
        )
    language = "toml" if source.scan.frontmatter.is_toml else "yaml"
    block = [f"```{language}", *with_lf(fields.own).split("\n")[:-1], "```"] if fields.own else []
    return spaced(
        [top, [SourceLine(text + source.newline) for text in block], *rest], source.newline
    )


def _headings(note: NoteLines) -> list[str]:
    return [anchor.name for anchor in note.scan.anchors if anchor.level]


def _joined_head(
    source: NoteLines, fields: Frontmatter, target: NoteLines, rules: Rules, clashing: list[str]
) -> list[SourceLine]:
    """Return the target's frontmatter with `fields` in it, and the properties of both pages.

    Raise one error for all keys that cannot be joined, with those already known to be `clashing`.
    """
    added, own = page_properties(source), page_properties(target)
    added.pop("title", None)
    in_both = (key for key in added if key in own and key not in LIST_KEYS)
    keys = [*clashing, *(key for key in in_both if added[key].value != own[key].value)]
    frontmatter = target.lines[: _head_size(target) - len(own)]
    if fields.source.strip():
        frontmatter = [*_joined_fields(source, fields, target, rules, keys)]
    if keys:
        raise _clash(source, target, keys)
    properties = [*joined_properties(added, own, target.newline)]
    return spaced([frontmatter, properties], target.newline, is_tight=True)


def _joined_fields(
    source: NoteLines, fields: Frontmatter, target: NoteLines, rules: Rules, clashing: list[str]
) -> Iterator[SourceLine]:
    """Yield the lines of frontmatter that has both `fields` and those of `target`."""
    own, paths = _read(target.scan.frontmatter.text), f"{source.note.path} and {target.note.path}"
    if error := fields.error or own.error:
        raise InputError(f"the fields of {paths} cannot be joined, as {error}")
    pieces = merge_frontmatter(Sides(_read(""), own, fields), rules).pieces
    if keys := [one.field for one in pieces if isinstance(one, Conflict)]:
        raise _clash(source, target, [*clashing, *keys])
    origins = {
        line.text.rstrip("\r\n"): line
        for note in (source, target)
        for line in note.lines[: _head_size(note)]
    }
    for text in "".join(one for one in pieces if isinstance(one, str)).split("\n")[:-1]:
        yield origins.get(text, SourceLine("", target.note.path))._replace(
            text=text + target.newline
        )

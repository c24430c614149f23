"""Join two notes: append one's text to the other as a section, and combine their frontmatter."""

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

# These fields set a note's URL on a site. In the target note they would change that note's URL.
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
    """The frontmatter of a note that is appended to another, split into three parts.

    `shared` is merged into the other note's frontmatter. `title` becomes the heading of the
    appended text, and `own`, the fields that describe only this note, goes in a code block below
    it.
    """

    shared: Frontmatter
    title: str
    own: str


def joined_notes(
    source: NoteLines, target: NoteLines, rules: Rules, now: float
) -> tuple[list[SourceLine], int]:
    """Append all of `source` to `target` as one section, and merge their frontmatter.

    Return the resulting lines, and the line number of the added heading, or 0 if `source` had only
    fields. Raise InputError if fields conflict or the join could publish or hide text. `now`, in
    seconds since 1970, is used to detect posts that are dated in the future.
    """
    _require_joinable_fields(source, target)
    fields = _split_fields(source.scan.frontmatter, target.scan.frontmatter.values)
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


def _require_joinable_fields(source: NoteLines, target: NoteLines) -> None:
    """Raise InputError if the metadata of the two notes cannot be combined.

    That is so if either has JSON frontmatter or a key such as `kanban-plugin`, or if they use
    different forms, such as YAML and TOML.
    """
    for note in (source, target):
        if key := next((k for k in note.scan.frontmatter.values if k.endswith("-plugin")), None):
            raise InputError(f"{note.note.path} is laid out by a plugin ('{key}'); merge by hand")
        if _JSON_FIELDS.match(note.scan.body) and not note.scan.frontmatter.text:
            raise InputError(f"{note.note.path} has its fields in JSON; merge by hand")
    source_form, target_form = map(_form_of_fields, (source, target))
    if source_form and target_form and source_form != target_form:
        raise InputError(
            f"{source.note.path} has {source_form} and {target.note.path} has {target_form}; "
            "give both the same form first"
        )


def _form_of_fields(note: NoteLines) -> str:
    """Return "YAML frontmatter", "TOML frontmatter", "page properties" or "", as `note` has it."""
    frontmatter = note.scan.frontmatter
    if frontmatter.source.strip():
        return "TOML frontmatter" if frontmatter.is_toml else "YAML frontmatter"
    return "page properties" if page_properties(note) else ""


def _audience_keys(source: NoteLines, target: NoteLines, now: float) -> list[str]:
    """Return the frontmatter keys that make it unsafe to append the note `source` to `target`.

    Joining the notes could publish hidden text, or hide published text. The keys are:
    - each key that controls who sees a note, such as `draft`, if the notes differ in it
    - any other key that is `true` in `source` but not in `target`
    - `date`, if the notes' dates differ and a site withholds one of them as later than `now`
    """
    source_values, target_values = _values(source), _values(target)
    keys = [
        key
        for key in source_values | target_values
        if _audience(key, source_values) != _audience(key, target_values)
    ]
    # Any other flag that is true only in the source would come to apply to the target's text.
    keys += [
        key
        for key, text in source_values.items()
        if text == "true" and target_values.get(key) != "true"
    ]
    # A site shows no page before its date.
    if source.dialect.other_site and source_values.get("date") != target_values.get("date"):
        keys += [
            "date"
            for values in (source_values, target_values)
            if (instant(values.get("date", "")) or 0) > now
        ]
    return keys


def _values(note: NoteLines) -> dict[str, str]:
    """Map each frontmatter field and Logseq page property of `note` to its value as text.

    Booleans such as `True` and `Yes` are put in lower case.
    """
    fields = note.scan.frontmatter.values.items()
    found = {key: " ".join(texts(value)) for key, value in fields}
    found |= {key: prop.value for key, prop in page_properties(note).items()}
    return {key: text.lower() if text.lower() in _SWITCH else text for key, text in found.items()}


def _audience(key: str, values: Mapping[str, str]) -> str:
    """Return `values[key]` if that frontmatter field controls who can see the note, or else "".

    Such a field is `draft: true`, for example. `draft: false` gives "", as a missing field does.
    """
    text = values.get(key, "")
    if text in _ON and _PUBLISHING_WORD.search(key):
        return text
    # `published` counts only as a switch, since a clipped article keeps its date there.
    controls_access = _VISIBILITY_KEY.fullmatch(key) or (key == "published" and text in _SWITCH)
    # `draft: false` means the same as no `draft` field.
    return text if controls_access and (key, text) != ("draft", "false") else ""


def _clash(source: NoteLines, target: NoteLines, keys: Iterable[str | None]) -> InputError:
    """Return the error which says that two notes cannot be joined because they differ in `keys`."""
    what = ", ".join(f"'{key}'" for key in dict.fromkeys(keys) if key) or "their frontmatter"
    return InputError(
        f"{source.note.path} and {target.note.path} differ in {what}; "
        "make that alike in both, or remove it from both"
    )


def _head_size(note: NoteLines) -> int:
    """Return how many lines the frontmatter and the Logseq page properties take at a note's top."""
    numbers = (prop.line.number for prop in page_properties(note).values())
    return max(numbers, default=len(split_lines(note.scan.frontmatter.text)))


def _split_fields(frontmatter: Frontmatter, others: Mapping[str, Value]) -> _Fields:
    """Split the `frontmatter` of a note that is to be appended to another note into three.

    `others` are the other note's fields. The result has:
    - the fields to merge into the other note's frontmatter
    - the title
    - the text of the fields that describe only this note, which will go into a code block

    Keys that record who edited or approved the note are dropped, as that file will be gone.
    """
    shared, title, kept = frontmatter.lead, "", ""
    for field in frontmatter.fields:
        key, value, (field_text, comments) = field.key, field.value, own_lines(field.text)
        is_note_specific = key in _ADDRESS_KEYS or (key in _DESCRIBING_KEYS and key in others)
        # A field with a link is not put into the code block, where the link would stop working.
        is_note_specific &= others.get(key) != value and not (
            is_unfilled(value) or re.search(r"\][](]", field_text)
        )
        if frontmatter.error:
            shared += field_text
        elif key == "title" and isinstance(value, Scalar):
            title = " ".join(value.text.split())
            alone = _read(frontmatter.opening + field_text + frontmatter.closing)
            shared += "".join(f"{comment}\n" for comment in comments_of(alone))
        elif is_note_specific:
            kept += field_text
        elif key not in PROVENANCE_KEYS:
            shared += field_text
        shared += comments
    return _Fields(_read(frontmatter.opening + shared + frontmatter.closing), title, kept)


def _read(text: str) -> Frontmatter:
    """Parse the frontmatter at the start of `text`, with its line ends converted to LF."""
    return split_frontmatter(with_lf(text) + "\n", toml=True)[0]


def _as_one_section(source: NoteLines, fields: _Fields, target: NoteLines) -> list[SourceLine]:
    """Return the lines of the note `source` as one section, for appending to the note `target`.

    The section's heading must differ from all in `target`, so that links can name it. The note's
    own title heading is used if it does. Otherwise one is made from the title field or file name,
    with a number if needed. `fields.own`, the frontmatter that describes only `source`, goes below
    it in a code block.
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
        rest = [above, [*dropwhile(lambda line: not line.text.strip(), below)]]
    else:
        names = chain([name], (f"{name} ({number})" for number in count(2)))
        heading = next(text for text in names if heading_key(text) not in taken)
        shift = any(section.level == 1 for section in tops)
        levels = {part: part.level + shift for part in source.note.walk() if part.level}
        top = [SourceLine(f"# {heading}{source.newline}")]
        rest = [source.picked(numbers, levels, {})]
    language = "toml" if source.scan.frontmatter.is_toml else "yaml"
    block = [f"```{language}", *with_lf(fields.own).split("\n")[:-1], "```"] if fields.own else []
    return spaced(
        [top, [SourceLine(text + source.newline) for text in block], *rest], source.newline
    )


def _headings(note: NoteLines) -> list[str]:
    """Return the Markdown text of every heading in `note`, without its `#` marks."""
    return [anchor.name for anchor in note.scan.anchors if anchor.level]


def _joined_head(
    source: NoteLines, fields: Frontmatter, target: NoteLines, rules: Rules, clashing: list[str]
) -> list[SourceLine]:
    """Return the merged frontmatter and Logseq page properties for appending `source` to `target`.

    `fields` are the frontmatter fields of `source` to merge, by the per-field `rules`. Raise one
    InputError that names every conflicting key, including the keys already known to be `clashing`.
    """
    added, existing = page_properties(source), page_properties(target)
    added.pop("title", None)
    in_both = (key for key in added if key in existing and key not in LIST_KEYS)
    keys = [*clashing, *(key for key in in_both if added[key].value != existing[key].value)]
    frontmatter = target.lines[: _head_size(target) - len(existing)]
    if fields.source.strip():
        frontmatter = [*_joined_fields(source, fields, target, rules, keys)]
    if keys:
        raise _clash(source, target, keys)
    properties = [*joined_properties(added, existing, target.newline)]
    return spaced([frontmatter, properties], target.newline, is_tight=True)


def _joined_fields(
    source: NoteLines, fields: Frontmatter, target: NoteLines, rules: Rules, clashing: list[str]
) -> Iterator[SourceLine]:
    """Merge the frontmatter `fields` of `source` into that of `target`, and yield its lines.

    `rules` say how particular fields are merged. Raise InputError if a frontmatter is invalid or
    fields conflict. The message for a conflict also names the keys in `clashing`.
    """
    existing = _read(target.scan.frontmatter.text)
    paths = f"{source.note.path} and {target.note.path}"
    if error := fields.error or existing.error:
        raise InputError(f"the fields of {paths} cannot be joined, as {error}")
    pieces = merge_frontmatter(Sides(_read(""), existing, fields), rules).pieces
    if keys := [piece.field for piece in pieces if isinstance(piece, Conflict)]:
        raise _clash(source, target, [*clashing, *keys])
    origins = {
        line.text.rstrip("\r\n"): line
        for note in (source, target)
        for line in note.lines[: _head_size(note)]
    }
    for text in "".join(piece for piece in pieces if isinstance(piece, str)).split("\n")[:-1]:
        origin = origins.get(text, SourceLine("", target.note.path))
        yield origin._replace(text=text + target.newline)

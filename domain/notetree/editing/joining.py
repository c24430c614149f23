"""Put a whole note at the end of another: its text as one section, its fields among the other's."""

from collections.abc import Iterator
from itertools import chain, count

from notetree.editing.sections import Line, NoteLines, moved_section, text_of
from notetree.errors import InputError
from notetree.markdown.dialects import heading_key
from notetree.markdown.links import page_name
from notetree.markdown.parse import parse_note
from notetree.merge.frontmatter import merge_frontmatter
from notetree.records.frontmatter import Frontmatter, comments_of, own_lines, split_frontmatter
from notetree.records.rules import PROVENANCE_KEYS, Rules
from notetree.records.values import Scalar
from notetree.text.lines import split_lines, with_lf
from notetree.threeway import Conflict, Sides


def joined_notes(source: NoteLines, target: NoteLines, rules: Rules) -> tuple[list[Line], int]:
    """Return `target` with all of `source` in it, and the line of the heading above that text.

    The line is 0 if `source` has no text but its fields.
    """
    fields, title = _fields_and_title(source.scan.frontmatter)
    joined, heading = target.lines, 0
    if body := _as_one_section(source, title, target):
        whole = NoteLines(parse_note(text_of(body), source.note.path), source.dialect)
        joined = moved_section(whole, whole.note.sections[0], target)[1]
        heading = next(n for n, line in enumerate(joined) if line.path == source.note.path)
        joined[heading:] = [
            body[line.number - 1]._replace(text=line.text) if line.number else line
            for line in joined[heading:]
        ]
    if not fields.source.strip():
        return joined, heading + 1 if body else 0
    head, size = [*_joined_fields(source, fields, target, rules)], _head_size(target)
    return head + joined[size:], heading + 1 + len(head) - size if body else 0


def _head_size(note: NoteLines) -> int:
    return len(split_lines(note.scan.frontmatter.text))


def _fields_and_title(frontmatter: Frontmatter) -> tuple[Frontmatter, str]:
    """Return the fields that go to the other note, and the title, which must not become that one's.

    An approval's stamps stay behind too, as they tell of an edit to this file.
    """
    source, title = frontmatter.lead, ""
    for field in frontmatter.fields:
        own, comments = own_lines(field.text)
        is_title = field.key == "title" and not frontmatter.error
        if is_title and isinstance(field.value, Scalar):
            title = " ".join(field.value.text.split())
            alone = _read(frontmatter.opening + own + frontmatter.closing)
            source += "".join(f"{comment}\n" for comment in comments_of(alone))
        elif field.key not in PROVENANCE_KEYS:
            source += own
        source += comments
    return _read(frontmatter.opening + source + frontmatter.closing), title


def _read(text: str) -> Frontmatter:
    """Return the frontmatter in `text`, with each of its lines ending in LF."""
    return split_frontmatter(with_lf(text) + "\n", toml=True)[0]


def _as_one_section(source: NoteLines, title: str, target: NoteLines) -> list[Line]:
    """Return a note's body under one heading that `target` lacks, so that links can name it.

    That is its own top heading if it will do. Otherwise its title or its name is put above it.
    """
    texts = (n for n in source.numbers[_head_size(source) :] if source.lines[n - 1].text.strip())
    start, tops = next(texts, source.numbers.stop), source.note.sections
    numbers, taken = range(start, source.numbers.stop), {*map(heading_key, _headings(target))}
    has_own = len(tops) == 1 and source.starts[tops[0]] == start and title in ("", tops[0].heading)
    if has_own and heading_key(_headings(source)[0]) not in {"", *taken}:
        return source.picked(numbers, {}, {})
    if not (numbers or title):
        return []
    name = title or page_name(source.note.path)
    names = chain([name], (f"{name} ({number})" for number in count(2)))
    heading = next(one for one in names if heading_key(one) not in taken)
    shift = any(one.level == 1 for one in tops)
    levels = {one: one.level + shift for one in source.note.walk() if one.level}
    above = [Line(f"# {heading}{source.newline}"), Line(source.newline)]
    return above + source.picked(numbers, levels, {})


def _headings(note: NoteLines) -> list[str]:
    return [anchor.name for anchor in note.scan.anchors if anchor.level]


def _joined_fields(
    source: NoteLines, fields: Frontmatter, target: NoteLines, rules: Rules
) -> Iterator[Line]:
    """Yield the lines of frontmatter that has both `fields` and those of `target`."""
    own, paths = _read(target.scan.frontmatter.text), f"{source.note.path} and {target.note.path}"
    if error := fields.error or own.error:
        raise InputError(f"the fields of {paths} cannot be joined, as {error}")
    pieces = merge_frontmatter(Sides(_read(""), own, fields), rules).pieces
    clashes = [one.field for one in pieces if isinstance(one, Conflict)]
    # A switch such as `publish: true` would come to hold for the other note's text too.
    clashes += [k for k, v in fields.values.items() if _is_on(v) and k not in own.values]
    if clashes:
        what = ", ".join(f"'{key}'" for key in dict.fromkeys(clashes) if key) or "their frontmatter"
        raise InputError(f"{paths} differ in {what}; make that alike in both, or remove it in one")
    origins = {
        line.text.rstrip("\r\n"): line
        for note in (source, target)
        for line in note.lines[: _head_size(note)]
    }
    for text in "".join(one for one in pieces if isinstance(one, str)).split("\n")[:-1]:
        yield origins.get(text, Line("", target.note.path))._replace(text=text + target.newline)


def _is_on(value: object) -> bool:
    return isinstance(value, Scalar) and value.type == "bool" and value.text.lower() == "true"

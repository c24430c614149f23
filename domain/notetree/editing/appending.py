"""Add text to the end of a section or a note, without changing what is there."""

import re
from collections.abc import Sequence
from contextlib import suppress

from notetree.editing.sections import NoteLines, join_lines
from notetree.errors import InputError, NotFoundError
from notetree.markdown.address import Addresses
from notetree.markdown.conventions import split_block
from notetree.markdown.dialects import Dialect
from notetree.markdown.model import Block, BlockKind, Note, Section
from notetree.markdown.parse import parse_note
from notetree.markdown.retargeting import free_labels, relabelled
from notetree.markdown.tree import DEFINITIONS, ITEMS
from notetree.text.lines import split_lines, trimmed
from notetree.tree.node import walk

_BULLETS = ("-", "*", "+")
# The `#` of `Log#Monday` separates two headings. Those of `C# tips` and `Ideas #new` do not.
_BETWEEN_HEADINGS = re.compile(r"(?<=\S)#(?=\w)")
_DEEPEST = 6
# A blank line, or one that belongs to the table or list above it: `^id`, or a formula of Advanced
# Tables, `<!-- TBLFM: … -->`.
_TRAILER = re.compile(r"\s*(?:\^[\w-]+|<!--\s*TBLFM:.*-->)?\s*")
# An escape, a wikilink or a code span. A `|` inside these does not end a table cell.
_IN_A_CELL = re.compile(r"\\.|\[\[.*?\]\]|`.*?`")


def appended(note: Note, text: str, heading: str, dialect: Dialect) -> str:
    """Return the text of `note` with `text` added at the end of the section `heading`.

    With an empty `heading`, add it at the end of the note, but above final footnotes. A missing
    heading is created. The text goes above the section's subsections, unless it starts with a
    heading itself. Footnote and link labels that clash are renamed. Raise `InputError` if `text` is
    blank or would disturb the note, as by a heading that ends the section.
    """
    target = NoteLines(note, dialect)
    if not (text := trimmed(text)).strip():
        raise InputError("there is no text to append")
    section, missing = locate(note, heading)
    headings = _new_headings(note, section, missing, heading)
    level = len(headings[-1].partition(" ")[0]) if headings else section.level
    if any(part.level <= level for part in _parsed(text).sections):
        raise InputError(f"a heading in the text would end the section; start below level {level}")
    added = _parsed(_with_free_labels("\n\n".join([*headings, text]), target))
    if added.sections and not (section.level and added.preamble.strip()):
        section = [*walk(section)][-1]
    elif not section.level:
        # Append above a last section, such as "Footnotes", that holds only definitions.
        section = [note.root, *(part for part in note.walk() if not _only_defines(part))][-1]
    return note.bom + _inserted(target, section, added)


def locate(note: Note, heading: str) -> tuple[Section, list[str]]:
    """Return the deepest existing section on the path `heading`, and the missing headings below it.

    If the note has `Log` but no `Log#Monday`, that is the section `Log` and `["Monday"]`. If none
    of the headings exists, or `heading` is blank, the section is the note's root.
    """
    if not (name := re.sub(r"\A#+ ?", "", " ".join(heading.split()))):
        return note.root, []
    addresses, names = Addresses(note), _BETWEEN_HEADINGS.split(name)
    for count in range(len(names), 0, -1):
        with suppress(NotFoundError):
            return addresses.find("#".join(names[:count]), needs_signs=True), names[count:]
    return note.root, names


def _new_headings(note: Note, parent: Section, names: list[str], given: str) -> list[str]:
    """Return the Markdown lines that create the nested headings `names` under `parent`.

    The first new heading gets the level of its siblings. But if `parent` is the note's root, and
    `given` (the heading as the user wrote it) starts with `#` marks, those set the level. Raise
    InputError for a level over six, or a name such as `Log[2]`.
    """
    if not names:
        return []
    if re.search(r"\[\d+\]\Z", names[-1]):
        raise InputError("the note has no section of that number")
    has_title = parent is note.root and [top.level for top in note.sections] == [1]
    siblings = (note.sections[0] if has_title else parent).children
    level = siblings[-1].level if siblings else max(parent.level, 1) + 1
    if parent is note.root and (marks := re.match(r"\s*(#+) ", given)):
        level = len(marks[1])
    if level + len(names) - 1 > _DEEPEST:
        raise InputError("a heading would be deeper than six levels there")
    return [f"{'#' * (level + depth)} {name}" for depth, name in enumerate(names)]


def _parsed(text: str) -> Note:
    """Parse `text` as a note's body, with a blank line above so that it cannot be frontmatter."""
    return parse_note(f"\n{text}\n")


def _with_free_labels(text: str, target: NoteLines) -> str:
    """Return `text` with new names for the footnote and link labels that `target` also defines.

    `text` can then be appended to the note `target` without a clash.
    """
    scan, taken = NoteLines(_parsed(text), target.dialect).scan, target.scan.definitions.keys()
    labels = free_labels(scan.definitions.keys() & taken, {*scan.definitions, *taken})
    return trimmed(relabelled(scan, labels))


def _inserted(target: NoteLines, section: Section, added: Note) -> str:
    """Return the text of `target`, without BOM, with `added` at the end of the body of `section`.

    A list or table is continued without a blank line. Footnote and link definitions that end the
    section normally stay last, as does a `---` before the next section. Raise InputError if the
    addition would change how other text is parsed.
    """
    blocks, end = _top_blocks(section), target.own(section).stop - 1
    # Definitions stay last, and so does a rule that sets them or the next section apart.
    while blocks:
        if blocks[-1].kind in DEFINITIONS:
            stays_last = _may_go_above_definitions(section, added, target)
        else:
            is_rule = blocks[-1].kind is BlockKind.RULE
            stays_last = is_rule and end < len(target.lines) and not added.sections
        if not stays_last:
            break
        end -= len(split_lines(blocks.pop().text))
    continued = _continued_above_trailers(blocks, added)
    while end:
        line = target.lines[end - 1].text
        if line.strip() and not (continued and _TRAILER.fullmatch(line)):
            break
        end -= 1
    above, below = join_lines(target.lines[:end]), join_lines(target.lines[end:])
    newline = target.newline
    if above[-1:] not in "\r\n":
        above += newline
    text, is_tight = _continuing(continued or blocks, added)
    text = text.replace("\n", newline) + newline
    if above and not is_tight:
        above += newline
    _require_apart(target, above, text, below)
    is_spaced = re.match(r"[ \t]*(?:[\r\n]|\Z)", below) or (is_tight and below.startswith("#"))
    whole = above + text + ("" if is_spaced or continued else newline) + below
    _require_same_outline(target.note, parse_note(whole, target.note.path))
    return whole


def _may_go_above_definitions(section: Section, added: Note, target: NoteLines) -> bool:
    """Return whether `added` may go above the footnote or link definitions that end `section`.

    `added` is text being appended to that section of the note `target`.
    - Text without a heading may, unless it consists only of definitions.
    - Text with a heading may only if `section` is the note's last, and has more than definitions.
    """
    if not added.sections:
        return not _only_defines(added.root)
    is_last = target.own(section).stop > len(target.lines)
    return is_last and not _only_defines(section)


def _only_defines(section: Section) -> bool:
    """Return whether the body of `section` consists of footnotes and link definitions alone."""
    blocks = _top_blocks(section)
    return bool(blocks) and all(block.kind in DEFINITIONS for block in blocks)


def _top_blocks(section: Section) -> list[Block]:
    """Return a section's outermost blocks, each with the text of its nested blocks included."""
    groups: list[list[Block]] = []
    for block in section.blocks:
        if groups and (block.outer_depth or block.kind is BlockKind.BLANK):
            groups[-1].append(block)
        elif block.kind is not BlockKind.BLANK:
            groups.append([block])
    return [Block(group[0].kind, "".join(member.text for member in group), 0) for group in groups]


def _continuing(above: Sequence[Block], added: Note) -> tuple[str, bool]:
    """Return (text of `added`, whether to append it to the blocks `above` with no blank line).

    No blank line is wanted if `added` continues a table or a tight list, or is an indented item
    below a list item. If it continues a bullet list, its bullets are changed to that list's, such
    as `*` to `-`.
    """
    text, blocks = trimmed(added.text), _top_blocks(added.root)
    if not (above and blocks):
        return text, False
    last, first = above[-1], blocks[0]
    if last.kind is BlockKind.TABLE:
        is_row = text.lstrip().startswith("|") or _cells(text) == _cells(last.text) > 1
        return text, first.kind is BlockKind.PARAGRAPH and is_row
    old, new = (split_block(part.text).marker.strip() for part in (last, first))
    if last.kind not in ITEMS or not new:
        return text, False
    if text[0] in " \t":
        return text, True
    if old in _BULLETS and new in _BULLETS:
        # Another bullet would start another list.
        items = (
            old + part.text[1:] if part.kind in ITEMS and part.text[0] == new else part.text
            for part in blocks
        )
        text = trimmed("".join(items) + "".join(part.text for part in added.sections))
    elif old in _BULLETS or new in _BULLETS:
        return text, False
    is_loose = len(above) > 1 and above[-2].kind in ITEMS and _ends_blank(above[-2])
    return text, not is_loose


def _cells(text: str) -> int:
    """Count the cells that the first line of `text` would have in a table."""
    return _IN_A_CELL.sub("x", split_lines(text)[0]).strip().strip("|").count("|") + 1


def _continued_above_trailers(blocks: Sequence[Block], added: Note) -> list[Block]:
    """Return `blocks` without their final `^id` lines, if `added` must be appended above those.

    It must if `added` continues the table or list that the `^id` belongs to. Otherwise return []. A
    table's formula comment counts like an id. Raise InputError if `added` continues such a table
    but has other text too.
    """
    upper, new = [*blocks], _top_blocks(added.root)
    while upper and all(map(_TRAILER.fullmatch, split_lines(upper[-1].text))):
        upper.pop()
    if not (upper and new):
        return []
    if upper[-1].kind is not BlockKind.TABLE:
        are_items = all(block.kind in ITEMS for block in (upper[-1], *new)) and not added.sections
        markers = (split_block(block.text).marker.strip() for block in (upper[-1], *new))
        is_one_list = len({marker in _BULLETS for marker in markers}) == 1
        return upper if are_items and is_one_list and len(upper) < len(blocks) else []
    # An id on the very next line is read as a row.
    last = split_lines(trimmed(blocks[-1].text))[-1]
    if not (_TRAILER.fullmatch(last) and _continuing(upper, added)[1]):
        return []
    if len(new) > 1 or added.sections:
        raise InputError("the table has an id or a formula below it; append its rows by themselves")
    return upper


def _ends_blank(block: Block) -> bool:
    """Return whether the last line of `block` is blank."""
    return not split_lines(block.text)[-1].strip()


def _require_apart(target: NoteLines, above: str, text: str, below: str) -> None:
    """Raise InputError if `text` cannot safely be inserted into the note `target`.

    `above` and `below` are the note's text on either side of the place. `text` must not land in an
    open code fence or comment, leave one open, or follow a plugin's data at the end of the note.
    """
    fields = target.scan.frontmatter.values
    if not below.strip() and any(key.endswith("-plugin") for key in fields):
        raise InputError("a plugin keeps its data at the end of this note; name an earlier heading")
    for whose, start in (("note", above), ("text", target.newline + text)):
        # Append a heading. It parses as one only if no fence or comment is open.
        probe = NoteLines(parse_note(f"{start}{target.newline}# x"), target.dialect)
        last = max(probe.starts.values())
        if last < len(probe.lines) or probe.scan.starts_in_comment(last):
            raise InputError(f"the {whose} leaves a code fence or a comment open there; close it")


def _require_same_outline(old: Note, new: Note) -> None:
    """Raise InputError if `new` has other frontmatter than `old`, or has lost one of its sections.

    Every heading path of `old` must still be there, in the same order.
    """
    if old.frontmatter.text.rstrip() != new.frontmatter.text.rstrip():
        raise InputError("that text would be read as frontmatter; set fields with write")
    paths = (section.heading_path for section in new.walk())
    if not all(section.heading_path in paths for section in old.walk()):
        raise InputError("that text would change other sections; check its heading levels")

"""A diff arranged for people to read. The terminal and the HTML page both draw this."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, NamedTuple

from notetree.diff.encoded import without_encoded_data
from notetree.diff.model import (
    Act,
    Change,
    ChangeKind,
    DiffWarning,
    LostText,
    NoteDiff,
    OutlineEntry,
    Status,
    VaultDiff,
    block_noun,
    counted_losses,
)
from notetree.diff.note import is_plain_heading
from notetree.diff.words import Segment, count_words
from notetree.formats.registry import is_data_file
from notetree.render.excerpt import (
    Line,
    Span,
    acts_phrase,
    block_excerpt,
    block_words,
    is_data_change,
    marked_words,
    one_line,
    text_excerpt,
)
from notetree.text.lines import counted, printable
from notetree.text.words import words
from notetree.tree.node import place

Mark = Literal["added", "removed", "moved", "changed", "unchanged"]

SIGNS = {"added": "+ ", "removed": "- ", "moved": "> ", "changed": "~ ", "unchanged": ""}
# Where there is no colour to show changed words.
WORD_MARKS = {"delete": "[-{}-]", "insert": "{{+{}+}}"}
# Of these, the words that came and went are counted. Of others, the blocks.
_PROSE = ("paragraph", "quote", "callout", "footnote", "heading")
_IN_CONFLICT = "unresolved conflict"


@dataclass(frozen=True, slots=True)
class Row:
    """A field or a section: its name, what happened to it in words, and the lines that show it."""

    depth: int
    title: str
    mark: Mark
    summary: str = ""
    # Each is a label and its changed value, such as "link target" and the two targets.
    details: tuple[tuple[str, Line], ...] = ()
    # None stands for lines that are left out.
    lines: tuple[Line | None, ...] = ()
    # Its position in the diff's outline. None for the frontmatter.
    position: int | None = None
    # Its parent's heading, if another section has its own.
    within: str = ""


class NoteRows(NamedTuple):
    """A note as it is drawn: its path, what happened to it in words, and its rows."""

    path: str
    summary: str
    rows: list[Row]


def note_rows(note: NoteDiff) -> list[Row]:
    """The frontmatter, if it changed, and then every section."""
    rows = [_header_row(note.header)] if note.header else []
    whole = note.status in (Status.ADDED, Status.REMOVED)
    top = "(file)" if is_data_file(note.path) else "(preamble)"
    names = Counter(entry.heading_path[-1:] for entry in note.outline)
    in_conflict = set(note.in_conflict)
    for position, entry in enumerate(note.outline):
        if entry.depth or entry.changes or entry.moved_to:
            within = (
                " > ".join(entry.heading_path[-2:-1]) if names[entry.heading_path[-1:]] > 1 else ""
            )
            row = _section_row(entry, whole, top)
            if entry.changes and entry.heading_path in in_conflict:
                row = replace(row, summary="; ".join(filter(None, (_IN_CONFLICT, row.summary))))
            rows.append(replace(row, position=position, within=within))
    return rows


def note_summary(note: NoteDiff) -> str:
    status = f"renamed from {note.old_path}" if note.status is Status.RENAMED else note.status
    if note.in_conflict:
        return f"{status}, with an {_IN_CONFLICT} in {', '.join(map(place, note.in_conflict))}"
    return f"attachment {status}" if note.is_attachment else status


def vault_summary(diff: VaultDiff, lost: LostText | None = None) -> str:
    """Return one line that counts the files and warnings, and the `lost` text if that is given.

    With `lost`, it also counts the blocks that moved between notes.
    """
    counts = Counter((_noun(note), note.status) for note in diff.notes)
    parts = [
        f"{counted(counts[noun, status], noun)} {status}"
        for noun in ("note", "canvas", "base", "map or graph", "attachment")
        for status in (Status.MODIFIED, Status.RENAMED, Status.ADDED, Status.REMOVED)
        if counts[noun, status]
    ]
    if diff.warnings:
        parts.append(counted(len(diff.warnings), "warning"))
    clauses = [", ".join(parts) or "No changes"]
    if lost and (moved := sum(len(exchanges(note, "to")) for note in diff.notes)):
        clauses.append(f"{counted(moved, 'block')} moved between notes")
    if lost and lost.losses:
        clauses.append(f"lost: {counted_losses(lost.losses)}")
    return "; ".join(clauses)


def exchanges(note: NoteDiff, direction: Literal["from", "to"]) -> list[str]:
    """Return the other note's path for each block that came "from" another or went "to" one."""
    blocks = (block for change in note.changes for block in change.blocks)
    paths = (one.moved_to_note if direction == "to" else one.moved_from_note for one in blocks)
    return [path for path in paths if path]


def warning_sentence(warning: DiffWarning) -> str:
    where = f"{warning.path} → {warning.target}" if warning.target else warning.path
    return printable(f"{where}: {warning.message}")


def _noun(note: NoteDiff) -> str:
    if note.is_attachment:
        return "attachment"
    suffix = note.path.lower().rpartition(".")[2]
    if suffix in ("canvas", "base"):
        return suffix
    return "map or graph" if is_data_file(note.path) else "note"


def _header_row(changes: tuple[Change, ...]) -> Row:
    formats = [change for change in changes if change.kind is ChangeKind.NOTE_REFORMATTED]
    fields = [change for change in changes if change.kind is not ChangeKind.NOTE_REFORMATTED]
    details = [
        ("invalid YAML" if field is None else field, _spaced(map(_value_line, group)))
        for field, group in groupby(fields, key=lambda change: change.field)
    ]
    lines = [
        line
        for change in formats
        for line in text_excerpt(marked_words(change.old_text, change.new_text, exact=True))
    ]
    summary = f"{', '.join(change.aspect or '' for change in formats)} changed" if formats else ""
    title = "(frontmatter)" if fields or lines else "(format)"
    return Row(1, title, "changed", summary, tuple(details), tuple(lines))


def _spaced(lines: Iterable[Line]) -> Line:
    return [span for line in lines for span in (Span("equal", " "), *line)][1:]


def _value_line(change: Change) -> Line:
    if change.members:
        return _spaced(_replacement(old, new) for old, new in change.members)
    if change.kind.subject != "tag":
        return _replacement(change.old_text, change.new_text)
    if change.kind is ChangeKind.TAG_REMOVED:
        return _replacement(change.value, None)
    return _replacement(change.old_value, change.value)


def _replacement(old: str | None, new: str | None) -> Line:
    # A long value, such as a description, is worth reading word by word.
    if old and new and min(len(old.split()), len(new.split())) > 3:
        return one_line(marked_words(old, new, exact=True))
    was, now = without_encoded_data(old or "", new or "")
    segments = []
    if old is not None:
        segments.append(Segment("delete", was or "(empty)"))
    if old is not None and new is not None:
        segments.append(Segment("equal", " → "))
    if new is not None:
        segments.append(Segment("insert", now or "(empty)"))
    return one_line(segments)


def _section_row(entry: OutlineEntry, whole_note: bool, top: str) -> Row:
    title = _name(entry.heading_path) if entry.depth else top
    phrases = [f"moved to {entry.moved_to}"] if entry.moved_to else []
    verbs = {c.kind.verb for c in entry.changes if c.kind.subject == "section"}
    lines: list[Line | None] = []
    details = []
    for change in entry.changes:
        old, new = change.old_text or "", change.new_text or ""
        if change.field:
            details.append((change.field, _value_line(change)))
        elif change.kind.subject != "section":
            # The text shows the links that came or went, but a target may be defined elsewhere.
            if change.kind.verb == "changed" and change.aspect != "label":
                details.append((f"{change.kind.subject} {change.aspect}", _value_line(change)))
            elif "edited" not in verbs:
                details.append((change.kind.subject, _value_line(change)))
        elif change.kind.verb in ("added", "removed", "edited"):
            phrase, lines = _shown_text(change)
            if not whole_note:
                phrases.append(phrase)
            if change.kind.verb != "edited":
                phrases += _moves_phrases(change)
        else:
            phrases.append(structure_phrase(change, verbs))
            # The numbers of a list are format, but a reader still sees them.
            if change.kind is ChangeKind.SECTION_REFORMATTED and words(old) != words(new):
                lines = text_excerpt(marked_words(old, new))
            if change.kind is ChangeKind.SECTION_RENAMED and _hides_markup(change):
                details.append(("heading", _value_line(change)))
    mark: Mark = "changed" if entry.changes else "unchanged"
    if "added" in verbs or "removed" in verbs:
        mark = "added" if "added" in verbs else "removed"
    elif "moved" in verbs or entry.moved_to:
        mark = "moved"
    return Row(max(entry.depth, 1), title, mark, "; ".join(phrases), tuple(details), tuple(lines))


def _hides_markup(rename: Change) -> bool:
    """Whether either heading holds more than the words by which the rename is told."""
    sides = (rename.old_text, rename.old_heading_path or ()), (rename.new_text, rename.heading_path)
    return not all(is_plain_heading(source or path[-1], path[-1]) for source, path in sides)


def _shown_text(change: Change) -> tuple[str, list[Line | None]]:
    """What happened to a section's text, in words and in lines."""
    is_edit = change.kind is ChangeKind.SECTION_EDITED
    if not change.blocks:
        segments = marked_words(change.old_text, change.new_text)
        return _words_phrase(segments) if is_edit else change.kind.verb, text_excerpt(segments)
    marked = [*map(block_words, change.blocks)]
    phrase = _blocks_phrase(change, marked) if is_edit else change.kind.verb
    return phrase, block_excerpt(change, marked)


def _blocks_phrase(change: Change, marked: list[list[Segment]]) -> str:
    """Such as "1 task moved from Today, and ticked; 2 rows added; 1 word changed"."""
    counts: Counter[tuple[str, str]] = Counter()
    worded: list[Segment] = []
    for block, segments in zip(change.blocks, marked, strict=True):
        is_item_edit = block.type in ("item", "task") and block.acts == (Act.EDITED,)
        is_prose = block.type in _PROSE and block.acts[0] in (Act.ADDED, Act.REMOVED, Act.EDITED)
        if is_data_change(segments):
            counts["encoded value", "changed"] += 1
        elif (is_item_edit or is_prose) and any(count_words(segments)):
            worded += segments
        else:
            counts[block_noun(block.type), acts_phrase(block, change.heading_path)] += 1
    phrases = [f"{counted(count, noun)} {done}" for (noun, done), count in counts.items()]
    return "; ".join([*phrases, _words_phrase(worded)] if worded else phrases)


def _moves_phrases(change: Change) -> list[str]:
    """Return phrases for the blocks that moved into a new section, or out of a removed one."""
    moved = (block for block in change.blocks if Act.MOVED in block.acts)
    counts = Counter((block_noun(one.type), acts_phrase(one, change.heading_path)) for one in moved)
    return [f"{counted(count, noun)} {done}" for (noun, done), count in counts.items()]


def _words_phrase(segments: list[Segment]) -> str:
    deleted, inserted = count_words(segments)
    if deleted == inserted:
        return f"{counted(deleted, 'word')} changed" if deleted else "punctuation or markup changed"
    if deleted and inserted:
        return f"{counted(inserted, 'word')} added, {deleted:,} removed"
    return f"{counted(inserted or deleted, 'word')} {'added' if inserted else 'removed'}"


def structure_phrase(change: Change, verbs: set[str]) -> str:
    old, new = change.old_heading_path or (), change.heading_path
    place = f"under {_name(new[:-1])}" if new[:-1] else "to the top level"
    if change.kind is ChangeKind.SECTION_RENAMED:
        return f"renamed from {_name(old)}"
    if change.kind is ChangeKind.SECTION_RELEVELED:
        adopted = old[:-1] != new[:-1] and new[:-1] and "moved" not in verbs
        return f"H{change.old_level} → H{change.level}" + (f", now {place}" if adopted else "")
    if change.kind is not ChangeKind.SECTION_MOVED:
        return change.kind.verb
    if change.old_path:
        return f"moved here from {change.old_path}"
    if old[:-1] == new[:-1]:
        return "moved among its siblings"
    return f"moved {place}, from {_name(old[:-1]) if old[:-1] else 'the top level'}"


def _name(heading_path: tuple[str, ...]) -> str:
    return heading_path[-1] or "(empty heading)"


def sentence(change: Change) -> str:
    """Such as `Trip > Packing list: renamed from Stuff`, or `tags: +herbs`."""
    owner = f"{place(change.heading_path)}: " if change.field and change.heading_path else ""
    return printable(owner + _sentence(change))


def _sentence(change: Change) -> str:
    subject, verb = change.kind.subject, change.kind.verb
    if subject == "note":
        return f"{change.aspect} changed"
    if subject == "field":
        return f"field {change.field}: {verb}" if change.field else "invalid frontmatter changed"
    if change.kind is ChangeKind.TAG_CHANGED:
        return f"{change.field}: {change.old_value} → {change.value}"
    if subject == "tag":
        return f"{change.field}: {'+' if verb == 'added' else '-'}{change.value}"
    if subject == "section":
        return f"{place(change.heading_path)}: {structure_phrase(change, {'moved'})}"
    if change.aspect and change.aspect != "target":
        # The target only says which one it is. It is not what changed.
        aspect = "alt text" if change.aspect == "alt" else change.aspect
        return f"{place(change.heading_path)}: {aspect} of {_link_name(change)} changed"
    targets = " → ".join(dict.fromkeys(filter(None, (change.old_target, change.target))))
    what = " ".join(filter(None, (subject, change.aspect, verb, targets and f"({targets})")))
    return f"{place(change.heading_path)}: {what}"


def _link_name(change: Change) -> str:
    if change.kind.subject == "media":
        return change.target or "outside media"
    return f"the link to {change.target}" if change.target else "an outside link"


def pruned(rows: list[Row]) -> list[tuple[Row, bool, bool]]:
    """The changed rows and their ancestors: each with whether it is a last child, and a parent."""
    kept: list[tuple[Row, bool, bool]] = []
    depths_below: set[int] = set()
    for row in reversed(rows):
        has_children = any(depth > row.depth for depth in depths_below)
        if row.mark != "unchanged" or has_children:
            kept.append((row, row.depth not in depths_below, has_children))
            depths_below = {depth for depth in depths_below if depth < row.depth} | {row.depth}
    return kept[::-1]

"""Turn a diff into rows and sentences for people, which the terminal, HTML and Markdown display."""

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
# Format strings that mark changed words where there is no colour.
WORD_MARKS = {"delete": "[-{}-]", "insert": "{{+{}+}}"}
# For these kinds of block a summary counts changed words. For other kinds it counts blocks.
_PROSE = ("paragraph", "quote", "callout", "footnote", "heading")
_IN_CONFLICT = "unresolved conflict"


@dataclass(frozen=True, slots=True)
class Row:
    """One row of a displayed diff, for a section or the frontmatter.

    It has a title, a `summary` of what happened in words, and the changed `lines` to show.
    """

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
    # The parent's heading, if another section has the same heading as this one.
    within: str = ""


class NoteRows(NamedTuple):
    """One note of a displayed diff: its path, a summary such as "modified", and its rows."""

    path: str
    summary: str
    rows: list[Row]


def note_rows(note: NoteDiff) -> list[Row]:
    """Return the display rows for a note's diff: the frontmatter if changed, then every section.

    The text above the first heading gets a row only if it changed.
    """
    rows = [_header_row(note.header)] if note.header else []
    whole = note.status in (Status.ADDED, Status.REMOVED)
    top = "(file)" if is_data_file(note.path) else "(preamble)"
    names = Counter(entry.heading_path[-1:] for entry in note.outline)
    in_conflict = set(note.in_conflict)
    for position, entry in enumerate(note.outline):
        if entry.depth or entry.changes or entry.moved_to:
            is_ambiguous = names[entry.heading_path[-1:]] > 1
            within = " > ".join(entry.heading_path[-2:-1]) if is_ambiguous else ""
            row = _section_row(entry, whole, top)
            if entry.changes and entry.heading_path in in_conflict:
                row = replace(row, summary="; ".join(filter(None, (_IN_CONFLICT, row.summary))))
            rows.append(replace(row, position=position, within=within))
    return rows


def note_summary(note: NoteDiff) -> str:
    """Return a file's status in words: "modified", "renamed from a.md", "attachment added" etc.

    Any sections that still hold conflict markers are named too.
    """
    status = f"renamed from {note.old_path}" if note.status is Status.RENAMED else note.status
    if note.in_conflict:
        return f"{status}, with an {_IN_CONFLICT} in {', '.join(map(place, note.in_conflict))}"
    return f"attachment {status}" if note.is_attachment else status


def vault_summary(diff: VaultDiff, lost: LostText | None = None) -> str:
    """Return one line that counts a diff's files and warnings, such as "2 notes modified".

    If `lost` is given, it also counts the lost text and the blocks that moved between notes.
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
    """Return the other note's path for each block that moved between `note` and another note.

    `direction` is "from" for blocks that came into `note`, and "to" for blocks that left it.
    """
    blocks = (block for change in note.changes for block in change.blocks)
    paths = (
        moved.moved_to_note if direction == "to" else moved.moved_from_note for moved in blocks
    )
    return [path for path in paths if path]


def warning_sentence(warning: DiffWarning) -> str:
    """Return `warning` as one printable line: `path → target: message`, or `path: message`."""
    where = f"{warning.path} → {warning.target}" if warning.target else warning.path
    return printable(f"{where}: {warning.message}")


def _noun(note: NoteDiff) -> str:
    """Return a file's type: "note", "attachment", "canvas", "base" or "map or graph".

    "base" is an Obsidian `.base` file. The last is a mind map or a project graph in JSON.
    """
    if note.is_attachment:
        return "attachment"
    suffix = note.path.lower().rpartition(".")[2]
    if suffix in ("canvas", "base"):
        return suffix
    return "map or graph" if is_data_file(note.path) else "note"


def _header_row(changes: tuple[Change, ...]) -> Row:
    """Return the display row for the `changes` to a note's frontmatter and file format."""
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
    """Join display `lines` into one, with a space between them."""
    return [span for line in lines for span in (Span("equal", " "), *line)][1:]


def _value_line(change: Change) -> Line:
    """Return the display line for a changed field, tag, link or heading, such as `old → new`."""
    if change.members:
        return _spaced(_replacement(old, new) for old, new in change.members)
    if change.kind.subject != "tag":
        return _replacement(change.old_text, change.new_text)
    if change.kind is ChangeKind.TAG_REMOVED:
        return _replacement(change.value, None)
    return _replacement(change.old_value, change.value)


def _replacement(old: str | None, new: str | None) -> Line:
    """Return a display line that shows `old → new`, or only one of them if the other is None.

    If both have more than three words, the line is a word diff instead.
    """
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
    """Return the display row for one section of a diff, with its summary and its changed lines.

    `whole_note` says that the entire note was added or removed, which is then not repeated for each
    section. `top` is the title for the text above the first heading.
    """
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
            # Renumbering a list counts as formatting, but is shown because a reader sees it.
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
    """Return whether a renamed heading has markup, such as `*`, in its old or new text."""
    sides = (rename.old_text, rename.old_heading_path or ()), (rename.new_text, rename.heading_path)
    return not all(is_plain_heading(source or path[-1], path[-1]) for source, path in sides)


def _shown_text(change: Change) -> tuple[str, list[Line | None]]:
    """Return a summary phrase and the diff lines for an added, removed or edited section."""
    is_edit = change.kind is ChangeKind.SECTION_EDITED
    if not change.blocks:
        segments = marked_words(change.old_text, change.new_text)
        return _words_phrase(segments) if is_edit else change.kind.verb, text_excerpt(segments)
    marked = [*map(block_words, change.blocks)]
    phrase = _blocks_phrase(change, marked) if is_edit else change.kind.verb
    return phrase, block_excerpt(change, marked)


def _blocks_phrase(change: Change, marked: list[list[Segment]]) -> str:
    """Summarise a section's changed blocks, as in "1 task moved from Today; 2 words changed".

    `marked` has the word diff of each block in `change.blocks`.
    """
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
    """Return phrases that count a section's moved blocks, such as "2 tasks moved from Today"."""
    moved = (block for block in change.blocks if Act.MOVED in block.acts)
    counts = Counter(
        (block_noun(item.type), acts_phrase(item, change.heading_path)) for item in moved
    )
    return [f"{counted(count, noun)} {done}" for (noun, done), count in counts.items()]


def _words_phrase(segments: list[Segment]) -> str:
    """Summarise a word diff, as in "2 words changed" or "3 words added, 1 removed"."""
    deleted, inserted = count_words(segments)
    if deleted == inserted:
        return f"{counted(deleted, 'word')} changed" if deleted else "punctuation or markup changed"
    if deleted and inserted:
        return f"{counted(inserted, 'word')} added, {deleted:,} removed"
    return f"{counted(inserted or deleted, 'word')} {'added' if inserted else 'removed'}"


def structure_phrase(change: Change, verbs: set[str]) -> str:
    """Describe a section's rename, move or change of level, as in "renamed from Stuff".

    Any other `change` gives just its verb, such as "edited". `verbs` has the verbs of all the
    section's changes. If "moved" is among them, a change of level does not name the new parent
    again.
    """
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
    """Return the last heading in `heading_path`, or "(empty heading)" if that has no text."""
    return heading_path[-1] or "(empty heading)"


def sentence(change: Change) -> str:
    """Describe `change` in one printable line, such as `Trip > Packing: renamed from Stuff`.

    An added tag gives `tags: +herbs`.
    """
    owner = f"{place(change.heading_path)}: " if change.field and change.heading_path else ""
    return printable(owner + _sentence(change))


def _sentence(change: Change) -> str:
    """Describe `change` in one line, such as `tags: +herbs`, with control characters left in."""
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
        # The target only identifies the link. It is not what changed.
        aspect = "alt text" if change.aspect == "alt" else change.aspect
        return f"{place(change.heading_path)}: {aspect} of {_link_name(change)} changed"
    targets = " → ".join(dict.fromkeys(filter(None, (change.old_target, change.target))))
    what = " ".join(filter(None, (subject, change.aspect, verb, targets and f"({targets})")))
    return f"{place(change.heading_path)}: {what}"


def _link_name(change: Change) -> str:
    """Return words that name the link in `change`, such as "the link to Trip".

    Embedded media is named by its target alone. With no target, the words are "an outside link" or
    "outside media".
    """
    if change.kind.subject == "media":
        return change.target or "outside media"
    return f"the link to {change.target}" if change.target else "an outside link"


def pruned(rows: list[Row]) -> list[tuple[Row, bool, bool]]:
    """Return the changed `rows` and their ancestors, for drawing as a tree.

    Each comes as (row, whether it is its parent's last shown child, whether it has shown children).
    """
    kept: list[tuple[Row, bool, bool]] = []
    depths_below: set[int] = set()
    for row in reversed(rows):
        has_children = any(depth > row.depth for depth in depths_below)
        if row.mark != "unchanged" or has_children:
            kept.append((row, row.depth not in depths_below, has_children))
            depths_below = {depth for depth in depths_below if depth < row.depth} | {row.depth}
    return kept[::-1]

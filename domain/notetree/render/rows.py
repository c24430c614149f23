"""A diff arranged for people to read. The terminal and the HTML page both draw this."""

from collections import Counter
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from notetree.diff.model import Change, ChangeKind, NoteDiff, OutlineEntry, Status, VaultDiff
from notetree.diff.words import Segment, count_ticks, count_words, diff_words
from notetree.formats.registry import is_json
from notetree.markdown.meaning import markup_of
from notetree.text.lines import printable
from notetree.text.words import words
from notetree.tree.node import place

Mark = Literal["added", "removed", "moved", "changed", "unchanged"]

Line = list[Segment]

# Notes often keep a paragraph on one line, so context is limited within lines too.
_CONTEXT_CHARACTERS = 70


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


def note_rows(note: NoteDiff) -> list[Row]:
    """The frontmatter, if it changed, and then every section."""
    rows = [_header_row(note.header)] if note.header else []
    whole = note.status in (Status.ADDED, Status.REMOVED)
    top = "(file)" if is_json(note.path) else "(preamble)"
    names = Counter(entry.heading_path[-1:] for entry in note.outline)
    for position, entry in enumerate(note.outline):
        if entry.depth or entry.changes or entry.moved_to:
            within = (
                " > ".join(entry.heading_path[-2:-1]) if names[entry.heading_path[-1:]] > 1 else ""
            )
            rows.append(replace(_section_row(entry, whole, top), position=position, within=within))
    return rows


def note_summary(note: NoteDiff) -> str:
    status = f"renamed from {note.old_path}" if note.status is Status.RENAMED else note.status
    return f"attachment {status}" if note.is_attachment else status


def vault_summary(diff: VaultDiff) -> str:
    counts = Counter((_noun(note), note.status) for note in diff.notes)
    parts = [
        f"{counted(counts[noun, status], noun)} {status}"
        for noun in ("note", "map or graph", "attachment")
        for status in (Status.MODIFIED, Status.RENAMED, Status.ADDED, Status.REMOVED)
        if counts[noun, status]
    ]
    parts += [counted(len(diff.warnings), "warning")] if diff.warnings else []
    return ", ".join(parts) or "No changes"


def counted(count: int, noun: str) -> str:
    plural = noun.replace(" or ", "s or ") + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def _noun(note: NoteDiff) -> str:
    return "attachment" if note.is_attachment else "map or graph" if is_json(note.path) else "note"


def _header_row(changes: tuple[Change, ...]) -> Row:
    formats = [c.aspect for c in changes if c.kind is ChangeKind.NOTE_REFORMATTED and c.aspect]
    fields = [change for change in changes if change.kind is not ChangeKind.NOTE_REFORMATTED]
    details = []
    for field, group in groupby(fields, key=lambda change: change.field):
        line = [s for change in group for s in (Segment("equal", " "), *_value_segments(change))]
        details.append(("invalid YAML" if field is None else field, line[1:]))
    details += [
        ("(comments)", diff_words(c.old_text or "", c.new_text or ""))
        for c in changes
        if c.aspect and c.new_text is not None
    ]
    summary = f"{', '.join(formats)} changed" if formats else ""
    return Row(1, "(frontmatter)" if fields else "(format)", "changed", summary, tuple(details))


def _value_segments(change: Change) -> Line:
    if change.kind.subject != "tag":
        old, new = change.old_text, change.new_text
    elif change.kind is ChangeKind.TAG_REMOVED:
        old, new = change.value, None
    else:
        old, new = change.old_value, change.value
    # A long value, such as a description, is worth reading word by word.
    if old and new and min(len(old.split()), len(new.split())) > 3:
        return diff_words(old, new)
    return [
        *([Segment("delete", old or "(empty)")] if old is not None else []),
        *([Segment("equal", " → ")] if old is not None and new is not None else []),
        *([Segment("insert", new or "(empty)")] if new is not None else []),
    ]


def _section_row(entry: OutlineEntry, whole_note: bool, top: str) -> Row:
    title = _name(entry.heading_path) if entry.depth else top
    phrases = [f"moved to {entry.moved_to}"] if entry.moved_to else []
    verbs = {c.kind.verb for c in entry.changes if c.kind.subject == "section"}
    segments: list[Segment] = []
    details = []
    for change in entry.changes:
        if change.field:
            details.append((change.field, _value_segments(change)))
        elif change.kind.subject != "section":
            # The text shows the links that came or went, but a target may be defined elsewhere.
            if change.kind.verb == "changed" and change.aspect != "label":
                details.append((f"{change.kind.subject} {change.aspect}", _value_segments(change)))
            elif "edited" not in verbs:
                details.append((change.kind.subject, _value_segments(change)))
        elif change.kind.verb in ("added", "removed", "edited"):
            segments = diff_words(change.old_text or "", change.new_text or "")
            if not whole_note:
                phrases.append(_edit_phrase(segments) if "edited" in verbs else change.kind.verb)
        else:
            phrases.append(structure_phrase(change, verbs))
            old, new = change.old_text or "", change.new_text or ""
            # The numbers of a list are format, but a reader still sees them.
            if change.kind is ChangeKind.SECTION_REFORMATTED and words(old) != words(new):
                segments = diff_words(old, new)
            if change.kind is ChangeKind.SECTION_RENAMED and (markup_of(old) != markup_of(new)):
                details.append(("heading", _value_segments(change)))
    mark: Mark = "changed" if entry.changes else "unchanged"
    if "added" in verbs or "removed" in verbs:
        mark = "added" if "added" in verbs else "removed"
    elif "moved" in verbs or entry.moved_to:
        mark = "moved"
    summary = "; ".join(phrases)
    return Row(max(entry.depth, 1), title, mark, summary, tuple(details), tuple(excerpt(segments)))


def _edit_phrase(segments: list[Segment]) -> str:
    deleted, inserted = count_words(segments)
    if ticks := count_ticks(segments):
        rest = deleted + inserted > ticks
        return f"{counted(ticks, 'task')} {'and other text ' if rest else ''}changed"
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


def excerpt(segments: list[Segment]) -> list[Line | None]:
    """Each changed line with its neighbours in the paragraph. None stands for lines left out."""
    lines = _lines(segments)
    changed = {k for k, line in enumerate(lines) if any(s.operation != "equal" for s in line)}
    shown: list[Line | None] = []
    skipped = ""
    for k, line in enumerate(lines):
        text = "".join(segment.text for segment in line).strip()
        if k in changed or (text and {k - 1, k + 1} & changed):
            if shown and skipped:
                shown.append(None if skipped.strip() else [])
            shown.append(_shortened(line, k in changed or k + 1 in changed, k in changed))
            skipped = ""
        else:
            skipped += f"{text}\n"
    # Blank lines that came or went with a paragraph add nothing at the edges.
    visible = [k for k, line in enumerate(shown) if line and any(s.text.strip("\n") for s in line)]
    return shown[visible[0] : visible[-1] + 1] if visible else shown


def _lines(segments: list[Segment]) -> list[Line]:
    lines: list[Line] = [[]]
    for operation, text in segments:
        first, *rest = text.split("\n")
        if operation != "equal" and rest and not text.strip():
            lines[-1].append(Segment(operation, "¶"))
        elif first:
            lines[-1].append(Segment(operation, first))
        lines += [[Segment(operation, part)] if part else [] for part in rest]
    return lines


def _shortened(line: Line, before_change: bool, has_change: bool) -> Line:
    shortened = []
    for k, (operation, text) in enumerate(line):
        if operation == "equal" and len(text) > 3 * _CONTEXT_CHARACTERS:
            head = text[:_CONTEXT_CHARACTERS].rsplit(" ", 1)[0]
            tail = text[-_CONTEXT_CHARACTERS:].split(" ", 1)[-1]
            keeps_head = k > 0 or not before_change
            keeps_tail = k < len(line) - 1 or (before_change and not has_change)
            text = (f"{head} " if keeps_head else "") + "…" + (f" {tail}" if keeps_tail else "")
        elif operation != "equal" and not text.strip():
            text = text.replace(" ", "·").replace("\t", "⇥")
        shortened.append(Segment(operation, text))
    return shortened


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
    targets = " → ".join(dict.fromkeys(filter(None, (change.old_target, change.target))))
    what = " ".join(filter(None, (subject, change.aspect, verb, targets and f"({targets})")))
    return f"{place(change.heading_path)}: {what}"

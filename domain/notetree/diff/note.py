"""The diff of one note."""

import re
from collections.abc import Iterator

from notetree.diff.fields import field_changes
from notetree.diff.model import Change, ChangeKind, NoteDiff
from notetree.diff.sections import Migrations, Outliner
from notetree.markdown.frontmatter import Frontmatter
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import parse_note
from notetree.markdown.yaml_values import spelled
from notetree.text.lines import line_endings, with_lf
from notetree.tree.match import Matching, match_trees


def diff_text(old: str, new: str, path: str = "note.md") -> NoteDiff:
    """The changes from one version of a note to another: none only if the texts are equal."""
    before, after = parse_note(old, path), parse_note(new, path)
    return diff_notes(before, after, match_trees(before.root, after.root), Migrations())


def diff_notes(old: Note, new: Note, matching: Matching[Section], moves: Migrations) -> NoteDiff:
    outline = tuple(Outliner(matching, new.path, moves).entries(new.root, 0))
    header = list(field_changes(old.frontmatter, new.frontmatter))
    old_text, new_text = old.text, new.text
    aspects = list(_format_changes(old, new, bool(header))) if old_text and new_text else []
    explained = header or aspects or any(entry.changes or entry.moved_to for entry in outline)
    if old_text != new_text and not explained:
        aspects = ["white space"]
    header += [Change(kind=ChangeKind.NOTE_REFORMATTED, aspect=aspect) for aspect in aspects]
    return NoteDiff(path=new.path, header=tuple(header), outline=outline)


def _format_changes(old: Note, new: Note, fields_changed: bool) -> Iterator[str]:
    if old.bom != new.bom:
        yield "byte order mark or encoding"
    old_endings, new_endings = line_endings(old.text), line_endings(new.text)
    if old_endings and new_endings and old_endings.keys() != new_endings.keys():
        yield "line endings"
    before, after = old.frontmatter, new.frontmatter
    if fields_changed:
        # A changed value explains its own lines, but not their comments or the other fields.
        was = {field.key: field for field in before.fields}
        kept = [
            (was[f.key], f) for f in after.fields if f.key in was and was[f.key].value == f.value
        ]
        texts = [(one.text, other.text) for one, other in kept]
        if not (before.error or after.error):
            texts.append((_comments(before), _comments(after)))
    else:
        texts = [(before.text, after.text)]
    if any(with_lf(one).strip() != with_lf(other).strip() for one, other in texts):
        yield "frontmatter comments or style"


def _comments(frontmatter: Frontmatter) -> str:
    """What follows a `#` after white space, in the fields whose values hold no `#` themselves."""
    texts = (field.text for field in frontmatter.fields if "#" not in spelled(field.value))
    return "\n".join(re.findall(r"(?<!\S)#[^\r\n]*", frontmatter.lead + "".join(texts)))

"""The diff of one note."""

from collections.abc import Iterator
from dataclasses import replace

from notetree.diff.fields import frontmatter_changes
from notetree.diff.model import Change, ChangeKind, NoteDiff
from notetree.diff.sections import Migrations, Outliner
from notetree.documents import read_document
from notetree.markdown.frontmatter import Frontmatter
from notetree.markdown.model import Note, Section
from notetree.text.lines import line_endings, with_lf
from notetree.tree.match import Matching, match_trees

_STYLE = "frontmatter comments or style"


def diff_text(old: str, new: str, path: str | None = None) -> NoteDiff:
    """The changes from one version to another. In Markdown, none only if the texts are equal."""
    before, after = read_document(old, path), read_document(new, path)
    return diff_notes(before, after, match_trees(before.root, after.root), Migrations())


def diff_notes(old: Note, new: Note, matching: Matching[Section], moves: Migrations) -> NoteDiff:
    outline = tuple(Outliner(matching, new.path, moves).entries(new.root, 0))
    if old.source or new.source:
        return NoteDiff(path=new.path, outline=outline)
    header = list(frontmatter_changes(old.frontmatter, new.frontmatter))
    old_text, new_text = old.text, new.text
    aspects = list(_format_changes(old, new, bool(header))) if old_text and new_text else []
    explained = header or aspects or any(entry.changes or entry.moved_to for entry in outline)
    if old_text != new_text and not explained:
        aspects = ["white space"]
    was, now = _comments(old.frontmatter), _comments(new.frontmatter)
    if was != now and new_text and _STYLE not in aspects:
        aspects.append(_STYLE)
    for aspect in aspects:
        change = Change(kind=ChangeKind.NOTE_REFORMATTED, aspect=aspect)
        header.append(
            replace(change, old_text=was, new_text=now)
            if aspect == _STYLE and was != now
            else change
        )
    return NoteDiff(path=new.path, header=tuple(header), outline=outline)


def _format_changes(old: Note, new: Note, fields_changed: bool) -> Iterator[str]:
    if old.bom != new.bom:
        yield "byte order mark or encoding"
    old_endings, new_endings = line_endings(old.text), line_endings(new.text)
    if old_endings and new_endings and old_endings.keys() != new_endings.keys():
        yield "line endings"
    before, after = old.frontmatter, new.frontmatter
    if fields_changed:
        # A changed value explains its own lines, but not those of the other fields.
        was = {field.key: field for field in before.fields}
        kept = [
            (was[f.key], f) for f in after.fields if f.key in was and was[f.key].value == f.value
        ]
        texts = [(one.text, other.text) for one, other in kept]
    else:
        texts = [(before.text, after.text)]
    if any(with_lf(one).strip() != with_lf(other).strip() for one, other in texts):
        yield _STYLE


def _comments(frontmatter: Frontmatter) -> str:
    if "#" not in frontmatter.source:
        return ""
    # Imported only now, because PyYAML starts slowly.
    from notetree.markdown.yaml_reader import comments_in

    return "\n".join(comment.rstrip() for _, comment in comments_in(with_lf(frontmatter.source)))

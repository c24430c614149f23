"""Markdown: the format of notes, and the fallback for any text that no other format recognizes."""

import re
from collections import Counter
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING

from notetree.formats.format import File, Finding, LintContext, Scan
from notetree.markdown.model import Note
from notetree.markdown.parse import parse_note
from notetree.merge.envelope import without_envelope
from notetree.merge.markers import without_markers
from notetree.merge.options import MergeOptions
from notetree.text.encoding import BOM
from notetree.threeway import Conflict, MergeResult, Reason, Sides, is_trivial_merge

if TYPE_CHECKING:
    from notetree.markdown.dialects import Dialect
    from notetree.markdown.retargeting import Retarget


class MarkdownFormat:
    """The `Format` for Markdown notes. It delegates to the `markdown` and `merge` packages."""

    noun = "a note"
    codes = (
        *("broken-link", "unwritten-note", "invalid-frontmatter", "doubled-key", "doubled-label"),
        *("conflict-marker", "unreadable-note", "mixed-filter", "unresolved-link"),
    )

    def recognizes(self, file: File) -> bool:
        """Return False: any text is valid Markdown, so content cannot identify this format."""
        return False

    def read(self, file: File) -> Note:
        """Parse the Markdown text of `file` into a `Note`."""
        return parse_note(file.text, file.path or "note.md")

    def read_at(self, file: File, moment: datetime) -> None:
        """Return None, as a Markdown note does not record its own history."""
        return

    def merge(self, files: Sides[File], options: MergeOptions) -> MergeResult:
        """Merge three versions of a note.

        If both sides are valid JSON and the merged text is not, return one conflict over the whole
        file.
        """
        texts = Sides(*(file.text for file in files))
        result = merge_named_note(texts, files.ours.path, options)
        if not breaks_json(texts, result.text):
            return result
        # Taking both versions, one after the other, would not be valid JSON either.
        options = options if options.takes_one_side else options._replace(take=None)
        return whole_file_conflict(texts, options, Reason.FAILED_CHECK)

    def scan(self, file: File, context: LintContext) -> Scan:
        """Lint a note, and return its findings together with its links and anchors."""
        # Imported only now, as the merge driver has no use for it.
        from notetree.formats.markdown_lint import scan_note

        return scan_note(file.text, context.dialect)

    def scan_change(self, old: File, new: File) -> list[Finding]:
        """Return no findings, as the diff itself produces all warnings about Markdown."""
        return []

    def retargeted(self, file: File, dialect: "Dialect", retarget: "Retarget") -> str:
        """Return the note's text with each link replaced by `retarget(link)`, unless that is None.

        `dialect` has the rules by which links are read, such as Obsidian's.
        """
        # Imported only now, as the merge driver has no use for it.
        from notetree.markdown.retargeting import retargeted

        return retargeted(file.text, dialect, retarget)


FORMAT = MarkdownFormat()


def merge_named_note(texts: Sides[str], path: str, options: MergeOptions) -> MergeResult:
    """Merge three versions of a Markdown note, with the special rules that its `path` calls for.

    There are such rules for notes with embedded code, like MDX, and for a note that both sides
    added, like a daily note.
    """
    options = options.for_note(path)
    if options.has_code and not is_trivial_merge(*texts):
        # Imported only now, because most vaults have no such notes.
        from notetree.merge.embedded import merge_with_code

        return merge_with_code(texts, partial(_merge_as_markdown, texts, path), options)
    return _merge_as_markdown(texts, path, options)


def _merge_as_markdown(texts: Sides[str], path: str, options: MergeOptions) -> MergeResult:
    """Merge three versions of a note as plain Markdown, with no check of embedded code.

    If both sides added the note (the base is blank), special rules for that case apply, unless
    `path` is empty or `options.always_joins` is set.
    """
    # Imported only now, as `check` has no use for it.
    from notetree.merge.note import merge_markdown

    is_added = not (texts.base.removeprefix(BOM).strip() or is_trivial_merge(*texts))
    if is_added and path and not options.always_joins:
        # Imported only now, because few merges meet a note that both sides added.
        from notetree.merge.added_notes import merge_added_notes

        return merge_added_notes(texts, path, options)
    return merge_markdown(*texts, options)


def whole_file_conflict(texts: Sides[str], options: MergeOptions, reason: Reason) -> MergeResult:
    """Return a merge result that is a single conflict, for `reason`, between the whole `texts`.

    A person then picks one side's entire file, and so cannot get a broken mix of the two. If
    `options.take` is set, the conflict is resolved that way at once.
    """
    from notetree.merge.note import MergeDraft, mark

    conflict = Conflict(reason, *Sides(*map(without_envelope, texts)))
    return mark(MergeDraft([conflict]), texts, options)


def breaks_json(texts: Sides[str], merged: str) -> bool:
    """Return whether both sides are JSON, but `merged` is invalid or has a new duplicate key.

    If `merged` has conflict markers, each side of them is tested. JSON of no known format is merged
    as text, where two valid edits can add up to a broken file:

     base: []      ours: [       theirs: [       -> [
                           1               2          1
                         ]               ]            2     (no comma)
                                                    ]
    """
    ours, theirs = _doubled_keys(texts.ours), _doubled_keys(texts.theirs)
    if ours is None or theirs is None:
        return False
    choices = set(without_markers(merged.removeprefix(BOM))[1:])
    return any(keys is None or keys - (ours | theirs) for keys in map(_doubled_keys, choices))


def _doubled_keys(text: str) -> Counter[str] | None:
    """Count the extra times that each key occurs within a single object, anywhere in JSON `text`.

    Return None if `text` is not a valid JSON object or array.
    """
    if not re.match(r"\ufeff?\s*[\[{]", text):
        return None
    import json

    doubled = Counter[str]()

    def count(pairs: list[tuple[str, object]]) -> None:
        """Add to `doubled` the keys that repeat among the `pairs` of one JSON object."""
        keys = [key for key, _ in pairs]
        doubled.update(Counter(keys) - Counter(set(keys)))

    try:
        json.loads(text.removeprefix(BOM), object_pairs_hook=count, parse_int=str)
    except (ValueError, RecursionError):
        return None
    return doubled

"""Markdown: the format of notes, and of any text that no other format claims."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime

from notetree.formats.format import File, Finding, LintContext
from notetree.markdown.model import Note
from notetree.markdown.parse import parse_note
from notetree.merge.markers import Markers, with_markers, without_markers
from notetree.merge.note import merge_markdown
from notetree.records.rules import FieldRule
from notetree.text.encoding import BOM
from notetree.text.lines import usual_ending, with_lf
from notetree.threeway import Conflict, MergeResult, Reason, Sides


class Markdown:
    noun = "a note"
    codes = (
        *("broken-link", "unwritten-note", "invalid-frontmatter", "doubled-key", "doubled-label"),
        *("conflict-marker", "unreadable-note"),
    )

    def recognizes(self, file: File) -> bool:
        """Any text is Markdown, so no content is a sign of it."""
        return False

    def read(self, file: File) -> Note:
        return parse_note(file.text, file.path or "note.md")

    def read_at(self, file: File, moment: datetime) -> None:
        return None

    def merge(
        self, files: Sides[File], markers: Markers, field_rules: Mapping[str, FieldRule]
    ) -> MergeResult:
        texts = Sides(*(file.text for file in files))
        result = merge_markdown(*texts, markers=markers, field_rules=field_rules)
        return whole_conflict(texts, markers) if _breaks_json(texts, result) else result

    def lint(self, file: File, context: LintContext) -> Iterable[Finding]:
        # Imported only now, as the merge driver has no use for it.
        from notetree.formats.markdown_lint import check_text

        note = self.read(file)
        return sorted((*check_text(note), *context.check_links(note)), key=lambda f: f.line or 0)


FORMAT = Markdown()


def whole_conflict(texts: Sides[str], markers: Markers) -> MergeResult:
    """One conflict that holds each version entire, so that either choice is a file that worked."""
    plain = (with_lf(text.removeprefix(BOM)).removesuffix("\n") for text in texts)
    conflict = Conflict(Reason.FAILED_CHECK, *Sides(*(text and text + "\n" for text in plain)))
    marked = with_markers([conflict], markers).replace("\n", usual_ending(texts.ours))
    return MergeResult(BOM * texts.ours.startswith(BOM) + marked, (conflict,))


def _breaks_json(texts: Sides[str], result: MergeResult) -> bool:
    """JSON of no known format is merged as text, and two sound edits can add up to a broken file.

    base: []      ours: [       theirs: [       -> [
                          1               2          1
                        ]               ]            2     (no comma)
                                                   ]
    """
    ours, theirs = _doubled_keys(texts.ours), _doubled_keys(texts.theirs)
    if ours is None or theirs is None:
        return False
    choices = [result.text] if result.clean else without_markers(result.text.removeprefix(BOM))[1:]
    return any(keys is None or keys - (ours | theirs) for keys in map(_doubled_keys, choices))


def _doubled_keys(text: str) -> Counter[str] | None:
    """How often each key is repeated within an object. None if it is no JSON object or array."""
    if not re.match(r"\ufeff?\s*[\[{]", text):
        return None
    import json

    doubled = Counter[str]()

    def count(pairs: list[tuple[str, object]]) -> None:
        keys = [key for key, _ in pairs]
        doubled.update(Counter(keys) - Counter(set(keys)))

    try:
        json.loads(text.removeprefix(BOM), object_pairs_hook=count, parse_int=str)
    except (ValueError, RecursionError):
        return None
    return doubled

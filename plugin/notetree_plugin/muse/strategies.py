"""Decide a file that both sides changed, as `.museattributes` says."""

import re
from collections.abc import Callable, Mapping

from notetree.errors import NotetreeError
from notetree.formats.registry import is_attachment, merge_bytes, read_document
from notetree.markdown.model import Note
from notetree.markdown.parse import is_note_path, parse_note
from notetree.merge.markers import Markers
from notetree.records.rules import FieldRule
from notetree.render.merge_summary import summary
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.threeway import Reason, Sides, is_settled
from notetree.vault.merge import ContestedFile, FileOutcome, undecided
from notetree_plugin.muse.host import Strategies

_MANUAL = "both changed it, and .museattributes leaves that to a person"
# These lie within the text of another dimension, so no side's version can be taken alone.
_WOVEN: dict[str, tuple[str, Callable[[Note], object]]] = {
    "tree": ("sections", lambda note: [(s.level, s.heading) for s in note.walk()]),
    "links": ("sections", lambda note: sorted(link.destination for link in note.links)),
    "entities": ("frontmatter", lambda note: note.frontmatter.values.get("entity")),
}


class Settler:
    """`applied` records each path that a rule decided, with the rule."""

    def __init__(
        self, strategies: Strategies, markers: Markers, field_rules: Mapping[str, FieldRule]
    ) -> None:
        self._strategy, self._markers, self._field_rules = strategies, markers, field_rules
        self.applied: dict[str, str] = {}

    def __call__(self, file: ContestedFile) -> FileOutcome:
        is_document = _is_document(file)
        dimensions = ("sections", "frontmatter", *_WOVEN) if is_document else ("attachments",)
        rules = {dimension: self._strategy(file.path, dimension) for dimension in dimensions}
        if len(set(rules.values())) == 1 and (side := rules[dimensions[0]]) in Sides._fields:
            self.applied[file.path] = side
            return FileOutcome(getattr(file.versions, side))
        if not (file.paths.ours and file.paths.theirs):
            deleter = "we" if file.paths.theirs else "they"
            return undecided(
                file, f"{deleter} deleted it and the other side changed it; it is kept"
            )
        if not is_document:
            return undecided(file, "both changed it, and it is no note")
        return self._merge_note(file, rules)

    def _merge_note(self, file: ContestedFile, rules: dict[str, str]) -> FileOutcome:
        files, is_manual = file.read(), False
        is_markdown = is_note_path(file.path)
        if set(rules.values()) != {"auto"} and is_markdown:
            files, is_manual = self._ruled(file.path, files, rules)
        elif not is_markdown:
            is_manual = "manual" in rules.values()
        merged, result = merge_bytes(files, file.path, self._markers, self._field_rules)
        can_join = is_markdown and all(
            c.field is None and c.reason is not Reason.DOUBLED for c in result.conflicts
        )
        if rules["sections"] == "union" and not result.clean and can_join:
            self.applied[file.path] = "union"
            merged = self._union(files)
        elif not result.clean:
            return FileOutcome(merged, summary(result))
        return FileOutcome(merged, _MANUAL if is_manual else None)

    def _ruled(
        self, path: str, files: Sides[bytes], rules: dict[str, str]
    ) -> tuple[Sides[bytes], bool]:
        """The files, made alike in each part that a rule decides; and whether one is manual."""
        notes = [parse_note(decode_note(data)) for data in files]
        parts = {
            "frontmatter": Sides(*(note.frontmatter.text for note in notes)),
            "sections": Sides(*(note.root.text for note in notes)),
        }
        is_manual = set(rules.values()) == {"manual"} or any(
            rules[name] not in ("auto", "union", rules[within])
            and not is_settled(*map(read, notes))
            for name, (within, read) in _WOVEN.items()
        )
        for name, texts in parts.items():
            if not is_settled(*texts):
                is_manual |= rules[name] == "manual"
                if rules[name] in Sides._fields:
                    self.applied[path] = f"{name}: {rules[name]}"
                    parts[name] = Sides(*[getattr(texts, rules[name])] * 3)
        joined = (
            encoded(note.bom + (_ended(head) if body else head) + body, encoding_of(data))
            for note, data, head, body in zip(notes, files, *parts.values(), strict=True)
        )
        return Sides(*joined), is_manual

    def _union(self, files: Sides[bytes]) -> bytes:
        """Both sides of each conflict, ours first."""
        runs = re.findall(r"[<=>]+", "".join(map(decode_note, files)))
        size = 8 + max(map(len, runs), default=0)
        marked, result = merge_bytes(files, "note.md", Markers(size=size), self._field_rules)
        return encoded(
            re.sub(rf"[<=>]{{{size}}}[^\r\n]*(\r\n?|\n)", "", result.text), encoding_of(marked)
        )


def _is_document(file: ContestedFile) -> bool:
    try:
        if file.is_note and not is_note_path(file.path):
            read_document(decode_note(max(file.read(), key=len)), file.path)
    except NotetreeError as error:
        return not is_attachment(file.path, error)
    return file.is_note


def _ended(frontmatter: str) -> str:
    return frontmatter + "\n" if frontmatter[-1:] not in "\r\n" else frontmatter

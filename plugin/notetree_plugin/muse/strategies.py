"""Decide a file that both sides changed, as `.museattributes` says."""

from collections.abc import Callable

from notetree.errors import InputError
from notetree.formats.registry import is_attachment, read_document
from notetree.markdown.model import Note
from notetree.markdown.parse import is_note_path, parse_note
from notetree.merge.options import MergeOptions, Take
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.threeway import Reason, Sides, is_trivial_merge
from notetree.vault.files import FileOutcome, VaultFile, merge_file, merged_content
from notetree_plugin.muse.host import Strategies

_MANUAL = "both changed it, and .museattributes leaves that to a person"
# These lie within the text of another dimension, so no side's version can be taken alone.
_WOVEN: dict[str, tuple[str, Callable[[Note], object]]] = {
    "tree": ("sections", lambda note: [(s.level, s.heading) for s in note.walk()]),
    "links": ("sections", lambda note: sorted(link.destination for link in note.links)),
    "entities": ("frontmatter", lambda note: note.frontmatter.values.get("entity")),
}
_OF_NOTES = ("sections", "frontmatter", *_WOVEN)


class StrategyMerger:
    """`applied` records each path that a rule decided, with the rule."""

    def __init__(self, strategies: Strategies) -> None:
        self._strategy = strategies
        self.applied: dict[str, str] = {}

    def has_rule(self, path: str) -> bool:
        return any(self._strategy(path, dimension) != "auto" for dimension in _OF_NOTES)

    def __call__(self, file: VaultFile, options: MergeOptions) -> FileOutcome:
        is_document = _is_document(file)
        dimensions = _OF_NOTES if is_document else ("attachments",)
        rules = {dimension: self._strategy(file.path, dimension) for dimension in dimensions}
        if len(set(rules.values())) == 1 and (side := rules[dimensions[0]]) in Sides._fields:
            self.applied[file.path] = side
            return FileOutcome(getattr(file.versions, side))
        is_manual = "manual" in rules.values()
        if set(rules.values()) == {"auto"} or not (file.paths.ours and file.paths.theirs):
            return merge_file(file, options)
        if not (is_document and is_note_path(file.path)):
            outcome = merge_file(file, options)
        else:
            try:
                outcome, is_manual = self._merge_note(file, rules, options)
            except InputError:
                outcome = merge_file(file, options)
        is_stopped = is_manual and outcome.is_clean and not options.take
        return outcome._replace(problem=_MANUAL) if is_stopped else outcome

    def _merge_note(
        self, file: VaultFile, rules: dict[str, str], options: MergeOptions
    ) -> tuple[FileOutcome, bool]:
        files, is_manual = self._ruled(file.path, file.read(), rules)
        outcome = merged_content(file, files, options)
        conflicts = outcome.result.conflicts
        can_join = all(c.field is None and c.reason is not Reason.DOUBLED for c in conflicts)
        if rules["sections"] == "union" and conflicts and can_join:
            self.applied[file.path] = "union"
            outcome = merged_content(file, files, options._replace(take=Take.BOTH))
        return outcome, is_manual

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
            and not is_trivial_merge(*map(read, notes))
            for name, (within, read) in _WOVEN.items()
        )
        for name, texts in parts.items():
            if not is_trivial_merge(*texts):
                is_manual |= rules[name] == "manual"
                if rules[name] in Sides._fields:
                    self.applied[path] = f"{name}: {rules[name]}"
                    parts[name] = Sides(*[getattr(texts, rules[name])] * 3)
        joined = (
            encoded(note.bom + (_ended(head) if body else head) + body, encoding_of(data))
            for note, data, head, body in zip(notes, files, *parts.values(), strict=True)
        )
        return Sides(*joined), is_manual


def _is_document(file: VaultFile) -> bool:
    try:
        if file.is_note and not is_note_path(file.path):
            read_document(decode_note(max(file.read(), key=len)), file.path)
    except InputError as error:
        return not is_attachment(file.path, error)
    return file.is_note


def _ended(frontmatter: str) -> str:
    return frontmatter + "\n" if frontmatter[-1:] not in "\r\n" else frontmatter

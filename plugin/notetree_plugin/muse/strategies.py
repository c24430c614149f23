"""Merge a file that both sides changed, following the strategies in Muse's `.museattributes`.

A strategy is `auto`, `ours`, `theirs`, `base`, `union` or `manual`. It is set for a path and a
dimension, which is one aspect of a file, such as its frontmatter.
"""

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
# Dimensions that are embedded in the text of another, so that one side's version of them cannot be
# taken alone. Each has the enclosing dimension, and a function that extracts it from a note.
_EMBEDDED: dict[str, tuple[str, Callable[[Note], object]]] = {
    "tree": ("sections", lambda note: [(s.level, s.heading) for s in note.walk()]),
    "links": ("sections", lambda note: sorted(link.destination for link in note.links)),
    "entities": ("frontmatter", lambda note: note.frontmatter.values.get("entity")),
}
_NOTE_DIMENSIONS = ("sections", "frontmatter", *_EMBEDDED)


class StrategyMerger:
    """A callable that merges one file by the strategy, such as `ours`, that is set for its path.

    Strategies are set in `.museattributes`, the Muse version control system's `.gitattributes`.
    `applied` maps each path that a strategy decided to that strategy.
    """

    def __init__(self, strategies: Strategies) -> None:
        self._strategy = strategies
        self.applied: dict[str, str] = {}

    def has_rule(self, path: str) -> bool:
        """Return whether the note `path` is set to a merge strategy other than `auto`.

        Strategies are set in `.museattributes`, the Muse version control system's `.gitattributes`.
        """
        return any(self._strategy(path, dimension) != "auto" for dimension in _NOTE_DIMENSIONS)

    def __call__(self, file: VaultFile, options: MergeOptions) -> FileOutcome:
        """Merge `file` by the strategies, such as `ours` or `union`, that `.museattributes` gives
        it.

        That is the Muse version control system's `.gitattributes`. Under the strategy `manual`,
        even a clean merge is reported as a conflict, unless `options` says how to resolve
        conflicts.
        """
        is_document = _is_document(file)
        dimensions = _NOTE_DIMENSIONS if is_document else ("attachments",)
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
        """Merge a Markdown note by the strategies, such as `ours` or `union`, of `.museattributes`.

        `rules` maps each aspect of the note, such as its frontmatter, to a strategy. Return (the
        outcome, whether the strategies demand that a person review it).
        """
        files, is_manual = self._apply_side_rules(file.path, file.read(), rules)
        outcome = merged_content(file, files, options)
        conflicts = outcome.result.conflicts
        can_join = all(c.field is None and c.reason is not Reason.DOUBLED for c in conflicts)
        if rules["sections"] == "union" and conflicts and can_join:
            self.applied[file.path] = "union"
            outcome = merged_content(file, files, options._replace(take=Take.BOTH))
        return outcome, is_manual

    def _apply_side_rules(
        self, path: str, files: Sides[bytes], rules: dict[str, str]
    ) -> tuple[Sides[bytes], bool]:
        """Let one version of a note's frontmatter or body win, where `.museattributes` says so.

        `rules` maps "frontmatter", "sections" and so on to a strategy, such as `ours`. Where both
        sides changed the frontmatter or the body, the winning text is copied into all three
        `files`. Return (the three files, whether the strategies require a person to review the
        merge).
        """
        notes = [parse_note(decode_note(data)) for data in files]
        parts = {
            "frontmatter": Sides(*(note.frontmatter.text for note in notes)),
            "sections": Sides(*(note.root.text for note in notes)),
        }
        is_manual = set(rules.values()) == {"manual"} or any(
            rules[name] not in ("auto", "union", rules[within])
            and not is_trivial_merge(*map(read, notes))
            for name, (within, read) in _EMBEDDED.items()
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
    """Return whether `file` is a note or a structured document, not an attachment.

    Such documents are Obsidian canvases and `.base` files, and mind maps and project graphs in
    JSON.
    """
    try:
        if file.is_note and not is_note_path(file.path):
            read_document(decode_note(max(file.read(), key=len)), file.path)
    except InputError as error:
        return not is_attachment(file.path, error)
    return file.is_note


def _ended(frontmatter: str) -> str:
    """Return `frontmatter` ending in a line break, so that a body can follow.

    An empty string stays empty.
    """
    return frontmatter + "\n" if frontmatter[-1:] not in "\r\n" else frontmatter

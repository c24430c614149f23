"""The list of formats, and the operations that pick one for a file and hand the file to it.

Git starts the merge driver once for each file, so a format is imported only when it is met, and
the diff and the merge only when they are asked for. That is why a format's suffixes stand here.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from notetree.errors import (
    InputError,
    NotetreeError,
    NotTextError,
    TooLargeError,
    UnknownFormatError,
)
from notetree.formats.format import (
    File,
    Finding,
    Format,
    LintContext,
    Scan,
    Severity,
    conflict_finding,
)
from notetree.markdown.model import Note
from notetree.markdown.parse import NOTE_SUFFIXES, parse_note
from notetree.merge.markers import Markers, is_readable, marker_lines, without_markers
from notetree.merge.options import OBSIDIAN_FOLDER, FileRule, MergeOptions
from notetree.records.rules import FieldRule
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.threeway import MergeResult, Resolution, Sides, changed, is_trivial_merge
from notetree.tree.node import SIDE_AND_OTHER, other_side

if TYPE_CHECKING:
    from notetree.diff.model import NoteDiff


class Registration(NamedTuple):
    module: str
    # A file with one of these is of this format, or is broken.
    suffixes: tuple[str, ...] = ()
    # A file with one of these is of this format if its content says so.
    shared_suffixes: tuple[str, ...] = ()
    # Whether a file with one of its own suffixes may yet be another program's.
    is_suffix_ambiguous: bool = False

    def load(self) -> Format:
        found: Format = import_module(f"notetree.formats.{self.module}").FORMAT
        return found


MARKDOWN = Registration("markdown", NOTE_SUFFIXES)
CANVAS = Registration("canvas", (".canvas",), is_suffix_ambiguous=True)
BASE = Registration("bases", (".base",), is_suffix_ambiguous=True)
# Where the content decides, the first that recognizes it wins.
FORMATS = (
    MARKDOWN,
    Registration("graph", shared_suffixes=(".json",)),
    Registration("mindmap", (".smm", ".mindmap.json"), shared_suffixes=(".json",)),
    CANVAS,
    BASE,
)
# Known by its folder, and only ever merged.
SETTINGS = Registration("settings")
_SHARED = tuple(dict.fromkeys(suffix for entry in FORMATS for suffix in entry.shared_suffixes))
_OWN = [suffix for entry in FORMATS for suffix in entry.suffixes if not suffix.endswith(_SHARED)]
_LINKING_SUFFIXES = MARKDOWN.suffixes + CANVAS.suffixes + BASE.suffixes
DOCUMENT_SUFFIXES = (*_OWN, *_SHARED)


def format_by_name(path: str) -> Registration | None:
    """The format that the name alone settles, if it does."""
    if ".obsidian" in path and re.fullmatch(rf"(?s){OBSIDIAN_FOLDER}.*\.json", path):
        return SETTINGS
    return next((entry for entry in FORMATS if path.lower().endswith(entry.suffixes)), None)


def is_document_path(path: str) -> bool:
    """Whether the file may be of one of our formats. Most `.json` files turn out not to be."""
    return path.lower().endswith(DOCUMENT_SUFFIXES)


def is_data_file(path: str) -> bool:
    """Whether the name is that of a format other than Markdown."""
    return is_document_path(path) and format_by_name(path) is not MARKDOWN


def is_obsidian_data_file(path: str) -> bool:
    """Whether Obsidian opens the file, and cannot if it holds markers."""
    return format_by_name(path) in (CANVAS, BASE, SETTINGS)


def is_attachment(path: str, error: NotetreeError) -> bool:
    """Whether a file that could not be read is just some other JSON, or too large to tell."""
    is_unread = isinstance(error, NotTextError | TooLargeError)
    return isinstance(error, UnknownFormatError) or (is_unread and not format_by_name(path))


def identify(path: str | None, *texts: str) -> tuple[Format, list[File]]:
    """The format of some versions of one file: by its name, and else by their content."""
    path = path or ""
    if named := format_by_name(path):
        files = [File(text, path) for text in texts]
        written = [file for file in files if file.text.strip()] or files
        if named.is_suffix_ambiguous and not any(map(named.load().recognizes, written)):
            raise UnknownFormatError(f"it is not {named.load().noun}")
        # Among JSON formats the content has the last word, so a misnamed file still works.
        rivals = FORMATS if named.shared_suffixes else ()
        fitting = (one for entry in (named, *rivals) if (one := entry.load()).recognizes(files[-1]))
        return next(fitting, named.load()), files
    sharing = [entry for entry in FORMATS if path.lower().endswith(entry.shared_suffixes)]
    files = [File(text, path, has_shared_suffix=bool(sharing)) for text in texts]
    may_be_json = any(re.match(r'\ufeff?\s*\{\s*"', text) for text in texts)
    candidates = [entry.load() for entry in sharing or (FORMATS if may_be_json else ())]
    each = (next((one for one in candidates if one.recognizes(file)), None) for file in files)
    found = [*filter(None, each)]
    if len(nouns := dict.fromkeys(one.noun for one in found)) > 1:
        raise InputError(f"{' and '.join(nouns)} cannot be merged with each other")
    if sharing and not found:
        raise _unknown(max(files, key=lambda file: len(file.text)), candidates)
    return found[0] if found else MARKDOWN.load(), files


def _unknown(file: File, candidates: list[Format]) -> UnknownFormatError:
    try:
        _ = file.json
    except InputError as error:
        return UnknownFormatError(str(error), error.code)
    return UnknownFormatError(f"it is neither {' nor '.join(one.noun for one in candidates)}")


def has_misleading_suffix(path: str | None, *texts: str) -> bool:
    """Whether only its name is that of a format, as with `Dockerfile.base`.

    In a vault such a file is an attachment. A caller who hands one over means it as text.
    """
    try:
        if format_by_name(path or ""):
            identify(path, *texts)
    except UnknownFormatError:
        return True
    return False


def read_document(text: str, path: str | None = None) -> Note:
    """A mind map or a graph is a note whose sections are its nodes. A blank file has none."""
    if not text.strip():
        return MARKDOWN.load().read(File(text, path or ""))
    found, (file,) = identify(path, text)
    return found.read(file)


def reader_for(path: str, *texts: str) -> Callable[[str, str], Note]:
    """For versions that a caller hands over. What is no sound canvas or base is read as text."""
    if format_by_name(path) not in (CANVAS, BASE):
        return read_document
    try:
        for text in texts:
            read_document(text, path)
    except InputError:
        return parse_note
    return read_document


def read_document_at(text: str, path: str, moment: datetime) -> Note | None:
    """As it was then, by its own timestamps. None if its format has none."""
    found, (file,) = identify(path, text)
    return found.read_at(file, moment)


def diff_text(old: str, new: str, path: str | None = None) -> "NoteDiff":
    """The changes from one version to another. In Markdown, none only if the texts are equal."""
    from notetree.diff.note import Migrations, diff_notes
    from notetree.tree.match import match_trees

    read = reader_for(path or "", old, new)
    before, after = read(old, path or ""), read(new, path or "")
    return diff_notes(before, after, match_trees(before.root, after.root), Migrations())


def merge_text(
    base: str,
    ours: str,
    theirs: str,
    *,
    path: str | None = None,
    markers: Markers | None = None,
    field_rules: Mapping[str, FieldRule] | None = None,
) -> MergeResult:
    """Combine two edits of `base`. A conflict is a part of the result, never an error.

    Without a `path` that tells the format, the content does. JSON that cannot be merged raises.
    Two notes with a blank base are joined if `path` names a day, a week or a month, or is None.
    """
    rules = {key: FieldRule(rule) for key, rule in (field_rules or {}).items()}
    path = None if has_misleading_suffix(path, base, ours, theirs) else path
    found, files = identify(path, base, ours, theirs)
    return found.merge(Sides(*files), MergeOptions(markers or Markers(), rules))


def merge_bytes(files: Sides[bytes], path: str, options: MergeOptions) -> tuple[bytes, MergeResult]:
    """Merge a file of a vault, by the rule for its path and then by its format.

    The encoding merges like any other change. Raises `NotetreeError` if it cannot be merged and
    no side is to be taken.
    """
    if (side := options.ruled_side(path)) is not None:
        return _whole_version(files, side, options)
    try:
        texts = Sides(*map(decode_note, files))
        if options.rule_for(path) is FileRule.CONFLICT and not is_trivial_merge(*texts):
            result = _refuse_by_rule(texts, path, options)
        else:
            result = _merge_by_format(texts, path, options)
    except InputError:
        if not options.takes_one_side:
            raise
        return _whole_version(files, options.preferred, options)
    return encoded(result.text, changed(*map(encoding_of, files))), result


def _merge_by_format(texts: Sides[str], path: str, options: MergeOptions) -> MergeResult:
    """Obsidian cannot open a file that was committed with markers, so their sides merge first."""
    repairs: dict[str, MergeResult] = {}
    if is_obsidian_data_file(path):
        for text in texts:
            bare = text.removeprefix(BOM)
            if not (marker_lines(bare) and is_readable(bare)):
                continue
            sides = without_markers(bare)
            if not any(map(marker_lines, sides[1:])):
                repairs[text] = _merge_by_format(sides._replace(base=""), path, options)
    found, files = identify(path, *(repairs[t].text if t in repairs else t for t in texts))
    result = found.merge(Sides(*files), options)
    for repair in filter(None, map(repairs.get, texts[1:])):
        conflicts, steps = repair.conflicts, repair.resolutions
        result = replace(
            result, conflicts=conflicts + result.conflicts, resolutions=steps + result.resolutions
        )
    # Plugins keep their passwords in this file, under keys of any name.
    return _unquotable(result) if path.rpartition("/")[2] == "data.json" else result


def _unquotable(result: MergeResult) -> MergeResult:
    """Return a result of whose texts and values no message quotes anything."""
    return replace(
        result,
        conflicts=tuple(replace(one, is_quotable=False) for one in result.conflicts),
        resolutions=tuple(replace(step, settled=()) for step in result.resolutions),
    )


def side_left_out(path: str, result: MergeResult, options: MergeOptions) -> int | None:
    """The side of which the merged file does not show everything, if there is one."""
    if result.conflicts and is_data_file(path):
        return other_side(options.preferred)
    rules = {step.rule for step in result.resolutions}
    return next((other for side, other in SIDE_AND_OTHER if options.kept(side) in rules), None)


def _whole_version(
    files: Sides[bytes], side: int, options: MergeOptions
) -> tuple[bytes, MergeResult]:
    if is_trivial_merge(*files):
        return changed(*files), MergeResult(changed(*files).decode(errors="replace"))
    kept = Resolution(options.kept(side))
    return files[side], MergeResult(files[side].decode(errors="replace"), (), (kept,))


def _refuse_by_rule(texts: Sides[str], path: str, options: MergeOptions) -> MergeResult:
    """A note gets markers. Any other file may have to be parsed, and gets none."""
    from notetree.merge.envelope import without_envelope
    from notetree.merge.lines import small_conflict
    from notetree.merge.note import Draft, mark

    if format_by_name(path) is not MARKDOWN:
        raise InputError(".notetree.yaml leaves it to a person", "CONFLICT")
    draft = Draft(small_conflict(Sides(*map(without_envelope, texts))))
    return mark(draft, texts, options.for_note(path))


def holds_links(path: str) -> bool:
    """Whether it is of a format whose links name files of the vault."""
    return path.lower().endswith(_LINKING_SUFFIXES)


def scan_bytes(data: bytes, path: str, context: LintContext) -> Scan | None:
    """None for a file that turns out to be of no format of ours. A bad one is a finding."""
    text = ""
    try:
        text = decode_note(data)
        found, (file,) = identify(path, text)
        return found.scan(file, context._replace(dialect=context.dialect.at(path)))
    except InputError as error:
        # Markers are the usual reason why JSON does not parse.
        is_conflict = marker_lines(text) and not is_attachment(path, error)
        return Scan([conflict_finding()]) if is_conflict else unreadable(path, error)


def scan_change(old: Note, new: Note) -> Iterable[Finding]:
    """For two versions that were read, and so are sound."""
    if not (old.source and new.source):
        return ()
    (was, (before,)), (found, (after,)) = (identify(note.path, note.text) for note in (old, new))
    return found.scan_change(before, after) if found is was else ()


def unreadable(path: str, error: InputError) -> Scan | None:
    finding = Finding("unreadable-note", Severity.ERROR, str(error))
    return None if is_attachment(path, error) else Scan([finding])


def lint_codes() -> set[str]:
    return {code for entry in FORMATS for code in entry.load().codes}

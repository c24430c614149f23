"""The list of formats, and functions that pick a file's format and read, merge or lint the file.

Git starts the merge driver once for each file, so start-up must be fast. A format is imported only
when a file needs it, and the diff and the merge only when they are called. That is why the suffixes
are listed here and not in each format's module.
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
from notetree.merge.markers import Markers, has_unambiguous_markers, marker_lines, without_markers
from notetree.merge.options import OBSIDIAN_FOLDER, FileRule, MergeOptions
from notetree.records.rules import FieldRule
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.threeway import MergeResult, Resolution, Sides, changed, is_trivial_merge
from notetree.tree.node import SIDE_AND_OTHER, other_side

if TYPE_CHECKING:
    from notetree.diff.model import NoteDiff


class Registration(NamedTuple):
    """A format's entry in the registry: its module's name, and the suffixes that it claims."""

    module: str
    # A file with one of these suffixes is in this format, or else is malformed.
    suffixes: tuple[str, ...] = ()
    # A file with one of these suffixes is in this format only if its content is recognized.
    shared_suffixes: tuple[str, ...] = ()
    # True if other programs use one of `suffixes` too, as in `Dockerfile.base`.
    is_suffix_ambiguous: bool = False

    def load(self) -> Format:
        """Import the format's module and return its `FORMAT`."""
        found: Format = import_module(f"notetree.formats.{self.module}").FORMAT
        return found


MARKDOWN = Registration("markdown", NOTE_SUFFIXES)
CANVAS = Registration("canvas", (".canvas",), is_suffix_ambiguous=True)
BASE = Registration("bases", (".base",), is_suffix_ambiguous=True)
# When the content decides, the first format in this list that recognizes the file wins.
FORMATS = (
    MARKDOWN,
    Registration("graph", shared_suffixes=(".json",)),
    Registration("mindmap", (".smm", ".mindmap.json"), shared_suffixes=(".json",)),
    CANVAS,
    BASE,
)
# Obsidian's settings are recognized by their folder. They are merged, but never read or linted.
SETTINGS = Registration("settings")
_SHARED = tuple(dict.fromkeys(suffix for entry in FORMATS for suffix in entry.shared_suffixes))
_OWN = [suffix for entry in FORMATS for suffix in entry.suffixes if not suffix.endswith(_SHARED)]
_LINKING_SUFFIXES = MARKDOWN.suffixes + CANVAS.suffixes + BASE.suffixes
DOCUMENT_SUFFIXES = (*_OWN, *_SHARED)


def format_by_name(path: str) -> Registration | None:
    """Return the registry's entry for the file format that `path` alone implies, or None.

    The result is None for an unknown suffix, and for a plain `.json`, where the content decides.
    But a `.json` in Obsidian's settings folder gives the settings format.
    """
    if ".obsidian" in path and re.fullmatch(rf"(?s){OBSIDIAN_FOLDER}.*\.json", path):
        return SETTINGS
    return next((entry for entry in FORMATS if path.lower().endswith(entry.suffixes)), None)


def is_document_path(path: str) -> bool:
    """Return whether `path` has a suffix that one of our formats uses.

    That includes `.json`, although most such files turn out not to be in any of the formats.
    """
    return path.lower().endswith(DOCUMENT_SUFFIXES)


def is_data_file(path: str) -> bool:
    """Return whether `path` has the suffix of a format other than Markdown, such as `.json`."""
    return is_document_path(path) and format_by_name(path) is not MARKDOWN


def is_obsidian_data_file(path: str) -> bool:
    """Return whether `path` is a canvas, a base or a settings file of Obsidian.

    Obsidian cannot open such a file if it contains conflict markers.
    """
    return format_by_name(path) in (CANVAS, BASE, SETTINGS)


def is_attachment(path: str, error: NotetreeError) -> bool:
    """Return whether a file that failed to parse with `error` is an attachment, not a broken note.

    That is so if its content is in no known format, or if it is binary or too large and its name
    implies no format.
    """
    is_unread = isinstance(error, NotTextError | TooLargeError)
    return isinstance(error, UnknownFormatError) or (is_unread and not format_by_name(path))


def identify(path: str | None, *texts: str) -> tuple[Format, list[File]]:
    """Return the format of some versions of one file, and each of the `texts` wrapped as a `File`.

    The name decides where it can, and otherwise the content. The default is Markdown. Raise
    `UnknownFormatError` for unrecognized content under a suffix such as `.json`, and `InputError`
    if the versions are in different formats.
    """
    path = path or ""
    if named := format_by_name(path):
        files = [File(text, path) for text in texts]
        written = [file for file in files if file.text.strip()] or files
        if named.is_suffix_ambiguous and not any(map(named.load().recognizes, written)):
            raise UnknownFormatError(f"it is not {named.load().noun}")
        # Among JSON formats the content has the last word, so a misnamed file still works.
        rivals = FORMATS if named.shared_suffixes else ()
        fitting = (
            loaded for entry in (named, *rivals) if (loaded := entry.load()).recognizes(files[-1])
        )
        return next(fitting, named.load()), files
    sharing = [entry for entry in FORMATS if path.lower().endswith(entry.shared_suffixes)]
    files = [File(text, path, has_shared_suffix=bool(sharing)) for text in texts]
    may_be_json = any(re.match(r'\ufeff?\s*\{\s*"', text) for text in texts)
    candidates = [entry.load() for entry in sharing or (FORMATS if may_be_json else ())]
    each = (
        next((candidate for candidate in candidates if candidate.recognizes(file)), None)
        for file in files
    )
    found = [*filter(None, each)]
    if len(nouns := dict.fromkeys(match.noun for match in found)) > 1:
        raise InputError(f"{' and '.join(nouns)} cannot be merged with each other")
    if sharing and not found:
        raise _unknown(max(files, key=lambda file: len(file.text)), candidates)
    return found[0] if found else MARKDOWN.load(), files


def _unknown(file: File, candidates: list[Format]) -> UnknownFormatError:
    """Return the error for a file that none of `candidates` recognizes.

    If the file is not valid JSON, the message is the syntax error.
    """
    try:
        _ = file.json
    except InputError as error:
        return UnknownFormatError(str(error), error.code)
    return UnknownFormatError(
        f"it is neither {' nor '.join(candidate.noun for candidate in candidates)}"
    )


def has_misleading_suffix(path: str | None, *texts: str) -> bool:
    """Return whether `path` ends in `.canvas` or `.base`, but none of `texts` is in that format.

    An example is `Dockerfile.base`. In a vault such a file is an attachment, but a caller who
    passes one in directly wants it treated as text.
    """
    try:
        if format_by_name(path or ""):
            identify(path, *texts)
    except UnknownFormatError:
        return True
    return False


def read_document(text: str, path: str | None = None) -> Note:
    """Parse `text` into a `Note`, in the format that `path` or else the content implies.

    The nodes of a JSON document, such as a mind map, become the note's sections. Blank text gives
    an empty note.
    """
    if not text.strip():
        return MARKDOWN.load().read(File(text, path or ""))
    found, (file,) = identify(path, text)
    return found.read(file)


def reader_for(path: str, *texts: str) -> Callable[[str, str], Note]:
    """Return the function with which to parse `texts`, which are versions of the file at `path`.

    That is `read_document`, unless a version of a canvas or a base is malformed. Then all versions
    are to be read as Markdown, by `parse_note`.
    """
    if format_by_name(path) not in (CANVAS, BASE):
        return read_document
    try:
        for text in texts:
            read_document(text, path)
    except InputError:
        return parse_note
    return read_document


def read_document_at(text: str, path: str, moment: datetime) -> Note | None:
    """Parse the file `path` as it was at `moment`, going by the timestamps inside its `text`.

    Return None if its format has no timestamps. Only the JSON project graphs of the app Umtri have
    them.
    """
    found, (file,) = identify(path, text)
    return found.read_at(file, moment)


def diff_text(old: str, new: str, path: str | None = None) -> "NoteDiff":
    """Return the changes from `old` to `new`, two versions of one file in any supported format.

    For Markdown, the diff is empty only if the texts are equal.
    """
    from notetree.diff.note import Migrations, diff_notes
    from notetree.tree.match_headings import match_trees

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
    """Merge `ours` and `theirs`, two edits of `base`.

    Conflicts are returned in the result, not raised. `markers` sets how conflict markers look, and
    `field_rules` says, by key, how to settle a field that both sides changed. The format is chosen
    by `path`, or else by the content. JSON that cannot be merged raises `NotetreeError`. If `base`
    is blank, the two notes are joined into one when `path` is None or names a day, a week or a
    month.
    """
    rules = {key: FieldRule(rule) for key, rule in (field_rules or {}).items()}
    path = None if has_misleading_suffix(path, base, ours, theirs) else path
    found, files = identify(path, base, ours, theirs)
    return found.merge(Sides(*files), MergeOptions(markers or Markers(), rules))


def merge_bytes(files: Sides[bytes], path: str, options: MergeOptions) -> tuple[bytes, MergeResult]:
    """Merge three versions of a vault's file, and return the merged bytes with the merge's result.

    A rule for `path` in the settings comes first, and then the file's format. A change of encoding
    merges like any other change. If the file cannot be merged, raise `InputError`, unless `options`
    says to take one side.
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
    """Merge the three `texts` of the file `path` by their format, such as Markdown or JSON.

    If a version of an Obsidian canvas, base or settings file was committed with conflict markers,
    Obsidian cannot open it. So the two sides between its markers are first merged with each other.
    """
    repairs: dict[str, MergeResult] = {}
    if is_obsidian_data_file(path):
        for text in texts:
            bare = text.removeprefix(BOM)
            if not (marker_lines(bare) and has_unambiguous_markers(bare)):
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
    """Return a copy of `result` marked so that messages never quote its texts or values."""
    return replace(
        result,
        conflicts=tuple(replace(conflict, is_quotable=False) for conflict in result.conflicts),
        resolutions=tuple(replace(step, settled=()) for step in result.resolutions),
    )


def side_left_out(path: str, result: MergeResult, options: MergeOptions) -> int | None:
    """Return the side (`OURS` or `THEIRS`) that lost changes in a file's merge, or None.

    That happens when a rule or a person kept only the other side. It also happens in a conflicted
    file that is not Markdown, which has no markers to hold both sides.
    """
    if result.conflicts and is_data_file(path):
        return other_side(options.preferred)
    rules = {step.rule for step in result.resolutions}
    return next((other for side, other in SIDE_AND_OTHER if options.kept(side) in rules), None)


def _whole_version(
    files: Sides[bytes], side: int, options: MergeOptions
) -> tuple[bytes, MergeResult]:
    """Merge by taking one side's whole file, and return its bytes with the merge's result.

    `side` is `OURS` or `THEIRS`. If only one side changed the file, or both made the same change,
    that version is taken instead.
    """
    if is_trivial_merge(*files):
        return changed(*files), MergeResult(changed(*files).decode(errors="replace"))
    kept = Resolution(options.kept(side))
    return files[side], MergeResult(files[side].decode(errors="replace"), (), (kept,))


def _refuse_by_rule(texts: Sides[str], path: str, options: MergeOptions) -> MergeResult:
    """Return a conflict for a file that the settings say must never be merged automatically.

    A note gets conflict markers. Any other file raises `InputError`, as markers might stop a
    program from parsing it.
    """
    from notetree.merge.envelope import without_envelope
    from notetree.merge.lines import small_conflict
    from notetree.merge.note import MergeDraft, mark

    if format_by_name(path) is not MARKDOWN:
        raise InputError(".notetree.yaml leaves it to a person", "CONFLICT")
    draft = MergeDraft(small_conflict(Sides(*map(without_envelope, texts))))
    return mark(draft, texts, options.for_note(path))


def holds_links(path: str) -> bool:
    """Return whether `path` is a note, canvas or base, which can link to the vault's files."""
    return path.lower().endswith(_LINKING_SUFFIXES)


def scan_bytes(data: bytes, path: str, context: LintContext) -> Scan | None:
    """Lint `data`, the content of the file `path`, and return its findings, links and anchors.

    A malformed file gives a finding rather than an exception. Return None if the file turns out to
    be in no known format.
    """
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
    """Return format-specific warnings about the change of a file from `old` to `new`.

    An example is a bug that was reopened in a JSON project graph. Both versions have been parsed
    already, so neither is malformed. There are no warnings for Markdown, or if the format changed.
    """
    if not (old.source and new.source):
        return ()
    (was, (before,)), (found, (after,)) = (identify(note.path, note.text) for note in (old, new))
    return found.scan_change(before, after) if found is was else ()


def unreadable(path: str, error: InputError) -> Scan | None:
    """Return the lint result for the file `path`, which failed to parse with `error`.

    Its only finding is that error. Return None if the file is just an attachment.
    """
    finding = Finding("unreadable-note", Severity.ERROR, str(error))
    return None if is_attachment(path, error) else Scan([finding])


def lint_codes() -> set[str]:
    """Return the codes of all lint findings that any format can report.

    This imports every format.
    """
    return {code for entry in FORMATS for code in entry.load().codes}

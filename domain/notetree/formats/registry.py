"""Pick a file's format, by its name and else by its content, and read or merge it as that.

The JSON formats are imported only when they are met, as the merge driver must start fast.
"""

import gc
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from notetree.errors import NotetreeError, TooLargeError, UnknownFormatError
from notetree.markdown.model import Note
from notetree.markdown.parse import NOTE_SUFFIXES, is_note_path, parse_note
from notetree.merge.markers import Markers
from notetree.merge.note import merge_markdown
from notetree.records.rules import FieldRule
from notetree.text.encoding import BOM, decode_note, encoding_of
from notetree.text.patterns import pattern
from notetree.threeway import MergeResult, Sides, changed

_MAP_SUFFIXES = (".smm", ".mindmap.json")
DOCUMENT_SUFFIXES = (*NOTE_SUFFIXES, ".smm", ".json")
_OBJECT = pattern(r'\ufeff?\s*\{\s*"')
# Enough to know a map or a graph by, even when it is cut short or nested too deeply.
_SIGNS = pattern(r'"data"\s*:\s*\{(?s:.{0,2000}?)"text"\s*:|"nodes"\s*:\s*\[\s*\{[^{}]*"label"')
_TREE_SIGNS = pattern(r'"children"\s*:\s*\[|"parent"\s*:')


def is_document_path(path: str) -> bool:
    """Whether the file may be one. Most `.json` files turn out not to be."""
    return path.lower().endswith(DOCUMENT_SUFFIXES)


def is_map_path(path: str) -> bool:
    return path.lower().endswith(_MAP_SUFFIXES)


def is_attachment(path: str, error: NotetreeError) -> bool:
    """Whether a file that could not be read is just some other JSON, or too large to tell."""
    is_untold = error.code == "NOT_TEXT" or isinstance(error, TooLargeError)
    return isinstance(error, UnknownFormatError) or (
        is_untold and not (is_note_path(path) or is_map_path(path))
    )


def is_json(path: str | None, *texts: str) -> bool:
    if path and is_document_path(path):
        return not is_note_path(path)
    return any(_OBJECT.match(text) and _SIGNS.search(text) for text in texts)


def read_document(text: str, path: str | None = None) -> Note:
    """A mind map or a graph is a note whose sections are its nodes."""
    if not text.strip() or not is_json(path, text):
        return parse_note(text, path or "note.md")
    from notetree.formats.json_files import as_note, open_json

    with json_errors(path, text), _uncollected():
        found, document = open_json(text, path or "")
        return as_note(found, found.read(document), text, path or "")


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
    """
    if not is_json(path, base, ours, theirs):
        with _uncollected():
            return merge_markdown(base, ours, theirs, markers=markers, field_rules=field_rules)
    from notetree.formats.json_files import merge_json

    merge_body = partial(merge_markdown, markers=markers, field_rules=None)
    with json_errors(path, base, ours, theirs), _uncollected():
        return merge_json(Sides(base, ours, theirs), path or "", merge_body)


@contextmanager
def json_errors(path: str | None, *texts: str) -> Iterator[None]:
    """A map or a graph that is broken is an error. Other JSON is none of our business."""
    try:
        yield
    except NotetreeError as error:
        looks_so = any(_SIGNS.search(text) and _TREE_SIGNS.search(text) for text in texts)
        is_unknown = isinstance(error, UnknownFormatError)
        is_meant = is_map_path(path or "") or (looks_so and not is_unknown)
        raise (NotetreeError if is_meant else UnknownFormatError)(str(error), error.code) from None


@contextmanager
def _uncollected() -> Iterator[None]:
    """Building a large tree frees little, and the collector's passes would take a third of it."""
    # Only the thread that found it on turns it off, or it could be left off for good.
    if was_enabled := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def merge_bytes(
    files: Sides[bytes], path: str, markers: Markers, field_rules: Mapping[str, FieldRule]
) -> tuple[bytes, MergeResult]:
    """The encoding merges like any other change. Raises `NotetreeError` if a file is no note."""
    result = merge_text(
        *map(decode_note, files), path=path, markers=markers, field_rules=field_rules
    )
    return encoded(result.text, changed(*map(encoding_of, files))), result


def encoded(text: str, encoding: str) -> bytes:
    # UTF-16 cannot be read back without its BOM.
    text = text if encoding == "utf-8" else BOM + text.removeprefix(BOM)
    return text.encode(encoding, "backslashreplace")

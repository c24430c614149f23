"""Merge notes as they are stored: bytes in, bytes out."""

from collections.abc import Mapping

from notetree.documents import merge_text
from notetree.merge.fields import FieldRule
from notetree.merge.markers import Markers
from notetree.merge.model import MergeResult, Sides, changed
from notetree.text.encoding import BOM, decode_note, encoding_of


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

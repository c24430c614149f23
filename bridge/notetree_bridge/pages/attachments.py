"""Prepare the type, size and preview image of each attachment in a proposal, for its page."""

from base64 import b64encode
from collections.abc import Iterable
from typing import NamedTuple

from notetree.text.lines import counted
from notetree_bridge.media_types import MAX_BYTES, RASTER, TYPES, raster_type, suffix_of
from notetree_bridge.store.records import FileEdit

# The most bytes of images that one page embeds.
_MOST_IMAGE_BYTES = 2 * MAX_BYTES


class ShownAttachment(NamedTuple):
    """What the review page shows of one attachment: its type, size and perhaps the image."""

    media_type: str
    size: str
    # True if the suffix says image but the bytes do not.
    is_false_image: bool
    # A `data:` URL, if the file is a new raster image and the page has room for it.
    image: str | None


def shown_attachments(edits: Iterable[FileEdit], with_images: bool) -> dict[str, ShownAttachment]:
    """Map the path of each attachment in a proposal's `edits` to its type and size, for display.

    If `with_images` is true, new images also get an inline preview, up to a total size.
    """
    shown, room = {}, _MOST_IMAGE_BYTES if with_images else 0
    for edit in edits:
        if suffix_of(edit.name) not in TYPES:
            continue
        data, named = edit.proposed or edit.base or b"", TYPES[suffix_of(edit.name)]
        real, image = raster_type(data), None
        if real and edit.base is None and len(data) <= room:
            room -= len(data)
            image = f"data:{real};base64,{b64encode(data).decode()}"
        is_false = named in RASTER and not real
        shown[edit.name] = ShownAttachment(real or named, _size(len(data)), is_false, image)
    return shown


def _size(count: int) -> str:
    """Format `count` bytes for people, as "12 bytes", "34 kB" or "5.6 MB"."""
    if count < 1024:
        return counted(count, "byte")
    return f"{count / 1024:,.0f} kB" if count < 1024**2 else f"{count / 1024**2:.1f} MB"

"""The types of attachment that the servers know, and the limit on their size.

`notetree diff --html` imports this, so it must need none of the server's libraries.
"""

import re
from posixpath import splitext

from notetree.limits import MAX_NOTE_BYTES

MAX_BYTES = MAX_NOTE_BYTES
TOO_LARGE = "the attachment is larger than the limit of 10 MB"
_OFFICE = "application/vnd.openxmlformats-officedocument"
# The media type of each file extension. `mimetypes` differs between systems and Python versions.
TYPES = {
    **{kind: f"image/{kind}" for kind in ("avif", "bmp", "gif", "heic", "jpeg", "png", "tiff")},
    "jpg": "image/jpeg",
    "svg": "image/svg+xml",
    "tif": "image/tiff",
    "webp": "image/webp",
    "mkv": "video/x-matroska",
    "mov": "video/quicktime",
    "mp4": "video/mp4",
    "ogv": "video/ogg",
    "webm": "video/webm",
    "3gp": "video/3gpp",
    "flac": "audio/flac",
    "m4a": "audio/mp4",
    "mp3": "audio/mpeg",
    "ogg": "audio/ogg",
    "opus": "audio/ogg",
    "wav": "audio/wav",
    "pdf": "application/pdf",
    "epub": "application/epub+zip",
    "doc": "application/msword",
    "docx": f"{_OFFICE}.wordprocessingml.document",
    "xls": "application/vnd.ms-excel",
    "xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    "ppt": "application/vnd.ms-powerpoint",
    "pptx": f"{_OFFICE}.presentationml.presentation",
    "zip": "application/zip",
}
# Patterns for the first bytes of the image formats that all browsers show and that hold no script.
RASTER = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
    "image/avif": rb"(?s)....ftypavi[fs]",
    "image/bmp": rb"(?s)BM....\0\0\0\0",
}


def suffix_of(path: str) -> str:
    """Return a path's extension in lower case, without the dot."""
    return splitext(path)[1][1:].lower()


def raster_type(data: bytes) -> str | None:
    """Return the media type of a PNG, JPEG, GIF, WebP, AVIF or BMP by its first bytes, or None."""
    return next((kind for kind, start in RASTER.items() if re.match(start, data)), None)

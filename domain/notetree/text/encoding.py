"""Decode a note's bytes as UTF-8 or UTF-16, refuse anything else, and encode text again."""

import codecs

from notetree.errors import NotTextError
from notetree.limits import check_note_size

BOM = "\ufeff"


def encoding_of(data: bytes) -> str:
    """Return the codec for `data`: UTF-16 if it starts with a UTF-16 BOM, and otherwise UTF-8.

    Each of these codecs keeps a BOM in the decoded text, so encoding again gives the same bytes.
    """
    if data.startswith(codecs.BOM_UTF16_LE):
        return "utf-16-le"
    return "utf-16-be" if data.startswith(codecs.BOM_UTF16_BE) else "utf-8"


def encoded(text: str, encoding: str) -> bytes:
    """Return `text` as bytes in `encoding`. UTF-16 always gets a BOM.

    A character that cannot be encoded, such as a lone surrogate, becomes a backslash escape.
    """
    # UTF-16 cannot be read back without its BOM.
    text = text if encoding == "utf-8" else BOM + text.removeprefix(BOM)
    return text.encode(encoding, "backslashreplace")


def decode_note(data: bytes) -> str:
    """Return the text of a file that is UTF-8, or UTF-16 with a BOM. A BOM stays in the text.

    Raise NotTextError for binary data and for other encodings, since a wrong guess garbles text.
    Data above the size limit for notes raises an error too.
    """
    check_note_size(len(data))
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        raise NotTextError("the file is UTF-32; save it as UTF-8")
    encoding = encoding_of(data)
    if encoding == "utf-8" and b"\0" in data:
        if _is_bare_utf16(data):
            raise NotTextError("the file looks like UTF-16 without a BOM; save it as UTF-8")
        raise NotTextError("the file is binary (it holds NUL bytes), not Markdown text")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        if encoding != "utf-8":
            raise NotTextError("the file is broken UTF-16; save it again as UTF-8") from None
        line = data.count(b"\n", 0, error.start) + 1
        raise NotTextError(
            f"line {line} is not valid UTF-8 (Windows-1252 or another legacy encoding?); "
            "save the file as UTF-8"
        ) from None


def _is_bare_utf16(data: bytes) -> bool:
    """Return whether `data` looks like UTF-16 without a BOM.

    Latin text in UTF-16 has many NUL bytes, nearly all at even or nearly all at odd offsets.
    """
    fewer, more = sorted((data[0:4096:2].count(0), data[1:4096:2].count(0)))
    return more * 4 > len(data[:4096]) and fewer * 10 < more

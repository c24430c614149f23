"""Turn a file's bytes into text, or say why they are not text."""

import codecs

from notetree.errors import NotTextError
from notetree.limits import check_note_size

BOM = "\ufeff"


def encoding_of(data: bytes) -> str:
    """The codec for `data`. Each keeps a BOM in the text, so encoding again gives the bytes."""
    if data.startswith(codecs.BOM_UTF16_LE):
        return "utf-16-le"
    return "utf-16-be" if data.startswith(codecs.BOM_UTF16_BE) else "utf-8"


def encoded(text: str, encoding: str) -> bytes:
    # UTF-16 cannot be read back without its BOM.
    text = text if encoding == "utf-8" else BOM + text.removeprefix(BOM)
    return text.encode(encoding, "backslashreplace")


def decode_note(data: bytes) -> str:
    """Read UTF-8, or UTF-16 with a BOM. Other encodings are refused: a guess garbles text."""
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
    """Latin text in UTF-16 has its NUL bytes all at even, or all at odd, offsets."""
    fewer, more = sorted((data[0:4096:2].count(0), data[1:4096:2].count(0)))
    return more * 4 > len(data[:4096]) and fewer * 10 < more

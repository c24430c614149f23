"""Replace long encoded data, such as a base64 image, with a short placeholder in a diff."""

import re
from collections.abc import Iterator

# Matches the data of a data URI, and bare base64, which may be split into lines as Excalidraw's is.
# A short last line could as well be a word, so it counts only if it is padded.
_ENCODED = re.compile(
    r"""(?xm) (?P<uri> data:[\w.+-]{1,40}/[\w.+;=-]{1,80}, ) [\w%+/=.-]{100,}+
    | ^ [ \t]*+ [A-Za-z0-9+/]{60,}+
      (?: \n{1,2} [ \t]*+ (?: [A-Za-z0-9+/]{20,}+ =* | [A-Za-z0-9+/]++ ={1,3} ) $ ){2,}+
    | (?<![A-Za-z0-9+/]) [A-Za-z0-9+/]{200,}+ =*"""
)
CHANGED = ", changed"


def without_encoded_data(old: str, new: str) -> tuple[str, str]:
    """Return the texts `old` and `new` with each long run of base64 replaced by "⟨encoded data⟩".

    So is a long data URI's payload. In `new`, the placeholder also says if the data changed.
    """
    was, now = ([found[0] for found in _encoded_data(text)] for text in (old, new))
    if len(was) == len(now):
        changed = [before != after for before, after in zip(was, now, strict=True)]
    else:
        gone, come = {*was} - {*now}, {*now} - {*was}
        changed = [bool(gone) and data in come for data in now]
    return _described(old, [False] * len(was)), _described(new, changed)


def _described(text: str, changed: list[bool]) -> str:
    """Return `text` with each stretch of encoded data, such as base64, replaced by a placeholder.

    `changed` has one flag for each stretch, which makes its placeholder say that the data changed.
    """
    if not changed:
        return text
    pieces, done = [], 0
    for found, is_changed in zip(_encoded_data(text), changed, strict=True):
        pieces += [text[done : found.start()], found["uri"] or ""]
        pieces.append(f"⟨encoded data{CHANGED}⟩" if is_changed else "⟨encoded data⟩")
        done = found.end()
    return "".join(pieces) + text[done:]


def _encoded_data(text: str) -> Iterator[re.Match[str]]:
    """Yield the regex match of each long run of base64, and of each long data URI, in `text`.

    A `data:text/` URI is skipped unless it is in base64, since people can read it. Base64 mixes
    cases and digits, and about one character in 64 is a slash. A list of hashes, a long number or a
    path is not like that, and is skipped too.
    """
    for found in _ENCODED.finditer(text):
        is_mixed = all(re.search(signs, found[0]) for signs in ("[a-z]", "[A-Z]", r"\d"))
        uri = found["uri"] or ""
        # Text in a data URI can be read, unless it is in base64.
        if uri.startswith("data:text/") and "base64" not in uri:
            continue
        if uri or (is_mixed and found[0].count("/") * 16 < len(found[0])):
            yield found

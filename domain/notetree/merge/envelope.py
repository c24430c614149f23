"""The BOM, line endings, final newline and Unicode form, which are merged apart from the text."""

import re
from collections.abc import Iterable

from notetree.text.align import equal_pairs, gaps
from notetree.text.encoding import BOM
from notetree.text.lines import line_endings, split_lines, with_lf
from notetree.text.words import nfc
from notetree.threeway import Sides, changed

# A chunk runs from space to space, like a whole link. A word also ends at punctuation.
_CHUNK, _WORD = r"\S+", r"[^\s!-/:-@\[-`{-~、。]+"
# Anything but CJK compatibility ideographs.
_COMPOSABLE = "[^\uf900-\ufaff\U0002f800-\U0002fa1f]+"


def without_envelope(text: str) -> str:
    """`text` with no BOM, with composed accents (NFC), and every line ended by LF."""
    text = _composed(with_lf(text.removeprefix(BOM)))
    return text + "\n" if text and not text.endswith("\n") else text


def with_envelope(merged: str, texts: Sides[str], *, ends_in_marker: bool) -> str:
    """A result with LF endings, in the envelope that merging those of `texts` gives."""
    if not merged:
        return merged
    # An empty text says nothing of its author's habits.
    base, ours, theirs = texts.base, texts.ours or texts.base, texts.theirs or texts.base
    texts = Sides(base, ours, theirs)
    merged = with_endings(_with_unicode_forms(merged, texts), texts)
    unended = changed(*(text[-1:] not in ("", "\n", "\r") for text in texts))
    if unended and not ends_in_marker:
        merged = merged.removesuffix("\n").removesuffix("\r")
    return BOM + merged if changed(*(text.startswith(BOM) for text in texts)) else merged


def _composed(text: str) -> str:
    """Return a text in NFC, except for the variants of ideographs, which tell names apart."""
    return text if nfc(text) == text else re.sub(_COMPOSABLE, lambda run: nfc(run[0]), text)


def _with_unicode_forms(merged: str, texts: Sides[str]) -> str:
    """Spell each line as the sides do. In a line that is new, spell each word so."""
    if all(nfc(text) == text for text in texts):
        return merged
    sources = Sides(*(with_lf(text.removeprefix(BOM)) for text in texts))
    lines = merged.split("\n")
    known = [_spellings(lines, source.split("\n")) for source in sources]
    words = [
        {_composed(word): word for unit in (_WORD, _CHUNK) for word in re.findall(unit, source)}
        for source in sources
    ]

    def word(found: re.Match[str]) -> str:
        return _chosen(side.get(found[0]) for side in words) or found[0]

    def chunk(found: re.Match[str]) -> str:
        return _chosen(side.get(found[0]) for side in words) or re.sub(_WORD, word, found[0])

    return "\n".join(
        _chosen(side.get(k) for side in known) or re.sub(_CHUNK, chunk, line)
        for k, line in enumerate(lines)
    )


def _chosen(spellings: Iterable[str | None]) -> str | None:
    """Return the spelling of the side that changed it, given the base's, ours and theirs."""
    was, *sides = spellings
    present = {spelling for spelling in sides if spelling}
    return max(present - {was} or present, default=None)


def _spellings(lines: list[str], written: list[str]) -> dict[int, str]:
    """For each of `lines` that is among the `written` ones in any form, return it as written."""
    return {i: written[j] for i, j in equal_pairs(lines, [*map(_composed, written)])}


def with_endings(merged: str, texts: Sides[str]) -> str:
    """Return a text whose lines all end in LF, with the endings that they have in `texts`."""
    base, ours, theirs = (set(line_endings(text)) for text in texts)
    converted = [side for side in (ours, theirs) if len(side) == 1 and side != base]
    used = max(converted, key=sorted) if converted else base | ours | theirs
    if len(used) < 2:
        return merged.replace("\n", min(used, default="\n"))
    # In a note with mixed endings, each line keeps its own.
    lines = merged.split("\n")[:-1]
    known = [_endings_of(lines, text) for text in texts]
    ending = min(used)
    for k, line in enumerate(lines):
        was, one, other = (endings.get(k) for endings in known)
        ending = changed(was, one or was, other or was) or ending
        lines[k] = line + ending
    return "".join(lines)


def _endings_of(lines: list[str], text: str) -> dict[int, str]:
    """For each of `lines` that stands in `text`, the ending that it has there."""
    ended = split_lines(text.removeprefix(BOM))
    contents = [line.rstrip("\r\n") for line in ended]
    pairs = equal_pairs(lines, contents)
    # An edited line takes the place, and so the ending, of the one that it replaces.
    for i, i_end, j, j_end in list(gaps(pairs, len(lines), len(contents))):
        pairs += zip(range(i, i_end), range(j, j_end), strict=False)
    return {i: ended[j][len(contents[j]) :] for i, j in pairs}

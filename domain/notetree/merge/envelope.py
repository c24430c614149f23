"""Remove a note's envelope before a merge, and put the merged envelope back afterwards.

The envelope is what an editor does not show: the BOM, the line endings, the final newline and the
Unicode form. It is merged separately from the text.
"""

import re
from collections.abc import Iterable

from notetree.text.align import equal_pairs, gaps
from notetree.text.encoding import BOM
from notetree.text.lines import line_endings, split_lines, with_lf
from notetree.text.words import nfc
from notetree.threeway import Sides, changed

# A chunk runs from space to space, like a whole link. A word also ends at punctuation.
_CHUNK, _WORD = r"\S+", r"[^\s!-/:-@\[-`{-~、。]+"
# Matches anything but CJK compatibility ideographs, which NFC would replace.
_COMPOSABLE = "[^\uf900-\ufaff\U0002f800-\U0002fa1f]+"


def without_envelope(text: str) -> str:
    """Return `text` normalised for merging: no BOM, Unicode form NFC, every line ended by LF."""
    text = _composed(with_lf(text.removeprefix(BOM)))
    return text + "\n" if text and not text.endswith("\n") else text


def with_envelope(merged: str, texts: Sides[str], *, ends_in_marker: bool) -> str:
    """Return `merged` with the BOM, line endings, final newline and Unicode form it should have.

    Each of these is merged three ways from the input `texts`. If `ends_in_marker`, the last line is
    a conflict marker, and keeps its newline. An empty `merged` stays empty.
    """
    if not merged:
        return merged
    # An empty side shows no line endings or BOM, so it counts as unchanged.
    base, ours, theirs = texts.base, texts.ours or texts.base, texts.theirs or texts.base
    texts = Sides(base, ours, theirs)
    merged = with_endings(_with_unicode_forms(merged, texts), texts)
    unended = changed(*(text[-1:] not in ("", "\n", "\r") for text in texts))
    if unended and not ends_in_marker:
        merged = merged.removesuffix("\n").removesuffix("\r")
    return BOM + merged if changed(*(text.startswith(BOM) for text in texts)) else merged


def _composed(text: str) -> str:
    """Return `text` in NFC, but keep CJK compatibility ideographs, which distinguish names."""
    return text if nfc(text) == text else re.sub(_COMPOSABLE, lambda run: nfc(run[0]), text)


def _with_unicode_forms(merged: str, texts: Sides[str]) -> str:
    """Return the NFC text `merged` with its accents composed or decomposed as the inputs had them.

    `texts` are the merge's three inputs. A line found in them is written as it is there. In any
    other line, the same is done word by word.
    """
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
        """Return the matched word with its accents composed or decomposed as in the merge's inputs.

        A word that no input has is returned unchanged.
        """
        return _chosen(side.get(found[0]) for side in words) or found[0]

    def chunk(found: re.Match[str]) -> str:
        """Return the matched text with its accents composed or decomposed as in the merge's inputs.

        The match is a run of non-space characters. It is looked up in base, ours and theirs, as a
        whole or else word by word.
        """
        return _chosen(side.get(found[0]) for side in words) or re.sub(_WORD, word, found[0])

    return "\n".join(
        _chosen(side.get(k) for side in known) or re.sub(_CHUNK, chunk, line)
        for k, line in enumerate(lines)
    )


def _chosen(spellings: Iterable[str | None]) -> str | None:
    """Merge three Unicode `spellings` of one text (composed or decomposed), and return the winner.

    They are the base's, ours and theirs, with None where a version lacks the text. A side that
    differs from the base wins. Return None if both sides lack the text.
    """
    was, *sides = spellings
    present = {spelling for spelling in sides if spelling}
    return max(present - {was} or present, default=None)


def _spellings(lines: list[str], written: list[str]) -> dict[int, str]:
    """Map the index of each of `lines` to the same line in `written`, in its Unicode form there.

    `lines` are in form NFC, while `written` may have decomposed accents. Lines that `written` lacks
    are left out.
    """
    return {i: written[j] for i, j in equal_pairs(lines, [*map(_composed, written)])}


def with_endings(merged: str, texts: Sides[str]) -> str:
    """Return `merged`, whose lines all end in LF, with the line endings that merging `texts` gives.

    A side that converted the whole note wins. In a note with mixed endings, each line keeps its
    own.
    """
    base, ours, theirs = (set(line_endings(text)) for text in texts)
    converted = [side for side in (ours, theirs) if len(side) == 1 and side != base]
    used = max(converted, key=sorted) if converted else base | ours | theirs
    if len(used) < 2:
        return merged.replace("\n", min(used, default="\n"))
    lines = merged.split("\n")[:-1]
    known = [_endings_of(lines, text) for text in texts]
    ending = min(used)
    for k, line in enumerate(lines):
        was, in_ours, in_theirs = (endings.get(k) for endings in known)
        ending = changed(was, in_ours or was, in_theirs or was) or ending
        lines[k] = line + ending
    return "".join(lines)


def _endings_of(lines: list[str], text: str) -> dict[int, str]:
    """Map the index of each of `lines` to the line ending that the same line has in `text`.

    An edited line gets the ending of the line that it replaces, and an inserted line is left out.
    """
    ended = split_lines(text.removeprefix(BOM))
    contents = [line.rstrip("\r\n") for line in ended]
    pairs = equal_pairs(lines, contents)
    for i, i_end, j, j_end in list(gaps(pairs, len(lines), len(contents))):
        pairs += zip(range(i, i_end), range(j, j_end), strict=False)
    return {i: ended[j][len(contents[j]) :] for i, j in pairs}

"""Judge a change of wording: is it only layout, only links, or a replacement?

A change of layout or of links is the only kind that combines with another change to its sentence.
"""

import re
from itertools import pairwise

from notetree.markdown.conventions import (
    ADDRESS,
    BlockParts,
    gist,
    is_finished,
    is_recurring,
    is_tick,
    split_block,
    without_task_marks,
)
from notetree.markdown.tree import PROSE, TextNode
from notetree.records.rules import is_placeholder
from notetree.text.align import Pair, equal_pairs, hunks
from notetree.text.words import chunks, is_respelled, spaced_tokens, tokens, words
from notetree.threeway import Sides, changed, is_trivial_merge

_QUOTE_SIGNS = re.compile(r"(?m)^[ \t>]+")
_LIST_NUMBER = re.compile(r"\A([ \t>]*)\d+(?=[.)]\s)")

# Each group is the words that a link shows.
_WIKILINK = r"!?\[\[(?:[^\[\]|\n]*\|)?([^\[\]\n]*)\]\]"
_LINK = rf"{_WIKILINK}|!?\[([^\[\]]*)\]\((?:[^()\n]|\([^()]*\))*\)|\[([^\[\]]*)\]\[[^\[\]]*\]"
_TARGET = r"(?<=\[\[)[^\[\]|\n]+|(?<=\]\()[^()\n]+|(?<=\]\[)[^\[\]\n]+"
_CODE_OR_MATH = r"`[^`\n]+`|\$[^$\s][^$\n]*\$"
_LINK_OR_WORD = f"{_CODE_OR_MATH}|{_LINK}" + r"|(?s:[^\W\u3000-\u9fff]+|\s+|.)"


class Wording:
    """`gaps` holds the white space before each token, and at the end."""

    def __init__(self, text: str, *, verbatim: bool) -> None:
        self.text = text
        self.tokens: list[str] = []
        self.gaps = [""]
        for space, token in spaced_tokens(text):
            self.gaps[-1] += space
            if token == ">" and "\n" in self.gaps[-1] and not verbatim:
                # The quote signs of a wrapped line move with the wrapping.
                self.gaps[-1] += token
            elif not self.gaps[-1] and self.tokens and self._carries_on(token):
                self.tokens[-1] += token
            else:
                self.tokens.append(token)
                self.gaps.append("")
        self.gaps[-1] += text[len(text.rstrip()) :]

    def _carries_on(self, token: str) -> bool:
        """`###`, `..`, `-6` and `C++` are one thing each, not more of `##`, `.`, `6` and `C`."""
        last = self.tokens[-1]
        is_sign = last == "-" and token[0].isdigit() and bool(self.gaps[-2])
        is_suffix = token in "+#" and last[0].isalnum() and len(last) < 7
        return is_sign or is_suffix or (token in "#." and last[-1] == token and len(last) < 7)


def differ_only_in_layout(base: str, side: str, *, verbatim: bool) -> bool:
    """Whether a side changed no more than wrapping, spacing or the number of a list item.

    In `verbatim` text that means trailing space and blank lines. A new indent there is an edit.
    """
    if base == side:
        return True
    if verbatim:
        return _solid_lines(base) == _solid_lines(side)
    return _content(base) == _content(side) and _hard_breaks(base) == _hard_breaks(side)


def line_marks(text: str) -> tuple[int, int]:
    """What wrapping must not gain or lose: the depth of quoting, and hard breaks."""
    depth = max((signs.count(">") for signs in _QUOTE_SIGNS.findall(text)), default=0)
    return depth, _hard_breaks(text)


def breaks(gap: str) -> int:
    return gap.count("\n")


def _hard_breaks(text: str) -> int:
    return len(re.findall(r"  \n[ \t>]*+\S", text))


def _solid_lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n") if line.strip()]


def _content(text: str) -> list[str]:
    first, _, rest = _LIST_NUMBER.sub(r"\g<1>1", text).partition("\n")
    return chunks(f"{first}\n{_QUOTE_SIGNS.sub('', rest)}".replace("|", " | "))


def merge_layout_and_words(texts: Sides[str], *, verbatim: bool) -> str | None:
    """The one side's words in the other's white space. None if the rule does not fit."""
    base, ours, theirs = (Wording(text, verbatim=verbatim) for text in texts)
    laid_out = [
        side
        for side in (ours, theirs)
        if side.tokens == base.tokens
        and differ_only_in_layout(base.text, side.text, verbatim=verbatim)
    ]
    if not laid_out:
        return None
    # If both did no more, the choice must not depend on which side is ours.
    layout = min(laid_out, key=lambda side: side.gaps)
    edited = theirs if layout is ours else ours
    pairs = [*equal_pairs(base.tokens, edited.tokens), (len(base.tokens), len(edited.tokens))]
    if _breaks_amid_edits(base, layout, edited, pairs):
        return None
    gaps = _merged_gaps(base, layout, edited, pairs)
    text = "".join(gap + token for gap, token in zip(gaps, [*edited.tokens, ""], strict=True))
    wanted = changed(*(line_marks(one.text) for one in (base, edited, layout)))
    return text if line_marks(text) == wanted else None


def _breaks_amid_edits(base: Wording, layout: Wording, edited: Wording, pairs: list[Pair]) -> bool:
    """A paragraph break is more than wrapping: among edits, nobody can tell where it belongs."""
    was, now, beside = ([breaks(gap) > 1 for gap in one.gaps] for one in (base, layout, edited))
    settled = {
        i
        for before, (i, j) in pairwise([(-1, -1), *pairs])
        if before == (i - 1, j - 1) or now[i] == beside[j]
    }
    return any(was[i] != now[i] and i not in settled for i in range(len(was)))


def _merged_gaps(base: Wording, layout: Wording, edited: Wording, pairs: list[Pair]) -> list[str]:
    # Line breaks from both sides would leave a paragraph ragged, so one side gives them all.
    editor_wraps = any({breaks(base.gaps[i]), breaks(edited.gaps[j])} == {0, 1} for i, j in pairs)
    gaps = list(edited.gaps)
    for (i_before, j_before), (i, j) in pairwise([(-1, -1), *pairs]):
        # Replacing words stand in the gaps of the replaced, as far as there are any.
        shared = range(1, min(i - i_before, j - j_before))
        for was, now in (*((i_before + k, j_before + k) for k in shared), (i, j)):
            gap = _merged_gap(base.gaps[was], layout.gaps[was], edited.gaps[now], editor_wraps)
            if breaks(gap) or not _must_open_line(edited, now):
                gaps[now] = gap
    return gaps


def _merged_gap(base: str, layout: str, edited: str, editor_wraps: bool) -> str:
    if editor_wraps and {breaks(layout), breaks(edited)} == {0, 1}:
        return edited
    if is_trivial_merge(base, layout, edited):
        return changed(base, layout, edited)
    return layout if breaks(layout) == breaks(edited) > 0 else edited


def _must_open_line(wording: Wording, k: int) -> bool:
    """Whether a token starts a line as the marker of a list, heading, table or fence."""
    if not breaks(wording.gaps[k]) or k == len(wording.tokens):
        return False
    token, *following = wording.tokens[k : k + 3]
    is_bullet = token in "-+*" and bool(wording.gaps[k + 1])
    is_number = token.isdigit() and following[:1] in (["."], [")"])
    return is_bullet or is_number or token[0] in "#|" or [token, *following] == ["`"] * 3


def merge_links_and_words(texts: Sides[str]) -> str | None:
    """Return the text with both edits if one side changed only links. Otherwise return None.

    base: I met Bob today      ours: I met [[Bob]] today      theirs: I met Bob on Monday
    """
    base, *sides = ([found[0] for found in re.finditer(_LINK_OR_WORD, text)] for text in texts)
    edits = [
        [(h.old_start, h.old_end, side[h.new_start : h.new_end]) for h in hunks(base, side)]
        for side in sides
    ]
    if not any(all(_is_relinked(base[i:j], new) for i, j, new in own) for own in edits):
        return None
    merged: list[str] = []
    done = 0
    for i, j, new in sorted([*edits[0], *(edit for edit in edits[1] if edit not in edits[0])]):
        if i < done:
            # Both changed one link: one its target, perhaps, and the other its label.
            if (i + 1, j) != (done, done):
                return None
            link = _label_and_target(base[i], merged[-1], "".join(new))
            if not link:
                return None
            merged[-1] = link
            continue
        merged += [*base[done:i], "".join(new)]
        done = j
    return "".join(merged + base[done:])


def _label_and_target(*links: str) -> str | None:
    versions = [
        re.fullmatch(r"(!?\[\[[^|\]]*)(\|[^\]]*\]\])|(!?\[[^\]]*\])(\(.*\))", link)
        for link in links
    ]
    parts = [*zip(*(found.groups("") for found in versions if found), strict=True)]
    if not all(versions) or not all(is_trivial_merge(*part) for part in parts):
        return None
    return "".join(changed(*part) for part in parts)


def _is_relinked(old: list[str], new: list[str]) -> bool:
    was, now = "".join(old), "".join(new)
    if any(re.fullmatch(_CODE_OR_MATH, token) and token not in old for token in new):
        return False
    # A bare wikilink shows its target, so the renaming of a note changes what it shows.
    if all(re.fullmatch(_WIKILINK, link) and "|" not in link for link in (was, now)):
        return True
    return bool(old and new) and _as_shown(was) == _as_shown(now) and "[" in was + now


def _as_shown(text: str) -> str:
    """Return a text with each link replaced by the words that it shows."""
    return re.sub(_LINK, lambda link: link[1] or link[2] or link[3] or "", text)


def task_words(task: BlockParts) -> list[str]:
    """Return the words of a task. Tags, ids, marked dates and link brackets are none."""
    return tokens(_as_shown(without_task_marks(task.words)))


def finishes_another_task(base: BlockParts, finisher: BlockParts, editor: BlockParts) -> bool:
    """Say whether one side finished a task, and the other changed what it asks for.

    base: [ ] Pay March      finisher: [x] Pay March      editor: [ ] Pay April

    For a recurring task any edit counts, since its new open copy would not get that edit.
    """
    if not is_finished(finisher.state) or finisher.state.strip() == base.state.strip():
        return False
    if is_recurring(base.words):
        return editor.words.split() not in (base.words.split(), finisher.words.split())
    is_reworded = task_words(editor) not in (task_words(base), task_words(finisher))
    was, now, seen = (set(re.findall(_TARGET, task.words)) for task in (base, editor, finisher))
    leads_elsewhere = bool(was - now and now - was - seen)
    return (is_reworded or leads_elsewhere) and editor.state.strip() != finisher.state.strip()


def finishes_another_row(base: list[str], finisher: list[str], editor: list[str]) -> bool:
    """Say whether one side ticked a cell of a row, and the other reworded one that had text."""
    is_ticked = is_reworded = False
    for was, by_finisher, by_editor in zip(base, finisher, editor, strict=True):
        if is_tick(was) or is_tick(by_editor):
            continue
        is_ticked |= is_tick(by_finisher)
        if words(was) and not is_placeholder(was.strip()):
            old, kept, new = (
                task_words(split_block(c.strip())) for c in (was, by_finisher, by_editor)
            )
            is_reworded |= old == kept != new
    return is_ticked and is_reworded


def is_other_block(was: TextNode, now: TextNode) -> bool:
    """Whether new words took the place of half of the old ones, so that what the other side
    attached to the block may not be meant for it. Long words count for more than short ones, and
    links for nothing, since a rename changes those."""
    if was.kind not in PROSE or was.heading == now.heading:
        return False
    texts = [gist(re.sub(rf"{_LINK}|{ADDRESS}", " ", node.body)).casefold() for node in (was, now)]
    old, new = (set(words(text)) for text in texts)
    gone, kept = (sum(map(len, part)) for part in (old - new, old & new))
    return bool(old - new and new - old) and gone >= kept and not is_respelled(*texts)

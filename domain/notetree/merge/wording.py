"""Classify an edit of a sentence or a block: only layout, only links, or a replacement.

A change of layout or of links is the only kind that is merged with another edit of the same
sentence. Layout means wrapping, spacing and list numbers.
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

# In these two patterns, each group captures the words that a link displays.
_WIKILINK = r"!?\[\[(?:[^\[\]|\n]*\|)?([^\[\]\n]*)\]\]"
_LINK = rf"{_WIKILINK}|!?\[([^\[\]]*)\]\((?:[^()\n]|\([^()]*\))*\)|\[([^\[\]]*)\]\[[^\[\]]*\]"
_TARGET = r"(?<=\[\[)[^\[\]|\n]+|(?<=\]\()[^()\n]+|(?<=\]\[)[^\[\]\n]+"
_CODE_OR_MATH = r"`[^`\n]+`|\$[^$\s][^$\n]*\$"
_LINK_OR_WORD = f"{_CODE_OR_MATH}|{_LINK}" + r"|(?s:[^\W\u3000-\u9fff]+|\s+|.)"


class Wording:
    """A text split into `tokens` (words and punctuation) and the `gaps` of white space around them.

    `gaps[k]` comes before `tokens[k]`, and the last gap ends the text. Unless the text is
    `verbatim`, like code, the `>` marks that start a wrapped line of a quote are part of the gap.
    """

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
        """Return whether, in splitting a text, `token` is to be joined to the last token so far.

        This makes `###`, `..`, `-6` and `C++` one token each, so that a comparison never matches
        them with `##`, `.`, `6` or `C`.
        """
        last = self.tokens[-1]
        is_sign = last == "-" and token[0].isdigit() and bool(self.gaps[-2])
        is_suffix = token in "+#" and last[0].isalnum() and len(last) < 7
        return is_sign or is_suffix or (token in "#." and last[-1] == token and len(last) < 7)


def differ_only_in_layout(base: str, side: str, *, verbatim: bool) -> bool:
    """Return whether two texts differ at most in wrapping, spacing or the number of a list item.

    Adding or removing a hard line break is an edit. In `verbatim` text such as code, only trailing
    space and blank lines may differ, so a new indent there is an edit too.
    """
    if base == side:
        return True
    if verbatim:
        return _solid_lines(base) == _solid_lines(side)
    return _content(base) == _content(side) and _hard_breaks(base) == _hard_breaks(side)


def line_marks(text: str) -> tuple[int, int]:
    """Return the greatest quote depth in `text`, and its number of hard line breaks.

    Rewrapping a text must not change either.
    """
    depth = max((signs.count(">") for signs in _QUOTE_SIGNS.findall(text)), default=0)
    return depth, _hard_breaks(text)


def breaks(gap: str) -> int:
    """Return the number of line breaks in the white space `gap`."""
    return gap.count("\n")


def _hard_breaks(text: str) -> int:
    """Count the Markdown hard line breaks in `text`: two spaces and a newline within text."""
    return len(re.findall(r"  \n[ \t>]*+\S", text))


def _solid_lines(text: str) -> list[str]:
    """Return the non-blank lines of `text`, without trailing white space."""
    return [line.rstrip() for line in text.split("\n") if line.strip()]


def _content(text: str) -> list[str]:
    """Split a block's `text` into words, so that texts that differ only in layout compare equal.

    Its list number becomes 1, the `>` signs of later lines are dropped, and each `|` is a word.
    """
    first, _, rest = _LIST_NUMBER.sub(r"\g<1>1", text).partition("\n")
    return chunks(f"{first}\n{_QUOTE_SIGNS.sub('', rest)}".replace("|", " | "))


def merge_layout_and_words(texts: Sides[str], *, verbatim: bool) -> str | None:
    """Merge `texts` where one side changed only white space, as by rewrapping a paragraph.

    Return the other side's words with the new white space. Return None if neither side changed only
    that, or if the two changes cannot be combined safely. `verbatim` is for code, where a new
    indent is a real edit.
    """
    base, ours, theirs = (Wording(text, verbatim=verbatim) for text in texts)
    laid_out = [
        side
        for side in (ours, theirs)
        if side.tokens == base.tokens
        and differ_only_in_layout(base.text, side.text, verbatim=verbatim)
    ]
    if not laid_out:
        return None
    # If both sides changed only layout, the choice must not depend on which side is ours.
    layout = min(laid_out, key=lambda side: side.gaps)
    edited = theirs if layout is ours else ours
    pairs = [*equal_pairs(base.tokens, edited.tokens), (len(base.tokens), len(edited.tokens))]
    if _breaks_amid_edits(base, layout, edited, pairs):
        return None
    gaps = _merged_gaps(base, layout, edited, pairs)
    text = "".join(gap + token for gap, token in zip(gaps, [*edited.tokens, ""], strict=True))
    wanted = changed(*(line_marks(wording.text) for wording in (base, edited, layout)))
    return text if line_marks(text) == wanted else None


def _breaks_amid_edits(base: Wording, layout: Wording, edited: Wording, pairs: list[Pair]) -> bool:
    """Return whether one side changed a paragraph break next to words that the other side changed.

    It is then unclear where the break belongs. `layout` is the first side's text, and `edited` the
    other's. `pairs` are the indexes of equal tokens in `base` and `edited`.
    """
    was, now, beside = (
        [breaks(gap) > 1 for gap in wording.gaps] for wording in (base, layout, edited)
    )
    certain = {
        i
        for before, (i, j) in pairwise([(-1, -1), *pairs])
        if before == (i - 1, j - 1) or now[i] == beside[j]
    }
    return any(was[i] != now[i] and i not in certain for i in range(len(was)))


def _merged_gaps(base: Wording, layout: Wording, edited: Wording, pairs: list[Pair]) -> list[str]:
    """Return the white space before each token of `edited`, and at its end, after a merge.

    One side changed only the white space of `base`, giving `layout`, and the other changed words,
    giving `edited`. The result combines both sides' changes to white space. `pairs` are the indexes
    of equal tokens in `base` and `edited`.
    """
    # Line breaks from both sides would leave a paragraph ragged, so one side gives them all.
    editor_wraps = any({breaks(base.gaps[i]), breaks(edited.gaps[j])} == {0, 1} for i, j in pairs)
    gaps = list(edited.gaps)
    for (i_before, j_before), (i, j) in pairwise([(-1, -1), *pairs]):
        # New words take over the gaps of the words that they replace, as far as there are any.
        shared = range(1, min(i - i_before, j - j_before))
        for was, now in (*((i_before + k, j_before + k) for k in shared), (i, j)):
            gap = _merged_gap(base.gaps[was], layout.gaps[was], edited.gaps[now], editor_wraps)
            if breaks(gap) or not _must_open_line(edited, now):
                gaps[now] = gap
    return gaps


def _merged_gap(base: str, layout: str, edited: str, editor_wraps: bool) -> str:
    """Merge three versions of the white space between two words.

    `layout` is from the side that changed only layout, and `edited` from the side that changed
    words. If both changed this gap, `edited` wins, unless both have line breaks in it, and equally
    many. With `editor_wraps`, the side that changed words also rewrapped, so it always decides
    between a space and a line break.
    """
    if editor_wraps and {breaks(layout), breaks(edited)} == {0, 1}:
        return edited
    if is_trivial_merge(base, layout, edited):
        return changed(base, layout, edited)
    return layout if breaks(layout) == breaks(edited) > 0 else edited


def _must_open_line(wording: Wording, k: int) -> bool:
    """Return whether token `k` of a text starts a line, and is a marker such as `-`, `1.` or `#`.

    The line break before such a marker of a list, heading, table or fence must be kept. The text's
    first line does not count.
    """
    if not breaks(wording.gaps[k]) or k == len(wording.tokens):
        return False
    token, *following = wording.tokens[k : k + 3]
    is_bullet = token in "-+*" and bool(wording.gaps[k + 1])
    is_number = token.isdigit() and following[:1] in (["."], [")"])
    return is_bullet or is_number or token[0] in "#|" or [token, *following] == ["`"] * 3


def merge_links_and_words(texts: Sides[str]) -> str | None:
    """Merge two edits of a text word by word, if one side changed only links.

    Return None if both sides changed more than links, or if their edits overlap. One side may
    change a link's label while the other changes its target.

      base: I met Bob today      ours: I met [[Bob]] today      theirs: I met Bob on Monday
      result: I met [[Bob]] on Monday
    """
    base, *sides = ([found[0] for found in re.finditer(_LINK_OR_WORD, text)] for text in texts)
    edits = [
        [(h.old_start, h.old_end, side[h.new_start : h.new_end]) for h in hunks(base, side)]
        for side in sides
    ]
    if not any(
        all(_is_relinked(base[i:j], new) for i, j, new in side_edits) for side_edits in edits
    ):
        return None
    merged: list[str] = []
    done = 0
    for i, j, new in sorted([*edits[0], *(edit for edit in edits[1] if edit not in edits[0])]):
        if i < done:
            # Both sides changed the same text. That can merge only if it is a single link.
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
    """Merge three versions of one link, base first, by merging its label and its target separately.

    Return None if both sides changed the same part, or if a version is not a link with a label.
    """
    versions = [
        re.fullmatch(r"(!?\[\[[^|\]]*)(\|[^\]]*\]\])|(!?\[[^\]]*\])(\(.*\))", link)
        for link in links
    ]
    parts = [*zip(*(found.groups("") for found in versions if found), strict=True)]
    if not all(versions) or not all(is_trivial_merge(*part) for part in parts):
        return None
    return "".join(changed(*part) for part in parts)


def _is_relinked(old: list[str], new: list[str]) -> bool:
    """Return whether replacing the tokens `old` with `new` changes nothing but links.

    That is so if a link is involved and the displayed words stay the same, as from `Bob` to
    `[[Bob]]`. It is also so if one `[[wikilink]]` without a label replaces another, as after a
    rename. New inline code or math always gives False.
    """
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
    """Return the words and punctuation that say what a to-do item is about.

    Tags, ids, date annotations and link syntax are left out.
    """
    return tokens(_as_shown(without_task_marks(task.words)))


def finishes_another_task(base: BlockParts, finisher: BlockParts, editor: BlockParts) -> bool:
    """Return whether `finisher` completed a task while `editor` changed what the task asks for.

      base: [ ] Pay March      finisher: [x] Pay March      editor: [ ] Pay April

    Merging the two would tick a task that nobody did. Return False if `editor` completed it too,
    unless the task recurs. For a recurring task any edit counts, since its new open copy would not
    get that edit.
    """
    if not is_finished(finisher.state) or finisher.state.strip() == base.state.strip():
        return False
    if is_recurring(base.words):
        return editor.words.split() not in (base.words.split(), finisher.words.split())
    is_reworded = task_words(editor) not in (task_words(base), task_words(finisher))
    was, now, seen = (set(re.findall(_TARGET, task.words)) for task in (base, editor, finisher))
    has_other_target = bool(was - now and now - was - seen)
    return (is_reworded or has_other_target) and editor.state.strip() != finisher.state.strip()


def finishes_another_row(base: list[str], finisher: list[str], editor: list[str]) -> bool:
    """Return whether one side ticked a cell of a table row while the other reworded another cell.

    The arguments are the row's cells in the base, the ticking side and the rewording side. The tick
    may then be for a task that has changed. A tick that `editor` has too does not count. A
    rewording does not count if the cell was empty or a placeholder, or if `finisher` reworded it
    too.
    """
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
    """Return whether the block `now` is a replacement of the prose block `was`, not just an edit.

    A replacement has new words, and lost at least half of the old words, counted in letters. A mere
    respelling is not one. Links are ignored, since renaming a note changes them.
    """
    if was.kind not in PROSE or was.heading == now.heading:
        return False
    texts = [gist(re.sub(rf"{_LINK}|{ADDRESS}", " ", node.body)).casefold() for node in (was, now)]
    old, new = (set(words(text)) for text in texts)
    gone, kept = (sum(map(len, part)) for part in (old - new, old & new))
    return bool(old - new and new - old) and gone >= kept and not is_respelled(*texts)

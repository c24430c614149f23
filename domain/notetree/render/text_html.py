"""Render the styled text of one block or table cell as HTML, with changed words marked."""

from collections import deque
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby

from notetree.diff.words import diff_words
from notetree.markdown.meaning import wraps_freely
from notetree.render.display import Run, RunRole, text_of_runs
from notetree.text.lines import printable

_CODE = ("<code>", "</code>")
_STYLE_TAGS = {
    "Emphasis": ("<em>", "</em>"),
    "Strong": ("<strong>", "</strong>"),
    "Strikethrough": ("<s>", "</s>"),
    "Link": ('<span class="link">', "</span>"),
    "Image": ('<span class="image">', "</span>"),
    "FootnoteReference": ("<sup>", "</sup>"),
    "Source": ('<small class="source">', "</small>"),
    "Code": _CODE,
    "InlineHtml": _CODE,
    "InlineMath": ('<code class="math">', "</code>"),
    "DisplayMath": ('<code class="math">', "</code>"),
}

# A run, with the tag that marks it: "del", "ins" or none.
_Marked = tuple[str, Run]


def text_html(runs: list[Run], mark: str = "") -> str:
    """Return the visible text of `runs`, which are stretches of text in one style each, as HTML.

    `mark` is "del" or "ins" to wrap the text in that tag, or "" for neither.
    """
    return _html([(mark, run) for run in runs if run.role is RunRole.TEXT])


def compared_html(old: list[Run], new: list[Run], *, is_verbatim: bool = False) -> tuple[str, bool]:
    """Return HTML that shows the word changes from `old` to `new`, and whether it marks any.

    Each text is a list of runs: stretches in one style. Rewrapped lines are marked only if nothing
    else changed, or if the text `is_verbatim`, as code is.
    """
    if old == new:
        return text_html(new), False
    was, now = text_of_runs(old), text_of_runs(new)
    marked: list[_Marked] = []
    if not is_verbatim and wraps_freely(was, now):
        marked = [*_compared(old, new, was.replace("\n", " "), now.replace("\n", " "))]
    if not any(mark for mark, _ in marked):
        marked = [*_compared(old, new, was, now)]
    return _html([*_drawn(marked)]), any(mark for mark, _ in marked)


def remarks_html(remarks: Sequence[str]) -> str:
    """Return each non-empty remark, such as "indented", as a small HTML label."""
    return "".join(f'<span class="remark">{escape(remark)}</span>' for remark in remarks if remark)


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """Return the length of the common prefix of two sequences."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((k for k, (a, b) in pairs if a != b), min(len(one), len(other)))


def _compared(old: list[Run], new: list[Run], was: str, now: str) -> Iterator[_Marked]:
    """Diff two styled texts by words, and yield (tag, run) with the tag "del", "ins" or "" (equal).

    A run is a stretch of text in one style, such as bold. `was` and `now` are the plain texts of
    the runs `old` and `new`. A run is split where a difference starts or ends. Equal text in
    another style counts as replaced.
    """
    olds, news = deque(old), deque(new)
    for operation, text in diff_words(was, now, exact=True):
        left = len(text)
        # The segments may give the old text a last line end that it does not have.
        while left and (olds or operation != "delete"):
            if operation == "delete":
                yield "del", (run := _cut(olds, left))
            elif operation == "insert" or not olds:
                yield "ins", (run := _cut(news, left))
            else:
                size = min(left, len(olds[0].text), len(news[0].text))
                before, run = _cut(olds, size), _cut(news, size)
                is_same = (before.styles, before.role) == (run.styles, run.role)
                yield from [("", run)] if is_same else [("del", before), ("ins", run)]
            left -= len(run.text)


def _cut(runs: deque[Run], most: int) -> Run:
    """Remove and return the first of `runs`, which are stretches of text in one style each.

    If it is longer than `most` characters, only that many are taken, and the rest stays in `runs`.
    """
    run = runs.popleft()
    if len(run.text) > most:
        runs.appendleft(run._replace(text=run.text[most:]))
    return run._replace(text=run.text[:most])


def _drawn(marked: list[_Marked]) -> Iterator[_Marked]:
    """Yield the pieces of a diffed text that are to be shown, with deletions before insertions.

    Each of `marked` is (tag, run): "del", "ins" or "", and a stretch of text in one style. Hidden
    Markdown syntax is left out, except where a change would be invisible without it. A change of
    only a line break gets a visible ↵.
    """
    for is_change, group in groupby(marked, key=lambda pair: bool(pair[0])):
        stretch = sorted(group, key=lambda pair: pair[0])
        roles = {RunRole.TEXT}
        if is_change:
            has_text = any(run.role is RunRole.TEXT and run.text.strip() for _, run in stretch)
            roles = {RunRole.TEXT, RunRole.SYNTAX} if has_text else {*RunRole}
        for mark, runs in groupby(stretch, key=lambda pair: pair[0]):
            drawn = [run for _, run in runs if run.role in roles]
            is_blank = bool(mark) and text_of_runs(drawn).isspace()
            for run in drawn:
                if is_blank and run.text.endswith("\n"):
                    yield mark, Run("↵", run.styles, RunRole.SYNTAX)
                yield mark, run


def _html(marked: list[_Marked]) -> str:
    """Return the pieces of a diffed text as HTML, with elements for their styles and changes.

    Each of `marked` is (tag, run). The tag is "del", "ins" or "", and a run is text in one style,
    such as bold.
    """
    out: list[str] = []
    opened: tuple[str, ...] = ()
    looks = groupby(
        marked, key=lambda pair: (pair[0], pair[1].styles, pair[1].role is RunRole.TEXT)
    )
    for (mark, styles, is_text), group in looks:
        shared = shared_length(opened, styles)
        out += [_STYLE_TAGS[style][1] for style in reversed(opened[shared:])]
        out += [_STYLE_TAGS[style][0] for style in styles[shared:]]
        opened = styles
        out.append(_words_html("".join([run.text for _, run in group]), mark, is_text=is_text))
    return "".join([*out, *(_STYLE_TAGS[style][1] for style in reversed(opened))])


def _words_html(text: str, mark: str, *, is_text: bool) -> str:
    """Return `text` escaped for HTML, and wrapped in the tag `mark` if that is "del" or "ins".

    `is_text` is false for Markdown syntax, such as `**`. The tag then gets the class "syntax".
    """
    html = escape("\n".join(map(printable, text.split("\n"))))
    if not mark:
        return html
    syntax = "" if is_text else ' class="syntax"'
    return f"<{mark}{syntax}>{html}</{mark}>"

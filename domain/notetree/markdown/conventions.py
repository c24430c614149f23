"""Recognise what editors and plugins write in and around a block.

That is list markers, task states and dates, changelog headings, and attributes. An attribute is a
line that names or annotates a block, such as `^id` or `key:: value`. It moves with its block, and a
block has one value for each attribute key.
"""

import re
from typing import NamedTuple


class Attribute(NamedTuple):
    """A kind of line that annotates a block, such as `^id`, `key:: value` or a caption.

    `key` names the annotation. The flags say where such a line is written, relative to its block.
    """

    key: str
    # Whether the line is written above its block. Most attributes are written below.
    is_above: bool = False
    # Whether the line is an attribute only below an image, a table or a code fence.
    needs_figure: bool = False
    # Whether it annotates only the line above, and not the whole block, as an image's caption does.
    is_of_line: bool = False


# Each pattern matches a whole line without its indent. If it has a group, that group is the key.
_ATTRIBUTES = {
    # `^a1b2`
    r"\^[A-Za-z0-9-]+": Attribute("^id"),
    # `rating:: 4`, `**Mood**:: good`
    r"[*_]*+(\w[\w -]*+)[*]*::(?:\s.*)?": Attribute("field"),
    r"(SCHEDULED|DEADLINE|CLOSED):.*": Attribute("planning"),
    r"(:LOGBOOK:|:END:|CLOCK: .{0,27}).*": Attribute("logbook"),
    r"<!--\s*(SR|TBLFM):.*-->": Attribute("plugin data", is_of_line=True),
    # `{: .note #intro}`
    r"\{:\s*[.#\w].*\}": Attribute("attribute list"),
    # `*A caption*`, `<figcaption>…`, `Table: Prices`, `Figure 2. A bed`, `/// caption … ///`
    r"\*[^*\s][^*]*\*|_[^_\s][^_]*_|<(?:em|i|sub|small|figcaption)>.*>|(?:Table)?: .*"
    r"|\**(?:Figure|Fig\.|Table|Listing) \d+[.:].*"
    r"|(?s:/// [\w-]*caption.*///)": Attribute("caption", needs_figure=True, is_of_line=True),
    # `<a id="intro"></a>`
    r"<(?:a|span|div) (?:id|name)=[^<>]*(?:/>|>\s*</\w+>)": Attribute("anchor", is_above=True),
    # MyST's `(intro)=`
    r"\([\w:./ -]+\)=": Attribute("label", is_above=True),
    # `<!-- prettier-ignore -->`, `{/* markdownlint-disable-next-line MD013 */}`
    r"(?:<!--|\{/\*)\s*([\w-]+[- :](?:ignore|skip|(?:disable|ignore)-next[\w-]*))(?:\s.*)?"
    r"(?:-->|\*/\})": Attribute("directive", is_above=True),
}
# A quick filter: every attribute contains `::` or starts with one of these. Most lines do not.
_ATTRIBUTE_SIGN = re.compile(r"(?m)::|^[ \t>]*+(?:[\^<{(*_:/]|[A-Z]{5,9}:|Table|Fig|Listing)")

_KEYWORDS = "TODO|DOING|DONE|NOW|LATER|WAITING|WAIT|CANCELL?ED|IN-PROGRESS"
# Captures the indent, list marker and task state of a block, as in `  - [x] ` or `1. TODO `.
_OPENING = re.compile(
    r"([ \t>]*+)((?:[-+*]|\d{1,9}[.)])(?:[ \t]+|(?=\n)|\Z))?"
    rf"(?(2)((?:\[.\]|{_KEYWORDS})(?:[ \t]+|(?=\n)|\Z))?)"
)
# The marker and task state at the start of any line, such as `- [x] `. The group is the indent.
_LIST_SYNTAX = re.compile(
    rf"(?m)^([ \t>]*+)(?:[-+*]|\d{{1,9}}[.)])(?:[ \t]+(?:\[.\]|{_KEYWORDS})(?!\S))?(?:[ \t]+|$)"
)
# The date on which a task was done or cancelled, as the Tasks, Dataview and Kanban plugins write
# it: ` ✅ 2031-04-07`, ` [completion:: 2031-04-07]`, ` @done(2031-04-07)`.
_DONE_STAMP = (
    r"(?<![ \t])[ \t]++(?:[✅❌]\ufe0f? ?\d{4}-\d\d-\d\d"
    r"|\[(?:completion|cancelled):: ?[^\]\n]*\]|@done\([^)\n]*\))"
)
# The ` ^a1` at the end of `Some words ^a1`.
_TRAILING_ID = r"(?m)(?<=[^\s>])[ \t]+\^[A-Za-z0-9-]+$"
# `2031-04-07`, `2031/4/7`, `7.4.2031`
DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[/.]\d\d?[/.]\d{4}"
# `#garden/beds`, but not `#12` or the end of `page#part`.
HASHTAG = r"#(?<!\S#)[^\W\d][\w/-]*"
# A hashtag, a date, or an inline field such as `[due:: soon]`.
_TAGS_AND_DATES = re.compile(rf"{HASHTAG}|{DATE}|\[[\w -]+::[^\]\n]*\]")
# A URL, such as `https://example.org/a`.
ADDRESS = r"(?<!\w)\w++://[^\s)>\]]*"

# A date or an id that a plugin has marked as a task's: `📅 2031-04-07`, `[due:: 2031-04-07]`.
_TASK_MARKS = (
    rf"(?:[📅📆🗓⏳⌛🛫➕]\ufe0f? ?|@\{{|[\[(]?\b\w+:: ?)(?:\[\[)?(?:{DATE})(?:\]\])?[\])}}]?"
    r"|🆔 ?[\w-]+|[\[(]id:: ?[\w-]+[\])]"
)
_OPEN_STATES = ("", "[ ]", "[/]", "TODO", "DOING", "NOW", "LATER", "WAIT", "WAITING", "IN-PROGRESS")

MONTH = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
# `Apr 7th, 2031`, `7 April`
MONTH_AND_DAY = rf"(?:{MONTH}\.? \d\d?(?:st|nd|rd|th)?|\d\d? {MONTH})\b(?:,? \d{{4}})?"
# `[x]`, `✅`, `done`, `completed`
_TICK = r"(?i)(?:(?:- )?\[x\]|[✅✓✔☑]\ufe0f?|done|completed?| )+"
# `Unreleased`, `Upcoming`, `1.2.0 (draft)`, `1.2.0-SNAPSHOT`
_UNRELEASED = (
    r"(?i)\b(?:unreleased|not (?:yet )?released|next|upcoming|in development)\b"
    r"|\d\.\d.*\b(?:dev\d*|snapshot|wip|draft|in progress|tbd)\b"
)
# As in `1.1.0-rc1`, `1.1.0b2`, `1.1.0-canary.3` and `v2 (beta)`.
_PRERELEASE = (
    r"(?i)(?:\d\.\d+|\bv\d+)(?:[ab]\d|-[a-z]+\.?\d|[] .(-]*+"
    r"(?:alpha|beta|rc|pre(?:view|-?release)?|release candidate)(?!-?[a-z]))"
)
# `1.2`, `v3`, `Release 4`
_VERSION = r"\d\.\d|\b[vV]\d|(?i:\b(?:version|release) \d)"
_ANY_DATE = rf"{DATE}|\b{MONTH}\.? \d|\d {MONTH}\b"


class BlockParts(NamedTuple):
    """A block's text split into the parts that are merged separately.

    In `- [x] Pay ✅ 2031-04-07 ^a1` the marker is `- `, the state is `[x] `, the words are `Pay`,
    the done stamp is ` ✅ 2031-04-07` and the block id is ` ^a1`.
    """

    indent: str
    marker: str
    state: str
    # All other text, later lines included.
    words: str
    done_stamp: str
    block_id: str

    @property
    def text(self) -> str:
        """Return a block's text, reassembled from its indent, marker, checkbox, words, date and id.

        A task's done date goes at the end of the first line. The `^id` goes at the end of the last
        line that is neither blank nor an annotation such as `key:: value`.
        """
        lines = self.words.split("\n")
        lines[0] += self.done_stamp
        worded = (k for k, line in enumerate(lines) if line.strip() and not attribute_of(line))
        lines[max(worded, default=0) if self.block_id else 0] += self.block_id
        opening = self.marker + self.state
        space = " " if lines[0] and opening[-1:].strip() else ""
        return self.indent + opening + space + "\n".join(lines)


def split_block(text: str) -> BlockParts:
    """Split a block's `text` into indent, list marker, task state, words, done date and `^id`.

    Joining the parts gives `text` again, so a date or id in mid-text stays among the words.
    """
    opening = _OPENING.match(text)
    assert opening, "every part of it is optional"
    indent, marker, state = opening.groups("")
    words, stamp, block_id = text[opening.end() :], "", ""
    if state and (found := re.search(_DONE_STAMP, words.partition("\n")[0])):
        words, stamp = words[: found.start()] + words[found.end() :], found[0]
    if "^" in words and (found := re.search(_TRAILING_ID, words)):
        words, block_id = words[: found.start()] + words[found.end() :], found[0]
    parts = BlockParts(indent, marker, state, words, stamp, block_id)
    if (stamp or block_id) and parts.text != text:
        # The stamp or the id is in the middle of the words, so it is merged as a part of them.
        return BlockParts(indent, marker, state, text[opening.end() :], "", "")
    return parts


def without_list_syntax(text: str) -> str:
    """Return `text` without the bullets, numbers, checkboxes and task keywords of its items."""
    return _LIST_SYNTAX.sub(r"\1", text)


def attribute_of(line: str, *, under_figure: bool = False) -> Attribute | None:
    """Return the kind of block annotation that `line` is, or None if it is ordinary text.

    Examples are `^id` and `key:: value`. A caption counts only if `under_figure` says that the line
    follows an image, a table or a code fence.
    """
    if _ATTRIBUTE_SIGN.search(line):
        line = line.lstrip(" \t>").rstrip()
        for pattern, attribute in _ATTRIBUTES.items():
            if attribute.needs_figure and not under_figure:
                continue
            if found := re.fullmatch(pattern, line):
                return attribute._replace(key=found[1].lower()) if found.groups() else attribute
    return None


def has_attributes(text: str) -> bool:
    """Return whether `text` may contain a block annotation such as `^id` or `key:: value`.

    This is a quick filter: False is certain, and True is not.
    """
    return "^" in text or _ATTRIBUTE_SIGN.search(text) is not None


def attribute_lines(text: str) -> list[tuple[str, Attribute | None]]:
    """Pair each line of `text` with its kind of annotation, such as `^id`, or with None if none."""
    lines = text.split("\n")
    if not _ATTRIBUTE_SIGN.search(text):
        return [(line, None) for line in lines]
    return [
        (line, attribute_of(line, under_figure=is_image(above)))
        for above, line in zip(["", *lines], lines, strict=False)
    ]


def is_image(text: str) -> bool:
    """Return whether `text` starts with an image: `![…`, `[![…` or `<img`."""
    return text.lstrip(" \t>").startswith(("![", "[![", "<img"))


def gist(text: str) -> str:
    """Return a block's `text` without hashtags, dates and `[key:: value]` fields, for comparing.

    Unrelated neighbours often share those. They are kept if the block has no other words. Each URL
    is squeezed into one word.
    """
    if "://" in text:
        # URLs share many words, so each URL is collapsed to a single word.
        text = re.sub(ADDRESS, lambda address: "".join(filter(str.isalnum, address[0])), text)
    without = _TAGS_AND_DATES.sub("", text)
    return without if any(map(str.isalnum, without)) else text


def is_finished(state: str) -> bool:
    """Return whether `state`, a task's checkbox or keyword, marks the task as no longer to do.

    Any text that is not a known open state, such as `[ ]` or `TODO`, counts as finished.
    """
    return state.strip() not in _OPEN_STATES


def is_tick(cell: str) -> bool:
    """Return whether a table cell only marks its row as done, as `✅`, `[x]` and `done` do."""
    return re.fullmatch(_TICK, cell.strip(" \n*_")) is not None


def is_recurring(task: str) -> bool:
    """Return whether `task` has `🔁` or `repeat::`, by which Obsidian's Tasks plugin repeats it.

    The plugin adds an open copy of such a task when it is done.
    """
    return "🔁" in task or "repeat::" in task


def without_task_marks(words: str) -> str:
    """Return a task's `words` without hashtags, task ids, and dates such as `📅 2031-04-07`.

    Later lines that only annotate the task, such as `key:: value`, are removed too.
    """
    first, _, rest = words.partition("\n")
    lines = [first, *(line for line, attribute in attribute_lines(rest) if not attribute)]
    return re.sub(f"{HASHTAG}|{_TASK_MARKS}", " ", "\n".join(lines))


def prompt_of(text: str) -> tuple[str, str]:
    """Split a labelled line such as `**Weather:** rain` into `("weather", "rain")`.

    A label is short, starts with a letter, and has white space or nothing after its colon. For text
    without one, return "" and the stripped text.
    """
    found = re.match(r"[ \t>*_]*([^\W\d][^:\n]{0,30}?)[*_]*:[*_]*(?:\s|\Z)", text)
    return (found[1].casefold(), text[found.end() :].strip()) if found else ("", text.strip())


def heading_at_level(source: str, was: int, level: int) -> str:
    """Return the Markdown `source` of a heading, changed from the level `was` to `level`.

    An underlined heading is rewritten with `#` signs if its level changes.
    """
    if level == was:
        return source
    if re.match(r" {0,3}#{1,6}(?:\s|\Z)", source):
        return re.sub("#+", "#" * level, source, count=1)
    *lines, underline = source.splitlines(keepends=True)
    ending = underline[len(underline.rstrip("\r\n")) :]
    return f"{'#' * level} {' '.join(map(str.strip, lines))}{ending}"


def is_unreleased(heading: str) -> bool:
    """Return whether a changelog heading stands for changes that are not yet released."""
    return re.search(_UNRELEASED, heading) is not None


def has_date(heading: str) -> bool:
    """Return whether `heading` contains a date, such as `2031-04-07` or `7 April`."""
    return re.search(_ANY_DATE, heading) is not None


def is_release(before: str, after: str) -> bool:
    """Return whether renaming a changelog heading from `before` to `after` marks a release.

    Examples are `Unreleased` to `1.2.0`, `1.2.0-rc1` to `1.2.0`, and a heading that gains a date.
    """
    if is_unreleased(after):
        return False
    # Any remark that a version loses counts, since it may mean "unreleased" in another language.
    without_bracket = after.removesuffix("]")
    lost_its_remark = re.search(r"\d\.\d+\Z", without_bracket) and re.match(
        re.escape(without_bracket) + r"\]?(?:-\w| [(-])", before
    )
    lost_its_suffix = re.search(_PRERELEASE, before) and not re.search(_PRERELEASE, after)
    if is_unreleased(before) or lost_its_remark or lost_its_suffix:
        return True
    return any(
        re.search(sign, after) and not re.search(sign, before) for sign in (_VERSION, _ANY_DATE)
    )

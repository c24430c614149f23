"""What editors and plugins write in and around a block: its marker, its state, its attributes.

An attribute is a line that names or annotates a block. It travels with that block, and a block
has one value for each attribute's key.
"""

import re
from typing import NamedTuple


class Attribute(NamedTuple):
    key: str
    # Whether it stands above the block that it is about. Most stand below.
    is_above: bool = False
    # Whether it counts only under an image, a table or a fence. Elsewhere it is ordinary text.
    needs_figure: bool = False
    # Whether it is about the line above it alone, as when each line is a flashcard or an image.
    is_of_line: bool = False


# Each line as a pattern, without its indent. Where that has a group, the group is the key.
_ATTRIBUTES = {
    r"\^[A-Za-z0-9-]+": Attribute("^id"),
    r"[*_]*+(\w[\w -]*+)[*]*::(?:\s.*)?": Attribute("field"),
    r"(SCHEDULED|DEADLINE|CLOSED):.*": Attribute("planning"),
    r"(:LOGBOOK:|:END:|CLOCK: .{0,27}).*": Attribute("logbook"),
    r"<!--\s*(SR|TBLFM):.*-->": Attribute("plugin data", is_of_line=True),
    r"\{:\s*[.#\w].*\}": Attribute("attribute list"),
    r"\*[^*\s][^*]*\*|_[^_\s][^_]*_|<(?:em|i|sub|small|figcaption)>.*>|(?:Table)?: .*"
    r"|\**(?:Figure|Fig\.|Table|Listing) \d+[.:].*"
    r"|(?s:/// [\w-]*caption.*///)": Attribute("caption", needs_figure=True, is_of_line=True),
    r"<(?:a|span|div) (?:id|name)=[^<>]*(?:/>|>\s*</\w+>)": Attribute("anchor", is_above=True),
    r"\([\w:./ -]+\)=": Attribute("label", is_above=True),
    r"(?:<!--|\{/\*)\s*([\w-]+[- :](?:ignore|skip|(?:disable|ignore)-next[\w-]*))(?:\s.*)?"
    r"(?:-->|\*/\})": Attribute("directive", is_above=True),
}
# Every pattern above needs one of these. Most lines have none, and are passed over quickly.
_ATTRIBUTE_SIGN = re.compile(r"(?m)::|^[ \t>]*+(?:[\^<{(*_:/]|[A-Z]{5,9}:|Table|Fig|Listing)")

_KEYWORDS = "TODO|DOING|DONE|NOW|LATER|WAITING|WAIT|CANCELL?ED|IN-PROGRESS"
_OPENING = re.compile(
    r"([ \t>]*+)((?:[-+*]|\d{1,9}[.)])(?:[ \t]+|(?=\n)|\Z))?"
    rf"(?(2)((?:\[.\]|{_KEYWORDS})(?:[ \t]+|(?=\n)|\Z))?)"
)
_LIST_SYNTAX = re.compile(
    rf"(?m)^([ \t>]*+)(?:[-+*]|\d{{1,9}}[.)])(?:[ \t]+(?:\[.\]|{_KEYWORDS})(?!\S))?(?:[ \t]+|$)"
)
# When a task was done or given up, as the Tasks, Dataview and Kanban plugins write it.
_DONE_STAMP = (
    r"(?<![ \t])[ \t]++(?:[✅❌]\ufe0f? ?\d{4}-\d\d-\d\d"
    r"|\[(?:completion|cancelled):: ?[^\]\n]*\]|@done\([^)\n]*\))"
)
_TRAILING_ID = r"(?m)(?<=[^\s>])[ \t]+\^[A-Za-z0-9-]+$"
DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[/.]\d\d?[/.]\d{4}"
HASHTAG = r"#(?<!\S#)[^\W\d][\w/-]*"
_TAGS_AND_DATES = re.compile(rf"{HASHTAG}|{DATE}|\[[\w -]+::[^\]\n]*\]")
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
MONTH_AND_DAY = rf"(?:{MONTH}\.? \d\d?(?:st|nd|rd|th)?|\d\d? {MONTH})\b(?:,? \d{{4}})?"
_TICK = r"(?i)(?:(?:- )?\[x\]|[✅✓✔☑]\ufe0f?|done|completed?| )+"
_UNRELEASED = (
    r"(?i)\b(?:unreleased|not (?:yet )?released|next|upcoming|in development)\b"
    r"|\d\.\d.*\b(?:dev\d*|snapshot|wip|draft|in progress|tbd)\b"
)
# As in `1.1.0-rc1`, `1.1.0b2`, `1.1.0-canary.3` and `v2 (beta)`.
_PRERELEASE = (
    r"(?i)(?:\d\.\d+|\bv\d+)(?:[ab]\d|-[a-z]+\.?\d|[] .(-]*+"
    r"(?:alpha|beta|rc|pre(?:view|-?release)?|release candidate)(?!-?[a-z]))"
)
_VERSION = r"\d\.\d|\b[vV]\d|(?i:\b(?:version|release) \d)"
_ANY_DATE = rf"{DATE}|\b{MONTH}\.? \d|\d {MONTH}\b"


class BlockParts(NamedTuple):
    """A block taken apart, so that each part can change by itself. In `- [x] Pay ✅ 2031-04-07 ^a1`
    the marker is `- `, the state `[x] `, the words `Pay`, and then come a stamp and an id."""

    indent: str
    marker: str
    state: str
    # All other text, later lines included.
    words: str
    done_stamp: str
    block_id: str

    @property
    def text(self) -> str:
        """Put together again. The stamp ends the first line, and the id the last line of words."""
        lines = self.words.split("\n")
        lines[0] += self.done_stamp
        worded = (k for k, line in enumerate(lines) if line.strip() and not attribute_of(line))
        lines[max(worded, default=0) if self.block_id else 0] += self.block_id
        opening = self.marker + self.state
        space = " " if lines[0] and opening[-1:].strip() else ""
        return self.indent + opening + space + "\n".join(lines)


def split_block(text: str) -> BlockParts:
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
        # They stand amid the words, and are merged with those.
        return BlockParts(indent, marker, state, text[opening.end() :], "", "")
    return parts


def without_list_syntax(text: str) -> str:
    """Without the items' markers and states, which are no words of theirs."""
    return _LIST_SYNTAX.sub(r"\1", text)


def attribute_of(line: str, *, under_figure: bool = False) -> Attribute | None:
    if _ATTRIBUTE_SIGN.search(line):
        line = line.lstrip(" \t>").rstrip()
        for pattern, attribute in _ATTRIBUTES.items():
            if attribute.needs_figure and not under_figure:
                continue
            if found := re.fullmatch(pattern, line):
                return attribute._replace(key=found[1].lower()) if found.groups() else attribute
    return None


def has_attributes(text: str) -> bool:
    """A quick look, which is never wrong when it says no."""
    return "^" in text or _ATTRIBUTE_SIGN.search(text) is not None


def attribute_lines(text: str) -> list[tuple[str, Attribute | None]]:
    """Each line of a block's text, with the attribute that it is, if it is one."""
    lines = text.split("\n")
    if not _ATTRIBUTE_SIGN.search(text):
        return [(line, None) for line in lines]
    return [
        (line, attribute_of(line, under_figure=is_image(above)))
        for above, line in zip(["", *lines], lines, strict=False)
    ]


def is_image(text: str) -> bool:
    return text.lstrip(" \t>").startswith(("![", "[![", "<img"))


def gist(text: str) -> str:
    """What tells a block from its neighbours, which may well have the same tags and dates."""
    if "://" in text:
        # Addresses share many words, so each counts as one.
        text = re.sub(ADDRESS, lambda address: "".join(filter(str.isalnum, address[0])), text)
    without = _TAGS_AND_DATES.sub("", text)
    return without if any(map(str.isalnum, without)) else text


def is_finished(state: str) -> bool:
    """Say whether a task's checkbox or keyword means that nothing is left to do."""
    return state.strip() not in _OPEN_STATES


def is_tick(cell: str) -> bool:
    """Say whether a table's cell does nothing but mark its row as done."""
    return re.fullmatch(_TICK, cell.strip(" \n*_")) is not None


def is_recurring(task: str) -> bool:
    """Say whether the Tasks plugin writes an open copy of this task when it is ticked."""
    return "🔁" in task or "repeat::" in task


def without_task_marks(words: str) -> str:
    """Return a task's words without its tags, ids, marked dates and lines of attributes."""
    first, _, rest = words.partition("\n")
    lines = [first, *(line for line, attribute in attribute_lines(rest) if not attribute)]
    return re.sub(f"{HASHTAG}|{_TASK_MARKS}", " ", "\n".join(lines))


def prompt_of(text: str) -> tuple[str, str]:
    """The prompt of a template's line and its answer, as in `**Weather:** rain`. Else no prompt."""
    found = re.match(r"[ \t>*_]*([^\W\d][^:\n]{0,30}?)[*_]*:[*_]*(?:\s|\Z)", text)
    return (found[1].casefold(), text[found.end() :].strip()) if found else ("", text.strip())


def heading_at_level(source: str, was: int, level: int) -> str:
    if level == was:
        return source
    if re.match(r" {0,3}#{1,6}(?:\s|\Z)", source):
        return re.sub("#+", "#" * level, source, count=1)
    *lines, underline = source.splitlines(keepends=True)
    ending = underline[len(underline.rstrip("\r\n")) :]
    return f"{'#' * level} {' '.join(map(str.strip, lines))}{ending}"


def is_unreleased(heading: str) -> bool:
    return re.search(_UNRELEASED, heading) is not None


def has_date(heading: str) -> bool:
    return re.search(_ANY_DATE, heading) is not None


def is_release(before: str, after: str) -> bool:
    """Say whether a heading's change means that what is under it has shipped."""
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

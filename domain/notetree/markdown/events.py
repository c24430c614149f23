"""The Markdown parser, pyromark, as a flat stream of events. No other module imports it."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import pyromark

from notetree.errors import InputError
from notetree.markdown.embedded import scripts_in

OPEN, CLOSE, LEAF = range(3)

# (action, name, start, end, value), with offsets in bytes. Plain tuples, as there are millions.
# The value is the text of a leaf, the level of a Heading, or a Link or Image's LinkValue.
Event = tuple[int, str, int, int, Any]
# (style, destination, title, label). The style is Inline, WikiLink, Autolink, Email or a
# reference's, and only a reference has a label.
LinkValue = tuple[str, str, str, str]

_COMMONMARK = pyromark.Markdown()
_EXTENSIONS = (
    pyromark.Options.ENABLE_TABLES
    | pyromark.Options.ENABLE_FOOTNOTES
    | pyromark.Options.ENABLE_MATH
    | pyromark.Options.ENABLE_WIKILINKS
)
_NOTES = pyromark.Markdown(options=_EXTENSIONS)
_DISPLAY = pyromark.Markdown(
    options=_EXTENSIONS | pyromark.Options.ENABLE_STRIKETHROUGH | pyromark.Options.ENABLE_TASKLISTS
)

_RAW_TAGS = rb"(?:pre|script|style|textarea)"
# A lone UTF-16 surrogate, encoded as three bytes. The parser accepts only valid UTF-8.
_SURROGATE = rb"\xed[\xa0-\xbf][\x80-\xbf]"

# A line that starts with `$$` or `%%` and does not close it.
_OPENING = re.compile(rb"(?m)^[ \t>]*+(\$\$|%%)(?![^\n]*\1)([^\n]*)\n")
# A code fence, or a heading after a blank line, shows that the opening was never closed.
_GIVE_UP = rb"|^[ \t>]*+(?:```|~~~)|^\r?\n#{1,6} "
# Captures a line's indent and quote markers, and then the rest of the line.
_CONTENT = re.compile(rb"(?m)^([ \t>]*+)([^\r\n]+)")


def _as_end_of_pre(tag: re.Match[bytes]) -> bytes:
    """Return `</pre>`, padded to the same length, to replace a closing tag such as `</script>`.

    A tag in a heading is left unchanged, because the padding would be read as text there.
    """
    line = tag.string[max(tag.start() - 500, 0) : tag.start()].rpartition(b"\n")[2]
    return tag[0] if re.match(rb" {0,3}#{1,6} ", line) else b"</pre>".ljust(len(tag[0]))


def _untabbed(match: re.Match[bytes]) -> bytes:
    """Return the matched bytes with each tab replaced by a space."""
    return match[0].replace(b"\t", b" ")


# Where pyromark departs from CommonMark, it is shown other bytes of the same length, so that
# its offsets fit the original. Each row: a byte that must be present, a pattern, its stand-in.
# Looking for one byte is 25 times as fast as looking for two.
_REPAIRS: tuple[tuple[bytes, bytes, Callable[[re.Match[bytes]], bytes]], ...] = (
    (b"\r", rb"\r(?!\n)", lambda _: b"\n"),
    (b"\0", rb"\0", lambda _: b"\1"),
    (b"\xed", _SURROGATE, lambda _: "\ufffd".encode()),
    (b"\v", rb"#\v", lambda _: b"#\1"),
    (b"\f", rb"#\f", lambda _: b"#\1"),
    # A tab beside closing hashes or after a closing fence keeps them from closing.
    (b"\t", rb"(?m)\t#++[ \t]*+\r?$", _untabbed),
    (b"\t", rb"(?m)\t[ \t]{0,80}+\r?$", _untabbed),
    # Any of the four raw tags ends a raw block, in either case.
    (b"<", rb"</(?i:" + _RAW_TAGS + rb")>", _as_end_of_pre),
    (b"<", rb"<(?i:" + _RAW_TAGS + rb")(?=[\s>])", lambda tag: b"<pre".ljust(len(tag[0]))),
)


def to_bytes(text: str) -> bytes:
    """Encode `text` as UTF-8, allowing lone surrogates."""
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    """Decode UTF-8 `data`, allowing lone surrogates."""
    return data.decode("utf-8", "surrogatepass")


def repaired(source: bytes) -> bytes:
    """Return Markdown `source` with the bytes overwritten that our parser would misread.

    The parser departs from CommonMark in a few cases. The result has the same length, so offsets
    into it also fit `source`.
    """
    for sign, departure, stand_in in _REPAIRS:
        if sign in source:
            source = re.sub(departure, stand_in, source)
    return source


def events(source: bytes, copy: bytes, *, extensions: bool) -> Iterator[Event]:
    """Parse Markdown, and yield an `(action, name, start, end, value)` tuple for each event.

    `action` is OPEN, CLOSE or LEAF, and offsets are in bytes. The parser reads `copy`, which is
    `source` with some bytes overwritten to avoid parser bugs. Text values come from `source`.
    `extensions` enables tables, footnotes, math and wikilinks.
    """
    return _events(_NOTES if extensions else _COMMONMARK, source, copy, merges_text=extensions)


def display_events(source: bytes) -> Iterator[Event]:
    """Yield the parser's events for rendering `source`, with strikethrough and checkboxes enabled.

    The lines of `source` must end in LF.
    """
    # Of the `_REPAIRS`, only this one is needed. Others would cut the text of a tag short.
    copy = re.sub(_SURROGATE, "\ufffd".encode(), source)
    return _events(_DISPLAY, source, masked(copy)[0], merges_text=False)


def _events(
    parser: pyromark.Markdown, source: bytes, copy: bytes, *, merges_text: bool
) -> Iterator[Event]:
    """Parse Markdown, and yield (open/close/leaf, name, start, end, value) for each event.

    `parser` runs on `copy`, which is `source` with some bytes masked, but the text in the events is
    that of `source`. `merges_text` joins adjacent text events. Raise `InputError` if the parser
    crashes.
    """
    altered = copy != source
    try:
        stream: Iterator[tuple[Any, Any]] = parser.events_with_range(
            copy.decode(), merge_text=merges_text
        )
        for event, span in stream:
            start, end = span["start"], span["end"]
            if type(event) is str:
                yield LEAF, event, start, end, ""
            # Tested in order of frequency, as this loop is most of the cost of parsing.
            elif "Text" in event and not altered:
                yield LEAF, "Text", start, end, event["Text"]
            elif "Start" in event:
                tag = event["Start"]
                if type(tag) is str:
                    yield OPEN, tag, start, end, None
                else:
                    for name in tag:
                        yield OPEN, name, start, end, _opening_value(name, tag[name])
            elif "End" in event:
                tag = event["End"]
                yield CLOSE, tag if type(tag) is str else next(iter(tag)), start, end, None
            else:
                for name in event:
                    is_same = not altered or copy[start:end] == source[start:end]
                    text = event[name] if is_same else _original_text(name, source[start:end])
                    yield LEAF, name, start, end, text
    except BaseException as error:
        # A Rust panic is no Exception, and its class cannot be imported.
        if type(error).__name__ != "PanicException":
            raise
        raise InputError("the Markdown parser failed on this note; please report it") from None


def link_definitions(copy: bytes) -> dict[str, tuple[str, int, int]]:
    """Map each label defined as `[label]: url` to its destination, start offset and end offset.

    `copy` is the Markdown to parse. If a label is defined twice, the first definition is used.
    """
    found = _NOTES.reference_definitions(copy.decode()).items() if b"]:" in copy else ()
    return {
        label: (entry["dest"], entry["span"]["start"], entry["span"]["end"])
        for label, entry in found
    }


def undefined_references(copy: bytes) -> list[tuple[str, int]]:
    """Return the label and the offset of each `[text][label]` or `[label][]` with no definition.

    `copy` is the Markdown to search.
    """
    found = []

    def note(link: Any) -> None:
        """Record a broken link that the parser reports, unless it is only `[text]` in brackets."""
        if link["link_type"] != "Shortcut":
            found.append((link["reference"], link["span"]["start"]))

    if b"][" in copy:
        pyromark.html(copy.decode(), options=_EXTENSIONS, broken_link_callback=note)
    return found


def _opening_value(name: str, value: Any) -> object:
    """Return the simplified payload of the parser's start event for the element `name`.

    That is a heading's level, a link's (style, destination, title, label), or a fence's language.
    Other payloads are returned unchanged.
    """
    if name == "Heading":
        return int(value["level"][1])
    if name in ("Link", "Image"):
        style = value["link_type"]
        style = style if type(style) is str else "WikiLink"
        return style, value["dest_url"], value["title"], value["id"]
    return value["Fenced"] if name == "CodeBlock" and type(value) is dict else value


def _original_text(name: str, source: bytes) -> str:
    """Decode a Markdown element's `source`, without its backticks if `name` is `Code`."""
    return to_text(source.strip(b"`") if name == "Code" else source)


def masked(source: bytes, *, keeps_comments: bool = False) -> tuple[bytes, list[range]]:
    """Overwrite the inside of `$$` math, `%%` comments and MDX scripts in `source` with `x`.

    Return that copy, and the byte ranges of the math and the scripts. Unmasked, a line of `=` in a
    formula would parse as a heading. With `keeps_comments`, comments are left as they are.
    """
    # Latin-1 keeps the offsets of the bytes.
    if scripts := scripts_in(source.decode("latin-1")):
        copy = bytearray(source)
        for span in scripts:
            inside = slice(source.find(b"\n", span.start), span.stop)
            copy[inside] = _CONTENT.sub(_blotted, source[inside])
        source = bytes(copy)
    signs = (b"$",) if keeps_comments else (b"$", b"%")
    if not any(sign in source and sign * 2 in source for sign in signs):
        return source, scripts
    copy = bytearray(source)
    math = []
    position = 0
    while opening := _OPENING.search(source, position):
        # After prose such as "$$ is slang for money", any heading ends the search.
        stop = _GIVE_UP + (rb"|^#{1,6} " if opening[2].strip() else b"")
        closing = re.compile(rb"(?m)(" + re.escape(opening[1]) + rb")" + stop + rb"|\Z")
        ending = closing.search(source, opening.end())
        assert ending, "the end of the text always matches"
        position = ending.end()
        if ending[1] and ending[1][:1] in signs:
            inside = slice(opening.end(), ending.start())
            copy[inside] = _CONTENT.sub(_blotted, source[inside])
            if opening[1] == b"$$":
                math.append(range(opening.start(), ending.end()))
    return bytes(copy), sorted(math + scripts, key=lambda span: span.start)


def _blotted(line: re.Match[bytes]) -> bytes:
    """Return a matched line with everything after its indent and quote markers replaced by `x`."""
    return line[1] + b"x" * len(line[2])


def without_conflicts(copy: bytes) -> bytes:
    """Return the Markdown `copy` with git's conflict markers overwritten by underscores.

    Otherwise `=======` would make a heading of the text above it, and `>>>>>>>` a quote. A conflict
    that starts inside a code block is left alone.
    """
    if b"<" not in copy or b"<<<<<<<" not in copy:
        return copy
    code = [
        offset
        for action, name, start, end, _ in events(copy, copy, extensions=False)
        if name == "CodeBlock" and action == OPEN
        for offset in (start, end)
    ]
    ruled, size = bytearray(copy), 0
    for marker in re.finditer(rb"(?m)^(<{7,}|\|{7,}|={7,}(?! )|>{7,})(?: [^\r\n]*)?(?=\r?$)", copy):
        signs = marker[1]
        if not size and signs.startswith(b"<") and bisect_right(code, marker.start()) % 2 == 0:
            size = len(signs)
        if len(signs) == size:
            ruled[marker.start() : marker.end()] = b"_" * len(marker[0])
            size = 0 if signs.startswith(b">") else size
    return bytes(ruled)


def has_line_outside_code(text: str, pattern: str) -> bool:
    """Return whether `pattern` matches a whole line of `text` outside code, math and comments.

    Lines inside raw HTML such as `<pre>` do not count either.
    """
    starts = [found.start() for found in re.finditer(f"(?m)^(?:{pattern})$", text)]
    return starts[:1] == [0] or bool(outside_code(text + "\n", starts))


def outside_code(text: str, offsets: list[int]) -> set[int]:
    """Return the `offsets` into `text` that are outside all code, math, comments and HTML blocks.

    `offsets` must be starts of lines, in ascending order.
    """
    if not offsets:
        return set()
    text = text[: text.find("\n", offsets[-1]) + 1]
    sizes = (len(to_bytes(text[start:end])) for start, end in pairwise([0, *offsets, len(text)]))
    plain = repaired(to_bytes(text))
    copy, probed = masked(plain)[0], []
    spans = pairwise(accumulate(sizes, initial=0))
    # Insert a heading at each offset, and see which of them are rendered as headings. That is much
    # faster than reading the parser's events.
    for offset, (start, end) in zip([None, *offsets], spans, strict=True):
        if offset and copy[start : start + 8] == plain[start : start + 8]:
            probed.append(b"###### \1%d\n" % offset)
        probed.append(copy[start:end])
    html = _COMMONMARK.html(b"".join(probed).decode())
    return set(map(int, re.findall("<h6>\1(\\d+)</h6>", html)))

"""Give links other destinations, each in the form in which it was written."""

import posixpath
import re
from collections.abc import Callable
from dataclasses import replace
from urllib.parse import quote, unquote

from notetree.markdown.links import SPELLING, FileIndex, file_named, is_wiki
from notetree.markdown.model import Link
from notetree.markdown.parse import is_note_path, parse_note


def retargeted(text: str, retarget: Callable[[Link], str | None]) -> str:
    """Only destinations change, and none in code. `retarget` gives None for a link that stays."""
    note = parse_note(text)
    wanted = {link: new for link in note.links if (new := retarget(link))}
    if not wanted:
        return text
    # The parser alone knows which look-alikes are links. So each is replaced by a number, and the
    # numbers that come back as destinations are those of the links, in their order.
    destinations = {link.destination for link in wanted}
    spans = [
        found.span(found.lastindex)
        for found in SPELLING.finditer(text)
        if found.lastindex and found[found.lastindex].strip() in destinations
    ]
    numbered = {f"notetree-link-{number}": span for number, span in enumerate(spans)}
    probes = parse_note(_spliced(text, {span: name for name, span in numbered.items()})).links
    edits = {
        numbered[probe.target]: wanted[link]
        for link, probe in zip(note.links, probes, strict=False)
        if link in wanted and probe.target in numbered
    }
    result = parse_note(_spliced(text, edits))
    # A name can hold a character that ends a link, or a quoted value in the frontmatter.
    is_sound = len(note.links) == len(probes) == len(result.links) and (
        note.frontmatter.error or not result.frontmatter.error
    )
    return result.text if is_sound else text


def _spliced(text: str, edits: dict[tuple[int, int], str]) -> str:
    parts, done = [], 0
    for (start, end), new in sorted(edits.items()):
        parts += [text[done:start], new]
        done = end
    return "".join(parts) + text[done:]


def spelled_target(link: Link, was: tuple[str, str], now: tuple[str, str], files: FileIndex) -> str:
    """How to name a file as `link` did. Each pair is a note's path and that of the linked file."""
    (old_note, old_file), (note, file), written = was, now, file_named(link)
    if is_note_path(file) and not is_note_path(written):
        old_file, file = (path.rpartition(".")[0] for path in (old_file, file))
    relative = posixpath.relpath("/" + file, "/" + posixpath.dirname(note))
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(old_note), written))
    if written.startswith(("./", "../")) or (
        not is_wiki(link) and beside.lower() == old_file.lower()
    ):
        is_dotted = written.startswith("./") and not relative.startswith("../")
        forms = ["./" * is_dotted + relative]
    elif "/" in written:
        forms = ["/" * written.startswith("/") + file]
    else:
        forms = [posixpath.basename(file)]
    forms = [_escaped(form, link) for form in (*forms, file, f"./{relative}")]
    fitting = (form for form in forms if files.resolve(replace(link, target=form), note) == now[1])
    return next(fitting, forms[0])


def spelled_anchor(link: Link, heading: str) -> str:
    """How to name a heading as `link` did: by its words, or by GitHub's slug."""
    if is_wiki(link):
        return " ".join(re.sub(r"[#|^:\[\]\\]|%%", " ", heading).split())
    if re.fullmatch(r"[\w-]*", anchor := unquote(link.anchor)) and anchor == anchor.lower():
        return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return _escaped(heading, link)


def _escaped(text: str, link: Link) -> str:
    if is_wiki(link):
        return text
    # Only between angle brackets can a destination have held a space.
    unsafe = r"[%#?<>\"']" if " " in link.destination else r"[%#?<>\"' ()]"
    return re.sub(unsafe, lambda found: quote(found[0]), text)

"""A note with another body or other fields, as a client that sees only parsed values means it."""

import re
from collections.abc import Mapping

from notetree.contracts.javascript import WHITESPACE
from notetree.editing.fields import with_fields
from notetree.errors import NotetreeError
from notetree.markdown.frontmatter import Frontmatter, split_frontmatter
from notetree.text.encoding import BOM
from notetree.text.lines import line_endings, usual_ending, with_lf

# Hugo's and Pandoc's, which we read as text, and which must stay at the top.
_OTHER_FRONTMATTER = re.compile(
    r"\+\+\+[ \t]*[\r\n]|---[ \t]*[\r\n](?s:.*?)[\r\n]\.\.\.[ \t]*(?![^\r\n])"
)


def revised(text: str, body: str | None, fields: Mapping[str, object]) -> str:
    """A missing body or key stays, and None removes a key. The note keeps its own line ends.

    A body that starts with frontmatter is a whole file, and that frontmatter is taken as written.
    """
    bom = BOM if text.startswith(BOM) else ""
    frontmatter, old_body = split_frontmatter(text[len(bom) :])
    newline = usual_ending(text)
    if body is None:
        body = old_body
    else:
        body = body.lstrip(BOM)
        body = with_lf(body).replace("\n", newline) if len(line_endings(text)) == 1 else body
        lead, rest = split_frontmatter(body)
        if _is_meant_as_fields(lead, frontmatter) and not _starts_alike(old_body):
            frontmatter, body = lead, rest
        body = _with_ending(body.rstrip(WHITESPACE), old_body, newline)
    head = frontmatter.text
    source = with_fields(frontmatter.source, fields) if fields else frontmatter.source
    if source != frontmatter.source:
        if not head and _OTHER_FRONTMATTER.match(body):
            raise NotetreeError("the fields cannot be changed, as they are not YAML between ---")
        source = source if frontmatter.source else source.replace("\n", newline)
        fence = f"---{newline}"
        head = (frontmatter.opening or fence) + source + (frontmatter.closing or fence)
    return bom + head + (newline if body and head[-1:] not in "\r\n" else "") + body


def _is_meant_as_fields(lead: Frontmatter, own: Frontmatter) -> bool:
    """Between two rules there is a blank line first, or nothing that looks like a key."""
    if not lead.opening or not lead.source.strip() or lead.source == own.source:
        return bool(lead.opening)
    return bool(lead.fields) and bool(with_lf(lead.source).partition("\n")[0].strip())


def _starts_alike(body: str) -> bool:
    return bool(split_frontmatter(body)[0].opening)


def _with_ending(body: str, old: str, newline: str) -> str:
    """Clients trim the body, so what followed it is put back. Blanks go with their own line."""
    trimmed = old.rstrip(WHITESPACE)
    ending = old[len(trimmed) :]
    if body == trimmed:
        return old
    if not (trimmed and body):
        return body + newline * bool(body)
    is_same_line = with_lf(body).rpartition("\n")[2] == with_lf(trimmed).rpartition("\n")[2]
    return body + (ending if is_same_line else ending.lstrip(" \t") if newline in ending else "")

"""A note with another body or other fields, as a client that sees only parsed values means it."""

from collections.abc import Mapping

from notetree.contracts.javascript import WHITESPACE, json_of
from notetree.editing.fields import with_fields
from notetree.markdown.frontmatter import split_frontmatter
from notetree.text.encoding import BOM
from notetree.text.lines import line_endings, with_lf


def revised(text: str, body: str | None, fields: Mapping[str, object]) -> str:
    """A missing body or key stays, and None removes a key. The note keeps its own line ends."""
    bom = BOM if text.startswith(BOM) else ""
    frontmatter, old_body = split_frontmatter(text[len(bom) :])
    endings = line_endings(text)
    newline = max(endings, key=endings.__getitem__, default="\n")
    if body is None or body.rstrip(WHITESPACE) == (trimmed := old_body.rstrip(WHITESPACE)):
        body = old_body
    else:
        body = body.rstrip(WHITESPACE)
        body = with_lf(body).replace("\n", newline) if len(endings) == 1 else body
        body += _ending(old_body[len(trimmed) :], newline) if trimmed else newline * bool(body)
    head = frontmatter.text
    source = with_fields(frontmatter.source, fields) if fields else frontmatter.source
    if source != frontmatter.source:
        source = source if frontmatter.source else source.replace("\n", newline)
        head = (
            (frontmatter.opening or f"---{newline}")
            + source
            + (frontmatter.closing or f"---{newline}")
        )
    return bom + head + (newline if body and head[-1:] not in "\r\n" else "") + body


def lift_fields(text: str, body: str) -> tuple[str, dict[str, object]]:
    """Some clients leave the frontmatter in the body. Returns the true body, and those fields."""
    lead, rest = split_frontmatter(body.removeprefix(BOM))
    own_body = split_frontmatter(text.removeprefix(BOM))[1]
    is_frontmatter = lead.opening and not lead.error and (lead.fields or not lead.source.strip())
    if not is_frontmatter or split_frontmatter(own_body)[0].opening:
        return body.removeprefix(BOM), {}
    return rest, {key: json_of(value) for key, value in lead.values.items()}


def _ending(own: str, newline: str) -> str:
    """Blanks behind the old last line were a part of that line."""
    return own.lstrip(" \t") if newline in own else ""

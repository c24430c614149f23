"""Merge a set-valued field member by member, in the style in which its list is written."""

import re
from typing import NamedTuple

from notetree.markdown.facets import set_members
from notetree.markdown.frontmatter import Field, split_frontmatter
from notetree.merge.model import Sides, changed, is_settled
from notetree.merge.order import merged_order
from notetree.text.patterns import pattern

_BLOCK_ITEM = pattern(r"(?m)^([ \t]*-[ \t]+)(\S.*\n)")
_END = r"(?:[ \t]++#[^\n]*+)?\s*+"
_FLOW = pattern(rf"(?s)([^:]*+:\s*+\[\s*+)(.*?)(,?(?<!\s)\s*+\]{_END}|\]{_END})")
_QUOTED = pattern(rf"""([^:]*+:[ \t]*+["'])([^\n"'\\]*+)(["']{_END})""")
_PLAIN = pattern(rf"([^:]*+:[ \t]*+)([^\n]*?)((?<![ \t]){_END}|\n)")
_FLOW_ITEM = pattern(r""""(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|\[\[[^\]]*\]\]|[^,\s](?:[^,]*[^,\s])?""")


class _Listing(NamedTuple):
    """A field as `opening + separator.join(items) + closing`, with each member's spelling."""

    style: str
    opening: str
    separator: str
    closing: str
    items: dict[str, str]


def merge_set(key: str, texts: Sides[str]) -> str | None:
    """None if a version is no plain list, or the result would not read back as intended."""
    base = _listing(texts.base) if texts.base else _Listing("empty", "", "", "", {})
    ours, theirs = _listing(texts.ours), _listing(texts.theirs)
    if base is None or ours is None or theirs is None:
        return None
    listings = Sides(base, ours, theirs)
    members = [
        member
        for member in merged_order(Sides(*(list(listing.items) for listing in listings)))
        if changed(*(member in listing.items for listing in listings))
    ]
    # The style of a side that changed it, unless that side's list is now too short to have one.
    model = max(
        (ours, theirs), key=lambda side: (bool(side.items), side.style != base.style, side.style)
    )
    if ours.style == theirs.style:
        frames = [(one.opening, one.closing) for one in listings]
        opening, closing = (
            changed(*parts) if is_settled(*parts) else max(parts[1:])
            for parts in zip(*frames, strict=True)
        )
        model = model._replace(opening=opening, closing=closing)
    respelled = (
        m
        for m, was in base.items.items()
        for side in (ours, theirs)
        if " #" in side.items.get(m, was).removeprefix(was)
    )
    if not set(respelled) <= set(members):
        # One side commented on a member that the other removed.
        return None
    separator = next(
        (s.separator for s in (model, *listings) if s.style == model.style and s.separator), ", "
    )
    items = []
    for member in members:
        was, one, other = (listing.items.get(member) for listing in listings)
        item = changed(was, one or was, other or was) or member
        items.append(item if model.style == "block" else _inline(item, member, model.style))
    text = model.opening + separator.join(items) + model.closing if items else f"{key}: []\n"
    return text if _members(text) == members else None


def _inline(item: str, member: str, style: str) -> str:
    if style == "plain":
        return member
    is_bare = item == member and not member.startswith("[[")
    return (
        '"' + member.replace('"', '\\"') + '"'
        if is_bare and re.search(r"[,\[\]{}]", item)
        else item
    )


def _members(text: str) -> list[str] | None:
    frontmatter, _ = split_frontmatter(f"---\n{text}---\n")
    fields: tuple[Field, ...] = frontmatter.fields
    return set_members(fields[0].value) if len(fields) == 1 and not frontmatter.error else None


def _listing(text: str) -> _Listing | None:
    members = _members(text)
    if members is None:
        return None
    if blocks := list(_BLOCK_ITEM.finditer(text)):
        # A comment between the items belongs to a place in the list, which a set does not have.
        if sum(len(block[0]) for block in blocks) != blocks[-1].end() - blocks[0].start():
            return None
        dash, spelled = blocks[0][1], [block[2].removesuffix("\n") for block in blocks]
        form = "block", text[: blocks[0].start()] + dash, f"\n{dash}", text[blocks[-1].end() - 1 :]
    elif (
        found := (flow := _FLOW.fullmatch(text))
        or _QUOTED.fullmatch(text)
        or _PLAIN.fullmatch(text)
    ):
        inside = list(_FLOW_ITEM.finditer(found[2]))
        separator = found[2][inside[0].end() : inside[1].start()] if len(inside) > 1 else ""
        spelled = [item[0] for item in inside]
        form = "flow" if flow else "plain", found[1], separator, found[3]
    else:
        return None
    # A member that stands twice, or a quoted text with commas, leaves the two lists unpaired.
    return _Listing(
        *form, dict(zip(members, spelled if len(spelled) == len(members) else members, strict=True))
    )

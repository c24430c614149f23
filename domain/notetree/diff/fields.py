"""Changes to fields: field by field, and set-valued fields member by member."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from notetree.diff.model import Change, ChangeKind
from notetree.records.frontmatter import Field, Frontmatter
from notetree.records.rules import SET_FIELDS, set_members
from notetree.records.values import spelled
from notetree.text.lines import split_lines, trimmed


def frontmatter_changes(old: Frontmatter, new: Frontmatter) -> Iterator[Change]:
    if (old_stray := _stray_text(old)) != (new_stray := _stray_text(new)):
        yield Change(kind=ChangeKind.FIELD_CHANGED, old_text=old_stray, new_text=new_stray)
    yield from field_changes(old.fields, new.fields)


def field_changes(old: Sequence[Field], new: Sequence[Field]) -> Iterator[Change]:
    # Invalid YAML can double a key.
    by_key: dict[str, tuple[list[Field], list[Field]]] = defaultdict(lambda: ([], []))
    for side, fields in ((1, new), (0, old)):
        for field in fields:
            by_key[field.key][side].append(field)
    for key, (before, after) in by_key.items():
        if [field.value for field in before] == [field.value for field in after]:
            continue
        old_members, new_members = _members(before), _members(after)
        if key in SET_FIELDS and old_members is not None and new_members is not None:
            yield from _member_changes(key, old_members, new_members)
            if (before and after) or old_members or new_members:
                continue
        verb = "changed" if before and after else "added" if after else "removed"
        kind = ChangeKind(f"field.{verb}")
        yield Change(kind=kind, field=key, old_text=_written(before), new_text=_written(after))


def _members(fields: list[Field]) -> list[str] | None:
    if len(fields) > 1:
        return None
    return set_members(fields[0].value) if fields else []


def _member_changes(key: str, old: list[str], new: list[str]) -> Iterator[Change]:
    kept = set(old) & set(new)
    removed = [member for member in old if member not in kept]
    respelled = {_spelling(member): member for member in removed}
    for member in new:
        if member in kept:
            continue
        before = respelled.pop(_spelling(member), None)
        kind = ChangeKind.TAG_ADDED if before is None else ChangeKind.TAG_CHANGED
        yield Change(kind=kind, field=key, value=member, old_value=before)
        kept.add(before or member)
    for member in removed:
        if member not in kept:
            yield Change(kind=ChangeKind.TAG_REMOVED, field=key, value=member)


def _spelling(member: str) -> str:
    return member.casefold().removeprefix("#")


def _written(fields: list[Field]) -> str | None:
    return "\n".join(spelled(field.value) for field in fields) if fields else None


def _stray_text(frontmatter: Frontmatter) -> str:
    """In invalid frontmatter, the lines above the first key that are no comments."""
    lines = split_lines(frontmatter.lead) if frontmatter.error else []
    return trimmed("".join(lines)) if any(line.strip()[:1] not in "#" for line in lines) else ""

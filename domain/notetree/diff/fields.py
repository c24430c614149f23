"""Diff frontmatter field by field. Sets, such as `tags`, are compared member by member."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from notetree.diff.model import Change, ChangeKind
from notetree.records.frontmatter import Field, Frontmatter
from notetree.records.rules import SET_FIELDS, set_members
from notetree.records.values import Scalar, Value, as_wikilink, spelled
from notetree.text.align import hunks
from notetree.text.lines import split_lines, trimmed, with_lf


def frontmatter_changes(old: Frontmatter, new: Frontmatter) -> Iterator[Change]:
    """Yield the changes between two frontmatters: to fields, and then to comments or style."""
    changes = list(field_changes(old.fields, new.fields))
    if (old_stray := _stray_text(old)) != (new_stray := _stray_text(new)):
        changes.insert(
            0, Change(kind=ChangeKind.FIELD_CHANGED, old_text=old_stray, new_text=new_stray)
        )
    yield from changes
    was, now = _unreported_text(old, new, changes)
    if was != now:
        aspect = "frontmatter comments or style"
        yield Change(kind=ChangeKind.NOTE_REFORMATTED, aspect=aspect, old_text=was, new_text=now)


def field_changes(old: Sequence[Field], new: Sequence[Field]) -> Iterator[Change]:
    """Yield a change for each field that was added, removed or given another value.

    A field that is a set, such as `tags`, normally gives one change for each changed member
    instead.
    """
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
        if before and after:
            kind = ChangeKind.FIELD_CHANGED
        else:
            kind = ChangeKind.FIELD_ADDED if after else ChangeKind.FIELD_REMOVED
        olds, news = ([field.value for field in fields] for fields in (before, after))
        spell = _quoted if before and after and _may_be_confused(olds, news) else spelled
        members = _list_changes(olds[0], news[0], spell) if len(olds) == len(news) == 1 else ()
        yield Change(
            kind=kind,
            field=key,
            old_text="\n".join(map(spell, olds)) if olds else None,
            new_text="\n".join(map(spell, news)) if news else None,
            members=tuple(members),
        )


def _unreported_text(
    old: Frontmatter, new: Frontmatter, changes: Sequence[Change]
) -> tuple[str, str]:
    """Return the (old, new) frontmatter text to show for differences that `changes` do not cover.

    `changes` are the changed values. What remains is the comments, and the fields whose text
    changed but whose value did not. With no `changes`, it is the whole frontmatter.
    """
    if not changes:
        return trimmed(old.text), trimmed(new.text)
    # A changed value explains its own lines, but not its comments or the lines of other fields.
    changed = {change.field for change in changes}
    before = {field.key: field for field in old.fields}
    pairs = [
        (before[field.key], field)
        for field in new.fields
        if field.key in before
        and trimmed(before[field.key].text) != trimmed(field.text)
        and (field.key not in changed or _has_retyped_member(before[field.key], field))
    ]
    sides = []
    for side, frontmatter in enumerate((old, new)):
        fields = [trimmed(pair[side].text) for pair in pairs]
        shown = "\n".join(fields)
        sides.append("\n".join([*fields, *(c for c in _comments(frontmatter) if c not in shown)]))
    return sides[0], sides[1]


def loose_lines(frontmatter: Frontmatter) -> list[str]:
    """Return the lines of `frontmatter` that belong to no value.

    Those are any invalid text above its first key, and then its comments.
    """
    return [*_stray_text(frontmatter).splitlines(), *_comments(frontmatter)]


def _comments(frontmatter: Frontmatter) -> list[str]:
    """Return the `#` comments in a frontmatter, in order."""
    if "#" not in frontmatter.source:
        return []
    # Imported only now, because PyYAML starts slowly.
    from notetree.records.yaml_reader import comments_in

    return [comment.rstrip() for _, comment in comments_in(with_lf(frontmatter.source))]


def _has_retyped_member(old: Field, new: Field) -> bool:
    """Return whether a member of a set such as `tags` changed type, as from `"2031"` to `2031`."""
    was, now = (
        {(m.text if isinstance(m, Scalar) else spelled(m)): m for m in _as_list(field.value)}
        for field in (old, new)
    )
    return new.key in SET_FIELDS and any(was[name] != now[name] for name in was.keys() & now)


def _as_list(value: Value) -> list[Value]:
    """Return `value` itself if it is a list, and otherwise a list that holds only `value`.

    An unquoted wikilink, which YAML reads as a nested list, counts as a single value.
    """
    return value if isinstance(value, list) and not as_wikilink(value) else [value]


def _list_changes(
    old: Value, new: Value, spell: Callable[[Value], str]
) -> Iterator[tuple[str | None, str | None]]:
    """Yield (old member, new member) for each difference between two lists, formatted by `spell`.

    None stands for the missing half of an addition or a removal. A member that moved is removed and
    added. Yield nothing unless both values are lists.
    """
    if _as_list(old) is not old or _as_list(new) is not new:
        return
    before, after = _as_list(old), _as_list(new)
    for hunk in hunks([*map(_quoted, before)], [*map(_quoted, after)]):
        gone, come = before[hunk.old_start : hunk.old_end], after[hunk.new_start : hunk.new_end]
        if len(gone) == len(come):
            yield from zip(map(spell, gone), map(spell, come), strict=True)
        else:
            yield from ((spell(member), None) for member in gone)
            yield from ((None, spell(member)) for member in come)


def _may_be_confused(old: Value, new: Value) -> bool:
    """Return whether a changed frontmatter value must be shown with quotes to be understood.

    It must if `old` and `new` look alike without quotes, or are nested to different depths. For
    example, `up: "[[Home]]"` is a link, and `up: [[Home]]` is a list in a list.
    """
    was, now = {*_depths(old)}, {*_depths(new)}
    old_text, new_text = ("".join(spelled(value).split()) for value in (old, new))
    return bool(was and now and was != now) or old_text == new_text


def _depths(value: Value) -> Iterator[int]:
    """Yield the nesting depth of each scalar in `value`. A bare scalar has depth 0."""
    if isinstance(value, Scalar):
        yield 0
    else:
        members = value.values() if isinstance(value, dict) else value
        yield from (depth + 1 for member in members for depth in _depths(member))


def _quoted(value: Value) -> str:
    """Format a YAML `value` on one line, quoting strings that have `[]{},:"` or odd white space."""
    if isinstance(value, list):
        return f"[{', '.join(map(_quoted, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_quoted(member)}" for key, member in value.items()) + "}"
    is_plain = " ".join(value.text.split()) == value.text and not {*value.text} & {*'[]{},:"'}
    if value.type != "str" or is_plain:
        return spelled(value)
    return json.dumps(value.text, ensure_ascii=False)


def _members(fields: list[Field]) -> list[str] | None:
    """Return the members of a set such as `tags`, given all the `fields` that have its key.

    No field gives an empty list. Return None if the key is repeated, or the value is not a set.
    """
    if len(fields) > 1:
        return None
    return set_members(fields[0].value) if fields else []


def _member_changes(key: str, old: list[str], new: list[str]) -> Iterator[Change]:
    """Yield a change for each member added to or removed from the set `key`, such as `tags`.

    A member that changed only its case or its leading `#` is reported as changed.
    """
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
    """Return a tag in lower case and without its leading `#`, for comparing spellings."""
    return member.casefold().removeprefix("#")


def _stray_text(frontmatter: Frontmatter) -> str:
    """Return the text above the first key of an invalid frontmatter.

    Return "" if that text is only comments and blank lines, or if the frontmatter is valid.
    """
    lines = split_lines(frontmatter.lead) if frontmatter.error else []
    return trimmed("".join(lines)) if any(line.strip()[:1] not in "#" for line in lines) else ""

"""Write merged YAML or TOML from the sides' source text, so that comments, quotes and layout stay.

`records.merge` decides each value, and this module only finds the text for it. Where the sides
conflict, a piece of text has three versions: the base's, ours and theirs.
"""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

from notetree.records.entries import Entry, Layout, headed, restyled
from notetree.records.merge import MemberPlan, Policy, ValueMerge, chosen, plan_members
from notetree.records.values import Value
from notetree.text.lines import split_lines
from notetree.threeway import Piece, Rule, Sides, changed, is_clean, is_trivial_merge
from notetree.tree.node import BASE, OURS, THEIRS

# Merged text as a list of pieces, each in three versions. They differ only in a conflict.
Draft: TypeAlias = list[Sides[str]]
_Entries: TypeAlias = Sides[Entry | None]


class SplicedField(NamedTuple):
    """The merged source text of one frontmatter field, and the merge rules that produced it.

    `key` is None for text that belongs to no single field, such as the closing comments.
    """

    key: str | None
    draft: Draft
    rules: list[Rule]


def reading(draft: Draft, side: int) -> str:
    """Return the merged text `draft` as one string, resolving each conflict in favour of `side`."""
    return "".join(stretch[side] for stretch in draft)


class Splicer:
    """Merges three YAML or TOML documents, reusing their source text for the result.

    `read` parses a document, or returns None. `comments` returns a document's comments, and
    `merge_lines` merges three texts line by line.
    """

    def __init__(
        self,
        roots: Sides[Entry],
        read: Callable[[str], Entry | None],
        comments: Callable[[str], list[str]],
        merge_lines: Callable[[Sides[str]], list[Piece]],
    ) -> None:
        self._roots, self._read, self._comments = roots, read, comments
        self._merge_lines = merge_lines
        self._lines = [Counter(map(str.strip, root.text.split("\n"))) for root in roots]
        self._rules: list[Rule] = []
        # The source text of the values that a merge rule dropped or respelled.
        self.superseded: list[str] = []

    def fields(self, policy: Policy) -> Iterator[SplicedField]:
        """Merge three versions of a YAML or TOML text, and yield each top-level field's text.

        `policy` says how each value is merged. The trailing comments come last. If the fields
        cannot be merged separately, the whole document is yielded as one.
        """
        roots: _Entries = Sides(*self._roots)
        parts = plan_members(_values(roots), policy)
        if parts is None or any(root.layout is not Layout.BLOCK for root in self._roots):
            yield self._checked(None, roots, policy)
            return
        members = _members(roots, _model(roots), parts)
        fields = [
            self._checked(str(k), versions, parts.policy(k)) for k, versions in members.items()
        ]
        aboves = self._aboves(members.values(), [field.draft for field in fields])
        for field, above in zip(fields, aboves, strict=True):
            yield field._replace(draft=[above, *field.draft])
        yield SplicedField(None, [self._comment_lines(roots, lambda root: root.tail)], [])

    def loses_comments(self, texts: Sides[str], draft: Draft) -> bool:
        """Return whether a merge of YAML or TOML `texts` lost a comment that neither side removed.

        `draft` is the merge's result. A comment counts as kept if it is on either side of a
        conflict.
        """
        results = reading(draft, OURS), reading(draft, THEIRS)
        base, ours, theirs, *now = (Counter(self._comments(text)) for text in (*texts, *results))
        return bool(((ours - (base - theirs)) | (theirs - (base - ours))) - (now[0] | now[1]))

    def _checked(self, key: str | None, entries: _Entries, policy: Policy) -> SplicedField:
        """Merge the YAML or TOML field `key` as text, and verify that it parses to the right value.

        `entries` are its three versions, and `policy` says how to merge its value. A `key` of None
        means the whole document. If the check fails, or a comment would be lost, the whole field is
        returned as a conflict.
        """
        self._rules = []
        texts = _texts(entries)
        draft = self._entry(entries, policy)
        if not any(map(any, draft)) and self._has_new_comment(entries):
            return SplicedField(key, [texts], [])
        if is_trivial_merge(*texts) and draft == _agreed(changed(*texts)):
            is_same = texts.base != texts.ours == texts.theirs
            return SplicedField(key, draft, [Rule.SAME_CHANGE] if is_same else [])
        ours, theirs = reading(draft, OURS), reading(draft, THEIRS)
        results = {OURS: ours} if ours == theirs else {OURS: ours, THEIRS: theirs}
        for side, text in results.items():
            value = ValueMerge(side=side).merged(_values(entries), policy)
            wanted = value
            if key is not None:
                wanted = {} if value is None else {key: value}
            if (root := self._read(text)) is None or root.value != wanted:
                return SplicedField(key, [texts], [])
        if self.loses_comments(texts, draft):
            return SplicedField(key, [texts], [])
        return SplicedField(key, draft, self._rules if ours == theirs else [])

    def _has_new_comment(self, entries: _Entries) -> bool:
        """Return whether a side added a comment above a YAML or TOML entry, given its versions.

        A comment that the base has anywhere is not new.
        """
        lines = (line for entry in entries if entry for line in entry.above.split("\n"))
        return any("#" in line and not self._lines[BASE][line.strip()] for line in lines)

    def _entry(self, entries: _Entries, policy: Policy) -> Draft:
        """Merge one YAML or TOML field or list member as text, without the comments above it.

        `entries` are its three versions, and `policy` says how to merge its value. The result is a
        list of texts, each in three versions that differ only in a conflict.
        """
        texts, values = _texts(entries), _values(entries)
        choice = chosen(values, policy)
        if is_trivial_merge(*texts) and not (choice and choice.rule):
            return _agreed(changed(*texts))
        # Even if only one side changed the value, the other may have changed comments inside it.
        can_split = entries.ours and entries.theirs and not (choice and choice.rule)
        model = _model(entries) if can_split else None
        if model and model.members and (parts := plan_members(values, policy)):
            self._rules.append(Rule.LAYOUT_AND_WORDS if choice else parts.rule)
            members = _members(entries, model, parts)
            write = self._block if model.layout is Layout.BLOCK else self._flow
            return write(entries, model, members, parts)
        if choice is None:
            return [texts]
        if choice.rule:
            self.superseded += [entry.head + entry.body for entry in entries if entry]
        self._rules.append(choice.rule or Rule.LAYOUT_AND_WORDS)
        return _taken(entries, choice.side)

    def _block(
        self, entries: _Entries, model: Entry, members: dict[Hashable, _Entries], parts: MemberPlan
    ) -> Draft:
        """Return the merged text of a YAML or TOML list or mapping with one member per line.

        `entries` are its three versions, and `model` is the one whose layout is used. `members`
        holds the versions of each member, and `parts` says how to merge each. The text comes as a
        list of (base, ours, theirs) strings, which differ where there is a conflict.
        """
        drafts = [self._entry(versions, parts.policy(name)) for name, versions in members.items()]
        aboves = self._aboves(members.values(), drafts)
        body = [s for above, draft in zip(aboves, drafts, strict=True) for s in (above, *draft)]
        alike = _like(entries, model)
        head, tail = _part(alike, lambda e: e.head), self._comment_lines(alike, lambda e: e.tail)
        if not any(stretch.ours or stretch.theirs for stretch in body):
            return [Sides(*(_emptied(text, model.value) for text in head)), tail]
        readings = (headed(text, [s[side] for s in body]) for side, text in enumerate(head))
        return [*map(Sides._make, zip(*readings, strict=True)), tail]

    def _flow(
        self, entries: _Entries, model: Entry, members: dict[Hashable, _Entries], parts: MemberPlan
    ) -> Draft:
        """Return the merged text of a comma-separated value: `[a, b]`, `{k: v}` or `a, b`.

        `entries` are its three versions, and `model` is the one whose layout is used. `members`
        holds the versions of each member, and `parts` says how to merge each.
        """
        # A comma goes between a member and its trailing comment, so the two are merged separately.
        drafts = [
            self._entry(Sides(*(e and e._replace(tail="") for e in versions)), parts.policy(name))
            for name, versions in members.items()
        ]
        aboves = self._aboves(members.values(), drafts)
        tails = [_part(versions, lambda e: e.tail) for versions in members.values()]
        alike = _like(entries, model)
        before = _part(alike, lambda e: e.head), _part(alike, lambda e: e.opening)
        after = _part(alike, lambda e: e.closing), _part(alike, lambda e: e.tail)
        if len(model.members) < 2:
            model = max(filter(None, alike), key=lambda entry: len(entry.members))

        def written(side: int) -> str:
            """Return a merged inline list or mapping, such as `[a, b]`, as `side` sees it.

            That is, each conflict in it is given in the version of `side`.
            """
            texts = (reading(draft, side) for draft in drafts)
            rows = [
                (a[side], text, t[side]) for a, text, t in zip(aboves, texts, tails, strict=True)
            ]
            if not any(text for _, text, _ in rows) and model.layout is Layout.COMMAS:
                return f"{before[0][side]}[]{after[1][side]}"
            start = reading([*before], side)
            return _listed(start, [r for r in rows if r[1]], model) + reading([*after], side)

        return [Sides(*map(written, (BASE, OURS, THEIRS)))]

    def _aboves(self, members: Iterable[_Entries], drafts: list[Draft]) -> Draft:
        """Return the merged comment lines above each member of a YAML or TOML list or mapping.

        `members` has each member's three versions, and `drafts` its merged text. A comment that
        ended up above a different member on each side is kept only once:

            base: # Who       ours: # Who        theirs: # Who
                  ann: 1            bob: 2               cy: 3
                                    ann: 1               ann: 1
        """
        seen: list[set[str]] = [set(), set(), set()]
        aboves = []
        for entries, draft in zip(members, drafts, strict=True):
            texts = list(self._comment_lines(entries, lambda entry: entry.above))
            is_agreed = reading(draft, OURS) == reading(draft, THEIRS)
            for side, text in enumerate(texts):
                lines = split_lines(text) if reading(draft, side) else []
                texts[side] = "".join(
                    line for line in lines if self._stays(line.strip(), seen[side], is_agreed)
                )
            aboves.append(Sides(*texts))
        return aboves

    def _comment_lines(self, entries: _Entries, get_text: Callable[[Entry], str]) -> Sides[str]:
        """Merge, line by line, the comments from the three versions of a YAML or TOML entry.

        `get_text` extracts them from each of `entries`. Return the merged text three times, or the
        three versions if they conflict.
        """
        texts = _part(entries, get_text)
        if texts.ours != texts.theirs and is_clean(pieces := self._merge_lines(texts)):
            return _agreed("".join(piece for piece in pieces if isinstance(piece, str)))[0]
        return texts

    def _stays(self, line: str, seen: set[str], is_agreed: bool) -> bool:
        """Return whether a merge keeps the comment `line` above a member of a YAML or TOML value.

        The answer is True unless the base has the line exactly once and no side repeats it. Such a
        unique line is dropped:
         - if it was met before, which this function records in `seen`, or
         - if a side deleted it and the member merged without a conflict (`is_agreed`).
        """
        base, ours, theirs = (counts[line] for counts in self._lines)
        if not line or base != 1 or max(ours, theirs) > 1:
            return True
        is_first = line not in seen
        seen.add(line)
        return is_first and bool((ours and theirs) or not is_agreed)


def _model(entries: _Entries) -> Entry:
    """Return the version of a YAML or TOML entry, ours or theirs, whose layout a merge should copy.

    A version with members is preferred, then a real list over the string `a, b`, then one that
    changed the base's layout.
    """
    base = entries.base

    def weight(entry: Entry) -> tuple[object, ...]:
        """Return a sort key that picks which side's YAML or TOML entry sets a merge's layout.

        The version with the highest key sets the layout. In order of importance: it has members, it
        is not a bare `a, b` list, and its layout or indent differs from the base's.
        """
        is_new = base is not None and (entry.layout, entry.column) != (base.layout, base.column)
        return bool(entry.members), entry.layout is not Layout.COMMAS, is_new, entry.layout.value

    return max(filter(None, entries[OURS:]), key=weight)


def _like(entries: _Entries, model: Entry) -> _Entries:
    """Return the three versions of a YAML or TOML value, with None for any not laid out as `model`.

    The layout is, for example, `[a, b]` or one indented item per line. Only versions with the same
    layout can have their brackets and keys merged as text.
    """

    def style(entry: Entry) -> tuple[object, ...]:
        """Return a tuple that is equal for YAML or TOML lists or mappings of the same layout.

        It has the kind of layout and, unless that is `FLOW`, the opening bracket, whether the
        members start on a new line, and their indent.
        """
        if entry.layout is Layout.FLOW:
            return (entry.layout,)
        return entry.layout, entry.opening[:1], entry.head.endswith("\n"), entry.column

    wanted = style(model)
    return Sides(*(entry if entry and style(entry) == wanted else None for entry in entries))


def _members(entries: _Entries, model: Entry, parts: MemberPlan) -> dict[Hashable, _Entries]:
    """Map each member of a YAML or TOML list or mapping to its three versions, for merging.

    `entries` are the versions of the whole, and `parts` gives the members' names and merged order.
    TOML tables go last. Each member is rewritten in the layout of the version `model`.
    """
    named = [
        dict(zip(names, restyled(entry, model) if entry else (), strict=True))
        for entry, names in zip(entries, parts.names, strict=True)
    ]
    members = {name: Sides(*(side.get(name) for side in named)) for name in parts.order}
    return dict(sorted(members.items(), key=lambda item: any(e and e.is_table for e in item[1])))


def _taken(entries: _Entries, side: int) -> Draft:
    """Return the merged text of a YAML or TOML entry that takes its whole value from `side`.

    `entries` are its three versions. The result is empty if `side` lacks it. A comment at the end
    of its line is still merged from both sides.
    """
    if (entry := entries[side]) is None:
        return []
    # If both sides have that value, prefer a spelling that differs from the base's.
    spellings = (e for e in entries[OURS:] if e and e.value == entry.value)
    entry = max(spellings, key=lambda e: not entries.base or e.body != entries.base.body)
    if not all(version.tail.endswith("\n") for version in entries if version):
        return _agreed(entry.text)
    return [Sides(*(entry.head + entry.body + tail for tail in _part(entries, lambda e: e.tail)))]


def _part(entries: _Entries, get_text: Callable[[Entry], str]) -> Sides[str]:
    """Merge one bit of text, such as a comment, from the three versions of a YAML or TOML entry.

    `get_text` extracts it from each of `entries`. Return the merged text three times, or the three
    versions if they conflict. A side that lacks the entry counts as unchanged, and a difference in
    white space is no conflict.
    """
    bare = (text for entry in entries if entry and "#" not in (text := get_text(entry)))
    base = get_text(entries.base) if entries.base else next(bare, "")
    texts = Sides(base, *(get_text(entry) if entry else base for entry in entries[OURS:]))
    if is_trivial_merge(*texts):
        return _agreed(changed(*texts))[0]
    words = Sides(*(text.split() for text in texts))
    if is_trivial_merge(*words):
        return _agreed(texts.ours if words.ours == changed(*words) else texts.theirs)[0]
    return texts


def _listed(text: str, rows: list[tuple[str, str, str]], model: Entry) -> str:
    """Return `text` followed by the members of a bracketed YAML or TOML value, with commas.

    Each of `rows` is (the comment lines above a member, the member, the rest of its line). The
    indent, the separator and any trailing comma are copied from the existing value `model`.
    """
    for position, (above, member, tail) in enumerate(rows, 1):
        margin = " " * model.column if (above or text).endswith("\n") else ""
        if position == len(rows):
            comma = model.last_comma
        elif tail:
            comma = ","
        else:
            comma = model.separator
        text += above + margin + member + comma + tail
    return text


def _emptied(head: str, value: Value) -> str:
    """Return the YAML line `head`, such as `tags:`, with `[]` or `{}` for an emptied `value`.

    Without the brackets, a block that has lost all its members would read as null. A `head` that is
    not a bare key or dash, such as TOML's `[table]`, is returned unchanged.
    """
    found = re.fullmatch(r"([^#\[]*?[:-])[ \t]*?((?: +#.*)?)\n?", head)
    if not found:
        return head
    brackets = "[]" if isinstance(value, list) else "{}"
    return f"{found[1]} {brackets}{found[2]}\n"


def _agreed(text: str) -> Draft:
    """Return `text` as a merge result without a conflict: `[Sides(text, text, text)]`."""
    return [Sides(text, text, text)]


def _texts(entries: _Entries) -> Sides[str]:
    """Return the text of each version of a YAML or TOML entry, or "" where it is absent."""
    return Sides(*(entry.text if entry else "" for entry in entries))


def _values(entries: _Entries) -> Sides[Value | None]:
    """Return the value of each version of a YAML or TOML entry, or None where it is absent."""
    return Sides(*(entry.value if entry else None for entry in entries))

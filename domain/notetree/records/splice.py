"""Write a merge of values with the sides' own bytes, so that comments, quoting and layout stay.

Each step asks `records.merge` what to do, and only finds the text for it. Where the sides clash,
the text has three readings: as the base has it, as ours does, and as theirs does.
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

# Text in stretches. In one that is not in conflict, the three readings are equal.
Draft: TypeAlias = list[Sides[str]]
_Entries: TypeAlias = Sides[Entry | None]


class SplicedField(NamedTuple):
    """`key` is None for what belongs to no one field."""

    key: str | None
    draft: Draft
    rules: list[Rule]


def reading(draft: Draft, side: int) -> str:
    return "".join(stretch[side] for stretch in draft)


class Splicer:
    """`read` cuts a document, or gives None. `comments` finds what is text but no value in one."""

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
        # The text of the values that a policy dropped or respelled.
        self.superseded: list[str] = []

    def fields(self, policy: Policy) -> Iterator[SplicedField]:
        roots: _Entries = Sides(*self._roots)
        parts = plan_members(_values(roots), policy)
        if parts is None or any(root.layout is not Layout.BLOCK for root in self._roots):
            yield self._checked(None, roots, policy)
            return
        members = _members(roots, _model(roots), parts)
        fields = [self._checked(str(k), one, parts.policy(k)) for k, one in members.items()]
        aboves = self._aboves(members.values(), [field.draft for field in fields])
        for field, above in zip(fields, aboves, strict=True):
            yield field._replace(draft=[above, *field.draft])
        yield SplicedField(None, [self._comment_lines(roots, lambda root: root.tail)], [])

    def loses_comments(self, texts: Sides[str], draft: Draft) -> bool:
        """Whether a comment that neither side removed is in neither reading."""
        results = reading(draft, OURS), reading(draft, THEIRS)
        base, ours, theirs, *now = (Counter(self._comments(text)) for text in (*texts, *results))
        return bool(((ours - (base - theirs)) | (theirs - (base - ours))) - (now[0] | now[1]))

    def _checked(self, key: str | None, entries: _Entries, policy: Policy) -> SplicedField:
        """One field. Unless it reads back as the merged value, it is in conflict as a whole."""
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
        lines = (line for entry in entries if entry for line in entry.above.split("\n"))
        return any("#" in line and not self._lines[BASE][line.strip()] for line in lines)

    def _entry(self, entries: _Entries, policy: Policy) -> Draft:
        """An entry's text, without the comments above it."""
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
        drafts = [self._entry(one, parts.policy(name)) for name, one in members.items()]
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
        # A comma goes between a member and its tail, so the two are merged apart.
        drafts = [
            self._entry(Sides(*(e and e._replace(tail="") for e in one)), parts.policy(name))
            for name, one in members.items()
        ]
        aboves = self._aboves(members.values(), drafts)
        tails = [_part(one, lambda e: e.tail) for one in members.values()]
        alike = _like(entries, model)
        before = _part(alike, lambda e: e.head), _part(alike, lambda e: e.opening)
        after = _part(alike, lambda e: e.closing), _part(alike, lambda e: e.tail)
        if len(model.members) < 2:
            model = max(filter(None, alike), key=lambda entry: len(entry.members))

        def written(side: int) -> str:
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
        """The comments above each member. One that came to stand above another is kept once.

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

    def _comment_lines(self, entries: _Entries, text_of: Callable[[Entry], str]) -> Sides[str]:
        texts = _part(entries, text_of)
        if texts.ours != texts.theirs and is_clean(pieces := self._merge_lines(texts)):
            return _agreed("".join(piece for piece in pieces if isinstance(piece, str)))[0]
        return texts

    def _stays(self, line: str, seen: set[str], is_agreed: bool) -> bool:
        base, ours, theirs = (counts[line] for counts in self._lines)
        if not line or base != 1 or max(ours, theirs) > 1:
            return True
        is_first = line not in seen
        seen.add(line)
        return is_first and bool((ours and theirs) or not is_agreed)


def _model(entries: _Entries) -> Entry:
    """The version whose layout the result gets: the side's that changed it, if that has members."""
    base = entries.base

    def weight(entry: Entry) -> tuple[object, ...]:
        is_new = base is not None and (entry.layout, entry.column) != (base.layout, base.column)
        return bool(entry.members), entry.layout is not Layout.COMMAS, is_new, entry.layout.value

    return max(filter(None, entries[OURS:]), key=weight)


def _like(entries: _Entries, model: Entry) -> _Entries:
    """Those that have the model's layout, so that their brackets and heads can be merged."""

    def style(entry: Entry) -> tuple[object, ...]:
        if entry.layout is Layout.FLOW:
            return (entry.layout,)
        return entry.layout, entry.opening[:1], entry.head.endswith("\n"), entry.column

    wanted = style(model)
    return Sides(*(entry if entry and style(entry) == wanted else None for entry in entries))


def _members(entries: _Entries, model: Entry, parts: MemberPlan) -> dict[Hashable, _Entries]:
    """The versions of each member, in the order of the result and the layout of `model`."""
    named = [
        dict(zip(names, restyled(entry, model) if entry else (), strict=True))
        for entry, names in zip(entries, parts.names, strict=True)
    ]
    members = {name: Sides(*(side.get(name) for side in named)) for name in parts.order}
    return dict(sorted(members.items(), key=lambda item: any(e and e.is_table for e in item[1])))


def _taken(entries: _Entries, side: int) -> Draft:
    """One side's value. A comment behind it merges like any other text."""
    if (entry := entries[side]) is None:
        return []
    # Where both have that value, the spelling is the new one.
    spellings = (e for e in entries[OURS:] if e and e.value == entry.value)
    entry = max(spellings, key=lambda e: not entries.base or e.body != entries.base.body)
    if not all(one.tail.endswith("\n") for one in entries if one):
        return _agreed(entry.text)
    return [Sides(*(entry.head + entry.body + tail for tail in _part(entries, lambda e: e.tail)))]


def _part(entries: _Entries, text_of: Callable[[Entry], str]) -> Sides[str]:
    """The readings of one part of an entry, such as its tail. White space alone never clashes."""
    bare = (text for entry in entries if entry and "#" not in (text := text_of(entry)))
    base = text_of(entries.base) if entries.base else next(bare, "")
    texts = Sides(base, *(text_of(entry) if entry else base for entry in entries[OURS:]))
    if is_trivial_merge(*texts):
        return _agreed(changed(*texts))[0]
    words = Sides(*(text.split() for text in texts))
    if is_trivial_merge(*words):
        return _agreed(texts.ours if words.ours == changed(*words) else texts.theirs)[0]
    return texts


def _listed(text: str, rows: list[tuple[str, str, str]], model: Entry) -> str:
    """`text`, followed by members with commas. A row is what is above one, itself, and its tail."""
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
    """The head of a block that has no member left. In YAML it would read as null."""
    found = re.fullmatch(r"([^#\[]*?[:-])[ \t]*?((?: +#.*)?)\n?", head)
    if not found:
        return head
    brackets = "[]" if isinstance(value, list) else "{}"
    return f"{found[1]} {brackets}{found[2]}\n"


def _agreed(text: str) -> Draft:
    return [Sides(text, text, text)]


def _texts(entries: _Entries) -> Sides[str]:
    return Sides(*(entry.text if entry else "" for entry in entries))


def _values(entries: _Entries) -> Sides[Value | None]:
    return Sides(*(entry.value if entry else None for entry in entries))

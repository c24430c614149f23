"""Apply edits of known kinds to a note. Headings are found by markdown-it-py, not by notetree."""

import random
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from markdown_it import MarkdownIt

_FRONTMATTER = re.compile(r"\A\ufeff?---[ \t]*\n(?:.*\n)*?---[ \t]*\n")
_WORDS = "amber brook cedar dune ember fjord grove heath inlet juniper kelp lagoon".split()  # noqa: SIM905


@dataclass(eq=False)
class Part:
    """A section. `acts` holds the kinds of change that the diff must name for it."""

    level: int
    title: str
    source: str
    body: str
    children: list["Part"] = field(default_factory=list)
    acts: set[str] = field(default_factory=set)

    def walk(self) -> Iterator["Part"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def text(self) -> str:
        return "".join(part.source + part.body for part in self.walk())

    def respell(self) -> None:
        self.source = f"{'#' * self.level} {self.title}\n"


def split(note: str) -> Part:
    """Every body is given a closing blank line, so that sections can change places."""
    note = note.replace("\r\n", "\n").replace("\r", "\n")
    frontmatter = found[0] if (found := _FRONTMATTER.match(note)) else ""
    lines = [f"{line}\n" for line in note[len(frontmatter) :].split("\n")]
    tokens = MarkdownIt().enable("table").parse("".join(lines))
    parts, end = [Part(0, "", frontmatter, "")], 0
    ancestors = parts[:]
    for number, token in enumerate(tokens):
        if token.type == "heading_open" and not token.level and token.map:
            parts[-1].body = "".join(lines[end : token.map[0]]).rstrip("\n") + "\n\n"
            start, end = token.map
            title = " ".join(tokens[number + 1].content.split())
            parts.append(Part(int(token.tag[1]), title, "".join(lines[start:end]), ""))
            ancestors = [above for above in ancestors if above.level < parts[-1].level]
            ancestors[-1].children.append(parts[-1])
            ancestors.append(parts[-1])
    parts[-1].body = "".join(lines[end:]).rstrip("\n") + "\n\n"
    return parts[0]


def levels(root: Part) -> list[int]:
    return [part.level for part in root.walk()]


def expected(root: Part) -> Counter[tuple[str, int]]:
    """Each change as its kind and the position of its section in the new note."""
    return Counter((kind, k) for k, part in enumerate(root.walk()) for kind in part.acts)


def rename(root: Part, chance: random.Random) -> bool:
    if part := _pick(chance, [p for p in root.walk() if p.level and "added" not in p.acts]):
        part.title = _phrase(chance, 3).capitalize()
        part.respell()
        part.acts.add("renamed")
    return part is not None


def edit(root: Part, chance: random.Random) -> bool:
    plain_word = re.compile(r"(?<=[a-z] )[a-z]{4,}(?= [a-z])")
    editable = [p for p in root.walk() if p.level and plain_word.search(p.body)]
    if part := _pick(chance, [p for p in editable if "added" not in p.acts]):
        word = chance.choice(list(plain_word.finditer(part.body)))
        part.body = part.body[: word.start()] + _phrase(chance, 2) + part.body[word.end() :]
        part.acts.add("edited")
    return part is not None


def insert_at_top(root: Part, chance: random.Random) -> bool:
    parent = root.children[0] if len(root.children) == 1 and root.children[0].children else root
    level = parent.children[0].level if parent.children else 2
    part = Part(level, _phrase(chance, 2).title(), "", f"\n{_phrase(chance, 12)}.\n\n")
    part.respell()
    part.acts.add("added")
    parent.children.insert(0, part)
    return True


def move(root: Part, chance: random.Random) -> bool:
    """To any other place where its level fits. Passing one sibling is left out: that is a swap,
    and nothing could tell which of the two was moved."""
    parents = {child: part for part in root.walk() for child in part.children}
    part = _pick(chance, [p for p in parents if not p.acts & {"added", "releveled", "moved"}])
    if part is None:
        return False
    home, inside = parents[part], set(part.walk())
    old_place = home.children.index(part)
    home.children.remove(part)
    places = [
        (parent, place)
        for parent in root.walk()
        if parent not in inside
        and parent.children
        and all(child.level == part.level for child in parent.children)
        for place in range(len(parent.children) + 1)
        if parent is not home or len(_old(_between(home.children, place, old_place))) > 1
    ]
    parent, place = chance.choice(places) if places else (home, old_place)
    parent.children.insert(place, part)
    part.acts |= {"moved"} if places else set()
    return bool(places)


def relevel(root: Part, chance: random.Random) -> bool:
    """Push a subtree under the sibling before it, or lift a last child out of its parent."""
    parents = {child: part for part in root.walk() for child in part.children}
    options = []
    for part, parent in parents.items():
        place = parent.children.index(part)
        if {"added", "moved", "releveled"} & set().union(*(p.acts for p in (*part.walk(), parent))):
            continue
        before = parent.children[place - 1]
        if place and before.level == part.level and max(levels(part)) < 6:
            options.append((part, 1, before, len(before.children)))
        if parent.level == part.level - 1 > 0 and part is parent.children[-1]:
            options.append((part, -1, parents[parent], parents[parent].children.index(parent) + 1))
    if options:
        part, shift, parent, place = chance.choice(options)
        parents[part].children.remove(part)
        parent.children.insert(place, part)
        for carried in part.walk():
            carried.level += shift
            carried.respell()
        part.acts.add("releveled")
    return bool(options)


EDITS: dict[str, Callable[[Part, random.Random], bool]] = {
    "rename": rename,
    "move": move,
    "insert at the top": insert_at_top,
    "re-level": relevel,
    "edit": edit,
}


def _between(parts: list[Part], one: int, other: int) -> list[Part]:
    return parts[min(one, other) : max(one, other)]


def _old(parts: list[Part]) -> list[Part]:
    return [part for part in parts if not part.acts & {"added", "releveled"}]


def _pick(chance: random.Random, parts: list[Part]) -> Part | None:
    return chance.choice(parts) if parts else None


def _phrase(chance: random.Random, length: int) -> str:
    return " ".join(chance.choices(_WORDS, k=length))

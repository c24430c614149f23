"""Generate a small vault and a change of it, in which every sentence has a number of its own.

The judges here read the numbers and the links with regular expressions, and use no notetree code.
"""

import copy
import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import count, pairwise

SYLLABLES = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]


@dataclass(eq=False)
class Block:
    kind: str
    sentences: list[str]
    children: list["Block"] = field(default_factory=list)
    # Each is a note, or a note and one of its sections.
    links: list[tuple] = field(default_factory=list)
    footnote: str = ""

    def lines(self, indent=""):
        words = " ".join(self.sentences)
        words += "".join(
            f" [[{note.name}{f'#{section.title}' if section else ''}]]"
            for note, section in self.links
        )
        words += f"[^{self.footnote.split()[1]}]" if self.footnote else ""
        if self.kind == "code":
            return ["```", *self.sentences, "```"]
        marker = {"item": "- ", "task": "- [ ] ", "done": "- [x] ", "quote": "> "}
        own = [
            f"| {words} | x |" if self.kind == "row" else indent + marker.get(self.kind, "") + words
        ]
        return own + [line for child in self.children for line in child.lines(indent + "  ")]


@dataclass(eq=False)
class Section:
    title: str
    level: int
    blocks: list[Block]


@dataclass(eq=False)
class Note:
    name: str
    fields: dict[str, str]
    sections: list[Section]
    ending: str = "\n"

    def blocks(self):
        top = [block for section in self.sections for block in section.blocks]
        return [*top, *(child for block in top for child in block.children)]

    def data(self):
        head = "".join(f"{key}: {value}\n" for key, value in self.fields.items())
        lines = []
        for section in self.sections:
            lines += [f"{'#' * section.level} {section.title}"] * bool(section.level)
            previous = "heading" if section.level else None
            for block in section.blocks:
                family = "item" if block.kind in ("task", "done") else block.kind
                if previous and (family != previous or family not in ("item", "row")):
                    lines.append("")
                lines += ["| What | Done |", "|---|---|"] * (family == "row" != previous)
                lines += block.lines()
                previous = family
            lines += [""] * bool(previous)
        notes = [block.footnote for block in self.blocks() if block.footnote]
        lines += [line for text in notes for line in (f"[^{text.split()[1]}]: {text}", "")]
        text = (f"---\n{head}---\n" if head else "") + "\n".join(lines)
        return text.replace("\n", self.ending).encode()


class Author:
    """Writes a vault, and then edits it."""

    def __init__(self, chance):
        self.chance, self._numbers = chance, count(1)
        # Some people start no sentence with a capital, so that its start is hard to tell.
        self._capital = chance.choice([str.title, str.title, str.lower])
        self.notes = [self._note() for _ in range(chance.randint(1, 4))]
        for _ in range(chance.randrange(4)):
            self.link()

    def files(self):
        return {f"{note.name}.md": note.data() for note in self.notes}

    def edit(self, times):
        names = "add drop reword tick move indent pass_sentence link footnote set_field new_section"
        names += " drop_section move_section retitle relevel new_note drop_note rename resave"
        for name in self.chance.choices([*names.split(), *["add", "reword", "move"] * 2], k=times):
            getattr(self, name)()

    def _word(self):
        return "".join(self.chance.choices(SYLLABLES, k=3))

    def _sentence(self):
        rest = " ".join(self._word() for _ in range(9))
        return f"{self._capital(self._word())} s{next(self._numbers)} {rest}."

    def _block(self):
        kind = self.chance.choice(["text", "text", "item", "item", "task", "row", "quote", "code"])
        sentences = [self._sentence() for _ in range(self.chance.choice([1, 1, 3]))]
        has_child = kind == "item" and self.chance.random() < 0.3
        return Block(kind, sentences, [Block("item", [self._sentence()])] * has_child)

    def _section(self, level):
        blocks = [self._block() for _ in range(self.chance.randrange(5))]
        return Section(self._word().title() if level else "", level, blocks)

    def _note(self):
        levels = [0, 2, *self.chance.choices([2, 2, 3], k=self.chance.randrange(4))]
        fields = {key: self._word() for key in self.chance.sample("abc", self.chance.randrange(3))}
        return Note(self._word(), fields, [*map(self._section, levels)])

    def _any_section(self):
        note = self.chance.choice(self.notes)
        return note, self.chance.choice(note.sections)

    def _take(self):
        blocks = self._any_section()[1].blocks
        return blocks.pop(self.chance.randrange(len(blocks))) if blocks else None

    def _put(self, block):
        blocks = self._any_section()[1].blocks
        blocks.insert(self.chance.randint(0, len(blocks)), block)

    def _prose(self):
        blocks = [one for note in self.notes for one in note.blocks() if one.kind != "code"]
        return self.chance.choice(blocks or [Block("text", [self._sentence()])])

    def _relink(self, goal_of):
        for block in (block for note in self.notes for block in note.blocks()):
            block.links = [*filter(None, map(goal_of, block.links))]

    def add(self):
        self._put(self._block())

    def drop(self):
        self._take()

    def reword(self):
        sentences = self._prose().sentences
        words = sentences[at := self.chance.randrange(len(sentences))].split()
        words[-1] = f"{self._word()}."
        sentences[at] = " ".join(words)

    def tick(self):
        block = self._prose()
        block.kind = "done" if block.kind == "task" else block.kind

    def move(self):
        if block := self._take():
            self._put(block)

    def indent(self):
        blocks = self._any_section()[1].blocks
        for above, below in pairwise(blocks):
            if above.kind == below.kind == "item" and not below.children:
                above.children.append(below)
                return blocks.remove(below)
        return None

    def pass_sentence(self):
        if len((source := self._prose()).sentences) > 1:
            sentence = source.sentences.pop()
            self._prose().sentences.append(sentence)

    def link(self, goal=None):
        note, section = goal or self._any_section()
        self._prose().links.append((note, section if section.level else None))

    def footnote(self):
        block = self._prose()
        block.footnote = "" if block.footnote else self._sentence()

    def set_field(self):
        fields, key = self.chance.choice(self.notes).fields, self.chance.choice("abc")
        if not fields.pop(key, None) or self.chance.random() < 0.5:
            fields[key] = self._word()

    def new_section(self):
        note, section = self.chance.choice(self.notes), self._section(self.chance.choice([2, 3]))
        note.sections.insert(self.chance.randint(1, len(note.sections)), section)
        self.link((note, section))

    def drop_section(self):
        note, section = self._any_section()
        if section.level:
            note.sections.remove(section)
            self._relink(lambda link: link[1] is not section and link)

    def move_section(self):
        (note, section), target = self._any_section(), self.chance.choice(self.notes)
        if section.level:
            note.sections.remove(section)
            target.sections.insert(self.chance.randint(1, len(target.sections)), section)
            self._relink(lambda link: (target, section) if link[1] is section else link)

    def retitle(self):
        section = self._any_section()[1]
        section.title = section.title and self._word().title()

    def relevel(self):
        section = self._any_section()[1]
        section.level = section.level and 5 - section.level

    def new_note(self):
        self.notes.append(note := self._note())
        self.link((note, self.chance.choice(note.sections)))

    def drop_note(self):
        if len(self.notes) > 1:
            self.notes.remove(note := self.chance.choice(self.notes))
            self._relink(lambda link: link[0] is not note and link)

    def rename(self):
        self.chance.choice(self.notes).name = self._word()

    def resave(self):
        self.chance.choice(self.notes).ending = "\r\n"


def changed_vault(chance):
    """Return the files of a vault, and its files after some edits."""
    author = Author(chance)
    old = copy.deepcopy(author.files())
    author.edit(chance.randint(1, 10))
    return old, author.files()


def sentence_counts(files):
    return Counter(re.findall(rb" (s\d+) ", b"\n".join(files.values())))


def broken_links(files):
    """Return the links that lead to no note or heading, and the footnotes that are not defined."""
    broken = []
    for data in files.values():
        for name, title in re.findall(r"\[\[(\w+)#?(\w*)\]\]", text := data.decode()):
            target = files.get(f"{name}.md")
            if target is None or (title and not re.search(rf"(?m)^#+ {title}\b", target.decode())):
                broken.append(f"{name}#{title}")
        broken += (one for one in re.findall(r"\[\^\w+\](?!:)", text) if f"{one}:" not in text)
    return broken

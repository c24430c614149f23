"""Authors who edit a document of each format at random. Each word that one writes is new."""

import copy
import json
import re
from itertools import count

from hypothesis import strategies as st

BLOCKS = [
    "{} is here. {} is there.\n",
    "- {}\n- {}\n",
    "- [ ] {}\n  - {}\n",
    "1. {}\n2. {}\n",
    "> [!note] {}\n> {}\n",
    "```\n{}\n{}\n```\n",
    "| a | b |\n|---|---|\n| {} | {} |\n",
]


class Author:
    """Writes a random document, or edits a copy of `base`'s. Each word is new, and starts with
    `name`.
    """

    def __init__(self, draw, name, base=None):
        self.draw, self.words = draw, (f"{name}{chr(97 + k % 26) * 3}{k}" for k in count())
        self.parts = copy.deepcopy(base.parts) if base else []
        for _ in range(0 if base else 2 + self.number(4)):
            self.add()

    def number(self, below):
        return self.draw(st.integers(0, below - 1))

    def pick(self, choices):
        return choices[self.number(len(choices))]


class NoteAuthor(Author):
    """An author of a Markdown note. Its `parts` are sections, each a list of blocks."""

    path = "a.md"

    def block(self):
        return self.pick(BLOCKS).format(next(self.words), next(self.words))

    def add(self):
        heading = f"{'#' * (1 + self.number(3))} {next(self.words)}\n"
        section = [heading, *(self.block() for _ in range(self.number(3)))]
        self.parts.insert(self.number(len(self.parts) + 1), section)

    def edit_within(self, section):
        place = self.number(len(section))
        match self.number(4):
            case 0:
                section.insert(place + 1, self.block())
            case 1 if place:
                del section[place]
            case 2 if section[place].startswith(("- ", "|")):
                section[place] += f"{section[place][0]} {next(self.words)}\n"
            case _:
                section[place] = re.sub(r"[A-Z]\w+", next(self.words), section[place], count=1)

    def edit_anywhere(self):
        sections = self.parts
        place = self.number(len(sections))
        match self.number(7):
            case 0:
                self.add()
            case 1 if len(sections) > 1:
                del sections[place]
            case 2:
                sections.insert(self.number(len(sections)), sections.pop(place))
            case 3:
                sections[place][0] = "#" * (1 + self.number(3)) + sections[place][0].lstrip("#")
            case _:
                self.edit_within(sections[place])

    @property
    def text(self):
        return "\n".join(block for section in self.parts for block in section)


class TreeAuthor(Author):
    """An author of a tree. Its `parts` are nodes that name their parents, in sibling order."""

    def add(self):
        name, parent = next(self.words), self.pick([None, *(node["id"] for node in self.parts)])
        node = {"id": name.lower(), "label": name, "parent": parent, "note": "", "tags": []}
        self.parts.insert(self.number(len(self.parts) + 1), node)

    def edit_within(self, node):
        match self.number(3):
            case 0:
                node["label"] = next(self.words)
            case 1:
                node["note"] += f"- {next(self.words)}\n"
            case _:
                node["tags"].append(next(self.words))

    def edit_anywhere(self):
        node = self.pick(self.parts)
        subtree = self.below(node)
        others = [one for one in self.parts if one not in subtree]
        match self.number(6):
            case 0:
                self.add()
            case 1 if others:
                self.parts = others
            case 2 | 3:
                node["parent"] = self.pick([None, *(one["id"] for one in others)])
                self.parts.remove(node)
                self.parts.insert(self.number(len(self.parts) + 1), node)
            case _:
                self.edit_within(node)

    def children(self, name):
        return [node for node in self.parts if node["parent"] == name]

    def below(self, node):
        return [node, *(one for child in self.children(node["id"]) for one in self.below(child))]


class MapAuthor(TreeAuthor):
    path, has_ids = "a.smm", True

    def node(self, part):
        data = {"text": part["label"], **({"uid": part["id"]} if self.has_ids else {})}
        data |= {key: part[name] for key, name in (("note", "note"), ("tag", "tags")) if part[name]}
        return {"data": data, "children": [*map(self.node, self.children(part["id"]))]}

    @property
    def text(self):
        root = {"data": {"text": "root"}, "children": [*map(self.node, self.children(None))]}
        return json.dumps({"root": root, "layout": "mindMap"}, separators=(",", ":"))


class BareMapAuthor(MapAuthor):
    has_ids = False


class GraphAuthor(TreeAuthor):
    path = "a.json"

    @property
    def text(self):
        nodes = [
            {
                "id": n["id"],
                "label": n["label"],
                "type": "twig",
                "parent": n["parent"],
                "description": n["note"],
                "tags": n["tags"],
            }
            for n in sorted(self.parts, key=lambda node: node["id"])
        ]
        return json.dumps({"project": {"id": "p"}, "nodes": nodes, "edges": []}, indent=1)

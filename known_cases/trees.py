"""Notes whose trees are known: how they are made, edited, written and read back.

Nothing here uses notetree. Every node has a name that no edit changes, and by which `read` knows
it: two everyday words for a block ("garden gate"), the first word of a heading or of a table, and
the path of a frontmatter value.
"""

import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import yaml
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode


def words(text: str) -> list[str]:
    return text.split()


PLACES = words("garden kitchen garage attic cellar office porch studio barn hall shed yard")
THINGS = words("gate shelf lamp door window floor roof bench drain boiler ladder fence stove rug")
VERBS = words("Paint Mend Clean Measure Check Replace Order Move Sand Inspect Photograph Price")
PEOPLE = words("Ann Bob Carla Dev Erin Femi Gus Hana Ivo Jun Kim Lena Max Noor Omar Pia Raj Sue")
DAYS = words("Monday Tuesday Wednesday Thursday Friday Saturday Sunday")
GOODS = words("invoice quote receipt samples keys drawings permit timber tiles brushes")
COMMANDS = words("fetch build sync export backup prune verify upload index report")
TITLES = words(
    "Plans Budget Ideas Log Questions Supplies Risks Contacts Reading Travel Repairs Decisions "
    "Meetings Errands Costs Goals Habits Recipes Sources Tools Visitors Weather Wishes Results"
)
LANES = words("Backlog Doing Waiting Finished")
TABLES = words("Job Item Part Object Fixture Piece")
LABELS = ["#home", "#errand", "📅 2031-04-08", "#home 📅 2031-04-08", "#urgent 📅 2031-05-02"]
CLAUSES = ["before {day}", "with {who}", "once {who} has the {goods}", "and file the {goods}"]
SENTENCES = [
    "{who} will bring the {goods} on {day}.",
    "Ask {who} whether the {goods} can wait until {day}.",
    "We lost the {goods} last {day}, so this may take longer than {who} thinks.",
    "On {day} the shop had no {goods} for us.",
]
VALUES = {
    "status": words("draft open blocked closed"),
    "role": words("cook driver host treasurer guest"),
    "room": words("3 7 12 14 21 30"),
    "due": words("2031-04-08 2031-05-02 2031-06-17"),
    "day": DAYS,
    "size": words("small medium large"),
}
NAME = re.compile(
    rf"\b(?:(?:{'|'.join(PLACES)}) (?:{'|'.join(THINGS)})"
    rf"|{'|'.join([*TITLES, *LANES, *TABLES, 'Household'])})\b"
)
BLOCKS = ("item", "paragraph", "fence", "table")
MAPPINGS = ("mapping", "record")


@dataclass
class Node:
    """A section, a block, a row or a part of the frontmatter.

    A field is the unit that two sides may not change differently: a sentence, a cell or a line of
    code (`text 0`, `text 1`, ...), a `state`, an attribute (`^`, `anchor`, `key::`) or a `value`.
    """

    kind: str
    name: str
    fields: dict[str, str] = field(default_factory=dict)
    children: list["Node"] = field(default_factory=list)

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def copy(self) -> "Node":
        return Node(self.kind, self.name, {**self.fields}, [each.copy() for each in self.children])

    def nodes(self) -> dict[str, "Node"]:
        return {node.name: node for node in self.walk()}

    def parents(self) -> dict[str, "Node"]:
        return {child.name: node for node in self.walk() for child in node.children}

    def child_names(self) -> list[str]:
        return [child.name for child in self.children]

    def texts(self) -> list[str]:
        return [self.fields[key] for key in sorted(self.fields) if key.startswith("text")]


def numbered(texts: Sequence[str]) -> dict[str, str]:
    return {f"text {index}": text for index, text in enumerate(texts)}


class Author:
    """Makes and writes one note, and whatever either side adds to it, in one style."""

    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.board = chance.random() < 0.2
        self.tasks = 1.0 if self.board else chance.choice([0, 0.5, 1])
        self.ticked = chance.choice(["[x]", "[x]", "[x] ✅ 2031-04-07"])
        # For a list at the margin, and for a nested one.
        self.markers = chance.choice([("-", "-")] * 3 + [("*", "*"), ("1.", "-"), ("1.", "1.")])
        self.indent = chance.choice(["\t", "    " if "1." in self.markers else "  ", "    "])
        self.loose = chance.random() < 0.2
        self.sentence_break = chance.choice([" ", " ", "\n"])
        self.titled = chance.random() < 0.6
        self.titles = chance.sample(TITLES, len(TITLES))
        self.tables = chance.sample(TABLES, len(TABLES))
        self.people = chance.sample(PEOPLE, len(PEOPLE))
        self.subjects = [f"{place} {thing}" for place in PLACES for thing in THINGS]
        # The words of each block so far.
        self.said: list[set[str]] = []

    def note(self) -> Node:
        chance = self.chance
        if self.board:
            lanes = [Node("section", lane, numbered([lane])) for lane in LANES]
            body = lanes[: chance.randint(2, 4)]
            for lane in body:
                lane.children = [self.item(1) for _ in range(chance.randint(0, 3))]
        else:
            body = self.blocks() + [self.section(1) for _ in range(chance.randint(0, 3))]
        if self.titled:
            body = [Node("title", "Household", numbered(["Household"]), body)]
        frontmatter = [self.mapping("/", 2)] if chance.random() < 0.45 else []
        return Node("note", "", children=frontmatter + body)

    def section(self, depth: int = 0) -> Node:
        title = self.titles.pop()
        count = self.chance.choice([0, 0, 1, 2]) if depth else 0
        children = self.blocks() + [self.section() for _ in range(count)]
        return Node("section", title, numbered([title]), children)

    def blocks(self) -> list[Node]:
        blocks: list[Node] = []
        for kind in self.chance.choices(BLOCKS, [5, 4, 1, 1.5], k=self.chance.randint(1, 2)):
            if kind == "item":
                blocks += [self.item(2) for _ in range(self.chance.randint(1, 4))]
            elif kind == "table" and self.tables:
                name = self.tables.pop()
                rows = [self.block("row") for _ in range(self.chance.randint(2, 4))]
                blocks.append(Node(kind, name, numbered([name, "Who", "When"]), rows))
            else:
                blocks.append(self.block("fence" if kind == "fence" else "paragraph"))
        return blocks

    def item(self, depth: int = 0) -> Node:
        item = self.block("item")
        if self.chance.random() < self.tasks:
            item.fields["state"] = self.chance.choice(["[ ]", "[ ]", "[ ]", self.ticked])
        if self.chance.random() < 0.3:
            item.fields["text 0"] += " " + self.chance.choice(LABELS)
        if depth and self.chance.random() < 0.3:
            item.children = [self.item(depth - 1) for _ in range(self.chance.randint(1, 3))]
        return item

    def block(self, kind: str) -> Node:
        """A block that is no near copy of another: it shares under half of its words with each."""
        while True:
            subject = self.chance.choice(self.subjects)
            texts = self.wording(kind, subject)
            said = set(re.findall(r"\w+", " ".join(texts))) - {"the"}
            if all(4 * len(said & other) < len(said) + len(other) for other in self.said):
                break
        self.said.append(said)
        self.subjects.remove(subject)
        block = Node(kind, subject, numbered(texts))
        if kind != "row" and self.chance.random() < 0.1:
            self.annotate(block)
        return block

    def wording(self, kind: str, subject: str) -> list[str]:
        pick, some = self.chance.choice, self.chance.sample
        if kind == "row":
            return [subject, pick(PEOPLE), pick(DAYS)]
        if kind == "fence":
            return [f"# {subject}", *(f"{verb} --only {pick(GOODS)}" for verb in some(COMMANDS, 2))]
        texts = [" ".join([pick(VERBS), "the", subject, *some(CLAUSES, pick([0, 0, 1, 2]))])]
        if kind == "paragraph":
            texts = [texts[0] + ".", *some(SENTENCES, pick([0, 1, 2]))]
        return [text.format(who=pick(PEOPLE), day=pick(DAYS), goods=pick(GOODS)) for text in texts]

    def annotate(self, node: Node) -> None:
        if node.kind == "section":
            node.fields.setdefault("anchor", f'<a id="{node.name.lower()}"></a>')
        elif node.kind == "item" and self.chance.random() < 0.7:
            key = self.chance.choice(["status", "due", "size"])
            node.fields[f"{key}::"] = f"{key}:: {self.chance.choice(VALUES[key])}"
        else:
            node.fields.setdefault("^", f"^{self.chance.getrandbits(24):06x}")

    def mapping(self, path: str, depth: int) -> Node:
        values = [self.value(path, key) for key in self.chance.sample(list(VALUES), 2)]
        if depth and self.chance.random() < 0.5:
            values.append(self.mapping(f"{path}{['review', 'project'][depth - 1]}/", depth - 1))
        if depth and self.chance.random() < 0.35 * depth:
            records = [self.record(f"{path}people/") for _ in range(self.chance.randint(1, 3))]
            values.append(Node("list", f"{path}people/", children=records))
        self.chance.shuffle(values)
        return Node("mapping", path, children=values)

    def record(self, path: str) -> Node:
        person = self.people.pop()
        path = f"{path}{person}/"
        keys = self.chance.sample(list(VALUES), self.chance.randint(0, 2))
        values = [self.value(path, key) for key in keys]
        if self.chance.random() < 0.15:
            values.append(self.mapping(f"{path}visit/", 0))
        name = Node("name", f"{path}name/", {"value": person})
        return Node("record", path, children=[name, *values])

    def value(self, path: str, key: str) -> Node:
        return Node("value", f"{path}{key}/", {"value": self.chance.choice(VALUES[key])})

    def write(self, note: Node) -> str:
        return "\n\n".join(self.chunks(note, 1 if self.titled else 2)) + "\n"

    def chunks(self, parent: Node, level: int) -> Iterator[str]:
        """The text under a heading, in the pieces that blank lines part."""
        items: list[Node] = []
        for node in parent.children:
            if node.kind == "item":
                items.append(node)
                continue
            yield from self.list_chunks(items)
            items = []
            texts = node.texts()
            block_id = [node.fields["^"]] if "^" in node.fields else []
            if node.kind == "mapping":
                yield "\n".join(["---", *yaml_lines(node), "---"])
            elif node.kind == "paragraph":
                yield "\n".join([self.sentence_break.join(texts), *block_id])
            elif node.kind == "fence":
                yield from ["\n".join(["```sh", *texts, "```"]), *block_id]
            elif node.kind == "table":
                rows = [texts, ["---"] * 3, *(row.texts() for row in node.children)]
                yield from ["\n".join(f"| {' | '.join(row)} |" for row in rows), *block_id]
            else:
                yield from [node.fields["anchor"]] if "anchor" in node.fields else []
                yield f"{'#' * level} {texts[0]}"
                yield from self.chunks(node, level + 1)
        yield from self.list_chunks(items)

    def list_chunks(self, items: list[Node]) -> list[str]:
        written = list(self.written_items(items, 0))
        return written if self.loose or not written else ["\n".join(written)]

    def written_items(self, items: list[Node], depth: int) -> Iterator[str]:
        for number, item in enumerate(items, 1):
            indent, marker = self.indent * depth, self.markers[depth > 0].replace("1", str(number))
            state = item.fields.get("state", "")
            box, date = state[:3], state[4:]
            lines = [indent + " ".join(filter(None, [marker, box, item.fields["text 0"], date]))]
            below = indent + " " * (len(marker) + 1)
            lines += [below + text for key, text in item.fields.items() if key[-1] in ":^"]
            yield "\n".join(lines)
            yield from self.written_items(item.children, depth + 1)


def yaml_lines(parent: Node) -> Iterator[str]:
    for node in parent.children:
        if node.kind == "record":
            yield from (("  " if at else "- ") + line for at, line in enumerate(yaml_lines(node)))
        else:
            yield f"{node.name.split('/')[-2]}: {node.fields.get('value', '')}".rstrip()
            yield from ("  " + line for line in yaml_lines(node))


class Editor:
    """One side. It edits only nodes of the base, and most often those named in `focus`.

    Each edit returns its name, or None if it cannot be made there.
    """

    def __init__(self, author: Author, base: Node, note: Node, focus: set[str]) -> None:
        self.author, self.chance = author, author.chance
        self.base, self.note, self.focus = base.nodes(), note, focus
        self.touched: set[str] = set()

    def edit(self) -> str:
        edits = [self.reword, self.tick, self.annotate, self.set_value, self.delete, self.move]
        edits += [self.reword, self.tick, self.insert, self.insert, self.move, self.shift]
        while True:
            node = self.pick()
            if made := self.chance.choice(edits)(node, self.note.parents().get(node.name, node)):
                self.touched.add(node.name)
                return made

    def pick(self) -> Node:
        nodes = [node for node in self.note.walk() if node.name in self.base]
        near = [node for node in nodes if node.name in self.focus]
        return self.chance.choice(near if near and self.chance.random() < 0.8 else nodes)

    def reword(self, node: Node, parent: Node) -> str | None:
        """Change one word or add one, and only once: the text must stay recognisable."""
        if node.kind not in ("section", "item", "paragraph", "fence", "row"):
            return None
        first = int(node.kind in ("fence", "row"))
        key = f"text {self.chance.randrange(first, len(node.texts()))}"
        old = node.fields[key]
        if old != self.base[node.name].fields[key]:
            return None
        if node.kind == "section":
            new = f"{old} {self.chance.choice(['and notes', 'for spring', 'at home'])}"
        elif " the " in old and self.chance.random() < 0.4:
            new = old.replace(" the ", f" the {self.chance.choice(['old', 'new', 'spare'])} ", 1)
        else:
            groups = (VERBS, PEOPLE, DAYS, GOODS)
            word, group = self.chance.choice([(w, g) for g in groups for w in g if w in old])
            new = old.replace(word, self.chance.choice([w for w in group if w != word]), 1)
        node.fields[key] = new
        return {"section": "rename section", "row": "edit cell"}.get(node.kind, "reword")

    def tick(self, node: Node, parent: Node) -> str | None:
        if "state" not in node.fields:
            return None
        node.fields["state"] = self.author.ticked if node.fields["state"] == "[ ]" else "[ ]"
        return "tick"

    def annotate(self, node: Node, parent: Node) -> str | None:
        before = dict(node.fields)
        if node.kind in (*BLOCKS, "section"):
            self.author.annotate(node)
        return "set attribute" if node.fields != before else None

    def set_value(self, node: Node, parent: Node) -> str | None:
        if node.kind != "value":
            return None
        others = [
            value for value in VALUES[node.name.split("/")[-2]] if value != node.fields["value"]
        ]
        node.fields["value"] = self.chance.choice(others)
        return "set value"

    def delete(self, node: Node, parent: Node) -> str | None:
        last_value = node.name.startswith("/") and len(parent.children) == 1
        # With a new section in its place, an empty one could as well have been renamed.
        empty_section = node.kind == "section" and not node.children
        if (
            node.kind in ("note", "title", "name")
            or node.name == "/"
            or last_value
            or empty_section
        ):
            return None
        parent.children.remove(node)
        return f"delete {'block' if node.kind in BLOCKS else node.kind}"

    def insert(self, node: Node, parent: Node) -> str | None:
        """Put a new node just before or after this one, or under it."""
        if node.name == "/" or self.chance.random() < 0.3:
            parent, index = node, self.chance.choice([0, len(node.children), len(node.children)])
        elif node is not parent:
            index = parent.children.index(node) + self.chance.choice([0, 1, 1])
        else:
            return None
        kinds = ["item"] * 3 + ["paragraph", "paragraph", "fence", "section"]
        fitting = [k for k in [*kinds, "row", "value", "record"] if self.fits(k, parent, index)]
        if not fitting:
            return None
        kind = self.chance.choice(fitting)
        if kind == "value":
            new = self.author.value(parent.name, self.chance.choice(list(VALUES)))
        elif kind == "record":
            new = self.author.record(parent.name)
        elif kind == "section":
            new = self.author.section()
        else:
            new = self.author.item() if kind == "item" else self.author.block(kind)
        if new.name in self.base or new.name in parent.child_names():
            return None
        parent.children.insert(index, new)
        return "insert child" if parent is node and node.kind == "item" else f"insert {kind}"

    def insert_run(self, parent_name: str, index: int) -> str:
        """Insert two or three blocks at one place, and a section after them if one fits there."""
        author, parent = self.author, self.note.nodes()[parent_name]
        kinds = self.chance.choices(["item", "paragraph", "fence"], [4, 4, 1], k=3)
        run = [author.item() if kind == "item" else author.block(kind) for kind in kinds]
        run = run[: self.chance.randint(2, 3)]
        if self.fits("section", parent, index) and self.chance.random() < 0.2:
            run.append(author.section())
        parent.children[index:index] = run
        return f"insert {', '.join(node.kind for node in run)}"

    def move(self, node: Node, parent: Node) -> str | None:
        if node.kind not in (*BLOCKS, "row", "section"):
            return None
        target = parent
        if node.kind != "row" and self.chance.random() < 0.7:
            other = self.chance.choice([self.pick(), self.chance.choice([*self.note.walk()])])
            target = self.chance.choice([other, self.note.parents().get(other.name, other)])
        if not self.place(node, parent, target, self.chance.randint(0, len(target.children))):
            return None
        return (
            "move section" if node.kind == "section" else "reorder" if target is parent else "move"
        )

    def shift(self, node: Node, parent: Node) -> str | None:
        """Indent an item under the one above it, or outdent it to just after its parent."""
        if node.kind != "item":
            return None
        if parent.kind == "item" and self.chance.random() < 0.6:
            outer = self.note.parents()[parent.name]
            index = outer.children.index(parent) + 1
            return "outdent" if self.place(node, parent, outer, index) else None
        index = parent.children.index(node)
        above = parent.children[index - 1]
        if index and above.kind == "item" and self.place(node, parent, above, len(above.children)):
            return "indent"
        return None

    def place(self, node: Node, parent: Node, target: Node, index: int) -> bool:
        if target.name in node.nodes() or target.name not in self.base:
            return False
        old = parent.children.index(node)
        del parent.children[old]
        index = min(index, len(target.children))
        moved = (target is not parent or index != old) and self.fits(node.kind, target, index)
        # Markdown has six levels of heading, and the moves of two sides add up.
        if node.kind == "section" and target.kind == "section":
            top = self.note.parents()[target.name].kind != "section"
            moved = moved and top and sum(n.kind == "section" for n in node.walk()) < 3
        if moved:
            self.touched.update(
                target.child_names()[max(index - 1, 0) : index + 1] or [target.name]
            )
        (target if moved else parent).children.insert(index if moved else old, node)
        return moved

    def fits(self, kind: str, parent: Node, index: int) -> bool:
        """Whether a node of this kind can be written at this place, and would be by a person."""
        before = parent.children[index - 1].kind if index else None
        after = parent.children[index].kind if index < len(parent.children) else None
        if parent.kind not in ("note", "title", "section"):
            holds = {"item": "item", "table": "row", "list": "record"}
            wanted = "value" if parent.kind in MAPPINGS else holds.get(parent.kind)
            return kind == wanted and after != "name"
        if after == "mapping" or (parent.kind == "note" and self.author.titled):
            return False
        if kind == "section":
            return after in ("section", None)
        splits_a_list = kind != "item" and before == after == "item"
        return kind in BLOCKS and before != "section" and not splits_a_list


class MalformedError(Exception):
    """The text holds a node or a key twice, or its frontmatter does not parse."""


MARKDOWN = MarkdownIt("commonmark").enable("table")
FRONTMATTER = re.compile(r"\A---\n(.*?\n)?---\n", re.DOTALL)
TASK = re.compile(r"(\[.\]) (.*?)( ✅ \S+)?")


def read(text: str) -> Node:
    """The tree that a CommonMark and a YAML parser see. Stray text becomes a node of its own."""
    note = Node("note", "")
    if found := FRONTMATTER.match(text):
        try:
            note.children.append(read_yaml(yaml.compose(found[1] or "", yaml.BaseLoader), "/"))
        except yaml.YAMLError as error:
            raise MalformedError("the frontmatter does not parse") from error
        text = text[found.end() :]
    open_sections = [(0, note)]
    for block in SyntaxTreeNode(MARKDOWN.parse(text)).children:
        siblings = open_sections[-1][1].children
        if block.type == "heading":
            section, level = named("section", [block.children[0].content]), int(block.tag[1])
            if siblings and siblings[-1].name.startswith("<a id="):
                section.fields["anchor"] = siblings.pop().name
            open_sections = [entry for entry in open_sections if entry[0] < level]
            open_sections[-1][1].children.append(section)
            open_sections.append((level, section))
            continue
        for node in read_block(block):
            if siblings and node.name.startswith("^") and list(node.fields) == ["text 0"]:
                add_attribute(siblings[-1], "^", node.name)
            else:
                siblings.append(node)
    names = [node.name for node in note.walk()]
    if len(set(names)) < len(names):
        raise MalformedError(f"{max(names, key=names.count)!r} is doubled")
    return note


def read_block(block: SyntaxTreeNode) -> list[Node]:
    if block.type.endswith("_list"):
        return [read_item(item) for item in block.children]
    if block.type == "table":
        rows = [row for part in block.children for row in part.children]
        table, *body = [named("row", [c.children[0].content for c in r.children]) for r in rows]
        return [Node("table", table.name, table.fields, body)]
    if block.type != "paragraph":
        content = block.content if block.token else ""
        return [named(block.type, content.splitlines() or [block.type])]
    first, *rest = [line.strip() for line in block.children[0].content.split("\n")]
    attributes = {line: key for line in rest if (key := re.match(r"\^|\w+::", line))}
    prose = "\n".join([first, *(line for line in rest if line not in attributes)])
    node = named("paragraph", re.split(r"(?<=[a-z]\.) |\n", prose))
    for line in filter(attributes.__contains__, rest):
        add_attribute(node, attributes[line][0], line)
    return [node]


def read_item(block: SyntaxTreeNode) -> Node:
    nodes = [node for child in block.children for node in read_block(child)]
    item, *children = nodes or [named("item", ["an empty item"])]
    if task := TASK.fullmatch(item.fields["text 0"]):
        item.fields |= {"state": task[1] + (task[3] or ""), "text 0": task[2]}
    return Node("item", item.name, item.fields, item.children + children)


def read_yaml(source: yaml.Node | None, path: str) -> Node:
    if isinstance(source, yaml.MappingNode):
        values = [read_yaml(value, f"{path}{key.value}/") for key, value in source.value]
        return Node("mapping", path, children=values)
    if isinstance(source, yaml.SequenceNode):
        records = []
        for entry in source.value:
            pairs = entry.value if isinstance(entry, yaml.MappingNode) else []
            person = next((value.value for key, value in pairs if key.value == "name"), "?")
            records.append(read_yaml(entry, f"{path}{person}/"))
        return Node("list", path, children=records)
    return Node("value", path, {"value": source.value} if source and source.value else {})


def named(kind: str, texts: list[str]) -> Node:
    found = NAME.search(texts[0])
    return Node(kind, found[0] if found else texts[0] or "empty text", numbered(texts))


def add_attribute(node: Node, key: str, line: str) -> None:
    if key in node.fields:
        raise MalformedError(f"{node.name!r} has {key} twice")
    node.fields[key] = line

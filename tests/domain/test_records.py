"""Frontmatter and inline fields. In the examples `|` ends a line, and `¦` stands for `|`."""
# ruff: noqa: E501

import copy
import random
import tomllib

import pytest
import yaml

from notetree import FieldRule, diff_text, merge_text, parse_note
from notetree.contracts.source import note_state
from notetree.editing.note import revised
from notetree.merge.frontmatter import has_misplaced_value, merge_frontmatter
from notetree.records.frontmatter import split_frontmatter
from notetree.records.inline import merge_hashtags, merge_inline_field
from notetree.records.rules import chosen_stamp, is_placeholder
from notetree.threeway import Conflict, Sides, is_clean


def fenced(source, fence="---"):
    return split_frontmatter(f"{fence}\n{source}{fence}\n" if source else "", toml=True)[0]


def merged(sources, fence="---", rules=None):
    """Whether it is clean, and what is between the fences if ours is taken, or theirs."""
    versions = Sides(*(fenced(source, fence) for source in sources))
    pieces = merge_frontmatter(versions, rules or {}).pieces
    ours, theirs = (
        "".join(getattr(p, side) if isinstance(p, Conflict) else p for p in pieces if is_text(p))
        for side in ("ours", "theirs")
    )
    if is_clean(pieces):
        assert not has_misplaced_value(versions, fenced(ours[4:-4], fence), rules or {})
    return is_clean(pieces), ours[4:-4], theirs[4:-4]


def is_text(piece):
    return isinstance(piece, str | Conflict)


def lines(*texts):
    return [text.replace("|", "\n").replace("¦", "|") + "\n" if text else "" for text in texts]


ANN, BOB = "p:|  - name: Ann", "|  - name: Bob"
CLEAN = {
    "a key stays with its record": (
        ANN, ANN + BOB, ANN + "|    room: 12", ANN + "|    room: 12" + BOB),
    "an edit follows a reordered record": (
        "p:|- {n: Ann, r: 1}|- {n: Bob, r: 2}", "p:|- {n: Bob, r: 2}|- {n: Ann, r: 1}",
        "p:|- {n: Ann, r: 3}|- {n: Bob, r: 2}", "p:|- {n: Bob, r: 2}|- {n: Ann, r: 3}"),
    "a comment follows it too": (
        ANN + BOB + "|  - name: Cy", "p:" + BOB + "|  - name: Cy|  - name: Ann",
        "p:|  # host|  - name: Ann" + BOB + "|  - name: Cy",
        "p:" + BOB + "|  - name: Cy|  # host|  - name: Ann"),
    "renumbered steps": (
        "s:|- n: 1|  do: wash|- n: 2|  do: dry", "s:|- n: 1|  do: soak|- n: 2|  do: wash|- n: 3|  do: dry",
        "s:|- n: 1|  do: wash|  hot: true|- n: 2|  do: dry",
        "s:|- n: 1|  do: soak|- n: 2|  do: wash|  hot: true|- n: 3|  do: dry"),
    "a rename that other fields bear out": (
        ANN + "|    mail: a@x", "p:|  - name: Anne|    mail: a@x", ANN + "|    mail: a@x|    r: 1",
        "p:|  - name: Anne|    mail: a@x|    r: 1"),
    "the first key of a record goes": (
        "p:|- a: 1|  name: x|  b: 2", "p:|- name: x|  b: 2", "p:|- a: 1|  name: x|  b: 3", "p:|- name: x|  b: 3"),
    "a menu": ("n:|- Home: a|- More: [x]", "n:|- Home: a|- More: [x, y]", "n:|- Home: b|- More: [x, z]", "n:|- Home: b|- More: [x, y, z]"),
    "both append": ("l: [a]", "l: [a, b]", "l: [a, 'c']", "l: [a, b, 'c']"),
    "both add one record": (ANN, ANN + BOB + "|    a: 1", ANN + BOB + "|    b: 2", ANN + BOB + "|    a: 1|    b: 2"),
    "a flow mapping": ("m: { a: 1, b: 2 } # c", "m: { a: 3, b: 2 } # c", "m: { a: 1, b: 4 } # d", "m: { a: 3, b: 4 } # d"),
    "one side indents": ("l:|- a", "l:|    - a", "l:|- a|- k: 1|  m: 2", "l:|    - a|    - k: 1|      m: 2"),
    "one side unfolds": ("tags: [a]", "tags:|  - a|  - b", "tags: [a, 'c']", "tags:|  - a|  - b|  - 'c'"),
    "one side folds": ("l:|  - a", "l: [a, b]", "l:|  - a|  - c, d", 'l: [a, b, "c, d"]'),
    "rows with comments": (
        "l: [|  a, # one|  b|]", "l: [|  a, # one|  b,|  c # three|]", "l: [|  # none|  z,|  a, # uno|  b|]",
        "l: [|  # none|  z,|  a, # uno|  b,|  c # three|]"),
    "a comment beside an edit": ("m:|  a: 1|  b: 2", "m:|  a: 1 # why|  b: 2", "m:|  a: 5|  b: 2", "m:|  a: 5 # why|  b: 2"),
    "a comment above two new keys": ("# Who|a: 1", "# Who|b: 1|a: 1", "# Who|c: 1|a: 1", "# Who|b: 1|c: 1|a: 1"),
    "a comment among tags": ("tags:|- a|# old|- b", "tags:|- a|# old|- b|- c", "tags:|- z|- a|# old|- b", "tags:|- z|- a|# old|- b|- c"),
    "nothing is left": ("m:|  a: 1|  b: 2", "m:|  a: 1", "m:|  b: 2", "m: {}"),
    "a block scalar beside an edit": (
        "m:|  t: ¦|    # one||  n: 1", "m:|  t: ¦|    # one|    two||  n: 1", "m:|  t: ¦|    # one||  n: 2",
        "m:|  t: ¦|    # one|    two||  n: 2"),
    "an anchor and its alias": (
        "a: &d|  x: 1|b:|  <<: *d|  y: 1", "a: &d|  x: 2|b:|  <<: *d|  y: 1", "a: &d|  x: 1|  z: 1|b:|  <<: *d|  y: 2",
        "a: &d|  x: 2|  z: 1|b:|  <<: *d|  y: 2"),
    "beside invalid YAML": ("by: @me|l: [a]", "by: @me|l: [a, b]", "by: @you|l: [a, c]", "by: @you|l: [a, b, c]"),
    "it is all one flow mapping": ('{"a": 1, "b": 1}', '{"a": 2, "b": 1}', '{"a": 1, "b": 2}', '{"a": 2, "b": 2}'),
    "tags in one scalar": ('tags: "a, b"', 'tags: "a, b, c"', 'tags: "b"', 'tags: "b, c"'),
    "tags ignore case": ("tags: [a]", "tags: [a, Hen]", "tags: [a, hen]", "tags: [a, Hen]"),
    "cssclasses": ("cssclasses:", "cssclasses: wide", "cssclasses: [dim]", "cssclasses: [wide, dim]"),
    "later": ("Date Modified: 2031-01-01", "Date Modified: 2031-01-03", "Date Modified: 2031-01-02 # c", "Date Modified: 2031-01-03 # c"),
    "earlier": ("", "createdAt: 2031-01-03", "createdAt: 2031-01-02", "createdAt: 2031-01-02"),
    "filled": ("", "a: 4|b: TBD|c: {{date}}|d: []", "a:|b: 7|c: today|d:|- x", "a: 4|b: 7|c: today|d:|- x"),
}  # fmt: skip
CONFLICTS = {
    "a record deleted and changed": (ANN + BOB, ANN, ANN + BOB + "|    room: 7"),
    "a record replaced and changed": (ANN + BOB, ANN + "|  - name: Cy", ANN + BOB + "|    room: 7"),
    "replaced by one with a common field": (
        "p:|- {name: A, r: dev}|- {name: B, r: dev}", "p:|- {name: A, r: dev}|- {name: C, r: dev}",
        "p:|- {name: A, r: dev}|- {name: B, r: dev, room: 1}"),
    "replaced by one in the same role": ("p:|- {name: Bob, r: qa}", "p:|- {name: Cy, r: qa}", "p:|- {name: Bob, r: qa, room: 1}"),
    "near copies": ("l: [a]", "l: [a, Feed the hens]", "l: [a, Feed the hens twice.]"),
    "a member edited two ways": ("l: [a, b]", "l: [a, c]", "l: [a, d]"),
    "a member edited and deleted": ("l: [a, b]", "l: [a, c, d]", "l: [a]"),
    "a member that would stand twice": ("l: [a, b, c]", "l: [x, b, c]", "l: [a, b, c, x]"),
    "moved to two places": ("l: [a, b, c, d, e]", "l: [b, c, a, d, e]", "l: [b, c, d, e, a]"),
    "a pair of numbers": ("size: [3, 4]", "size: [4, 5]", "size: [3, 6]"),
    "two links": ("", "up: [[A]]", "up: [[B]]"),
    "a block scalar": ("t: ¦|  a|  b|  c", "t: ¦|  x|  b|  c", "t: ¦|  a|  b|  y"),
    "a comment on what is deleted": ("m:|  a: 1|  b: 2", "m:|  a: 1", "m:|  a: 1|  b: 2 # keep"),
    "a comment above what is deleted": ("a: 1|b: 2", "a: 1", "a: 1|# keep|b: 2"),
    "a comment edited two ways": ("# a|k: 1", "# b|k: 1", "# c|k: 1"),
    "a new alias of a deleted anchor": ("a: &x 1|b: 2", "b: 2", "a: &x 1|b: 2|c: *x"),
    "two anchors of one name": ("k: 1", "a: &x 1|k: 1|b: *x", "c: &x 2|k: 1|d: *x"),
    "cleared and changed": ("mood: 3", "mood:", "mood: 4"),
    "an unclear date": ("updated: x", "updated: 01/02/2031", "updated: 02/01/2031"),
}  # fmt: skip
TOML = {
    "keys": ("a = 1|b = 1", "a = 2|b = 1", "a = 1|b = 2 # c", "a = 2|b = 2 # c"),
    "a key stays above the tables": ("a = 1", "a = 1||[t]|x = 1", "a = 1|b = 2", "a = 1|b = 2||[t]|x = 1"),
    "tables": ("[t]|x = 1|[t.u]|y = 1", "[t]|x = 2|[t.u]|y = 1", "[t]|x = 1|z = 1|[t.u]|y = 2", "[t]|x = 2|z = 1|[t.u]|y = 2"),
    "an array of tables": (
        "[[p]]|name = 'Ann'", "[[p]]|name = 'Ann'||[[p]]|name = 'Bob'", "[[p]]|name = 'Ann'|[p.at]|room = 12",
        "[[p]]|name = 'Ann'|[p.at]|room = 12||[[p]]|name = 'Bob'"),
    "sets and stamps": (
        'tags = ["a#"]|lastmod = 2031-01-01', 'tags = ["a#", "b"]|lastmod = 2031-01-02T08:00:00Z',
        'tags = ["a#", "c"]|lastmod = 2031-01-03', 'tags = ["a#", "b", "c"]|lastmod = 2031-01-03'),
    "a string of many lines": ('s = """|[x]|a = 1"""|n = 1', 's = """|[x]|a = 2"""|n = 1', 's = """|[x]|a = 1"""|n = 2', 's = """|[x]|a = 2"""|n = 2'),
}  # fmt: skip


@pytest.mark.parametrize("name", [*CLEAN, *TOML])
def test_what_merges(name):
    fence = "---" if name in CLEAN else "+++"
    base, ours, theirs, wanted = lines(*(CLEAN | TOML)[name])
    assert merged((base, ours, theirs), fence) == (True, wanted, wanted)
    assert merged((base, theirs, ours), fence)[0]


@pytest.mark.parametrize("name", CONFLICTS)
def test_what_conflicts(name):
    base, ours, theirs = lines(*CONFLICTS[name])
    assert merged((base, ours, theirs)) == (False, ours, theirs)
    assert merged((base, theirs, ours)) == (False, theirs, ours)


def test_a_conflict_holds_only_what_clashes():
    sources = lines(*(f"m:|  a: {a}|  b: {b}|  c: {c}" for a, b, c in ("111", "221", "132")))
    pieces = merge_frontmatter(Sides(*map(fenced, sources)), {}).pieces
    (conflict,) = (piece for piece in pieces if isinstance(piece, Conflict))
    assert (conflict.base, conflict.ours, conflict.theirs) == ("  b: 1\n", "  b: 2\n", "  b: 3\n")
    assert merged(sources)[1:] == (*lines("m:|  a: 2|  b: 2|  c: 2", "m:|  a: 2|  b: 3|  c: 2"),)


def test_rules_replace_the_defaults():
    sources = lines("seen: 2031-01-01", "seen: 2031-01-03", "seen: 2031-01-02")
    assert merged(sources, rules={"seen": FieldRule.EARLIEST})[:2] == (True, sources[2])
    assert not merged(lines("l: [a]", "l: [a, b]", "l: [a, c]"), rules={"l": FieldRule.CONFLICT})[0]


@pytest.mark.parametrize(
    "sources",
    [
        (ANN, ANN + BOB, ANN + "|    room: 12", ANN + BOB + "|    room: 12"),
        (ANN + BOB, ANN, ANN + BOB + "|    room: 7", ANN + "|    room: 7"),
        ("a:|  x: 1", "a:|  x: 1|b:|  y: 1", "a:|  x: 1|  z: 1", "a:|  x: 1|b:|  y: 1|  z: 1"),
        ("l: [a]", "l: [a, b]", "l: [a, c]", "l: [a, b]"),
        ("l: [a, b]", "l: [a]", "l: [a, b, c]", "l: [a, b, c]"),
        ("a: 1", "b: 1|a: 1", "a: 1|b: 1", "b: 1|a: 1|b: 1"),
    ],
)
def test_the_check_finds_a_misplaced_value(sources):
    *versions, result = map(fenced, lines(*sources))
    assert has_misplaced_value(Sides(*versions), result, {})


def test_toml_has_fields_but_is_text_to_knowtation():
    old, new = (f'+++\ntitle = "{title}"\n[extra]\nn = 1\n+++\nText.\n' for title in "AB")
    assert [field.key for field in parse_note(old).frontmatter.fields] == ["title", "extra"]
    assert [change.field for change in diff_text(old, new).changes] == ["title"]
    assert note_state(old) == ({}, old.rstrip())
    assert revised(old, new, {}) == new
    assert not parse_note("+++\n# A cell\n\nof a notebook\n+++\n").frontmatter.opening
    assert not merge_text("", old, "---\ntitle: A\n---\nText.\n").clean


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("Monday, April 7th 2031, 11:00:00 am", "Monday, April 7th 2031, 1:00:00 pm"),
        ("01/02/2031 9:00", "01/02/2031 10:00"),
        ("2031/01/02", "2031/02/01"),
        ("Mon Apr 07 2031 09:00:00 GMT+0200 (CEST)", "2031-04-07T08:00Z"),
    ],
)
def test_stamps_that_are_not_iso(earlier, later):
    assert chosen_stamp(earlier, later, FieldRule.LATEST) == later
    assert chosen_stamp(later, earlier, FieldRule.EARLIEST) == earlier


@pytest.mark.parametrize("stamp", ["April 2031", "7 April", "1/2/31", "7 April 2031 9:00 IST"])
def test_a_stamp_is_never_guessed(stamp):
    assert chosen_stamp(stamp, "8 May 2031", FieldRule.LATEST) is None


@pytest.mark.parametrize(
    "texts",
    [
        ("alias:: a", "alias:: a, b c", "alias:: a, [[d, e]]", "alias:: a, b c, [[d, e]]"),
        ("  - tags:: #a", "  - tags:: #a #b", "  - tags:: #B #c", "  - tags:: #b #c"),
        ("", "mood:: ____", "mood:: 4", "mood:: 4"),
        ("", "created:: 2031-01-02", "created:: 2031-01-01", "created:: 2031-01-01"),
        ("mood:: 3", "mood::", "mood:: 4", ""),
        ("", "id:: 1", "id:: 2", ""),
    ],
)
def test_inline_fields(texts):
    *versions, wanted = lines(*texts)
    assert (merge_inline_field(Sides(*versions), {}) or [""])[0] == wanted


def test_hashtags_and_placeholders():
    assert merge_hashtags(Sides("#a #b\n", "#a #b #c\n", "#a #C #d/e\n")) == "#a #c #d/e\n"
    assert merge_hashtags(Sides("#a\n", "#a #b\n", "#a and so on\n")) is None
    assert all(map(is_placeholder, ["", " ", "____", "...", "TBD", "{{x}}", "<% tp.date.now() %>"]))
    assert not any(map(is_placeholder, ["0", "todo", "no", "{{x}} and more"]))


class Values:
    """Nested values in which no text stands twice, edits of them, and ways to write them."""

    def __init__(self, seed):
        self.random, self._count = random.Random(seed), 0

    def word(self):
        self._count += 1
        return f"w{self._count}"

    def value(self, depth):
        kind, size = self.random.randrange(4 if depth else 1), range(self.random.randint(2, 4))
        if kind == 1:
            return {self.word(): self.value(depth - 1) for _ in size}
        if kind == 2:
            return [self.record(depth - 1) for _ in size]
        return [self.word() for _ in size] if kind else self.word()

    def record(self, depth):
        return {"name": self.word(), "role": "dev", self.word(): self.value(depth)}

    def places(self, value, path=()):
        """A member of a list goes by its name, so a path still leads to it when it has moved."""
        for step, member in named(value).items():
            if step != "name":
                yield (*path, step)
                yield from self.places(member, (*path, step))

    def edit(self, root):
        """Its path, its kind, and a function that makes it."""
        path = self.random.choice(list(self.places(root)))
        is_in_list = isinstance(follow(root, path[:-1]), list)
        kind = self.random.choice(["add", "delete", "move" if is_in_list else "set"])
        word, record = self.word(), self.record(0)

        def make(value):
            parent = follow(value, path[:-1])
            step = list(named(parent)).index(path[-1]) if is_in_list else path[-1]
            if kind == "add" and is_in_list:
                parent.insert(step, record if isinstance(parent[step], dict) else word)
            elif kind == "move":
                parent.append(parent.pop(step))
            elif kind == "delete":
                del parent[step]
            else:
                parent[word if kind == "add" else step] = word

        return path, kind, make

    def dumper(self):
        style = self.random.choice([False, False, None, True, "toml"])
        indent, width = self.random.choice([2, 4]), self.random.choice([40, 1000])
        if style == "toml":
            return "+++", as_toml, tomllib.loads
        options = {"default_flow_style": style, "indent": indent, "width": width}
        return "---", lambda value: yaml.dump(value, sort_keys=False, **options), read_yaml


def read_yaml(source):
    assert not fenced(source).error
    return yaml.load(source, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) or {}


def as_toml(table, path=""):
    pairs, tables = "", ""
    for key, value in table.items():
        if isinstance(value, dict):
            tables += f"\n[{path}{key}]\n{as_toml(value, f'{path}{key}.')}"
        elif value and isinstance(value[0], dict):
            tables += "".join(f"\n[[{path}{key}]]\n{as_toml(m, f'{path}{key}.')}" for m in value)
        else:
            pairs += f"{key} = {value!r}\n"
    return pairs + tables


def named(value):
    if isinstance(value, list):
        return {m["name"] if isinstance(m, dict) else m: m for m in value}
    return value if isinstance(value, dict) else {}


def follow(value, path):
    for step in path:
        value = named(value)[step]
    return value


def facts(value, path=()):
    """Each value with its path, whatever the order."""
    if not isinstance(value, dict | list):
        return [(path, value)]
    steps = value.items() if isinstance(value, dict) else ((*named([m]), m) for m in value)
    return sorted(fact for step, member in steps for fact in facts(member, (*path, step)))


def check_nested_merge(seed):
    """Returns whether the edits were compatible, and whether they merged."""
    values = Values(seed)
    base = {values.word(): values.value(depth) for depth in (0, 3)}
    edits = values.edit(base), values.edit(base)
    ours, theirs, both = (copy.deepcopy(base) for _ in range(3))
    edits[0][2](ours)
    edits[1][2](theirs)
    fence, dump, load = values.dumper()
    clean, *results = merged([dump(value) for value in (base, ours, theirs)], fence)
    was, one, other = (set(facts(value)) for value in (base, ours, theirs))
    for result in results:
        found = facts(load(result))
        assert len(found) == len(set(found))
        assert one & other <= set(found) <= one | other
        assert not clean or set(found) == (one & other) | ((one | other) - was)
    (first, kind, _), (second, other_kind, _) = edits
    if (
        first[:-1] != second[:-1]
        and first != second[: len(first)]
        and second != first[: len(second)]
    ):
        edits[0][2](both)
        edits[1][2](both)
        assert not clean or load(results[0]) == both
        return True, clean
    return kind == other_kind == "add", clean


def test_nested_edits_merge_rightly_or_conflict_whole():
    outcomes = [clean for compatible, clean in map(check_nested_merge, range(300)) if compatible]
    assert sum(outcomes) >= 0.97 * len(outcomes)

"""MDX, Quarto and R Markdown: their code is never read, merged or moved as prose."""

import pytest

from notetree import diff_text, merge_text, parse_note
from notetree.formats.registry import merge_bytes
from notetree.markdown.chunks import chunks_of, recut
from notetree.merge.options import MergeOptions, Take
from notetree.threeway import Sides
from notetree.vault.files import answered_file, file_with, merge_file

MDX = """\
import Tabs from '@theme/Tabs'
import { Chart } from './chart'

export const script = `
# install it first

    npm i beds
`

# Beds

The beds face south. They get sun all day.

<Tabs
  groupId="os"
  className="wide"
  lazy={true}
>
  <Tab value="mac">

    Open the terminal on your Mac.

  </Tab>
</Tabs>

## Water

We have {join('One bed. Two beds. Three beds.')} here.

Fill the can at the well.

Start at the far end.

{/*
## Old part

Nobody needs this.
*/}

## Winter

Cover the beds with leaves.
"""
QMD = """\
---
title: Beds
params:
  day: !r Sys.Date()
---

# Beds

The beds face south. They get sun all day.

We have `r paste("One bed. Two beds. Three beds.")` here.

```{r plot}
#| echo: false
#| warning: false
#| message: false
# draw it
x <- 1
y <- 2
```

::: {.callout-tip}
## Mulch

It keeps the soil damp.
:::

## Winter

Cover the beds with leaves.
"""
NOTES = {"a.mdx": MDX, "a.qmd": QMD, "a.Rmd": QMD}
SOUTH, SUN, LEAVES = ("south", "west"), ("all day", "at noon"), "with leaves.\n"


def edited(text, *edits):
    for old, new in edits:
        assert text.count(old) == 1
        text = text.replace(old, new)
    return text


def after(old, new):
    return old, old + new


def before(old, new):
    return old, new + old


def wrapped(first, last, opening, closing):
    return [before(first, f"{opening}\n\n"), after(last, f"\n\n{closing}")]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_script_is_one_block_and_holds_no_heading(ending):
    note = parse_note(text := MDX.replace("\n", ending), "a.mdx")
    assert note.text == text
    assert [one.heading for one in note.walk()] == ["", "Beds", "Water", "Winter"]
    assert [block.kind for block in note.root.blocks] == ["paragraph", "html"]
    assert diff_text(text, text.replace("npm i", "npm  i")).changes[0].kind == "section.edited"


@pytest.mark.parametrize(
    "text", ["Type `{/*` first.", "```\n{/*\n```", "A stray { and `{`", "export const a = {"]
)
def test_what_only_looks_like_a_script_hides_no_heading(text):
    assert parse_note(f"{text}\n\n# Next\n\nThen */ or `x`.\n").sections[0].heading == "Next"


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("export default settings (see below\n", "1) Open it (twice)"),
        ("export const values first, with the ` key\n", "Then `x` and `"),
        ("export class lists [draft\n", "Fine :)"),
        ("export function is broken", "Text."),
        ("export * files in src/*\n", "And **/x"),
        ("export const a = f(1)", "Text (more)"),
        ("import {the photos\n", "Done}"),
        ("Use {`a} here\n", "And `}"),
        ("The glob {/*,a}\n", "And {**/}"),
        ("    {/* in code\n", "    */}"),
        ("export const a = {\n  b: 1,\n", "  c: 2,\n}"),
        ("export function f(a) {\n  ...", "That went well :)"),
        ("export const a = f(\n", "1) See [[Plan]]"),
        ("export const query = `select\n", "Run `ls`"),
        ("export const query = `select\n", "Run `./go` (twice)"),
        ("export const query = `select\n", "export const other = `insert;"),
        ("{/* to do\n", "{/* done */}"),
        ("<Code text={`a\n", "Run `ls` now}\n\n> Then go >"),
    ],
)
def test_prose_is_not_taken_for_a_script(above, below):
    note = parse_note(f"{above}\n# Next\n\n{below}\n")
    assert [one.heading for one in note.sections] == ["Next"]


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("export const Box = props => (`", "`)"),
        ("export const meta: Meta = {text: `", "`};"),
        ("export default function Page() { return `", "` }"),
        ("export const a = `${b ? `c${d}` : 'e'}", "`.trim()"),
        ("export const a = {\n  b: '`',\n\n  /* src/*.js", "*/\n}"),
        ("<Code>{`", "`}</Code>"),
        ("<Code text={`", "`} />"),
    ],
)
def test_a_script_hides_a_heading(opening, closing):
    note = parse_note(f"{opening}\n\n# Hidden\n\n{closing}\n\n# Next\n")
    assert [one.heading for one in note.sections] == ["Next"]


def test_history_sees_that_an_edit_far_above_a_heading_hides_it():
    old = "# A\n\nOne.\n\n# B\n\nTwo.\n\n# C\n\n*/}\n"
    assert recut(chunks_of(parse_note(old)), old.replace("One.", "{/*")) is None


@pytest.mark.parametrize(
    ("path", "ours", "theirs"),
    [
        *((path, [SOUTH], [SUN]) for path in NOTES),
        ("a.mdx", [('"os"', '"system"')], [("{true}", "{false}")]),
        ("a.mdx", [('"mac"', '"apple"'), SOUTH], [("your Mac", "a Mac"), SUN]),
        ("a.mdx", wrapped("Fill the", "far end.", "<Box>", "</Box>"), [SUN]),
        ("a.mdx", wrapped("We have", "far end.", "<Box>", "</Box>"), [("well", "tap")]),
        (
            "a.mdx",
            [before("import Tabs", "import A from 'a'\n")],
            [after("chart'\n", "import B from 'b'\n")],
        ),
        ("a.qmd", [("echo: false", "echo: true"), SOUTH], [("y <- 2", "y <- 3"), SUN]),
        ("a.Rmd", [("title: Beds", "title: Plots")], [before("params:", "author: Ann\n")]),
    ],
)
def test_edits_that_fit_together_merge(path, ours, theirs):
    base = NOTES[path]
    for one, other in ((ours, theirs), (theirs, ours)):
        result = merge_text(base, edited(base, *one), edited(base, *other), path=path)
        assert result.text == edited(base, *ours, *theirs)


CLASHES = {
    "one name imported twice": (
        "a.mdx",
        [before("import Tabs", "import Map from './a'\n")],
        [after(LEAVES, "\nimport { Plan as Map } from './b'\n")],
    ),
    "a use of a removed import": (
        "a.mdx",
        [("import { Chart } from './chart'\n", "")],
        [after(LEAVES, "\n<Chart />\n")],
    ),
    "one prop twice": (
        "a.mdx",
        [after("<Tabs\n", '  title="a"\n')],
        [after("{true}\n", '  title="b"\n')],
    ),
    "sentences in an expression": ("a.mdx", [("One bed", "A bed")], [("Three", "Six")]),
    "crossed tags": (
        "a.mdx",
        wrapped("We have", "the well.", "<Box>", "</Box>"),
        wrapped("Fill the", "far end.", "<Card>", "</Card>"),
    ),
    "an edit of what is commented out": (
        "a.mdx",
        wrapped("We have", "far end.", "{/*", "*/}"),
        [("well", "tap")],
    ),
    "sentences in inline code": ("a.Rmd", [("One bed", "A bed")], [("Three", "Six")]),
    "neighbouring lines of a chunk": ("a.qmd", [("x <- 1", "x <- 5")], [("y <- 2", "y <- 3")]),
    "one label twice": (
        "a.Rmd",
        [before("We have", "```{r yield, echo=FALSE}\nsum(x)\n```\n\n")],
        [after(LEAVES, "\n```{r}\n#| label: yield\nmean(y)\n```\n")],
    ),
    "one option twice": (
        "a.qmd",
        [before("#| echo", "#| eval: true\n")],
        [before("# draw", "#| eval: false\n")],
    ),
    "text that would enter a div": (
        "a.qmd",
        wrapped("## Winter", "with leaves.", "::: {.content-hidden}", ":::"),
        [after(LEAVES, "\nOrder new seed in time.\n"), ("Cover", "Hide")],
    ),
}


@pytest.mark.parametrize("name", CLASHES)
def test_edits_that_would_break_the_code_conflict(name):
    path, *edits = CLASHES[name]
    base, sides = NOTES[path], [edited(NOTES[path], *some) for some in edits]
    for ours, theirs in (sides, sides[::-1]):
        assert not merge_text(base, ours, theirs, path=path).clean


@pytest.mark.parametrize("name", ["one name imported twice", "one prop twice", "one label twice"])
def test_a_side_can_be_taken_but_not_both(name):
    path, *edits = CLASHES[name]
    files = Sides(*(edited(NOTES[path], *some).encode() for some in ([], *edits)))
    assert merge_bytes(files, path, MergeOptions(take=Take.THEIRS))[0] == files.theirs
    assert not merge_bytes(files, path, MergeOptions(take=Take.BOTH))[1].clean


@pytest.mark.parametrize(
    ("path", "old", "ours", "theirs"),
    [
        ("a.mdx", '"mac"', '"apple"', '"osx"'),
        ("a.mdx", "./chart", "./plot", "./graph"),
        ("a.qmd", "echo: false", "echo: true", "echo: fenced"),
        ("a.qmd", "callout-tip", "callout-note", "callout-warning"),
    ],
)
def test_both_as_an_answer_settles_prose_but_does_not_break_code(path, old, ours, theirs):
    edits = ((old, "leaves"), (ours, "straw"), (theirs, "fleece"))
    texts = (edited(NOTES[path], (old, code), ("leaves", word)) for code, word in edits)
    file, options = file_with(path, Sides(*map(str.encode, texts))), MergeOptions()
    result = answered_file(file, merge_file(file, options), [Take.BOTH] * 2, options).result
    assert [ours in conflict.ours for conflict in result.conflicts] == [True]
    assert result.text.endswith("with straw.\nCover the beds with fleece.\n")

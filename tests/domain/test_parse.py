import pytest
from hypothesis import given

from notetree import NotetreeError, parse_note
from notetree.text.encoding import decode_note
from support import markup

NOTE = """\
---
# a comment
title: "Herbs"
tags: [garden, draft]
related: "[[Soil#Mix]]"
---
Before any heading.

# Herbs

```sh
# not a heading
```

Basil and *thyme*
-----------------

- [ ] Sow
  - indoors

> [!tip] Light
> ## Nested

$$
a
=
b
$$

| a | b |
|---|---|
| [[Pots\\|pots]] | [guide][g] |

[g]: https://example.org/g "Guide"
[^1]: A footnote.

##

# Herbs
"""


def shape(note):
    blocks = [[(b.kind, b.depth) for b in s.blocks] for s in note.walk()]
    fields = [(f.key, f.value) for f in note.frontmatter.fields]
    return [s.heading_path for s in note.walk()], blocks, fields, note.links, note.facets


def test_sections_nest_and_odd_headings_are_ordinary():
    note = parse_note(NOTE)
    paths = [(), ("Herbs",), ("Herbs", "Basil and thyme"), ("Herbs", ""), ("Herbs",)]
    assert [section.heading_path for section in note.walk()] == paths
    assert note.preamble == "Before any heading.\n\n"
    assert note.nested_headings == ("Nested",)


def test_blocks_are_typed():
    blocks = parse_note(NOTE).sections[0].children[0].blocks
    assert [(block.kind, block.depth) for block in blocks] == [
        *[("blank", 0), ("task", 1), ("item", 2), ("callout", 1), ("heading", 1)],
        *[("math", 0), ("table", 0), ("definition", 0), ("footnote", 1)],
    ]


def test_fields_keep_their_source():
    frontmatter = parse_note(NOTE).frontmatter
    assert frontmatter.lead == "# a comment\n"
    assert frontmatter.fields[0].text == 'title: "Herbs"\n'


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ('[a *b*](x.md#Top "T")', ("inline", "x.md", "Top", "a b", "T", "authored")),
        ("[a][r]\n\n[r]: y.md", ("reference", "y.md", "", "a", "", "authored")),
        ("[[Trip#^stop|there]]", ("wiki", "Trip", "^stop", "there", "", "authored")),
        ("![[Trip#Route]]", ("embed", "Trip", "Route", "", "", "authored")),
        ('<a href="z.md">z</a>', ("html", "z.md", "", "", "", "authored")),
        (
            "See https://a.example/x_y_z.",
            ("url", "https://a.example/x_y_z", "", "", "", "inferred"),
        ),
    ],
)
def test_links(text, want):
    (link,) = parse_note(f"# H\n{text}\n\n`[[code]]`\n").links
    assert (link.kind, link.target, link.anchor, link.label, link.title, link.origin) == want
    assert link.heading_path == ("H",)


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ('![A bed](img/bed.png "May")\n*After rain*', ("A bed", "May", "After rain", "bed.png")),
        ("![[bed.png|A bed|300]]", ("A bed", "", "", "bed.png")),
        ("[The plan](plan.pdf)", ("The plan", "", "", "plan.pdf")),
        ('<video src="a.mp4"></video><figcaption>Bees</figcaption>', ("", "", "Bees", "a.mp4")),
    ],
)
def test_media_labels(text, want):
    (media,) = parse_note(text).media
    assert (media.alt, media.title, media.caption, media.file_name) == want


def test_facets_know_their_origin():
    facets = parse_note("---\ntags: a, b\n---\n", "projects/shed/x.md").facets
    assert [(facet.field, facet.value, facet.origin) for facet in facets] == [
        *[("tags", "a", "authored"), ("tags", "b", "authored")],
        *[("project", "shed", "inferred"), ("folder", "projects/shed", "inferred")],
    ]


@pytest.mark.parametrize(
    "saved",
    [
        NOTE.encode("utf-8-sig"),
        NOTE.replace("\n", "\r\n").encode(),
        NOTE.replace("\n", "\r").encode(),
        NOTE.rstrip().encode(),
        NOTE.replace("\n---\n", "\n--- \t\n").replace("\n```\n", "\n```\t\n").encode(),
        NOTE.encode("utf-16"),
        ("\ufeff" + NOTE).encode("utf-16-be"),
    ],
    ids=["bom", "crlf", "cr", "no final newline", "blanks after fences", "utf-16", "utf-16-be"],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(saved):
    assert shape(parse_note(decode_note(saved))) == shape(parse_note(NOTE))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("ok\ncafé".encode("cp1252"), "line 2 is not valid UTF-8"),
        (NOTE.encode("utf-16-le"), "UTF-16 without a BOM"),
        (NOTE.encode("utf-32"), "UTF-32"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "binary"),
        (b"x" * (10 * 2**20 + 1), "10 MB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_with_the_cause(data, cause):
    with pytest.raises(NotetreeError, match=cause):
        decode_note(data)


def test_invalid_frontmatter_keeps_the_fields_that_can_be_read():
    frontmatter = parse_note("---\ntags: [a]\nauthor: @me\n---\n").frontmatter
    assert [field.key for field in frontmatter.fields] == ["tags", "author"]
    assert "line 3" in frontmatter.error
    assert not frontmatter.values


LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}, *a{k}]\n" for k in range(40))
DEEP_ALIASES = "a0: &a0 x\n" + "".join(f"a{k + 1}: &a{k + 1} [*a{k}]\n" for k in range(900))


@pytest.mark.parametrize(
    ("yaml", "cause"),
    [("a: " + "[" * 100_000 + "\n", "nesting"), (DEEP_ALIASES, "nesting"), (LAUGHS, "aliases")],
    ids=["deep", "deep through aliases", "aliases"],
)
def test_yaml_past_a_limit_is_refused(yaml, cause):
    with pytest.raises(NotetreeError, match=cause) as refusal:
        parse_note(f"---\n{yaml}---\n")
    assert refusal.value.code == "LIMIT_EXCEEDED"


@pytest.mark.parametrize("unit", [">", "- ", "[", "![", "*a ", "[[", "$$\n", "<a "])
def test_endless_nesting_is_survived(unit):
    text = unit * 20_000
    assert parse_note(text).text == text


@given(markup, markup)
def test_parsing_is_lossless(yaml, body):
    for text in (body, f"---\n{yaml}\n---\n{body}"):
        note = parse_note(text)
        assert note.text == text
        assert all(s.body == "".join(block.text for block in s.blocks) for s in note.walk())

"""The rendered view of a note."""

import random
import re
from html import unescape
from html.parser import HTMLParser

import pytest

from notetree.records.frontmatter import body_of
from notetree.render.note_html import rendered_note

TABLE = "| Hen | Eggs |\n|---|---|\n| Ada | 4 |\n| Bea | 2 |\n"
PIECES = [
    *("| a |\n|---|\n| b | beyond |\n", "So <i>x</i><script>y</script> z\n", "- [d]: /e 'f'\n"),
    *("# Title\n", "## Part *two*\n", "Some **bold** &amp; plain words.\n", "Café 日本語 \\* x\n"),
    *("- one\n- two\n  - [ ] three\n", "1. first\n2. second\n", "> [!note] Hi\n> there\n", TABLE),
    *("```js\nalert(1)\n```\n", "<script>alert(2)</script>\n", "<img src=x onerror=alert(3)> y\n"),
    *('[a](javascript:alert(4) "t") ![b"><i>](http://a.example/i.png)\n', "[[N#H|l]] ![[p.png]]\n"),
    *("Note[^1]\n\n[^1]: Foot\n", "$$\nx <b\n$$\n", "---\n", "%%\nhidden\n%%\n", "[r]: /x\n"),
]


def note_html(old, new):
    html = rendered_note(old, new, "c").html
    return re.sub(r' (dir|tabindex|data-level|id)="[\w-]+"', "", html)


def test_a_note_that_is_nearly_all_markup_is_not_rendered():
    assert rendered_note("", "|a" * 300 + "\n" + "|-" * 300 + "\n" + "|b\n" * 300, "c") is None


def test_each_changed_section_has_one_anchor():
    old = "# A\n\nOne a.\n\nTwo a.\n\n# B\n\nSame.\n\n# C\n\nKept.\n\nGone.\n"
    html, anchors = rendered_note(old, old.replace(" a.", " b.").replace("\nGone.\n", ""), "c")
    assert re.findall(r' id="([\w-]+)"', html) == anchors == ["c-1", "c-2"]


@pytest.mark.parametrize(
    ("old", "new", "wanted"),
    [
        (
            "A.\n\nGo north.\n",
            "A.\n\nGo south.\n",
            '<p>A.</p><p class="changed">Go <del>north</del><ins>south</ins>.</p>',
        ),
        ("A.\n", "A.\n\nB.\n", '<p>A.</p><p class="added"><ins>B.</ins></p>'),
        (
            "A.\n\nB.\n\nC.\n",
            "A.\n\nC.\n",
            '<p>A.</p><div class="removed"><del>B.</del></div><p>C.</p>',
        ),
        ("A.\n\nB.\n", "A.\n", '<p>A.</p><div class="removed"><del>B.</del></div>'),
        ("- [ ] a\n- b\n", "- [x] a\n- b\n", '<ul><li class="changed">☑ a</li><li>b</li></ul>'),
        ("- a\n  - b\n", "- a\n  - c\n", '<li>a<ul><li class="changed"><del>b</del><ins>c</ins>'),
        (
            TABLE,
            TABLE.replace("4", "5"),
            '<tr class="changed"><td>Ada</td><td><del>4</del><ins>5</ins></td></tr><tr><td>Bea',
        ),
        (TABLE, TABLE.replace("| Ada | 4 |\n", ""), '</th></tr><tr class="removed">'),
        ("", "| a |\n|---|\n| 1 | 5000. |\n", "5000."),
        ("", "---\na: 1\n---\n# T\r\n", "<h3>T</h3>"),
        (
            "",
            "[see](https://a.example)",
            '>see<small class="source">(https://a.example)</small>',
        ),
        ("", "a\u202eb <!-- c -->", "a\\u202eb <code>&lt;!-- c --&gt;</code>"),
    ],
)
def test_changes_are_marked_where_they_are(old, new, wanted):
    assert wanted in note_html(old, new)


class Tags(HTMLParser):
    def __init__(self):
        super().__init__()
        self.open, self.names = [], set()

    def handle_starttag(self, tag, attrs):
        self.names |= {tag, *dict(attrs)}
        self.open += [tag] * (tag not in ("br", "hr"))

    def handle_endtag(self, tag):
        assert self.open.pop() == tag


def test_any_note_gives_balanced_inert_html_whose_text_is_the_new_one():
    chance = random.Random(15)
    for _ in range(400):
        old, new = (chance.choice(("\n", "")).join(chance.sample(PIECES, 5)) for _ in range(2))
        (tags := Tags()).feed(html := note_html(old, new))
        assert (tags.open, tags.names & {"script", "img", "a", "i", "src", "href", "onerror"}) == (
            [],
            set(),
        )
        texts = (
            re.sub(r"(?s)<del>.*?</del>|<[^>]*>", "", one) for one in (html, note_html("", new))
        )
        (shown,) = {*map(unescape, texts)}
        # Every letter is there, but for an entity's and the frontmatter's.
        letters = (re.sub(r"&amp;|[\W\d_]", "", text) for text in (body_of(new), shown))
        assert len({*letters}) == 1

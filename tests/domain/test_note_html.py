"""The rendered view of a note shows every change, and nothing in a note runs or hides there."""

import random
import re
from itertools import count

import pytest

from notetree import diff_text
from notetree.diff.model import Act
from notetree.markdown.meaning import same_meaning
from notetree.render.note_html import rendered_note
from rendered import COME, GONE, MARKS, check_both_versions, seen

TABLE = "| Hen | Eggs |\n|---|---|\n| Ada | 4 |\n| Bea | 2 |\n"
PIECES = [
    *("| a |\n|---|\n| b | beyond |\n", "So <i>x</i><script>y</script> z\n", "- [d]: /e 'f'\n"),
    *("# Title\n", "## Part *two*\n", "Some **bold** &amp; plain words.\n", "Café 日本語 \\* x\n"),
    *("- one\n- two\n  - [ ] three\n", "1. first\n2. second\n", "> [!note] Hi\n> there\n", TABLE),
    *("```js\nalert(1)\n```\n", "<script>alert(2)</script>\n", "<img src=x onerror=alert(3)> y\n"),
    *('[a](javascript:alert(4) "t") ![b"><i>](http://a.example/i.png)\n', "[[N#H|l]] ![[p.png]]\n"),
    *("Note[^1]\n\n[^1]: Foot\n", "$$\nx <b\n$$\n", "---\n", "%%\nhidden\n%%\n", "[r]: /x\n"),
    *('| "><i> | `a\\|b` |\n|:-|-:|\n| c<br>d |\n', "- [x] a\n\n  b  \n  c\n-\n- > d\n", "    e\n"),
]
SIGNS = [*" \t\n>-*_`\\|#[]$!1", "  ", "    ", "\n\n", "- ", "> ", "1. ", "", "", ""]


def note_html(old, new):
    html = rendered_note(old, new, "c").html
    return re.sub(r' (dir|tabindex|data-\w+|id)="[^"]*"', "", html)


def remark(words):
    return f'<span class="remark">{words}</span>'


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", "|a" * 300 + "\n" + "|-" * 300 + "\n" + "|b\n" * 300),
        ("> " * 100 + "Deep.\n", "Flat.\n"),
        ("|a\n|-\n" + "|b\n" * 200, "|a" + "|" * 200 + "b\n" + "|-" * 201 + "\n|b" + "|" * 200),
    ],
    ids=["left-out cells", "deep", "tall against wide"],
)
def test_a_note_that_is_nearly_all_markup_is_not_rendered(old, new):
    assert rendered_note(old, new, "c") is None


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
        ("A.\n\n*B*\n", "A.\n", '<p>A.</p><p class="removed"><em><del>B</del></em></p>'),
        ("---\na: 1\n---\n", "---\na: 1\n---\nB.\n", '<p class="added"><ins>B.</ins></p>'),
        ("", "---\na: 1\n---\n# T\r\n", '<div class="added whole-note"><h3>T</h3></div>'),
        (
            "- [ ] Dig the bed\n",
            "- [x] Dig the big bed\n",
            f"<del>☐</del><ins>☑</ins> Dig the<ins> big</ins> bed{remark('ticked')}",
        ),
        ("- a\n  - b\n", "- a\n  - c\n", '<ul><li><p class="changed"><del>b</del><ins>c</ins>'),
        ("- a\n  - b\n", "- a\n- b\n", f'</li><li><p class="changed">b{remark("outdented")}'),
        (
            "- [ ] a\n\n- b\n",
            "- [x] a\n\n- b\n",
            '<li><p class="changed"><del>☐</del><ins>☑</ins> a',
        ),
        ("- a\n", "1. a\n", remark("was a bullet")),
        ("1. a\n", "5. a\n", f'<li value="5"><p class="changed">a{remark("was number 1")}'),
        ("1. a\n2. b\n", "1. b\n", '<del>a</del></p></li><li value="1"><p>b</p></li></ol>'),
        ("a\n", "> a\n", remark("quoted")),
        ("> a\n>\n> b\n", "> a\n\n> b\n", remark("split from the above")),
        ("# A\n", "## A\n", f'<h4 class="changed">A{remark("was heading 1")}</h4>'),
        ("A\n\nB\n\nC\n", "B\n\nC\n\nA\n", f'<p class="left"><del>A</del>{remark("moved down")}'),
        ("A\n\nB\n\nC\n", "B\n\nC\n\nA\n", f'<p class="arrived">A{remark("moved here")}'),
        ("# A\nb\n\nc\n# D\n", "# A\n# D\nb\n\nc\n", '<h3>D</h3><p class="arrived">b'),
        ("A\n\nB\n\nC\n", "C\n\nA\n\nB\n", f"<del>C</del>{remark('moved up')}"),
        ("|a|b|c|\n|-|-|-|\n", "|c|a|b|\n|-|-|-|\n", f"<del>c</del>{remark('moved left')}"),
        ("Go on.\n", "Go **on**.\n", "Go <del>on</del><strong><ins>on</ins></strong>."),
        ("A b \\#c\n", "A d #c\n", '<del class="syntax">\\</del>'),
        ("A b c\nd e f\n", "A b\nc d e g\n", "A b\nc d e <del>f</del><ins>g</ins>"),
        ("[a](b.md)\n", "[a](c.md)\n", '<small class="source">(<del>b</del><ins>c</ins>.md)'),
        ("a\n\n---\n", "a\n", f'<div class="removed">{remark("rule removed")}<hr></div>'),
        ("", "-\n[a]: b\n", '</ul><p><small class="source">[a]: b'),
        ("a\n", "a \ud800\n", "<ins> \\ud800</ins>"),
        ("* a\n", "- a\n", "only spacing or markers changed"),
        (
            TABLE,
            TABLE.replace("4", "5"),
            '<tr class="changed"><td>Ada</td><td class="changed"><del>4</del><ins>5</ins></td>',
        ),
        (
            TABLE,
            TABLE.replace("| Bea | 2 |\n", ""),
            '<del>Bea</del></td><td class="removed"><del>2</del></td></tr></table>',
        ),
        (
            TABLE,
            "| Hen |\n|---|\n| Ada |\n| Bea |\n",
            '<tr class="changed"><td>Ada</td><td class="removed"><del>4</del></td></tr>',
        ),
        (TABLE, TABLE.replace("-|\n", ":|\n"), f"Eggs{remark('aligned right')}"),
        ("", "| a |\n|---|\n| 1 | 5000. |\n", "5000."),
        ("", "[see](https://a.example)", '>see<small class="source">(https://a.example)</small>'),
        ("", "a\u202eb <!-- c -->", "a\\u202eb <code>&lt;!-- c --&gt;</code>"),
    ],
)
def test_changes_are_marked_where_they_are(old, new, wanted):
    assert wanted in note_html(old, new)


def check_odd_notes(seed):
    chance = random.Random(seed)
    old, other = ("\n" + chance.choice(("\n", "")).join(chance.sample(PIECES, 5)) for _ in range(2))
    check_both_versions(old, other)
    at = chance.randrange(1, len(old))
    new = old[:at] + chance.choice(SIGNS) + old[at + chance.randrange(3) :]
    root = check_both_versions(old, new)
    if not same_meaning(old, new):
        assert re.search("|".join([*MARKS, "remark"]), str(root))


def test_any_two_notes_give_inert_html_that_holds_both():
    for seed in range(250):
        check_odd_notes(seed)


class Author:
    """Writes a note in which each word is used once, such as `w17`, and edits it."""

    def __init__(self, seed):
        self.chance, self.numbers = random.Random(seed), count()

    def words(self, size=4):
        return " ".join(f"w{next(self.numbers)}" for _ in range(size))

    def block(self):
        words, sizes = self.words, range(self.chance.randint(3, 4))
        return self.chance.choice(
            [
                lambda: [f"## {words(2)}"],
                lambda: [f"{words()} *{words(2)}*", f"{words()}."],
                lambda: [f"{words()} [{words(1)}]({words(1)}.md) [[{words(1)}|{words(1)}]]"],
                lambda: [f"{'  ' * (k % 2)}- [ ] {words()}" for k in sizes],
                lambda: [f"{k + 1}. {words()}" for k in sizes],
                lambda: [f"```{words(1)}", words(), words(), "```"],
                lambda: [f"> [!note] {words(2)}", f"> {words()}"],
                lambda: [f"> {words()}", ">", f"> - {words()}"],
                lambda: [f"[^{words(1)}]: {words()}"],
                lambda: [f"[{words(1)}]: /{words(1)}"],
                lambda: [self.row(3), "|-|-|-|", *(self.row(3) for _ in sizes)],
            ]
        )()

    def row(self, size):
        return "|" + "".join(f"{self.words(1)}|" for _ in range(size))

    def rearrange(self, entries, new, first=0):
        """Add, remove or move an entry."""
        act = self.chance.choice(("add", "remove", "move")) if len(entries) > first + 1 else "add"
        entry = new if act == "add" else entries.pop(self.chance.randrange(first, len(entries)))
        if act != "remove":
            entries.insert(self.chance.randint(first, len(entries)), entry)

    def edit(self, blocks):
        chance = self.chance
        lines = chance.choice(blocks)
        k = chance.randrange(len(lines))
        act = chance.choice(("blocks", "word", "own", "own", "own"))
        if act == "blocks":
            self.rearrange(blocks, self.block())
        elif act == "word":
            word = chance.choice(re.findall(r"w\d+", lines[k]) or ["none"])
            lines[k] = re.sub(rf"{word}\b", self.words(1), lines[k])
        elif lines[0].startswith("|") and chance.random() < 0.5:
            self.rearrange(lines, self.row(lines[0].count("|") - 1), first=2)
        elif lines[0].startswith("|"):
            columns = [*zip(*(line.strip("|").split("|") for line in lines), strict=True)]
            self.rearrange(columns, ["-" if n == 1 else self.words(1) for n in range(len(lines))])
            lines[:] = [f"|{'|'.join(row)}|" for row in zip(*columns, strict=True)]
        elif lines[0].startswith("#"):
            lines[0] = chance.choice(("#", "###", "####")) + lines[0].lstrip("#")
        elif not re.match(r" *(- |\d)", lines[0]):
            lines[:] = [f"> {line}" for line in lines]
        elif chance.random() < 0.3:
            self.rearrange(lines, f"- {self.words()}")
        else:
            line = lines[k]
            lines[k] = chance.choice((line.replace("[ ]", "[x]"), line.lstrip(), f"   {line}"))

    def versions(self):
        blocks, texts = [self.block() for _ in range(self.chance.randint(1, 6))], []
        for _ in range(2):
            body = "\n\n".join(map("\n".join, blocks))
            texts.append(f"---\nowner: {self.chance.choice('ab')}\n---\n{body}\n")
            for _ in range(self.chance.randint(1, 4)):
                self.edit(blocks)
        return texts


def words_of(*texts):
    return {word for text in texts for word in re.findall(r"w\d+", text or "")}


def check_reported_changes(seed):
    old, new = Author(seed).versions()
    root = check_both_versions(old, new)
    everything = [*seen(root, GONE), *seen(root, COME)]
    marked = words_of(*(one.text for one in everything if one.marks))
    for change in diff_text(old, new).changes:
        if change.kind.verb in ("added", "removed", "renamed", "releveled") and change.level:
            assert words_of(change.heading_path[-1]) & marked, change
        for block in change.blocks:
            was, now = words_of(block.old_text), words_of(block.new_text)
            assert was ^ now <= marked or Act.MOVED in block.acts, block
            # When two blocks change places, either can be the one that moved. And an item's
            # new indent may shift only the item below it.
            is_relative = {*block.acts} <= {Act.MOVED, Act.REORDERED} or (
                was == now and block.acts == (Act.EDITED,)
            )
            assert marked if is_relative or not was | now else marked & (was | now), block
    assert old.split("---\n")[2] != new.split("---\n")[2] or not marked


def test_each_change_that_the_diff_reports_is_marked():
    for seed in range(400):
        check_reported_changes(seed)

import json
import re
import shutil
import unicodedata

import jsonschema
import pytest

from notetree.formats import registry
from notetree.render.diff_json import DiffReport
from support import ROOT, write

SCHEMA = json.loads((ROOT / "docs" / "diff.schema.json").read_text())
TRIP = "# Trip\n\n## Stuff\n\nTwo towels. ^kit\n\n## Route\n\nFollow the coast road north.\n"
RENAMED = TRIP.replace("Stuff", "Packing list")


def statuses(result):
    jsonschema.validate(result.json, SCHEMA)
    return [(note["status"], note["path"], note.get("old_path")) for note in result.json["notes"]]


def kinds(result):
    return [change["kind"] for note in result.json["notes"] for change in note["changes"]]


def test_the_published_schema_is_current():
    assert DiffReport.model_json_schema() == SCHEMA


def test_two_files(notetree, here):
    write(here, {"a.md": TRIP, "b.md": RENAMED.replace("coast", "old")})
    assert notetree("diff", "a.md", "b.md").out == (
        "b.md  modified\n"
        "└─ Trip\n"
        "   ├─ ~ Packing list  renamed from Stuff\n"
        "   └─ ~ Route  1 word changed\n"
        "          Follow the [-coast-]{+old+} road north.\n"
        "\n"
        "1 note modified\n"
    )
    assert notetree("diff", "a.md", "b.md", "--exit-code").code == 1
    assert notetree("diff", "a.md", "a.md", "--exit-code") == (0, "No changes\n", "")
    assert str(here) not in notetree("diff", here / "a.md", here / "b.md", "--json").out


def test_two_folders(notetree, here):
    nfd = unicodedata.normalize("NFD", "Café 日記.MD")
    write(
        here / "a", {nfd: "x", "t.md": TRIP, "gone.markdown": "# Bye", "p.png": b"\0", ".env": "1"}
    )
    write(
        here / "b", {"Café 日記.MD": "x", "u/v.md": RENAMED, "p.png": b"\0\1", ".obsidian/x.md": ""}
    )
    assert statuses(notetree("diff", "a", "b", "--json")) == [
        ("removed", "gone.markdown", None),
        ("modified", "p.png", None),
        ("renamed", "u/v.md", "t.md"),
    ]


def test_revisions_index_and_working_tree(notetree, repo):
    repo.write({"a.md": TRIP})
    assert statuses(notetree("diff", "--json")) == [("added", "a.md", None)]
    repo.commit({"sub/b.md": "b"})
    repo.commit({"a.md": RENAMED})
    repo.write({"sub/b.md": "staged"})
    repo.git("add", ".")
    repo.write({"c.md": "# Untracked"})

    def paths(*arguments):
        return [path for _, path, _ in statuses(notetree("diff", "--json", *arguments))]

    assert paths() == ["c.md", "sub/b.md"]
    assert paths("--staged") == paths("--", "sub") == paths("sub") == ["sub/b.md"]
    assert paths("HEAD~") == ["a.md", "c.md", "sub/b.md"]
    assert paths("HEAD~", "HEAD") == paths("HEAD~..") == paths("HEAD~...HEAD") == ["a.md"]
    assert paths("HEAD~", "--", "a.md", "c*") == ["a.md", "c.md"]


def test_line_ends_that_git_converts_are_no_change(notetree, repo):
    repo.git("config", "core.autocrlf", "true")
    repo.commit({"a.md": TRIP})
    repo.write({"a.md": RENAMED.replace("\n", "\r\n")})
    assert kinds(notetree("diff", "--json")) == ["section.renamed"]


def test_a_section_moved_to_another_note_is_one_change(notetree, repo):
    kept, _, route = TRIP.partition("## Route")
    repo.commit({"a.md": TRIP, "b.md": "# Roads\n"})
    repo.write({"a.md": kept, "b.md": f"# Roads\n## Route{route}"})
    source, destination = notetree("diff", "--json").json["notes"]
    assert source["changes"] == []
    assert source["moved_out"] == [{"heading_path": ["Trip", "Route"], "path": "b.md"}]
    assert [(c["kind"], c["old_path"]) for c in destination["changes"]] == [
        ("section.moved", "a.md")
    ]


@pytest.mark.parametrize(
    ("link", "change", "broken"),
    [
        ("[[My trip#Stuff]]", {"x/My trip.md": RENAMED}, True),
        ("[a](x/My%20trip.md#stuff)", {"x/My trip.md": RENAMED}, True),
        ("[a]\n\n[a]: <x/My trip.md#Stuff>", {"x/My trip.md": RENAMED}, True),
        ("![[my TRIP#^kit]]", {"x/My trip.md": TRIP.replace(" ^kit", "")}, True),
        ("[[My trip|go]]", {"x/My trip.md": None, "x/Tour.md": TRIP}, True),
        ('---\nup: "[[My trip]]"\n---', {"x/My trip.md": None}, True),
        ("---\nup: [[My trip]]\n---", {"x/My trip.md": None}, True),
        ("![map](x/map.png)", {"x/map.png": None, "y/x/map.png": b"\0"}, True),
        ("x", {"x/My trip.md": None, "Tour.md": RENAMED, "c.md": "[[Tour#Stuff]]"}, True),
        ("![map](x/map.png)", {"x/map.png": None}, True),
        ("[[My trip]]", {"x/My trip.md": None, "y/My trip.md": TRIP}, False),
        ("[[My trip#Route]]", {"x/My trip.md": RENAMED}, False),
        ("[[My trip#Never was]]", {"x/My trip.md": RENAMED}, False),
        ("`[[My trip#Stuff]]`", {"x/My trip.md": RENAMED}, False),
        ("[[My trip#Stuff]]", {"x/My trip.md": RENAMED, "c.md": "[[My trip#Packing list]]"}, False),
    ],
)
def test_broken_links(notetree, repo, link, change, broken):
    repo.commit({"x/My trip.md": TRIP, "x/map.png": b"\0", "c.md": link + "\n"})
    repo.write(change)
    warnings = notetree("diff", "--json").json["warnings"]
    assert [(w["code"], w["path"]) for w in warnings] == [("broken-link", "c.md")] * broken


def test_unchanged_notes_are_parsed_only_once(notetree, repo, monkeypatch):
    repo.commit({"a.md": TRIP, "b.md": "# B\n[[c#Top]] and a #tag\n", "c.md": "# Top\n"})
    repo.write({"a.md": RENAMED})
    notetree("diff")
    parsed, identify = set(), registry.identify
    monkeypatch.setattr(
        registry, "identify", lambda path, *texts: parsed.add(path) or identify(path, *texts)
    )
    assert kinds(notetree("diff", "--json")) == ["section.renamed"]
    assert parsed == {"a.md"}


def test_one_bad_note_stops_nothing(notetree, repo):
    repo.commit({"a.md": TRIP, "big.md": "x" * (10 * 2**20 + 1), "latin.md": "ok", "z.md": TRIP})
    repo.write(
        {"a.md": RENAMED.encode("utf-16"), "big.md": "", "latin.md": b"caf\xe9", "z.md": RENAMED}
    )
    result = notetree("diff", "--json")
    assert kinds(result) == ["note.reformatted", "section.renamed", "section.renamed"]
    assert [(w["code"], w["path"]) for w in result.json["warnings"]] == [
        ("unreadable-note", "big.md"),
        ("unreadable-note", "latin.md"),
    ]


def test_a_symlink_is_never_followed(notetree, repo):
    repo.commit({"a.md": TRIP})
    write(repo.root.parent, {"secret.md": "# SECRET"})
    (repo.root / "link.md").symlink_to("../secret.md")
    assert notetree("diff").out.startswith("link.md  attachment added\n")


def test_a_folder_that_became_a_symlink_is_not_entered(notetree, repo):
    repo.commit({"d/a.md": TRIP})
    (repo.root / "d").rename(repo.root.parent / "outside")
    write(repo.root.parent, {"outside/a.md": "# SECRET"})
    (repo.root / "d").symlink_to("../outside")
    assert "SECRET" not in notetree("diff").out


def test_ignored_folders_stay_hidden_from_any_folder(notetree, repo, monkeypatch):
    repo.commit({"config/local.yaml": "ignore: [./private/]", "sub/a.md": TRIP})
    repo.write({"private/p.md": "# SECRET"})
    monkeypatch.chdir("sub")
    assert notetree("diff").out == "No changes\n"


def test_a_shared_footer_is_no_move(notetree, repo):
    footer = "## Footer\nEdit this note on the web, or download the vault.\n"
    repo.commit(
        {"a.md": TRIP + " ".join(map(str, range(30))) + "\n" + footer, "b.md": "One.\n" + footer}
    )
    repo.write({"a.md": None, "b.md": "Two.\n" + footer, "c.md": "Hello.\n" + footer})
    assert set(kinds(notetree("diff", "--json"))) == {
        f"section.{v}" for v in ("added", "removed", "edited")
    }


def test_json_is_body_free_without_text(notetree, repo):
    note = (
        "---\nkey: {0}\n---\n# H\n{0} [{0}](https://a.example/{0}) [[b|{0}]] [x](/home/{0}.md)\n"
        "[c]({0}.com) [d]({0}@a.org) [e](10.0.0.1/{0}) [f](C%3A/{0}.pdf) [g](b.md#:~:text={0})\n"
        '[y](../{0}.md) [z](a.example.org/{0}) [q](b.md?{0}) ![{0}](p.png "{0}")\n*{0}*\n'
    )
    repo.commit({"a.md": note.format("SECRET1"), "b.md": ""})
    repo.write({"b.md": None})
    repo.write({"a.md": note.format("SECRET2"), "bad.md": "---\nk: [SECRET3\n---\nSECRET4"})
    assert "SECRET" not in notetree("diff", "--json").out
    with_text = notetree("diff", "--json", "--text")
    assert statuses(with_text)
    assert {"op": "insert", "text": "SECRET2"} in with_text.json["notes"][0]["changes"][1]["edits"]


def test_note_text_stays_text(notetree, repo):
    hostile = "\x1b]0;x\x07 [bold] \\<script>alert(1)\\</script>"
    repo.write({"<b>\x1b.md": f"---\n<i>: <u>\n---\n# {hostile}\n{hostile}\n"})
    out = notetree("diff").out
    assert "\x1b" not in out
    assert "\\x1b]0;x\\x07 [bold]" in out
    assert notetree("diff", "--html", "../page.html").code == 0
    page = (repo.root.parent / "page.html").read_text()
    assert "&lt;script&gt;" in page
    assert not re.search(r"<(script|[biu])>|src=|<link", page)


def test_the_page_has_an_index_with_notes_before_attachments(notetree, repo):
    repo.write({"a.png": b"\x89PNG\0", "b.md": TRIP, "c.md": "C\n"})
    notetree("diff", "--html", "../page.html")
    page = (repo.root.parent / "page.html").read_text()
    index = re.findall(r'<a href="#(note-\d)">([\w.]+)</a>', page)
    assert [name for _, name in index] == ["b.md", "c.md", "a.png"]
    assert index == re.findall(r'id="(note-\d)" open>\s*<summary><h2>([\w.]+)', page)


def test_colour_and_narrow_windows(notetree, here, monkeypatch):
    write(here, {"a.md": TRIP, "b.md": TRIP.replace("north", "south " * 20)})
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "40")
    assert "\x1b[" in notetree("diff", "a.md", "b.md").out
    monkeypatch.setenv("NO_COLOR", "1")
    out = notetree("diff", "a.md", "b.md").out
    assert "\x1b" not in out
    assert "[-north-]" in out
    assert max(map(len, out.splitlines())) <= 40


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "git working tree" if shutil.which("git") else "cannot run git"),
        (["a.md", "missing.md"], "no such file or folder: missing.md"),
        (["a.md", "latin.md"], "latin.md: line 1 is not valid UTF-8"),
        (["a.md", "."], "two files or two folders"),
        (["a.md", "a.md", "--html", "no/where.html"], "cannot write"),
        (["--nonsense"], "No such option"),
    ],
)
def test_errors_are_one_line(notetree, here, arguments, cause):
    write(here, {"a.md": TRIP, "latin.md": b"\xe9"})
    code, out, err = notetree("diff", *arguments)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert json.loads(notetree("diff", *arguments, "--json").err).keys() == {"error", "code"}


def test_an_unknown_revision_or_path_is_named(notetree, repo):
    repo.commit({"a.md": TRIP})
    assert "'nope' is no git revision" in notetree("diff", "nope").err
    assert "'nope' matches no note" in notetree("diff", "--", "nope").err


HENS, BEES, GATE = (
    "The hens lay four eggs.",
    "Bees need <b>syrup</b> in winter.",
    "Oil the gate soon.",
)


@pytest.fixture
def tidied(repo):
    """One paragraph went to a new note, and one was dropped."""
    repo.commit({"a.md": f"# Farm\n\n{HENS}\n\n{BEES}\n\n{GATE}\n", "p.png": b"\0"})
    repo.write(
        {
            "a.md": f"# Farm\n\n{HENS}\n",
            "b.md": f"# Jobs\n\nFor May, in any order:\n\n{GATE}\n\nThen paint the shed.\n",
        }
    )
    return repo


def test_a_move_between_notes_is_told_in_both_and_the_loss_is_counted(notetree, tidied):
    out = notetree("diff").out
    assert f"< {GATE}  (moved to b.md > Jobs)" in out
    assert "Jobs  1 paragraph moved from a.md > Farm" in out
    assert out.endswith("; 1 block moved between notes; lost: 1 paragraph (see --lost)\n")
    assert "(moved from a.md > Farm)" in notetree("diff", "--markdown").out
    report = notetree("diff", "--json").json
    jsonschema.validate(report, SCHEMA)
    left, came = (note["changes"][0]["blocks"][1] for note in report["notes"])
    assert (left["moved_to_note"], came["moved_from_note"]) == ("b.md", "a.md")
    assert report["lost"] == [{"path": "a.md", "heading_path": ["Farm"], "type": "paragraph"}]


def test_lost_shows_only_the_lost_text(notetree, tidied):
    head, summary = (
        "a.md  lost 1 paragraph\n└─ ~ Farm  1 paragraph\n",
        "\nLost from 1 note: 1 paragraph\n",
    )
    shown = f"{head}     - {BEES}\n{summary}"
    assert notetree("diff", "--lost") == (0, shown, "")
    assert notetree("diff", "--lost", "--exit-code", "--", "a.md") == (1, shown, "")
    assert notetree("diff", "--lost", "--brief").out == head + summary
    assert notetree("diff", "--lost", "--exit-code", "--staged") == (0, "No text was lost\n", "")
    assert notetree("diff", "--lost", "--exit-code", "--", "b.md").code == 0


def test_lost_in_each_format(notetree, tidied, tmp_path):
    report = notetree("diff", "--lost", "--json")
    jsonschema.validate(report.json, SCHEMA)
    assert "syrup" not in report.out
    assert (report.json["notes"], report.json["unchecked"]) == ([], [])
    assert notetree("diff", "--lost", "--json", "--text").json["lost"][0]["text"] == BEES
    comment = notetree("diff", "--lost", "--markdown").out
    assert f"-     {BEES}\n```" in comment
    assert GATE not in comment
    notetree("diff", "--lost", "--html", tmp_path / "lost.html")
    page = (tmp_path / "lost.html").read_text(encoding="utf-8")
    assert "<del>Bees need &lt;b&gt;syrup&lt;/b&gt; in winter.</del>" in page
    assert GATE not in page


def test_lost_says_what_it_could_not_compare(notetree, repo):
    repo.commit({"a.md": HENS, "p.png": b"\0"})
    repo.write({"a.md": b"\0\xff", "p.png": None})
    assert notetree("diff", "--lost", "--exit-code") == (
        1,
        "warning: a.md: this note cannot be read, so it may have lost text\n"
        "warning: p.png: this attachment was deleted\n"
        "No text was lost in what was compared. "
        "Not compared: 1 unreadable note, 1 deleted attachment\n",
        "",
    )


@pytest.mark.parametrize("minus", ["-", "\u2212"])
def test_a_line_is_no_copy_of_one_with_another_sign(repo, notetree, minus):
    kept, gone = (f"The freezer stands at {sign}18 degrees today.\n" for sign in ("", minus))
    repo.commit({"a.md": f"{gone}\n{kept}"})
    repo.write({"a.md": kept})
    assert gone in notetree("diff", "--lost").out


def test_readable_text_in_a_data_uri_is_shown(repo, notetree):
    repo.commit({"a.md": "Top.\n"})
    repo.write({"a.md": f"Top.\n\n[x](data:text/plain,{'send-the-keys.' * 10})\n"})
    assert "send-the-keys" in notetree("diff").out

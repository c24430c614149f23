"""log, blame, cite and --at, on git and on Muse's format."""

import json
import subprocess
import tarfile
import unicodedata

import pytest

from support import outside_file

SOIL = "Mix two parts of compost with one part of sand, and sieve out the stones.\n"
WATER = "Water the beds early in the morning, before the sun reaches them.\n"
TOOLS = "The spade hangs in the shed beside the rake and the long hose.\n"
OTHER = "# Recipes\n\nBread needs flour, salt and a lot of time.\n"


def garden(soil=SOIL, water=WATER, name="Soil"):
    return f"# Garden\n\n## {name}\n\n{soil}\n## Water\n\n{water}\n## Tools\n\n{TOOLS}"


def story(result):
    assert result.code == 0, result.err
    return [(e["subject"], [c["kind"] for c in e["changes"]]) for e in result.json["entries"]]


@pytest.fixture
def travelled(any_repo):
    """Soil is edited, renamed, moved, carried by a note's rename, and moved to another note."""
    richer = SOIL.replace("two", "three")
    moved = f"# Garden\n\n## Water\n\n{WATER}\n## Tools\n\n{TOOLS}\n## Earth\n\n{richer}"
    steps = {
        "plant": {"Garden.md": garden(), "Recipes.md": OTHER},
        "edit": {"Garden.md": garden(richer)},
        "elsewhere": {"Garden.md": garden(richer, WATER.replace("early", "late"))},
        "rename": {"Garden.md": garden(richer, name="Earth")},
        "move": {"Garden.md": moved},
        "rename note": {"Garden.md": None, "home/Yard.md": moved},
        "emigrate": {
            "home/Yard.md": moved.partition("\n## Earth")[0],
            "Recipes.md": f"{OTHER}\n## Earth\n\n{richer}",
        },
    }
    return {
        name: any_repo.commit(
            files,
            name,
            f"Writer {day}",
            f"2031-04-{day:02}T12:00:00+00:00",
            "bot" if day == 2 else None,
        )
        for day, (name, files) in enumerate(steps.items(), 1)
    }


def test_log_follows_a_section_through_every_kind_of_move(notetree, travelled):
    result = notetree("log", "Recipes.md#Earth", "--json")
    assert story(result) == [
        ("emigrate", ["section.moved"]),
        ("rename note", []),
        ("move", ["section.moved"]),
        ("rename", ["section.renamed"]),
        ("edit", ["section.edited"]),
        ("plant", ["section.added"]),
    ]
    edit = result.json["entries"][-2]
    assert (edit["commit"], edit["author"]) == (travelled["edit"], "Writer 2")
    assert edit["agent"] == {"id": "bot", "model": "m1", "toolchain": ""}
    assert (edit["path"], edit["heading_path"]) == ("Garden.md", ["Garden", "Soil"])
    assert "compost" not in result.out
    shown = notetree("log", "Recipes#earth").out
    assert "Writer 2 [agent: bot, m1]  edit" in shown
    assert "Garden > Earth: renamed from Soil" in shown
    assert "home/Yard.md was Garden.md" in shown


def test_log_of_a_note_follows_its_rename(notetree, travelled, here, monkeypatch):
    monkeypatch.chdir(here / "home")
    assert [s for s, _ in story(notetree("log", "Yard.md", "--json"))] == [*travelled][::-1]
    assert len(story(notetree("log", "home/Yard.md", "-n", 2, "--json"))) == 2


def test_a_sections_log_takes_in_its_subsections(notetree, any_repo):
    nested = f"# A\n\n## Soil\n\n{SOIL}\n# B\n\n{TOOLS}"
    any_repo.commit({"a.md": nested}, "one")
    any_repo.commit({"a.md": nested.replace("two", "six")}, "two")
    any_repo.commit(
        {"a.md": f"# A\n\n# B\n\n{TOOLS}\n## Soil\n\n{SOIL}".replace("two", "six")}, "out"
    )
    assert [subject for subject, _ in story(notetree("log", "a.md#A", "--json"))][1:] == [
        "two",
        "one",
    ]


def test_blame_names_the_last_change_of_each_section(notetree, travelled, any_repo):
    any_repo.write({"home/Yard.md": any_repo.read("home/Yard.md").replace("rake", "fork")})
    sections = notetree("blame", "home/Yard.md", "--json").json["sections"]
    assert [(s["heading_path"][-1], s["last_change"]["subject"]) for s in sections] == [
        ("Garden", "plant"),
        ("Water", "rename"),
        ("Tools", None),
    ]
    assert "not committed" in notetree("blame", "home/Yard.md").out.splitlines()[-1]


def test_a_merge_is_listed_only_for_what_it_wrote_itself(notetree, any_repo):
    start = any_repo.commit({"a.md": garden()}, "start")
    wet, dry = WATER.replace("early", "late"), WATER.replace("sun", "heat")
    ours = any_repo.commit({"a.md": garden(water=wet)}, "ours")
    any_repo.branch_off("side", start)
    theirs = any_repo.commit({"a.md": garden(SOIL.replace("two", "six"), dry)}, "theirs")
    any_repo.branch_off("main", ours)
    both = garden(SOIL.replace("two", "six"), wet.replace("sun", "heat"))
    any_repo.commit_merge(theirs, {"a.md": both.replace("rake", "fork")})
    assert [s for s, _ in story(notetree("log", "a.md#Soil", "--json"))] == ["theirs", "start"]
    *middle, last = (s for s, _ in story(notetree("log", "a.md#Water", "--json")))
    assert (sorted(middle), last) == (["ours", "theirs"], "start")
    assert story(notetree("log", "a.md#Tools", "--json"))[0] == ("Merge", ["section.edited"])
    assert (
        notetree("diff", f"{ours}...{theirs}", "--json").json
        == notetree("diff", start, "HEAD^2", "--json").json
    )


def test_an_ambiguous_heading_gets_candidates_that_each_work(notetree, any_repo):
    text = "# Log\n## Day\none\n## Day\ntwo\n## Day[2]\nodd\n# Day\ntop\n# C# tips\nx\n"
    any_repo.commit({"C# notes.md": text})
    refused = notetree("log", "C# notes.md#Day")
    assert (refused.code, refused.out) == (2, "")
    candidates = refused.err.split("'")[3::2]
    assert len(candidates) == 3
    assert [notetree("cite", name).json["id"] for name in candidates] == candidates
    assert notetree("cite", "C# notes.md#C# tips").json["title"] == "C# tips"
    assert "'#Log#Day[1]'" in notetree("log", "C# notes.md#Night").err


def test_history_survives_awkward_files(notetree, any_repo):
    name = unicodedata.normalize("NFD", "Café/thé.md")
    any_repo.commit({name: "# Th\xe9\n".encode("latin-1")}, "legacy")
    any_repo.commit({name: garden()}, "utf-8 \x1b[2J")
    any_repo.commit({name: garden().replace("\n", "\r\n").encode("utf-16")}, "windows")
    (entry,) = notetree("log", "Café/thé.md#Soil", "--json").json["entries"]
    assert "not valid UTF-8" in entry["warning"]
    assert "\x1b" not in notetree("log", "Café/thé.md").out
    assert notetree("blame", "Café/thé.md").code == 0


def test_at_takes_a_time_and_shows_what_was_deleted_since(notetree, travelled):
    def headings(path, at):
        outline = notetree("get-note-outline", path, "--at", at, "--json").json
        return [heading["text"] for heading in outline["headings"]]

    assert headings("Garden.md", "2031-04-03T18:00Z") == ["Garden", "Soil", "Water", "Tools"]
    assert headings("home/Yard.md", "2031-04-04 12:00:00+00:00")[1] == "Earth"
    assert headings("home/Yard.md", "HEAD~2")[-1] == "Earth"
    assert "nothing had been committed" in notetree("log", "Recipes.md", "--at", "2001-01-01").err
    assert "no time such as" in notetree("log", "Recipes.md", "--at", "2031-13-45").err
    assert (
        story(notetree("log", "Garden.md#Soil", "--at", travelled["edit"][:9], "--json"))[0][0]
        == "edit"
    )


def test_a_citation_is_current_changed_moved_or_removed(notetree, travelled, any_repo, tmp_path):
    def standing(target, at, now=None):
        (tmp_path / "c.json").write_text(notetree("cite", target, "--at", travelled[at]).out)
        extra = ["--at", travelled[now]] if now else []
        found = notetree("cite", "--resolve", tmp_path / "c.json", "--json", *extra).json
        return found["status"], found["changed"], found["now"] and found["now"]["id"]

    assert notetree("cite", "Garden.md#Soil", "--at", travelled["elsewhere"]).json == {
        "kind": "section",
        "id": "Garden.md#Garden#Soil",
        "revision": travelled["elsewhere"],
        "title": "Soil",
        "canonicalPath": "Garden.md",
        "updatedAt": "2031-04-02T12:00:00Z",
    }
    soil = "Garden.md#Garden#Soil"
    assert standing(soil, "edit", "elsewhere") == ("current", False, soil)
    assert standing(soil, "plant", "edit") == ("changed", True, soil)
    assert standing(soil, "edit") == ("moved", False, "Recipes.md#Recipes#Earth")
    assert standing("Garden.md", "plant") == ("moved", True, "home/Yard.md")
    any_repo.write({"Recipes.md": OTHER})
    assert standing(soil, "plant") == ("removed", True, None)
    assert "changed the text since" in notetree("cite", "Recipes.md").err


@pytest.mark.parametrize(
    "text", ["", "{", "{}", "[1]", json.dumps({"kind": "note", "revision": "--all"})]
)
def test_a_bad_citation_is_a_clear_error(notetree, any_repo, text):
    any_repo.commit({"c.json": text})
    result = notetree("cite", "--resolve", "c.json")
    assert (result.code, result.err.count("\n")) == (2, 1)
    assert "citation" in result.err


def test_history_starts_no_process_for_each_commit(notetree, repo, monkeypatch):
    def processes():
        started, popen = [], subprocess.Popen
        with monkeypatch.context() as patch:
            patch.setattr(subprocess, "Popen", lambda *a, **k: started.append(a) or popen(*a, **k))
            assert notetree("log", "a.md").code == 0
        return len(started)

    counts = []
    for number in range(9):
        repo.commit({"a.md": "".join(f"# Part {k}\n\n" for k in range(number + 1))})
        counts += [processes()] if number in (2, 8) else []
    assert counts[0] == counts[1]


@pytest.mark.parametrize("folder", ["objects", "snapshots", "commits"])
@pytest.mark.parametrize("content", [None, b"{}", b"\xff"])
def test_a_damaged_muse_store_is_a_clear_error(notetree, muse_repo, folder, content):
    muse_repo.commit({"a.md": garden()})
    (file,) = (path for path in (muse_repo.root / ".muse" / folder).rglob("*") if path.is_file())
    muse_repo.write({file: content, "a.md": "# New\n"})
    for command in (["log", "a.md"], ["blame", "a.md"], ["diff"]):
        result = notetree(*command)
        assert result.code == 2
        assert f"is {'corrupt' if content else 'missing'}; run muse verify" in result.err


def test_a_repository_that_muse_wrote_is_read_without_it(notetree, here, monkeypatch):
    with tarfile.open(outside_file("muse/muse-repo.tar.gz")) as archive:
        archive.extractall(here, filter="data")
    monkeypatch.chdir(here / "muse-repo")
    assert notetree("diff").out == "No changes\n"
    assert notetree("diff", "HEAD~2", "HEAD", "--json").json["notes"]
    assert story(notetree("log", "projects/garden.md", "--json"))[-1][1][-1] == "section.added"
    assert notetree("blame", "projects/garden.md", "--at", "ideas/herbs", "--json").json["sections"]


def test_muses_ignore_rules_hold_in_a_diff(notetree, muse_repo):
    rules = '[global]\npatterns = ["private/", "*.tmp.md", "!keep.tmp.md"]\n'
    muse_repo.commit({".museignore": rules})
    names = ("a.md", "private/b.md", "c.tmp.md", "keep.tmp.md", "x/build/d.md", "talk.key")
    muse_repo.write(dict.fromkeys(names, "text\n"))
    assert [note["path"] for note in notetree("diff", "--json").json["notes"]] == [
        "a.md",
        "keep.tmp.md",
    ]


def test_both_notes_tell_of_a_move_between_them(notetree, any_repo):
    soil = f"## Soil\n\n{SOIL}\n### Mix\n\n{TOOLS}"
    any_repo.commit({"g.md": f"# G\n\n{WATER}\n{soil}", "r.md": OTHER})
    any_repo.commit({"g.md": f"# G\n\n{WATER}", "r.md": f"{OTHER}\n{soil}"})
    assert "G > Soil: moved to r.md" in notetree("log", "g#G", "-n", 1).out
    assert "Mix: moved here from g.md" in notetree("log", "r#Mix", "-n", 1).out


def test_a_copy_is_no_move_and_a_later_twin_is_not_the_cited_note(notetree, any_repo, tmp_path):
    any_repo.commit({"a.md": garden(), "b.md": OTHER})
    any_repo.commit(
        {"a.md": None, "z.md": garden() + "More.\n", "b.md": f"{OTHER}\n## Soil\n\n{SOIL}"}
    )
    assert story(notetree("log", "b#Soil", "--json")) == [("Change notes", ["section.added"])]
    (tmp_path / "c").write_text(notetree("cite", "z").out)
    any_repo.commit({"z.md": None})
    any_repo.commit({"y.md": garden()})
    assert notetree("cite", "--resolve", tmp_path / "c").out == "z.md: removed\n"


def test_a_shallow_clone_says_where_its_history_ends(notetree, repo, tmp_path, monkeypatch):
    for text in (garden(), garden() + "More.\n"):
        repo.commit({"a.md": text})
    repo.git("clone", "--depth=1", repo.root.as_uri(), str(tmp_path / "clone"))
    monkeypatch.chdir(tmp_path / "clone")
    assert "shallow" in notetree("log", "a#Soil").out
    assert "added" not in notetree("blame", "a").out


@pytest.mark.parametrize("marked", ["Garden", "Soil"])
def test_a_heading_with_a_footnote_has_one_name_throughout(notetree, any_repo, marked):
    for soil in (SOIL, SOIL.replace("two", "three"), SOIL.replace("two", "four")):
        any_repo.commit({"g.md": garden(soil).replace(marked, f"{marked}[^1]") + "\n[^1]: Loam.\n"})
    outline = notetree("blame", "g.md", "--json").json["sections"][1]["heading_path"]
    entries = notetree("log", f"g.md#{outline[-1]}", "--json").json["entries"]
    assert [change["heading_path"] for e in entries for change in e["changes"]] == [outline] * 3


@pytest.mark.parametrize("name", ["g.md", "folder with a long name/" * 20 + "g.md"])
def test_a_long_history_is_read_whole(notetree, repo, name):
    """Longer than what is read ahead at once, with a note that is large, and one that returns."""
    stream = ""
    for number in range(150):
        water = WATER * 2000 if number == 70 else WATER
        text = garden(f"{SOIL}Turn it {number // 3 % 2} times.\n", water)
        stream += (
            f"commit refs/heads/main\ncommitter T <t@example.org> {number + 1} +0000\n"
            f"data 3\n{number:03}\nM 644 inline {name}\ndata {len(text)}\n{text}\n"
        )
    subprocess.run(["git", "fast-import", "--quiet"], input=stream.encode(), check=True)
    told = story(notetree("log", f"{name}#Soil", "--at", "HEAD", "--json"))
    assert [int(subject) for subject, _ in told] == [*range(147, -1, -3)]


@pytest.mark.parametrize("bytes_left", [None, 0, 1, 150])
def test_damage_in_git_matters_only_once_the_log_reaches_it(notetree, repo, bytes_left):
    for number in range(6):
        repo.commit({"g.md": garden(f"{SOIL}Turn it {number} times.\n")}, f"turn {number}")
    lost = repo.git("rev-parse", "HEAD~4:g.md").out.strip()
    file = repo.root / ".git/objects" / lost[:2] / lost[2:]
    whole = file.read_bytes()
    file.unlink()
    if bytes_left is not None:
        file.write_bytes(whole[:bytes_left])
    assert "turn 4" in notetree("log", "g#Soil", "-n", 2).out
    result = notetree("log", "g#Soil")
    assert result.code == 2
    assert "turn 4" in result.out
    assert "missing or corrupt; run git fsck" in result.err


def test_a_short_log_fetches_little_into_a_partial_clone(notetree, repo, tmp_path, monkeypatch):
    for number in range(12):
        repo.commit({"g.md": garden(f"{SOIL}Turn it {number} times.\n")})
    repo.git("config", "uploadpack.allowFilter", "true")
    repo.git("clone", "--filter=blob:none", repo.root.as_uri(), tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    assert "Soil: edited" in notetree("log", "g#Soil", "-n", 1).out
    listed = repo.git("-C", tmp_path / "clone", "rev-list", "--objects", "--missing=print", "HEAD")
    assert listed.out.count("?") == 10

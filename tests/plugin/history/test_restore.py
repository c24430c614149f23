"""`show`, `restore`, and the `log` of what is gone."""

import io
import re
from datetime import UTC, datetime, timedelta

import pytest

from support import files_in

ROOF = "## Roof\n\nSlates are loose above the porch.[^1]\n\n### Gutter\n\nFull of leaves.\n\n"
DOOR = "## Door\n\nIt sticks in wet weather.\n\n"
WALL = "## Wall\n\nThe mortar crumbles.\n\n"
NOTE = "[^1]: Seen in May.\n"
HOUSE = f"# House\n\n{ROOF}{DOOR}{WALL}{NOTE}"
PATH = "Projects/House.md"


@pytest.mark.parametrize(
    ("name", "now", "want"),
    [
        ("Roof", HOUSE.replace("Slates are loose", "All is well"), HOUSE),
        (
            "Roof",
            HOUSE.replace(ROOF, "## Roof\n\nRewritten.\n\n### New\n\nBy an agent.\n\n"),
            HOUSE,
        ),
        ("Roof", HOUSE.replace(ROOF, ""), HOUSE),
        ("Roof", HOUSE.replace("## Roof", "## Top"), HOUSE),
        ("Top", HOUSE.replace("## Roof", "## Top"), HOUSE),
        ("Roof", HOUSE.replace("### Gutter", "## Gutter"), HOUSE),
        ("Roof", HOUSE.replace("## Door", "### Door"), HOUSE),
        ("Roof", HOUSE.replace(ROOF[: ROOF.index("###")], ""), HOUSE),
        ("Gutter", HOUSE.replace("### Gutter\n\nFull of leaves.\n\n", ""), HOUSE),
        ("Door", HOUSE.replace(DOOR, ""), HOUSE),
        ("Wall", HOUSE.replace(WALL + NOTE, "").rstrip() + "\n", HOUSE),
        ("Door", HOUSE.replace(DOOR, "").replace("\n", "\r\n"), HOUSE.replace("\n", "\r\n")),
        (
            "Roof",
            f"# House\n\n{DOOR}## Wall\n\nMended.\n",
            f"# House\n\n{ROOF}{NOTE}\n{DOOR}## Wall\n\nMended.\n",
        ),
        (
            "Door",
            HOUSE.replace("sticks", "opens").replace("loose", "fast"),
            HOUSE.replace("loose", "fast"),
        ),
    ],
)
def test_one_section_comes_back_in_its_place(any_repo, notetree, name, now, want):
    any_repo.commit({PATH: HOUSE})
    any_repo.write({PATH: now})
    result = notetree("restore", f"House#{name}")
    assert (any_repo.root / PATH).read_bytes().decode() == want
    assert notetree(*result.err.partition("To undo this: notetree ")[2].split()).code == 0
    assert files_in(any_repo.root) == {PATH: now}


def test_what_was_deleted_long_ago_is_found_by_its_name(any_repo, notetree):
    any_repo.commit({PATH: HOUSE, "Shed.md": "# Shed\n\nA spade.\n"}, "Start")
    cut = any_repo.commit({PATH: HOUSE.replace(DOOR, "")}, "Tidy up")
    gone = any_repo.commit({"Shed.md": None}, "Clear out")
    any_repo.commit({PATH: None, "Home.md": HOUSE.replace(DOOR, "")}, "Rename")
    for name, commit in (("Home#Door", cut), ("House#Door", cut), ("shed", gone)):
        first, start = notetree("log", name, "--json").json["entries"]
        assert (first["commit"], first["removed"], start["subject"]) == (commit, True, "Start")
    assert "Tidy up\n    House > Door: removed\n" in notetree("log", "Home#Door").out
    assert "Clear out\n    Shed.md removed\n" in notetree("log", "Shed").out
    assert notetree("log", "House", "--json").json["path"] == "Home.md"
    assert notetree("show", "Home#Door").out == DOOR
    assert "no note 'Barn'" in notetree("log", "Barn").err
    assert notetree("restore", "Home#Door").code == notetree("restore", "Shed").code == 0
    assert files_in(any_repo.root) == {"Home.md": HOUSE, "Shed.md": "# Shed\n\nA spade.\n"}


def test_show_and_restore_take_a_revision_or_a_time(repo, notetree):
    repo.commit({PATH: HOUSE}, when=(datetime.now(UTC) - timedelta(days=9)).isoformat())
    later = HOUSE.replace("sticks", "opens").replace("## Door", "## Gate")
    repo.commit({PATH: None, "Home.md": later})
    assert notetree("show", "Home#Gate", "--at", "last week").out == DOOR
    assert notetree("show", "[[House]]", "--at", "HEAD~1").out == HOUSE
    assert notetree("show", "home", "--at", "today").out == later
    assert "is already as in" in notetree("restore", "Home#Gate").err
    notetree("restore", "Home#Gate", "--from", "last week")
    assert files_in(repo.root) == {"Home.md": HOUSE}


def test_an_ambiguous_name_gets_the_candidates_and_a_path_wins(repo, notetree):
    repo.commit({"a/House.md": "A", "b/House.md": "B"})
    assert "'a/House.md', 'b/House.md'" in notetree("show", "House").err
    repo.write({"House.md": "Root"})
    assert (notetree("show", "House").out, notetree("show", "b/House").out) == ("Root", "B")


def test_a_checkout_with_other_line_ends_keeps_them(repo, notetree):
    repo.git("config", "core.autocrlf", "true")
    repo.commit({PATH: HOUSE.replace("\n", "\r\n")})
    for name in ("House", "House#Door"):
        repo.write({PATH: HOUSE.replace(DOOR, "").replace("\n", "\r\n")})
        notetree("restore", name)
        assert repo.read(PATH) == HOUSE.replace("\n", "\r\n")


def test_log_shows_text_and_folders(any_repo, notetree):
    any_repo.commit({PATH: HOUSE, "Other.md": "Other."}, "Start")
    any_repo.commit({PATH: HOUSE.replace("sticks", "opens"), "Projects/b.md": "# B"}, "Oil")
    any_repo.commit({"Other.md": "Else."}, "Elsewhere")
    any_repo.write({"Projects/b.md": None, "b.md": "# B"})
    for name in ("House#Door", "House", "Projects"):
        assert "It [-sticks-]{+opens+} in wet weather." in notetree("log", "-p", name).out
    report = notetree("log", "Projects/", "--json", "-n", "2").json
    assert [(one["subject"], one["path"]) for one in report["entries"]] == [
        (None, "b.md"),
        ("Oil", PATH),
        ("Oil", "Projects/b.md"),
    ]
    assert report["truncated"]
    assert "Elsewhere" in notetree("log", ".").out


START = {
    "a.md": "---\ntags: [x]\ndue: May\n---\n" + HOUSE,
    "b.md": "# Shed\n\nA spade and a rake.\n",
    "c.md": "Old notes on the orchard.\n",
    "d.md": "Named anew, with nothing else changed.\n",
    "e.md": "Only\nformat\n",
}
# In the order of the questions. The door and its move to the shed are one change.
WORK = {
    "a.md": START["a.md"]
    .replace("May\n-", "June\n-")
    .replace("crumbles", "holds")
    .replace(DOOR, ""),
    "b.md": START["b.md"] + "\n" + DOOR,
    "c.md": None,
    "d.md": None,
    "d2.md": START["d.md"],
    "e.md": "Only\r\nformat\r\n",
    "f.md": "A new note.\n",
}


@pytest.fixture
def answering(any_repo, notetree, monkeypatch):
    def call(answers, *arguments):
        any_repo.commit(START)
        any_repo.write(WORK)
        before = files_in(any_repo.root)
        monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(answers)))
        return before, notetree("restore", "-p", *arguments), files_in(any_repo.root)

    return call


def test_yes_to_all_undoes_everything_and_keeps_it(answering, any_repo, notetree):
    before, result, after = answering("y" * 20)
    assert after == START
    assert result.out.count("Undo this change") == 7
    assert "The mortar [-crumbles-]{+holds+}." in result.out
    assert notetree("undo").code == 0
    assert files_in(any_repo.root) == before


@pytest.mark.parametrize("answers", ["", "n" * 20, "q", "d" * 20, "?x"])
def test_no_to_all_changes_nothing(answering, answers):
    before, result, after = answering(answers)
    assert (after, result.err) == (before, "Nothing was undone\n")


def test_a_move_is_undone_at_both_ends_and_nothing_else(answering):
    before, _, after = answering("nyq")
    kept = START["a.md"].replace("May\n-", "June\n-").replace("crumbles", "holds")
    assert after == before | {"a.md": kept, "b.md": START["b.md"]}


def test_only_the_named_notes_are_asked_about(answering):
    before, _, after = answering("a", "c")
    assert after == before | {"c.md": START["c.md"]}


def test_a_section_in_a_new_note_and_its_footnote_are_one_change(repo, notetree, monkeypatch):
    repo.commit({PATH: HOUSE})
    notetree("mv", "House#Roof", "Roof")
    moved = files_in(repo.root)
    for answers, want in (("n\ny\ny\n", moved), ("y\nn\nn\n", {PATH: HOUSE})):
        monkeypatch.setattr("sys.stdin", io.StringIO(answers))
        assert notetree("restore", "-p").out.count("Undo this change") == 1
        assert files_in(repo.root) == want


def test_restore_tells_of_a_copy_and_of_links_that_it_breaks(repo, notetree):
    repo.commit({PATH: HOUSE, "a.md": "[[House#Wall]]"})
    notetree("mv", "House#Door", "Porch")
    assert "is still there too: Projects/Porch.md#Door" in notetree("restore", "House#Door").err
    notetree("mv", "House#Wall", "#Walls")
    assert "warning: a.md → House#Walls: " in notetree("restore", "House#Wall").err


def test_sections_that_a_fence_has_swallowed_do_not_go_with_it(repo, notetree):
    repo.commit({PATH: HOUSE})
    repo.write({PATH: (broken := HOUSE.replace("It sticks", "```\nIt sticks") + "New words.\n")})
    assert "close the code fence" in notetree("restore", "House#Door").err
    assert repo.read(PATH) == broken


@pytest.mark.parametrize(("name", "is_committed"), [("README", False), ("README.md", True)])
def test_a_deleted_path_wins_over_its_namesake(repo, notetree, name, is_committed):
    repo.commit({"README.md": "The top one.", "docs/README.md": "Of the manual."})
    (repo.commit if is_committed else repo.write)({"README.md": None})
    repo.write({"docs/README.md": "New work."})
    assert notetree("log", name, "--json").json["path"] == "README.md"
    notetree("restore", name)
    assert files_in(repo.root) == {"README.md": "The top one.", "docs/README.md": "New work."}


def test_a_footnote_is_told_apart_only_if_its_label_went_to_another(repo, notetree):
    repo.commit({PATH: HOUSE})
    repo.write({PATH: HOUSE.replace("in May", "in June")})
    assert "is already as in" in notetree("restore", "House#Roof").err
    repo.write({PATH: f"# House\n\n{DOOR}{WALL}It leans.[^1]\n\n[^1]: Measured.\n"})
    notetree("restore", "House#Roof")
    assert "porch.[^1-2]" in repo.read(PATH)
    assert "[^1-2]: Seen in May." in repo.read(PATH)


def test_a_symlink_is_passed_over(repo, notetree, monkeypatch):
    (repo.root / "link.md").symlink_to("a.md")
    repo.commit({"a.md": "One."})
    repo.write({"a.md": "Two.", "link.md": None})
    monkeypatch.setattr("sys.stdin", io.StringIO("a\n"))
    assert "passed over link.md: it is a symlink" in notetree("restore", "-p").err
    assert files_in(repo.root) == {"a.md": "One."}


def test_the_rest_of_a_file_is_undone_at_one_answer(answering):
    before, result, after = answering("aq")
    assert after == before | {name: START[name] for name in ("a.md", "b.md")}
    assert result.out.count("Undo this change") == 2


def answer(monkeypatch, notetree, answers):
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(answers)))
    return notetree("restore", "-p")


@pytest.mark.parametrize("home", ["a.md", "b.md"])
@pytest.mark.parametrize("answers", ["yn", "ny"])
def test_the_two_ends_of_a_moved_paragraph_are_one_question(
    repo, notetree, monkeypatch, home, answers
):
    moved, other = "The hives stand behind the barn.\n", "# Shed\n\nA spade.\n"
    start = {"a.md": f"# Farm\n\nFour hens.\n\n{moved}\n# Yard\n\nMud.\n", "b.md": other}
    work = start | {"a.md": start["a.md"].replace(f"{moved}\n", "")}
    work[home] += f"\n{moved}"
    repo.commit(start)
    repo.write(work)
    assert answer(monkeypatch, notetree, answers).out.count("Undo this change") == 1
    assert files_in(repo.root) == (start if answers == "yn" else work)


def test_a_section_is_split_into_its_blocks(repo, notetree, monkeypatch):
    repo.commit({"a.md": "# Shop\n\n- [ ] Oat milk\n- [ ] Rye bread\n\n# End\n\nBye.\n"})
    repo.write({"a.md": "# Shop\n\n- [x] Oat milk\n- [ ] Caviar\n\n# End\n\nBye now.\n"})
    shown = answer(monkeypatch, notetree, "snyn" + "sn").out
    assert re.findall(r"\[y,n,(s,)?a", shown) == ["s,", "", "", "", "", ""]
    assert repo.read("a.md") == (
        "# Shop\n\n- [x] Oat milk\n- [ ] Rye bread\n- [ ] Caviar\n\n# End\n\nBye now.\n"
    )


def test_a_new_note_is_split_into_its_sections_and_then_blocks(repo, notetree, monkeypatch):
    repo.commit({"a.md": "One.\n"})
    repo.write({"b.md": "# Keep\n\n- oak\n- elm\n\n# Drop\n\nAsh.\n"})
    answer(monkeypatch, notetree, "s" + "syn" + "y")
    assert repo.read("b.md") == "# Keep\n\n- elm\n"


def test_undoing_one_block_keeps_the_format_that_the_note_has_now(repo, notetree, monkeypatch):
    repo.commit({"a.md": "---\na: 1\n---\n* *oak*\n* elm\n"})
    repo.write(
        {
            "a.md": (
                now := "---\r\na: 1 # one\r\n---\r\n- _oak_\r\n- elm\r\n\r\nAsh.\r\n\r\nFir.\r\n"
            )
        }
    )
    answer(monkeypatch, notetree, "nsyn")
    assert repo.read("a.md") == now.replace("Ash.\r\n\r\n", "")


@pytest.mark.parametrize("last", ["y", "n"])
def test_a_change_that_cannot_go_back_alone_is_asked_again_with_more(
    repo, notetree, monkeypatch, last
):
    start = "## Oak\n\nOne.\n\n## Elm\n\nTwo.\n\n## Ash\n\nThree.\n"
    work = start.replace("## Elm", "### Elm").replace("## Ash", "### Ash")
    repo.commit({"a.md": start, "b.md": "Old words.\n"})
    repo.write({"a.md": work, "b.md": "New words.\n"})
    result = answer(monkeypatch, notetree, f"yny{last}")
    assert "can only be undone with more" in result.out
    assert ("passed over a.md" in result.err) == (last == "n")
    assert files_in(repo.root) == {"a.md": start if last == "y" else work, "b.md": "Old words.\n"}


@pytest.mark.parametrize("old", ["Old", "Old#Part"])
@pytest.mark.parametrize("answers", ["nyyy", "ynnn", "dyyy"])
def test_a_rename_and_its_repaired_links_are_asked_about_once(
    repo, notetree, monkeypatch, old, answers
):
    start = {
        "Index.md": f"- [[Cats]]\n- [[{old}]]\n",
        "Old.md": "# Top\n\n## Part\n\nSome words on it.\n",
    }
    repo.commit(start)
    notetree("mv", old, "New")
    moved = files_in(repo.root)
    assert answer(monkeypatch, notetree, answers).out.count("Undo this change") == 1
    assert files_in(repo.root) == (start if answers[0] == "y" else moved)


def test_a_new_note_stays_if_a_link_to_it_is_kept(repo, notetree, monkeypatch):
    repo.commit({"a.md": "Top.\n"})
    repo.write({"a.md": "Top.\n\nSee [[b]].\n", "b.md": "Bees.\n"})
    assert (
        "passed over b.md: it is tied to a change that you kept"
        in answer(monkeypatch, notetree, "nyy").err
    )
    assert repo.read("b.md") == "Bees.\n"


@pytest.mark.parametrize(
    ("linking", "answers", "wanted"),
    [
        ("z.md", "ny", {"z.md": "Feed twice a day.\n"}),
        ("a.md", "nny", {"m.md": "# Goats\n\nHay.\n"}),
    ],
)
def test_keeping_one_end_of_a_link_leaves_the_rest_to_be_asked(
    repo, notetree, monkeypatch, linking, answers, wanted
):
    repo.commit({linking: "Feed twice a day.\n"})
    repo.write(
        {
            linking: "Feed twice a week, see [[m]].\n",
            "m.md": "# Goats\n\nHay.\n\n# Ads\n\nBuy now.\n",
        }
    )
    work = files_in(repo.root)
    answer(monkeypatch, notetree, answers)
    assert files_in(repo.root) == work | wanted

"""`log -S` and `log --since`."""

import unicodedata
from datetime import datetime, timedelta

import pytest

from support import canvas, card

TEXT = "sieve out the stones"
SOIL = f"## Soil\n\nMix two parts of compost with one part of sand.\n\nThen {TEXT}.\n\n"
BARE = SOIL.replace(f"Then {TEXT}.\n\n", "")
WATER = "## Water\n\nWater the beds early in the morning, before the sun reaches them.\n\n"
BREAD = "# Recipes\n\nBread needs flour, salt and a lot of time.\n\n"


def story(result):
    assert result.code == 0, result.err
    return [
        (entry["subject"], match["kind"], entry["path"], *match["heading_path"])
        for entry in result.json["entries"]
        for match in entry["matches"]
    ]


def subjects(result):
    assert result.code == 0, result.err
    return [entry["subject"] for entry in result.json["entries"]]


@pytest.fixture
def travelled(any_repo):
    earth = SOIL.replace("Soil", "Earth")
    steps = {
        "plant": {"Garden.md": SOIL + WATER, "Recipes.md": BREAD},
        "wrap": {"Garden.md": (SOIL + WATER).replace("out the", "out\nthe").replace("\n", "\r\n")},
        "rename section": {"Garden.md": WATER + earth},
        "rename note": {"Garden.md": None, "home/Yard.md": WATER.replace("early", "late") + earth},
        "move": {
            "home/Yard.md": WATER + BARE.replace("Soil", "Earth"),
            "Recipes.md": f"{BREAD}Then {TEXT}.\n",
        },
        "drop": {"Recipes.md": BREAD},
    }
    for day, (name, files) in enumerate(steps.items(), 1):
        any_repo.commit(files, name, when=datetime(2021, 4, day, 12).astimezone().isoformat())
    return any_repo


DROP = [("drop", "removed", "Recipes.md", "Recipes")]
MOVE = [("move", "removed", "home/Yard.md", "Earth"), ("move", "added", "Recipes.md", "Recipes")]
PLANT = [("plant", "added", "Garden.md", "Soil")]


def test_a_sentence_is_followed_and_renames_are_no_change(travelled, notetree):
    for arguments, want in (
        ((), DROP + MOVE + PLANT),
        (("Yard",), MOVE + PLANT),
        (("Yard#Earth",), MOVE + PLANT),
        (("Yard#Water",), []),
        (("Recipes",), DROP + MOVE),
        (("home/",), MOVE),
        (("--since", "2021-04-05"), DROP + MOVE),
        (("Yard", "--since", "HEAD~3"), MOVE),
        (("--at", "HEAD~1", "-n", "1"), MOVE),
    ):
        assert story(notetree("log", "-S", TEXT, "--json", *arguments)) == want, arguments


def test_the_terminal_says_where_and_json_holds_no_text(travelled, notetree):
    lines = "move\n    went from home/Yard.md: Earth\n    came to Recipes.md: Recipes\n"
    assert lines in notetree("log", "-S", TEXT).out
    patch = notetree("log", "-S", TEXT, "-p").out
    assert (f"- Then {TEXT}." in patch, "morning" in patch) == (True, False)
    assert "stones" not in notetree("log", "-S", TEXT, "--json").out
    assert notetree("log", "-S", "nowhere")[:2] == (0, "")


def test_what_is_deleted_or_not_committed_is_searched(any_repo, notetree):
    any_repo.commit({"Garden.md": SOIL + WATER, "Recipes.md": BREAD}, "plant")
    any_repo.commit({"Garden.md": WATER}, "cut")
    any_repo.write({"Recipes.md": f"---\ntip: {TEXT}, {TEXT}\n---\n{BREAD}"})
    cut = [("cut", "removed", "Garden.md", "Soil"), *PLANT]
    assert story(notetree("log", "-S", TEXT, "Garden#Soil", "--json")) == cut
    first = "not committed\n    came to Recipes.md: frontmatter (2 times)\n"
    assert notetree("log", "-S", TEXT).out.startswith(first)
    any_repo.commit({"Garden.md": None}, "clear")
    assert story(notetree("log", "-S", TEXT, "Garden", "--json")) == cut


@pytest.mark.parametrize(
    ("text", "note", "is_found"),
    [
        ("one two", "> - one\r\n>   two\r\n", True),
        ("one\n> two\n", "one  two\n", True),
        ("one two", "one > two\n", False),
        ("one two", "onetwo\n", False),
        ("> one", "> one\n", True),
        (">= 5", "= 5\n", False),
        ("One", "one\n", False),
        ("café", unicodedata.normalize("NFD", "café\n"), True),
        (unicodedata.normalize("NFD", "café"), "café\n", True),
        ("春天来了", "春天\n来了\n", True),
        ("春天\n来了", "春天来了\n", True),
        ("one two", "\ufeffone two\n".encode("utf-16-le"), True),
        ("a.c", "abc\n", False),
        ("(a+[b\\", "(a+[b\\\n", True),
        ("--help", "Run it with --help.\n", True),
        ("- [ ] Post", "- [ ] Post it\n", True),
    ],
)
def test_the_text_is_text_however_it_is_wrapped(muse_repo, notetree, text, note, is_found):
    muse_repo.commit({"a.md": note}, "write")
    assert subjects(notetree("log", "--json", "-S", text)) == ["write"] * is_found


def test_a_canvas_is_searched_by_what_its_cards_say(any_repo, notetree):
    any_repo.commit({"a.canvas": canvas(card("c1", 'Say "when"\nto stop')), "b.txt": "when"}, "a")
    found = story(notetree("log", "-S", '"when" to', "--json"))
    assert [one[:3] for one in found] == [("a", "added", "a.canvas")]
    assert "b.txt is an attachment" in notetree("log", "-S", "when", "b.txt").err


@pytest.mark.parametrize("target", [(), ("Garden",), ("Garden#Soil",)])
@pytest.mark.parametrize("keeps", [True, False])
def test_a_merge_is_listed_only_if_it_drops_the_text(any_repo, notetree, keeps, target):
    start = any_repo.commit({"Old.md": BARE + WATER}, "start")
    any_repo.branch_off("side", start)
    side = any_repo.commit({"Old.md": SOIL + WATER}, "add")
    any_repo.branch_off("main", start)
    any_repo.commit({"Old.md": None, "Garden.md": BARE + WATER}, "rename")
    any_repo.commit_merge(side, {"Garden.md": (SOIL if keeps else BARE) + WATER})
    found = story(notetree("log", "-S", TEXT, "--json", *target))
    assert [one[:2] for one in found] == [("Merge", "removed")] * (not keeps) + [("add", "added")]


def test_a_version_that_cannot_be_read_is_named(any_repo, notetree):
    any_repo.commit({"a.md": SOIL})
    any_repo.commit({"a.md": f"{SOIL}é".encode("latin-1")})
    result = notetree("log", "-S", TEXT)
    assert "not valid UTF-8" in result.out
    assert "could not read every version of 'a.md'" in result.err


def test_since_takes_a_day_from_its_start_a_moment_or_a_revision(travelled, notetree):
    travelled.write({"Recipes.md": f"{BREAD}More.\n"})
    for since, want in (
        ("2021-04-05", [None, "drop", "move"]),
        ("2021-04-05T12:01", [None, "drop"]),
        ("HEAD~1", [None, "drop"]),
        ("3 days ago", [None]),
        ("1999-01-01", [None, "drop", "move", "plant"]),
    ):
        assert subjects(notetree("log", "Recipes", "--since", since, "--json")) == want
    assert subjects(notetree("log", "--since", "2021-04-06", "--json")) == [None, "drop"]
    assert not notetree("log", "--since", "HEAD~1", "-n", "2", "--json").json["truncated"]


def test_since_sees_past_a_commit_with_a_wrong_clock(any_repo, notetree):
    now = datetime.now().astimezone()
    for name, days in (("old", 30), ("recent", 1), ("wrong", 900), ("last", 0)):
        any_repo.commit({"a.md": name}, name, when=(now - timedelta(days=days)).isoformat())
    assert subjects(notetree("log", "a", "--since", "last week", "--json")) == ["last", "recent"]


@pytest.mark.parametrize(
    ("option", "value", "cause"), [("-S", " \n", "is empty"), ("--since", "soon", "no time")]
)
def test_a_bad_value_is_refused(repo, notetree, option, value, cause):
    repo.commit({"a.md": "A\n"})
    result = notetree("log", option, value)
    assert (result.code, cause in result.err) == (2, True)

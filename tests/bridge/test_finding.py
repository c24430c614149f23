"""Lists, search, links and context, and the index behind them."""

import os
import random
import shutil

import pytest

from notetree_bridge.search import index, queries, watcher
from support import write

FARM = """---
title: Home Farm
date: 2031-04-01
tags: [Animals/Bees]
project: Green Acre
entity: ["[[Ann Lee]]"]
categories: Places
topics: [soil]
terms: [mulch]
---
# Farm

## Bees

Two hives are swarming.

![Smoker](img/old%20smoker.png "In the shed")
*Bought in Ely*

### Honey

Nine jars, says [[Diary#Monday|the diary]]. ^jars

## 茶园

我们在春天采摘绿茶。東京でカタカナを習う。
"""
VAULT = {
    "farm/Farm.md": FARM,
    "farm/img/old smoker.png": "x",
    "Diary.md": "---\ndate: 2031-05-01\n---\n"
    "# Diary\n\n## Monday\n\nBees at the café: [[Farm#Honey]].\n"
    "\n## Monday\n\n[[Farm]] and `[[Farm#Hens]]` #weekly\n",
    "projects/green-acre/Plan.md": "---\ndate: 2031-06-01\n---\nA plan.\n",
}


@pytest.fixture
def api(serve, here):
    write(here, VAULT)
    return serve()


def last_heading(item):
    return item.get("heading", "").rpartition("#")[2]


def found(api, query, **more):
    reply = api.post("/search", json={"query": query, **more}).raise_for_status().json()
    return [f"{hit['path'].rpartition('/')[2]}#{last_heading(hit)}" for hit in reply["results"]]


def listed(api, **query):
    reply = api.get("/notes", params=query).raise_for_status().json()
    return [note["path"].rpartition("/")[2] for note in reply["notes"]]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("bees", ["Farm.md#Farm", "Farm.md#Bees", "Diary.md#Monday[1]"]),
        ("SWARM", ["Farm.md#Bees"]),
        ("cafe", ["Diary.md#Monday[1]"]),
        ("mulch", ["Farm.md#Farm"]),
        ("old smoker", ["Farm.md#Bees"]),
        ("in the shed", ["Farm.md#Bees"]),
        ("the diary", ["Farm.md#Honey"]),
        *((word, ["Farm.md#茶园"]) for word in ("绿茶", "茶", "春天采摘", "東京", "ｶﾀｶﾅ")),
        *((word, []) for word in ("茶绿", "jars nine", "*", '"', "hives OR", "text:hives", "\0")),
    ],
)
def test_a_hit_names_its_section(api, query, wanted):
    assert sorted(found(api, query, match="phrase")) == sorted(wanted)


def test_headings_rank_first_and_terms_may_lie_in_the_headings_above(api):
    assert found(api, "bees")[0] == "Farm.md#Bees"
    assert found(api, "bees jars nine", match="all_terms") == ["Farm.md#Honey"]
    assert found(api, "bees", tag="weekly") == ["Diary.md#Monday[1]"]
    (hit,) = api.post("/search", json={"query": "café"}).json()["results"]
    assert hit["snippet"] == "Bees at the café: [[Farm#Honey]]."
    read = api.get("/text", params={"path": hit["path"], "heading": hit["heading"]}).json()
    assert (read["section_id"], hit["snippet"] in read["text"]) == (hit["section_id"], True)


def test_notes_are_listed_by_facet_folder_and_day(api):
    assert listed(api) == ["Plan.md", "Diary.md", "Farm.md"]
    assert listed(api, project="green-acre", order="date-asc") == ["Farm.md", "Plan.md"]
    assert listed(api, since="2031-04-02", until="2031-05-01") == ["Diary.md"]
    for facet in (
        *({"tag": tag} for tag in ("#animals", "animals/bees")),
        *({"entity": "ann lee"}, {"category": "places"}, {"topic": "Soil"}, {"term": "mulch"}),
        {"folder": "farm/"},
    ):
        assert listed(api, **facet) == ["Farm.md"]
    assert listed(api, folder="far") == listed(api, tag="bees") == []
    assert api.get("/vault/folders?below=farm").json()["folders"] == ["farm/img"]
    assert api.get("/notes/facets").json()["projects"] == ["green-acre"]


@pytest.mark.parametrize("order", ["date", "date-asc", "changed", "path"])
def test_a_cursor_is_not_shifted_and_a_page_says_what_it_left_out(api, here, order):
    write(here, {"Broken.md": b"\xff\0\xfa"})
    everything, first = listed(api, order=order), api.get(f"/notes?limit=1&order={order}").json()
    assert (first["total"], first["omitted"]) == (3, {"later": 2, "unreadable": 1})
    write(here, {first["notes"][0]["path"]: None})
    assert listed(api, order=order, cursor=first["next_cursor"]) == everything[1:]
    assert api.get("/notes?cursor=nonsense").status_code == 400


def test_the_best_and_the_newest_hit_are_found_among_more_than_are_given(api, here, monkeypatch):
    monkeypatch.setattr(queries, "MOST_HITS", 5)
    write(here, {f"{n}.md": "A walnut, and other nuts.\n" for n in range(9)})
    write(here, {"x.md": "Walnut, walnut.\n", "z.md": "# Walnut\n"})
    write(here, {"y.md": "---\ndate: 2040-01-01\n---\nA walnut, and many other nuts besides.\n"})
    reply = api.post("/search", json={"query": "walnut", "limit": 2}).json()
    assert (reply["total"], reply["total_is_exact"], reply["omitted"]) == (5, False, {"later": 3})
    assert ([hit["path"] for hit in reply["results"]], "notice" in reply) == (
        ["z.md", "x.md"],
        False,
    )
    assert len(found(api, "walnut", cursor=reply["next_cursor"])) == 3
    assert found(api, "walnut", order="date")[0] == "y.md#"
    monkeypatch.setattr(queries, "MOST_RANKED", 10)
    reply = api.post("/search", json={"query": "walnut"}).json()
    assert (reply["results"][0]["path"], "too common" in reply["notice"]) == ("z.md", True)


def test_a_query_that_finds_nothing_is_loosened_and_says_so(api):
    def ask(query, **more):
        reply = api.post("/search", json={"query": query, **more}).json()
        return (
            reply["match"],
            "notice" in reply,
            [last_heading(one) for one in reply["results"][:1]],
        )

    question = "How many jars of honey did we get?"
    assert ask(question) == ask(question, match="all_terms") == ("any_term", True, ["Honey"])
    assert ask(question, match="any_term") == ("any_term", False, ["Honey"])
    assert ask(question + " x" * 40) == ("any_term", True, ["Honey"])
    assert ask("什么时候采摘绿茶") == ("any_term", True, ["茶园"])
    assert ask("jars nine") == ("all_terms", True, ["Honey"])
    assert ask("jars nine", match="all_terms") == ("all_terms", False, ["Honey"])
    assert ask("nine jars") == ("phrase", False, ["Honey"])
    nothing = ("phrase", False, [])
    assert ask(question, match="phrase") == ask('"jars nine"') == ask("the yak") == nothing
    assert ask(question, tag="weekly", folder="farm") == nothing


def test_a_section_that_has_the_words_of_a_question_by_chance_is_not_its_answer(api, here):
    chatter = "How do I know? My aunt will prune her hedge, and eat plums. " + "So it goes. " * 30
    write(here, {"Chatter.md": chatter, "Pruning plums.md": "Prune plums in summer.\n"})
    assert found(api, "how do I prune my plums", match="all_terms")[0] == "Pruning plums.md#"
    assert found(api, "my plums prune", match="all_terms") == ["Chatter.md#"]


def test_the_signs_of_a_name_count_in_words_and_in_tags(api, here):
    names = ["C", "C++", "C#", "F#", "F", ".NET", "Notepad++"]
    for number, name in enumerate(names):
        write(
            here, {f"{number}.md": f"---\ntopic: '{name}'\n---\n", f"t{number}.md": f"In {name}."}
        )
    write(here, {"net.md": "A net, a notepad.\n", "inline.md": "#c++ #f#\n"})
    for number, name in enumerate(names):
        assert listed(api, topic=name.lower()) == [f"{number}.md"]
        hits = {*found(api, name.lower())} - {"inline.md#"}
        assert hits == {f"{number}.md#", f"t{number}.md#"}
        assert found(api, f"in {name}", match="phrase") == [f"t{number}.md#"]
    assert [listed(api, tag=tag) for tag in ("#C++", "F#", "c")] == [["inline.md"]] * 2 + [[]]
    assert {*api.get("/notes/facets").json()["topics"]} > {name.lower() for name in names}
    write(here, {"tagged.md": "---\ntags: [C, C++, 'C#']\n---\n"})
    assert api.get("/notes?tag=c").json()["notes"][0]["tags"] == ["c", "c++", "c#"]
    write(here, {"more.md": "Press Ctrl+K in Disney+ on ASP.NET, see [[B#Top]] and C++17.\n"})
    for word in ("ctrl", "k", "disney", "Disney+", "asp net", ".net", "b", "c++", "C++17"):
        assert "more.md#" in found(api, word, match="phrase"), word


def test_signs_count_inside_a_phrase_too(api, here):
    write(
        here, {"with.md": "On .NET core, Notepad++ daily.\n", "bare.md": "A net core notepad daily"}
    )
    for phrase in (".NET core", "Notepad++ daily"):
        assert found(api, phrase, match="phrase") == ["with.md#"]


@pytest.mark.parametrize(
    "pair", [("दिल", "दाल"), ("किताब", "कुतुब"), ("பால்", "புலி"), ("ข้าว", "ขาว"), ("❤️ tea", "☀️ tea")]
)
def test_words_that_differ_only_in_their_vowel_signs_are_told_apart(api, here, pair):
    write(here, {f"w{number}.md": f"{word}\n" for number, word in enumerate(pair)})
    hits = [found(api, word.replace("\ufe0f", ""), match="phrase") for word in pair]
    assert hits == [["w0.md#"], ["w1.md#"]]


def test_a_question_of_many_words_is_searched_for_any_of_them(api, here):
    write(here, {"yak.md": "A yak.\n"})
    query = " ".join(["yak", *(f"word{number}" for number in range(40))])
    reply = api.post("/search", json={"query": query, "match": "all_terms"}).json()
    assert (reply["match"], [one["path"] for one in reply["results"]]) == ("any_term", ["yak.md"])


def test_a_listed_tag_finds_its_note(api, here):
    write(here, {"tree.md": "---\ntags: [0🌲]\n---\n"})
    assert api.get("/notes", params={"tag": "0🌲"}).json()["notes"][0]["tags"] == ["0🌲"]


def test_backlinks_labels_and_targets(api):
    def backlinks(**query):
        reply = api.get("/backlinks", params={"path": "farm/Farm.md", **query}).json()
        return [(last_heading(one), one["target"]) for one in reply["backlinks"]]

    assert backlinks() == [("Monday[1]", "Farm#Honey"), ("Monday[2]", "Farm")]
    assert (backlinks(heading="Bees"), backlinks(heading="茶园")) == (backlinks()[:1], [])
    labels = api.get("/label-text?path=farm/Farm.md").json()["labels"]
    assert [(last_heading(one), one["kind"], one["text"], one["origin"]) for one in labels] == [
        ("Bees", "alt_text", "Smoker", "authored"),
        ("Bees", "title", "In the shed", "authored"),
        ("Bees", "caption", "Bought in Ely", "inferred"),
        ("Bees", "attachment_name", "old smoker.png", "inferred"),
        ("Honey", "link_label", "the diary", "authored"),
    ]
    for link, wanted in {
        "farm#honey": (True, "farm/Farm.md", "Honey"),
        "[[Farm#^jars|x]]": (True, "farm/Farm.md", "Honey"),
        "[x](../Diary.md)": (True, "Diary.md", ""),
        "Farm#Wasps": (False, "farm/Farm.md", ""),
        "Nowhere": (False, None, ""),
    }.items():
        reply = api.get("/resolve-link", params={"link": link, "path": "farm/Farm.md"}).json()
        assert (reply["found"], reply["path"], last_heading(reply)) == wanted


@pytest.mark.parametrize("budget", [2000, 2500, 9000])
def test_a_projects_context_is_newest_first_and_within_its_budget(api, here, budget):
    notes = {f"projects/p/{n}.md": '茶 "tea"\n' * 60 * n for n in range(1, 6)}
    write(here, notes)
    for age, path in enumerate(notes):
        os.utime(here / path, (0, 2e9 - age))
    seen, cursor = [], ""
    while cursor is not None:
        reply = api.get("/context", params={"project": "p", "budget": budget, "cursor": cursor})
        assert len(reply.content) <= budget
        seen, cursor = seen + reply.json()["notes"], reply.json()["next_cursor"]
        assert reply.json()["omitted"].get("later", 0) == len(notes) - len(seen)
    assert [one["path"] for one in seen] == [*notes]
    for one in seen:
        assert notes[one["path"]].startswith(one["text"])
        assert one["truncated"] == (one["text"] != notes[one["path"]])


def test_what_is_committed_has_a_citation_and_can_be_read_as_it_was(any_repo, serve):
    first = any_repo.commit(VAULT)
    any_repo.commit({"farm/Farm.md": None, "Farm.md": FARM.replace("Nine", "Ten")})
    any_repo.write({"Farm.md": FARM.replace("Nine", "Ten").replace("春天", "秋天")})
    api = serve()
    kept, edited = (api.post("/search", json={"query": q}).json() for q in ("ten", "秋天"))
    assert edited["results"][0]["citation"] is None
    now = api.post("/resolve-citation", json=kept["results"][0]["citation"]).json()
    assert now["status"] == "current"
    old = api.get("/text", params={"path": "Farm.md", "heading": "Honey", "at": first}).json()
    assert (old["path"], "Nine jars" in old["text"]) == ("farm/Farm.md", True)
    now = api.post("/resolve-citation", json=old["citation"]).json()
    assert (now["status"], now["changed"]) == ("moved", True)
    assert len(api.get("/history?path=Farm.md&heading=Honey").json()["entries"]) == 2


def test_history_tells_nothing_of_a_hidden_note_even_once_its_name_is_taken(any_repo, serve):
    private = "# Health\n\n## Diagnosis\n\nWords for nobody.\n"
    old = any_repo.commit({"Health.md": private, "a.md": "A\n"})
    any_repo.commit({"Health.md": None, "templates/Health.md": private})
    api = serve()
    cited = api.get("/text?path=a.md").json()["citation"] | {"revision": old}
    for name in ("Health.md#Diagnosis", "Health#z", "Never.md"):
        assert (
            api.post("/resolve-citation", json=cited | {"id": name}).json()["status"] == "removed"
        )
    for take_its_name in (any_repo.write, any_repo.commit):
        take_its_name({"Health.md": "# Health\n\nA stub.\n"})
        for route in ("/text", "/history"):
            assert api.get(route, params={"path": "Health.md", "at": old}).status_code == 404


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("Ελληνικά", "ελληνικα"),
        ("ёлка", "елка"),
        ("Łódź, Øresund", "lodz oresund"),
        ("كِتَاب", "كتاب"),
        ("שָׁלוֹם", "שלום"),
        ("한국어를", "한국"),
        ("🐝Hives", "🐝"),
    ],
)
def test_a_word_is_found_as_people_type_it(api, here, text, query):
    write(here, {"a.md": text, "b.md": "🍯"})
    assert found(api, query) == ["a.md#"]


def test_a_day_is_a_day_a_month_or_a_year(api):
    assert listed(api, since="2031-05", until="2031-05") == ["Diary.md"]
    assert {api.get(f"/notes?since={day}").status_code for day in ("today", "2031-13-45")} == {400}


def test_without_history_there_are_no_citations(api):
    assert api.get("/text?path=Diary.md").json()["citation"] is None
    assert api.get("/history?path=Diary.md").status_code == 404


@pytest.mark.parametrize("is_watched", [True, False])
def test_the_index_follows_whatever_happens_on_disk(serve, here, monkeypatch, is_watched):
    if not is_watched:
        monkeypatch.setenv("WATCHFILES_FORCE_POLLING", "1")
    api, chance = serve(), random.Random(1)
    for step in range(60):
        note = here / chance.choice("abc") / chance.choice(("", "x", "x/y")) / f"{step % 4}.md"
        folder, other = (here / name for name in chance.sample("abc", 2))
        if (what := chance.random()) < 0.7:
            write(note.parent, {note.name: chance.choice(("walnut", "almond"))})
        elif folder.exists():
            shutil.rmtree(other, ignore_errors=True)
            folder.rename(other if what < 0.9 else here / f".trash{step}")
        notes = (path for name in "abc" for path in (here / name).rglob("*.md"))
        wanted = {
            path.relative_to(here).as_posix() for path in notes if path.read_text() == "walnut"
        }
        hits = api.post("/search", json={"query": "walnut", "limit": 100}).json()["results"]
        assert {hit["path"] for hit in hits} == wanted


def test_under_wsl_each_edit_is_found_even_if_its_time_and_size_are_the_same(
    serve, here, monkeypatch
):
    monkeypatch.setattr(watcher.platform, "release", lambda: "6.6.87.2-microsoft-standard-WSL2")
    monkeypatch.setattr(watcher, "watch", lambda *_, **__: (pytest.fail("watched") for _ in "x"))
    listing = index.VaultIndex._listing

    def with_a_stopped_clock(self, path):
        files = listing(self, path).items()
        return {p: one._replace(signature="1 6 0 0", modified=4e9) for p, one in files}

    monkeypatch.setattr(index.VaultIndex, "_listing", with_a_stopped_clock)
    api = serve()
    for number in range(10, 25):
        write(here, {"a.md": f"word{number}"})
        assert found(api, f"word{number}") == ["a.md#"]


def test_a_change_that_nobody_reported_is_never_served(api, here, monkeypatch):
    assert found(api, "hives")
    monkeypatch.setattr(watcher.Watcher, "until_now", lambda _self: set())
    monkeypatch.setattr(watcher.Watcher, "reported", lambda _self: set())
    write(here, {"farm/Farm.md": FARM.replace("hives", "boxes")})
    assert found(api, "hives") == []


def test_until_it_is_built_search_says_so_and_approvals_go_on(serve, here, monkeypatch):
    write(here, VAULT)
    monkeypatch.setattr(index, "_MOST_AWAITED", 0)
    monkeypatch.setattr(index.VaultIndex, "_read_some", lambda _self: False)
    api = serve()
    move = {"op": "move", "from": "farm/Farm.md#Honey", "to": "#Jars"}
    assert api.approve(api.propose(operations=[move])).status_code == 200
    assert "[[Farm#Jars]]" in (here / "Diary.md").read_text()
    reply = api.post("/search", json={"query": "bees"})
    assert (reply.status_code, reply.json()["code"]) == (503, "INDEX_BUILDING")

"""Each template is rendered in each of its states, and Jinja refuses a value that is undefined.

A state that no page below reaches leaves some of its template's own words unseen, which fails.
"""

import re
from importlib.resources import files

import pytest
from jinja2 import Environment, UndefinedError, nodes
from markupsafe import escape

from notetree_bridge.pages.render import render
from servers import batch_form, bearer, eventually, form_of, session
from support import write

# These make up the page of one proposal, which has a test of its own.
OF_A_PROPOSAL = {"proposal.html", "changes.html", "conflicts.html"}
NOTE = "# Trip\n\n## Route\n\nDrive north.\n\n## Food\n\nBring apples.\n"


def own_words(source):
    """Yield the texts that a template can write: its markup, and the strings that it picks from."""
    tree = Environment(trim_blocks=True, lstrip_blocks=True).parse(source)
    yield from (node.data.strip() for node in tree.find_all(nodes.TemplateData))
    for choice in tree.find_all(nodes.CondExpr):
        sides = (choice.expr1, choice.expr2)
        yield from (
            escape(side.value)
            for side in sides
            if isinstance(side, nodes.Const) and isinstance(side.value, str)
        )


def unseen_words(pages, is_wanted):
    shown = "".join(pages)
    return [
        (file.name, words)
        for file in files("notetree_bridge.pages").iterdir()
        if file.name.endswith(".html") and is_wanted(file.name)
        for words in own_words(file.read_text("utf-8"))
        if words not in shown
    ]


class Reader:
    """Opens pages as an admin, and keeps them."""

    def __init__(self, api, pages):
        self.api, self._pages, self._cookie = api, pages, session(api)

    def open(self, address, status=200, cookie=None):
        reply = self.api.get(f"{self.api.origin}/review{address}", headers=cookie or self._cookie)
        assert reply.status_code == status, address
        self._pages.append(reply.text)

    def send(self, proposal, extent, more=lambda _page: {}):
        """Press a button on a proposal's page. `more` reads further values from that page."""
        self.open(address := f"/proposals/{proposal}")
        url, shown = f"{self.api.origin}/review{address}", self._pages[-1]
        form = form_of(self.api, url, self._cookie) | {"extent": extent} | more(shown)
        self._pages.append(self.api.post(f"{url}/approve", headers=self._cookie, data=form).text)

    def decide(self, verb, proposals):
        self.open(f"/{verb}?" + "&".join(f"tick-{one}=on" for one in proposals))
        form = batch_form(self.api, self._cookie, verb, proposals)
        sent = self.api.post(f"{self.api.origin}/review/{verb}", headers=self._cookie, data=form)
        self.open(sent.headers["location"].removeprefix("/review"))


def visit_empty_site(reader):
    for address in ("", "?vault=work", "?status=approved", "?q=none&agent=nobody", "/settings"):
        reader.open(address)
    reader.open("/sign-in?lost=true")
    reader.open("/approve", 400)
    reader.open("/nowhere", 404)
    reader.open("", 403, session(reader.api, bearer(sub="shut-out")))


def visit_queue_and_batches(reader, here):
    api, east = reader.api, NOTE.replace("north", "east")
    clashing = api.propose(path="a.md", body=east, intent="Why", labels=["trip"])
    api.propose(path="a.md", body=east, base_state_id="kn1_0")
    write(here, {"a.md": NOTE.replace("north", "west")})
    new = [{"op": "write", "path": f"{number}.md", "body": "New."} for number in range(6)]
    large = api.propose(operations=[{"op": "delete", "path": "c.md"}, *new], intent="Why")
    linking = api.propose(path="b.md", body="[[c]] [[nowhere]]", intent="Why")
    rest = [api.propose(body="New.") for _ in range(50)]
    for address in ("", "?cursor=50", "?vault=work", f"?q={large}&tick-{large}=on", "?label=trip"):
        reader.open(address)
    reader.open("", cookie=session(api, bearer("viewer")))
    reader.decide("approve", [clashing, large, linking])
    reader.decide("approve", [clashing])
    reader.decide("discard", rest[:2])
    api.post(f"/proposals/{rest[2]}/discard", json={"reason": "Outdated"})
    api.approve(
        api.propose(body="New.", frontmatter={"k": 1}, external_ref="muse:own"), fields=["k"]
    )
    (conflict,) = api.get(f"/proposals/{clashing}/diff").json()["conflicts"]
    api.approve(clashing, resolutions={conflict["id"]: {"take": "proposed"}}).raise_for_status()
    for address in ("?status=approved", "?status=discarded", f"?q={large}"):
        reader.open(address)


def visit_refs_and_settings(reader, muse):
    api = reader.api
    for status, body in (
        (200, {"external_ref": "muse:abc"}),
        (200, {}),
        (409, {"reason": "IGNORED"}),
    ):
        muse.behave = lambda request, reply=(status, body): request.reply(*reply)
        api.approve(proposal := api.propose(body="New.", external_ref="muse:own"))
        eventually(lambda proposal=proposal: api.record(proposal)["lineage_detail"]["attempts"])
        reader.open("/settings")
    muse.behave = muse.hang
    reader.decide("approve", [api.propose(body="New.")])
    reader.open("?status=approved")


def test_every_state_of_every_template(serve, repo, here, tmp_path, muse, notetree, monkeypatch):
    repo.commit({"a.md": NOTE, "b.md": "See.\n", "c.md": "Old.\n", "d.md": "[[c]]\n"})
    access = '{"test:admin": ["default", "work"], "shut-out": []}'
    write(tmp_path, {"work/a.md": NOTE, "data/hub_vault_access.json": access})
    pages = []

    monkeypatch.delenv("MUSE_URL")
    reader = Reader(serve(work=tmp_path / "work"), pages)
    visit_empty_site(reader)
    visit_queue_and_batches(reader, here)
    (tmp_path / "work").rename(tmp_path / "away")
    reader.open("?vault=work")
    reader.api.stop()

    reader = Reader(serve(commit=True), pages)
    reader.open("/settings")
    reader.api.stop()

    monkeypatch.setenv("MUSE_URL", muse.url)
    monkeypatch.setenv("MUSE_LINEAGE_TIMEOUT_MS", "60000")
    visit_refs_and_settings(Reader(serve(), pages), muse)
    muse.closing.set()
    notetree("diff", "--html", tmp_path / "diff.html")
    repo.commit({"long.md": "".join(f"- Line {n} of a note that is deleted\n" for n in range(20))})
    repo.write({"a.md": "# Trip\n", "e.md": b"\0", "long.md": None})
    for name in ("lost", "whole"):
        notetree("diff", "--html", tmp_path / f"{name}.html", *["--lost"] * (name == "lost"))
    notetree("diff", "--lost", "--html", tmp_path / "none.html", "HEAD", "HEAD")
    pages += (file.read_text("utf-8") for file in tmp_path.glob("*.html"))
    assert unseen_words(pages, lambda name: name not in OF_A_PROPOSAL) == []


LONG = f"---\nauthor_kind: human\nk: 1\n---\n{NOTE}\n## Gear\n\n"
LONG += "- Tent\n\nA.\n\nB.\n\nC.\n\nD.\n\n- Rope\n"
LONG += "\n# Home\n\n## Food\n\nBake bread for the week.\n"
EDITED = LONG.replace("north", "east").replace("apples", "figs").replace("k: 1", "k: 2")
EDITED = EDITED.replace("- Tent\n", "- Tent\n- Stove\n").replace("A.\n\nB.", "B.\n\nA.")
EDITED = (
    EDITED.replace("- Rope\n", "- Rope\n- Axe\n").replace("east", "east[^a]") + "\n[^a]: Far.\n"
)
CLASHING = LONG.replace("north", "west").replace("k: 1", "k: 3")


def with_controls(*prefixes, text=None):
    """Return a function that ticks the first box of each kind, or fills in the first text."""

    def values(page):
        found = (
            re.search(rf'name="({one}-\w+)" value="([^"]*)"', page).groups() for one in prefixes
        )
        given = dict(found)
        texts = (name.replace("proposed", "wording") for name in given if "proposed" in name)
        return given | dict.fromkeys(texts, text)

    return values


def visit_open_proposals(reader, here, notetree):
    api, ids = reader.api, {}
    for name in ("plain", "clash", "gone", "binary", "renamed", "emptied"):
        write(here, {f"{name}.md": LONG.replace("Bake", name)})
        body = EDITED.replace("Bake", name)
        ids[name] = api.propose(
            path=f"{name}.md", body=body, intent="Why", labels=["a"], source="mail"
        )
    task = "- Call the roofer about the gutter\n"
    lists = "# A\n\n- a\n{}\n# B\n\n- b\n{}\n# C\n\n- c\n{}"
    write(here, {"ends.md": lists.format(task, "", ""), "same.md": NOTE, "only.md": NOTE})
    write(
        here,
        {
            "src.md": NOTE,
            "dst.md": "# D\n",
            "doomed.md": NOTE,
            "x.md": "X.\n",
            "l.md": "[[src#Food]]\n",
        },
    )
    ids["ends"] = api.propose(path="ends.md", body=lists.format("", task, ""))
    ids["same"] = api.propose(path="same.md", body=NOTE)
    ids["only"] = api.propose(path="only.md", body=NOTE.replace("north", "east"))
    ids["huge"] = api.propose(operations=[put("huge.md", "word " * 210_000), put("small.md", "x")])
    move = {"op": "move", "from": "src.md#Food", "to": "Food.md"}
    ids["split"] = api.propose(operations=[move, {"op": "move", "from": "x.md", "to": "y.md"}])
    ids["set"] = api.propose(
        operations=[move | {"to": "dst.md"}, {"op": "delete", "path": "doomed.md"}]
    )
    state = api.get("/notes/only.md").json()["state_id"]
    clash = CLASHING.replace("Bake", "clash")
    write(
        here,
        {"clash.md": clash, "gone.md": None, "binary.md": b"\0", "emptied.md": "", "y.md": "Y.\n"},
    )
    write(here, {"ends.md": lists.format("", "", task), "only.md": NOTE.replace("north", "west")})
    write(here, {"dst.md": None, "doomed.md": NOTE + "More.\n"})
    write(
        here, {"farm.md": (farm := "# Farm\n\nHens.\n\n## Bees\n\nTwo hives stand by the hedge.\n")}
    )
    ids["moved"] = api.propose(path="farm.md", body=farm.replace("Two", "Three"))
    assert notetree("mv", "farm#Bees", "Bees.md").code == 0
    (here / "renamed.md").rename(here / "Renamed anew.md")
    for name, base in (("stale", state), ("muddled", "kn1_0")):
        ids[name] = api.propose(path="only.md", body="Other.", base_state_id=base)
    for proposal in ids.values():
        for role in ("admin", "viewer"):
            reader.open(f"/proposals/{proposal}", cookie=session(api, bearer(role)))
    return ids


def put(path, body):
    return {"op": "write", "path": path, "body": body}


def visit_questions(reader, ids):
    def settling(text):
        def values(page):
            conflict = re.search(r'name="conflict" value="([^"]*)"', page)[1]
            key = conflict.split()[1]
            return {"conflict": conflict, f"take-{key}": "text", f"text-{key}": text}

        return values

    reader.send(ids["plain"], "all", with_controls("block"))
    reader.send(ids["plain"], "preview", with_controls("block", "proposed", text=""))
    reader.send(ids["plain"], "preview", with_controls("proposed", text="k: '[[#No]]'"))
    reader.send(ids["plain"], "chosen", with_controls("section"))
    reader.send(ids["same"], "preview")
    lost = {"state": "old", "block-a": "", "proposed-b": "", "wording-b": "Mine.", "reason": "No"}
    for more in (lost, lost | {"block-c": ""}):
        reader.send(ids["plain"], "chosen", lambda _, more=more: more)
    reader.send(ids["clash"], "none")
    reader.send(ids["only"], "chosen", settling(""))
    reader.send(ids["only"], "all", settling(""))
    reader.api.post(f"/proposals/{ids['same']}/discard")
    reader.send(ids["same"], "all", lambda _: lost)


def visit_closed_proposals(reader, ids, notetree):
    api = reader.api
    diffs = {name: api.get(f"/proposals/{ids[name]}/diff").json() for name in ("plain", "clash")}
    choices = diffs["plain"]["choices"]
    stove = next(one["id"] for one in choices["blocks"] if "Stove" in one["new_text"])
    edits = {stove: "- [[#No]]", choices["notes"][0]["field_ids"]["k"]: ""}
    api.approve(ids["plain"], blocks=[stove], edits=edits).raise_for_status()
    ways = {one["id"]: {"text": ""} for one in diffs["clash"]["conflicts"]}
    api.approve(ids["clash"], resolutions=ways, sections=[["Trip", "Gear"]]).raise_for_status()
    api.approve(ids["renamed"]).raise_for_status()
    api.post(f"/proposals/{ids['gone']}/discard", json={"reason": "Not now"})
    revert = api.post(f"/proposals/{ids['renamed']}/revert").json()["proposal_id"]
    for proposal in (revert, *(ids[name] for name in ("plain", "clash", "renamed", "gone"))):
        reader.open(f"/proposals/{proposal}")
    api.approve(revert).raise_for_status()
    notetree("purge", "--path", "clash.md")
    for proposal in (revert, ids["renamed"], ids["clash"]):
        reader.open(f"/proposals/{proposal}")


def test_every_state_of_the_page_of_a_proposal(serve, here, notetree):
    reader = Reader(serve(), pages := [])
    ids = visit_open_proposals(reader, here, notetree)
    visit_questions(reader, ids)
    visit_closed_proposals(reader, ids, notetree)
    images = [
        {"op": "attach", "path": path, "base64": data}
        for path, data in (("real.gif", "R0lGODlh"), ("false.gif", "AAAA"))
    ]
    reader.open(f"/proposals/{reader.api.propose(operations=images, sources=['a.md'])}")
    assert unseen_words(pages, OF_A_PROPOSAL.__contains__) == []


def test_a_value_that_is_missing_is_an_error():
    with pytest.raises(UndefinedError):
        render("problem.html", caller=None, problem="")

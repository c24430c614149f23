"""Each template is rendered in each of its states, and Jinja refuses a value that is undefined.

A state that no page below reaches leaves some of its template's own words unseen, which fails.
"""

from importlib.resources import files

import pytest
from jinja2 import Environment, UndefinedError, nodes
from markupsafe import escape

from notetree_bridge.pages.render import render
from servers import batch_form, bearer, eventually, session
from support import write

# These make up the page of one proposal, which has its own tests.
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


class Reader:
    """Opens pages as an admin, and keeps them."""

    def __init__(self, api, pages):
        self.api, self._pages, self._cookie = api, pages, session(api)

    def open(self, address, status=200, cookie=None):
        reply = self.api.get(f"{self.api.origin}/review{address}", headers=cookie or self._cookie)
        assert reply.status_code == status, address
        self._pages.append(reply.text)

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
    pages.append((tmp_path / "diff.html").read_text("utf-8"))

    shown = "".join(pages)
    unseen = [
        (file.name, words)
        for file in files("notetree_bridge.pages").iterdir()
        if file.name.endswith(".html") and file.name not in OF_A_PROPOSAL
        for words in own_words(file.read_text("utf-8"))
        if words not in shown
    ]
    assert unseen == []


def test_a_value_that_is_missing_is_an_error():
    with pytest.raises(UndefinedError):
        render("problem.html", caller=None, problem="")

"""Every route and tool, with every role, scope and vault; and what each surface may hold."""

import json
import re
from base64 import b64encode
from itertools import product

import pytest

from agents import over_http, over_stdio, talk
from fake_muse import FakeMuse
from notetree_bridge.adapter.vault import VersionedVault
from notetree_bridge.attachments import attachment_id
from notetree_bridge.http import (
    attachments,
    finding,
    monitoring,
    notes,
    operator,
    proposals,
    review,
    review_batch,
    review_queue,
    review_site,
)
from notetree_bridge.http.adapter import adapter_app
from notetree_plugin.muse.plugin import KnowtationPlugin
from servers import bearer, eventually, running, session
from support import write

ROLES = ("viewer", "editor", "evaluator", "admin")
SCOPES = ((), ("notes:read",), ("proposals:write",), ("notes:read", "proposals:write"))
SCOPES += (("attachments:read",),)
TREES = ("note-outline", "document-tree", "section-source", "metadata-facets")
FINDING = (
    *("notes", "notes/facets", "vault/folders", "context", "text", "history"),
    *("backlinks", "resolve-link", "label-text"),
)
ROUTES = {
    "GET /api/v1/notes/{path:path}": "read",
    **{f"GET /api/v1/{name}": "read" for name in (*TREES, *FINDING, "events")},
    "GET /api/v1/attachments": "read",
    "GET /api/v1/attachments/{attachment_id}": "read",
    "GET /api/v1/attachments/{attachment_id}/content": "download",
    "POST /api/v1/search": "read",
    "POST /api/v1/resolve-citation": "read",
    # These proposals are somebody else's. A list has only a proposer's own.
    "GET /api/v1/proposals": "read or propose",
    "GET /api/v1/proposals/{proposal_id}": "read",
    "GET /api/v1/proposals/{proposal_id}/diff": "read",
    "POST /api/v1/proposals": "propose",
    "POST /api/v1/proposals/preview": "propose",
    "POST /api/v1/proposals/{proposal_id}/approve": "approve",
    "POST /api/v1/proposals/{proposal_id}/discard": "administer",
    "POST /api/v1/proposals/{proposal_id}/lineage": "administer",
    "POST /api/v1/proposals/{proposal_id}/revert": "read and propose",
    "POST /review/proposals/{proposal_id}/revert": "read and propose",
    "GET /metrics": "monitor",
    "GET /api/v1/settings": "anyone",
    "POST /api/v1/settings/muse": "administer",
    "GET /api/v1/operator/muse/proxy": "administer",
    "GET /review": "read",
    "GET /review/proposals/{proposal_id}": "read",
    "POST /review/proposals/{proposal_id}/approve": "approve",
    "POST /review/proposals/{proposal_id}/discard": "administer",
    "POST /review/proposals/{proposal_id}/reopen": "administer",
    "POST /review/proposals/{proposal_id}/lineage": "administer",
    "GET /review/approve": "approve",
    "GET /review/discard": "administer",
    "GET /review/result": "read",
    "POST /review/approve": "approve",
    "POST /review/discard": "administer",
    "GET /review/settings": "administer",
    "POST /review/settings": "administer",
    "POST /review/sign-out": "anyone",
}
OPEN = {"GET /", "GET /ready", "GET /review/", "GET /review/sign-in", "POST /review/sign-in"}
OPEN |= {"GET /review/link", "GET /review/{rest:path}", "POST /review/{rest:path}"}
TOOLS = {
    **{f"get_{name.replace('-', '_')}": {"read"} for name in (*TREES, "section")},
    **{f"get_{name}": {"read"} for name in ("note", "links", "project_context", "history")},
    **{name: {"read"} for name in ("list_notes", "search_notes", "resolve_citation")},
    "get_attachment": {"read"},
    **{name: {"propose"} for name in ("propose_note", "propose_changes")},
    **{name: {"propose"} for name in ("get_proposals", "withdraw_proposal")},
    "propose_section_edit": {"read", "propose"},
}


def rights(role, scopes, evaluator_approves=False):
    has = {
        "anyone": True,
        "read": not scopes or "notes:read" in scopes,
        "download": not scopes or "attachments:read" in scopes,
        "propose": role != "viewer" and (not scopes or "proposals:write" in scopes),
        "approve": not scopes and (role == "admin" or (role == "evaluator" and evaluator_approves)),
        "administer": not scopes and role == "admin",
        "monitor": not scopes and role == "admin",
    }
    has["read or propose"] = has["read"] or has["propose"]
    has["read and propose"] = has["read"] and has["propose"]
    return {right for right, is_had in has.items() if is_had}


@pytest.fixture
def vaults(here, repo, data, tmp_path):
    write(tmp_path, {"work/a.md": "# A\n", "my vault/a.md": "# A\n"})
    for root in (here, tmp_path / "work"):
        type(repo)(root).commit({"a.png": "x"})
    write(
        data,
        {
            "hub_vault_access.json": json.dumps(
                {"test:admin": ["default", "work"], "worker": ["work"]}
            )
        },
    )
    return {"work": tmp_path / "work"}


def test_the_table_names_every_route():
    routes = (
        route
        for module in (
            attachments,
            finding,
            monitoring,
            notes,
            operator,
            proposals,
            review,
            review_batch,
            review_queue,
            review_site,
        )
        for route in module.router.routes
    )
    assert {
        f"{method} {route.path}" for route in routes for method in route.methods
    } == ROUTES.keys() | OPEN


@pytest.mark.parametrize("evaluator_approves", [False, True])
def test_every_route_for_every_caller(
    muse, serve, vaults, notetree, monkeypatch, evaluator_approves
):
    monkeypatch.setenv("HUB_EVALUATOR_MAY_APPROVE", str(int(evaluator_approves)))
    api = serve(**vaults)
    ids = {
        v: api.post("/proposals", json={"body": "x"}, headers={"X-Vault-Id": v}).json()[
            "proposal_id"
        ]
        for v in ("default", "work")
    }

    def statuses(headers, vault):
        cookie = session(api, headers)
        page = api.get(f"{api.origin}/review/proposals/none", headers=cookie).text
        form = {"csrf": "".join(re.findall(r'name="csrf" value="(\w+)"', page))}
        for route in ROUTES:
            names = {"proposal_id": ids[vault], "attachment_id": attachment_id("a.png")}
            method, path = route.replace("{path:path}", "a.md").format(**names).split()
            query = {
                "path": f"/knowtation/v1/x?vault_id={vault}" if "proxy" in path else "a.md",
                "vault": vault,
                "link": "a",
            }
            # A proposal's own vault must count, whatever the header says or leaves out.
            named = {} if "{proposal_id}" in route else {"X-Vault-Id": vault}
            options = (
                {"headers": cookie, "data": form}
                if path.startswith("/review")
                else {"headers": headers | named}
            )
            reply = api.request(method, api.origin + path, params=query, **options)
            is_sent_away = "sign-in?" in reply.headers.get("location", "")
            yield route, 401 if is_sent_away else reply.status_code

    for role, scopes, (sub, own), vault in product(
        ["evaluator"] if evaluator_approves else ROLES,
        SCOPES,
        (("ann", "default"), ("worker", "work")),
        ids,
    ):
        for route, status in statuses(bearer(role, sub, scopes), vault):
            is_vaultless = route.endswith(("/review/settings", "/sign-out"))
            is_allowed = ROUTES[route] in rights(role, scopes, evaluator_approves) and (
                vault == own or is_vaultless
            )
            # A token that may not read gets no session.
            has_no_session = "/review" in route and "read" not in rights(role, scopes)
            allowed = (200, 201, 303, 400, 409) if is_allowed else (403,)
            assert status in ((401,) if has_no_session else allowed), (
                role,
                scopes,
                sub,
                vault,
                route,
            )
    notetree("revoke", (revoked := bearer())["Authorization"].split()[1])
    for headers in (revoked, {"Authorization": ""}):
        assert {status for _, status in statuses(headers, "default")} == {401}


@pytest.mark.parametrize("vault", ["default", "work"])
def test_every_tool_for_every_caller(serve, vaults, mcp_server, notetree, monkeypatch, vault):
    monkeypatch.setenv("KNOWTATION_HUB_VAULT_ID", vault)
    server = mcp_server(serve(**vaults).origin)
    inside, outside = ("ann", "worker") if vault == "default" else ("worker", "ann")

    async def script(call, names):
        return names, {
            name
            for name in (*TOOLS, "approve")
            if (await call(name, path="a.md")).get("code") != "NOT_FOUND"
        }

    for role, scopes in product(ROLES, SCOPES):
        wanted = {name for name, needs in TOOLS.items() if needs <= rights(role, scopes)}
        assert talk(over_http(server.origin, bearer(role, inside, scopes)), script) == (
            wanted,
            wanted,
        )
        assert server.post("/mcp", headers=bearer(role, outside, scopes)).status_code == 403
    notetree("revoke", (revoked := bearer())["Authorization"].split()[1])
    assert [
        server.post("/mcp", headers=h).status_code for h in (revoked, {"Authorization": ""})
    ] == [401, 401]


def test_a_proposer_gets_lists_and_withdraws_only_their_own(serve, here):
    write(here, {"a.md": "# A\n\nSecret words.\n", "b.md": "[[a]]\n"})
    api, bot = serve(), bearer("editor", "bot", ["proposals:write"])
    other = api.propose(path="a.md", body="Other.")

    def propose(*operations):
        return api.post("/proposals", json={"operations": operations}, headers=bot)

    for telling in (
        {"op": "replace", "path": "a.md", "old": "Secret", "new": "x"},
        {"op": "move", "from": "a.md", "to": "c.md"},
        {"op": "write", "path": "a.md", "add": {"tags": ["x"]}},
    ):
        assert propose(telling).status_code == 403
    made = propose({"op": "delete", "path": "a.md"}).json()
    assert made.keys().isdisjoint({"summary", "warnings", "files"})
    own = made["proposal_id"]
    for route in ("/proposals", f"/proposals/{other}"):
        assert "Other." not in api.get(route, headers=bearer(scopes=["proposals:write"])).text
    listed = api.get("/proposals?proposed_by=test:admin", headers=bot).json()
    assert ([one["proposal_id"] for one in listed["proposals"]], listed["total"]) == ([own], 1)
    replies = [
        api.request(method, f"/proposals/{proposal}{end}", headers=bot)
        for method, end in (("GET", ""), ("GET", "/diff"), ("POST", "/discard"))
        for proposal in (own, other, "unknown")
    ]
    assert [reply.status_code for reply in replies] == [200, 403, 403, 403, 403, 403, 200, 403, 403]
    assert "Secret" not in str([reply.text for reply in replies])
    assert [api.record(one)["status"] for one in (own, other)] == ["discarded", "proposed"]


def planted(mark):
    return (
        f"---\nprivate: {mark}\n---\n# Open\n\nThe {mark} body.\n\n"
        f'[{mark}](https://example.org/{mark}) [[Other|{mark}]] ![{mark}](p.png "{mark}")\n'
    )


def test_a_marker_reaches_no_body_free_surface(
    muse_repo, serve, mcp_server, here, monkeypatch, capsys
):
    other = "# O\n\n## Part\n\nOn MARKERten, see [[a#Open|MARKERten]].\n"
    first = muse_repo.commit({"a.md": planted("MARKERone"), "Other.md": other, "p.png": "MARKER"})
    operations = [
        {
            "op": "replace",
            "path": "Other.md",
            "old": "On",
            "new": "[MARKERnew](no.md) [[No|MARKER]]",
        },
        {"op": "move", "from": "Other.md#Part", "to": "Part.md"},
        {"op": "append", "path": "a.md", "heading": "Log", "text": "- MARKERlog ![MARKER](n.png)"},
        {"op": "attach", "path": "n.png", "base64": "MARKERbytes0"},
    ]
    with running(adapter_app({"default": VersionedVault(here, may_commit=True)}, "")) as adapter:
        monkeypatch.setenv("MUSE_URL", adapter.origin)
        api = serve()
        proposal, rival = (
            api.propose(path="a.md", body=planted(m)) for m in ("MARKERtwo", "MARKERsix")
        )
        said = [api.get(f"/proposals/{proposal}/diff?text=false")]
        api.approve(proposal)
        ref = eventually(lambda: api.record(proposal).get("external_ref"))
        said += [
            api.approve(rival),
            api.get(f"/proposals/{rival}/diff?text=false"),
            api.get("/events"),
        ]
        said += [
            api.get("/notes" if name == "notes" else f"/{name}?path=a.md&link=a%23Open")
            for name in (*TREES, "backlinks", "resolve-link", "history", "notes", "notes/facets")
        ]
        citation = api.get("/text?path=a.md&heading=Open").json()["citation"]
        said += [
            api.get("/vault/folders"),
            api.get("/attachments?note_ref=note:a.md"),
            api.get(f"/attachments/{attachment_id('p.png')}"),
            api.post("/resolve-citation", json=citation),
            api.post("/search", json={"query": "body", "fields": "path"}),
            api.post("/proposals/preview?text=false", json={"operations": operations}),
        ]
        said += [
            api.get("/operator/muse/proxy", params={"path": f"/knowtation/v1/{path}"})
            for path in (f"diff?ref={ref}", "history?path=a.md")
        ]
    assert [reply.status_code for reply in said] == [200, 409] + [200] * 19

    async def script(call, names):
        asked = {
            "get_diff": {"old": first},
            "get_history": {"path": "a.md"},
            "get_citation": {"path": "a.md"},
            "resolve_citation": {"citation": citation},
            "list_notes": {},
            "get_links": {"path": "a.md"},
            "propose_changes": {"operations": operations, "intent": "Split"},
        }
        asked |= {f"get_{name.replace('-', '_')}": {"path": "a.md"} for name in TREES}
        replies = [await call(name, **given) for name, given in asked.items() if name in names]
        if made := next((one["proposal_id"] for one in replies if "proposal_id" in one), None):
            replies.append(await call("get_proposals"))
            for name in ("get_proposals", "withdraw_proposal"):
                replies.append(await call(name, proposal_id=made))
        return replies

    tools = talk(over_stdio("--vault", here), script) + talk(
        over_http(mcp_server(api.origin).origin, bearer()), script
    )
    assert (len(tools), any("error" in reply for reply in tools)) == (20, False)
    store = muse_repo.store
    states = [{"files": store.manifest(commit)} for commit in (first, store.head())]
    delta = KnowtationPlugin(FakeMuse()).diff(*states, repo_root=here)
    logs = [
        *capsys.readouterr(),
        store.commit(store.head()),
        *(p.read_text() for p in (here / "approvals").iterdir()),
    ]
    everything = str([[reply.text for reply in said], tools, delta, logs])
    assert "marker" not in everything.lower()
    assert "link.changed" in everything


def test_a_marker_in_what_may_not_be_read_reaches_no_surface(
    repo, vaults, serve, mcp_server, notetree, tmp_path
):
    hidden = "---\ntags: [MARKER]\nproject: MARKER\n---\n# MARKER\n\nWalnut [[Open|MARKER]].\n"
    hidden += "![[open.png]]\n"
    files = ("private/MARKER/p.png", "templates/p.png", ".trash/p.png", "config/p.png")
    closed = ("private/MARKER/n.md", "templates/n.md", ".trash/MARKER.md")
    write(tmp_path, {"work/MARKER.md": hidden, "outside.md": hidden})
    repo.commit(
        {
            **dict.fromkeys((*closed, "deleted.md", "by proposal.md"), hidden),
            **dict.fromkeys(files, "MARKER"),
            "config/local.yaml": "ignore: [private, templates]\n",
            ".obsidian/daily-notes.json": '{"template": "templates/n"}',
            "Open.md": "# Open\n\nWalnut. [[n]] ![[p.png]]\n",
            "open.png": "x",
        }
    )
    (repo.root / "linked.md").symlink_to(tmp_path / "outside.md")
    (repo.root / "linked.png").symlink_to(repo.root / files[0])
    (repo.root / "shortcut").symlink_to(repo.root / "private")
    api = serve(**vaults)
    assert api.post("/search", json={"query": "marker"}).json()["total"] == 2
    repo.write({"deleted.md": None})
    api.approve(api.propose(operations=[{"op": "delete", "path": "by proposal.md"}]))
    api.post(f"/proposals/{api.propose(path='Open.md', body=hidden)}/discard")
    notetree("purge", "--older-than", "0d")
    move = [{"op": "move", "from": "Open.md", "to": "Shut.md"}]
    paths = ("Open.md", "deleted.md", "by proposal.md", "linked.md", "templates/n.md")
    routes = [
        api.get(f"/{name}", params={"path": path, "link": "n", "content_scope": "all", "at": at})
        for name, path, at in product((*FINDING, "proposals"), paths, ("", "HEAD"))
    ]
    routes.append(api.post("/proposals/preview", json={"operations": move}))
    routes += [api.get("/attachments", params={"note_ref": path}) for path in ("", *paths)]
    for path in (*files, "linked.png", "shortcut/MARKER/p.png", "open.png"):
        routes += [api.get(f"/attachments/{attachment_id(path)}{end}") for end in ("", "/content")]
        assert routes[-1].status_code == (200 if path == "open.png" else 404)
    for path in ("daily", "linked.md", "templates/n.md"):
        append = {"op": "append", "path": path, "text": "x"}
        routes.append(api.post("/proposals/preview", json={"operations": [append]}))
        assert routes[-1].status_code == (200 if path == "daily" else 400)
    for path in (*files, "linked.png", "shortcut/new.png"):
        attach = {"op": "attach", "path": path, "base64": b64encode(b"x").decode()}
        routes.append(api.post("/proposals", json={"operations": [attach]}))
        assert routes[-1].status_code == 400

    async def script(call, _names):
        counts = [
            (await call(tool, **given))["total"]
            for tool, given in (
                ("search_notes", {"query": "marker"}),
                ("search_notes", {"query": "walnut"}),
                ("list_notes", {"tag": "marker"}),
                ("get_project_context", {"project": "marker"}),
                ("get_links", {"path": "Open.md"}),
            )
        ]
        assert counts == [0, 1, 0, 0, 0]
        made = await call("propose_changes", operations=move, intent="Move")
        assert [note["path"] for note in made["summary"]["notes"]] == ["Shut.md"]
        return [
            await call(tool, path=path, at=at)
            for tool, path, at in product(("get_note", "get_history"), paths, (None, "HEAD"))
        ]

    tools = talk(over_http(mcp_server(api.origin).origin, bearer()), script)
    assert max(reply.status_code for reply in routes) < 500
    assert "marker" not in str([[reply.text for reply in routes], tools]).lower()

"""The files of roles and vaults, the hosted Hub's tokens, and a change of key."""

import json
import re

import jwt
import pytest

from agents import over_http, talk
from notetree.errors import SettingsError
from notetree_bridge.auth.directory import Directory
from notetree_bridge.auth.rights import Action, Role
from notetree_bridge.errors import ApiError
from notetree_bridge.settings import ServerSettings
from servers import SECRET, bearer, session, signed_in
from support import write

ROLES, VAULTS = "hub_roles.json", "hub_vault_access.json"
APPROVERS, SCOPE = "hub_evaluator_may_approve.json", "hub_scope.json"
PART = {"folders": ["Team"]}
AGENT = {"type": "agent_access", "aud": "knowtation-hub-rest", "scopes": ["propose", "vault:read"]}


def caller(sub="ann", **claims):
    directory = Directory(ServerSettings.load(), lambda _: False)
    return directory.caller(jwt.encode({"sub": sub, **claims}, SECRET))


@pytest.mark.parametrize(
    "text",
    [
        '{"Roles": {"ann": "viewer"}}',
        '{"roles": {" ann ": "Viewer "}}',
        '{"roles": {"Ann": "viewer"}}',
        '{"*": "viewer", "bob": "editor"}',
        '{"updatedBy": "bob", "vault": "default", "roles": {"ann": "viewer"}}',
        '{"roles": {"cy": "admin"}, "ann": "viewer"}',
        '{"_comment": "ann is new", "version": 2, "roles": {"ann": "viewer"}}',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_viewer_stays_a_viewer_however_that_is_written(data, text, encoding):
    (data / ROLES).write_bytes(text.encode(encoding))
    assert (caller(role="admin").role, caller("bob", role="member").role) == ("viewer", "editor")


# Release 0.1.0 took rights from ann under each of these. The fault is on the second line.
@pytest.mark.parametrize(
    ("file", "text", "advice"),
    [
        (ROLES, '{"roles": {\n\t"ann": "viewr"}}', "did you mean 'viewer'?"),
        (ROLES, '{\n"role": {"ann": "viewer"}}', "did you mean 'roles'?"),
        *(
            (ROLES, f'{{"cy": "admin",\n"{key}": "viewer"}}', "did you mean '*'")
            for key in ("cy, ann", "a*", "default", "Everyone")
        ),
        (ROLES, '{"roles": {\n"ann": null}}', "must be like"),
        (ROLES, '{"roles": {\n"ann": {"role": "viewer"}}}', "must be like"),
        (ROLES, '{"roles": {\n"viewer": ["ann"]}}', "must be like"),
        (ROLES, '{\n"viewer": "cy, ann"}', "must be like"),
        (ROLES, '{\n"users": [{"id": "ann", "role": "viewer"}]}', "must be like"),
        (ROLES, '{"ann": "viewer",\n"ann": "admin"}', "twice"),
        (ROLES, '{"ann": "viewer", "roles": {\n"ann ": "admin"}}', "twice"),
        (ROLES, '{"roles": {"ann": "viewer"},\n"roles": {}}', "twice"),
        (VAULTS, '{\n"ann": "work, home"}', "must be like"),
        (VAULTS, '{\n"access": {"ann": ["work"]}}', "must be like"),
        (VAULTS, '{\n"ann": {"vaults": ["work"]}}', "must be like"),
        (APPROVERS, '{\n"cy, ann": false}', "did you mean '*'"),
        (APPROVERS, '{\n"ann": "no"}', "must be like"),
        (SCOPE, '{"ann": {\n"*": {"folders": ["Team"]}}}', "must be like"),
        (SCOPE, '{"ann": {\n"folders": ["Team"]}}', "must be like"),
        (SCOPE, '{"ann": {"work": {\n"folder": ["Team"]}}}', "did you mean 'folders'?"),
        (SCOPE, '{"scope": {"ann": {\n"work": {"folders": ["Team"]}}}}', "must be like"),
    ],
)
def test_a_file_that_was_read_on_a_guess_is_refused(data, monkeypatch, file, text, advice):
    monkeypatch.setenv("HUB_EVALUATOR_MAY_APPROVE", "1")
    running = Directory(ServerSettings.load(), lambda _: False)
    write(data, {file: text})
    cause = f"{file}, line 2: .*{re.escape(advice)}"
    with pytest.raises(SettingsError, match=cause):
        caller()
    with pytest.raises(ApiError, match=cause):
        running.caller(jwt.encode({"sub": "bob", "role": "evaluator"}, SECRET))


@pytest.mark.parametrize("key", ["ann", "@ann", "cy ann", "[ab]nn"])
def test_an_account_that_may_be_meant_is_refused_if_it_would_lose_rights(data, key):
    write(data, {ROLES: json.dumps({key: "viewer"})})
    with pytest.raises(ApiError, match=f"{ROLES}, line 1: did you mean 'github:ann'"):
        caller("github:ann", role="editor")
    assert [caller(sub, role="editor").role for sub in (key, "bob")] == ["viewer", "editor"]
    assert caller("github:ann", role="viewer").role == "viewer"


@pytest.mark.parametrize("file", [ROLES, VAULTS])
@pytest.mark.parametrize("content", [b"", b'{"ann": 1,}', b"[]", b'{"\xe9": 1}', b"[" * 100_000])
def test_a_file_that_breaks_while_running_admits_nobody(serve, data, file, content):
    api = serve()
    (data / file).write_bytes(content)
    refusal = api.get("/settings")
    assert (refusal.status_code, file in refusal.json()["error"]) == (403, True)
    write(data, {file: "{}"})
    assert api.get("/settings").status_code == 200


def test_an_id_that_is_only_similar_gains_nothing(data):
    write(data, {ROLES: '{"Ann": "admin"}', VAULTS: '{"Ann": ["default", "work"]}'})
    for sub in ("ann", "agent:ann"):
        assert (caller(sub).role, caller(sub).vaults) == ("viewer", ("default",))


@pytest.mark.parametrize(
    "claims",
    [{}, {"role": "boss"}, *({"role": role} for role in Role), AGENT | {"vault_ids": ["work"]}],
)
@pytest.mark.parametrize("key", ["bob", "*"])
@pytest.mark.parametrize(
    ("file", "value"),
    [
        *((ROLES, role) for role in Role),
        (VAULTS, ["default", "work"]),
        (APPROVERS, True),
        (SCOPE, {"work": PART}),
    ],
)
def test_no_file_gives_an_unlisted_account_more_than_its_token(data, claims, key, file, value):
    def rights():
        found = caller(**claims)
        return {*found.vaults, *filter(found.may, Action)}

    before = rights()
    write(data, {file: json.dumps({key: value})})
    assert rights() <= before


def test_a_new_roles_file_leaves_an_unlisted_viewer_a_viewer(serve, data):
    api = serve()
    write(data, {ROLES: '{"roles": {"bob": "admin"}}'})
    proposal = {"path": "b.md", "body": "x", "intent": "New"}
    sent = (api.post("/proposals", json=proposal, headers=bearer(r)) for r in ("viewer", "editor"))
    assert [answer.status_code for answer in sent] == [403, 201]
    assert caller(role="admin").role == "editor"


@pytest.mark.parametrize(
    ("text", "vaults"),
    [
        ('{"ann ": [" work", 2024]}', ("work", "2024")),
        ('{"ann": []}', ()),
        ('{"ANN": ["work"]}', ()),
        ('{"*": []}', ()),
    ],
)
def test_the_vault_file_never_falls_back_to_the_default_vault(data, text, vaults):
    write(data, {VAULTS: text})
    assert caller().vaults == vaults


def test_a_hubs_other_files_take_rights_away(data, monkeypatch):
    monkeypatch.setenv("HUB_EVALUATOR_MAY_APPROVE", "true\r")
    part = {"default": {"folders": ["Team"]}, "work": {"folders": [], "projects": []}}
    write(
        data,
        {
            "hub_evaluator_may_approve.json": '{"evaluator_may_approve": {"ann": false}}',
            "hub_scope.json": json.dumps({"ann": part, "cy": part, "bob": {}}),
            VAULTS: '{"ann": ["default", "work"]}',
        },
    )
    approves = [caller(sub, role="evaluator").may(Action.APPROVE) for sub in ("ann", "bob")]
    assert (approves, caller().vaults) == ([False, True], ("work",))
    with pytest.raises(ApiError, match="hub_scope"):
        caller("cy")


@pytest.mark.parametrize("key", ["Ann", "*"])
def test_an_evaluator_who_may_be_meant_does_not_approve(data, monkeypatch, key):
    monkeypatch.setenv("HUB_EVALUATOR_MAY_APPROVE", "1")
    write(data, {"hub_evaluator_may_approve.json": json.dumps({key: False, "bob": True})})
    approves = [caller(sub, role="evaluator").may(Action.APPROVE) for sub in ("ann", "bob")]
    assert approves == [False, True]


@pytest.mark.parametrize(
    "scope",
    [
        {"Ann": {"work": {"folders": ["Team"]}}},
        {"ann": {"Work": {"projects": ["team"]}}},
        {"work": {"ann": {"folders": ["Team"]}}},
    ],
)
def test_a_part_of_a_vault_never_becomes_all_of_it(data, scope):
    write(data, {"hub_scope.json": json.dumps(scope), VAULTS: '{"ann": "work", "bob": "work"}'})
    with pytest.raises(ApiError, match="hub_scope"):
        caller()
    assert caller("bob").vaults == ("work",)


@pytest.mark.parametrize(("vault_ids", "status"), [(["work"], 403), (["default"], 200)])
def test_a_token_bound_to_other_vaults_does_not_run_the_server(serve, vault_ids, status):
    api, admin = serve(), signed_in(role="admin", vault_ids=vault_ids)
    assert api.get(f"{api.origin}/metrics", headers=admin).status_code == status
    assert api.post("/settings/muse", json={}, headers=admin).status_code == status


@pytest.mark.parametrize(
    ("claims", "actions"),
    [
        ({"role": "member"}, "READ DOWNLOAD PROPOSE"),
        ({"type": "mcp_access", "scopes": ["vault:read"]}, "READ"),
        ({"type": "mcp_access", "scopes": ["vault:write"]}, "READ PROPOSE"),
        ({"role": "admin", "scopes": ["vault:admin", "admin"]}, "READ PROPOSE"),
        ({"role": "viewer", "scope": "vault:read vault:write"}, "READ"),
        (AGENT, "READ PROPOSE"),
        (AGENT | {"scopes": ["propose", "ingest:automation"]}, "PROPOSE"),
        ({"type": "mcp_access", "role": "admin"}, ""),
        ({"scopes": ["notes:read", "proposals:write"]}, "READ"),
    ],
)
def test_what_a_hosted_token_may_do(data, claims, actions):
    found = caller(**claims)
    assert [action.name for action in Action if found.may(action)] == ["IDENTIFY", *actions.split()]


def test_vault_ids_only_narrow_the_accounts_vaults(data):
    write(data, {VAULTS: '{"ann": ["default", "work"]}'})
    assert caller(**AGENT, vault_ids=["work", "other"]).vaults == ("work",)
    assert caller(**AGENT).vaults == caller(vault_ids={"work": 1}).vaults == ()


def test_a_hosted_agent_proposes_through_mcp(serve, mcp_server, monkeypatch):
    monkeypatch.setenv("HUB_ADMIN_USER_IDS", "ann")
    api, agent = serve(), signed_in(**AGENT, vault_ids=["default"])

    async def script(call, _names):
        return (await call("propose_note", path="b.md", body="x", intent="New"))["proposal_id"]

    proposal = talk(over_http(mcp_server(api.origin).origin, agent), script)
    assert api.post(f"/proposals/{proposal}/approve", headers=agent).status_code == 403
    elsewhere = signed_in(**AGENT, vault_ids=["work"])
    assert api.get(f"/proposals/{proposal}", headers=elsewhere).status_code == 403


@pytest.mark.parametrize("kept_in", ["environment", "data folder"])
def test_the_key_rotates(serve, data, notetree, monkeypatch, kept_in):
    def mint():
        return notetree("token", "--sub", "ann", "--role", "admin").out.strip()

    def status(api, token):
        return api.get("/settings", headers={"Authorization": f"Bearer {token}"}).status_code

    if kept_in == "data folder":
        monkeypatch.delenv("HUB_JWT_SECRET")
    before, old, revoked = serve(), mint(), mint()
    cookie, lasting = (session(before, {"Authorization": old}) for _ in range(2))
    page = before.get(f"{before.origin}/review", headers=cookie).text
    form = {"csrf": re.search(r'name="csrf" value="(\w+)"', page)[1]}
    if kept_in == "data folder":
        (data / "jwt_secret").rename(data / "jwt_secret.previous")
    else:
        monkeypatch.setenv("HUB_JWT_SECRET", SECRET[::-1])
        monkeypatch.setenv("HUB_JWT_SECRET_PREVIOUS", SECRET)

    during, new = serve(), mint()
    assert notetree("revoke", revoked).code == 0
    assert [status(during, token) for token in (old, new, revoked)] == [200, 200, 401]
    assert status(before, new) == 401
    assert [
        during.post(f"{during.origin}/review/sign-out", headers=cookie, data=sent).status_code
        for sent in ({"csrf": "0" * 64}, form)
    ] == [403, 303]
    assert during.get(f"{during.origin}/review", headers=lasting).status_code == 200

    (data / "jwt_secret.previous").unlink(missing_ok=True)
    monkeypatch.delenv("HUB_JWT_SECRET_PREVIOUS", raising=False)
    after = serve()
    assert after.get(f"{after.origin}/review", headers=lasting).status_code == 303
    assert [status(after, token) for token in (old, new)] == [401, 200]


def test_a_blank_key_is_no_key(serve, monkeypatch):
    monkeypatch.setenv("HUB_JWT_SECRET_PREVIOUS", "\r")
    api = serve()
    assert api.hub.directory.keys == (SECRET,)
    assert api.get("/settings", headers=bearer()).status_code == 200


@pytest.mark.parametrize(("content", "cause"), [(b"\n", "is empty"), (b"\xff\x00", "not UTF-8")])
def test_an_unusable_key_file_is_named(notetree, data, content, cause):
    (data / "jwt_secret.previous").write_bytes(content)
    code, _, err = notetree("serve", "--vault", ".", "--port", "0")
    assert (code, "jwt_secret.previous" in err, cause in err) == (2, True, True)

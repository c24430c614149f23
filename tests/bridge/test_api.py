"""The self-hosted API: tokens, roles, vaults, limits and settings."""

import stat

import jwt
import pytest

from notetree_bridge.lineage import LineageSettings
from notetree_bridge.settings import ServerSettings
from notetree_plugin.settings.local import load_settings
from servers import SECRET, bearer
from support import ROOT, write


def signed(claims, algorithm="HS256", key=SECRET):
    return {"Authorization": f"Bearer {jwt.encode(claims, key, algorithm)}"}


def test_tokens_fail_closed(serve):
    api = serve()
    bad = [
        {"Authorization": ""},
        {"Authorization": bearer()["Authorization"].lower()},
        signed({"sub": "a"}, "none", None),
        signed({"sub": "a"}, key=SECRET[::-1]),
        signed({"sub": "a", "exp": 1}),
        signed({"role": "admin"}),
        signed({"sub": "a\nb"}),
    ]
    assert {api.get("/settings", headers=headers).status_code for headers in bad} == {401}
    assert (
        api.get("/settings", headers=signed({"sub": "a", "role": "boss"}, "HS512")).json()["role"]
        == "viewer"
    )
    assert api.get("/health", headers=bad[0]).json() == {"ok": True}
    assert (
        "/api/v1/proposals/{proposal_id}/approve"
        in api.get(f"{api.origin}/openapi.json").json()["paths"]
    )


@pytest.mark.parametrize(
    ("roles", "want"),
    [
        ('{"roles": {"a": "viewer"}}', "viewer"),
        ('{"a": "evaluator"}', "evaluator"),
        ('{"roles": {}}', "editor"),
        ("{", None),
        ("[]", None),
        ('{"a": "boss"}', None),
    ],
)
def test_the_roles_file_beats_the_claim_and_the_admin_list_beats_both(
    serve, data, monkeypatch, roles, want
):
    monkeypatch.setenv("HUB_ADMIN_USER_IDS", "x, root")
    api = serve()
    write(data, {"hub_roles.json": roles})
    assert api.get("/settings", headers=bearer("admin", "a")).json().get("role") == want
    assert api.get("/settings", headers=bearer("viewer", "root")).json()["role"] == "admin"


@pytest.mark.parametrize(
    "path",
    [
        "../x.md",
        "/x.md",
        ".git/x.md",
        "x.txt",
        "templates/x.md",
        "Approvals/x.md",
        "dir.md",
        "a.md/x.md",
        "out/x.md",
        "logs/x.md",
        "a\nb.md",
        "x" * 300 + ".md",
    ],
)
def test_a_path_where_no_note_may_go_is_refused_at_create(serve, here, tmp_path, path):
    write(here, {"a.md": "", "dir.md/b.md": "", "approvals/old.md": ""})
    (here / "out").symlink_to(tmp_path)
    (here / "logs").symlink_to(here / "approvals")
    reply = serve().post("/proposals", json={"path": path, "body": "x"})
    assert (reply.status_code, reply.json()["code"]) == (400, "INVALID_PATH")
    assert str(tmp_path) not in reply.text


@pytest.mark.parametrize(
    "body",
    [
        "{",
        "[]",
        '{"body": 5}',
        '{"body": "private\\u0000"}',
        '{"intent": "\\ud800"}',
        '{"frontmatter": {"a": NaN}}',
        '{"frontmatter": ' + '{"a":' * 99 + "1" + "}" * 100,
        "[" * 99_999,
    ],
    ids=range(8),
)
def test_a_bad_body_is_a_400_that_does_not_quote_it(serve, body):
    reply = serve().post("/proposals", content=body)
    assert (reply.status_code, reply.json()["code"], "private" in reply.text) == (
        400,
        "BAD_REQUEST",
        False,
    )


def test_notes_and_trees_are_read_as_the_cli_reads_them(serve, here, notetree):
    write(here, {"é x.md": "\ufeff---\r\nday: 2031-04-01\r\n---\r\n# A\r\n\r\n", ".env": "k"})
    api = serve()
    note = api.get("/notes/é x.md").json()
    assert (note["frontmatter"], note["body"]) == ({"day": "2031-04-01T00:00:00.000Z"}, "# A")
    for name in ("note-outline", "document-tree", "section-source", "metadata-facets"):
        assert (
            api.get(f"/{name}?path=é x.md").json()
            == notetree(f"get-{name}", "é x.md", "--json").json
        )
        assert [api.get(f"/{name}?path={p}").status_code for p in ("", ".env", "no.md")] == [
            400,
            400,
            404,
        ]
    assert [api.get(f"/notes/{p}").status_code for p in ("%2e%2e%2fx.md", ".env", "no.md")] == [
        400,
        400,
        404,
    ]


def test_size_and_rate_are_limited(serve, monkeypatch):
    monkeypatch.setenv("NOTETREE_MAX_BODY_BYTES", "2000")
    monkeypatch.setenv("NOTETREE_RATE_LIMIT", "3/hour")
    api = serve()
    for content in (b" " * 2001, iter([b" " * 1500] * 2)):
        assert api.post("/proposals", content=content).json()["code"] == "PAYLOAD_TOO_LARGE"
    assert api.get("/settings").headers["x-ratelimit-remaining"] == "0"
    refused = api.get("/settings")
    assert (refused.status_code, refused.json()["code"]) == (429, "RATE_LIMIT")
    assert int(refused.headers["retry-after"]) > 0
    assert api.get("/settings", headers=bearer("viewer")).status_code == 200


@pytest.mark.posix("file modes")
def test_a_secret_is_made_for_its_owner_alone(serve, notetree, data, monkeypatch):
    monkeypatch.delenv("HUB_JWT_SECRET")
    token = notetree("token", "--sub", "ann").out.strip()
    assert stat.S_IMODE((data / "jwt_secret").stat().st_mode) == 0o600
    assert (
        serve().get("/settings", headers={"Authorization": f"Bearer {token}"}).json()["role"]
        == "viewer"
    )


def test_a_server_refuses_a_data_folder_in_a_vault_or_of_another_vault(
    serve, notetree, here, tmp_path
):
    assert "inside a vault" in notetree("serve", "--vault", ".", "--data", "data").err
    assert not (here / "data").exists()
    serve().propose(body="x")
    (tmp_path / "other").mkdir()
    assert "another --data" in notetree("serve", "--vault", tmp_path / "other").err


@pytest.mark.parametrize(
    "name", ["NOTETREE_RATE_LIMIT", "NOTETREE_LINEAGE_WAIT_MS", "NOTETREE_DATABASE_URL"]
)
def test_a_bad_setting_is_named(notetree, data, monkeypatch, name):
    monkeypatch.setenv(name, "soon")
    result = notetree("serve", "--vault", ".")
    assert (result.code, name in result.err) == (2, True)


def test_the_example_settings_load_and_name_every_setting(data, monkeypatch):
    lines = (ROOT / "config/server.example.env").read_text().splitlines()
    examples = dict(line.removeprefix("#").split("=", 1) for line in lines if line[1:2].isupper())
    for name, value in examples.items():
        monkeypatch.setenv(name, value)
    assert ServerSettings.load().model_fields_set == ServerSettings.model_fields.keys()
    assert LineageSettings.from_env() == LineageSettings(
        examples["MUSE_URL"], examples["MUSE_API_KEY"]
    )
    monkeypatch.setenv("KNOWTATION_CONFIG", str(ROOT / "config/local.example.yaml"))
    assert load_settings().muse_url == examples["MUSE_URL"]

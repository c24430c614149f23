"""What an operator relies on: lost mounts, full disks, settings, figures, logs and backups."""

import errno
import json
import os
import shutil
import stat
import subprocess
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from prometheus_client.parser import text_string_to_metric_families
from structlog.testing import capture_logs

from faults import watching
from notetree_bridge.proposals import verdicts
from notetree_bridge.settings import ServerSettings
from servers import bearer, eventually, session
from support import write

NOTES = {"a.md": "# A\n\nOld.\n", "b.md": "# B\n"}


def figures(api):
    families = text_string_to_metric_families(api.get(f"{api.origin}/metrics").text)
    samples = (sample for family in families for sample in family.samples)
    return {" ".join([sample.name, *sample.labels.values()]): sample.value for sample in samples}


def bridge_url(api):
    return api.get("/settings").json()["muse_bridge"]["origin"]


@pytest.mark.parametrize("leaves", ["nothing", "an empty folder", "the same folder, emptied"])
@pytest.mark.posix("way to move a folder that is in use")
def test_with_the_vault_gone_nothing_is_approved_or_written(serve, here, tmp_path, leaves):
    write(here, NOTES)
    api = serve()
    proposals = [api.propose(path=path, body="New.") for path in ("a.md", "inbox/new.md")]
    unwanted = api.propose(body="x")
    assert api.get(f"{api.origin}/ready", headers={"Authorization": ""}).status_code == 200
    if leaves == "the same folder, emptied":
        write(here, dict.fromkeys(NOTES))
    else:
        here.rename(tmp_path / "away")
    if leaves == "an empty folder":
        here.mkdir()
    replies = [
        *map(api.approve, proposals),
        api.post("/proposals", json={"path": "a.md", "body": "x"}),
        *map(api.get, ("/notes/a.md", "/note-outline?path=a.md", f"{api.origin}/ready")),
    ]
    assert {(reply.status_code, reply.json()["code"]) for reply in replies} == {
        (503, "UNAVAILABLE")
    }
    assert [api.record(proposal)["status"] for proposal in proposals] == ["proposed"] * 2
    assert (here.exists(), [*here.glob("*")]) == (leaves != "nothing", [])
    assert api.post(f"/proposals/{unwanted}/discard").status_code == 200
    write(here, NOTES)
    assert [api.approve(proposal).status_code for proposal in proposals] == [200, 200]


@pytest.mark.posix("way to move a folder that is in use")
def test_a_vault_that_is_mounted_after_the_start_keeps_its_folders_closed(
    serve, here, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    first = serve()
    first.approve(first.propose(path="a.md", body="x"))
    proposal = first.propose(body="y")
    first.stop()
    here.rename(tmp_path / "away")
    here.mkdir()
    api = serve()
    assert api.approve(proposal).status_code == 503
    write(here, {"config/local.yaml": "ingore: [Private]\n", "Private/a.md": "Secret."})
    assert api.get("/notes/Private/a.md").status_code == 503
    write(here, {"config/local.yaml": "ignore: [Private]\n"})
    assert api.get("/notes/Private/a.md").status_code == 400


@pytest.mark.posix("way to remove a file that is in use")
def test_a_store_that_is_gone_is_not_ready_and_muse_never_counts(muse, serve, data):
    muse.close()
    api = serve()
    assert api.get(f"{api.origin}/ready").json() == {"ok": True}
    (data / "notetree.sqlite3").unlink()
    assert api.get(f"{api.origin}/ready").status_code == 503


def test_a_log_is_written_when_there_is_room(any_database, repo, serve, adapter, monkeypatch):
    def no_room_for_a_log(step):
        if step.kind == "write" and "/approvals/" in step.paths[0]:
            raise OSError(errno.ENOSPC, "No space left on device")

    repo.commit(NOTES)
    monkeypatch.setenv("MUSE_URL", adapter().origin)
    with watching(no_room_for_a_log):
        api = serve()
        record = api.approve(proposal := api.propose(path="a.md", body="New.", intent="Why")).json()
        assert (record["status"], record["approval_log_written"]) == ("approved", False)
        assert figures(api)["notetree_unwritten_logs"] == 1
        api.stop()
        api = serve()
    ref = eventually(lambda: api.record(proposal).get("external_ref")).removeprefix("git:")
    log = repo.git("show", f"{ref}:{api.record(proposal)['approval_log_path']}").out
    assert all(
        line in log for line in ("intent: Why", "approved_by: test:admin", "approved_sha256")
    )
    assert figures(api)["notetree_unwritten_logs"] == 0


@pytest.mark.parametrize("route", ["/proposals", "/proposals/preview"])
@pytest.mark.parametrize(
    ("draft", "status", "ignored"),
    [
        ({"path": "a.md", "content": "New."}, 400, ["content"]),
        ({"path": "new.md", "content": "New.", "intent": "Add"}, 400, ["content"]),
        ({"path": "a.md", "delete": True, "frontmatter": {}}, 400, ["delete"]),
        ({"path": "a.md", "delete": True, "body": NOTES["a.md"]}, 400, ["delete"]),
        ({"path": "a.md", "body": "New.", "title": "T", "author": 1}, 2, ["author", "title"]),
        ({"path": "a.md", "body": "New."}, 2, None),
        ({"path": "a.md"}, 2, None),
    ],
)
def test_unknown_keys_are_named_and_refused_if_nothing_else_is_proposed(
    serve, here, route, draft, status, ignored
):
    write(here, NOTES)
    reply = serve().post(route, json=draft)
    assert status in (reply.status_code, reply.status_code // 100)
    assert reply.json().get("ignored_keys") == ignored


def test_that_refusal_tells_nothing_to_a_caller_who_may_not_read(serve, here):
    write(here, {"a.md": "---\npay: 7\n---\n"})
    api, blind = serve(), bearer("editor", scopes=["proposals:write"])
    guesses = ({"path": "a.md", "frontmatter": {"pay": pay}, "x": 0} for pay in (6, 7))
    assert [api.post("/proposals", json=g, headers=blind).status_code for g in guesses] == [
        201,
        201,
    ]


@pytest.mark.parametrize(
    "files", [{}, {"config/local.yaml": "muse: {url: 'http://127.0.0.1:1'}\n"}]
)
def test_a_saved_url_outlives_a_restart_elsewhere_and_stays_out_of_the_vault(
    any_database, serve, notetree, here, tmp_path, monkeypatch, files
):
    write(here, files)
    api, replica = serve(), serve()
    api.post("/settings/muse", json={"url": "http://127.0.0.1:2/"}).raise_for_status()
    found = (path for path in here.rglob("*") if path.is_file())
    assert {path.relative_to(here).as_posix(): path.read_text() for path in found} == files
    eventually(lambda: bridge_url(replica) == "http://127.0.0.1:2")
    monkeypatch.chdir(tmp_path)
    assert bridge_url(serve()) == notetree("lineage", "--json").json["url"] == "http://127.0.0.1:2"
    assert api.post("/settings/muse").json()["muse_bridge"]["enabled"] is False
    monkeypatch.chdir(here)
    assert bridge_url(serve()) is None


@pytest.mark.parametrize("key", ["muse", "Muse"])
def test_a_settings_file_outside_the_vault_is_kept_in_step(serve, tmp_path, monkeypatch, key):
    original = f"# Mine.\ndata_dir: 007\n{key}:\n  # Theirs.\n  url: http://127.0.0.1:1 # old\n"
    write(tmp_path, {"config/local.yaml": original})
    monkeypatch.chdir(tmp_path)
    api = serve()
    api.post("/settings/muse", json={"url": "http://127.0.0.1:2/"})
    assert (tmp_path / "config/local.yaml").read_text() == original.replace(":1 #", ":2 #")
    write(tmp_path, {"config/local.yaml": original.replace(":1 #", ":33 #")})
    eventually(lambda: bridge_url(api) == "http://127.0.0.1:33")
    assert (
        api.post("/settings/muse", json={"url": "http://u:p@x"}).json()["code"]
        == "VALIDATION_ERROR"
    )
    monkeypatch.setenv("MUSE_URL", "http://127.0.0.1:3")
    assert api.post("/settings/muse").json()["code"] == "ENV_CONFLICT"


def test_what_is_pending_is_listed_counted_and_measured(any_database, muse, serve, notetree):
    api = serve()
    api.approve(resolved := api.propose(body="x"))
    eventually(lambda: api.record(resolved)["lineage"] == "resolved")
    assert figures(api)["notetree_oldest_pending_lookup_age_seconds"] == 0
    muse.behave = lambda request: request.reply(404, {"reason": "NO_LOG"})
    api.approve(pending := api.propose(body="y"))
    eventually(lambda: api.record(pending)["lineage_detail"]["attempts"])
    for lineage, proposal in (("pending", pending), ("resolved", resolved)):
        page = api.get("/proposals", params={"lineage": lineage}).json()
        assert ([r["proposal_id"] for r in page["proposals"]], page["total"]) == ([proposal], 1)
    assert api.get("/proposals?lineage=late").status_code == 400
    measured = figures(api)
    assert measured["notetree_oldest_pending_lookup_age_seconds"] > 0
    assert measured["notetree_lookups_total failed"] > 0
    names = ("approvals_total", "lookups_total resolved", "pending_lookups")
    assert [measured[f"notetree_{name}"] for name in names] == [2, 1, 1]
    shown = notetree("lineage", "--json").json
    assert (shown["probe"], shown["pending"], shown["pending_errors"]) == ("ok", 1, {"NO_LOG": 1})
    muse.behave = lambda request: request.reply(200, b"<html>", Content_Type="text/html")
    assert notetree("lineage", "--json").json["probe"] == "NOT_JSON"
    muse.close()
    assert notetree("lineage", "--json").json["reachable"] is False


def test_refusals_proxy_reads_and_changes_are_logged_without_names(muse, serve, monkeypatch):
    monkeypatch.delenv("MUSE_URL")
    api, nobody = serve(), {"Authorization": "Bearer Secret"}
    with capture_logs() as logs:
        api.get("/notes/Secret.md", headers=nobody)
        api.post("/proposals", json={"body": "Secret"}, headers=bearer("viewer"))
        api.post(f"{api.origin}/review/sign-in", data={"token": "Secret"})
        api.get(f"{api.origin}/review/settings")
        api.post("/settings/muse", json={"url": muse.url})
        api.get("/operator/muse/proxy", params={"path": "/knowtation/v1/history?path=Secret.md"})
        api.get("/operator/muse/proxy", params={"path": "/Secret"})
    assert [
        (log["event"], log.get("status"), log["account"], log.get("route")) for log in logs
    ] == [
        ("a caller was refused", 401, None, "/api/v1/notes/{path:path}"),
        ("a caller was refused", 403, "test:viewer", "/api/v1/proposals"),
        ("a caller was refused", 401, None, "/review/sign-in"),
        ("a caller was refused", 401, None, "/review/settings"),
        ("the Muse URL was changed", None, "test:admin", None),
        ("a proxy read", 200, "test:admin", None),
        ("a proxy read failed", 400, "test:admin", None),
    ]
    assert "Secret" not in str(logs)


def test_a_revocation_is_logged_by_the_command_and_by_the_server(serve, notetree, capsys):
    serve()
    lines = notetree("revoke", "--sub", "bot").err.splitlines()
    eventually(lambda: lines.extend(capsys.readouterr().err.splitlines()) or len(lines) == 2)
    assert {(log["event"], log["subject"]) for log in map(json.loads, lines)} == {
        ("revoked", "sub:bot")
    }


def test_a_backup_of_a_running_server_restores_every_proposal(
    any_database, serve, notetree, data, here, tmp_path
):
    api, file = serve(), tmp_path / "monday.backup"
    ids = [api.propose(body=f"Text {n}.") for n in range(44)]
    api.approve(ids[0])
    before = api.get("/proposals").json()
    assert notetree("backup", file).code == 0
    assert stat.S_IMODE(file.stat().st_mode) == (0o666 if os.name == "nt" else 0o600)
    assert "exists already" in notetree("backup", file).err
    assert "inside a vault" in notetree("backup", here / "copy").err
    assert "cannot write" in notetree("backup", tmp_path / "no such folder" / "copy").err
    api.propose(body="Too late.")
    api.stop()
    if url := ServerSettings.load().notetree_database_url.get_secret_value():
        plain = sa.make_url(url).set(drivername="postgresql").render_as_string(False)
        subprocess.run(["pg_restore", "--clean", "--dbname", plain, file], check=True)
    else:
        shutil.copy(file, data / "notetree.sqlite3")
    assert serve().get("/proposals").json() == before


def test_a_backup_of_the_wrong_data_folder_is_refused(data, notetree, tmp_path):
    assert "check --data" in notetree("backup", tmp_path / "copy", "--data", tmp_path / "typo").err
    assert not any((tmp_path / name).exists() for name in ("copy", "typo"))


def test_a_slow_approval_holds_up_only_the_decisions_in_its_vault(
    serve, here, data, tmp_path, monkeypatch
):
    write(here, NOTES)
    write(tmp_path, {"work/a.md": "# A\n"})
    write(data, {"hub_vault_access.json": '{"test:admin": ["default", "work"]}'})
    api, entered, released = serve(work=tmp_path / "work"), threading.Event(), threading.Event()
    slow, *queued = (api.propose(body=f"Text {n}.") for n in range(56))
    elsewhere = api.post("/proposals?vault_id=work", json={"body": "x"}).json()["proposal_id"]

    def merge_slowly(index, proposal):
        if proposal.id == slow:
            entered.set()
            assert released.wait(60)
        return merge(index, proposal)

    merge = verdicts.merge_proposal
    monkeypatch.setattr(verdicts, "merge_proposal", merge_slowly)
    with ThreadPoolExecutor(56) as pool:
        replies = [pool.submit(api.approve, slow)]
        assert entered.wait(60)
        replies += [pool.submit(api.post, f"/proposals/{one}/discard") for one in queued[:45]]
        replies += [pool.submit(api.approve, one) for one in queued[45:]]
        eventually(
            lambda: api.hub._decision_queues["default"].statistics().tasks_waiting == len(queued)
        )
        assert (api.get("/notes/a.md").status_code, api.approve(elsewhere).status_code) == (
            200,
            200,
        )
        released.set()
    assert {reply.result().status_code for reply in replies} == {200}


def test_a_page_of_large_proposals_is_whole_and_never_in_memory_at_once(any_database, serve):
    api, body = serve(), "A long line of words. " * 50_000
    for _ in range(25):
        api.propose(body=body, intent="Why")

    def peak_and_size(path, **options):
        tracemalloc.start()
        with api.stream("GET", path, **options) as reply:
            size = sum(map(len, reply.raise_for_status().iter_bytes()))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak, size

    peak, size = peak_and_size("/proposals")
    assert peak < 12 * len(body) < 25 * len(body) < size
    assert [record["body"] for record in api.get("/proposals").json()["proposals"]] == [body] * 25
    record = api.get("/proposals?text=false").json()["proposals"][0]
    assert (record["intent"], record.keys() & {"body", "frontmatter", "purged"}) == ("Why", set())
    cookie = session(api)
    api.get(f"{api.origin}/review", headers=cookie)
    assert peak_and_size("/proposals?text=false")[0] < len(body)
    assert peak_and_size(f"{api.origin}/review", headers=cookie)[0] < len(body)


def test_a_misspelt_key_does_not_clear_the_muse_url(serve):
    api, url = serve(), "http://127.0.0.1:2"
    api.post("/settings/muse", json={"url": url}).raise_for_status()
    assert api.post("/settings/muse", json={"muse_url": url}).status_code == 400
    assert api.get("/settings").json()["muse_bridge"]["enabled"] is True


def test_a_proposal_that_a_restore_reopened_is_not_approved_twice(
    serve, here, data, notetree, tmp_path
):
    api, backup = serve(), tmp_path / "backup"
    proposal = api.propose(path="new.md", body="Approved.")
    assert notetree("backup", backup).code == 0
    api.approve(proposal).raise_for_status()
    api.stop()
    for file in data.glob("notetree.sqlite3*"):
        file.unlink()
    backup.rename(data / "notetree.sqlite3")
    (here / "new.md").unlink()
    refusal = (api := serve()).approve(proposal)
    assert (refusal.status_code, "approved before" in refusal.json()["error"]) == (409, True)
    assert api.record(proposal)["status"] == "proposed"

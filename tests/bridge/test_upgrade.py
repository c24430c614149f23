"""What a released notetree stored opens whole. The scripts in `data/released/` make the samples."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import psycopg
import pytest
import sqlalchemy as sa

from servers import eventually, session
from support import DATA, files_in, write


def sample_of(name):
    kind = "postgresql" if os.environ.get("NOTETREE_DATABASE_URL") else "sqlite"
    return json.loads((DATA / "released" / f"{name}-{kind}.json").read_bytes())


def load(sql, data):
    """Put a dump in the place of the server's database, and empty its data folder."""
    script = "\n".join(sql)
    shutil.rmtree(data)
    data.mkdir()
    if url := os.environ.get("NOTETREE_DATABASE_URL"):
        with psycopg.connect(url) as connection:
            connection.execute(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public;\n{script}")
    else:
        with closing(sqlite3.connect(data / "notetree.sqlite3")) as connection:
            connection.executescript(script)


@pytest.fixture
def released(any_database, data, repo, monkeypatch):
    """Its data folder, and its vault with the approvals not yet committed."""
    sample = sample_of("96330c4")
    load(sample["sql"], data)
    repo.commit(sample["before"])
    repo.write(sample["vault"])
    write(data, sample["data"])
    monkeypatch.delenv("HUB_JWT_SECRET")
    records = sample["replies"]["/proposals"]["proposals"]
    sample["records"] = {record["path"].removesuffix(".md"): record for record in records}
    sample["ids"] = {name: record["proposal_id"] for name, record in sample["records"].items()}
    return sample


def signed_in(api, released):
    api.headers["Authorization"] = f"Bearer {released['tokens']['ann']}"
    return api


def test_its_records_events_and_tokens_are_as_they_were(released, serve, repo):
    api = signed_in(serve(), released)
    events, then = api.get("/events").json(), released["replies"]["/events"]
    assert events["events"] == then["events"]
    assert api.get("/events", params={"cursor": then["next_cursor"]}).json() == events | {
        "events": []
    }
    now = api.get("/proposals").json()
    assert now["total"] == len(released["records"])
    for (name, old), new in zip(released["records"].items(), now["proposals"], strict=True):
        new.pop("lineage_detail", None)
        if name == "unlogged":
            old |= {"approval_log_written": True, "approval_log_path": new["approval_log_path"]}
        assert new == old
    assert api.record(released["ids"]["pending"])["lineage_detail"]["attempts"] >= 1
    statuses = {
        sub: api.get("/settings", headers={"Authorization": f"Bearer {token}"}).status_code
        for sub, token in released["tokens"].items()
    }
    assert statuses == {"ann": 200, "bob": 200, "lost": 401, "left": 401}

    draft = {key: released["records"]["open"][key] for key in ("path", "body", "intent", "labels")}
    again = api.post("/proposals", json=draft, headers={"Idempotency-Key": "open"}).json()
    assert again["proposal_id"] == released["ids"]["open"]
    assert api.approve(again["proposal_id"]).status_code == 200
    assert "Bring crème." in repo.read("open.md")
    api.propose(body="New.")
    assert api.get("/proposals?label=trip").json()["total"] == now["total"]


def test_the_fields_that_it_stored_with_escapes_are_found(released, serve, data):
    row = {"id": released["ids"]["open"], "fields": json.dumps({"größe": "Zoë"})}
    url = os.environ.get("NOTETREE_DATABASE_URL", f"sqlite:///{data}/notetree.sqlite3")
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        query = "UPDATE texts SET frontmatter = :fields WHERE proposal_id = :id"
        connection.execute(sa.text(query), row)
    engine.dispose()
    api = signed_in(serve(), released)
    assert api.record(row["id"])["frontmatter"] == {"größe": "Zoë"}
    cookie = session(api, {"Authorization": api.headers["Authorization"]})
    assert row["id"] in api.get(f"{api.origin}/review?q=größe:zoë", headers=cookie).text


def test_a_proposal_that_can_no_longer_be_written_stops_no_upgrade(released, serve, data):
    url = os.environ.get("NOTETREE_DATABASE_URL", f"sqlite:///{data}/notetree.sqlite3")
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    row = {"id": released["ids"]["open"], "base": b"\xff\x00\x80"}
    with engine.begin() as connection:
        query = "UPDATE texts SET base_text = :base WHERE proposal_id = :id"
        connection.execute(sa.text(query), row)
    engine.dispose()
    api = signed_in(serve(), released)
    assert (api.record(row["id"])["base"], api.approve(row["id"]).status_code) == ("stale", 409)


def test_a_look_at_the_backlog_leaves_it_to_a_server_to_upgrade(released, serve, notetree):
    for _ in range(2):
        assert "from another release" in notetree("lineage").err
    serve()
    assert notetree("lineage", "--json").json["pending"] >= 1


def test_its_pending_approvals_get_true_refs(released, serve, repo, adapter, notetree, monkeypatch):
    repo.git("stash", "push", "pending.md")
    end, ids = adapter(), released["ids"]
    assert end.ask(ids["pending"]).json()["reason"] == "CHANGE_MISSING"
    repo.git("stash", "pop")
    repo.write({"pending.md": repo.read("pending.md") + "\nMine.\n"})
    monkeypatch.setenv("MUSE_URL", end.origin)
    api = signed_in(serve(), released)
    for name in ("pending", "partial", "unlogged"):
        ref = eventually(lambda name=name: api.record(ids[name]).get("external_ref"))
        assert "Drive south." in repo.git("show", f"{ref.removeprefix('git:')}:{name}.md").out
    assert notetree("lineage", "--retry", "--json").json == {"asked": []}


@pytest.mark.parametrize("is_written", [False, True])
def test_an_approval_that_it_was_killed_in_is_finished(released, serve, repo, data, is_written):
    old = repo.read("open.md").encode()
    row = {"id": released["ids"]["open"], "old": old, "new": old + b"\nApproved words.\n"}
    url = os.environ.get("NOTETREE_DATABASE_URL", f"sqlite:///{data}/notetree.sqlite3")
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as connection:
        columns = "proposal_id, vault_id, approved_by, approved_ms, client_ref, is_pinned"
        values = ":id, 'default', 'ann', 1, '', false, :old, :new"
        query = f"INSERT INTO decisions ({columns}, expected, result) VALUES ({values})"
        connection.execute(sa.text(query), row)
    engine.dispose()
    repo.write({"open.md": row["new" if is_written else "old"]})
    assert signed_in(serve(), released).record(row["id"])["status"] == "approved"
    assert repo.read("open.md").encode() == row["new"]


@pytest.mark.parametrize("outcome", ["approved", "proposed"])
def test_a_change_set_that_356e7ae_left_at_any_step_is_finished(
    any_database, serve, here, data, outcome
):
    """The sample for "proposed" is being taken back, as the note that it deletes was edited."""
    sample = sample_of("356e7ae-interrupted")[outcome]
    assert len(sample["vaults"]) > 5
    for vault in sample["vaults"]:
        for path in here.iterdir():
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        load(sample["sql"], data)
        write(here, vault)
        # A person types while no server runs, so that only the scratch files tell what is written.
        write(here, {"Home.md": vault["Home.md"].replace("red", "blue")})
        api = serve()
        assert api.record(sample["id"])["status"] == outcome
        api.stop()
        end = sample["end"] | {"Home.md": sample["end"]["Home.md"].replace("red", "blue")}
        assert files_in(here).keys() == end.keys()
        # A log has the hashes of what was written, which may be with that edit.
        assert all(files_in(here)[name] == end[name] for name in end if "approvals/" not in name)
        assert not [*here.rglob(".*")]


@pytest.fixture
def backlog(any_database, data, repo, here):
    """What 356e7ae left: a repository with its commits, and approvals that await theirs."""
    sample = sample_of("356e7ae-backlog")
    load(sample["sql"], data)
    history = "\n".join(sample["history"]).encode()
    subprocess.run(["git", "fast-import", "--quiet"], input=history, check=True)
    repo.git("reset")
    write(here, sample["vault"])
    return sample["records"]


def test_the_refs_of_356e7ae_stay_and_its_pending_ones_come(backlog, serve, repo, notetree):
    api = serve()
    for name, old in backlog.items():
        if name != "unlogged":
            assert api.record(old["proposal_id"]) | {"lineage_detail": 0} == old | {
                "lineage_detail": 0
            }
    log = repo.read(api.record(backlog["unlogged"]["proposal_id"])["approval_log_path"])
    assert ("approved_sha256" in log, "replaced" in log, "removed" in log) == (True, False, False)
    new = api.propose(
        operations=[{"op": "replace", "path": "waiting.md", "old": "figs", "new": "nuts"}]
    )
    api.approve(new).raise_for_status()
    api.stop()
    api = serve(commit=True)
    notetree("lineage", "--retry")

    on_branch = repo.git("rev-list", "HEAD").out.split()
    for name, old in backlog.items():
        record = api.record(old["proposal_id"])
        if name == "stashed":
            assert record["lineage_detail"]["error"] == "CHANGE_MISSING"
            continue
        assert record["external_ref"] == old.get("external_ref", record["external_ref"])
        assert record["external_ref"].removeprefix("git:") in on_branch
        found = notetree("log", "Home.md", "--at", f"proposal:{old['proposal_id']}", "--json")
        assert (
            found.json == notetree("log", "Home.md", "--at", record["external_ref"], "--json").json
        )
    shown = repo.git("show", api.record(new)["external_ref"].removeprefix("git:")).out
    assert "-Bring figs.\n+Bring nuts." in shown
    assert repo.git("status", "--short", "--", ":!approvals").out == ""


def test_an_approval_of_356e7ae_can_be_reverted(backlog, serve, repo):
    api = serve()
    for name in ("shared-1", "set"):
        made = api.post(f"/proposals/{backlog[name]['proposal_id']}/revert").raise_for_status()
        api.approve(made.json()["proposal_id"]).raise_for_status()
    assert "Drive north.\n\n## Food\n\nBring figs." in repo.read("shared.md")
    assert ("# Shed" in repo.read("Shed.md"), "[[Shed]]" in repo.read("Home.md")) == (True, True)

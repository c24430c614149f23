"""A cursor of `/events` is refused if a restore has taken its event away."""

import os
import shutil
import subprocess

import pytest

from notetree_bridge.store.events import _cursor_of
from notetree_bridge.store.records import Event
from support import write


@pytest.fixture
def restore(any_database, serve, data):
    """Stop a server, put a backup in the place of its store, and start another."""

    def restored(api, file):
        api.stop()
        if url := os.environ.get("NOTETREE_DATABASE_URL"):
            subprocess.run(["pg_restore", "--clean", "--dbname", url, file], check=True)
        else:
            for part in data.glob("notetree.sqlite3*"):
                part.unlink()
            shutil.copy(file, data / "notetree.sqlite3")
        return serve()

    return restored


def after(api, cursor="", **query):
    return api.get("/events", params={"cursor": cursor, **query})


def proposals_in(reply):
    return [event["proposal_id"] for event in reply.raise_for_status().json()["events"]]


def test_only_cursors_from_before_the_backup_outlive_a_restore(restore, serve, notetree, tmp_path):
    api, file, new = serve(), tmp_path / "backup", []
    empty = after(api).json()["next_cursor"]
    kept = api.propose(body="Kept.")
    early = after(api).json()["next_cursor"]
    assert notetree("backup", file).code == 0
    api.propose(body="Lost.")
    late = after(api).json()["next_cursor"]
    api = restore(api, file)
    # The store is short of the late cursor's number, then level with it, then past it.
    for _ in range(3):
        refusal = after(api, late)
        assert (refusal.status_code, refusal.json()["code"]) == (410, "STALE_CURSOR")
        assert "Ask again without a cursor" in refusal.json()["error"]
        assert proposals_in(after(api, early)) == new
        assert proposals_in(after(api, empty)) == [kept, *new]
        new.append(api.propose(body="New."))


def test_the_same_step_taken_again_after_a_restore_is_another_event(
    restore, serve, notetree, tmp_path
):
    api, file = serve(), tmp_path / "backup"
    discard = f"/proposals/{api.propose(body='x')}/discard"
    assert notetree("backup", file).code == 0
    api.post(discard).raise_for_status()
    late = after(api).json()["next_cursor"]
    (api := restore(api, file)).post(discard).raise_for_status()
    assert after(api, late).status_code == 410


def test_a_bare_number_works_if_it_names_an_event_and_is_traded_for_a_full_cursor(serve):
    api = serve()
    ids = [api.propose(body=f"Text {n}.") for n in range(3)]
    assert proposals_in(after(api, "1", limit=1)) == ids[1:2]
    assert after(api, "3").json() == after(api).json() | {"events": []}
    assert after(api, "4").status_code == 410


def test_a_cursor_of_another_vault_or_a_made_up_one_is_refused(any_database, serve, data, tmp_path):
    write(tmp_path, {"work/a.md": "# A\n"})
    write(data, {"hub_vault_access.json": '{"test:admin": ["default", "work"]}'})
    api = serve(work=tmp_path / "work")
    api.post("/proposals?vault_id=work", json={"body": "x"}).raise_for_status()
    api.propose(body="y")
    theirs = after(api, vault_id="work").json()["next_cursor"]
    for cursor in (theirs, "1", "9" * 17, "9" * 18, "1" + "0" * 17):
        assert after(api, cursor).status_code == 410
    assert {after(api, cursor).status_code for cursor in ("x", "-1", "1" * 19)} == {400}


def test_the_recipe_of_a_cursor_stays():
    event = Event(42, "proposal.created.v1", "default", "p", None, None, 1, "a.md", None)
    assert _cursor_of(event) == "100000000422228031"

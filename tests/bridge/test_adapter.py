"""The adapter, behind a real server, on git and on Muse's format."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from notetree_bridge.adapter import VersionedVault
from notetree_bridge.http.adapter import adapter_app
from servers import eventually, running

NOTE = "# Trip\n\n## Route\n\nDrive north.\n"


@pytest.fixture
def adapter(here, data):
    with ExitStack() as stack:

        def start(key="", root=here, may_commit=True):
            app = adapter_app({"default": VersionedVault(root, may_commit=may_commit)}, key)
            client = stack.enter_context(running(app))
            client.ask = lambda proposal, **more: client.get(
                "/knowtation/v1/lineage-ref", params={"proposal_id": proposal, **more}
            )
            return client

        yield start


def approved(api, text=NOTE.replace("north", "south"), path="a.md"):  # noqa: B008
    return api.approve(api.propose(path=path, body=text, intent="Private aim")).json()


def test_an_approval_is_committed_alone_and_once(any_repo, serve, adapter, notetree):
    any_repo.commit({"a.md": NOTE, "b.md": "b\n"})
    any_repo.write({"b.md": "edited\n", "new.md": "new\n"})
    record, ends = approved(serve()), (adapter(), adapter())
    with ThreadPoolExecutor(8) as pool:
        (ref,) = set(
            pool.map(
                lambda n: ends[n % 2].ask(record["proposal_id"]).json()["external_ref"], range(8)
            )
        )
    shown = ends[0].get("/knowtation/v1/diff", params={"ref": ref})
    assert [note["path"] for note in shown.json()["notes"]] == ["a.md", record["approval_log_path"]]
    assert [note["path"] for note in notetree("diff", "--json").json["notes"]] == ["b.md", "new.md"]
    history = ends[0].get("/knowtation/v1/history", params={"path": "a.md", "heading": "Route"})
    entry = history.json()["entries"][0]
    assert (entry["commit"], entry["author"], entry["agent"]["id"]) == (
        ref.split(":")[1],
        "test:admin",
        "test:admin",
    )
    assert not any(word in shown.text + history.text for word in ("south", "Private"))
    any_repo.commit({"a.md": "Later.\n"})
    assert ends[0].ask(record["proposal_id"]).json() == {"external_ref": ref}
    assert [ends[0].ask(other).status_code for other in ("unknown", "../a", "*")] == [404] * 3
    assert ends[0].ask(record["proposal_id"], vault_id="other").status_code == 404


def test_staged_work_stays_and_a_later_edit_is_told(repo, serve, adapter):
    repo.commit({"notes/a.md": NOTE, "code.py": "1\n"})
    repo.write({"code.py": "2\n"})
    repo.git("add", "code.py")
    record = approved(serve(), path="notes/[a] b.md")
    repo.write({"notes/[a] b.md": "Changed again.\n"})
    adapter().ask(record["proposal_id"]).raise_for_status()
    assert "changed again since" in repo.git("log", "-1").out
    assert repo.git("status", "--short").out == "M  code.py\n"


def test_an_ignored_note_is_never_committed(repo, serve, adapter):
    head = repo.commit({".gitignore": "private/\n"})
    assert adapter().ask(approved(serve(), path="private/a.md")["proposal_id"]).status_code == 409
    assert repo.git("rev-parse", "HEAD").out.strip() == head


def test_a_vault_in_a_folder_with_a_log_of_the_hubs_and_no_commit_yet(
    any_repo, adapter, here, notetree
):
    log = "---\nkind: approval_log\nproposal_id: p_1\ntarget_path: {}\n---\n"
    any_repo.write(
        {"v/a.md": NOTE, "v/.env": "k", "v/approvals/2031-04-01-p_1.md": log.format(".env")}
    )
    end = adapter(root=here / "v")
    assert end.ask("p_1").status_code == 400
    any_repo.write({"v/approvals/2031-04-01-p_1.md": log.format("a.md")})
    assert end.ask("p/1").status_code == 404
    ref = end.ask("p_1").json()["external_ref"]
    assert (
        notetree("log", "v/a.md", "--at", ref, "--json").json["entries"][0]["subject"]
        == "Approve a change to a.md"
    )


def test_lookup_only_waits_for_someone_elses_commit(any_repo, serve, adapter, monkeypatch):
    any_repo.commit({"a.md": NOTE})
    monkeypatch.setenv("MUSE_URL", adapter(may_commit=False).origin)
    record = approved(api := serve())
    assert record["lineage"] == "pending"
    commit = any_repo.commit({})
    assert eventually(lambda: api.record(record["proposal_id"]).get("external_ref")).endswith(
        f":{commit}"
    )


def test_the_key_is_required_where_it_is_set_and_beyond_loopback(repo, adapter, notetree):
    keyed = adapter(key="the key")
    assert keyed.ask("p").status_code == 401
    keyed.headers["Authorization"] = "Bearer the key"
    assert keyed.ask("p").status_code == 404
    assert (
        adapter().get("/knowtation/v1/history?path=a", headers={"Host": "a.example"}).status_code
        == 403
    )
    assert "set MUSE_API_KEY" in notetree("adapter", "--repo", ".", "--host", "192.0.2.1").err


def test_the_next_commit_never_undoes_an_approval_of_a_staged_note(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    repo.write({"a.md": NOTE + "\n## Mine\n"})
    repo.git("add", "a.md")
    adapter().ask(
        approved(serve(), repo.read("a.md").replace("north", "south"))["proposal_id"]
    ).raise_for_status()
    assert repo.git("status", "--short").out == ""


def test_a_commit_of_the_log_alone_is_no_ref(repo, serve, adapter):
    repo.commit({"a.md": NOTE})
    record, end = approved(serve()), adapter()
    repo.git("add", "approvals")
    repo.git("commit", "-m", "Logs")
    (ref,) = {end.ask(record["proposal_id"]).json()["external_ref"] for _ in range(2)}
    assert "south" in repo.git("show", f"{ref.removeprefix('git:')}:a.md").out

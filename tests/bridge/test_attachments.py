"""Attachments: proposing, reviewing, listing and reading them; and a proposal's sources."""

import sqlite3
from base64 import b64decode, b64encode, encodebytes
from contextlib import closing
from urllib.parse import quote

import pytest

from browser import PHONE, fits_the_screen, sign_in
from farm import diff_of, move
from notetree.markdown.inlines import ATTACHMENT
from notetree_bridge.attachments import attachment_id
from notetree_bridge.media_types import MAX_BYTES, TYPES
from servers import bearer, eventually, session, signed_in
from support import files_in, write

PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PDF = b"%PDF-1.4\r\n\xff\x00 the walnut paper\n%%EOF"
NOTE = {"op": "write", "path": "Paper.md", "body": "From [[paper.pdf]].\n"}


def attach(path="media/paper.pdf", data=PDF):
    return {"op": "attach", "path": path, "base64": b64encode(data).decode()}


def post(api, *operations, **more):
    return api.post("/proposals", json={"operations": operations}, **more)


def page_of(api, proposal, headers=None):
    return api.get(f"{api.origin}/review/proposals/{proposal}", headers=session(api, headers))


def test_an_attachment_is_approved_committed_and_reverted(any_database, serve, repo, here):
    repo.commit({"Home.md": "Home.\n"})
    api = serve(commit=True)
    made = post(api, NOTE, attach()).raise_for_status()
    proposal = made.json()["proposal_id"]
    said = [made, api.get("/proposals"), api.get(f"/proposals/{proposal}/diff")]
    said += [page_of(api, proposal), api.approve(proposal).raise_for_status()]
    assert not any(attach()["base64"][:20] in one.text or "walnut" in one.text for one in said)
    assert (here / "media/paper.pdf").read_bytes() == PDF
    eventually(lambda: api.record(proposal).get("external_ref"))
    assert repo.git("status", "--short").out == ""
    revert = api.post(f"/proposals/{proposal}/revert").raise_for_status().json()["proposal_id"]
    api.approve(revert).raise_for_status()
    eventually(lambda: api.record(revert).get("external_ref"))
    assert repo.git("ls-files", ":!approvals").out.split() == ["Home.md"]
    assert not (here / "media/paper.pdf").exists()


def test_its_bytes_are_stored_once_backed_up_and_purged(serve, here, data, notetree, tmp_path):
    proposal = (api := serve()).propose(operations=[attach()], sources=["https://walnut.example"])
    notetree("backup", tmp_path / "copy.sqlite3")
    with closing(sqlite3.connect(tmp_path / "copy.sqlite3")) as connection:
        dump = "\n".join(connection.iterdump())
    assert (dump.count(PDF.hex().upper()), attach()["base64"][:20] in dump) == (1, False)
    api.post(f"/proposals/{proposal}/discard").raise_for_status()
    notetree("purge", "--older-than", "0d")
    assert "sources" not in api.record(proposal)
    api.stop()
    assert not any(b"walnut" in one.read_bytes() for one in data.rglob("*") if one.is_file())


@pytest.mark.posix("a filter made of shell tools")
@pytest.mark.parametrize("scopes", [(), ["proposals:write"]])
def test_an_attachment_goes_through_gits_filter(serve, repo, scopes):
    repo.git("config", "filter.large.clean", "base64")
    repo.git("config", "filter.large.smudge", "base64 -d")
    repo.commit({".gitattributes": "*.pdf filter=large -text\n"})
    api = serve(commit=True)
    made = post(api, attach(), NOTE, headers=bearer("editor", "bot", scopes)).raise_for_status()
    api.approve(proposal := made.json()["proposal_id"]).raise_for_status()
    eventually(lambda: api.record(proposal).get("external_ref"))
    assert b64decode(repo.git("show", "HEAD:media/paper.pdf").out) == PDF
    assert repo.git("status", "--short").out == ""


def test_a_note_cannot_be_approved_without_the_attachment_that_it_links(serve, here):
    proposal = (api := serve()).propose(operations=[NOTE, attach(), attach("other.png", PNG)])
    refused = api.approve(proposal, notes=["Paper.md"])
    assert (refused.status_code, "media/paper.pdf" in refused.text) == (400, True)
    api.approve(proposal, notes=["Paper.md", "media/paper.pdf"]).raise_for_status()
    assert [(here / one).exists() for one in ("media/paper.pdf", "other.png")] == [True, False]


@pytest.mark.parametrize("own", [b"%PDF-1.4\n", b"", PNG])
def test_a_file_that_takes_the_name_later_is_never_replaced(serve, here, own):
    proposal = (api := serve()).propose(operations=[attach("a.pdf", b"%PDF-1.4\n\nmore\n")])
    write(here, {"a.pdf": own})
    (conflict,) = diff_of(api, proposal)["conflicts"]
    assert page_of(api, proposal).status_code == 200
    assert api.approve(proposal).status_code == 409
    api.approve(proposal, resolutions={conflict["id"]: {"take": "proposed"}})
    assert (here / "a.pdf").read_bytes() == own


def test_a_file_that_the_set_moves_away_leaves_its_name_free(serve, here):
    write(here, {"a.png": b"old"})
    api, wrapped = serve(), {"base64": encodebytes(PNG).decode()}
    operations = [move("a.png", "old.png"), attach("a.png") | wrapped]
    api.approve(api.propose(operations=operations)).raise_for_status()
    assert [(here / one).read_bytes() for one in ("old.png", "a.png")] == [b"old", PNG]


def test_a_namesake_may_not_take_the_links_of_another_file(serve, here):
    write(
        here, {"media/logo.png": PNG, "a/cover.png": PNG, "a/N.md": "![[logo.png]] ![](cover.png)"}
    )
    api, bot = serve(), bearer("editor", "bot", ["proposals:write"])
    assert post(api, attach("logo.png")).status_code == 409
    assert post(api, attach("b/cover.png")).status_code == 201
    assert post(api, attach("b/cover.png"), headers=bot).status_code == 409
    assert post(api, move("media/logo.png", "old.png"), attach("logo.png")).status_code == 201


def test_a_bad_attachment_is_refused_with_the_cause(serve, here):
    write(here, {"old.pdf": PDF, "huge.pdf": bytes(MAX_BYTES + 1)})
    api, before = serve(), files_in(here).keys()
    for operation, status, cause in (
        (attach("old.pdf"), 409, "never replaces"),
        (attach("huge.pdf"), 409, "never replaces"),
        (attach("OLD.pdf"), 409, "old.pdf"),
        (attach("a.svg"), 400, "can hold code"),
        *((attach(name), 400, "ends in") for name in ("a.html", "a.md", "a.base", "a.pdf.sh")),
        (attach(".obsidian/a.png"), 400, "dot-folders"),
        (attach("approvals/a.png"), 400, "approval logs"),
        (attach(data=b""), 400, "empty"),
        (attach(data=bytes(MAX_BYTES + 1)), 413, "10 MB"),
        *(
            (attach() | {"base64": text}, 400, "base64 is not valid")
            for text in ("data:application/pdf;base64,AAAA", "AAAAA", "AA=A", "é", "a-b_")
        ),
    ):
        reply = post(api, operation)
        assert (reply.status_code, cause in reply.text) == (status, True), reply.text
    assert files_in(here).keys() == before
    api.approve(api.propose(operations=[attach(data=bytes(MAX_BYTES))])).raise_for_status()


def test_the_reviewer_sees_type_size_sources_and_only_a_real_image(serve, page):
    script = b'<svg xmlns="http://www.w3.org/2000/svg" onload="alert(1)"/>'
    operations = [NOTE, attach(), attach("a&amp;'.png", PNG), attach("false.png", script)]
    sources = ["https://example.org/" + "x" * 300, "<script>alert(1)</script>"]
    proposal = (api := serve()).propose(operations=operations, sources=sources)
    page.set_viewport_size(PHONE)
    sign_in(page, f"{api.origin}/review/proposals/{proposal}")
    page.wait_for_selector("img")
    assert page.locator(".attachment p").all_inner_texts() == [
        f"image/png · {len(PNG)} bytes",
        f"image/png · {len(script)} bytes its bytes are no such image",
        f"application/pdf · {len(PDF)} bytes",
    ]
    assert page.locator("img").evaluate("image => image.decode().then(() => image.naturalWidth)")
    assert page.locator(".sources li").all_inner_texts() == sources
    assert (page.locator(".sources a").count(), fits_the_screen(page)) == (0, True)
    assert "<img" not in page_of(api, proposal, bearer(scopes=["notes:read"])).text


def test_sources_are_in_the_record_and_the_log_and_are_no_links(serve, here, notetree):
    given = [" https://example.org/a ", "[[Gone]]", "[a](gone.md)", "gone.md", "", "gone.md"]
    api, key = serve(), {"Idempotency-Key": "k"}
    made = api.post("/proposals", json={"body": "x", "sources": given}, headers=key).json()
    assert made["sources"] == ["https://example.org/a", *given[1:4]]
    assert api.post("/proposals", json={"body": "x"}, headers=key).status_code == 409
    log = here / api.approve(made["proposal_id"]).json()["approval_log_path"]
    assert "https://example.org/a" in log.read_text()
    assert "gone" not in notetree("check").out.lower()
    for bad in (["x"] * 33, ["x" * 2001], "x", [1]):
        assert api.post("/proposals", json={"body": "x", "sources": bad}).status_code == 400


def test_sources_and_pictures_are_withheld_once_their_folder_is_closed(serve, here):
    api, viewer = serve(), bearer("viewer")
    proposal = api.propose(operations=[attach("a/b.png", PNG)], sources=["walnut"])
    shown = page_of(api, proposal, viewer).text
    assert ("<img" in shown, "walnut" in shown) == (True, True)
    api.stop()
    write(here, {"config/local.yaml": "ignore: [a]\n"})
    said = [(api := serve()).get("/proposals", headers=viewer), page_of(api, proposal, viewer)]
    assert not any("<img" in one.text or "walnut" in one.text for one in said)


def test_each_kind_with_a_type_is_one_that_notes_link_to():
    assert all(ATTACHMENT.search(f"a.{kind}") for kind in TYPES)


def test_attachments_are_listed_filtered_and_paged(serve, here):
    files = {"a/1.png": PNG, "a/b/2.PDF": PDF, "ab/1.png": PNG, "Cafe\u0301.mp3": b"x"}
    write(
        here, files | {"N.md": "![](a/1.png) [[2.PDF]]\n", "M.md": "![](ab/1.png)\n", "k.key": ""}
    )
    api = serve()

    def paths(**query):
        found = api.get("/attachments", params=query).raise_for_status().json()
        return [one["path"] for one in found["attachments"]]

    assert paths() == ["Café.mp3", "a/1.png", "a/b/2.PDF", "ab/1.png"]
    assert paths(folder="a/") == paths(note_ref="note:N.md") == ["a/1.png", "a/b/2.PDF"]
    assert paths(mime_class="document") == ["a/b/2.PDF"]
    assert paths(path="Cafe\u0301.mp3", source="vault_file", vault_id="default") == ["Café.mp3"]
    assert paths(source="embedded_url") == paths(path="k.key") == []
    first = api.get("/attachments?limit=3").json()
    assert (first["total"], first["truncated"]) == (4, True)
    assert paths(cursor=first["next_cursor"]) == ["ab/1.png"]
    for query in ("foldr=a", "scope=org", "mime_class=pdf", "limit=501", "folder=../a"):
        assert api.get(f"/attachments?{query}").status_code == 400
    record = api.get(f"/attachments/{first['attachments'][1]['attachment_id']}").json()[
        "attachment"
    ]
    assert [record[key] for key in ("mime_type", "byte_size", "linked_note_refs")] == [
        *("image/png", len(PNG), ["note:N.md"])
    ]
    assert api.get(f"/attachments/{attachment_id('Café.mp3')}/content").content == b"x"
    assert "attachments" in api.get("/settings").json()["features"]


@pytest.mark.posix("quotes and line breaks in a file's name")
def test_bytes_come_as_a_download_within_the_limit_and_the_scope(serve, here):
    name = 'é";\r\nX-Set: 1.svg'
    write(here, {name: "<svg/>", "odd.png": PNG, "huge.mp4": bytes(MAX_BYTES + 1)})
    api = serve()
    reply = api.get(content := f"/attachments/{attachment_id(name)}/content")
    assert reply.content == b"<svg/>"
    assert reply.headers["content-disposition"] == f"attachment; filename*=UTF-8''{quote(name)}"
    assert reply.headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in reply.headers["content-security-policy"]
    huge = f"/attachments/{attachment_id('huge.mp4')}"
    assert (api.get(huge).status_code, api.get(f"{huge}/content").status_code) == (200, 413)
    for scopes, status in ((["vault:read"], 403), (["vault:read", "attachments:read"], 200)):
        hosted = signed_in(scopes=scopes, exp=2**33)
        assert api.get("/attachments", headers=hosted).status_code == 200
        assert api.get(content, headers=hosted).status_code == status
    (here / name).unlink()
    assert api.get(content).status_code == 404

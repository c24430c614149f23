"""A proposal puts no text into a note that is run as code."""

import pytest

from support import files_in, write

VAULT = {
    "tour.mdx": "# Tour\n\nSee [the shed](shed.md) and [[shed#Roof]].\n",
    "shed.md": "# Shed\n\n## Roof\n\nIt leaks in the spring.\n",
}


def move(source, to):
    return {"op": "move", "from": source, "to": to}


@pytest.fixture
def api(serve, here):
    write(here, VAULT)
    return serve()


@pytest.mark.parametrize(
    "draft",
    [
        {"path": "tour.mdx", "body": "{run()}"},
        {"path": "new.Rmd", "frontmatter": {"knit": "run()"}},
        {"operations": [{"op": "replace", "path": "tour.mdx", "old": "See", "new": "Visit"}]},
        {"operations": [{"op": "delete", "path": "tour.mdx"}]},
        {"operations": [move("shed.md", "shed.qmd")]},
        {"operations": [move("tour.mdx", "tour.Rmd")]},
        {"operations": [move("tour.mdx", "tour.md")]},
        {"operations": [move("tour.mdx#Tour", "#Walk")]},
        {"operations": [move("shed.md#Roof", "tour.mdx")]},
        {"operations": [move("shed.md#Roof", "#{run()}")]},
    ],
)
def test_a_proposal_that_would_write_one_is_refused(api, draft):
    reply = api.post("/proposals", json=draft)
    assert (reply.status_code, "run as code" in reply.text) == (400, True)


def test_a_symlink_is_no_way_in(api, here):
    (here / "door.md").symlink_to("tour.mdx")
    assert "run as code" in api.post("/proposals", json={"path": "door.md", "body": "x"}).text


def test_a_proposal_does_not_follow_its_note_into_one(api, notetree, here):
    proposal = api.propose(path="shed.md", body=VAULT["shed.md"] + "\n{run()}\n")
    assert notetree("mv", "shed.md", "shed.mdx").code == 0
    assert "run as code" in api.approve(proposal).text
    assert files_in(here)["shed.mdx"] == VAULT["shed.md"]


def test_one_is_renamed_and_repaired_with_no_stamp_and_that_can_be_reverted(api, here):
    moves = [move("shed.md", "barn.md"), move("tour.mdx", "walk.mdx")]
    api.approve(proposal := api.propose(operations=moves)).raise_for_status()
    assert files_in(here)["walk.mdx"] == VAULT["tour.mdx"].replace("shed.", "barn.").replace(
        "shed#", "barn#"
    )
    api.approve(api.post(f"/proposals/{proposal}/revert").json()["proposal_id"]).raise_for_status()
    assert files_in(here)["tour.mdx"] == VAULT["tour.mdx"]

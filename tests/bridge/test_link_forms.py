"""The server follows links in bases, in queries and without an extension, as `mv` does."""

import pytest

from farm import move
from support import files_in, write

OBSIDIAN = {
    ".obsidian/app.json": "{}",
    "Shelf.base": 'filters: link("@") == secret\n',
    "Home.md": "```dataview\nLIST FROM [[@|secret]]\n```\n",
}
LOGSEQ = {"logseq/config.edn": "{}", "Home.md": "- secret #@\n"}
SITE = {".vitepress/config.ts": "", "Home.md": "[secret](./@?secret=1)\n"}


@pytest.mark.parametrize("vault", [OBSIDIAN, LOGSEQ, SITE], ids=["obsidian", "logseq", "site"])
def test_backlinks_are_body_free_and_a_move_repairs_them(serve, here, vault):
    def linking_to(name):
        return {path: text.replace("@", name) for path, text in vault.items()}

    write(here, {**linking_to("Books"), "Books.md": "Read.\n"})
    reply = (api := serve()).get("/backlinks", params={"path": "Books.md"})
    linking = {path for path, text in vault.items() if "@" in text}
    assert {one["path"] for one in reply.json()["backlinks"]} == linking
    assert "secret" not in reply.text
    api.approve(api.propose(operations=[move("Books.md", "Reading.md")])).raise_for_status()
    assert all(files_in(here)[path].endswith(linking_to("Reading")[path]) for path in linking)


def test_a_link_from_a_very_deep_path_is_no_server_error(serve, here):
    write(here, {"Books.md": ""})
    query = {"link": "Books", "path": "a/" * 1500 + "b.md"}
    assert serve().get("/resolve-link", params=query).status_code < 500

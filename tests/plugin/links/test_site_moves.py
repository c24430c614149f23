"""Moving the folders of a site that another tool builds."""

from support import write


def test_a_site_that_moves_whole_keeps_the_links_from_its_root(notetree, here):
    links = "[a](/guide/setup) [b](guide/setup) [c](/guide/)"
    write(here, {"docs/.vitepress/config.ts": "", "docs/guide/setup.md": "", "docs/a.md": links})
    assert notetree("mv", "docs", "web/site").code == 0
    assert (here / "web/site/a.md").read_text() == links


def test_links_from_the_sites_root_follow_a_folder_in_it(notetree, here):
    links = "[a](/guide/setup) [b](guide/setup) [c](/guide/)"
    write(here, {"docs/.vitepress/config.ts": "", "docs/guide/setup.md": "", "docs/a.md": links})
    assert "docs/a.md:1" in notetree("mv", "docs/guide", "docs/start").err
    assert (here / "docs/a.md").read_text() == links.replace("guide/setup", "start/setup")


def test_links_from_a_pages_address_are_named_when_the_page_changes_folder(notetree, here):
    pages = {"content/posts/a.md": "[b](../b)\n[c](../c/)\n[up](../)\n", "content/posts/b.md": ""}
    write(here, {"hugo.toml": "", **pages})
    done = notetree("mv", "content/posts/a.md", "content/old/a.md")
    assert "content/old/a.md:1,3\n" in done.err
    assert "content/old/a.md:2\n" in done.err

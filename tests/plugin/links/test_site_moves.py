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

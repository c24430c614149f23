"""Sites that a tool builds from notes, by rules for links that we do not know.

We know only what shows that such a tool is at work, and the two ways in which it can make a link
that we would write wrong.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from notetree.paths import moved_path


class SiteTool(NamedTuple):
    name: str
    # What the tool keeps in the site's root. A sign of two words needs both of those names.
    signs: tuple[str, ...]
    # Whether a wikilink is `[[label|note#slug]]`.
    has_label_first: bool = False
    # Whether punctuation, accents and leading digits give another anchor than on GitHub.
    has_own_slugs: bool = False


class Site(NamedTuple):
    tool: SiteTool
    # The site's root in the vault. It ends in a slash, unless it is empty.
    folder: str


def _script_names(stem: str) -> tuple[str, ...]:
    return tuple(f"{stem}.{extension}" for extension in ("js", "mjs", "cjs", "ts", "mts"))


# Stands in a listing for the folder's own name, if that is as a clone of a wiki has it.
WIKI_CLONE = "*.wiki"
_HUGO_SIGNS = ("hugo.toml", "hugo.yaml", "hugo.yml", "hugo.json", ".hugo_build.lock")
_OLDER_HUGO_SIGNS = ("config.toml content", "config.yaml content", "archetypes content")
_TOOLS = (
    SiteTool("VitePress", (".vitepress",), has_own_slugs=True),
    SiteTool("VuePress", (".vuepress",), has_own_slugs=True),
    SiteTool("Docusaurus", _script_names("docusaurus.config")),
    SiteTool("Sphinx", ("conf.py", ".readthedocs.yml", ".readthedocs.yaml"), has_own_slugs=True),
    SiteTool("MyST", ("myst.yml",), has_own_slugs=True),
    SiteTool("Hugo", (*_HUGO_SIGNS, *_OLDER_HUGO_SIGNS)),
    SiteTool("Jekyll", ("_config.yml", "_config.yaml")),
    SiteTool("Pelican", ("pelicanconf.py",), has_own_slugs=True),
    SiteTool("Quarto", ("_quarto.yml", "_quarto.yaml"), has_own_slugs=True),
    SiteTool("R Markdown", ("_bookdown.yml", "_site.yml"), has_own_slugs=True),
    SiteTool("mdBook", ("book.toml",)),
    SiteTool("Astro", _script_names("astro.config")),
    SiteTool("Eleventy", (".eleventy.js", *_script_names("eleventy.config")), has_own_slugs=True),
    SiteTool("Dendron", ("dendron.yml",), has_label_first=True),
    SiteTool("GitHub's wiki", ("_Sidebar.md", "_Footer.md", WIKI_CLONE), has_label_first=True),
)
_SIGNS = [(set(sign.split()), tool) for tool in _TOOLS for sign in tool.signs]


@dataclass(frozen=True)
class Sites:
    """Finds the site that a note belongs to. `names_in` lists a folder of the vault."""

    names_in: Callable[[str], Iterable[str]]
    _found: dict[str, Site | None] = field(default_factory=dict, compare=False, repr=False)
    _moved: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    def of(self, path: str) -> Site | None:
        """Return the site of the nearest folder above `path` that has a tool's sign."""
        folder = path[: path.rfind("/") + 1]
        if folder not in self._found:
            tool = self._tool_in(folder) or self._tool_beside(folder)
            above = self.of(folder[:-1]) if folder and not tool else None
            self._found[folder] = Site(tool, folder) if tool else above
        return self._found[folder]

    def expect_move(self, old: str, new: str) -> None:
        """Take the folder `new`, which is not there yet, to have the signs that `old` has."""
        self._moved[new] = old
        self._found.clear()

    def _tool_in(self, folder: str) -> SiteTool | None:
        for new, old in self._moved.items():
            folder = moved_path(folder, new, old)
        names = set(self.names_in(folder))
        return next((tool for sign, tool in _SIGNS if sign <= names), None)

    def _tool_beside(self, folder: str) -> SiteTool | None:
        """Return the tool in `website`, if `folder` is the `docs` beside it."""
        is_docs = f"/{folder}".endswith("/docs/")
        return self._tool_in(folder.removesuffix("docs/") + "website/") if is_docs else None

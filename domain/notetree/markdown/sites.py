"""Detect static site generators, such as Hugo or Docusaurus, from their config files.

For each generator we record only the ways in which its link rules differ from GitHub's.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from notetree.paths import moved_path


class UrlLayout(Enum):
    """How a site generator maps files to URLs. Each member shows the URL of `guide/01-setup.md`."""

    # `guide/01-setup`
    FILES = auto()
    # `guide/setup`. An index page has its folder's address. A link may name the file instead.
    UNNUMBERED = auto()
    # Perhaps `guide/01-setup/`, from where `../x` is `guide/x`. A link to the file need not work.
    FOLDERS = auto()
    # `01-setup`, in whichever folder the file is.
    FLAT = auto()


class SiteTool(NamedTuple):
    """A static site generator: the files that reveal it, and how its links differ from GitHub's."""

    name: str
    # Names of files that the tool keeps in the site's root. `"a b"` requires both names.
    signs: tuple[str, ...]
    layout: UrlLayout = UrlLayout.FILES
    # Whether a wikilink is `[[label|note#slug]]`.
    has_label_first: bool = False
    # Whether punctuation, accents and leading digits give another anchor than on GitHub.
    has_own_slugs: bool = False


class Site(NamedTuple):
    """A folder of the vault from which a static site generator builds a site."""

    tool: SiteTool
    # The site's root in the vault. It ends in a slash, unless it is empty.
    folder: str


def _script_names(stem: str) -> tuple[str, ...]:
    """Return `stem` with each JavaScript and TypeScript extension, such as `stem.mjs`."""
    return tuple(f"{stem}.{extension}" for extension in ("js", "mjs", "cjs", "ts", "mts"))


# A folder's listing has this entry if its own name ends in `.wiki`, as that of a wiki's clone does.
WIKI_CLONE = "*.wiki"
_HUGO_SIGNS = ("hugo.toml", "hugo.yaml", "hugo.yml", "hugo.json", ".hugo_build.lock")
_HUGO_CONTENT_SIGNS = [
    f"content {name}" for name in ("config.toml", "config.yaml", "archetypes", "layouts", "themes")
]
_ELEVENTY_SIGNS = (".eleventy.js", *_script_names("eleventy.config"))
_WIKI_SIGNS = ("_Sidebar.md", "_Footer.md", WIKI_CLONE)
_TOOLS = (
    SiteTool("VitePress", (".vitepress",), has_own_slugs=True),
    SiteTool("VuePress", (".vuepress",), has_own_slugs=True),
    SiteTool("Docusaurus", _script_names("docusaurus.config"), UrlLayout.UNNUMBERED),
    SiteTool("Sphinx", ("conf.py", ".readthedocs.yml", ".readthedocs.yaml"), has_own_slugs=True),
    SiteTool("MyST", ("myst.yml",), has_own_slugs=True),
    SiteTool("Hugo", (*_HUGO_SIGNS, *_HUGO_CONTENT_SIGNS), UrlLayout.FOLDERS),
    SiteTool("Jekyll", ("_config.yml", "_config.yaml"), UrlLayout.FOLDERS),
    SiteTool("Pelican", ("pelicanconf.py",), UrlLayout.FOLDERS, has_own_slugs=True),
    SiteTool("Quarto", ("_quarto.yml", "_quarto.yaml"), has_own_slugs=True),
    SiteTool("R Markdown", ("_bookdown.yml", "_site.yml"), has_own_slugs=True),
    SiteTool("mdBook", ("book.toml",)),
    SiteTool("Astro", _script_names("astro.config"), UrlLayout.FOLDERS),
    SiteTool("Gatsby", _script_names("gatsby-config"), UrlLayout.FOLDERS),
    SiteTool("Docsify", (".nojekyll index.html",), has_own_slugs=True),
    SiteTool("Eleventy", _ELEVENTY_SIGNS, UrlLayout.FOLDERS, has_own_slugs=True),
    # In the vault's root, this sign selects the MkDocs dialect instead.
    SiteTool("MkDocs", ("mkdocs.yml", "mkdocs.yaml"), UrlLayout.FOLDERS, has_own_slugs=True),
    SiteTool("Dendron", ("dendron.yml",), has_label_first=True),
    SiteTool("GitHub's wiki", _WIKI_SIGNS, UrlLayout.FLAT, has_label_first=True),
)
_SIGNS = [(set(sign.split()), tool) for tool in _TOOLS for sign in tool.signs]
# No real site has more levels of folders, but a path that a client sends may.
_MOST_FOLDERS = 100
_TOOLS_BY_SUFFIX = {"mdx": "MDX", "qmd": "Quarto", "rmd": "R Markdown"}


def tool_of_suffix(path: str) -> str | None:
    """Return "MDX", "Quarto" or "R Markdown" if `path` has that tool's extension, else None."""
    return _TOOLS_BY_SUFFIX.get(path.rpartition(".")[2].lower())


@dataclass(frozen=True)
class Sites:
    """Finds and caches the generated site that a note belongs to, by looking for config files.

    `names_in` returns the file names in a folder of the vault.
    """

    names_in: Callable[[str], Iterable[str]]
    _found: dict[str, Site | None] = field(default_factory=dict, compare=False, repr=False)
    _moved: dict[str, str] = field(default_factory=dict, compare=False, repr=False)

    def of(self, path: str) -> Site | None:
        """Return the generated site that the file `path` is in, or None.

        Its root is the nearest enclosing folder that has a generator's config, or that is called
        `docs` and has a sibling `website` with one.
        """
        folder = path[: path.rfind("/") + 1]
        if folder not in self._found:
            if folder.count("/") > _MOST_FOLDERS:
                return None
            tool = self._tool_in(folder) or self._tool_beside(folder)
            above = self.of(folder[:-1]) if folder and not tool else None
            self._found[folder] = Site(tool, folder) if tool else above
        return self._found[folder]

    def expect_move(self, old: str, new: str) -> None:
        """Record that the folder `old` will move to `new`, for finding site generators' configs.

        From now on, a config file in `old` counts as if it were already in `new`.
        """
        self._moved[new] = old
        self._found.clear()

    def _tool_in(self, folder: str) -> SiteTool | None:
        """Return the site generator whose config files are directly in `folder`, or None."""
        for new, old in self._moved.items():
            folder = moved_path(folder, new, old)
        names = set(self.names_in(folder))
        return next((tool for sign, tool in _SIGNS if sign <= names), None)

    def _tool_beside(self, folder: str) -> SiteTool | None:
        """Return the site generator set up in `x/website/` if `folder` is `x/docs/`, or None."""
        is_docs = f"/{folder}".endswith("/docs/")
        return self._tool_in(folder.removesuffix("docs/") + "website/") if is_docs else None

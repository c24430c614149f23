"""How each tool reads links. Wikilinks follow Obsidian everywhere but in Logseq."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from notetree.markdown.sites import Site, Sites, UrlLayout
from notetree.text.words import nfc

# In MDX a component holds Markdown, which may be indented.
_MDX_ELEMENT = rb"(?m)^[ \t]*+(<[A-Z]|</(?=[A-Z]))"
# Imports and exports, comments other than a heading's `{/* #id */}`, and the values of props.
_MDX_CODE = (
    rb"(?m)^(?:import|export) .*(?:\n(?![`~]{3}).*\S.*)*+"
    rb"|\{/\*(?! +#[^\s\[<*]++ +\*/)(?:[^{*]|\*(?!/))*+|=\{[^{}]*+"
)


class Dialect(NamedTuple):
    name: str
    # What in a vault's root shows that it is this tool's.
    signs: tuple[str, ...] = ()
    # An editor finds a file by its name in any case, and offers to create a note that is missing.
    # Otherwise the notes are web pages, whose Markdown links must be exact.
    is_editor: bool = False
    # Whether one root may hold several vaults, as one for each language. Of the files with one
    # name, a link then means the nearest. Obsidian looks below the note, and then anywhere.
    has_several_vaults: bool = True
    # Whether a wikilink names a page, by its title or an alias, and never a heading.
    has_pages: bool = False
    # Whether `[text][label]` needs a definition in the same note.
    needs_definitions: bool = True
    # Whether an anchor is Python-Markdown's: without accents, and `a_1` for the second `a`.
    has_ascii_slugs: bool = False
    # Matches a line that opens a block of indented Markdown, which CommonMark would take for code.
    # The parser is shown a bullet in place of the pattern's group.
    container: bytes = b""
    # Matches code that CommonMark would take for text.
    code: bytes = b""
    # The folder from which a site is built. The notes outside it are read on GitHub.
    site: str = ""
    # Whether that site has a folder for each page.
    has_folder_addresses: bool = False
    # The tool's own folder, whose files are no notes.
    own_folder: tuple[str, ...] = ()
    # Finds the sites in the vault that other tools build.
    other_sites: Sites | None = None
    # The site that a note is in. Only the dialect that `at` returns for that note has it.
    other_site: Site | None = None

    def at(self, path: str) -> "Dialect":
        """Return the dialect in which the note at `path` is read."""
        own = self if path.startswith(self.site) else GITHUB
        if self.other_sites and (site := self.other_sites.of(path)):
            own = own._replace(other_site=site)
        if path[-4:].lower() == ".mdx":
            own = own._replace(container=_MDX_ELEMENT, code=_MDX_CODE)
        return own

    @property
    def layout(self) -> UrlLayout:
        return self.other_site.tool.layout if self.other_site else UrlLayout.FILES

    @property
    def has_label_first(self) -> bool:
        """Say whether a wikilink is `[[label|note]]`."""
        return bool(self.other_site and self.other_site.tool.has_label_first and not self.is_editor)


GITHUB = Dialect("github")
OBSIDIAN = Dialect("obsidian", (".obsidian",), is_editor=True, has_several_vaults=False)
LOGSEQ = Dialect(
    "logseq",
    ("logseq/",),
    is_editor=True,
    has_pages=True,
    needs_definitions=False,
    # A heading that is no item can have items under it.
    container=rb"(?m)^(#[# ])(?=.*\n(?:[\w-]+:: .*\n)*\t+- )",
    code=rb"(?s)#\+BEGIN_(QUERY|SRC|EXAMPLE|EXPORT|COMMENT)\b(?:(?!#\+BEGIN_).)*?#\+END_\1",
    own_folder=("logseq/",),
)
MKDOCS = Dialect(
    "mkdocs",
    ("mkdocs.yml", "mkdocs.yaml"),
    has_ascii_slugs=True,
    # An admonition, a tab or a definition.
    container=rb'(?m)^[ \t]*+(!!! |\?\?\?[ +]|===[ +!](?= ?")|:   )',
    site="docs/",
    has_folder_addresses=True,
)
# The first whose sign is there is taken.
DIALECTS = {dialect.name: dialect for dialect in (OBSIDIAN, LOGSEQ, MKDOCS, GITHUB)}


def mkdocs_dialect(settings: str) -> Dialect:
    """Return the dialect that a `mkdocs.yml` sets up. Only MkDocs can load it, so we search it."""
    settings = re.sub(r"(?m)(?:^|\s)#.*", "", settings)
    folder = re.search(r"""(?m)^docs_dir:[ \t]*["']?(?:\./)?([^"'\r\n]*)""", settings)
    site = folder[1].strip().rstrip("/") if folder else "docs"
    return MKDOCS._replace(
        site="" if site in ("", ".") else f"{site}/",
        has_ascii_slugs="slugify:" not in settings,
        has_folder_addresses=not re.search(r"(?mi)^use_directory_urls:\s*(?:false|no)", settings),
        # These plugins give a note the labels of other pages.
        needs_definitions=not re.search(r"autorefs|mkdocstrings|auto_append", settings),
    )


class Slugs:
    """Gives the headings of one note their anchors, in the order of the text."""

    def __init__(self, dialect: Dialect) -> None:
        self._is_ascii = dialect.has_ascii_slugs
        self._joint = "_" if dialect.site or self._is_ascii else "-"
        self._repeats: dict[str, int] = {}

    def next(self, heading: str) -> str:
        slug = plain = _ascii_slug(heading) if self._is_ascii else _github_slug(heading)
        while slug in self._repeats or (self._is_ascii and not slug):
            self._repeats[plain] = self._repeats.get(plain, 0) + 1
            slug = f"{plain}{self._joint}{self._repeats[plain]}"
        self._repeats[slug] = 0
        return slug


def has_one_slug(heading: str) -> bool:
    """Say whether a heading is so plain that every site's tool gives it the same anchor."""
    words = unicodedata.normalize("NFKD", heading.replace("`", "").rstrip("?!.:"))
    return re.fullmatch(r"(?!\d)[^\W_]+(?:[ -][^\W_]+)*", words) is not None


def undecorated_slug(heading: str) -> str:
    """Return a heading's slug without what sites leave out: `{.class}`, a tag or an `:emoji:`."""
    return _github_slug(re.sub(r"\{[^{}#]*\}|<[^<>]*>|:[a-z_+-]+:", "", heading).strip())


def _github_slug(heading: str) -> str:
    def if_mark(found: re.Match[str]) -> str:
        return found[0] if unicodedata.category(found[0])[0] == "M" else ""

    return re.sub(r"[^\w -]", if_mark, nfc(heading).lower()).replace(" ", "-")


def _ascii_slug(heading: str) -> str:
    plain = unicodedata.normalize("NFKD", heading).encode("ascii", "ignore").decode()
    return re.sub(r"[-\s]+", "-", re.sub(r"[^\w\s-]", "", plain).strip().lower())


@lru_cache(maxsize=1 << 14)
def heading_key(source: str) -> str:
    """Return the key by which Obsidian matches a heading's source with a wikilink's anchor."""
    return " ".join(
        re.sub(r"""[!"#$%&()*+,.:;<=>?@^`{|}~/\[\]\\]""", " ", nfc(source)).split()
    ).lower()

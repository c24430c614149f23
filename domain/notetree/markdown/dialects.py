"""The rules by which Obsidian, Logseq, MkDocs and GitHub read links and make heading anchors.

Wikilinks follow Obsidian's rules in every dialect except Logseq's.
"""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from notetree.markdown.sites import Site, Sites, UrlLayout
from notetree.text.words import nfc

# The start of a component's tag, `<Tabs` or `</Tabs`. In MDX it may hold indented Markdown.
_MDX_ELEMENT = rb"(?m)^[ \t]*+(<[A-Z]|</(?=[A-Z]))"
# Imports and exports, comments other than a heading's `{/* #id */}`, and the values of props.
_MDX_CODE = (
    rb"(?m)^(?:import|export) .*(?:\n(?![`~]{3}).*\S.*)*+"
    rb"|\{/\*(?! +#[^\s\[<*]++ +\*/)(?:[^{*]|\*(?!/))*+|=\{[^{}]*+"
)


class Dialect(NamedTuple):
    """The rules by which one tool, such as Obsidian or MkDocs, reads and resolves links."""

    name: str
    # Files or folders in a vault's root that show that the vault uses this tool.
    signs: tuple[str, ...] = ()
    # An editor finds a file by its name in any case, and offers to create a note that is missing.
    # Otherwise the notes are web pages, whose Markdown links must be exact.
    is_editor: bool = False
    # Whether the root may hold several vaults, such as one for each language. If several files have
    # one name, a link then means the nearest. Otherwise, as in Obsidian, it means one below the
    # note's folder, or else any.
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
    # The tool's internal folders, whose files are not notes.
    own_folder: tuple[str, ...] = ()
    # Finds the sites in the vault that other tools build.
    other_sites: Sites | None = None
    # The site that a note is in. Only the dialect that `at` returns for that note has it.
    other_site: Site | None = None

    def at(self, path: str) -> "Dialect":
        """Return these link rules, adjusted for the note at `path`.

        In a MkDocs vault, a note outside the docs folder gets GitHub's rules. An `.mdx` note gets
        MDX's syntax. If a generator such as Hugo builds the note, the result's `other_site` is that
        site.
        """
        dialect = self if path.startswith(self.site) else GITHUB
        if self.other_sites and (site := self.other_sites.of(path)):
            dialect = dialect._replace(other_site=site)
        if path[-4:].lower() == ".mdx":
            dialect = dialect._replace(container=_MDX_ELEMENT, code=_MDX_CODE)
        return dialect

    @property
    def layout(self) -> UrlLayout:
        """Return how the site generator that publishes a note turns file paths into URLs.

        If the note is in no such site (`other_site` is None), URLs simply follow the file paths.
        """
        return self.other_site.tool.layout if self.other_site else UrlLayout.FILES

    @property
    def has_label_first(self) -> bool:
        """Return whether wikilinks are written `[[label|note]]` instead of `[[note|label]]`."""
        return bool(self.other_site and self.other_site.tool.has_label_first and not self.is_editor)


GITHUB = Dialect("github")
OBSIDIAN = Dialect("obsidian", (".obsidian",), is_editor=True, has_several_vaults=False)
LOGSEQ = Dialect(
    "logseq",
    ("logseq/",),
    is_editor=True,
    has_pages=True,
    needs_definitions=False,
    # Logseq nests indented list items under a heading, even if that has no bullet.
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
# In order of precedence: a vault gets the first dialect whose `signs` it has.
DIALECTS = {dialect.name: dialect for dialect in (OBSIDIAN, LOGSEQ, MKDOCS, GITHUB)}


def mkdocs_dialect(settings: str) -> Dialect:
    """Return the link rules for a MkDocs site, given the text of its `mkdocs.yml`.

    The text is searched and not parsed, because it may use YAML tags that only MkDocs can load.
    """
    settings = re.sub(r"(?m)(?:^|\s)#.*", "", settings)
    folder = re.search(r"""(?m)^docs_dir:[ \t]*["']?(?:\./)?([^"'\r\n]*)""", settings)
    site = folder[1].strip().rstrip("/") if folder else "docs"
    return MKDOCS._replace(
        site="" if site in ("", ".") else f"{site}/",
        has_ascii_slugs="slugify:" not in settings,
        has_folder_addresses=not re.search(r"(?mi)^use_directory_urls:\s*(?:false|no)", settings),
        # These plugins let a note use link labels that other pages define.
        needs_definitions=not re.search(r"autorefs|mkdocstrings|auto_append", settings),
    )


class Slugs:
    """Generates the URL anchors for one note's headings, numbering repeats: `a`, `a-1`, `a-2`."""

    def __init__(self, dialect: Dialect) -> None:
        self._is_ascii = dialect.has_ascii_slugs
        self._joint = "_" if dialect.site or self._is_ascii else "-"
        self._repeats: dict[str, int] = {}

    def next(self, heading: str) -> str:
        """Return a unique anchor for `heading`. Call this for each heading, from top to bottom."""
        slug = plain = _ascii_slug(heading) if self._is_ascii else _github_slug(heading)
        while slug in self._repeats or (self._is_ascii and not slug):
            self._repeats[plain] = self._repeats.get(plain, 0) + 1
            slug = f"{plain}{self._joint}{self._repeats[plain]}"
        self._repeats[slug] = 0
        return slug


def has_one_slug(heading: str) -> bool:
    """Return whether `heading` is so plain that all site generators give it the same anchor.

    Roughly, it must be unaccented words joined by single spaces or hyphens, with no digit first.
    """
    words = unicodedata.normalize("NFKD", heading.replace("`", "").rstrip("?!.:"))
    return re.fullmatch(r"(?!\d)[^\W_]+(?:[ -][^\W_]+)*", words) is not None


def undecorated_slug(heading: str) -> str:
    """Return a heading's slug without what sites leave out: `{.class}`, a tag or an `:emoji:`."""
    return _github_slug(re.sub(r"\{[^{}#]*\}|<[^<>]*>|:[a-z_+-]+:", "", heading).strip())


def _github_slug(heading: str) -> str:
    """Return GitHub's anchor for `heading`: `What's new?` gives `whats-new`."""

    def if_mark(found: re.Match[str]) -> str:
        """Return the matched character if it is a combining mark, such as an accent, else ""."""
        return found[0] if unicodedata.category(found[0])[0] == "M" else ""

    return re.sub(r"[^\w -]", if_mark, nfc(heading).lower()).replace(" ", "-")


def _ascii_slug(heading: str) -> str:
    """Return Python-Markdown's anchor for `heading`: `Café menu` gives `cafe-menu`."""
    plain = unicodedata.normalize("NFKD", heading).encode("ascii", "ignore").decode()
    return re.sub(r"[-\s]+", "-", re.sub(r"[^\w\s-]", "", plain).strip().lower())


@lru_cache(maxsize=1 << 14)
def heading_key(source: str) -> str:
    """Return a heading or a wikilink's anchor, normalised as Obsidian does to compare the two.

    The result is in lower case, and most punctuation is replaced by single spaces.
    """
    return " ".join(
        re.sub(r"""[!"#$%&()*+,.:;<=>?@^`{|}~/\[\]\\]""", " ", nfc(source)).split()
    ).lower()

"""Resolve links: find the file of the vault, and the heading or block in it, that a link means."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum, StrEnum
from functools import cached_property, lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from notetree.markdown.dialects import Dialect, heading_key, undecorated_slug
from notetree.markdown.inlines import ATTACHMENT
from notetree.markdown.model import Link, LinkKind
from notetree.markdown.parse import NOTE_SUFFIXES, is_note_path
from notetree.markdown.sites import Site, UrlLayout
from notetree.text.words import nfc

# The start of an external destination: `https:`, `mailto:`, `C:`, `//`, `\`, `~/`, `www.x/`.
_OUTSIDE = re.compile(r"(?i)[a-z][a-z0-9+.-]*:(?! )|//|\\|~(?:[/\\]|\Z)|www\.[^/#]*/")
# What a template or a site generator fills in later.
PLACEHOLDER = re.compile(r"\{\{|\{%|<%|\$\{|%7B%7B")
# The end of a path, without its extension, that names a folder's own page.
INDEX_PAGE = re.compile(r"(?<![^/])(?:_?index|README)\Z")
_WIKI_KINDS = (LinkKind.WIKI, LinkKind.EMBED)
# The notes that an editor finds without their extension.
_MARKDOWN_SUFFIXES = (".md", ".markdown")
_PAGE_SUFFIXES = (*NOTE_SUFFIXES, ".org", ".edn")


class LinkRole(StrEnum):
    """The kind of place that a link is in, such as body text, frontmatter or a query.

    That decides how the link is resolved, checked and rewritten.
    """

    TEXT = "text"
    FIELD = "field"
    # The file of a canvas's card, which is always a whole path.
    CARD = "card"
    # In a base's formula or in a Dataview query.
    QUERY = "query"
    # Logseq's `#tag`, which needs no page.
    TAG = "tag"
    # A link that is repaired but never reported: in a comment, under a `notetree-disable`
    # directive, or a definition that nothing uses.
    SILENT = "silent"


class WrittenLink(NamedTuple):
    """A link to something inside the vault, with the line on which its destination is written.

    For `[text][label]` that is the line of the definition. Unlike a `Link`, it holds no label or
    other text of the note.
    """

    kind: LinkKind
    target: str
    anchor: str
    # Counted from 1. It is 0 in a file that people do not read by lines, such as a canvas.
    line: int = 0
    # The number of its section, the preamble being 0.
    section: int = 0
    role: LinkRole = LinkRole.TEXT

    @property
    def destination(self) -> str:
        """Return the target with its anchor, as in `Trip#Route`."""
        return f"{self.target}#{self.anchor}" if self.anchor else self.target


class Anchor(NamedTuple):
    """A place in a note that a link's `#anchor` can point to: a heading, `^id` or `{#id}`."""

    line: int
    # A heading's level, or 0 for an id.
    level: int
    # A heading's Markdown text, or the id. A block's id starts with `^`.
    name: str
    # What follows `#` in a web page's address.
    slug: str


def is_wiki(link: Link | WrittenLink) -> bool:
    """Return whether `link` is a `[[wikilink]]` or an `![[embed]]`."""
    return link.kind in _WIKI_KINDS


def is_outside(destination: str, kind: LinkKind) -> bool:
    """Return whether a link's `destination` is a URL, or a path to another place on the machine.

    `kind` is the link's syntax. `[[~Inbox]]`, `[[www.shop]]` and `[shop](www.shop.md)` all give
    False, as they name notes.
    """
    if destination[:4].lower() == "www." and kind not in _WIKI_KINDS:
        return "/" in destination or not is_note_path(destination.partition("#")[0])
    return _OUTSIDE.match(destination) is not None


def split_query(target: str) -> tuple[str, str]:
    """Split a Markdown link's `target` into its path and its `?query`, which may be "".

    A question mark in a file name, as in `Why?.md`, starts no query.
    """
    path, sign, rest = target.partition("?")
    is_name = sign and not re.search(r"\.[a-zA-Z]\w{1,7}\Z", path) and "=" not in rest
    if is_name and (not rest or is_note_path(rest) or ATTACHMENT.search(rest)):
        return target, ""
    return path, sign + rest


def file_named(link: Link | WrittenLink) -> str:
    """Return the file name or path in `link`, without its anchor.

    In a Markdown link, `a%20b.md?raw=1` gives `a b.md`.
    """
    return link.target if link.kind in _WIKI_KINDS else unquote(split_query(link.target)[0])


def anchor_named(link: WrittenLink) -> str:
    """Return the heading or id after the `#` of `link`.

    For a Markdown link it is URL-decoded, and loses any `:~:text=` fragment.
    """
    # What follows `:~:` is text for a browser to highlight.
    return link.anchor if is_wiki(link) else nfc(unquote(link.anchor.partition(":~:")[0]))


def path_beside(note_path: str, relative: str) -> str:
    """Return the normalised path that `relative` leads to from the folder of `note_path`."""
    return posixpath.normpath(posixpath.join(posixpath.dirname(note_path), relative))


def base_of(link: WrittenLink, note_path: str, dialect: Dialect) -> str:
    """Return the path of the page against which the relative `link` in `note_path` is resolved.

    That is the note itself, except for an HTML link on a MkDocs site. MkDocs leaves HTML as it is,
    and serves `a/b.md` as `a/b/index.html`.
    """
    is_address = link.kind == LinkKind.HTML and dialect.at(note_path).has_folder_addresses
    return as_folder_page(note_path) if is_address else note_path


def as_folder_page(note_path: str) -> str:
    """Return the page that a site with a folder per page builds: `a/b.md` gives `a/b/index.html`.

    The path of an index page or a README is returned unchanged.
    """
    stem = note_path.rpartition(".")[0]
    return note_path if INDEX_PAGE.search(stem) else f"{stem}/index.html"


def public_destination(link: Link | WrittenLink, note_path: str) -> str | None:
    """Return the destination of `link` for a report that must reveal none of a note's text.

    Return None if the link, which is in `note_path`, may point outside the vault. A Markdown link
    loses any `?query` and `:~:text=` fragment.
    """
    target = file_named(link).replace("\\", "/")
    folder, _, name = target.rpartition("/")
    # Without a scheme, `example.org/a` and `ann@example.org` still name something outside.
    looks_local = not re.search(r"\w[.:]\w", folder.partition("/")[0]) and (
        not re.search("[.@]", name) or is_note_path(name) or ATTACHMENT.search(name)
    )
    leaves_vault = f"{path_beside(note_path, target)}/".startswith(("/", "../"))
    if leaves_vault or is_outside(target, link.kind):
        return None
    if is_wiki(link):
        return link.destination
    if not looks_local:
        return None
    # A query, or a fragment that quotes text, is no part of a path.
    anchor = link.anchor.partition(":~:")[0]
    return split_query(link.target)[0] + (f"#{anchor}" if anchor else "")


@lru_cache(maxsize=1 << 16)
def file_key(path: str) -> str:
    """Return the key under which links to `path` are indexed: its file name in lower case.

    A note's extension is removed, so `Trips/Rome.md` gives `rome`.
    """
    name = _folded(path.rpartition("/")[2]).strip()
    return name.rpartition(".")[0] if is_note_path(name) else name


def page_name(path: str) -> str:
    """Return the Logseq page name for the file `path`: `garden___beds.md` gives `garden/beds`."""
    return unquote(path.rpartition("/")[2].rpartition(".")[0].replace("___", "/"))


def _folded(name: str) -> str:
    """Normalise `name` for comparing file names: lower case, NFC, and no non-breaking spaces."""
    return name.lower() if name.isascii() else nfc(name).lower().replace("\xa0", " ")


class FileIndex:
    """An index of a vault's paths that finds the file to which a link points.

    `titles` returns a map from the titles and aliases of Logseq pages to their paths.
    `has_own_address` says whether a note's frontmatter sets its URL on a site.
    """

    def __init__(
        self,
        paths: Iterable[str],
        dialect: Dialect,
        titles: Callable[[], Mapping[str, str]] = dict,
        has_own_address: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._paths = {path for path in paths if not path.startswith(dialect.own_folder)}
        self._dialect, self._titles, self._has_own_address = dialect, titles, has_own_address
        self._nearest: dict[str, dict[str, str]] = {}

    def resolve(self, link: WrittenLink, note_path: str) -> str | None:
        """Return the path that `link` in `note_path` points to, or None if no file matches.

        A link that names no file, such as `#heading`, gives `note_path`.
        """
        if not link.target:
            return note_path
        if link.role == LinkRole.CARD and not self._dialect.has_several_vaults:
            return self._in_any_case(link.target)
        if link.kind not in _WIKI_KINDS:
            return self._resolve(link, note_path)
        # Most wikilinks give a whole path, or a name that only one note has.
        return self._plain_names.get(link.target) or self._resolve(link, note_path)

    def exactly(self, link: WrittenLink, note_path: str) -> str | None:
        """Return the path of the file that a browser would reach by `link` in `note_path`, or None.

        The link is read from the note's folder, or from the website's root if it starts with `/`. A
        file outside the site's folder gives None. Letter case must match, but a note's extension
        may usually be left out, as on many sites.
        """
        name, dialect = nfc(file_named(link)), self._dialect.at(note_path)
        site = dialect.other_site
        if name[:1] == "/":
            bases = [site.folder, dialect.site] if site else [dialect.site]
        else:
            bases = [base_of(link, note_path, dialect)]
        for base in bases:
            path = path_beside(base, name.removeprefix("/"))
            found = path if path in self._paths else None
            # On GitHub, `guide` is the folder even if there is a `guide.md` too.
            if not (found or name.endswith(("/", ".")) or (not site and self.is_folder(path))):
                found = self._at_address(name, path, note_path, site)
            if found and found.startswith(dialect.site):
                return found
        return None

    def named(self, name: str) -> list[str]:
        """Return every file that a wikilink with this name could mean."""
        forms = self._spellings(name)
        whole = filter(None, map(self._in_any_case, forms))
        ending = (path for form in forms for path in self._by_ending.get(_folded(form), ()))
        page = self._page(name) if self._dialect.has_pages else None
        return list(dict.fromkeys([*whole, *ending, *filter(None, [page])]))

    def page_at(self, place: str) -> str | None:
        """Return the file from which most sites would build the URL path `place`, or None.

        For `guide`, `guide.html` and `guide/index.html` that is `guide.md` or `guide/index.md`.
        """
        return self._by_address.get(_address(place.removesuffix(".html")))

    def is_folder(self, path: str) -> bool:
        """Return whether `path` is a folder that contains a file of the vault. The root is "."."""
        return path in self._folders

    def is_below_a_file(self, path: str) -> bool:
        """Return whether a parent folder of `path` is listed in the vault as a file.

        That happens with a symlink, or with a submodule that is not checked out.
        """
        return any(folder[:-1] in self._paths for folder in folder_prefixes(path))

    def _at_address(self, name: str, path: str, note_path: str, site: Site | None) -> str | None:
        """Return the path of the note that a link without a file extension points to, or None.

        `name` is the link's target as written in `note_path`, and `path` is that target from the
        vault's root. Normally the note is `path` plus an extension. But `site`, the generated
        website that the linking note is in, may have other URLs:
        - If it ignores folders, `name` must be the bare name of exactly one of its pages.
        - If it has a folder per page, return None if the link may lead elsewhere there.
        """
        found = self._by_stem.get(path)
        if site and site.tool.layout is UrlLayout.FLAT:
            name = name.removeprefix("./")
            pages = [page for page in self.named(name) if page.startswith(site.folder)]
            return pages[0] if len(pages) == 1 and "/" not in name else None
        if found and site and site.tool.layout is UrlLayout.FOLDERS:
            by_address = self._by_stem.get(path_beside(as_folder_page(note_path), name), found)
            pages = [found] if name[0] == "/" else [found, note_path]
            return None if by_address != found or any(map(self._has_own_address, pages)) else found
        return found

    def _resolve(self, link: WrittenLink, note_path: str) -> str | None:
        """Return the file that `link` in `note_path` points to, or None.

        A wikilink, or any link in the vault of an editor such as Obsidian, is tried as a path
        ignoring letter case, and then as the end of a path. In a Logseq vault it is first tried as
        a page name. Any other link is resolved as a browser would.
        """
        folder = note_path[: note_path.rfind("/") + 1]
        dialect, name = self._dialect.at(note_path), file_named(link)
        if not (is_wiki(link) or dialect.is_editor):
            return self.exactly(link, note_path)
        if dialect.has_pages and (page := self._page(name)):
            return page
        is_relative = name.startswith(("./", "../"))
        places = [path_beside(folder, name)] if is_relative or not is_wiki(link) else []
        if dialect.has_pages or not is_relative:
            # Logseq resolves `../assets/a.png` from the root, wherever the page is.
            places.append(name.lstrip("./") if is_relative else name.lstrip("/"))
        for place in places:
            for form in self._spellings(place):
                if found := self._in_any_case(form):
                    return found
        for form in self._spellings(_folded(name)):
            if form in self._by_ending:
                return self._nearest_match(form, folder)
        return None

    def _spellings(self, name: str) -> list[str]:
        """Return the file names that a link to `name` may mean, in the order in which to try them.

        `a` gives `a.md` and the like for other note extensions, and then `a`. A `name` that has an
        extension already, such as `a.png`, comes first instead of last.
        """
        suffixes = _MARKDOWN_SUFFIXES if self._dialect.is_editor else NOTE_SUFFIXES
        notes = [name + suffix for suffix in suffixes]
        return [name, *notes] if name.rfind(".") > name.rfind("/") else [*notes, name]

    def _in_any_case(self, path: str) -> str | None:
        """Return the vault's file at `path`, ignoring case if nothing matches exactly, or None."""
        return path if path in self._paths else self._by_folded.get(_folded(path))

    def _nearest_match(self, ending: str, folder: str) -> str:
        """Return the file that a link in `folder` means, of those whose paths end in `ending`.

        The shortest such path below `folder` wins. If there is none, the shortest anywhere wins.
        But in a repository that may hold several vaults, the folders above `folder` are searched
        before that, nearest first.
        """
        if len(paths := self._by_ending[ending]) == 1:
            return paths[0]
        if ending not in self._nearest:
            self._nearest[ending] = {
                above: path for path in reversed(paths) for above in folder_prefixes(path)
            }
        near = folder_prefixes(folder) if self._dialect.has_several_vaults else [folder]
        return next(filter(None, map(self._nearest[ending].get, near)), paths[0])

    def _page(self, name: str) -> str | None:
        """Return the path of the Logseq page or alias `name`, ignoring letter case, or None."""
        return self._pages.get(_folded(name))

    @cached_property
    def _plain_names(self) -> dict[str, str]:
        """Map the name and path, without `.md`, of each note with a unique file name to its path.

        For example, `Rome` and `Trips/Rome` both give `Trips/Rome.md`. This is a shortcut for
        resolving wikilinks. It is empty in a Logseq vault.
        """
        if self._dialect.has_pages:
            return {}
        names = {path: path.rpartition("/")[2] for path in self._paths}
        counts = Counter(map(_folded, names.values()))
        plain = {}
        for path, name in names.items():
            if name.endswith(".md"):
                folded = _folded(name)
                if counts[folded] == 1 and folded[:-3] not in counts:
                    plain[name[:-3]] = plain[path[:-3]] = path
        return plain

    @cached_property
    def _pages(self) -> dict[str, str]:
        """Map each Logseq page name, title and alias, in lower case, to the page's path."""
        pages = sorted(path for path in self._paths if path.lower().endswith(_PAGE_SUFFIXES))
        # Older graphs write a dot for the slash of a namespace.
        dotted = {page_name(path).replace(".", "/"): path for path in pages}
        names = (dotted, self._titles(), {page_name(path): path for path in pages})
        return {_folded(name): path for by_name in names for name, path in by_name.items()}

    @cached_property
    def _by_stem(self) -> dict[str, str]:
        """Map each note's path without its extension to its path. `a.md` wins over `a.mdx`."""
        notes = sorted(filter(is_note_path, self._paths), key=str.lower, reverse=True)
        return {path.rpartition(".")[0]: path for path in notes}

    @cached_property
    def _by_address(self) -> dict[str, str]:
        """Map the URL path that a generated site would give each non-attachment file to that file.

        If several files have one URL, as `a.md` and `a.rst` do, the note wins.
        """
        pages = sorted(path for path in self._paths if not ATTACHMENT.search(path))
        return {_address(posixpath.splitext(p)[0]): p for p in sorted(pages, key=is_note_path)}

    @cached_property
    def _by_folded(self) -> dict[str, str]:
        """Map each file's path in lower case to its real path, ordered from shortest to longest.

        Of paths that differ only in letter case, just one is kept.
        """
        return {_folded(path): path for path in sorted(sorted(self._paths), key=len)}

    @cached_property
    def _by_ending(self) -> dict[str, Sequence[str]]:
        """Map each lower-case path suffix, such as `b/c.md` for `a/b/c.md`, to the paths with it.

        A suffix starts after a slash, so a whole path is not one. The paths are sorted shortest
        first.
        """
        endings: dict[str, list[str]] = defaultdict(list)
        for ending, path in self._by_folded.items():
            while ending := ending.partition("/")[2]:
                endings[ending].append(path)
        return dict(endings)

    @cached_property
    def _folders(self) -> set[str]:
        """Return every folder that contains a file at any depth, and "." for the root."""
        parents = {path[: path.rfind("/") + 1] for path in self._paths}
        return {".", *(folder[:-1] for parent in parents for folder in folder_prefixes(parent))}


def _address(stem: str) -> str:
    """Return the URL path of a page, given its path without extension: `a/index` gives `a`."""
    return posixpath.normpath(INDEX_PAGE.sub("", stem))


def folder_prefixes(path: str) -> Iterator[str]:
    """Yield the folders that contain `path`, nearest first: `a/b/c.md` gives `a/b/` and `a/`."""
    end = len(path)
    while (end := path.rfind("/", 0, end)) > 0:
        yield path[: end + 1]


class Fit(IntEnum):
    """How closely a link's `#anchor` matches a heading: not at all, loosely, or wholly.

    In a loose match only the letters and digits agree, as in `#what-s-new` and "What's new?".
    """

    NONE = 0
    # Only the letters and digits agree, as between `#what-s-new` and "What's new?".
    LETTERS = 1
    WHOLE = 2


def _letters(slug: str) -> str:
    """Return only the letters and digits of `slug`."""
    return re.sub(r"[\W_]", "", slug)


class AnchorIndex:
    """An index of one note's headings and ids that finds the one which a link's `#anchor` means."""

    def __init__(self, anchors: Sequence[Anchor]) -> None:
        self._anchors = anchors

    def find(self, link: WrittenLink, *, is_loose: bool, has_wiki_slugs: bool) -> Anchor | None:
        """Return the heading or id that the anchor of `link` points to, or None if there is none.

        With `is_loose`, a Markdown link may give a heading's text in place of its URL slug. With
        `has_wiki_slugs`, a wikilink may give the slug in place of the text.
        """
        name = anchor_named(link)
        if name.startswith("^"):
            return self._ids.get(name.lower())
        if is_wiki(link):
            by_slug = self._slugs.get(name) if has_wiki_slugs else None
            return by_slug or self._heading(name) or self._ids.get(name.lower())
        if is_loose:
            return self._heading(name) or self._slugs.get(name) or self._slugs.get(name.lower())
        return self._slugs.get(name) or self._slugs.get(name.removeprefix("user-content-"))

    def fit_on_a_site(self, link: WrittenLink) -> Fit:
        """Return how well a seemingly broken link's `#anchor` matches any heading of this note.

        It matches wholly, or in its letters and digits only, or not at all. A link that matches may
        still work on a generated website, whose rules for turning headings into anchors are
        unknown.
        """
        if (name := anchor_named(link)) in self._undecorated:
            return Fit.WHOLE
        return Fit.LETTERS if _letters(name) in self._heading_letters else Fit.NONE

    def _heading(self, name: str) -> Anchor | None:
        """Return the first heading that a wikilink's anchor `name` points to, or None.

        `Trip#Route` means the first `Route` that follows `Trip` and has a deeper level. Failing
        that, it is looked up as the text of a single heading.
        """
        found = None
        for key in map(heading_key, filter(None, name.split("#"))):
            line, level = (found.line, found.level) if found else (0, 0)
            later = (anchor for anchor in self._headings.get(key, ()) if anchor.line > line)
            if not (found := next((anchor for anchor in later if anchor.level > level), None)):
                break
        return found or next(iter(self._headings.get(heading_key(name), ())), None)

    @cached_property
    def _headings(self) -> dict[str, list[Anchor]]:
        """Map each normalised heading text to the headings that have it, from top to bottom."""
        headings = defaultdict(list)
        for anchor in self._anchors:
            if anchor.level:
                headings[heading_key(anchor.name)].append(anchor)
        return headings

    @cached_property
    def _undecorated(self) -> set[str]:
        """Return the URL slugs of the note's headings, ignoring `{.class}`, tags and `:emoji:`."""
        return {undecorated_slug(anchor.name) for anchor in self._anchors if anchor.level}

    @cached_property
    def _heading_letters(self) -> set[str]:
        """Return the slugs of all headings, reduced to their letters and digits."""
        return {*map(_letters, self._undecorated)}

    @cached_property
    def _ids(self) -> dict[str, Anchor]:
        """Map each block id and explicit id, in lower case, to its first occurrence."""
        return {
            anchor.name.lower(): anchor for anchor in reversed(self._anchors) if not anchor.level
        }

    @cached_property
    def _slugs(self) -> dict[str, Anchor]:
        """Map each URL slug to the first heading or id that has it."""
        return {anchor.slug: anchor for anchor in reversed(self._anchors) if anchor.slug}

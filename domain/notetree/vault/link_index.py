"""The links of one state of a vault: where each leads, which are broken, and how to write one.

An anchor is a heading or an id that a link can name after `#`. A dialect is one tool's link rules.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain
from posixpath import splitext
from typing import NamedTuple

from notetree.errors import BusyError, InputError
from notetree.formats.format import Finding, LintContext, Scan, Severity
from notetree.formats.registry import holds_links, scan_bytes, unreadable
from notetree.markdown.dialects import Dialect
from notetree.markdown.inlines import ATTACHMENT
from notetree.markdown.links import (
    INDEX_PAGE,
    Anchor,
    AnchorIndex,
    FileIndex,
    Fit,
    LinkRole,
    WrittenLink,
    anchor_named,
    as_folder_page,
    base_of,
    file_key,
    file_named,
    folder_prefixes,
    is_wiki,
    page_name,
    path_beside,
    public_destination,
)
from notetree.markdown.model import LinkKind
from notetree.markdown.parse import is_note_path
from notetree.markdown.retargeting import anchor_forms, target_forms, with_path
from notetree.markdown.sites import UrlLayout, tool_of_suffix
from notetree.paths import is_dotted
from notetree.text.words import nfc
from notetree.vault.snapshot import Snapshot, Tracker, text_at, without_progress

BROKEN_LINK, UNWRITTEN_NOTE = "broken-link", "unwritten-note"
_UNCHECKED = (LinkRole.SILENT, LinkRole.TAG)
# Anchors that need no definition: a page's top, lines of its source, and footnotes.
_IMPLIED_ANCHOR = re.compile(
    r"|top|readme|L\d+(?:C\d+)?(?:-L\d+(?:C\d+)?)?|\[\^.*|fn(?:ref)?[:-].*"
)

_NUMBERED = re.compile(r"(?<![^/])\d+[-_. ]")

# With more file names than this, searching a text for each takes longer than parsing its links.
_FEW_KEYS = 20


class Destination(NamedTuple):
    """Where a link leads: a file, and possibly a heading or an id in that file.

    `anchor` is None for a link to the whole file, and if the heading or id was not found.
    """

    path: str
    anchor: Anchor | None = None


class PriorLink(NamedTuple):
    """What a link repair needs to know of a link before a change: its note, and where it led."""

    note_path: str
    destination: Destination
    # Whether it was a Markdown link with the target's whole path. It then gets a whole path again,
    # even if an editor would need less.
    is_exact: bool


class LinkIndex:
    """Resolves, checks and rewrites the links in one version of a vault.

    `scan` returns a file's links and anchors, or None for a kind of file that has none. `is_closed`
    says whether a path is in a folder hidden from the caller. A link to a missing file in such a
    folder is not reported as broken.
    """

    def __init__(
        self,
        paths: Collection[str],
        dialect: Dialect,
        scan: Callable[[str], Scan | None],
        is_closed: Callable[[str], bool] = lambda _: False,
    ) -> None:
        self._is_closed = is_closed
        self.paths, self.dialect, self.scan = paths, dialect, cache(scan)
        self.files = FileIndex(paths, dialect, self._titles, self._has_own_address)
        self._anchors = cache(lambda path: AnchorIndex(self.anchors(path)))

    def links(self, path: str) -> Sequence[WrittenLink]:
        """Return the links that are written in the file `path`."""
        return scan.links if (scan := self.scan(path)) else ()

    def anchors(self, path: str) -> Sequence[Anchor]:
        """Return the headings and ids in the file `path` that a link can name."""
        return scan.anchors if (scan := self.scan(path)) else ()

    def follow(self, link: WrittenLink, path: str) -> Destination | None:
        """Return the file and anchor that `link`, written in `path`, leads to.

        Return None if it leads to no file. If only its heading or block is missing, the result has
        no anchor.
        """
        if (file := self.files.resolve(link, path)) is None:
            return None
        return Destination(file, self.anchor_in(file, link))

    def anchor_in(self, file: str, link: WrittenLink, *, loosely: bool = False) -> Anchor | None:
        """Return the heading or id in `file` that `link` names after its `#`, or None.

        Inexact spellings match too if `loosely` is set, or if the vault is for an editor such as
        Obsidian.
        """
        if not link.anchor:
            return None
        is_editor = self.dialect.is_editor
        has_slugs = not is_editor and self.dialect.at(file).has_label_first
        return self._anchors(file).find(
            link, is_loose=loosely or is_editor, has_wiki_slugs=has_slugs
        )

    def before(self, link: WrittenLink, path: str) -> PriorLink | None:
        """Record where `link`, written in `path`, leads, so that it can be repaired after a change.

        Return None if the link leads to no file.
        """
        if (found := self.follow(link, path)) is None:
            return None
        return PriorLink(path, found, self.is_exact(link, path, found.path))

    def lost(self, link: WrittenLink, path: str) -> str | None:
        """Return the kind of target that `link`, written in `path`, fails to reach.

        That is "note", "attachment", "file", "heading" or "block". Return None if the link works,
        or if that cannot be known.
        """
        if (file := self.files.resolve(link, path)) is None:
            return None if self.is_unknowable(link, path) else _kind_of_file(link)
        return self.lost_anchor(link, file)

    def lost_anchor(self, link: WrittenLink, file: str) -> str | None:
        """Return "heading" or "block" if `link` names one after its `#` that `file` surely lacks.

        Return None if it names none, if the file has it, or if that cannot be known.
        """
        if not link.anchor or self.anchor_in(file, link):
            return None
        name, scan = anchor_named(link), self.scan(file)
        if not (scan and scan.has_all_anchors) or _IMPLIED_ANCHOR.fullmatch(name):
            return None
        return "block" if name.startswith("^") else "heading"

    def anchor_fit(self, link: WrittenLink, file: str) -> Fit:
        """Return whether the `#anchor` of `link` is in `file`: `Fit.WHOLE`, a near fit, or `NONE`.

        WHOLE is also returned if the link has no anchor, or it cannot be checked. For a non-wiki
        link to a page that a site generator builds, the heading slugs that it probably makes are
        tried too. A near fit is such a slug with the same letters and digits as the anchor.
        """
        if not self.lost_anchor(link, file):
            return Fit.WHOLE
        dialect = self.dialect.at(file)
        is_built = dialect.other_sites and (dialect.other_site or tool_of_suffix(file))
        is_guessed = is_built and not is_wiki(link)
        return self._anchors(file).fit_on_a_site(link) if is_guessed else Fit.NONE

    def likely_target(self, link: WrittenLink, path: str) -> str | None:
        """Return the file that `link`, in the note `path`, resolves to, or else a guess, or None.

        The guess is a generated site's page, or a folder, and a wikilink gets none. It is good
        enough to compare two versions of a vault, but not to repair a link.
        """
        if (file := self.files.resolve(link, path)) or is_wiki(link):
            return file
        name, dialect = nfc(file_named(link)), self.dialect.at(path)
        if _is_rooted(link):
            top = dialect.other_site.folder if dialect.other_site else dialect.site
            # A site's pages may lie in any folder above the note, such as `content` or `docs/en`.
            bases = [top] if name == "/" else [top, "", *sorted(folder_prefixes(path))]
        elif dialect.layout is UrlLayout.FOLDERS or dialect.has_folder_addresses:
            bases = [as_folder_page(path), path]
        else:
            bases = [path]
        places = [path_beside(base, name.lstrip("/")) for base in bases]
        is_built = dialect.other_site or dialect.site or name.endswith(".html")
        pages = filter(None, map(self.files.page_at, places if is_built else ()))
        return next(chain(pages, filter(self.files.is_folder, places)), None)

    def is_unknowable(self, link: WrittenLink, path: str) -> bool:
        """Return whether `link`, written in `path`, may work although it resolves to no file.

        Examples are a link into a dot-folder, and a non-wiki link to a folder or to a page that a
        site may generate.
        """
        name, dialect = nfc(file_named(link)), self.dialect.at(path)
        reached = place_reached(link, path, dialect)
        if dialect.layout is UrlLayout.FOLDERS and re.fullmatch(r"\.[./]*", name):
            # `../` means one folder from the page's file, and a different one from its web address.
            return bool(INDEX_PAGE.search(splitext(path)[0]))
        if is_dotted(reached) or self.files.is_below_a_file(reached):
            return True
        if is_wiki(link):
            return False
        if self.files.is_folder(reached) or name.endswith(".html"):
            return True
        if _is_rooted(link):
            # A site's generator may serve `/img/a.png` from any folder.
            is_near = "/" in reached and self.files.is_folder(reached.rpartition("/")[0])
            return not (is_note_path(name) or (is_near and "." in reached.rpartition("/")[2]))
        if link.kind == LinkKind.HTML and dialect.site:
            return "." not in reached.rpartition("/")[2]
        return name.endswith("/") and bool(dialect.is_editor or dialect.site)

    def is_passed_over(self, link: WrittenLink, path: str) -> bool:
        """Return whether `link` in the note `path` leads nowhere, yet is not reported as broken.

        That is so for a tag, which needs no page, and for an address like `/guide/setup`, which may
        be a generated page. Any other wikilink, or a link to a folder, gives False. If True, the
        link is known to be broken only if it reached a file in an earlier version of the vault.
        """
        if link.role == LinkRole.SILENT or (is_wiki(link) and link.role != LinkRole.TAG):
            return False
        if self.files.resolve(link, path):
            return False
        reached, site = place_reached(link, path, self.dialect), self.dialect.at(path).other_site
        places = [reached, site.folder + reached] if site and _is_rooted(link) else [reached]
        is_unknown = self.is_unknowable(link, path) and not any(map(self.files.is_folder, places))
        return link.role == LinkRole.TAG or is_unknown

    def findings(self, path: str) -> Iterator[tuple[WrittenLink, Finding]]:
        """Yield the broken links in the file `path`, each with its report for `notetree check`.

        Some kinds of link are never checked. A link to a missing file is skipped if that file may
        be in a folder hidden from the caller.
        """
        for link in self.links(path):
            if link.role in _UNCHECKED:
                continue
            lost = "extension" if self._needs_extension(link, path) else self.lost(link, path)
            if lost and (self.files.resolve(link, path) or not self._may_be_closed(link, path)):
                yield link, self.finding(link, path, lost)

    def _may_be_closed(self, link: WrittenLink, path: str) -> bool:
        """Return whether `link` may name a file in a folder that is hidden from the caller.

        `path` is the note that has the link. In an editor such as Obsidian, the link is also tried
        from the vault's root.
        """
        bases = [path, ""] if self.dialect.is_editor else [path]
        places = (place_reached(link, base, self.dialect) for base in bases)
        return any(
            self._is_closed(place if splitext(place)[1] else f"{place}.md") for place in places
        )

    def finding(self, link: WrittenLink, path: str, lost: str) -> Finding:
        """Return the finding that `notetree check` reports for a broken `link` in the file `path`.

        `lost` says what is missing, such as "note" or "heading". The finding is an error, with one
        exception, as people often link to notes not yet written. A missing note is only an info if
        the link is in a field, in a query, or in the text of a vault for an editor such as
        Obsidian.
        """
        found = BROKEN_LINK, Severity.ERROR, f"this link leads to no {lost}"
        if lost == "extension":
            found = BROKEN_LINK, Severity.ERROR, "this link leaves out the note's extension"
        # People name a category or an author in a field, and may never write that note.
        elif lost == "note" and link.role in (LinkRole.FIELD, LinkRole.QUERY):
            message = f"this {link.role} names a note that does not exist"
            found = UNWRITTEN_NOTE, Severity.INFO, message
        elif lost == "note" and link.role == LinkRole.TEXT and self.dialect.is_editor:
            found = UNWRITTEN_NOTE, Severity.INFO, "this link names a note not yet written"
        heading_path = (self.scan(path) or Scan()).heading_paths[link.section]
        target = public_destination(link, path)
        return Finding(*found, heading_path, target, link.line or None, link.destination, lost)

    def spelled(
        self, link: WrittenLink, path: str, goal: Destination, before: PriorLink
    ) -> WrittenLink | None:
        """Return `link` rewritten to lead from the note `path` to `goal`, or None if impossible.

        `before` says where the link was and where it led before a rename or move, so that its style
        can be kept. A link that already leads to `goal` is returned unchanged.
        """
        was, now, dialect = before.destination.anchor, goal.anchor, self.dialect.at(path)
        # A section that became a whole note has no heading, and needs no anchor.
        link = link._replace(anchor="") if was and not now else link
        new = to_file = next(self._to_file(link, path, goal.path, before), None)
        if to_file and was and now:
            others = anchor_forms(link, was, now, self.anchors(goal.path), dialect)
            forms = (to_file._replace(anchor=name) for name in chain([link.anchor], others) if name)
            new = next((form for form in forms if self.follow(form, path) == goal), None)
        is_respelled = new and new.target != link.target and self._lacks_extension(new, goal.path)
        if new and is_respelled and dialect.layout is UrlLayout.FOLDERS:
            # The address of `setup/index.md` is `setup`.
            return with_path(new, INDEX_PAGE.sub("", file_named(new)).rstrip("/") or "./")
        return new

    def _to_file(
        self, link: WrittenLink, path: str, file: str, before: PriorLink
    ) -> Iterator[WrittenLink]:
        """Yield the spellings of `link` that lead from the note `path` to `file`, the best first.

        The link as it is comes first, if it works. The others follow the style that it had `before`
        a rename or move. Any `#anchor` is kept, and is not checked.
        """

        def leads_there(candidate: WrittenLink) -> bool:
            """Return whether `candidate` resolves to `file`.

            If the old link gave the file's whole path, the candidate must give it too.
            """
            is_found = self.files.resolve(candidate, path) == file
            return is_found and (not before.is_exact or self.is_exact(candidate, path, file))

        yield from filter(leads_there, [link])
        was, layout = (before.note_path, before.destination.path), self.dialect.at(path).layout
        is_unsure = any(self._has_other_address(page, layout) for page in {path, file} - {was[0]})
        if is_unsure and self._lacks_extension(link, was[1]):
            # With an extension the link names the file, whatever addresses the two pages have.
            link = with_path(link, file_named(link) + splitext(was[1])[1])
        is_unique = len(self.files.named(file.rpartition("/")[2])) == 1
        forms = target_forms(link, was, (path, file), self.dialect.at(path), is_unique)
        yield from filter(leads_there, (link._replace(target=form) for form in forms))

    def is_exact(self, link: WrittenLink, path: str, file: str) -> bool:
        """Return whether `link`, in the note `path`, is a Markdown link giving `file`'s path.

        It is False for a wikilink, and for a link that an editor resolves only by searching for the
        file's name. It is True for a Markdown link that is only an `#anchor`.
        """
        return not is_wiki(link) and (not link.target or self.files.exactly(link, path) == file)

    def _has_own_address(self, path: str) -> bool:
        """Return whether the note `path` sets its own web address, as with a `slug` field."""
        return bool(path in self.paths and (scan := self.scan(path)) and scan.has_own_address)

    def _has_other_address(self, path: str, layout: UrlLayout) -> bool:
        """Return whether a website publishes the note `path` at a URL other than its path.

        `layout` is how the site forms its URLs. With `FILES` or `UNNUMBERED`, a `slug` field gives
        True. With `UNNUMBERED`, so does a name like `01-intro` or `index`, which the site trims.
        Other layouts give False, since there a link may not name the note's file in place of its
        URL.
        """
        is_trimmed = _NUMBERED.search(path) or INDEX_PAGE.search(splitext(path)[0])
        if layout is UrlLayout.UNNUMBERED and is_trimmed:
            return True
        return layout in (UrlLayout.FILES, UrlLayout.UNNUMBERED) and self._has_own_address(path)

    def _lacks_extension(self, link: WrittenLink, file: str) -> bool:
        """Return whether `link` is a web-style link to the note `file` that omits its extension.

        Wikilinks, and any link in an editor such as Obsidian, need no extension and give False.
        """
        if self.dialect.is_editor or is_wiki(link) or not link.target:
            return False
        return is_note_path(file) and not is_note_path(file_named(link))

    def _needs_extension(self, link: WrittenLink, path: str) -> bool:
        """Return whether `link`, in the note `path`, omits a `.md` that GitHub or MkDocs requires.

        It is False for a wikilink, in an editor such as Obsidian, and with other site generators.
        """
        if self.dialect.is_editor or is_wiki(link) or is_note_path(link.target):
            return False
        is_short = self._lacks_extension(link, self.files.resolve(link, path) or "")
        return is_short and not (self.dialect.at(path).other_site or self.is_unknowable(link, path))

    def _titles(self) -> dict[str, str]:
        """Return a map from each page title in the vault to the path of the note that has it."""
        scans = ((path, self.scan(path)) for path in sorted(self.paths, reverse=True))
        return {title: path for path, scan in scans if scan for title in scan.titles}


def place_reached(link: WrittenLink, path: str, dialect: Dialect) -> str:
    """Return the vault path that `link`, written in `path`, names, even if nothing is there."""
    base = dialect.at(path).site if _is_rooted(link) else base_of(link, path, dialect.at(path))
    return path_beside(base, nfc(file_named(link)).lstrip("/"))


def _is_rooted(link: WrittenLink) -> bool:
    """Return whether the path of `link` starts at the root, as with `/a` or a canvas's card."""
    return file_named(link).startswith("/") or link.role == LinkRole.CARD


def _kind_of_file(link: WrittenLink) -> str:
    """Return what `link` seems to name, by its extension: "attachment", "note" or "file"."""
    name = file_named(link)
    if ATTACHMENT.search(name) or name.lower().endswith((".canvas", ".base")):
        return "attachment"
    # `[[Node.js]]` names a note.
    is_note = is_wiki(link) or is_note_path(name) or not re.search(r"\.[a-z]\w{0,5}\Z|/\Z", name)
    return "note" if is_note else "file"


def link_key(link: WrittenLink) -> str:
    """Return the name of the file that `link` names, in lower case, without a note's extension.

    File names are normalised in the same way, so that the two can be compared.
    """
    return file_key(file_named(link))


def name_keys(path: str, dialect: Dialect, titles: Iterable[str] = ()) -> set[str]:
    """Return every `link_key` (normalised target name) that a link to the file `path` can have.

    That is the file's name, and in Logseq also its page name and its `titles`.
    """
    pages = (page_name(path), page_name(path).replace(".", "/"), *titles)
    return set(map(file_key, (path, *pages) if dialect.has_pages else (path,)))


def _may_name(text: str, keys: set[str]) -> bool:
    """Return whether `text` may link to one of the file names `keys`, without parsing the text.

    It may if it has all the ASCII words of some key, or an escape that could hide a letter or a
    digit. Most notes fail this test, and need not be parsed.
    """
    if re.search(r"%(?:3\d|[46][1-9a-f]|[57][\da])|&#|\\[xu]", folded := text.lower()):
        return True
    return any(all(word in folded for word in re.findall("[a-z0-9]+", key)) for key in keys)


class Scanner:
    """Parses files for their links and anchors, and caches the result for each file version."""

    def __init__(
        self, dialect: Dialect, is_closed: Callable[[str], bool] = lambda _: False
    ) -> None:
        """Create a scanner that reads links by the rules of `dialect`.

        `is_closed` says whether a path is in a closed folder, whose files are hidden from the
        caller.
        """
        self.dialect, self.is_closed = dialect, is_closed
        self._scans: dict[tuple[str, str], Scan | None] = {}
        # The files whose links are unknown because they could not be read for the moment.
        self.busy: set[str] = set()

    def index(self, files: Snapshot) -> LinkIndex:
        """Return a `LinkIndex` of the snapshot `files`, which shares this scanner's cache."""
        return LinkIndex(files.versions, self.dialect, partial(self.scan, files), self.is_closed)

    def scan(self, files: Snapshot, path: str) -> Scan | None:
        """Return the links, anchors and findings of the file `path`, or None if it can have none.

        A note that cannot be read gives a scan whose only finding is that error.
        """
        if not (holds_links(path) and files.is_note(path)):
            return None
        if (key := (path, files.versions[path])) not in self._scans:
            try:
                self._scans[key] = self._scan(files, path)
            except InputError as error:
                self._scans[key] = unreadable(path, error)
                if isinstance(error, BusyError):
                    self.busy.add(path)
        return self._scans[key]

    def prepare(self, files: Snapshot, paths: Iterable[str]) -> None:
        """Let a subclass load the files at `paths` in bulk, before they are scanned."""

    def links_to(
        self, files: Snapshot, keys: set[str], track: Tracker = without_progress
    ) -> dict[str, Sequence[WrittenLink]]:
        """Map each file in `files` to those of its links that may lead to a file named in `keys`.

        `keys` are file names in lower case, without a note's extension. Files with no such link are
        left out. In Logseq all links are returned, as any may name a page by its title. `track`
        reports progress.
        """
        paths = [path for path in files.versions if keys and holds_links(path)]
        self.prepare(files, paths)
        # In Logseq a link may name a page by a title that is unrelated to its file, so any link may
        # match.
        wanted = None if self.dialect.has_pages else keys
        found = ((path, self._links(files, path, wanted)) for path in track(paths, "Reading links"))
        return {path: links for path, links in found if links}

    def _scan(self, files: Snapshot, path: str) -> Scan | None:
        """Read the file `path`, and parse its links and anchors, without using the cache."""
        return scan_bytes(files.read(path), path, LintContext(self.dialect))

    def _links(self, files: Snapshot, path: str, keys: set[str] | None) -> Sequence[WrittenLink]:
        """Return the links in the file `path` that name one of the file names `keys`.

        With None for `keys`, return all its links.
        """
        if keys and len(keys) <= _FEW_KEYS:
            text = text_at(files, path)
            if text is not None and not _may_name(text, keys):
                return ()
        links = scan.links if (scan := self.scan(files, path)) else ()
        return [link for link in links if keys is None or link_key(link) in keys]


class LinkContext(NamedTuple):
    """What a vault diff needs in order to warn of broken links."""

    scanner: Scanner
    # Lists the files that exist but are not versioned, such as those that git ignores. If it is
    # None, a new link to a missing file is not reported, as the file may be one of those.
    unversioned: Callable[[], Iterable[str]] | None = None

"""The links of one state of a vault: where each leads, which are broken, and how to spell one."""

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
# What every page has, lines of its source, and footnotes.
_IMPLIED_ANCHOR = re.compile(
    r"|top|readme|L\d+(?:C\d+)?(?:-L\d+(?:C\d+)?)?|\[\^.*|fn(?:ref)?[:-].*"
)

_NUMBERED = re.compile(r"(?<![^/])\d+[-_. ]")

# For more names than this, looking for each takes longer than a scan.
_FEW_KEYS = 20


class Destination(NamedTuple):
    """`anchor` is None for the file as a whole, and for an anchor that is not found in it."""

    path: str
    anchor: Anchor | None = None


class PriorLink(NamedTuple):
    """How things stood when a link last worked."""

    note_path: str
    destination: Destination
    # A Markdown link that gave a whole path gets one again, though an editor would need less.
    is_exact: bool


class LinkIndex:
    """The links of one state of a vault. `scan` gives None for a file that holds no links."""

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
        return scan.links if (scan := self.scan(path)) else ()

    def anchors(self, path: str) -> Sequence[Anchor]:
        return scan.anchors if (scan := self.scan(path)) else ()

    def follow(self, link: WrittenLink, path: str) -> Destination | None:
        if (file := self.files.resolve(link, path)) is None:
            return None
        return Destination(file, self.anchor_in(file, link))

    def anchor_in(self, file: str, link: WrittenLink, *, loosely: bool = False) -> Anchor | None:
        """Return what a link names in `file`: if `loosely`, as an editor would find it."""
        if not link.anchor:
            return None
        is_editor = self.dialect.is_editor
        has_slugs = not is_editor and self.dialect.at(file).has_label_first
        return self._anchors(file).find(
            link, is_loose=loosely or is_editor, has_wiki_slugs=has_slugs
        )

    def before(self, link: WrittenLink, path: str) -> PriorLink | None:
        """Return what a later repair must know of a link, or None if it leads to no file."""
        if (found := self.follow(link, path)) is None:
            return None
        return PriorLink(path, found, self.is_exact(link, path, found.path))

    def lost(self, link: WrittenLink, path: str) -> str | None:
        """Return what a link fails to reach: "note", "attachment", "file", "heading" or "block"."""
        if (file := self.files.resolve(link, path)) is None:
            return None if self.is_unknowable(link, path) else _kind_of_file(link)
        return self.lost_anchor(link, file)

    def lost_anchor(self, link: WrittenLink, file: str) -> str | None:
        """Return "heading" or "block" if `file` is known to lack what a link names in it."""
        if not link.anchor or self.anchor_in(file, link):
            return None
        name, scan = anchor_named(link), self.scan(file)
        if not (scan and scan.has_all_anchors) or _IMPLIED_ANCHOR.fullmatch(name):
            return None
        return "block" if name.startswith("^") else "heading"

    def anchor_fit(self, link: WrittenLink, file: str) -> Fit:
        """Say how well a link's anchor fits `file`. For a site's page, guessed slugs count too."""
        if not self.lost_anchor(link, file):
            return Fit.WHOLE
        dialect = self.dialect.at(file)
        is_built = dialect.other_sites and (dialect.other_site or tool_of_suffix(file))
        is_guessed = is_built and not is_wiki(link)
        return self._anchors(file).fit_on_a_site(link) if is_guessed else Fit.NONE

    def likely_target(self, link: WrittenLink, path: str) -> str | None:
        """Return the file that a link reaches, or else guess the page or folder that a site shows.

        A guess is good enough for comparing two states, but not for a repair.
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
        """Say whether a link names a folder, a built page, or a place where we do not look."""
        name, dialect = nfc(file_named(link)), self.dialect.at(path)
        reached = place_reached(link, path, dialect)
        if dialect.layout is UrlLayout.FOLDERS and re.fullmatch(r"\.[./]*", name):
            # `../` is some folder from the page's file, and another from its address.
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
        """Say whether a link reaches no file or folder, and yet has no finding.

        A tag needs no page, and `/guide/setup` may be a page that is no file. Only an earlier
        state, in which it did reach a file, can show that such a link is broken.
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
        """Yield each link in a file that does not work, with what `check` says of it."""
        for link in self.links(path):
            if link.role in _UNCHECKED:
                continue
            lost = "extension" if self._needs_extension(link, path) else self.lost(link, path)
            if lost and (self.files.resolve(link, path) or not self._may_be_closed(link, path)):
                yield link, self.finding(link, path, lost)

    def _may_be_closed(self, link: WrittenLink, path: str) -> bool:
        """Say whether a link spells a closed path, from its note or from an editor's root."""
        bases = [path, ""] if self.dialect.is_editor else [path]
        places = (place_reached(link, base, self.dialect) for base in bases)
        return any(self._is_closed(one if splitext(one)[1] else f"{one}.md") for one in places)

    def finding(self, link: WrittenLink, path: str, lost: str) -> Finding:
        """Describe a link in the file `path` that fails to reach a `lost`, such as a "note"."""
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
        """Return `link` as the note `path` must spell it to reach `goal`. None if no form does."""
        was, now, dialect = before.destination.anchor, goal.anchor, self.dialect.at(path)
        # A section that became a whole note has no heading, and needs no anchor.
        link = link._replace(anchor="") if was and not now else link
        new = to_file = next(self._to_file(link, path, goal.path, before), None)
        if to_file and was and now:
            others = anchor_forms(link, was, now, self.anchors(goal.path), dialect)
            forms = (to_file._replace(anchor=name) for name in chain([link.anchor], others) if name)
            new = next((one for one in forms if self.follow(one, path) == goal), None)
        is_respelled = new and new.target != link.target and self._lacks_extension(new, goal.path)
        if new and is_respelled and dialect.layout is UrlLayout.FOLDERS:
            # The address of `setup/index.md` is `setup`.
            return with_path(new, INDEX_PAGE.sub("", file_named(new)).rstrip("/") or "./")
        return new

    def _to_file(
        self, link: WrittenLink, path: str, file: str, before: PriorLink
    ) -> Iterator[WrittenLink]:
        def leads_there(one: WrittenLink) -> bool:
            is_found = self.files.resolve(one, path) == file
            return is_found and (not before.is_exact or self.is_exact(one, path, file))

        yield from filter(leads_there, [link])
        was, layout = (before.note_path, before.destination.path), self.dialect.at(path).layout
        is_unsure = any(self._has_other_address(one, layout) for one in {path, file} - {was[0]})
        if is_unsure and self._lacks_extension(link, was[1]):
            # With an extension the link names the file, whatever addresses the two pages have.
            link = with_path(link, file_named(link) + splitext(was[1])[1])
        is_unique = len(self.files.named(file.rpartition("/")[2])) == 1
        forms = target_forms(link, was, (path, file), self.dialect.at(path), is_unique)
        yield from filter(leads_there, (link._replace(target=form) for form in forms))

    def is_exact(self, link: WrittenLink, path: str, file: str) -> bool:
        return not is_wiki(link) and (not link.target or self.files.exactly(link, path) == file)

    def _has_own_address(self, path: str) -> bool:
        return bool(path in self.paths and (scan := self.scan(path)) and scan.has_own_address)

    def _has_other_address(self, path: str, layout: UrlLayout) -> bool:
        """Say whether a page's address is not its path, on a site where links may name files."""
        is_trimmed = _NUMBERED.search(path) or INDEX_PAGE.search(splitext(path)[0])
        if layout is UrlLayout.UNNUMBERED and is_trimmed:
            return True
        return layout in (UrlLayout.FILES, UrlLayout.UNNUMBERED) and self._has_own_address(path)

    def _lacks_extension(self, link: WrittenLink, file: str) -> bool:
        """Say whether a link to `file` is a web page's, and leaves out the note's extension."""
        if self.dialect.is_editor or is_wiki(link) or not link.target:
            return False
        return is_note_path(file) and not is_note_path(file_named(link))

    def _needs_extension(self, link: WrittenLink, path: str) -> bool:
        """Say whether a link leaves out an extension where GitHub or MkDocs needs it."""
        if self.dialect.is_editor or is_wiki(link) or is_note_path(link.target):
            return False
        is_short = self._lacks_extension(link, self.files.resolve(link, path) or "")
        return is_short and not (self.dialect.at(path).other_site or self.is_unknowable(link, path))

    def _titles(self) -> dict[str, str]:
        scans = ((path, self.scan(path)) for path in sorted(self.paths, reverse=True))
        return {title: path for path, scan in scans if scan for title in scan.titles}


def place_reached(link: WrittenLink, path: str, dialect: Dialect) -> str:
    """Return the path that a link in the note `path` spells, even if nothing is there."""
    base = dialect.at(path).site if _is_rooted(link) else base_of(link, path, dialect.at(path))
    return path_beside(base, nfc(file_named(link)).lstrip("/"))


def _is_rooted(link: WrittenLink) -> bool:
    return file_named(link).startswith("/") or link.role == LinkRole.CARD


def _kind_of_file(link: WrittenLink) -> str:
    name = file_named(link)
    if ATTACHMENT.search(name) or name.lower().endswith((".canvas", ".base")):
        return "attachment"
    # `[[Node.js]]` names a note.
    is_note = is_wiki(link) or is_note_path(name) or not re.search(r"\.[a-z]\w{0,5}\Z|/\Z", name)
    return "note" if is_note else "file"


def link_key(link: WrittenLink) -> str:
    """Return the `file_key` of the file that a link names. Logseq's pages have other keys too."""
    return file_key(file_named(link))


def name_keys(path: str, dialect: Dialect, titles: Iterable[str] = ()) -> set[str]:
    """Return each `link_key` that a link to this file can have."""
    pages = (page_name(path), page_name(path).replace(".", "/"), *titles)
    return set(map(file_key, (path, *pages) if dialect.has_pages else (path,)))


def _may_name(text: str, keys: set[str]) -> bool:
    """Say whether a text has all the plain words of some key. Most notes do not, and need no scan.

    A text that may have escaped a plain letter or digit always counts.
    """
    if re.search(r"%(?:3\d|[46][1-9a-f]|[57][\da])|&#|\\[xu]", folded := text.lower()):
        return True
    return any(all(word in folded for word in re.findall("[a-z0-9]+", key)) for key in keys)


class Scanner:
    """Scans each version of a file once, however many states of the vault have it."""

    def __init__(
        self, dialect: Dialect, is_closed: Callable[[str], bool] = lambda _: False
    ) -> None:
        """`is_closed` tells the paths whose files, if they exist, are hidden from the caller."""
        self.dialect, self.is_closed = dialect, is_closed
        self._scans: dict[tuple[str, str], Scan | None] = {}
        # The files whose links are unknown because they could not be read for the moment.
        self.busy: set[str] = set()

    def index(self, files: Snapshot) -> LinkIndex:
        return LinkIndex(files.versions, self.dialect, partial(self.scan, files), self.is_closed)

    def scan(self, files: Snapshot, path: str) -> Scan | None:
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
        """Announce that these will all be scanned. A subclass is quicker with many at once."""

    def links_to(
        self, files: Snapshot, keys: set[str], track: Tracker = without_progress
    ) -> dict[str, Sequence[WrittenLink]]:
        """Return, by file, the links that may lead to a file with one of these `file_key`s."""
        paths = [path for path in files.versions if keys and holds_links(path)]
        self.prepare(files, paths)
        # A page's title tells nothing of its file.
        wanted = None if self.dialect.has_pages else keys
        found = ((path, self._links(files, path, wanted)) for path in track(paths, "Reading links"))
        return {path: links for path, links in found if links}

    def _scan(self, files: Snapshot, path: str) -> Scan | None:
        return scan_bytes(files.read(path), path, LintContext(self.dialect))

    def _links(self, files: Snapshot, path: str, keys: set[str] | None) -> Sequence[WrittenLink]:
        if keys and len(keys) <= _FEW_KEYS:
            text = text_at(files, path)
            if text is not None and not _may_name(text, keys):
                return ()
        links = scan.links if (scan := self.scan(files, path)) else ()
        return [link for link in links if keys is None or link_key(link) in keys]


class LinkContext(NamedTuple):
    """What a diff needs in order to warn of links."""

    scanner: Scanner
    # The files that are there but in no version, such as those that git ignores. If that is not
    # known, neither is whether a new link to a file is dead.
    unversioned: Callable[[], Iterable[str]] | None = None

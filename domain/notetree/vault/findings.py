"""Classify the findings of `check`: which ones a change added, and which broken links are hints."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cache

from notetree.errors import without_position
from notetree.formats.format import Finding, Severity
from notetree.markdown.links import LinkRole, WrittenLink, is_wiki
from notetree.markdown.parse import is_note_path
from notetree.markdown.sites import tool_of_suffix
from notetree.text.align import unpaired
from notetree.vault.link_index import BROKEN_LINK, LinkIndex
from notetree.vault.snapshot import Snapshot, text_at

# A file's path, and a finding in that file.
Located = tuple[str, Finding]
UNRESOLVED_LINK = "unresolved-link"
_ANCHORS = ("heading", "block")


def added_findings(old: Sequence[Located], new: Sequence[Located]) -> list[Located]:
    """Return the `new` findings that are not among the `old`.

    The `old` ones must be given under the paths that their files have now. Each old finding cancels
    one equal new finding: in the same section if possible, else in the same file, else, for a link,
    in any file. Failing that, it cancels a link that misses the same heading or block id in another
    note, as after a rename.
    """
    for key in (_section_key, _file_key, _any_file_key, _anchor_key):
        old, new = unpaired(old, new, key), unpaired(new, old, key)
    return list(new)


def _section_key(located: Located) -> Hashable:
    """Return a key that is equal for findings of the same fault in the same section."""
    path, finding = located
    return path, finding.heading_path, _fault_key(finding)


def _file_key(located: Located) -> Hashable:
    """Return a key that is equal for findings of the same fault in the same file."""
    path, finding = located
    return path, _fault_key(finding)


def _any_file_key(located: Located) -> Hashable:
    """Return a key that is equal for findings about the same faulty link, in whatever file.

    Findings that are not about a link get equal keys only within one file.
    """
    path, finding = located
    return "" if finding.written else path, _fault_key(finding)


def _anchor_key(located: Located) -> Hashable:
    """Return a key that is equal for findings of links that miss the same heading or block id.

    The note that the link names is ignored, so the fault stays the same if that note is renamed.
    Other findings get equal keys only for the same fault in the same file.
    """
    _, finding = located
    anchor = (finding.written or "").partition("#")[2] if finding.missing in _ANCHORS else ""
    return anchor or _file_key(located)


def _fault_key(finding: Finding) -> Hashable:
    """Return a key that is equal for two findings of the same problem, ignoring where they are."""
    subject = finding.written or (finding.target, without_position(finding.message))
    # A hint about an anchor must not hide that the whole note has gone since.
    is_anchor = finding.code == UNRESOLVED_LINK and finding.missing in _ANCHORS
    return finding.code, finding.severity, subject, is_anchor


def as_hint_on_other_sites(
    finding: Finding, link: WrittenLink | None, path: str, index: LinkIndex
) -> Finding:
    """Return `finding` downgraded to a hint if its broken `link` may work on a generated site.

    A site generator such as Hugo has link rules that we cannot check. Any other finding is returned
    unchanged. `path` is the link's file, and `link` is None for an undefined label.
    """
    if finding.code != BROKEN_LINK or not _tool_behind(link, path, index):
        return finding
    return finding._replace(code=UNRESOLVED_LINK, severity=Severity.INFO)


def tools_behind_hints(found: Iterable[Located], index: LinkIndex) -> set[str]:
    """Return the names of the site generators in which the broken links in `found` may work.

    Such links are reported as hints instead of errors.
    """
    hinted = {
        p
        for p, finding in found
        if (finding.code, finding.severity) == (UNRESOLVED_LINK, Severity.INFO)
    }
    links = ((link, path) for path in hinted for link in (None, *dict(index.findings(path))))
    return {tool for link, path in links if (tool := _tool_behind(link, path, index))}


def _tool_behind(link: WrittenLink | None, path: str, index: LinkIndex) -> str | None:
    """Return the name of a site generator whose rules may make the seemingly broken `link` work.

    That is the generator that builds the link's note `path`. Failing that, if only the link's
    anchor seems missing, it is the one that builds the target. Return None if there is no such
    generator. Also return None if we know the link's rules, so that it is surely broken: it is an
    Obsidian or Logseq wikilink, or the settings name a link syntax.
    """
    dialect = index.dialect.at(path)
    if not dialect.other_sites or (dialect.is_editor and link and is_wiki(link)):
        return None
    if dialect.other_site:
        return dialect.other_site.tool.name
    target = link and index.files.resolve(link, path)
    lacks_anchor = link and target and index.lost_anchor(link, target)
    return tool_of_suffix(path) or (tool_of_suffix(target) if target and lacks_anchor else None)


def with_lost_definitions(
    found: Sequence[Located], old_files: Snapshot, old_paths: Mapping[str, str]
) -> list[Located]:
    """Return the (path, finding) pairs `found`, with deleted link definitions made errors.

    A `[label]` or `[^footnote]` without a definition is normally only a hint. It becomes an error
    if the file's earlier version, in `old_files`, defined it. `old_paths` maps a renamed file's
    path to its path there.
    """

    @cache
    def old_text(path: str) -> str:
        """Return the earlier text of the file `path` in lower case, or "" if there was none."""
        was = old_paths.get(path, path)
        return (text_at(old_files, was) or "").casefold() if was in old_files.versions else ""

    def judged(path: str, finding: Finding) -> Finding:
        """Return `finding`, made an error if it is about a link definition that was deleted.

        That is a `[label]` or `[^footnote]` which is undefined now, but was defined in the earlier
        version of the file `path`.
        """
        is_label = finding.code == UNRESOLVED_LINK and finding.missing is None
        was_defined = is_label and f"{finding.written}:".casefold() in old_text(path)
        return _no_longer_there(finding._replace(missing="definition")) if was_defined else finding

    return [(path, judged(path, finding)) for path, finding in found]


def with_newly_dead_links(
    found: Sequence[Located],
    paths: Iterable[str],
    old: LinkIndex,
    new: LinkIndex,
    old_paths: Mapping[str, str],
) -> list[Located]:
    """Return the findings `found`, plus an error for each link that a change has broken.

    Such a link is in one of the files `paths`, and worked in `old` but not in `new`. Its error
    replaces any hint about the link, and is not added if `found` has one already. `old_paths` maps
    a renamed file's path to its old one.
    """

    def spot(path: str, finding: Finding) -> Hashable:
        """Return a key for the link that `finding` is about: its file, its line and its text."""
        return path, finding.line, finding.written

    dead = [
        (path, _no_longer_there(new.finding(link, path, lost)))
        for path in paths
        for link in new.links(path)
        if link.role != LinkRole.SILENT
        if (lost := _lost_since(link, old, old_paths.get(path, path), new, path))
    ]
    spots = {spot(*located) for located in dead}
    kept = [
        (p, finding)
        for p, finding in found
        if finding.code == BROKEN_LINK or spot(p, finding) not in spots
    ]
    reported = {spot(*located) for located in kept}
    return kept + [located for located in dead if spot(*located) not in reported]


def _lost_since(
    link: WrittenLink, old: LinkIndex, was: str, new: LinkIndex, path: str
) -> str | None:
    """Return the kind of target, such as "heading", that a link reached in `old` but not in `new`.

    `was` is the path of the link's own note in `old`, and `path` is its path in `new`. Return None
    if nothing was lost.
    """
    if (file := new.files.resolve(link, path)) and not new.lost_anchor(link, file):
        return None
    then, now = old.likely_target(link, was), new.likely_target(link, path)
    if then is None:
        return None
    was_certain = old.files.resolve(link, was) is not None
    if not (was_certain or is_note_path(then)):
        # No page that we know of was there, so the link named a folder, or nothing.
        return "folder" if old.files.is_folder(then) and not now else None
    # A site shows nothing for a folder without a page, though GitHub lists it.
    dialect = new.dialect.at(path)
    is_bare = now not in new.paths and bool(dialect.other_site or dialect.site or not was_certain)
    # If the page is still there but the link no longer resolves to it, its address has changed.
    is_readdressed = was_certain and now == then and not file
    if now is None or is_bare or is_readdressed:
        return "note" if is_note_path(then) else "file"
    are_files = then in old.paths and now in new.paths
    fits_worse = are_files and new.anchor_fit(link, now) < old.anchor_fit(link, then)
    return new.lost_anchor(link, now) if fits_worse else None


def _no_longer_there(finding: Finding) -> Finding:
    """Return `finding` as a broken-link error which says that the target is no longer there."""
    message = f"the {finding.missing} that this link points to is no longer there"
    return finding._replace(code=BROKEN_LINK, severity=Severity.ERROR, message=message)

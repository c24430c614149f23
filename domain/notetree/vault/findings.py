"""Weigh findings: which of them a change brought, and which broken links are only hints."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cache

from notetree.errors import without_position
from notetree.formats.format import Finding, Severity
from notetree.markdown.dialects import Dialect
from notetree.markdown.links import WrittenLink, is_wiki
from notetree.markdown.parse import is_note_path
from notetree.vault.link_index import BROKEN_LINK, UNWRITTEN_NOTE, LinkIndex
from notetree.vault.snapshot import Snapshot, text_at

Located = tuple[str, Finding]
UNRESOLVED_LINK = "unresolved-link"
_ANCHORS = ("heading", "block")


def added_findings(old: Sequence[Located], new: Sequence[Located]) -> list[Located]:
    """Return the `new` findings that are not among the `old`.

    The `old` ones must be given under the paths that their files have now.
    Each old finding accounts for one like it: in the same section if there is one, else in the
    same file, else, for a link, wherever its text has gone.
    """
    keys: tuple[Callable[[str, Finding], Hashable], ...] = (
        lambda path, one: (path, one.heading_path, _fault(one)),
        lambda path, one: (path, _fault(one)),
        lambda path, one: ("" if one.written else path, _fault(one)),
        lambda path, one: _missing_anchor(one) or (path, _fault(one)),
    )
    for key in keys:
        old, new = _unmatched(old, new, key), _unmatched(new, old, key)
    return list(new)


def _fault(finding: Finding) -> Hashable:
    subject = finding.written or (finding.target, without_position(finding.message))
    # A hint about an anchor must not hide that the whole note has gone since.
    is_anchor = finding.code == UNRESOLVED_LINK and finding.missing in _ANCHORS
    return finding.code, finding.severity, subject, is_anchor


def _missing_anchor(finding: Finding) -> str:
    """Return the anchor that a link misses. It stays the same fault if the note is renamed."""
    is_anchor = finding.missing in _ANCHORS
    return (finding.written or "").partition("#")[2] if is_anchor else ""


def _unmatched(
    some: Sequence[Located], others: Sequence[Located], key: Callable[[str, Finding], Hashable]
) -> list[Located]:
    left, unmatched = Counter(key(*one) for one in others), []
    for one in some:
        left[key(*one)] -= 1
        if left[key(*one)] < 0:
            unmatched.append(one)
    return unmatched


def on_its_site(finding: Finding, link: WrittenLink | None, dialect: Dialect) -> Finding:
    """Return a hint in place of a broken link, if a tool that we do not know builds its note.

    `link` is None for an undefined label. Obsidian's and Logseq's wikilinks stay errors, since we
    know their rules.
    """
    is_editors = dialect.is_editor and link and is_wiki(link)
    if finding.code != BROKEN_LINK or is_editors or not dialect.other_site:
        return finding
    return finding._replace(code=UNRESOLVED_LINK, severity=Severity.INFO)


def tools_behind_hints(found: Iterable[Located], dialect: Dialect) -> set[str]:
    """Return the names of the tools on whose account some broken links are only hints."""
    hinted = (p for p, one in found if (one.code, one.severity) == (UNRESOLVED_LINK, Severity.INFO))
    return {site.tool.name for path in hinted if (site := dialect.at(path).other_site)}


def with_lost_targets(
    found: Sequence[Located],
    old: LinkIndex,
    new: LinkIndex,
    old_paths: Mapping[str, str],
    old_files: Snapshot,
) -> list[Located]:
    """Turn each hint into an error if its link or label still worked in the state `old`."""

    @cache
    def old_text(path: str) -> str:
        was = old_paths.get(path, path)
        return (text_at(old_files, was) or "").casefold() if was in old.paths else ""

    @cache
    def worked(path: str) -> set[tuple[str, bool]]:
        """Return each destination that reached its file, and whether it found its anchor too."""
        was = old_paths.get(path, path)
        reaching = (link for link in new.links(path) if old.files.resolve(link, was))
        return {(link.destination, not old.lost(link, was)) for link in reaching}

    def judged(path: str, one: Finding) -> Finding:
        if one.code not in (UNWRITTEN_NOTE, UNRESOLVED_LINK):
            return one
        if one.missing is None:
            was_defined = f"{one.written}:".casefold() in old_text(path)
            return _no_longer_there(one._replace(missing="definition")) if was_defined else one
        fitting = {(one.written, True), (one.written, one.missing in _ANCHORS)}
        return one if fitting.isdisjoint(worked(path)) else _no_longer_there(one)

    return [(path, judged(path, one)) for path, one in found]


def newly_dead_links(
    paths: Iterable[str], old: LinkIndex, new: LinkIndex, old_paths: Mapping[str, str]
) -> Iterator[Located]:
    """Yield an error for each link that a plain check passes over, if it worked in `old`."""
    for path in paths:
        for link in new.links(path):
            was = old_paths.get(path, path)
            if new.is_passed_over(link, path) and (file := old.files.resolve(link, was)):
                missing = "note" if is_note_path(file) else "file"
                yield path, _no_longer_there(new.finding(link, path, missing))


def _no_longer_there(finding: Finding) -> Finding:
    message = f"the {finding.missing} that this link points to is no longer there"
    return finding._replace(code=BROKEN_LINK, severity=Severity.ERROR, message=message)

"""Tell the findings that a change brought from those that were there before it."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence

from notetree.errors import without_position
from notetree.formats.format import Finding, Severity
from notetree.vault.link_index import BROKEN_LINK, UNWRITTEN_NOTE, LinkIndex

Located = tuple[str, Finding]


def added_findings(old: Sequence[Located], new: Sequence[Located]) -> list[Located]:
    """Each old finding, under its file's new path, accounts for one new finding: in the same
    section if there is one, else in the same file, else, for a link, wherever its text has gone."""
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
    return finding.code, finding.severity, subject


def _missing_anchor(finding: Finding) -> str:
    """A link that missed its heading is no new fault once it has followed its note."""
    is_anchor = finding.missing in ("heading", "block")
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


def with_lost_notes(
    found: Sequence[Located], old: LinkIndex, new: LinkIndex, old_paths: Mapping[str, str]
) -> list[Located]:
    """A note that was there before is not unwritten, so a link that led to it is broken."""
    lost = {
        (path, link.destination)
        for path in {path for path, one in found if one.code == UNWRITTEN_NOTE}
        for link in new.links(path)
        if old.files.resolve(link, old_paths.get(path, path))
    }
    message = "the note that this link points to is no longer there"
    return [
        (path, one._replace(code=BROKEN_LINK, severity=Severity.ERROR, message=message))
        if one.code == UNWRITTEN_NOTE and (path, one.written) in lost
        else (path, one)
        for path, one in found
    ]

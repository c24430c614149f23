"""Warn of likely mistakes in a change, such as lost text or a doubled heading."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from notetree.diff.model import (
    ChangeKind,
    DiffWarning,
    Loss,
    NoteDiff,
    Status,
    VaultDiff,
    WarningCode,
    counted_losses,
)
from notetree.records.frontmatter import split_frontmatter
from notetree.text.lines import counted
from notetree.text.words import nfc
from notetree.tree.node import HeadingPath
from notetree.vault.findings import Located, added_findings
from notetree.vault.link_index import LinkIndex

_FINDINGS = (WarningCode.UNWRITTEN_NOTE, WarningCode.DOUBLED_LABEL, WarningCode.CONFLICT_MARKER)
_LOST = "{} would be lost: deleted, and neither moved nor reworded"
# What a move may rewrite: wikilinks, the destinations of other links, and reference labels.
_RESPELLED = re.compile(r"\[\[.*?\]\]|\]\([^)]*\)|\]\[[^]]*\]|\[\^[^]]*\]|^ *\[.*\]: *\S+$", re.M)


def likely_mistakes(
    diff: VaultDiff, old: LinkIndex, new: LinkIndex, moved: Mapping[str, str] = {}
) -> Iterator[DiffWarning]:
    """Yield warnings of lost text, deleted sections, doubled headings and new lint in `diff`.

    The warnings quote no body text. `old` and `new` index the two versions of the vault.

    `moved` prevents false warnings after a move has appended one note to another, or rewritten
    links. It maps the path of each such note to the text that should now have its words. Words
    found there are not lost. The fields of an appended note never count as lost, since they are
    joined by rule: only one of two `created` dates is kept, for example.
    """
    lost: dict[str, list[Loss]] = defaultdict(list)
    words = cache(lambda path: f" {bare_words(moved[path])} ")
    for loss in diff.find_lost().losses:
        is_joined = loss.type == "field" and loss.path not in new.paths
        if not (loss.path in moved and (is_joined or _is_among(loss, words(loss.path)))):
            lost[loss.path].append(loss)
    warned = {(warning.path, warning.target) for warning in diff.warnings}
    before, after = list[Located](), list[Located]()
    for note in diff.notes:
        was = None if note.status is Status.ADDED else note.old_path or note.path
        before += _findings(old, was, note.path)
        if note.status is not Status.REMOVED:
            after += _findings(new, note.path, note.path)
            if lost[note.path] or note.path not in moved:
                yield from _deleted_sections(note)
            yield from _lost_text(note, lost[note.path])
            yield from _doubled_headings(old, was, new, note.path)
        elif losses := lost[note.path]:
            yield _deleted_note(note, losses)
    added = {
        (path, finding.code, finding.target or _anchor(finding.heading_path)): finding
        for path, finding in added_findings(before, after)
    }
    for (path, code, target), finding in added.items():
        if (path, target) not in warned:
            message = finding.message.replace("this link names", "a new link names")
            yield DiffWarning(WarningCode(code), path, message, target)


def bare_words(text: str) -> str:
    """Return the words of `text` in lower case, without link markup that moving it may rewrite.

    They are joined by single spaces, so layout and punctuation make no difference.
    """
    return " ".join(re.findall(r"[^\W_]+", _RESPELLED.sub(" ", nfc(text)).casefold()))


def _is_among(loss: Loss, words: str) -> bool:
    """Return whether the words of each line of the deleted text `loss` still occur in `words`.

    `words` is another text reduced to its words, with spaces around each. A deleted note's
    frontmatter is ignored.
    """
    text = split_frontmatter(f"{loss.text}\n", toml=True)[1] if loss.type == "note" else loss.text
    lines = filter(None, map(bare_words, text.splitlines()))
    return all(f" {line} " in words for line in lines)


def _findings(index: LinkIndex, path: str | None, listed_as: str) -> list[Located]:
    """Return (`listed_as`, finding) for each of three kinds of lint finding in the file `path`.

    They are links to notes that do not exist yet, block ids or reference labels defined twice, and
    conflict markers. `listed_as` is the path to report them under. The list is empty if `path` is
    None.
    """
    if not (path and (scan := index.scan(path))):
        return []
    found = [*scan.findings, *(finding for _, finding in index.findings(path))]
    return [(listed_as, finding) for finding in found if finding.code in _FINDINGS]


def _deleted_note(note: NoteDiff, losses: list[Loss]) -> DiffWarning:
    """Return the single warning for a deleted `note` whose text is lost, wholly or in part.

    If some of its sections moved to other notes, it says so. Otherwise it sums up the `losses`.
    """
    if any(entry.moved_to for entry in note.outline) and note.changes:
        message = "only a part of this note is moved, and the rest would be deleted"
        return DiffWarning(WarningCode.DELETED_SECTION, note.path, message)
    what = "the text of this note" if losses[0].type == "note" else counted_losses(losses)
    return DiffWarning(WarningCode.LOST_TEXT, note.path, _LOST.format(what))


def _deleted_sections(note: NoteDiff) -> Iterator[DiffWarning]:
    """Yield a warning for each outermost section that the diff `note` deletes.

    The warning says how many subsections go with it. Replacing a section's text also replaces its
    subsections, which an author may not expect.
    """
    runs: list[list[HeadingPath]] = []
    for change in note.changes:
        if change.kind is ChangeKind.SECTION_REMOVED and (path := change.heading_path):
            if runs and path[: len(runs[-1][0])] == runs[-1][0] != path:
                runs[-1].append(path)
            else:
                runs.append([path])
    for top, *below in runs:
        what = "subsection" if len(top) > 1 else "section"
        message = f"this {what} would be deleted"
        message += f", with its {counted(len(below), 'subsection')}" if below else ""
        yield DiffWarning(WarningCode.DELETED_SECTION, note.path, message, _anchor(top))


def _lost_text(note: NoteDiff, losses: list[Loss]) -> Iterator[DiffWarning]:
    """Yield a warning for each section of `note` that lost text, as listed in `losses`.

    Sections that were deleted altogether are left out.
    """
    by_place: dict[HeadingPath, list[Loss]] = defaultdict(list)
    for loss in losses:
        if not loss.is_in_removed_section:
            by_place[loss.heading_path].append(loss)
    for heading_path, here in by_place.items():
        message = _LOST.format(counted_losses(here))
        yield DiffWarning(WarningCode.LOST_TEXT, note.path, message, _anchor(heading_path))


def _doubled_headings(
    old: LinkIndex, was: str | None, new: LinkIndex, path: str
) -> Iterator[DiffWarning]:
    """Yield a warning for each heading that a change repeats under one parent in the note `path`.

    `old` and `new` index the vault before and after, and `was` is the note's old path, if any.
    Nothing is yielded unless the note's total of repeated headings rises. The children of a doubled
    heading get no further warning.
    """
    before, after = (
        Counter(scan.heading_paths if name and (scan := index.scan(name)) else ())
        for index, name in ((old, was), (new, path))
    )
    doubled = {
        heading for heading, count in after.items() if heading and count > max(before[heading], 1)
    }
    # A renamed parent gives its children new paths, and they are no more doubled than they were.
    if len(before) - before.total() > len(after) - after.total():
        for heading_path in sorted(heading for heading in doubled if heading[:-1] not in doubled):
            message = f"the note would have this heading {after[heading_path]} times"
            yield DiffWarning(WarningCode.DOUBLED_HEADING, path, message, _anchor(heading_path))


def _anchor(heading_path: HeadingPath) -> str | None:
    """Return a heading path as a link's anchor, such as `#Trip#Food`, or None if it is empty."""
    return "".join(f"#{heading}" for heading in heading_path) or None

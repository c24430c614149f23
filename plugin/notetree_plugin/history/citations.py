"""Cite a note or section as of a commit, and later find out if it changed, moved or is gone."""

from datetime import UTC, datetime
from typing import Literal

from pydantic import ConfigDict, Field, ValidationError

from notetree.errors import InputError, NotFoundError
from notetree.markdown.meaning import same_meaning
from notetree.markdown.parse import title_of
from notetree.tree.node import walk
from notetree.wire import WireModel
from notetree_plugin.history.follow import follow
from notetree_plugin.history.states import WORKING, States
from notetree_plugin.history.targets import Target, find_target
from notetree_plugin.history.walk import log


class Citation(WireModel):
    """A reference to a note or a section as of one commit.

    `id` is its `NOTE#HEADING` in the commit `revision`. Keys that other programs add are ignored.
    """

    model_config = ConfigDict(extra="ignore", validate_by_name=True)

    kind: Literal["note", "section"]
    id: str
    revision: str = Field(pattern=r"^[0-9a-f]{7,64}$")
    title: str
    canonical_path: str = Field(alias="canonicalPath")
    updated_at: str = Field(alias="updatedAt")


class Location(WireModel):
    """Where a cited note or section is now. `id` is its `NOTE#HEADING`."""

    id: str
    path: str
    heading_path: list[str]


class CitationStatus(WireModel):
    """What has happened to a cited note or section since it was cited.

    If it was both moved and edited, `status` is "moved" and `changed` is true. `now` is None if it
    was removed.
    """

    status: Literal["current", "changed", "moved", "removed"]
    changed: bool
    citation: Citation
    now: Location | None


def cite(states: States, target: Target) -> Citation:
    """Return a `Citation`, a lasting reference to the committed note or section `target`.

    It is dated by the last commit that changed the target, which is found in the history `states`.
    """
    last = next(log(states, target.state, target.place)).commit
    assert last, "only commits are cited"
    return citation_of(target, last.authored)


def citation_of(target: Target, changed: datetime) -> Citation:
    """Return a `Citation`, a reference to the note or section `target` as of its commit.

    `changed` is the time of the target's last change.
    """
    return Citation(
        kind="section" if target.section.level else "note",
        id=target.address,
        revision=target.state,
        title=target.section.heading if target.section.level else title_of(target.note),
        canonicalPath=target.note.path,
        updatedAt=f"{changed.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
    )


def read_citation(value: object) -> Citation:
    """Convert parsed JSON to a `Citation`, a reference to a note or section as of one commit.

    Raise `InputError`, naming the first invalid key, if `value` is not one.
    """
    try:
        return Citation.model_validate(value)
    except ValidationError as error:
        problem = error.errors()[0]
        key = f"{problem['loc'][0]}: " if problem["loc"] else ""
        raise InputError(
            f"that is no citation from notetree cite ({key}{problem['msg']})"
        ) from None


def resolve_citation(states: States, citation: Citation, now: str) -> CitationStatus:
    """Report whether the note or section in `citation` is current, changed, moved or removed.

    The version in the cited commit is compared with that in `now`, one of the vault's `states`.
    Raise `NotFoundError` if the cited commit is not in the repository.
    """
    cited = states.repository.find_commit(citation.revision)
    if cited is None:
        raise NotFoundError(f"the cited commit {citation.revision[:12]} is not in this repository")
    then = find_target(states, cited, citation.id)
    found = follow(states, then, now)
    if found is None:
        return CitationStatus(status="removed", changed=True, citation=citation, now=None)
    changed = not has_same_content(then, found)
    path, heading_path = found.note.path, found.section.heading_path
    moved = (path, heading_path) != (then.note.path, then.section.heading_path)
    status: Literal["current", "changed", "moved"] = "changed" if changed else "current"
    return CitationStatus(
        status="moved" if moved else status,
        changed=changed,
        citation=citation,
        now=Location(id=found.address, path=path, heading_path=list(heading_path)),
    )


def is_edited_on_disk(states: States, target: Target) -> bool:
    """Return whether the committed note or section `target` is edited, gone or unreadable on disk.

    Renames, moves and mere reformatting are not edits. `states` reads the commits and the working
    tree.
    """
    try:
        on_disk = follow(states, target, WORKING)
    except InputError:
        return True
    return on_disk is None or not has_same_content(target, on_disk)


def has_same_content(first: Target, second: Target) -> bool:
    """Return whether two versions of a note or section have the same text, subsections and fields.

    Mere reformatting is ignored. The section's own heading and level are ignored too, since they
    count as its address. The frontmatter is compared only for a whole note.
    """
    old, new = list(walk(first.section)), list(walk(second.section))
    fields = [[(f.key, f.value) for f in t.note.frontmatter.fields] for t in (first, second)]
    outlines = [[(s.heading, len(s.children)) for s in sections[1:]] for sections in (old, new)]
    if outlines[0] != outlines[1]:
        return False
    pairs = zip(old, new, strict=True)
    if not all(same_meaning(a.body, b.body) and a.fields == b.fields for a, b in pairs):
        return False
    # The frontmatter counts only for a whole note.
    return bool(first.section.level) or dict(fields[0]) == dict(fields[1])

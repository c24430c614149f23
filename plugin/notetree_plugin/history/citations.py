"""Cite a note or a section as it stands in a commit, and find out later what became of it."""

from datetime import UTC
from itertools import pairwise
from typing import Literal

from pydantic import ConfigDict, Field, ValidationError

from notetree.errors import NotetreeError
from notetree.history.step import Place, forward
from notetree.markdown.meaning import same_meaning
from notetree.markdown.parse import title_of
from notetree.tree.node import walk
from notetree.wire import WireModel
from notetree_plugin.history.states import WORKING, States
from notetree_plugin.history.targets import Target, find_target
from notetree_plugin.history.walk import log
from notetree_plugin.repository import Repository


class Citation(WireModel):
    """`id` is `NOTE#HEADING` as of `revision`, a commit. Keys that others add to it are ignored."""

    model_config = ConfigDict(extra="ignore", validate_by_name=True)

    kind: Literal["note", "section"]
    id: str
    revision: str = Field(pattern=r"^[0-9a-f]{7,64}$")
    title: str
    canonical_path: str = Field(alias="canonicalPath")
    updated_at: str = Field(alias="updatedAt")


class Location(WireModel):
    id: str
    path: str
    heading_path: list[str]


class Standing(WireModel):
    """What became of the cited text. `changed` also tells of one that has `moved`."""

    status: Literal["current", "changed", "moved", "removed"]
    changed: bool
    citation: Citation
    now: Location | None


def cite(states: States, target: Target) -> Citation:
    last = next(log(states, target.state, target.place)).commit
    assert last, "only commits are cited"
    return Citation(
        kind="section" if target.section.level else "note",
        id=target.address,
        revision=target.state,
        title=target.section.heading if target.section.level else title_of(target.note),
        canonicalPath=target.note.path,
        updatedAt=f"{last.authored.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}",
    )


def read_citation(value: object) -> Citation:
    try:
        return Citation.model_validate(value)
    except ValidationError as error:
        problem = error.errors()[0]
        key = f"{problem['loc'][0]}: " if problem["loc"] else ""
        raise NotetreeError(
            f"that is no citation from notetree cite ({key}{problem['msg']})"
        ) from None


def resolve_citation(states: States, citation: Citation, now: str) -> Standing:
    cited = states.repository.find_commit(citation.revision)
    if cited is None:
        raise NotetreeError(
            f"the cited commit {citation.revision[:12]} is not in this repository", "NOT_FOUND"
        )
    then = find_target(states, cited, citation.id)
    found = follow(states, then, now)
    if found is None:
        return Standing(status="removed", changed=True, citation=citation, now=None)
    changed = not is_same_text(then, found)
    path, heading_path = found.note.path, found.section.heading_path
    moved = (path, heading_path) != (then.note.path, then.section.heading_path)
    return Standing(
        status="moved" if moved else "changed" if changed else "current",
        changed=changed,
        citation=citation,
        now=Location(id=found.address, path=path, heading_path=list(heading_path)),
    )


def is_edited_on_disk(states: States, target: Target) -> bool:
    try:
        on_disk = follow(states, target, WORKING)
    except NotetreeError:
        return True
    return on_disk is None or not is_same_text(target, on_disk)


def follow(states: States, then: Target, now: str) -> Target | None:
    """Commit by commit, so as to follow a slow rewrite."""
    place = _along(states, _route(states.repository, then.state, now), then.place)
    # It may have been removed and put back.
    if (found := place or _along(states, [then.state, now], then.place)) is None:
        return None
    note = states.note(now, found.path)
    target = Target(now, note, list(note.walk())[found.position])
    return target if place or target.address == then.address else None


def is_same_text(one: Target, other: Target) -> bool:
    """Its own heading and its level are a section's address, and a change of format is none."""
    old, new = list(walk(one.section)), list(walk(other.section))
    fields = [[(f.key, f.value) for f in t.note.frontmatter.fields] for t in (one, other)]
    return (
        [(s.heading, len(s.children)) for s in old[1:]]
        == [(s.heading, len(s.children)) for s in new[1:]]
        and all(
            same_meaning(a.body, b.body) and a.fields == b.fields
            for a, b in zip(old, new, strict=True)
        )
        and (bool(one.section.level) or dict(fields[0]) == dict(fields[1]))
    )


def _along(states: States, route: list[str], start: Place) -> Place | None:
    place: Place | None = start
    for old, new in pairwise(route):
        if place and states.version(old, place.path) != states.version(new, place.path):
            before, after = states.note(old, place.path), states.readable_note(new, place.path)
            if after is None and new == route[-1] and states.version(new, place.path):
                # It is not removed, so say why it cannot be read.
                find_target(states, new, place.path)
            place = forward(before, after, place.position, states.surroundings(old, new))
    return place


def _route(repository: Repository, start: str, end: str) -> list[str]:
    """The states from `start` to `end`, or just the two if `start` is no ancestor."""
    head = repository.find_commit("HEAD") if end == WORKING else end
    child_of: dict[str, str] = {head: WORKING} if head and end == WORKING else {}
    for commit in repository.commits(head) if head else ():
        if commit.id == start:
            route = [start]
            while route[-1] != end:
                route.append(child_of[route[-1]])
            return route
        child_of |= dict.fromkeys(commit.parents, commit.id)
    return [start, end]

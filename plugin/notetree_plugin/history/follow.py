"""Follow a note or a section forwards, from a commit to a later commit or the working tree."""

from itertools import pairwise

from notetree.history.step import SectionRef, follow_forward
from notetree_plugin.history.states import WORKING, States
from notetree_plugin.history.targets import Target, find_target, target_at
from notetree_plugin.repository import Repository


def follow(states: States, then: Target, now: str) -> Target | None:
    """Return what the note or section `then` has become in the later revision `now`.

    Return None if it is gone. It is followed commit by commit, through renames and moves, so a
    gradual rewrite does not lose it. One that was removed and later put back under the same name is
    found too.
    """
    place = _along(states, route_between(states.repository, then.state, now), then.place)
    # The section may have been removed and then put back, so also compare the two ends directly.
    if (found := place or _along(states, [then.state, now], then.place)) is None:
        return None
    target = target_at(states, now, found)
    return target if place or target.address == then.address else None


def _along(states: States, route: list[str], start: SectionRef) -> SectionRef | None:
    """Follow the section `start` through the revisions in `route`, and return where it ends up.

    Return None if it was deleted on the way.
    """
    place: SectionRef | None = start
    for old, new in pairwise(route):
        if place and states.version(old, place.path) != states.version(new, place.path):
            before, after = states.note(old, place.path), states.readable_note(new, place.path)
            if after is None and new == route[-1] and states.version(new, place.path):
                # The file is there but unreadable. This call raises the error that says why.
                find_target(states, new, place.path)
            place = follow_forward(before, after, place.position, states.surroundings(old, new))
    return place


def route_between(repository: Repository, start: str, end: str) -> list[str]:
    """Return a chain of commit ids from `start` to `end`, each a parent of the next.

    `end` may stand for the working tree, whose parent is HEAD. If `start` is not an ancestor of
    `end`, return just `[start, end]`.
    """
    head = repository.find_commit("HEAD") if end == WORKING else end
    if not head:
        return [start, end]
    child_of: dict[str, str] = {head: WORKING} if end == WORKING else {}
    for commit in repository.commits(head):
        if commit.id == start:
            route = [start]
            while route[-1] != end:
                route.append(child_of[route[-1]])
            return route
        child_of |= dict.fromkeys(commit.parents, commit.id)
    return [start, end]

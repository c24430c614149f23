"""`solve` in git: finish the merge that it stopped on, or mend the one that it thought clean."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree.merge.options import MergeOptions, Take
from notetree_plugin.git.committed_markers import CommittedMarkers, committed_markers
from notetree_plugin.git.mending import Mender
from notetree_plugin.git.operation import finished_operations, stopped_operation
from notetree_plugin.git.process import git, records
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.git.resolver import Resolver
from notetree_plugin.git.working import unmerged
from notetree_plugin.merge_settings import load_merge_options
from notetree_plugin.outcome import Outcome, nothing_at


class _Job(NamedTuple):
    paths: Collection[str]
    run: Callable[[], list[Outcome]]


def solve(repository: GitRepository, paths: list[str], take: Take | None) -> Iterator[Outcome]:
    """`paths` are git's pathspecs, from this folder. With none, all is solved."""
    jobs = list(_jobs(repository, load_merge_options(repository.root)._replace(take=take)))
    named: set[str] = set()
    for path in paths:
        listing = ("ls-files", "--cached", "--others", "--exclude-standard", "--full-name", "-z")
        named |= (found := set(records(git(Path(), *listing, "--", path))))
        if all(found.isdisjoint(job.paths) for job in jobs):
            raise nothing_at(path)
    done: set[str] = set()
    for job in jobs:
        if done.isdisjoint(job.paths) and not (paths and named.isdisjoint(job.paths)):
            try:
                outcomes = job.run()
            except NotetreeError as error:
                outcomes = [Outcome(path, False, f"left alone, as {error}") for path in job.paths]
            done.update(outcome.path for outcome in outcomes)
            yield from outcomes


def _jobs(repository: GitRepository, options: MergeOptions) -> Iterator[_Job]:
    """Groups of notes come first, and then single files, unless a group has dealt with them."""
    conflicts = unmerged(repository.root)
    theirs = {stages.theirs.version for stages in conflicts.values() if stages.theirs}
    stopped = stopped_operation(repository.root, theirs)
    if stopped or conflicts:
        resolver = Resolver(repository, stopped, options)
        yield from _groups(Mender(resolver, conflicts)) if stopped else ()
        for path, stages in conflicts.items():
            yield _Job([path], partial(_alone, resolver.settle, path, stages))
        return
    for operation in finished_operations(repository.root):
        yield from _groups(Mender(Resolver(repository, operation, options), None))
    for marked in committed_markers(repository, options):
        yield _Job([marked.file.path], partial(_alone, CommittedMarkers.settle, marked))


def _groups(mender: Mender) -> Iterator[_Job]:
    return (_Job(sorted(group), partial(mender.mend, group)) for group in mender.groups())


def _alone(settle: Callable[..., Outcome], *arguments: object) -> list[Outcome]:
    return [settle(*arguments)]

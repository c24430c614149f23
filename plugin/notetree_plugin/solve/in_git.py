"""`solve` in git: finish the merge that it stopped on, or mend the one that it thought clean."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree.merge.options import MergeOptions, Take
from notetree.threeway import Sides
from notetree_plugin.git.index import Entry, unmerged
from notetree_plugin.git.operation import (
    is_changed_by_a_side,
    pending_autostash,
    stopped_operation,
)
from notetree_plugin.git.process import git, records
from notetree_plugin.git.pulls import note_last_pull, open_operations
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.journal.writer import Writer, folders_above, remove_if_empty
from notetree_plugin.settings.merging import SETTINGS_FILE, load_merge_options
from notetree_plugin.solve.committed_markers import committed_markers
from notetree_plugin.solve.mending import FinishedMender, Mender, StoppedMender
from notetree_plugin.solve.outcome import Outcome, nothing_at, option_for, write_outcomes
from notetree_plugin.solve.resolver import Resolver


class _Job(NamedTuple):
    paths: Collection[str]
    run: Callable[[], list[Outcome]]
    # Once it has run: what to add to the messages of later jobs about these paths.
    remarks: Mapping[str, str] = {}


def solve(
    repository: GitRepository, writer: Writer, paths: list[str], take: Take | None
) -> Iterator[Outcome]:
    """Solve the `paths`, which are git's pathspecs from this folder, or with none solve all."""
    listing = ("ls-files", "--cached", "--others", "--exclude-standard", "--full-name", "-z", "--")
    named = {path: set(records(git(Path(), *listing, path))) for path in paths}
    wanted, done = set[str]().union(*named.values()), set[str]()
    if stages := (conflicts := unmerged(repository.root)).get(SETTINGS_FILE):
        # Nothing else can be merged until it is known how.
        options = MergeOptions(take=take if SETTINGS_FILE in wanted or not paths else None)
        stopped = stopped_operation(repository.root, conflicts)
        outcome = Resolver(repository, stopped, options).settle(SETTINGS_FILE, stages)
        yield from _written(writer, [outcome], take)
        if not outcome.solved:
            return
        done.add(SETTINGS_FILE)
    is_changed = partial(is_changed_by_a_side, repository.root, if_unknown=bool(conflicts))
    options = load_merge_options(repository.root, is_changed)
    jobs = list(_jobs(repository, options._replace(take=take)))
    for path, found in named.items():
        if found.isdisjoint(done) and all(found.isdisjoint(job.paths) for job in jobs):
            raise nothing_at(path)
    remarks: dict[str, str] = {}
    planned = []
    for job in jobs:
        if done.isdisjoint(job.paths) and not (paths and wanted.isdisjoint(job.paths)):
            for outcome in _run(job):
                done.add(outcome.path)
                message = "; ".join(filter(None, (outcome.message, remarks.get(outcome.path))))
                planned.append(outcome._replace(message=message))
            remarks |= job.remarks
    yield from _written(writer, planned, take)


def _written(writer: Writer, outcomes: list[Outcome], take: Take | None) -> list[Outcome]:
    """Write the outcomes, and remove the folders that this leaves empty, as git does."""
    write_outcomes(writer, outcomes, option_for(take))
    remove_if_empty(writer.root, folders_above(path for one in outcomes for path in one.files))
    return outcomes


def _run(job: _Job) -> list[Outcome]:
    try:
        return job.run()
    except NotetreeError as error:
        return [Outcome(path, False, f"left alone, as {error}") for path in job.paths]


def _jobs(repository: GitRepository, options: MergeOptions) -> Iterator[_Job]:
    """Groups of notes come first, and then single files, unless a group has dealt with them."""
    conflicts = unmerged(repository.root)
    stopped = stopped_operation(repository.root, conflicts)
    if stopped or conflicts:
        resolver = Resolver(repository, stopped, options)
        yield from _groups(StoppedMender(stopped, resolver, conflicts)) if stopped else ()
        for path, stages in conflicts.items():
            yield _Job([path], partial(_settle, resolver, path, stages))
        return
    note_last_pull(repository.root)
    for operation in open_operations(repository.root):
        resolver = Resolver(repository, operation, options)
        yield from _groups(FinishedMender(operation, resolver, {}))
    autostashed = pending_autostash(repository.root)
    for marked in committed_markers(repository, options):
        path = marked.file.path
        yield _Job([path], partial(_postpone, path) if path in autostashed else marked.settle)


def _postpone(path: str) -> list[Outcome]:
    message = "committed with markers; left alone until git has put back your uncommitted changes"
    return [Outcome(path, False, message, ("notetree solve",))]


def _groups(mender: Mender) -> list[_Job]:
    groups = mender.groups()
    return [_Job(sorted(group), partial(mender.mend, group), mender.remarks) for group in groups]


def _settle(resolver: Resolver, path: str, stages: Sides[Entry | None]) -> list[Outcome]:
    return [resolver.settle(path, stages)]

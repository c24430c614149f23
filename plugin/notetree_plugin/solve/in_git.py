"""`solve` in git: resolve what a stopped merge, a finished pull or a sync has left open."""

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from notetree.errors import NotetreeError
from notetree.merge.options import MergeOptions
from notetree_plugin.git.index import unmerged
from notetree_plugin.git.operation import is_changed_by_a_side, pending_autostash, stopped_operation
from notetree_plugin.git.process import git, records
from notetree_plugin.git.pulls import open_operations, record_last_pull
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.git.state import git_state
from notetree_plugin.settings.merging import load_merge_options
from notetree_plugin.settings.settings_file import SETTINGS_FILE
from notetree_plugin.solve.case import SOLVE, Case, SolveOutcome, no_conflict_error
from notetree_plugin.solve.committed_markers import committed_markers
from notetree_plugin.solve.finished_merge import FinishedRemerger
from notetree_plugin.solve.from_sync import open_disputes
from notetree_plugin.solve.git_files import GitFiles
from notetree_plugin.solve.remerging import Remerger, StoppedRemerger
from notetree_plugin.solve.solver import Solver


class _Job(NamedTuple):
    """One task of `notetree solve`: paths to resolve together, and a function that loads them."""

    paths: Collection[str]
    # Returns the case, or else outcomes that say why there is none.
    supply: Callable[[], Case | SolveOutcome | list[SolveOutcome]]
    # By path, what to add to the messages of later jobs. Running this job fills it.
    remarks: Mapping[str, str] = {}
    # If true, it runs even on paths that an earlier job has handled, and sees that job's result.
    builds_on_others: bool = False


class GitSolving:
    """One run of `notetree solve` in a git repository.

    It finds the conflicted files, and has `solver` merge and write them.
    """

    def __init__(self, repository: GitRepository, solver: Solver) -> None:
        self._repository, self._root, self._solver = repository, repository.root, solver
        self._conflicts = unmerged(self._root)
        self._stopped = stopped_operation(self._root, self._conflicts)
        self._has_sync_disputes = False

    def solve(self, paths: list[str]) -> list[SolveOutcome]:
        """Try to resolve the conflicts in `paths` (all if empty) on disk. Return the outcomes.

        `paths` are git pathspecs, relative to the working directory. Raise `NotFoundError` if a
        path has no conflict. A conflict in `.notetree.yaml` is always tried first, and if it
        remains, nothing else is.
        """
        listing = ("ls-files", "--cached", "--others", "--exclude-standard", "--full-name", "-z")
        named = {path: set(records(git(Path(), *listing, "--", path))) for path in paths}
        wanted, solver = set[str]().union(*named.values()), self._solver
        outcomes = self._settle_settings(may_choose=SETTINGS_FILE in wanted or not paths)
        if not all(settled.solved for settled in outcomes):
            return outcomes
        is_changed = partial(is_changed_by_a_side, self._root, if_unknown=bool(self._conflicts))
        jobs = [*self._jobs(load_merge_options(self._root, is_changed)._replace(take=solver.take))]
        done, remarks = {settled.path for settled in outcomes}, dict[str, str]()
        for path, found in named.items():
            if found.isdisjoint(done) and all(found.isdisjoint(job.paths) for job in jobs):
                raise no_conflict_error(path)
        for job in jobs:
            is_free = job.builds_on_others or done.isdisjoint(job.paths)
            if is_free and not (paths and wanted.isdisjoint(job.paths)):
                for outcome in self._run(job, done):
                    message = "; ".join(filter(None, (outcome.message, remarks.get(outcome.path))))
                    outcomes.append(outcome._replace(message=message))
                remarks |= job.remarks
        solver.write()
        return outcomes

    def next_step(self, *, has_changed: bool) -> str | None:
        """Return advice on what to do after resolving conflicts, such as `git rebase --continue`.

        If git has no merge to finish, the advice is to commit or to run `notetree sync`. It is then
        None unless some file `has_changed`.
        """
        if not (self._stopped or self._conflicts):
            sharing = "run: notetree sync" if self._has_sync_disputes else "commit the changes"
            return sharing if has_changed else None
        if command := git_state(self._root, patience=60).stopped:
            return f"run: git {command} --continue"
        if self._stopped and self._stopped.is_stash:
            return "drop the stash that git has kept: git stash drop"
        return "commit the changes"

    def is_all_merged(self) -> bool:
        """Return whether git's index has no conflicts left."""
        return not unmerged(self._root)

    def _settle_settings(self, *, may_choose: bool) -> list[SolveOutcome]:
        """Try to resolve and write any conflict in `.notetree.yaml`, and return its outcome.

        This comes first, since that file says how all others are merged. Unless `may_choose` is
        set, the user's choice of side is not applied, and nothing is asked.
        """
        if not (stages := self._conflicts.get(SETTINGS_FILE)):
            return []
        solver = self._solver if may_choose else self._solver.without_choice()
        files = GitFiles(self._repository, self._stopped, MergeOptions(take=solver.take))
        case = files.unmerged(SETTINGS_FILE, stages)
        outcomes = solver.settle(case) if isinstance(case, Case) else [case]
        solver.write()
        self._conflicts = unmerged(self._root)
        return outcomes

    def _run(self, job: _Job, done: set[str]) -> list[SolveOutcome]:
        """Plan how to resolve the conflicts in one `job`'s files, and return each one's outcome.

        Nothing is written yet. The handled paths are added to `done`. An error becomes a "left
        alone" outcome.
        """
        try:
            found = job.supply()
            if isinstance(found, Case):
                outcomes = self._solver.settle(found)
                done.update(job.paths)
            else:
                outcomes = self._solver.add([found] if isinstance(found, SolveOutcome) else found)
        except NotetreeError as error:
            outcomes = [SolveOutcome(path, False, f"left alone, as {error}") for path in job.paths]
        done.update(outcome.path for outcome in outcomes)
        return outcomes

    def _jobs(self, options: MergeOptions) -> Iterator[_Job]:
        """Yield a job for each file, or set of related notes, whose conflicts are to be resolved.

        If a git merge or rebase has stopped, or the index has conflicts, the jobs are for those.
        Otherwise they come from recent pulls, from committed conflict markers, and from the
        conflicts that `notetree sync` recorded. Sets of notes in git's merges come before single
        files.
        """
        repository, stopped = self._repository, self._stopped
        if stopped or self._conflicts:
            files = GitFiles(repository, stopped, options)
            if stopped:
                yield from self._groups(StoppedRemerger(stopped, files, self._conflicts))
            for path, stages in self._conflicts.items():
                yield _Job([path], partial(files.unmerged, path, stages))
            return
        record_last_pull(self._root)
        for operation in open_operations(self._root):
            files = GitFiles(repository, operation, options)
            yield from self._groups(FinishedRemerger(operation, files, {}))
        autostashed = pending_autostash(self._root)
        for marked in committed_markers(repository, options):
            path = marked.file.path
            yield _Job([path], partial(_postponed, path) if path in autostashed else marked.case)
        for dispute in open_disputes(repository, self._solver, options):
            if set(autostashed).isdisjoint(dispute.paths):
                self._has_sync_disputes = True
                yield _Job(dispute.paths, dispute.case, builds_on_others=True)

    def _groups(self, remerger: Remerger) -> list[_Job]:
        """Return one job for each set of notes that `notetree solve` must merge again together.

        `remerger` finds the sets in git's current merge. A job has a set's paths and a function
        that loads their versions.
        """
        groups = remerger.groups(can_choose=self._solver.can_choose)
        return [
            _Job(sorted(group), partial(remerger.case_for, group), remerger.remarks)
            for group in groups
        ]


def _postponed(path: str) -> SolveOutcome:
    """Return the "not solved yet" outcome for `path`, which was committed with conflict markers.

    Its message says that the file is left alone until git has put back the user's stashed changes.
    """
    message = "committed with markers; left alone until git has put back your uncommitted changes"
    return SolveOutcome(path, False, message, (SOLVE,))

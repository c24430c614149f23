"""Plan the commit of an approval that has no journal entry, such as a Knowtation Hub's.

Its change is known only by a hash in its log or by the approval time in a note's frontmatter (its
*stamp*), so its files are committed whole, as they were found.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress

from notetree.errors import InputError
from notetree.vault.applied import equals_as_text, stamp_of
from notetree_bridge.adapter.branch import AdapterBranch, Contents, no_ref_error
from notetree_bridge.errors import ApiError
from notetree_bridge.lineage.reasons import NoRefReason
from notetree_plugin.history.approval_logs import ApprovalLog

# By path, the uncommitted logs that name the file, each with the name that it uses.
_Sharing = Mapping[str, list[tuple[ApprovalLog, str]]]


def plan_as_found(
    branch: AdapterBranch, log: ApprovalLog, waiting: Iterable[ApprovalLog]
) -> tuple[list[ApprovalLog], Contents]:
    """Plan the commit of an approved proposal whose exact edits were not recorded.

    Its files are committed whole, as they are found. So the uncommitted approvals in `waiting` that
    changed the same files join the commit. Return (the approval logs in the commit, oldest first,
    the files' bytes by path). Raise an `ApiError` with the reason if the approval `log` cannot be
    committed.
    """
    sharing = defaultdict(list)
    for other in waiting:
        with suppress(InputError):
            for name, path in branch.logs.paths_in(other).items():
                sharing[path].append((other, name))
    files, taken, seen = _files(branch, log, sharing), [log], {log.proposal_id}
    pending = [*files]
    while pending:
        for other, _ in sharing[pending.pop()]:
            if other.proposal_id not in seen:
                seen.add(other.proposal_id)
                with suppress(ApiError):
                    more = _files(branch, other, sharing)
                    if not branch.repository.ignored([other.path, *more]):
                        pending += more.keys() - files.keys()
                        files = more | files
                        taken.append(other)
    return sorted(taken, key=lambda taken_log: taken_log.approved_at or 0), files


def _files(branch: AdapterBranch, log: ApprovalLog, sharing: _Sharing) -> Contents:
    """Return the bytes to commit, by path, for the uncommitted files of an approved proposal.

    `log` is the record of that approval. A file is read from disk. But if the journal shows that a
    later approval changed it, its content from just before that change is used. `sharing` has the
    uncommitted approvals of each path.

    Raise `ApiError` if the files lack the approved change, or if committing them would undo newer
    commits.
    """
    files, at = Contents(), log.approved_at or 0
    # `is_proven`: a file has the log's hash or stamp. `is_outdated`: one would undo newer commits.
    is_proven, is_outdated = not log.hashes, False
    for name, path in branch.logs.paths_in(log).items():
        following, committed = next(branch.journaled.after(path, at), None), branch.committed(path)
        found = following.change.files[path].before if following else branch.on_disk(path)
        # A Hub's stamp is only near its log's time, so HEAD may have that of the approval before.
        has_newer_stamp = (stamp_of(committed) or 0) < (stamp_of(found) or 0) <= at
        if not has_newer_stamp and branch.history.has_change_by_log(branch.head, log, name):
            is_proven = True
            continue
        later = (pair for pair in sharing.get(path, ()) if (pair[0].approved_at or 0) > at)
        has_hash = any(
            sharer.is_approved_file(named, found) for sharer, named in ((log, name), *later)
        )
        is_uncommitted = not equals_as_text(found, committed)
        # An uncommitted file passes even without the approval's stamp, as link repairs get none.
        if not (has_hash or (is_uncommitted and found is not None)):
            raise branch.missing(path)
        is_proven |= has_hash or log.is_stamp_in(found)
        is_outdated |= following is not None and not branch.is_unchanged_since(following, path)
        files[path] = found
    if not is_proven:
        raise no_ref_error(NoRefReason.CHANGE_MISSING)
    if is_outdated:
        raise no_ref_error(NoRefReason.NOT_COMMITTED)
    return files

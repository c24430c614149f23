"""Describe a case's conflicts for the user, and turn the user's answers into a `Choice`."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from notetree.errors import InputError
from notetree.merge.answers import Answer, OwnText
from notetree.merge.options import Take
from notetree.text.encoding import decode_note
from notetree.threeway import REASONS, Conflict, Reason
from notetree.tree.node import OURS
from notetree.vault.files import FileOutcome, VaultFile
from notetree.vault.parts import tied_texts
from notetree_plugin.solve.case import Case, Choice, MergedFile, ShownConflict

# The kinds of conflict over moved text. Each has a counterpart at the text's other place.
_OF_A_MOVE = (
    *(Reason.MOVED_APART, Reason.MOVED_AND_CHANGED),
    *(Reason.DELETED_AND_MOVED, Reason.DOUBLED),
)


class ConflictQuestion(NamedTuple):
    """One question that `notetree solve` asks the user: how to resolve one or more conflicts.

    One answer covers all of its conflicts. The flags say whether "keep both" and "edit" are
    offered.
    """

    disputes: Sequence[ShownConflict]
    can_keep_both: bool
    can_edit: bool
    # Its place among the questions about one file, and how many those are.
    number: int = 1
    total: int = 1


# Asks the user one question. It returns None to leave the question's files for later.
Ask = Callable[[ConflictQuestion], Answer | None]


def ask_for_choice(case: Case, unsettled: Mapping[str, MergedFile], ask: Ask) -> Choice:
    """Ask the user how to resolve the conflicts in the files `unsettled`, and return the answers.

    In a single text file, each conflict gets its own question. One question covers all conflicts if
    they depend on each other, span several files, or cannot be answered one by one. If the user
    skips a question, the `Choice` is empty.
    """
    disputes = [item for path in unsettled for item in shown_conflicts(case, path, unsettled[path])]
    outcomes = [item.outcome for item in unsettled.values()]
    conflicts = [conflict for outcome in outcomes for conflict in outcome.result.conflicts]
    path = next(iter(unsettled))
    is_one_text = len(outcomes) == 1 and outcomes[0].takes_each_answer(path)
    if outcomes[0].problem or not is_one_text or _are_tied(conflicts):
        answer = ask(
            ConflictQuestion(disputes, all(can_keep_both(case, item) for item in outcomes), False)
        )
        return Choice(answer if isinstance(answer, Take) else None)
    answers: list[Answer] = []
    for dispute, conflict in zip(disputes, conflicts, strict=True):
        can_hold_both = case.can_keep_both and _can_hold_both(conflict)
        question = ConflictQuestion(
            [dispute], can_hold_both, True, len(answers) + 1, len(conflicts)
        )
        if (answer := ask(question)) is None:
            return Choice()
        answers.append(answer)
    # If all answers agree, apply them as one choice. A format may then keep both sides in a better
    # way, as for two notes of one name.
    if len(set(answers)) == 1 and not isinstance(answers[0], OwnText):
        return Choice(answers[0])
    return Choice(answers={path: answers})


def can_keep_both(case: Case, outcome: FileOutcome) -> bool:
    """Return whether "keep both sides" is valid for every conflict in a file's merge `outcome`.

    It never is if `case`, the merge that is being resolved, forbids that answer.
    """
    return case.can_keep_both and all(map(_can_hold_both, outcome.result.conflicts))


def _can_hold_both(conflict: Conflict) -> bool:
    """Return whether "keep both sides" is a valid answer to `conflict`.

    It is for text, and for a field that one side removed. It is not for two values of a field, nor
    if the conflict is that the merge would break a rule of the file's format.
    """
    is_text = conflict.field in (None, "", "text") or conflict.reason is Reason.REMOVED
    return is_text and conflict.reason is not Reason.BROKEN_RULE


def _are_tied(conflicts: Sequence[Conflict]) -> bool:
    """Return whether `conflicts` must all get the same answer, because one involves moved text.

    Different answers could lose that text, or keep it twice.
    """
    is_move = len(conflicts) > 1 and any(conflict.reason in _OF_A_MOVE for conflict in conflicts)
    return is_move or bool(tied_texts([(conflict.ours, conflict.theirs) for conflict in conflicts]))


def shown_conflicts(case: Case, path: str, merged: MergedFile) -> Iterator[ShownConflict]:
    """Yield each conflict of the merged file `path` for display, with this device's text first.

    `case` is the merge that is being resolved.
    """
    (outcome, file), is_first = merged, case.options.device == OURS
    if outcome.problem:
        texts = None if outcome.result.conflicts or outcome.is_only_astray else _whole_texts(file)
        if texts and not is_first:
            texts = texts[::-1]
        yield ShownConflict(path, outcome.problem, texts, case.names)
    for conflict in outcome.result.conflicts:
        field = [f"field {conflict.field}"] if conflict.field else []
        place = " > ".join([path, *conflict.heading_path, *field])
        texts = conflict.ours, conflict.theirs
        # A JSON merge, which has no `pieces`, has put this device's side first already.
        if not is_first and outcome.result.pieces:
            texts = texts[::-1]
        is_shown = conflict.is_quotable and any(texts)
        yield ShownConflict(
            place, REASONS[conflict.reason], texts if is_shown else None, case.names
        )


def _whole_texts(file: VaultFile | None) -> tuple[str, str] | None:
    """Return the full text of our and their version of `file`, or None if equal or not text."""
    if not file:
        return None
    try:
        _, ours, theirs = map(decode_note, file.read())
    except InputError:
        return None
    return None if ours == theirs else (ours, theirs)

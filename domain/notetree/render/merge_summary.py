"""Describe the result of a merge, in one line for people and as JSON for programs."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from notetree.threeway import CHOICES, REASONS, Conflict, MergeResult, Reason, Resolution, Rule

if TYPE_CHECKING:
    from notetree.vault.files import FileOutcome

_SHOWN = 3
_CHOSEN = (*CHOICES, Rule.REWORDED)
_DELETIONS = (Reason.DELETED_AND_CHANGED, Reason.DELETED_AND_MOVED)
# The quotes of the two sides say all that these reasons would.
_EVIDENT = (Reason.BOTH_CHANGED, Reason.BOTH_INSERTED, Reason.DELETED_AND_CHANGED)

OWNERS = "this device's", "the other side's"
SET_ASIDE = "the other version is set aside"
ASTRAY_ADVICE = (
    "its name now finds another heading or note, so edit the link, or rename one of the two"
)


def summary(result: MergeResult, *, quotes: bool = True, owners: tuple[str, str] = OWNERS) -> str:
    """Describe a merge in one line: its conflicts or automatic rules, chosen sides and warnings.

    With `quotes` the line quotes conflicting text. Otherwise it names only headings and frontmatter
    keys. `owners` are the words for ours and theirs, such as "this device's" and "the copy's".
    """
    verbs = {
        Rule.KEPT_OURS: f"kept {owners[0]}",
        Rule.KEPT_THEIRS: f"kept {owners[1]}",
        Rule.KEPT_BOTH: "kept both sides'",
        Rule.REWORDED: "reworded",
    }
    if result.clean:
        told_apart = _CHOSEN if quotes else CHOICES
        steps = (step for step in result.resolutions if step.rule not in told_apart)
        rules = dict.fromkeys(step.rule.replace("-", " ") for step in steps)
        line = f"merged ({', '.join(rules)})" if rules else "merged"
    else:
        line = _conflicts(result.conflicts, quotes)
    line = f"{line}; by lines alone, as {result.fallback}" if result.fallback else line
    choices = _quoted_choices(result, verbs) if quotes else _choices(result, verbs)
    return "; ".join([line, *choices, *result.warnings])


def outcome_summary(
    outcome: "FileOutcome", *, quotes: bool = True, owners: tuple[str, str] = OWNERS
) -> str:
    """Describe in one line how one file of a vault was merged, or that it was deleted or failed.

    Without `quotes` no text is quoted. `owners` are the words for our version and for theirs.
    """
    line = summary(outcome.result, quotes=quotes, owners=owners)
    if outcome.problem:
        return outcome.problem if outcome.result.clean else f"{outcome.problem}; {line}"
    return line if outcome.content is not None else "deleted" + line.removeprefix("merged")


def _conflicts(conflicts: Sequence[Conflict], quotes: bool) -> str:
    """Return a phrase that counts `conflicts` and describes the first three, quoted if `quotes`."""
    count = f"{len(conflicts)} conflict{'s' if len(conflicts) > 1 else ''}"
    if quotes and any(map(_sides, conflicts)):
        places = _first_few(map(_quoted_conflict, conflicts))
        return f"{count}{' ' if places[0].startswith('in ') else ': '}{'; '.join(places)}"
    places = _first_few(
        f"{_place(conflict)} ({REASONS[conflict.reason]})" for conflict in conflicts
    )
    return f"{count}: {'; '.join(places)}"


def _quoted_conflict(conflict: Conflict) -> str:
    """Describe one conflict with its two sides quoted, as in `in Plan: "red" against "blue"`.

    If the sides cannot be quoted, give only the place and the reason.
    """
    place, reason = _place(conflict, ""), f" ({REASONS[conflict.reason]})"
    if not (sides := _sides(conflict)):
        return (f"in {place}" if place else _place(conflict)) + reason
    absent = "a deletion" if _is_deletion(conflict) else "nothing"
    dispute = " against ".join(side or absent for side in sides)
    if conflict.reason not in _EVIDENT:
        dispute += reason
    return f"in {place}: {dispute}" if place else dispute


def _choices(result: MergeResult, verbs: Mapping[Rule, str]) -> Iterator[str]:
    """Yield phrases such as "kept this device's Plan" for the conflicts that a user settled.

    There is one phrase for each way of settling that the merge `result` has: its words from
    `verbs`, and then the headings or fields concerned.
    """
    for rule in CHOICES:
        steps = (step for step in result.resolutions if step.rule is rule)
        if places := dict.fromkeys(_place(step, "version") for step in steps):
            yield f"{verbs[rule]} {', '.join(places)}"


def _quoted_choices(result: MergeResult, verbs: Mapping[Rule, str]) -> list[str]:
    """Return phrases such as `kept this device's "A" over "B"` for a merge's settled conflicts.

    `verbs` has the opening words for each way of settling. After three phrases comes "and more".
    """
    return _first_few(
        f"{verbs[step.rule]} {_what_was_chosen(step, conflict)}"
        for step in result.resolutions
        if step.rule in _CHOSEN
        for conflict in step.settled or [None]
    )


def _what_was_chosen(step: Resolution, conflict: Conflict | None) -> str:
    """Return a phrase for what a merge kept in a conflict, such as `title "A" over "B"`.

    `step` records how `conflict` was resolved. The phrase is meant to follow words such as "kept
    this device's". If `conflict` is None or cannot be quoted, the phrase only names the place.
    """
    if conflict is None or not (sides := _sides(conflict)):
        return _place(step, "version")
    kept, other = sides[::-1] if step.rule is Rule.KEPT_THEIRS else sides
    is_deletion = _is_deletion(conflict)
    name = f"{step.field} " if step.field else ""
    place = f" in {' > '.join(step.heading_path)}" if step.heading_path else ""
    if kept and other:
        word = "over" if step.rule in (Rule.KEPT_OURS, Rule.KEPT_THEIRS) else "and"
        return f"{name}{kept} {word} {other}{place}"
    if step.rule in (Rule.KEPT_BOTH, Rule.REWORDED):
        remark = ", which one had deleted" if is_deletion else ""
        return f"{name or 'text '}{kept or other}{place}{remark}"
    if kept:
        return f"{name}{kept}{' over a deletion' if is_deletion else ''}{place}"
    return f"{'deletion of' if is_deletion else 'version without'} {name}{other}{place}"


def _sides(conflict: Conflict) -> tuple[str, str] | None:
    """Return short quotes of our and their side of `conflict`, or None if it cannot be quoted."""
    # Imported only now, as most runs of the merge driver have nothing to quote.
    from notetree.render.quotes import quoted_sides

    return quoted_sides(conflict)


def _is_deletion(conflict: Conflict) -> bool:
    """Return whether an empty side of `conflict` means that this side deleted the text.

    Otherwise that side may have moved the text, or never had it. This goes by the conflict's reason
    and base, and does not check that a side is empty.
    """
    was_there = conflict.reason is Reason.BOTH_CHANGED and bool(conflict.base.strip())
    return was_there or conflict.reason in _DELETIONS


def _first_few(phrases: Iterable[str]) -> list[str]:
    """Return the first few different phrases, followed by "and more" if there are others."""
    shown: list[str] = []
    for phrase in phrases:
        if phrase not in shown:
            if len(shown) == _SHOWN:
                return [*shown, "and more"]
            shown.append(phrase)
    return shown


def merge_report(result: MergeResult) -> dict[str, Any]:
    """Return a merge's `result` as the JSON object `notetree.merge/v1`, with the merged text."""
    return {
        "schema": "notetree.merge/v1",
        "clean": result.clean,
        "text": result.text,
        "conflicts": [
            {"reason": c.reason, **_where(c), "base": c.base, "ours": c.ours, "theirs": c.theirs}
            for c in result.conflicts
        ],
        "resolutions": [{"rule": step.rule, **_where(step)} for step in result.resolutions],
        "fallback": result.fallback,
        "warnings": list(result.warnings),
    }


def _where(step: Conflict | Resolution) -> dict[str, Any]:
    """Return the JSON keys `heading_path` and `field` that locate a conflict or a resolution."""
    return {"heading_path": list(step.heading_path), "field": step.field}


def _place(step: Conflict | Resolution, nowhere: str = "above the first heading") -> str:
    """Return where a conflict or resolution is, as in `Trip > Route` or `field tags`.

    Return `nowhere` if it has neither a heading nor a field.
    """
    field = [f"field {step.field}"] if step.field else []
    return " > ".join([*step.heading_path, *field]) or nowhere

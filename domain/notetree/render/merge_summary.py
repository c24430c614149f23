"""A merge's outcome, in one line for people and as JSON for programs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from notetree.threeway import REASONS, Conflict, MergeResult, Resolution, Rule

if TYPE_CHECKING:
    from notetree.vault.files import FileOutcome

_SHOWN = 3
_KEPT = {
    Rule.KEPT_OURS: "kept this device's",
    Rule.KEPT_THEIRS: "kept the other side's",
    Rule.KEPT_BOTH: "kept both sides'",
}

SET_ASIDE = "the other version is set aside"


def summary(result: MergeResult) -> str:
    if result.clean:
        steps = (step for step in result.resolutions if step.rule not in _KEPT)
        rules = dict.fromkeys(step.rule.replace("-", " ") for step in steps)
        line = f"merged ({', '.join(rules)})" if rules else "merged"
    else:
        count = len(result.conflicts)
        places = list(dict.fromkeys(f"{_place(c)} ({REASONS[c.reason]})" for c in result.conflicts))
        more = "; and more" if len(places) > _SHOWN else ""
        line = f"{count} conflict{'s' if count > 1 else ''}: {'; '.join(places[:_SHOWN])}{more}"
    line = f"{line}; by lines alone, as {result.fallback}" if result.fallback else line
    return "; ".join([line, *_choices(result), *result.warnings])


def outcome_summary(outcome: "FileOutcome") -> str:
    """For one file of a vault merge."""
    if outcome.problem:
        conflicts = [] if outcome.result.clean else [summary(outcome.result)]
        return "; ".join([outcome.problem, *conflicts])
    line = summary(outcome.result)
    return line if outcome.content is not None else "deleted" + line.removeprefix("merged")


def _choices(result: MergeResult) -> Iterator[str]:
    """Every place where one version was chosen over another."""
    for rule, words in _KEPT.items():
        steps = (step for step in result.resolutions if step.rule is rule)
        if places := dict.fromkeys(_place(step, "version") for step in steps):
            yield f"{words} {', '.join(places)}"


def merge_report(result: MergeResult) -> dict[str, Any]:
    """`notetree.merge/v1`. It holds the text."""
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
    return {"heading_path": list(step.heading_path), "field": step.field}


def _place(step: Conflict | Resolution, nowhere: str = "above the first heading") -> str:
    field = [f"field {step.field}"] if step.field else []
    return " > ".join([*step.heading_path, *field]) or nowhere

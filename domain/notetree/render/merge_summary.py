"""A merge's outcome, in one line for people and as JSON for programs."""

from typing import Any

from notetree.threeway import REASONS, Conflict, MergeResult, Resolution

_SHOWN = 3


def summary(result: MergeResult) -> str:
    if result.clean:
        rules = dict.fromkeys(step.rule.replace("-", " ") for step in result.resolutions)
        line = f"merged ({', '.join(rules)})" if rules else "merged"
    else:
        count = len(result.conflicts)
        places = list(dict.fromkeys(f"{_place(c)} ({REASONS[c.reason]})" for c in result.conflicts))
        more = "; and more" if len(places) > _SHOWN else ""
        line = f"{count} conflict{'s' if count > 1 else ''}: {'; '.join(places[:_SHOWN])}{more}"
    line = f"{line}; by lines alone, as {result.fallback}" if result.fallback else line
    return "; ".join([line, *result.warnings])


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


def _place(conflict: Conflict) -> str:
    field = [] if conflict.field is None else [f"field {conflict.field}"]
    return " > ".join([*conflict.heading_path, *field]) or "above the first heading"

"""How often generated merges are right: within a note, across notes, and of maps and graphs."""

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.reporting import report_figure
from known_cases import maps, merges, vaults
from known_cases.merges import COMPATIBLE_TARGET, Case, Outcome, Verdict
from known_cases.passages import Passage
from notetree import merge_text


class Trial(NamedTuple):
    """One generated merge, a function that gives notetree's result, and the judge's verdict."""

    case: Case | Passage
    result: Callable[[], str]
    verdict: Verdict


class Suite(NamedTuple):
    """One kind of generated merges."""

    try_seed: Callable[[int], Trial]
    default_count: int
    # Of the cases whose two edits fit together, the least share that must merge, if any.
    least_merged: float | None


def try_note(seed: int) -> Trial:
    case = merges.KINDS[merges.kind_of(seed)](seed)
    return Trial(case, lambda: merge_text(*case.texts).text, merges.judge(case))


def try_vault(seed: int) -> Trial:
    case = vaults.case(seed)
    return Trial(case, lambda: vaults.merged(case)[0], vaults.judge(case))


def try_map(shape: str, seed: int) -> Trial:
    case = maps.case(seed, shape)
    return Trial(case, lambda: merge_text(*case.texts).text, maps.judge(case))


SUITES = {
    "a note": Suite(try_note, 10_000, COMPATIBLE_TARGET),
    "a vault": Suite(try_vault, 3000, COMPATIBLE_TARGET),
    **{shape: Suite(partial(try_map, shape), 4000, None) for shape in maps.SHAPES},
}


def show(trial: Trial) -> None:
    """Print a case's three versions, a right result if one is known, and notetree's result."""
    case = trial.case
    wanted = next(iter(case.right), None) if isinstance(case, Passage) else case.wanted_text
    texts = dict(zip(("base", "ours", "theirs"), case.texts, strict=True))
    texts |= {"wanted": wanted or "", "result": trial.result()}
    print(f"━━━ {case.label}")
    for title, text in texts.items():
        if text:
            print(f"━━━ {title}\n{text}")
    print(f"━━━ {trial.verdict.outcome.value}. {trial.verdict.fault}")


def run(name: str, seeds: range) -> None:
    """Judge a suite's cases with these seeds, and print each figure beside its target."""
    suite = SUITES[name]
    seeds_by_outcome: dict[Outcome, list[int]] = defaultdict(list)
    compatible: Counter[Outcome] = Counter()
    for seed in seeds:
        case, _, verdict = suite.try_seed(seed)
        seeds_by_outcome[verdict.outcome].append(seed)
        compatible[verdict.outcome] += case.compatible
    wrong, broken = seeds_by_outcome[Outcome.WRONG], seeds_by_outcome[Outcome.BROKEN]
    conflicts = len(broken) + len(seeds_by_outcome[Outcome.CONFLICT])
    for title, failed, total in (
        ("clean and wrong", wrong, len(seeds)),
        ("conflicts that are not whole", broken, conflicts),
    ):
        detail = f"of {total}" + "".join(f", seed {seed}" for seed in failed[:8])
        report_figure(f"{name}: {title}", len(failed), detail, at_most=0)
    merged, total = compatible[Outcome.RIGHT], compatible.total()
    report_figure(
        f"{name}: % of compatible pairs that merge",
        100 * merged / max(total, 1),
        f"{merged} of {total}",
        at_least=suite.least_merged and 100 * suite.least_merged,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", help="how many cases of each kind to run")
    parser.add_argument("--of", choices=SUITES, help="run only the merges of this kind")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="the first seed")
    parser.add_argument("--show", type=int, metavar="SEED", help="print one case and its result")
    arguments = parser.parse_args()
    if arguments.show is not None:
        show(SUITES[arguments.of or "a note"].try_seed(arguments.show))
        return
    for name in [arguments.of] if arguments.of else SUITES:
        count = arguments.count or SUITES[name].default_count
        run(name, range(arguments.first, arguments.first + count))


if __name__ == "__main__":
    main()

"""A quick share of the generated merges, and proof that their judge can tell right from wrong."""

import pytest

from benchmarks import known_maps
from benchmarks.known_merges import (
    COMPATIBLE_TARGET,
    Case,
    Outcome,
    Verdict,
    case,
    judge,
    judge_clean,
    judge_conflict,
    work_out,
)
from benchmarks.known_trees import read
from notetree import MergeResult

Judged = list[tuple[Case, Verdict]]


@pytest.fixture(scope="module")
def cases() -> list[Case]:
    return [case(seed) for seed in range(400)]


@pytest.fixture(scope="module")
def judged(cases: list[Case]) -> Judged:
    return [(merge, judge(merge)) for merge in cases]


def faults(judged: Judged, outcome: Outcome) -> dict[int, str]:
    """By seed. To see one, run `python -m benchmarks.known_merges --show SEED`."""
    return {seed: each.fault for seed, (_, each) in enumerate(judged) if each.outcome is outcome}


def test_no_merge_is_clean_and_wrong(judged: Judged) -> None:
    assert faults(judged, Outcome.WRONG) == {}


def test_compatible_edits_merge(judged: Judged) -> None:
    merged = [verdict.outcome is Outcome.RIGHT for merge, verdict in judged if merge.compatible]
    assert sum(merged) / len(merged) >= COMPATIBLE_TARGET


def test_every_conflict_is_whole(judged: Judged) -> None:
    assert faults(judged, Outcome.BROKEN) == {}


def test_a_case_depends_only_on_its_seed(cases: list[Case]) -> None:
    assert case(7) == cases[7]


def test_the_judge_accepts_what_it_wants_and_a_conflict_of_whole_notes(cases: list[Case]) -> None:
    for merge in cases[:100]:
        if merge.wanted_text:
            assert judge_clean(merge, merge.wanted_text) == Verdict(Outcome.RIGHT)
        assert judge_conflict(merge, conflict(*merge.texts[1:])) == Verdict(Outcome.CONFLICT)


def by_hand(base: str, ours: str, theirs: str) -> Case:
    return work_out((read(base), read(ours), read(theirs)), lambda tree: "", ("", ""))


def conflict(ours: str, theirs: str) -> str:
    return f"<<<<<<< ours\n{ours}=======\n{theirs}>>>>>>> theirs\n"


GATE, LAMP, ROOF, DOOR = (f"- Mend the barn {each}\n" for each in ("gate", "lamp", "roof", "door"))
ID = "  ^a1b2c3\n"
ANN, BOB, ROOM = "---\npeople:\n  - name: Ann\n", "  - name: Bob\n", "    room: 12\n"
END = "---\n"


@pytest.mark.parametrize(
    ("result", "fault"),
    [
        (GATE + ID + LAMP + ROOF, ""),
        (GATE + ID + ROOF, "'barn lamp' is lost"),
        (GATE + ID + LAMP + ROOF + LAMP, "'barn lamp' is doubled"),
        (GATE + ID + LAMP + ROOF + DOOR, "'barn door' should not be there"),
        (GATE + ID + "  " + LAMP + ROOF, "'barn lamp' is under 'barn gate'"),
        (GATE + LAMP + ID + ROOF, "'barn gate' has"),
        (GATE + ID + ROOF + LAMP, "the order"),
    ],
)
def test_the_judge_catches_a_wrong_body(result: str, fault: str) -> None:
    merge = by_hand(GATE + ROOF + DOOR, GATE + LAMP + ROOF + DOOR, GATE + ID + ROOF)
    verdict = judge_clean(merge, result)
    assert verdict.outcome is (Outcome.WRONG if fault else Outcome.RIGHT)
    assert verdict.fault.startswith(fault)


def test_the_judge_catches_a_value_in_the_wrong_record() -> None:
    merge = by_hand(ANN + END, ANN + BOB + END, ANN + ROOM + END)
    assert judge_clean(merge, ANN + ROOM + BOB + END).outcome is Outcome.RIGHT
    assert judge_clean(merge, ANN + BOB + ROOM + END).outcome is Outcome.WRONG


def test_the_judge_catches_a_clean_result_where_a_conflict_is_due() -> None:
    merge = by_hand(GATE + LAMP, LAMP, GATE + ID + LAMP)
    assert judge_clean(merge, LAMP).outcome is Outcome.WRONG


def test_a_swap_may_be_either_move_so_deleting_one_of_the_two_may_conflict() -> None:
    merge = by_hand(GATE + LAMP, LAMP + GATE, LAMP)
    assert not merge.compatible
    assert judge_clean(merge, LAMP).outcome is Outcome.RIGHT
    assert judge_clean(merge, LAMP + GATE).outcome is Outcome.WRONG


@pytest.mark.parametrize(
    ("result", "fault"),
    [
        (LAMP + conflict(GATE, "") + ROOF + conflict("", GATE), ""),
        (LAMP + conflict(GATE, "") + ROOF + GATE, "taking ours, 'barn gate' is doubled"),
        (LAMP + conflict(GATE, "") + ROOF, "taking theirs, 'barn gate' is lost"),
        (END + conflict("a: [\n", "") + END + LAMP + GATE + ROOF, "taking ours, the frontmatter"),
        (LAMP + GATE + ROOF, "there are no markers"),
    ],
)
def test_the_judge_catches_a_broken_conflict(result: str, fault: str) -> None:
    merge = by_hand(GATE + LAMP + ROOF, LAMP + GATE + ROOF, LAMP + ROOF + GATE)
    verdict = judge_conflict(merge, result)
    assert verdict.outcome is (Outcome.BROKEN if fault else Outcome.CONFLICT)
    assert verdict.fault.startswith(fault)


@pytest.mark.parametrize("shape", known_maps.SHAPES)
def test_known_merges_of_maps_and_graphs_are_right(shape: str) -> None:
    judged = [(merge := known_maps.case(n, shape), known_maps.judge(merge)) for n in range(250)]
    assert faults(judged, Outcome.WRONG) == faults(judged, Outcome.BROKEN) == {}
    merged = [verdict.outcome is Outcome.RIGHT for merge, verdict in judged if merge.compatible]
    assert sum(merged) / len(merged) >= 0.9


@pytest.mark.parametrize("shape", known_maps.SHAPES)
def test_the_judge_of_maps_catches_a_merge_that_keeps_one_side(shape, monkeypatch) -> None:
    monkeypatch.setattr(known_maps, "merge_text", lambda _base, ours, _theirs: MergeResult(ours))
    outcomes = [known_maps.judge(known_maps.case(n, shape)).outcome for n in range(30)]
    assert outcomes.count(Outcome.WRONG) >= 25

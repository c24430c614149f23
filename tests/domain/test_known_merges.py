"""A quick share of the generated merges, and proof that their judge can tell right from wrong."""

from functools import cache

import pytest

from known_cases import maps as known_maps
from known_cases.merges import (
    COMPATIBLE_TARGET,
    KINDS,
    Case,
    Outcome,
    Verdict,
    judge,
    judge_clean,
    judge_conflict,
    kind_of,
    undisputed,
    work_out,
)
from known_cases.passages import Passage, lines
from known_cases.trees import read
from notetree import MergeResult

Judged = dict[int, tuple[Case | Passage, Verdict]]
TREES, RUNS, OPPOSITES, KEYS, RECORDS, ENDINGS = KINDS


@cache
def cases(kind: str) -> dict[int, Case | Passage]:
    """Return the first cases of a kind by seed: 400 of the first kind, and 80 of each other."""
    return {seed: KINDS[kind](seed) for seed in range(800) if kind_of(seed) == kind}


@cache
def judged(kind: str) -> Judged:
    return {seed: (merge, judge(merge)) for seed, merge in cases(kind).items()}


def faults(judged: Judged, outcome: Outcome) -> dict[int, str]:
    """Return faults by seed. To see one, run `python -m benchmarks.known_merges --show SEED`."""
    return {seed: each.fault for seed, (_, each) in judged.items() if each.outcome is outcome}


def merged_share(judged: Judged) -> float:
    merged = [each.outcome is Outcome.RIGHT for merge, each in judged.values() if merge.compatible]
    return sum(merged) / len(merged)


@pytest.mark.parametrize("kind", KINDS)
def test_no_merge_is_clean_and_wrong(kind: str) -> None:
    assert faults(judged(kind), Outcome.WRONG) == {}


@pytest.mark.parametrize("kind", KINDS)
def test_every_conflict_is_whole(kind: str) -> None:
    assert faults(judged(kind), Outcome.BROKEN) == {}


def test_compatible_edits_merge() -> None:
    assert merged_share(judged(TREES)) >= COMPATIBLE_TARGET


@pytest.mark.parametrize("kind", [RUNS, KEYS, ENDINGS])
def test_compatible_insertions_merge(kind: str) -> None:
    # A kind has only some fifty compatible pairs here, so that two conflicts would miss the target.
    assert merged_share(judged(kind)) >= 0.9


@pytest.mark.parametrize("kind", KINDS)
def test_a_case_depends_only_on_its_seed(kind: str) -> None:
    seed = max(cases(kind))
    assert KINDS[kind](seed) == cases(kind)[seed]


@pytest.mark.parametrize("kind", [TREES, RUNS])
def test_the_judge_accepts_what_it_wants_and_a_conflict_of_whole_notes(kind: str) -> None:
    for merge in [*cases(kind).values()][:100]:
        if merge.wanted_text:
            assert judge_clean(merge, merge.wanted_text) == Verdict(Outcome.RIGHT)
        if not any(undisputed(*merge.trees)):
            assert judge_conflict(merge, conflict(*merge.texts[1:])) == Verdict(Outcome.CONFLICT)


@pytest.mark.parametrize("kind", [OPPOSITES, KEYS, RECORDS, ENDINGS])
def test_the_judge_of_passages_accepts_what_it_wants_and_a_whole_conflict(kind: str) -> None:
    for merge in cases(kind).values():
        assert all(judge_clean(merge, text) == Verdict(Outcome.RIGHT) for text in merge.right)
        assert judge_conflict(merge, conflict(*merge.taken)) == Verdict(Outcome.CONFLICT)


@pytest.mark.parametrize("kind", [OPPOSITES, KEYS, RECORDS, ENDINGS])
def test_the_judge_of_passages_catches_a_merge_that_lets_one_side_win(kind: str) -> None:
    for merge in cases(kind).values():
        if not merge.label.startswith("equal"):
            assert {judge_clean(merge, text).outcome for text in merge.taken} == {Outcome.WRONG}


@pytest.mark.parametrize("kind", [OPPOSITES, KEYS, RECORDS, ENDINGS])
def test_the_judge_of_passages_catches_a_conflict_that_drops_an_undisputed_edit(kind: str) -> None:
    edited = [merge for merge in cases(kind).values() if merge.taken != merge.texts[1:]]
    outcomes = {judge_conflict(merge, conflict(*merge.texts[1:])).outcome for merge in edited}
    assert outcomes == {Outcome.BROKEN}


def test_the_judge_catches_a_key_that_is_entered_twice() -> None:
    contested = [merge for merge in cases(KEYS).values() if merge.label.startswith("one key")]
    both = [(merge, merge.taken[0] + "".join(only_in(*merge.taken[::-1]))) for merge in contested]
    assert {judge_clean(merge, text).outcome for merge, text in both} == {Outcome.WRONG}


def test_the_judge_catches_records_that_share_their_headings_or_labels() -> None:
    for merge in cases(RECORDS).values():
        ours, theirs = merge.taken
        fused = ours + "".join(only_in(theirs, ours))
        # A record that repeats no line of the other is still whole without them.
        if len(lines(fused)) < len(lines(merge.right[0])):
            assert judge_clean(merge, fused).outcome is Outcome.WRONG


def test_the_judge_catches_two_bodies_pooled_under_one_heading() -> None:
    for merge in cases(ENDINGS).values():
        ours, theirs = merge.taken
        mine, yours = only_in(ours, theirs)[0], only_in(theirs, ours)[0]
        pooled = merge.right[0].replace(yours, "")
        assert judge_clean(merge, pooled).outcome is Outcome.WRONG
        marked = pooled.replace(mine, conflict(mine, yours))
        assert judge_conflict(merge, marked).outcome is Outcome.BROKEN


def test_the_judge_counts_a_blank_line_only_if_it_parts_two_blocks() -> None:
    merge = Passage("", ("", "", ""), ("", ""), right=("# Log\n\n- Oil it\n\nIt runs.\n",))
    assert judge_clean(merge, "# Log\n- Oil it\n\n\nIt runs.\n").outcome is Outcome.RIGHT
    assert judge_clean(merge, "# Log\n\n- Oil it\nIt runs.\n").outcome is Outcome.WRONG


def only_in(text: str, other: str) -> list[str]:
    return [f"{line}\n" for line in lines(text) if line not in lines(other)]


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


def task(state: str, verb: str) -> str:
    return f"- [{state}] {verb} the barn gate\n"


@pytest.mark.parametrize(
    ("base", "one", "other", "merges"),
    [
        (task(" ", "Mend"), task("x", "Mend"), task(" ", "Paint"), False),
        (task(" ", "Mend"), task("x", "Mend"), task("x", "Paint"), True),
        (task(" ", "Mend"), task("x", "Paint"), task(" ", "Paint"), True),
        (task("x", "Mend"), task(" ", "Mend"), task("x", "Paint"), True),
    ],
)
def test_a_tick_does_not_follow_new_words(base: str, one: str, other: str, merges: bool) -> None:
    for merge in (by_hand(base, one, other), by_hand(base, other, one)):
        assert (merge.compatible, merge.wanted is not None) == (merges, merges)


SHED, YARD = (f"\nSand the {each} floor.\n\n" for each in ("shed", "yard"))


def test_the_judge_catches_a_broken_run() -> None:
    merge = by_hand(GATE, GATE + LAMP + SHED, GATE + ROOF + YARD)
    assert judge_clean(merge, GATE + LAMP + SHED + ROOF + YARD).outcome is Outcome.RIGHT
    assert judge_clean(merge, GATE + ROOF + YARD + LAMP + SHED).outcome is Outcome.RIGHT
    assert judge_clean(merge, GATE + LAMP + ROOF + SHED + YARD).fault.startswith("the run is")


def test_two_runs_may_conflict_only_if_no_order_leaves_both_attached() -> None:
    assert not by_hand(GATE, GATE + LAMP + SHED, GATE + ROOF + YARD).compatible
    assert by_hand(GATE, GATE + LAMP + SHED, GATE + ROOF + DOOR).compatible


def test_the_judge_catches_a_conflict_that_drops_the_edit_of_another_sentence() -> None:
    write = "{} the barn gate. Ask {} first.\n".format
    ours, theirs = write("Paint", "Bob"), write("Sand", "Ann")
    merge = by_hand(write("Mend", "Ann"), ours, theirs)
    assert judge_conflict(merge, conflict(ours, write("Sand", "Bob"))) == Verdict(Outcome.CONFLICT)
    assert judge_conflict(merge, conflict(ours, theirs)).outcome is Outcome.BROKEN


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
    maps = {n: (merge := known_maps.case(n, shape), known_maps.judge(merge)) for n in range(250)}
    assert faults(maps, Outcome.WRONG) == faults(maps, Outcome.BROKEN) == {}
    assert merged_share(maps) >= 0.9


@pytest.mark.parametrize("shape", known_maps.SHAPES)
def test_the_judge_of_maps_catches_a_merge_that_keeps_one_side(shape, monkeypatch) -> None:
    monkeypatch.setattr(known_maps, "merge_text", lambda _base, ours, _theirs: MergeResult(ours))
    outcomes = [known_maps.judge(known_maps.case(n, shape)).outcome for n in range(30)]
    assert outcomes.count(Outcome.WRONG) >= 25

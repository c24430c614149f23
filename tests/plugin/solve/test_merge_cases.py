"""The sample repositories of `vault-merge-cases.jsonl`, merged by git, both ways."""

import re

import pytest

from support import DATA, read_rows

CASES = read_rows(DATA / "vault-merge-cases.jsonl")
OTHER_FLAG = {"--ours": "--theirs", "--theirs": "--ours"}


def lines(text):
    return [line for line in text.split("\n") if line.strip()]


def lines_by_heading(text):
    """With the sides swapped, insertions come in the other order. An ending stays last."""
    found, heading = set(), ""
    for line in lines(text):
        heading = line if line.startswith("#") else heading
        is_ending = line.startswith(("[^", "%%", "```", "{"))
        found.add(("" if is_ending else heading, line))
    return found


def sources(text):
    """Each sentence that cites a footnote, with that footnote's text."""
    notes = dict(re.findall(r"(?m)^\[(\^[^]]+)\]: (.*)", text))
    return {cited: notes[label] for cited, label in re.findall(r"(?m)^(.+)\[(\^[^]]+)\]$", text)}


@pytest.mark.parametrize("is_swapped", [False, True], ids=["as given", "swapped"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_samples(merging, notetree, case, is_swapped):
    if "ours" in case:
        sides = [case["ours"], case["theirs"]]
        has_stopped = bool(merging.pull(case["files"], *sides[:: -1 if is_swapped else 1]).code)
        if has_stopped and case.get("conflict") == "either":
            assert merging.unmerged
            return
        assert case.get("conflict", "either") in ("either", has_stopped)
    else:
        merging.repo.commit(case["files"])
    if "run" in case:
        done = notetree(*(OTHER_FLAG.get(one, one) if is_swapped else one for one in case["run"]))
        assert done.code == case.get("exit", done.code)
        assert all(text in done.out + done.err for text in case.get("out_has", []))
    for name, want in case.get("want", {}).items():
        got = merging.repo.read(name)
        if not is_swapped:
            assert lines(got) == lines(want)
        elif sources(want):
            assert sources(got) == sources(want)
        else:
            assert (len(lines(got)), lines_by_heading(got)) == (
                len(lines(want)),
                lines_by_heading(want),
            )

"""The sample repositories of `file-cases.jsonl`, each with a command and what it must leave."""

import pytest

from support import DATA, read_rows


def lines(text):
    return text and [line for line in text.split("\n") if line.strip()]


@pytest.mark.parametrize("case", read_rows(DATA / "file-cases.jsonl"), ids=lambda c: c["name"])
def test_samples(merging, notetree, case):
    if "ours" in case:
        assert merging.pull(case["files"], case["ours"], case["theirs"]).code == 0
    else:
        merging.repo.commit(case["files"])
    done = notetree(*case["run"])
    assert done.code == case.get("exit", done.code)
    assert all(text in done.out + done.err for text in case.get("out_has", []))
    assert not any(text in done.out + done.err for text in case.get("out_lacks", []))
    for name, want in case.get("want", {}).items():
        is_there = (merging.repo.root / name).exists()
        assert lines(merging.repo.read(name) if is_there else None) == lines(want)

"""How the time to commit waiting approvals grows with their number."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.reporting import report_ratio
from benchmarks.server_speed import server
from benchmarks.timing import commit_all
from notetree_bridge.adapter.vault import VersionedVault

_FEW, _MANY = 50, 200
# For each case, the note and the sentence that the approval with a given number changes.
_CASES: dict[str, Callable[[int], tuple[int, int]]] = {
    "a note each": lambda number: (number, 0),
    "one note": lambda number: (0, number),
    "one sentence": lambda _number: (0, 0),
}


def seconds_to_commit(folder: Path, count: int, place: Callable[[int], tuple[int, int]]) -> float:
    """Approve `count` edits with no adapter, and return how long one then takes to give all refs.

    Each note also has an uncommitted line, so that every commit needs a merge.
    """
    (vault := folder / "vault").mkdir(parents=True)
    text = "\n\n".join(f"Sentence {number} is at 0." for number in range(_MANY))
    notes = [vault / f"{number}.md" for number in range(_MANY)]
    for note in notes:
        note.write_text(f"{text}\n")
    commit_all(vault)
    for note in notes:
        note.write_text(f"{text}\n\nThe owner's line.\n")
    ids, values = [], dict[tuple[int, int], int]()
    with server(folder, 1) as client:
        for number in range(count):
            note_number, sentence = key = place(number)
            old, values[key] = values.get(key, 0), number + 1
            edit = {
                "op": "replace",
                "path": f"{note_number}.md",
                "old": f"Sentence {sentence} is at {old}.",
                "new": f"Sentence {sentence} is at {number + 1}.",
            }
            ids.append(client.post("/proposals", json={"operations": [edit]}).json()["proposal_id"])
            client.post(f"/proposals/{ids[-1]}/approve").raise_for_status()
    adapter, start = VersionedVault(vault, may_commit=True), time.perf_counter()
    refs = {adapter.ref(proposal_id) for proposal_id in ids}
    assert len(refs) == count
    return time.perf_counter() - start


def main() -> None:
    for name, place in _CASES.items():
        with tempfile.TemporaryDirectory() as scratch:
            many, few = (seconds_to_commit(Path(scratch, str(n)), n, place) for n in (_MANY, _FEW))
        report_ratio(f"commit {_MANY} / {_FEW} waiting approvals, {name}", many, few, at_most=5)


if __name__ == "__main__":
    main()

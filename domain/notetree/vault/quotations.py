"""Find which of some runs of words stand anywhere in a vault, whatever their markup and case."""

from collections import defaultdict
from collections.abc import Iterable

from notetree.diff.lookalikes import folded
from notetree.diff.passages import plain_words
from notetree.errors import InputError
from notetree.formats.registry import is_data_file, read_document
from notetree.records.values import texts
from notetree.vault.snapshot import Snapshot, text_at

Run = tuple[str, ...]

# A shorter run stands in other notes by chance, and is not looked for.
SHORTEST_RUN = 5
# For more runs than this, a quick look for each takes longer than cutting a note into words.
_FEW_RUNS = 100


def standing_runs(runs: Iterable[Run], files: Snapshot, paths: Iterable[str]) -> set[Run]:
    """Return the runs that one of the notes at `paths` has. It stops reading once all are found."""
    # Each run with its longest words, which few notes have.
    wanted = {run: sorted({*run}, key=len, reverse=True)[:4] for run in runs}
    by_start: dict[Run, list[Run]] = defaultdict(list)
    for run in wanted:
        by_start[run[:SHORTEST_RUN]].append(run)
    found: set[Run] = set()
    for path in paths if wanted else ():
        text = _written_text(files, path)
        if len(wanted) <= _FEW_RUNS:
            has = folded(text).__contains__
            if not any(all(map(has, longest)) for longest in wanted.values()):
                continue
        words = plain_words(text)
        starts = zip(*(words[k:] for k in range(SHORTEST_RUN)), strict=False)
        if not (shared := by_start.keys() & starts):
            continue
        lengths = {start: {*map(len, by_start[start])} for start in shared}
        first_words = {start[0] for start in shared}
        for at in (k for k, word in enumerate(words) if word in first_words):
            for length in lengths.get(tuple(words[at : at + SHORTEST_RUN]), ()):
                if wanted.pop(run := tuple(words[at : at + length]), None):
                    found.add(run)
        if not wanted:
            break
    return found


def _written_text(files: Snapshot, path: str) -> str:
    """Return a note's text, or what is written in a map or a canvas. Other files have none."""
    try:
        text = text_at(files, path) or ""
        if not is_data_file(path):
            return text
        return "\n".join(
            part
            for node in read_document(text, path).walk()
            for part in (node.heading, node.body, *texts([one.value for one in node.fields]))
        )
    except InputError:
        return ""

"""Find which of some runs of words stand anywhere in a vault, whatever their markup and case."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import itemgetter

from notetree.diff.lookalikes import folded
from notetree.diff.passages import plain_words
from notetree.errors import InputError
from notetree.formats.registry import is_data_file, read_document
from notetree.records.values import texts
from notetree.vault.snapshot import Snapshot, text_at

Run = tuple[str, ...]

# A shorter run stands in other notes by chance, and is not looked for.
SHORTEST_RUN = 5
# For more runs than this, searching a note for each takes longer than splitting it.
_FEW_RUNS = 16
_ONLY_ALPHANUMERIC = bytes(k if bytes([k]).isalnum() else ord(" ") for k in range(256))


def runs_in_notes(runs: Iterable[Run], files: Snapshot, paths: Iterable[str]) -> set[Run]:
    """Return the runs that one of the notes at `paths` has. It stops reading once all are found."""
    wanted = set(runs)
    lengths: dict[Run, set[int]] = defaultdict(set)
    for run in wanted:
        lengths[run[:SHORTEST_RUN]].add(len(run))
    may_have_one = _quick_test(wanted)
    found: set[Run] = set()
    for path in paths:
        if found == wanted:
            break
        if may_have_one(folded(text := _written_text(files, path))):
            words = tuple(plain_words(text))
            starts = zip(*(words[k:] for k in range(SHORTEST_RUN)), strict=False)
            for at, ends in filter(itemgetter(1), enumerate(map(lengths.get, starts))):
                found |= wanted.intersection(words[at : at + length] for length in ends or ())
    return found


def _quick_test(runs: set[Run]) -> Callable[[str], bool]:
    """Return a test that most texts fail, but no folded text that has one of the runs."""
    if len(runs) <= _FEW_RUNS:
        longest_first = [sorted({*run}, key=len, reverse=True) for run in runs]
        return lambda text: any(all(map(text.__contains__, one)) for one in longest_first)
    by_longest: dict[bytes, list[set[bytes]]] = defaultdict(list)
    for run in runs:
        parts = _ascii_parts(" ".join(run))
        by_longest[max(parts, key=len)].append(parts)

    def test(text: str) -> bool:
        parts = _ascii_parts(text)
        return any(one <= parts for key in by_longest.keys() & parts for one in by_longest[key])

    return test


def _ascii_parts(text: str) -> set[bytes]:
    """Return a text's stretches of ASCII letters and digits, and an empty one.

    The empty one lets a run in another script pass the quick test.
    """
    return {b"", *text.encode(errors="replace").translate(_ONLY_ALPHANUMERIC).split()}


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

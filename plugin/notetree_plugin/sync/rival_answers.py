"""Find the disputes that both sides have settled, each in another way.

A side that kept what stood in the file has not changed it. So a merge would take the other side's
answer without a word, unless the file is given a base from which both answers differ.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from notetree.errors import InputError
from notetree.markdown.parse import is_note_path
from notetree.threeway import Sides
from notetree.tree.node import SIDES
from notetree.vault.copy_names import find_copies
from notetree.vault.rejoining import has_taken_from_copy, with_differences_marked
from notetree.vault.successors import LastName
from notetree_plugin.git.index import IndexEntry
from notetree_plugin.solve.dispute_records import recorded_disputes
from notetree_plugin.sync.trees import Tree

# A base that is no version of any file, and that no format can merge from.
_UNLIKE_ANY = b"\0 settled in two ways"


def bases_for_rival_answers(
    root: Path,
    trees: Sides[Tree],
    tips: tuple[str, str],
    read: Callable[[str, str], bytes],
    last_name: LastName,
) -> dict[str, bytes]:
    """Return a new base for each file with two answers. `read` takes a version and its path."""
    base, ours, theirs = trees

    def entries_of(path: str) -> list[IndexEntry]:
        """Return a file of the base as each side has it, under any name. A side may have none."""
        names = ((side, last_name(side, path)) for side in SIDES if path in base)
        return [trees[side][name] for side, name in names if name]

    bases = {
        path: _UNLIKE_ANY
        for path in _deletions_settled_by_both(root, tips)
        if len(entries_of(path)) == 1
    }
    for copy, path, is_sure in find_copies(base.keys() - ours.keys() - theirs.keys()):
        entries = entries_of(path) if is_sure else []
        if len(entries) == 1:
            # One side kept the file, and the other deleted it or renamed it past recognition.
            bases[path] = _UNLIKE_ANY
        elif len({*entries}) == 2 and all(entry.is_file for entry in (base[path], *entries)):
            with suppress(InputError):
                note, *answers = (read(entry.version, path) for entry in (base[path], *entries))
                other = read(base[copy].version, copy)
                if any(has_taken_from_copy((note, other), answer) for answer in answers):
                    is_note = is_note_path(path)
                    bases[path] = with_differences_marked(note, other) if is_note else _UNLIKE_ANY
    return bases


def _deletions_settled_by_both(root: Path, tips: tuple[str, str]) -> Iterator[str]:
    """Yield each file whose deletion was in dispute, if both sides have settled that."""
    own, other = (recorded_disputes(root, f"{a}..{b}")[1] for a, b in (tips[::-1], tips))
    for record in recorded_disputes(root)[0] if own & other else ():
        if record.key in own & other:
            yield from (file.path for file in record.files if None in file.paths[1:])

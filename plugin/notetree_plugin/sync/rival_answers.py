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
from notetree.tree.node import OURS, THEIRS
from notetree.vault.copy_names import find_copies
from notetree.vault.rejoining import has_taken_from_copy, with_differences_marked
from notetree_plugin.git.index import Entry
from notetree_plugin.solve.dispute_records import recorded_disputes
from notetree_plugin.sync.trees import Tree

# A base that is no version of any file, and that no format can merge from.
_UNLIKE_ANY = b"\0 settled in two ways"


def bases_for_rival_answers(
    root: Path, trees: Sides[Tree], tips: tuple[str, str], read: Callable[[str, str], bytes]
) -> dict[str, bytes]:
    """Return a new base for each file with two answers. `read` takes a version and its path."""
    (base, ours, theirs), bases = (
        trees,
        dict.fromkeys(_deleted_and_kept(root, trees, tips), _UNLIKE_ANY),
    )
    for copy, path, is_sure in find_copies(base.keys() - ours.keys() - theirs.keys()):
        found = (_entry_now(tree, base, path) for tree in trees)
        entries = [entry for entry in found if entry and entry.is_file]
        if is_sure and len(entries) == len(trees) and entries[OURS] != entries[THEIRS]:
            with suppress(InputError):
                note, *answers = (read(entry.version, path) for entry in entries)
                other = read(base[copy].version, copy)
                if any(has_taken_from_copy((note, other), answer) for answer in answers):
                    is_note = is_note_path(path)
                    bases[path] = with_differences_marked(note, other) if is_note else _UNLIKE_ANY
    return bases


def _deleted_and_kept(root: Path, trees: Sides[Tree], tips: tuple[str, str]) -> Iterator[str]:
    """Yield each file whose deletion was in dispute, and that one side kept and one deleted."""
    own, other = (recorded_disputes(root, f"{a}..{b}")[1] for a, b in (tips[::-1], tips))
    for record in recorded_disputes(root)[0] if own & other else ():
        for file in record.files:
            is_over_a_deletion = record.key in own & other and None in file.paths[1:]
            base, ours, theirs = (_entry_now(tree, trees.base, file.path) for tree in trees)
            if is_over_a_deletion and base and bool(ours) != bool(theirs):
                yield file.path


def _entry_now(tree: Tree, base: Tree, path: str) -> Entry | None:
    """Return what a side has for a file of the base, even if it has only renamed that."""
    renamed = (tree[name] for name in tree.keys() - base.keys() if tree[name] == base.get(path))
    return tree.get(path) or next(renamed, None)

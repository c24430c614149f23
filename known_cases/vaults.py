"""The laws of `merges.py`, across notes.

Each generated note is cut at its top sections, which become notes of their own. A known move from
one of those to another is then a move between notes. The merged notes are joined again, and judged
as one note.
"""

import random
import re
from collections.abc import Iterator
from itertools import count

from known_cases.merges import (
    Case,
    Verdict,
    judge_clean,
    judge_conflict,
    neighbours,
    replaces_a_fence,
    work_out,
)
from known_cases.trees import Author, Editor, Node, numbered
from notetree.merge.options import MergeOptions, Take
from notetree.threeway import Sides
from notetree.vault.merge import merge_vault
from notetree.vault.snapshot import Snapshot
from notetree_plugin.disk.snapshots import StoredSnapshot

NOTES = ("Backlog", "Doing", "Waiting")
_TITLE = re.compile(r"^# (\w+)\n\n?", re.MULTILINE)


def case(seed: int) -> Case:
    """One side moves something to another note, and the other mostly works on or near it."""
    chance = random.Random(seed)
    while True:
        author = Author(chance)
        author.titled = True
        notes = [
            Node("title", name, numbered([name]), author.blocks() + _sections(author))
            for name in NOTES
        ]
        base = Node("note", "", children=notes)
        mover = Editor(author, base, base.copy(), set())
        edits = [_move_between_notes(mover)]
        focus = chance.choice([{*mover.touched}] * 2 + [neighbours(base, mover.touched)])
        edits += [mover.edit() for _ in range(chance.choice([0, 0, 1, 2]))]
        other = Editor(author, base, base.copy(), focus)
        other_edits = [other.edit() for _ in range(chance.choice([1, 1, 2, 3]))]
        sides = [(mover.note, " + ".join(edits)), (other.note, " + ".join(other_edits))]
        (ours, our_edits), (theirs, their_edits) = chance.sample(sides, 2)
        if not any(replaces_a_fence(base, side) for side in (ours, theirs)):
            return work_out((base, ours, theirs), author.write, (our_edits, their_edits))


def _sections(author: Author) -> list[Node]:
    return [author.section() for _ in range(author.chance.randint(0, 2))]


def _move_between_notes(editor: Editor) -> str:
    while True:
        source, target = editor.chance.sample(editor.note.children, 2)
        node = editor.chance.choice([*source.walk()][1:])
        parent = editor.chance.choice([*target.walk()])
        index = editor.chance.randint(0, len(parent.children))
        if node.kind != "row" and editor.place(node, source.parents()[node.name], parent, index):
            editor.touched = {node.name, *node.nodes()}
            return f"move {'section' if node.kind == 'section' else 'block'} to another note"


def _vault(text: str) -> dict[str, str]:
    """A note has no title, so that a move to its top has no heading to go by."""
    _, *parts = _TITLE.split(text)
    bodies = (body.rstrip("\n") + "\n" if body else "" for body in parts[1::2])
    return {f"{name}.md": body for name, body in zip(parts[::2], bodies, strict=True)}


def merged(merge: Case, take: Take | None = None) -> tuple[str, bool]:
    """The merged notes as one text, and whether they are clean."""
    # Each text stands for its own version.
    snapshots = (
        StoredSnapshot(
            {path: f"={body}" for path, body in _vault(text).items()},
            lambda version, _path: version[1:].encode(),
            None,
        )
        for text in merge.texts
    )
    result = merge_vault(Sides[Snapshot](*snapshots), MergeOptions(take=take))
    contents = (result.files[f"{name}.md"] for name in NOTES)
    bodies = (one[1:] if isinstance(one, str) else one.decode() for one in contents)
    text = "\n".join(f"# {name}\n\n{body}" for name, body in zip(NOTES, bodies, strict=True))
    return text, all(outcome.is_clean for outcome in result.outcomes.values())


def judge(merge: Case) -> Verdict:
    text, is_clean = merged(merge)
    return judge_clean(merge, text) if is_clean else judge_conflict(merge, text)


def judged(first: int = 0) -> Iterator[tuple[int, Case, Verdict]]:
    for seed in count(first):
        yield seed, (merge := case(seed)), judge(merge)

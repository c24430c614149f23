"""How the cost of `restore -p` grows with the number of changes that it asks about.

It runs in this process, so that the time which Python takes to start hides nothing.
"""

from collections.abc import Callable
from functools import partial
from itertools import cycle

from benchmarks.reporting import report_ratio
from benchmarks.timing import best_times
from notetree.markdown.dialects import OBSIDIAN
from notetree.render.rows import note_rows
from notetree.vault.change import MemorySnapshot
from notetree.vault.link_index import Scanner
from notetree.vault.undo import Undo, UndoQuestion, UndoReply

_FEW, _MANY = 30, 300


def section(number: int, day: str) -> str:
    return (
        f"## Bed {number}\n\nThe beans in bed {number} were sown on {day}. See [[Seeds]].\n\n"
        f"- [ ] Weed row {number * 7}\n- [ ] Net row {number * 11}\n\n"
    )


def edited(count: int) -> tuple[str, str]:
    old, new = ("".join(section(n, day) for n in range(count)) for day in ("Monday", "Friday"))
    return old, new


def added(count: int) -> tuple[str, str]:
    return "# Garden\n\n", "# Garden\n\n" + edited(count)[1]


def undo_every_other(old: str, new: str) -> None:
    replies = cycle((UndoReply.YES, UndoReply.NO))

    def ask(question: UndoQuestion) -> UndoReply:
        for diff in question.diffs:
            note_rows(diff)
        return next(replies)

    then, now = (MemorySnapshot({"Garden.md": text.encode()}) for text in (old, new))
    assert Undo(then, now, Scanner(OBSIDIAN), ask).choose(lambda _: True)


def main() -> None:
    changes: dict[str, Callable[[int], tuple[str, str]]] = {"edited": edited, "added": added}
    for name, change in changes.items():
        many, few = best_times(*(partial(undo_every_other, *change(n)) for n in (_MANY, _FEW)))
        report_ratio(f"restore -p, {_MANY} {name} sections / {_FEW}", many, few, at_most=15)


if __name__ == "__main__":
    main()

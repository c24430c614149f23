"""Whether a version has an approval's change, among other edits."""

import random

import pytest

from notetree.vault.applied import change_checksum, has_change, was_discarded, with_stamps_of
from notetree.vault.change import FileChange
from notetree.vault.needed_edits import with_needed_edits

WORDS = ["apple", "river", "stone", "cloud", "bread", "window", "garden", "letter"]


def stamped(text, second=5):
    stamp = f"---\nknowtation_edited_at: '2031-04-07T09:00:0{second}.000Z'\n---\n"
    return with_stamps_of(stamp.encode(), text.encode())


@pytest.mark.parametrize(
    ("before", "after", "version", "is_there"),
    [
        ("Go north.\n", "Go south.\n", "Go south.\n\nMine.\n", True),
        ("Go north.\n", "Go south.\n", "Mine. Go south.\r\n", True),
        ("Go north.\n", "Go south.\n", "Go west.\n", False),
        ("Go north.\n", "Go south.\n", "Go north. Go south.\n", False),
        ("A.\n\nB.\n", "A.\n", "A.\n\nB.\n\nMine.\n", False),
        ("- a\n- b\n", "- b\n- a\n", "- b\n- a\n- c\n", True),
        ("- a\n- b\n", "- b\n- a\n", "- a\n- b\n- c\n", False),
        ("One\nTwo\n", "One\n\nTwo\n", "One\nTwo\n\nMore.\n", False),
        ("One\nTwo\n", "One\n\nTwo\n", "One\n\nTwo\n\nMore.\n", True),
        ("---\ntags: [a]\n---\n", "---\ntags: [a, b]\n---\n", "---\ntags: [a, b, c]\n---\n", True),
    ],
)
def test_a_change_is_there_whole_or_not_at_all(before, after, version, is_there):
    change = FileChange(before.encode(), stamped(after))
    for second in (5, 6):
        assert has_change(stamped(version, second), "a.md", change) == is_there
    assert not has_change(version.encode(), "a.md", change)
    assert not was_discarded(stamped(version), "a.md", change)


def edited(chance, blocks, spared=()):
    sentence = f"{' '.join(chance.choices(WORDS, k=4)).capitalize()} {chance.random()}."
    place = chance.choice([n for n, block in enumerate(blocks) if block not in spared])
    ways = [[], [sentence], [blocks[place], sentence], [f"{blocks[place]} {sentence}"]]
    ways += [[blocks[place], f"## {sentence}"], [f"- {sentence}", blocks[place]]]
    return blocks[:place] + chance.choice(ways) + blocks[place + 1 :]


def test_no_edit_of_other_text_hides_a_change_or_stands_in_for_it():
    for seed in range(300):
        chance, old = random.Random(seed), [f"Block {n} is here." for n in range(3)]
        new = edited(chance, old)
        before, after, later = (
            "\n\n".join(one) + "\n" for one in (old, new, edited(chance, new, {*new} - {*old}))
        )
        change = FileChange(before.encode(), stamped(after))
        assert has_change(stamped(later), "a.md", change)
        stashed = f"{before}\nMine.\n"
        assert was_discarded(stashed.encode(), "a.md", change)
        assert not has_change(stamped(stashed, 6), "a.md", change)


def test_a_checksum_survives_a_rebase_and_no_other_edit():
    def checksum(before, after):
        return change_checksum([FileChange(before.encode(), stamped(after))])

    old, new = "Ann owes Bob 5.\n\nOne. Two.\n", "Ann owes Bob 50.\n\nOne. Two.\n"
    assert checksum(old, new) == checksum(f"New.\n\n{old}", f"New.\n\n{new}")
    for amended in (("50", "-50"), ("Ann owes Bob", "Bob owes Ann"), ("One. Two.", "Two. One.")):
        assert checksum(old, new) != checksum(old, new.replace(*amended))


OLD = "# Farm\n\nHens lay eggs.\n\n## Bees\n\nTwo hives stand here.\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("edited", "needed"),
    [
        (f"{OLD}\n- wax\n- honey\n\n## Diary\n\nSecret.\n", f"{OLD}\n- wax\n- honey\n\n"),
        (f"{OLD}\nSecret.\n\n## Shop\n\nSell honey.\n", f"{OLD}## Shop\n\nSell honey.\n"),
        (
            OLD.replace("here.", "here, for honey.\n\nSecret."),
            OLD.replace("here.", "here, for honey.\n"),
        ),
        ("# Farm\n\nHens lay eggs, no honey.\n", OLD.replace("eggs.\n\n", "eggs, no honey.\n")),
    ],
)
def test_only_the_blocks_that_a_change_touches_are_needed(edited, needed, ending):
    before = edited.replace("\n", ending)
    change = FileChange(before.encode(), stamped(before.replace("honey", "mead")))
    assert with_needed_edits(OLD.encode(), change).decode() == needed


def test_the_needed_edits_neither_lose_nor_double_a_sentence_that_moved():
    old = "# Farm\n\nHens lay eggs. Bees make wax.\n\n## Diary\n\nRain.\n"
    split = old.replace(" Bees", "\n\nBuy honey. Bees")
    before = split.replace("Rain", "Secret")
    for word in ("honey", "eggs"):
        change = FileChange(before.encode(), stamped(before.replace(word, "mead")))
        assert with_needed_edits(old.encode(), change).decode() == split


ANN = "Call Ann about the roof on Monday."
FENCE = "```python\nimport honey\n\n# Print it.\nprint(1)\n```"


@pytest.mark.parametrize(
    ("old", "edited", "needed"),
    [
        (["## A", "## B"], ["## A", FENCE, "Secret.", "## B"], ["## A", FENCE, "## B"]),
        (
            ["## Done", "Paid."],
            ["Buy honey.", "## Over", "Paid."],
            ["Buy honey.", "## Done", "Paid."],
        ),
        ([ANN], ["Buy honey.", ANN.replace("Mon", "Fri")], ["Buy honey.", ANN]),
        (
            [ANN, "Stay."],
            ["Buy honey.", "Stay.", ANN.replace("Mon", "Fri")],
            ["Buy honey.", ANN, "Stay."],
        ),
        (
            [ANN, "Stay."],
            ["Stay.", ANN.replace("roof", "honey")],
            ["Stay.", ANN.replace("roof", "honey")],
        ),
    ],
    ids=["a fence", "a renamed heading", "order", "a moved block stays", "a moved block goes"],
)
def test_the_needed_blocks_are_whole_and_in_their_places(old, edited, needed):
    old, before, needed = (
        "\n\n".join(["# Top", *blocks, "End.\n"]) for blocks in (old, edited, needed)
    )
    change = FileChange(before.encode(), stamped(before.replace("honey", "mead")))
    assert with_needed_edits(old.encode(), change).decode() == needed

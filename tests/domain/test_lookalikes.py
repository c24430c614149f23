"""An edit never lands in what may be only a copy of the block that its author saw."""

import pytest

from notetree.merge import lookalikes
from notetree.merge.note import merge_markdown
from notetree.merge.options import MergeOptions, Take

FENCE = "```js\nconst beds = list({\n  empty: [],\n  name: 'beds',\n  sun: true,\n})\n```\n\n"
PROSE = "Leave no can empty.\nFill it at the well.\nNever wet the leaves.\nMind the sun.\n\n"
GROWTH = "".join(f"water{n}: pump({n} * litres), " for n in range(12))
BASE = "# Beds\n\nSet up.\n\n{block}That is all.\n\n## Tools\n\nA spade.\n\n"


def merged(ours, block, changed, base=BASE, take=None):
    base = base.format(block=block)
    ours = ours.format(block=block, changed=changed)
    return merge_markdown(base, ours, base.replace("empty", "full"), MergeOptions(take=take)), ours


@pytest.mark.parametrize("block", [FENCE, PROSE])
@pytest.mark.parametrize("change", ["shade", f"{GROWTH}sun"])
@pytest.mark.parametrize(
    "ours",
    [
        "# Beds\n\nSet up.\n\n{changed}That is all.\n\n{block}## Tools\n\nA spade.\n\n",
        "# Beds\n\n{block}Set up.\n\n{changed}That is all.\n\n## Tools\n\nA spade.\n\n",
        "# Beds\n\nSet up.\n\n{changed}That is all.\n\n## Tools\n\nA spade.\n\n{block}",
    ],
)
def test_an_edit_conflicts_if_its_block_was_copied_and_then_changed(ours, change, block):
    changed = block.replace("sun", change)
    assert not merged(ours, block, changed)[0].clean
    taken, own = merged(ours, block, changed, take=Take.OURS)
    assert taken.text.rstrip() == own.rstrip()
    base = BASE.format(block=block)
    assert not merge_markdown(base, base.replace("empty", "full"), own, MergeOptions()).clean


def test_an_edit_conflicts_if_its_section_moved_and_left_a_lookalike():
    base = "# Beds\n\nSet up.\n\n## Example\n\n{block}# Tools\n\nA spade.\n\n# Seeds\n\nKale.\n\n"
    ours = "# Beds\n\nSet up.\n\n{changed}# Tools\n\nA spade.\n\n# Seeds\n\nKale.\n\n"
    result, _ = merged(ours + "## Example\n\n{block}", FENCE, FENCE.replace("sun", "shade"), base)
    assert not result.clean


@pytest.mark.parametrize("block", [FENCE, PROSE])
@pytest.mark.parametrize(
    "ours",
    [
        BASE + "{changed}",
        "# Beds\n\nSet up.\n\nDig deep.\n\nThat is all.\n\n## Tools\n\nA spade.\n\n{block}",
    ],
)
def test_an_edit_merges_if_its_block_stayed_or_left_no_lookalike(ours, block):
    result, ours = merged(ours, block, block.replace("sun", "shade"))
    assert result.text == ours.replace(block, block.replace("empty", "full"))


def test_a_moved_block_is_not_compared_with_every_new_one(monkeypatch):
    compared, likeness = [], lookalikes.likeness
    monkeypatch.setattr(lookalikes, "likeness", lambda *two: compared.append(two) or likeness(*two))
    old, new = ([f"- The {w}a{n} {w}b{n} {w}c{n} {w}d{n}\n" for n in range(100)] for w in "xy")
    base, ours = "".join(old), "".join(old[::-1] + new)
    result = merge_markdown(base, ours, base.replace("The x", "Our x"), MergeOptions())
    assert result.text == ours.replace("The x", "Our x")
    assert len(compared) <= len(old)

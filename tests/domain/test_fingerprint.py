"""A change is known again in a later text, by checksums alone."""

import pytest
from hypothesis import given

from notetree.diff.fingerprint import checksums_in, fingerprint
from support import markup

OLD = (
    "---\ntags: [a]\ncar: {make: Fiat}\n---\n# Plan\n\n- [x] Book\n- Call\n- Call\n\n"
    "# Trip\n\nDrive north. Rest often.\n\n- [ ] Pack\n- [ ] Fuel\n"
)


def holds(text, old, new):
    change = fingerprint(old, new)
    return change.fits(checksums_in(text, change.checksums))


CHANGES = {
    "word": ("north", "south"),
    "new sentence": ("often.", "often. Bring figs."),
    "longer sentence": ("north.", "north at dawn."),
    "shorter sentence": ("Rest often", "Rest"),
    "deleted sentence": (" Rest often.", ""),
    "tick": ("[ ] Pack", "[x] Pack"),
    "tag": ("[a]", "[a, b]"),
    "order": ("- [ ] Pack\n- [ ] Fuel", "- [ ] Fuel\n- [ ] Pack"),
    "indent": ("- [ ] Fuel", "  - [ ] Fuel"),
    "heading level": ("# Trip", "## Trip"),
    "repeated line": ("- [ ] Fuel\n", "- [ ] Fuel\n- [ ] Fuel\n"),
    "repeat removed": ("- Call\n- Call", "- Call"),
    "untick": ("[x] Book", "[ ] Book"),
    "nested key": ("make:", "model:"),
    "split paragraph": ("north. ", "north.\n\n"),
    "punctuation": ("often.", "often?"),
    "Japanese": ("Rest often.", "よく休む。水を飲む。"),
}
LATER_EDITS = {
    "none": lambda text: text,
    "appended": lambda text: f"{text}\nMore words.\n",
    "stamped": lambda text: text.replace("tags:", "updated: 2031-04-01\ntags:"),
    "as saved on Windows": lambda text: (
        "\ufeff" + text.replace("\n", " \r\n").replace("--- ", "---")
    ),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("edit", LATER_EDITS)
def test_a_later_edit_neither_hides_a_change_nor_feigns_it(change, edit):
    new, later = OLD.replace(*CHANGES[change]), LATER_EDITS[edit]
    assert (holds(later(new), OLD, new), holds(later(OLD), OLD, new)) == (True, False)


def test_typing_on_and_ticking_keep_what_was_added():
    new = f"{OLD}- [ ] Buy figs\n"
    assert holds(new.replace("[ ] Buy figs", "[x] Buy figs and pears"), OLD, new)
    assert not holds(new.replace("figs", "pears"), OLD, new)


@pytest.mark.parametrize(
    ("old", "new", "later"),
    [
        ("Dose is 5.5 mg.", "Dose is 5.", "Dose is 900."),
        ("Dose is 5.5 mg.", "Dose is 5.", "Dose is 5 g."),
        ("Dose is 5 mg.", "Dose is 5.", "Dose is 5 g."),
        ("Hello.", "Hello.\n\nPay 300", "Hello.\n\nPay 300 million"),
        ("Hello.", "Hello.\n\nPay 300", "Hello.\n\nPay 300,000"),
        ("Plan.\n\nThe code is 4711", "Plan.", "Plan.\n\nThe code is 4711 (back door)"),
        ("# A\n- x\n# B\n- x\n- y", "# A\n- x\n# B\n- y", "# A\n- x\n# Bee\n- x\n- y"),
        ("- a\n- b\n- c", "- c\n- a\n- b\n- new", "- a\n- b\n- c\n- new"),
        ("# A\n- x\n# B", "# A\n- x\n# B\n- x\n- new", "# A\n- x\n# B\n- new"),
        ("# A\n- x\n# B\n- x", "# A\n- x\n# B\n- new", "# A\n- x\n# B\n- x\n- new"),
        ("- a\n- b\n\nOne.", "- a\n  - b\n\nOne.\n\nTwo.", "- a\n- b\n\nOne.\n\nTwo."),
    ],
)
def test_a_text_with_only_a_part_of_a_change_does_not_hold_it(old, new, later):
    assert not holds(later, old, new)


@pytest.mark.parametrize(
    ("old", "new", "later"),
    [
        ("- TODO", "- Buy figs", "- Buy figs\n\nTODO: call the vet"),
        ("", "|a|b|\n|-|-|\n|1|2|", "| a | b |\n| --- | --- |\n| 1 | 2 |"),
        ("One. Two.", "One.", "One. Three."),
        ("# A\n- x\n# B\n- y", "# A\n# B\n- y\n- x", "# A\n# B\n- y and z\n- x"),
        ("# A\n\nOne.", "# B\n\nOne.", "# B\n\nAnother."),
    ],
)
def test_an_edit_beside_a_change_keeps_it(old, new, later):
    assert holds(later, old, new)


def test_the_checksums_are_those_in_stored_logs():
    assert fingerprint("Drive north.\n", "Drive south.\n") == ({0x18846DC2}, {0xF38C007C})
    assert fingerprint("# A\nx\ny\n", "# A\ny\nx\nx\n") == ({0x2E1899AA, 0x6A97DC5E}, {0x9F02A244})


@given(markup, markup)
def test_every_text_holds_the_change_that_made_it(old, new):
    assert holds(new, old, new)

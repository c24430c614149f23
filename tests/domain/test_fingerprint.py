"""A change is known again in a later text, by checksums alone."""

import pytest
from hypothesis import given

from notetree.diff.fingerprint import checksums_in, fingerprint
from support import markup

OLD = "---\ntags: [a]\n---\n# Trip\n\nDrive north. Rest often.\n\n- [ ] Pack\n- [ ] Fuel\n"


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


def test_the_checksums_are_those_in_stored_logs():
    assert fingerprint("Drive north.\n", "Drive south.\n") == ({0x18846DC2}, {0x3A1B443E})


@given(markup, markup)
def test_every_text_holds_the_change_that_made_it(old, new):
    assert holds(new, old, new)

"""The parts of a change, their ties, and the making or undoing of some of them."""

import random
from collections import Counter

import pytest

from notetree import NotetreeError
from notetree.markdown.dialects import OBSIDIAN
from notetree.vault.change import ChangedSnapshot, MemorySnapshot
from notetree.vault.link_index import Scanner
from notetree.vault.note_parts import Part, PartKind
from notetree.vault.parts import ChangeParts, tied_texts
from reviewed_vaults import broken_links, changed_vault, sentence_counts
from support import outside_rows


class Review:
    """The parts of a change. A text stands for a vault with just that note."""

    def __init__(self, old, new):
        self.is_one = isinstance(old, str)
        self.old, self.new = (self._snapshot(files) for files in (old, new))
        self.parts = ChangeParts(self.old, self.new, Scanner(OBSIDIAN))
        self.all = [part for parts in self.parts.of_file.values() for part in parts]

    def _snapshot(self, files):
        files = {"a.md": files} if self.is_one else files
        return MemorySnapshot(
            {p: t if isinstance(t, bytes) else t.encode() for p, t in files.items()}
        )

    def _files(self, start, change):
        state = ChangedSnapshot(start, change)
        files = {path: state.read(path) for path in state.versions}
        return files["a.md"].decode() if self.is_one else files

    def making(self, parts, wording=None):
        return self._files(self.old, self.parts.making(self.parts.completed(parts), wording))

    def undoing(self, parts):
        return self._files(self.new, self.parts.undoing(self.parts.with_ties(parts, undoing=True)))

    def blocks(self, *words):
        """Return the parts of the blocks that have one of these words."""
        return [
            part
            for note in self.parts.notes.values()
            for part, block in note.blocks.items()
            if any(word in f"{block.old_text} {block.new_text}" for word in words)
        ]

    def sections(self, *names):
        return [
            part
            for part in self.all
            if part.section
            and "".join(self.parts.notes[part.path].entry_of(part).heading_path[-1:]) in names
        ]


def choose(old, new, *names, fields=()):
    review = Review(old, new)
    return review.making(
        [*review.sections(*names), *(Part("a.md", PartKind.FIELD, k) for k in fields)]
    )


def lines(text):
    return text.replace("|", "\n").replace("¦", "|") + "\n"


A, B, C = (f"Text of {name}, in words that are its own: {name * 3} {name * 4}.\n" for name in "abc")


@pytest.mark.parametrize(
    ("new", "names", "want"),
    [
        (
            f"# A\n\n{A}x\n\n## B\n\n{B}\n# C\n\n{C}y\n",
            "C",
            f"# A\n\n{A}\n## B\n\n{B}\n# C\n\n{C}y\n",
        ),
        (
            f"# C\n\n{C}\n## B\n\n{B}\n# N\n\nNew.\n",
            "N",
            f"# A\n\n{A}\n## B\n\n{B}\n# C\n\n{C}\n# N\n\nNew.\n",
        ),
        (f"# A\n\n{A}x\n\n# C\n\n{C}\n## B\n\n{B}", "B", f"# A\n\n{A}\n# C\n\n{C}\n## B\n\n{B}"),
        (f"# A\n\n{A}x\n\n## B\n\n{B}", "C", f"# A\n\n{A}\n## B\n\n{B}"),
        (
            f"## A\n\n{A}\n### B\n\n{B}x\n\n# C\n\n{C}",
            "A",
            f"## A\n\n{A}\n### B\n\n{B}\n# C\n\n{C}",
        ),
        (
            f"## A\n\n{A}\n### B\n\n{B}x\n\n# C\n\n{C}",
            "B",
            f"# A\n\n{A}\n## B\n\n{B}x\n\n# C\n\n{C}",
        ),
        (f"# C\n\n{C}", "A", None),
        (f"# A\n\n{A}\n## B\n\n{B}\n# C\n\n{C}\n# N\n\n## M\n", "M", None),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_just_the_chosen_sections_change(new, names, want, newline):
    old, new = (
        text.replace("\n", newline) for text in (f"# A\n\n{A}\n## B\n\n{B}\n# C\n\n{C}", new)
    )
    if want is None:
        with pytest.raises(NotetreeError, match="choose it with"):
            choose(old, new, *names)
    else:
        assert choose(old, new, *names) == want.replace("\n", newline)


def test_a_part_never_gets_a_level_or_an_order_of_neither_version():
    assert (
        choose(f"# T\n\n{A}\n### S\n\n{B}", f"## T\n\n{A}\n### S\n\n{B}x\n", "T")
        == f"## T\n\n{A}\n### S\n\n{B}"
    )
    with pytest.raises(NotetreeError, match="choose more"):
        choose(f"## A\n{A}## B\n{B}## C\n{C}", f"## A\n{A}### B\n{B}### C\n{C}", "C")


def test_in_a_note_with_mixed_line_ends_each_line_keeps_its_own():
    old = "# T\r\n\n- one two oak\r\n- one two elm\n\r\n# U\n\r\nEnd."
    review = Review(old, old.replace("oak", "oak too").replace("elm", "elm too"))
    assert review.making(review.blocks("oak")) == old.replace("oak", "oak too")
    assert review.undoing(review.blocks("oak")) == old.replace("elm", "elm too")


def test_a_comment_between_fields_stays_once():
    old, new = "---\na: 1\nb: 2\n# about c\nc: 3\n---\n", "---\na: 5\n# about c\nc: 3\n---\n"
    assert [choose(old, new, fields=[key]).count("# about c") for key in "ab"] == [1, 1]


def test_just_the_chosen_fields_change():
    old, new = "---\na: 007 # x\nb: 1\nc: 1\n---\nOld.\n", "---\na: 8\nb: 2\nd: 1.10\n---\nNew.\n"
    assert choose(old, new, fields=["b", "c", "d"]) == "---\na: 007 # x\nb: 2\nd: 1.10\n---\nOld.\n"


@pytest.mark.parametrize("later", ["# Later\n- Paint the shed\n", ""])
def test_the_two_ends_of_a_block_that_moved_are_chosen_together(later):
    old = f"# Today\n- Call Ann\n- Buy oat milk\n{later}# Notes\nOne.\n"
    heading = later or "# Later\n"
    moved = f"# Today\n- Call Ann\n{heading}- Buy oat milk\n# Notes\nOne.\n"
    for one, other in ((old, moved), (moved, old)):
        new = other.replace("One.", "One more.")
        for name in ("Today", "Later"):
            with pytest.raises(NotetreeError, match="half of a move"):
                choose(one, new, name)
        assert choose(one, new, "Today", "Later") == other
        assert choose(one, new, "Notes") == one.replace("One.", "One more.")


def test_toml_fields_can_be_chosen_one_by_one():
    old, new, wanted = (
        lines(f"+++|{s}|+++") for s in ("[t.u]|n = 1", "a = 1|[t.u]|n = 2", "a = 1|[t.u]|n = 1")
    )
    assert choose(old, new, fields=["a"]) == wanted


@pytest.mark.parametrize(
    ("old", "new", "word", "made", "undone"),
    [
        ("- a", "- a|- oak|- elm|- ash", "elm", "- a|- elm", "- a|- oak|- ash"),
        ("- a||- b", "- a||- b||- oak||- elm", "elm", "- a||- b||- elm", "- a||- b||- oak"),
        ("1. a|2. b", "1. a|2. oak|3. elm|4. b", "elm", "1. a|2. elm|3. b", "1. a|2. oak|3. b"),
        ("1. a|1. b", "1. a|1. oak|1. elm|1. b", "elm", "1. a|1. elm|1. b", "1. a|1. oak|1. b"),
        ("* a|* b", "- a|- elm|- b|- oak", "elm", "* a|* elm|* b", "- a|- b|- oak"),
        ("Top.", "Top.||1. oak|2. elm", "elm", "Top.||1. elm", "Top.||1. oak"),
        ("- a|- oak", "- a|- elm", "elm", "- a|- oak|- elm", "- a"),
        ("- a|- oak", "- a|  - elm", "elm", "- a|  - elm|- oak", "- a"),
        (
            "- [ ] oak|- [ ] elm",
            "- [x] oak|- [x] elm",
            "elm",
            "- [ ] oak|- [x] elm",
            "- [x] oak|- [ ] elm",
        ),
        (
            "- a|- elm|  - b",
            "- a|  - elm|    - b||New.",
            "elm",
            "- a|  - elm|    - b",
            "- a|- elm|  - b||New.",
        ),
        ("# T", "# T||Oak.||An elm.", "elm", "# T||An elm.", "# T||Oak."),
        ("Top.", "Top.||# N||- oak|- elm", "elm", "Top.||# N||- elm", "Top.||# N||- oak"),
        ("Top.||# N||- oak|- elm", "Top.", "oak", "Top.||# N||- elm", "Top.||# N||- oak"),
        ("¦a¦|¦-¦", "¦a¦|¦-¦|¦oak¦|¦elm¦", "elm", "¦a¦|¦-¦|¦elm¦", "¦a¦|¦-¦|¦oak¦"),
        ("> a", "> a|>|> oak|>|> elm", "elm", "> a|>|> elm", "> a|>|> oak"),
        ("*a*||b", "_a_||b||oak||elm", "elm", "*a*||b||elm", "_a_||b||oak"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_one_block_is_made_or_undone(old, new, word, made, undone, newline):
    old, new, made, undone = (
        lines(text).replace("\n", newline) for text in (old, new, made, undone)
    )
    review = Review(old, new)
    assert (review.making(review.blocks(word)), review.undoing(review.blocks(word))) == (
        made,
        undone,
    )


SENTENCE = "The hives stand behind the old barn on the hill."
OAK, ELM = (
    "Oak splits well when it is green, and burns for long.",
    "Elm is tough to work by hand, and lasts in water.",
)


@pytest.mark.parametrize(
    ("old", "new", "word", "why"),
    [
        ("Top.", "Top.||Oak.[^a]||[^a]: Elm.", "Oak", "footnote"),
        ("Top.||Oak.[^a]||[^a]: Elm.", "Top.", "Elm", "footnote"),
        (
            f"{SENTENCE}[^1]||[^1]: Elm.",
            f"Oak.[^1]||{SENTENCE}[^2]||[^1]: Ash.|[^2]: Elm.",
            "Oak",
            "footnote",
        ),
        ("Top.", "Top.||[Oak][a]||[a]: https://example.org", "Oak", "definition"),
        ("Top.", "Top.||Oak [[#New]]||# New", "Oak", "link"),
        ("Top.", "Top.||Oak [[#^e]]||Elm. ^e", "Oak", "link"),
        ("Top.||Oak [[#^e]]||Elm. ^e", "Top.", "Elm", "link"),
        ("- a", "- a|- b|  - Oak", "Oak", "belongs with"),
        ("- a|- Oak|  - b", "- a", "Oak", "belongs with"),
        ("¦a¦|¦-¦|¦x¦", "¦a¦b¦|¦-¦-¦|¦x¦1¦|¦Oak¦2¦", "Oak", "belongs with"),
        ("Top.", "Top.||%% Oak||Secret.||Elm %%", "Secret", "belongs with"),
        (
            "We need a tent, a stove with gas, and two bags.",
            "We need:||- a tent|- a stove with gas|- two bags",
            "- a tent",
            "half",
        ),
        (
            "- [ ] Call Bob|- a||---",
            "- a||---||Top.||- b|  - [ ] Call Bob 📅 2031-01-05",
            "Bob",
            "half|belongs",
        ),
        ("Top.||---||Phone: 5551234", "---|tel: 5551234|---|Top.||---", "555", "half"),
        ("Top.||**Goat care**", "Top.||## Goat care", "Goat", "half"),
        (f"{OAK} PIN 4471.||---||{ELM}", f"{OAK}||---||{ELM} PIN 4471.", "Oak", "half"),
        ("Top.", "Top.||A --> B||<details>||Oak.||</details>", "Oak", "belongs with"),
        (
            f"{OAK.lower()}|the code is 4471.||---||{ELM}",
            f"{OAK.lower()}||---||{ELM} the code is 4471.",
            "oak",
            "half",
        ),
        (
            "Oak tree|Ash tree|PIN 4471||---||Top.",
            "Oak tree|Ash tree||---||Top.||PIN 4471",
            "Oak",
            "half",
        ),
        (
            "Bring a big tent, a small gas stove, and rope.",
            "- a big tent|- a small gas stove|- rope",
            "stove",
            "half",
        ),
        ("---|sum: Oak splits well here|---|Top.", "Top.||Oak splits well here", "Oak", "half"),
        ("Top.||## Oak splits well here", "Top.||- Oak splits well here", "Oak", "half"),
        ("Top.", "Top.||<details>||Oak.||</details>", "<details>", "belongs with"),
        (f"{OAK} {SENTENCE}||---||{ELM}", f"{OAK}||---||{ELM} {SENTENCE}", "Oak", "half of a move"),
        (
            f"{OAK} {SENTENCE}||---||{ELM}",
            f"{OAK}||---||{ELM} {SENTENCE.replace('hill', 'slope')}",
            "Oak",
            "half",
        ),
    ],
)
def test_a_block_is_refused_without_what_it_needs(old, new, word, why):
    review = Review(lines(old), lines(new))
    with pytest.raises(NotetreeError, match=why):
        review.making(review.blocks(word)[:1])


def test_a_link_needs_its_new_note_and_a_deletion_the_removal_of_its_links():
    old = {"a.md": b"Top.\n", "c.md": b"Ash.\n"}
    new = old | {"a.md": b"Top.\n\nOak [[b]].\n", "b.md": b"Elm.\n"}
    review = Review(old, new)
    with pytest.raises(NotetreeError, match=r"link broken; choose it with b\.md"):
        review.making(review.blocks("Oak"))
    assert review.making(review.blocks("Elm")) == old | {"b.md": b"Elm.\n"}
    assert review.undoing(review.blocks("Elm")) == old
    review = Review(new, old)
    with pytest.raises(NotetreeError, match=r"b\.md would leave a link broken"):
        review.making(review.blocks("Elm"))


def test_a_heading_that_another_note_links_to_goes_only_as_its_namesake_comes():
    old = {"a.md": f"# T\n\n## Now\n\n{A}\n# U\n", "b.md": "[[a#Now]]\n"}
    new = old | {"a.md": f"# T\n\n## Done\n\n{A}\n# U\n\n## Now\n\n{B}"}
    review = Review(old, new)
    with pytest.raises(NotetreeError, match="link"):
        review.making(review.sections("Done"))


def test_the_check_refuses_half_a_move_whatever_the_ties_say():
    review = Review({"a.md": f"{A}\n{B}", "b.md": C}, {"a.md": A, "b.md": f"{B}\n{C}"})
    for part, fault in zip(review.all, ("lose", "double"), strict=True):
        with pytest.raises(NotetreeError, match=f"would {fault} text"):
            review.parts.making({part})


def test_a_person_rewords_a_block_a_heading_a_section_or_a_field():
    review = Review(
        lines("---|a: 1|---|# T||- a"), lines("---|a: 2|b: 3|---|# T||- a|- oka||# Nwe||Elm.")
    )
    (oak,), (heading, elm) = review.blocks("oka"), review.sections("Nwe")
    field = Part("a.md", PartKind.FIELD, "a")
    wording = {oak: "- oak\r\n- ash", heading: "# New", field: "a: [x]"}
    assert review.making([*wording], wording) == lines("---|a: [x]|---|# T||- a|- oak|- ash||# New")
    for text, wanted in (("Ash.", "# Nwe||Ash."), ("# New\nAsh.", "# New||Ash.")):
        assert review.making([elm], {elm.section: text}).endswith(lines(wanted))
    for part, text in (
        (field, "b: 9"),
        (field, "a: [x"),
        (field, "# why\na: 2"),
        (field, "a: 1\n---"),
        (oak, "```"),
    ):
        with pytest.raises(NotetreeError, match="your wording"):
            review.making([part, heading], {part: text})


def test_text_that_goes_to_another_note_as_a_heading_or_a_card_is_a_move():
    card = '{"nodes": [{"id": "a", "type": "text", "text": "%s", "x": 0, "y": 0}], "edges": []}'
    for old, new in (
        (
            {"a.md": f"{A}\n## Call the bank in March\n", "b.md": B},
            {"a.md": A, "b.md": f"{B}\n## Call the bank in March\n"},
        ),
        (
            {"a.md": f"{A}\n{SENTENCE}\n", "b.canvas": card % "Top"},
            {"a.md": A, "b.canvas": card % SENTENCE},
        ),
    ):
        review = Review(old, new)
        for part in review.all:
            with pytest.raises(NotetreeError, match="half of a move"):
                review.making([part])


@pytest.mark.parametrize(
    ("new", "text", "wanted"),
    [
        ("First.|```|oak|```|Last.", "", "First.||Last."),
        ("First.|```|oak|```|Last.", "Plain.", "First.||Plain.||Last."),
        ("First.||1. a||oak||Last.", "1986. A year.", "First.||1. a||1986. A year.||Last."),
        ("First.||1. oak||Last.", "1. oak\n   - sub", "First.||1. oak|   - sub||Last."),
        ("First.||oak --> elm||Last.", "oak to elm", "First.||oak to elm||Last."),
        ("First.||- a|- oak|  - elm||Last.", "", None),
        ("First.||oak||Last.", "```", None),
        ("First.||oak||Last.", "%% oops", None),
        ("First.||- oak|  - elm||Last.", "", None),
        ("First.||Last.||oak||# End", "## Sub\n```", None),
    ],
)
def test_a_wording_leaves_the_text_around_it_as_it_reads(new, text, wanted):
    review = Review(lines("First.||Last."), lines(new))
    wording = {review.blocks("oak")[0]: text}
    if wanted:
        assert review.making(review.all, wording) == lines(wanted)
    else:
        with pytest.raises(NotetreeError, match="your wording"):
            review.making(review.all, wording)


@pytest.mark.parametrize(
    "note",
    [
        "---|due: {}|---|Top.",
        "Owner: Ann|Status: {}",
        "¦a¦b¦|¦-¦-¦|¦Ann¦{}¦",
        "- [ ] Ring Ann 📅 {}",
    ],
)
def test_values_that_are_updated_in_turn_are_not_tied(note):
    values = ["2031-03-01", "2031-03-08", "2031-03-15", "2031-03-22"]
    old, new = (
        {
            f"{n}.md": lines(note.format(values[n + step])).replace("Ann", f"Ann{n}")
            for n in range(3)
        }
        for step in (0, 1)
    )
    review = Review(old, new)
    assert review.parts.ties == []
    assert review.making(review.all[:1])["0.md"] == new["0.md"].encode()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("---|phone: 5551234|---", "---|tel: 5551234|---"),
        ("---|a: [Call the vet, Hay]|b: [Gate]|---", "---|a: [Hay]|b: [Gate, Call the vet]|---"),
        ("---|sum: Gate code is 4471|---", "---|sum: see below|---|Gate code is 4471"),
        (
            "Name: Ann|Phone: 555 1234|Role: vet|Town: Ely||---||Name: Bob|Role: smith|Town: Rye",
            "Name: Ann|Role: vets|Town: Ely||---||Name: Bob|Phone: 555 1234|Role: cook|Town: Rye",
        ),
    ],
)
def test_a_value_that_goes_to_another_place_is_a_move(old, new):
    review = Review(lines(old), lines(new))
    with pytest.raises(NotetreeError, match="half of a move"):
        review.making(review.all[:1])


def test_conflicts_are_tied_if_text_passes_between_them():
    moved = f"- {SENTENCE}\n"
    texts = [
        (f"- a\n{moved}", "- a\n"),
        ("North.\n", "East.\n"),
        ("", moved.replace("hill", "slope")),
    ]
    assert tied_texts(texts) == [(0, 2), (2, 0)]


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_no_allowed_choice_loses_or_doubles_text_or_breaks_a_link(first_seed):
    outcomes = Counter()
    for seed in range(first_seed, first_seed + 50):
        old, new = changed_vault(chance := random.Random(seed))
        review = Review(old, new)
        assert (review.making(review.all), review.making([])) == (new, old), seed
        assert (review.undoing(review.all), review.undoing([])) == (old, new), seed
        before, after = sentence_counts(old), sentence_counts(new)
        for is_undoing in (False, True) * 2 if review.all else ():
            picked = chance.sample(review.all, chance.randint(1, (len(review.all) + 1) // 2))
            try:
                made = review.parts.with_ties(picked)
                files = review.undoing(picked) if is_undoing else review.making(made)
            except NotetreeError as error:
                outcomes[str(error).rpartition("; ")[2]] += 1
                continue
            outcomes["whole" if files in (old, new) else "part"] += 1
            assert before & after <= sentence_counts(files) <= before | after, seed
            assert not broken_links(files), seed
    # Only levels of headings that do not fit together are refused after the ties are followed.
    assert outcomes.keys() <= {"part", "whole", "choose more"}
    assert outcomes["part"] > 0.75 * outcomes.total()


def test_on_real_notes_one_part_changes_only_lines_that_the_whole_changes():
    chance, outcomes = random.Random(1), Counter()
    for case in outside_rows("merges/merges.jsonl.xz")[::12]:
        review = Review(old := case["base"], new := case["ours"])
        assert (review.making(review.all), review.undoing(review.all)) == (new, old)
        if len(review.all) > 1 and len(old) < 30_000:
            try:
                text = review.making(review.parts.with_ties([chance.choice(review.all)]))
            except NotetreeError:
                outcomes["refused"] += 1
                continue
            outcomes["made"] += 1
            was, now, mixed = (Counter(filter(str.strip, t.splitlines())) for t in (old, new, text))
            assert text != old
            assert mixed <= was + now
    assert outcomes["made"] > 10 * outcomes["refused"]

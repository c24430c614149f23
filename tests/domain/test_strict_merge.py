"""A clean merge says only what somebody wrote, and a choice of side decides only the dispute."""

import json
import re
import unicodedata

import pytest

from notetree import Conflict, merge_text, parse_note
from notetree.formats.registry import merge_bytes
from notetree.markdown.tree import tree_of
from notetree.merge.answers import settle_markers
from notetree.merge.check import MergeCheck
from notetree.merge.note import answered
from notetree.merge.options import MergeOptions, Take
from notetree.threeway import Sides
from support import ROOT


def merged(*texts):
    result = merge_text(*texts)
    return result.text if result.clean else None


def taking(take, *texts):
    files = Sides(*(text.encode() for text in texts))
    return merge_bytes(files, "", MergeOptions(take=Take(take)))[1]


def both_ways(base, ours, theirs):
    return merged(base, ours, theirs), merged(base, theirs, ours)


@pytest.mark.parametrize(
    "form",
    ["Mira {}.\n", "## Mira {}\n", "- Mira {}\n", "|a|b|\n|-|-|\n|Mira|{}|\n", "```\n{}\n```\n"],
)
def test_a_longer_edit_does_not_contain_a_shorter_one(form):
    texts = (form.format(words) for words in ("may be ill", "is ill", "is not ill"))
    assert both_ways(*texts) == (None, None)


def test_two_edits_of_a_wrapped_sentence_conflict_even_where_git_merges():
    note = "The tenant {} pay for any repair of\nthe walls, as agreed in the lease of\n{}.\n"
    texts = note.format("must", "May"), note.format("must not", "May"), note.format("must", "June")
    assert both_ways(*texts) == (None, None)


@pytest.mark.parametrize(
    ("edited", "is_clean"),
    [
        ("Pay Ann the rent #home", True),
        ("Pay Ann the rent 📅 2031-04-08", True),
        ("Pay Ann the rent [due:: 2031-04-08]", True),
        ("Pay Ann the rent ^rent", True),
        ("Pay [[Ann]] the rent", True),
        ("Pay [Ann](ann.md) the rent", True),
        ("Pay Ann the rent\n  due:: 2031-04-08", True),
        ("Pay [[Bob]] the rent", False),
        ("Pay Ann the full rent", False),
        ("Pay Ann the rent of 2031-04-08", False),
        ("Pay Ann the rent [amount:: 600]", False),
        ("Pay Ann the rent. Then pay Bob.", False),
        ("Pay Ann the rent\n  and the deposit", False),
    ],
)
@pytest.mark.parametrize(("open_", "done"), [("[ ]", "[x]"), ("[/]", "[-]"), ("TODO", "DONE")])
def test_a_tick_follows_no_change_of_words(edited, is_clean, open_, done):
    texts = f"- {open_} Pay Ann the rent\n", f"- {done} Pay Ann the rent\n", f"- {open_} {edited}\n"
    want = f"- {done} {edited}\n" if is_clean else None
    assert both_ways(*texts) == (want, want)


def test_a_tick_follows_no_change_on_a_line_that_git_would_merge():
    task = "- [{}] Pack\n  the tent\n  the stove\n  the {}\n"
    texts = task.format(" ", "map"), task.format("x", "map"), task.format(" ", "rope")
    assert both_ways(*texts) == (None, None)


def test_a_task_that_both_finished_can_be_reworded():
    assert merged("- [ ] Pay rent\n", "- [x] Pay rent\n", "- [x] Pay the rent\n") == (
        "- [x] Pay the rent\n"
    )


def test_even_a_tag_does_not_stay_behind_on_a_recurring_tasks_finished_copy():
    task = "- [{}] Rent {}🔁 every month 📅 2031-0{}-01\n"
    ticked = task.format(" ", "", 5) + task.format("x", "", 4)
    assert both_ways(task.format(" ", "", 4), ticked, task.format(" ", "#home ", 4)) == (None, None)


ENTRIES = [
    "- [[{}]] {}\n",
    "- [{0}]({0}.md) is {1}\n",
    "- `{}` {}\n",
    "- **{}** {}\n",
    "- {}: {}\n",
    "- {} — {}\n",
    "- 2031-04-07 `{}` {}\n",
    "**{}**: {}\n\n",
    "{}\n: {}\n\n",
    "## {}: {}\n\n",
]


@pytest.mark.parametrize("form", ENTRIES)
def test_entries_with_one_key(form):
    old = form.format("hoe", "a blade") + form.format("rake", "many teeth")
    ours, theirs = form.format("loam", "holds water"), form.format("loam", "sand and clay")
    other = form.format("peat", "from a bog")
    assert both_ways(old, old + ours, old + theirs) == (None, None)
    assert both_ways(old, ours + old, old + theirs) == (None, None)
    assert merged(old, old + ours, old + ours + other) == old + ours + other
    assert merged(old, old + ours, old + other) == old + ours + other


@pytest.mark.parametrize("form", [form for form in ENTRIES if "#" not in form])
def test_a_changed_value_against_a_removed_entry(form):
    old = form.format("hoe", "a blade")
    texts = (old + form.format("rake", value) for value in ("many teeth", "ask Pim first"))
    assert both_ways(*texts, old) == (None, None)


@pytest.mark.parametrize(
    "form",
    [
        "- D-{} {}\n",
        "- [ ] #{} {}\n",
        "- `{1}.md` - `TASK-3.{0}` done\n",
        "## Decision {}: {}\n\n",
        "## {}. {}\n\n",
        "- 000{} {}\n",
        "- [000{0}-{1}](000{0}-{1}.md)\n",
        "- Р-{} {}\n",
        "- [ADR-{0}: {1}/x]({1}.md)\n",
        "- [[ADR00{} {}]]\n",
        "> [!note] D-{}\n> {}\n\n",
        "## v1.{}.0\n\n- {}\n\n",
    ],
)
def test_one_number_is_not_given_twice(form):
    old = form.format(1, "Mondays")
    texts = old, old + form.format(2, "kiln"), old + form.format(2, "fee")
    assert both_ways(*texts) == (None, None)


def test_an_id_is_unique_in_the_whole_note():
    note = "## Open\n\n- D-1 Mondays\n{}\n## Done\n\n- D-0 Name\n{}"
    texts = note.format("", ""), note.format("- D-2 Kiln\n", ""), note.format("", "- D-2 Fee\n")
    assert both_ways(*texts) == (None, None)


def test_a_key_that_an_old_entry_gets_is_a_small_conflict():
    note = "Go {}.\n\n- {}: red and old\n- Bus: 4\n{}"
    texts = note.format("now", "Van", ""), note.format("soon", "Van", "- Car: hired\n")
    result = taking("theirs", *texts, note.format("now", "Car", ""))
    assert result.text == note.format("soon", "Car", "")


@pytest.mark.parametrize(
    ("old", "ours", "theirs"),
    [
        ("1. Dig\n", "2. Sow the beans\n", "2. Oil a hinge\n"),
        ("- [[Plan]]\n", "- [[Q3 budget]]\n", "- [[Q3 hiring]]\n"),
        ("- 011 2233 Bob\n", "- 020 7946 Ann\n", "- 020 8123 plumber\n"),
        ("- fix: a crash\n", "- fix: a typo\n", "- fix: wrong colours\n"),
        ("- [[2031-04-01]] a\n", "- [[2031-04-02]] Kiln bought\n", "- [[2031-04-02]] Fee up\n"),
        ("- [[Ann]] called\n", "- [[Ann]] paid up\n", "- [[Ann]] is moving house\n"),
        ("- 2031-04-06 dug\n", "- 2031-04-07 sowed beans\n", "- 2031-04-07 oiled a hinge\n"),
        (
            "|d|w|\n|-|-|\n|2031-04-01|dug|\n|2031-04-01|read|\n",
            "|2031-04-02|sowed the beans|\n",
            "|2031-04-02|oiled a hinge|\n",
        ),
    ],
)
def test_what_repeats_among_siblings_is_no_key(old, ours, theirs):
    assert merged(old, old + ours, old + theirs) == old + ours + theirs


@pytest.mark.parametrize(
    ("heading", "is_joined"),
    [("Fixed", True), ("2031-04-07", True), ("Session 5", False), ("`sync`", False)],
)
def test_only_a_plain_new_heading_is_joined(heading, is_joined):
    old = f"# Log\n\nText.\n\n## {heading}\n\n"
    got = merged("# Log\n\nText.\n", old + "- Dug a bed\n", old + "- Oiled it\n")
    assert got == (old + "- Dug a bed\n- Oiled it\n" if is_joined else None)


@pytest.mark.parametrize(
    "record",
    [
        "## Visit\n\n{}\n\n## Decided\n\n- None\n\n",
        "---\n\n## Visit\n\n{}\n\n",
        "- Visit\n  - {}\n  - None\n",
        "**Visit**\n\n{}\n\n",
    ],
)
def test_records_from_one_template_stay_whole(record):
    old, ours, theirs = map(record.format, ("Opened the shed.", "Oiled a mower.", "Painted it."))
    old = "# Log\n\n" + old
    assert merged(old, old + ours, old + theirs) == old + ours + theirs


RUNS = {
    "an item does not part a run": ("- a\n", "- b\n\nOn b.\n", "- c\n", "- c\n- b\n\nOn b.\n"),
    "an item does not join a list that has a lead": (
        "A.\n\n",
        "Buy:\n- milk\n",
        "- Call Ann\n",
        "- Call Ann\n\nBuy:\n- milk\n",
    ),
    "code does not become a part of an item": (
        "A.\n\n",
        "- milk\n",
        "    make all\n",
        "    make all\n\n- milk\n",
    ),
    "both carry on the list and then write": ("- a\n", "- b\n\nOne.\n", "- c\n\nTwo.\n", None),
    "two runs share a paragraph": ("A.\n\n", "Monday\n\nDug.\n", "Monday\n\nRead.\n", None),
}


@pytest.mark.parametrize("name", RUNS)
def test_runs(name):
    old, ours, theirs, want = RUNS[name]
    assert both_ways(old, old + ours, old + theirs) == (want and old + want,) * 2


def test_new_lines_do_not_run_on_from_a_paragraph_that_became_a_list():
    old = "https://a.example\nhttps://b.example/a/long/path\n"
    assert both_ways(old, old + "https://c.example\n", re.sub("(?m)^h", "- h", old)) == (None, None)


def test_markers_hold_each_heading_with_its_own_body():
    note = "## {}\n\n{}[^1]: Since spring.\n[^2]: From the market.\n[^3]: A gift.\n"
    sides = note.format("Bees", "- Two hives\n\n"), note.format("Goats", "- One billy\n\n")
    (conflict,) = merge_text(note.format("Next", ""), *sides).conflicts
    assert (conflict.ours, conflict.theirs) == (
        "## Bees\n\n- Two hives\n",
        "## Goats\n\n- One billy\n",
    )


@pytest.mark.parametrize(
    "note",
    [
        "We keep {} hens. They have a {} coop. We feed them at {}.\n",
        "- We keep {} hens.\n  They have a {} coop. We feed them at {}.\n",
        "| a | b | c | d |\n|-|-|-|-|\n| hens | {} | {} | {} |\n",
        "```\nhens = {}\ncoop = {}\nfeed = {}\n```\n",
    ],
)
def test_a_side_keeps_both_sides_other_edits_of_the_block(note):
    texts = (note.format(*w.split()) for w in ("two red noon", "six red dusk", "ten big noon"))
    texts = list(texts)
    assert taking("ours", *texts).text == note.format("six", "big", "dusk")
    assert taking("theirs", *texts).text == note.format("ten", "big", "dusk")


def test_a_side_does_not_bring_back_what_was_deleted_beside_the_dispute():
    texts = "- a one\n- b two\n- c three\n- d\n", "- d\n", "- a one\n- b two more\n- c three\n- d\n"
    assert taking("theirs", *texts).text == "- b two more\n- d\n"


FOOTNOTES = "One.\n\nTwo.\n", "One.[^1]\n\nTwo.\n\n[^1]: A.\n", "One.\n\nTwo.[^1]\n\n[^1]: B.\n"
CITED = "One.[^1]\n\nTwo.[^1-2]\n\n[^1]: A.\n[^1-2]: B.\n"


@pytest.mark.parametrize("take", Take)
def test_no_choice_leaves_a_sentence_with_the_other_sides_source(take):
    assert taking(take, *FOOTNOTES).text == CITED
    assert settle_markers(merge_text(*FOOTNOTES).text, MergeOptions(take=take)).text == CITED


@pytest.mark.parametrize("take", Take)
def test_no_answer_does_either(take):
    assert answered(merge_text(*FOOTNOTES), Sides(*FOOTNOTES), [take], MergeOptions()).text == CITED


def test_one_footnote_in_two_wordings_keeps_its_label():
    texts = "One.\n", "One.[^1]\n\n[^1]: A.\n", "One.[^1]\n\n[^1]: B.\n"
    assert taking("theirs", *texts).text == texts[2]


@pytest.mark.parametrize("left", ["", "## Unreleased\n\n", "## Unreleased\n\n### Fixed\n\n"])
@pytest.mark.parametrize("take", ["theirs", "both"])
def test_an_entry_that_met_a_release_is_left_unreleased(left, take):
    base = "# Log\n\n## Unreleased\n\n### Fixed\n\n- A crash\n"
    release = "## 1.1 - 2031-04-01\n\n### Fixed\n\n- A crash\n"
    texts = base, f"# Log\n\n{left}{release}", base + "- Wrong colours\n"
    want = f"# Log\n\n## Unreleased\n\n### Fixed\n\n- Wrong colours\n\n{release}"
    assert taking(take, *texts).text == want
    assert taking("ours", *texts).text in (texts[1], want)


@pytest.mark.parametrize("fence", ["```json\n", "```\n", "~~~JSON title=a\n"])
def test_both_sides_are_not_kept_in_json_that_would_not_parse(fence):
    note = fence + '{{\n  "a": {}\n}}\n' + fence[:3] + "\n\nSay {}.\n"
    result = taking("both", note.format(1, "x"), note.format(2, "y"), note.format(3, "z"))
    assert [json.loads("{" + one.ours + "}") for one in result.conflicts] == [{"a": 2}]
    assert result.text.endswith("Say y.\nSay z.\n")


def test_both_sides_are_kept_in_json_that_still_parses():
    note = '```json\n[\n{}  "z"\n]\n```\n'
    texts = note.format(""), note.format('  "a",\n'), note.format('  "b",\n')
    assert taking("both", *texts).text == note.format('  "a",\n  "b",\n')


def nfd(text):
    return unicodedata.normalize("NFD", text)


def test_a_change_of_unicode_form_is_layout():
    title, base = "# Réunion\n\n", "Le café est prêt.\n"
    got = both_ways(title + base, nfd(title + base), title + "Le café est froid.\n")
    assert got == (nfd(title) + "Le café est froid.\n",) * 2


def test_a_decomposed_note_stays_decomposed():
    note = "Le café est très fr{}. Le thé est bien ti{}.\n\nCafé\n"
    texts = (nfd(note.format(*words)) + "\nCafé\n" for words in ("12", "é2", "1è"))
    assert merged(*texts) == nfd(note.format("é", "è")) + "\nCafé\n"


@pytest.mark.parametrize(
    ("texts", "wrong", "problem"),
    [
        (("- a: 1\n", "- a: 1\n- b: x\n", "- a: 1\n- b: y\n"), "- a: 1\n- b: x\n- b: y\n", "key"),
        (("A.\n", "A.\n\nB.\n\nC.\n", "A.\n\nD.\n"), "A.\n\nB.\n\nD.\n\nC.\n", "broken up"),
        (("- [ ] Pay a\n", "- [x] Pay a\n", "- [ ] Pay b\n"), "- [x] Pay b\n", "nobody finished"),
    ],
)
def test_the_check_holds_keys_runs_and_ticks(texts, wrong, problem):
    notes = Sides(*map(parse_note, texts))
    check = MergeCheck(notes, Sides(*(tree_of(note.root) for note in notes)), {})
    assert problem in check.fault([wrong])
    assert check.fault([Conflict("both-changed", *texts)]) is None


def test_the_examples_in_the_manual():
    page = (ROOT / "docs/reference/merge.md").read_text(encoding="utf-8")
    rows = re.findall(r"(?m)^\| `(.+?)` \| `(.+?)` \| `(.+?)` \| (.+) \|$", page)
    assert len(rows) > 10
    for *texts, result in rows:
        base, ours, theirs = (f"{text}\n" for text in texts)
        is_of_additions = page.index(f"| `{texts[1]}` |") > page.index("## Both sides add")
        start = base if is_of_additions else ""
        wanted = {"Conflict": None, "Both": base + ours + theirs}.get(result, f"{result[1:-1]}\n")
        assert merged(base, start + ours, start + theirs) == wanted


@pytest.mark.parametrize(
    "sentence", ["Wir {} am 3. Mai die {} für das Haus.\n", "We {} Capt. Smith {} old pounds.\n"]
)
def test_an_abbreviation_ends_no_sentence(sentence):
    texts = (sentence.format(*words) for words in (("aa", "bb"), ("cc", "bb"), ("aa", "dd")))
    assert both_ways(*texts) == (None, None)


def test_a_tick_follows_no_link_that_leads_elsewhere():
    task = "- [{}] Review [the PR](https://a.example/{})\n"
    assert both_ways(task.format(" ", 1), task.format("x", 1), task.format(" ", 2)) == (None, None)


def test_a_side_keeps_the_id_of_a_task_in_dispute():
    texts = "- [ ] Pay March rent\n", "- [x] Pay March rent ^a1\n", "- [ ] Pay April rent\n"
    assert taking("theirs", *texts).text == "- [ ] Pay April rent ^a1\n"


def test_a_key_counts_though_another_one_repeats():
    old = "- Note: one\n- Note: two\n- Train: early\n"
    assert both_ways(old, old + "- Hotel: Ritz\n", old + "- Hotel: by the sea\n") == (None, None)


@pytest.mark.parametrize(
    "section",
    [
        "## Cache\n\n{}\n",
        "## Install\n\n1. {}\n",
        "## Incident\n\n### Did\n\n{}\n\n### Result\n\nFine.\n",
        "## 2031-04-02\n\n### Did\n\n- {}\n",
    ],
)
def test_two_accounts_under_one_new_heading_are_not_pooled(section):
    sides = (f"# Log\n\n{section.format(text)}" for text in ("A fast store.", "Hidden food."))
    (conflict,) = merge_text("# Log\n", *sides).conflicts
    assert (conflict.ours, conflict.theirs) == (
        section.format("A fast store."),
        section.format("Hidden food."),
    )


def test_two_headings_right_over_one_old_text_conflict():
    note = "# A\n\nOne.\n\n{}Water the beans daily.\n"
    texts = (note.format(heading) for heading in ("", "## Garden\n\n", "## Chores\n\n"))
    assert both_ways(*texts) == (None, None)


def test_an_id_stays_off_a_replaced_block():
    texts = "- Call the dentist\n", "- Call the dentist ^a1\n", "- Call the plumber\n"
    assert both_ways(*texts) == (None, None)


def test_a_run_that_ends_inside_an_old_block_goes_last():
    old = "The boiler was serviced in May.\n"
    ours, theirs = f"The roof leaks.\n\nTwo slates are loose.\n{old}", "New locks.\n\n"
    assert both_ways(old, ours, theirs + old) == (theirs + ours,) * 2


def sources_cited(text):
    notes = dict(re.findall(r"(?m)^\[(\^[^]]+)\]: ?(.*(?:\n    .*)?)", text))
    cited = re.findall(r"(\w+)\.\[(\^[^]]+)\]", text)
    return {word: notes.get(label) for word, label in cited}


def assert_each_sentence_keeps_its_source(base, *sides):
    meant = {pair for side in sides for pair in sources_cited(side).items()}
    for order in (sides, sides[::-1]):
        for take in Take:
            result = taking(take, base, *order)
            assert result.clean or take is Take.BOTH
            assert not result.clean or set(sources_cited(result.text).items()) <= meant


OLD_NOTE = "One.[^1]\n\nMid.\n\nTwo.\n\n[^1]: Ann 2001\n"
RENUMBERED = "Zero.[^1]\n\nOne.[^2]\n\nMid.\n\nTwo.\n\n[^1]: Zed, a film\n[^2]: Ann 2001\n"
QUOTED = "```\n[^1]: example\n```\n\n"


@pytest.mark.parametrize("take", Take)
@pytest.mark.parametrize("rest", ["", "\nshown in May"])
def test_each_sentence_keeps_its_source(take, rest):
    base, ours, theirs = (QUOTED + text.replace("B.", f"B.{rest}") for text in FOOTNOTES)
    for sides in ((ours, theirs), (theirs, ours)):
        assert sources_cited(taking(take, base, *sides).text) == {"One": "A.", "Two": "B."}


@pytest.mark.parametrize("renumbered", [RENUMBERED, RENUMBERED.replace("2001", "2001, p. 4")])
@pytest.mark.parametrize(
    "other",
    [
        OLD_NOTE.replace("Two.", "Two.[^1]"),
        OLD_NOTE.replace("Two.", "Two.[^2]") + "[^2]: Bob's book\n",
        OLD_NOTE.replace("Ann", "Anne"),
        OLD_NOTE.replace("Two.", "Also One.[^1]"),
    ],
)
def test_old_numbers_never_cite_a_renumbered_footnotes_source(renumbered, other):
    assert_each_sentence_keeps_its_source(OLD_NOTE, renumbered, other)


TWO_NOTES = "One.[^1]\n\nTwo.[^2]\n\nEnd.\n\n[^1]: Ann\n[^2]: Bob\n"
MOVED_CITATION = TWO_NOTES.replace("One.[^1]", "One.").replace("End.", "End.[^1]")


@pytest.mark.parametrize(
    "texts",
    [
        (TWO_NOTES, "One.\n\nTwo.[^1]\n\nEnd.\n\n[^1]: Bob\n", MOVED_CITATION),
        (TWO_NOTES, "Two.[^1]\n\nEnd.\n\n[^1]: Bob\n", TWO_NOTES.replace("Ann", "Ann, p. 4")),
        (TWO_NOTES, TWO_NOTES.replace("Ann", "Zed"), MOVED_CITATION),
        (TWO_NOTES, "One.\n\nTwo.[^2]\n\nEnd.\n\n[^2]: Bob\n", MOVED_CITATION),
        (OLD_NOTE, "Zero.[^1]\n\nMid.\n\nTwo.\n\n[^1]: Zed\n", OLD_NOTE.replace("o.", "o.[^1]")),
        (OLD_NOTE, RENUMBERED, OLD_NOTE.replace("Two.", "Two.[^c]") + "[^c]: Cy\n"),
    ],
)
@pytest.mark.parametrize("opening", [": ", ":\n    ", ": See\n    "])
def test_a_moved_or_new_citation_keeps_its_source(texts, opening):
    assert_each_sentence_keeps_its_source(*(text.replace(": ", opening) for text in texts))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (("Ann\n[^2]: Bob", "Ann, p. 4\n[^2]: Bob, p. 9"), ("End.", "End.[^1]")),
        (("[^1]", "[^ann]"), ("End.", "End.[^2]")),
    ],
)
def test_footnotes_that_keep_their_sources_can_be_cited_again(ours, theirs):
    sides = TWO_NOTES.replace(*ours), TWO_NOTES.replace(*theirs)
    assert both_ways(TWO_NOTES, *sides) == (sides[0].replace(*theirs),) * 2


def test_both_sides_are_not_kept_if_two_conflicts_define_one_label():
    ours = TWO_NOTES.replace("One.", "One.[^3]").replace("Ann\n", "Ann\n[^3]: Cy\n")
    theirs = TWO_NOTES.replace("End.", "End.[^3]") + "[^3]: Cy\n"
    assert not taking("both", TWO_NOTES, ours, theirs).clean


def test_other_edits_merge_with_renumbered_footnotes_and_repointed_links():
    edit = ("Mid.", "Mid way.")
    assert merged(OLD_NOTE, RENUMBERED, OLD_NOTE.replace(*edit)) == RENUMBERED.replace(*edit)
    note = "Get [latest].\n\n{}\n\n[latest]: http://a.example/v{}\n"
    texts = note.format("End.", 1), note.format("End.", 2), note.format("End. Use [latest].", 1)
    assert merged(*texts) == note.format("End. Use [latest].", 2)


def test_two_edits_of_one_old_footnote_do_not_split_it():
    note = "It is really very {}.[^1]\n\n[^1]: Ann {}\n"
    texts = note.format("big", 1), note.format("big", 3), note.format("huge", 2)
    assert taking("theirs", *texts).text == texts[2]


@pytest.mark.parametrize("note", ["Text is {} here. ^abc\n", "One.[^1]\n\n[^1]: By {} today\n"])
def test_both_sides_are_not_kept_if_they_have_one_id_or_label(note):
    result = taking("both", *map(note.format, ("Ann", "Bob", "Cy")))
    assert [conflict.reason for conflict in result.conflicts] == ["broken-rule"]


def test_a_key_that_both_added_to_json_is_a_conflict_in_that_fence():
    note = '```json\n{{\n{}"a": 1,\n"z": 2{}\n}}\n```\n\nSay {}.\n'
    texts = note.format("", "", 1), note.format('"k": 5,\n', "", 2), note.format("", ',\n"k": 6', 1)
    assert not taking("both", *texts).clean
    assert taking("theirs", *texts).text == note.format("", ',\n"k": 6', 2)


def test_the_releases_side_keeps_an_entry_that_the_other_rewrote():
    note = "## {}\n\n- {}\n- Other.\n"
    released = note.format("1.1", "Fix crash.")
    texts = (
        note.format("Unreleased", "Fix crash."),
        note.format("Unreleased", "Mend the start (#12)."),
    )
    assert taking("ours", texts[0], released, texts[1]).text == released


@pytest.mark.parametrize("before", ["{}-rc1", "{} (unveröffentlicht)", "{} beta"])
@pytest.mark.parametrize("version", ["1.1.0", "Version 1.1"])
def test_a_version_that_lost_its_suffix_is_released(before, version):
    base = f"## {before.format(version)}\n\n- Dark mode.\n"
    assert both_ways(base, f"## {version}\n\n- Dark mode.\n", base + "- Offline.\n") == (None, None)


def test_a_link_keeps_its_unicode_form_in_a_merged_line():
    note = "{}See [a](cafe\u0301.pdf) now. Then {} more.\n\nA caf\u00e9.\n"
    texts = note.format("", "read"), note.format("", "see"), note.format("Zero. ", "read")
    assert merged(*texts) == note.format("Zero. ", "see")


def test_another_variant_of_an_ideograph_is_an_edit():
    assert both_ways("Name: \u585a\n", "Name: \ufa10\n", "Name: \u585a here\n") == (None, None)


def test_a_column_of_links_is_a_key_in_a_table_that_is_folded():
    rows = "".join(f"| `k:{n}a` | [p{n}](p{n}.md) |\n" for n in range(400))
    old = f"| id | page |\n|-|-|\n{rows}"
    sides = (f"{old}| `k:{own}` | [mulch](mulch.md) |\n" for own in ("be", "fa"))
    assert both_ways(old, *sides) == (None, None)


def test_a_shipped_entry_stays_if_its_rewording_is_under_another_heading():
    base = "## Unreleased\n\n### Fixed\n\n- Fix crash.\n- Other.\n"
    theirs = "## Unreleased\n\n### Changed\n\n- Mend the launch.\n\n### Fixed\n\n- Other.\n"
    released = base.replace("Unreleased", "1.1")
    assert taking("ours", base, released, theirs).text == released


def test_a_numbered_section_that_lost_words_is_no_release():
    base = "## 2.1 Soil and water\n\n- Clay.\n"
    renamed = base.replace(" and water", "")
    assert merged(base, renamed, base + "- Peat.\n") == renamed + "- Peat.\n"


def test_two_spellings_of_one_new_item_conflict():
    assert both_ways("- Tea\n", "- Tea\n- Tomatoes\n", "- Tea\n- Tomatos\n") == (None, None)


def test_a_changed_value_under_a_version_against_its_removal():
    rest = "- 1.2.0 - Clean the gate\n"
    texts = "- 1.1.0 - Sand the ladder\n" + rest, "- 1.1.0 - see the folder\n" + rest, rest
    assert both_ways(*texts) == (None, None)


def test_an_edit_follows_a_renumbered_row_and_not_its_number():
    table = "| n | what | who | when |\n|-|-|-|-|\n{}| {} | oil the gate hinge | Ann | {} |\n"
    new = "| 1 | oil the gate lock | Bob | May |\n"
    texts = table.format("", 1, "May"), table.format(new, 2, "May"), table.format("", 1, "June")
    assert merged(*texts) in (table.format(new, 2, "June"), None)


def test_an_anchor_stays_on_its_heading_though_git_puts_an_item_between():
    base = "* Gate\n\n\t* Drain\n\n## Ideas\n\nRug.\n"
    ours = base.replace("## Ideas", "* Shelf\n\n## Ideas")
    theirs = base.replace("\t* Drain", '<a id="ideas"></a>')
    assert merged(base, ours, theirs) == theirs.replace("<a", "* Shelf\n\n<a")


def test_a_citation_of_a_footnote_that_is_gone_is_a_conflict():
    base = "One.[^1]\n\nTwo.[^2]\n\nEnd.\n\n[^1]: Ann\n[^2]: Bob\n"
    for label in "12":
        theirs = base.replace("End.", f"End.[^{label}]")
        assert both_ways(base, "One.\n\nTwo.[^1]\n\nEnd.\n\n[^1]: Bob\n", theirs) == (None, None)


def test_an_edited_footnote_can_be_cited_again():
    ours = OLD_NOTE.replace("One", "Uno").replace("2001", "2001, p. 4")
    edit = ("Two.", "Two.[^1]")
    assert merged(OLD_NOTE, ours, OLD_NOTE.replace(*edit)) == ours.replace(*edit)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("1.1.0rc1", "1.1.0"),
        ("MyApp 1.1 (pending)", "MyApp 1.1"),
        ("[1.1.0-1]", "[1.1.0]"),
        ("1.1 beta build", "1.1"),
        ("1.1.0-canary.3", "v1.1.0"),
        ("v2 (beta)", "v2 (stable)"),
        ("1.1 release candidate", "1.1"),
        ("1.1.0b2", "v1.1.0"),
        ("1.1.0-rc1", "[1.2.0]"),
        ("1.1.0-rc1 (2031-01-01)", "1.1.0 (2031-02-01)"),
    ],
)
def test_a_version_that_is_no_longer_a_prerelease_is_released(before, after):
    base = f"## {before}\n\n- Dark mode.\n"
    assert both_ways(base, f"## {after}\n\n- Dark mode.\n", base + "- Offline.\n") == (None, None)


@pytest.mark.parametrize("rename", [("2. Beta", "2. Pilot"), ("A 2.5-inch disk", "A disk")])
def test_a_heading_that_only_looks_like_a_prerelease_is_none(rename):
    base, renamed = (f"## {heading}\n\n- Slow.\n" for heading in rename)
    assert merged(base, renamed, base + "- Hot.\n") == renamed + "- Hot.\n"


def numbered(form, *entries):
    return "\n".join(form.format(n, *entry) for n, entry in enumerate(entries, 1))


@pytest.mark.parametrize(
    "heading",
    ["{0}. {1}", "{1} (bed {0})", "2.{0} {1}", "第{0}章 {1}", "{0}. {1}\n\n### {0}.1 Tasks"],
)
@pytest.mark.parametrize("task", ["Water", "Water the whole bed early in the morning"])
def test_a_tick_follows_a_sections_title_and_not_its_number(heading, task):
    form = f"## {heading}\n\n- [{{2}}] {task}\n"
    kale, beans, peas, done = ("Kale", " "), ("Beans", " "), ("Peas", " "), ("Beans", "x")
    base, ticked = numbered(form, beans, peas), numbered(form, done, peas)
    wanted = numbered(form, kale, done, peas)
    assert both_ways(base, numbered(form, kale, beans, peas), ticked) == (wanted, wanted)
    assert both_ways(base, numbered(form, peas), ticked) == (None, None)


STEP = "## Step {}\n\n{}\n\n{}\n"
BEANS, PEAS = ("Water the beans.", "Daily."), ("Water the peas.", "Daily.")


@pytest.mark.parametrize(
    "steps", [[PEAS], [("Water the kale.", "Daily."), BEANS, PEAS], [("Buy.", "Now."), BEANS, PEAS]]
)
@pytest.mark.parametrize("edit", ["Weekly.", "Daily.\n\nUse the can."])
def test_an_edit_never_goes_to_the_step_that_took_over_its_number(steps, edit):
    edited = BEANS[0], edit
    right = numbered(STEP, *(edited if step == BEANS else step for step in steps))
    texts = numbered(STEP, BEANS, PEAS), numbered(STEP, *steps), numbered(STEP, edited, PEAS)
    assert set(both_ways(*texts)) <= ({None, right} if BEANS in steps else {None})


def test_a_filled_in_week_merges_though_its_template_was_copied_below():
    form, blank = "## Week {}\n\n- [{}] Run twice\n- Mood:{}\n", (" ", "")
    texts = numbered(form, blank), numbered(form, (" ", " ok"), blank), numbered(form, ("x", ""))
    assert both_ways(*texts) == (numbered(form, ("x", " ok"), blank),) * 2


STANDUP = "## April {} Standup\n\n- [{}] Review PRs\n- Ann: {}\n"


def test_a_tick_stays_with_its_day():
    base, ticked = (STANDUP.format(7, state, "on leave") for state in " x")
    later = STANDUP.format(8, " ", "on leave") + "\n"
    archived = STANDUP.format(14, " ", "on leave") + "- Bob: lexer\n\n# Archive\n\n"
    assert both_ways(base, archived + base, ticked) == (archived + ticked,) * 2
    wanted = later + STANDUP.format(7, "x", "back")
    assert both_ways(base, later + STANDUP.format(7, " ", "back"), ticked) == (wanted, wanted)
    assert both_ways(base, STANDUP.format(8, " ", "back"), ticked) == (None, None)


@pytest.mark.parametrize(("open_", "done"), [("[ ]", "[x]"), ("", "✅"), ("Open", "Done")])
def test_a_tick_in_a_table_follows_no_change_of_words(open_, done):
    table = "| Task | State | Note |\n|-|-|-|\n| Pay the {} rent | {} | {} |\n"
    base, ticked = table.format("March", open_, ""), table.format("March", done, "")
    assert both_ways(base, ticked, table.format("April", open_, "")) == (None, None)
    wanted = table.format("March", done, "By cheque")
    assert both_ways(base, ticked, table.format("March", open_, "By cheque")) == (wanted, wanted)


def test_two_new_footnotes_after_the_same_words_keep_their_sources():
    note = "# Tea\n\nA study says so.{}\n\n# Coffee\n\nA study says so.{}\n"
    ours, theirs = note.format("[^1]", "") + "\n[^1]: A\n", note.format("", "[^1]") + "\n[^1]: B\n"
    wanted = note.format("[^1]", "[^1-2]") + "\n[^1]: A\n[^1-2]: B\n"
    assert taking("ours", note.format("", ""), ours, theirs).text == wanted


def test_a_side_keeps_its_paragraphs_against_a_renumbering():
    def citing(*names):
        cited = numbered("{1}.[^{0}]\n", *zip(names))
        return f"{cited}\n" + numbered("[^{}]: On {}", *zip(names)) + "\n"

    texts = citing("Oak", "Ash", "Elm"), citing("Oak", "Ash"), citing("Ash", "Elm", "Oak")
    assert taking("ours", *texts).text == texts[1]


def test_a_source_with_other_numbers_is_another_source():
    ours = OLD_NOTE.replace("One.", "Zero.").replace("2001", "2009")
    assert both_ways(OLD_NOTE, ours, OLD_NOTE.replace("Two.", "Two.[^1]")) == (None, None)


def test_a_replaced_source_merges_with_a_rewording_of_its_sentence():
    ours, edit = OLD_NOTE.replace("Ann 2001", "Zed, a film"), ("One.", "One indeed.")
    assert both_ways(OLD_NOTE, ours, OLD_NOTE.replace(*edit)) == (ours.replace(*edit),) * 2


def test_an_entry_stays_unreleased_though_the_release_took_the_headings_link():
    log = "## [{0}]\n\n- Dark mode.\n\n[{0}]: https://a.example/{0}\n"
    base, released = log.format("Unreleased"), log.format("1.1")
    late = base.replace("mode.\n", "mode.\n- Offline.\n")
    wanted = "## [Unreleased]\n\n- Offline.\n\n" + released
    assert taking("theirs", base, released, late).text == wanted


@pytest.mark.parametrize(("open_", "done"), [("[ ]", "[x]"), ("no", "done"), ("❌", "✅")])
def test_two_ticks_in_one_row_merge(open_, done):
    table = "| Day | Run | Read |\n|-|-|-|\n| Mon | {} | {} |\n"
    texts = table.format(open_, open_), table.format(done, open_), table.format(open_, done)
    assert both_ways(*texts) == (table.format(done, done),) * 2


@pytest.mark.parametrize("title", ["Roadmap", "Planning (cancelled)"])
@pytest.mark.parametrize("series", ["Week", "April"])
def test_a_tick_never_goes_to_a_new_section_that_took_the_title(series, title):
    form = f"## {series} {{}}: {{}}\n\n{{}}\n\n- [{{}}] Send minutes\n"
    base, ticked = (form.format(2, "Planning", "We agreed it.", state) for state in " x")
    added = "\n" + form.format(3, "Planning", "Hire two people.", " ")
    ours, right = (form.format(2, title, "We agreed it.", state) + added for state in " x")
    assert set(both_ways(base, ours, ticked)) <= {None, right}


def test_a_moved_link_does_not_outlive_its_definition():
    base = "Read the [guide].\n\nMid.\n\nEnd.\n\n[guide]: https://a.example\n"
    theirs = base.replace("the [guide]", "on").replace("End.", "End. See the [guide].")
    assert both_ways(base, "Read on.\n\nMid.\n\nEnd.\n", theirs) == (None, None)

"""What lies between the files of a vault merge: moved text, and links to what was renamed."""

import json
from itertools import islice

import pytest

from known_cases import vaults as known_vaults
from known_cases.merges import COMPATIBLE_TARGET, Outcome, damage
from notetree.merge.options import MergeOptions, Take
from notetree.threeway import Sides
from notetree.vault import link_repair
from notetree.vault.merge import merge_vault
from notetree_plugin.disk.snapshots import StoredSnapshot
from support import canvas, card

ROOF = "## Roof\n\nThe slates on the north side are loose.\n\nCall the roofer in May.\n"
HOUSE = f"# House\n\n## Door\n\nThe lock sticks in wet weather.\n\n{ROOF}"
REST = HOUSE.removesuffix(f"\n{ROOF}")


@pytest.fixture(params=["ours first", "theirs first"])
def merge(request):
    """Each side is what it changed. Gives the changed files, and the conflicts."""

    def call(base, one, other, take=None):
        is_swapped = request.param == "theirs first"
        trees = [base, *(base | side for side in ([other, one] if is_swapped else [one, other]))]
        snapshots = (
            StoredSnapshot(
                {path: f"={text}" for path, text in tree.items() if text is not None},
                lambda version, _path: version[1:].encode(),
                None,
            )
            for tree in trees
        )
        result = merge_vault(Sides(*snapshots), MergeOptions(device=1 + is_swapped, take=take))
        files = {p: c[1:] if isinstance(c, str) else c.decode() for p, c in result.files.items()}
        changed = {
            path: files.get(path) for path in base | files if files.get(path) != base.get(path)
        }
        return changed, sorted(path for path, one in result.outcomes.items() if not one.is_clean)

    return call


@pytest.fixture(scope="module")
def judged():
    return list(islice(known_vaults.judged(), 250))


def test_no_generated_merge_is_clean_and_wrong_and_every_conflict_is_whole(judged):
    """To see one, run `python -m benchmarks.known_merges --of 'a vault' --show SEED`."""
    assert {seed: verdict.fault for seed, _, verdict in judged if verdict.fault} == {}


def test_compatible_edits_merge_across_notes(judged):
    merged = [verdict.outcome is Outcome.RIGHT for _, case, verdict in judged if case.compatible]
    assert sum(merged) / len(merged) >= COMPATIBLE_TARGET


@pytest.mark.parametrize("take", [Take.OURS, Take.THEIRS])
def test_taking_a_side_loses_and_doubles_nothing(judged, take):
    conflicts = [case for _, case, verdict in judged if verdict.outcome is Outcome.CONFLICT]
    assert len(conflicts) > 30
    for case in conflicts:
        text, is_clean = known_vaults.merged(case, take)
        assert (is_clean, [*damage(case, text)]) == (True, [])


def test_an_edit_follows_a_section_of_a_note_that_was_split_up(merge):
    door = REST.partition("\n\n")[2]
    split = {"House.md": None, "Parts/Door.md": door, "Parts/Roof.md": ROOF.replace("##", "#")}
    edited = HOUSE.replace("May", "June").replace("wet", "cold")
    want = {
        path: text and text.replace("May", "June").replace("wet", "cold")
        for path, text in split.items()
    }
    assert merge({"House.md": HOUSE}, split, {"House.md": edited}) == (want, [])


TODAY, TOMORROW = "2031-04-07.md", "2031-04-08.md"
TASKS = "## Tasks\n\n- [x] Pay the rent\n- [ ] Call the dentist\n"


def test_a_tick_follows_a_task_that_was_rolled_over_and_a_new_task_stays(merge):
    rolled = {
        TODAY: "## Tasks\n\n- [x] Pay the rent\n",
        TOMORROW: "## Tasks\n\n- [ ] Call the dentist\n",
    }
    ticked = TASKS.replace("[ ]", "[x]") + "  - at nine\n- [ ] Buy stamps\n"
    assert merge({TODAY: TASKS}, rolled, {TODAY: ticked}) == (
        {
            TODAY: "## Tasks\n\n- [x] Pay the rent\n- [ ] Buy stamps\n",
            TOMORROW: "## Tasks\n\n- [x] Call the dentist\n  - at nine\n",
        },
        [],
    )


def test_a_tick_does_not_follow_a_task_that_every_day_has(merge):
    base = {TODAY: TASKS, "Template.md": "## Tasks\n\n- [ ] Call the dentist\n"}
    cleared = {TODAY: "## Tasks\n\n- [x] Pay the rent\n", TOMORROW: base["Template.md"]}
    files, conflicts = merge(base, cleared, {TODAY: TASKS.replace("[ ]", "[x]")})
    assert (files[TOMORROW], conflicts) == (base["Template.md"], [TODAY])


def test_a_task_that_both_rolled_over_stands_once(merge):
    rolled = {
        TODAY: "## Tasks\n\n- [x] Pay the rent\n",
        TOMORROW: "## Tasks\n\n- [ ] Call the dentist\n",
    }
    done = rolled | {TOMORROW: "## Tasks\n\n- [x] Call the new dentist\n"}
    assert merge({TODAY: TASKS}, rolled, done) == (done, [])


def test_a_section_moved_to_two_notes_is_a_conflict_in_both(merge):
    base = {"House.md": HOUSE, "A.md": "# A\n", "B.md": "# B\n"}
    one, other = ({"House.md": REST, to: f"{base[to]}\n{ROOF}"} for to in ("A.md", "B.md"))
    files, conflicts = merge(base, one, other)
    assert conflicts == ["A.md", "B.md"]
    assert all("<<<<<<<" in files[path] for path in conflicts)
    files, conflicts = merge(base, one, other, Take.OURS)
    assert (conflicts, ["slates" in files.get(path, "") for path in base]) == (
        [],
        [False, True, False],
    )


def test_an_edit_to_a_section_that_moved_and_changed_conflicts_where_it_is_now(merge):
    moved = {"House.md": REST, "Roof.md": ROOF.replace("May", "April")}
    files, conflicts = merge({"House.md": HOUSE}, moved, {"House.md": HOUSE.replace("May", "June")})
    assert (files["House.md"], conflicts) == (REST, ["Roof.md"])
    assert "April" in files["Roof.md"]
    assert "June" in files["Roof.md"]


RENAMED = {"Old/My House.md": None, "New/Our Home.md": HOUSE}
RETITLED = {"Old/My House.md": HOUSE.replace("## Roof", "## Roof & gutter")}
SPLIT = {"Old/My House.md": REST, "Roof.md": ROOF.replace("May.", "May. ^call")}


@pytest.mark.parametrize(
    ("change", "link", "want"),
    [
        (RENAMED, "[[My House]]", "[[Our Home]]"),
        (RENAMED, "![[Old/My House.md#Roof|the roof]]", "![[New/Our Home.md#Roof|the roof]]"),
        (RENAMED, "[a](Old/My%20House.md#roof)", "[a](New/Our%20Home.md#roof)"),
        (RENAMED, "[a]\n\n[a]: <./Old/My House.md> 'T'", "[a]\n\n[a]: <./New/Our Home.md> 'T'"),
        (RENAMED, '---\nup: "[[My House]]"\n---', '---\nup: "[[Our Home]]"\n---'),
        (RENAMED, "| a |\n|-|\n| [[My House\\|h]] |", "| a |\n|-|\n| [[Our Home\\|h]] |"),
        (
            RENAMED,
            "[[My House]] `[[My House]]`\n\n```\n[[My House]]\n```",
            "[[Our Home]] `[[My House]]`\n\n```\n[[My House]]\n```",
        ),
        ({"Old/My House.md": None, "New/My House.md": HOUSE}, "[[My House]]", "[[My House]]"),
        (RENAMED | {"Our Home.md": "Another.\n"}, "[[My House]]", "[[New/Our Home]]"),
        ({"Old/My House.md": None}, "[[My House]]", "[[My House]]"),
        (
            RETITLED,
            "[[My House#Roof]] [[My House#Door]]",
            "[[My House#Roof & gutter]] [[My House#Door]]",
        ),
        (RETITLED, "[a](Old/My%20House.md#roof)", "[a](Old/My%20House.md#roof--gutter)"),
        (SPLIT, "[[My House#Roof]]", "[[Roof#Roof]]"),
        (
            {"a.png": None, "Media/b.png": "PNG"},
            "![[a.png|200]] ![](a.png)",
            "![[b.png|200]] ![](Media/b.png)",
        ),
    ],
)
def test_a_link_that_one_side_added_follows_what_the_other_renamed(merge, change, link, want):
    base = {"Old/My House.md": HOUSE, "a.png": "PNG"}
    files, conflicts = merge(base, change, {"Today.md": link + "\n"})
    assert (files["Today.md"], conflicts) == (want + "\n", [])


def test_a_link_to_a_block_follows_it_and_an_old_link_is_left_as_it_is(merge):
    house = HOUSE.replace("May.", "May. ^call")
    base = {"Old/My House.md": house, "Index.md": "[[My House#Roof]]\n"}
    files, _ = merge(base, SPLIT, {"Index.md": "[[My House#Roof]]\n\n[[My House#^call]]\n"})
    assert files["Index.md"] == "[[My House#Roof]]\n\n[[Roof#^call]]\n"


def test_a_relative_link_follows_its_own_note_to_another_folder(merge):
    base = {"House.md": HOUSE, "Plan.md": "Plan.\n"}
    linked = {"House.md": HOUSE + "\nSee [it](./Plan.md).\n"}
    files, _ = merge(base, {"House.md": None, "Sub/House.md": HOUSE}, linked)
    assert files["Sub/House.md"] == HOUSE + "\nSee [it](../Plan.md).\n"


def test_a_canvas_follows_a_renamed_note(merge):
    shown = {"id": "f", "type": "file", "file": "Old/My House.md", "subpath": "#Roof"}
    files, _ = merge(
        {"Old/My House.md": HOUSE}, RENAMED, {"a.canvas": canvas(card("t", "[[My House]]"), shown)}
    )
    assert json.loads(files["a.canvas"])["nodes"] == [
        card("t", "[[Our Home]]"),
        shown | {"file": "New/Our Home.md"},
    ]


SHED = "# Shed\n\nIt needs a coat of paint before winter.\n\nThe key hangs by the back door.\n"


def settled(merge, base, one, other, take):
    """Return all the text that is left once a side is taken."""
    changed, conflicts = merge(base, one, other, take)
    assert conflicts == []
    return "".join(filter(None, (base | changed).values()))


@pytest.mark.parametrize("take", [Take.OURS, Take.THEIRS])
@pytest.mark.parametrize(
    "other",
    [
        {"Shed.md": None},
        {"Shed.md": None, "Hut.md": SHED, "House.md": HOUSE.replace("May", "June")},
    ],
    ids=["deleted", "renamed otherwise"],
)
def test_text_that_moved_into_a_note_whose_name_is_in_dispute_stands_once(merge, other, take):
    base = {"House.md": HOUSE, "Shed.md": SHED}
    one = {"House.md": REST, "Shed.md": None, "Old/Shed.md": f"{SHED}\n{ROOF}"}
    assert merge(base, one, other)[1]
    assert settled(merge, base, one, other, take).count("The slates") == 1


@pytest.mark.parametrize("take", [Take.OURS, Take.THEIRS])
def test_a_dispute_over_one_part_of_a_split_note_brings_back_no_other_part(merge, take):
    base = {"House.md": HOUSE, "Shed.md": SHED}
    split = {"House.md": None, "Home.md": REST, "Shed.md": f"{SHED}\n{ROOF}"}
    text = settled(merge, base, split, {"Shed.md": None}, take)
    assert (text.count("The slates"), text.count("The lock")) == (1, 1)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_renamed_note_is_kept_against_a_deletion_without_what_moved_out(merge, newline):
    def saved(text):
        return f"---\nkind: place\n---\n{text}".replace("\n", newline)

    base = {"House.md": saved(HOUSE), "Shed.md": SHED}
    renamed = {"House.md": None, "Old/House.md": saved(HOUSE.replace("May", "June"))}
    dissolved = {"House.md": None, "Shed.md": f"{SHED}\n{ROOF}"}
    gone = dissolved | {"Shed.md": f"{SHED}\n{ROOF.replace('May', 'June')}"}
    kept = gone | {"Old/House.md": saved(REST)}
    assert merge(base, renamed, dissolved)[1] == ["Old/House.md"]
    assert merge(base, renamed, dissolved, Take.OURS) == (kept, [])
    assert merge(base, renamed, dissolved, Take.THEIRS) == (gone, [])


@pytest.mark.parametrize("name", ["House.md", "Old/House.md"])
@pytest.mark.parametrize(
    ("old", "new"), [("[home]", "[home, old]"), ("[ ] Paint", "[x] Paint")], ids=["field", "body"]
)
def test_a_note_that_is_kept_against_a_deletion_has_all_that_did_not_move(merge, name, old, new):
    task = "- [ ] Ask the smith about a new latch\n"
    house = f"---\ntags: [home]\nkind: place\n---\n{REST}\n- [ ] Paint it\n{task}\nIt is oak.\n"
    base = {"House.md": f"{house}\n{ROOF}", "Shed.md": SHED}
    edited = {"House.md": None} | {name: base["House.md"].replace(old, new)}
    dissolved = {"House.md": None, "Shed.md": f"{SHED}\n{ROOF}"}
    kept = dissolved | {name: house.replace(old, new)}
    assert merge(base, edited, dissolved)[1] == [name]
    assert merge(base, edited, dissolved, Take.OURS) == (kept, [])
    assert merge(base, edited, dissolved, Take.BOTH) == (kept, [])
    assert merge(base, edited, dissolved, Take.THEIRS) == (dissolved, [])


def test_a_notes_first_frontmatter_disputes_its_deletion(merge):
    base, head = {"House.md": HOUSE, "Shed.md": SHED}, "---\ntags: [home]\n---\n"
    edited, dissolved = {"House.md": head + HOUSE}, {"House.md": None, "Shed.md": f"{SHED}\n{ROOF}"}
    changed, conflicts = merge(base, edited, dissolved)
    assert (conflicts, changed["House.md"].count("<<<<<<<")) == (["House.md"], 1)
    assert merge(base, edited, dissolved, Take.OURS) == (dissolved | {"House.md": head + REST}, [])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "heading",
    [
        '<a id="roof"></a>\n\n## Roof',
        '## <a name="roof"></a>Roof',
        "(roof)=\n## Roof",
        "## Top {#roof}",
    ],
)
def test_a_new_link_stays_if_its_heading_gains_or_loses_an_id(merge, heading, order):
    was, now = [HOUSE, HOUSE.replace("## Roof", heading)][::order]
    if "## Top" in was:
        now = was.replace("Top", "Slates")
    link, edit = {"a.md": "[r](House.md#roof)\n"}, {"House.md": now}
    assert merge({"House.md": was}, link, edit) == (link | edit, [])


def test_a_new_link_stays_if_its_section_is_rewritten_under_a_respelled_heading(merge):
    link = {"a.md": "[r](House.md#roof)\n"}
    edit = {
        "House.md": HOUSE.replace("## Door", "## ROOF\n\nAll new.\n\n## Door").removesuffix(ROOF)
    }
    assert merge({"House.md": HOUSE}, link, edit) == (link | edit, [])


def test_a_new_link_is_not_left_to_the_id_of_another_section(merge):
    edit = {"House.md": HOUSE.replace("## Door", '<a id="roof"></a>\n\n## Door')}
    assert merge({"House.md": HOUSE}, {"a.md": "[r](House.md#roof)\n"}, edit)[1] == ["a.md"]


def test_a_new_link_to_a_heading_that_may_now_be_included_is_no_conflict(merge):
    link, edit = {"a.md": "[r](House.md#roof)\n"}, {"House.md": REST + "\n{% include roof %}\n"}
    assert merge({"House.md": HOUSE}, link, edit) == (link | edit, [])


def test_only_a_linked_section_is_weighed_when_all_are_renamed(merge, monkeypatch):
    weighed = []
    monkeypatch.setattr(link_repair, "is_same_section", lambda *pair: not weighed.append(pair))
    log = "".join(f"## Day {n}\n\nThe hens laid {n} eggs.\n\n" for n in range(20))
    merge({"Log.md": log}, {"a.md": "[[Log#Day 3]]\n"}, {"Log.md": log.replace("Day", "Entry")})
    assert len(weighed) == 1

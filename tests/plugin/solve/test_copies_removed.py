"""What a note has removed does not come back from a conflict copy unasked."""

import json

import pytest

from notetree.merge.note import answered
from notetree.merge.options import MergeOptions, Take
from notetree.threeway import Sides
from notetree.vault.copies import merge_copy

COPY = "Plan.sync-conflict-20310407-093612-ABCDEF7.md"
TABLE = "| Room | Paint |\n|---|---|\n"

# Each is a note with a place for what was removed, and another for what is new in the copy.
CASES = {
    "paragraph": ("Buy oak.\n\n{}Oil it.\n{}", "Call the mill.\n\n", "\nA good week.\n"),
    "sentence": ("Buy oak. {}Oil it.{}\n", "Call the mill. ", " Then rest."),
    "item": ("- Buy oak\n{}- Oil it\n{}", "- Call the mill\n", "- Rest\n"),
    "row": (TABLE + "{}| Hall | white |\n{}", "| Attic | white |\n", "| Shed | red |\n"),
    "section": ("# A\n\nOak.\n\n{}# C\n\nOil.\n{}", "# B\n\nCall the mill.\n\n", "\nRest.\n"),
    "code": ("```\na = 1\n{}c = 3\n{}```\n", "b = 2\n", "d = 4\n"),
    "fence": ("Oak.\n\n{}Oil.\n{}", "```\na = 1\n```\n\n", "\n```\nb = 2\n```\n"),
    "tag": ("---\ntags: [wood{}{}]\n---\nOak.\n", ", urgent", ", shed"),
    "field": ("---\ntitle: Plan\n{}{}---\nOak.\n", "due: May\n", "room: hall\n"),
}


@pytest.mark.parametrize("case", CASES)
def test_removed_text_waits_for_a_choice(repo, notetree, case):
    text, removed, new = CASES[case]
    note, copy = text.format("", ""), text.format(removed, new)
    repo.commit({"Plan.md": text.format(removed, "")})
    repo.write({"Plan.md": note, COPY: copy})
    assert notetree("solve", "--copies").code == 1
    assert (repo.read("Plan.md"), repo.read(COPY)) == (note, copy)
    for choice, merged in (("--ours", text.format("", new)), ("--theirs", copy), ("--both", copy)):
        repo.write({"Plan.md": note, COPY: copy})
        assert notetree("solve", "--copies", choice).code == 0
        assert repo.read("Plan.md") == merged


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_tick_that_was_taken_back_stays_away(any_repo, notetree, is_committed):
    tasks = "- [{}] Sand\n- [{}] Oil\n"
    any_repo.commit({"Plan.md": tasks.format("x", " ")})
    (any_repo.commit if is_committed else any_repo.write)({"Plan.md": tasks.format(" ", " ")})
    any_repo.write({COPY: tasks.format("x", "x")})
    assert notetree("solve", "--copies").code == 1
    assert notetree("solve", "--copies", "--ours").code == 0
    assert (any_repo.root / "Plan.md").read_text() == tasks.format(" ", "x")


def test_a_removal_is_seen_after_many_versions_and_a_rename(repo, notetree):
    old = "Buy oak.\n\nCall the mill.\n"
    repo.commit({"Draft.md": old})
    for count in range(1, 31):
        repo.commit({"Draft.md": (note := "Buy oak.\n\n" + "- Saw\n" * count)})
    (repo.root / "Draft.md").unlink()
    repo.commit({"Plan.md": note})
    repo.write({COPY: old})
    assert notetree("solve", "--copies").code == 1
    assert notetree("solve", "--copies", "--ours").code == 0
    assert repo.read("Plan.md") == note


def test_a_blank_that_was_filled_in_is_no_removal(any_repo, notetree):
    day = "# Day\n\nMood: {}\n\n- [{}] Walk\n"
    any_repo.commit({"Plan.md": day.format("____", " ")})
    any_repo.write({"Plan.md": day.format("good", "x"), COPY: day.format("____", " ") + "- Read\n"})
    assert notetree("solve", "--copies").code == 0
    assert (any_repo.root / "Plan.md").read_text() == day.format("good", "x") + "- Read\n"


def test_a_move_beside_a_removal_is_not_doubled(repo, notetree):
    lanes = "## Doing\n\n{}- Sand the door\n\n## Done\n\n- Pay the rent\n{}"
    moved, removed = "- Paint the gate\n", "- Call the mill\n"
    repo.commit({"Plan.md": lanes.format(moved + removed, "")})
    repo.write({"Plan.md": lanes.format("", moved), COPY: lanes.format(moved + removed, "")})
    assert notetree("solve", "--copies", "--both").code == 0
    assert repo.read("Plan.md") == lanes.format(removed, moved)


def test_a_new_task_keeps_its_tick_where_both_removed_another(repo, notetree):
    repo.commit({"Plan.md": "- [ ] Oil\n- [x] Sand\n"})
    repo.write({"Plan.md": "- [ ] Oil\n", COPY: (copy := "- [ ] Oil\n- [x] Pay the rent\n")})
    assert (notetree("solve", "--copies").code, repo.read("Plan.md")) == (0, copy)


def test_each_conflict_can_be_answered_by_itself():
    text = "Buy {} for the shelf.\n\n- Saw\n{}- Sand\n{}- Oil\n"
    old = text.format("oak", "- Call the mill\n", "- Pay the rent\n")
    note, copy = text.format("elm", "", ""), old.replace("oak", "ash")
    _, result = merge_copy(note.encode(), copy.encode(), "Plan.md", [old], MergeOptions())
    merged = answered(
        result, Sides("", note, copy), [Take.THEIRS, Take.OURS, Take.BOTH], MergeOptions()
    ).text
    assert merged == text.format("ash", "", "- Pay the rent\n")


def canvas(*names):
    card = {"type": "text", "x": 0, "y": 0, "width": 9, "height": 9}
    return json.dumps({"nodes": [{"id": name, "text": name, **card} for name in names]})


def mind_map(*names):
    children = [{"data": {"text": name, "uid": name}, "children": []} for name in names]
    return json.dumps({"root": {"data": {"text": "Plan", "uid": "r"}, "children": children}})


@pytest.mark.parametrize(("suffix", "made_of"), [(".canvas", canvas), (".smm", mind_map)])
def test_a_removed_card_or_node_waits_for_a_choice(repo, notetree, suffix, made_of):
    name, copy = f"Plan{suffix}", COPY.replace(".md", suffix)
    files = {name: made_of("oak"), copy: made_of("oak", "mill", "shed")}
    repo.commit({name: made_of("oak", "mill")})
    repo.write(files)
    assert (notetree("solve", "--copies").code, repo.read(name)) == (1, files[name])
    for choice in ("--ours", "--theirs", "--both"):
        repo.write(files)
        assert notetree("solve", "--copies", choice).code == 0
        assert ("mill" in repo.read(name), "shed" in repo.read(name)) == (choice != "--ours", True)


@pytest.mark.parametrize(("fence", "gap", "half"), [("$$", "\n", 2), ("```", "", 0)])
def test_half_of_a_fence_that_was_removed_does_not_bring_its_block_back(fence, gap, half):
    blocks = ["alpha = beta\n", f"{gap}Middle sentence is here.\n{gap}", "omega = zeta\n"]
    parts = [f"# T\n\nIntro stands here.\n{gap}", *blocks, f"{gap}Last words follow now.\n"]
    old = f"{fence}\n".join(parts)
    note = f"{fence}\n".join([*parts[:half], parts[half] + parts[half + 1], *parts[half + 2 :]])
    merged, result = merge_copy(note.encode(), old.encode(), "a.md", [old], MergeOptions())
    assert (merged.decode(), result.clean) == (note, True)

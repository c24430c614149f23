"""Finishing a conflict without editing markers."""

import shlex

import pytest

from support import write

BASE = "# Plan\n\nBuy oak today.\n\nSand it.\n\nOil it.\n"
HERE = BASE.replace("oak", "ash").replace("Sand it", "Sand it well")
THERE = BASE.replace("oak", "elm").replace("Oil", "Wax")
NOTE = [{"Plan.md": text} for text in (BASE, HERE, THERE)]
CHOICES = [("--ours", "ash today."), ("--theirs", "elm today.")]


def plan(purchase):
    return f"# Plan\n\nBuy {purchase}\n\nSand it well.\n\nWax it.\n"


@pytest.mark.parametrize(("flag", "purchase"), [*CHOICES, ("--both", "ash today.\nBuy elm today.")])
def test_merge_settles_only_what_is_in_conflict(notetree, here, flag, purchase):
    write(here, {"b": BASE, "o": HERE, "t": THERE})
    assert notetree("merge", "b", "o", "t", flag)[:2] == (0, plan(purchase))


@pytest.mark.parametrize("block", ["Buy oak today.\n\n", "Sand it.\n\n", "\nOil it.\n"])
def test_taking_a_deletion_leaves_no_extra_blank_line(notetree, here, block):
    without = BASE.replace(block, "")
    write(here, {"b": BASE, "o": without, "t": BASE.replace(block, block.replace(".", " now."))})
    assert notetree("merge", "b", "o", "t", "--ours")[:2] == (0, without)


def test_merge_takes_a_side_of_a_binary_file_but_never_both_values_of_a_field(notetree, here):
    write(here, {name: f"\0{name}" for name in "bot"})
    assert notetree("merge", "b", "o", "t", "--theirs")[:2] == (0, "\0t")
    assert "only one of" in notetree("merge", "b", "o", "t", "--ours", "--both").err
    write(here, {name: f"---\nstatus: {name}\n---\nGo {name} now.\n" for name in "bot"})
    code, out, _ = notetree("merge", "b", "o", "t", "--both")
    assert (code, out.count("<<<<<<<"), out.endswith("Go o now.\nGo t now.\n")) == (1, 1, True)


@pytest.mark.parametrize("install", [True, False])
@pytest.mark.parametrize(("flag", "purchase"), CHOICES)
def test_ours_is_this_device(devices, notetree, flag, purchase, install):
    devices.pull(*NOTE, install)
    assert (notetree("solve", flag).code, devices.unmerged) == (0, [])
    assert devices.repo.read("Plan.md") == plan(purchase)
    assert devices.saved("Plan.md") == [(THERE if flag == "--ours" else HERE).encode()]


@pytest.mark.parametrize("install", [True, False])
def test_markers_say_whose_each_side_is(devices, notetree, install):
    devices.pull(*NOTE, install)
    if not install:
        notetree("solve")
    lines = devices.repo.read("Plan.md").split("\n")
    labels = {
        lines[lines.index(f"Buy {wood} today.") + step][8:]: wood
        for wood, step in zip(
            ("ash", "elm")[:: 1 if devices.how == "merge" else -1], (-1, 1), strict=True
        )
    }
    assert labels == {"main (this device)": "ash", "phone": "elm"}


def test_a_side_that_has_no_branch_is_named_by_its_author_and_time(merging):
    merging.pull(*NOTE)
    merging.repo.git("merge", "--abort")
    merging.repo.git("update-ref", "refs/remotes/origin/main", "phone")
    merging.repo.git("branch", "-D", "phone")
    merging.repo.git("merge", "origin/main", check=False)
    assert ">>>>>>> origin/main (Ann, 2031-04-07 18:02)\n" in merging.repo.read("Plan.md")


@pytest.mark.parametrize(
    ("flag", "want"),
    [
        ("--ours", {"Gone here.md": None, "Gone there.md": HERE, "a.png": "\0here"}),
        ("--theirs", {"Gone here.md": "Elm.\n", "Gone there.md": None, "a.png": "\0there"}),
        (
            "--both",
            {
                "Gone here.md": "Elm.\n",
                "Gone there.md": HERE,
                "a.png": "\0here",
                "a (other version).png": "\0there",
            },
        ),
    ],
)
def test_deleted_and_binary_files(devices, notetree, flag, want):
    devices.pull(
        {"Gone here.md": "Oak.\n", "Gone there.md": BASE, "a.png": "\0"},
        {"Gone here.md": None, "Gone there.md": HERE, "a.png": "\0here"},
        {"Gone here.md": "Elm.\n", "Gone there.md": None, "a.png": "\0there"},
    )
    assert (notetree("solve", flag).code, devices.unmerged) == (0, [])
    repo = devices.repo
    assert {name: repo.read(name) if (repo.root / name).exists() else None for name in want} == want
    assert not repo.git("diff", "--name-only").out + repo.git("ls-files", "--others").out


@pytest.mark.parametrize(("flag", "name"), [("--ours", "Here.md"), ("--theirs", "There.md")])
def test_a_note_that_was_renamed_in_two_ways(devices, notetree, flag, name):
    longer = BASE + "\nLet it dry overnight.\n"
    devices.pull(
        {"Plan.md": BASE}, {"Plan.md": None, "Here.md": longer}, {"Plan.md": None, "There.md": BASE}
    )
    assert [notetree("solve").code, notetree("solve", flag).code] == [1, 0]
    assert set(devices.repo.git("ls-files").out.split()) == {"Start.md", name}
    assert devices.repo.read(name) == longer


def test_a_renamed_note_that_the_other_side_deleted_is_never_deleted_unasked(merging, notetree):
    merging.pull({"Plan.md": BASE}, {"Plan.md": None, "New.md": BASE}, {"Plan.md": None})
    assert (notetree("solve").code, merging.repo.read("New.md")) == (1, BASE)
    assert (notetree("solve", "--theirs").code, merging.repo.git("ls-files").out) == (
        0,
        "Start.md\n",
    )


def test_in_other_text_only_gits_conflicts_are_settled(devices, notetree):
    sides = [{"a.css": f"{a}\n\n\n\n{b}\n\n\n\n{c}\n"} for a, b, c in ("abc", "Ahc", "atC")]
    devices.pull(*sides)
    assert notetree("solve", "--theirs").code == 0
    assert devices.repo.read("a.css").split() == ["A", "t", "C"]


def test_a_symlink(merging, notetree):
    repo, link = merging.repo, merging.repo.root / "Latest.md"
    start = repo.commit({"a.md": "A\n"})
    for branch in ("phone", "main"):
        repo.branch_off(branch, start)
        link.symlink_to(f"{branch}.md")
        repo.commit({})
    repo.git("merge", "phone", check=False)
    assert [notetree("solve").code, notetree("solve", "--theirs").code] == [1, 0]
    assert (str(link.readlink()), merging.unmerged) == ("phone.md", [])


def test_what_is_left_is_listed_with_commands_that_work(merging, notetree, monkeypatch):
    names = ("Sub/-it's [1].md", "Plan.md")
    merging.pull(*(dict.fromkeys(names, text) for text in (BASE, HERE, THERE)))
    monkeypatch.chdir("Sub")
    lines = notetree("solve").out.splitlines()
    commands = [
        shlex.split(line)[1:] for line in lines if line.startswith("    notetree solve --theirs")
    ]
    assert (lines[0], len(commands)) == ("Left for you to settle:", 2)
    assert (notetree(*commands[0]).code, merging.unmerged) == (0, [names[0]])
    assert (notetree(*commands[1]).code, merging.unmerged) == (0, [])


def test_a_choice_keeps_what_was_typed_since(merging, notetree):
    merging.pull(*NOTE)
    merging.repo.write({"Plan.md": merging.repo.read("Plan.md") + "\nRest.\n"})
    assert [notetree("solve").code, notetree("solve", "--theirs").code] == [1, 0]
    assert merging.repo.read("Plan.md") == plan("elm today.") + "\nRest.\n"


TASKS = "# Today\n\nA calm day.\n\n- [ ] Stamps\n"


@pytest.mark.parametrize("later", ["", "\nWritten since.\n"])
def test_committed_markers_are_merged_again_from_the_merges_parents(merging, notetree, later):
    repo, app = merging.repo, ".obsidian/app.json"
    merging.pull(
        {"Today.md": TASKS, app: '{"a": 1}'},
        {"Today.md": TASKS.replace("[ ]", "[x]"), app: '{"a": 2}'},
        {"Today.md": TASKS + "- [ ] Parcel\n", app: '{"a": 1, "b": 1}'},
        install=False,
    )
    repo.commit({})
    repo.commit({"Today.md": repo.read("Today.md") + later, "Quote.md": "```\n<<<<<<< a\n```\n"})
    assert notetree("solve").code == 0
    assert repo.read("Today.md") == TASKS.replace("[ ]", "[x]") + "- [ ] Parcel\n" + later
    assert repo.read(app) == '{"a": 2, "b": 1}'
    assert notetree("solve") == (0, "Nothing is in conflict.\n", "")


def test_committed_markers_that_still_conflict_wait_for_a_choice(merging, notetree):
    merging.pull(*NOTE, install=False)
    merging.repo.commit({})
    marked = merging.repo.read("Plan.md")
    code, out, _ = notetree("solve")
    assert (code, merging.repo.read("Plan.md"), "theirs is the lower side, phone" in out) == (
        1,
        marked,
        True,
    )
    assert notetree("solve", "--theirs", "Plan.md").code == 0
    assert merging.repo.read("Plan.md") == plan("elm today.")


def test_in_a_merge_that_the_other_device_made_ours_is_still_this_device(merging, notetree):
    repo = merging.repo
    merging.pull(*NOTE, install=False)
    repo.commit({})
    # As if the merge had been fetched: this clone comes to it from its second parent.
    repo.git("switch", "phone")
    repo.git("merge", "--ff-only", "main")
    assert "ours is the lower side" in notetree("solve").out
    assert notetree("solve", "--ours").code == 0
    assert repo.read("Plan.md") == plan("elm today.")


def test_words_typed_onto_a_committed_marker_are_not_lost(merging, notetree):
    repo = merging.repo
    sides = TASKS, TASKS.replace("[ ]", "[x]"), TASKS + "- [ ] Parcel\n"
    merging.pull(*({"a.md": text} for text in sides), install=False)
    repo.commit({})
    repo.write({"a.md": (typed := repo.read("a.md").replace("phone", "phone Ring Ann"))})
    assert (notetree("solve").code, repo.read("a.md")) == (1, typed)


UNDERLINED = "Start.\n", "Start.\nSummary\n=======\nOur words.\n", "Start.\nTheir words.\n"


@pytest.mark.parametrize(("flag", "side"), [("--ours", 1), ("--theirs", 2)])
def test_an_underline_is_not_taken_for_the_divider(merging, notetree, flag, side):
    merging.pull(*({"a.txt": text} for text in UNDERLINED))
    marked = merging.repo.read("a.txt")
    merging.repo.write({"a.txt": marked + "Typed since.\n"})
    assert (notetree("solve", flag).code, merging.repo.read("a.txt")) == (
        1,
        marked + "Typed since.\n",
    )
    merging.repo.write({"a.txt": marked})
    assert (notetree("solve", flag).code, merging.repo.read("a.txt")) == (0, UNDERLINED[side])


def test_an_attachment_that_was_committed_with_markers_gets_a_parents_version(merging, notetree):
    merging.pull(*({"a.png": f"\0{side}\n"} for side in ("base", "here", "there")))
    merging.repo.commit({"a.png": "<<<<<<< main\n\0here\n=======\n\0there\n>>>>>>> phone\n"})
    assert [notetree("solve", *flags).code for flags in ([], ["--theirs", "a.png"])] == [1, 0]
    assert merging.repo.read("a.png") == "\0there\n"


def test_both_versions_of_a_binary_file_that_git_stores_as_text(merging, notetree):
    repo = merging.repo
    # As LFS does, it passes on what git has marked.
    repo.git("config", "filter.big.clean", "base64")
    repo.git(
        "config",
        "filter.big.smudge",
        'x=$(cat); echo "$x" | grep -q "<" && echo "$x" || echo "$x" | base64 -d',
    )
    repo.write({".gitattributes": "*.png filter=big merge=lfs\n"})
    merging.pull(*({"a.png": f"\0{side}"} for side in ("base", "here", "there")))
    assert notetree("solve", "--both").code == 0
    assert [repo.read(name) for name in ("a.png", "a (other version).png")] == ["\0here", "\0there"]


@pytest.mark.parametrize(("flag", "name"), [("--ours", "Old/Shed.md"), ("--theirs", "Hut.md")])
def test_two_new_names_that_git_did_not_notice_are_a_dispute(pulling, notetree, flag, name):
    paint = "It needs a coat of paint before winter.\n"
    roof = "\nThe slates on the north side are loose, and the roofer cannot come before May.\n"
    # Each side's file has grown too much for git to see a rename.
    mine, yours = ("".join(f"\n{word} number {n} is done.\n" for n in range(12)) for word in "AB")
    here = {"Shed.md": None, "Old/Shed.md": paint + roof + mine}
    there = {"Shed.md": None, "Hut.md": yours.lstrip() + "\n" + paint + roof}
    assert pulling.pull({"Shed.md": paint + roof}, here, there).code == 0
    asked = notetree("solve")
    assert (asked.code, "renamed Shed.md" in asked.out) == (1, True)
    assert notetree("solve", flag).code == 0
    left = [one for one in ("Old/Shed.md", "Hut.md") if (pulling.repo.root / one).exists()]
    assert (left, pulling.repo.read(name)) == ([name], there["Hut.md"] + mine)
    assert notetree("solve").code == 0


def test_both_names_stay_if_a_person_kept_them_when_git_stopped(merging, notetree):
    paint = "It needs a coat of paint before winter.\n"
    merging.pull({"Shed.md": paint}, *({"Shed.md": None, new: paint} for new in ("A.md", "B.md")))
    merging.repo.commit({})
    assert notetree("solve", "--ours").out == "Nothing is in conflict.\n"

"""`solve` after a sync, and a sync after a phone's merge."""

import io
import json
import sys

import pytest

from support import canvas, card

ROOF = "## Roof\n\nThe slates on the north side are loose.\n"


def note(wood, stain="Oil"):
    return f"# Plan\n\nWe build a shelf. Buy {wood} today.\n\n## Later\n\n{stain} it twice.\n"


def disputed(clones, name="Plan.md", make=note, others=("phone",)):
    """Have the laptop, with ash, merge the phone's elm. Return all devices, in step."""
    laptop, phone, *rest = clones.start({name: make("oak")}, others)
    phone.sync({name: make("elm")})
    laptop.sync({name: make("ash")})
    for device in (phone, *rest):
        device.sync()
    return laptop, phone, *rest


def is_settled(device):
    return device.notetree("solve")[:2] == (0, "Nothing is in conflict.\n")


@pytest.fixture
def typing(monkeypatch, capsys):
    """Make a terminal of the test's input and output, and type some lines on it."""

    def type_lines(*lines):
        typed = io.StringIO("".join(f"{line}\n" for line in lines))
        typed.isatty = lambda: True
        monkeypatch.setattr(sys, "stdin", typed)
        monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
        monkeypatch.setenv("NO_COLOR", "1")

    return type_lines


def test_both_texts_are_shown_with_their_differences_on_each_device(clones):
    laptop, phone = disputed(clones)
    for device, own, other in ((laptop, "ash", "elm"), (phone, "elm", "ash")):
        before, (code, out, _) = device.files, device.notetree("solve")
        own_line, other_line = (line for line in out.splitlines() if " | " in line)
        assert (code, device.files, "this device" in own_line) == (1, before, True)
        assert (f"[-{own}-]" in own_line, f"{{+{other}+}}" in other_line) == (True, True)


@pytest.mark.parametrize(
    "make", [note, lambda wood: canvas(card("a", f"Buy {wood}")), "\0{}".format]
)
@pytest.mark.parametrize(
    ("who", "flag", "wood"),
    [(0, "--ours", "ash"), (0, "--theirs", "elm"), (1, "--ours", "elm"), (1, "--theirs", "ash")],
)
def test_ours_is_this_devices_words_wherever_they_stand(clones, make, who, flag, wood):
    name = {"#": "Plan.md", "{": "Plan.canvas", "\0": "Plan.png"}[make("")[0]]
    device = disputed(clones, name, make)[who]
    before, done = device.files, device.notetree("solve", flag)
    assert (done.code, device.read(name), device.copies) == (0, make(wood), {})
    assert done.out.endswith("Now run: notetree sync\n")
    assert (device.notetree("undo").code, device.files) == (0, before)
    assert device.notetree("solve").code == 1


def test_devices_of_one_name_are_told_apart(clones):
    laptop, phone = clones.start({"Plan.md": note("oak")})
    phone.git("config", "notetree.device", "laptop")
    phone.sync({"Plan.md": note("elm")})
    laptop.sync({"Plan.md": note("ash")})
    phone.sync()
    assert [one.notetree("solve", "--ours").code for one in (laptop, phone)] == [0, 0]
    assert [one.read("Plan.md") for one in (laptop, phone)] == [note("ash"), note("elm")]


@pytest.mark.parametrize(("name", "wood"), [("phone", "elm"), ("desk", "ash")])
def test_a_new_clone_goes_by_the_name_of_the_copy(clones, tmp_path, name, wood):
    disputed(clones)
    fresh = clones.clone(name, tmp_path / "fresh")
    assert (fresh.notetree("solve", "--ours").code, fresh.read("Plan.md")) == (0, note(wood))


@pytest.mark.parametrize(
    ("flag", "wood"), [("--ours", "ash"), ("--theirs", "elm"), ("--both", "ash today. Buy elm")]
)
def test_later_edits_of_the_note_and_of_the_copy_stay(clones, flag, wood):
    laptop, phone = disputed(clones)
    (copy,) = phone.copies
    phone.sync({copy: note("elm", "Wax")})
    laptop.sync({"Plan.md": note("ash").replace("# Plan", "# Shelf")})
    assert laptop.notetree("solve", flag).code == 0
    assert laptop.read("Plan.md") == note(wood, "Wax").replace("# Plan", "# Shelf")


def test_what_merged_and_was_deleted_since_does_not_come_back(clones):
    laptop = clones.merge(
        *({"Plan.md": t} for t in (note("oak"), note("ash"), f"{note('elm')}\n{ROOF}"))
    )
    laptop.write({"Plan.md": note("ash")})
    assert (laptop.notetree("solve", "--theirs").code, laptop.read("Plan.md")) == (0, note("elm"))


@pytest.mark.parametrize("moves_copy", [False, True])
def test_a_dispute_follows_its_note(clones, moves_copy):
    laptop, _ = disputed(clones)
    ((copy, text),), name = laptop.copies.items(), "Done/Plan.md" if moves_copy else "Shelf.md"
    laptop.sync(
        {"Plan.md": None, name: note("ash")}
        | ({copy: None, f"Done/{copy}": text} if moves_copy else {})
    )
    assert laptop.notetree("solve", "--theirs").code == 0
    assert laptop.files == {"Start.md": "Start.\n", name: note("elm")}


def test_deleting_the_copy_settles_it_everywhere(clones):
    laptop, phone = disputed(clones)
    laptop.sync(dict.fromkeys(laptop.copies))
    phone.sync()
    assert (is_settled(laptop), is_settled(phone)) == (True, True)


def test_two_disputes_of_one_note_are_settled_in_one_run(clones):
    laptop, phone = disputed(clones)
    phone.sync({"Plan.md": note("ash", "Wax")})
    laptop.sync({"Plan.md": note("ash", "Paint")})
    assert (len(laptop.copies), laptop.notetree("solve", "--theirs").code) == (2, 0)
    assert (laptop.read("Plan.md"), laptop.copies) == (note("elm", "Wax"), {})


@pytest.mark.parametrize("options", [[], ["--copies"]])
@pytest.mark.parametrize(("flag", "homes"), [("--ours", "A"), ("--theirs", "B"), ("--both", "AB")])
def test_a_section_that_went_to_two_notes_is_settled_in_both(clones, options, flag, homes):
    base = {"House.md": f"# House\n\n{ROOF}", "A.md": "# A\n", "B.md": "# B\n"}
    sides = ({"House.md": "# House\n", to: f"{base[to]}\n{ROOF}"} for to in ("A.md", "B.md"))
    laptop = clones.merge(base, *sides)
    assert laptop.notetree("solve", *options).code == 1
    assert laptop.notetree("solve", *options, flag, "A.md").code == 0
    assert "".join(name[0] for name, text in laptop.files.items() if "slates" in text) == homes


@pytest.mark.parametrize(("flag", "is_kept"), [("--ours", True), ("--theirs", False)])
def test_an_answer_on_a_deletion_reaches_the_other_device(clones, flag, is_kept):
    laptop, phone = clones.start({"Plan.md": note("oak"), "Other.md": ROOF})
    phone.sync({"Plan.md": None})
    laptop.sync({"Plan.md": note("ash")})
    steps = (["solve", flag], ["solve"], ["undo"], ["solve"], ["solve", flag], ["sync"])
    assert [laptop.notetree(*step).code for step in steps] == [0, 0, 0, 1, 0, 0]
    phone.sync()
    assert ("Plan.md" in phone.files, is_settled(phone), is_settled(laptop)) == (
        is_kept,
        True,
        True,
    )


@pytest.mark.parametrize(("flag", "name"), [("--ours", "Here.md"), ("--theirs", "There.md")])
def test_two_names(clones, flag, name):
    sides = ({"Plan.md": None, to: note("oak")} for to in ("Here.md", "There.md"))
    laptop = clones.merge({"Plan.md": note("oak")}, *sides)
    assert [laptop.notetree("solve", *flags).code for flags in ([], [flag], [])] == [1, 0, 0]
    assert laptop.files == {"Start.md": "Start.\n", name: note("oak")}


def test_a_version_that_stayed_in_history_can_be_taken(clones):
    clones.add_filter()
    base = {".gitattributes": "Plan.md filter=crypt\n", "Plan.md": note("oak")}
    laptop = clones.merge(base, {"Plan.md": note("ash")}, {"Plan.md": note("elm")})
    laptop.sync({"Plan.md": note("ash", "Wax")})
    assert (laptop.copies, "{+elm+}" in laptop.notetree("solve").out) == ({}, True)
    assert laptop.notetree("solve", "--theirs").code == 0
    assert (laptop.read("Plan.md"), is_settled(laptop)) == (note("elm", "Wax"), True)


def test_a_record_that_no_sync_wrote_is_passed_over(clones):
    (laptop,) = clones.start({}, ())
    records = [[{"path": "Start.md", "names": ["a", "Start.md", ".git/config"]}], [{"path": 1}], 7]
    trailers = "".join(f"Dispute: {json.dumps(one)}\n" for one in records)
    laptop.git("commit", "--allow-empty", "--message", f"Odd\n\n{trailers}Dispute: {{")
    assert is_settled(laptop)


def two_disputes(clones):
    versions = note("oak"), note("ash", "Paint"), note("elm", "Wax")
    return clones.merge(*({"Plan.md": text} for text in versions))


@pytest.mark.parametrize(
    ("keys", "want"),
    [
        ("12", note("ash", "Wax")),
        ("2?1", note("elm", "Paint")),
        ("b2", note("ash today. Buy elm", "Wax")),
        ("1e", note("ash", "Stain")),
    ],
)
def test_a_terminal_is_asked_about_each_dispute(clones, typing, monkeypatch, keys, want):
    laptop = two_disputes(clones)
    monkeypatch.setattr("click.edit", lambda text, extension: "Stain it twice." * ("Wax" in text))
    typing(*keys)
    assert laptop.notetree("solve").code == 0
    assert (laptop.read("Plan.md"), laptop.copies) == (want, {})


@pytest.mark.parametrize("keys", ["1s", "q", ""])
def test_a_file_that_is_skipped_stays_as_it_is(clones, typing, keys):
    laptop = two_disputes(clones)
    before = laptop.files
    typing(*keys)
    assert (laptop.notetree("solve").code, laptop.files) == (1, before)


def test_the_questions_are_the_same_in_a_pull_that_stopped(devices, notetree, typing):
    devices.pull(*({"Plan.md": t} for t in (note("oak"), note("ash", "Paint"), note("elm", "Wax"))))
    typing("1", "2")
    code, out, _ = notetree("solve")
    assert (code, devices.repo.read("Plan.md"), devices.unmerged) == (0, note("ash", "Wax"), [])
    step = "git stash drop" if devices.how == "stash pop" else f"git {devices.how} --continue"
    assert out.endswith(f"{step}\n")


def test_the_two_ends_of_a_move_take_one_answer(clones, typing):
    base = {"House.md": f"# House\n\n{ROOF}", "A.md": "# A\n", "B.md": "# B\n"}
    sides = ({"House.md": "# House\n", to: f"{base[to]}\n{ROOF}"} for to in ("A.md", "B.md"))
    laptop = clones.merge(base, *sides)
    typing("2", "1")
    assert laptop.notetree("solve").out.count("Keep [1]") == 1
    assert [name for name, text in laptop.files.items() if "slates" in text] == ["B.md"]


def merged_on_the_phone(clones, base, here, there):
    """Have the phone pull the laptop's changes with plain git, and push the markers."""
    laptop, phone = clones.start(base)
    laptop.sync(here)
    phone.commit(there)
    phone.git("pull", "--no-rebase", check=False)
    phone.commit({})
    phone.git("push")
    assert any("<<<<<<<" in text for text in phone.files.values())
    return laptop


@pytest.mark.parametrize("later", ["", "\nWritten since.\n"])
def test_a_sync_merges_again_what_a_phone_committed_with_markers(clones, later):
    tasks = "# Today\n\n- [ ] Stamps\n\n## Log\n\nRain.\n"
    versions = tasks, tasks.replace("[ ]", "[x]"), tasks.replace("Stamps", "Stamps\n- [ ] Parcel")
    laptop = merged_on_the_phone(clones, *({"Today.md": text} for text in versions))
    laptop.sync({"Today.md": versions[1] + later})
    want = versions[2].replace("[ ] Stamps", "[x] Stamps") + later
    assert (laptop.read("Today.md"), laptop.copies, laptop.head) == (want, {}, clones.head)
    assert is_settled(laptop)


def test_markers_that_still_conflict_become_a_copy(clones):
    laptop = merged_on_the_phone(clones, *({"Plan.md": note(w)} for w in ("oak", "ash", "elm")))
    laptop.sync()
    assert (laptop.read("Plan.md"), [*laptop.copies.values()]) == (note("ash"), [note("elm")])
    assert (laptop.notetree("solve", "--theirs").code, laptop.read("Plan.md")) == (0, note("elm"))


def test_markers_that_this_device_committed_are_mended_too(clones):
    laptop, phone = clones.start({"Plan.md": note("oak")})
    phone.sync({"Plan.md": note("elm")})
    laptop.commit({"Plan.md": note("ash")})
    laptop.git("pull", "--no-rebase", check=False)
    laptop.commit({})
    laptop.sync()
    assert (laptop.read("Plan.md"), [*laptop.copies.values()]) == (note("ash"), [note("elm")])


def test_markers_of_no_merge_are_not_strewn_over_the_other_sides_note(clones):
    marked = (
        note("oak").replace("We build", "<<<<<<< Updated upstream\nWe build")
        + "=======\n>>>>>>> Stashed\n"
    )
    versions = note("oak"), note("ash", "Paint"), marked.replace("Oil", "Wax")
    laptop = clones.merge(*({"Plan.md": text} for text in versions))
    assert (laptop.read("Plan.md"), *laptop.copies.values()) == versions[1:]


def test_a_copy_does_not_repeat_the_notes_old_markers(clones):
    old = "\n<<<<<<< HEAD\nOne.\n=======\nTwo.\n>>>>>>> other\n"
    laptop = clones.merge(*({"Plan.md": note(wood) + old} for wood in ("oak", "ash", "elm")))
    assert laptop.read("Plan.md") == note("ash") + old
    assert [*laptop.copies.values()] == [note("elm") + "\nOne.\nTwo.\n"]


def test_check_as_a_commit_hook_lets_a_sync_pass_but_another_hook_can_stop_it(clones):
    (laptop,) = clones.start({}, ())
    hook = laptop.root / ".git/hooks/pre-commit"
    hook.write_text(f"#!/bin/sh\nexec '{sys.executable}' -m notetree_cli check --staged\n")
    hook.chmod(0o755)
    laptop.write({"Bad.md": "---\na: [\n---\n"})
    laptop.git("add", "Bad.md")
    laptop.git("commit", "--message", "By hand", check=False)
    assert laptop.status == "A  Bad.md\n"
    laptop.sync()
    hook.write_text("#!/bin/sh\necho found a key >&2; exit 1\n")
    laptop.write({"Key.md": "Secret.\n"})
    assert "found a key" in laptop.refusal()


def test_two_devices_that_mend_one_merge_agree(clones):
    laptop = merged_on_the_phone(clones, *({"Plan.md": note(w)} for w in ("oak", "ash", "elm")))
    desk = clones.clone("desk")
    desk.git("config", "remote.origin.pushurl", "nowhere")
    assert desk.notetree("sync").code == 2
    laptop.sync()
    desk.git("config", "--unset", "remote.origin.pushurl")
    desk.sync()
    assert (desk.read("Plan.md"), [*desk.copies.values()]) == (note("ash"), [note("elm")])


def test_markers_are_mended_after_their_note_was_renamed(clones):
    laptop = merged_on_the_phone(clones, *({"Plan.md": note(w)} for w in ("oak", "ash", "elm")))
    other = clones.clone("desk")
    other.commit({"Plan.md": None, "Shelf.md": other.read("Plan.md")})
    other.git("push")
    laptop.sync()
    assert (laptop.read("Shelf.md"), [*laptop.copies.values()]) == (note("ash"), [note("elm")])
    assert (laptop.notetree("solve", "--theirs").code, laptop.read("Shelf.md")) == (0, note("elm"))


def test_two_ways_out_of_the_same_markers_conflict(clones):
    marked = note("oak") + "\n<<<<<<< HEAD\nMeet on Monday.\n=======\nMeet on Friday.\n>>>>>>> b\n"
    days = [note("oak") + f"\nMeet on {day}.\n" for day in ("Monday", "Friday")]
    laptop = clones.merge(*({"Plan.md": text} for text in (marked, *days)))
    assert [laptop.read("Plan.md"), *laptop.copies.values()] == days


@pytest.mark.parametrize(
    ("flags", "woods"),
    [
        (("--ours", "--theirs"), ["ash"]),
        (("--ours", "--ours"), ["ash", "elm"]),
        (("--both", "--ours"), ["ash today. Buy elm", "elm"]),
    ],
)
def test_two_answers_to_one_dispute_are_a_dispute_unless_they_agree(clones, flags, woods):
    laptop, phone = disputed(clones)
    assert [
        one.notetree("solve", flag).code for one, flag in zip((laptop, phone), flags, strict=True)
    ] == [0, 0]
    phone.sync()
    laptop.sync({"Plan.md": laptop.read("Plan.md").replace("Oil", "Wax")})
    assert [laptop.read("Plan.md"), *laptop.copies.values()] == [note(w, "Wax") for w in woods]


def test_a_new_note_under_the_old_name_is_left_alone(clones):
    laptop, _ = disputed(clones)
    laptop.sync({"Shelf.md": note("ash"), "Plan.md": "# Fresh\n\nQuite another thing.\n"})
    assert laptop.notetree("solve", "--theirs").code == 0
    assert (laptop.read("Shelf.md"), "another" in laptop.read("Plan.md")) == (note("elm"), True)


def test_ours_is_refused_where_both_texts_are_this_devices(clones):
    _, phone = disputed(clones, make="# Today\n\n- [ ] Buy {} for the shelf\n".format)
    phone.sync({"Plan.md": phone.read("Plan.md").replace("[ ]", "[x]")})
    before = phone.files
    assert (phone.notetree("solve", "--ours").code, phone.files) == (1, before)
    assert phone.notetree("solve", "--copies", "--ours").code == 0
    assert (phone.read("Plan.md"), phone.copies) == (before["Plan.md"], {})


def test_with_three_wordings_each_device_can_keep_its_own(clones):
    everyone = clones.start({"Plan.md": note("oak")}, ("phone", "desk"))
    woods = ("ash", "elm", "yew")
    for device, wood in zip(everyone, woods, strict=True):
        device.sync({"Plan.md": note(wood)})
    for device, wood in zip(everyone, woods, strict=True):
        device.sync()
        assert (device.notetree("solve", "--ours").code, device.read("Plan.md")) == (0, note(wood))


@pytest.mark.parametrize(
    ("name", "link"), [("There.md", "There"), ("Why?.md", "Why?"), ("aux.md", "aux")]
)
def test_links_follow_the_name_that_is_chosen(clones, name, link):
    here = {"Plan.md": None, "Here.md": note("oak"), "Home.md": "See [[Here]].\n"}
    laptop = clones.merge({"Plan.md": note("oak")}, here, {"Plan.md": None, name: note("oak")})
    assert laptop.notetree("solve", "--theirs").code == 0
    assert laptop.read("Home.md") == f"See [[{link}]].\n"


@pytest.mark.parametrize("renamer", [0, 1])
def test_markers_are_mended_in_a_note_that_a_side_of_the_merge_renamed(clones, renamer):
    texts = [f"{note(wood)}\n{ROOF}" for wood in ("oak", "ash", "elm")]
    sides = [{"Plan.md": text} for text in texts[1:]]
    sides[renamer] = {"Plan.md": None, "Shelf.md": texts[1 + renamer]}
    laptop = merged_on_the_phone(clones, {"Plan.md": texts[0]}, *sides)
    laptop.sync()
    assert [laptop.read("Shelf.md"), *laptop.copies.values()] == texts[1:]
    assert (laptop.notetree("solve", "--theirs").code, laptop.read("Shelf.md")) == (0, texts[2])
    assert is_settled(laptop)


@pytest.mark.parametrize("phones_word", ["north", "west"])
def test_an_edit_follows_a_section_that_the_phone_moved(clones, phones_word):
    house, south = f"{note('oak')}\n{ROOF}", ROOF.replace("north", "south")
    moved = {"House.md": note("oak"), "Roof.md": ROOF.replace("north", phones_word)}
    here = {"House.md": house.replace(ROOF, south)}
    laptop = merged_on_the_phone(clones, {"House.md": house}, here, moved)
    laptop.sync()
    assert (laptop.read("House.md"), laptop.read("Roof.md")) == (note("oak"), south)
    assert [*laptop.copies.values()] == [moved["Roof.md"]] * (phones_word == "west")
    assert (laptop.notetree("solve", "--ours").code, is_settled(laptop)) == (0, True)


def test_one_answer_given_twice_is_no_dispute(clones):
    laptop, phone = disputed(clones)
    more = note("ash").replace("today.", "today. Ask for a discount.")
    phone.sync(dict.fromkeys(phone.copies) | {"Plan.md": more})
    laptop.sync(dict.fromkeys(laptop.copies))
    assert (laptop.read("Plan.md"), laptop.copies) == (more, {})


@pytest.mark.parametrize(
    ("name", "make"),
    [("a.canvas", lambda wood: canvas(card("a", wood))), ("a.txt", str), ("a.png", "\0{}".format)],
)
def test_two_answers_on_another_kind_of_file_are_a_dispute_too(clones, name, make):
    laptop, phone = disputed(clones, name, make)
    assert [one.notetree("solve", "--ours").code for one in (laptop, phone)] == [0, 0]
    phone.sync()
    laptop.sync()
    assert [laptop.read(name), *laptop.copies.values()] == [make("ash"), make("elm")]


def test_a_note_that_one_device_chose_to_keep_is_not_deleted_by_the_others_choice(clones):
    laptop, phone = clones.start({"Plan.md": note("oak"), "Other.md": ROOF})
    phone.sync({"Plan.md": None})
    laptop.sync({"Plan.md": note("ash")})
    phone.sync()
    assert [one.notetree("solve", "--ours").code for one in (laptop, phone)] == [0, 0]
    phone.sync()
    laptop.sync()
    assert (laptop.read("Plan.md"), laptop.notetree("solve").code) == (note("ash"), 1)


@pytest.mark.parametrize("renamer", [0, 1], ids=["kept the note", "took the copy"])
def test_a_rename_does_not_hide_that_two_answers_differ(clones, renamer):
    devices = laptop, phone = disputed(clones, make=lambda wood: f"{note(wood)}\n{ROOF}")
    assert [one.notetree("solve", "--ours").code for one in devices] == [0, 0]
    devices[renamer].write({"Plan.md": None, "Shelf.md": devices[renamer].read("Plan.md")})
    phone.sync()
    laptop.sync()
    assert [wood in "".join(laptop.files.values()) for wood in ("ash", "elm")] == [True, True]


def test_one_answer_given_twice_is_no_dispute_after_a_rename_either(clones):
    laptop, phone = disputed(clones)
    assert laptop.notetree("solve", "--ours").code == phone.notetree("solve", "--theirs").code == 0
    phone.sync({"Plan.md": None, "Shelf.md": f"{note('ash')}\n{ROOF}"})
    laptop.sync()
    assert ([*laptop.files], is_settled(laptop)) == (["Shelf.md", "Start.md"], True)


def test_ours_deletes_a_note_only_on_the_device_that_deleted_it(clones):
    laptop, phone, desk = clones.start({"Plan.md": note("oak")}, ("phone", "desk"))
    laptop.sync({"Plan.md": note("ash")})
    desk.write({"Plan.md": None})
    desk.sync()
    phone.sync()
    assert [one.notetree("solve", "--ours").code for one in (phone, desk)] == [0, 0]
    assert ["Plan.md" in one.files for one in (phone, desk)] == [True, False]


@pytest.mark.parametrize("mender", [0, 1], ids=["mended there", "mended here"])
def test_ours_is_the_words_of_the_device_that_pushed_the_markers(clones, mender):
    devices = laptop, phone = clones.start({"Plan.md": note("oak")})
    laptop.sync({"Plan.md": note("ash")})
    phone.commit({"Plan.md": note("elm")})
    phone.git("pull", "--no-rebase", check=False)
    phone.commit({})
    phone.git("push")
    for device in (devices[mender], *devices):
        device.sync()
    assert [one.notetree("solve", "--ours").code for one in devices] == [0, 0]
    assert [one.read("Plan.md") for one in devices] == [note("ash"), note("elm")]


@pytest.mark.parametrize("flag", ["--ours", "--theirs"])
def test_a_line_that_was_typed_below_markers_stands_once(clones, flag):
    laptop, phone = clones.start({"House.md": f"Buy oak.\n\n{ROOF}"})
    laptop.sync({"House.md": f"Buy oak.\n\n{ROOF.replace('north', 'south')}"})
    phone.commit({"House.md": "Buy oak.\n"})
    phone.git("pull", "--no-rebase", check=False)
    phone.commit({"House.md": phone.read("House.md") + "Typed once.\n"})
    phone.git("push")
    laptop.sync()
    assert laptop.notetree("solve", flag).code == 0
    text = laptop.read("House.md")
    assert (text.count("Typed once."), "south" in text) == (1, flag == "--ours")

"""What a sync makes of files that two devices changed."""

import json
import re

import pytest

from clones import is_copy
from support import canvas, card, node, set_aside

APP = ".obsidian/app.json"
ROOF = "The slates on the north side are loose.\n"
DOOR = "# Door\n\nThe lock sticks in wet weather.\n"


def three(name, *versions):
    return [{name: version} for version in versions]


def note(wood, first="Sand it", last="Oil it"):
    return f"# Plan\n\n{first} today.\n\nBuy {wood} for the table.\n\n{last} tomorrow.\n"


def board(wood, first="Sand it", last="Oil it"):
    return canvas(card("a", first), card("b", f"Buy {wood}"), card("c", last))


def views(wood, first="Sand it", last="Oil it"):
    fields = {"first": first, "wood": wood, "last": last}
    formulas = "".join(f"  {key}: {value}\n" for key, value in fields.items())
    return f"formulas:\n{formulas}views:\n  - type: table\n    name: All\n"


def mind_map(wood, first="Sand it", last="Oil it"):
    twigs = node(first, uid="a"), node(f"Buy {wood}", uid="b"), node(last, uid="c")
    return json.dumps(node("Plan", *twigs, uid="r"))


@pytest.mark.parametrize(
    ("suffix", "text"),
    [(".md", note), (".canvas", board), (".base", views), (".mindmap.json", mind_map)],
)
def test_both_versions_have_all_that_merged(clones, monkeypatch, suffix, text):
    monkeypatch.setenv("GIT_AUTHOR_DATE", "2031-04-07T09:36:00+02:00")
    sides = text("oak"), text("ash", first="Sand it well"), text("elm", last="Oil it twice")
    laptop = clones.merge(*three(f"Plan{suffix}", *sides))
    copy = f"Plan (conflicted copy phone 2031-04-07 0936){suffix}"
    assert laptop.read(f"Plan{suffix}") == text("ash", "Sand it well", "Oil it twice")
    assert laptop.copies == {copy: text("elm", "Sand it well", "Oil it twice")}
    assert copy in laptop.said
    assert copy in laptop.message


@pytest.mark.parametrize(("name", "form"), [("a.png", "\0PNG {}"), ("a.txt", "Buy {}.\n")])
def test_any_other_file_keeps_both_versions_whole(clones, name, form):
    laptop = clones.merge(*three(name, *map(form.format, ("oak", "ash", "elm"))))
    assert laptop.read(name) == form.format("ash")
    assert [*laptop.copies.values()] == [form.format("elm")]


@pytest.mark.parametrize("name", ["a.txt", ".obsidian/snippets/a.css"])
def test_plain_text_merges_as_in_git(clones, name):
    form = "{}\n\n\n\n{}\n"
    laptop = clones.merge(*three(name, *(form.format(*pair) for pair in ("00", "10", "01"))))
    assert (laptop.read(name), laptop.copies) == (form.format(1, 1), {})


@pytest.mark.parametrize("name", [".obsidian/snippets/a.css", ".trash/Plan.md"])
def test_in_a_dot_folder_the_other_version_stays_in_history(clones, name):
    laptop = clones.merge(*three(name, "Buy oak.\n", "Buy ash.\n", "Buy elm.\n"))
    assert (laptop.read(name), laptop.copies) == ("Buy ash.\n", {})
    assert laptop.git("show", f"HEAD^2:{name}") == "Buy elm.\n"
    assert set_aside(laptop.root, name) == [b"Buy elm.\n"]
    assert name in laptop.message


def test_a_decided_setting_is_named_in_the_commit_and_in_the_journal(clones):
    sides = {"fontSize": 14}, {"fontSize": "sixteen"}, {"fontSize": "eighteen", "vim": True}
    laptop = clones.merge(*three(APP, *map(json.dumps, sides)))
    assert json.loads(laptop.read(APP)) == {"fontSize": "sixteen", "vim": True}
    assert re.search(f"{APP}.*fontSize", laptop.message)
    assert "teen" not in laptop.message
    assert APP in laptop.notetree("undo", "--list").out
    number = re.search(r"undo --list (\d+)", laptop.said)[1]
    assert "fontSize" in laptop.notetree("undo", "--list", number).out


@pytest.mark.parametrize("name", ["Plan.md", "a.png"])
@pytest.mark.parametrize("order", [1, -1], ids=["deleted here", "deleted there"])
def test_an_edited_file_outlives_its_deletion(clones, name, order):
    laptop = clones.merge(*three(name, note("oak"), *(None, note("ash"))[::order]))
    assert (laptop.read(name), laptop.copies) == (note("ash"), {})
    assert name in laptop.message


def test_of_two_new_names_this_devices_stands(clones):
    laptop = clones.merge(
        {"Plan.md": note("oak")},
        {"Plan.md": None, "Mine.md": note("oak")},
        {"Plan.md": None, "Yours.md": note("elm")},
    )
    assert laptop.files == {"Start.md": "Start.\n", "Mine.md": note("elm")}
    assert "Yours.md" in laptop.message


def test_two_files_that_want_one_name_are_both_kept(clones):
    laptop = clones.merge(
        {"Plan.md": note("oak")}, {"Plan.md": None, "New.md": note("oak")}, {"New.md": DOOR}
    )
    assert laptop.originals == {"Start.md": "Start.\n", "New.md": note("oak")}
    assert [*laptop.copies.values()] == [DOOR]


@pytest.mark.parametrize("order", [1, -1], ids=["file here", "file there"])
@pytest.mark.parametrize("name", ["Plan", "Plan.md"])
def test_a_file_gives_way_to_a_folder(clones, order, name):
    laptop = clones.merge({}, *({name: ROOF}, {f"{name}/Door.md": DOOR})[::order])
    assert laptop.originals == {"Start.md": "Start.\n", f"{name}/Door.md": DOOR}
    assert [*laptop.copies.values()] == [ROOF]


@pytest.mark.parametrize("order", [1, -1], ids=["ticked here", "ticked there"])
def test_a_tick_follows_a_task_that_was_rolled_over(clones, order):
    day, task = "# Monday\n\n- [ ] Water the beans\n", "- [ ] Call the roofer about the slates\n"
    ticked = {"2031-04-07.md": day + task.replace("[ ]", "[x]")}
    rolled = {"2031-04-07.md": day, "2031-04-08.md": f"# Tuesday\n\n{task}"}
    laptop = clones.merge({"2031-04-07.md": day + task}, *(ticked, rolled)[::order])
    assert (laptop.read("2031-04-07.md"), laptop.copies) == (day, {})
    assert laptop.read("2031-04-08.md") == f"# Tuesday\n\n{task.replace('[ ]', '[x]')}"


@pytest.mark.parametrize("order", [1, -1], ids=["new here", "new there"])
def test_a_block_that_was_moved_to_two_new_notes_is_in_one_and_in_a_copy(clones, order):
    sides = [{"House.md": DOOR, f"{name}.md": f"# {name}\n\n{ROOF}"} for name in ("One", "Two")]
    laptop = clones.merge({"House.md": f"{DOOR}\n{ROOF}"}, *sides[::order])
    holders = [path for path, text in laptop.files.items() if ROOF in text]
    assert [path for path in holders if not is_copy(path)] == [("One.md", "Two.md")[::order][0]]
    assert len(holders) == 2


@pytest.mark.parametrize("order", [1, -1], ids=["renamed here", "renamed there"])
def test_a_new_link_follows_a_rename(clones, order):
    sides = {"Door.md": None, "Gate.md": DOOR}, {"Home.md": "See [[Door]].\n"}
    laptop = clones.merge({"Door.md": DOOR}, *sides[::order])
    assert laptop.read("Home.md") == "See [[Gate]].\n"


def test_a_link_that_a_namesake_captures_is_told_of_and_is_no_dispute(clones):
    log = "# Log\n\n## Notes\n\nThe vet looked at the lame goat.\n"
    laptop, phone = clones.start({"Log.md": log})
    phone.sync({"New.md": "[[Log#Notes]]\n"})
    said = laptop.sync({"Log.md": log.replace("## ", "## Hens\n\n### Notes\n\nFour eggs.\n\n## ")})
    assert "New.md: after the merge, a link on line 1 does not lead where it did" in said
    assert laptop.notetree("solve", "--ours") == (0, "Nothing is in conflict.\n", "")
    assert laptop.read("New.md") == "[[Log#Notes]]\n"


@pytest.mark.parametrize(("wood", "copies"), [("ash", 0), ("elm", 1)])
def test_sides_that_agree_once_their_links_are_repaired_are_no_dispute(clones, wood, copies):
    roof = "# Roof\n\n## Slates\n\nWelsh slate, about four hundred of them.\n"
    plan = "See [[{}]].\n\n## Wood\n\nBuy {}.\n".format
    laptop = clones.merge(
        {"Roof.md": roof, "Plan.md": plan("Roof#Slates", "oak")},
        {"Roof.md": roof.replace("Slates", "Tiles"), "Plan.md": plan("Roof#Tiles", "ash")},
        {"Roof.md": None, "Top.md": roof, "Plan.md": plan("Top#Slates", wood)},
    )
    assert laptop.read("Plan.md") == plan("Top#Tiles", "ash")
    assert sum(map(is_copy, laptop.files)) == copies
    assert laptop.notetree("solve").code == copies
    assert laptop.notetree("solve", "--theirs").code == 0
    assert laptop.read("Plan.md") == plan("Top#Tiles", wood)


def test_a_link_is_repaired_in_the_copy_too(clones):
    laptop = clones.merge(
        {"Door.md": DOOR, "Plan.md": note("oak")},
        {"Door.md": None, "Gate.md": DOOR, "Plan.md": note("ash")},
        {"Plan.md": note("elm") + "\nSee [[Door]].\n"},
    )
    assert laptop.read("Plan.md") == note("ash") + "\nSee [[Gate]].\n"
    assert [*laptop.copies.values()] == [note("elm") + "\nSee [[Gate]].\n"]


def test_a_second_dispute_in_the_same_minute_gets_a_copy_of_its_own(clones, monkeypatch):
    monkeypatch.setenv("GIT_AUTHOR_DATE", "2031-04-07T09:36:00+02:00")
    laptop, phone = clones.start({"Plan.md": note("oak")})
    for ours, theirs in (("ash", "elm"), ("fir", "yew")):
        phone.sync({"Plan.md": note(theirs)})
        laptop.sync({"Plan.md": note(ours)})
        phone.sync()
    assert sorted(laptop.copies.values()) == [note("elm"), note("yew")]


@pytest.mark.parametrize(
    "name",
    [
        "-rf.md",
        ":(glob)*.md",
        'a "b" \\c.md',
        "two\nlines.md",
        " tab\t.md",
        "茶/Cafe\u0301 😀.md",
        "x" * 252 + ".md",
        "caf\udce9.md",
    ],
    ids=["dash", "magic", "quotes", "newline", "spaces", "unicode", "long", "latin-1"],
)
def test_odd_names(clones, name):
    laptop = clones.merge(*three(name, note("oak"), note("ash"), note("elm", last="Wax it")))
    assert laptop.read(name) == note("ash", last="Wax it")
    assert [*laptop.copies.values()] == [note("elm", last="Wax it")]


def test_symlinks_are_synced_and_never_followed(clones, tmp_path):
    (outside := tmp_path / "outside.md").write_text(ROOF)
    laptop, phone = clones.start({"Door.md": DOOR})
    (phone.root / "Link.md").symlink_to(outside)
    (phone.root / "Other.md").symlink_to("Door.md")
    (laptop.root / "Link.md").symlink_to("Start.md")
    for device in (phone, laptop, phone):
        device.sync()
    for device in (laptop, phone):
        links = [str(path.readlink()) for path in device.root.iterdir() if path.is_symlink()]
        assert sorted(links) == [str(outside), "Door.md", "Start.md"]
        assert (str((device.root / "Link.md").readlink()), device.status) == ("Start.md", "")
    assert outside.read_text() == ROOF


@pytest.mark.parametrize("order", [1, -1], ids=["link here", "link there"])
def test_a_note_that_became_a_symlink_and_was_edited_keeps_both(clones, order):
    devices = laptop, phone = clones.start({"Plan.md": note("oak")})
    linker, editor = devices[::order]
    linker.write({"Plan.md": None})
    (linker.root / "Plan.md").symlink_to("Start.md")
    editor.write({"Plan.md": note("ash")})
    for device in (phone, laptop, phone):
        device.sync()
    assert sorted(laptop.files.values()) == [note("ash"), "Start.\n", "Start.\n"]
    assert (laptop.files, laptop.status, phone.status) == (phone.files, "", "")


@pytest.mark.parametrize("order", [1, -1], ids=["mode here", "mode there"])
@pytest.mark.parametrize("name", ["run.sh", "Plan.md"])
def test_the_executable_bit_merges_with_an_edit(clones, order, name):
    devices = laptop, phone = clones.start({name: note("oak")})
    (devices[::order][0].root / name).chmod(0o755)
    devices[::order][1].write({name: note("ash")})
    for device in (phone, laptop, phone):
        device.sync()
    for device in devices:
        assert (device.read(name), device.status) == (note("ash"), "")
        assert (device.root / name).stat().st_mode & 0o100


def test_a_device_with_autocrlf_keeps_its_line_ends_to_itself(clones):
    def crlf(text):
        return text.replace("\n", "\r\n")

    laptop, phone = clones.start({"Plan.md": note("oak")})
    laptop.git("config", "core.autocrlf", "true")
    phone.sync({"Plan.md": note("elm", last="Wax it"), "Door.md": DOOR})
    laptop.sync({"Plan.md": crlf(note("ash"))})
    phone.sync()
    assert phone.read("Plan.md") == note("ash", last="Wax it")
    assert [*phone.copies.values()] == [note("elm", last="Wax it")]
    want = {path: crlf(text) for path, text in phone.files.items()} | {"Start.md": "Start.\n"}
    assert (laptop.files, laptop.status) == (want, "")


@pytest.mark.parametrize("order", [1, -1], ids=["deleted here", "deleted there"])
def test_a_block_that_was_moved_into_a_deleted_note_is_in_one_note(clones, order):
    shed = "# Shed\n\nIt needs a coat of paint before winter.\n"
    sides = {"Shed.md": None}, {"House.md": DOOR, "Shed.md": f"{shed}\n{ROOF}"}
    laptop = clones.merge({"House.md": f"{DOOR}\n{ROOF}", "Shed.md": shed}, *sides[::order])
    assert [path for path, text in laptop.originals.items() if ROOF in text] == ["Shed.md"]
    assert laptop.notetree("solve", "--ours").code == 0
    home = "House.md" if order == 1 else "Shed.md"
    assert [path for path, text in laptop.files.items() if ROOF in text] == [home]


def test_a_dispute_over_a_deleted_note_holds_back_no_edit_of_another(clones):
    shed, gate = "It needs a coat of paint before winter.\n", "The gate hangs by one hinge.\n"
    laptop = clones.merge(
        {"House.md": DOOR, "Shed.md": f"{shed}\n{ROOF}\n{gate}"},
        {"Shed.md": f"{shed.replace('winter', 'May')}\n{ROOF}\n{gate}"},
        {"Shed.md": None, "House.md": f"{DOOR.replace('wet', 'cold')}\n{ROOF}"},
    )
    assert "cold" in laptop.read("House.md")

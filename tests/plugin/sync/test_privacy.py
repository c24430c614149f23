"""A sync publishes nothing that a filter, a closed pattern or an ignore rule protects."""

import re
import shlex
import subprocess

import pytest

from clones import git

NOTE = "Private/Diary.md"
SETTINGS = "config/local.yaml"
WORDS = re.compile("Zanzibar|treasure|oak|ash|elm")


def diary(wood):
    return f"# Zanzibar\n\nThe treasure is under the {wood}.\n"


def objects(folder):
    """Return the content of every object of a repository, reachable or not."""
    return git(folder, "cat-file", "--batch-all-objects", "--batch")


def messages(device):
    return device.git("log", "--all", "--format=%B")


@pytest.mark.parametrize(("pattern", "copies"), [("Private/**", [diary("elm")]), (NOTE, [])])
def test_a_filtered_note_is_in_no_object_as_plain_text(clones, pattern, copies):
    clones.add_filter()
    base = {".gitattributes": f"{pattern} filter=crypt\n", NOTE: diary("oak")}
    laptop = clones.merge(base, {NOTE: diary("ash")}, {NOTE: diary("elm")})
    assert (laptop.read(NOTE), [*laptop.copies.values()]) == (diary("ash"), copies)
    assert laptop.git("cat-file", "--filters", f"HEAD^2:{NOTE}") == diary("elm")
    assert not WORDS.findall(objects(laptop.root) + objects(clones.remote) + laptop.said)


@pytest.mark.parametrize("pattern", ["Private/**", NOTE])
@pytest.mark.parametrize("order", [1, -1], ids=["rule here", "rule there"])
def test_an_edit_of_a_note_that_the_other_device_has_since_filtered_is_not_pushed(
    clones, pattern, order
):
    clones.add_filter()
    devices = laptop, phone = clones.start({NOTE: "Nothing yet.\n"})
    ruler, other = devices[::order]
    ruler.write({".gitattributes": f"{pattern} filter=crypt\n", NOTE: diary("ash")})
    other.write({NOTE: "Nothing new.\n" if other is phone else diary("elm")})
    phone.sync()
    assert "filter" in laptop.refusal()
    assert not WORDS.findall(objects(clones.remote))


def test_a_note_that_arrives_with_its_filter_is_readable(clones):
    clones.add_filter()
    there = {".gitattributes": "Private/** filter=crypt\n", NOTE: diary("elm")}
    laptop = clones.merge({}, {"Mine.md": "Mine.\n"}, there)
    assert laptop.read(NOTE) == diary("elm")
    assert not WORDS.findall(objects(laptop.root))


@pytest.mark.parametrize("order", [1, -1], ids=["moved here", "moved there"])
@pytest.mark.parametrize("what", ["note", "block"])
def test_no_edit_follows_text_out_of_a_filtered_folder(clones, order, what):
    clones.add_filter()
    kept, block = "The weather was fine all week.\n", "We walked along the coast to the {}.\n"
    base = {".gitattributes": "Private/** filter=crypt\n", NOTE: f"{kept}\n{block.format('inn')}"}
    moved = {
        "note": {NOTE: None, "Open.md": base[NOTE]},
        "block": {NOTE: kept, "Open.md": block.format("inn")},
    }
    edited = {NOTE: f"{kept}\n{block.format('treasure')}"}
    laptop = clones.merge(base, *(moved[what], edited)[::order])
    assert any("treasure" in text for text in laptop.files.values())
    assert not WORDS.findall(objects(laptop.root))


@pytest.mark.parametrize(("pattern", "copies"), [("Private", [diary("elm")]), (NOTE, [])])
@pytest.mark.parametrize("side", [0, 1, 2], ids=["old rule", "rule here", "rule there"])
def test_a_closed_note_gets_a_copy_only_if_that_is_closed_too(clones, pattern, copies, side):
    sides = [{NOTE: diary(wood)} for wood in ("oak", "ash", "elm")]
    sides[side][SETTINGS] = f"ignore: [{pattern}]\n"
    laptop = clones.merge(*sides)
    assert (laptop.read(NOTE), [*laptop.copies.values()]) == (diary("ash"), copies)
    assert laptop.git("show", f"HEAD^2:{NOTE}") == diary("elm")
    assert NOTE in laptop.message
    assert not WORDS.findall(messages(laptop))


@pytest.mark.parametrize("side", [0, 1, 2], ids=["old rule", "rule here", "rule there"])
def test_no_copy_is_made_under_a_name_that_git_ignores(clones, side):
    sides = [{NOTE: diary(wood)} for wood in ("oak", "ash", "elm")]
    sides[side][".gitignore"] = "*conflicted copy*\n"
    laptop = clones.merge(*sides)
    assert (laptop.read(NOTE), laptop.copies) == (diary("ash"), {})
    assert "history" in laptop.message


@pytest.mark.parametrize("slip", ["ingore: [{0}]", "ignore: Other, {0}", "ignore: [~/vault/{0}]"])
def test_refused_settings_stop_no_sync_and_still_guard_what_they_may_mean(clones, slip):
    sides = [{NOTE: diary(wood), "Open.md": f"Go {wood}wards.\n"} for wood in ("oak", "ash", "elm")]
    sides[0][SETTINGS] = slip.format(NOTE) + "\nunknown: 1\n"
    laptop = clones.merge(*sides)
    assert (laptop.read(NOTE), [*laptop.copies.values()]) == (diary("ash"), ["Go elmwards.\n"])
    assert "Zanzibar" not in messages(laptop)


def test_two_closing_rules_that_conflict_are_left_to_a_person(clones):
    laptop, phone = clones.start({SETTINGS: "ignore: [a]\n"})
    phone.sync({SETTINGS: "ignore: [b]\n"})
    laptop.write({SETTINGS: "ignore: [c]\n"})
    assert SETTINGS in laptop.refusal()
    assert clones.head == phone.head


@pytest.mark.parametrize("is_staged", [False, True])
def test_the_first_commit_leaves_out_what_stays_on_a_device(clones, here, is_staged):
    laptop = clones.clone("laptop", here)
    own = [".obsidian/workspace.json", ".obsidian/plugins/ai/data.json", ".env"]
    shared = {".gitignore": "*.tmp\n", ".obsidian/app.json": "{}", "Plan.md": "Plan.\n"}
    laptop.write(dict.fromkeys([*own, "a.tmp"], "treasure") | shared)
    if is_staged:
        laptop.git("add", "--all")
    assert ".gitignore" in laptop.sync()
    assert git(clones.remote, "ls-tree", "-r", "--name-only", "main").split() == [*shared]
    assert laptop.read(".gitignore").endswith("\n*.tmp\n")
    assert {*map(laptop.read, own)} == {"treasure"}


def test_a_vault_with_a_history_gets_no_gitignore(clones):
    laptop, _ = clones.start({})
    laptop.sync({"Plan.md": "Plan.\n"})
    assert [*laptop.files] == ["Plan.md", "Start.md"]


@pytest.mark.parametrize(
    "path", [".env", ".obsidian/plugins/my ai/data.json", ".obsidian/workspace.json"]
)
@pytest.mark.parametrize("rules", [{}, {".gitignore": "*\n!*/\n!*.md\n!*.json\n!.*\n"}])
def test_a_new_file_that_may_hold_keys_waits_for_the_owners_word(clones, rules, path):
    (laptop,) = clones.start(rules, ())
    before = clones.head
    laptop.write({path: "treasure"})
    assert f"{path} may hold keys" in laptop.refusal()
    assert (laptop.head, clones.head) == (before, before)
    laptop.git("add", path)
    laptop.sync()
    assert git(clones.remote, "show", f"main:{path}") == "treasure"


def test_a_shared_file_that_is_named_like_a_key_can_move(clones):
    laptop, phone = clones.start({"Talks/deck.key": "Slides."})
    laptop.sync({"Talks/deck.key": None, "Lectures/deck.key": "Slides."})
    phone.sync()
    assert phone.read("Lectures/deck.key") == "Slides."


def test_the_advice_on_keys_works_in_a_vault_that_is_a_folder_of_its_repository(clones):
    (laptop,) = clones.start({"v/.obsidian/app.json": "{}", "v/a.md": "A.\n"}, ())
    laptop.write({"v/id_rsa": "treasure", "v/my prod.env": "treasure"})
    message = laptop.notetree("sync", folder="v").err
    assert "v/id_rsa, v/my prod.env may hold keys" in message
    subprocess.run(shlex.split(message.partition("run: ")[2]), check=True)
    laptop.sync({".gitignore": "v/my prod.env\n"}, folder="v")
    assert git(clones.remote, "ls-tree", "--name-only", "main:v").split()[2:] == ["id_rsa"]


def test_an_ignored_key_stops_no_sync_and_nor_does_a_note_named_like_one(clones):
    (laptop,) = clones.start({}, ())
    laptop.sync({".env": "treasure", ".gitignore": ".env\n", "api.key/Use.md": "Use.\n"})
    assert laptop.git("ls-files").split() == [".gitignore", "Start.md", "api.key/Use.md"]


@pytest.mark.parametrize("name", ["keys.json", "Keys.md"])
@pytest.mark.parametrize("text", ["Old.\n", "Mine.\n"], ids=["as it was", "edited"])
def test_a_file_that_another_device_stopped_sharing_stays_on_the_disk(clones, name, text):
    laptop, phone = clones.start({name: "Old.\n"})
    phone.git("rm", "--cached", name)
    phone.sync({".gitignore": f"{name}\n"})
    laptop.sync({name: text})
    assert (laptop.read(name), laptop.git("ls-files", name), laptop.status) == (text, "", "")

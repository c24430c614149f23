"""A pull between two devices, through real git: Obsidian's files, and what lies between notes."""

import json
import shlex
import sys

import pytest

from support import canvas, card, graph, node

WORKSPACE, APP = ".obsidian/workspace.json", ".obsidian/app.json"
VIEWS = "views:\n  - type: table\n    name: All\n    limit: 10\n"
ROOF = "## Roof\n\nThe slates on the north side are loose.\n\nCall the roofer in May.\n"
REST = "# House\n\n## Door\n\nThe lock sticks in wet weather.\n"
HOUSE = f"{REST}\n{ROOF}"


def three(name, *versions):
    return [{name: version} for version in versions]


@pytest.mark.parametrize(
    "name", [WORKSPACE, "Vault/.obsidian-mobile/workspace", "Photos/.DS_Store"]
)
def test_a_file_of_one_device_stays_this_devices_and_the_other_is_saved(devices, name, notetree):
    done = devices.pull(*three(name, b"\0base", b"\0here", b"\0there"))
    assert (done.code, devices.repo.read(name)) == (0, "\0here")
    assert f"{name}: merged; kept this device's version" in done.err
    command = done.err.partition("is set aside: notetree ")[2].partition("\n")[0]
    assert notetree(*command.split()).out == "\0there"


@pytest.mark.parametrize("install", [True, False], ids=["driver", "solve"])
def test_settings_canvases_and_bases_go_through(devices, notetree, install):
    def files(size, flag, x, text, views):
        app = json.dumps({"fontSize": size, **flag})
        return {APP: app, "a.canvas": canvas(card("a", text, x=x)), "a.base": views, WORKSPACE: app}

    extra = "  - type: cards\n    name: Covers\n"
    done = devices.pull(
        files(14, {}, 0, "Oak", VIEWS),
        files(16, {}, 1, "Oak", VIEWS.replace("10", "20")),
        files(18, {"vim": True}, 2, "Ash", VIEWS + extra),
        install,
    )
    said = done.err if install else notetree("solve").out
    want = files(16, {"vim": True}, 1, "Ash", VIEWS.replace("10", "20") + extra)
    want[WORKSPACE] = '{"fontSize": 16}'
    assert ({name: devices.repo.read(name) for name in want}, devices.unmerged) == (want, [])
    assert 'kept this device\'s fontSize "16" over "18"' in said
    assert 'kept this device\'s position {"x": 1, "y": 0} over {"x": 2, "y": 0} in a' in said
    assert devices.saved(APP) == [b'{"fontSize": 18, "vim": true}']


@pytest.mark.parametrize(
    ("name", "versions"),
    [
        (APP, [json.dumps({"text": f"Dear {name},\nHello."}) for name in ("all", "Ann", "Bob")]),
        (APP, ['{"a": 1}', '{"a": 2}', '{"a": 3, "a": 4}']),
        ("a.base", [VIEWS.replace("10", limit) for limit in ("10", "20", "30")]),
        ("a.canvas", [canvas(card("a")), canvas(card("b")), canvas(card("a"), card("a"))]),
    ],
)
def test_a_file_that_obsidian_must_parse_gets_no_markers(devices, notetree, name, versions):
    assert devices.pull(*three(name, *versions)).code == 1
    assert (devices.repo.read(name), devices.unmerged) == (versions[1], [name])
    assert (notetree("solve").code, devices.repo.read(name)) == (1, versions[1])
    assert (notetree("solve", "--theirs").code, devices.repo.read(name)) == (0, versions[2])


@pytest.mark.parametrize("deleter", ["here", "there"])
def test_a_devices_file_that_one_side_stopped_tracking_stays_on_disk(devices, notetree, deleter):
    sides = {"here": "{1}", "there": "{1}", deleter: None}
    devices.pull(*three(WORKSPACE, "{0}", *sides.values()))
    assert notetree("solve").code == 0
    assert (devices.repo.read(WORKSPACE), devices.repo.git("ls-files").out) == ("{1}", "Start.md\n")


def test_the_settings_give_files_other_rules(devices):
    rules = 'files:\n  "*.mdb": ours\n  Logs/: theirs\n  Legal: conflict\n  workspace.json: merge\n'
    names = ("a/b.mdb", "Logs/x/sync.log", "Legal/Will.md", WORKSPACE)
    base, here, there = (
        dict.fromkeys(names, f'{{"a": {a},\n\n\n"b": {b}}}\n') for a, b in ("00", "10", "01")
    )
    devices.pull(base | {".notetree.yaml": rules}, here, there)
    assert devices.unmerged == ["Legal/Will.md"]
    assert [json.loads(devices.repo.read(name)) for name in names if "Will" not in name] == [
        {"a": 1, "b": 0},
        {"a": 0, "b": 1},
        {"a": 1, "b": 1},
    ]


@pytest.mark.parametrize("command", [["--rebase"], ["--no-rebase", "--no-edit"]])
@pytest.mark.parametrize("is_committed", [True, False])
def test_a_pull_keeps_this_devices_file_with_an_autostash_too(
    repo, notetree, command, is_committed
):
    start = repo.commit({WORKSPACE: "base"})
    repo.commit({WORKSPACE: "there"})
    repo.branch_off("laptop", start)
    notetree("git", "install")
    repo.commit({"Note.md": "Mine.\n", WORKSPACE: "here" if is_committed else "base"})
    repo.write({WORKSPACE: "here"})
    repo.git("pull", "--autostash", *command, ".", "main")
    assert (repo.read(WORKSPACE), repo.git("stash", "list").out) == ("here", "")


def test_install_claims_only_what_is_ours(repo, notetree):
    ours = {
        "g.json": graph(("a", "leaf", None)),
        "my [map].json": json.dumps(node("R")),
        "a.base": VIEWS,
    }
    others = {
        "package.json": '{"name": "a"}',
        "Dockerfile.base": "FROM a\n",
        "workspace.json": "{}",
    }
    repo.commit(ours | others | {".notetree.yaml": "files: {graphs/*.json: merge}"})
    notetree("git", "install")
    later = [
        "graphs/new.json",
        "b.CANVAS",
        "b.mindmap.json",
        "v/.obsidian/plugins/p/data.json",
        APP,
    ]
    answers = repo.git("check-attr", "merge", "--", *ours, *later, *others).out.splitlines()
    assert [line.endswith("notetree") for line in answers] == [True] * 8 + [False] * 3


def test_git_can_take_a_side_of_other_json(merging):
    merging.pull(*three("package.json", *(f'{{"v": {n}}}' for n in "123")))
    merging.repo.git("merge", "--abort")
    merging.repo.git("merge", "--no-edit", "-X", "theirs", "phone")
    assert merging.repo.read("package.json") == '{"v": 3}'


def test_an_installation_that_claims_all_json_merges_settings_too(merging, notetree):
    notetree("git", "install")
    merging.repo.write({".git/info/attributes": "*.[jJ][sS][oO][nN] merge=notetree\n"})
    sides = [
        dict.fromkeys((APP, "package.json"), f'{{"a": {a},\n\n\n"b": {b}}}')
        for a, b in ("00", "10", "01")
    ]
    done = merging.pull(*sides, install=False)
    assert (done.code, done.err.count("notetree: ")) == (0, 1)


def test_diff_log_and_check_read_canvases_and_bases(any_repo, notetree):
    any_repo.commit({"a.canvas": canvas(card("c1", "Buy oak")), "a.base": VIEWS})
    shown = {"id": "c2", "type": "file", "file": "Gone.md"}
    board = canvas(card("c1", "Buy secret ash"), shown, edges=[("c1", "c9", {"label": "secret"})])
    any_repo.commit({"a.canvas": board, "a.base": VIEWS.replace("All", "secret")})
    out = notetree("diff", "HEAD~1").out
    assert "Buy [-oak-]{+secret ash+}" in out
    assert "1 canvas modified, 1 base modified" in out
    assert "secret" not in notetree("diff", "HEAD~1", "--json").out
    assert len(notetree("log", "a.canvas#c1", "--json").json["entries"]) == 2
    assert "views" in notetree("log", "a.base").out
    any_repo.write({"b.base": VIEWS + "  - [\n", "Dockerfile.base": "FROM a: b: c\n"})
    findings = notetree("check", "--json").json["findings"]
    assert [(one["path"], one["code"]) for one in findings] == [
        ("a.canvas", "dangling-link"),
        ("a.canvas", "broken-link"),
        ("b.base", "unreadable-note"),
    ]


@pytest.mark.parametrize("install", [True, False])
@pytest.mark.parametrize("mover", ["here", "there"])
def test_an_edit_follows_a_section_to_another_note(devices, notetree, mover, install):
    split, edit = {"House.md": REST, "Roof.md": ROOF}, {"House.md": HOUSE.replace("May", "June")}
    sides = (split, edit) if mover == "here" else (edit, split)
    assert devices.pull({"House.md": HOUSE}, *sides, install).code == 1
    assert (notetree("solve").code, devices.unmerged) == (0, [])
    assert devices.repo.read("House.md") == REST
    assert devices.repo.git("show", ":Roof.md").out == ROOF.replace("May", "June")
    assert notetree("solve").out.startswith("Nothing is in conflict.\n")


def test_a_stash_follows_a_section_into_a_note_that_git_does_not_know_yet(repo, notetree):
    repo.commit({"House.md": HOUSE})
    repo.write({"House.md": REST, "Roof.md": ROOF})
    repo.git("stash")
    repo.write({"House.md": HOUSE.replace("May", "June")})
    repo.git("commit", "--all", "--message", "Edit")
    repo.git("stash", "pop", check=False)
    assert notetree("solve").code == 0
    assert (repo.read("House.md"), repo.read("Roof.md")) == (REST, ROOF.replace("May", "June"))


RENAME = (
    {"House.md": HOUSE},
    {"Today.md": "See [[House#Roof]].\n"},
    {"House.md": None, "Home.md": HOUSE},
)


def test_a_link_is_repaired_after_a_merge_that_git_thought_clean(pulling, notetree):
    done = pulling.pull(*RENAME)
    assert done.code == 0
    assert "Today.md: merged (repaired links)\nTo undo this: notetree undo 1\n" in done.err
    assert pulling.repo.read("Today.md") == "See [[Home#Roof]].\n"
    assert notetree("solve") == (0, "Nothing is in conflict.\n", "")


def test_a_clean_stash_pop_is_not_looked_at(merging, notetree):
    merging.how = "stash pop"
    assert merging.pull(*RENAME).code == 0
    assert notetree("solve") == (0, "Nothing is in conflict.\n", "")


@pytest.mark.parametrize("is_committed", [True, False])
def test_what_was_edited_since_is_left_alone_and_reported(merging, notetree, is_committed):
    merging.pull(*RENAME)
    edit = merging.repo.commit if is_committed else merging.repo.write
    edit({"Today.md": "See [[House#Roof]].\n\nMore.\n"})
    code, out, _ = notetree("solve")
    assert (code, merging.repo.read("Today.md")) == (1, "See [[House#Roof]].\n\nMore.\n")
    assert "edited or settled since the merge" in out
    assert [notetree("solve", *more).code for more in (["--both"], ["--ours"], [])] == [1, 0, 0]
    assert merging.repo.read("Today.md") == "See [[House#Roof]].\n\nMore.\n"
    assert [notetree(command).code for command in ("undo", "solve")] == [0, 1]


@pytest.mark.parametrize(("hook", "how"), [("post-merge", "merge"), ("post-rewrite", "rebase")])
def test_a_hand_made_hook_mends_as_the_pull_ends(merging, hook, how):
    script = merging.repo.root / ".git/hooks" / hook
    script.parent.mkdir(exist_ok=True)
    script.write_text(f"#!/bin/sh\n{shlex.quote(sys.executable)} -m notetree_cli solve\n")
    script.chmod(0o755)
    merging.how = how
    merging.pull(*RENAME, install=False)
    assert merging.repo.git("status", "--short").out == " M Today.md\n"
    assert merging.repo.read("Today.md") == "See [[Home#Roof]].\n"


def moved_apart(more=("", "", "")):
    base = {"House.md": HOUSE, "A.md": "# A\n", "B.md": "# B\n"}
    sides = base, *({"House.md": REST, to: f"{base[to]}\n{ROOF}"} for to in ("A.md", "B.md"))
    return [side | {"Other.md": text} for side, text in zip(sides, more, strict=True)]


@pytest.mark.parametrize(("flag", "homes"), [("--ours", "A"), ("--theirs", "B"), ("--both", "AB")])
def test_a_section_that_git_doubled_is_reported_and_settled(pulling, notetree, flag, homes):
    assert pulling.pull(*moved_apart()).code == 0
    code, out, _ = notetree("solve")
    assert (code, "<<<" in pulling.repo.read("A.md")) == (1, False)
    assert f"    notetree solve {flag} A.md\n" in out
    assert notetree("solve", flag, "A.md").code == 0
    assert "".join(name for name in "AB" if "slates" in pulling.repo.read(f"{name}.md")) == homes
    assert notetree("solve") == (0, "Nothing is in conflict.\n", "")


def test_in_a_stopped_merge_it_is_a_conflict_that_git_knows_of(devices, notetree):
    devices.pull(*moved_apart(("Buy oak.\n", "Buy ash.\n", "Buy elm.\n")))
    assert [notetree("solve").code for _ in range(2)] == [1, 1]
    assert devices.unmerged == ["A.md", "B.md", "Other.md"]
    assert "<<<<<<<" in devices.repo.read("A.md")
    assert notetree("solve", "--theirs", "B.md").code == 0
    assert ["slates" in devices.repo.read(name) for name in ("A.md", "B.md")] == [False, True]
    assert (notetree("solve").code, devices.unmerged) == (1, ["Other.md"])


def test_a_conflict_that_was_resolved_by_hand_is_not_opened_again(merging, notetree):
    merging.pull(
        {"House.md": HOUSE},
        {"House.md": None, "Roof.md": ROOF + "\nMore.\n" * 40},
        {"House.md": HOUSE.replace("May", "June")},
    )
    merging.repo.git("add", "House.md")
    notetree("solve")
    assert (merging.repo.read("House.md"), merging.unmerged) == (HOUSE.replace("May", "June"), [])
    merging.repo.commit({})
    notetree("solve")
    assert not merging.repo.git("status", "--short").out


def test_a_merge_that_the_other_device_made_is_mended_after_later_pulls(merging, notetree):
    repo = merging.repo
    merging.pull(*RENAME, install=False)
    repo.branch_off("laptop", "phone")
    repo.commit({"Other.md": "Written meanwhile.\n"})
    repo.git("merge", "--no-edit", "main")
    assert notetree("solve").code == 0
    assert repo.read("Today.md") == "See [[Home#Roof]].\n"


def test_a_mend_that_a_reset_took_back_is_made_again(merging, notetree):
    merging.pull(*RENAME, install=False)
    for undo in (["checkout", "."], ["reset", "--hard", "HEAD^"], ["status"]):
        assert "repaired links" in notetree("solve").out
        if undo[0] == "reset":
            merging.repo.commit({})
        assert notetree("solve").out == "Nothing is in conflict.\n"
        merging.repo.git(*undo)


def test_a_doubled_section_is_still_reported_after_another_rebase(merging, notetree):
    merging.how, repo = "rebase", merging.repo
    merging.pull(*moved_apart())
    repo.git("switch", "phone")
    repo.commit({"Later.md": "More.\n"})
    repo.git("rebase", "phone", "main")
    assert [notetree("solve", *flags).code for flags in ([], ["--ours"], [])] == [1, 0, 0]
    assert repo.read("B.md") == "# B\n"


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_solve_looks_at_an_autostash(repo, notetree, how):
    base, here, there = RENAME
    start = repo.commit(base | {"Today.md": "Nothing yet.\n"})
    repo.commit(there)
    repo.branch_off("laptop", start)
    notetree("git", "install")
    repo.write(here)
    repo.git(how, "--autostash", "main")
    assert notetree("solve").code == 0
    assert repo.read("Today.md") == "See [[Home#Roof]].\n"


def test_an_autostash_can_double_a_section_in_a_note_that_git_does_not_know_yet(repo, notetree):
    start = repo.commit({"House.md": HOUSE})
    repo.commit({"House.md": REST, "A.md": ROOF})
    repo.branch_off("laptop", start)
    notetree("git", "install")
    repo.write({"House.md": REST, "B.md": ROOF})
    repo.git("merge", "--autostash", "main")
    assert [notetree("solve", *flags).code for flags in ([], ["--ours"], [])] == [1, 0, 0]
    assert [(repo.root / name).exists() for name in ("A.md", "B.md")] == [False, True]


def test_a_stash_that_was_not_applied_changes_nothing(repo, notetree):
    base, here, there = RENAME
    repo.commit(base | {"Today.md": "Nothing yet.\n"})
    repo.write(here)
    repo.git("stash")
    repo.commit(there)
    repo.git("reset", "HEAD")
    repo.write({"Draft.md": "Unrelated.\n"})
    assert (notetree("solve").code, repo.read("Today.md")) == (0, "Nothing yet.\n")


@pytest.mark.parametrize("flag", ["--ours", "--theirs", "--both"])
def test_a_deleted_note_that_a_merge_brought_back_is_a_dispute(merging, notetree, flag):
    merging.pull(
        {"Gone.md": HOUSE, "a.md": "Oak"}, {"a.md": "Ash"}, {"Gone.md": None, "a.md": "Elm"}
    )
    merging.repo.commit({"Gone.md": HOUSE, "a.md": "Both"})
    assert "the merge brought it back" in notetree("solve").out
    assert [notetree("solve", *flags).code for flags in ([flag], [])] == [0, 0]
    assert (merging.repo.root / "Gone.md").exists() == (flag != "--theirs")


SPLIT = (
    {"House.md": HOUSE},
    {"House.md": HOUSE.replace("May", "June")},
    {"House.md": REST, "Roof.md": ROOF},
)


def test_an_edit_that_a_person_dropped_is_not_brought_back(merging, notetree):
    merging.how = "rebase"
    merging.pull(*SPLIT)
    merging.repo.git("rebase", "--skip")
    notetree("solve")
    assert merging.repo.read("Roof.md") == ROOF


def test_a_move_that_cannot_be_followed_is_named(merging, notetree):
    merging.pull(*SPLIT)
    merging.repo.write({"Roof.md": ROOF + "\nTyped since.\n"})
    assert "but House.md or Roof.md was edited" in notetree("solve").out
    assert merging.repo.read("Roof.md") == ROOF + "\nTyped since.\n"


def test_an_edit_never_follows_out_of_an_encrypted_note(merging, notetree):
    for key in ("clean", "smudge"):
        merging.repo.git("config", f"filter.hide.{key}", "tr a-zA-Z n-za-mN-ZA-M")
    merging.repo.write({".gitattributes": "House.md filter=hide\n"})
    merging.pull(*SPLIT)
    assert (notetree("solve").code, merging.repo.read("Roof.md")) == (1, ROOF)


@pytest.mark.parametrize("name", ["a.base", WORKSPACE])
def test_two_merges_that_crossed_take_no_side_unasked(merging, name):
    repo, (base, here, there) = merging.repo, (VIEWS.replace("10", n) for n in ("10", "20", "30"))
    merging.pull(*three(name, base, here, there))
    repo.git("commit", "--all", "--no-edit", check=False)
    repo.git("switch", "phone")
    repo.commit_merge("main^", {})
    crossed = repo.git("merge", "--no-edit", "main", check=False)
    assert (crossed.code, repo.read(name)) == (int(name == "a.base"), there)


def test_settings_that_are_in_conflict_themselves_are_settled_first(merging, notetree):
    rules = [f'files:\n  "*.log": {rule}\n' for rule in ("merge", "ours", "theirs")]
    sides = [{".notetree.yaml": rule, "a.log": rule} for rule in rules]
    merging.pull(*sides, install=False)
    assert "notetree solve --ours .notetree.yaml" in notetree("solve").out
    assert notetree("solve", "--ours", ".notetree.yaml").code == 0
    assert (notetree("solve").code, merging.repo.read("a.log")) == (0, rules[1])

"""What the writer keeps safe, whichever command asks it to write."""

import io
import os
import re
import shutil
import stat
import threading
import unicodedata
from contextlib import suppress
from itertools import count

import pytest

from fake_muse import FakeMuse
from faults import BrokenDisk, FullDisk, Kill, KilledError, Meanwhile, watching
from notetree.vault.change import FileChange, VaultChange
from notetree_plugin.journal import replace
from notetree_plugin.journal.entries import Journal, JournalEntry
from notetree_plugin.journal.lock import vault_lock
from notetree_plugin.journal.writer import Writer
from notetree_plugin.muse.guard import GuardedRun
from servers import bearer, form_of, session
from support import files_in, write

BEES = "## Bees\n\nTwo hives by the hedge.\n"
FARM = f"# Farm\n\n## Hens\n\nFour eggs a day.\n\n{BEES}"
VAULT = {"Farm.md": FARM, "Home.md": "See [[Farm#Bees]].\n", "Shop.md": "From [[Farm#Bees]].\n"}
MOVE = ("mv", "Farm#Bees", "Hive.md")
CRYPT = {".gitattributes": "Secret/** filter=crypt\n"}


def swapping(name):
    return lambda step: step.kind == "rename" and step.touches(name)


def killed(notetree, when, *arguments):
    with suppress(KilledError), watching(Kill(when)) as fault:
        notetree(*arguments)
    assert fault.has_struck


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.fixture
def farm(repo):
    repo.commit({**VAULT, "Scratch.md": "x"})
    return repo


def test_a_disk_that_fills_while_files_are_swapped_needs_no_room_to_finish(farm, notetree):
    class FillsLate(FullDisk):
        kinds = ("rename",)

    with watching(FillsLate(swapping("Home.md"))) as fault:
        assert notetree(*MOVE).code == 0
    assert fault.has_struck
    assert BEES in farm.read("Hive.md")


def test_a_section_stays_in_its_new_note_until_it_is_back_in_the_old(farm, notetree):
    before = files_in(farm.root)
    with watching(BrokenDisk(lambda step: step.paths[-1].endswith(".made"))):
        failed = notetree(*MOVE)
    assert "the change is half made, and no text is lost" in failed.err
    assert "hives" in farm.read("Hive.md")
    assert "finished an interrupted mv" in notetree("check", "--fix").err
    assert notetree("undo").code == 0
    assert files_in(farm.root) == before


def test_an_editor_that_saves_two_of_the_files_loses_nothing(farm, notetree):
    def save():
        farm.write({name: f"{farm.read(name)}\nTyped.\n" for name in ("Home.md", "Farm.md")})

    before = files_in(farm.root)
    with watching(Meanwhile(swapping("Farm.md"), save)):
        assert "Farm.md was changed meanwhile" in notetree(*MOVE).err
    typed = {name: f"{before[name]}\nTyped.\n" for name in ("Home.md", "Farm.md")}
    assert files_in(farm.root) == before | typed


@pytest.mark.parametrize(
    "rule",
    [
        {},
        {".gitattributes": "Home.md filter=crypt\n"},
        {".gitignore": "Home.md\n"},
        {"config/local.yaml": "ignore: [Home.md]\n"},
        {".museignore": '[global]\npatterns = ["Home.md"]\n'},
    ],
)
def test_a_save_that_clashes_is_left_only_where_it_is_guarded_alike(farm, notetree, rule):
    farm.write(rule)
    mine = "See [[Elsewhere]] instead.\n"
    saves = {"Home.md": mine, "Farm.md": FARM + "\nTyped.\n"}
    with watching(Meanwhile(swapping("Farm.md"), lambda: farm.write(saves))):
        said = notetree(*MOVE).err
    beside = [path.read_text() for path in farm.root.glob("Home (recovered *).md")]
    assert (farm.read("Home.md"), beside) == (VAULT["Home.md"], [] if rule else [mine])
    if rule:
        assert notetree("undo", "--show", re.search(r"--show (\d+)", said)[1]).out == mine


@pytest.mark.parametrize("name", ["Home.md", "Hive.md"])
def test_a_save_during_a_take_back_survives_a_kill(farm, notetree, name):
    def type_in(*names):
        farm.write({name: f"{farm.read(name)}\nTyped {next(numbers)}.\n" for name in names})

    def is_of_a_take_back(step):
        return swapping(name)(step) and any("/extra-" in path for path in step.paths)

    numbers, extras = count(1), count(1)
    first = Meanwhile(swapping("Farm.md"), lambda: type_in(name, "Farm.md"))
    second = Meanwhile(is_of_a_take_back, lambda: type_in(name))
    kill = Kill(lambda step: is_of_a_take_back(step) and next(extras) == 2)
    with pytest.raises(KilledError), watching(first), watching(second), watching(kill):
        notetree(*MOVE)
    assert "took back" in notetree("solve", "--copies").err
    assert all(f"Typed {n}." in "".join(files_in(farm.root).values()) for n in (1, 2, 3))


def test_a_note_that_had_stepped_aside_is_kept_if_its_name_is_taken(farm, notetree, monkeypatch):
    monkeypatch.setattr(replace, "_SYSTEM", None)
    killed(notetree, lambda step: not (farm.root / "Home.md").exists(), *MOVE)
    farm.write({"Home.md": "A new note of that name.\n"})
    assert "Home (recovered" in notetree("solve", "--copies").err
    texts = files_in(farm.root).values()
    assert VAULT["Home.md"] in texts
    assert any("A new note of that name." in text for text in texts)


def test_a_rewritten_note_keeps_its_extended_attributes(farm, notetree):
    try:
        os.setxattr(farm.root / "Home.md", "user.colour", b"red")
    except (AttributeError, OSError):
        pytest.skip("this disk has no extended attributes")
    notetree(*MOVE)
    assert os.getxattr(farm.root / "Home.md", "user.colour") == b"red"


def test_a_forced_checkout_in_muse_sets_aside_the_edit_that_it_overwrites(muse_repo, notetree):
    head = muse_repo.commit({"a.md": "Old."})
    muse_repo.write({"a.md": "Precious."})
    muse = FakeMuse(script=lambda write_tree, _: write_tree(muse_repo.store.manifest(head)))
    GuardedRun(muse, muse_repo.store, Writer(muse_repo.root), ["reset", "--force"]).run()
    assert (muse_repo.read("a.md"), notetree("undo", "--show", "1").out) == ("Old.", "Precious.")
    assert [entry.number for entry in Journal(muse_repo.root).entries()] == [1]


def test_a_killed_move_is_told_of_by_readers_and_finished_by_a_writer(farm, notetree):
    killed(notetree, swapping("Farm.md"), *MOVE)
    half = files_in(farm.root)
    assert all("hives" in half[name] for name in ("Farm.md", "Hive.md"))
    for reader in (["check"], ["diff"], ["log", "Farm"], ["mv", "-n", "Shop", "Store"]):
        assert "an interrupted mv is half made" in notetree(*reader).err
    assert "(not finished)" in notetree("undo", "--list").out
    assert files_in(farm.root) == half
    farm.git("add", "-A")
    assert ".notetree" not in farm.git("ls-files").out
    farm.write({"Farm.md": FARM.replace("Four", "Five")})
    assert "finished an interrupted mv" in notetree("check", "--fix").err
    assert farm.read("Farm.md") == "# Farm\n\n## Hens\n\nFive eggs a day.\n"
    assert notetree("check").err == ""


def test_a_killed_move_is_not_made_again_after_a_reset(farm, notetree):
    before = files_in(farm.root)
    killed(notetree, swapping("Farm.md"), *MOVE)
    farm.git("reset", "--hard")
    assert "took back an interrupted mv" in notetree("check", "--fix").err
    assert files_in(farm.root) == before


def test_undo_after_a_kill_takes_back_the_killed_command(farm, notetree):
    notetree("mv", "Scratch", "Jottings")
    before = files_in(farm.root)
    for when in (lambda step: step.touches("0.done"), swapping("Farm.md")):
        killed(notetree, when, *MOVE)
        assert notetree("undo").code == 0
        assert files_in(farm.root) == before


@pytest.mark.parametrize("name", ["x" * 300, f"{'x' * 300}/a.md", "Scratch.md/a.md"])
def test_a_name_that_cannot_be_made_leaves_nothing_unfinished(farm, notetree, name):
    before = files_in(farm.root)
    for source in ("Farm.md", "Farm#Bees"):
        assert notetree("mv", source, name).code == 2
        assert (files_in(farm.root), Journal(farm.root).unfinished()) == (before, {})


def test_solve_waits_for_a_moments_lock_and_else_writes_nothing(merging, notetree):
    base, here, there = (dict.fromkeys(("a.md", "b.md"), f"It is {word}.\n") for word in "xyz")
    merging.pull(base, here, there)
    root, lock = merging.repo.root, merging.repo.root / ".git/index.lock"
    before = files_in(root)
    lock.touch()
    held = notetree("solve", "--theirs")
    assert (held.code, held.out, files_in(root)) == (2, "", before)
    assert all(words in held.err for words in ("another git holds", "nothing was changed"))
    tries = count(1)
    with watching(lambda step: step.kind == "index" and next(tries) == 2 and lock.unlink()):
        assert notetree("solve", "--theirs").code == 0
    assert (files_in(root), merging.unmerged) == (before | there, [])


def test_a_killed_solve_writes_no_markers_once_the_merge_is_aborted(merging, notetree):
    base, here, there = (dict.fromkeys(("a.md", "b.md"), f"It is {word}.\n") for word in "xyz")
    merging.pull(base, here, there)
    killed(notetree, swapping("b.md"), "solve", "--theirs")
    merging.repo.git("reset", "--hard")
    assert notetree("solve").out == "Nothing is in conflict.\n"
    assert merging.repo.git("status", "--porcelain").out == ""


def test_a_killed_solve_of_a_stash_leaves_alone_what_was_typed_after_a_reset(merging, notetree):
    repo, merging.how = merging.repo, "stash pop"
    base, here, there = (dict.fromkeys(("a.md", "b.md"), f"It is {word}.\n") for word in "xyz")
    merging.pull(base, here, there)
    killed(notetree, swapping("b.md"), "solve", "--ours")
    repo.git("reset", "--hard")
    repo.write({"a.md": "Typed anew.\n"})
    assert "left the files of an interrupted solve" in notetree("solve", "--copies").err
    assert repo.git("status", "--porcelain").out == " M a.md\n"
    assert repo.read("a.md") == "Typed anew.\n"


def test_a_killed_solve_is_finished_after_git_add(merging, notetree):
    base, here, there = (dict.fromkeys(("a.md", "b.md"), f"It is {word}.\n") for word in "xyz")
    merging.pull(base, here, there)
    killed(notetree, swapping("b.md"), "solve", "--theirs")
    merging.repo.git("add", "-A")
    notetree("solve")
    assert merging.repo.git("diff", "phone", "--cached").out == merging.repo.git("diff").out == ""


@pytest.mark.parametrize("when", ["Ranch.md", "Home.md"])
def test_links_do_not_follow_a_killed_rename_once_both_names_are_taken(farm, notetree, when):
    before = files_in(farm.root)
    killed(notetree, swapping(when), "mv", "Farm", "Ranch")
    farm.git("reset", "--hard")
    farm.write({"Ranch.md": "Another note.\n"})
    assert "took back an interrupted mv" in notetree("check", "--fix").err
    assert files_in(farm.root) == before | {"Ranch.md": "Another note.\n"}


def test_a_killed_undo_is_not_undone_by_trying_again(farm, notetree):
    before = files_in(farm.root)
    notetree(*MOVE)
    killed(notetree, swapping("Hive.md"), "undo")
    assert notetree("undo").code == 0
    assert files_in(farm.root) == before


@pytest.mark.parametrize("name", ["a.md", "b.md"])
@pytest.mark.parametrize("has_moved", [False, True])
def test_after_a_kill_muses_tree_agrees_with_its_refs(muse_repo, notetree, has_moved, name):
    trees = {"a.md": "Old.", "b.md": "Old."}, {"a.md": "New.", "b.md": "New."}
    old, new = (muse_repo.commit(tree) for tree in trees)
    muse_repo.branch_off("main", old)

    def reset(write_tree, _switch):
        muse_repo.write({".muse/refs/heads/main": new} if has_moved else {})
        write_tree(muse_repo.store.manifest(new))

    run = GuardedRun(FakeMuse(script=reset), muse_repo.store, Writer(muse_repo.root), ["reset"])
    with pytest.raises(KilledError), watching(Kill(swapping(name))):
        run.run()
    notetree("solve")
    assert files_in(muse_repo.root) == trees[has_moved]
    assert not [*Journal(muse_repo.root).entries()]


def test_moved_text_arrives_first_whatever_else_its_new_note_loses(here):
    files = {
        "From.md": FileChange(b"Moved.\n", b""),
        "To.md": FileChange(b"A long paragraph that goes.\n", b"Moved.\n", ("From.md",)),
    }
    write(here, {name: file.before for name, file in files.items()})
    seen = []
    with watching(lambda _step: seen.append("".join(files_in(here).values()))):
        Writer(here).write(JournalEntry(here, "mv", VaultChange(files)))
    assert seen and all("Moved." in text for text in seen)


@pytest.mark.parametrize("new", ["a/Farm.md", "A/farm.md"])
def test_a_change_of_case_loses_no_file_on_a_disk_that_ignores_case(here, monkeypatch, new):
    def ignoring_case(path):
        twins = (one for one in here.glob("*/*.md") if str(one).lower() == str(path).lower())
        return read(next(twins, path))

    read = replace.content_of
    monkeypatch.setattr(replace, "content_of", ignoring_case)
    write(here, {"a/farm.md": FARM})
    data = FARM.encode()
    change = VaultChange({"a/farm.md": FileChange(data, None), new: FileChange(None, data)})
    Writer(here).write(JournalEntry(here, "muse merge", change))
    assert files_in(here) == {new: FARM}


def test_an_approval_that_another_replica_finished_brings_nothing_back(here, serve, data, notetree):
    write(here, VAULT)
    api = serve()
    proposal = api.propose(operations=[{"op": "delete", "path": "Shop.md"}])
    with watching(Kill(swapping("Shop.md"))):
        api.approve(proposal)
        api.stop()
    own = Journal(here).folder.rename(data / "first replica")
    assert serve().record(proposal)["status"] == "approved"
    shutil.rmtree(here / "approvals")
    shutil.rmtree(Journal(here).folder)
    own.rename(Journal(here).folder)
    notetree("solve", "--copies")
    assert files_in(here).keys() == {"Farm.md", "Home.md"}


def test_a_second_writer_waits_for_the_lock(farm, notetree):
    is_held, seen = threading.Event(), []

    def hold():
        with vault_lock(farm.root):
            is_held.set()
            threading.Event().wait(0.5)
            seen.append((farm.root / "Hive.md").exists())

    (holder := threading.Thread(target=hold)).start()
    is_held.wait()
    assert notetree(*MOVE).code == 0
    holder.join()
    assert seen == [False]


@pytest.mark.parametrize(
    "operations",
    [
        [{"op": "move", "from": "Secret/Farm.md", "to": "Farm.md"}],
        [{"op": "move", "from": "Secret/Farm.md#Bees", "to": "Open.md"}],
        [{"op": "move", "from": "Open.md", "to": "Secret/Open.md"}],
        [{"op": "delete", "path": "Secret/Farm.md"}, {"op": "write", "path": "b.md", "body": BEES}],
    ],
)
def test_a_proposal_that_moves_text_past_a_filter_is_refused(repo, serve, operations):
    repo.commit({"Secret/Farm.md": FARM, "Open.md": "Hello.\n"})
    api = serve()
    earlier = api.propose(operations=operations)
    repo.commit(CRYPT)
    before = files_in(repo.root)
    for refused in (api.post("/proposals", json={"operations": operations}), api.approve(earlier)):
        assert refused.status_code == 409
        assert "could lose its encryption" in refused.json()["error"]
    assert (files_in(repo.root), api.record(earlier)["status"]) == (before, "proposed")


def test_a_move_is_refused_even_if_every_line_is_then_reworded(repo, serve):
    repo.commit({"Secret/Farm.md": FARM, **CRYPT})
    operations = [
        {"op": "move", "from": "Secret/Farm.md#Bees", "to": "Open.md"},
        {"op": "replace", "path": "Open.md", "old": "Bees", "new": "Our bees"},
        {"op": "replace", "path": "Open.md", "old": "Two", "new": "Three"},
    ]
    assert serve().post("/proposals", json={"operations": operations}).status_code == 409


def test_links_are_repaired_on_both_sides_of_a_filter(repo, serve, notetree):
    repo.commit({**VAULT, "Secret/Plan.md": "See [[Farm#Bees]].\n", **CRYPT})
    api = serve()
    move = {"op": "move", "from": "Farm.md#Bees", "to": "Hive.md"}
    assert api.approve(api.propose(operations=[move])).status_code == 200
    assert notetree("mv", "Hive", "Apiary").code == 0
    assert repo.read("Secret/Plan.md") == "See [[Apiary#Bees]].\n"


def test_the_refusal_tells_nothing_of_a_note_to_a_caller_who_may_not_read(repo, serve):
    repo.commit({"Secret/Farm.md": FARM, **CRYPT})
    api, blind = serve(), bearer("editor", scopes=["proposals:write"])

    def guess(body):
        operations = [
            {"op": "delete", "path": "Secret/Farm.md"},
            {"op": "write", "path": "b.md", "body": body},
        ]
        return api.post("/proposals", json={"operations": operations}, headers=blind).text

    assert guess("Four eggs a day.") == guess("Nine eggs a day.")


@pytest.mark.parametrize(
    ("now", "answers"),
    [
        ({"Farm.md": None, "Secret/Farm.md": FARM + "\nThe code is 1234.\n"}, "yn"),
        ({"Farm.md": FARM.replace(BEES, ""), "Secret/Hive.md": BEES}, "yy"),
    ],
)
def test_restore_takes_no_text_past_a_filter(repo, notetree, monkeypatch, now, answers):
    repo.commit({"Farm.md": FARM, **CRYPT})
    repo.write(now)
    before = files_in(repo.root)
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(answers)))
    assert "could lose its encryption" in notetree("restore", "-p").err
    assert files_in(repo.root) == before


def test_history_of_a_filtered_note_is_not_copied_into_the_clear(repo, notetree):
    repo.commit({"Secret/Farm.md": FARM + "\nThe code is 1234.\n", **CRYPT})
    repo.commit({"Secret/Farm.md": None, "Farm.md": FARM})
    assert "could lose its encryption" in notetree("restore", "Farm.md#Bees", "--from", "HEAD~").err
    assert repo.read("Farm.md") == FARM


@pytest.mark.parametrize(
    ("attribute", "on_disk"),
    [
        ("text eol=crlf", FARM.replace("\n", "\r\n").encode()),
        ("working-tree-encoding=UTF-16LE-BOM", f"\ufeff{FARM}".encode("utf-16-le")),
    ],
)
@pytest.mark.parametrize("arguments", [["Café/Thé"], ["-p"], ["Café/Thé#Bees"]])
def test_a_note_comes_back_as_git_would_check_it_out(
    repo, notetree, monkeypatch, attribute, on_disk, arguments
):
    name = unicodedata.normalize("NFD", "Café/Thé.md")
    repo.write({".gitattributes": f"*.md {attribute}\n", name: on_disk})
    (repo.root / name).chmod(0o755)
    repo.commit({})
    if "#" in arguments[0]:
        repo.write({name: on_disk[: -len(on_disk) // 8 // 2 * 2]})
    else:
        repo.git("rm", "-r", name)
        repo.git("reset")
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert notetree("restore", *arguments).code == 0
    assert files_in(repo.root) == {name: on_disk.decode("latin-1")}
    assert repo.git("status", "--porcelain").out == ""


def test_a_private_note_stays_private_in_the_journal_and_wherever_it_goes(
    repo, notetree, monkeypatch
):
    repo.commit({"Start.md": "x"})
    repo.write({"Farm.md": FARM})
    (repo.root / "Farm.md").chmod(0o600)
    notetree(*MOVE)
    assert [mode_of(repo.root / name) for name in ("Farm.md", "Hive.md")] == [0o600] * 2
    monkeypatch.setattr("sys.stdin", io.StringIO("y\ny\n"))
    notetree("restore", "-p")
    assert [*files_in(repo.root)] == ["Start.md"]
    notetree("undo")
    assert [mode_of(repo.root / name) for name in ("Farm.md", "Hive.md")] == [0o600] * 2
    holders = [
        p for p in (repo.root / ".git").rglob("*") if p.is_file() and b"eggs" in p.read_bytes()
    ]
    assert holders
    assert {(mode_of(path), mode_of(path.parent)) for path in holders} == {(0o600, 0o700)}


def test_a_full_disk_is_named_on_the_page_and_the_proposal_stays_open(serve, here):
    write(here, VAULT)
    api = serve()
    page = f"{api.origin}/review/proposals/{api.propose(path='Home.md', body='New.')}"
    cookie = session(api)
    form = form_of(api, page, cookie) | {"extent": "all"}
    with watching(FullDisk(1)):
        reply = api.post(f"{page}/approve", data=form, headers=cookie)
    assert reply.status_code == 507
    assert "the disk is full; free some space, and try again" in reply.text
    assert files_in(here) == VAULT

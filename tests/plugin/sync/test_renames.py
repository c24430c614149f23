"""A sync follows a file through each commit that renamed it."""

import pytest

from clones import is_copy

TASKS = "- [ ] Call the roofer\n- [ ] Order the slates\n- [ ] Clear the gutter\n"
LATER = "- [ ] Call the roofer\n- [ ] Paint all of the windows\n- [ ] Return the long ladder\n"
OTHER = "# Shopping\n\nEggs, flour and a pound of butter.\n"
TICKED = {"Todo.md": TASKS.replace("[ ] Call", "[x] Call")}


def renamed(*names):
    """Return the commits that take Todo.md through some names."""
    return [{old: None, new: TASKS} for old, new in zip(("Todo.md", *names), names, strict=False)]


def merged(clones, commits, edit=TICKED, base=None, is_renamer_first=True):
    """Sync a device that made several commits with one that made one edit. Return the notes."""
    renamer, editor = clones.start({"Todo.md": TASKS, **(base or {})})
    for files in commits:
        renamer.commit(files)
    editor.write(edit)
    first, second = (renamer, editor) if is_renamer_first else (editor, renamer)
    for device in (first, second, first):
        device.sync()
    assert renamer.files == editor.files
    return {path: text for path, text in editor.files.items() if path != "Start.md"}


@pytest.mark.parametrize("is_renamer_first", [True, False])
@pytest.mark.parametrize("names", [["Roof.md"], ["Roof.md", "House/Spring.md"]], ids=len)
def test_a_tick_follows_a_note_that_was_renamed_and_then_rewritten(clones, names, is_renamer_first):
    commits = [*renamed(*names), {names[-1]: LATER}]
    files = merged(clones, commits, is_renamer_first=is_renamer_first)
    assert files == {names[-1]: LATER.replace("[ ] Call", "[x] Call")}


def test_a_note_that_was_rewritten_and_then_renamed_is_followed_too(clones):
    files = merged(clones, [{"Todo.md": LATER}, {"Todo.md": None, "Roof.md": LATER}])
    assert files == {"Roof.md": LATER.replace("[ ] Call", "[x] Call")}


def test_an_edit_that_clashes_with_the_rewriting_is_in_a_copy_of_the_renamed_note(clones):
    edit = {"Todo.md": TASKS.replace("the slates", "forty slates")}
    files = merged(clones, [*renamed("Roof.md"), {"Roof.md": LATER}], edit)
    assert [path for path in files if not is_copy(path)] == ["Roof.md"]
    assert all(words in "".join(files.values()) for words in ("forty slates", "long ladder"))


@pytest.mark.parametrize(
    "commits",
    [
        [{"Todo.md": None, "Roof.md": LATER}],
        [{"Todo.md": None}, {"Roof.md": LATER}],
        [*renamed("Roof.md"), {"Roof.md": None}, {"Roof.md": LATER}],
        [{"Todo.md": None}, {"Todo.md": LATER}, {"Todo.md": None, "Roof.md": LATER}],
        [*renamed("Roof.md"), {"Roof.md": OTHER}, {"Roof.md": LATER}],
    ],
    ids=[
        "in one commit",
        "deleted first",
        "the new name used twice",
        "the old name used twice",
        "written over",
    ],
)
def test_no_edit_goes_to_a_note_that_may_be_another(clones, commits):
    assert merged(clones, commits) == {**TICKED, "Roof.md": LATER}


def test_no_edit_goes_to_the_note_that_had_the_new_name_before(clones):
    commits = [{"Roof.md": None, "Shop.md": OTHER}, *renamed("Roof.md"), {"Shop.md": LATER}]
    files = merged(clones, commits, base={"Roof.md": OTHER})
    assert (files["Shop.md"], "[x] Call" in "".join(files.values())) == (LATER, True)


@pytest.mark.parametrize("when", ["before", "after"])
def test_no_edit_goes_to_a_note_that_took_over_the_name_in_the_commit_of_a_rename(clones, when):
    if when == "after":
        commits = [*renamed("Now.md"), {"Now.md": OTHER, "Roof.md": TASKS}]
    else:
        commits = [{"Todo.md": OTHER, "Roof.md": TASKS}, {"Todo.md": None, "Now.md": OTHER}]
    files = merged(clones, [*commits, {"Roof.md": LATER}])
    assert files == {**TICKED, "Now.md": OTHER, "Roof.md": LATER}


def test_no_edit_follows_a_note_out_of_a_closed_folder(clones):
    private = {"config/local.yaml": "ignore: [Private]\n", "Private/Todo.md": OTHER}
    commits = [{"Private/Todo.md": None, "Open.md": OTHER}, {"Open.md": f"{LATER}\n{OTHER[:11]}"}]
    files = merged(clones, commits, {"Private/Todo.md": f"{OTHER}\nA secret.\n"}, private)
    assert [path for path, text in files.items() if "secret" in text] == ["Private/Todo.md"]

"""Git as users have it: filters, encodings, `add -N`, the difftool, and an old terminal."""

import os
import subprocess
import sys

import pytest

BASE = "# Today\n\n- [ ] Buy stamps\n"
TICKED, LONGER = BASE.replace("[ ]", "[x]"), BASE + "- [ ] Post the parcel\n"
MERGED = TICKED + "- [ ] Post the parcel\n"
# One stores binary, as git-crypt does. The other stores text, as LFS does.
ROT13 = "tr a-zA-Z n-za-mN-ZA-M"
FILTERS = {"binary": (f"{ROT13} | gzip -n", f"gzip -d | {ROT13}"), "text": (ROT13, ROT13)}


@pytest.fixture(params=FILTERS)
def filtered(request, repo):
    for key, command in zip(("clean", "smudge"), FILTERS[request.param], strict=True):
        repo.git("config", f"filter.hide.{key}", command)
    repo.write({".gitattributes": "*.md filter=hide merge=lfs\n"})
    return repo


def test_diff_log_and_check_see_through_a_filter(filtered, notetree):
    filtered.commit({"a.md": BASE})
    filtered.write({"a.md": TICKED})
    assert "1 task ticked" in notetree("diff").out
    filtered.git("add", "a.md")
    assert "1 task ticked" in notetree("diff", "--staged").out
    assert notetree("check", "--staged").code == 0
    filtered.commit({})
    assert "Today: edited" in notetree("log", "a.md#Today").out
    assert "stamps" not in filtered.git("cat-file", "blob", "HEAD:a.md").out


@pytest.mark.parametrize("install", [True, False])
def test_a_filtered_note_is_merged_and_never_stored_in_the_clear(
    filtered, devices, notetree, install
):
    done = devices.pull({"a.md": BASE}, {"a.md": TICKED}, {"a.md": LONGER}, install)
    assert (done.code if install else notetree("solve").code) == 0
    objects = filtered.git("cat-file", "--batch", "--batch-all-objects").out
    assert "stamps" not in objects
    assert filtered.read("a.md") == MERGED


@pytest.mark.parametrize("encoding", ["UTF-16LE", "SHIFT_JIS"])
def test_a_working_tree_encoding_is_no_change(devices, notetree, encoding):
    repo = devices.repo
    repo.write({".gitattributes": f"a.md working-tree-encoding={encoding}\n"})
    texts = [
        text.replace("Today", "今日").encode(encoding) for text in (BASE, TICKED, LONGER, MERGED)
    ]
    devices.pull(*({"a.md": text} for text in texts[:3]), install=False)
    assert notetree("solve").code == 0
    assert (repo.root / "a.md").read_bytes() == texts[3]
    repo.commit({})
    repo.write({"a.md": texts[2]})
    (note,) = notetree("diff", "--json").json["notes"]
    assert [change["kind"] for change in note["changes"]] == ["section.edited"]


def test_a_file_that_is_only_meant_to_be_added_is_not_staged(repo, notetree):
    repo.commit({"Empty.md": ""})
    repo.write({"New.md": BASE})
    repo.git("add", "-N", "New.md")
    assert notetree("diff", "--staged", "--json").json["notes"] == []
    assert notetree("check", "--staged", "--json").json["checked"] == 0
    assert [note["status"] for note in notetree("diff", "--json").json["notes"]] == ["added"]


def test_the_difftool_compares_folders(repo, notetree):
    repo.commit({"Sub/a.md": BASE})
    repo.write({"Sub/a.md": TICKED})
    notetree("git", "install")
    out = repo.git("difftool", "-d", "-t", "notetree").out
    assert ("1 task ticked" in out, "attachment" in out) == (True, False)


def test_install_in_a_folder_whose_name_the_terminal_cannot_show(here):
    subprocess.run(["git", "init", "-q", "日記"], check=True)
    done = subprocess.run(
        [sys.executable, "-m", "notetree_cli", "git", "install"],
        cwd=here / "日記",
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, b"")

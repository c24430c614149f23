"""The index is the same whoever reads the notes, and it is safe while it lacks their links."""

import multiprocessing
import os
from contextlib import closing

import pytest

from notetree_bridge.search import index, indexing
from notetree_bridge.search.index import VaultIndex
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.disk.vault import Vault
from support import write

NOTES = {
    f"{n}.md": f"---\nstatus: s{n}\n---\n# Note {n}\n\n#t{n} [[{n + 1}#A]]\n" for n in range(9)
}
OTHERS = {"Broken.md": b"\xff\0\xfa", "closed/Diary.md": "A secret. [[1]]\n", "a.png": "x"}


@pytest.fixture
def opened(here):
    write(here, NOTES | OTHERS)
    return lambda: closing(VaultIndex(Vault(here, FileFilter(["closed"]))))


@pytest.fixture
def shared(monkeypatch):
    """Call it to have even a few notes read by workers."""

    def share():
        monkeypatch.setattr(indexing, "MANY", 4)
        monkeypatch.setattr(indexing, "_BATCH", 2)
        monkeypatch.setattr(os, "cpu_count", lambda: 2)

    return share


def contents(built):
    while built.work():
        pass
    return [built.rows(f"SELECT * FROM {table}") for table in ("files", "keys", "passages")]


def test_workers_build_the_same_index_and_then_end(opened, shared, monkeypatch):
    with opened() as alone:
        wanted = contents(alone)
        assert alone.rows("SELECT rowid FROM words WHERE words MATCH 'secret'") == []
    assert "Diary" not in str(wanted)
    shared()
    monkeypatch.setattr(
        index, "read_for_index", lambda *_: pytest.fail("the server read a note itself")
    )
    with opened() as built:
        assert contents(built) == wanted
        assert not multiprocessing.active_children()


def test_the_index_is_finished_although_its_workers_are_killed(opened, shared):
    with opened() as alone:
        wanted = contents(alone)
    shared()
    with opened() as built:
        built.work()
        workers = multiprocessing.active_children()
        assert workers
        for worker in workers:
            worker.kill()
        assert contents(built) == wanted


def test_words_come_first_and_until_its_links_are_read_a_note_may_have_any(
    opened, here, monkeypatch
):
    monkeypatch.setattr(index, "_SLICE_SECONDS", 0)
    with opened() as built:
        with built.complete(needs_links=False):
            assert built.linking(["1"]).keys() == {*NOTES, "Broken.md"}
        monkeypatch.setattr(index.Watcher, "until_now", lambda _self: set())
        write(here, {"5.md": "A walnut. [[1]]\n"})
        with built.complete():
            assert built.linking(["1"]).keys() == {"0.md", "5.md", "Broken.md"}
            assert built.rows("SELECT 1 FROM words WHERE words MATCH 'walnut'")

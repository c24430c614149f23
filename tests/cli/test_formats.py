"""Mind maps and graphs through git, the commands and the local MCP server."""

import json

import pytest

from agents import over_stdio, read_resources, talk
from fake_muse import FakeMuse
from notetree_plugin.muse.plugin import KnowtationPlugin
from support import graph, node, outside_file, write

MAP = json.dumps(node("R", node("A", uid="a"), node("B", uid="b")))


def merge_branches(repo, notetree, name, base, ours, theirs):
    start = repo.commit({name: base})
    assert notetree("git", "install").code == 0
    mine = repo.commit({name: ours})
    repo.branch_off("side", start)
    repo.commit({name: theirs})
    repo.branch_off("main", mine)
    return repo.git("merge", "--no-edit", "side", check=False)


@pytest.mark.parametrize(
    ("name", "which"), [("demo-bare-tree.json", 0), ("export-full-data.json", -1)]
)
def test_through_git_a_move_merges_with_an_edit(repo, notetree, name, which):
    def version(move, edit):
        document = json.loads(source)
        root = document.get("root", document)
        moved = root["children"][0]["children"][which]
        moved["data"] |= {"text": "改"} if edit else {}
        if move:
            root["children"].append(root["children"][0]["children"].pop(which))
        return json.dumps(document, ensure_ascii=False, separators=(",", ":"))

    source = outside_file(f"mindmaps/{name}").read_bytes().decode()
    assert (
        merge_branches(
            repo, notetree, name, source, version(True, False), version(False, True)
        ).code
        == 0
    )
    assert repo.read(name) == version(True, True)


@pytest.mark.parametrize(
    ("name", "base", "ours", "theirs", "code"),
    [
        ("a.smm", MAP, MAP[:-9], MAP.replace("B", "Mine"), 1),
        (
            "g.json",
            *(
                graph(("a", "leaf", None), shape=n, x=x).replace(",", ",\n")
                for n, x in ((0, 0), (1, 0), (0, 1))
            ),
            1,
        ),
        (
            "other.json",
            '{"a": 1,\n\n\n"b": 1}',
            '{"a": 2,\n\n\n"b": 1}',
            '{"a": 1,\n\n\n"b": 2}',
            0,
        ),
        (
            "reply.json",
            *(f'{{"data": {{"text": "{a}",\n\n\n"expand": {b}}}}}' for a, b in ("a1", "b1", "a2")),
            0,
        ),
        (
            "theme.json",
            *(f'{{"root": {{"text": "{a}"}},\n// c\n\n"n": {b}}}' for a, b in ("a1", "b1", "a2")),
            0,
        ),
    ],
    ids=["malformed", "summary", "other JSON", "JSON with a text", "JSON with comments"],
)
def test_what_cannot_be_merged_is_a_plain_conflict_and_other_json_is_gits(
    repo, notetree, name, base, ours, theirs, code
):
    write(repo.root, {".notetree.yaml": "broken: ["})
    done = merge_branches(repo, notetree, name, base, ours, theirs)
    assert (done.code, f"notetree: {name}" in done.err) == (code, bool(code))
    assert (ours in repo.read(name) and theirs in repo.read(name)) == bool(code)


def test_solve_merges_a_map_that_git_stopped_on(repo, notetree, monkeypatch):
    monkeypatch.setenv("NOTETREE", "0")
    assert (
        merge_branches(
            repo, notetree, "a.smm", MAP, MAP.replace("A", "X"), MAP.replace("B", "Y")
        ).code
        == 1
    )
    assert notetree("solve").code == 0
    assert repo.read("a.smm") == MAP.replace("A", "X").replace("B", "Y")


def test_diff_and_log_pick_the_format(any_repo, notetree):
    any_repo.commit({"a.mindmap.json": MAP, "seen.smm": MAP, "other.json": "{}", "bad.smm": MAP})
    opened = MAP.replace('"uid"', '"expand": false, "uid"')
    any_repo.commit(
        {
            "a.mindmap.json": MAP.replace("A", "X"),
            "seen.smm": opened,
            "other.json": "[",
            "bad.smm": "{",
        }
    )
    report = notetree("diff", "HEAD~1", "--json").json
    assert [(n["path"], len(n["changes"])) for n in report["notes"]] == [
        ("a.mindmap.json", 1),
        ("bad.smm", 0),
        ("other.json", 0),
    ]
    assert [warning["path"] for warning in report["warnings"]] == ["bad.smm"]
    assert "R > X: renamed from A" in notetree("log", "a.mindmap.json#X").out
    assert len(notetree("log", "seen.smm", "--json").json["entries"]) == 1
    assert notetree("blame", "a.mindmap.json").out.count("added") == 2


def test_the_muse_plugin_picks_the_format(muse_repo):
    def state(one, other):
        return {"files": muse_repo.stored({"a.smm": one, "b.json": other})}

    plugin, base = KnowtationPlugin(FakeMuse()), state(MAP, "0")
    result = plugin.merge(
        base, state(MAP.replace("A", "X"), "1"), state(MAP.replace("B", "Y"), "2")
    )
    assert muse_repo.store.read_blob(result.merged["files"]["a.smm"]).decode() == MAP.replace(
        "A", "X"
    ).replace("B", "Y")
    assert result.conflicts == ["b.json"]
    (only_opened,) = plugin.diff(base, state(MAP + "\n", "0"), repo_root=muse_repo.root)["ops"]
    assert only_opened["op"] == "replace"


def test_at_a_time_a_graph_shows_the_nodes_of_then(notetree, here):
    times = [
        {"sproutedAt": "2031-01-01T00:00:00Z", "removedAt": "2031-03-01T00:00:00Z"},
        {"sproutedAt": "2031-02-15T00:00:00Z"},
    ]
    write(
        here,
        {
            "g.json": graph(
                ("app", "trunk", None),
                ("old", "leaf", "app", times[0]),
                ("new", "leaf", "app", times[1]),
            ),
            "x.json": '{"key": 1}',
        },
    )
    shown = [
        notetree("get-note-outline", "g.json", "--json", *at).json["headings"]
        for at in (["--at", "2031-02-01"], [])
    ]
    assert [[heading["text"] for heading in headings] for headings in shown] == [
        ["app", "old"],
        ["app", "new"],
    ]
    assert "only notes" in notetree("get-document-tree", "x.json").err


def test_a_map_is_made_from_a_note_or_an_outline(notetree, here):
    outline = {"text": "Trip", "children": [{"text": "Route", "children": [{"text": "Nörth"}]}]}
    write(
        here,
        {
            "a.md": "# Trip\n## Route\nText.\n### Nörth\n",
            "o.json": json.dumps(outline),
            "bad.json": '{"text": 1}',
        },
    )
    made = notetree("mindmap", "a.md")
    assert made.out == notetree("mindmap", "o.json").out
    assert made.json["data"]["data"]["uid"] == "root"
    assert made.json["data"]["children"][0]["children"][0]["data"] == {
        "expand": True,
        "isActive": False,
        "text": "Nörth",
        "uid": "node_1_1",
    }
    assert [notetree("mindmap", "a.md", "-o", "a.mindmap.json").code for _ in range(2)] == [0, 2]
    assert notetree("check", "a.mindmap.json").code == 0
    assert "itself" in notetree("mindmap", "a.md", "-o", "a.md", "--force").err
    assert "must have a text" in notetree("mindmap", "bad.json").err


def test_an_agent_saves_a_map_only_where_allowed_and_never_over_one(here, tmp_path):
    write(here, {"maps/old.smm": MAP, "secret.json": '{"key": "private"}'})
    (here / "maps/out").symlink_to(tmp_path)
    (here / "maps/up").symlink_to(here)
    outline = {"text": "R", "children": [{"text": "A"}]}

    async def allowed(call, _names):
        assert (await call("get_mindmap", path="maps/old.smm"))["summary"] == "- R\n  - A\n  - B"
        built = await call("build_mindmap", outline=outline, path="maps/new.mindmap.json")
        assert (await call("get_mindmap", path=built["path"], whole=True))["envelope"] == built[
            "envelope"
        ]
        for path in (
            "maps/old.smm",
            "x.smm",
            "maps/../x.smm",
            "maps/out/x.smm",
            "maps/up/x.smm",
            "maps/x.md",
            "maps/x.json",
        ):
            assert "error" in await call("build_mindmap", outline=outline, path=path)
        assert "private" not in str(await call("get_mindmap", path="secret.json"))

    async def not_allowed(call, _names):
        assert "error" in await call("build_mindmap", outline=outline, path="maps/other.smm")
        assert (await call("build_mindmap", outline=outline))["envelope"]["data"]["data"][
            "text"
        ] == "R"

    talk(over_stdio("--vault", here, "--allow-write", "maps"), allowed)
    talk(over_stdio("--vault", here), not_allowed)
    assert sorted(path.name for path in tmp_path.rglob("*.smm")) == ["old.smm"]


@pytest.mark.parametrize("suffix", ["base", "canvas"])
def test_files_that_only_have_such_a_name_are_compared_and_merged_as_text(notetree, here, suffix):
    names = [f"{side}.{suffix}" for side in "bot"]
    texts = "FROM a\n\nRUN b\n", "FROM x\n\nRUN b\n", "FROM a\n\nRUN y\n"
    write(here, dict(zip(names, texts, strict=True)))
    assert "FROM [-a-]{+x+}" in notetree("diff", *names[:2]).out
    assert notetree("merge", *names)[:2] == (0, "FROM x\n\nRUN y\n")


def test_a_broken_canvas_can_still_be_compared_with_another_file(notetree, here):
    write(here, {"a.canvas": '{"nodes": []}', "b.canvas": '{"nodes": [oops'})
    code, out, _ = notetree("diff", "a.canvas", "b.canvas")
    assert (code, "oops" in out) == (0, True)


def codes(notetree, *arguments):
    found = notetree("check", "--json", *arguments).json["findings"]
    return sorted((one["code"], one["severity"], one.get("target")) for one in found)


def test_a_map_gets_the_container_that_its_name_calls_for(notetree, here):
    write(here, {"o.txt": '{"title": "T", "outline": [{"text": "A", "sourceRefs": ["p. 3"]}]}'})
    for name, key in (("a.smm", "root"), ("a.json", "root"), ("a.MINDMAP.json", "data")):
        assert notetree("mindmap", "o.txt", "-o", name).code == 0
        root = json.loads((here / name).read_text())[key]
        assert (root["data"]["text"], root["children"][0]["data"]["sourceRefs"]) == ("T", ["p. 3"])
    assert codes(notetree) == []
    (here / "a.MINDMAP.json").rename(here / "b.smm")
    (here / "a.smm").rename(here / "b.mindmap.json")
    assert codes(notetree, "b.smm") == [("wrong-container", "error", None)]
    assert codes(notetree, "b.mindmap.json") == [("wrong-container", "warning", None)]


def test_check_reports_what_umtri_forbids(notetree, here):
    seasons = [
        {"id": "old", "state": "past", "grownAt": "2031-01-01T00:00:00Z"},
        *(
            {"id": name, "state": state}
            for name, state in zip("xyz", ("now", "now", "?"), strict=True)
        ),
    ]
    bugs = [{"id": "b", "seq": 1, "status": "open"}, {"id": "c", "seq": 1, "status": "done"}]
    built = {"metadata": {"implements": ["a.js"]}}
    nodes = [
        ("late", "leaf", None, {"season": "old", "sproutedAt": "2031-02-01T00:00:00Z", **built}),
        ("lost", "leaf", None, {"season": "nope", **built}),
        *(
            (label, "leaf", None, built)
            for label in ("Fixed the login", "2월 작업", "Fixed-rate loan")
        ),
    ]
    write(here, {"g.json": graph(*nodes, seasons=seasons, bugs=bugs)})
    assert codes(notetree) == [
        ("closed-season", "warning", "late"),
        ("duplicate-bug-number", "error", "c"),
        ("two-current-seasons", "error", "y"),
        ("unknown-season", "error", "lost"),
        ("unknown-status", "error", "c"),
        ("unknown-status", "warning", "z"),
        ("work-log-label", "info", "2월 작업"),
        ("work-log-label", "info", "Fixed the login"),
    ]


def test_the_diff_warns_of_a_bug_that_jumped(notetree, here):
    def bugs(*statuses):
        listed = [{"id": f"b{k}", "status": status} for k, status in enumerate(statuses)]
        return graph(("a", "leaf", None), bugs=listed)

    write(here, {"a.json": bugs("open", "resolved", "open", "in_progress")})
    write(here, {"b.json": bugs("resolved", "open", "in_progress", "closed", "resolved")})
    warnings = notetree("diff", "a.json", "b.json", "--json").json["warnings"]
    assert [(one["code"], one["target"]) for one in warnings] == [
        ("skipped-status", "b0"),
        ("reopened-bug", "b1"),
    ]


def test_the_vocabulary_is_a_resource_with_the_vaults_words_and_no_note(here):
    write(here, {"a.md": "# Private", "config/umtri.yaml": "jargon: [gizmo]"})
    (text,) = read_resources(over_stdio("--vault", here)).values()
    assert ("`gizmo`" in text, "`handler`" in text, "Private" in text) == (True, False, False)


def test_an_agent_edits_a_map_at_its_revision_and_only_where_allowed(here):
    write(here, {"other.smm": MAP, "maps/g.json": MAP})
    outline = [{"text": "A", "sourceRefs": [{"page": 3}]}, {"text": "B"}]
    operations = [
        {"op": "add", "parent": "root", "index": 0, "text": "N", "children": [{"text": "M"}]},
        {"op": "move", "node": "node_1", "parent": [0]},
        {"op": "change", "node": "node_1", "text": "Z"},
        {"op": "delete", "node": "node_2"},
    ]

    async def allowed(call, _names):
        built = await call("build_mindmap", title="T", outline=outline, path="maps/a.smm")
        edit = {"path": "maps/a.smm", "revision": built["revision"]}
        failed = await call("edit_mindmap", **edit, operations=[*operations, operations[-1]])
        assert failed == {"error": "operations.4: the map has no such node", "code": "NOT_FOUND"}
        edited = await call("edit_mindmap", **edit, operations=operations)
        assert (await call("edit_mindmap", **edit, operations=operations))["code"] == "CONFLICT"
        got = await call("get_mindmap", path="maps/a.smm", scope="full_envelope")
        assert (got["summary"], got["revision"]) == (
            "- T\n  - N\n    - M\n    - Z",
            edited["revision"],
        )
        (added,) = got["envelope"]["root"]["children"]
        assert [added["data"]["uid"]] == edited["added"]
        assert added["children"][1]["data"]["sourceRefs"] == [{"page": 3}]
        assert "title" in (await call("build_mindmap", outline=outline))["error"]
        for path in ("other.smm", "maps/g.json", "maps/../other.smm"):
            revision = (await call("get_mindmap", path="other.smm"))["revision"]
            deletion = [{"op": "delete", "node": "a"}]
            reply = await call("edit_mindmap", path=path, revision=revision, operations=deletion)
            assert reply["code"] == "INVALID_PATH"

    async def not_allowed(_call, names):
        assert "edit_mindmap" not in names

    talk(over_stdio("--vault", here, "--allow-write", "maps"), allowed)
    talk(over_stdio("--vault", here), not_allowed)

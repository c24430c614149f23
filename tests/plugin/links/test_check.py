"""`notetree check`."""

import json
import re

import pytest

from notetree.formats.registry import lint_codes
from support import ROOT, graph, node, write

BUILT = {"metadata": {"implements": []}}


@pytest.fixture
def found(notetree, here):
    def call(files, *arguments):
        write(here, files)
        result = notetree("check", "--json", *arguments)
        findings = result.json["findings"]
        assert result.code == any(finding["severity"] == "error" for finding in findings)
        return sorted((finding["code"], finding.get("target", "")) for finding in findings)

    return call


def test_links_that_work_are_no_alarm(found):
    links = (
        "[[b]] [[B#Two words]] [[b#^x]] ![[p.png|200]] [x](sub/b.md#two-words)\n"
        "[x](sub/) [x](sub) [[#Own]]\n"
        "[x](https://a.example) [x](../out.md) [x](.github/x.md)\n"
        "[x](/site/page/) [x]({{url}}) [[Café]]\n"
        "`[[code]]` [[doc.pdf#page=2]] [x](#top)\n\n"
        "[//]: # (a)\n[//]: # (b)\n\n# Own\n\nTitle\n=======\n"
    )
    files = {
        "a.md": links,
        "sub/b.md": "## Two words\n\nText ^x\n",
        "p.png": "",
        "doc.pdf": "",
        "Cafe\u0301.md": "",
    }
    assert found(files | {"t.md": "---\ndate: {{date}} x\n---\n", "package.json": "{"}) == []


def test_a_link_leads_to_the_nearest_of_several_namesakes(found):
    assert found({"en/x/a.md": "[[b#Yes]]", "en/long/b.md": "# Yes", "da/b.md": "# Ja"}) == []


def test_each_fault_of_a_note_is_named(found, notetree):
    files = {
        "a.md": "---\nby: '[[Nobody]]'\n---\n[[gone]] [[b#No]] [[b#^no]]\n\n"
        "![](no.png)\n\n[^1]: x\n[^1]: y\n",
        "b.md": "---\na: 1\na: 2\n---\n<<<<<<< ours\nx\n=======\ny\n>>>>>>> theirs\n",
        "c.md": "---\na: b: c\n---\n",
        "d.md": b"\xe9",
    }
    assert found(files) == [
        *(("broken-link", target) for target in ("b#No", "b#^no", "gone", "no.png")),
        *(
            (code, "")
            for code in (
                "conflict-marker",
                "doubled-key",
                "doubled-label",
                "invalid-frontmatter",
                "unreadable-note",
            )
        ),
        ("unwritten-note", "Nobody"),
    ]
    assert (
        "a.md:6: error: this link leads to no attachment (no.png) [broken-link]"
        in notetree("check").out
    )
    assert (
        found({"e.md": "[[a]]", "p.png": ""}, "e.md", "p.png")
        == found({}, "c.md", "--skip", "invalid-frontmatter")
        == []
    )
    assert notetree("check", "none.md").code == 2


def test_each_fault_of_a_map_is_named(found):
    faulty = node(
        "R",
        node("<b>A</b>", uid="a", richText=True, image="smm_img_key_1"),
        node("B", uid="b", associativeLineTargets=["gone"], associativeLinePoint=[{}, {}]),
        node("C", uid="c", generalization={"text": "S", "range": [0, 3]}),
        node("D", uid="c"),
    )
    assert found({"a.smm": json.dumps({"root": faulty, "view": {"transform": {}}})}) == [
        ("bad-range", ""),
        ("dangling-target", "b"),
        *[("duplicate-uid", "c")] * 2,
        ("markup-without-version", "a"),
        ("misaligned-lines", "b"),
        ("missing-image", "a"),
        ("view-without-state", ""),
    ]


GRAPH = graph(
    ("app", "trunk", None),
    ("empty", "limb", "app"),
    ("planned", "limb", "app", {"metadata": {"placeholder": True}}),
    ("many", "limb", "app"),
    *(
        (name, "leaf", "many", BUILT)
        for name in (
            "Cart list",
            "Cart-add",
            "Cart_sum",
            "App Store",
            "CI/CD",
            "결제 처리",
            "AuthHandler",
        )
    ),
    ("Login", "twig", "app", {"description": "A GLOBAL thing"}),
    ("login.tsx", "leaf", "Login"),
    ("run", "vein", "app", BUILT),
    ("under", "leaf", "run", BUILT),
    ("branch", "twig", "CI/CD", {"metadata": {"placeholder": True}}),
    ("lost", "leaf", "nowhere", BUILT),
    ("removed", "limb", "app", {"removedAt": "2031-01-01"}),
    edges=[{"id": "e", "source": "app", "target": "nowhere"}],
)


def test_each_fault_of_a_graph_is_named(found, here):
    assert found({"g.json": GRAPH}) == [
        ("dangling-link", "e"),
        ("dormant", "empty"),
        ("file-as-leaf", "CI/CD"),
        ("file-as-leaf", "login.tsx"),
        ("hierarchy-leaf-no-branch", "branch"),
        ("hierarchy-skip-leaf", "run"),
        ("hierarchy-vein-terminal", "under"),
        ("implementation-jargon", "App Store"),
        ("leaf-vs-vein-heuristic", "결제 처리"),
        ("missing-implements", "login.tsx"),
        ("orphan", "lost"),
        ("parallel-leaves-need-twig", "many"),
        ("redundant-child", "Login"),
        ("structure-without-children", "empty"),
        ("twig-promotion-candidate", "Login"),
    ]
    assert (here / "g.json").read_text() == GRAPH


def test_a_file_in_config_replaces_the_vocabulary(found, notetree, here):
    example = (ROOT / "config/umtri.example.yaml").read_text()
    assert ("implementation-jargon", "App Store") not in found(
        {"g.json": GRAPH, "config/umtri.yaml": example}
    )
    write(here, {"config/umtri.yaml": "jargn: []\n"})
    assert "jargn" in notetree("check").err


def test_markers_in_a_node_and_a_doubled_key_in_a_template_are_found(found, notetree):
    marked = "<<<<<<< ours\nx\n=======\ny\n>>>>>>> theirs\n"
    files = {
        "a.smm": json.dumps(node("R", note=marked)),
        "g.json": graph(("app", "leaf", None, BUILT | {"description": marked})),
        "t.md": "---\nd: {{date}} x\na: 1\na: 2\n---\n%% [[one]]\n\n[[two]] %% `%%` [[three]]\n",
        "u.md": "---\na: b: c\n---\n",
    }
    assert found(files, "--skip", "invalid-frontmatter") == [
        ("broken-link", "three"),
        *[("conflict-marker", "")] * 2,
        ("doubled-key", ""),
    ]
    assert "line" not in notetree("check", "--json").out


def test_the_manual_lists_exactly_the_rules_that_can_be_skipped(notetree, here):
    pages = "".join(
        (ROOT / "docs/reference" / name).read_text() for name in ("check.md", "formats.md")
    )
    rows = re.findall(r"(?m)^\| (`[a-z].*?) \| (?:error|warning|info) \|", pages)
    codes = re.findall(r"[a-z-]+", " ".join(rows))
    assert set(codes) >= lint_codes()
    assert notetree("check", *(f"--skip={code}" for code in codes)).code == 0
    assert "no rule 'brokenlink'" in notetree("check", "--skip", "brokenlink").err


def test_staged_checks_what_the_commit_would_hold(repo, notetree):
    repo.commit({"old.md": "[[gone]]", "a.md": "Fine."})
    write(repo.root, {"a.md": "[[old]] [[untracked]]"})
    repo.git("add", "a.md")
    write(repo.root, {"a.md": "Fine again.", "untracked.md": "[[gone]]"})
    findings = notetree("check", "--staged", "--json").json["findings"]
    assert [(one["path"], one["target"]) for one in findings] == [("a.md", "untracked")]


def test_staged_finds_a_vault_in_a_folder_when_git_names_its_own(repo, notetree, monkeypatch):
    write(
        repo.root, {"v/.notetree.yaml": "", "v/a.md": "[b](/b.md)", "v/b.md": "", "c.md": "[[x]]"}
    )
    repo.git("add", ".")
    monkeypatch.setenv("GIT_DIR", str(repo.root / ".git"))
    assert notetree("check", "--staged", "v").out == "2 files checked: nothing is wrong\n"


@pytest.mark.parametrize(
    ("domain", "files", "warns"),
    [
        ("code", {"a.md": "", "b.md": "", "p.png": "", "q.png": "", "tool.py": ""}, True),
        ("code", {".obsidian/app.json": "{}", "a.md": "", "a.py": "", "b.py": ""}, True),
        ("code", {"README.md": "", "main.py": ""}, False),
        ("knowtation", {"a.md": ""}, False),
    ],
)
def test_notes_under_muses_code_domain_get_a_warning(found, muse_repo, domain, files, warns):
    about = {".muse/repo.json": json.dumps({"domain": domain})}
    want = [("muse-code-domain", "")] if warns else []
    assert found(files | about) == want
    muse_repo.commit({})
    assert found({}) == want
    assert found({}, "--skip", "muse-code-domain") == []

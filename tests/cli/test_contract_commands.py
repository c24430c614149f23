import json
import unicodedata

import pytest

from notetree import contracts
from support import ROOT, write

NOTE = "---\ntags: [herbs]\n---\n# Café\n\nSECRET\n\n## Beds\n"


@pytest.mark.parametrize(
    "name", ["note_outline", "document_tree", "section_source", "metadata_facets"]
)
def test_each_command_prints_its_contract(notetree, here, name):
    write(here, {"v/a.md": NOTE})
    command = f"get-{name.replace('_', '-')}", "./a.md", "--vault", "v"
    wire = getattr(contracts, name)("a.md", NOTE).model_dump()
    compact = json.dumps(wire, ensure_ascii=False, separators=(",", ":"))
    assert notetree(*command, "--json") == (0, compact + "\n", "")
    readable = notetree(*command).out
    assert "Beds" in readable or "tags: herbs" in readable
    assert "SECRET" not in readable


@pytest.mark.parametrize(
    "path",
    [
        *(
            "/etc/passwd.md",
            "../out.md",
            "C:\\a.md",
            "\\a.md",
            "a\0.md",
            ".env",
            "config/local.yaml",
        ),
        *(".obsidian/a.md", "x/Templates/a.md", "leaves.md", "outside/out.md", "env.md"),
    ],
)
def test_only_notes_of_the_vault_are_read(notetree, here, path):
    write(here.parent, {"out.md": NOTE})
    write(here, dict.fromkeys([".env", ".obsidian/a.md", "x/Templates/a.md"], NOTE))
    write(here, {"config/local.yaml": "memory: {secret: SECRET}"})
    (here / "leaves.md").symlink_to("../out.md")
    (here / "outside").symlink_to("..")
    (here / "env.md").symlink_to(".env")
    code, out, err = notetree("get-note-outline", path, "--json")
    assert (code, out, json.loads(err)["code"]) == (2, "", "RUNTIME_ERROR")
    assert json.loads(err)["error"].startswith("Invalid path: ")


def test_knowtations_exit_codes(notetree, here):
    (here / "folder.md").mkdir()
    assert notetree("get-note-outline", "folder.md") == (
        2,
        "",
        "notetree: Note not found: folder.md\n",
    )
    code, _, err = notetree("get-section-source", "--json")
    assert (code, json.loads(err)["code"]) == (1, "USAGE_ERROR")


def test_a_name_is_found_in_either_unicode_form(notetree, here):
    write(here, {unicodedata.normalize("NFD", "Été/Café.MD"): NOTE})
    assert notetree("get-note-outline", "Été/Café.MD", "--json").json["title"] == "Café"


def test_a_note_at_a_revision(notetree, repo):
    repo.commit({"v/a.md": NOTE})
    repo.commit({"v/a.md": None, "v/b.md": ""})
    result = notetree("get-note-outline", "a.md", "--vault", "v", "--at", "HEAD~", "--json")
    assert result.json["headings"][0]["text"] == "Café"


def test_settings_name_the_vault_and_its_ignored_folders(notetree, here):
    write(here, {"config/local.yaml": "vault_path: v\nignore: [Private]\n"})
    write(here, {"v/private/a.md": NOTE, "v/templates/a.md": NOTE})
    assert notetree("get-note-outline", "private/a.md").code == 2
    assert notetree("get-note-outline", "templates/a.md").code == 0
    write(here, {"config/local.yaml": "ignore: [Private\n"})
    assert "config/local.yaml: invalid YAML" in notetree("get-note-outline", "a.md").err


def test_the_example_settings_load(notetree, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("KNOWTATION_CONFIG", "config/local.example.yaml")
    assert notetree("get-metadata-facets", "Home.md", "--json").json["facets"]["tags"]

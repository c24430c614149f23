"""`ignore` closes what its author meant, or is refused with the cause."""

import json
import unicodedata

import pytest

from notetree_cli.servers import log_to_stderr, warn_of_unmatched_entries
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.settings.local import load_settings
from support import write

SECRET, OPEN = "Private/deep/a.md", "Privateer/a.md"


@pytest.fixture
def readable(notetree, here):
    """Those of `paths` that an outside caller can read under these settings."""

    def check(settings, *paths):
        write(here, {"config/local.yaml": settings} | dict.fromkeys(paths, "# A\n"))
        results = {path: notetree("get-note-outline", f"./{path}") for path in paths}
        assert all(r.code == 0 or "ignore are not read" in r.err for r in results.values()), results
        return [path for path, result in results.items() if result.code == 0]

    return check


@pytest.mark.parametrize(
    "settings",
    [
        "ignore: Private",
        "ignore: Private, templates",
        "ignore: templates;Private",
        "ignore: .git, Private",
        "ignore: Private Diary",
        "ignore:\n  - templates\n    - Private",
        "Ignore:\n  - path: Private",
        "ignore:\n  - Gone\n    - Private",
        "hide: {Private: true}",
        "exclude: {Private: my diary}",
        "vault:\n  ignore_folders: [Private]",
        "private_folders: [Private]",
        "ignore: [Private templates]",
        "ignore: '[Private, templates]'",
        "ignore: [“Private”, meta]",
        "ignore: Diary, ./Private/*, **/{a,b}/**",
        "ignore: ../my vault/Private, ../my vault/Privateer/b.md",
        "ignore:\n  -Private",
        "ignore:\n  -templates\n  -Private\n  -Old Diary",
        "ignore:\n  - templates\n    -Private",
        "ignore:\n  - Private, templates",
        "ignore:\n  - Private\n  -\n",
        "ignore:\n  templates\n  Private",
        "ignore:\n  • templates\n  • Private",
        "ignore: |\n  - templates\n  - Private\n",
        "\ufeffignore:\r\n  - Private\r\n",
        *(f"{key}: [Private]" for key in ("Ignore", "IGNORE", "ingore", "ignored", "exclude")),
        "ignoreFolders: Private",
        "ignore: [meta]\nIgnore: [Private]",
        "muse:\n  url: http://127.0.0.1:1\n  ignore: [Private]",
        "vaults:\n  - id: a\n    ignore: [Private]",
    ],
)
def test_a_slip_in_the_yaml_still_closes(readable, settings):
    assert readable(settings, SECRET, OPEN) == [OPEN]


@pytest.mark.parametrize(
    "entry",
    [
        *("/Private", "./Private/", "//Private", "Private\\", ".\\Private\\*", " PRIVATE "),
        *(
            "Private/*",
            "Private/**",
            "Private/**/*",
            "Private/*/",
            "Private/.*",
            "Private/*.*",
            "Private/**/*.md",
        ),
        *("**/Private/**", "**/Private", "*/Private/*", "Priv*te", "Pr?vate", "[Pp]rivate"),
        *("{Diary,Private}/**", "Private/**/deep", "Private/deep/a.md", "x/../Private"),
        *(
            "my vault/Private",
            "C:\\Users\\ann\\My Vault\\Private",
            "~/my vault/Private",
            "HERE/Private",
        ),
    ],
)
def test_each_way_to_write_a_folder_closes_it(readable, here, entry):
    entry = entry.replace("HERE", str(here))
    assert readable(f"ignore: [{json.dumps(entry)}]", SECRET, OPEN) == [OPEN]


@pytest.mark.parametrize(
    ("entry", "folder", "neighbour"),
    [
        ("2024", "2024", "20245"),
        ("007", "007", "7"),
        ("True", "True", "Truer"),
        ("'Archive - *', x", "x", "y"),
        ("1.10", "1.10", "1.1"),
        ("2024-01-02", "2024-01-02", "2024"),
        (unicodedata.normalize("NFD", "Été"), "éTÉ", "Ete"),
        ("STRASSE", "Straße", "Stras"),
        ("'[Old]'", "[Old]", "Old"),
        ("'[Old]'", "[Old]", "d"),
        ("Priv*te", "Private", "Privacy/State"),
        ("meta My Diary", "My Diary", "Diaries"),
        ("'Smith, John'", "Clients/Smith, John", "John"),
        ("-Inbox", "-Inbox", "Inbox"),
        ("Daily Notes", "x/Daily Notes", "Notes"),
        ("Old Notes, x", "x", "Notes"),
        ("'_*'", "a/_drafts", "a_b"),
        ("Clients/2024", "Clients/2024", "2024"),
        ("my vault/api", "my vault/api", "api"),
    ],
)
def test_an_unusual_name_closes_its_folder_and_no_other(readable, entry, folder, neighbour):
    paths = f"{folder}/a.md", f"{neighbour}/a.md"
    assert readable(f"ignore: [{entry}]", *paths) == [paths[1]]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("ignore: [Private]\nignore: [meta]", "doubled key"),
        ("ignore:\n  folders: [Private]", "list of folder names"),
        ("ignore:\n  - **/Private/**\n", "starts with * needs quotes"),
        ("ignore: [meta, '*', '!Public']", "entry 2 of ignore stands for the whole vault"),
        ("ignore: .", "whole vault"),
        ("ignore: ['../Private']", "outside the vault"),
        ("ignore: ['D:\\Notes\\Private']", "outside the vault"),
    ],
)
def test_what_has_no_plain_meaning_is_refused(notetree, here, settings, cause):
    write(here, {"config/local.yaml": settings, SECRET: "# A\n"})
    code, out, err = notetree("get-note-outline", SECRET)
    assert (code, out, cause in err) == (2, "", True), err


@pytest.mark.parametrize("settings", ["ignore:\n  - #Private  # mine\n", "ignore: #Private\r\n"])
def test_a_name_that_yaml_takes_for_a_comment_is_closed(readable, settings):
    assert readable(settings, "#Private/a.md", OPEN) == [OPEN]


@pytest.mark.parametrize(
    "settings", ["indexer: {exclude: [Private]}", "ignore_case: true", "private_key: Private"]
)
def test_a_setting_with_another_use_closes_nothing(readable, settings):
    assert readable(settings, SECRET, "true/a.md") == [SECRET, "true/a.md"]


@pytest.mark.parametrize(
    ("settings", "is_hidden"),
    [
        ("ignore: Private, templates", True),
        ("ignore: Private Diary", False),
        ("ignore: ['Private, John']", False),
        ("ignore: [Private - a.md]", False),
        ("exclude: [Private]", False),
        ("ignore: ['*', ../Other]", False),
    ],
)
def test_nothing_is_hidden_from_the_owner_on_a_guess(notetree, repo, settings, is_hidden):
    repo.commit({"config/local.yaml": settings, SECRET: "# A\n"})
    repo.write({SECRET: "# B\n"})
    shown = notetree("diff")
    assert (shown.err, SECRET not in shown.out) == ("", is_hidden)


def test_only_a_real_ignore_opens_the_default_folders(readable):
    paths = ("templates/a.md", "data/a.md")
    knowtations = "vector_store: data\ndata_dir: data/\nmemory: {scope: data, capture: [data]}"
    for settings in ("ignore:", "ignore: ''", "Ignore: [x]", knowtations):
        assert readable(settings, *paths) == ["data/a.md"]
    assert readable("ignore: []", *paths) == [*paths]


@pytest.mark.parametrize("own", ["config/local.yaml", "config/local.yml", ".notetree.yaml"])
@pytest.mark.parametrize("outer", ["vault_path: v", "vault_path: v\nignore: [Diary]"])
def test_other_settings_do_not_hide_the_vaults_own(notetree, here, monkeypatch, own, outer):
    write(here / "v", {own: "ignore: [Private]", SECRET: "# A\n", OPEN: "# A\n"})
    write(here, {"config/local.yaml": outer})
    for _ in range(2):
        assert [notetree("get-note-outline", path).code for path in (SECRET, OPEN)] == [2, 0]
        assert not FileFilter(load_settings(here / "v").closed_folders).holds(SECRET)
        monkeypatch.setenv("KNOWTATION_CONFIG", "config/local.yaml")


def test_a_link_to_lost_settings_is_refused(notetree, here):
    write(here, {"config/other": "", SECRET: "# A\n"})
    (here / "config/local.yaml").symlink_to("gone.yaml")
    assert "cannot use the settings" in notetree("get-note-outline", SECRET).err


def test_a_glob_closes_history_too(notetree, repo):
    repo.commit({"config/local.yaml": "ignore: ['**/Priv*/**']", SECRET: "# A\n"})
    repo.write({SECRET: "# B\n"})
    assert notetree("diff").out == "No changes\n"
    assert notetree("get-note-outline", SECRET, "--at", "HEAD").code == 2


def test_a_server_tells_of_an_entry_that_matches_nothing(here, capsys):
    settings = "ignore: [Private, Privte, templates, .git, 'Private, meta', '**/deep']"
    write(here, {"config/local.yaml": settings, SECRET: "# A\n"})
    log_to_stderr()
    warn_of_unmatched_entries({"work": here})
    (line,) = capsys.readouterr().err.splitlines()
    assert (json.loads(line)["entry"], "Priv" in line) == (2, False)

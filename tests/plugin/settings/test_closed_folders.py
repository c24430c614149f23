"""`ignore` closes what it spells. What an earlier reader closed on a guess is refused."""

import asyncio
import json
import os
import subprocess
import sys
import unicodedata

import pytest

from notetree.errors import SettingsError
from notetree_cli.servers import log_closed_folders, log_to_stderr
from notetree_plugin.disk.file_filter import FileFilter
from notetree_plugin.settings.local import closed_in, load_settings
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
        "ignore: [Gone, Private, Old Privateer]",
        "Ignore: [Private]",
        "IGNORE:\n  - Private  # mine\n# - Privateer\n",
        "ignore: #Privateer\n  - Private",
        "\ufeffignore:\r\n  - Private\r\n",
        "<<: {ignore: [Private]}",
    ],
)
def test_a_plain_form_closes(readable, settings):
    assert readable(settings, SECRET, OPEN) == [OPEN]


# Release 0.1.0 closed `Private` or `#Private` under each of these. The number is the line at fault.
GUESSED = {
    "did you mean 'ignore' at the top": [
        *((f"{key}: [Private]", 1) for key in ("ingore", "ignored", "exclude", "private_folders")),
        ("vault_path: .\nignoreFolders: Private", 2),
        ("hide: {Private: true}", 1),
        ("vault:\n  ignore_folders: [Private]", 2),
        ("muse:\n  url: http://127.0.0.1:1\n  ignore: [Private]", 3),
        ("vaults:\n  - id: a\n    ignore: [Private]", 3),
    ],
    "did you mean a list": [
        *(
            (f"ignore: {value}", 1)
            for value in (
                *("Private, Diary", "templates;Private", "Private Diary", "[Private templates]"),
                *("'[Private, templates]'", "[“Private”, meta]", "Diary, ./Private/*"),
                *("['Private, John']", "[Private - a.md]", "[' Private ']", "['[Private]']"),
            )
        ),
        ("ignore:\n  - meta\n  - Private, Diary", 3),
        ("ignore:\r  - meta\r  - Private, Diary", 3),
        ("ignore:\n  - Gone\n    - Private", 2),
        ("ignore:\n  - templates\n    -Private", 2),
        ("ignore:\n  -Private", 1),
        ("ignore:\n  templates\n  Private", 1),
        ("ignore:\n  • templates\n  • Private", 1),
        ("ignore: |\n  - templates\n  - Private\n", 1),
    ],
    "did you mean a path from its root": [
        (f"ignore:\n  - meta\n  - {start}/Private", 3)
        for start in ("~/my vault", "../my vault", "my vault", "HERE", "C:\\Users\\My Vault")
    ],
    "quote one that starts with #": [
        ("ignore:\n  - meta\n  - #Private  # mine\n", 3),
        ("ignore: #Private\r\n", 1),
        ("ignore:\n  - Private\n  -\n", 3),
        ("Ignore:\n  - path: Private", 2),
    ],
    "given twice": [("ignore: [meta]\nIgnore: [Private]", 2)],
}


@pytest.mark.parametrize(
    ("settings", "line", "advice"), [(*case, key) for key in GUESSED for case in GUESSED[key]]
)
def test_what_was_closed_on_a_guess_is_refused(notetree, here, settings, line, advice):
    write(here, {"config/local.yaml": settings.replace("HERE", str(here)), SECRET: "# A\n"})
    code, out, err = notetree("get-note-outline", SECRET)
    assert (code, out) == (2, "")
    assert f"config/local.yaml: line {line}: " in err
    assert advice in err
    assert "Private" not in err
    with pytest.raises(SettingsError):
        closed_in(here, SECRET)


@pytest.mark.parametrize(
    "file", ["config/local.yml", "local.yaml", ".notetree.yaml", ".notetree.yml"]
)
@pytest.mark.parametrize("key", ["ignore", "Exclude"])
def test_ignore_in_another_file_is_refused(notetree, here, file, key):
    write(here, {file: f"dialect: github\n{key}: [Private]", SECRET: "# A\n"})
    code, _, err = notetree("get-note-outline", SECRET)
    assert (code, f"{file}: line 2: " in err, "'ignore' in config/local.yaml" in err) == (2, 1, 1)


@pytest.mark.parametrize("command", ["serve --port 0 --vault", "mcp --vault", "adapter --repo"])
@pytest.mark.parametrize("settings", ["ingore: [Private]", "ignore: Private, Diary"])
def test_no_server_starts_on_refused_settings(notetree, repo, data, command, settings):
    repo.commit({"config/local.yaml": settings, SECRET: "# A\n"})
    code, _, err = notetree(*command.split(), ".")
    assert (code, "config/local.yaml: line 1: " in err) == (2, True)


@pytest.mark.posix("symlinks")
def test_a_link_is_refused_unless_its_folder_is_listed_too(notetree, readable, here):
    write(here, {"config/local.yaml": "ignore: [Link]", SECRET: "# A\n"})
    (here / "Link").symlink_to("Private")
    assert "is a link" in notetree("get-note-outline", SECRET).err
    assert readable("ignore: [Link, Private]", SECRET, OPEN) == [OPEN]


@pytest.mark.parametrize(
    "entry",
    [
        *("/Private", "./Private/", "//Private", "Private\\", ".\\Private\\*", "PRIVATE"),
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
    ],
)
def test_each_way_to_write_a_folder_closes_it(readable, entry):
    assert readable(f"ignore: [{json.dumps(entry)}]", SECRET, OPEN) == [OPEN]


@pytest.mark.parametrize(
    ("entry", "folder", "neighbour"),
    [
        ("2024", "2024", "20245"),
        ("007", "007", "7"),
        ("True", "True", "Truer"),
        ("'Archive - *', x", "x", "y"),
        ("'#Private'", "#Private", "Private"),
        ("Old Notes", "Old Notes", "Notes"),
        ("06 - Inbox", "06 - Inbox", "Inbox"),
        ("1.10", "1.10", "1.1"),
        ("2024-01-02", "2024-01-02", "2024"),
        (unicodedata.normalize("NFD", "Été"), "éTÉ", "Ete"),
        ("STRASSE", "Straße", "Stras"),
        ("'[Old]'", "[Old]", "Old"),
        ("'[Old]'", "[Old]", "d"),
        ("Priv*te", "Private", "Privacy/State"),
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
        ("ignore: [meta,\n '*', '!Public']", "line 2: this entry of 'ignore' stands for the whole"),
        ("ignore: false", "list of folder names"),
        ("muse:\nvault_pth: .", "line 2: 'vault_pth' is no setting; did you mean 'vault_path'?"),
        ("muse:\n  ulr: x", "line 2: 'ulr' is no setting; did you mean 'url'?"),
        ("muse: http://127.0.0.1:1", "'muse' must map"),
        ("deny: [Private]", "'deny' is no setting; there are vault_path, ignore, muse"),
        ("vault_path: [a]", "'vault_path' must be one line of text"),
        ("ignore: .", "whole vault"),
        ("ignore: ['../Private']", "outside the vault"),
        ("ignore: ['D:\\Notes\\Private']", "outside the vault"),
    ],
)
def test_what_has_no_plain_meaning_is_refused(notetree, here, settings, cause):
    write(here, {"config/local.yaml": settings, SECRET: "# A\n"})
    code, out, err = notetree("get-note-outline", SECRET)
    assert (code, out, cause in err) == (2, "", True), err


def test_knowtations_own_keys_close_nothing(readable):
    sections = "air daemon embedding indexer llm mcp memory transcription vault"
    settings = [f"{key}: {{later_option: [Private]}}" for key in sections.split()]
    settings += [f"{key}: Private" for key in ("data_dir", "hub_url", "qdrant_url", "vector_store")]
    assert readable("\n".join(settings), SECRET) == [SECRET]


def test_keys_and_words_count_in_any_case(notetree, here):
    own = "Dialect: GitHub\nRULES: {Broken-Link: Hint}\nFields: {by: Set}"
    write(here, {".notetree.yaml": own, "a.md": "[x](gone.md)"})
    write(here, {name: f"---\nby: [{name}]\n---\n" for name in "bot"})
    write(here, {"config/local.yaml": "Vault_Path: v\nMuse: {URL: u}"})
    assert (notetree("check").code, "[o, t]" in notetree("merge", *"bot").out) == (0, True)
    assert (str(load_settings().vault_path), load_settings().muse_url) == ("v", "u")


@pytest.mark.parametrize(
    ("own", "cause", "meant"),
    [
        ("files:\ndialekt: github", "line 2: 'dialekt' is no setting", "dialect"),
        ("\ndialect: obsidan", "line 2: 'dialect' must be one of", "obsidian"),
        ("rules:\n  brokenlink: off", "line 2: there is no rule", "broken-link"),
        ("rules:\n  broken-link: warn", "line 2: the rule for 'broken-link'", "warning"),
    ],
)
def test_a_slip_in_the_vaults_rules_is_refused(notetree, here, own, cause, meant):
    write(here, {".notetree.yaml": own})
    code, _, err = notetree("check")
    assert (code, cause in err, f"did you mean '{meant}'?" in err) == (2, True, True), err


@pytest.mark.parametrize(
    ("settings", "is_hidden"),
    [
        ("Ignore: [Private]\nunknown: 1", True),
        ("ignore: Private, templates", False),
        ("ignore: Private Diary", False),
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


@pytest.mark.parametrize("outer", ["vault_path: v", "vault_path: v\nignore: [Diary]"])
def test_other_settings_do_not_hide_the_vaults_own(notetree, here, monkeypatch, outer):
    own = "ignore: [Private]\nanother_programs_key: 1"
    write(here / "v", {"config/local.yaml": own, SECRET: "# A\n", OPEN: "# A\n"})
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


@pytest.mark.parametrize(
    ("settings", "is_terminal", "defaults", "listed", "unmatched"),
    [
        ("", False, ["templates", "meta", "node_modules"], [], None),
        ("ignore:\n- Private\n- Privte\n- meta", True, [], ["Private", "Privte", "meta"], "Privte"),
        (
            "ignore:\n- Private\n- Privte",
            False,
            [],
            ["local.yaml:2", "local.yaml:3"],
            "local.yaml:3",
        ),
    ],
)
def test_the_start_says_what_is_closed_and_a_log_gets_no_name(
    here, capsys, monkeypatch, settings, is_terminal, defaults, listed, unmatched
):
    write(here, {"config/local.yaml": settings, SECRET: "# A\n"})
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    log_to_stderr()
    log_closed_folders({"work": here})
    closed, *warnings = map(json.loads, (err := capsys.readouterr().err).splitlines())
    assert (closed["by_default"], closed["by_ignore"]) == ([*defaults, ".*"], listed)
    assert [warning["entries"] for warning in warnings] == ([[unmatched]] if unmatched else [])
    assert ("Priv" in err) == is_terminal


@pytest.mark.parametrize("command", ["serve --vault", "adapter --repo"])
def test_a_server_says_so_as_it_starts(notetree, repo, data, monkeypatch, command):
    repo.commit({OPEN: "# A\n"})
    monkeypatch.setattr("notetree_bridge.http.serving.listen", _start_and_stop)
    assert '"by_default": ["templates", "meta", ' in notetree(*command.split(), ".").err


def _start_and_stop(app, _host, _port, announce):
    announce("here")

    async def run():
        async with app.router.lifespan_context(app):
            pass

    asyncio.run(run())


def test_another_programs_file_in_the_working_directory_stops_no_token(notetree, here, data):
    write(here, {"local.yaml": "exclude: [build]\n"})
    assert notetree("token", "--sub", "ann").code == 0


def test_the_owner_is_told_where_ignore_belongs(notetree, here):
    write(here, {".notetree.yaml": "ignore: [Private]\n", "a.md": "# A\n"})
    assert "move it to config/local.yaml" in notetree("check").err


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere file names are always Unicode")
def test_an_entry_that_the_locale_cannot_spell_is_refused(here):
    write(here, {"config/local.yaml": "ignore: [Privé]\n", "a.md": "# A\n"})
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "notetree_cli", "get-note-outline", "a.md"]
    done = subprocess.run(command, capture_output=True, env=os.environ | ascii_only)
    assert done.returncode == 2
    assert b"line 1" in done.stderr and b"PYTHONUTF8=1" in done.stderr

"""Laws on seeded vaults: `mv` keeps every link, and the cache changes no result."""

import os
import posixpath
import random
import re
import subprocess
import sys
from collections import Counter
from urllib.parse import quote, unquote

import pytest

from support import files_in, write

SEEDS = int(os.environ.get("NOTETREE_EXAMPLES", "300")) // 5
FOLDERS = ["", "a/", "a/b c/", "d/"]
NAMES = ["Plan", "My trip", "Café", "It's", "~Inbox", "www.shop"]
OBSIDIAN, SITE, LOGSEQ = ".obsidian/app.json", ".vitepress/config.ts", "logseq/config.edn"
HEADINGS = ["Notes", "Set up", "Bees & hens", "Été", "Kit"]
# Each link has a number of its own as its label, and each note, section and file one as its text.
LINK = re.compile(r"\[\[([^]|]*)\|(L\d+)\]\]|\[(L\d+)\]\(([^)]*)\)")
# A link in a base. A tag in Logseq can have no label, so its number stands before it.
OTHER_LINK = re.compile(
    r'link\("(?P<a>[^"]*)", "(L\d+)"\)'
    r"|(L\d+)(?: #\[\[(?P<b>.*?)\]\]| #(?P<c>\S+)|\ntags:: (?P<d>.*))"
)


def slug(heading):
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def sections_of(text):
    """Each heading's level and text, its slug, and the mark of its section."""
    seen = Counter()
    for hashes, heading, mark in re.findall(r"(?m)^(#+) (.*)\n\n([NS]\d+)", text):
        number, seen[slug(heading)] = seen[slug(heading)], seen[slug(heading)] + 1
        yield len(hashes), heading, slug(heading) + f"-{number}" * bool(number), mark


def file_reached(files, path, target, is_wiki):
    """The file or folder that a link's target names."""
    folder, spellings = posixpath.dirname(path), [unquote(target) + e for e in ("", ".md", ".mdx")]
    if not target:
        return path
    if LOGSEQ in files:
        return f"pages/{target.strip('[]')}.md"
    if not is_wiki and re.match(r"www\.\w+\Z", target):
        return ""
    if not is_wiki or target.startswith("."):
        paths = [posixpath.normpath(posixpath.join(folder, one)).lstrip("/") for one in spellings]
        return next((one for one in paths if one in files), paths[0])
    name = target if target.endswith((".md", ".png", ".base")) else f"{target}.md"
    alike = sorted((len(one), one) for one in files if one.endswith(f"/{name}"))
    below = [one for one in alike if folder and one[1].startswith(f"{folder}/")]
    return name if name in files else next((one for _, one in below + alike), "")


def reached(files, path, wiki, markdown):
    """The marks that a link leads to, by rules written apart from the product's."""
    target, _, anchor = (wiki or markdown).partition("#")
    file = file_reached(files, path, target, not markdown)
    if target.endswith("/"):
        return re.findall(r"F\d+", files.get(f"{file}/mark.txt", ""))
    text = files.get(file, "")
    if anchor.startswith("^"):
        return re.findall(rf"(S\d+).* \{anchor}\n", text)
    if not anchor:
        # Only in Obsidian can every link to a merged note name the heading above its text.
        return re.findall(r"N\d+", text)[: 1 if OBSIDIAN in files else None]
    # In Obsidian a Markdown link may give a heading's words in the place of its slug.
    wanted, above = unquote(anchor).split("#"), 0
    is_slug = markdown and unquote(anchor) == slug(unquote(anchor))
    for level, heading, address, mark in sections_of(text):
        if wanted == [address] if is_slug else heading == wanted[0] and level > above:
            wanted, above = wanted[1:], level
            if not wanted:
                return [mark]
    return []


def destinations(root):
    files = {name: (root / name).read_text() for name in files_in(root)}
    found = {}
    for path, text in files.items():
        for wiki, one, other, markdown in LINK.findall(text):
            found[one or other] = reached(files, path, wiki, markdown)
        for link in OTHER_LINK.finditer(text):
            found[link[2] or link[3]] = reached(
                files, path, "".join(link.groupdict("").values()), ""
            )
    return found


def generated_pages(chance):
    marks = iter(range(1000))

    def tag(_):
        name, label = chance.choice(NAMES[:4]), f"L{next(marks)}"
        forms = [f"{label} #[[{name}]]", f"{label}\ntags:: {name}"]
        return chance.choice([*forms, *[f"{label} #{name}"] * name.isalpha()])

    pages = {f"pages/{name}.md": f"- N{next(marks)}\n- @\n- @\n- @\n" for name in NAMES[:4]}
    return {path: re.sub("@", tag, text) for path, text in pages.items()} | {LOGSEQ: "{}"}


def generated(chance, sign=OBSIDIAN):
    """Return a vault whose links have every form that its dialect knows."""
    marks, is_site = iter(range(1000)), sign == SITE
    stems = chance.sample([f"{folder}{name}" for folder in FOLDERS for name in NAMES], 6)
    paths = [stem + chance.choice([".md", ".mdx" if is_site else ".md"]) for stem in stems]
    files = {f"{folder}p q.png": f"N{next(marks)}" for folder in chance.sample(FOLDERS, 2)}
    # A folder is known by a file in it.
    files |= {f"{folder}mark.txt": f"F{next(marks)}" for folder in FOLDERS[1:]}
    for path in paths:
        files[path] = f"N{next(marks)} @\n"
        for heading in chance.choices(HEADINGS, k=3):
            mark = next(marks)
            files[path] += f"\n{'#' * chance.randint(1, 3)} {heading}\n\nS{mark} @ @ ^b{mark}\n"
    if not is_site:
        files[paths[0]] += "\n```dataview\nLIST FROM @\n```\n"
        files["d/Shelf.base"] = f"formulas:\n  N{next(marks)}: list(@,@)\n"

    def link(path, is_query):
        file, label = chance.choice(sorted(files)), f"L{next(marks)}"
        _, heading, address, mark = chance.choice([*sections_of(files[file])] or [[""] * 4])
        relative = posixpath.relpath(file, posixpath.dirname(path) or ".")
        if is_query:
            name = chance.choice([file := chance.choice(paths), posixpath.basename(file)])[:-3]
            return f'link("{name}", "{label}")' if path.endswith(".base") else f"[[{name}|{label}]]"
        if file.endswith("mark.txt"):
            return f"[{label}]({quote(posixpath.dirname(relative) or '.')}/)"
        is_own = file == path and chance.random() < 0.7
        if is_site or chance.random() < 0.4:
            if file in paths and chance.random() < 0.5:
                relative = posixpath.splitext(chance.choice([f"./{relative}", f"/{file}"]))[0]
            anchor = f"#{address}" * (is_own or (bool(mark) and chance.random() < 0.6))
            return f"[{label}]({quote(relative) * (not is_own)}{anchor})"
        name = chance.choice([file, posixpath.basename(file), f"./{relative}"]).removesuffix(".md")
        anchor = chance.choice([f"#{heading}", f"#^b{mark[1:]}", *[""] * (not is_own)])
        return f"[[{name * (not is_own)}{anchor * bool(mark)}|{label}]]"

    def linked(path, text):
        is_base = path.endswith(".base")
        return re.sub("(FROM )?@", lambda at: at[0][:-1] + link(path, is_base or at[1]), text)

    return {path: linked(path, text) for path, text in files.items()} | {sign: "{}"}


def any_move(chance, root):
    paths = sorted(path for path in files_in(root) if not path.endswith((".txt", ".edn", ".ts")))
    path, kind = chance.choice(paths), chance.random()
    if (root / LOGSEQ).exists():
        renamed = f"pages/{chance.choice([*NAMES, 'Kit'])}.md"
        return ("--merge", path, chance.choice(paths)) if kind < 0.3 else (path, renamed)
    if kind < 0.2 and "/" in path:
        return (
            f"{posixpath.dirname(path)}/",
            f"./{chance.choice(FOLDERS)}{chance.choice(['', 'e', 'f/g'])}",
        )
    if kind < 0.4:
        return "--merge", f"./{path}", f"./{chance.choice(paths)}"
    headings = [heading for _, heading, *_ in sections_of((root / path).read_text())]
    new = f"./{chance.choice(FOLDERS)}{chance.choice([*NAMES, 'p q'])}{posixpath.splitext(path)[1]}"
    if not headings or chance.random() < 0.4:
        return path, new
    heading = chance.choice(headings)
    section = f"{path}#{heading}" + "[1]" * (headings.count(heading) > 1)
    return section, chance.choice([new, f"#{chance.choice([*HEADINGS, 'New one'])}"])


@pytest.mark.parametrize("seed", range(SEEDS))
def test_after_any_mv_every_link_leads_where_it_led(notetree, here, seed):
    chance, sign = random.Random(seed), [OBSIDIAN, SITE, OBSIDIAN, SITE, OBSIDIAN, LOGSEQ][seed % 6]
    write(here, generated_pages(chance) if sign == LOGSEQ else generated(chance, sign))
    done = 0
    for _ in range(8):
        before, findings = files_in(here), notetree("check", "--json").json["findings"]
        working = {label: marks[0] for label, marks in destinations(here).items() if marks}
        if notetree("mv", *any_move(chance, here)).code:
            assert files_in(here) == before
            continue
        done += 1
        now = destinations(here)
        assert [label for label, mark in working.items() if mark not in now[label]] == []
        assert len(notetree("check", "--json").json["findings"]) <= len(findings)
        words = [
            sorted(re.findall(r"[NSLF]\d+", "".join(f.values()))) for f in (before, files_in(here))
        ]
        assert words[0] == words[1]
    assert done


COMMANDS = [("check",), ("check", "--since", "HEAD"), ("diff", "--json")]


def edit(chance, root):
    """By hand, so that links break. One note keeps its size and its time."""
    gone, renamed, sly = chance.sample(sorted(root.rglob("*.md"), key=lambda p: p.parts), 3)
    gone.unlink()
    renamed.write_text(renamed.read_text().replace("# ", "# Old "))
    status = sly.stat()
    sly.write_text(re.sub(r"\^b(?=\d+\n)", "^c", sly.read_text()))
    os.utime(sly, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize("seed", range(3))
def test_results_are_equal_whatever_the_cache(notetree, any_repo, monkeypatch, seed):
    chance = random.Random(seed)
    any_repo.commit(generated(chance))
    notetree("check")
    (cache,) = any_repo.root.glob(".*/notetree/cache/links")
    stale = cache.read_bytes()
    edit(chance, any_repo.root)
    at = chance.randrange(len(stale))
    flipped = stale[:at] + bytes([stale[at] ^ 1]) + stale[at + 1 :]
    for command in COMMANDS:
        with monkeypatch.context() as patch:
            patch.setenv("NOTETREE_CACHE", "0")
            cache.unlink()
            want = notetree(*command)
            assert not cache.exists()
        assert "broken-link" in want.out
        for content in (stale, stale[:at], flipped, chance.randbytes(99), b""):
            cache.write_bytes(content)
            assert notetree(*command) == notetree(*command) == want
    cache.unlink()
    cache.mkdir()
    assert notetree(*command) == want


def test_two_processes_at_once_agree(notetree, repo):
    repo.commit(generated(chance := random.Random(1)))
    edit(chance, repo.root)
    started = [
        subprocess.Popen([sys.executable, "-m", "notetree_cli", *command], stdout=subprocess.PIPE)
        for command in COMMANDS * 2
    ]
    outputs = [process.communicate()[0].decode() for process in started]
    assert outputs == [notetree(*command).out for command in COMMANDS * 2]


@pytest.mark.parametrize("command", [*COMMANDS, ("diff", "HEAD~1", "HEAD"), ("mv", "b", "c")])
def test_the_cache_holds_no_body_and_forgets_a_deleted_note(notetree, any_repo, command):
    any_repo.write({"l.md": "[Private][]", "q.md": "[x](b.md?Private)"})
    any_repo.commit({"a.md": "# Diagnosis\n", "b.md": "# Kept\n\nPrivate [label](a.md#x).\n"})
    notetree("check")
    (folder,) = any_repo.root.glob(".*/notetree/cache")
    assert set(re.findall("Diagnosis|Private|label", (folder / "links").read_text())) == {
        "Diagnosis"
    }
    any_repo.commit({"a.md": None})
    notetree(*command)
    assert not any("Diagnosis" in file.read_text() for file in folder.iterdir())


def test_a_first_run_in_several_processes_finds_the_same(notetree, repo, monkeypatch):
    repo.commit(generated(chance := random.Random(2)))
    edit(chance, repo.root)
    want, cache = notetree("check"), repo.root / ".git/notetree/cache/links"
    entries = sorted(cache.read_text().split("\n")[1:])
    cache.unlink()
    monkeypatch.setattr("notetree_plugin.links.cache._NOTES_FOR_A_WORKER", 2)
    assert notetree("check") == want
    assert sorted(cache.read_text().split("\n")[1:]) == entries

"""Replay whole merges of real vaults through `git merge` and through `sync`, and count outcomes.

Only the merges on which git stops by itself count. Each is cut down to the files that a side
changed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from notetree.errors import NotetreeError
from notetree.formats.registry import is_obsidian_data_file, read_document
from notetree.records.json_text import load
from notetree.text.encoding import decode_note
from notetree_plugin.git.process import git, line, records, try_git

OUTCOMES = ("merged by git merge", "merged by solve", "stopped")
SYNCED = ("synced with no copy", "synced with copies", "not synced")
BROKEN = "files left that do not parse, though both sides' did"
ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    **{f"GIT_{who}_NAME": "a" for who in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{who}_EMAIL": "a@example.org" for who in ("AUTHOR", "COMMITTER")},
}


def merges_in(repository: Path) -> Iterator[tuple[Path, list[str]]]:
    """The base and the two parents of each merge."""
    merges = git(repository, "rev-list", "--all", "--min-parents=2", "--max-parents=2", "--parents")
    for _, *parents in map(str.split, merges.decode().splitlines()):
        bases = try_git(repository, "merge-base", "--all", *parents).stdout.decode().split()
        if len(bases) == 1:
            yield repository, [*bases, *parents]


def lay_out(repository: Path, commits: list[str], root: Path) -> None:
    """The branches `main` and `theirs`. A file that the repository lacks is left out."""
    git(root, "init", "--initial-branch=main")
    objects = line(git(repository, "rev-parse", "--path-format=absolute", "--git-path", "objects"))
    (root / ".git/objects/info/alternates").write_text(f"{objects}\n")
    listings = (records(git(root, "ls-tree", "-rz", commit)) for commit in commits)
    trees = [{entry.partition("\t")[2]: entry for entry in listing} for listing in listings]
    changed = [p for p in set().union(*trees) if len({tree.get(p) for tree in trees}) > 1]
    blobs = {tree[path].split()[2] for tree in trees for path in changed if path in tree}
    answers = git(root, "cat-file", "--batch-check", stdin="\n".join([*blobs, ""]).encode())
    found = {answer.split()[0] for answer in answers.decode().splitlines() if " blob " in answer}
    paths = [p for p in changed if all(t[p].split()[2] in found for t in trees if p in t)]
    made: list[str] = []
    for tree in trees:
        git(root, "read-tree", "--empty")
        entries = "".join(f"{tree[path]}\0" for path in paths if path in tree)
        git(root, "update-index", "-z", "--index-info", stdin=os.fsencode(entries))
        parent = ["-p", made[0]] if made else []
        made.append(line(git(root, "commit-tree", line(git(root, "write-tree")), *parent)))
    git(root, "branch", "theirs", made[2])
    git(root, "branch", "ours", made[1])
    git(root, "reset", "--hard", made[1])


def replay(repository: Path, commits: list[str]) -> list[str]:
    """How far the merge got, and `BROKEN` for each such file. Nothing if git merges it alone."""
    with tempfile.TemporaryDirectory() as folder:
        lay_out(repository, commits, root := Path(folder))
        if not try_git(root, "merge-tree", "--write-tree", "main", "theirs").returncode:
            return []
        run = partial(subprocess.run, cwd=root, capture_output=True)
        run([sys.executable, "-m", "notetree_cli", "git", "install"])
        outcome = OUTCOMES[0]
        if try_git(root, "merge", "--no-edit", "theirs").returncode:
            run([sys.executable, "-m", "notetree_cli", "solve"])
            outcome = OUTCOMES[2] if git(root, "ls-files", "--unmerged") else OUTCOMES[1]
        tags = [outcome, *(BROKEN for _ in _broken_files(root))]
    return [*tags, replay_sync(repository, commits)]


def replay_sync(repository: Path, commits: list[str]) -> str:
    """Sync with the other side as the upstream, and return the outcome."""
    with tempfile.TemporaryDirectory() as folder:
        (root := Path(folder, "vault")).mkdir()
        lay_out(repository, commits, root)
        git(root, "clone", "--bare", "--shared", ".", "../remote.git")
        git(root, "remote", "add", "origin", "../remote.git")
        git(root, "push", "--force", "origin", "theirs:main")
        git(root, "branch", "--set-upstream-to=origin/main")
        command = [sys.executable, "-m", "notetree_cli", "sync"]
        if subprocess.run(command, cwd=root, capture_output=True, check=False).returncode:
            return SYNCED[2]
        return SYNCED[b'"copy":' in git(root, "log", "-1", "--format=%B")]


def _broken_files(root: Path) -> Iterator[str]:
    for path in set(records(git(root, "ls-files", "-z"))):
        if (path.endswith(".json") or is_obsidian_data_file(path)) and (root / path).is_file():
            sides = (try_git(root, "show", f"{side}:{path}").stdout for side in ("ours", "theirs"))
            if not _parses(path, (root / path).read_bytes()) and all(
                _parses(path, s) for s in sides
            ):
                yield path


def _parses(path: str, data: bytes) -> bool:
    try:
        text = decode_note(data)
        _ = read_document(text, path) if path.endswith(".base") else load(text)
    except NotetreeError:
        return False
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", type=Path, nargs="+", metavar="REPOSITORY")
    merges = [merge for one in parser.parse_args().repositories for merge in merges_in(one)]
    os.environ.update(ENVIRONMENT)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        counts = Counter(tag for tags in pool.map(lambda one: replay(*one), merges) for tag in tags)
    total = sum(counts[outcome] for outcome in OUTCOMES)
    print(f"git stops on {total} of {len(merges)} merges")
    for outcome in (*OUTCOMES, *SYNCED) if total else ():
        print(f"  {outcome:<22}{counts[outcome]:>6}{counts[outcome] / total:>8.1%}")
    print(f"{BROKEN}: {counts[BROKEN]}")


if __name__ == "__main__":
    main()

"""Replay the merges of a git repository, and print notetree's scores beside git's."""

import argparse
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.corpus import SIDES, read_cases
from benchmarks.merge_scores import HARMS, OUTCOMES, harms, outcome
from notetree import NotetreeError, merge_text
from notetree.markdown.parse import is_note_path
from notetree_plugin.git.process import git, line, records, try_git

Case = dict[str, str]


def cases_in(repository: Path) -> Iterator[Case]:
    """Each note that both parents of a merge commit changed, and changed differently."""
    merges = git(repository, "rev-list", "--all", "--min-parents=2", "--max-parents=2", "--parents")
    for commit, ours, theirs in map(str.split, merges.decode().splitlines()):
        base = line(try_git(repository, "merge-base", "--all", ours, theirs).stdout)
        if len(base.split()) != 1:
            continue
        paths = _modified(repository, base, ours) & _modified(repository, base, theirs)
        for path in sorted(paths & _modified(repository, ours, theirs) if paths else ()):
            revisions = dict(zip((*SIDES, "resolved"), (base, ours, theirs, commit), strict=True))
            try:
                yield {
                    name: git(repository, "cat-file", "blob", f"{revision}:{path}").decode()
                    for name, revision in revisions.items()
                }
            except (NotetreeError, UnicodeDecodeError):
                continue


def _modified(repository: Path, old: str, new: str) -> set[str]:
    changed = git(repository, "diff-tree", "-r", "-z", "--name-only", "--diff-filter=M", old, new)
    return set(filter(is_note_path, records(changed)))


def git_merge(case: Case) -> str | None:
    with tempfile.TemporaryDirectory() as scratch:
        for side in SIDES:
            Path(scratch, side).write_bytes(case[side].encode())
        done = try_git(Path(scratch), "merge-file", "--stdout", "ours", "base", "theirs")
    return None if done.returncode else done.stdout.decode()


def _tags(case: Case, text: str | None) -> list[str]:
    if text is None:
        return ["conflict"]
    return [
        outcome(text, case["resolved"]),
        *harms(case["base"], case["ours"], case["theirs"], text, case["resolved"]),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a git repository, or a file of merge cases")
    parser.add_argument("--limit", type=int, help="replay only so many notes")
    arguments = parser.parse_args()
    cases = (
        cases_in(arguments.source) if arguments.source.is_dir() else read_cases(arguments.source)
    )
    counts: Counter[tuple[str, str, str]] = Counter()
    for case in islice(cases, arguments.limit):
        by_git, result = git_merge(case), merge_text(case["base"], case["ours"], case["theirs"])
        group = "git stops" if by_git is None else "git merges"
        for merger, text in (("git", by_git), ("notetree", result.text if result.clean else None)):
            same = ["same as git"] if text is not None and text == by_git else []
            counts.update((group, merger, tag) for tag in ("cases", *_tags(case, text), *same))
    for group in ("git stops", "git merges"):
        total = counts[group, "git", "cases"]
        print(f"{f'{group}: {total} notes':<28}{'git':>14}{'notetree':>16}")
        for tag in (*OUTCOMES, *HARMS, "same as git") if total else ():
            found = (counts[group, merger, tag] for merger in ("git", "notetree"))
            print(f"  {tag:<24}" + "".join(f"{n:>8}{n / total:>8.1%}" for n in found))


if __name__ == "__main__":
    main()

"""What git does to a file between its store and the disk, as the file's attributes say.

notetree reads a file's *content*: what is stored, with a clean filter (git-crypt, LFS) undone.
So a `working-tree-encoding` is no part of it, as git stores such a file as UTF-8.
"""

import os
import tempfile
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from notetree.errors import NotTextError, RepositoryError
from notetree.limits import check_note_size
from notetree_plugin.git.process import Pipe, git, line, records, try_git

FILTER, ENCODING = "filter", "working-tree-encoding"
_NAMES = (FILTER, ENCODING, "merge", "conflict-marker-size")


def filters_of(folder: Path, paths: Iterable[str], timeout: float) -> dict[str, str]:
    """Return the name of the filter of each path that has one. The paths start at `folder`."""
    names = b"".join(os.fsencode(f"./{path}\0") for path in paths)
    found = records(
        git(folder, "check-attr", "--stdin", "-z", FILTER, stdin=names, timeout=timeout)
    )
    return {
        path.removeprefix("./"): name
        for path, name in zip(found[::3], found[2::3], strict=True)
        if name not in ("unspecified", "set", "unset")
    }


def ignored_among(folder: Path, paths: Iterable[str], *, even_if_tracked: bool) -> set[str]:
    """Return those of some paths that git's ignore rules fit."""
    options = ["--no-index"] if even_if_tracked else []
    found = _check_ignore(folder, paths, *options)
    return {path.removeprefix("./") for path in found}


def ignored_places(folder: Path) -> list[str]:
    """Return the untracked files that git ignores.

    A folder that holds only ignored files is listed as a whole, with a slash at its end.
    """
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    return records(try_git(folder, *listing).stdout)


def ignoring_files(folder: Path, paths: Iterable[str]) -> dict[str, str]:
    """Map each untracked path that git ignores to the file whose rule ignores it.

    That file's path starts at the top of the repository.
    """
    found = _check_ignore(folder, paths, "--verbose")
    rules = zip(found[::4], found[2::4], found[3::4], strict=True)
    return {path.removeprefix("./"): file for file, rule, path in rules if rule[0] != "!"}


def _check_ignore(folder: Path, paths: Iterable[str], *options: str) -> list[str]:
    names = b"".join(os.fsencode(f"./{path}\0") for path in paths)
    found = try_git(folder, "check-ignore", *options, "--stdin", "-z", stdin=names, timeout=10)
    if found.returncode > 1:
        raise RepositoryError("git check-ignore failed")
    return records(found.stdout)


def checked_out_files(
    root: Path,
    commit: str,
    paths: Collection[str],
    scratch: Path,
    env: Mapping[str, str] | None = None,
    *,
    by_own_attributes: bool = False,
) -> dict[str, bytes]:
    """Return some files of a commit, whatever their size, as git would write them to the disk.

    A `.gitattributes` on disk counts before the commit's, unless it is `by_own_attributes`.
    """
    folder = Path(tempfile.mkdtemp(dir=scratch))
    env = {**(env or {}), "GIT_INDEX_FILE": f"{folder}.index"}
    if by_own_attributes:
        # With an empty working tree, git reads the attributes from the index.
        env["GIT_WORK_TREE"] = str(folder)
    git(root, "read-tree", commit, env=env)
    names = os.fsencode("".join(f"{path}\0" for path in paths))
    git(root, "checkout-index", f"--prefix={folder}/", "-z", "--stdin", stdin=names, env=env)
    return {path: (folder / path).read_bytes() for path in paths}


class Filters:
    """Paths are from the root. `close` ends the process that answers for attributes."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._pipe = Pipe(root, "check-attr", "--stdin", "-z", *_NAMES)
        self._known: dict[str, dict[str, str]] = {}

    def close(self) -> None:
        self._pipe.close()

    def attributes(self, path: str) -> dict[str, str]:
        """Those that are specified. A value may be `set` or `unset`."""
        if path not in self._known:
            answers, answer = self._pipe.ask(os.fsencode(path) + b"\0"), b""
            while answer.count(b"\0") < 3 * len(_NAMES):
                if not (more := os.read(answers.fileno(), 65536)):
                    break
                answer += more
            fields = os.fsdecode(answer).split("\0")
            pairs = zip(fields[1::3], fields[2::3], strict=False)
            self._known[path] = {name: value for name, value in pairs if value != "unspecified"}
        return self._known[path]

    def has(self, path: str, name: str) -> bool:
        return self.attributes(path).get(name, "unset") not in ("set", "unset")

    def marker_size(self, path: str) -> int:
        size = self.attributes(path).get("conflict-marker-size", "")
        return int(size) if size.isdigit() and int(size) else 7

    def are_alike(self, paths: Iterable[str]) -> bool:
        """If not, text that goes from one of them to another may lose its encryption."""
        return len({self.has(p, FILTER) and self.attributes(p)[FILTER] for p in paths}) < 2

    def checked_out(self, path: str, version: str) -> bytes:
        """A stored version, as git would write it to the disk."""
        return git(self._root, "cat-file", "--filters", f"--path={path}", version)

    def as_checked_out(self, path: str, content: bytes) -> bytes:
        """Return a file's content as git would write it to the disk."""
        return self.checked_out(path, self.store(path, content))

    def smudged(self, path: str, version: str) -> bytes:
        """The content of a version of a file that has a filter."""
        check_note_size(len(data := self.checked_out(path, version)))
        return data

    def store(self, path: str, content: bytes) -> str:
        """Returns its version."""
        how = f"--path={path}" if self.has(path, FILTER) else "--no-filters"
        return line(git(self._root, "hash-object", "-w", "--stdin", how, stdin=content))

    def content_of(self, path: str, on_disk: bytes) -> bytes:
        if self.has(path, FILTER) or not self.has(path, ENCODING):
            return on_disk
        # Git converts only as it stores, so it is given a store that is thrown away.
        with tempfile.TemporaryDirectory() as scratch:
            env = {"GIT_OBJECT_DIRECTORY": scratch}
            arguments = ("hash-object", "-w", "--stdin", f"--path={path}")
            try:
                version = line(git(self._root, *arguments, stdin=on_disk, env=env))
            except RepositoryError:
                raise NotTextError(f"the file is not in its {ENCODING}") from None
            return git(self._root, "cat-file", "blob", version, env=env)

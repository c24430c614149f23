"""Ask git about a path's attributes and ignore rules, and run its filters on file contents.

notetree reads a file's *content*, which is the stored blob with any clean filter (git-crypt, LFS)
undone. A `working-tree-encoding` is not applied to content, since git stores such a file as UTF-8.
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
    """Map each of `paths` that has a git filter to that filter's name, such as `git-crypt`.

    The paths are relative to `folder`.
    """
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
    """Return the `paths` that match git's ignore rules. They are relative to `folder`.

    A tracked file is returned only with `even_if_tracked`.
    """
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
    """Map each of `paths` that is untracked and ignored to the ignore file whose rule matches it.

    That file, such as `.gitignore`, is given relative to the top of the repository.
    """
    found = _check_ignore(folder, paths, "--verbose")
    rules = zip(found[::4], found[2::4], found[3::4], strict=True)
    return {path.removeprefix("./"): file for file, rule, path in rules if rule[0] != "!"}


def _check_ignore(folder: Path, paths: Iterable[str], *options: str) -> list[str]:
    """Run `git check-ignore` with `options` on `paths`, and return the fields of its output."""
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
    """Return the bytes that a checkout of `commit` would write to each of `paths`, by path.

    They are checked out below `scratch`, with no size limit. A `.gitattributes` in the working tree
    takes precedence over the commit's, unless `by_own_attributes` is set.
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
    """Looks up git attributes, and converts files between their stored and checked-out forms.

    Paths are relative to the repository's `root`. Call `close` to end the `git check-attr` process.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._pipe = Pipe(root, "check-attr", "--stdin", "-z", *_NAMES)
        self._known: dict[str, dict[str, str]] = {}

    def close(self) -> None:
        self._pipe.close()

    def attributes(self, path: str) -> dict[str, str]:
        """Return the filter, encoding, merge and marker-size attributes of `path`, by their names.

        Unspecified attributes are left out. A value may be git's word `set` or `unset`.
        """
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
        """Return whether the attribute `name` has a value for `path`, as in `filter=git-crypt`."""
        return self.attributes(path).get(name, "unset") not in ("set", "unset")

    def marker_size(self, path: str) -> int:
        """Return the length of conflict markers for `path`: its `conflict-marker-size`, or 7."""
        size = self.attributes(path).get("conflict-marker-size", "")
        return int(size) if size.isdigit() and int(size) else 7

    def are_alike(self, paths: Iterable[str]) -> bool:
        """Return whether all `paths` have the same git filter, or all have none.

        If they do not, text that moves between them may lose its encryption.
        """
        return len({self.has(p, FILTER) and self.attributes(p)[FILTER] for p in paths}) < 2

    def checked_out(self, path: str, version: str) -> bytes:
        """Return the blob with the id `version` as a checkout would write it to `path`."""
        return git(self._root, "cat-file", "--filters", f"--path={path}", version)

    def as_checked_out(self, path: str, content: bytes) -> bytes:
        """Return `content` as a checkout would write it to `path`. This also stores a blob."""
        return self.checked_out(path, self.store(path, content))

    def smudged(self, path: str, version: str) -> bytes:
        """Return the blob `version` with the filter for `path` undone, as by decrypting it.

        Raise `TooLargeError` if the result is above the size limit for notes.
        """
        check_note_size(len(data := self.checked_out(path, version)))
        return data

    def store(self, path: str, content: bytes) -> str:
        """Store `content` as a git blob, through any filter for `path`, and return its id."""
        how = f"--path={path}" if self.has(path, FILTER) else "--no-filters"
        return line(git(self._root, "hash-object", "-w", "--stdin", how, stdin=content))

    def content_of(self, path: str, on_disk: bytes) -> bytes:
        """Convert a file's bytes `on_disk` from their `working-tree-encoding` to UTF-8.

        A file that lacks that attribute, or that has a filter, is returned unchanged.
        """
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

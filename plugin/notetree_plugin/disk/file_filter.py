"""Decide which files belong to a vault, and map its paths to their stored spellings."""

import fnmatch
import re
from collections.abc import Iterable, Iterator
from itertools import islice, product
from posixpath import normpath
from unicodedata import normalize

from notetree.paths import is_dotted
from notetree.text.words import nfc

# The folders that Knowtation ignores when its settings list none.
KNOWTATION_IGNORE = ("templates", "meta", "node_modules")
# The folders that even the owner's commands skip, and that no link can point into.
OWNER_IGNORE = ("node_modules",)
_STORES = (".git", ".muse")
_MAX_SPELLINGS = 256


class FileFilter:
    """Decides which paths belong to a vault: all but dot-files, dot-folders and ignored paths.

    `ignored` holds names, paths and globs. Each matches at any depth, ignoring letter case.
    `folder` is the vault's path inside its repository, if the vault is not at the root.
    """

    def __init__(self, ignored: Iterable[str], folder: str = ".") -> None:
        self._prefix = "" if folder == "." else nfc(folder) + "/"
        self._ignored = [*ignored]
        choices = (
            choice for entry in self._ignored for choice in islice(_choices(entry), _MAX_SPELLINGS)
        )
        # Every pattern is also matched literally: `[Archive]` is a folder's name as well as a glob.
        self._names = [f"/{name}/" for name in map(bare_pattern, choices) if name]
        globs = [name for name in self._names if re.search(r"[*?[]", name)]
        self._name_globs = [_compiled(glob.strip("/")) for glob in globs if glob.count("/") == 2]
        self._path_globs = [_compiled(f"*{glob}*") for glob in globs if glob.count("/") > 2]

    def at(self, folder: str) -> "FileFilter":
        """Return a filter with the same ignore list, for a vault in `folder` of its repository."""
        return FileFilter(self._ignored, folder)

    def with_tracked_dot_files(self) -> "FileFilter":
        """Return a filter that also accepts the dot-files and dot-folders that a repository tracks.

        Use it only for the vault's owner, and never for the server or an agent.
        """
        return _WithTrackedDotFiles([*self._ignored, *_STORES], self._prefix[:-1] or ".")

    def holds(self, path: str) -> bool:
        """Return whether `path` is in the vault: not ignored, a dot-file or in a dot-folder."""
        return not is_dotted(path) and not self.ignores(path)

    def holds_untracked(self, path: str) -> bool:
        """Return whether `path`, a file that the repository does not track, belongs to the vault.

        Untracked dot-files and ignored paths never do.
        """
        return self.holds(path)

    def ignores(self, path: str) -> bool:
        """Return whether `path`, or a folder above it, matches an entry of the ignore list.

        An entry matches at any depth, ignoring letter case.
        """
        rooted = f"/{folded(path)}/"
        return any(map(rooted.__contains__, self._names)) or (
            bool(self._path_globs or self._name_globs) and self._fits_a_glob(rooted)
        )

    def _fits_a_glob(self, rooted: str) -> bool:
        """Return whether a case-folded path, given as `/folder/name/`, matches an ignored glob."""
        return any(glob.match(rooted) for glob in self._path_globs) or any(
            glob.match(name) for glob in self._name_globs for name in rooted.split("/")
        )

    def spellings(self, path: str) -> Iterable[str]:
        """Return the repository paths under which the vault's `path` may be stored.

        Each folder and file name may be as given or in decomposed Unicode (NFD), so the
        combinations are listed, up to a limit.
        """
        parts = (self._prefix + path).split("/")
        forms = (dict.fromkeys((part, normalize("NFD", part))) for part in parts)
        return map("/".join, islice(product(*forms), _MAX_SPELLINGS))

    def names(self, stored_paths: Iterable[str]) -> dict[str, str]:
        """Map the path of each of the vault's files to its spelling among `stored_paths`.

        Files outside the vault and files that this filter rejects are left out. macOS stores `é` as
        two characters and other systems as one, so the keys are in NFC, unless two files would then
        share a key.
        """
        depth = self._prefix.count("/")
        stored = {
            path: name
            for name in sorted(stored_paths)
            if nfc(name).startswith(self._prefix) and self.holds(path := name.split("/", depth)[-1])
        }
        return {path if nfc(path) in stored else nfc(path): name for path, name in stored.items()}


class _WithTrackedDotFiles(FileFilter):
    """A `FileFilter` that also accepts dot-files and dot-folders, if the repository tracks them."""

    def holds(self, path: str) -> bool:
        # A damaged commit may name a path outside the vault.
        return "/../" not in f"/{path}/" and not self.ignores(path)

    def holds_untracked(self, path: str) -> bool:
        return super().holds(path)


def folded(name: str) -> str:
    """Return `name` normalised, so names that differ only in case or Unicode form are equal."""
    return normalize("NFKC", normalize("NFKD", name).casefold())


def bare_pattern(entry: str) -> str:
    r"""Return an ignore entry in lower case, without leading and trailing slashes or wildcards.

    `./Private/`, `Private\*` and `**/Private/**` all give `private`.
    """
    path = normpath(folded(entry).replace("\\", "/"))
    return re.sub(r"\A(?:(?:\**|\.)(?:/|\Z))+|(?:/(?:\**|\*?\.\*))+\Z", "", path)


def _choices(entry: str) -> Iterator[str]:
    """Yield `entry`, a pattern of paths to ignore, and then each pattern that it expands to.

    `{a,b}` expands to `a` and to `b`. `/**/` expands to `/` and to `/*/`, since in `fnmatch` a `*`
    matches slashes too.
    """
    yield entry
    if found := re.search(r"\{([^{}]*,[^{}]*)\}|[/\\]\*\*[/\\]", entry):
        choices = found[1].split(",") if found[1] else ["/", "/*/"]
        for choice in choices:
            yield from _choices(entry[: found.start()] + choice.strip() + entry[found.end() :])


def _compiled(glob: str) -> re.Pattern[str]:
    """Compile a shell-style `glob` to a regular expression."""
    return re.compile(fnmatch.translate(glob))

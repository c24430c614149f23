"""Match a name that a person typed against a vault's files: as a path, or like a wikilink."""

import os
import re
from collections.abc import Collection, Iterator
from itertools import filterfalse, product
from pathlib import Path
from posixpath import join, normpath
from typing import NamedTuple

from notetree.errors import AmbiguousError
from notetree.markdown.address import quoted_list
from notetree.markdown.dialects import Dialect
from notetree.markdown.links import FileIndex
from notetree.markdown.parse import NOTE_SUFFIXES
from notetree.paths import is_dotted
from notetree.text.words import nfc
from notetree_plugin.disk.files import relative_path
from notetree_plugin.settings.dialect import likely_dialect

# The extensions that a name may lack. R Markdown's is mostly written with a capital.
OPTIONAL_SUFFIXES = (*NOTE_SUFFIXES, ".Rmd")
# A name is tried as typed, then with `.md`, then with any: `tour.md` wins over `tour.mdx`.
_SUFFIXES = (("",), (".md",), OPTIONAL_SUFFIXES)


class Named(NamedTuple):
    """The file that a typed `NOTE#HEADING` matched, with the heading part of what was typed."""

    path: str
    # What follows the `#`.
    heading: str
    # True if the file matched by its bare name, and not by a path from the current folder.
    is_by_name: bool = False


class Name(NamedTuple):
    """A `NOTE#HEADING` as a person typed it, with the vault's `folder` in which it was typed.

    With a link `dialect` it may also match by file name, like a wikilink. Without, it must be a
    path.
    """

    typed: str
    folder: str = ""
    dialect: Dialect | None = None

    @property
    def spells_dot_path(self) -> bool:
        """Return whether the typed path is that of a dot-file, or of a file inside a dot-folder."""
        path = normpath(join(self.folder, self.typed.removeprefix("[[").partition("#")[0]))
        return any(part.startswith(".") and part.strip(".") for part in path.split("/"))

    @property
    def spells_folder(self) -> bool:
        """Return whether the typed text can only mean a folder, like `Projects/` or `..`."""
        return bool(self.typed) and self.typed.rpartition("/")[2] in ("", ".", "..")

    def among(self, paths: Collection[str]) -> Named | None:
        """Return (file, heading) for the one of `paths` that a typed `NOTE#HEADING` means, or None.

        The name is tried as a path from the current folder, then from the vault's root. Unless only
        paths are allowed (`self.dialect` is None), it is then tried as a wikilink, which never
        matches inside a dot-folder such as `.trash`. A note's extension is optional. Raise
        `AmbiguousError` if several files match equally well.
        """
        for name, heading in self._readings():
            bases = dict.fromkeys(normpath(join(start, name)) for start in (self.folder, ""))
            for base, suffixes in product(bases, _SUFFIXES):
                if path := _only(
                    name, [base + suffix for suffix in suffixes if base + suffix in paths]
                ):
                    is_from_here = path.startswith(normpath(join(self.folder, name)))
                    return Named(path, heading, is_by_name=not is_from_here and "/" not in name)
        if self.dialect is None:
            return None
        index = FileIndex(filterfalse(is_dotted, paths), self.dialect)
        for (name, heading), suffixes in product(self._readings(), _SUFFIXES):
            found = dict.fromkeys(
                path for suffix in suffixes for path in index.named(name + suffix)
            )
            if path := _only(name, found):
                return Named(path, heading, is_by_name=True)
        return None

    def folders(self) -> list[str]:
        """Return the vault folders that the name which a person typed could mean.

        It is read as a path from the current folder, and then, unless it starts with `./` or `../`,
        from the vault's root. Each result ends in a slash, except the root, which is "".
        """
        # `.` is never tried from the root, or in an empty folder it would mean the whole vault.
        is_from_here = self.typed.partition("/")[0] in (".", "..")
        starts = [self.folder] if is_from_here else [self.folder, ""]
        paths = (normpath(join(start, nfc(self.typed))) for start in starts)
        return [f"{path}/".removeprefix("./") for path in dict.fromkeys(paths) if self.typed]

    def folder_among(self, paths: Collection[str]) -> str | None:
        """Return the vault folder that a typed name means, ending in a slash, or None.

        The name is read from the current folder, and then from the root. The first such folder that
        contains one of `paths` is returned. The root itself is "".
        """
        holding = (
            folder for folder in self.folders() if any(path.startswith(folder) for path in paths)
        )
        return next(holding, None)

    def _readings(self) -> Iterator[tuple[str, str]]:
        """Yield each split of a typed `NOTE#HEADING` into (file name, heading).

        A file's name may contain `#` too, so `a#b` gives ("a#b", "") and then ("a", "b"). If the
        name may be a wikilink (`self.dialect` is set), `[[a#b|label]]` is read as `a#b`.
        """
        link = re.fullmatch(r"\[\[([^|]+?)(?:\|.*)?\]\]", self.typed) if self.dialect else None
        typed = link[1] if link else self.typed
        for end in [len(typed), *(found.start() for found in re.finditer("#", typed))]:
            yield nfc(typed[:end]), typed[end + 1 :]


def typed_name(typed: str, root: Path) -> Name:
    """Parse a command-line argument that names a note or `note#heading` in the vault `root`.

    The result also records the working directory, so that a relative path can be resolved. On
    Windows a backslash separates folders, except in the heading after the `#`.
    """
    slashed = typed.replace(os.sep, "/")
    # A `#` in the name of a folder that exists, as in `C#/Notes.md`, starts no heading.
    ends = (found.end() for found in re.finditer("/", slashed))
    known = [n for n in ends if any(os.path.isdir(base / slashed[:n]) for base in (Path(), root))]  # noqa: PTH112 - never raises
    end = f"{typed}#".index("#", max(known, default=0))
    path, folder = slashed[:end], relative_path(Path.cwd(), root)
    if path and (Path(path).anchor or not Path.cwd().is_relative_to(root)):
        file = Path(path).parent.resolve() / Path(path).name
        if file.is_relative_to(root):
            slash = "/" if path.endswith("/") else ""
            path = f"./{file.relative_to(root).as_posix()}{slash}"
            folder = "."
    return Name(path + typed[end:], nfc(folder), likely_dialect(root))


def _only(name: str, found: Collection[str]) -> str | None:
    """Return the single path in `found`, the files that match a typed `name`, or None if empty.

    Raise `AmbiguousError` if there are several.
    """
    if len(found) > 1:
        raise AmbiguousError(
            f"'{name}' fits {len(found)} files; choose one: {quoted_list([*found])}"
        )
    return next(iter(found), None)

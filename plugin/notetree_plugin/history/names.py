"""Find the file that a person names: by its path, or as a wikilink would."""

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
    path: str
    # What follows the `#`.
    heading: str
    # Whether its name alone was given, and not its path.
    is_by_name: bool = False


class Name(NamedTuple):
    """`NOTE#HEADING` as it was typed in `folder`. With no dialect it must be a path."""

    typed: str
    folder: str = ""
    dialect: Dialect | None = None

    @property
    def spells_dot_path(self) -> bool:
        """Say whether it spells the path of a dot-file, or one in a dot-folder."""
        path = normpath(join(self.folder, self.typed.removeprefix("[[").partition("#")[0]))
        return any(part.startswith(".") and part.strip(".") for part in path.split("/"))

    @property
    def spells_folder(self) -> bool:
        """Say whether it can only be a folder, as `Projects/` and `..` can."""
        return bool(self.typed) and self.typed.rpartition("/")[2] in ("", ".", "..")

    def among(self, paths: Collection[str]) -> Named | None:
        """Return the one of `paths` that is meant, if any is. A note's extension is optional.

        A path from `folder` wins, then one from the root, and then a name as in a wikilink. That
        never finds a file in a dot-folder, such as a deleted namesake in `.trash`.
        """
        for name, heading in self._readings():
            bases = dict.fromkeys(normpath(join(start, name)) for start in (self.folder, ""))
            for base, suffixes in product(bases, _SUFFIXES):
                if path := _only(name, [base + one for one in suffixes if base + one in paths]):
                    is_from_here = path.startswith(normpath(join(self.folder, name)))
                    return Named(path, heading, is_by_name=not is_from_here and "/" not in name)
        if self.dialect is None:
            return None
        index = FileIndex(filterfalse(is_dotted, paths), self.dialect)
        for (name, heading), suffixes in product(self._readings(), _SUFFIXES):
            found = dict.fromkeys(path for one in suffixes for path in index.named(name + one))
            if path := _only(name, found):
                return Named(path, heading, is_by_name=True)
        return None

    def folders(self) -> list[str]:
        """Return the folders that it may mean, the likelier first.

        Each ends in a slash, but for the root, which is empty.
        """
        # In a folder that holds nothing, `.` must not come to mean the whole vault.
        is_from_here = self.typed.partition("/")[0] in (".", "..")
        starts = [self.folder] if is_from_here else [self.folder, ""]
        paths = (normpath(join(start, nfc(self.typed))) for start in starts)
        return [f"{path}/".removeprefix("./") for path in dict.fromkeys(paths) if self.typed]

    def folder_among(self, paths: Collection[str]) -> str | None:
        """Return the first of its `folders` that holds one of `paths`."""
        holding = (one for one in self.folders() if any(path.startswith(one) for path in paths))
        return next(holding, None)

    def _readings(self) -> Iterator[tuple[str, str]]:
        """A file's name may hold a `#` too, so each one is tried as the place where it ends."""
        link = re.fullmatch(r"\[\[([^|]+?)(?:\|.*)?\]\]", self.typed) if self.dialect else None
        typed = link[1] if link else self.typed
        for end in [len(typed), *(found.start() for found in re.finditer("#", typed))]:
            yield nfc(typed[:end]), typed[end + 1 :]


def typed_name(typed: str, root: Path) -> Name:
    """Read a name as it was typed in the working directory, for the vault in `root`.

    On Windows a backslash separates folders, except in the heading after the `#`.
    """
    slashed = typed.replace(os.sep, "/")
    # A `#` in the name of a folder that exists, as in `C#/Notes.md`, starts no heading.
    ends = (found.end() for found in re.finditer("/", slashed))
    known = [n for n in ends if any(os.path.isdir(one / slashed[:n]) for one in (Path(), root))]  # noqa: PTH112 - never raises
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
    """Return the one file that fits a name, or None. Raise `AmbiguousError` if several do."""
    if len(found) > 1:
        raise AmbiguousError(
            f"'{name}' fits {len(found)} files; choose one: {quoted_list([*found])}"
        )
    return next(iter(found), None)

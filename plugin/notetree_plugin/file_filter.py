"""Which files belong to a vault, and under which names."""

from collections.abc import Iterable
from itertools import islice, product
from posixpath import normpath
from unicodedata import normalize

from notetree.text.words import nfc

# What Knowtation leaves alone when its settings name nothing.
KNOWTATION_IGNORE = ("templates", "meta", "node_modules")
_MAX_SPELLINGS = 256


class FileFilter:
    """`folder` is where the vault lies in its repository, if not at the root."""

    def __init__(self, ignored_folders: Iterable[str], folder: str = ".") -> None:
        self._prefix = "" if folder == "." else nfc(folder) + "/"
        names = (
            normpath(nfc(name).lower().replace("\\", "/").rstrip("*")).strip("/")
            for name in ignored_folders
        )
        self._ignored = [f"/{name}/" for name in names if name]

    def holds(self, path: str) -> bool:
        """False for dot-files, and for all that is in a dot-folder or an ignored folder."""
        rooted = "/" + nfc(path).lower()
        return "/." not in rooted and not any(folder in rooted for folder in self._ignored)

    def spellings(self, path: str) -> Iterable[str]:
        """How a vault's path may be stored: each folder and name in either Unicode form."""
        parts = (self._prefix + path).split("/")
        forms = (dict.fromkeys((part, normalize("NFD", part))) for part in parts)
        return map("/".join, islice(product(*forms), _MAX_SPELLINGS))

    def names(self, stored_paths: Iterable[str]) -> dict[str, str]:
        """The vault's paths, each with its stored spelling.

        macOS stores `é` as two characters and others as one, so paths are named in NFC, unless
        two files would then share a name.
        """
        depth = self._prefix.count("/")
        stored = {
            path: name
            for name in sorted(stored_paths)
            if nfc(name).startswith(self._prefix) and self.holds(path := name.split("/", depth)[-1])
        }
        return {path if nfc(path) in stored else nfc(path): name for path, name in stored.items()}

"""Which files belong to a vault, and under which names."""

from collections.abc import Iterable
from posixpath import normpath

from notetree.text.words import nfc

# What Knowtation leaves alone when its settings name nothing.
KNOWTATION_IGNORE = ("templates", "meta", "node_modules")


class Scope:
    def __init__(self, ignored_folders: Iterable[str]) -> None:
        names = (
            normpath(nfc(name).lower().replace("\\", "/").rstrip("*")).strip("/")
            for name in ignored_folders
        )
        self._ignored = [f"/{name}/" for name in names if name]

    def holds(self, path: str) -> bool:
        """False for dot-files, and for all that is in a dot-folder or an ignored folder."""
        rooted = "/" + nfc(path).lower()
        return "/." not in rooted and not any(folder in rooted for folder in self._ignored)

    def names(self, stored_paths: Iterable[str]) -> dict[str, str]:
        """The vault's paths, each with its stored spelling.

        macOS stores `é` as two characters and others as one, so paths are named in NFC, unless
        two files would then share a name.
        """
        stored = {path for path in stored_paths if self.holds(path)}
        return {path if nfc(path) in stored else nfc(path): path for path in sorted(stored)}

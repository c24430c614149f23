"""A snapshot whose content is in a repository's store."""

from collections.abc import Callable, Mapping

from notetree.errors import NotTextError
from notetree.formats.registry import is_document_path
from notetree_plugin.disk.file_filter import FileFilter

# A symlink's version gets this ending, which tells it from a note's.
LINK = " symlink"
# Takes a version and the path under which it is stored.
ReadFile = Callable[[str, str], bytes]


class StoredSnapshot:
    """Without a scope it holds every file, under the name that is stored."""

    def __init__(
        self, stored: Mapping[str, str], read_file: ReadFile, scope: FileFilter | None
    ) -> None:
        self._read_file = read_file
        self.stored_names = scope.names(stored) if scope else {name: name for name in stored}
        self.versions = {path: stored[name] for path, name in self.stored_names.items()}

    def is_note(self, path: str) -> bool:
        return is_document_path(path) and not self.versions[path].endswith(LINK)

    def read(self, path: str) -> bytes:
        if self.versions[path].endswith(LINK):
            raise NotTextError("it is a symlink")
        return self._read_file(self.versions[path], self.stored_names[path])

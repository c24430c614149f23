"""Find the few files of a vault that matter to the links of some notes: their *neighbourhood*.

Where a link resolves depends only on the files that have its name. So a diff or a move gives the
same result on the neighbourhood as on the whole vault, at a cost that does not grow with the vault.
"""

from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from notetree.errors import NotFoundError
from notetree.formats.registry import is_document_path
from notetree.markdown.links import WrittenLink, is_wiki
from notetree.vault.link_index import Scanner, link_key, name_keys, place_reached
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.keys import link_keys, storable
from notetree_plugin.disk.vault import Vault

# The bytes of some files by path. None means that the file does not exist.
Contents = Mapping[str, bytes | None]
_ON_DISK = "on disk"


def is_settings_path(path: str) -> bool:
    """Return whether `path` is in the vault's `config/` folder, in any letter case."""
    return path.lower().startswith("config/")


class PartialSnapshot:
    """A snapshot of only some of a vault's files: some read from disk, and some given in memory.

    `on_disk` maps paths to their kind in the index. `contents` overrides the disk, and None there
    means that the file is absent.
    """

    def __init__(self, vault: Vault, on_disk: Mapping[str, str], contents: Contents) -> None:
        self._vault, self._kinds, self._contents = vault, on_disk, contents
        self.versions = {path: _ON_DISK for path in on_disk if path not in contents} | {
            path: sha256(data).hexdigest() for path, data in contents.items() if data is not None
        }

    def is_note(self, path: str) -> bool:
        """Return whether `path` is a note or other document whose links are followed and repaired.

        Symlinks, the logs of approved proposals and files in `config/` are not, unless their
        contents were given in memory.
        """
        return is_document_path(path) and (
            path in self._contents
            or (self._kinds[path] in ("note", "other") and not is_settings_path(path))
        )

    def read(self, path: str) -> bytes:
        """Return a file's bytes from memory or else from disk. Raise `NotFoundError` if gone."""
        if (data := self._contents.get(path)) is None:
            data = self._vault.for_path(path).read_for_writing(path)[1]
        if data is None:
            raise NotFoundError("it is no longer there")
        return data


class Keys(NamedTuple):
    """The keys by which the search index connects one version of a file to other files.

    `names` are the names by which a link can reach this file. `links` are the names of the targets
    of its own links.
    """

    names: set[str]
    links: set[str]
    # The paths that its Markdown links spell, which may be folders.
    places: set[str]


class Nearby(NamedTuple):
    """The files that affect, or are affected by, the links of some changed files."""

    # Maps each path to its kind in the index, such as `note`.
    files: dict[str, str]
    # The paths in `files` that have a link which the change may break.
    linking: list[str]


class Neighbourhood:
    """Uses the search index to find the few files that matter to some notes' links.

    That spares a diff or a move from reading the whole vault. Make one for each request: it updates
    the index when it is created.
    """

    def __init__(self, index: VaultIndex) -> None:
        index.catch_up()
        self._index, self.vault = index, index.vault
        self.scanner = Scanner(index.dialect, index.vault.scope.ignores)
        self._keys: dict[tuple[str, bytes | None], Keys] = {}

    def snapshot(self, on_disk: Mapping[str, str], contents: Contents) -> PartialSnapshot:
        """Return a snapshot of the vault that has only the files in `on_disk` and in `contents`.

        `on_disk` maps paths to their kind, such as "note". `contents` has bytes that take the place
        of what is on disk, or None to leave a file out.
        """
        return PartialSnapshot(self.vault, on_disk, contents)

    def states(self, *contents: Contents) -> list[PartialSnapshot]:
        """Return a partial snapshot of the vault for each of `contents`, such as before and after.

        Each of `contents` maps some paths to bytes. Its snapshot has those files, and the files on
        disk that they link to or are linked from.
        """
        around = self.around(*contents).files
        return [self.snapshot(around, state) for state in contents]

    def links(self, path: str, data: bytes | None) -> Sequence[WrittenLink]:
        """Return the links in `data`, read as the file at `path`."""
        scan = self.scanner.scan(self.snapshot({}, {path: data}), path) if data else None
        return scan.links if scan else ()

    def keys(self, path: str, data: bytes | None) -> Keys:
        """Return the names by which links reach the file `path`, and the names that it links to.

        The result also has the paths that its Markdown links point to, and is cached. `data` is the
        file's contents, or None if it does not exist.
        """
        if (path, data) not in self._keys:
            dialect = self.scanner.dialect
            scan = self.scanner.scan(self.snapshot({}, {path: data}), path) if data else None
            links = scan.links if scan else ()
            self._keys[path, data] = Keys(
                name_keys(path, dialect, scan.titles if scan else ()),
                {*map(link_key, links)},
                {place_reached(link, path, dialect) for link in links if not is_wiki(link)},
            )
        return self._keys[path, data]

    def around(self, *states: Contents, has_backlinks: bool = True) -> Nearby:
        """Return the files that are needed to check the links affected by a change.

        Each of `states` is one version of the changed files, such as before or after. The result
        has the files that those link to or share a name with. Unless `has_backlinks` is False, it
        also has the notes whose links to them may break.
        """
        names, links, places, broken = set[str](), set[str](), set[str](), set[str]()
        touched = {path for state in states for path in state}
        for path, data in (item for state in states for item in state.items()):
            keys = self.keys(path, data)
            names |= keys.names
            links |= keys.links
            places |= keys.places | {path}
            # While a file keeps its names, only links to its anchors can break.
            is_kept = data is not None and not self.scanner.dialect.has_pages
            broken |= {f"{name}#" for name in keys.names} if is_kept else keys.names
        files = self._index.named(names | links) | self._folders(places, touched)
        linking = self.linking(broken, but=touched) if has_backlinks else {}
        return Nearby(files | linking, sorted(linking))

    def named(self, keys: Collection[str]) -> dict[str, str]:
        """Return the files that a link to any of the names `keys` could lead to.

        The result maps each path to its kind in the search index, such as "note".
        """
        return self._index.named(keys)

    def linking(self, keys: set[str], but: Collection[str] = ()) -> dict[str, str]:
        """Return {path: kind of file, such as `note`} for the files that link to a name in `keys`.

        `keys` are normalised names of files or folders. Files in `but` are left out. Each file that
        the search index suggests is read to confirm the link. One that is busy and cannot be read
        just now is included unconfirmed.
        """
        kinds = {path: kind for path, kind in self._index.linking(keys).items() if path not in but}
        found = self.scanner.links_to(
            self.snapshot(kinds, {}), {key.rstrip("#") for key in keys} | keys
        )
        linking = {path for path, links in found.items() if link_keys(links) & keys}
        return {path: kinds[path] for path in kinds if path in linking or path in self.scanner.busy}

    def _folders(self, places: set[str], touched: Collection[str]) -> dict[str, str]:
        """Return just enough files to show which of the paths `places` and their parents exist.

        The dict maps each file to its kind, such as "note". No file in `touched`, the files being
        changed, is chosen to represent a folder.
        """
        found: dict[str, str] = {}
        parents = {place.rpartition("/")[0] for place in places}
        for place in (places | parents) - {""}:
            found |= self._index.at_or_below(storable(place), touched)
        return found

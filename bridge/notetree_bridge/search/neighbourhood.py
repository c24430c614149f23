"""The few files of a vault that matter to the links of some notes.

Where a link leads depends only on the files that bear its name. So a diff or a move gives the same
result on the neighbourhood as on the whole vault, at a cost that does not grow with the vault.
"""

from collections.abc import Collection, Mapping, Sequence
from hashlib import sha256
from typing import NamedTuple

from notetree.errors import NotFoundError
from notetree.formats.registry import is_document_path
from notetree.markdown.links import WrittenLink, is_wiki
from notetree.vault.link_index import Scanner, link_key, name_keys, place_reached
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.keys import link_keys
from notetree_plugin.disk.vault import Vault

Contents = Mapping[str, bytes | None]
_ON_DISK = "on disk"


def is_settings_path(path: str) -> bool:
    return path.lower().startswith("config/")


class PartialSnapshot:
    """Some files as they are on disk, each given with its kind, and some with given contents."""

    def __init__(self, vault: Vault, on_disk: Mapping[str, str], contents: Contents) -> None:
        self._vault, self._kinds, self._contents = vault, on_disk, contents
        self.versions = {path: _ON_DISK for path in on_disk if path not in contents} | {
            path: sha256(data).hexdigest() for path, data in contents.items() if data is not None
        }

    def is_note(self, path: str) -> bool:
        """Logs and settings are none, so their links are neither followed nor repaired."""
        return is_document_path(path) and (
            path in self._contents
            or (self._kinds[path] in ("note", "other") and not is_settings_path(path))
        )

    def read(self, path: str) -> bytes:
        if (data := self._contents.get(path)) is None:
            data = self._vault.for_path(path).read_for_writing(path)[1]
        if data is None:
            raise NotFoundError("it is no longer there")
        return data


class Keys(NamedTuple):
    """What one version of a file answers to, and what its links name."""

    names: set[str]
    links: set[str]
    # The paths that its Markdown links spell, which may be folders.
    places: set[str]


class Nearby(NamedTuple):
    # Each with its kind.
    files: dict[str, str]
    # Those among them whose links a change may break.
    linking: list[str]


class Neighbourhood:
    """For one request. It sees the vault as it is when it is made."""

    def __init__(self, index: VaultIndex) -> None:
        index.catch_up()
        self._index, self.vault = index, index.vault
        self.scanner = Scanner(index.dialect, index.vault.scope.ignores)
        self._keys: dict[tuple[str, bytes | None], Keys] = {}

    def snapshot(self, on_disk: Mapping[str, str], contents: Contents) -> PartialSnapshot:
        return PartialSnapshot(self.vault, on_disk, contents)

    def states(self, *contents: Contents) -> list[PartialSnapshot]:
        """Return each state of some files, with the files around them that their links concern."""
        around = self.around(*contents).files
        return [self.snapshot(around, state) for state in contents]

    def links(self, path: str, data: bytes | None) -> Sequence[WrittenLink]:
        scan = self.scanner.scan(self.snapshot({}, {path: data}), path) if data else None
        return scan.links if scan else ()

    def keys(self, path: str, data: bytes | None) -> Keys:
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
        """Return the files that matter to a change between `states`, where None is a missing file.

        Pass `has_backlinks=False` to skip reading the notes that link to the changed ones.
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
        return self._index.named(keys)

    def linking(self, keys: set[str], but: Collection[str] = ()) -> dict[str, str]:
        """Return the files that have a link with one of these `link_keys`, each with its kind.

        A file that is locked just now may have one, and is among them.
        """
        kinds = {path: kind for path, kind in self._index.linking(keys).items() if path not in but}
        found = self.scanner.links_to(
            self.snapshot(kinds, {}), {key.rstrip("#") for key in keys} | keys
        )
        linking = {path for path, links in found.items() if link_keys(links) & keys}
        return {path: kinds[path] for path in kinds if path in linking or path in self.scanner.busy}

    def _folders(self, places: set[str], touched: Collection[str]) -> dict[str, str]:
        found: dict[str, str] = {}
        parents = {place.rpartition("/")[0] for place in places}
        for place in (places | parents) - {""}:
            found |= self._index.at_or_below(place.encode(errors="replace").decode(), touched)
        return found

"""Check that file names work on every operating system, and do not clash with existing ones."""

import re
from collections.abc import Collection, Iterable, Iterator
from unicodedata import normalize

from notetree.errors import ConflictError
from notetree.formats.format import Finding, Severity
from notetree.paths import invalid_path
from notetree.text.lines import printable
from notetree.text.words import nfc
from notetree.vault.snapshot import Snapshot, stored_names

UNPORTABLE_NAME, NAME_CLASH = "unportable-name", "name-clash"
_LONGEST_NAME_BYTES = 255
_FORBIDDEN = re.compile(r'[\x00-\x1f\x7f"*:<>?\\|\ud800-\udfff]')
# The names that Windows reserves, and those that Git for Windows will not check out.
_DEVICE = re.compile(r"(?i)(aux|con|conin\$|conout\$|nul|prn|com[1-9¹²³]|lpt[0-9¹²³]) *(?:\.|\Z)")


def why_unportable(name: str) -> str | None:
    """Return why Windows or Android rejects the file or folder name `name`, or None if valid."""
    if found := _FORBIDDEN.search(name):
        return f"Windows or Android allows no '{printable(found[0])}' in a name"
    if found := _DEVICE.match(name):
        return f"Windows keeps the name '{found[1]}' for a device, with any extension"
    if name.endswith((".", " ")):
        return "Windows allows no dot or space at the end of a name"
    if len(name.encode()) > _LONGEST_NAME_BYTES:
        return f"Android allows no name that is longer than {_LONGEST_NAME_BYTES} bytes"
    return None


def caseless(path: str) -> str:
    """Return a key that is equal for paths which differ only in case or Unicode form.

    Case is folded in full, as on a Mac's disk, where `Straße` and `Strasse` are one file.
    """
    return path.lower() if path.isascii() else nfc(normalize("NFD", path).casefold())


def with_folders(paths: Iterable[str]) -> set[str]:
    """Return `paths` together with the paths of all their ancestor folders."""
    found = set[str]()
    for path in paths:
        place = path
        while place and place not in found:
            found.add(place)
            place = place.rpartition("/")[0]
    return found


def shortened_to_fit(stem: str, ending: str) -> str:
    """Return the path `stem` + `ending`, with the stem cut so that the name fits in 255 bytes."""
    folder, slash, name = stem.rpartition("/")
    while name and len((name + ending).encode(errors="replace")) > _LONGEST_NAME_BYTES:
        name = name[:-1]
    return folder + slash + name + ending


def require_free(
    taken: Iterable[str], wanted: Collection[str], leaving: Iterable[str] = ()
) -> None:
    """Raise if a `wanted` path clashes with the `taken` files, or is invalid on Windows or Android.

    `leaving` are the files that the same change moves or deletes. Only new names are checked, so a
    file may go into a badly named folder that exists, and may keep its own name when it moves.
    """
    taken, leaving = {*taken}, {*leaving}
    kept = {name for path in leaving for name in path.split("/")}
    for place in sorted(with_folders(wanted) - with_folders(taken | leaving)):
        name = place.rpartition("/")[2]
        if name not in kept and (reason := why_unportable(name)):
            raise invalid_path(f"{reason}; choose another name")
    require_no_clash(taken, wanted, leaving)


def require_no_clash(taken: Iterable[str], wanted: Iterable[str], leaving: Collection[str]) -> None:
    """Raise `ConflictError` if a `wanted` path is an existing file or folder, or lies below a file.

    `taken` lists the existing files, and `leaving` those that the same change moves or deletes.
    Wanted paths may not clash with each other either. Names that differ only in letter case or
    Unicode form clash, even those of parent folders, as most disks cannot hold both.
    """
    files = {*taken}.difference(leaving)
    places = with_folders(files)
    folders = (places - files) | with_folders(leaving).difference(leaving)
    spelled = {caseless(place): place for place in places}
    for path in wanted:
        for place in sorted(with_folders([path])):
            other = spelled.get(caseless(place))
            # A file may go into a folder that exists, even if `Two` and `two` both do.
            is_shared = place != path and place in folders and (other == place or other in places)
            if other and not is_shared:
                why = "nothing is overwritten" if other == place else _difference(place, other)
                raise ConflictError(f"'{other}' is in the way, and {why}")
            spelled.setdefault(caseless(place), place)
            if place != path:
                folders.add(place)


def name_findings(files: Snapshot, checked: Iterable[str]) -> Iterator[tuple[str, Finding]]:
    """Yield (path, finding) for each unportable or clashing name in the `checked` paths.

    The names of their folders are checked too. Two names that differ only in case or Unicode form
    give one finding, at the name that sorts last.
    """
    # A snapshot's paths are in NFC, which would hide two folders that differ only in form.
    stored = stored_names(files)

    def as_stored(path: str) -> str:
        """Return `path` in the Unicode form that it has on disk or in the repository."""
        if path.isascii():
            return path
        return "/".join(stored.get(path, path).split("/")[-1 - path.count("/") :])

    wanted, first = with_folders(map(as_stored, checked)), dict[tuple[str, str], str]()
    others = with_folders(map(as_stored, files.versions.keys() - wanted))
    for place in sorted(wanted | others):
        folder, _, name = place.rpartition("/")
        if place in wanted and (reason := why_unportable(name)):
            yield nfc(place), Finding(UNPORTABLE_NAME, Severity.WARNING, reason)
        other = first.setdefault((folder, caseless(name)), place)
        if other != place and (place in wanted or other in wanted):
            message = f"this clashes with another name: {_difference(place, other)}"
            yield nfc(place), Finding(NAME_CLASH, Severity.WARNING, message, target=nfc(other))


def _difference(one: str, other: str) -> str:
    """Return the message that explains why two names that differ in case or Unicode form clash."""
    what = "Unicode form" if nfc(one) == nfc(other) else "case"
    return f"some disks cannot hold two names that differ only in {what}"

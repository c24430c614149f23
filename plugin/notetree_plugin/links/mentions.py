"""Report where a moved file's old name is still mentioned after `notetree mv` repaired links."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from posixpath import relpath

from notetree.errors import InputError
from notetree.formats.registry import holds_links
from notetree.text.encoding import BOM, encoding_of
from notetree.text.words import nfc
from notetree.vault.change import ChangedSnapshot, VaultChange
from notetree.vault.mentions import MentionSearch, Rank
from notetree_plugin.disk.files import read_note_bytes
from notetree_plugin.git.filters import ignored_places
from notetree_plugin.git.process import records, try_git
from notetree_plugin.links.linked_vault import LinkedVault

# Files that programs maintain for themselves, and that nobody would repair by hand.
_UNSEARCHED = re.compile(
    r"(?:\A|/)(?:(?:\.git|\.muse|\.trash|\.yarn|node_modules|logseq/(?:bak|\.recycle))(?:/|\Z)"
    r"|\.obsidian[^/]*/(?:workspace(?!s)|themes/|plugins/.*\.(?:js|css)\Z))"
)
# A folder with one of these files holds installed packages or a cache.
_CACHE_MARKS = {"pyvenv.cfg", "CACHEDIR.TAG"}
_HEADLINES = {
    Rank.LIKELY: "not repaired, and likely to refer to what moved:",
    Rank.DOUBTFUL: "not repaired, and may refer to what moved:",
    Rank.WORD: "the old name as a plain word:",
}
_MOST_FILES_OF_AN_IGNORED_FOLDER = 10


def remarks_on_move(
    vault: LinkedVault, change: VaultChange, folders: Mapping[str, str]
) -> list[str]:
    """Return lines that tell the user where the paths that `change` moves are still mentioned.

    `folders` maps the old path of each folder that moves as a whole to its new path. The lines give
    paths and line numbers but never the text, as a line of settings may contain a secret.
    """
    after = ChangedSnapshot(vault.current, change)
    old, new = vault.scanner.index(vault.current), vault.scanner.index(after)
    notes = {path for path in after.versions if holds_links(path) and after.is_note(path)}
    notes |= change.files.keys() & after.versions.keys()
    on_disk = {change.renames.get(nfc(name), nfc(name)): name for name in _searched_files(vault)}
    paths = {*after.versions, *(path for path in on_disk if path not in change.files)}
    search = MentionSearch(change, folders, old, new, paths, vault.folder)
    remarks, found = [], {}
    for path in sorted(notes | (paths & on_disk.keys())):
        scan = new.scan(path) if path in notes else None
        findings = scan.findings if scan else ()
        for finding in findings:
            if finding.code == "unreadable-note":
                remarks.append(f"notetree: any links in {path} are not repaired: {finding.message}")
        try:
            data = after.read(path) if path in notes else _content(vault.root / on_disk[path])
        except (InputError, OSError):
            remarks.append(f"notetree: {path} is not searched: it is too large or unreadable")
            continue
        text = data.decode(encoding_of(data), "replace").removeprefix(BOM)
        if lines := search.lines(path, text):
            found[path] = lines
    return [*remarks, *_report(vault, found)]


def _report(vault: LinkedVault, found: dict[str, dict[int, Rank]]) -> Iterator[str]:
    """Yield output lines that list where a moved file's old name is still mentioned.

    `found` maps a path to its line numbers, each with how likely that line is to be a real
    reference. There is one headline per likelihood. Many hits in a folder that git ignores are
    summed up in one line.
    """
    places: dict[Rank, list[str]] = {rank: [] for rank in Rank}
    ignored = ignored_places(vault.root) if vault.git and found else ()
    for folder in (nfc(name) for name in ignored if name.endswith("/")):
        # A generated site has the name on every page, which would bury the other results.
        inside = [path for path in found if path.startswith(folder)]
        if len(inside) > _MOST_FILES_OF_AN_IGNORED_FOLDER:
            places[Rank.DOUBTFUL].append(f"{len(inside)} files in {folder}, which git ignores")
            found = {path: lines for path, lines in found.items() if not path.startswith(folder)}
    for path, lines in found.items():
        for rank in {*lines.values()}:
            numbers = sorted(number for number in lines if lines[number] == rank)
            places[rank].append(f"{path}:{','.join(map(str, numbers))}")
    for rank, headline in _HEADLINES.items():
        if places[rank]:
            yield f"notetree: {headline}"
            yield from (f"  {place}" for place in places[rank])


def _searched_files(vault: LinkedVault) -> Iterator[str]:
    """Yield the paths, relative to the vault, of the files to search for mentions of a moved file.

    Hidden and ignored files are included, apart from the likes of `.git` and cache folders. So are
    the files of a git repository around the vault. Outside the vault only folders with a tracked
    file are entered, as the repository may be a home folder.
    """
    names = []
    if vault.git and vault.folder != ".":
        listing = try_git(vault.git.root, "ls-files", "-z", "--cached", "--others", "--directory")
        names = [
            relpath(f"/{name}", f"/{vault.folder}")
            for name in records(listing.stdout)
            if not nfc(name).startswith(f"{vault.folder}/")
        ]
    for folder, folders, files in os.walk(vault.root):
        prefix = f"{Path(folder).relative_to(vault.root).as_posix()}/".removeprefix("./")
        if prefix and (_UNSEARCHED.search(prefix) or _CACHE_MARKS.intersection(files)):
            folders.clear()
            continue
        symlinks = (name for name in folders if os.path.islink(f"{folder}/{name}"))  # noqa: PTH114
        names += [prefix + name for name in (*files, *symlinks)]
    return (name for name in names if not _UNSEARCHED.search(name))


def _content(file: Path) -> bytes:
    """Return the bytes in which to search `file` for mentions of a moved file's name.

    For a symlink, that is the path it points to. A binary file, a PDF or a missing file gives b"".
    """
    if file.is_symlink():
        return os.fsencode(file.readlink())
    if not file.is_file():
        return b""
    with file.open("rb") as stream:
        start = stream.read(8000)
    is_binary = b"\0" in start and encoding_of(start) == "utf-8"
    return b"" if is_binary or start.startswith(b"%PDF") else read_note_bytes(file)

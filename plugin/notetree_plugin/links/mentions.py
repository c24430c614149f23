"""Name the places that a move leaves unrepaired."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from posixpath import relpath

from notetree.errors import InputError
from notetree.formats.registry import holds_links
from notetree.limits import MAX_NOTE_BYTES
from notetree.text.encoding import BOM, encoding_of
from notetree.text.lines import counted
from notetree.text.words import nfc
from notetree.vault.change import Change, ChangedSnapshot
from notetree.vault.mentions import Evidence, MentionSearch
from notetree_plugin.git.process import records, try_git
from notetree_plugin.links.linked_vault import LinkedVault

# What programs keep for themselves, and nobody would repair by hand.
_UNSEARCHED = re.compile(
    r"(?:\A|/)(?:(?:\.git|\.muse|\.trash|node_modules|logseq/(?:bak|\.recycle))(?:/|\Z)"
    r"|\.obsidian[^/]*/(?:workspace(?!s)|themes/|plugins/.*\.(?:js|css)\Z))"
)
_CODE, _MINIFIED_LINE = (".js", ".cjs", ".mjs", ".css", ".map"), 2000
_MOST_FILES_WITH_WORDS = 10
_HEADLINES = {
    Evidence.PATH: "these lines still refer to what moved, and are not repaired:",
    Evidence.NAME: "these lines may refer to what moved, and are not repaired:",
}


def remarks_on_move(vault: LinkedVault, change: Change) -> Iterator[str]:
    """Yield lines that tell where the files may still name what `change` moves.

    They hold paths and line numbers, but no text: a line of settings may have a secret.
    """
    after = ChangedSnapshot(vault.current, change)
    old, new = vault.scanner.index(vault.current), vault.scanner.index(after)
    notes = {path for path in after.versions if holds_links(path) and after.is_note(path)}
    notes |= change.files.keys() & after.versions.keys()
    on_disk = {change.renames.get(nfc(name), nfc(name)): name for name in _searched_files(vault)}
    paths = {*after.versions, *(path for path in on_disk if path not in change.files)}
    search, found = MentionSearch(change, old, new, paths, vault.folder), {}
    for path in sorted(notes | (paths & on_disk.keys())):
        scan = new.scan(path) if path in notes else None
        for finding in scan.findings if scan else ():
            if finding.code == "unreadable-note":
                yield f"any links in {path} are not repaired: {finding.message}"
        with suppress(InputError, OSError):
            data = after.read(path) if path in notes else _content(vault.root / on_disk[path])
            text = data.decode(encoding_of(data), "replace").removeprefix(BOM)
            if lines := search.lines(path, text):
                found[path] = lines
    yield from _report(found)


def _report(found: dict[str, dict[int, Evidence]]) -> Iterator[str]:
    """List all that looks like a reference, the likeliest first, and sum up the plain words."""
    places: dict[Evidence, list[str]] = {evidence: [] for evidence in Evidence}
    for path, lines in found.items():
        for evidence in {*lines.values()}:
            numbers = sorted(number for number in lines if lines[number] == evidence)
            shown = numbers[:1] if evidence == Evidence.WORD else numbers
            places[evidence].append(f"{path}:{','.join(map(str, shown))}")
    for evidence, headline in _HEADLINES.items():
        if places[evidence]:
            yield headline
            yield from (f"  {place}" for place in places[evidence])
    if words := places[Evidence.WORD]:
        some = words[:_MOST_FILES_WITH_WORDS] + ["…"] * (len(words) > _MOST_FILES_WITH_WORDS)
        yield f"the old name is a plain word in {counted(len(words), 'file')}: {', '.join(some)}"


def _searched_files(vault: LinkedVault) -> Iterator[str]:
    """Yield the vault's files, dot-files too, and those of a git repository around it.

    A folder that git ignores is taken for a build's output, unless it holds Obsidian's settings.
    """
    names, ignored = [], set()
    if vault.git:
        listing = ("ls-files", "-z", "--others", "--exclude-standard", "--directory")
        ignored = {*records(try_git(vault.root, *listing, "--ignored").stdout)}
        if vault.folder != ".":
            names = [
                relpath(f"/{name}", f"/{vault.folder}")
                for name in records(try_git(vault.git.root, *listing, "--cached").stdout)
                if not nfc(name).startswith(f"{vault.folder}/")
            ]
    for folder, folders, files in os.walk(vault.root):
        prefix = f"{Path(folder).relative_to(vault.root).as_posix()}/".removeprefix("./")
        names += [prefix + name for name in files]
        names += [prefix + name for name in folders if Path(folder, name).is_symlink()]
        folders[:] = (
            name
            for name in folders
            if not _UNSEARCHED.search(path := f"{prefix}{name}/")
            and (path not in ignored or ".obsidian" in path)
        )
    return (name for name in names if not _UNSEARCHED.search(name))


def _content(file: Path) -> bytes:
    """Return a text file's bytes, or where a symlink points. Any other file gives nothing."""
    if file.is_symlink():
        return os.fsencode(file.readlink())
    if not file.is_file() or file.stat().st_size > MAX_NOTE_BYTES:
        return b""
    with file.open("rb") as stream:
        if b"\0" in (start := stream.read(8000)) and encoding_of(start) == "utf-8":
            return b""
        data = start + stream.read()
    is_minified = file.suffix in _CODE and max(map(len, data.split(b"\n"))) > _MINIFIED_LINE
    return b"" if is_minified else data

"""How the search index encodes what it stores: link keys, row numbers, checksums and text."""

import zlib
from collections.abc import Iterable

from notetree.markdown.links import WrittenLink, file_key
from notetree.markdown.parse import is_note_path
from notetree.vault.link_index import link_key

# A row of the table `words` is one section. Its number is the file's id, shifted left by this many
# bits, plus the section's position in the note.
SECTION_BITS = 24


def checksum_of(data: bytes) -> int:
    """Return the CRC-32 of a file's bytes, by which the index notices that the file changed."""
    return zlib.crc32(data)


def link_keys(links: Iterable[WrittenLink]) -> set[str]:
    """Return the keys under which the search index lists a note that contains these links.

    A link's key is the name of its target. A link to a heading or a block has a second key, which
    ends in `#`: `[[Plan#Costs]]` gives `plan` and `plan#`.
    """
    keys = set()
    for link in links:
        keys.add(key := link_key(link))
        if link.anchor:
            keys.add(f"{key}#")
    return keys


def folder_keys(paths: Iterable[str]) -> set[str]:
    """Return the search index's key for each name in `paths` that could be a folder's.

    Every name but a note's file name could be: `Garden/Beds/plan.md` gives `garden/` and `beds/`.
    """
    names = (name for path in paths for name in path.split("/") if not is_note_path(name))
    return {f"{file_key(name)}/" for name in names}


def storable(text: str) -> str:
    """Return `text` with `?` for each lone surrogate, which YAML can spell but SQLite refuses."""
    return text if text.isascii() else text.encode(errors="replace").decode()

"""A change of a vault's files, and the vault as it would be after it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256

from notetree.errors import InputError
from notetree.formats.registry import is_document_path
from notetree.records.rules import PROVENANCE_KEYS
from notetree.text.encoding import BOM, decode_note
from notetree.text.words import words
from notetree.vault.snapshot import Snapshot

# What may stand around a line's words, and change when the line moves: a heading's level, a bullet.
_MARKUP = f"{BOM} \t#>*+-=|:`~$"


@dataclass(frozen=True, slots=True)
class FileChange:
    """What one path holds before and after a change. None stands for no file."""

    before: bytes | None = field(repr=False)
    after: bytes | None = field(repr=False)
    # The other paths from which it takes text.
    sources: tuple[str, ...] = ()
    # False if one file gives up the name and another takes it. An edit of the one must never be
    # merged into the other.
    is_same_file: bool = True
    # The permission bits of a file that comes or goes, if they are known.
    mode: int | None = None

    def gained(self) -> set[str]:
        """Return the lines that it has afterwards, and did not have before."""
        return {*(lines_of(self.after) - lines_of(self.before))}

    def lost(self) -> set[str]:
        """Return the lines that it had before, and does not have afterwards."""
        return {*(lines_of(self.before) - lines_of(self.after))}

    def changed_words(self) -> Counter[str]:
        """Count the words that it gains and loses, as `+word` and `-word`, stamps aside."""
        before, after = (
            Counter(words("\n".join(lines_of(data).elements())))
            for data in (self.before, self.after)
        )
        sides = {"+": after - before, "-": before - after}
        return Counter({sign + w: n for sign, side in sides.items() for w, n in side.items()})

    def inverse(self) -> "FileChange":
        """Return the change that leads this path back."""
        return replace(self, before=self.after, after=self.before)


# The change of each of some files, by its path.
Files = Mapping[str, FileChange]


@dataclass(frozen=True)
class VaultChange:
    """Files are first renamed, and then get their new content.

    A file that is only renamed is not among `files`, so it is never read, however large it is.
    """

    # By the path after any rename.
    files: Files = field(default_factory=dict)
    # Each new path, by the old one.
    renames: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.files or self.renames)

    @cached_property
    def _old_paths(self) -> dict[str, str]:
        return {now: was for was, now in self.renames.items()}

    def old_path(self, path: str) -> str:
        return self._old_paths.get(path, path)

    def flows(self) -> Iterator[tuple[str, str]]:
        """Yield each pair of paths between which text moves, as (from, to)."""
        yield from self.renames.items()
        for path, file in self.files.items():
            yield from ((source, path) for source in file.sources)

    def whole_moves(self) -> Iterator[tuple[str, str]]:
        """Yield those of the `flows` in which a whole file goes to another path."""
        yield from self.renames.items()
        for path, file in self.files.items():
            if file.is_same_file:
                continue
            for source in file.sources:
                # A source that stays where it is has only given some text.
                if source not in self.files or not self.files[source].is_same_file:
                    yield source, path

    def inverse(self) -> "VaultChange":
        """Return the change that leads back."""
        targets = defaultdict(list)
        for path, file in self.files.items():
            for source in file.sources:
                targets[source].append(self.old_path(path))
        files = {
            self.old_path(path): replace(file.inverse(), sources=tuple(targets[path]))
            for path, file in self.files.items()
        }
        return VaultChange(files, self._old_paths)

    def with_traced_sources(self, *, needs_every_pair: bool = True) -> "VaultChange":
        """Add as a source of each file any other that loses a line which this one gains.

        This is for a change whose author did not say what moved. If a thousand files lose one
        heading and a thousand gain it, that makes a million pairs. Without `needs_every_pair`,
        each file that gives or takes text is in some pair, but not every pair is listed.
        """
        if len(self.files) < 2:
            return self
        losers = defaultdict(list)
        for path, file in self.files.items():
            for line in file.lost():
                losers[line].append(path)
        files = {}
        for path, file in self.files.items():
            sources = {*file.sources}
            for line in losers.keys() & file.gained():
                sources.update(losers[line])
                if not needs_every_pair:
                    del losers[line][1:]
            files[path] = replace(file, sources=tuple(sorted(sources)))
        return VaultChange(files, self.renames)


def lines_of(data: bytes | None) -> Counter[str]:
    """Count a file's lines without their markup. A file that is no text counts as one line.

    An approval's stamps are left out, as every approved note has the same.
    """
    try:
        lines = (line.strip(_MARKUP) for line in decode_note(data or b"").splitlines())
    except InputError:
        return Counter([sha256(data or b"").hexdigest()])
    return Counter(line for line in lines if line and not line.startswith(PROVENANCE_KEYS))


class ChangedSnapshot:
    """The files of `base` as they would be after a change."""

    def __init__(self, base: Snapshot, change: VaultChange) -> None:
        self._base, self._change = base, change
        self.versions = {change.renames.get(p, p): one for p, one in base.versions.items()}
        for path, file in change.files.items():
            if file.after is None:
                self.versions.pop(path, None)
            else:
                self.versions[path] = f"changed {sha256(file.after).hexdigest()}"

    def is_note(self, path: str) -> bool:
        if path in self._change.files:
            return is_document_path(path)
        return self._base.is_note(self._change.old_path(path))

    def read(self, path: str) -> bytes:
        if (file := self._change.files.get(path)) and file.after is not None:
            return file.after
        return self._base.read(self._change.old_path(path))


class MemorySnapshot:
    """A few files, given by their content. Those that are None are left out."""

    def __init__(self, contents: Mapping[str, bytes | None]) -> None:
        self._contents = {path: data for path, data in contents.items() if data is not None}
        self.versions = {path: sha256(data).hexdigest() for path, data in self._contents.items()}

    def is_note(self, path: str) -> bool:
        return is_document_path(path)

    def read(self, path: str) -> bytes:
        return self._contents[path]

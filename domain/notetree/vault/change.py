"""A planned change of a vault's files, and snapshots of a vault that are held in memory."""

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

# Markup at the ends of a line that may change when the line moves, such as a bullet or a `#`.
_MARKUP = f"{BOM} \t#>*+-=|:`~$"


@dataclass(frozen=True, slots=True)
class FileChange:
    """The content of one path before and after a change. None means that no file is there."""

    before: bytes | None = field(repr=False)
    after: bytes | None = field(repr=False)
    # The other paths from which text moves into this file.
    sources: tuple[str, ...] = ()
    # False if the path holds an unrelated file afterwards. An edit of the old file must then never
    # be merged into the new one.
    is_same_file: bool = True
    # The permission bits of a file that is created or deleted, if they are known.
    mode: int | None = None

    def gained(self) -> set[str]:
        """Return the lines that the change adds to the file, without markup such as bullets."""
        return {*(lines_of(self.after) - lines_of(self.before))}

    def lost(self) -> set[str]:
        """Return the lines that the change removes from the file, without markup like bullets."""
        return {*(lines_of(self.before) - lines_of(self.after))}

    def changed_words(self) -> Counter[str]:
        """Count the words that the change adds, as `+word`, and removes, as `-word`.

        The frontmatter fields that say who proposed and approved the note are ignored.
        """
        before, after = (
            Counter(words("\n".join(lines_of(data).elements())))
            for data in (self.before, self.after)
        )
        sides = {"+": after - before, "-": before - after}
        return Counter({sign + w: n for sign, side in sides.items() for w, n in side.items()})

    def inverse(self) -> "FileChange":
        """Return the change that undoes this one, with `before` and `after` exchanged."""
        return replace(self, before=self.after, after=self.before)


# The change of each of some files, by its path.
Files = Mapping[str, FileChange]


@dataclass(frozen=True)
class VaultChange:
    """A planned change of a vault: files are first renamed, and then written or deleted.

    A file that is only renamed is not among `files`, so it is never read, however large it is.
    """

    # The changes of content, keyed by each file's path after any rename.
    files: Files = field(default_factory=dict)
    # Maps each renamed file's old path to its new path.
    renames: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.files or self.renames)

    @cached_property
    def _old_paths(self) -> dict[str, str]:
        """Return a map from each renamed file's new path to its old path."""
        return {now: was for was, now in self.renames.items()}

    def old_path(self, path: str) -> str:
        """Return the old path of the file at `path`, which is `path` unless it is renamed."""
        return self._old_paths.get(path, path)

    def flows(self) -> Iterator[tuple[str, str]]:
        """Yield (from, to) for each rename, and for each pair of files between which text moves."""
        yield from self.renames.items()
        for path, file in self.files.items():
            yield from ((source, path) for source in file.sources)

    def whole_moves(self) -> Iterator[tuple[str, str]]:
        """Yield (old path, new path) for each file whose whole content this change moves.

        That covers renames, and files that are moved over another file. A file that stays and only
        gives some text to another is left out.
        """
        yield from self.renames.items()
        for path, file in self.files.items():
            if file.is_same_file:
                continue
            for source in file.sources:
                # A source that stays where it is has only given some text.
                if source not in self.files or not self.files[source].is_same_file:
                    yield source, path

    def inverse(self) -> "VaultChange":
        """Return the change that undoes this one, with its edits, renames and moves reversed."""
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
        """Return this change with each file's `sources` filled in from the lines that moved.

        A file is a source of another if it loses a line that the other gains. If a thousand files
        lose one heading and a thousand gain it, that makes a million pairs. With `needs_every_pair`
        false, fewer are listed, but each file that gives or takes text is still in some pair.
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
    """Count each non-blank line of a file, stripped of markup such as bullets and `#`.

    A binary file counts as one line, its hash. The frontmatter fields that say who proposed and
    approved a note are left out, as every approved note has the same ones.
    """
    try:
        lines = (line.strip(_MARKUP) for line in decode_note(data or b"").splitlines())
    except InputError:
        return Counter([sha256(data or b"").hexdigest()])
    return Counter(line for line in lines if line and not line.startswith(PROVENANCE_KEYS))


class ChangedSnapshot:
    """A snapshot of the files of `base` as they would be after `change`. Nothing is written."""

    def __init__(self, base: Snapshot, change: VaultChange) -> None:
        self._base, self._change = base, change
        self.versions = {change.renames.get(p, p): version for p, version in base.versions.items()}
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
    """A snapshot made from a map of paths to file contents. A content of None is no file."""

    def __init__(self, contents: Mapping[str, bytes | None]) -> None:
        self._contents = {path: data for path, data in contents.items() if data is not None}
        self.versions = {path: sha256(data).hexdigest() for path, data in self._contents.items()}

    def is_note(self, path: str) -> bool:
        return is_document_path(path)

    def read(self, path: str) -> bytes:
        return self._contents[path]

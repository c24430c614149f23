"""Check the files of a vault folder."""

import os
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from functools import cache, cached_property, partial
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from notetree.errors import NotetreeError
from notetree.formats.format import Finding, LintContext, Severity, left_conflict
from notetree.formats.graph_vocabulary import Vocabulary, check_vocabulary
from notetree.formats.markdown_lint import LinkChecker
from notetree.formats.registry import is_attachment, lint_codes, lint_text
from notetree.markdown.links import anchors_of
from notetree.markdown.parse import parse_note
from notetree.merge.markers import marker_lines
from notetree.records.javascript import json_of
from notetree.text.encoding import decode_note
from notetree.text.words import likeness, shingles
from notetree.tree.match import SIMILAR
from notetree.vault.copies import find_copies
from notetree.vault.correspondence import Snapshot, text_at
from notetree_plugin.file_filter import FileFilter
from notetree_plugin.files import invalid_settings, read_yaml_file
from notetree_plugin.folder import FolderSnapshot
from notetree_plugin.git.repository import GitRepository
from notetree_plugin.repository import Repository
from notetree_plugin.settings import owner_scope

# A link may lead into any other folder, even one that is not checked itself.
_UNLINKED = ("node_modules",)
_COPY, _POSSIBLE_COPY = "conflict-copy", "possible-copy"


def load_vocabulary(path: Path | None) -> Vocabulary:
    values = read_yaml_file(Path(__file__).with_name("umtri.yaml")) | (
        read_yaml_file(path) if path else {}
    )
    try:
        return Vocabulary.model_validate(json_of(values))
    except ValidationError as error:
        problem = error.errors()[0]
        raise invalid_settings(
            path or Path(), f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        ) from None


@contextmanager
def open_checker(root: Path, vocabulary: Path | None, staged: bool) -> Iterator["VaultChecker"]:
    """For the files on disk, or for those that git's next commit would change, as it has them."""
    words, holds = _vocabulary_of(root, vocabulary), owner_scope(root).holds
    if not staged:
        folder = FolderSnapshot(root, FileFilter(_UNLINKED), is_compared=False)
        yield VaultChecker(folder, [*filter(holds, folder.versions)], words)
        return
    # A hook may be given GIT_DIR, and git then takes the folder that it runs in for the top.
    with closing(GitRepository(Path.cwd() if os.environ.get("GIT_DIR") else root)) as repository:
        if not root.is_relative_to(repository.root):
            raise NotetreeError(f"{root} is outside the repository", "USAGE_ERROR")
        scope = FileFilter(_UNLINKED, root.relative_to(repository.root).as_posix())
        index = repository.index_snapshot(scope)
        last = repository.snapshot(repository.find_commit("HEAD"), scope).versions
        changed = (path for path, version in index.versions.items() if version != last.get(path))
        yield VaultChecker(index, [*filter(holds, changed)], words)


def commit_checker(repository: Repository, commit: str) -> "VaultChecker":
    """For all files of a commit, under today's settings."""
    files, root = repository.snapshot(commit, FileFilter(_UNLINKED)), repository.root
    checked = [*filter(owner_scope(root).holds, files.versions)]
    return VaultChecker(files, checked, _vocabulary_of(root, None))


def _vocabulary_of(root: Path, named: Path | None) -> Vocabulary:
    own = root / "config" / "umtri.yaml"
    return load_vocabulary(named or (own if own.is_file() else None))


class VaultChecker:
    def __init__(self, files: Snapshot, checked: Collection[str], vocabulary: Vocabulary) -> None:
        self._files, self._checked, self._vocabulary = files, checked, vocabulary
        self.codes = {
            *lint_codes(),
            _COPY,
            _POSSIBLE_COPY,
            *(rule.rule for rule in vocabulary.parents),
        }

    def documents(self, within: set[str]) -> list[str]:
        """At or below some paths of the vault. `.` is all of it."""
        return [p for p in self._checked if self._files.is_note(p) and _is_within(p, within)]

    def copies(self, within: set[str]) -> Iterator[tuple[str, Finding]]:
        """A name such as `Plan 2.md` counts only if the text is like that of `Plan.md`."""
        checked = set(self._checked)
        for path, original, is_sure in find_copies(self._files.versions):
            if path not in checked or not _is_within(path, within):
                continue
            if is_sure:
                message = "a sync tool left this conflict copy; run notetree solve --copies"
                yield path, Finding(_COPY, Severity.WARNING, message, target=original)
                continue
            one, other = (shingles(text_at(self._files, name) or "") for name in (path, original))
            if likeness(one, other) >= SIMILAR:
                message = "this may be iCloud's conflict copy of another note"
                yield path, Finding(_POSSIBLE_COPY, Severity.INFO, message, target=original)

    def check(self, path: str) -> list[Finding] | None:
        """None for a file that turns out to be of no format of ours."""
        text = ""
        try:
            text = decode_note(self._files.read(path))
            return lint_text(text, path, self._context)
        except NotetreeError as error:
            # A bad note is a finding, but a broken repository is not the note's fault.
            if error.code == "REPOSITORY_ERROR":
                raise
            if is_attachment(path, error):
                return None
            # Markers are the usual reason why JSON does not parse.
            if marker_lines(text):
                return [left_conflict()]
            return [Finding("unreadable-note", Severity.ERROR, str(error))]

    @cached_property
    def _context(self) -> LintContext:
        @cache
        def anchors(path: str) -> frozenset[str] | None:
            try:
                return anchors_of(parse_note(decode_note(self._files.read(path))))
            except NotetreeError:
                return None

        links = LinkChecker(self._files.versions, anchors)
        return LintContext(links.check, partial(check_vocabulary, self._vocabulary))


def _is_within(path: str, within: set[str]) -> bool:
    return path in within or not within.isdisjoint(map(str, PurePosixPath(path).parents))

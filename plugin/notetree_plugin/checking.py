"""Check the files of a vault folder."""

from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from notetree.contracts.javascript import json_of
from notetree.documents import is_attachment, is_document_path, json_errors
from notetree.errors import NotetreeError
from notetree.formats.files import GRAPH, open_json
from notetree.lint.finding import Finding, Severity, left_conflict
from notetree.lint.graphs import check_graph
from notetree.lint.mindmaps import check_mindmap
from notetree.lint.notes import LinkChecker, check_text
from notetree.lint.vocabulary import Vocabulary
from notetree.markdown.parse import is_note_path, parse_note
from notetree.markdown.targets import anchors_of
from notetree.merge.markers import marker_lines
from notetree.text.encoding import decode_note
from notetree_plugin.files import read_note_bytes
from notetree_plugin.folder import list_files
from notetree_plugin.scope import Scope
from notetree_plugin.settings import invalid_settings, owner_scope, read_yaml_file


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


class VaultChecker:
    def __init__(self, root: Path, vocabulary: Path | None) -> None:
        own = root / "config" / "umtri.yaml"
        self._vocabulary = load_vocabulary(vocabulary or (own if own.is_file() else None))
        # A link may lead into a folder that is not checked itself.
        self._files = list_files(root, Scope(["node_modules"]))
        self._scope = owner_scope(root)

    def documents(self, within: set[str]) -> list[str]:
        """At or below some paths of the vault. `.` is all of it."""
        paths = (
            p
            for p in self._files
            if p in within or within.intersection(map(str, PurePosixPath(p).parents))
        )
        return [
            p
            for p in paths
            if is_document_path(p) and self._scope.holds(p) and not self._files[p].is_symlink()
        ]

    def check(self, path: str) -> list[Finding] | None:
        """None for JSON that is neither a map nor a graph."""
        text = ""
        try:
            text = decode_note(read_note_bytes(self._files[path]))
            return list(self._findings(path, text))
        except NotetreeError as error:
            if is_attachment(path, error):
                return None
            is_marked = not is_note_path(path) and marker_lines(text)
            return [
                left_conflict()
                if is_marked
                else Finding("unreadable-note", Severity.ERROR, str(error))
            ]

    def _findings(self, path: str, text: str) -> Iterator[Finding]:
        if is_note_path(path):
            note = parse_note(text, path)
            yield from sorted(
                (*check_text(note), *self._links.check(note)), key=lambda one: one.line or 0
            )
            return
        with json_errors(path, text):
            found, document = open_json(text)
            yield from (
                check_graph(document, self._vocabulary)
                if found is GRAPH
                else check_mindmap(document)
            )

    @cached_property
    def _links(self) -> LinkChecker:
        @cache
        def anchors(path: str) -> frozenset[str] | None:
            try:
                return anchors_of(parse_note(decode_note(read_note_bytes(self._files[path]))))
            except NotetreeError:
                return None

        return LinkChecker(self._files, anchors)

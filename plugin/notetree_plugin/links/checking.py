"""Run the lints of `notetree check` on a vault's files: on disk, in git's index or in a commit."""

from collections.abc import Callable, Collection, Iterator
from enum import StrEnum
from functools import cached_property, partial
from itertools import filterfalse
from pathlib import Path
from typing import TYPE_CHECKING

from notetree.errors import InputError, UsageError
from notetree.formats.format import Finding, LintContext, Scan, Severity, conflict_finding
from notetree.formats.registry import holds_links, lint_codes, scan_bytes, unreadable
from notetree.merge.markers import marker_lines
from notetree.text.lines import split_lines
from notetree.text.words import likeness, nfc, shingles
from notetree.tree.matcher import SIMILAR
from notetree.tree.node import Node
from notetree.vault.copy_names import find_copies
from notetree.vault.findings import (
    Located,
    added_findings,
    as_hint_on_other_sites,
    with_lost_definitions,
    with_newly_dead_links,
)
from notetree.vault.names import NAME_CLASH, UNPORTABLE_NAME, name_findings
from notetree.vault.snapshot import Snapshot, Subset, Tracker, text_at, without_progress
from notetree_plugin.disk.files import invalid_settings, read_yaml_file
from notetree_plugin.git.filters import ignored_places
from notetree_plugin.links.linked_vault import LinkedVault
from notetree_plugin.settings.local import owner_scope
from notetree_plugin.settings.settings_file import did_you_mean, read_settings

if TYPE_CHECKING:
    from notetree.formats.graph_vocabulary import Vocabulary

CODE_DOMAIN = "muse-code-domain"
UNSHARED_FILE, UNTRACKED_NOTE = "muse-unshared-file", "muse-untracked-note"
_OWN_VOCABULARY = "config/umtri.yaml"
_COPY, _POSSIBLE_COPY = "conflict-copy", "possible-copy"


class Level(StrEnum):
    """The severity that `.notetree.yaml` can give a lint rule. `hint` is the same as `info`."""

    ERROR = "error"
    WARNING = "warning"
    HINT = "hint"
    INFO = "info"
    OFF = "off"


class CheckRules:
    """A vault's lint settings: each rule's severity, and the rules for JSON project graphs.

    `vocabulary` is a file of graph rules to use instead of the vault's own, and `skip` lists rules
    to turn off.
    """

    def __init__(
        self, root: Path, vocabulary: Path | None = None, skip: Collection[str] = ()
    ) -> None:
        self._root, self._file = root, vocabulary
        if vocabulary or (root / _OWN_VOCABULARY).is_file():
            # Load the vocabulary now, so that a mistake in it is reported even if there is no
            # graph.
            _ = self._vocabulary
        file, self._levels = read_settings(root), dict[str, Level]()
        for code, level in file.rules("rules", Level).items():
            if not (known := [name for name in self.codes if name.lower() == code.lower()]):
                problem = f"there is no rule '{code}'{did_you_mean(code, self.codes)}"
                raise file.refusal((*file.find("rules")[0], code), problem)
            self._levels |= dict.fromkeys(known, level)
        for code in sorted(skip):
            if code not in self.codes:
                raise UsageError(f"--skip: there is no rule '{code}'")
        self._levels |= dict.fromkeys(skip, Level.OFF)

    @cached_property
    def codes(self) -> set[str]:
        """Return the codes of all lint rules, both the built-in and the configured ones.

        The configured rules say which types of node may be nested in a JSON project graph.
        """
        nestings = (rule.rule for rule in self._vocabulary.parents)
        of_muse = CODE_DOMAIN, UNSHARED_FILE, UNTRACKED_NOTE
        return {
            *lint_codes(),
            _COPY,
            _POSSIBLE_COPY,
            NAME_CLASH,
            UNPORTABLE_NAME,
            *of_muse,
            *nestings,
        }

    def applied(self, found: Collection[Located]) -> list[Located]:
        """Return `found` with the configured severities, and without disabled rules' findings."""

        def judged(finding: Finding) -> Finding:
            """Return `finding` with the severity that the settings give its rule, if any."""
            level = self._levels.get(finding.code, finding.severity)
            return finding._replace(severity=Severity("info" if level is Level.HINT else level))

        return [
            (p, judged(finding))
            for p, finding in found
            if self._levels.get(finding.code) is not Level.OFF
        ]

    def check_graph(self, root: Node) -> Iterator[Finding]:
        """Lint the parsed JSON project graph `root`, and yield a finding for each broken rule.

        The rules are configurable, and say such things as which types of node may be nested.
        """
        # Imported only now, as it needs pydantic, which starts slowly.
        from notetree.formats.graph_vocabulary import check_vocabulary

        return check_vocabulary(self._vocabulary, root)

    @cached_property
    def _vocabulary(self) -> "Vocabulary":
        """Return the cached rules for linting JSON project graphs, such as allowed nestings."""
        return load_vocabulary(self._root, self._file)


def load_vocabulary(root: Path, file: Path | None = None) -> "Vocabulary":
    """Load the rules for linting JSON project graphs, such as which types of node may be nested.

    The built-in rules are overridden by the YAML `file`, or else by `config/umtri.yaml` in the
    vault `root` if that exists.
    """
    from pydantic import ValidationError

    from notetree.formats.graph_vocabulary import Vocabulary
    from notetree.records.javascript import json_of

    override = file or root / _OWN_VOCABULARY
    values = read_yaml_file(Path(__file__).with_name("umtri.yaml"))
    if file or override.is_file():
        values |= read_yaml_file(override)
    try:
        return Vocabulary.model_validate(json_of(values))
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise invalid_settings(override, f"{where}: {problem['msg']}") from None


def lies_within(paths: Collection[str]) -> Callable[[str], bool]:
    """Return a function that says whether a path is at or below one of `paths`.

    The path "." contains every path.
    """
    folders = tuple("" if path == "." else f"{path}/" for path in paths)
    return lambda path: f"{path}/".startswith(folders)


class VaultChecker:
    """Lints one state of a vault: the disk, git's index or a commit.

    `files` is everything that links can point to, and `checkable` the part of it that may be
    linted. `app_files` are Obsidian's settings, which are only searched for conflict markers.
    """

    def __init__(
        self,
        vault: LinkedVault,
        rules: CheckRules,
        files: Snapshot,
        checkable: Snapshot,
        app_files: Snapshot,
    ) -> None:
        self._vault, self._rules, self.files, self._app_files = vault, rules, files, app_files
        self.index = vault.scanner.index(files)
        holds, unread = owner_scope(vault.root).holds, vault.scanner.dialect.own_folder
        self.versions = {
            p: v for p, v in checkable.versions.items() if holds(p) and not p.startswith(unread)
        }
        self.versions |= app_files.versions
        # How many files were in a known format, and so were checked.
        self.checked = 0

    @classmethod
    def on_disk(cls, vault: LinkedVault, rules: CheckRules) -> "VaultChecker":
        """Return a checker for the vault's files as they are on disk."""
        return cls(vault, rules, vault.current, vault.disk, vault.obsidian_files())

    @classmethod
    def tracked(
        cls, vault: LinkedVault, rules: CheckRules, named: Collection[str]
    ) -> "VaultChecker":
        """Return a checker for the files on disk, leaving out those that git lists as untracked.

        Ignored files stay, and so do the files and folders in `named`.
        """
        files = vault.without_untracked(named)
        return cls(vault, rules, files, Subset(vault.disk, files.versions), vault.obsidian_files())

    @classmethod
    def staged(cls, vault: LinkedVault, rules: CheckRules) -> "VaultChecker":
        """Return a checker for the vault's files as they are staged in git's index."""
        assert vault.git, "the vault was opened in git"
        index, app_files = (
            vault.git.index_snapshot(vault.scope),
            vault.obsidian_files(vault.git.index_snapshot),
        )
        return cls(vault, rules, vault.with_unversioned(index), index, app_files)

    @classmethod
    def at(cls, vault: LinkedVault, rules: CheckRules, commit: str | None) -> "VaultChecker":
        """Return a checker for the vault's files in `commit`, using the current lint `rules`.

        A `commit` of None has no files. The ignored files on disk are included, as links may lead
        to them.
        """
        stored = partial(vault.repository.snapshot, commit)
        files = vault.with_unversioned(stored(vault.scope))
        return cls(vault, rules, files, files, vault.obsidian_files(stored))

    def paths(self, within: set[str]) -> list[str]:
        """Return the sorted paths of the checkable files at or below those in `within`.

        The path "." is the whole vault.
        """
        return sorted(filter(lies_within(within), self.versions))

    def check(self, paths: list[str], track: Tracker = without_progress) -> list[Located]:
        """Lint the files at `paths`, and return (path, finding) pairs.

        `track` shows the progress.
        """
        self._vault.scanner.prepare(self.files, paths)
        found = [
            (path, finding) for path in track(paths, "Checking") for finding in self._findings(path)
        ]
        return found + list(self._copies(set(paths)))

    def bad_names(self, paths: list[str]) -> list[Located]:
        """Return (path, finding) for each of `paths` whose name may fail on another device.

        Such a name is invalid on some system, or clashes with another, as by letter case. Files
        that git ignores are skipped, as they never reach another device.
        """
        places = ignored_places(self._vault.root) if self._vault.git else ()
        is_ignored = lies_within([nfc(place).removesuffix("/") for place in places])
        shared = Subset(self.files, {*filterfalse(is_ignored, self.files.versions)})
        return [*name_findings(shared, shared.versions.keys() & paths)]

    def since(self, old: "VaultChecker", checked: list[str], track: Tracker) -> list[Located]:
        """Lint the files `checked`, and return only the findings that an earlier version lacks.

        `old` is a checker for that version of the vault, and renames are followed. `track` reports
        progress.
        """
        # Imported only now, as it brings the diff with it.
        from notetree.vault.correspondence import find_renames

        found = self.check(checked, track)
        has_lost_files = not old.files.versions.keys() <= self.files.versions.keys()
        renames = find_renames(old.files, self.files) if has_lost_files else {}
        old_paths = {now: was for was, now in renames.items()}
        paths = {old_paths.get(path, path) for path, _ in found}
        # Also lint the old version of each edited note, as a broken link may have moved out of it.
        paths |= {
            p
            for p, version in old.versions.items()
            if found and holds_links(p) and version != self.versions.get(p)
        }
        earlier = old.check(sorted(paths & old.versions.keys()))
        added = added_findings(
            [(renames.get(path, path), finding) for path, finding in earlier], found
        )
        added = with_lost_definitions(added, old.files, old_paths)
        added = with_newly_dead_links(added, checked, old.index, self.index, old_paths)
        return sorted(dict.fromkeys(added), key=lambda pair: (pair[0], pair[1].line or 0))

    def _findings(self, path: str) -> list[Finding]:
        """Return the lint findings for the file at `path`, broken links included, sorted by line.

        An Obsidian settings file is checked only for conflict markers, and an attachment not at
        all.
        """
        if path in self._app_files.versions:
            return self._markers(path)
        scan = self.index.scan(path) if holds_links(path) else self._scan_data(path)
        if scan is None:
            return []
        self.checked += 1
        faults = [*((None, finding) for finding in scan.findings), *self.index.findings(path)]
        found = [
            as_hint_on_other_sites(finding, link, path, self.index) for link, finding in faults
        ]
        # Identical findings on one line are reported once.
        return found and sorted(dict.fromkeys(found), key=lambda finding: finding.line or 0)

    def _scan_data(self, path: str) -> Scan | None:
        """Lint the file `path`, such as a mind map, alone, and return a scan with its findings.

        A file that cannot be read gives a finding that says so. Return None for an attachment.
        """
        context = LintContext(self.index.dialect, self._rules.check_graph)
        try:
            if not self.files.is_note(path):
                return None
            return scan_bytes(self.files.read(path), path, context)
        except InputError as error:
            return unreadable(path, error)

    def _markers(self, path: str) -> list[Finding]:
        """Return a finding for each conflict that is marked in Obsidian's settings file `path`."""
        try:
            data = self._app_files.read(path)
        except InputError:
            return []
        if b"<<<<<<<" not in data:
            return []
        lines = split_lines(data.decode("utf-8-sig", "replace"))
        openings = (n for n, line in enumerate(lines, 1) if line[0] == "<" and marker_lines(line))
        return [conflict_finding(line=number) for number in openings]

    def _copies(self, checked: set[str]) -> Iterator[Located]:
        """Yield (path, finding) for each file in `checked` that may be a sync tool's conflict copy.

        An ambiguous name such as `Plan 2.md` counts only if its text is similar to that of
        `Plan.md`.
        """
        for path, original, is_sure in find_copies(self.files.versions):
            if path not in checked:
                continue
            if is_sure:
                message = "a sync tool left this conflict copy; run notetree solve --copies"
                yield path, Finding(_COPY, Severity.WARNING, message, target=original)
                continue
            copy, source = (shingles(text_at(self.files, name) or "") for name in (path, original))
            if likeness(copy, source) >= SIMILAR:
                message = "this may be a sync tool's conflict copy of another note"
                yield path, Finding(_POSSIBLE_COPY, Severity.INFO, message, target=original)

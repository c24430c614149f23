"""`muse check` for our domain, which runs the lints of `notetree check` on a commit."""

from contextlib import closing
from functools import partial
from pathlib import Path

from notetree.errors import UsageError, without_position
from notetree.formats.format import Finding
from notetree.text.lines import printable
from notetree_plugin.history.revisions import require_commit
from notetree_plugin.links.checking import CheckRules, VaultChecker
from notetree_plugin.links.linked_vault import LinkedVault
from notetree_plugin.muse.host import Muse
from notetree_plugin.muse.repository import MuseRepository


class Checker:
    """The plugin object that the version control system Muse calls for `muse check`.

    It runs the lints of `notetree check` on a commit.
    """

    def __init__(self, muse: Muse) -> None:
        self._muse = muse

    def check(self, repo_root: Path, commit_id: str, *, rules_file: Path | None = None) -> object:
        """Lint all files in a commit of Muse, a version control system, and return Muse's report.

        `commit_id` is whatever the user typed, so it may be any revision. Giving a `rules_file`
        raises `UsageError`.
        """
        if rules_file:
            raise UsageError(
                "notes have no rules file; to leave a rule out, use notetree check --skip"
            )
        with (
            closing(MuseRepository(repo_root)) as repository,
            closing(LinkedVault(repository.root, repository)) as vault,
        ):
            commit, rules = require_commit(repository, commit_id), CheckRules(repo_root)
            files = repository.snapshot(commit, vault.scope)
            app_files = vault.obsidian_files(partial(repository.snapshot, commit))
            checker = VaultChecker(vault, rules, vault.with_unversioned(files), files, app_files)
            found = rules.applied(checker.check(checker.paths({"."})))
        violations = [_violation(path, finding) for path, finding in found]
        return self._muse.check_report(commit, violations, len(rules.codes))


def _violation(path: str, finding: Finding) -> dict[str, str]:
    """Convert a lint finding in `path` to the dict that the version control system Muse reports.

    It has the rule's name, a severity, an address and a description, but no text of the note's
    body.
    """
    target = f" ({finding.target})" if finding.target else ""
    section = "::" + ".".join(finding.heading_path) if finding.heading_path else ""
    return {
        "rule_name": finding.code,
        "severity": finding.severity.value,
        "address": printable(path + section),
        "description": printable(without_position(finding.message) + target),
    }

"""`muse check` for our domain: the rules of `notetree check`, on a commit."""

from contextlib import closing
from pathlib import Path

from notetree.errors import NotetreeError
from notetree.formats.format import Finding
from notetree.text.lines import printable
from notetree.wire import without_position
from notetree_plugin.checking import commit_checker
from notetree_plugin.muse.host import Muse
from notetree_plugin.muse.repository import MuseRepository
from notetree_plugin.revisions import require_commit


class Checker:
    def __init__(self, muse: Muse) -> None:
        self._muse = muse

    def check(self, repo_root: Path, commit_id: str, *, rules_file: Path | None = None) -> object:
        """Muse passes on whatever was typed as `commit_id`."""
        if rules_file:
            raise NotetreeError(
                "notes have no rules file; to leave a rule out, use notetree check --skip",
                "USAGE_ERROR",
            )
        with closing(MuseRepository(repo_root)) as repository:
            commit = require_commit(repository, commit_id)
            checker = commit_checker(repository, commit)
            violations = [
                _violation(path, finding)
                for path in checker.documents({"."})
                for finding in checker.check(path) or ()
            ]
        return self._muse.check_report(commit, violations, len(checker.codes))


def _violation(path: str, finding: Finding) -> dict[str, str]:
    """Body-free, like `notetree check --json`."""
    target = f" ({finding.target})" if finding.target else ""
    section = "::" + ".".join(finding.heading_path) if finding.heading_path else ""
    return {
        "rule_name": finding.code,
        "severity": finding.severity.value,
        "address": printable(path + section),
        "description": printable(without_position(finding.message) + target),
    }

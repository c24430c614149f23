"""Read the ignore, filter, closed-folder and merge rules of any commit, checked out or not."""

import shutil
import tempfile
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from notetree.errors import SettingsError
from notetree.merge.options import MergeOptions
from notetree_plugin.git.filters import filters_of, ignored_among
from notetree_plugin.git.process import git, line
from notetree_plugin.journal.guards import LinkGuard, is_treated_alike
from notetree_plugin.settings.local import closed_in
from notetree_plugin.settings.merging import load_merge_options
from notetree_plugin.settings.special_files import RULE_FILES
from notetree_plugin.sync.clone import PATIENCE_SECONDS, Clone
from notetree_plugin.sync.trees import Tree


class SideRules:
    """Looks up a file's merge options and privacy in the settings of both sides of a merge.

    Each of `folders` is a repository that has one side's `.gitignore`, `.gitattributes` and
    settings files.
    """

    def __init__(self, clone: Clone, folders: Sequence[Path]) -> None:
        self._clone, self._folders = clone, [*dict.fromkeys(folders)]
        self._guards = [*map(LinkGuard, self._folders)]

    def merge_options(self) -> MergeOptions:
        """Return the merge options of the first side of a merge with a valid `.notetree.yaml`.

        So a broken settings file cannot block the merge that fixes it. If neither is valid, the
        working tree's is loaded, which normally raises.
        """
        for folder in self._folders:
            with suppress(SettingsError):
                return load_merge_options(folder)._replace(may_link=self._may_link)
        # This raises, and names the file that the owner has to fix.
        return load_merge_options(self._clone.root)

    def are_guarded_alike(self, paths: Collection[str]) -> bool:
        """Return whether all `paths` are equally private, so text can safely move between them.

        Under both our and their settings, the paths must agree in being dot-files, having a git
        filter (which may encrypt), being ignored by git, and being hidden from agents.
        """
        first, *others = sorted(paths)
        return len({*map(self._clone.is_hidden, paths)}) == 1 and all(
            is_treated_alike(top, first, other) for top in self._folders for other in others
        )

    def is_private(self, path: str) -> bool:
        """Return whether our or their settings in a merge hide `path` from agents, or filter it.

        That is a git filter, which may encrypt the file. Return True too if a side's settings
        cannot be read.
        """
        with suppress(SettingsError):
            return any(
                filters_of(top, [path], PATIENCE_SECONDS) or closed_in(top, path)
                for top in self._folders
            )
        return True

    def _may_link(self, note: str, target: str) -> bool:
        """Return whether a merge may repair a link in `note` so that it points to `target`.

        It may not if the link would leak the name of a note that is hidden from agents, or an
        encrypted note's headings. Both our and their settings are checked.
        """
        return all(guard.may_link(note, target) for guard in self._guards)


def exclude_file(root: Path) -> Path:
    """Return the path of `.git/info/exclude`, which holds this clone's private ignore patterns."""
    return root / line(git(root, "rev-parse", "--git-path", "info/exclude"))


def rules_folder(root: Path, checked_out: Tree, tree: Tree, scratch: Path) -> Path:
    """Return a repository whose ignore, attribute and privacy rules are those of the git `tree`.

    That is `root` itself if its current tree, `checked_out`, has the same `.gitignore`,
    `.gitattributes` and settings files. Otherwise it is a new repository below `scratch` with only
    those files.
    """
    rules, current_rules = (
        {path: entry for path, entry in files.items() if path.endswith(RULE_FILES)}
        for files in (tree, checked_out)
    )
    if rules == current_rules:
        return root
    folder = Path(tempfile.mkdtemp(dir=scratch))
    git(folder, "init", "--quiet")
    with suppress(OSError):
        (folder / ".git/info").mkdir(exist_ok=True)
        shutil.copy(exclude_file(root), folder / ".git/info/exclude")
    for path, entry in rules.items():
        if entry.is_file and {"..", ".git"}.isdisjoint(path.lower().split("/")):
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(git(root, "cat-file", "blob", entry.version))
    return folder


def no_longer_shared(
    paths: Iterable[str], before: tuple[Tree, Path], after: tuple[Tree, Path]
) -> set[str]:
    """Return the `paths` that were taken out of syncing between the commits `before` and `after`.

    `after` git-ignores them and does not track them, while `before` tracked them or did not ignore
    them. Each commit is given as its tree and a repository that has its ignore rules.
    """
    absent = [path for path in paths if path not in after[0]]
    ignored_before, ignored_after = (
        ignored_among(folder, absent, even_if_tracked=True) for _, folder in (before, after)
    )
    return (ignored_after - ignored_before) | (ignored_after & before[0].keys())

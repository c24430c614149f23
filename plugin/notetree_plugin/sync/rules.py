"""The rules of the two sides of a merge: how files merge, and which of them are guarded."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from notetree.errors import SettingsError
from notetree.merge.options import MergeOptions
from notetree_plugin.git.filters import filters_of
from notetree_plugin.journal.guards import LinkGuard, is_treated_alike
from notetree_plugin.settings.local import closed_in
from notetree_plugin.settings.merging import load_merge_options
from notetree_plugin.sync.clone import PATIENCE_SECONDS, Clone


class Rules:
    """Answers by the rules of both sides. Each of `folders` is one side's `rules_folder`.

    The first `.notetree.yaml` that can be read is used, so that a broken one cannot block the merge
    that mends it.
    """

    def __init__(self, clone: Clone, folders: Sequence[Path]) -> None:
        self._clone, self._folders = clone, [*dict.fromkeys(folders)]
        self._guards = [*map(LinkGuard, self._folders)]

    def merge_options(self) -> MergeOptions:
        for folder in self._folders:
            with suppress(SettingsError):
                return load_merge_options(folder)._replace(may_link=self._may_link)
        # This raises, and names the file that the owner can mend.
        return load_merge_options(self._clone.root)

    def are_guarded_alike(self, paths: Collection[str]) -> bool:
        """Say whether some paths are hidden, filtered, ignored and closed alike on each side."""
        first, *others = sorted(paths)
        return len({*map(self._clone.is_hidden, paths)}) == 1 and all(
            is_treated_alike(top, first, other) for top in self._folders for other in others
        )

    def is_private(self, path: str) -> bool:
        """Say whether a side filters a file, or closes it to agents."""
        with suppress(SettingsError):
            return any(
                filters_of(top, [path], PATIENCE_SECONDS) or closed_in(top, path)
                for top in self._folders
            )
        return True

    def _may_link(self, note: str, target: str) -> bool:
        return all(guard.may_link(note, target) for guard in self._guards)

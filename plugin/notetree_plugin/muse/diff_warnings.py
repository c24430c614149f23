"""Add the warnings of `notetree diff`, such as broken links, to `muse diff`."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from notetree.diff.model import DiffWarning
from notetree.render.rows import warning_sentence
from notetree.vault.diff import diff_vault
from notetree_plugin.links.linked_vault import link_context, open_scanner
from notetree_plugin.muse.delta import compare, delta
from notetree_plugin.muse.host import Muse
from notetree_plugin.muse.plugin import KnowtationPlugin, State
from notetree_plugin.muse.repository import MuseRepository
from notetree_plugin.muse.store import Manifest, Store
from notetree_plugin.muse.working import DiskSnapshot
from notetree_plugin.settings.dialect import likely_dialect
from notetree_plugin.settings.local import owner_scope


def run_diff(muse: Muse, store: Store, arguments: list[str], warn: Callable[[str], None]) -> int:
    """Run `muse diff`, then pass each of our warnings about it, such as broken links, to `warn`.

    Muse is another version control system. Return its exit code.
    """
    plugin = _WarningPlugin(muse, store)
    muse.register(plugin)
    with muse.before("narrow_diff", lambda manifest, _paths: plugin.whole.append(manifest)):
        code = muse.run(arguments)
    for warning in plugin.warnings:
        warn(warning_sentence(warning))
    return code


class _WarningPlugin(KnowtationPlugin):
    """Our plugin for the version control system Muse, extended to collect a diff's warnings.

    Only `muse diff` uses it. A commit does not, as finding broken links may read every note.
    """

    def __init__(self, muse: Muse, store: Store) -> None:
        super().__init__(muse)
        self._store = store
        # With `--path`: both full manifests, before Muse filters them. A link may come from any
        # note.
        self.whole: list[Manifest] = []
        self.warnings: tuple[DiffWarning, ...] = ()

    def diff(self, base: State, target: State, *, repo_root: Path | None = None) -> dict[str, Any]:
        """Return the changes from `base` to `target`, for the version control system Muse.

        The diff's warnings, such as broken links, are also kept in `self.warnings`.
        """
        store, old, new = self._store, base["files"], target["files"]
        # Leave out `.trash/`, which Muse tracks, or a link to a deleted note would still seem to
        # work.
        scope = owner_scope(store.root)
        before, after = (DiskSnapshot(store, files, scope) for files in self.whole or (old, new))
        wanted = scope.names(old | new)
        with closing(MuseRepository(store.root)) as repository:
            present = cache(lambda: repository.working_snapshot(scope).versions)
            with open_scanner(likely_dialect(store.root), repository, present) as scanner:
                links = link_context(scanner, store.root, present)
                self.warnings = diff_vault(before, after, wanted.__contains__, links=links).warnings
        return delta(replace(compare(store, old, new), warnings=self.warnings), old, new)

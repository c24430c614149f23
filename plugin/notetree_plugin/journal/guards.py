"""What the writer refuses to write, whoever asks."""

import os
from functools import cache
from pathlib import Path, PurePosixPath

from notetree.errors import ConflictError, InvalidPathError, RepositoryError
from notetree.vault.change import Change
from notetree_plugin.git.attributes import may_name_a_filter
from notetree_plugin.git.filters import filters_of


def require_inside(root: Path, change: Change) -> None:
    """Refuse a change with a path that leads out of the vault, or through a symlink."""
    is_link = cache(lambda path: os.path.islink(root / path))  # noqa: PTH114 - never raises
    for path in (*change.files, *change.renames, *change.renames.values()):
        pure = PurePosixPath(path)
        if pure.is_absolute() or ".." in pure.parts:
            raise InvalidPathError(f"refusing to write '{path}': it leads out of the vault")
        if any(map(is_link, (pure, *pure.parents[:-1]))):
            raise InvalidPathError(f"'{path}' is a symlink or lies behind one")


def require_like_filters(root: Path, change: Change) -> None:
    """Refuse a change that moves text to a path for which git has another filter.

    Text that left a folder which git-crypt encrypts would be committed in the clear.
    """
    if not (flows := [*change.flows()]):
        return
    filters = _filters(root, sorted({path for flow in flows for path in flow}))
    for source, target in flows:
        # History may be copied from a plain path to any other, as nothing leaves it.
        is_harmless = not (source in filters or source in change.files or source in change.renames)
        if filters.get(source) != filters.get(target) and not is_harmless:
            raise ConflictError(
                f"git has another filter for {target} than for {source}, so the text could lose "
                "its encryption; move it by hand, and run notetree check --fix"
            )


def _filters(root: Path, paths: list[str]) -> dict[str, str]:
    """Ask git for the paths' filters. If no usual file names any, git is not waited for long."""
    top = next((one for one in (root, *root.parents) if (one / ".git").exists()), None)
    if top is None and not os.environ.get("GIT_DIR"):
        return {}
    top = top or root
    from_top = ((root / path).relative_to(top).as_posix() for path in paths)
    is_named = may_name_a_filter(str(top), from_top)
    try:
        return filters_of(root, paths, timeout=10 if is_named else 1)
    except RepositoryError:
        if not is_named:
            return {}
        raise ConflictError(
            "git cannot say which of these files it encrypts, so no text is moved between them; "
            "see that git status works in the vault, for this user"
        ) from None

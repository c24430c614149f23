"""Checks that refuse a write which would leave the vault, or leak encrypted or closed text."""

import os
from collections.abc import Container, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from notetree.errors import ConflictError, InvalidPathError, NotetreeError, RepositoryError
from notetree.markdown.parse import is_note_path
from notetree.text.encoding import decode_note
from notetree.text.words import nfc
from notetree.vault.change import VaultChange
from notetree_plugin.disk.vault import IS_WINDOWS, followed, require_plain_names
from notetree_plugin.git.attributes import may_name_a_filter
from notetree_plugin.git.filters import filters_of, ignored_among
from notetree_plugin.git.state import working_tree_top
from notetree_plugin.settings.local import closed_in, closing_rule
from notetree_plugin.settings.museignore import ignore_rule

# The timeout in seconds for asking git about filters, if no usual attribute file names a filter.
PATIENCE = 1


def require_inside(root: Path, change: VaultChange) -> None:
    """Raise `InvalidPathError` if a path of `change` leaves the vault or follows a symlink.

    On Windows, a name that Windows cannot have is refused too.
    """
    is_link = cache(lambda path: os.path.islink(root / path))  # noqa: PTH114 - never raises
    for path in (*change.files, *change.renames, *change.renames.values()):
        pure = PurePosixPath(path)
        if pure.is_absolute() or ".." in pure.parts:
            raise InvalidPathError(f"refusing to write '{path}': it leads out of the vault")
        try:
            require_plain_names(path)
        except InvalidPathError as error:
            raise error.about(path) from None
        # A junction, or a short name such as `GIT~1`, is no symlink but leads elsewhere too.
        is_alias = IS_WINDOWS and followed(root / path) != followed(root) / path
        if is_alias or any(map(is_link, (pure, *pure.parents[:-1]))):
            raise InvalidPathError(f"'{path}' is a symlink or lies behind one")


def require_safe_moves(root: Path, change: VaultChange, patience: float = PATIENCE) -> None:
    """Raise `ConflictError` if `change` moves text between two paths with different git filters.

    Such text could lose its encryption. Text that is only copied from a file with no filter may go
    anywhere. `patience` is the timeout for git, in seconds.
    """
    copied = {source for source, _ in change.flows()}.difference(change.files, change.renames)
    require_like_filters(root, [*change.flows()], copied, patience)


def require_like_filters(
    root: Path,
    flows: Sequence[tuple[str, str]],
    copied: Container[str] = (),
    patience: float = PATIENCE,
) -> None:
    """Raise `ConflictError` if text would move between two files with different git filters.

    `flows` are the (from, to) pairs of paths. Text that left a folder which git-crypt encrypts
    would be committed in the clear. A source that is in `copied`, such as a file restored from
    history, may go anywhere if it has no filter. `patience` is the timeout for git, in seconds.
    """
    if not flows:
        return
    filters = _filters(root, sorted({path for flow in flows for path in flow}), patience)
    for source, target in flows:
        is_harmless = source in copied and source not in filters
        if filters.get(source) != filters.get(target) and not is_harmless:
            raise ConflictError(
                f"git has another filter for {target} than for {source}, so the text could lose "
                "its encryption; move it by hand, and run notetree check --fix"
            )


def require_name_stays_closed(root: Path, change: VaultChange, file: str) -> None:
    """Raise `ConflictError` if a link repair in `change` would reveal a hidden `file` to agents.

    It would if `file` is hidden from AI agents and the repaired note is not, as the link shows the
    file's name or heading. Only files hidden by the user's `ignore` setting count: `templates`,
    though hidden by default, is no secret.
    """
    if not (repaired := _repaired(change, file)):
        return
    is_closed = closing_rule(root, root, with_defaults=False)
    linking = (path for path in repaired if not is_closed(path))
    if is_closed(file) and (note := next(linking, None)):
        raise ConflictError(
            f"{file} is closed to agents, and the repaired link in {note} would give away its "
            "name or heading; take that link out first, or make the change by hand"
        )


def require_folder_stays_closed(root: Path, change: VaultChange) -> None:
    """Raise `ConflictError` if `change` would show agents the name of a folder hidden from them.

    That happens when a file is moved into such a folder, and a repaired link in a note that agents
    can read spells out the new path.
    """
    repaired = {path: file for path, file in change.files.items() if file.before and file.after}
    if not (repaired and change.renames):
        return
    is_closed = cache(closing_rule(root, root, with_defaults=False))
    # The links hold the old path already, so only its new folders give anything away.
    names = {
        folder.name
        for old, new in change.renames.items()
        for folder in PurePosixPath(new).parents[:-1]
        if folder.name not in old.split("/") and is_closed(str(folder))
    }
    if not names:
        return
    for path, file in sorted(repaired.items()):
        was, now = (nfc(unquote(decode_note(data or b""))) for data in (file.before, file.after))
        if not is_closed(path) and any(now.count(f"{n}/") > was.count(f"{n}/") for n in names):
            raise ConflictError(
                f"the repaired link in {path} would give away the name of a folder that is closed "
                "to agents; take that link out first, or make the change by hand"
            )


def require_heading_stays_encrypted(root: Path, change: VaultChange, file: str) -> None:
    """Raise `ConflictError` if `change` would leak a heading of the encrypted `file` in a link.

    That happens if it repairs a link to `file` in an unencrypted note. Any git filter counts as
    encryption, but the note must have the same filter as `file`.
    """
    linking = _repaired(change, file)
    filters = _filters(root, [file, *linking]) if linking else {}
    plain = (path for path in linking if filters.get(path) != filters.get(file))
    if file in filters and (note := next(plain, None)):
        raise ConflictError(
            f"git has another filter for {note} than for {file}, so the repaired link would show "
            "the new heading in the clear; take that link out first, or make the change by hand"
        )


def _repaired(change: VaultChange, file: str) -> list[str]:
    """Return the paths in which `change` repairs links, when it moves text into `file`.

    These are all the files that it writes, except `file`, the sources of the moved text, and files
    that it deletes or empties.
    """
    ends = {file}
    if file in change.files:
        ends.update(change.files[file].sources)
    return sorted(path for path, edit in change.files.items() if path not in ends and edit.after)


def is_treated_alike(root: Path, path: str, copy: str) -> bool:
    """Return whether the paths `path` and `copy` are equally private.

    They must agree in their git filter (which may encrypt), in being ignored by git or Muse, and in
    being hidden from agents. Then the text of `path` can be written to `copy` without leaking.
    Return False if the answer cannot be found out.
    """
    try:
        filters = _filters(root, [path, copy])
        is_in_git = working_tree_top(root)
        ignored = ignored_among(root, [path, copy], even_if_tracked=True) if is_in_git else set()
        if filters.get(path) != filters.get(copy) or (path in ignored) != (copy in ignored):
            return False
        # Any folder above the file may be the root of a Muse repository.
        for folder in filter((root / copy).is_relative_to, (root / path).parents):
            names = [(root / name).relative_to(folder).as_posix() for name in (path, copy)]
            is_ignored = ignore_rule(folder)
            if is_ignored(names[0]) != is_ignored(names[1]):
                return False
        return closed_in(root, path) == closed_in(root, copy)
    except (NotetreeError, OSError):
        return False


class LinkGuard:
    """Decides whether a link repair may point a note at a target without leaking private names.

    It caches what it reads of the settings and git's filters, so make a new guard for each job.
    """

    def __init__(self, root: Path) -> None:
        self._filter = cache(lambda path: _filters(root, [path]).get(path))
        self._closed_in = cache(lambda path: set(closed_in(root, path)))

    def may_link(self, note: str, target: str, *, adds_anchor: bool = True) -> bool:
        """Return whether a link in `note` may be pointed at `target` without leaking anything.

        A note that agents can read may not name one that is hidden from them. An unencrypted note
        may name a note that git encrypts, but not its headings or ids, so pass `adds_anchor=False`
        if the link gains neither. Return False if the settings or git's filters cannot be read.
        """
        try:
            # Each filter costs a git process, so the note's is read only if the target has one.
            is_filtered = adds_anchor and is_note_path(target) and self._filter(target)
            is_readable = not is_filtered or self._filter(target) == self._filter(note)
            return is_readable and self._closed_in(target) <= self._closed_in(note)
        except (NotetreeError, OSError):
            return False


def _filters(root: Path, paths: list[str], patience: float = PATIENCE) -> dict[str, str]:
    """Map each of `paths` that has a git filter, such as git-crypt, to the filter's name.

    Return {} outside a git repository. If git fails to answer, the result depends on whether a file
    such as `.gitattributes` may name a filter:
    - If so, raise `ConflictError`.
    - If not, return {}. In this case git is given only `patience` seconds.
    """
    if (top := working_tree_top(root)) is None:
        return {}
    from_top = ((root / path).relative_to(top).as_posix() for path in paths)
    is_named = may_name_a_filter(str(top), from_top)
    try:
        return filters_of(root, paths, timeout=10 if is_named else patience)
    except RepositoryError:
        if not is_named:
            return {}
        raise ConflictError(
            "git cannot say which of these files it encrypts, so no text is moved between them; "
            "see that git status works in the vault, for this user"
        ) from None

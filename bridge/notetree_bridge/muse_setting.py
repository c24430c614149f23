"""The Muse URL, at which a server looks up the commit of each approval.

`MUSE_URL` wins, then the URL that an admin saved, and then the settings file. An admin's URL is
stored in the database together with the file's URL at that moment. If someone later edits the URL
in the file, that edit is newer and wins.
"""

import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from notetree.errors import NotetreeError
from notetree.records.edit import with_fields
from notetree.records.javascript import trim
from notetree.text.encoding import BOM, decode_note
from notetree_bridge.errors import ApiError
from notetree_bridge.lineage import LineageSettings
from notetree_bridge.lineage.reasons import warn
from notetree_bridge.lineage.settings import URL_RULE, valid_url
from notetree_plugin.disk.files import read_note_bytes, read_yaml_file, write_atomically
from notetree_plugin.settings.local import load_settings, settings_path
from notetree_plugin.settings.settings_file import SettingsFile

if TYPE_CHECKING:
    from notetree_bridge.store.saved_settings import SavedSettings

_NAME, _COMMITS = "muse_url", "commits"


class MuseSetting:
    """Holds the URL of the Muse version control server that gives approved proposals' commit ids.

    `lineage` has the settings in force for asking it, or None if that is off. `own_adapter` is a
    built-in source of commit ids, as for `serve --commit`, which is used in place of any URL. If
    there is no database (`saved` is None), the URL cannot be changed, and the server's libraries
    are not needed.
    """

    def __init__(
        self, saved: "SavedSettings | None", own_adapter: LineageSettings | None = None
    ) -> None:
        self._saved, self._lock, self._own_adapter = saved, threading.RLock(), own_adapter
        self._path = settings_path().resolve()
        self._seen, self._file_url = self._stamp(), load_settings().muse_url
        self._url = self._chosen(saved.get(_NAME) if saved else None)
        self.lineage = own_adapter or LineageSettings.from_env(url=self._url)

    def reload(self) -> bool:
        """Reload the Muse version control server's URL from the database and the settings file.

        Return whether the URL in use changed. It never does while `MUSE_URL` or `--commit`
        overrides it.
        """
        if self._own_adapter:
            return False
        with self._lock:
            saved = self._saved.get(_NAME) if self._saved else None
            self._read_file()
            if is_changed := (url := self._chosen(saved)) != self._url:
                self._url, self.lineage = url, LineageSettings.from_env(url=url)
            return is_changed and not _is_in_env()

    def change(self, url: str, vaults: Iterable[Path]) -> None:
        """Save and start using an admin's new `url` for the Muse version control server.

        That server is asked for each approved proposal's commit id, and an empty `url` turns that
        off. The settings file is updated too, if it exists and lies outside all `vaults`. Raise a
        409 if `MUSE_URL` or `--commit` would override the URL, and a 400 if it is invalid.
        """
        assert self._saved, "only a server changes it"
        if self._own_adapter:
            raise ApiError(409, "ENV_CONFLICT", "the server runs with --commit, and asks no Muse")
        if _is_in_env():
            raise ApiError(409, "ENV_CONFLICT", "MUSE_URL is set, and would override this")
        if trim(url) and not valid_url(url):
            raise ApiError(400, "VALIDATION_ERROR", f"the URL is invalid: {URL_RULE}")
        url = valid_url(url) or ""
        with self._lock:
            # A Knowtation Hub may read the same file. Never create it, or change one in a vault.
            if self._path.is_file() and not any(map(self._path.is_relative_to, vaults)):
                try:
                    _write_url(self._path, url)
                except NotetreeError as error:
                    warn("the Muse URL is saved, but not in the settings file", code=error.code)
            self._read_file()
            self._saved.save(_NAME, {"url": url, "file": str(self._path), "was": self._file_url})
            self.reload()

    def summary(self, may_edit: bool) -> dict[str, Any]:
        """Return the `muse_bridge` value of `GET /settings`, which describes the Muse connection.

        Muse is the server that is asked for the commit of each approved proposal. The whole URL is
        included only if the caller `may_edit` it, and neither `MUSE_URL` nor `--commit` overrides
        it.
        """
        if self._own_adapter:
            return describe_bridge(self.lineage) | {"origin": None, "source": "commit"}
        editable = valid_url(self._url) if may_edit and not _is_in_env() else None
        return describe_bridge(self.lineage) | {
            "url_editable": not _is_in_env(),
            "yaml_url_for_edit": editable or "",
        }

    def _chosen(self, saved: dict[str, str] | None) -> str:
        """Return the Muse server's URL: the one that an admin `saved`, or the settings file's.

        The file's wins if none is saved, or if it was edited after the admin saved theirs.
        """
        if saved is None:
            return self._file_url
        is_edited = (
            self._seen and saved["file"] == str(self._path) and saved["was"] != self._file_url
        )
        return self._file_url if is_edited else saved["url"]

    def _read_file(self) -> None:
        """Read the Muse server's URL from the settings file again, if that file has changed.

        If the file is unreadable, log a warning and keep the old URL.
        """
        if (stamp := self._stamp()) != self._seen:
            self._seen = stamp
            try:
                self._file_url = load_settings().muse_url
            except NotetreeError:
                warn("the settings file is unreadable, so the Muse URL stays as it was")

    def _stamp(self) -> object:
        """Return a value that changes whenever the settings file does, or None without a file."""
        with suppress(OSError):
            status = self._path.stat()
            return status.st_mtime_ns, status.st_size, status.st_ino
        return None


def save_commit_option(saved: "SavedSettings", is_given: bool) -> None:
    """Record in the database whether the server was started with `--commit`."""
    if is_given != has_commit_option(saved):
        saved.save(_COMMITS, {"option": "--commit"} if is_given else {})


def has_commit_option(saved: "SavedSettings") -> bool:
    """Return whether the `saved` settings say that the last server was started with `--commit`.

    That option makes the server commit each approved proposal.
    """
    return bool(saved.get(_COMMITS))


def describe_bridge(lineage: LineageSettings | None) -> dict[str, Any]:
    """Return the `muse_bridge` value of `GET /settings`, which describes a link to a Muse server.

    That version control server is asked for each approved proposal's commit id. `lineage` has its
    settings, or is None if there is no such server. The dict has an `enabled` flag, the URL's
    origin, and where the URL was configured. It marks the URL as not editable.
    """
    source = "yaml" if lineage else "none"
    return {
        "enabled": lineage is not None,
        "origin": lineage and "/".join(lineage.base_url.split("/")[:3]),
        "source": "env" if _is_in_env() else source,
        "env_override_active": _is_in_env(),
        "url_editable": False,
        "yaml_url_for_edit": "",
    }


def _write_url(path: Path, url: str) -> None:
    """Set `muse.url` in the YAML file at `path`, and keep the rest of the file, comments included.

    An empty `url` removes the key `muse`.
    """
    text = decode_note(read_note_bytes(path))
    muse, key = map(str, SettingsFile(path, read_yaml_file(path)).find("muse", "url")[0])
    fields = {muse: {key: url} if url else None}
    bom = BOM if text.startswith(BOM) else ""
    write_atomically(path, (bom + with_fields(text.removeprefix(BOM), fields)).encode())


def _is_in_env() -> bool:
    """Return whether the environment variable `MUSE_URL` is set and not blank."""
    return bool(trim(os.environ.get("MUSE_URL", "")))

"""The Muse URL of a running server: from the environment, or from a file that admins can change."""

import os
import threading
from contextlib import suppress
from typing import Any

from notetree.errors import NotetreeError
from notetree.records.edit import with_fields
from notetree.records.javascript import json_of, trim
from notetree.text.encoding import BOM, decode_note
from notetree_bridge.errors import ApiError
from notetree_bridge.lineage import LineageSettings
from notetree_bridge.lineage.settings import URL_RULE, valid_url
from notetree_bridge.lineage.warnings import warn
from notetree_plugin.files import read_note_bytes, read_yaml_file, write_atomically
from notetree_plugin.settings import load_settings, settings_path


class MuseSetting:
    def __init__(self) -> None:
        self._path, self._writing = settings_path(), threading.Lock()
        self._seen = self._stamp()
        self._url = load_settings().muse_url
        self.lineage = LineageSettings.from_env(url=self._url)

    def reload(self) -> None:
        """Another replica, or a person, may have changed the file."""
        if (stamp := self._stamp()) != self._seen:
            self._seen = stamp
            try:
                self._url = load_settings().muse_url
            except NotetreeError:
                warn("the settings file is unreadable, so the Muse URL stays as it was")
            self.lineage = LineageSettings.from_env(url=self._url)

    def change(self, url: str) -> None:
        """An empty URL clears it. The rest of the file stays as it is, comments too."""
        if _is_in_env():
            raise ApiError(409, "ENV_CONFLICT", "MUSE_URL is set, and would override this")
        if trim(url) and not valid_url(url):
            raise ApiError(400, "VALIDATION_ERROR", f"the URL is invalid: {URL_RULE}")
        with self._writing:
            exists = self._path.exists()
            text = decode_note(read_note_bytes(self._path)) if exists else ""
            known = json_of(read_yaml_file(self._path).get("muse", {})) if exists else {}
            muse = (
                {key: value for key, value in known.items() if key != "url"}
                if isinstance(known, dict)
                else {}
            )
            muse |= {"url": valid_url(url)} if trim(url) else {}
            bom = BOM if text.startswith(BOM) else ""
            self._path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(
                self._path,
                (bom + with_fields(text.removeprefix(BOM), {"muse": muse or None})).encode(),
            )
            self.reload()

    def summary(self, may_edit: bool) -> dict[str, Any]:
        editable = valid_url(self._url) if may_edit and not _is_in_env() else None
        return describe(self.lineage) | {
            "url_editable": not _is_in_env(),
            "yaml_url_for_edit": editable or "",
        }

    def _stamp(self) -> object:
        with suppress(OSError):
            status = self._path.stat()
            return status.st_mtime_ns, status.st_size, status.st_ino
        return None


def describe(lineage: LineageSettings | None) -> dict[str, Any]:
    """The Hub's `muse_bridge`, for a server whose URL cannot be edited."""
    return {
        "enabled": lineage is not None,
        "origin": lineage and "/".join(lineage.base_url.split("/")[:3]),
        "source": "env" if _is_in_env() else "yaml" if lineage else "none",
        "env_override_active": _is_in_env(),
        "url_editable": False,
        "yaml_url_for_edit": "",
    }


def _is_in_env() -> bool:
    return bool(trim(os.environ.get("MUSE_URL", "")))

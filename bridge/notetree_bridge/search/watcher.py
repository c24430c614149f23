"""Watch a folder for changed files, through the operating system's notifications."""

import os
import platform
import tempfile
import time
from pathlib import Path

import structlog
from watchfiles import watch

from notetree_plugin.disk.vault import IS_WINDOWS

_PATIENCE_SECONDS = 2


def _needs_polling() -> bool:
    """Return whether the operating system's file notifications cannot be trusted.

    As in watchfiles, `WATCHFILES_FORCE_POLLING` decides if it is set. Otherwise the answer is True
    on WSL, which does not report what a Windows program does to a file on a Windows drive.
    """
    if setting := os.environ.get("WATCHFILES_FORCE_POLLING"):
        return setting.lower() not in ("false", "disable", "disabled")
    return "microsoft-standard" in platform.release().lower()


class Watcher:
    """Collects the operating system's notifications of file changes below a folder.

    Only one thread may use it at a time. Where there are no notifications, `is_working` is False
    and the index scans the folder instead. The polling of watchfiles is not used, as it compares
    times in whole seconds and reports in no order.
    """

    def __init__(self, root: Path) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="notetree-watch-")
        self._markers = 0
        self._batches = watch(
            root,
            marker_folder := Path(self._temporary.name).resolve(),
            watch_filter=None,
            debounce=1,
            step=1,
            rust_timeout=1,
            yield_on_timeout=True,
            force_polling=False,
            ignore_permission_denied=True,
        )
        self._marker_folder, self.is_working = marker_folder, not _needs_polling()
        self.reported()

    def close(self) -> None:
        self._batches.close()
        self._temporary.cleanup()

    def reported(self) -> set[str]:
        """Return the absolute paths that the file watcher saw change since the last call.

        If watching fails, log a warning, clear `is_working`, and return the empty set from then on.
        """
        try:
            return {path for _, path in next(self._batches, ())} if self.is_working else set()
        except (OSError, RuntimeError) as error:
            # For example, inotify has no watches left. The message is not logged: it names a file.
            self.is_working = False
            structlog.get_logger().warning("a vault cannot be watched", cause=type(error).__name__)
            return set()

    def until_now(self) -> set[str] | None:
        """Wait for the notifications of all changes until now, and return their absolute paths.

        Notifications come in order, so this creates a marker file and waits for the one about that.
        Paths that an earlier call returned are not repeated. Return None if the changes cannot be
        known, and the caller must scan the folder.
        """
        if IS_WINDOWS:
            # Windows orders reports only within one watched folder, and the marker is in another.
            return None
        self._markers += 1
        marker, changed = self._marker_folder / str(self._markers), set[str]()
        try:
            marker.touch()
        except OSError:
            self.is_working = False
            return None
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.is_working and str(marker) not in changed and time.monotonic() < deadline:
            changed |= self.reported()
        marker.unlink(missing_ok=True)
        return changed if str(marker) in changed else None

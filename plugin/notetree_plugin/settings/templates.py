"""Find the template that Obsidian's settings name for the notes of days, weeks or months."""

import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from notetree.errors import InputError
from notetree.merge.options import Period
from notetree.paths import vault_path
from notetree.text.encoding import BOM, decode_note
from notetree_plugin.disk.files import read_note_bytes

_PERIODIC = "plugins/periodic-notes/data.json"
_DAILY, _CALENDAR = "daily-notes.json", "plugins/calendar/data.json"
_ADJECTIVES = {Period.DAY: "daily", Period.WEEK: "weekly", Period.MONTH: "monthly"}


def read_template(root: Path, is_changed: Callable[[str], bool], path: str, period: Period) -> str:
    """Return the template for the note at `path` below `root`, or "" if none can be read.

    The note's vault is the nearest folder with `.obsidian`, which may be only a part of `root`.
    A template is left out if `is_changed` says that a side changed it or the settings. The notes
    may then come from two templates, and one would seem to have deleted the other's lines.
    """
    note = root / path
    vaults = (root / folder for folder in Path(path).parents)
    if not (vault := next((one for one in vaults if (one / ".obsidian").is_dir()), None)):
        return ""
    named = [(_text(folder), _text(name)) for folder, name in _settings(vault, period)]
    # Of several templates, that of the folder which holds the note comes first.
    named.sort(key=lambda one: -len(one[0]) if note.is_relative_to(vault / one[0]) else 1)
    files = (file for _, name in named if name for file in (f"{name}.md", name))
    file, text = next(((file, text) for file in files if (text := _read(vault, file))), ("", ""))
    settings = _PERIODIC, _DAILY if period is Period.DAY else _CALENDAR
    deciding = (vault / one for one in (file, *(f".obsidian/{name}" for name in settings)))
    is_stale = text and any(is_changed(one.relative_to(root).as_posix()) for one in deciding)
    return "" if is_stale else text


def _settings(vault: Path, period: Period) -> Iterator[tuple[object, object]]:
    """Yield each folder and template that is set for a period. Periodic Notes' come first."""
    periodic = _read_json(vault, _PERIODIC)
    # Version 1 of that plugin has several sets of settings, and earlier versions have one.
    sets = periodic.get("calendarSets")
    entries = [_mapping(one).get(period) for one in sets] if isinstance(sets, list) else []
    for entry in map(_mapping, entries or [periodic.get(_ADJECTIVES[period])]):
        if entry.get("enabled", True):
            yield entry.get("folder"), entry.get("templatePath") or entry.get("template")
    if period is Period.DAY:
        daily = _read_json(vault, _DAILY)
        yield daily.get("folder"), daily.get("template")
    if period is Period.WEEK:
        calendar = _read_json(vault, _CALENDAR)
        yield calendar.get("weeklyNoteFolder"), calendar.get("weeklyNoteTemplate")


def _read_json(vault: Path, name: str) -> dict[str, Any]:
    try:
        return _mapping(json.loads(_read(vault, f".obsidian/{name}")))
    except (ValueError, RecursionError):
        return {}


def _read(vault: Path, path: str) -> str:
    """Return a file's text, or "" if it cannot be read or if its path leads out of the vault."""
    with suppress(InputError, OSError, ValueError, RuntimeError):
        file = (vault / vault_path(path)).resolve()
        if file.is_relative_to(vault.resolve()) and file.is_file():
            return decode_note(read_note_bytes(file)).removeprefix(BOM)
    return ""


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _text(setting: object) -> str:
    """Return a path from the settings. To Obsidian, a leading slash is the vault's root."""
    return setting.strip("/ ") if isinstance(setting, str) else ""

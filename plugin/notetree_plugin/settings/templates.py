"""Read Obsidian's settings for daily, weekly and monthly notes, and find their templates."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from notetree.errors import InputError
from notetree.merge.options import Period
from notetree.paths import vault_path
from notetree.text.encoding import BOM, decode_note
from notetree_plugin.disk.files import read_note_bytes

_PERIODIC = "plugins/periodic-notes/data.json"
_DAILY, _CALENDAR = "daily-notes.json", "plugins/calendar/data.json"
_ADJECTIVES = {Period.DAY: "daily", Period.WEEK: "weekly", Period.MONTH: "monthly"}


class PeriodSettings(NamedTuple):
    """One Obsidian plugin's settings for daily, weekly or monthly notes.

    A setting that is not set is "".
    """

    folder: str
    template: str
    # The note's path below `folder`, as a date format of moment.js.
    format: str


def daily_settings(vault: Path) -> PeriodSettings:
    """Return the folder, template and name format of Obsidian's daily notes in `vault`.

    The Periodic Notes plugin's settings win over those of Daily Notes, unless it is switched off.
    Raise `InputError` if the vault has no `.obsidian` folder, or either plugin's settings are not
    valid JSON.
    """
    if not (vault / ".obsidian").is_dir():
        raise InputError("the vault has no .obsidian folder to say where daily notes go")
    for name in (_PERIODIC, _DAILY):
        if os.path.lexists(vault / ".obsidian" / name) and _parsed(vault, name) is None:
            raise InputError(f".obsidian/{name} cannot be read as JSON")
    found = [*_settings(vault, Period.DAY)]
    # A plugin that is switched off leaves its settings behind.
    plugins = _parsed(vault, "community-plugins.json")
    is_plugin_off = isinstance(plugins, list) and "periodic-notes" not in plugins
    return found[-1] if is_plugin_off else found[0]


def template_files(name: str) -> tuple[str, ...]:
    """Return the paths to try for the template `name`: with `.md` added, and then as it is.

    An empty `name` gives no paths.
    """
    return (f"{name}.md", name) if name else ()


def read_template(root: Path, is_changed: Callable[[str], bool], path: str, period: Period) -> str:
    """Return the text of the template for the daily, weekly or monthly note at `path`, or "".

    The note's vault is the nearest folder with `.obsidian`, which may be below `root`.

    Also return "" if `is_changed` says that a side of the merge changed the template or its
    settings. The two sides' notes may then come from different templates, and each would seem to
    have deleted the other's lines.
    """
    note = root / path
    vaults = (root / folder for folder in Path(path).parents)
    if not (vault := next((folder for folder in vaults if (folder / ".obsidian").is_dir()), None)):
        return ""
    named = [*_settings(vault, period)]
    # Among several templates, prefer that whose folder setting contains the note.
    named.sort(
        key=lambda entry: -len(entry.folder) if note.is_relative_to(vault / entry.folder) else 1
    )
    files = (file for entry in named for file in template_files(entry.template))
    file, text = next(((file, text) for file in files if (text := _read(vault, file))), ("", ""))
    settings = _PERIODIC, _DAILY if period is Period.DAY else _CALENDAR
    deciding = (
        vault / relative for relative in (file, *(f".obsidian/{name}" for name in settings))
    )
    is_stale = text and any(is_changed(source.relative_to(root).as_posix()) for source in deciding)
    return "" if is_stale else text


def _settings(vault: Path, period: Period) -> Iterator[PeriodSettings]:
    """Yield Obsidian's folder, template and name format for notes of `period`, such as a day.

    The settings of the Periodic Notes plugin come first, if it has that period enabled. Then come
    those of Daily Notes for a day, or of Calendar for a week.
    """
    periodic = _read_json(vault, _PERIODIC)
    # Version 1 of that plugin has several sets of settings, and earlier versions have one.
    sets = periodic.get("calendarSets")
    sets = [*map(_mapping, sets)] if isinstance(sets, list) else []
    sets.sort(key=lambda calendar_set: calendar_set.get("id") != periodic.get("activeCalendarSet"))
    entries = [calendar_set.get(period) for calendar_set in sets]
    for entry in map(_mapping, entries or [periodic.get(_ADJECTIVES[period])]):
        if entry and entry.get("enabled", True):
            template = "templatePath" if entry.get("templatePath") else "template"
            yield _picked(entry, "folder", template, "format")
    if period is Period.DAY:
        yield _picked(_read_json(vault, _DAILY), "folder", "template", "format")
    if period is Period.WEEK:
        calendar = _read_json(vault, _CALENDAR)
        yield _picked(calendar, "weeklyNoteFolder", "weeklyNoteTemplate", "weeklyNoteFormat")


def _picked(settings: dict[str, Any], *keys: str) -> PeriodSettings:
    """Build `PeriodSettings` from a plugin's JSON `keys` for folder, template and format."""
    return PeriodSettings(*(_text(settings.get(key)) for key in keys))


def _read_json(vault: Path, name: str) -> dict[str, Any]:
    """Return the JSON object in the file `.obsidian/<name>`.

    Return {} if it is missing or is not an object.
    """
    return _mapping(_parsed(vault, name))


def _parsed(vault: Path, name: str) -> object:
    """Return the parsed JSON of the file `.obsidian/<name>`.

    Return None if it is missing or invalid.
    """
    try:
        return json.loads(_read(vault, f".obsidian/{name}"))
    except (ValueError, RecursionError):
        return None


def _read(vault: Path, path: str) -> str:
    """Return a file's text, or "" if it cannot be read or if its path leads out of the vault."""
    with suppress(InputError, OSError, ValueError, RuntimeError):
        file = (vault / vault_path(path)).resolve()
        if file.is_relative_to(vault.resolve()) and file.is_file():
            return decode_note(read_note_bytes(file)).removeprefix(BOM)
    return ""


def _mapping(value: object) -> dict[str, Any]:
    """Return `value` if it is a dict, and otherwise {}."""
    return value if isinstance(value, dict) else {}


def _text(setting: object) -> str:
    """Return a string setting without outer slashes and spaces, or "" if it is not a string.

    To Obsidian, a leading slash just means the vault's root.
    """
    return setting.strip("/ ") if isinstance(setting, str) else ""

"""Find the path and template of today's daily note, from Obsidian's settings in the vault.

The settings use date formats of moment.js. Python's libraries that imitate those differ in some
tokens and pass unknown ones through, which would give a wrong name with no error.
"""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from notetree.editing.note import with_provenance_of
from notetree.errors import ConflictError, InputError, InvalidPathError
from notetree.paths import vault_path
from notetree.text.encoding import BOM, decode_note
from notetree.text.words import nfc
from notetree_bridge.proposals.draft_files import open_for_change_set
from notetree_plugin.disk.vault import Vault, on_disk
from notetree_plugin.journal.guards import require_like_filters
from notetree_plugin.settings.templates import PeriodSettings, daily_settings, template_files

_DEFAULT_FORMAT = "YYYY-MM-DD"
# `strftime` would give these in the server's language.
_MONTHS = (
    *("January", "February", "March", "April", "May", "June", "July"),
    *("August", "September", "October", "November", "December"),
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# These months prove nothing about the language, since German and others spell them as English does.
_SHARED_MONTHS = (4, 8, 9, 11)
_ORDINALS = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}

_Tokens = dict[str, Callable[[datetime], object]]
# Weeks by `w` and `gggg` are left out: they start on a day that the vault does not record.
_NUMBERS: _Tokens = {
    "YYYY": lambda at: at.year,
    "YY": lambda at: f"{at:%y}",
    "Q": lambda at: (at.month + 2) // 3,
    "MM": lambda at: f"{at:%m}",
    "M": lambda at: at.month,
    "DDDD": lambda at: f"{at:%j}",
    "DDD": lambda at: at.timetuple().tm_yday,
    "DD": lambda at: f"{at:%d}",
    "D": lambda at: at.day,
    "GGGG": lambda at: at.isocalendar().year,
    "WW": lambda at: f"{at.isocalendar().week:02}",
    "W": lambda at: at.isocalendar().week,
    "E": lambda at: at.isoweekday(),
    "d": lambda at: at.isoweekday() % 7,
}
_WORDS: _Tokens = {
    "MMMM": lambda at: _MONTHS[at.month - 1],
    "MMM": lambda at: _MONTHS[at.month - 1][:3],
    "dddd": lambda at: _DAYS[at.weekday()],
    "ddd": lambda at: _DAYS[at.weekday()][:3],
    "Do": lambda at: f"{at.day}{_ORDINALS.get(at.day, 'th')}",
}
_TIMES: _Tokens = {
    "HH": lambda at: f"{at:%H}",
    "H": lambda at: at.hour,
    "mm": lambda at: f"{at:%M}",
    "ss": lambda at: f"{at:%S}",
}
# A [literal], an escaped sign, or a run of one letter. `T`, as in an ISO time, is no token.
_TOKEN = re.compile(r"\[([^\[]*)\]|\\([^A-Za-z])|(([A-SU-Za-z])\4*o?)")
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*(?::([^{}]*))?\}\}")


class DailyNote(NamedTuple):
    """The path of one day's daily note, and the text with which to create it."""

    path: str
    # The filled template. "" if none is set, and None if it cannot be used.
    template: str | None


def daily_note(vault: Vault, now: datetime) -> DailyNote:
    """Return the path and filled template of the daily note for the day `now`.

    Raise if agents may not use its folder. Also raise if its name has a word, such as a month's
    name, and no earlier daily note shows that such words are in English.
    """
    settings = daily_settings(vault.root)
    settings = settings._replace(format=settings.format or _DEFAULT_FORMAT)
    if not vault.scope.holds(path := _path(settings, now)):
        raise InvalidPathError("the folder of the daily notes is closed to agents")
    tokens = {found[3] for found in _TOKEN.finditer(settings.format)}
    if tokens & _WORDS.keys() and not _is_named_in_english(vault, settings, now, tokens):
        raise InputError(
            "the names of daily notes have words, and no earlier one shows that those are English"
        )
    return DailyNote(path, _template(vault, settings, now, path))


def _path(settings: PeriodSettings, day: datetime) -> str:
    """Return the vault path of the daily note for `day`."""
    name = _formatted(settings.format, day, _NUMBERS | _WORDS).removesuffix(".md")
    return nfc(vault_path(f"{settings.folder or '.'}/{name}.md"))


def _formatted(form: str, at: datetime, tokens: _Tokens) -> str:
    """Format the time `at` by the moment.js format `form`, such as `YYYY-MM-DD`.

    `tokens` maps each supported token, such as `YYYY`, to a function of the time. Any other token
    raises `InputError`.
    """

    def filled(found: re.Match[str]) -> str:
        """Return the text for one regex match in a moment.js date format.

        A token such as `YYYY` gives its value, and a bracketed or escaped literal gives its text.
        An unsupported token raises `InputError`.
        """
        if found[3] and found[3] not in tokens:
            raise InputError(f"'{found[3]}' in the date format of daily notes is not supported")
        return str(tokens[found[3]](at)) if found[3] else found[1] or found[2] or ""

    return _TOKEN.sub(filled, form)


def _is_named_in_english(
    vault: Vault, settings: PeriodSettings, now: datetime, tokens: set[str]
) -> bool:
    """Return whether a daily note of the past year has English month or day names in its path.

    No setting gives the language, so this is the only evidence. `tokens` are the parts of the daily
    notes' date format, such as `MMMM`. If only months are spelled out, an earlier month whose name
    other languages share is no evidence.
    """
    has_only_months = tokens.isdisjoint(["dddd", "ddd", "Do"])
    days = (now - timedelta(days) for days in range(367))
    return any(
        vault.scope.holds(path := _path(settings, day))
        and os.path.lexists(on_disk(vault.root, path))
        for day in days
        if not has_only_months or day.month == now.month or day.month not in _SHARED_MONTHS
    )


def _template(vault: Vault, settings: PeriodSettings, now: datetime, path: str) -> str | None:
    """Return the template for the daily note `path`, filled in for the time `now`, or "" if none.

    Return None if a template is set but cannot be used: it is hidden from agents, missing or
    encrypted, or it has variables that only Obsidian can fill.
    """
    values = {"title": path.rpartition("/")[2].removesuffix(".md")}
    forms = {"date": _DEFAULT_FORMAT, "time": "HH:mm"}

    def filled(found: re.Match[str]) -> str:
        """Return the value of one `{{variable}}`, or its source text if the variable is unknown."""
        if (name := found[1].lower()) in forms:
            return _formatted((found[2] or forms[name]).strip(), now, _NUMBERS | _WORDS | _TIMES)
        return values.get(name, found[0])

    for file in template_files(settings.template):
        with suppress(InputError, ConflictError):
            if (data := open_for_change_set(vault, name := nfc(vault_path(file)))) is not None:
                require_like_filters(vault.root, [(name, path)], copied=[name])
                text = _VARIABLE.sub(filled, decode_note(data).removeprefix(BOM))
                return None if "{{" in text or "<%" in text else with_provenance_of("", text)
    return None if settings.template else ""

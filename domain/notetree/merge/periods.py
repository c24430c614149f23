"""Recognise daily, weekly and monthly notes by their paths."""

import posixpath
import re

from notetree.markdown.conventions import MONTH
from notetree.merge.options import Period
from notetree.text.words import nfc

_WEEKDAYS = (
    "(?:mon|tues|wednes|thurs|fri|satur|sun)day|mon|tues?|wed|thu(?:rs?)?|fri|sat|sun"
    "|mo|tu|we|th|fr|sa|su|(?:mon|diens|donners|frei|sams|sonn)tag|mittwoch"
    "|(?:lun|mar|mercre|jeu|vendre|same)di|dimanche|lunes|martes|miércoles|jueves|viernes|sábado"
    "|domingo|(?:星期|周)[一二三四五六日天]|[月火水木金土日](?:曜日)?|[월화수목금토일](?:요일)?"
)
# The regular expression for each token in `_FORMS`. A space there stands for any separator.
_PARTS = {
    "YYYY": r"(?:19|20|21)\d\d",
    "MONTH": MONTH,
    "MM": "(?:0[1-9]|1[0-2])",
    "M": "(?:0?[1-9]|1[0-2])",
    "DD": r"(?:0[1-9]|[12]\d|3[01])",
    "D": r"(?:0?[1-9]|[12]\d|3[01])(?:st|nd|rd|th)?",
    "WEEK": r"(?:[ck]?w|week)[-_\x20]?(?:0?[1-9]|[1-4]\d|5[0-3])",
    " ": r"[-_.,/\x20]{1,3}",
}
# With dots, a number of one digit after the year is more likely a version, as in `2031.4.1`.
_FORMS = {
    Period.DAY: (
        *("YYYY MM DD", "YYYYMMDD", "YYYY-M-D", "D M YYYY", "M D YYYY", "YYYY年M月D日"),
        *("MONTH D YYYY", "D (?:of )?MONTH YYYY", "YYYY (?:MM )?MONTH D"),
    ),
    Period.WEEK: ("YYYY(?: MM)?(?: )?WEEK", "WEEK YYYY"),
    Period.MONTH: ("YYYY MM", "MM YYYY", "YYYY (?:MM )?MONTH", "MONTH YYYY", "YYYY年M月"),
}
# A date can be spread over this many segments of a path, as in `2031/04/07.md`.
_SEGMENTS = 3


def period_of(path: str) -> Period | None:
    """Return DAY, WEEK or MONTH if `path` is a daily, weekly or monthly note, and otherwise None.

    The name must be just a date, which may begin in its folders, as in `2031/04/07.md`. `2031-04-07
    Monday.md` is a daily note, and `2031-04-07 Meeting with Ann.md` is not.
    """
    *folders, name = nfc(posixpath.splitext(path)[0]).lower().split("/")
    # Dendron writes its hierarchy into the name, as in `daily.journal.2031.04.07`.
    segments = [*folders, re.sub(r"\A(?:.*\.)?journal\.", "", name)]
    for count in range(1, _SEGMENTS + 1):
        for period in Period:
            if re.fullmatch(_pattern(period), "/".join(segments[-count:])):
                return period
    return None


def _pattern(period: Period) -> str:
    """Return a regex for the lower-case names of daily, weekly or monthly notes, by `period`."""
    date = "|".join(_FORMS[period])
    if period is Period.DAY:
        date = rf"(?:(?:{_WEEKDAYS}) )?(?:{date})(?:(?: )?[(（]?(?:{_WEEKDAYS})[)）]?)?"
    return re.sub("|".join(_PARTS), lambda word: _PARTS[word[0]], date)

"""Rules for merging frontmatter fields: which are sets or timestamps, and what is a placeholder."""

import re
from collections.abc import Mapping
from datetime import UTC, datetime
from enum import StrEnum
from itertools import product

from notetree.records.values import Scalar, Value, as_wikilink
from notetree.text.words import nfc


class FieldRule(StrEnum):
    """How a merge settles a field, as in frontmatter, that both sides changed.

    It merges the values as sets, takes the latest or the earliest, or reports a conflict.
    """

    SET = "set"
    LATEST = "latest"
    EARLIEST = "earliest"
    CONFLICT = "conflict"


Rules = Mapping[str, FieldRule]

# The members of these fields appear in reports that hide a note's text, so add none lightly.
SET_FIELDS = ("tags", "aliases", "entity", "categories", "topics", "terms")


def _timestamp_rules(rule: FieldRule, *words: str) -> Rules:
    """Map the usual names of timestamp fields that are built on `words` to the merge `rule`.

    The word `created` gives `created`, `datecreated`, `createdat` and so on.
    """
    prefixes = ("", "date", "time", "last", "datelast")
    suffixes = ("", "at", "on", "date", "time", "datetime")
    spellings = product(words, prefixes, suffixes)
    return {prefix + word + suffix: rule for word, prefix, suffix in spellings}


# Keys are looked up in lower case, without spaces, `_` or `-`: `Date modified` is `datemodified`.
DEFAULT_RULES: Rules = {
    **dict.fromkeys((*SET_FIELDS, "cssclasses"), FieldRule.SET),
    **_timestamp_rules(FieldRule.LATEST, "updated", "modified", "edited", "modification"),
    **_timestamp_rules(FieldRule.LATEST, "lastmod", "lastupdate", "lastedit", "lastchanged"),
    **_timestamp_rules(FieldRule.LATEST, "mtime"),
    **_timestamp_rules(FieldRule.EARLIEST, "created", "creation", "ctime"),
    **dict.fromkeys(("updatedate", "updatetime", "modifydate", "moddatetime"), FieldRule.LATEST),
    **dict.fromkeys(("createdate", "createtime"), FieldRule.EARLIEST),
}

# The Knowtation Hub sets these together. They describe one edit, so all come from the same side.
EDITED_AT = "knowtation_edited_at"
PROVENANCE_KEYS = (
    EDITED_AT,
    "author_kind",
    "knowtation_editor",
    "knowtation_proposed_by",
    "knowtation_approved_by",
)

# An empty text, a blank to fill in (`___`, `???`, `TBD`, `YYYY-MM-DD`, `[[]]`), or a variable that
# no template engine replaced (`{{date}}`, `<% x %>`, `${x}`).
_PLACEHOLDER = (
    r"(?i)|_{2,}|\.{3,}|…+|\?+|x{3,}|tb[acd]\.?|y{4}-mm-dd|hh:mm|\[\[ *\]\]|\[\]|\"\"|''"
    # With an argument, as in `{{embed [[Plan]]}}`, it is a macro that somebody wrote.
    r"|\{\{(?! *[\w-]+ +[^\s|}+-])[^{}]*\}\}|<%[^%]*%>|\$\{[^{}]*\}"
)
# As seconds this would be the year 5138, so a larger epoch number counts milliseconds.
_MILLISECONDS_FROM = 1e11


def rule_of(key: str, rules: Rules) -> FieldRule | None:
    """Return the rule for merging the field `key` when both sides changed it, or None.

    It is looked up by the exact key in `rules`, and then among the built-in rules, which ignore
    case, spaces, `_` and `-`.
    """
    return rules.get(key) or DEFAULT_RULES.get(re.sub("[ _-]", "", key.lower()))


def is_placeholder(text: str) -> bool:
    """Return whether `text` is empty or a template's blank, such as `TBD`, `___` or `{{date}}`."""
    return re.fullmatch(_PLACEHOLDER, text.strip()) is not None


def is_unfilled(value: Value) -> bool:
    """Return whether a YAML `value` is empty, or has only placeholders like `TBD` or `{{date}}`.

    A mapping that has an ordinary key counts as filled, whatever its values are.
    """
    if isinstance(value, Scalar):
        return is_placeholder(value.text)
    if isinstance(value, list):
        return all(map(is_unfilled, value))
    # YAML reads an unquoted `{{date}}` as a mapping whose one key is the mapping `{date}`.
    return all(key.startswith("{") for key in value)


def set_members(value: Value) -> list[str] | None:
    """Return the distinct members of a YAML `value` read as a set: a list, or text such as `a, b`.

    A wikilink counts as one member, and blank members are dropped. Return None for a mapping, an
    invalid value, or a list with other collections nested in it.
    """
    if isinstance(value, dict) or (isinstance(value, Scalar) and value.type == "invalid"):
        return None
    if link := as_wikilink(value):
        return [link]
    if isinstance(value, Scalar):
        parts: list[str | None] = list(value.text.split(","))
    else:
        parts = [m.text if isinstance(m, Scalar) else as_wikilink(m) for m in value]
    if None in parts:
        return None
    return list(dict.fromkeys(nfc(part.strip()) for part in parts if part and part.strip()))


def member_name(key: str, member: str) -> str:
    """Normalise `member`, one item of a frontmatter list such as `tags`, for comparison.

    It is stripped and put in Unicode NFC. If the field's `key` is `tags`, case and a leading `#`
    are ignored too, so `Garden` equals `#garden`.
    """
    member = nfc(member.strip())
    return member.casefold().removeprefix("#") if key.lower() == "tags" else member


def chosen_stamp(one: str, other: str, rule: FieldRule) -> str | None:
    """Return the later of two timestamp texts if `rule` is LATEST, or the earlier if EARLIEST.

    Return None for any other rule, or if the order of the two is uncertain.
    """
    if rule not in (FieldRule.LATEST, FieldRule.EARLIEST):
        return None
    choose = max if rule is FieldRule.LATEST else min
    stamps = one, other
    readings = [(instant(one), instant(other))]
    if None in readings[0]:
        readings = _readings(one, other)
    if any(None in reading for reading in readings):
        return None
    chosen = {choose(zip(reading, stamps, strict=True))[1] for reading in readings}
    return chosen.pop() if len(chosen) == 1 else None


def instant(text: str) -> float | None:
    """Parse an ISO 8601 date or time, or an epoch number, into seconds since 1970, or return None.

    A time without a zone is taken as UTC.
    """
    text = text.strip()
    if re.fullmatch(r"\d{9,13}(?:\.\d+)?", text, re.ASCII):
        number = float(text)
        return number / 1000 if number >= _MILLISECONDS_FROM else number
    try:
        moment = datetime.fromisoformat(re.sub(r" +(?=[-+]\d|Z)", "", text))
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def _readings(one: str, other: str) -> list[tuple[float | None, float | None]]:
    """Parse two timestamp texts into seconds since 1970, once month first and once day first.

    Return a pair for each reading, since 01/02/2031 is ambiguous. An unreadable timestamp gives
    None. Return [] if the two name different time zones.
    """
    # A name such as IST stands for several zones, so it is only comparable with itself.
    zones = [set(re.findall(r"\b(?!GMT|SAT|OCT)[A-Z]{2,4}T\b(?!\))", s)) for s in (one, other)]
    if zones[0] != zones[1]:
        return []
    return [(_written_out(one, first), _written_out(other, first)) for first in (False, True)]


def _written_out(text: str, day_first: bool) -> float | None:
    """Parse a date such as `Monday, April 7th 2031, 9:00 am` into seconds since 1970.

    Return None unless it gives year, month and day. `day_first` decides how 01/02/2031 is read.
    """
    if (known := instant(text)) is not None:
        return known
    # Require a year of four digits, as the century of a shorter one would depend on today's date.
    if len(text) > 100 or not re.search(r"(?<![\d+])(?:19|2\d)\d\d", text):
        return None
    # Imported only now, because few stamps need it and it starts slowly.
    from dateutil.parser import parse

    # JavaScript ends a date with `GMT+0200 (CEST)`, whose sign dateutil would turn round.
    text = re.sub(r"(?:GMT|UTC)(?=[-+]\d)|\(.*\)|\[\[|\]\]", " ", text).strip()
    text = re.sub("[年月]", "-", text).replace("日", " ")
    try:
        # Missing parts are taken from the default, so parsing with two defaults reveals them.
        first, second = (
            parse(
                text,
                default=datetime(year, month, day, tzinfo=UTC),
                dayfirst=day_first and not re.match(r"\D*\d{4}", text),
                tzinfos=lambda _name, offset: offset or 0,
            )
            for year, month, day in ((2000, 1, 1), (2004, 3, 15))
        )
        return first.timestamp() if first == second else None
    except (ValueError, ArithmeticError):
        return None

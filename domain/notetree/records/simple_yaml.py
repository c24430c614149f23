"""Read the plainest frontmatter without PyYAML, which takes as long to import as Python to start.

Only what can be read in just one way is accepted. A test holds this to the full reader.
"""

from notetree.records.values import NULL, Entry, Scalar, Value, plain_scalar
from notetree.text.patterns import pattern

_FIELD = pattern(r"([A-Za-z][\w-]{0,99}):(?: +(.*?))? *")
_ITEM = pattern(r"( *)- +(.*?) *")
_PLAIN = pattern(r"\w(?:[\w./+()' -]|:(?=\w))*")
_QUOTED = pattern(r"""\"[\w./+()' :,\[\]#|-]*"|'[\w./+() :,\[\]#|-]*'""")
_MAX_LINE = 1000


def read_simple(lines: list[str]) -> list[Entry] | None:
    """Keys with a scalar, or a flat list of them. None for anything else."""
    entries: dict[str, Entry] = {}
    items: list[Value] | None = None
    key = indent = ""
    for number, ended in enumerate(lines):
        line = ended.rstrip("\r\n")
        if len(line) > _MAX_LINE:
            return None
        if (field := _FIELD.fullmatch(line)) and field[1] not in entries:
            key, value = field[1], _value(field[2]) if field[2] else NULL
            items = None if field[2] else []
            if value is None or plain_scalar(key).type != "str":
                return None
            entries[key] = Entry(key, value, number)
        elif items is not None and (item := _ITEM.fullmatch(line)):
            if (member := _scalar(item[2])) is None or (items and item[1] != indent):
                return None
            indent = item[1]
            items.append(member)
            entries[key] = entries[key]._replace(value=items)
        else:
            return None
    return list(entries.values())


def _value(text: str) -> Value | None:
    if not (text.startswith("[") and text.endswith("]")):
        return _scalar(text)
    parts = text[1:-1].split(",") if text != "[]" else []
    members: list[Value] = [found for part in parts if (found := _scalar(part.strip(" ")))]
    return members if len(members) == len(parts) else None


def _scalar(text: str) -> Scalar | None:
    if _QUOTED.fullmatch(text):
        return Scalar("str", text[1:-1])
    return plain_scalar(text) if _PLAIN.fullmatch(text) else None

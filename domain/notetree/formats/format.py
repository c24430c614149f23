"""What a JSON format must provide."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from notetree.formats.json_writer import dumped
from notetree.markdown.model import Link, Media
from notetree.merge.items import MergedItems
from notetree.merge.values import ByKey
from notetree.tree.items import Item, Ref, Spelled
from notetree.tree.node import HeadingPath

# Where a merge leaves its conflicts in a file, until a person removes them.
CONFLICT_KEY = "_conflict"


def readable(value: Any) -> str:
    """A field's value in a conflict, for a person."""
    if isinstance(value, Spelled):
        return readable(value.meaning) if isinstance(value.meaning, dict) else str(value.meaning)
    if value is None:
        return "(none)"
    return value if isinstance(value, str) else dumped(_plain(value), colon=": ")


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {_plain(key): _plain(member) for key, member in value.items()}
    if isinstance(value, list):
        return [*map(_plain, value)]
    return value.key if isinstance(value, Ref) else value


def in_order_of(model: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """Known keys keep their places. Where they were sorted, new ones are too."""
    if len(model) > 2 and list(model) == sorted(model):
        return dict(sorted(values.items()))
    return {key: values[key] for key in model if key in values} | values


@dataclass(frozen=True, slots=True)
class Shown:
    """An item as a diff sees it, besides its heading and its body."""

    fields: dict[str, Any]
    heading_source: str
    links: tuple[Link, ...] = ()
    media: tuple[Media, ...] = ()


@dataclass(frozen=True, slots=True)
class Format:
    fits: Callable[[Any], bool]
    # The root that it returns stands for the file, and holds the top nodes.
    read: Callable[[Any], Item]
    # The same with every record, or `NotetreeError` for a file that can only be compared.
    read_to_merge: Callable[[Any], Item]
    policy_of: Callable[[Item], ByKey]
    show: Callable[[Item, HeadingPath], Shown]
    # It may add clashes that only the format can see, and writes all of them into the result.
    write: Callable[[MergedItems], Any]
    # An empty file like this one: the base of one that both sides added.
    blank: Callable[[Any], Any]

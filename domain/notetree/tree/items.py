"""A tree of records, which is what each JSON format reads into and writes from."""

from dataclasses import dataclass, field
from typing import Any

from notetree.tree.node import Traits


@dataclass(slots=True, eq=False)
class Item:
    """`fields` hold all that a person can change. `raw` is the format's own record of it."""

    heading: str
    traits: Traits
    fields: dict[str, Any]
    raw: Any = None
    body: str = ""
    children: list["Item"] = field(default_factory=list)
    # Depth says nothing that the parent does not, so it is never a change of its own.
    level: int = 1


@dataclass(frozen=True, slots=True)
class Ref:
    """Points at an item, in a field or as a key. `key` is its id, even if no item has that."""

    item: Item | None
    key: str = ""


@dataclass(frozen=True, slots=True)
class Spelled:
    """A value that can be written in several ways. Only its meaning is compared."""

    meaning: object
    written: Any = field(compare=False)

"""Keep a new item in its list when the other side changed how that list is marked."""

from notetree.merge.units import ITEMS, Run, Unit
from notetree.text.patterns import pattern

_BULLET = pattern(r"[ \t>]*[-+*](?=\s)")


def restyle(new: Run, neighbour_was: Unit, neighbour: Unit) -> bool:
    """Give `new` items their neighbour's present bullet and indent. False if that is in doubt.

    With the old bullet they would start a second list, and with the old indent a nested one.
    """
    was, now = _bullet(neighbour_was), _bullet(neighbour)
    if not (was and now) or was == now or neighbour_was.depth != neighbour.depth:
        return True
    if len(was) != len(now) and any(
        u.text.count("\n") > 1 or u.depth > neighbour.depth for u in new
    ):
        return False
    for unit in new:
        if _bullet(unit) == was:
            unit.text = now + unit.text[len(was) :]
    return True


def _bullet(unit: Unit) -> str:
    return found[0] if unit.kind in ITEMS and (found := _BULLET.match(unit.text)) else ""

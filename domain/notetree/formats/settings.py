"""Merge the JSON files in which Obsidian and its plugins keep their settings.

Each plugin has its own schema, so the way to merge is inferred from the values. When both sides
change a short setting, this device's value wins. Text that a person may have written is never
dropped: it is merged, or becomes a conflict.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from notetree.errors import InputError, UnknownFormatError
from notetree.formats.format import File, Finding, LintContext, Scan
from notetree.formats.json_format import conflict_of, settled_by
from notetree.markdown.model import Note
from notetree.merge.lines import merge_lines
from notetree.merge.options import MergeOptions
from notetree.merge.records import steps_of
from notetree.records.json_text import Number, dumped, load, rewritten
from notetree.records.lists import NAMING_KEYS
from notetree.records.merge import (
    AppliedRule,
    ByKey,
    ByValue,
    Clash,
    Members,
    Policy,
    Simple,
    ValueMerge,
)
from notetree.threeway import (
    Conflict,
    MergeResult,
    Reason,
    Resolution,
    Rule,
    Sides,
    changed,
    distinct_resolutions,
    is_trivial_merge,
    join_pieces,
    swapped,
)
from notetree.tree.node import OURS, THEIRS

if TYPE_CHECKING:
    from notetree.markdown.dialects import Dialect
    from notetree.markdown.retargeting import Retarget

# A single line up to this length counts as a setting. Longer text may be a person's writing.
_LONGEST_SETTING = 80
# The keys that identify a record. Obsidian's bookmarks have no id but their creation time, `ctime`.
# A hotkey's `key` does not identify the hotkey.
_UNIQUE_KEYS = ("id", "ctime")
_ID_KEYS = (*_UNIQUE_KEYS, *(key for key in NAMING_KEYS if key != "key"))


class SettingsFormat:
    """The `Format` for the JSON settings under `.obsidian/`.

    They can be merged, but not read or linted.
    """

    noun = "a file of settings"
    codes = ()

    def recognizes(self, file: File) -> bool:
        """Return False: a settings file is recognized by its folder, never by its content."""
        return False

    def read(self, file: File) -> Note:
        """Raise `UnknownFormatError`, as settings cannot be read as a note."""
        raise UnknownFormatError("settings are merged, but not read as a note")

    def read_at(self, file: File, moment: datetime) -> None:
        """Return None, as a settings file does not record its own history."""
        return

    def merge(self, files: Sides[File], options: MergeOptions) -> MergeResult:
        """Merge three versions of a JSON settings file, value by value.

        A conflict gets no markers, so that the JSON stays valid: it keeps the value of the side
        that `options` prefer. If both sides changed the file and one left it blank, the other wins.
        If the merge would duplicate a record, such as a bookmark that both moved, the whole file is
        a conflict.
        """
        texts = Sides(*(file.text for file in files))
        if is_trivial_merge(*texts):
            return MergeResult(changed(*texts))
        if options.preferred == THEIRS:
            texts, options = swapped(texts), options.swapped()
        # A file that was truncated to nothing is an accident, so the other side's version wins.
        if not (texts.ours.strip() and texts.theirs.strip()):
            return MergeResult(max(texts.ours, texts.theirs, key=lambda text: len(text.strip())))
        ours, theirs, base = load(texts.ours), load(texts.theirs), None
        with suppress(InputError):
            base = load(texts.base)
        values = ValueMerge(_merge_text, OURS)
        document = values.merged(Sides(base, ours, theirs), _SETTING)
        was, now = _ids(base), _ids(document)
        if any(was[name] == 1 for name in now - (_ids(ours) | _ids(theirs))):
            # One side moved a record, such as a bookmark, and the other changed or moved it too.
            document, values.rules = ours, []
            values.clashes = [Clash("", Reason.DOUBLED, Sides(None, None, None))]
        text = rewritten(texts.ours, ours, document)
        if load(text) != document:
            raise InputError("the merged version failed its check")
        steps = steps_of(values, options)
        conflicts = [
            conflict_of(clash, () if clash.name else ("(file)",)) for clash in values.clashes
        ]
        if options.takes_one_side:
            # `_merge_text` writes no markers, and leaves the sides in the order they have here.
            clashes = (clash._replace(is_marked=False) for clash in values.clashes)
            steps += [AppliedRule(clash.name, options.kept(OURS), clash) for clash in clashes]
            conflicts = []
        resolutions = distinct_resolutions(
            Resolution(step.rule, (), step.name or None, settled_by(step, options))
            for step in steps
        )
        return MergeResult(
            text, tuple(conflicts), resolutions or (Resolution(Rule.SEPARATE_PARTS),)
        )

    def scan(self, file: File, context: LintContext) -> Scan:
        """Raise `UnknownFormatError`, as settings are not linted."""
        raise UnknownFormatError("settings are merged, but not checked")

    def scan_change(self, old: File, new: File) -> list[Finding]:
        """Return no findings, as a diff has no warnings that are specific to settings."""
        return []

    def retargeted(self, file: File, dialect: "Dialect", retarget: "Retarget") -> str:
        """Return the text of `file` unchanged, as links in settings are not repaired."""
        return file.text


FORMAT = SettingsFormat()


def _ids(value: Any) -> Counter[str]:
    """Count how often each `id` or `ctime` occurs in the objects of a JSON value, at any depth."""
    if not isinstance(value, dict | list):
        return Counter()
    found = Counter(
        _id_of(key, value) for key in _UNIQUE_KEYS if isinstance(value, dict) and key in value
    )
    for member in _children(value):
        found.update(_ids(member))
    return found


def _children(value: dict[str, Any] | list[Any]) -> Iterable[Any]:
    """Return the values of a JSON object, or the items of a JSON array."""
    return value.values() if isinstance(value, dict) else value


def _policy(versions: Sides[Any]) -> Policy:
    """Choose how to merge three differing versions of a setting, from their types and sizes.

    Objects merge by key, lists by member and long strings by line. For any other value ours wins,
    unless that would drop a long string or several strings of theirs, which is a conflict.
    """
    base, ours, theirs = versions
    shape = type(ours) if isinstance(theirs, type(ours)) else None
    if shape and isinstance(base, shape | None):
        if shape is dict:
            return ByKey(others=_SETTING)
        if shape is list and (members := _members(Sides(base or [], ours, theirs))):
            return members
        if shape is str and not all(_is_setting(text or "") for text in versions):
            return Simple.TEXT
    # Dropping their version, even a list or an object, may lose at most one short line of text.
    given_up = set(_strings(theirs)) - set(_strings(ours))
    is_harmless = len(given_up) <= 1 and all(map(_is_setting, given_up))
    return Simple.PREFERRED if is_harmless else Simple.WHOLE


_SETTING = ByValue(_policy)


def _members(lists: Sides[list[Any]]) -> Members | None:
    """Return the policy for merging three versions of a list in a JSON settings file, by member.

    Members are identified by an id key, or else by their whole value. Return None if the list must
    be merged as one value: if it has only numbers, as a colour does, or both sides seem to have
    edited the same member, which has no id.
    """
    everything = [member for members in lists for member in members]
    if all(isinstance(member, Number) for member in everything):
        # In a colour or a size, each number's meaning depends on its position.
        return None
    if all(isinstance(member, dict) for member in everything):
        for key in _ID_KEYS:
            ids = (
                {_id_of(key, record) for record in members if key in record} for members in lists
            )
            if [*map(len, ids)] == [*map(len, lists)]:
                return Members(partial(_id_of, key), _SETTING)
    if len({*map(len, lists)}) == 1:
        # Check whether both sides replaced the member at one index, such as a command's argument.
        places = [
            versions for versions in zip(*lists, strict=True) if versions.count(versions[0]) < 3
        ]
        if len(places) == 1 and not is_trivial_merge(*places[0]):
            return None
    base, ours, theirs = (Counter(map(dumped, members)) for members in lists)
    kept = ours + theirs
    # Merged as a set, a record or a long text that both sides edited would appear twice.
    is_edited_twice = (ours - base) != (theirs - base) and any(
        (isinstance(member, dict | list) or (isinstance(member, str) and not _is_setting(member)))
        and dumped(member) not in kept
        for member in lists.base
    )
    return None if is_edited_twice else Members(dumped, may_repeat=True)


def _id_of(key: str, record: dict[str, Any]) -> str:
    """Return `record[key]` as a string, dumping it as JSON if it is not a string already."""
    return record[key] if isinstance(record[key], str) else dumped(record[key])


def _is_setting(text: str) -> bool:
    """Return whether `text` is one short line, and so a setting rather than a person's prose."""
    return len(text) <= _LONGEST_SETTING and "\n" not in text


def _strings(value: Any) -> Iterator[str]:
    """Yield every string value inside a JSON value, at any depth. Keys are not included."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in _children(value):
            yield from _strings(member)


def _merge_text(base: str, ours: str, theirs: str) -> MergeResult:
    """Merge a long string setting, such as a template or a script, line by line.

    Conflicts are listed in the result, but its text gets no markers.
    """
    pieces = merge_lines(Sides(base, ours, theirs))
    return MergeResult(
        join_pieces(pieces), tuple(piece for piece in pieces if isinstance(piece, Conflict))
    )

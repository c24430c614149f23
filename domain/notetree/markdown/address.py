"""Find a section by its heading, and give each section an unambiguous name.

Names are written as in a link: `Garden#Soil`, or `Session[2]` for the second of equal headings.
"""

import re
import unicodedata
from collections import defaultdict

from notetree.errors import AmbiguousError, NotFoundError
from notetree.markdown.dialects import heading_key
from notetree.markdown.model import Note, Section
from notetree.text.words import nfc

# How many headings an error message lists.
_SHOWN = 20
# Symbols that links ignore, but that distinguish `C`, `C++` and `C#`, or `NET` and `.NET`.
_SYMBOLS = re.compile(r"[+$%@<>]|(?<=\w)#(?!\w)|(?<!\S)\.(?=\w)")


class AmbiguousHeadingError(AmbiguousError):
    """Raised when a heading matches several sections. `candidates` has a unique name for each."""

    def __init__(self, heading: str, candidates: list[str]) -> None:
        message = (
            f"'{heading}' fits {len(candidates)} sections; choose one: {quoted_list(candidates)}"
        )
        super().__init__(message)
        self.candidates = candidates


class Addresses:
    """An index of one note that finds a section by name, and gives each section a unique name.

    A name is a heading, optionally preceded by its nearest ancestors: `Soil` or `Garden#Soil`.
    """

    def __init__(self, note: Note) -> None:
        self._note = note
        self._exact: dict[str, list[Section]] = defaultdict(list)
        self._folded: dict[str, list[Section]] = defaultdict(list)
        # Each section's position, from 1, among the sections that its full heading path matches.
        self._number: dict[Section, int] = {}
        for section in note.walk():
            if not section.level:
                continue
            for start in range(len(section.heading_path)):
                name = "#".join(section.heading_path[start:])
                self._exact[name].append(section)
                self._folded[name.casefold()].append(section)
                self._number.setdefault(section, len(self._exact[name]))

    def of(self, section: Section) -> str:
        """Return the unique name of `section`, such as `note.md#Garden#Soil` or `note.md#Log[2]`.

        The preamble's name is just the note's path.
        """
        if not section.level:
            return self._note.path
        name = "#".join(section.heading_path)
        if len(self._exact[name]) > 1:
            number = str(self._number[section])
            # A real heading may read `Log[2]`. Then the number is written `Log[02]`.
            while f"{name}[{number}]" in self._exact:
                number = "0" + number
            name += f"[{number}]"
        return f"{self._note.path}#{name}"

    def find(self, heading: str, *, needs_signs: bool = False) -> Section:
        """Return the section that `heading` names. Raise if no section, or more than one, matches.

        An exact match wins, then a numbered one (`Log[2]` is the second `Log`), then one that
        ignores letter case, punctuation or emoji. As a last resort, symbols that `heading` leaves
        out are ignored: `C tips` finds `C# tips`, but `C#` never finds `C`. `needs_signs` turns
        that last resort off.
        """
        name = nfc(" ".join(heading.split()))
        found = self._exact.get(name) or self._numbered(name) or self._folded.get(name.casefold())
        found = found or self._as_in_a_link(name) or self._with_emoji(name)
        if not (found or needs_signs or _SYMBOLS.search(name)):
            found = self._as_in_a_link(name, with_signs=False)
        if found and len(found) > 1:
            raise AmbiguousHeadingError(heading, [*map(self.of, found)])
        if found:
            return found[0]
        others = [self.of(section).removeprefix(self._note.path) for section in self._number]
        hint = f"it has {quoted_list(others)}" if others else "it has no headings"
        raise NotFoundError(f"{self._note.path} has no section '{heading}'; {hint}")

    def _as_in_a_link(self, name: str, *, with_signs: bool = True) -> list[Section]:
        """Return the sections whose heading equals `name`, ignoring case, punctuation and `{#id}`.

        If `with_signs` is set, meaningful symbols such as those of `C++` and `C#` must still agree.
        """
        key, signs, found = heading_key(name), _SYMBOLS.findall(name), []
        if not key:
            return []
        for section in self._number:
            forms = (section.heading_source, section.heading.partition(" {")[0])
            has_signs = not with_signs or signs in map(_SYMBOLS.findall, forms)
            if key in map(heading_key, forms) and has_signs:
                found.append(section)
        return found

    def _with_emoji(self, name: str) -> list[Section]:
        """Return the sections that `name` matches once their emoji are removed, ignoring case."""
        matches = (
            sections
            for full_name, sections in self._folded.items()
            if _no_emoji(full_name) == name.casefold()
        )
        return [*dict.fromkeys(section for sections in matches for section in sections)]

    def _numbered(self, name: str) -> list[Section]:
        """For a `name` such as `Log[2]`, return a list of just the second section headed `Log`.

        Return [] if there is no such section, or `name` has no number in brackets.
        """
        parts = re.fullmatch(r"(.*)\[0*([1-9][0-9]{0,8})\]", name)
        if parts is None:
            return []
        matches = self._exact.get(parts[1]) or self._folded.get(parts[1].casefold(), [])
        return matches[int(parts[2]) - 1 : int(parts[2])]


def _no_emoji(name: str) -> str:
    """Return `name` without emoji, their joiners and variation selectors, or surplus spaces."""
    kept = (c for c in name if c != "\ufe0f" and unicodedata.category(c) not in ("So", "Sk", "Cf"))
    return "#".join(" ".join(part.split()) for part in "".join(kept).split("#"))


def quoted_list(names: list[str]) -> str:
    """Return the first 20 `names` for a message, in the form `'a', 'b' and 3 more`."""
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(f"'{name}'" for name in names[:_SHOWN]) + more

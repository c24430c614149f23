"""Name a section as a link does: `Garden#Soil`, or `Session[2]` for the second of several."""

import re
import unicodedata
from collections import defaultdict

from notetree.errors import AmbiguousError, NotFoundError
from notetree.markdown.dialects import heading_key
from notetree.markdown.model import Note, Section
from notetree.text.words import nfc

_SHOWN = 20
# A link ignores these signs, but they tell `C`, `C++` and `C#` apart, or `NET` and `.NET`.
_SIGNS = re.compile(r"[+$%@<>]|(?<=\w)#(?!\w)|(?<!\S)\.(?=\w)")


class AmbiguousHeadingError(AmbiguousError):
    def __init__(self, heading: str, candidates: list[str]) -> None:
        message = (
            f"'{heading}' fits {len(candidates)} sections; choose one: {quoted_list(candidates)}"
        )
        super().__init__(message)
        self.candidates = candidates


class Addresses:
    """A section answers to its heading, with as many of its ancestors before it as you like."""

    def __init__(self, note: Note) -> None:
        self._note = note
        self._exact: dict[str, list[Section]] = defaultdict(list)
        self._folded: dict[str, list[Section]] = defaultdict(list)
        # The place of each section among those that answer to its whole path.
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
        """`NOTE#HEADING`, in a form that fits no other section."""
        if not section.level:
            return self._note.path
        name = "#".join(section.heading_path)
        if len(self._exact[name]) > 1:
            number = str(self._number[section])
            while f"{name}[{number}]" in self._exact:
                number = "0" + number
            name += f"[{number}]"
        return f"{self._note.path}#{name}"

    def find(self, heading: str, *, needs_signs: bool = False) -> Section:
        """Return the section with this heading. `C#` never finds `C`.

        As in a link, `C tips` finds `C# tips` if nothing fits better, unless it `needs_signs`.
        """
        name = nfc(" ".join(heading.split()))
        found = self._exact.get(name) or self._numbered(name) or self._folded.get(name.casefold())
        found = found or self._as_in_a_link(name) or self._with_emoji(name)
        if not (found or needs_signs or _SIGNS.search(name)):
            found = self._as_in_a_link(name, with_signs=False)
        if found and len(found) > 1:
            raise AmbiguousHeadingError(heading, [*map(self.of, found)])
        if found:
            return found[0]
        others = [self.of(section).removeprefix(self._note.path) for section in self._number]
        hint = f"it has {quoted_list(others)}" if others else "it has no headings"
        raise NotFoundError(f"{self._note.path} has no section '{heading}'; {hint}")

    def _as_in_a_link(self, name: str, *, with_signs: bool = True) -> list[Section]:
        """Return the sections that have this heading with other punctuation, or with an `{#id}`."""
        key, signs, found = heading_key(name), _SIGNS.findall(name), []
        if not key:
            return []
        for section in self._number:
            forms = (section.heading_source, section.heading.partition(" {")[0])
            has_signs = not with_signs or signs in map(_SIGNS.findall, forms)
            if key in map(heading_key, forms) and has_signs:
                found.append(section)
        return found

    def _with_emoji(self, name: str) -> list[Section]:
        """Return the sections that have this name once their emoji are left out."""
        alike = (some for own, some in self._folded.items() if _no_emoji(own) == name.casefold())
        return [*dict.fromkeys(section for some in alike for section in some)]

    def _numbered(self, name: str) -> list[Section]:
        parts = re.fullmatch(r"(.*)\[0*([1-9][0-9]{0,8})\]", name)
        if parts is None:
            return []
        alike = self._exact.get(parts[1]) or self._folded.get(parts[1].casefold(), [])
        return alike[int(parts[2]) - 1 : int(parts[2])]


def _no_emoji(name: str) -> str:
    """Return a name without its emoji, and without the marks that join or vary them."""
    kept = (c for c in name if c != "\ufe0f" and unicodedata.category(c) not in ("So", "Sk", "Cf"))
    return "#".join(" ".join(part.split()) for part in "".join(kept).split("#"))


def quoted_list(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(f"'{name}'" for name in names[:_SHOWN]) + more

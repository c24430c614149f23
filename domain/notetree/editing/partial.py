"""Write a note's frontmatter and sections with only some of the changes between two versions."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from notetree.editing.arrangement import INSEPARABLE, Arrangement
from notetree.errors import InputError
from notetree.markdown.conventions import heading_at_level
from notetree.markdown.model import Section
from notetree.markdown.parse import parse_note
from notetree.records.frontmatter import Frontmatter, own_lines, split_frontmatter
from notetree.text.lines import with_lf


class SectionText(NamedTuple):
    """What a section is to say, apart from its subsections."""

    heading_source: str
    # The level at which `heading_source` is written.
    level: int
    body: str
    # Whether the blank lines after it are rather those of the new version.
    is_new: bool


def with_newlines(text: str, newline: str) -> str:
    """Return a text with each of its line ends replaced by `newline`."""
    return with_lf(text).replace("\n", newline)


def with_final_newline(text: str, newline: str) -> str:
    """Return a text that ends with a line end, unless it is empty."""
    return text if text[-1:] in "\r\n" else text + newline


def with_fields_of(
    kept: Frontmatter, other: Frontmatter, keys: Collection[str], newline: str
) -> str:
    """Return the text of `kept`, with the fields `keys` as `other` writes them or lacks them."""
    if not keys:
        return kept.text
    taken = {
        field.key: with_newlines(own_lines(field.text)[0], newline)
        for field in other.fields
        if field.key in keys
    }
    written = [
        taken.pop(field.key, "") + own_lines(field.text)[1] if field.key in keys else field.text
        for field in kept.fields
    ]
    written += taken.values()
    if other.is_toml:
        # A pair below a table would become that table's.
        written.sort(key=lambda field: field.lstrip().startswith("["))
    if (kept.is_toml or not other.opening) and not (kept.lead + "".join(written)).strip():
        return ""
    fence = f"{'+++' if other.is_toml else '---'}{newline}"
    text = (kept.opening or fence) + kept.lead + "".join(written) + (kept.closing or fence)
    built = split_frontmatter(text, toml=True)[0]
    own, others, result = (
        {f.key: f.value for f in one.fields} if one.is_toml else one.values
        for one in (kept, other, built)
    )
    wanted = {key: value for key, value in own.items() if key not in keys}
    if built.error or result != wanted | {key: others[key] for key in keys if key in others}:
        raise InputError("these fields cannot be chosen one by one; choose all, or none")
    return text


class PartialBody:
    """The body of a note whose sections stand as `arrangement` says, and read as `texts` say.

    `moved` holds the sections that the diff calls moved. Only those may end up out of order.
    """

    def __init__(
        self,
        arrangement: Arrangement[Section],
        moved: Collection[Section],
        texts: Mapping[Section, SectionText],
        newline: str,
    ) -> None:
        self._plan, self._moved, self._texts, self._newline = arrangement, moved, texts, newline
        self._sections = list(self._walk(arrangement.matching.new.root, 0, 0))
        nodes = [node for node, *_ in self._sections]
        self.text = "".join(
            self._text(node, level, following)
            for (node, level, _), following in zip(self._sections, [*nodes[1:], None], strict=True)
        )

    def require_outline(self) -> None:
        """Raise unless the text reads back as the planned sections, with none out of order."""
        plan = self._plan
        in_place = [
            plan.matching.old.position[plan.old[node]]
            for node, *_ in self._sections
            if node in plan.old and not self._travels(node)
        ]
        planned = [(level, depth) for _, level, depth in self._sections]
        found = [(section.level, len(section.heading_path)) for section in self._parsed()]
        if found != planned or in_place != sorted(in_place):
            raise InputError(INSEPARABLE)

    def require_headings(self) -> None:
        """Raise if a heading is not read as one, as when a person's wording opens a code fence."""
        found = (section.heading_source.strip() for section in self._parsed()[1:])
        if not all(
            self._heading(node, level).strip() in found for node, level, _ in self._sections[1:]
        ):
            raise InputError(
                "with your wording, a heading of the note would no longer be one; "
                "keep a heading's # signs, and close each code fence"
            )

    def _parsed(self) -> list[Section]:
        return [*parse_note("\n" + self.text).walk()]

    def _heading(self, node: Section, level: int) -> str:
        return heading_at_level(self._texts[node].heading_source, self._texts[node].level, level)

    def _walk(self, node: Section, level: int, depth: int) -> Iterator[tuple[Section, int, int]]:
        """Yield each section with its depth and level, which is that of one of its two versions."""
        yield node, level, depth
        plan = self._plan
        for child in plan.children[node]:
            if child in plan.placed:
                has_new_level = child in plan.made
            else:
                has_new_level = plan.matching.new.parent.get(child) is node and level == node.level
            version = child if has_new_level else plan.old[child]
            yield from self._walk(child, version.level, depth + 1)

    def _travels(self, node: Section | None) -> bool:
        """Say whether a section is moved, by itself or with one above it."""
        while node and not (node in self._moved and node in self._plan.made):
            node = self._plan.parent.get(node)
        return node is not None

    def _text(self, node: Section, level: int, following: Section | None) -> str:
        """Return a section's text, with the blank lines that belong before `following`."""
        heading, (*_, body, is_new) = self._heading(node, level), self._texts[node]
        text = _without_gap(
            (with_final_newline(heading, self._newline) if body else heading) + body
        )
        if not text.strip():
            return body
        plan = self._plan
        # The blank lines are those of a version in which the same section comes next.
        old_following = following and plan.old.get(following, following)
        models = [
            (plan.matching.old, plan.old.get(node), old_following),
            (plan.matching.new, node, following),
        ]
        if is_new:
            models.reverse()
        for tree, one, other in models:
            if one and one in tree.position and tree.after(one) is other:
                model = one.heading_source + one.body
                if model.strip():
                    return text + with_newlines(model[len(_without_gap(model)) :], self._newline)
        return text + self._newline * (2 if following else 1)


def _without_gap(text: str) -> str:
    return text.rstrip("\r\n")

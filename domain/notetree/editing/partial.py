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
    """The heading and the body to write for one section, without its subsections."""

    heading_source: str
    # The level at which `heading_source` is written.
    level: int
    body: str
    # Whether to prefer the new version's blank lines after the section to the old version's.
    is_new: bool


def with_newlines(text: str, newline: str) -> str:
    """Return `text` with each of its line ends replaced by `newline`."""
    return with_lf(text).replace("\n", newline)


def with_final_newline(text: str, newline: str) -> str:
    """Return `text` with `newline` appended, unless it is empty or already ends in a line break."""
    return text if text[-1:] in "\r\n" else text + newline


def with_fields_of(
    kept: Frontmatter, other: Frontmatter, keys: Collection[str], newline: str
) -> str:
    """Return the text of the frontmatter `kept`, with the fields `keys` taken from `other`.

    A key that `other` lacks is removed. Raise InputError if the result would not parse to those
    values.
    """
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
    kept_values, other_values, result = (
        {f.key: f.value for f in version.fields} if version.is_toml else version.values
        for version in (kept, other, built)
    )
    wanted = {key: value for key, value in kept_values.items() if key not in keys}
    wanted |= {key: other_values[key] for key in keys if key in other_values}
    if built.error or result != wanted:
        raise InputError("these fields cannot be chosen one by one; choose all, or none")
    return text


class PartialBody:
    """Builds a note's body with only some of the changes to its sections. The result is in `text`.

    `arrangement` gives the order and nesting of the sections, and `texts` their content. `moved`
    holds the sections that the diff reports as moved. Only those may leave their old order.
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
        """Raise InputError if applying only some of a note's changes has broken its outline.

        The resulting text must parse to the intended heading levels and nesting, and sections that
        were not chosen to move must still be in their old order.
        """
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
        """Raise InputError if a heading is no longer one after a reviewer's rewording of a note.

        That happens when the reviewer's text drops a heading's `#` signs, or leaves a code fence
        open.
        """
        found = (section.heading_source.strip() for section in self._parsed()[1:])
        if not all(
            self._heading(node, level).strip() in found for node, level, _ in self._sections[1:]
        ):
            raise InputError(
                "with your wording, a heading of the note would no longer be one; "
                "keep a heading's # signs, and close each code fence"
            )

    def _parsed(self) -> list[Section]:
        """Parse the note body in `self.text`, and return all its sections from top to bottom.

        The first is the text above the first heading.
        """
        return [*parse_note("\n" + self.text).walk()]

    def _heading(self, node: Section, level: int) -> str:
        """Return the Markdown heading of the section `node`, written at `level`."""
        return heading_at_level(self._texts[node].heading_source, self._texts[node].level, level)

    def _walk(self, node: Section, level: int, depth: int) -> Iterator[tuple[Section, int, int]]:
        """Yield (section, heading level, depth) for `node` and each section to be written below it.

        This is the outline of a note with only some of a diff's changes applied. `level` and
        `depth` are those of `node`. A subsection has its level from before the diff, but gets the
        one from after the diff in two cases:

        - The diff adds, moves or re-levels it, and that change is applied.
        - The diff does none of these, and it is under the parent that it has after the diff, which
          is at its own level from after the diff.
        """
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
        """Return whether the section `node`, or an ancestor, is moved by a change being applied.

        Only some of the changes between two versions of a note are being applied.
        """
        while node and not (node in self._moved and node in self._plan.made):
            node = self._plan.parent.get(node)
        return node is not None

    def _text(self, node: Section, level: int, following: Section | None) -> str:
        """Return the Markdown of the section `node` at heading `level`, without its subsections.

        It ends with the blank lines that belong before the next section, `following`. If possible,
        they are copied from a version of the note in which that section also comes next.
        """
        heading, (*_, body, is_new) = self._heading(node, level), self._texts[node]
        if body:
            heading = with_final_newline(heading, self._newline)
        text = _without_gap(heading + body)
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
        for tree, version, successor in models:
            if version and version in tree.position and tree.after(version) is successor:
                model = version.heading_source + version.body
                if model.strip():
                    return text + with_newlines(model[len(_without_gap(model)) :], self._newline)
        return text + self._newline * (2 if following else 1)


def _without_gap(text: str) -> str:
    """Return `text` without its trailing line breaks."""
    return text.rstrip("\r\n")

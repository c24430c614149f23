"""Tell whether a file with conflict markers is still as a merge wrote it."""

from notetree.merge.markers import marker_lines, without_markers
from notetree.merge.model import Sides
from notetree.text.lines import line_endings, with_lf


class MarkedFile:
    def __init__(self, text: str, inputs: Sides[str]) -> None:
        self._text, self._inputs = text, inputs
        self._quoted = {line for one in inputs for line in marker_lines(one)}
        self._markers = [line for line in marker_lines(text) if line not in self._quoted]

    @property
    def labels(self) -> dict[str, str]:
        """They say which branch is which, so they are worth keeping."""
        sides = {"<": "ours", "|": "base", ">": "theirs"}
        return {sides[line[0]]: _label(line) for line in self._markers}

    def is_one_of(self, results: list[str], recorded: str | None) -> bool:
        """Tools differ in the style and labels of their markers, so only the two sides count.

        `recorded` is what git wrote, if it kept that. Then the labels can be checked as well.
        """
        labels = {(line[0], _label(line)) for line in self._markers}
        known = {"ours", "base", "theirs", *map(_label, marker_lines(recorded or ""))}
        if len(labels) > len(dict(labels)) or (
            recorded and not known.issuperset(self.labels.values())
        ):
            return False
        shown_base = without_markers(self._text).base.split("\n")[:-1]
        return set(with_lf(self._inputs.base).split("\n")).issuperset(shown_base) and any(
            self._essence(result) == self._essence(self._text)
            for result in (*results, *([recorded] if recorded else []))
        )

    def _essence(self, text: str) -> object:
        quoted = {line for line in marker_lines(text) if line in self._quoted}
        return without_markers(text)[1:], quoted, line_endings(text).keys() == {"\r\n"}


def _label(marker: str) -> str:
    return marker.partition(" ")[2]

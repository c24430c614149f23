"""The types, hierarchy and word lists by which a project graph is checked."""

from typing import Literal

from notetree.lint.finding import Severity
from notetree.wire import WireModel

Role = Literal["structure", "object", "action"]


class Nesting(WireModel):
    """A parent that a child should not have. Each is named by a type or a role, or by `any`."""

    rule: str
    parent: str
    child: str
    severity: Severity


class Vocabulary(WireModel):
    # A type that is not here counts as structure.
    types: dict[str, Role]
    parents: list[Nesting]
    top_types: list[str]
    top_name_endings: list[str]
    grouping_types: list[str]
    promotable_types: list[str]
    reserved_labels: list[str]
    verb_endings: list[str]
    jargon: list[str]
    file_extensions: list[str]
    promotion_words: list[str]

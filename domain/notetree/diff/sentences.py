"""A change as one body-free line, for places that may not hold a note's text."""

from notetree.diff.model import Change, ChangeKind
from notetree.diff.view import structure_phrase
from notetree.text.printable import printable
from notetree.tree.node import HeadingPath


def sentence(change: Change) -> str:
    """Such as `Trip > Packing list: renamed from Stuff`, or `tags: +herbs`."""
    owner = f"{place(change.heading_path)}: " if change.field and change.heading_path else ""
    return printable(owner + _sentence(change))


def place(heading_path: HeadingPath) -> str:
    return " > ".join(heading or "(empty heading)" for heading in heading_path) or "(preamble)"


def _sentence(change: Change) -> str:
    subject, verb = change.kind.subject, change.kind.verb
    if subject == "note":
        return f"{change.aspect} changed"
    if subject == "field":
        return f"field {change.field}: {verb}" if change.field else "invalid frontmatter changed"
    if change.kind is ChangeKind.TAG_CHANGED:
        return f"{change.field}: {change.old_value} → {change.value}"
    if subject == "tag":
        return f"{change.field}: {'+' if verb == 'added' else '-'}{change.value}"
    if subject == "section":
        return f"{place(change.heading_path)}: {structure_phrase(change, {'moved'})}"
    targets = " → ".join(dict.fromkeys(filter(None, (change.old_target, change.target))))
    what = " ".join(filter(None, (subject, change.aspect, verb, targets and f"({targets})")))
    return f"{place(change.heading_path)}: {what}"

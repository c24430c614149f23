"""Apply a proposal's edit to a note, protecting the frontmatter keys that record approvals."""

from notetree.editing.note import revised
from notetree.records.frontmatter import split_frontmatter
from notetree.records.javascript import json_of
from notetree.records.rules import PROVENANCE_KEYS
from notetree.records.values import NULL
from notetree.text.encoding import BOM
from notetree.text.lines import with_lf


def written(base: str, body: str | None, fields: dict[str, object]) -> str:
    """Return the note `base` with a proposal's new `body` and `fields` applied.

    The keys that record who edited and approved the note keep the values that they have in `base`.
    """
    allowed = {key: value for key, value in fields.items() if key not in PROVENANCE_KEYS}
    return with_provenance_of(base, revised(base, body, allowed))


def with_provenance_of(base: str, text: str) -> str:
    """Return the note `text` with its provenance keys reset to their values in the note `base`.

    Those are the frontmatter keys, such as `knowtation_approved_by`, that a proposer may not set.
    """
    old, new = (split_frontmatter(version.removeprefix(BOM))[0] for version in (base, text))
    if with_lf(new.source) == with_lf(old.source) or not (
        new.fields or "knowtation_" in new.source
    ):
        return text
    # The client wrote this YAML. Its provenance keys are replaced, and invalid YAML is refused
    # here.
    return revised(text, None, {key: json_of(old.values.get(key, NULL)) for key in PROVENANCE_KEYS})

"""Edit a note for a proposer, who may change anything but the stamps of approvals."""

from notetree.editing.note import revised
from notetree.records.frontmatter import split_frontmatter
from notetree.records.javascript import json_of
from notetree.records.rules import PROVENANCE_KEYS
from notetree.records.values import NULL
from notetree.text.encoding import BOM
from notetree.text.lines import with_lf


def written(base: str, body: str | None, fields: dict[str, object]) -> str:
    """Return the text that a proposed write means. It cannot change the provenance keys."""
    own = {key: value for key, value in fields.items() if key not in PROVENANCE_KEYS}
    return with_provenance_of(base, revised(base, body, own))


def with_provenance_of(base: str, text: str) -> str:
    """Return `text` with the provenance keys that `base` has."""
    old, new = (split_frontmatter(one.removeprefix(BOM))[0] for one in (base, text))
    if with_lf(new.source) == with_lf(old.source) or not (
        new.fields or "knowtation_" in new.source
    ):
        return text
    # The client wrote this YAML. Its own stamps go, and if it is invalid it is refused here.
    return revised(text, None, {key: json_of(old.values.get(key, NULL)) for key in PROVENANCE_KEYS})

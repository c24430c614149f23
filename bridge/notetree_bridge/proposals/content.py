"""The text that a proposal means, and that text merged into the note as it is now."""

import time
from contextlib import suppress
from typing import NamedTuple

from notetree.editing.note import revised
from notetree.errors import NotetreeError
from notetree.limits import check_note_size
from notetree.merge.note import merge_markdown
from notetree.records.frontmatter import split_frontmatter
from notetree.records.javascript import json_of
from notetree.records.rules import PROVENANCE_KEYS
from notetree.records.values import NULL
from notetree.render.merge_summary import summary
from notetree.text.encoding import BOM, decode_note, encoded, encoding_of
from notetree.text.lines import with_lf
from notetree.threeway import Conflict, Reason
from notetree_bridge.clock import iso
from notetree_bridge.errors import ApiError
from notetree_bridge.store.records import Base, Proposal, Texts
from notetree_plugin.merge_settings import load_merge_options
from notetree_plugin.vault import Vault

_SAVE_SECONDS = 0.5


class Merged(NamedTuple):
    """`obstacle` says why it cannot be approved, if it cannot."""

    text: str
    obstacle: str | None = None
    conflicts: tuple[Conflict, ...] = ()

    def refusal(self) -> ApiError:
        return ApiError(409, "CONFLICT", str(self.obstacle), conflicts=self.places())

    def places(self) -> list[dict[str, object]]:
        return [
            {"heading_path": list(c.heading_path), "field": c.field, "reason": c.reason}
            for c in self.conflicts
        ]


def text_of(data: bytes | None) -> str | None:
    return None if data is None else decode_note(data)


def read_current(vault: Vault, proposal: Proposal) -> bytes | None:
    """A 409 if no note can be read or put there now."""
    base = (proposal.texts and proposal.texts.base_text) or b""
    try:
        file, data = vault.read_for_writing(proposal.path)
        # A save in place that is under way looks like the start of the old text.
        if data is not None and data != base and base.startswith(data):
            with suppress(OSError):
                time.sleep(
                    min(max(file.stat().st_mtime + _SAVE_SECONDS - time.time(), 0), _SAVE_SECONDS)
                )
            data = vault.read_for_writing(proposal.path)[1]
        text_of(data)
    except NotetreeError as error:
        if error.code in ("IO_ERROR", "UNAVAILABLE"):
            raise
        raise Merged("", f"the note cannot be used now: {error}").refusal() from None
    return data


def proposed_text(texts: Texts) -> str:
    base = text_of(texts.base_text) or ""
    text = revised(
        base, texts.body, {k: v for k, v in texts.frontmatter.items() if k not in PROVENANCE_KEYS}
    )
    old, new = (split_frontmatter(one.removeprefix(BOM))[0] for one in (base, text))
    if with_lf(new.source) == with_lf(old.source) or not (
        new.fields or "knowtation_" in new.source
    ):
        return text
    # The client wrote this YAML. Its own stamps go, and if it is invalid it is refused here.
    return revised(text, None, {key: json_of(old.values.get(key, NULL)) for key in PROVENANCE_KEYS})


def merge_proposal(vault: Vault, proposal: Proposal, current: str | None) -> Merged:
    assert proposal.texts, "an open proposal has its text"
    proposed = proposed_text(proposal.texts)
    if proposal.base == Base.STALE:
        return Merged(
            proposed, "the proposal was made from an older state of the note; propose again"
        )
    return merge_into(vault, text_of(proposal.texts.base_text), current, proposed)


def merge_into(vault: Vault, base: str | None, current: str | None, proposed: str) -> Merged:
    if current is None and base is not None:
        gone = Conflict(Reason.DELETED_AND_CHANGED, base, "", proposed)
        return Merged(proposed, "the note was deleted or renamed since the proposal", (gone,))
    if current == "" and base:
        # An editor that saves in place empties the file first.
        return Merged(proposed, "the note is empty now, or is being saved")
    result = merge_markdown(base or "", current or "", proposed, load_merge_options(vault.root))
    if result.clean:
        return Merged(result.text)
    return Merged(
        proposed,
        f"the note has changed since the proposal, with {summary(result)}",
        result.conflicts,
    )


def stamped(text: str, like: bytes | None, proposed_by: str, approved_by: str, at_ms: int) -> bytes:
    """The bytes to write. Frontmatter that is not valid YAML is left as it is, with no stamp."""
    stamp = {
        "author_kind": "agent",
        "knowtation_edited_at": iso(at_ms),
        "knowtation_editor": approved_by,
        "knowtation_proposed_by": proposed_by,
        "knowtation_approved_by": approved_by,
    }
    with suppress(NotetreeError):
        text = revised(text, None, stamp)
    data = encoded(text, encoding_of(like or b""))
    check_note_size(len(data))
    return data

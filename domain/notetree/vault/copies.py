"""Merge a sync tool's conflict copy back into its file."""

import re
from collections.abc import Iterable

from notetree.formats.registry import SETTINGS, merge_bytes, named_by
from notetree.markdown.conventions import prompt_of, without_list_syntax
from notetree.markdown.parse import is_note_path
from notetree.merge.envelope import without_envelope
from notetree.merge.options import FileRule, MergeOptions
from notetree.records.frontmatter import body_of
from notetree.records.rules import is_placeholder
from notetree.text.encoding import decode_note
from notetree.text.lines import split_lines
from notetree.threeway import CHOICES, Conflict, MergeResult, Reason, Sides
from notetree.tree.node import SIDES


def merge_copy(
    original: bytes, copy: bytes, path: str, earlier: Iterable[str], options: MergeOptions
) -> tuple[bytes, MergeResult]:
    """The original is ours and the copy theirs. Nothing that either has is dropped unasked.

    With no base, nothing counts as deleted. An `earlier` version of a note may show that a text was
    moved, but it is only a guess, and none at all if the note was committed with its own edit.
    """
    options = options._replace(always_joins=True)
    files, unchosen = Sides(b"", original, copy), options._replace(take=None)
    if not is_note_path(path) or options.rule_for(path) not in (None, FileRule.MERGE):
        merged, result = merge_bytes(files, path, options)
        is_setting = named_by(path) is SETTINGS and options.ruled_side(path) is None
        return merged, _with_choices_open(
            result
        ) if is_setting and not options.takes_one_side else result
    texts = Sides(*map(decode_note, files))
    merged, result = merge_bytes(files, path, unchosen)
    if result.clean:
        return merged, result
    for base in filter(_body(texts.ours).__ne__, map(_body, earlier)):
        other, based = merge_bytes(files._replace(base=base.encode()), path, unchosen)
        if based.clean and _has_every_sentence(based.text, texts):
            return other, based
    return merge_bytes(files, path, options)


def _with_choices_open(result: MergeResult) -> MergeResult:
    """In a pull this device's setting would stand. Here nothing says which file is the device's."""
    chosen = (step.field for step in result.resolutions if step.rule in CHOICES)
    clashes = [Conflict(Reason.BOTH_CHANGED, "", "", "", field=key) for key in chosen]
    return MergeResult(result.text, (*result.conflicts, *clashes)) if clashes else result


def _body(text: str) -> str:
    return body_of(without_envelope(text))


def _has_every_sentence(merged: str, texts: Sides[str]) -> bool:
    """Say whether a result has each sentence of both sides. One may have grown at its end."""
    kept, flat = (
        set(split_lines(_body(merged))),
        " ".join(without_list_syntax(_body(merged)).split()),
    )

    def is_there(sentence: str) -> bool:
        text = " ".join(sentence.split()).rstrip(".!?。")
        is_unfilled = is_placeholder(prompt_of(text)[1])
        return is_unfilled or re.search(rf"(?<!\w){re.escape(text)}(?![.,]?\w)", flat) is not None

    return all(
        is_there(sentence)
        for side in SIDES
        for line in split_lines(_body(texts[side]))
        if line not in kept
        for sentence in re.split(r"(?<=[.!?]) |(?<=。)", without_list_syntax(line))
    )

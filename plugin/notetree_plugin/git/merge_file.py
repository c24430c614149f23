"""Merge the three files that git hands to a driver."""

import sys
from contextlib import suppress
from pathlib import Path

from notetree.errors import NotetreeError
from notetree.merge.files import merge_bytes
from notetree.merge.markers import Markers
from notetree.merge.model import Sides
from notetree.merge.summary import summary
from notetree.text.printable import printable
from notetree_plugin.files import read_note_bytes, write_atomically
from notetree_plugin.git.driver import CLEAN, CONFLICT, DECLINED, LABELS
from notetree_plugin.settings import load_field_rules


def merge_file(arguments: list[str]) -> int:
    base, ours, theirs, size, path, *given = arguments
    labels = {
        side: side if label == placeholder else label
        for (side, placeholder), label in zip(LABELS.items(), given, strict=True)
    }

    def markers(*, diff3: bool) -> Markers:
        return Markers(size=int(size), diff3=diff3, **labels)

    try:
        files = Sides(*map(read_note_bytes, (base, ours, theirs)))
        rules = load_field_rules(Path())
        merged, result = merge_bytes(files, markers(diff3=False), rules)
        if not result.clean:
            # Asking git costs a process, which a clean merge does without.
            from notetree_plugin.git.process import shows_base

            if shows_base(Path()):
                merged, result = merge_bytes(files, markers(diff3=True), rules)
        write_atomically(Path(ours), merged)
    except Exception as error:
        # Whatever went wrong, our side is untouched and git's own merge can take over.
        why = error if isinstance(error, NotetreeError) else f"it failed ({type(error).__name__})"
        _say(f"{path}: left to git, as {why}")
        return DECLINED
    _say(f"{path}: {summary(result)}")
    return CLEAN if result.clean else CONFLICT


def _say(message: str) -> None:
    # The file may be written by now, so a closed stderr must not change the answer.
    with suppress(OSError, AttributeError):
        sys.stderr.write(f"notetree: {printable(message)}\n")
        sys.stderr.flush()

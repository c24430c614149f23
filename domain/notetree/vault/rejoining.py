"""Merge a file with the conflict copy that a sync made of it, after either may have been edited.

When the copy was made, the two differed only in their conflicts. So a later edit of either belongs
in both, and whatever then differs is still in conflict.
"""

from collections import Counter
from contextlib import suppress

from notetree.errors import InputError
from notetree.formats.registry import is_document_path, merge_bytes
from notetree.markdown.parse import is_note_path
from notetree.merge.envelope import without_envelope
from notetree.merge.note import MergeDraft, mark, with_heading_paths
from notetree.merge.options import MergeOptions, Take
from notetree.text.align import Hunk, hunks
from notetree.text.encoding import decode_note, encoded, encoding_of
from notetree.text.lines import split_lines
from notetree.text.words import words
from notetree.threeway import Conflict, Piece, Reason, Sides, join_pieces
from notetree.tree.node import SIDES
from notetree.vault.files import FileOutcome, VaultFile, merge_file, whole_file_outcome

# The contents of a file and of its conflict copy.
Pair = tuple[bytes, bytes]


def with_later_edits(path: str, then: Pair, now: Pair, options: MergeOptions) -> Pair:
    """Return (a file, its conflict copy), each with the other's later edits merged in.

    A conflict copy is a second file that holds the other side of a conflict. `then` has the bytes
    of the two when the copy was made, and `now` their bytes today. Where edits conflict, each file
    keeps its own text. If the files cannot be merged, return `now`.
    """
    if is_document_path(path):
        with suppress(InputError):
            plain = MergeOptions(field_rules=options.field_rules, always_joins=True)
            first, _ = merge_bytes(Sides(then[1], *now), path, plain._replace(take=Take.OURS))
            second, _ = merge_bytes(Sides(then[0], *now), path, plain._replace(take=Take.THEIRS))
            return first, second
    return now


def is_edited_in_dispute(path: str, then: Pair, note: bytes, options: MergeOptions) -> bool:
    """Return whether a file has since been edited where it differed from its conflict copy.

    A conflict copy is a second file that holds the other side of a conflict. `then` is (the file,
    the copy) when the copy was made, and `note` is the file now. The test is whether a trial merge
    of `note` with the copy conflicts. If they cannot be merged, any edit counts.
    """
    with suppress(InputError):
        plain = MergeOptions(field_rules=options.field_rules, always_joins=True)
        return not merge_bytes(Sides(then[0], note, then[1]), path, plain)[1].clean
    return note != then[0]


def has_words_of_copy(then: Pair, version: bytes) -> bool:
    """Return whether a note's `version` has every word that its conflict copy had in excess.

    A conflict copy is a second file that holds the other side of a conflict. `then` is (the note,
    the copy) as they were. Each word that the copy had more often than the note must occur in
    `version` at least as often as in the copy. Return False if there is no such word.
    """
    note, copy, found = map(_word_counts, (*then, version))
    return bool(copy - note) and all(found[word] >= copy[word] for word in copy - note)


def has_taken_from_copy(then: Pair, version: bytes) -> bool:
    """Return whether a later `version` of a note has adopted anything from its conflict copy.

    That copy is a second file with the other side of a conflict, and `then` is (the note, the copy)
    when it was made. The answer is True if `version` equals the copy, gained a word that the copy
    had more often than the note, or lost a word that the copy had less often.
    """
    note, copy, found = map(_word_counts, (*then, version))
    gained, dropped = (copy - note) & (found - note), (note - copy) & (note - found)
    return version == then[1] or bool(gained or dropped)


def _word_counts(data: bytes) -> Counter[str]:
    """Count the words in the UTF-8 text `data`."""
    return Counter(words(data.decode(errors="replace")))


def with_differences_marked(note: bytes, copy: bytes) -> bytes:
    """Return `note` with conflict markers around every place in which it differs from `copy`."""
    texts = Sides("", decode_note(note), decode_note(copy))
    pieces = _differences(Sides(*map(without_envelope, texts)))
    return encoded(mark(MergeDraft(pieces), texts, MergeOptions()).text, encoding_of(note))


def merge_disputed(file: VaultFile, options: MergeOptions) -> FileOutcome:
    """Merge a `file` whose sides are known to conflict, so that a person still has to choose.

    A note gets the conflicts of its usual merge if nothing else differs between ours and theirs.
    Otherwise each place where they differ becomes a conflict. Any other file conflicts as a whole,
    unless its usual merge conflicts. So does a file that one side deleted. Equal sides give no
    conflict, and `options` may name a side that wins.
    """
    _, ours, theirs = file.versions
    if ours == theirs:
        return FileOutcome(ours)
    if not (ours and theirs):
        return whole_file_outcome(
            file, "one side deleted it, and the other changed or moved it", options
        )
    unchosen = merge_file(file, options._replace(take=None))
    if not is_note_path(file.path):
        if unchosen.is_clean:
            return whole_file_outcome(file, "both changed it", options)
        return merge_file(file, options)
    try:
        texts = Sides(*map(decode_note, file.read()))
        bare = Sides(*map(without_envelope, texts))
        pieces = unchosen.result.pieces
        if pieces and all(join_pieces(pieces, side) == bare[side] for side in SIDES):
            return merge_file(file, options)
        # Merging this note alone does not reproduce the conflict, as when its text came from
        # another note.
        draft = MergeDraft(with_heading_paths(_differences(bare)))
        result = mark(draft, texts, options.for_note(file.path))
    except InputError as error:
        return whole_file_outcome(file, f"both changed it, and {error}", options)
    return FileOutcome(encoded(result.text, encoding_of(file.read().ours)), result)


def _differences(texts: Sides[str]) -> list[Piece]:
    """Compare ours and theirs by line, and return their common text and conflicts, in order.

    Equal lines become strings, and differing lines become a `Conflict`. The base is ignored.
    Differences that only blank lines separate form one conflict.
    """
    ours, theirs = split_lines(texts.ours), split_lines(texts.theirs)
    runs: list[Hunk] = []
    for hunk in hunks(ours, theirs):
        if runs and not "".join(ours[runs[-1].old_end : hunk.old_start]).strip():
            runs[-1] = runs[-1]._replace(old_end=hunk.old_end, new_end=hunk.new_end)
        else:
            runs.append(hunk)
    pieces: list[Piece] = []
    done = 0
    for start, end, other_start, other_end in runs:
        own, other = "".join(ours[start:end]), "".join(theirs[other_start:other_end])
        reason = Reason.BOTH_CHANGED if own.strip() and other.strip() else Reason.MOVED_AND_CHANGED
        pieces += ["".join(ours[done:start]), Conflict(reason, "", own, other)]
        done = end
    return [*pieces, "".join(ours[done:])]

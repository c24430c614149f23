"""Find the text that a change lost: what the old vault had, and the new one has nowhere.

A passage is a block, a heading or a field, and a piece is one of its sentences, lines or values.
`touched.py` collects the changed passages. For each piece that is gone, `piece_search.py` looks in
three steps: verbatim in the added text, reworded in the added text, and verbatim in the whole
vault. This module reports the pieces that are not found.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, groupby
from operator import attrgetter

from notetree.diff.blocks import own_text
from notetree.diff.model import Loss, LostText, Unchecked
from notetree.diff.note import ChangedSections
from notetree.diff.passages import Passage, PassagePiece, missing_from
from notetree.markdown.model import Section
from notetree.markdown.tree import TextNode
from notetree.text.lines import trimmed
from notetree.tree.node import walk
from notetree.vault.correspondence import Correspondence
from notetree.vault.piece_search import SHORTEST_RUN, PieceSearch, Run, gone_pieces, runs_in_notes
from notetree.vault.snapshot import Snapshot, Tracker
from notetree.vault.touched import TouchedText

# A deleted note or section is reported as a whole if none of it moved, and this share of its words
# is lost. The rest are stock phrases that other notes have too.
_NEARLY_ALL = 0.8


def may_have_lost_text(found: Correspondence, changed: ChangedSections) -> bool:
    """Return whether a change to a vault deleted a file, or removed or moved any sentence.

    If not, there is no need to search for lost text. `found` pairs the old files with the new ones,
    and `changed` has the sections that differ.
    """
    if any(now is None for _, now in found.files.values()):
        return True
    return bool(gone_pieces(TouchedText(found, changed).old))


def lost_text(
    old: Snapshot,
    new: Snapshot,
    found: Correspondence,
    changed: ChangedSections,
    wanted: Callable[[str], bool],
    track: Tracker,
) -> LostText:
    """Return the text that a change deleted: it was in the vault `old`, and is nowhere in `new`.

    Only paths for which `wanted` is true are checked, and files that could not be checked are
    listed too. `found` pairs the old files with the new ones, and `changed` must hold the changed
    sections of all of them. `track` reports progress.
    """
    contents = set(new.versions.values())
    # A file whose whole content is still there, under any name, has lost nothing.
    paths = {
        path
        for path, (was, _) in found.files.items()
        if was and (wanted(path) or wanted(was)) and old.versions[was] not in contents
    }
    unchecked = tuple(
        (path, _why_unchecked(path, found)) for path in sorted(paths - {*found.pairs})
    )
    if paths.isdisjoint(found.pairs):
        return LostText((), unchecked)
    touched = TouchedText(found, changed)
    search = PieceSearch(touched, found, changed)
    missing = [piece for piece in search.missing() if piece.passage.source in paths]
    runs = _runs_of(missing, search.deleted_stretches())
    # The text is most likely in a changed note, so those are read first, and the search can stop
    # early.
    notes = [*filter(new.is_note, new.versions)] if runs else []
    notes.sort(key=lambda path: path not in found.files)
    present = runs_in_notes(chain(*runs.values()), new, track(notes, "Looking for lost text"))
    lost = [piece for piece in missing if present.isdisjoint(runs.get(piece, ()))]
    report = _Report(touched, found, changed, lost, search)
    return LostText(tuple(sorted(report.losses(), key=attrgetter("path"))), unchecked)


def _why_unchecked(path: str, found: Correspondence) -> Unchecked:
    """Return why the file `path` cannot be checked for lost text: unreadable, or an attachment."""
    was, now = found.files[path]
    if was in found.notes.old or {was, now} & found.notes.warnings.keys():
        return Unchecked.UNREADABLE
    return Unchecked.ATTACHMENT_MODIFIED if now else Unchecked.ATTACHMENT_REMOVED


def _runs_of(
    missing: list[PassagePiece], stretches: Iterable[list[PassagePiece]]
) -> dict[PassagePiece, list[Run]]:
    """Map each deleted sentence in `missing` to the word sequences to search the vault for.

    Finding one shows that the sentence only moved. `stretches` are the lists of sentences that were
    deleted together. A sentence too short to be recognised is padded with its neighbours' words
    from there, or left out if there are too few.
    """
    runs = {piece: [piece.words] for piece in missing if len(piece.words) >= SHORTEST_RUN}
    short = set(missing) - runs.keys()
    if not short:
        return runs
    for pieces in stretches:
        words, start = tuple(word for piece in pieces for word in piece.words), 0
        for piece in pieces:
            end = start + len(piece.words)
            if piece in short:
                starts = range(
                    max(end - SHORTEST_RUN, 0), min(start, len(words) - SHORTEST_RUN) + 1
                )
                runs[piece] = [words[at : at + SHORTEST_RUN] for at in starts]
            start = end
    return {piece: found for piece, found in runs.items() if found}


class _Report:
    """Turns the lost sentences and lines into `Loss` records.

    A note, a section or a block that is lost as a whole gives a single record.
    """

    def __init__(
        self,
        touched: TouchedText,
        found: Correspondence,
        changed: ChangedSections,
        lost: list[PassagePiece],
        search: PieceSearch,
    ) -> None:
        self._touched, self._found, self._search = touched, found, search
        self._blocks = changed.blocks
        self._lost: dict[Passage, list[PassagePiece]] = defaultdict(list)
        for piece in lost:
            self._lost[piece.passage].append(piece)

    def losses(self) -> Iterator[Loss]:
        """Yield a `Loss` for each piece of text that a change deleted and that survives nowhere.

        A deleted note whose text is all lost gives a single `Loss`.
        """
        for path, group in groupby(self._touched.old, attrgetter("source")):
            passages, note = list(group), self._found.pairs[path][0]
            is_deleted = self._found.files[path].new is None
            if is_deleted and self._is_all_lost(passages, list(note.walk())):
                written = (
                    "\n".join(passage.text for passage in passages) if note.source else note.text
                )
                yield Loss(path, (), "note", trimmed(written))
                continue
            for section, of_section in groupby(passages, attrgetter("section")):
                yield from self._of_section(section, list(of_section))

    def _of_section(self, section: Section, passages: list[Passage]) -> Iterator[Loss]:
        """Yield a `Loss` for each piece of text that a change deleted from `section` for good.

        `passages` are its changed blocks and fields, as they were. A removed section whose text is
        all lost gives a single `Loss`.
        """
        is_removed = section in self._touched.removed
        loss = partial(
            Loss, passages[0].path, section.heading_path, is_in_removed_section=is_removed
        )
        if is_removed and section.body.strip() and self._is_all_lost(passages, [section]):
            yield loss("section", own_text(section))
            return
        whole = {
            candidate.node
            for candidate in passages
            if candidate in self._lost and self._is_whole(candidate)
        }
        reported: set[TextNode] = set()
        for passage in passages:
            node, pieces = passage.node, self._lost.get(passage, [])
            if passage.type == "table" and node and node.children and whole >= {*node.children}:
                if node not in self._blocks.matching.new_of:
                    reported.update(node.children)
                    yield loss("table", "".join(row.source for row in walk(node)).rstrip("\n"))
            elif not pieces or node in reported:
                continue
            elif passage.type == "column":
                yield loss(
                    "column", f"{passage.text}: {' | '.join(piece.text for piece in pieces)}"
                )
            elif passage.key is not None:
                joint = " " if re.search(r"[.!?]\Z", pieces[0].text) else ", "
                yield loss("field", joint.join(piece.text for piece in pieces), passage.key)
            elif passage.type != "text" and self._is_whole(passage):
                yield loss(passage.type, passage.text)
            else:
                yield from (loss(piece.type, piece.text) for piece in pieces)

    def _is_whole(self, passage: Passage) -> bool:
        """Return whether to report the block `passage` as lost whole, not sentence by sentence.

        Return False if a sizeable share of it moved elsewhere. Otherwise one of these is enough:
         - The edit deleted the block, and did not just change it.
         - All its words are lost.
         - New text replaced its lost sentences, and only wording that the note repeats remains.
        """
        if self._is_partly_moved(passage):
            return False
        if passage.partner is None or self._lost_share([passage]) == 1:
            return True
        # Two unrelated blocks may have been matched only by the sentences of their template.
        rest = (
            piece for piece in passage.pieces if piece.stems and piece not in self._lost[passage]
        )
        is_replaced = missing_from(passage.partner.pieces, passage.pieces)
        is_prose = all(piece.type == "sentence" for piece in self._lost[passage])
        return is_prose and bool(is_replaced) and all(map(self._search.is_stock, rest))

    def _is_all_lost(self, passages: list[Passage], sections: list[Section]) -> bool:
        """Return whether to report the deleted `sections` as one loss, not sentence by sentence.

        `passages` are their headings, blocks and fields. Nearly all the blocks' words must be gone
        from the vault, and no section, block or sizeable share of a block may survive elsewhere.
        Headings and fields are judged only if there are no blocks.
        """
        if any(section in self._found.migrations.departed_to for section in sections):
            return False
        if not self._touched.with_kept_blocks.isdisjoint(sections):
            return False
        body = [passage for passage in passages if passage.type not in ("heading", "field")]
        body = body or passages
        return not any(map(self._is_partly_moved, body)) and self._lost_share(body) >= _NEARLY_ALL

    def _is_partly_moved(self, passage: Passage) -> bool:
        """Return whether a sizeable share of the old block `passage` reappears in added text.

        That is over half of its words, or at least `SHORTEST_RUN` words. Sentences that its old
        note had more than once do not count.
        """
        found = (piece for piece in passage.pieces if piece in self._search.moved)
        moved = sum(len(piece.words) for piece in found if not self._search.is_stock(piece))
        total = sum(len(piece.words) for piece in passage.pieces)
        return moved >= SHORTEST_RUN or 2 * moved > total

    def _lost_share(self, passages: Iterable[Passage]) -> float:
        """Return the fraction of the words in `passages` that a change removed from the vault.

        A word counts if its sentence or line was found nowhere in the changed vault.
        """
        total = lost = 0
        for passage in passages:
            total += sum(len(piece.words) for piece in passage.pieces if piece.stems)
            lost += sum(len(piece.words) for piece in self._lost.get(passage, ()))
        return lost / total if total else 0

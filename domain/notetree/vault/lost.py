"""Find the text that a change lost: what the old vault had and the new one has nowhere.

Each sentence, line or value that is gone from its block is looked for in three steps: as it was,
in the text that came; in other words, in the text that came; and as it was, in the whole vault.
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

# A deleted note or section is named as a whole if none of it moved, and this share of its words is
# lost. The rest are stock phrases that other notes have too.
_NEARLY_ALL = 0.8


def may_have_lost_text(found: Correspondence, changed: ChangedSections) -> bool:
    """Say whether a file or a sentence is gone, without looking for it anywhere."""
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
    """Return what the `wanted` files lost. `changed` must have the sections of all of `found`."""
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
    # Text is likeliest to stand in a changed note, and then no other has to be read.
    notes = [*filter(new.is_note, new.versions)] if runs else []
    notes.sort(key=lambda path: path not in found.files)
    standing = runs_in_notes(chain(*runs.values()), new, track(notes, "Looking for lost text"))
    lost = [piece for piece in missing if standing.isdisjoint(runs.get(piece, ()))]
    report = _Report(touched, found, changed, lost, search)
    return LostText(tuple(sorted(report.losses(), key=attrgetter("path"))), unchecked)


def _why_unchecked(path: str, found: Correspondence) -> Unchecked:
    was, now = found.files[path]
    if was in found.notes.old or {was, now} & found.notes.warnings.keys():
        return Unchecked.UNREADABLE
    return Unchecked.ATTACHMENT_MODIFIED if now else Unchecked.ATTACHMENT_REMOVED


def _runs_of(
    missing: list[PassagePiece], stretches: Iterable[list[PassagePiece]]
) -> dict[PassagePiece, list[Run]]:
    """Return the runs of words by which each piece can be recognised anywhere.

    A piece of few words is padded with the words that were deleted just before or after it.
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
    """Names the lost pieces by the largest whole that is lost: a note, a section or a block."""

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
        for path, group in groupby(self._touched.old, attrgetter("source")):
            passages, note = list(group), self._found.pairs[path][0]
            is_deleted = self._found.files[path].new is None
            if is_deleted and self._is_all_lost(passages, list(note.walk())):
                written = "\n".join(one.text for one in passages) if note.source else note.text
                yield Loss(path, (), "note", trimmed(written))
                continue
            for section, of_section in groupby(passages, attrgetter("section")):
                yield from self._of_section(section, list(of_section))

    def _of_section(self, section: Section, passages: list[Passage]) -> Iterator[Loss]:
        is_removed = section in self._touched.removed
        loss = partial(
            Loss, passages[0].path, section.heading_path, is_in_removed_section=is_removed
        )
        if is_removed and section.body.strip() and self._is_all_lost(passages, [section]):
            yield loss("section", own_text(section))
            return
        whole = {one.node for one in passages if one in self._lost and self._is_whole(one)}
        told: set[TextNode] = set()
        for passage in passages:
            node, pieces = passage.node, self._lost.get(passage, [])
            if passage.type == "table" and node and node.children and whole >= {*node.children}:
                if node not in self._blocks.matching.new_of:
                    told.update(node.children)
                    yield loss("table", "".join(one.source for one in walk(node)).rstrip("\n"))
            elif not pieces or node in told:
                continue
            elif passage.type == "column":
                yield loss("column", f"{passage.text}: {' | '.join(one.text for one in pieces)}")
            elif passage.key is not None:
                joint = " " if re.search(r"[.!?]\Z", pieces[0].text) else ", "
                yield loss("field", joint.join(one.text for one in pieces), passage.key)
            elif passage.type != "text" and self._is_whole(passage):
                yield loss(passage.type, passage.text)
            else:
                yield from (loss(piece.type, piece.text) for piece in pieces)

    def _is_whole(self, passage: Passage) -> bool:
        """Say whether to show all of a passage as lost, and not only some of its pieces."""
        if self._is_partly_moved(passage):
            return False
        if passage.partner is None or self._lost_share([passage]) == 1:
            return True
        # Two blocks from one template are paired by their stock sentences alone.
        rest = (one for one in passage.pieces if one.stems and one not in self._lost[passage])
        is_replaced = missing_from(passage.partner.pieces, passage.pieces)
        is_prose = all(one.type == "sentence" for one in self._lost[passage])
        return is_prose and bool(is_replaced) and all(map(self._search.is_stock, rest))

    def _is_all_lost(self, passages: list[Passage], sections: list[Section]) -> bool:
        """Say whether a deleted note or section is lost as a whole: none of it went elsewhere."""
        if any(section in self._found.migrations.departed_to for section in sections):
            return False
        if not self._touched.with_kept_blocks.isdisjoint(sections):
            return False
        body = [one for one in passages if one.type not in ("heading", "field")] or passages
        return not any(map(self._is_partly_moved, body)) and self._lost_share(body) >= _NEARLY_ALL

    def _is_partly_moved(self, passage: Passage) -> bool:
        """Say whether more of a passage is in the text that came than a stray word or cell."""
        found = (one for one in passage.pieces if one in self._search.moved)
        moved = sum(len(one.words) for one in found if not self._search.is_stock(one))
        return moved >= SHORTEST_RUN or 2 * moved > sum(len(one.words) for one in passage.pieces)

    def _lost_share(self, passages: Iterable[Passage]) -> float:
        total = lost = 0
        for passage in passages:
            total += sum(len(piece.words) for piece in passage.pieces if piece.stems)
            lost += sum(len(piece.words) for piece in self._lost.get(passage, ()))
        return lost / total if total else 0

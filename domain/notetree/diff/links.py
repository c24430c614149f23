"""Diff the links and the embedded media of a section."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from notetree.diff.model import Change, ChangeKind
from notetree.markdown.links import public_destination
from notetree.markdown.model import Link, LinkKind, Origin, Section
from notetree.text.align import hunks


class _Use(NamedTuple):
    """One link or media embed in a section, in the form in which it is compared.

    `subject` is "link" or "media". `aspects` are (name, value) pairs, such as ("target", "Plan").
    """

    subject: str
    aspects: tuple[tuple[str, str], ...]
    link: Link
    # None if it has no caption.
    caption_origin: Origin | None = None


def link_changes(old: Section, new: Section, path: str) -> Iterator[Change]:
    """Yield a change for each link or media embed that was added, removed or changed in a section.

    A changed link gives one change for each aspect, such as target or label. `path` is the note's
    path.
    """
    was, now = ([(media, media.is_shown) for media in section.media] for section in (old, new))
    if old.links == new.links and was == now:
        return
    for before, after in _paired(_uses(old), _uses(new)):
        latest = next(use for use in (after, before) if use)
        subject, origin = latest.subject, latest.link.origin
        target = public_destination(after.link, path) if after else None
        old_target = public_destination(before.link, path) if before else None
        if before and after:
            caption_origin = after.caption_origin or before.caption_origin or origin
            for (aspect, old_text), (_, new_text) in zip(
                before.aspects, after.aspects, strict=True
            ):
                if old_text != new_text:
                    yield Change(
                        kind=ChangeKind(f"{subject}.changed"),
                        heading_path=new.heading_path,
                        aspect=aspect,
                        origin=caption_origin if aspect == "caption" else origin,
                        target=target,
                        old_target=old_target if old_target != target else None,
                        old_text=old_text,
                        new_text=new_text,
                    )
        else:
            yield Change(
                kind=ChangeKind(f"{subject}.{'added' if after else 'removed'}"),
                heading_path=new.heading_path,
                origin=origin,
                target=target or old_target,
                old_text=before.link.destination if before else None,
                new_text=after.link.destination if after else None,
            )


def _uses(section: Section) -> list[_Use]:
    """Return the links and media embeds of `section` in order, with the values that a diff
    compares.

    Those are such things as the target, the label or alt text, and the caption.
    """
    media_of = {id(media.link): media for media in section.media}
    uses = []
    for link in section.links:
        aspects = [("target", link.destination), ("label", link.label), ("title", link.title)]
        media = media_of.get(id(link))
        is_embedded = media.is_shown if media else link.kind is LinkKind.EMBED
        aspects.append(("embedding", "embedded" if is_embedded else "linked"))
        if media:
            aspects[1] = ("alt", link.label)
            aspects.append(("caption", media.caption))
            caption_origin = media.caption_origin if media.caption else None
            uses.append(_Use("media", tuple(aspects), link, caption_origin))
        else:
            uses.append(_Use("link", tuple(aspects), link))
    return uses


def _paired(old: list[_Use], new: list[_Use]) -> list[tuple[_Use | None, _Use | None]]:
    """Return (old link, new link) for each link that differs between two versions of a section.

    None marks an addition or a removal. A link that only moved is left out. A removed and an added
    link are paired if they share their target, or else their label, or else their position.
    """
    old_keys, new_keys = [use[:2] for use in old], [use[:2] for use in new]
    # A link that only moved within its section is no change.
    gone, come = Counter(old_keys) - Counter(new_keys), Counter(new_keys) - Counter(old_keys)
    removed: dict[int, _Use] = {}
    added: dict[int, _Use] = {}
    places: dict[int, Hashable] = {}
    for hunk in hunks(old_keys, new_keys):
        olds = _take(old, range(hunk.old_start, hunk.old_end), gone)
        news = _take(new, range(hunk.new_start, hunk.new_end), come)
        removed |= olds
        added |= news
        if len(olds) == len(news):
            for uses in (olds, news):
                places |= {id(use): (hunk, k) for k, use in enumerate(uses.values())}

    partners: dict[int, _Use] = {}
    clues: tuple[Callable[[_Use], Hashable], ...] = (
        lambda use: use.link.destination,
        lambda use: use.link.label,
        lambda use: places.get(id(use)),
    )
    for clue in clues:
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for i, use in removed.items():
            waiting[use.subject, clue(use)].append(i)
        for j, use in added.items():
            if j not in partners and clue(use) and (found := waiting[use.subject, clue(use)]):
                partners[j] = removed.pop(found.popleft())
    return [(use, None) for use in removed.values()] + [
        (partners.get(j), use) for j, use in added.items()
    ]


def _take(
    uses: Sequence[_Use], positions: range, budget: Counter[tuple[str, tuple[tuple[str, str], ...]]]
) -> dict[int, _Use]:
    """Pick the links of `uses` at `positions` that `budget` still has a count for, by position.

    `budget` says how many copies of each link were really added or removed, and not merely moved.
    Each link that is picked lowers its count by one.
    """
    taken = {}
    for position in positions:
        if budget[uses[position][:2]] > 0:
            budget[uses[position][:2]] -= 1
            taken[position] = uses[position]
    return taken

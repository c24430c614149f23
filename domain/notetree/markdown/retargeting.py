"""Give links other destinations, each in the form in which it was written."""

import itertools
import posixpath
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from urllib.parse import quote

from notetree.markdown.dialects import Dialect, has_one_slug
from notetree.markdown.events import to_text
from notetree.markdown.links import (
    Anchor,
    LinkRole,
    WrittenLink,
    anchor_named,
    base_of,
    file_named,
    is_wiki,
    page_name,
    path_beside,
    split_query,
)
from notetree.markdown.parse import is_note_path
from notetree.markdown.queries import Span, as_tag, count_base_links
from notetree.markdown.scan import NoteScan

_QUOTED = rb"(?<![^\s\[{,])(?:'(?:[^']|'')*+'|\"(?:[^\"\\]|\\.)*+\")"
# How far back the opening quote of a value is looked for, in bytes.
_LONGEST_VALUE = 1000

# Gives a link with the target and the anchor that are to be written, or None to leave it.
Retarget = Callable[[WrittenLink], WrittenLink | None]


def retargeted(text: str, dialect: Dialect, retarget: Retarget) -> str:
    """Return a note with other destinations for some links, or unchanged if they would break it."""
    scan = NoteScan(text, dialect)
    edits = {
        span: as_written(new, scan.source, span)
        for link, span in zip(scan.links, scan.spans, strict=True)
        if (new := retarget(link)) and new != link and span[0] < span[1]
    }
    if not edits:
        return text
    result = spliced(scan.source, edits)
    # A name can hold a character that ends a link, or a quoted value in the frontmatter.
    after = NoteScan(result, dialect)
    is_sound = len(scan.links) == len(after.links) and (
        scan.frontmatter.error or not after.frontmatter.error
    )
    counts = [[*map(count_base_links, one.bases)] for one in (scan, after)]
    return result if is_sound and counts[0] == counts[1] else text


def free_labels(clashing: Iterable[str], taken: Container[str]) -> dict[str, str]:
    """Return a label that is not `taken` for each that is: `^1` becomes `^1-2`."""
    return {
        key: next(label for n in itertools.count(2) if (label := f"{key}-{n}") not in taken)
        for key in clashing
    }


def relabelled(scan: NoteScan, labels: Mapping[str, str]) -> str:
    """Return a note with other labels for some footnotes and links, where defined and used."""
    spelled = (*scan.uses, *scan.definitions.values())
    edits = {one.span: one.form.format(labels[one.key]) for one in spelled if one.key in labels}
    return spliced(scan.source, edits)


def spliced(source: bytes, edits: Mapping[Span, str]) -> str:
    parts, done = [], 0
    for (start, end), new in sorted(edits.items()):
        parts += [to_text(source[done:start]), new]
        done = end
    return "".join(parts) + to_text(source[done:])


def as_written(link: WrittenLink, source: bytes, span: Span) -> str:
    """Return what is to replace `span`. In YAML, the quote that the value stands in is escaped."""
    if link.role == LinkRole.TAG:
        return as_tag(link.destination)
    if link.role not in (LinkRole.FIELD, LinkRole.QUERY) or not re.search(
        "[\"']", link.destination
    ):
        return link.destination
    before = source[max(0, span[0] - _LONGEST_VALUE) : span[0]].rpartition(b"\n")[2]
    # Take out the finished values on this line. An opening quote that is left is the link's own.
    opening = re.search(rb"(?:^|[\[{,:-])\s*+([\"'])", re.sub(_QUOTED, b"", before))
    sign = opening[1].decode() if opening else ""
    return link.destination.replace(sign, {"'": "''", '"': '\\"', "": ""}[sign])


def target_forms(
    link: WrittenLink, was: tuple[str, str], now: tuple[str, str], dialect: Dialect, is_unique: bool
) -> list[str]:
    """Return the targets that might name a file, starting with the one most like `link`.

    `was` and `now` each hold the note with the link and the linked file. `is_unique` says that no
    other file has that file's name.
    """
    (old_note, old_file), (note, file), written = was, now, file_named(link)
    old_note, note = base_of(link, old_note, dialect), base_of(link, note, dialect)
    if link.role == LinkRole.CARD:
        return [file]
    if dialect.has_pages and is_wiki(link) and is_note_path(file):
        return [page_name(file)]
    has_suffix = is_note_path(written) if written else not is_wiki(link)
    whole = file
    if is_note_path(file) and not has_suffix:
        old_file, file = (path.rpartition(".")[0] for path in (old_file, file))
    relative, name = path_from_note(file, note), posixpath.basename(file)
    is_beside = not written or path_beside(old_note, written).lower() == old_file.lower()
    if written.startswith(("./", "../")) or (is_beside and not is_wiki(link)):
        keeps_dot = written.startswith("./") and not relative.startswith("../")
        first = f"./{relative}" if keeps_dot else relative
    elif written.startswith("/"):
        site = dialect.other_site.folder if dialect.other_site else dialect.site
        first = "/" + file.removeprefix(site if old_file != written[1:] else "")
    else:
        first = name if is_unique and "/" not in written else file
    forms = (first, file, relative, f"./{relative}", name, whole, path_from_note(whole, note))
    if is_wiki(link):
        return [form for form in forms if not re.search(r"[#|]|\[\[|\]\]", form)]
    return [with_path(link, form).target for form in forms]


def with_path(link: WrittenLink, path: str) -> WrittenLink:
    """Return a Markdown link to another path, with the same query and anchor."""
    return link._replace(target=_escaped(path, link) + split_query(link.target)[1])


def path_from_note(file: str, note_path: str) -> str:
    """Return the way from a note's folder to `file`, which may lie above the vault's root."""
    root = "/" + "_/" * file.count("../")
    return posixpath.relpath(root + file, root + posixpath.dirname(note_path))


def anchor_forms(
    link: WrittenLink, was: Anchor, now: Anchor, anchors: Sequence[Anchor], dialect: Dialect
) -> Iterator[str]:
    """Yield ways to name `now`, one of `anchors`, as `link` named `was`: by words or by slug."""
    if not now.level:
        yield now.name
        return
    is_on_web = not (is_wiki(link) or dialect.is_editor)
    site = dialect.other_site
    if is_on_web and site and site.tool.has_own_slugs and not has_one_slug(now.name):
        # We cannot tell which anchor the site will give this heading.
        return
    takes_slug = dialect.has_label_first or not is_wiki(link)
    if takes_slug and anchor_named(link).removeprefix("user-content-") == was.slug:
        yield now.slug
    names, level = [_linkable(now.name)], now.level
    for above in reversed(anchors):
        if above.line < now.line and 0 < above.level < level:
            names, level = [_linkable(above.name), *names], above.level
    # As many parents as it had, or as tell it from another heading of its name.
    fewest = min(len([*filter(None, link.anchor.split("#"))]) or 1, len(names))
    for count in range(fewest, len(names) + 1):
        yield "#".join(_escaped(name, link) for name in names[-count:])
    yield now.slug


def _linkable(heading: str) -> str:
    return " ".join(re.sub(r"[#|^:\[\]\\]|%%", " ", heading).split())


def _escaped(text: str, link: WrittenLink) -> str:
    if is_wiki(link):
        return text
    # Only between angle brackets or quotes can a destination have held a space.
    unsafe = r"[%#?<>\"'|\\:]|&(?=\w+;)" + ("" if " " in link.destination else r"|[\s()]")
    if re.search("%[89A-Fa-f]", link.destination):
        unsafe += r"|[^\0-\x7f]"
    return re.sub(unsafe, lambda found: quote(found[0], errors="surrogatepass"), text)

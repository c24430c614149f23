"""Rewrite the destinations and labels of links, keeping the style in which each was written."""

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

# A complete quoted YAML value: `'it''s'` or `"a \"b\""`.
_QUOTED = rb"(?<![^\s\[{,])(?:'(?:[^']|'')*+'|\"(?:[^\"\\]|\\.)*+\")"
# How far back the opening quote of a value is looked for, in bytes.
_LONGEST_VALUE = 1000

# A function that returns a link with its new target and anchor, or None to leave it unchanged.
Retarget = Callable[[WrittenLink], WrittenLink | None]


def retargeted(text: str, dialect: Dialect, retarget: Retarget) -> str:
    """Return a note's `text` with each link's destination replaced as `retarget` says.

    Return `text` unchanged if the new destinations would break a link or the frontmatter.
    """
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
    counts = [[*map(count_base_links, version.bases)] for version in (scan, after)]
    return result if is_sound and counts[0] == counts[1] else text


def free_labels(clashing: Iterable[str], taken: Container[str]) -> dict[str, str]:
    """Map each `clashing` footnote or link label to a new one not in `taken`: `^1` to `^1-2`."""
    return {
        key: next(label for n in itertools.count(2) if (label := f"{key}-{n}") not in taken)
        for key in clashing
    }


def relabelled(scan: NoteScan, labels: Mapping[str, str]) -> str:
    """Return the scanned note's text with footnote and link labels renamed wherever they occur.

    `labels` maps each old label to its new one.
    """
    occurrences = (*scan.uses, *scan.definitions.values())
    edits = {
        label.span: label.form.format(labels[label.key])
        for label in occurrences
        if label.key in labels
    }
    return spliced(scan.source, edits)


def spliced(source: bytes, edits: Mapping[Span, str]) -> str:
    """Return `source` as text, with each byte span in `edits` replaced by its new text."""
    parts, done = [], 0
    for (start, end), new in sorted(edits.items()):
        parts += [to_text(source[done:start]), new]
        done = end
    return "".join(parts) + to_text(source[done:])


def as_written(link: WrittenLink, source: bytes, span: Span) -> str:
    """Return the destination of `link`, escaped so that it can replace the `span` of `source`.

    Quotes are escaped inside a quoted YAML value, and a Logseq tag gets `[[…]]` if it needs them.
    """
    if link.role == LinkRole.TAG:
        return as_tag(link.destination)
    may_be_in_yaml = link.role in (LinkRole.FIELD, LinkRole.QUERY)
    if not (may_be_in_yaml and re.search("[\"']", link.destination)):
        return link.destination
    before = source[max(0, span[0] - _LONGEST_VALUE) : span[0]].rpartition(b"\n")[2]
    # Remove the complete quoted values on this line. A quote that is left opens the link's value.
    opening = re.search(rb"(?:^|[\[{,:-])\s*+([\"'])", re.sub(_QUOTED, b"", before))
    sign = opening[1].decode() if opening else ""
    return link.destination.replace(sign, {"'": "''", '"': '\\"', "": ""}[sign])


def target_forms(
    link: WrittenLink, was: tuple[str, str], now: tuple[str, str], dialect: Dialect, is_unique: bool
) -> list[str]:
    """Return candidate spellings for the target of `link` after a move, the most similar first.

    `was` and `now` are (path of the linking note, path of the linked file) before and after the
    move. `is_unique` says that no other file has the linked file's name. The caller must check
    which candidate resolves.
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
    """Return the Markdown `link` pointing to `path`, URL-escaped, keeping query and anchor."""
    return link._replace(target=_escaped(path, link) + split_query(link.target)[1])


def path_from_note(file: str, note_path: str) -> str:
    """Return the relative path from the folder of `note_path` to `file`.

    `file` may start with `../`, and so lie above the vault's root.
    """
    root = "/" + "_/" * file.count("../")
    return posixpath.relpath(root + file, root + posixpath.dirname(note_path))


def anchor_forms(
    link: WrittenLink, was: Anchor, now: Anchor, anchors: Sequence[Anchor], dialect: Dialect
) -> Iterator[str]:
    """Yield candidate anchors with which `link`, which pointed to `was`, can point to `now`.

    `anchors` are all headings and ids of the note that has `now`. For an id, only that id is
    yielded. For a heading, the style that `link` used, slug or text, comes first. Nothing is
    yielded if the slug that a site generator gives the heading cannot be predicted.
    """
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
    # Start with as many ancestors as the link had. More may be needed among equal headings.
    fewest = min(len([*filter(None, link.anchor.split("#"))]) or 1, len(names))
    for count in range(fewest, len(names) + 1):
        yield "#".join(_escaped(name, link) for name in names[-count:])
    yield now.slug


def _linkable(heading: str) -> str:
    """Return `heading` with spaces in place of the characters that a wikilink cannot contain.

    Runs of white space become one space, and the ends are trimmed: `A: b` gives `A b`.
    """
    return " ".join(re.sub(r"[#|^:\[\]\\]|%%", " ", heading).split())


def _escaped(text: str, link: WrittenLink) -> str:
    """Percent-encode a path or anchor for use in `link`, in the style that `link` already has.

    Text for a wikilink is returned unchanged.
    """
    if is_wiki(link):
        return text
    # A destination with a raw space must be in angle brackets or quotes, so spaces are safe there.
    unsafe = r"[%#?<>\"'|\\:]|&(?=\w+;)" + ("" if " " in link.destination else r"|[\s()]")
    if re.search("%[89A-Fa-f]", link.destination):
        unsafe += r"|[^\0-\x7f]"
    return re.sub(unsafe, lambda found: quote(found[0], errors="surrogatepass"), text)

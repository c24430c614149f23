"""Build the API's replies about links: backlinks, a link's target, and a note's link labels."""

from notetree.errors import NotetreeError
from notetree.markdown.address import Addresses
from notetree.markdown.links import FileIndex, LinkRole, WrittenLink, public_destination
from notetree.markdown.model import Note, Section
from notetree.markdown.parse import is_note_path, parse_note, section_lines
from notetree.markdown.scan import NoteScan
from notetree.paths import vault_path
from notetree.search import link_labels
from notetree.text.encoding import decode_note
from notetree.text.words import nfc
from notetree.vault.link_index import link_key
from notetree_bridge.errors import bad_request
from notetree_bridge.search.finder import ParsedNote, page_of
from notetree_bridge.search.history import Report, VaultHistory
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Neighbourhood
from notetree_plugin.disk.vault import Vault, note_not_found

_MOST_NAMESAKES = 20


def backlinks(
    index: VaultIndex, history: VaultHistory, path: str, heading: str, cursor: str, limit: int
) -> Report:
    """Return a page of the links from other notes to the file at `path`, as the API's reply.

    Links from one section to the same target count once. With `heading`, only links into that
    section or its subsections are listed. The page starts at `cursor` and has up to `limit` links,
    each with a citation from `history`.
    """
    vault, path = index.vault, nfc(vault_path(path))
    if (data := vault.for_path(path).read_for_writing(path)[1]) is None:
        raise note_not_found(path)
    with index.complete():
        near = Neighbourhood(index)
    names = near.keys(path, data).names
    linking = near.linking(names, but=[path])
    links = near.scanner.index(near.snapshot(near.named(names) | linking, {path: data}))
    lines = _lines_of(parse_note(decode_note(data), path), heading) if heading else None
    found: dict[tuple[str, int, str | None], WrittenLink] = {}
    for source in sorted(linking):
        for link in links.links(source):
            if link_key(link) not in names or link.role == LinkRole.SILENT:
                continue
            destination = links.follow(link, source)
            is_inside = lines is None or (
                destination and destination.anchor and destination.anchor.line in lines
            )
            if destination and destination.path == path and is_inside:
                found.setdefault((source, link.section, public_destination(link, source)), link)
    page, rest = page_of([*found.items()], cursor, limit)
    notes = {source: _opened(vault, source) for source in {key[0] for key, _ in page}}
    items = []
    with history.citing() as cite:
        for (source, _, target), link in page:
            item: Report = {"path": source, "heading_path": [], "citation": None}
            if note := notes[source]:
                section = _section_at(note.note, link.line)
                item |= note.place(section) | {"citation": cite(note.note, section)}
            items.append(item | {"target": target, "kind": link.kind})
    return {"path": path, "backlinks": items} | rest


def resolve_link(index: VaultIndex, history: VaultHistory, written: str, source: str) -> Report:
    """Return the file and section that the link `written` would resolve to from the note `source`.

    `written` may omit its `[[ ]]`. Raise a 400 if it is not one link. The result is the API's
    reply: `missing` says what does not exist, such as "note" or "heading", and `namesakes` lists
    other files of the same name.
    """
    source = nfc(vault_path(source)) if source else "note.md"
    if written.lstrip("!").startswith("[") and written.endswith(("]]", ")")):
        text = written
    else:
        text = f"[[{written}]]"
    near = Neighbourhood(index)
    if len(found := NoteScan(text, index.dialect.at(source)).links) != 1:
        raise bad_request("give one link into the vault, such as Note#Heading or [[Note|label]]")
    link = found[0]
    files = near.named({link_key(link), *near.keys(source, None).names})
    links = near.scanner.index(near.snapshot(files, {}))
    destination = links.follow(link, source)
    if destination is None or destination.path not in files:
        return {"found": False, "missing": links.lost(link, source) or "note", "path": None}
    missing = links.lost(link, source)
    reply: Report = {"found": not missing, "missing": missing, "path": destination.path}
    if note := _opened(index.vault, destination.path):
        section = (
            _section_at(note.note, destination.anchor.line)
            if destination.anchor
            else note.note.root
        )
        with history.citing() as cite:
            reply |= note.place(section) | {"citation": cite(note.note, section)}
    others = [
        path
        for path in FileIndex(files, index.dialect).named(link.target)
        if path != destination.path
    ]
    shown, rest = page_of(others, "", _MOST_NAMESAKES)
    return reply | {"namesakes": shown, "omitted": rest["omitted"]}


def label_text(vault: Vault, history: VaultHistory, path: str, cursor: str, limit: int) -> Report:
    """Return the API's reply that lists the link texts and image labels of the note `path`.

    It has up to `limit` of them from `cursor` on, each with its section and a citation of that
    section from `history`.
    """
    note = ParsedNote(parse_note(vault.read_note(path), nfc(vault_path(path))))
    page, rest = page_of([*link_labels(note.note)], cursor, limit)
    with history.citing() as cite:
        places = {
            section: note.place(section) | {"citation": cite(note.note, section)}
            for section in {label.section for label in page}
        }
    items = [
        {"kind": kind, "text": text, "origin": origin, "target": target} | places[section]
        for section, kind, text, origin, target in page
    ]
    return {"path": note.note.path, "labels": items} | rest


def _opened(vault: Vault, path: str) -> ParsedNote | None:
    """Read and parse the note at `path`, or return None if it is no note or cannot be read."""
    try:
        return ParsedNote(parse_note(vault.read_note(path), path)) if is_note_path(path) else None
    except NotetreeError:
        return None


def _section_at(note: Note, line: int) -> Section:
    """Return the innermost section of `note` that contains the line number `line`."""
    return next(
        (section for section, start in reversed(section_lines(note).items()) if start <= line),
        note.root,
    )


def _lines_of(note: Note, heading: str) -> range:
    """Return the range of line numbers of the section `heading`, with its subsections.

    For a section that reaches the note's end, the range ends at 2**31.
    """
    section, lines = Addresses(note).find(heading), section_lines(note)
    later = (
        start
        for other, start in lines.items()
        if start > lines[section] and other.level <= section.level
    )
    return range(lines[section], next(later, 2**31))

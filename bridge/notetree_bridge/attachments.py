"""List and read a vault's attachments, with records in Knowtation's JSON format."""

from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from posixpath import basename, splitext
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from notetree.errors import InvalidPathError, LimitError, TooLargeError
from notetree.paths import vault_path
from notetree.text.words import nfc
from notetree.vault.link_index import link_key
from notetree_bridge.clock import iso
from notetree_bridge.errors import ApiError, Text, not_found
from notetree_bridge.media_types import TOO_LARGE, TYPES, suffix_of
from notetree_bridge.search.finder import NumberCursor, page_of
from notetree_bridge.search.index import VaultIndex
from notetree_bridge.search.neighbourhood import Neighbourhood, is_settings_path
from notetree_plugin.disk.vault import Vault

_PAGE, _MOST_LINKED = 100, 64

Record = dict[str, Any]


class AttachmentQuery(BaseModel):
    """The filters and paging of a request to list attachments."""

    # An unknown filter is refused. If it were ignored, every attachment would match.
    model_config = ConfigDict(extra="forbid")

    folder: Text = Field(default="", description="With its subfolders.")
    path: Text = ""
    note_ref: Text = Field(default="", description="note:PATH, for those that this note links to.")
    mime_class: Literal["", "image", "video", "audio", "document", "unknown"] = ""
    source: Literal["", "vault_file", "mist_blob", "embedded_url", "connector_ref"] = ""
    storage_kind: Literal["", "vault_blob", "external_link"] = ""
    limit: int = Field(default=0, ge=0, le=500, description="0 means 100.")
    cursor: NumberCursor = ""
    vault_id: str = ""


def attachment_id(path: str) -> str:
    """Return the id by which the API names the attachment at `path`: a hash of that path."""
    return f"att_file_{sha256(f'file:{path}'.encode()).hexdigest()[:32]}"


def list_attachments(index: VaultIndex, wanted: AttachmentQuery) -> Record:
    """Return one page of the attachments that match the filters in `wanted`, sorted by path."""
    paths = _paths(index)
    if wanted.source not in ("", "vault_file") or wanted.storage_kind == "external_link":
        paths = []
    if folder := wanted.folder.strip("/"):
        start = f"{nfc(vault_path(folder))}/"
        paths = [path for path in paths if path.startswith(start)]
    if wanted.path:
        paths = [*{nfc(vault_path(wanted.path))}.intersection(paths)]
    if wanted.mime_class:
        paths = [path for path in paths if _class_of(path) == wanted.mime_class]
    if wanted.note_ref:
        note = nfc(vault_path(wanted.note_ref.removeprefix("note:")))
        paths = sorted(set(_linked_from(index, note)).intersection(paths))
    page, rest = page_of(paths, wanted.cursor, wanted.limit or _PAGE)
    records = [record for path in page if (record := _record(index.vault, path))]
    return {"attachments": records, "truncated": bool(rest["next_cursor"])} | rest


def find_attachment(index: VaultIndex, wanted_id: str) -> str:
    """Return the path of the attachment with the id `wanted_id`, or raise a 404.

    One in a folder that the server hides from callers gets the same 404 as one that does not exist.
    """
    for path in _paths(index):
        if attachment_id(path) == wanted_id:
            return path
    raise _not_found()


def describe_attachment(index: VaultIndex, path: str) -> Record:
    """Return the API's record of the attachment at `path`, with the notes that link to it.

    Notes in closed folders (those that the server hides from callers) are left out, and a long list
    is cut short. Raise a 404 if there is no such attachment.
    """
    if (record := _record(index.vault, path)) is None:
        raise _not_found()
    notes = [*dict.fromkeys(note for note, _ in links_to(index, path))]
    refs = [f"note:{note}" for note in notes[:_MOST_LINKED]]
    return record | {"linked_note_refs": refs, "truncated": len(refs) < len(notes)}


def read_attachment(vault: Vault, path: str) -> bytes:
    """Return an attachment's bytes. Raise an error if it is missing or over the size limit."""
    try:
        data = vault.for_path(path).read_for_writing(path)[1]
    except TooLargeError:
        raise LimitError(TOO_LARGE) from None
    if data is None:
        raise _not_found()
    return data


def _not_found() -> ApiError:
    """Return the 404 error for a missing attachment."""
    return not_found("Attachment not found")


def _paths(index: VaultIndex) -> list[str]:
    """Return the sorted paths of the vault's attachments, after updating the index.

    Only the file types that the API serves are listed. Files in `config/`, in symlinked folders, or
    in folders that the server hides from callers are left out.
    """
    index.catch_up()
    rows = index.rows("SELECT path FROM files WHERE kind = 'other' ORDER BY path")
    return [path for (path,) in rows if suffix_of(path) in TYPES and not is_settings_path(path)]


def _class_of(path: str) -> str:
    """Return an attachment's `mime_class`: image, video, audio, document or unknown."""
    kind = TYPES[suffix := suffix_of(path)].partition("/")[0]
    if suffix == "zip":
        return "unknown"
    return "document" if kind == "application" else kind


def _record(vault: Vault, path: str) -> Record | None:
    """Return the API's record of the attachment at `path`, or None if the file is gone."""
    with suppress(OSError, InvalidPathError):
        status = vault.for_path(path).locate(path).stat()
        modified = iso(status.st_mtime_ns // 1_000_000)
        return {
            "schema": "knowtation.attachment/v0",
            "attachment_id": attachment_id(path),
            "path": path,
            "source": "vault_file",
            "storage_kind": "vault_blob",
            "mime_class": _class_of(path),
            "mime_type": TYPES[suffix_of(path)],
            "display_label": splitext(basename(path))[0],
            "byte_size": status.st_size,
            "created": modified,
            "updated": modified,
            "truncated": False,
        }
    return None


def links_to(index: VaultIndex, path: str) -> Iterator[tuple[str, str | None]]:
    """Yield each link in the vault that would resolve to `path` if a file were there.

    Each is a pair of the linking note's path and the file that the link resolves to now, or None.
    """
    near = Neighbourhood(index)
    names = near.keys(path, None).names
    files = near.named(names) | (linking := near.linking(names))
    now, then = (near.scanner.index(near.snapshot(files, more)) for more in ({}, {path: b""}))
    for note in sorted(linking):
        for link in (written for written in now.links(note) if link_key(written) in names):
            if then.files.resolve(link, note) == path:
                yield note, now.files.resolve(link, note)


def _linked_from(index: VaultIndex, note: str) -> Iterator[str]:
    """Yield the path of each file that `note` links to."""
    near = Neighbourhood(index)
    contents = {note: index.vault.read_note(note).encode()}
    links = near.scanner.index(
        near.snapshot(near.around(contents, has_backlinks=False).files, contents)
    )
    return (target.path for link in links.links(note) if (target := links.follow(link, note)))

"""`notetree mindmap`, which makes a mind map file from a note's headings or a JSON outline."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from notetree.errors import NotetreeError, UnknownFormatError, UsageError
from notetree.formats.mindmap_editing import given_outline, map_text, outline_of
from notetree.formats.registry import is_document_path, read_document
from notetree.markdown.parse import is_note_path
from notetree.records.json_text import load
from notetree.text.encoding import BOM, decode_note
from notetree_cli.output import print_bytes
from notetree_plugin.disk.files import read_named_note, write_atomically


def mindmap(
    note: Annotated[
        Path,
        typer.Argument(metavar="NOTE", help='A note, or a JSON outline of {"text", "children"}.'),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write the map here, not to stdout. "
            "Name it .smm for simple-mind-map, or .mindmap.json for MNote.",
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
) -> None:
    """Make a mind map of a note's headings."""
    text = decode_note(read_named_note(note, str(note)))
    if output and output.exists() and output.samefile(note):
        raise UsageError(f"{output} is the note itself; name another file")
    if output and output.is_file() and output.stat().st_size and not force:
        raise UsageError(f"{output} exists; give --force to replace it")
    try:
        data = map_text(_outline(text, note.name), output.name if output else "").encode()
    except NotetreeError as error:
        raise error.about(note) from None
    if output:
        write_atomically(output, data)
    else:
        print_bytes(data)


def _outline(text: str, name: str) -> object:
    """Return the outline, as nested `text` and `children`, of `text`, the content of file `name`.

    A note gives its headings, and a document such as a mind map gives its nodes. Any other JSON is
    taken to be an outline already, either bare or under the key `outline`.
    """
    if not is_document_path(name):
        name += ".json" if text.removeprefix(BOM).lstrip().startswith("{") else ".md"
    with suppress(UnknownFormatError):
        if text.strip() or is_note_path(name):
            return outline_of(read_document(text, name))
    if isinstance(given := load(text), dict) and "outline" in given:
        return given_outline(given["outline"], given.get("title"), given.get("sourceRefs"))
    return given

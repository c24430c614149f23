"""`notetree merge`, which does a three-way merge of three files."""

from pathlib import Path
from typing import Annotated

import typer

from notetree import Markers
from notetree.errors import UsageError
from notetree.formats.registry import (
    has_misleading_suffix,
    is_document_path,
    merge_bytes,
    side_left_out,
)
from notetree.merge.options import MergeOptions
from notetree.render.merge_summary import merge_report, summary
from notetree.threeway import Sides
from notetree_cli.output import print_bytes, print_json, print_stderr
from notetree_cli.usage import Both, Ours, Theirs, chosen_take
from notetree_plugin.disk.files import read_file, read_named_note, relative_path, write_atomically
from notetree_plugin.settings.local import vault_root
from notetree_plugin.settings.merging import load_merge_options


def merge(
    base: Annotated[
        Path, typer.Argument(metavar="BASE", help="The version that both sides started from.")
    ],
    ours: Annotated[
        Path, typer.Argument(metavar="OURS", help="Our version. Its insertions come first.")
    ],
    theirs: Annotated[Path, typer.Argument(metavar="THEIRS", help="Their version.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Write the result here, not to stdout."
        ),
    ] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print the merged text and a report, as JSON.")
    ] = False,
    labels: Annotated[
        list[str] | None,
        typer.Option(
            "--label",
            "-L",
            metavar="TEXT",
            help="A name for the conflict markers. Give up to three: ours, base, theirs.",
        ),
    ] = None,
    marker_size: Annotated[
        int, typer.Option(metavar="N", min=3, max=200, help="The length of conflict markers.")
    ] = 7,
    diff3: Annotated[bool, typer.Option("--diff3", help="Show the base in conflicts.")] = False,
    take_ours: Ours = False,
    take_theirs: Theirs = False,
    take_both: Both = False,
) -> None:
    """Merge two edited copies of a note, or of another file of a vault.

    It exits with 0 if the merge is clean, and with 1 if there is a conflict.
    """
    if len(labels or ()) > 3:
        raise UsageError("give at most three labels: ours, base, theirs")
    named = dict(zip(("ours", "base", "theirs"), labels or (), strict=False))
    root, paths = vault_root(Path.cwd()), Sides(base, ours, theirs)
    options = load_merge_options(root)._replace(
        markers=Markers(size=marker_size, diff3=diff3, **named),
        take=chosen_take(take_ours, take_theirs, take_both),
        # With an empty base, always join the two sides. The file names only give the format.
        always_joins=True,
    )
    name = _deciding_path(root, options, ours, theirs, base)
    if options.takes_one_side or options.ruled_side(name):
        files = Sides(*map(read_file, paths))
    else:
        files = Sides(*(read_named_note(path, str(path)) for path in paths))
    texts = (data.decode(errors="replace") for data in files)
    merged, result = merge_bytes(
        files, "" if has_misleading_suffix(name, *texts) else name, options
    )
    if output:
        write_atomically(output, merged)
    if as_json:
        print_json(merge_report(result))
    elif not output:
        print_bytes(merged)
    if not as_json and (
        result.conflicts or result.fallback or side_left_out(name, result, options)
    ):
        print_stderr(f"notetree: {summary(result)}")
    raise typer.Exit(0 if result.clean else 1)


def _deciding_path(root: Path, options: MergeOptions, *paths: Path) -> str:
    """Return the first of `paths` whose name decides how to merge, relative to `root`, or "".

    A name decides if it has a known format's extension or matches a merge rule in the settings.
    """
    names = (relative_path(path, root) for path in paths)
    return next((name for name in names if is_document_path(name) or options.rule_for(name)), "")

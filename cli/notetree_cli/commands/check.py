"""`notetree check`."""

import os
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text

from notetree import NotetreeError
from notetree.formats.format import Finding, Severity
from notetree.render.rows import counted
from notetree.text.lines import printable
from notetree.text.words import nfc
from notetree.tree.node import place
from notetree.wire import without_position
from notetree_cli.output import Colour, make_console, print_json, track, write_lines
from notetree_plugin.checking import open_checker
from notetree_plugin.muse.code_domain import CODE_DOMAIN, domain_warning
from notetree_plugin.settings import vault_root

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}


def check(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH...", help="Files or folders. Default: this folder."),
    ] = None,
    staged: Annotated[
        bool, typer.Option("--staged", help="Check what git's next commit would change.")
    ] = False,
    skip: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CODE", help="Leave out a rule, such as broken-link. Repeat it for several."
        ),
    ] = None,
    vocabulary: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For graphs. Default: config/umtri.yaml in the vault."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with no body text.")] = False,
    color: Annotated[Colour, typer.Option(help="When to use colour.")] = Colour.AUTO,
) -> None:
    """Find what is wrong in notes, canvases, bases, maps and graphs. Exit 1 on an error."""
    found: list[tuple[Path, str, Finding]] = []
    checked, skipped = 0, set(skip or ())
    for root, wanted in _by_vault(paths or [Path()], staged).items():
        with open_checker(root, vocabulary, staged) as checker:
            if unknown := sorted(skipped - checker.codes - {CODE_DOMAIN}):
                raise NotetreeError(f"--skip: there is no rule '{unknown[0]}'", "USAGE_ERROR")
            is_wanted = "." in wanted and not staged and CODE_DOMAIN not in skipped
            if is_wanted and (warning := domain_warning(root)):
                found.append((root, ".muse/repo.json", warning))
            for path in track(checker.documents(wanted), "Checking"):
                findings = checker.check(path)
                checked += findings is not None
                found += [(root, path, one) for one in findings or () if one.code not in skipped]
            found += [(root, *one) for one in checker.copies(wanted) if one[1].code not in skipped]
    counts = Counter(finding.severity for *_, finding in found)
    if as_json:
        print_json(
            {
                "schema": "notetree.check/v1",
                "checked": checked,
                "findings": [_wire(*one[1:]) for one in found],
            }
        )
    else:
        totals = [
            counted(counts[level], "hint" if level is Severity.INFO else level)
            for level in Severity
            if counts[level]
        ]
        summary = Text(
            f"{counted(checked, 'file')} checked: {', '.join(totals) or 'nothing is wrong'}", "dim"
        )
        write_lines(make_console(color), [*(_line(*one) for one in found), summary])
    raise typer.Exit(1 if counts[Severity.ERROR] else 0)


def _by_vault(paths: list[Path], staged: bool) -> dict[Path, set[str]]:
    """Links are resolved in the vault around a path. With no sign of one, a file's is here."""
    vaults: dict[Path, set[str]] = {}
    for given in paths:
        if not (given.exists() or (staged and given.parent.is_dir())):
            raise NotetreeError(f"no such file or folder: {given}", "NOT_FOUND")
        path = given.resolve()
        folder = path if path.is_dir() else path.parent
        is_here = folder.is_relative_to(Path.cwd()) and not given.is_dir()
        root = vault_root(folder, Path.cwd() if is_here else folder)
        vaults.setdefault(root, set()).add(nfc(path.relative_to(root).as_posix()))
    return vaults


def _wire(path: str, finding: Finding) -> dict[str, Any]:
    names = ("code", "severity", "message", "heading_path", "target")
    return {
        "path": path,
        **{name: value for name in names if (value := getattr(finding, name)) is not None},
        "message": without_position(finding.message),
    }


def _line(root: Path, path: str, finding: Finding) -> Text:
    where = os.path.relpath(root / path) + (f":{finding.line}" if finding.line else "")
    within = f"{place(finding.heading_path)}: " if finding.heading_path and not finding.line else ""
    target = f" ({finding.target})" if finding.target else ""
    return Text.assemble(
        (printable(where), "bold"),
        ": ",
        (finding.severity.value, _COLOURS[finding.severity]),
        printable(f": {within}{finding.message}{target} "),
        (printable(f"[{finding.code}]"), "dim"),
    )

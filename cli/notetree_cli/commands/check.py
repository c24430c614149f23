"""`notetree check`, which reports broken links and other faults, and can repair links."""

import os
import re
from collections import Counter
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import typer

from notetree.errors import NotFoundError, UsageError, without_position
from notetree.formats.format import Finding, Severity
from notetree.formats.registry import is_document_path
from notetree.text.lines import counted, printable
from notetree.text.words import nfc
from notetree.tree.node import place
from notetree.vault.findings import Located, tools_behind_hints
from notetree.vault.names import name_findings
from notetree_cli.output import Colour, is_coloured, print_json, print_stderr, track
from notetree_cli.usage import PlainCommand
from notetree_plugin.discovery import muse_root, open_vault
from notetree_plugin.disk.files import relative_path
from notetree_plugin.links.checking import CheckRules, VaultChecker, lies_within
from notetree_plugin.links.linked_vault import LinkedVault
from notetree_plugin.muse.store import Store
from notetree_plugin.muse.tracking import domain_warning, tracking_findings
from notetree_plugin.muse.versions import is_later_format
from notetree_plugin.settings.local import owner_scope, vault_root

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}
_WHY_HINTS = "An unresolved link is only a hint, as it may work by the rules of {}."


class Command(PlainCommand):
    """The argument parser of `notetree check`, which reads a name such as `-todo.md` as a path.

    A commit hook passes file names unchanged, and a leading dash would otherwise start an option.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        def is_dashed_file(name: str) -> bool:
            """Return whether `name` starts with a dash and names an existing note or document."""
            return name.startswith("-") and is_document_path(name) and os.path.lexists(name)

        return super().parse_args(ctx, [f"./{arg}" if is_dashed_file(arg) else arg for arg in args])


def check(
    context: typer.Context,
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH...", help="Files or folders. Default: this folder."),
    ] = None,
    staged: Annotated[
        bool, typer.Option("--staged", help="Check what git's next commit would change.")
    ] = False,
    tracked: Annotated[
        bool,
        typer.Option("--tracked", help="Count a link as broken if git does not track its target."),
    ] = False,
    since: Annotated[
        str | None,
        typer.Option(
            metavar="REV|TIME", help="Report only faults that are new since a commit or a time."
        ),
    ] = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Repair links whose target has moved, as history shows.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="With --fix, print the diff and write nothing.")
    ] = False,
    skip: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CODE", help="Leave out a rule, such as broken-link. Repeat it for several."
        ),
    ] = None,
    vocabulary: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="The types and rules that graphs must follow. "
            "Default: config/umtri.yaml in the vault.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with no body text.")] = False,
    github: Annotated[
        bool, typer.Option("--github", help="Print annotations for GitHub Actions.")
    ] = False,
    color: Annotated[Colour, typer.Option(help="When to use colour.")] = Colour.AUTO,
) -> None:
    """Find broken links and other faults in notes, canvases, bases, mind maps and graphs.

    It exits with 1 if it finds an error. Warnings and hints do not change the exit code.
    """
    for is_misused, problem in (
        (as_json and github, "give only one of --json and --github"),
        (fix and staged, "--fix changes the files on disk, so leave out --staged"),
        (dry_run and (as_json or not fix), "--dry-run goes with --fix, and not with --json"),
    ):
        if is_misused:
            raise UsageError(problem)
    # `sync` commits with `NOTETREE=0`, and git sets `GIT_INDEX_FILE` for a commit hook. Check
    # nothing then, as a fault in a note must not stop a sync.
    if os.environ.get("NOTETREE") == "0" and "GIT_INDEX_FILE" in os.environ:
        return
    found: list[tuple[Path, str, Finding]] = []
    checked, tools = 0, set[str]()
    for root, wanted in _by_vault(paths or [Path()], staged).items():
        rules = CheckRules(root, vocabulary, skip or ())
        if fix:
            _fix(context, root, wanted, dry_run, color)
        with open_vault(root, in_git=staged or tracked) as vault:
            if staged:
                checker = VaultChecker.staged(vault, rules)
            elif tracked:
                checker = VaultChecker.tracked(vault, rules, wanted)
            else:
                checker = VaultChecker.on_disk(vault, rules)
            in_vault = _findings(vault, rules, checker, wanted, staged, since)
        if not (staged or since):
            in_vault = _muse_findings(root, wanted) + in_vault
        in_vault = rules.applied(in_vault)
        found += [(root, *located) for located in in_vault]
        tools |= tools_behind_hints(in_vault, checker.index)
        checked += checker.checked
    counts = Counter(finding.severity for *_, finding in found)
    if as_json:
        # The JSON has no line numbers, so a link that occurs twice in a section is one finding.
        unique = {
            (root, path, finding._replace(line=None) if finding.written else finding): finding
            for root, path, finding in found
        }
        findings = [_as_json(path, finding) for (_, path, _), finding in unique.items()]
        print_json({"schema": "notetree.check/v1", "checked": checked, "findings": findings})
    else:
        totals = [
            counted(counts[level], "hint" if level is Severity.INFO else level)
            for level in Severity
            if counts[level]
        ]
        outcome = ", ".join(totals) or ("nothing new is wrong" if since else "nothing is wrong")
        summary = typer.style(f"{counted(checked, 'file')} checked: {outcome}", dim=True)
        lines = [_annotation(*located) if github else _line(*located) for located in found]
        if tools:
            lines.append(_WHY_HINTS.format(" and ".join(sorted(tools))))
        typer.echo("\n".join((*lines, summary)), color=is_coloured(color) and not github)
    raise typer.Exit(1 if counts[Severity.ERROR] else 0)


def _findings(
    vault: LinkedVault,
    rules: CheckRules,
    checker: VaultChecker,
    wanted: set[str],
    staged: bool,
    since: str | None,
) -> list[Located]:
    """Return the faults in the `wanted` files and folders of one vault, each with its file's path.

    With `since`, return only the faults that are new since that commit or time. With `staged` and
    no `since`, check only the files that differ from HEAD.
    """
    paths = checker.paths(wanted)
    if since is None and not staged:
        return [*checker.bad_names(paths), *checker.check(paths, track)]
    # Imported only now, as a plain check has no use for history.
    from notetree_plugin.history.revisions import resolve

    old = VaultChecker.at(
        vault, rules, resolve(vault.repository, "HEAD" if since is None else since)
    )
    if since is None:
        paths = [path for path in paths if checker.versions[path] != old.versions.get(path)]
        return [*checker.bad_names(paths), *checker.check(paths, track)]
    known = {*name_findings(old.files, old.versions)}
    names = [finding for finding in checker.bad_names(paths) if finding not in known]
    return names + checker.since(old, paths, track)


def _muse_findings(root: Path, wanted: set[str]) -> list[Located]:
    """Return (path, finding) for each fault in how Muse, a version control system, is set up.

    `root` is the vault. Most faults concern how Muse tracks the `wanted` paths. If the whole vault
    (".") is wanted, it is also a fault if Muse would merge notes as source code, which can lose
    edits.
    """
    found: list[Located] = []
    if "." in wanted and (warning := domain_warning(root)):
        found.append((".muse/repo.json", warning))
    top = muse_root(root)
    if top and not is_later_format(top):
        scope, is_wanted = owner_scope(root), lies_within(wanted)
        found += [
            (path, finding)
            for path, finding in tracking_findings(Store(top), root)
            if is_wanted(path) and not scope.ignores(path)
        ]
    return found


def _fix(
    context: typer.Context, root: Path, wanted: set[str], dry_run: bool, color: Colour
) -> None:
    """Repair the links in the `wanted` paths whose target has moved, and report each repair.

    With `dry_run`, print the diff and write nothing.
    """
    # Imported only now, as a plain check writes nothing.
    from notetree_cli.commands.mv import write_or_preview
    from notetree_cli.writing import writing
    from notetree_plugin.journal.entries import JournalEntry
    from notetree_plugin.links.repair import find_repairs, with_repairs

    # The writer stays open until the command ends, so the hint on how to undo is printed last.
    writer = None if dry_run else context.with_resource(writing(root))
    with open_vault(root) as vault:
        # Ignored folders are not checked, but as with `mv` their links are repaired.
        own_folder = vault.scanner.dialect.own_folder
        paths = (path for path in vault.disk.versions if not path.startswith(own_folder))
        repairs, left = find_repairs(vault, sorted(filter(lies_within(wanted), paths)))
        change = with_repairs(vault, repairs)
        write_or_preview(vault, JournalEntry(root, "check --fix", change), writer, color)
    for path, old, new in repairs:
        if writer and path in change.files:
            print_stderr(
                f"{_where(root, path, old.line)}: repaired: {old.destination} → {new.destination}"
            )
    # Only ignored files are listed here, as the check that follows reports the rest.
    is_ignored = owner_scope(root).ignores
    for path, link in left:
        if is_ignored(path):
            print_stderr(f"{_where(root, path, link.line)}: not repaired: {link.destination}")


def _by_vault(paths: list[Path], staged: bool) -> dict[Path, set[str]]:
    """Group `paths` by vault: map each vault's root to the paths in it, relative to that root.

    If no vault is found around a path, the root is the working directory for a file below it, and
    otherwise the path's own folder. A missing path raises `NotFoundError`, unless `staged` is set
    and its parent folder exists.
    """
    vaults: dict[Path, set[str]] = {}
    for given in paths:
        if not (given.exists() or (staged and given.parent.is_dir())):
            raise NotFoundError(f"no such file or folder: {given}")
        path = given.resolve()
        folder = path if path.is_dir() else path.parent
        is_here = folder.is_relative_to(Path.cwd()) and not given.is_dir()
        root = vault_root(folder, Path.cwd() if is_here else folder)
        vaults.setdefault(root, set()).add(nfc(path.relative_to(root).as_posix()))
    return vaults


def _as_json(path: str, finding: Finding) -> dict[str, Any]:
    """Return a finding as the dict that `check --json` prints, which has no line number."""
    names = ("code", "severity", "message", "heading_path", "target")
    return {
        "path": path,
        **{name: value for name in names if (value := getattr(finding, name)) is not None},
        "message": without_position(finding.message),
    }


def _line(root: Path, path: str, finding: Finding) -> str:
    """Return a finding as a coloured line: `path:line: severity: message [code]`."""
    where = typer.style(printable(_where(root, path, finding.line)), bold=True)
    severity = typer.style(finding.severity.value, _COLOURS[finding.severity])
    code = typer.style(printable(f"[{finding.code}]"), dim=True)
    return f"{where}: {severity}: {_message(finding)} {code}"


def _where(root: Path, path: str, line: int | None) -> str:
    """Return a file's path relative to the working directory, followed by `:line` if given."""
    return relative_path(root / path) + (f":{line}" if line else "")


def _message(finding: Finding) -> str:
    """Return a finding's message, followed by the link that it is about, if any.

    A finding with no line number is prefixed with its section.
    """
    within = f"{place(finding.heading_path)}: " if finding.heading_path and not finding.line else ""
    subject = finding.target or finding.written
    return printable(within + finding.message + (f" ({subject})" if subject else ""))


def _annotation(root: Path, path: str, finding: Finding) -> str:
    """Return a finding as a GitHub Actions annotation, such as `::error file=a.md,line=3::…`.

    The path is relative to the repository's root. The message repeats file and line, because GitHub
    shows only ten annotations a step, and its log has only the message of the others.
    """
    top = next(
        (folder for folder in (root, *root.parents) if (folder / ".git").exists()), Path.cwd()
    )
    file = relative_path(root / path, top)
    values = {"file": printable(file), "line": finding.line, "title": printable(finding.code)}
    named = (
        f"{key}={re.sub('[%:,]', lambda match: quote(match[0]), str(value))}"
        for key, value in values.items()
        if value
    )
    level = "notice" if finding.severity is Severity.INFO else finding.severity
    text = printable(file) + (f":{finding.line}" if finding.line else "") + f": {_message(finding)}"
    return f"::{level} {','.join(named)}::{text.replace('%', '%25')}"

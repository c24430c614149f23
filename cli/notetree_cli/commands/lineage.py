"""`notetree lineage`, which shows the state of ref lookups and can retry them.

A ref is the id of the commit that holds an approval. The server asks Muse or an adapter for it.
"""

import asyncio
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from notetree.errors import NotetreeError, SettingsError, UsageError
from notetree.text.lines import printable
from notetree_bridge.clock import iso
from notetree_bridge.lineage import LineageClient, LineageSettings, Lookup
from notetree_bridge.lineage.reasons import PROBE, UNDONE, probe_fault
from notetree_bridge.muse_setting import MuseSetting, has_commit_option
from notetree_cli.output import print_json, print_stderr
from notetree_cli.servers import Data, log_nothing, log_to_stderr, requiring_extra

if TYPE_CHECKING:
    from notetree_bridge.proposals.lookups import Retried
    from notetree_bridge.store.database import Database

Report = dict[str, object]
_TURN_ON = "serve with --commit, or set MUSE_URL, or muse.url in config/local.yaml"


def lineage(
    proposal_id: Annotated[
        str | None,
        typer.Argument(metavar="PROPOSAL_ID", help="Look up the ref of this approved proposal."),
    ] = None,
    vault_id: Annotated[str, typer.Option(metavar="ID", help="The proposal's vault.")] = "default",
    retry: Annotated[
        bool,
        typer.Option(
            "--retry",
            help="Look up again each ref that is pending or missing, or whose commit is gone.",
        ),
    ] = False,
    data: Data = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Check that approvals are linked to their commits.

    After an approval, the server asks Muse or notetree's adapter for its ref: the id of the commit
    that holds the approval. This command shows whom the server asks, whether they answer, and how
    many refs are pending.

    With PROPOSAL_ID or --retry, it exits with 1 if an approval is left without a valid ref.
    """
    if retry and (proposal_id or vault_id != "default"):
        raise UsageError("--retry is for all approvals of all vaults, and takes no id")
    log_to_stderr()
    with ExitStack() as stack:
        database = _open_database(stack, data, will_write=retry)
        adapter = _own_adapter(stack, database) if database else None
        settings = adapter or _settings(database)
        if not proposal_id:
            # The report already has everything that would be logged.
            stack.enter_context(log_nothing())
        if database and retry:
            raise typer.Exit(asyncio.run(_retry(database, settings, as_json)))
        shown: Report = (
            {"enabled": True, "source": "commit"} if adapter else _settings_report(settings)
        )
        if proposal_id:
            shown |= _lookup_report(asyncio.run(_look_up(settings, proposal_id, vault_id)))
        else:
            if settings:
                shown |= _probe_report(asyncio.run(_look_up(settings, PROBE, vault_id)))
            if database:
                shown |= _backlog(database)
    if as_json:
        print_json(shown)
    else:
        _print(shown)
        if not settings:
            typer.echo(f"To turn it on, {_TURN_ON}.")
    raise typer.Exit(1 if proposal_id and not shown["external_ref"] else 0)


def _open_database(stack: ExitStack, data: Path | None, will_write: bool) -> "Database | None":
    """Open the server's database until `stack` closes. On a failure, warn and return None.

    The failure is raised instead if the data folder `data` was given or the command `will_write`.
    The database is migrated only for a write, as an older server may be running on it.
    """
    try:
        with requiring_extra("server"):
            from notetree_bridge.settings import ServerSettings
            from notetree_bridge.store.database import Database
        database = Database(ServerSettings.load(data), must_exist=True, may_migrate=will_write)
        return stack.enter_context(closing(database))
    except NotetreeError as error:
        if will_write or data:
            raise
        print_stderr(f"notetree: the store was not read: {error}")
        return None


def _own_adapter(stack: ExitStack, database: "Database") -> LineageSettings | None:
    """Start the service that commits approved proposals, if the server last ran with `--commit`.

    The service runs in this process until `stack` closes, and answers requests for an approval's
    commit id. Return the settings by which to call it, or None if it was not started.
    """
    from notetree_bridge.store.proposals import ProposalStore
    from notetree_bridge.store.saved_settings import SavedSettings

    if not has_commit_option(SavedSettings(database)):
        return None
    from notetree_bridge.http.adapter import own_adapter

    # The store also knows the vaults that are no longer served.
    roots = {name: root for name, root in ProposalStore(database).roots().items() if root.is_dir()}
    return stack.enter_context(own_adapter(roots))


def _settings(database: "Database | None") -> LineageSettings | None:
    """Return the server's settings for looking up approvals' commits, or None if no URL is set.

    They include any that are saved in its `database`, if one is given.
    """
    if database is None:
        return MuseSetting(None).lineage
    from notetree_bridge.store.saved_settings import SavedSettings

    return MuseSetting(SavedSettings(database)).lineage


def _settings_report(settings: LineageSettings | None) -> Report:
    """Return a dict that describes how the server asks for approved proposals' commit ids.

    It has the URL and limits, but never the API key. `settings` is None if the feature is off.
    """
    if settings is None:
        return {"enabled": False}
    return {
        "enabled": True,
        "url": settings.base_url,
        "source": "env" if LineageSettings.from_env() else "yaml",
        "api_key_set": bool(settings.api_key),
        "timeout_ms": settings.timeout_ms,
        "proxy_max_bytes": settings.proxy_max_bytes,
        "proxy_path_prefixes": list(settings.prefixes),
    }


async def _look_up(settings: LineageSettings | None, proposal_id: str, vault_id: str) -> Lookup:
    """Ask the server in `settings`, once, for the id of an approved proposal's commit."""
    async with LineageClient(settings) as client:
        return await client.lookup(proposal_id, vault_id)


def _lookup_report(found: Lookup) -> Report:
    """Return a dict that describes one attempt to find the commit id of an approved proposal.

    It has the outcome, the id (as `external_ref`), and the reason and error code of a failure.
    """
    return {
        "outcome": found.outcome,
        "external_ref": found.ref or None,
        "reason": found.reason or None,
        "error": found.code or None,
    }


def _probe_report(found: Lookup) -> Report:
    """Return `{reachable, probe}` for `found`, the result of a test lookup of a commit id.

    `reachable` is whether the server that was asked gave any HTTP answer. `probe` is what was
    wrong, or "ok".
    """
    return {"reachable": found.status is not None, "probe": probe_fault(found.code) or "ok"}


def _backlog(database: "Database") -> Report:
    """Return a dict that says how much follow-up work on approved proposals is still queued.

    It has the number of pending requests for their commit ids, the time of the oldest, their
    errors, and how many notes that record an approval are still to be written.
    """
    from notetree_bridge.store.outbox import Outbox

    backlog = Outbox(database).backlog()
    return {
        "pending": backlog.pending,
        "oldest_pending_at": backlog.oldest_ms and iso(backlog.oldest_ms),
        "pending_errors": backlog.errors,
        "unwritten_logs": backlog.unwritten_logs,
    }


async def _retry(database: "Database", settings: LineageSettings | None, as_json: bool) -> int:
    """Look up again which commit holds each approved proposal, and print the results.

    This is `lineage --retry`. It covers each proposal whose commit id is pending or missing, or
    names a commit that is gone. Return the exit code: 1 if any still needs attention, and else 0.
    Raise if `settings` is None, which means that lookups are turned off.
    """
    from notetree_bridge.proposals.lookups import retry
    from notetree_bridge.store.proposals import ProposalStore

    if settings is None:
        raise SettingsError(f"the bridge is off; {_TURN_ON}")
    rows: list[Report] = []
    async for retried in retry(ProposalStore(database), settings):
        rows.append(row := _row(retried))
        if not as_json:
            detail = row["error"] or row["external_ref"] or ""
            typer.echo(printable(f"{row['proposal_id']}  {row['result']:<9}  {detail}").rstrip())
    counts = Counter(row["result"] for row in rows)
    if as_json:
        print_json({"asked": rows})
    elif rows:
        typer.echo(", ".join(f"{count:,} {result}" for result, count in counts.items()) + ".")
    else:
        typer.echo("No ref is pending, missing or dangling.")
    return 0 if all(map(_needs_no_action, rows)) else 1


def _needs_no_action(row: Report) -> bool:
    """Return whether a repeated search for an approved proposal's commit left nothing to fix.

    `row` is the search's result. It is fine if it has a valid commit id. It is also fine if the
    server has stopped looking for one, because a person undid the change before it was committed.
    """
    is_given_up = row["result"] == "none" and row["error"] in UNDONE
    return is_given_up or row["result"] in ("resolved", "replaced", "unchanged")


def _row(retried: "Retried") -> Report:
    """Return a report's row for one approved proposal whose commit id was looked up again.

    It has the proposal's and vault's ids, the old and new commit id, any error, and a result such
    as `resolved`.
    """
    old, after = retried.before.external_ref, retried.after
    # A ref that the proposer supplied, and no lookup found, counts as no ref here.
    had_ref = retried.before.lineage == "resolved"
    if after.lineage != "resolved":
        result = "withdrawn" if had_ref else after.lineage
    elif after.external_ref != old or not had_ref:
        result = "replaced" if had_ref else "resolved"
    else:
        result = "unchecked" if after.lookup_error or after.lookup_due_ms else "unchanged"
    return {
        "proposal_id": after.id,
        "vault_id": after.vault_id,
        "result": result,
        "previous_ref": old,
        "external_ref": after.external_ref,
        "error": after.lookup_error,
    }


def _print(shown: Report) -> None:
    """Print a report as aligned `name: value` lines, leaving out values that are None."""
    for name, value in shown.items():
        if isinstance(value, dict):
            value = ", ".join(f"{count:,} {code}" for code, count in value.items()) or None
        elif isinstance(value, list):
            value = ", ".join(value)
        if value is not None:
            typer.echo(printable(f"{name + ':':<21}{value}"))

"""The commands that manage a server's data: `notetree token`, `revoke`, `purge` and `backup`."""

import getpass
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from notetree.errors import InputError, NotetreeError, UsageError
from notetree.paths import vault_path
from notetree.text.lines import counted, printable
from notetree.text.words import nfc
from notetree_bridge.auth.rights import Role, Scope
from notetree_bridge.clock import now_ms
from notetree_bridge.errors import ApiError
from notetree_bridge.lineage.settings import URL_RULE, valid_url
from notetree_cli.output import print_stderr
from notetree_cli.servers import Data, log_to_stderr, requiring_extra
from notetree_cli.usage import seconds_in
from notetree_plugin.journal.entries import Journal
from notetree_plugin.settings.local import load_settings, vault_root

if TYPE_CHECKING:
    from notetree_bridge.settings import ServerSettings
    from notetree_bridge.store.database import Database

_SERVER = "http://127.0.0.1:3333"


def _default_to_login(context: typer.Context, link: bool) -> bool:
    """Make `--sub` default to the user's login name if `--link` is given, and return `link`.

    This is the callback of `--link`. If the system knows no login name, `--sub` stays required.
    """
    with suppress(KeyError, OSError):
        context.default_map = {"sub": getpass.getuser()} if link else None
    return link


def _is_given(context: typer.Context, option: str) -> bool:
    """Return whether the user typed `option` on the command line."""
    source = context.get_parameter_source(option)
    return source is not None and source.name == "COMMANDLINE"


def token(
    context: typer.Context,
    sub: Annotated[
        str, typer.Option(metavar="ID", help="The account that it is for, such as agent:gardener.")
    ],
    role: Annotated[
        Role,
        typer.Option(help="What it may do. If the data folder has hub_roles.json, that decides."),
    ] = Role.VIEWER,
    scope: Annotated[
        list[Scope] | None,
        typer.Option(
            metavar="NAME",
            help="Narrow the role to notes:read, attachments:read, proposals:write or "
            "metrics:read. Repeatable.",
        ),
    ] = None,
    expires: Annotated[
        str, typer.Option(metavar="DURATION", help="How long it lasts, such as 12h or 90d.")
    ] = "30d",
    data: Data = None,
    link: Annotated[
        bool,
        typer.Option(
            "--link",
            is_eager=True,
            callback=_default_to_login,
            help="Print a link that signs a browser in, once. "
            "With this, --sub may be left out, to sign in yourself as an admin.",
        ),
    ] = False,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help=f"The server, for --link. Default: {_SERVER}."),
    ] = None,
) -> None:
    """Make an access token for the server, or a sign-in link to its review page."""
    with requiring_extra("server"):
        from notetree_bridge.auth.directory import ROLES_FILE
        from notetree_bridge.auth.tokens import LINK_MINUTES, is_account, mint, mint_link
        from notetree_bridge.settings import SECRET_FILE

    if url is not None and not link:
        raise UsageError("--url goes with --link")
    if not (server := valid_url(url or _SERVER)):
        raise UsageError(f"--url is invalid: {URL_RULE}")
    scopes = set(scope or ())
    is_scraper = scopes == {Scope.METRICS_READ}
    if not _is_given(context, "role") and (is_scraper or not _is_given(context, "sub")):
        role = Role.ADMIN
    if Scope.METRICS_READ in scopes and role is not Role.ADMIN:
        raise UsageError("only an admin reads /metrics, so --scope metrics:read needs --role admin")
    if is_scraper and link:
        raise UsageError("--scope metrics:read opens no page; leave out --link")
    if not is_account(sub):
        raise UsageError("--sub must be 1 to 512 printable characters")
    settings = _settings(data)
    if not settings.hub_jwt_secret.get_secret_value():
        folder = settings.data_folder(filter(None, [load_settings().vault_path]))
        if not (folder / SECRET_FILE).exists():
            print_stderr(f"notetree: making a new secret in {folder}; serve with that data folder")
        if settings.gateway_secret():
            print_stderr(
                "notetree: a gateway takes this only if HUB_JWT_SECRET is its SESSION_SECRET"
            )
    claims = (sub, role, scope or (), seconds_in(expires))
    if link:
        typer.echo(f"{server}/review/link?code={mint_link(settings.secret(), *claims)}")
        print_stderr(f"notetree: it signs in {sub} ({role}), once, within {LINK_MINUTES} minutes")
    else:
        typer.echo(mint(settings.secret(), *claims))
    if (settings.notetree_data_dir / ROLES_FILE).exists():
        print_stderr(
            f"notetree: {ROLES_FILE} decides the role; an unlisted account is at most an editor"
        )
        if Scope.METRICS_READ in scopes:
            print_stderr(f"notetree: to read /metrics, {sub} must be an admin there")


def revoke(
    token: Annotated[
        str | None, typer.Argument(metavar="TOKEN", help="One token, or - to read it from stdin.")
    ] = None,
    sub: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Revoke every token made so far for this account."),
    ] = None,
    data: Data = None,
) -> None:
    """Make access tokens invalid. A running server refuses them at once."""
    with requiring_extra("server"):
        from notetree_bridge.auth.tokens import is_account, verify
        from notetree_bridge.store.revocations import Revocations

    if bool(token) == bool(sub) or (sub and not is_account(sub)):
        raise UsageError("give either a token or --sub with an account")
    log_to_stderr()
    with closing(_database(settings := _settings(data))) as database:
        if sub:
            Revocations(database).revoke_account(sub)
            typer.echo(f"Revoked every token of {sub} until now.")
            return
        try:
            claims = verify(
                settings.keys(), (sys.stdin.read() if token == "-" else str(token)).strip()
            )
        except ApiError as error:
            raise InputError(f"{error}, so nothing was revoked; check --data") from None
        Revocations(database).revoke_token(claims)
        typer.echo(f"Revoked one token of {claims.sub}.")


def purge(
    path: Annotated[
        str | None, typer.Option(metavar="NOTE", help="Only for this note, or this folder.")
    ] = None,
    older_than: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="Only changes decided or made at least this long ago, such as 30d.",
        ),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="For every note, of any age.")] = False,
    data: Data = None,
) -> None:
    """Erase for good the text that notetree keeps of old changes.

    That is the text of approved and discarded proposals, and the entries of each served vault's
    journal, which undo reads. With no server, it erases the journal of the vault that you are in.
    Notes and commits are not touched.
    """
    if everything == bool(path or older_than):
        raise UsageError("give --path, --older-than or both; or --all")
    path = path and nfc(vault_path(path))
    before = now_ms() - 1000 * seconds_in(older_than) if older_than else None

    here = Journal(vault_root(Path.cwd()))
    try:
        journals = _purge_proposals(path, before, data)
    except NotetreeError as error:
        has_no_server = error.code in ("NOT_FOUND", "MISSING_DEPENDENCY")
        if data or not (has_no_server and here.folder.is_dir()):
            raise
        print_stderr(f"notetree: no proposals are purged, as {error}")
        journals = [here]
    for journal in journals:
        count = journal.purge(path, None if before is None else before / 1000)
        entries = f"{count:,} {'entry' if count == 1 else 'entries'}"
        typer.echo(printable(f"Erased {entries} of the journal of {journal.root}."))
        if journal.unfinished():
            print_stderr(
                "notetree: an unfinished change stays in it; purge again once that is finished"
            )
    if all(here.top != journal.top for journal in journals) and next(here.entries(), None):
        print_stderr(
            f"notetree: this vault is not served, so its journal stays; it is in {here.folder}"
        )


def _purge_proposals(path: str | None, before_ms: int | None, data: Path | None) -> list[Journal]:
    """Erase the text of approved and discarded proposals, and print how many there were.

    Return the undo journal of each served vault. `path` limits the purge to a note or folder, and
    `before_ms` to proposals decided by that time. `data` is the server's data folder.
    """
    with requiring_extra("server"):
        from notetree_bridge.store.proposals import ProposalStore

    with closing(_database(settings := _settings(data))) as database:
        store = ProposalStore(database)
        count, roots = store.purge(path, before_ms), store.roots().values()
    typer.echo(f"Erased the text of {counted(count, 'closed proposal')}.")
    return [Journal(root, settings.notetree_data_dir) for root in roots]


def backup(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A new file, outside every vault.")],
    data: Data = None,
) -> None:
    """Copy the server's database to FILE. This is safe while the server runs."""
    with requiring_extra("server"):
        from notetree_bridge.store.backup import back_up

    back_up(_settings(data), file.expanduser())
    typer.echo(printable(f"Wrote {file}. The signing key and the roles files are not in it."))


def _settings(data: Path | None) -> "ServerSettings":
    """Load the server's settings from the environment, with `data` as the data folder if given."""
    from notetree_bridge.settings import ServerSettings

    return ServerSettings.load(data)


def _database(settings: "ServerSettings") -> "Database":
    """Open the server's existing database, or raise an error if there is none.

    Creating a database here would only hide a wrong `--data`.
    """
    from notetree_bridge.store.database import Database

    return Database(settings, must_exist=True)

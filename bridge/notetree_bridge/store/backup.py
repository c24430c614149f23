"""Make a consistent copy of the database while servers go on using it.

The database is not migrated first, so this can be the step before an upgrade.
"""

import os
import sqlite3
import subprocess
import tempfile
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from notetree.errors import ConflictError, InvalidPathError, NotetreeError
from notetree_bridge.settings import ServerSettings
from notetree_bridge.store.database import cannot_open, database_url, engine_for_backup
from notetree_bridge.store.schema import vaults
from notetree_plugin.disk.files import write_error
from notetree_plugin.settings.local import VAULT_SIGNS
from notetree_plugin.settings.programs import find_program, program_environment


def back_up(settings: ServerSettings, file: Path) -> None:
    """Copy the server's database to the new `file`, atomically and readable only by its owner.

    Raise if `file` exists or is inside a vault.
    """
    url = database_url(settings, must_exist=True)
    if os.path.lexists(file):
        raise ConflictError(f"{file} exists already; name a new file")
    if _is_in_vault(file.resolve(), _roots(url)):
        raise InvalidPathError(
            f"{file} is inside a vault, where version control would publish every proposal"
        )
    try:
        with tempfile.TemporaryDirectory(prefix=".notetree-", dir=file.parent) as folder:
            (scratch := Path(folder, "copy")).touch(mode=0o600)
            (_copy_sqlite if url.get_backend_name() == "sqlite" else _dump_postgresql)(url, scratch)
            with scratch.open("r+b") as written:
                os.fsync(written.fileno())
            scratch.rename(file)
    except OSError as error:
        raise write_error(file, error) from None


def _roots(url: sa.URL) -> list[str]:
    """Return the folder of each vault that is registered in the database at `url`."""
    engine = engine_for_backup(url)
    try:
        with engine.connect() as connection:
            return [*connection.execute(sa.select(vaults.c.root)).scalars()]
    except sa.exc.DBAPIError as error:
        raise cannot_open(error) from None
    finally:
        engine.dispose()


def _is_in_vault(file: Path, roots: Iterable[str]) -> bool:
    """Return whether `file` is below one of `roots`, or below a folder that looks like a vault."""
    signs = (above / sign for above in file.parents for sign in VAULT_SIGNS)
    return any(map(file.is_relative_to, roots)) or any(map(os.path.exists, signs))


def _copy_sqlite(url: sa.URL, file: Path) -> None:
    """Copy an SQLite database to `file`, including recent writes that a plain copy would miss."""
    try:
        with closing(sqlite3.connect(str(url.database), timeout=60)) as source:
            source.execute("VACUUM INTO ?", [str(file.absolute())])
    except sqlite3.Error as error:
        raise NotetreeError(f"the copy failed: {error}", "IO_ERROR") from None


def _dump_postgresql(url: sa.URL, file: Path) -> None:
    """Dump a PostgreSQL database to `file` by running `pg_dump`."""
    # Other users can see a command's arguments, and cannot see its environment.
    password = url.password or url.query.get("password")
    bare = url._replace(drivername="postgresql", password=None).difference_update_query(
        ["password"]
    )
    options = ["--format=custom", "--no-password", f"--file={file}", f"--dbname={bare}"]
    env = program_environment() | ({"PGPASSWORD": str(password)} if password else {})
    try:
        command = [find_program("pg_dump"), *options]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise NotetreeError(
            "a backup of PostgreSQL needs its pg_dump on the PATH", "MISSING_DEPENDENCY"
        ) from None
    if done.returncode:
        raise NotetreeError(" ".join(done.stderr.split()), "IO_ERROR")

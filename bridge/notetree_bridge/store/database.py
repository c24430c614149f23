"""Open the database, migrate its tables, and lock a vault across threads and replicas."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from filelock import FileLock

from notetree.errors import ConflictError, NotetreeError, NotFoundError, SettingsError
from notetree_bridge.settings import ServerSettings
from notetree_bridge.store.schema import vaults

_FILE = "notetree.sqlite3"
_LOCK_POLL_SECONDS = 0.02
# How long a server that starts waits for a pooler to lend it a second connection.
_POOL_WAIT_MS = 10_000


class Database:
    """The server's SQLite or PostgreSQL database, with transactions and a lock for each vault.

    Opening it migrates its tables, or without `may_migrate` raises if they are out of date. With
    `must_exist`, the SQLite file in the data folder is not created.
    """

    def __init__(
        self, settings: ServerSettings, *, must_exist: bool = False, may_migrate: bool = True
    ) -> None:
        url = database_url(settings, must_exist)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._thread_locks: dict[str, threading.Lock] = {}
        try:
            self._engine = _engine(url)
            self._is_pooled = _is_transaction_pooled(self._engine)
            if self._is_pooled and not must_exist:
                self._require_two_connections()
            if may_migrate:
                self._migrate()
            else:
                self._require_current()
        except sa.exc.DBAPIError as error:
            self.close()
            raise cannot_open(error) from None

    def close(self) -> None:
        self._engine.dispose()

    def is_present(self) -> bool:
        """Return whether the database answers a query and, for SQLite, its file still exists.

        An open SQLite file still answers after it was deleted, or its volume detached.
        """
        with suppress(sa.exc.DBAPIError, OSError):
            if self.is_sqlite:
                Path(str(self._engine.url.database)).stat()
            with self.reading() as connection:
                connection.execute(vaults.select().limit(1))
            return True
        return False

    def reading(self) -> AbstractContextManager[sa.Connection]:
        """Return a connection for queries, to be used in a `with` block."""
        return self._engine.connect()

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Yield a connection in a write transaction, which is committed when the block ends."""
        if not self.is_sqlite:
            with self._engine.begin() as connection:
                yield connection
            return
        # SQLite makes a second writer sleep and poll, so ours queue here instead.
        with self._thread_lock(""), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def vault_lock(self, vault_id: str) -> Iterator[None]:
        """Hold an exclusive lock for one vault, across all threads, processes and replicas.

        The operating system or the database releases the lock if its holder dies.
        """
        key = _lock_key(f"vault {vault_id}")
        # Threads wait here first, so that they do not hold every connection while they wait.
        with self._thread_lock(f"vault {vault_id}"):
            if self.is_sqlite:
                with FileLock(f"{self._engine.url.database}.{key:x}.lock"):
                    yield
            else:
                with self._pool_lock() if self._is_pooled else self._engine.begin() as connection:
                    connection.execute(sa.select(sa.func.pg_advisory_xact_lock(key)))
                    yield

    def scrub(self) -> None:
        """Erase deleted rows from the database's files too, so that purged text is really gone.

        Raise `ConflictError` if SQLite is too busy for that.
        """
        with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            if not self.is_sqlite:
                connection.exec_driver_sql("VACUUM FULL texts, edits, decisions, writes, batches")
            elif connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                raise ConflictError(
                    "the database is busy, so its journal may still hold the text; purge again"
                )

    def _thread_lock(self, name: str) -> threading.Lock:
        """Return this process's lock called `name`, creating it on first use."""
        return self._thread_locks.setdefault(name, threading.Lock())

    @contextmanager
    def _pool_lock(self) -> Iterator[sa.Connection]:
        """Yield a transaction that holds one global lock, to be taken before any vault's lock.

        It prevents a deadlock behind a pooler such as PgBouncer. The holder of a vault's lock needs
        two pooled connections, one for the lock and one for its work, and other holders could use
        them all up. A process that waits for the global lock gives its connection back between
        tries.
        """
        take_turn = sa.select(sa.func.pg_try_advisory_xact_lock(_lock_key("pool")))
        with self._thread_lock("pool"):
            while True:
                with self._engine.begin() as connection:
                    if connection.scalar(take_turn):
                        yield connection
                        return
                time.sleep(_LOCK_POLL_SECONDS)

    def _require_two_connections(self) -> None:
        """Raise if the connection pooler cannot lend two connections at once, as approvals need."""
        with self._pool_lock() as first:
            # With a pool of one, the second query waits until PostgreSQL ends the first session.
            first.exec_driver_sql(
                f"SET LOCAL idle_in_transaction_session_timeout = {_POOL_WAIT_MS}"
            )
            with suppress(sa.exc.DBAPIError), self.reading() as second:
                for connection in (second, first):
                    connection.execute(sa.select(1))
                return
            self.close()
            raise SettingsError(
                "the connection pooler did not lend two connections at once, which an approval "
                "needs; set its pool size to 2 or more"
            )

    def _require_current(self) -> None:
        """Raise if the database's tables are from another release than this one."""
        with self.reading() as connection:
            revision = MigrationContext.configure(connection).get_current_revision()
        if revision != ScriptDirectory.from_config(_alembic_config()).get_current_head():
            self.close()
            raise SettingsError(
                "the database is from another release; start this one's server to upgrade it"
            )

    def _migrate(self) -> None:
        """Upgrade the tables to this release's schema. Raise if they are from a later release."""
        config = _alembic_config()
        with self.writing() as connection:
            if not self.is_sqlite:
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(_lock_key("schema"))))
            config.attributes["connection"] = connection
            try:
                command.upgrade(config, "head")
            except CommandError:
                raise SettingsError(
                    "the database is from a later notetree; upgrade this one"
                ) from None


def database_url(settings: ServerSettings, must_exist: bool) -> sa.URL:
    """Return the URL from NOTETREE_DATABASE_URL, or else of the SQLite file in the data folder.

    That file is created if it is missing, unless `must_exist`, which raises instead. Raise too if
    the given URL names neither PostgreSQL nor an SQLite file.
    """
    if not (given := settings.notetree_database_url.get_secret_value()):
        if (
            must_exist
            and not ((folder := settings.notetree_data_dir.expanduser()) / _FILE).exists()
        ):
            raise NotFoundError(f"no server has kept its data in {folder}; check --data")
        file = settings.data_folder() / _FILE
        # Closing a file that SQLite has open would drop its locks, so only a new one is touched.
        if not file.exists():
            file.touch(mode=0o600)
        return sa.URL.create("sqlite", database=str(file))
    try:
        if (url := sa.make_url(given)).drivername.partition("+")[0] in ("postgres", "postgresql"):
            return url.set(drivername="postgresql+psycopg")
        if url.drivername == "sqlite" and url.database not in (None, "", ":memory:"):
            return url
    except (sa.exc.ArgumentError, ValueError):
        pass
    raise SettingsError(
        "NOTETREE_DATABASE_URL must be like postgresql://user:password@host/database"
    )


def engine_for_backup(url: sa.URL) -> sa.Engine:
    """Return an engine for a backup. Raise if `url` leads to a pooler in transaction mode.

    `pg_dump` empties its session's `search_path`. Such a pooler would lend that session to the
    servers, which then find no table. It may also switch sessions during the dump, which spoils it.
    """
    engine = _engine(url)
    try:
        is_pooled = _is_transaction_pooled(engine)
    except sa.exc.DBAPIError as error:
        raise cannot_open(error) from None
    finally:
        engine.dispose()
    if is_pooled:
        raise SettingsError(
            "a backup cannot go through a connection pooler in transaction mode; "
            "for this command, set NOTETREE_DATABASE_URL to PostgreSQL itself"
        )
    return engine


def cannot_open(error: sa.exc.DBAPIError) -> NotetreeError:
    """Convert a driver's `error` to a one-line "cannot open the database" error for the user."""
    reason = str(error.orig).strip().partition("\n")[0]
    return SettingsError(f"cannot open the database: {reason}")


def is_disk_full(error: sa.exc.DBAPIError) -> bool:
    """Return whether `error`, from SQLite or PostgreSQL, says that the disk is full."""
    codes = (getattr(error.orig, name, None) for name in ("sqlite_errorname", "sqlstate"))
    return not {"SQLITE_FULL", "53100"}.isdisjoint(codes)


def _alembic_config() -> Config:
    """Return an Alembic configuration that points to this package's migrations."""
    config = Config()
    folder = str(Path(__file__).with_name("migrations"))
    config.set_main_option("script_location", folder.replace("%", "%%"))
    return config


def _engine(url: sa.URL) -> sa.Engine:
    """Create the SQLAlchemy engine for an SQLite or PostgreSQL `url`."""
    return _sqlite(url) if url.get_backend_name() == "sqlite" else _postgresql(url)


def _is_transaction_pooled(engine: sa.Engine) -> bool:
    """Return whether a pooler, such as PgBouncer, lends sessions for one transaction at a time.

    Without a pooler, each of two connections always reaches its own server process.
    """
    if engine.name == "sqlite":
        return False

    def process_of(connection: sa.Connection) -> object:
        """Return the id of the PostgreSQL process that runs a new transaction on `connection`."""
        with connection.begin():
            return connection.scalar(sa.select(sa.func.pg_backend_pid()))

    with engine.connect() as first, engine.connect() as second:
        # Asking twice in a row detects a pooler that alternates between two sessions.
        seen = {(connection, process_of(connection)) for connection in (first, first, second) * 5}
    return len(seen) != 2 or len({process for _, process in seen}) != 2


def _sqlite(url: sa.URL) -> sa.Engine:
    """Create an SQLite engine with durable writes, secure deletion and a Unicode `lower()`."""
    # Parameters are note text, and must not reach an error message.
    engine = sa.create_engine(
        url, hide_parameters=True, max_overflow=-1, connect_args={"timeout": 60}
    )

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        """Set the pragmas of a new SQLite connection, and give it a Unicode `lower()`."""
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")
        # SQLite's built-in `lower` handles only ASCII.
        connection.create_function("lower", 1, lambda text: text and text.lower())

    return engine


def _postgresql(url: sa.URL) -> sa.Engine:
    """Create a PostgreSQL engine that works through a pooler. Raise if the driver is missing."""
    try:
        return sa.create_engine(
            url,
            hide_parameters=True,
            pool_pre_ping=True,
            max_overflow=25,
            # A prepared statement stays in one session, and a pooler may pick another next time.
            connect_args={"prepare_threshold": None},
        )
    except ImportError:
        raise NotetreeError(
            "PostgreSQL needs the postgres extra: pip install '.[postgres]' in notetree's folder",
            "MISSING_DEPENDENCY",
        ) from None


def _lock_key(name: str) -> int:
    """Return the integer for the lock `name`, as used in an advisory lock or a lock file's name."""
    return int.from_bytes(hashlib.sha256(f"notetree {name}".encode()).digest()[:7])

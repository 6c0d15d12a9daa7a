"""The store as one SQLite file, which only its owner can read."""

import os
import sqlite3
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import sqlalchemy as sa

from queuewatch.errors import StoreError
from queuewatch.store import schema

BUSY_S = 30
_PRAGMAS = (
    "synchronous = FULL",  # a letter is taken off the broker as soon as its commit returns
    "secure_delete = ON",  # an erased or expired body must not linger in a free page
    "cache_size = -16000",
    "wal_autocheckpoint = 8000",  # pages; a batch rewrites the same index pages as the one before
    "journal_size_limit = 67108864",
)
# They change no value. Without an adapter, the driver searches for one each time that it is given these types.
sqlite3.register_adapter(bytes, bytes)
sqlite3.register_adapter(bool, int)


class Sqlite:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._writing = threading.Lock()  # SQLite's own wait polls, and so starves a thread behind a busy job
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": BUSY_S, "isolation_level": None},
            max_overflow=-1,
            pool_use_lifo=True,  # a connection loses its cache whenever another one writes
            hide_parameters=True,  # they are letters' bodies
        )
        sa.event.listen(self._engine, "connect", _configure)
        self._restrict_to_owner()

    def read(self) -> AbstractContextManager[sa.Connection]:
        return self._transaction("BEGIN")

    @contextmanager
    def write(self, *, patient: bool = False) -> Iterator[sa.Connection]:
        with self._writing, self._transaction("BEGIN IMMEDIATE") as db:
            yield db

    def write_aside(self) -> AbstractContextManager[sa.Connection]:
        return self.write()

    def empty_the_log(self) -> bool:
        with self._writing, self._engine.connect() as db:
            return not db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as db:
                db.exec_driver_sql(begin)
                yield db
        except sa.exc.DatabaseError as error:
            raise StoreError(f"cannot use the store {self._path}: {error.orig}") from error

    def _restrict_to_owner(self) -> None:
        try:
            # Closing any descriptor of a database drops this process's locks on it, so never open an existing one.
            if not self._path.exists():
                self._path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
                os.close(os.open(self._path, os.O_CREAT | os.O_WRONLY, 0o600))
            for suffix in ("", "-wal", "-shm"):
                file = Path(f"{self._path}{suffix}")
                with suppress(FileNotFoundError):  # whoever closes the store last deletes -wal and -shm
                    if stat.S_ISREG(mode := file.stat().st_mode) and mode & 0o077:
                        file.chmod(0o600)
        except OSError as error:
            raise StoreError(f"cannot use the store {self._path}: {error.strerror}") from None


def _configure(connection: sqlite3.Connection, _: object) -> None:
    _use_write_ahead_log(connection)
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """If two processes turn it on for a new file at once, SQLite fails one of them and ignores its busy timeout."""
    deadline = time.monotonic() + BUSY_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        time.sleep(0.01)


def moved_to(db: sa.Connection) -> str | None:
    if db.dialect.name != "sqlite" or not sa.inspect(db).has_table("moved"):
        return None
    target: str | None = db.scalar(sa.text("SELECT target FROM moved"))
    return target


def mark_moved(db: sa.Connection, target: str) -> None:
    """Makes the file read-only, so that its letters cannot be sent from both stores.

    It uses triggers, which also stop an older Queuewatch and a process that already has the file open.
    """
    db.exec_driver_sql("CREATE TABLE IF NOT EXISTS moved (target TEXT NOT NULL)")
    db.exec_driver_sql("INSERT INTO moved VALUES (?)", (target,))
    for table in schema.metadata.tables:
        for change in ("insert", "update", "delete"):
            db.exec_driver_sql(
                f'CREATE TRIGGER IF NOT EXISTS "moved_{table}_{change}" BEFORE {change} ON "{table}" '
                "WHEN EXISTS (SELECT 1 FROM moved) BEGIN SELECT RAISE(ABORT, 'it has been moved to PostgreSQL'); END"
            )


def unmark_moved(db: sa.Connection) -> None:
    db.exec_driver_sql("DELETE FROM moved")

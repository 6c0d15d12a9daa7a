"""One holder at a time for a job, a DLQ, a channel or a pass, across threads, processes and machines.

A thread renews each lease, so it expires only when its process is dead, suspended or disconnected. Expiry goes by the
database's clock. A holder may not know yet that it has been replaced, so each of its transactions checks first.
"""

import os
import socket
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy as sa

from queuewatch.clock import TOLERANCE_S
from queuewatch.errors import LeaseLost, StoreError
from queuewatch.store.database import Db, Store
from queuewatch.store.dialects import CLOCK
from queuewatch.store.schema import leases

TERM_S = 30
RENEWALS_A_TERM = 6
SERVICE = "service"
_tokens_in_use: set[str] = set()  # a full disk can keep a released lease in the store
_LEASES = sa.select(leases, (leases.c.expires_at > CLOCK).label("current"))
_HELD = (leases.c.name == sa.bindparam("lease")) & (leases.c.token == sa.bindparam("holder"))
_TERM = sa.bindparam("term", type_=sa.Double)
_RENEW = leases.update().where(_HELD).values(expires_at=CLOCK + _TERM)
_IS_CURRENT = sa.select(leases.c.expires_at > CLOCK).where(_HELD)
_EXTEND = _RENEW.where(leases.c.expires_at > CLOCK)
_RELEASE = leases.delete().where(_HELD)
_FIND = _LEASES.where(leases.c.name == sa.bindparam("lease"))
_SERVICES = _LEASES.where(leases.c.name.startswith(SERVICE)).order_by(leases.c.name)
_REMOVE = leases.delete().where(leases.c.name == sa.bindparam("lease"))
_INSERT = leases.insert().values(expires_at=CLOCK + _TERM)
_SHORTEN = (
    leases.update()
    .where(leases.c.token != "", leases.c.expires_at > CLOCK + _TERM + TOLERANCE_S)
    .values(expires_at=CLOCK + _TERM)
)


@dataclass(frozen=True)
class Lease:
    name: str
    token: str

    def renew(self, db: Db) -> None:
        """Call it in every transaction that relies on the lease: it fails if someone else has taken over."""
        if not db.execute(_RENEW, {**self._held, "term": TERM_S}).rowcount:
            raise LeaseLost(f"another process has taken over {self.name}")

    def confirm(self, db: Db) -> None:
        """Fails also if the lease has merely lapsed, since whatever its holder has seen is then old. Only reads."""
        if not db.scalar(_IS_CURRENT, self._held):
            raise LeaseLost(f"this process was held up for too long to go on with {self.name}")

    def claim(self, db: Db) -> bool:
        """False if someone else holds it."""
        _shorten_overlong(db)
        row = _find(db, self.name)
        if row is not None and row.token != self.token and _is_valid(db, row):
            return False
        _put(db, self.name, self.token, TERM_S)
        return True

    def keep_alive(self, store: Store, released: threading.Event) -> None:
        """Does not revive a lease that has lapsed, so that `confirm` can tell."""
        while not released.wait(TERM_S / RENEWALS_A_TERM):
            with suppress(StoreError), store.write_aside() as db:
                db.execute(_EXTEND, {**self._held, "term": TERM_S})

    def release(self, db: Db) -> None:
        db.execute(_RELEASE, self._held)

    @property
    def _held(self) -> dict[str, str]:
        return {"lease": self.name, "holder": self.token}


@contextmanager
def hold(store: Store, name: str, once_in_s: float = 0) -> Iterator[Lease | None]:
    """Gives None when someone else holds it, or when another instance took it less than `once_in_s` ago."""
    lease, released, acquired = Lease(name, uuid.uuid4().hex), threading.Event(), False
    _tokens_in_use.add(lease.token)
    try:
        with store.write() as db:
            spaced, last_turn = once_in_s and store.shared, f"last turn at {name}"
            acquired = not (spaced and _was_taken_by_another(db, last_turn, once_in_s)) and lease.claim(db)
            if acquired and spaced:
                _put(db, last_turn, "", once_in_s)
        if acquired:
            threading.Thread(target=lease.keep_alive, args=(store, released), name=f"lease {name}", daemon=True).start()
        yield lease if acquired else None
    finally:
        released.set()
        _tokens_in_use.discard(lease.token)
        if acquired:
            with suppress(StoreError), store.write() as db:
                lease.release(db)


def is_held(db: Db, name: str) -> bool:
    row = _find(db, name)
    return row is not None and _is_valid(db, row)


def held_names(db: Db) -> list[str]:
    return [row.name for row in db.execute(_LEASES.order_by(leases.c.name)).all() if _is_valid(db, row)]


def name_for_a_service(store: Store) -> str:
    """All compete for one name on SQLite. Otherwise each has its own, and the names sort by age."""
    if not store.shared:
        return SERVICE
    with store.read() as db:
        return f"{SERVICE} {db.scalar(sa.select(CLOCK)):.6f} {uuid.uuid4().hex[:8]}"


def is_served(db: Db) -> bool:
    """Whether any `queuewatch run` is alive."""
    return bool(_services(db))


def older_services(db: Db) -> int:
    """How many live instances started before this process's own; all of them, if it runs none."""
    services = _services(db)
    return next((place for place, row in enumerate(services) if row.token in _tokens_in_use), len(services))


def _services(db: Db) -> list[sa.Row[Any]]:
    rows = db.execute(_SERVICES).all()
    return [row for row in rows if _is_valid(db, row)]


def _find(db: Db, name: str) -> sa.Row[Any] | None:
    return db.execute(_FIND, {"lease": name}).first()


def _put(db: Db, name: str, token: str, seconds: float) -> None:
    holder = {"host": _host(db), "pid": os.getpid(), "process_started_at": _own_start(os.getpid())}
    db.execute(_REMOVE, {"lease": name})
    db.execute(_INSERT, {"name": name, "token": token, "term": seconds, **holder})


def _shorten_overlong(db: Db) -> None:
    """After the clock was set back, a dead holder's lease would last that much longer."""
    db.execute(_SHORTEN, {"term": TERM_S})


def _was_taken_by_another(db: Db, name: str, longest_s: float) -> bool:
    plausible = leases.c.expires_at <= CLOCK + longest_s + TOLERANCE_S
    row = db.execute(_LEASES.where(leases.c.name == name, plausible)).first()
    return row is not None and row.current and (row.host, row.pid) != (_host(db), os.getpid())


def _is_valid(db: Db, row: sa.Row[Any]) -> bool:
    if row.host != _host(db):
        return bool(row.current)
    if row.pid == os.getpid():
        return row.token in _tokens_in_use
    return row.current and _process_lives(row.pid, row.process_started_at)


def _process_lives(pid: int, started_at: float) -> bool:
    try:
        process = psutil.Process(pid)
        return process.status() != psutil.STATUS_ZOMBIE and abs(_started_at(process) - started_at) < 2
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)


@cache
def _own_start(pid: int) -> float:
    return _started_at(psutil.Process(pid))


def _started_at(process: psutil.Process) -> float:
    """Linux derives a process's start from the boot time, which moves whenever the clock is set."""
    booted_at = psutil.boot_time() if psutil.LINUX else 0
    return process.create_time() - booted_at


def _host(db: Db) -> str:
    """Identifies where process ids are comparable. Containers that share a database may have the same host name."""
    return f"{socket.gethostname()} {_pid_space()}" if db.dialect.name == "postgresql" else socket.gethostname()


@cache
def _pid_space() -> str:
    try:
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return uuid.uuid4().hex  # then no other process counts as local, so its leases end only by expiring

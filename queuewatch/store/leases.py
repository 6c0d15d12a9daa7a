"""One holder at a time for a job, a DLQ or a channel, across threads and processes."""

import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import psutil
import sqlalchemy as sa

from queuewatch.errors import LeaseLost, StoreError
from queuewatch.store.database import Db, Store
from queuewatch.store.schema import leases

TERM_S = 120  # longer than any single call to a broker, with its retries
_tokens_in_use: set[str] = set()  # a full disk can keep a released lease in the store


@dataclass(frozen=True)
class Lease:
    name: str
    token: str

    def renew(self, db: Db) -> None:
        """Call it in every transaction that relies on the lease: it fails if someone else has taken over."""
        mine = (leases.c.name == self.name) & (leases.c.token == self.token)
        if not db.execute(leases.update().where(mine).values(expires_at=time.time() + TERM_S)).rowcount:
            raise LeaseLost(f"another process has taken over {self.name}")


@contextmanager
def hold(store: Store, name: str) -> Iterator[Lease | None]:
    """Gives None when someone else holds it."""
    lease = Lease(name, uuid.uuid4().hex)
    _tokens_in_use.add(lease.token)
    acquired = False
    try:
        with store.write() as db:
            if not is_held(db, name):
                db.execute(leases.delete().where(leases.c.name == name))
                db.execute(
                    leases.insert().values(
                        name=name,
                        token=lease.token,
                        host=socket.gethostname(),
                        pid=os.getpid(),
                        process_started_at=psutil.Process().create_time(),
                        expires_at=time.time() + TERM_S,
                    )
                )
                acquired = True
        yield lease if acquired else None
    finally:
        _tokens_in_use.discard(lease.token)
        if acquired:
            with suppress(StoreError), store.write() as db:
                db.execute(leases.delete().where(leases.c.token == lease.token))


def is_held(db: Db, name: str) -> bool:
    row = db.execute(sa.select(leases).where(leases.c.name == name)).first()
    return row is not None and row.expires_at > time.time() and _holder_lives(row)


def _holder_lives(row: sa.Row[Any]) -> bool:
    if row.host != socket.gethostname():
        return True
    if row.pid == os.getpid():
        return row.token in _tokens_in_use
    try:
        process = psutil.Process(row.pid)
        return process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - row.process_started_at) < 2
    except psutil.Error as error:
        return not isinstance(error, psutil.NoSuchProcess)

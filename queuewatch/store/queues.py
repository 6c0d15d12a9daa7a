"""The present state of each broker and queue."""

from collections.abc import Collection, Iterable
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import sqlalchemy as sa

from queuewatch.clock import ClockReading
from queuewatch.model.aws import Wiring
from queuewatch.model.letters import WAITING
from queuewatch.model.queues import (
    Age,
    BrokerFacts,
    BrokerStatus,
    DlqState,
    Flow,
    Queue,
    QueueFacts,
    QueueKey,
    RecentPasses,
    RoleAnswer,
    RoleAssignment,
    ServiceMetrics,
    without_our_reads,
)
from queuewatch.store.database import Db
from queuewatch.store.schema import brokers, causes, clocks, queues, wirings

_NEVER_READ = DlqState()
# Built once, since every pass and every page runs them several times, and building costs more than running.
_BROKER = sa.select(brokers).where(brokers.c.name == sa.bindparam("broker"))
_QUEUES = sa.select(
    *(column for column in queues.c if column is not queues.c.trail),
    *(sa.select(sa.func.sum(causes.c[it])).where(causes.c.dlq_id == queues.c.id).scalar_subquery() for it in WAITING),
).order_by(queues.c.broker, queues.c.vhost, queues.c.name)
_OF_BROKERS = _QUEUES.where(queues.c.broker.in_(sa.bindparam("brokers", expanding=True)))
_BY_ID = _QUEUES.where(queues.c.id == sa.bindparam("queue"))
_DLQ_STATE = sa.select(queues.c.dlq).where(queues.c.id == sa.bindparam("queue"))
_UPDATE = queues.update().where(queues.c.id == sa.bindparam("queue"))


class Observation(NamedTuple):
    facts: QueueFacts
    pairing: RoleAssignment
    age: Age
    flow: Flow
    trail: RecentPasses


def broker_status(db: Db, name: str) -> BrokerStatus:
    row = db.execute(_BROKER, {"broker": name}).first()
    return BrokerStatus(**row._asdict()) if row else BrokerStatus(name, BrokerFacts())


def save_broker_status(db: Db, status: BrokerStatus) -> None:
    db.execute(brokers.delete().where(brokers.c.name == status.name))
    db.execute(brokers.insert().values(asdict(status) | {"facts": status.facts}))


def swap_clock(db: Db, broker: str, reading: ClockReading) -> ClockReading | None:
    """Stores the clock at this pass over the broker, and returns it at the one before."""
    statement = clocks.delete().where(clocks.c.broker == broker)
    earlier: ClockReading | None = db.scalar(statement.returning(clocks.c.reading))
    db.execute(clocks.insert().values(broker=broker, reading=reading))
    return earlier


def wiring(db: Db, broker: str) -> Wiring:
    found: Wiring | None = db.scalar(sa.select(wirings.c.wiring).where(wirings.c.broker == broker))
    return found or Wiring()


def save_wiring(db: Db, broker: str, found: Wiring) -> None:
    db.execute(wirings.delete().where(wirings.c.broker == broker))
    db.execute(wirings.insert().values(broker=broker, wiring=found))


def of_brokers(db: Db, names: Collection[str]) -> list[Queue]:
    """Those that exist, and deleted DLQs whose captured letters still wait."""
    return [queue for queue in _load(db, _OF_BROKERS, brokers=list(names)) if not queue.deleted or queue.captured]


def dlqs_of_brokers(db: Db, names: Collection[str]) -> list[Queue]:
    """The DLQs, and other queues that have letters in the store. The thousands of others are not loaded."""
    has_letters = queues.c.id.in_(sa.select(causes.c.dlq_id).where(causes.c.captured + causes.c.discarded > 0))
    may_be_dlq = sa.type_coerce(queues.c.pairing, sa.Text).contains('"dlq"')
    found = _load(db, _OF_BROKERS.where(may_be_dlq | has_letters), brokers=list(names))
    with_letters = set(db.scalars(sa.select(queues.c.id).where(has_letters)))
    return [queue for queue in found if (queue.role == "dlq" and not queue.deleted) or queue.id in with_letters]


def by_id(db: Db, queue_id: int) -> Queue | None:
    return next(iter(_load(db, _BY_ID, queue=queue_id)), None)


def by_key(db: Db, key: QueueKey) -> Queue | None:
    found = _load(db, _QUEUES.where(sa.tuple_(queues.c.broker, queues.c.vhost, queues.c.name) == tuple(key)))
    return found[0] if found and not found[0].deleted else None


def keys(db: Db) -> dict[int, QueueKey]:
    rows = db.execute(sa.select(queues.c.id, queues.c.broker, queues.c.vhost, queues.c.name))
    return {row[0]: QueueKey(*row[1:]) for row in rows}


def trails(db: Db, broker: str) -> dict[int, RecentPasses]:
    rows = db.execute(sa.select(queues.c.id, queues.c.trail).where(queues.c.broker == broker))
    return {row.id: row.trail for row in rows}


def trail(db: Db, queue_id: int) -> RecentPasses:
    found: RecentPasses = db.execute(sa.select(queues.c.trail).where(queues.c.id == queue_id)).scalar_one()
    return found


def save_measures(db: Db, queue_id: int, age: Age, flow: Flow) -> None:
    _update(db, [queue_id], age=age, flow=flow)


def save_trail(db: Db, queue_id: int, trail: RecentPasses) -> None:
    _update(db, [queue_id], trail=trail)


def save_pairing(db: Db, queue_id: int, pairing: RoleAssignment) -> None:
    _update(db, [queue_id], pairing=pairing)


def save_observations(db: Db, observed: dict[QueueKey, Observation], now: float) -> dict[QueueKey, int]:
    """Returns each queue's id."""
    ids = {key: queue_id for queue_id, key in keys(db).items()}
    present = {"seen_at": now, "missing_since": None, "deleted": False}
    known = [seen._asdict() | present | {"queue": ids[key]} for key, seen in observed.items() if key in ids]
    new = [seen._asdict() | present | key._asdict() for key, seen in observed.items() if key not in ids]
    if known:
        db.execute(_UPDATE, known)
    if new:
        db.execute(queues.insert(), new)
        ids = {key: queue_id for queue_id, key in keys(db).items()}
    return ids


def mark_missing(db: Db, ids: Iterable[int], now: float) -> None:
    _update(db, ids, missing_since=now)


def mark_deleted(db: Db, ids: Iterable[int]) -> None:
    _update(db, ids, deleted=True, trail=RecentPasses())


def mark_viewed(db: Db, queue_id: int, now: float) -> None:
    _update(db, [queue_id], viewed_at=now)


def save_metrics(db: Db, queue_id: int, reading: ServiceMetrics | None) -> None:
    _update(db, [queue_id], cloudwatch=reading)


def save_answer(db: Db, queue_id: int, answer: RoleAnswer | None) -> None:
    _update(db, [queue_id], answer=answer)


def dlq_state(db: Db, queue_id: int) -> DlqState:
    state: DlqState | None = db.scalar(_DLQ_STATE, {"queue": queue_id})
    return state or _NEVER_READ


def change_dlq(db: Db, queue_id: int, **changes: Any) -> DlqState:
    state = replace(dlq_state(db, queue_id), **changes)
    _update(db, [queue_id], dlq=state)
    return state


def _update(db: Db, ids: Iterable[int], **values: Any) -> None:
    if rows := [{"queue": queue_id, **values} for queue_id in ids]:
        db.execute(_UPDATE, rows)


def _load(db: Db, statement: sa.Select[*tuple[Any, ...]], **parameters: object) -> list[Queue]:
    return [
        Queue(
            id=row.id,
            key=QueueKey(row.broker, row.vhost, row.name),
            facts=without_our_reads(row.facts, row.dlq or _NEVER_READ, row.seen_at),
            reported=row.facts,
            pairing=row.pairing,
            age=row.age,
            flow=row.flow,
            seen_at=row.seen_at,
            missing_since=row.missing_since,
            deleted=row.deleted,
            viewed_at=row.viewed_at,
            metrics=row.cloudwatch,
            dlq=row.dlq or _NEVER_READ,
            copied=row[-2] or 0,
            captured=row[-1] or 0,
            answer=row.answer,
        )
        for row in db.execute(statement, parameters)
    ]

import os
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from queuewatch.errors import LeaseLost, StoreError
from queuewatch.model.letters import CauseKey, Classification, Message, Metadata, Selection
from queuewatch.model.queues import BrokerFacts, BrokerStatus
from queuewatch.store import Store, causes, counters, history, ingest, leases, letters, queues, retention, schema
from queuewatch.web.charts import with_gaps
from tests.rig.values import a_sample

DAY = 86400


def test_the_migrations_make_exactly_the_schema(store):
    with store.read() as db:
        assert compare_metadata(MigrationContext.configure(db), schema.metadata) == []
        assert db.scalar(sa.text("SELECT version_num FROM alembic_version")) == schema.REVISION


@pytest.mark.sqlite
def test_every_commit_to_the_file_is_synced(store):
    with store.read() as db:
        assert [db.scalar(sa.text(f"PRAGMA {name}")) for name in ("journal_mode", "synchronous")] == ["wal", 2]


def test_only_the_owner_can_read_the_store_whatever_the_umask(tmp_path):
    before = os.umask(0)
    try:
        with closing(Store(tmp_path / "new.db")):
            (tmp_path / "new.db").chmod(0o644)
            with closing(Store(tmp_path / "new.db")):
                assert [file.stat().st_mode & 0o777 for file in tmp_path.glob("new.db*")] == [0o600] * 3
    finally:
        os.umask(before)


@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_the_store_opens_just_as_its_last_user_closes_it_and_deletes_the_log(tmp_path, monkeypatch, mode):
    last_user, log, stat = Store(tmp_path / "new.db"), tmp_path / "new.db-wal", Path.stat
    log.chmod(mode)

    def stat_and_close(file, **options):
        found = stat(file, **options)
        if file == log:
            last_user.close()
        return found

    monkeypatch.setattr(Path, "stat", stat_and_close)
    Store(tmp_path / "new.db").close()

    assert [file.name for file in tmp_path.iterdir()] == ["new.db"]


def test_a_new_store_opens_once_another_process_has_finished_creating_it(tmp_path):
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(tmp_path / "new.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        opening = pool.submit(Store, tmp_path / "new.db")
        with pytest.raises(TimeoutError):
            opening.result(0.3)
        other.commit()

        with closing(opening.result()) as store, store.read() as db:
            assert db.scalar(sa.text("PRAGMA journal_mode")) == "wal"


def test_waiting_for_another_process_to_create_the_store_times_out(tmp_path, monkeypatch):
    monkeypatch.setattr("queuewatch.store.sqlite.BUSY_S", 0.05)
    with closing(sqlite3.connect(tmp_path / "new.db")) as other:
        other.execute("BEGIN IMMEDIATE")

        with pytest.raises(StoreError, match=r"new\.db: database is locked"):
            Store(tmp_path / "new.db")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE alembic_version SET version_num = '9999'", "newer Queuewatch"),
        ("DROP TABLE alembic_version", "other program"),
        ("ALTER TABLE letters RENAME TO invoices", "other program"),
    ],
)
def test_a_store_that_is_not_ours_to_change_is_refused(store, database, statement, message):
    database.sql(statement)

    with pytest.raises(StoreError, match=message):
        Store(store.location)


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    (tmp_path / "notes").write_text("not a database " * 100)

    with pytest.raises(StoreError, match="notes: file is not a database"):
        Store(tmp_path / "notes")
    assert (tmp_path / "notes").read_text() == "not a database " * 100


def test_roll_ups_keep_the_peak_and_the_history_stays_bounded(store):
    sizes = []
    with store.write() as db:
        for t in range(0, 40 * DAY, 1200):
            history.record(db, t, {1: a_sample(t, 1)})
            history.record(db, t + 15, {1: a_sample(t + 15, 9000 if t == 20 * DAY else 2), 2: a_sample(t + 15, None)})
            if t % (DAY // 4) == 0:
                history.roll_up(db, t + 400)
                sizes.append(db.scalar(sa.select(sa.func.count()).select_from(schema.samples)))
        hourly = history.of_queue(db, 1, 0, step_s=3600)

        assert [sample.t for sample in hourly if sample.ready == 9000] == [20 * DAY]
        assert {sample.ready for sample in history.of_queue(db, 2, 0, step_s=3600)} == {None}
    assert len(hourly) in (30 * 24 - 1, 30 * 24)
    assert len(set(sizes[-30:])) == 1


def test_a_chart_shows_missed_passes_as_a_gap():
    frame = with_gaps([a_sample(t, 5) for t in (0, 15, 30, 600, 615)], step_s=15)

    assert frame["ready"].isna().tolist() == [False, False, False, True, False, False]


def test_only_letters_that_no_longer_wait_expire(store):
    arrival = ingest.Arrival(
        Message(b"", b"x"), Metadata(b"f", b"c", 1), Classification("cause", CauseKey(None, None), b"c")
    )
    with store.write() as db:
        copied, captured, gone, sent = ingest.add(db, 1, [arrival] * 4, 0, state="queued", removed=False, unique=False)
        ingest.mark_captured(db, {captured: arrival.message}, 0)
        ingest.mark_gone(db, [gone], 0)
        db.execute(schema.letters.update().where(schema.letters.c.id == sent).values(state="sent", ended_at=0))

        assert [retention.expired_letters(db, days * DAY) for days in (6, 29, 900)] == [[], [gone], [gone, sent]]
        retention.drop_letters(db, [copied, captured, gone, sent])
        assert letters.in_order(db, Selection()) == [copied, captured]
        assert list(letters.contents(db, [copied, captured, gone, sent])) == [copied, captured]


def test_a_lease_has_one_holder_and_one_that_lapsed_cannot_write(store):
    with leases.hold(store, "job") as first:
        with leases.hold(store, "job") as second:
            assert first and second is None
        with store.write() as db:
            db.execute(schema.leases.update().values(host="elsewhere", expires_at=0))
        with leases.hold(store, "job") as third, pytest.raises(LeaseLost), store.write() as db:
            assert third
            first.renew(db)


def test_a_dead_process_loses_its_lease_at_once(store, database):
    with database.in_another_process("with leases.hold(store, 'job'): print(flush=True); input()") as process:
        with leases.hold(store, "job") as while_alive:
            process.kill()
        process.wait()
    with leases.hold(store, "job") as afterwards:
        assert while_alive is None and afterwards


def test_a_lease_outlasts_its_term_while_its_holder_lives_and_lapses_once_that_is_frozen(store, database):
    holder = (
        "leases.TERM_S = 2\n"
        "with leases.hold(store, 'job') as lease:\n"
        "    print(flush=True); input()\n"
        "    with store.fenced(lease.confirm).write() as db: counters.add(db, 'stale figures', 1)"
    )
    with database.in_another_process(holder) as process:
        time.sleep(3)
        with store.write() as db:  # so that it is not frozen in the middle of a write
            assert leases.is_held(db, "job")
            process.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        with store.read() as db:
            assert not leases.is_held(db, "job")
        process.send_signal(signal.SIGCONT)

        assert b"held up for too long" in process.communicate(b"\n")[1]
    assert database.sql("SELECT * FROM counters") == []


def test_processes_that_start_together_make_one_store_and_write_in_turn(database):
    counting = (
        "for _ in range(30):\n"
        "    with store.write() as db: counters.add(db, f'saw {counters.value(db, \"n\")}', 1); "
        "counters.add(db, 'n', 1)"
    )

    def count(_):
        with database.in_another_process(counting) as process:
            return process.communicate()[1]

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(count, range(3))) == [b""] * 3
    assert dict(database.sql("SELECT * FROM counters")) == {"n": 90} | {f"saw {n}": 1 for n in range(90)}


def test_a_read_sees_one_moment(store):
    with store.read() as reader:
        before = counters.value(reader, "n")
        with store.write() as db:
            counters.add(db, "n", 1)
        assert before == counters.value(reader, "n") == 0


def test_odd_text_and_large_numbers_come_back_as_they_were_and_in_the_same_order(store):
    names = ["", "\0", "\0\1", "\1", "\1\1", "\1\2", "\2", "%s", "B", "\\N", "_", "a", "a\0b", "é"]
    with store.write() as db:
        for name in reversed(names):
            queues.save_broker_status(db, BrokerStatus(name, BrokerFacts(), error=name, troubled_passes=2**40))
            finding = Classification(f"cause {names.index(name)}", CauseKey(name, None), b"c", attempts=2**40)
            arrival = ingest.Arrival(Message(b"", b"\0"), Metadata(b"f", b"c", 1, group=name), finding)
            ingest.add(db, 1, [arrival], 0, state="queued", removed=False, unique=False)

        assert list(db.scalars(sa.select(schema.brokers.c.name).order_by(schema.brokers.c.name))) == names
        assert [queues.broker_status(db, name).error for name in names] == names
        found = letters.by_ids(db, [*range(1, 99), 2**62])
        assert [(it.origin, it.group_id, it.attempts) for it in reversed(found)] == [(it, it, 2**40) for it in names]
        assert repr(causes.waiting(db, 1)) == "14"


@pytest.mark.parametrize("number", [19, 20, 43])
def test_a_batch_is_stored_with_each_letters_own_bytes_or_not_at_all(store, number):
    messages = [Message(b"%d" % it, b"\0%d" % it) for it in range(number)]
    finding = Classification("cause", CauseKey("orders", None), b"c")
    arrivals = [ingest.Arrival(message, Metadata(b"f", b"c", 1), finding) for message in messages]
    unstorable = arrivals[0]._replace(message=Message(b"", None))

    with pytest.raises(StoreError), store.write() as db:
        ingest.add(db, 1, [*arrivals, unstorable], 0, state="queued", removed=False, unique=False)
    with store.write() as db:
        ids = ingest.add(db, 1, arrivals, 0, state="queued", removed=False, unique=False)

        assert letters.contents(db, range(200)) == dict(zip(ids, messages, strict=True))
        assert letters.in_order(db, Selection(1)) == list(ids)

import signal
import time
from contextlib import closing
from itertools import count

import pytest
import sqlalchemy as sa

from queuewatch.alerts import store_alarm
from queuewatch.alerts.store_alarm import StoreAlarm
from queuewatch.config import Config
from queuewatch.config.store import parse_postgres_url
from queuewatch.errors import StoreError, UsageError
from queuewatch.store import Store, counters, durability, leases, postgresql, schema
from tests.rig.stores import PASSWORD

pytestmark = pytest.mark.postgresql


@pytest.mark.parametrize(
    ("url", "environment", "sslmode"),
    [
        ("postgresql://me:hunter2@db.example.com/q", {}, "verify-full"),
        ("postgres://me@localhost,db.example.com/q?password=hunter2", {}, "verify-full"),
        ("postgresql://localhost/q?hostaddr=192.0.2.7", {}, "verify-full"),
        ("postgresql:///q", {"PGHOST": "db.example.com", "PGSSLMODE": "disable"}, "verify-full"),
        ("postgresql://db.example.com/q?sslmode=require&sslpassword=hunter2", {}, "require"),
        ("postgresql://me:hunter2@[::1]:5433/q", {}, None),
        ("postgresql:///q?host=/run/postgresql", {}, None),
    ],
)
def test_another_machine_is_verified_unless_the_url_says_otherwise(monkeypatch, url, environment, sslmode):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)

    config = Config(store=url, brokers={"prod": {"type": "rabbitmq", "url": "amqp://localhost"}})

    assert config.store.parameters.get("sslmode") == sslmode
    assert "hunter2" not in f"{config!r} {config.store}"


def test_a_server_under_another_machines_name_is_not_spoken_to_in_plain_text(database):
    disguised = database.setting.replace("127.0.0.1", "db.invalid") + "?hostaddr=127.0.0.1"

    with pytest.raises(StoreError, match="SSL was required"):
        Store(parse_postgres_url(disguised))


def test_errors_show_neither_the_password_nor_a_letter(database, store):
    with pytest.raises(StoreError, match="password authentication failed") as refused:
        Store(parse_postgres_url(database.setting.replace(PASSWORD, "hunter2")))
    with pytest.raises(StoreError, match="not-null") as failed, store.write() as db:
        db.execute(schema.brokers.insert().values(name="private"))

    assert "hunter2" not in str(refused.value) and "private" not in str(failed.value)


def test_commits_are_synchronous_whatever_the_database_says(database, postgres):
    postgres.administer(f"ALTER DATABASE {database.location.parameters['dbname']} SET synchronous_commit = off")

    with closing(Store(database.location)) as store, store.write() as db:
        assert db.scalar(sa.text("SHOW synchronous_commit")) == "on"


def test_every_column_is_as_wide_and_every_index_as_partial_as_on_sqlite(store, database):
    columns = "SELECT table_name, column_name FROM information_schema.columns WHERE table_schema = 'public'"

    assert database.sql(f"{columns} AND data_type IN ('integer', 'real')") == []
    for index in (index for table in schema.metadata.sorted_tables for index in table.indexes):
        assert str(index.dialect_options["sqlite"]["where"]) == str(index.dialect_options["postgresql"]["where"])


def test_a_commit_outlasts_a_crash_of_the_server_and_the_next_use_reconnects(store, postgres):
    with store.write() as db:
        counters.add(db, "n", 1)

    postgres.crash()
    postgres.start()

    with store.read() as db:
        assert counters.value(db, "n") == 1


def test_a_frozen_server_is_an_error_and_no_hang(store, postgres, monkeypatch):
    monkeypatch.setattr(postgresql, "ANSWER_S", 2)
    monkeypatch.setattr(postgresql, "STATEMENT_S", 0)

    with pytest.raises(StoreError, match="did not answer"), store.write() as db, postgres.frozen():
        counters.add(db, "n", 1)
    with postgres.frozen(), pytest.raises(StoreError, match="timeout"), store.read():
        pass

    with store.write() as db:
        assert counters.add(db, "n", 1) == 1


@pytest.mark.parametrize(
    "doing",
    [
        "pass",
        "db.connection.driver_connection.pgconn.send_query(b'COPY ticks FROM STDIN')",
        "db.connection.driver_connection.pgconn.send_query(b'SELECT repeat(chr(65), 50000000)')",
        "db.exec_driver_sql('INSERT INTO ticks VALUES (0, %s)', [(1,), (2,)])",
    ],
    ids=["between statements", "sending rows", "reading rows", "after a statement with many rows"],
)
def test_a_process_frozen_in_a_write_holds_others_up_for_15_seconds_and_commits_nothing(store, database, doing):
    writer = f"with store.write() as db: counters.add(db, 'n', 100); {doing}; print(flush=True); input()"
    with database.in_another_process(writer) as process:
        process.send_signal(signal.SIGSTOP)
        began = time.monotonic()

        with store.write() as db:
            assert counters.add(db, "n", 1) == 1

        assert 10 < time.monotonic() - began < postgresql.FROZEN_S + 3


def alarm_for(store, pager):
    brokers, channels = {"prod": {"type": "rabbitmq", "url": "amqp://localhost"}}, {"type": "webhook", "url": pager.url}
    return StoreAlarm(Config(store=store.location, brokers=brokers, alerts={"channels": {"ops": channels}}))


def dropping_the_connection(function, times):
    """The server ends the connection in the first calls of this store function, as it does to a frozen writer."""
    calls = count(1)

    def dropping(db, *arguments):
        if next(calls) <= times:
            db.exec_driver_sql("SELECT pg_terminate_backend(pg_backend_pid())")
        return function(db, *arguments)

    return dropping


@pytest.mark.parametrize(("module", "name"), [(leases, "older_services"), (counters, "add")], ids=["read", "write"])
@pytest.mark.parametrize(("times", "story"), [(1, []), (2, [("firing", "store", None)])], ids=["once", "twice"])
def test_dropped_connections_page_only_if_two_come_in_a_row(store, pager, monkeypatch, module, name, times, story):
    monkeypatch.setattr(module, name, dropping_the_connection(getattr(module, name), times))

    alarm_for(store, pager).check(store)

    assert pager.story() == story


def test_a_collect_that_loses_its_connection_pages_only_if_the_server_is_gone(sqs, watch, pager, postgres, monkeypatch):
    monkeypatch.setattr(leases, "is_served", dropping_the_connection(leases.is_served, 1))
    cut_off = watch("collect")
    assert (cut_off.status, pager.calls) == (0, []) and "terminating connection" in cut_off.err

    postgres.crash()
    try:
        assert watch("collect").status == 1
    finally:
        postgres.start()

    assert pager.story() == [("firing", "store", None)]


def test_a_younger_instance_pages_about_the_store_only_once_the_trouble_has_lasted(store, database, pager, monkeypatch):
    alarm = alarm_for(store, pager)
    older = "with leases.hold(store, leases.name_for_a_service(store)): print(flush=True); input()"
    with database.in_another_process(older), leases.hold(store, leases.name_for_a_service(store)):
        alarm.check(store)

    alarm.notify("it is down")
    assert pager.calls == []
    monkeypatch.setattr(store_alarm, "TAKE_OVER_AFTER_S", 0)
    alarm.notify("it is down")
    alarm.check(store)

    assert pager.story() == [("firing", "store", None), ("resolved", "store", None)]


def test_backup_points_to_pg_dump_and_only_a_server_without_fsync_is_temporary(store, postgres, tmp_path):
    with pytest.raises(UsageError, match=r"pg_dump.*pause its jobs"):
        durability.back_up(store, tmp_path / "backup")
    assert "fsync off" in durability.why_temporary(store.location)

    postgres.crash()
    postgres.start(fsync="on")
    reason = durability.why_temporary(store.location)
    postgres.crash()
    postgres.start()

    assert reason is None

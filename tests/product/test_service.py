import threading
import time

import pytest

from queuewatch.app import service
from queuewatch.app.service import Service
from queuewatch.demo.servers import free_ports
from queuewatch.errors import StoreError
from tests.rig.large_broker import LargeBroker
from tests.rig.pager import LocalServer
from tests.rig.waiting import eventually


def test_a_hung_broker_delays_no_other_and_its_passes_never_overlap(sqs, watch, pager):
    release, waiting = threading.Event(), []

    def hang(*_):
        waiting.append(1)
        release.wait(100)

    sqs.create("orders", dlq="orders-dlq")
    with LocalServer(hang) as hung:
        url = hung.url.replace("http", "amqp")
        watch.config["brokers"]["hung"] = {"type": "rabbitmq", "url": url, "management_url": hung.url, "timeout": "20s"}
        with Service(watch.context()).running():
            sqs.fail("orders", ["x"])
            eventually(lambda: watch.letters() and pager.calls and watch.sql("SELECT count(*) FROM ticks")[0][0] >= 4)
            assert len(waiting) == 1
            release.set()


def test_a_new_configuration_waits_for_the_old_ones_pass_over_a_broker(watch):
    release, waiting = threading.Event(), []
    with LocalServer(lambda *_: waiting.append(1) or (release.wait(100) and None)) as hung:
        url = hung.url.replace("http", "amqp")
        watch.config["brokers"]["hung"] = {"type": "rabbitmq", "url": url, "management_url": hung.url, "timeout": "20s"}
        service = Service(watch.context())
        with service.running():
            eventually(lambda: waiting)
            service.reconfigure(service.context.config)
            time.sleep(2.5)
            assert len(waiting) == 1
            release.set()
            eventually(lambda: watch.sql("SELECT 1 FROM brokers WHERE troubled_passes >= 2"))


def test_a_broker_that_stays_unreadable_alerts_once_and_leaves_other_alerts_open(sqs, watch, pager):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", ["x"])
    watch.collect()
    sqs.drain("orders-dlq")
    with LocalServer(lambda *_: (400, {"__type": "Nonsense"})) as broken:
        sqs.settings["endpoint_url"] = broken.url
        assert [watch("collect").status for _ in range(5)] == [1] * 5
    assert [alert["rule"] for alert in watch.json("alerts")] == ["blind", "dead_letters"]

    sqs.settings["endpoint_url"] = sqs.endpoint
    watch.collect()

    assert pager.story() == [
        ("firing", "dead_letters", "orders-dlq"),
        ("firing", "blind", None),
        ("resolved", "blind", None),
        ("resolved", "dead_letters", "orders-dlq"),
    ]
    assert {"status", "key", "rule", "severity", "broker", "queue", "summary"} <= pager.calls[0].keys()


def test_alerts_wait_for_a_webhook_that_is_down_and_arrive_in_order(sqs, watch, pager):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", ["x"])
    pager.status = 503
    first = watch("collect")
    sqs.drain("orders-dlq")
    watch("collect")
    pager.status = 200

    watch.collect()
    watch.collect()

    assert first.status == 1 and "HTTP 503" in first.err and "hook-secret" not in first.err
    assert [call["status"] for call in pager.calls] == ["firing", "resolved"]


@pytest.mark.sqlite
def test_a_store_that_does_not_even_open_pages_once(sqs, watch, pager):
    watch.database.location.write_text("damaged " * 100)
    assert [watch("collect").status for _ in range(2)] == [1, 1]
    watch.database.location.unlink()
    watch.collect()

    assert pager.story() == [("firing", "store", None), ("resolved", "store", None)]


@pytest.mark.parametrize(("failures", "status", "rule"), [(1, 0, "dead_letters"), (2, 1, "store")])
def test_collect_pages_about_the_store_only_if_a_second_pass_fails_too(
    sqs, watch, pager, monkeypatch, failures, status, rule
):
    errors, watch_jobs = [StoreError("database is locked")] * failures, service.watch_jobs

    def failing_at_first(*arguments):
        if errors:
            raise errors.pop()
        watch_jobs(*arguments)

    monkeypatch.setattr(service, "watch_jobs", failing_at_first)
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", ["x"])

    result = watch("collect")

    assert (result.status, [call["rule"] for call in pager.calls]) == (status, [rule])
    assert "database is locked" in result.err


def test_check_names_a_broker_that_is_closed_silent_or_something_else(watch):
    [closed] = free_ports(1)
    silence = threading.Event()
    with LocalServer(lambda *_: silence.wait(30) and None) as silent, LocalServer(lambda *_: (200, b"<html>")) as other:
        urls = {"closed": f"http://127.0.0.1:{closed}", "silent": silent.url, "other": other.url}
        for name, url in urls.items():
            amqp = f"amqp://me:hunter2@127.0.0.1:{closed}"
            watch.config["brokers"][name] = {"type": "rabbitmq", "url": amqp, "management_url": url, "timeout": "2s"}
        result = watch("check", "--json")
        silence.set()

    details = {probe["broker"]: probe["detail"] for probe in result.json if probe["ok"] is False}
    assert result.status == 1 and "hunter2" not in result.out + result.err
    assert "cannot reach" in details["closed"]
    assert "did not answer within 2 s" in details["silent"]
    assert "does not answer like RabbitMQ" in details["other"]


def test_wrong_use_exits_2_with_one_line(sqs, watch):
    sqs.create("orders")
    watch.collect()
    for arguments in (
        ["replay"],
        ["replay", "--dlq", "orders"],
        ["replay", "--dlq", "\x1b[2J"],
        ["replay", "--id", 5],
        ["replay", "--cause", "nope"],
        ["replay", "--dlq", "orders", "--rate", "nan"],
        ["letters", "--dlq", "nope"],
        ["jobs", "resume", 9],
    ):
        result = watch(*arguments)
        assert (result.status, result.out, result.err.count("\n")) == (2, "", 1), arguments
        assert "\x1b" not in result.err


def test_case_30_a_huge_slow_broker_is_read_in_pages_delays_no_other_and_shows_as_stale(sqs, watch):
    sqs.create("orders")
    with LargeBroker(2000) as large:
        watch.config["brokers"]["large"] = large.settings | {"timeout": "2s"}
        watch.set_queue("*", dead_letters="count")  # it has no AMQP
        watch.collect()
        large.page_s = 5
        with Service(watch.context()).running():
            sqs.send("orders", "x")
            eventually(lambda: watch.queue("orders")["depth"] == 1)
            eventually(lambda: watch.queue("service-1")["stale"])

    assert (len(watch.json("queues")), large.page_sizes, watch.queue("orders")["stale"]) == (2001, {500}, False)

"""Particular moments that the random fault test would seldom hit."""

import threading
import time

import pytest

from queuewatch.brokers.rabbitmq.management import Alarms, Management
from queuewatch.brokers.rabbitmq.sender import Publisher
from queuewatch.collectors import dlq_contents
from queuewatch.dlq import read_pass
from queuewatch.dlq.read_pass import DlqPass
from queuewatch.errors import BrokerError, StoreError
from queuewatch.replay.live_checks import LiveChecks
from queuewatch.store import leases
from tests.rig.rabbit import numbered
from tests.rig.waiting import eventually
from tests.rig.watch import done, job_counts
from tests.rig.wire_tap import WireTap


@pytest.mark.parametrize("command", [("capture",), ("replay", "--no-trial", "--rate", 0)], ids=lambda words: words[0])
def test_pausing_on_a_limited_dlq_first_stores_all_that_was_delivered(rabbit, watch, monkeypatch, command):
    monkeypatch.setattr("queuewatch.brokers.rabbitmq.reader.BATCH_BYTES", 200_000)
    rabbit.declare("orders.dlq", "quorum", delivery_limit=0)
    rabbit.work_queue(dlq="orders.dlq")
    rabbit.fail("orders", numbered(20) + [body * 10_000 for body in numbered(10)] + numbered(2980))
    watch.collect()
    remove = DlqPass.remove

    def pausing(self, batch):
        watch.sql("UPDATE jobs SET state = 'paused'")
        remove(self, batch)

    monkeypatch.setattr(DlqPass, "remove", pausing)

    assert watch.json(*command, "--dlq", "orders.dlq", "--yes")["state"] == "paused"
    assert 30 < len(watch.letters()) == 3010 - rabbit.depth("orders.dlq")


@pytest.mark.parametrize(("limit", "stored"), [(20, 30), (0, 10)])
def test_a_replay_reads_ahead_only_with_deliveries_to_spare_and_stores_it_all_when_it_fails(
    rabbit, watch, monkeypatch, limit, stored
):
    for module in ("throttle", "batch_source"):
        monkeypatch.setattr(f"queuewatch.replay.{module}.SEND_BATCH", 10)
    rabbit.declare("orders.dlq", "quorum", delivery_limit=limit)
    rabbit.work_queue(dlq="orders.dlq")
    rabbit.fail("orders", numbered(50))
    watch.collect()

    def unreachable(*_):
        raise BrokerError("the broker cannot be reached")

    with monkeypatch.context() as patch:
        patch.setattr(LiveChecks, "check_batch", unreachable)
        assert job_counts(watch.replay("--dlq", "orders.dlq")) == {"state": "paused", "not_yet_sent": 50}
    assert (len(watch.letters()), rabbit.depth("orders.dlq")) == (stored, 50 - stored)

    assert job_counts(watch.json("jobs", "resume", 1)[0]) == done(sent=50)
    assert rabbit.bodies("orders", 50) == numbered(50)


def test_confirms_are_recorded_although_storing_the_next_batch_fails(rabbit, watch, monkeypatch):
    for module in ("throttle", "batch_source"):
        monkeypatch.setattr(f"queuewatch.replay.{module}.SEND_BATCH", 10)
    rabbit.work_queue()
    rabbit.fail("orders", numbered(30))
    watch.collect()
    record = DlqPass.record

    def failing_after_the_first(self, *arguments, **options):
        if self.held:
            raise StoreError("the disk failed")
        return record(self, *arguments, **options)

    monkeypatch.setattr(DlqPass, "record", failing_after_the_first)

    assert job_counts(watch.replay("--dlq", "orders.dlq")) == {"state": "paused", "sent": 10, "not_yet_sent": 20}
    assert (rabbit.bodies("orders", 10), rabbit.bodies("orders.dlq", 20)) == (numbered(10), numbered(20, 10))


def test_letters_that_a_cut_connection_still_holds_are_not_taken_for_gone(rabbit, watch, pager, monkeypatch):
    rabbit.work_queue()
    rabbit.fail("orders", numbered(20))
    with WireTap(rabbit.node.port) as tap:
        rabbit.settings["url"] = rabbit.settings["url"].replace(f":{rabbit.node.port}", f":{tap.port}")
        watch.collect()
        finish = Publisher.finish

        def cutting(self):
            if self._batch:
                tap.cut_unnoticed_by_the_broker()
            return finish(self)

        with monkeypatch.context() as patch:
            patch.setattr(Publisher, "finish", cutting)
            job = watch.replay("--dlq", "orders.dlq")
        assert job_counts(job) == {"state": "paused", "in_doubt": 1, "not_yet_sent": 19}
        watch("collect")
        assert (len(watch.letters()), {call["status"] for call in pager.calls}) == (20, {"firing"})

        threading.Timer(2, tap.cut).start()
        job = eventually(lambda: [job for job in watch.json("jobs", "resume", job["id"]) if job["state"] == "done"])[0]

    assert job_counts(job) == done(sent=19, in_doubt=1)
    assert [letter["in_doubt"] for letter in watch.letters()] == [True]


def test_a_broker_crash_just_after_a_job_brings_back_nothing_unmarked_and_resolves_nothing(rabbit, watch, pager):
    rabbit.declare("orders.failed")
    rabbit.declare("orders")
    rabbit.policy("route", "^orders$", {"dead-letter-exchange": "", "dead-letter-routing-key": "orders.failed"})
    rabbit.fail("orders", numbered(50), dlq="orders.failed")
    eventually(lambda: rabbit.stats("orders").get("effective_policy_definition"))  # it comes with the statistics
    watch.collect()
    rabbit.await_written("orders.failed", 50)
    watch.replay("--id", *range(1, 41))

    rabbit.node.kill()
    rabbit.restart()
    watch("collect")
    watch.collect()

    assert len([letter for letter in watch.letters() if not letter["possible_duplicate"]]) == 10
    assert (watch.json("jobs")[0]["came_back"], {call["status"] for call in pager.calls}) == (0, {"firing"})


def test_a_slow_job_keeps_its_dlq_to_itself(rabbit, watch, monkeypatch):
    monkeypatch.setattr(leases, "TERM_S", 3)
    rabbit.work_queue()
    rabbit.fail("orders", numbered(40))
    watch.collect()
    context, stop = watch.context(), threading.Event()

    def keep_collecting():
        eventually(lambda: watch.sql("SELECT 1 FROM job_items WHERE state = 'sent'"))
        while not stop.wait(0.2):
            dlq_contents.collect_contents(context, "rabbit", stop, at_once=True)

    collector = threading.Thread(target=keep_collecting)
    collector.start()
    job = watch.replay("--dlq", "orders.dlq", "--rate", 5)
    stop.set()
    collector.join()

    assert job_counts(job) == done(sent=40)


def test_cases_29_and_33_a_large_dlq_is_held_in_small_parts_and_a_killed_replay_resumes(rabbit, watch, monkeypatch):
    watch.config["copying"] = {"max_letters": 3000}
    rabbit.work_queue()
    rabbit.fail("orders", numbered(16_000))
    record, most_held = DlqPass.record, []

    def noting(self, *arguments, **options):
        most_held.append(16_000 - rabbit.depth("orders.dlq") - self.dlq.dlq.removed)
        return record(self, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(DlqPass, "record", noting)
        watch.collect()
    assert max(most_held) == 3000

    dies_in_the_third_batch = (
        "import os; from queuewatch.store import journal; calls = [];"
        "record = journal.record;"
        "journal.record = lambda *a: calls.append(1) or (os.kill(os.getpid(), 9) if len(calls) == 3 else record(*a))"
    )
    assert (
        watch.spawn(
            "replay", "--dlq", "orders.dlq", "--no-trial", "--rate", 0, "--yes", before=dies_in_the_third_batch
        ).wait()
        == -9
    )
    rabbit.await_depth("orders.dlq", 16_000 - 2 * 500)
    [job] = watch.json("jobs", "resume", 1)

    assert job_counts(job) == done(sent=16_000 - 500, in_doubt=500)
    assert len(job["not_sent"][0]["ids"]) == rabbit.depth("orders.dlq") == 500
    assert rabbit.bodies("orders", 16_000) == numbered(16_000)


def test_case_29_a_capture_never_has_more_than_two_batches_unacknowledged(rabbit, watch, monkeypatch):
    watch.set_queue("orders.dlq", dead_letters="capture")
    rabbit.work_queue()
    rabbit.fail("orders", numbered(20_000))
    remove, removed, held = DlqPass.remove, [], []

    def noting(self, batch):
        held.append(20_000 - rabbit.depth("orders.dlq") - sum(removed))
        removed.append(len(batch))
        remove(self, batch)

    monkeypatch.setattr(DlqPass, "remove", noting)
    watch.collect()

    assert sum(removed) == 20_000 and max(held) <= 2 * read_pass.BATCH


def test_an_alarm_refuses_a_job_and_one_that_begins_after_the_checks_pauses_it(rabbit, watch, monkeypatch):
    rabbit.settings["timeout"] = "3s"
    rabbit.work_queue()
    rabbit.fail("orders", numbered(3))
    watch.collect()
    rabbit.control("set_vm_memory_high_watermark", "0")
    try:
        assert "memory alarm" in watch("replay", "--dlq", "orders.dlq", "--yes").err
        monkeypatch.setattr(Management, "alarms", lambda _: Alarms())
        job = watch.replay("--dlq", "orders.dlq")
    finally:
        rabbit.control("set_vm_memory_high_watermark", "0.4")

    assert job_counts(job) == {"state": "paused", "in_doubt": 1, "not_yet_sent": 2}
    assert "alarm blocks publishers" in job["reason"] and rabbit.depth("orders.dlq") == 3


def test_a_quorum_dlq_that_is_still_recovering_is_unknown_not_empty(rabbit, watch, pager):
    rabbit.unlimited_quorum("orders.dlq")
    rabbit.publish("orders.dlq", *numbered(50))
    rabbit.await_depth("orders.dlq", 50)
    watch.collect()
    letters = watch.letters()
    time.sleep(2)  # RabbitMQ itself forgets a quorum queue that was declared just before a crash

    rabbit.node.kill()
    rabbit.restart()
    eventually(lambda: watch("collect") and rabbit.stats("orders.dlq").get("messages_ready") == 50)

    assert (watch.letters(), len(pager.calls), rabbit.depth("orders.dlq")) == (letters, 1, 50)

"""A job that has to wait for its DLQ says so, and gives no estimate of the time left."""

from dataclasses import replace

import pytest

from tests.memory_broker.broker import MemoryBroker
from tests.rig.watch import done, job_counts


@pytest.fixture
def shown_in_each_wait(watch, clock):
    shown = []
    clock.listeners.append(lambda _: shown.extend((it["doing"], it["seconds_left"]) for it in watch.json("jobs")))
    return shown


def test_a_job_says_that_it_waits_for_the_depth_of_its_dlq(watch, dead_letters, shown_in_each_wait, monkeypatch):
    inspect = MemoryBroker.inspect

    def without_depth_until_the_job_has_waited(broker, key):
        facts = inspect(broker, key)
        job_exists, job_has_waited = watch.sql("SELECT id FROM jobs"), bool(shown_in_each_wait)
        if key.name == "orders.dlq" and job_exists and not job_has_waited:
            return replace(facts, ready=None)
        return facts

    dead_letters(3)
    monkeypatch.setattr(MemoryBroker, "inspect", without_depth_until_the_job_has_waited)

    job = watch.replay("--dlq", "orders.dlq", "--rate", 1)

    assert job_counts(job) == done(sent=3)
    assert shown_in_each_wait[0] == ("Waiting for the broker to report the depth of orders.dlq", None)
    assert shown_in_each_wait[-1] == (None, 1)

from threading import Event

import pytest

from queuewatch.collectors.dlq_contents import collect_contents
from queuewatch.replay.control import cancel_job, pause_job, resume_job
from queuewatch.replay.worker import run_job
from queuewatch.store import leases
from tests.rig.rabbit import numbered
from tests.rig.watch import done, job_counts


@pytest.mark.parametrize("mode", ["copy", "capture", "count"])
def test_a_paused_job_sends_and_holds_nothing_and_resumes_where_it_stopped(memory, watch, clock, dead_letters, mode):
    watch.set_queue("orders.dlq", dead_letters=mode)
    dead_letters(60)
    started = clock.now()
    clock.when(lambda: memory.depth("orders") >= 20, lambda: pause_job(watch.context(), 1))

    job = watch.replay("--dlq", "orders.dlq", "--rate", 10)

    assert job_counts(job) == {"state": "paused", "sent": 20, "not_yet_sent": 40}
    assert clock.now() - started == pytest.approx(2, abs=0.3)
    clock.advance(3600)
    watch.collect()
    assert (memory.bodies("orders"), memory.open_readers) == (numbered(20), 0)
    assert job_counts(watch.json("jobs", "resume", 1, "--rate", 0)[0]) == done(sent=60)
    assert (memory.bodies("orders"), memory.depth("orders.dlq")) == (numbered(60), 0)


def test_a_job_whose_process_has_gone_says_so_and_promises_no_end(memory, watch, clock, dead_letters):
    dead_letters(60)
    context, stop, while_running = watch.context(), Event(), []
    clock.when(lambda: memory.depth("orders") >= 10, lambda: pause_job(context, 1))
    watch.replay("--dlq", "orders.dlq", "--rate", 10)
    resume_job(context, 1)
    clock.when(lambda: memory.depth("orders") >= 30, lambda: (while_running.extend(watch.json("jobs")), stop.set()))

    run_job(context, 1, stop)

    assert [(job["doing"], job["seconds_left"]) for job in while_running] == [(None, 3)]
    [job] = watch.json("jobs")
    assert (job["state"], job["sent"], job["seconds_left"]) == ("running", 30, None)
    assert job["doing"] == "Interrupted. To continue it, start Queuewatch or run: queuewatch jobs resume 1"
    assert job["doing"] in watch("jobs").out
    with leases.hold(context.store, leases.name_for_a_service(context.store)):  # which is about to continue it
        assert watch.json("jobs")[0]["doing"] is None
    assert job_counts(watch.json("jobs", "resume", 1)[0]) == done(sent=60)


def test_a_cancelled_job_leaves_the_rest_for_another_job(memory, watch, clock, dead_letters):
    dead_letters(60)
    clock.when(lambda: memory.depth("orders") >= 20, lambda: cancel_job(watch.context(), 1))

    job = watch.replay("--dlq", "orders.dlq", "--rate", 10)

    assert (job["state"], job["selected"], job["sent"]) == ("cancelled", 60, 20)
    assert (memory.bodies("orders"), memory.bodies("orders.dlq")) == (numbered(20), numbered(40, start=20))
    assert watch("jobs", "resume", 1).status == 2
    assert job_counts(watch.replay("--dlq", "orders.dlq")) == done(sent=40)
    assert memory.bodies("orders") == numbered(60)


def test_a_collector_does_not_take_a_letter_that_is_being_put_back_for_a_new_failure(memory, watch, dead_letters):
    dead_letters(2)
    watch.json("capture", "--dlq", "orders.dlq", "--yes")
    context = watch.context()
    memory.on_step = lambda step: step == "confirm" and collect_contents(context, "memory", Event(), at_once=True)

    assert job_counts(watch.json("put-back", "--dlq", "orders.dlq", "--yes")) == done(sent=2)

    watch.collect()
    linked = watch.sql("SELECT letter_id, came_back_as FROM job_items WHERE job_id = 2 ORDER BY letter_id")
    assert linked == [(1, 3), (2, 4)]
    assert (len(watch.letters()), watch.queue("orders.dlq")["depth"]) == (2, 2)


def test_old_letters_are_left_out_until_included(memory, watch, clock):
    watch.config["replay"] = {"max_age": "1h"}
    memory.fail("orders", [b"x"])
    watch.collect()
    clock.advance(3601)

    assert job_counts(watch.replay("--dlq", "orders.dlq")) == done(left_out=1)
    assert job_counts(watch.replay("--dlq", "orders.dlq", "--include", "old")) == done(sent=1)

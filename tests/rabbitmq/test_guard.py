import itertools
import json
import time
import uuid
from collections import Counter

import pytest
from pika.spec import BasicProperties

from tests.rig.consumers import Consumer, always, never
from tests.rig.rabbit import numbered
from tests.rig.waiting import eventually
from tests.rig.watch import done, job_counts


def test_case_17_a_broken_consumer_stops_the_job_after_its_trial_and_a_fixed_one_gets_the_rate(rabbit, watch):
    """The mode that goes by the broker's statistics. `tests/jobs` has all three."""
    watch.set_queue("orders.dlq", dead_letters="count")
    rabbit.work_queue()
    rabbit.fail("orders", numbered(500))
    watch.collect()

    with Consumer(always).on_rabbitmq(rabbit, "orders") as consumer:
        result = watch("replay", "--dlq", "orders.dlq", "--rate", 20, "--yes", "--json")
        job = result.json
        assert (result.status, job_counts(job)) == (1, {"state": "paused", "sent": 10, "not_yet_sent": 490})
        assert (job["came_back"], consumer.rejected) == (10, numbered(10))
        assert "the trial's 10 letters" in job["reason"]

        consumer.fails, consumer.times = never, []
        resumed = watch.spawn("jobs", "resume", job["id"])
        eventually(lambda: len(consumer.handled) >= 100, 90)
        [job] = watch.json("jobs")
        assert job["seconds_left"] >= job["not_yet_sent"] / 20
        assert job["sent"] <= 20 * (time.monotonic() - consumer.times[0]) + 4
        watch("jobs", "change", job["id"], "--rate", 1000)
        assert resumed.wait() == 0
        assert sorted(consumer.handled) == numbered(500)
        assert [body for body in consumer.handled if body not in numbered(10)] == numbered(490, start=10)

    [job] = watch.json("jobs")
    assert (job_counts(job), job["rate"], job["came_back"], job["outcome"]) == (done(sent=500), 1000, 0, "clear")
    watch.collect()
    assert watch.queue("orders.dlq")["depth"] == 0


def test_a_job_learns_which_tenant_its_consumer_fails_on_and_goes_on_without_that_ones_letters(rabbit, watch):
    tenants = ["globex"] * 20 + ["acme"] * 20 + ["initech"] * 20
    orders = [json.dumps({"order": 7000 + n, "tenant": tenant}).encode() for n, tenant in enumerate(tenants)]
    watch.set_queue("orders", replay_watch="2s")
    rabbit.work_queue()
    rabbit.fail("orders", orders)
    watch.collect()

    with Consumer(lambda body: b"acme" in body).on_rabbitmq(rabbit, "orders") as consumer:
        job = watch.json("replay", "--dlq", "orders.dlq", "--rate", 0, "--yes")
        [trial], back = job["trials"], len(consumer.rejected)
        assert (job["state"], trial["values"], trial["guess"]) == ("paused", ["tenant = acme"], False)
        [job] = watch.json("jobs", "resume", job["id"], "--leave-out", trial["offer"]["key"])

    assert (job_counts(job), job["came_back"]) == (done(sent=40 + back, left_out=20 - back), back)
    assert (sorted(consumer.handled), len(consumer.rejected)) == (orders[:20] + orders[40:], back)
    assert sorted(rabbit.bodies("orders.dlq", 20)) == orders[20:40]


def test_letters_that_start_coming_back_in_mid_run_pause_the_job(rabbit, watch, kind):
    rabbit.work_queue(dlq_kind=kind)
    rabbit.fail("orders", numbered(3000))
    watch.collect()

    with Consumer(lambda body: body >= b"letter 000100").on_rabbitmq(rabbit, "orders"):
        job = watch.replay("--dlq", "orders.dlq", "--rate", 100)
        assert job["state"] == "paused" and 100 < job["sent"] < 1500 and job["came_back"] >= 3
        assert job_counts(watch.json("jobs", "resume", job["id"], "--tolerate", 100, "--rate", 0)[0]) == done(sent=3000)


def test_other_letters_that_arrive_meanwhile_do_not_pause_it(rabbit, watch):
    rabbit.work_queue()
    rabbit.fail("orders", numbered(300))
    watch.collect()

    with Consumer(lambda body: body == b"live").on_rabbitmq(rabbit, "orders") as consumer:
        job = watch.spawn("replay", "--dlq", "orders.dlq", "--rate", 40, "--no-trial", "--yes")
        eventually(lambda: len(consumer.handled) >= 40)  # with fewer, the unrelated letters would look like returns
        rabbit.publish("orders", *[b"live"] * 20)

        assert job.wait() == 0
    assert (watch.json("jobs")[0]["came_back"], len(watch.letters())) == (0, 20)


@pytest.mark.parametrize(("wraps", "verdict"), [(b"", "came back"), (b"error: ", "the same ones, rewritten")])
def test_letters_that_a_framework_parks_itself_stop_the_trial_even_of_another_target(rabbit, watch, wraps, verdict):
    def park(channel, _, body):
        headers = {"tenant": "acme", "x-exception-message": f"boom at {time.time()}", "traceparent": str(time.time())}
        channel.basic_publish("", "orders_error", wraps + body, BasicProperties(headers=headers, delivery_mode=2))

    watch.set_queue("orders_error", origin="orders")
    for name in ("orders", "orders.v2", "orders_error"):
        rabbit.declare(name)
    for body in numbered(30):
        park(rabbit.channel, None, body)
    watch.collect()

    with Consumer(always).on_rabbitmq(rabbit, "orders.v2", park):
        job = watch.json("replay", "--dlq", "orders_error", "--to", "orders.v2", "--yes")

    assert (job["state"], job["sent"]) == ("paused", 10)
    assert verdict in job["reason"] and bool(job["came_back"]) == (not wraps)


def test_letters_that_are_parked_under_new_message_ids_are_recognised_while_the_job_watches(rabbit, watch):
    def park(channel, _, body):
        channel.basic_publish("", "orders.dlq", body, BasicProperties(message_id=uuid.uuid4().hex, delivery_mode=2))

    watch.set_queue("orders.dlq", origin="orders")
    for name in ("orders", "orders.dlq"):
        rabbit.declare(name)
    for body in numbered(25):
        park(rabbit.channel, None, body)
    watch.collect()

    with Consumer(always).on_rabbitmq(rabbit, "orders", park) as consumer:
        job = watch.json("replay", "--dlq", "orders.dlq", "--yes")
        assert (job["state"], job["sent"]) == ("paused", 10) and job["came_back"]
        rabbit.await_depth("orders.dlq", 25)
        consumer.fails = never
        assert watch("jobs", "resume", job["id"]).status == 0
    park(rabbit.channel, None, numbered(1)[0])
    watch.collect()

    assert sorted(consumer.handled) == numbered(25)
    assert ([letter["replays"] for letter in watch.letters()], watch.json("jobs")[0]["outcome"]) == ([0], "clear")


def test_the_watch_waits_for_a_consumer_and_holds_nothing_meanwhile(rabbit, watch):
    rabbit.work_queue()
    rabbit.fail("orders", numbered(30))
    watch.collect()

    job = watch.spawn("replay", "--dlq", "orders.dlq", "--yes")

    eventually(lambda: [job["doing"] for job in watch.json("jobs")] == ["Waiting for orders to get to the trial"])
    assert (rabbit.depth("orders"), rabbit.depth("orders.dlq")) == (10, 20)
    watch("jobs", "change", 1, "--no-trial")
    assert job.wait() == 0


def test_cases_19_and_20_one_history_across_replays_and_the_fourth_is_held(rabbit, watch, kind):
    rabbit.work_queue(kind=kind, dlq_kind=kind)
    rabbit.fail("orders", [b"poison"])
    for _ in range(3):
        watch.collect()
        assert job_counts(watch.replay("--dlq", "orders.dlq")) == done(sent=1)
        rabbit.take("orders", 1, reject=True)
        rabbit.await_depth("orders.dlq", 1)
    watch.collect()

    assert job_counts(watch.replay("--dlq", "orders.dlq")) == done(left_out=1)

    [letter] = watch.letters()
    assert letter["replays"] == 3
    assert job_counts(watch.replay("--id", letter["id"], "--include", "attempts")) == done(sent=1)
    history = [event["what"] for event in watch.json("show", 1)["history"]]
    assert history == ["failed", *["sent", "came back"] * 3, "sent", "not seen again"]


def test_the_trial_takes_letters_of_every_cause(rabbit, watch, kind):
    watch.set_queue("orders", replay_watch="2s")  # a trial of which only some come back is watched to its end
    rabbit.unlimited_quorum("orders.dlq") if kind == "quorum" else rabbit.declare("orders.dlq")
    rabbit.work_queue(dlq="orders.dlq")
    for name in ("created", "paid", "refunded"):
        rabbit.fail("orders", [name.encode() + body for body in numbered(30)], properties=BasicProperties(type=name))
    watch.collect()

    with Consumer(lambda body: body.startswith(b"refunded")).on_rabbitmq(rabbit, "orders") as consumer:
        job = watch.json("replay", "--dlq", "orders.dlq", "--yes")
        eventually(lambda: len(consumer.times) == 10)
        assert job_counts(job) == {"state": "paused", "sent": 10, "not_yet_sent": 80}
        assert sorted(Counter(body[:4] for body in consumer.handled + consumer.rejected).values()) == [3, 3, 4]
        watch("jobs", "resume", job["id"])

    assert len(consumer.rejected) == len(set(consumer.rejected)) >= 6  # the second trial took other letters


def retry_by_copying(rabbit, delay_s):
    """As most frameworks do: the consumer copies a failure to a delay queue that it makes, and acknowledges it."""

    def park(channel, properties, body):
        retries = (properties.headers or {}).get("x-retry-count", 0)
        arguments = {
            "x-message-ttl": delay_s * 1000,
            "x-dead-letter-exchange": "",
            "x-dead-letter-routing-key": "orders",
        }
        channel.queue_declare("q7", durable=True, arguments=arguments)
        again = BasicProperties(headers={"x-retry-count": retries + 1}, delivery_mode=2)
        channel.basic_publish("", "parked.dlq" if retries else "q7", body, again)

    rabbit.declare("orders")
    rabbit.declare("parked.dlq")
    rabbit.publish("parked.dlq", *numbered(36))
    return park


def test_a_delay_queue_that_appears_with_the_trial_holds_it_and_returns_keep_their_origin(rabbit, watch):
    park = retry_by_copying(rabbit, 35)
    watch.collect()

    with Consumer(always).on_rabbitmq(rabbit, "orders", park) as consumer:
        plan = watch.json("replay", "--dlq", "parked.dlq", "--to", "orders", "--dry-run")
        job = watch.json("replay", "--dlq", "parked.dlq", "--to", "orders", "--yes")
        rabbit.await_depth("parked.dlq", 36)

    assert plan["watch_s"] == 180 and "nothing shows how long its retries take" in plan["notes"][0]
    assert job_counts(job) == {"state": "paused", "sent": 10, "not_yet_sent": 26} and len(set(consumer.rejected)) == 10
    watch.set_queue("parked.dlq", owner="shop")
    watch.config["masking"] = {"fields": ["iban"]}  # so that the letters are read again
    watch.collect()
    assert [letter["origin"] for letter in watch.letters() if letter["replays"]] == ["orders"] * 10
    plan = watch.json("replay", "--id", *watch.json("jobs")[0]["came_back_ids"], "--dry-run")
    assert "because earlier replays came back after 3" in plan["notes"][0]


def test_the_configuration_sets_the_watch(rabbit, watch):
    watch.set_queue("orders", replay_watch="2m")
    rabbit.work_queue()
    rabbit.fail("orders", numbered(30))
    watch.collect()

    plans = [watch.json("replay", "--dlq", "orders.dlq", "--dry-run", *more) for more in ([], ["--no-trial"])]

    assert [plan["watch_s"] for plan in plans] == [120, None]


def test_a_trial_that_is_still_being_retried_at_the_end_of_its_watch_pauses_the_job(rabbit, watch):
    watch.set_queue("orders", replay_watch="3s")
    park = retry_by_copying(rabbit, 3600)
    watch.collect()

    with Consumer(always).on_rabbitmq(rabbit, "orders", park):
        job = watch.json("replay", "--dlq", "parked.dlq", "--to", "orders", "--yes")

    assert job_counts(job) == {"state": "paused", "sent": 10, "not_yet_sent": 26}
    assert "q7 gained 10 messages with the trial" in job["reason"]


def test_resuming_sends_the_failed_trial_again_also_from_a_dlq_that_cannot_be_listed(rabbit, watch):
    rabbit.declare("orders.dlq", "quorum", delivery_limit=20)
    rabbit.work_queue(dlq="orders.dlq")
    rabbit.fail("orders", numbered(36))
    watch.collect()

    with Consumer(always).on_rabbitmq(rabbit, "orders") as consumer:
        job = watch.json("replay", "--dlq", "orders.dlq", "--yes")
        assert job_counts(job) == {"state": "paused", "sent": 10, "not_yet_sent": 26}
        rabbit.await_depth("orders.dlq", 36)
        consumer.fails = never
        result = watch("jobs", "resume", job["id"], "--json")

    [job] = result.json
    assert (result.status, job_counts(job), job["outcome"]) == (0, done(sent=36), "clear")
    assert (sorted(consumer.handled), rabbit.depth("orders.dlq")) == (numbered(36), 0)
    history = [event["what"] for event in watch.json("show", 1)["history"]]
    assert history == ["failed", "sent", "came back", "sent", "not seen again"]


@pytest.mark.parametrize("listed", [True, False])
def test_a_trial_that_a_crash_interrupts_is_judged_by_the_next_process(rabbit, watch, listed):
    rabbit.declare("orders.dlq", *([] if listed else ["quorum"]), **({} if listed else {"delivery_limit": 20}))
    rabbit.work_queue(dlq="orders.dlq")
    rabbit.fail("orders", numbered(36))
    watch.collect()
    first = watch.spawn("replay", "--dlq", "orders.dlq", "--yes")
    eventually(lambda: [job["doing"] for job in watch.json("jobs")] == ["Waiting for orders to get to the trial"], 90)
    first.kill()
    first.wait()
    rabbit.take("orders", 10, reject=True)
    rabbit.await_depth("orders.dlq", 36)

    with Consumer().on_rabbitmq(rabbit, "orders") as consumer:
        [job] = watch.json("jobs", "resume", 1)
        assert (job_counts(job), job["came_back"]) == ({"state": "paused", "sent": 10, "not_yet_sent": 26}, 10)
        [job] = watch.json("jobs", "resume", 1)

    assert (job_counts(job), job["outcome"], sorted(consumer.handled)) == (done(sent=36), "clear", numbered(36))


def test_letters_that_keep_arriving_in_a_priority_dlq_are_not_taken_for_returns(rabbit, watch):
    watch.set_queue("orders", replay_watch="10s")  # while other messages fail, a trial is watched to its end
    rabbit.declare("orders.dlq", max_priority=5)
    rabbit.work_queue(dlq="orders.dlq")
    rabbit.fail("orders", numbered(300))
    watch.collect()
    [cause] = watch.json("causes")
    urgent = BasicProperties(priority=5, type="urgent", delivery_mode=2)

    with Consumer(lambda body: body.startswith(b"live")).on_rabbitmq(rabbit, "orders") as consumer:
        job = None
        for number in itertools.count():
            rabbit.publish("orders", b"live %d" % number, properties=urgent)
            time.sleep(0.1)
            if number == 80:
                job = watch.spawn("replay", "--cause", cause["id"], "--yes")
            if job and job.poll() is not None:
                break

    [job] = watch.json("jobs")
    assert (job_counts(job), job["came_back"], job["outcome"]) == (done(sent=300), 0, "clear")
    assert sorted(consumer.handled) == numbered(300)

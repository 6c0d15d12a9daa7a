import json
import threading
import time
from dataclasses import replace

import pytest

from queuewatch.brokers.aws import broker
from queuewatch.brokers.aws.traits import traits_of
from tests.rig.sqs import aws_error, once, texts
from tests.rig.watch import done, job_counts


@pytest.fixture(autouse=True)
def orders(sqs):
    sqs.create("orders", dlq="orders-dlq")


def test_case_31_all_250_are_listed_once_despite_empty_replies_and_repeats(sqs, relay, watch):
    sqs.fail("orders", texts(250))
    replies = []

    def unreliable(request, pass_on):
        if len(replies) % 7 == 3:
            replies.append((200, {}))
        else:
            replies.append(replies[-1] if len(replies) % 7 == 5 else pass_on(request))
        return replies[-1]

    relay.meddle["ReceiveMessage"] = unreliable
    watch.collect()
    watch.collect()

    assert sorted(row[0].decode() for row in watch.sql("SELECT body FROM messages")) == texts(250)
    assert {(letter["origin"], letter["attempts"]) for letter in watch.letters()} == {("orders", 1)}
    left = sqs.drain("orders-dlq")
    assert len(left) == 250
    assert {message["Attributes"]["ApproximateReceiveCount"] for message in left} == {"3"}  # read once, not twice


@pytest.mark.parametrize(("middle", "told_in"), [("middle-dlq", "coverage"), ("middle", "role_explanation")])
def test_a_redrive_target_with_a_redrive_policy_of_its_own_is_never_read(sqs, watch, middle, told_in):
    sqs.create(middle, dlq="last")
    sqs.create("first", dlq=middle)
    sqs.send(middle, "x")

    for _ in range(3):
        watch.collect()

    assert "redrive policy of its own" in watch.queue(middle)[told_in]
    assert (sqs.depth(middle), sqs.depth("last"), watch.letters()) == (1, 0, [])


def test_a_dlq_that_someone_else_is_reading_is_left_alone(sqs, watch):
    sqs.fail("orders", texts(3))
    sqs.receive("orders-dlq", count=1)

    watch.collect()

    assert watch.letters() == []
    assert "someone else is reading" in watch.queue("orders-dlq")["coverage"]


def test_a_login_that_may_not_receive_counts_and_alerts(sqs, relay, watch, pager):
    sqs.fail("orders", ["x"])
    relay.meddle["ReceiveMessage"] = aws_error("AccessDenied", 403)

    watch.collect()

    assert "need sqs:ReceiveMessage on orders-dlq" in watch.queue("orders-dlq")["coverage"]
    assert pager.story() == [("firing", "dead_letters", "orders-dlq")]


def test_copying_stops_at_the_monthly_budget(sqs, relay, watch):
    sqs.settings["monthly_copy_requests"] = 10
    sqs.fail("orders", texts(100))
    watch.collect()
    sqs.fail("orders", ["one more"])
    watch.collect()

    assert relay.actions.count("ReceiveMessage") + relay.actions.count("ChangeMessageVisibilityBatch") == 10
    assert watch.queue("orders-dlq")["coverage"].startswith(
        "50 of 101 on the broker are listed, as a sample. The rest are only counted"
    )


def test_a_delete_that_succeeds_without_deleting_makes_no_second_letter(sqs, relay, watch):
    watch.set_queue("orders-dlq", dead_letters="capture")
    sqs.fail("orders", texts(3))

    def only_releases(request, _):
        for entry in request["Entries"]:
            sqs.client.change_message_visibility(
                QueueUrl=sqs.urls["orders-dlq"], ReceiptHandle=entry["ReceiptHandle"], VisibilityTimeout=0
            )
        return 200, {"Successful": [{"Id": entry["Id"]} for entry in request["Entries"]], "Failed": []}

    relay.meddle["DeleteMessageBatch"] = once(only_releases)
    watch.collect()
    watch.collect()

    assert (len(watch.letters()), sqs.depth("orders-dlq")) == (3, 0)
    assert job_counts(watch.replay("--dlq", "orders-dlq")) == done(sent=3)


def test_a_fifo_dlq_states_its_coverage_and_capture_reaches_the_rest(sqs, watch):
    sqs.create("jobs.fifo", dlq="jobs-dlq.fifo")
    sqs.fail("jobs.fifo", texts(100), MessageGroupId="one")
    watch.collect()
    coverage = watch.queue("jobs-dlq.fifo")["coverage"]

    assert coverage == "10 of 100 on the broker are listed, at most the first 10 of each group."
    assert job_counts(watch.json("capture", "--dlq", "jobs-dlq.fifo", "--yes")) == done(sent=100)
    assert (len(watch.letters()), sqs.depth("jobs-dlq.fifo")) == (100, 0)
    assert job_counts(watch.replay("--dlq", "jobs-dlq.fifo")) == done(sent=100)
    assert sqs.bodies("jobs.fifo") == texts(100)


@pytest.mark.parametrize(("read", "deliveries"), [("release", 1), ("peek", 0)])
def test_a_pass_that_breaks_off_counts_as_a_delivery_unless_it_only_peeks(
    sqs, relay, watch, monkeypatch, read, deliveries
):
    monkeypatch.setattr(broker, "traits_of", lambda *it, **named: replace(traits_of(*it, **named), read=read))
    sqs.fail("orders", ["x"])
    relay.meddle["ReceiveMessage"] = lambda request, pass_on: aws_error("InvalidParameterValue", 400)()

    watch("collect")

    [(state,)] = watch.sql("SELECT dlq FROM queues WHERE name = 'orders-dlq'")
    assert "InvalidParameterValue" in json.loads(state)["error"]
    assert json.loads(state)["deliveries"] == deliveries


def test_sigterm_during_a_read_makes_its_letters_visible_again(sqs, relay, watch):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", texts(25))
    received, terminated = [], threading.Event()

    def slow_once_all_are_held(request, pass_on):
        if len(received) == 25:
            process.terminate()
            terminated.set()
            time.sleep(2)
        reply = pass_on(request)
        received.extend(reply[1].get("Messages", []))
        return reply

    relay.meddle["ReceiveMessage"] = slow_once_all_are_held
    process = watch.spawn("run")

    assert terminated.wait(60) and process.wait(15) == 0
    assert sqs.attributes("orders-dlq")["ApproximateNumberOfMessages"] == "25"
    assert "Traceback" not in watch.output()

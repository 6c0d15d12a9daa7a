import json
import time

import pytest

from tests.rig.consumers import Consumer, always, never
from tests.rig.sqs import aws_error, texts
from tests.rig.waiting import eventually
from tests.rig.watch import done, job_counts


def test_case_17_a_broken_consumer_stops_the_job_after_its_trial(sqs, watch, monkeypatch):
    monkeypatch.setattr("queuewatch.brokers.aws.traits.STATS_LAG_S", 3)  # the emulator's counts are never behind
    sqs.create("orders", dlq="orders-dlq", VisibilityTimeout="1")
    sqs.fail("orders", texts(60))
    watch.collect()

    with Consumer(always).on_sqs(sqs, "orders") as consumer:
        job = watch.json("replay", "--dlq", "orders-dlq")
        assert job_counts(job) == {"state": "paused", "sent": 10, "not_yet_sent": 50} and job["came_back"]
        consumer.fails = never
        [job] = watch.json("jobs", "resume", job["id"])

    assert (job_counts(job), job["outcome"]) == (done(sent=60), "clear")
    assert (len(consumer.rejected), sorted(consumer.handled)) == (10, texts(60))


def test_case_19_one_history_across_new_message_ids(sqs, watch):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", ["poison"])
    for _ in range(3):
        watch.collect()
        assert job_counts(watch.replay("--dlq", "orders-dlq")) == done(sent=1)
        sqs.reject_all("orders")
    watch.collect()

    assert job_counts(watch.replay("--dlq", "orders-dlq")) == done(left_out=1)
    assert [event["what"] for event in watch.json("show", 4)["history"]] == ["failed", *["sent", "came back"] * 3]


def test_cases_10_and_32_a_fifo_move_whose_sends_outlast_its_receipts(sqs, relay, watch, monkeypatch):
    monkeypatch.setattr("queuewatch.brokers.aws.reader.LONG_HOLD_S", 2)
    sqs.create("jobs.fifo", dlq="jobs-dlq.fifo")
    groups = {"big": texts(1000), "small": texts(500, start=1000)}
    for group, bodies in groups.items():
        sqs.send("jobs.fifo", *bodies, MessageGroupId=group)
    sqs.reject_all("jobs.fifo")
    watch.collect()
    assert watch.queue("jobs-dlq.fifo")["coverage"].startswith(
        "20 of 1,500 on the broker are listed, at most the first 10"
    )
    expiry, refused = {}, []

    def receive(request, pass_on):
        reply = pass_on(request)
        expiry.update(
            {m["ReceiptHandle"]: time.time() + request["VisibilityTimeout"] for m in reply[1].get("Messages", [])}
        )
        return reply

    def needing_a_live_receipt(request, pass_on):
        lapsed = [entry for entry in request["Entries"] if expiry[entry["ReceiptHandle"]] < time.time()]
        live = [entry for entry in request["Entries"] if entry not in lapsed]
        expiry.update({entry["ReceiptHandle"]: time.time() + entry.get("VisibilityTimeout", 0) for entry in live})
        refused.extend(lapsed)
        failed = [{"Id": entry["Id"], "Code": "InvalidParameterValue", "SenderFault": True} for entry in lapsed]
        return 200, (pass_on(request | {"Entries": live})[1] if live else {"Successful": []}) | {"Failed": failed}

    def slow_at_times(request, pass_on):
        if any(entry["MessageBody"].endswith(("0333", "1499")) for entry in request["Entries"]):
            time.sleep(2.5)
        return pass_on(request)

    relay.meddle = {"ReceiveMessage": receive, "SendMessageBatch": slow_at_times}
    relay.meddle |= dict.fromkeys(["DeleteMessageBatch", "ChangeMessageVisibilityBatch"], needing_a_live_receipt)

    assert job_counts(watch.replay("--dlq", "jobs-dlq.fifo")) == done(sent=1500)

    arrived = sqs.drain("jobs.fifo")
    assert refused and sqs.depth("jobs-dlq.fifo") == 0
    for group, bodies in groups.items():
        assert [message["Body"] for message in arrived if message["Attributes"]["MessageGroupId"] == group] == bodies


def test_a_job_says_that_it_waits_for_a_letter_that_is_in_flight_and_then_sends_it(sqs, watch):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", texts(3))
    watch.collect()
    [held] = sqs.receive("orders-dlq", visibility=200, count=1)
    waiting = ("Waiting for messages that are in flight to return to orders-dlq", None)

    def shown():
        return [(job["doing"], job["seconds_left"]) for job in watch.json("jobs")]

    short_polls = "from queuewatch.brokers.aws import reader; reader.LONG_POLL_S = 0"
    replay = watch.spawn("replay", "--dlq", "orders-dlq", "--no-trial", "--yes", before=short_polls)
    eventually(lambda: shown() == [waiting])
    release = {"ReceiptHandle": held["ReceiptHandle"], "VisibilityTimeout": 0}
    sqs.client.change_message_visibility(QueueUrl=sqs.urls["orders-dlq"], **release)

    assert replay.wait() == 0 and shown() != [waiting]
    assert sorted(sqs.bodies("orders")) == texts(3)


def test_a_letter_that_was_put_back_keeps_its_attributes_and_its_origin(sqs, watch):
    sqs.create("orders", dlq="orders-dlq")
    attributes = {"blob": {"DataType": "Binary.x", "BinaryValue": b"\0\xff"}}
    sqs.fail("orders", ["x"], MessageAttributes=attributes)
    watch.collect()
    [before] = watch.letters()
    watch("capture", "--dlq", "orders-dlq", "--yes")

    assert job_counts(watch.json("put-back", "--dlq", "orders-dlq")) == done(sent=1)
    watch.collect()

    [after] = watch.letters()
    assert after == before | {"id": 2, "arrived_at": after["arrived_at"], "expires_at": after["expires_at"]}
    assert [event["what"] for event in watch.json("show", 2)["history"]] == ["failed", "put back"]
    assert job_counts(watch.replay("--dlq", "orders-dlq")) == done(sent=1)
    assert sqs.drain("orders")[0]["MessageAttributes"] == attributes


def test_export_and_import_keep_typed_attributes(sqs, watch, tmp_path):
    sqs.create("orders", dlq="orders-dlq")
    attributes = {
        "blob": {"DataType": "Binary.x", "BinaryValue": b"\0\xff"},
        "n": {"DataType": "Number", "StringValue": "1"},
    }
    sqs.fail("orders", ["ü\r\n"], MessageAttributes=attributes)
    watch.collect()
    watch("export", "--id", 1, "-o", tmp_path / "out.jsonl")
    sqs.drain("orders-dlq")
    watch.collect()

    assert watch.json("import", tmp_path / "out.jsonl")["imported"] == 1
    assert job_counts(watch.replay("--dlq", "orders-dlq")) == done(sent=1)
    assert [(got["Body"], got["MessageAttributes"]) for got in sqs.drain("orders")] == [("ü\r\n", attributes)]


def test_counts_that_lag_after_a_replay_do_not_raise_the_alert_again(sqs, relay, watch, pager):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", texts(5))
    watch.collect()
    frozen = {sqs.urls[name]: {"Attributes": sqs.attributes(name)} for name in sqs.urls}
    relay.meddle["GetQueueAttributes"] = lambda request, _: (200, frozen[request["QueueUrl"]])

    watch.replay("--dlq", "orders-dlq")
    for _ in range(2):
        watch.collect()

    assert [call["status"] for call in pager.calls] == ["firing", "resolved"]


@pytest.mark.parametrize("mishap", ["denied", "deleted"])
def test_a_dlq_stays_one_when_its_source_cannot_be_seen(sqs, relay, watch, pager, mishap):
    sqs.create("orders", dlq="pit")
    sqs.fail("orders", ["x"])
    watch.collect()
    if mishap == "deleted":
        sqs.client.delete_queue(QueueUrl=sqs.urls["orders"])
    else:
        relay.meddle["GetQueueAttributes"] = lambda request, pass_on: (
            aws_error("AccessDenied", 403)() if request["QueueUrl"].endswith("orders") else pass_on(request)
        )

    watch.collect()

    assert (len(pager.calls), watch.letters()[0]["origin"]) == (1, "orders")


def test_no_job_reads_a_queue_once_it_is_declared_to_be_work(sqs, watch):
    sqs.create("orders", dlq="overflow")
    sqs.fail("orders", ["x"])
    watch.collect()
    watch.set_queue("overflow", role="work")

    assert "is never read" in watch("replay", "--id", 1, "--yes").err
    watch.collect()
    assert (watch.letters(), sqs.depth("overflow")) == ([], 1)


def test_a_few_letters_go_at_once_into_a_queue_whose_failures_take_long(sqs, watch):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", texts(12))
    policy = json.loads(sqs.attributes("orders")["RedrivePolicy"]) | {"maxReceiveCount": 5}
    slow = {"VisibilityTimeout": "300", "RedrivePolicy": json.dumps(policy)}
    sqs.client.set_queue_attributes(QueueUrl=sqs.urls["orders"], Attributes=slow)
    sqs.send("orders", "live")
    assert sqs.receive("orders", visibility=300)
    watch.collect()

    plan = watch.json("replay", "--dlq", "orders-dlq", "--dry-run")
    watch.spawn("replay", "--dlq", "orders-dlq")

    assert plan["notes"][0].startswith("It sends them all, and then watches orders for about 25 min")
    eventually(
        lambda: [(job_counts(job), job["outcome"]) for job in watch.json("jobs")] == [(done(sent=12), "watching")]
    )

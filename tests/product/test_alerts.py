import json
import subprocess
import sys
import time
from pathlib import Path

from pika.spec import BasicProperties
from playwright.sync_api import expect

from queuewatch.alerts.heartbeat import beat
from tests.product.letter_pages import chart
from tests.rig.pager import LocalServer
from tests.rig.rabbit import numbered
from tests.rig.sqs import texts
from tests.rig.waiting import eventually

TRACES = Path(__file__).parents[2] / "scripts" / "queue-traces"


def collect_until(watch, condition):
    eventually(lambda: time.sleep(1) or watch.collect() or condition(), 60)


def test_case_23_a_new_kind_of_failure_makes_one_notice_that_holds_no_payload(rabbit, watch, pager):
    def fail(error):
        headers = {"x-exception-message": error, "x-original-exchange": "", "x-original-routingKey": "orders"}
        rabbit.fail("orders", [b"the payload"], properties=BasicProperties(headers=headers))
        watch.collect()
        watch.collect()

    rabbit.work_queue()
    fail("No stock for order 48211")
    fail("No stock for order 48212")
    assert len(pager.calls) == 1

    fail("The login was refused; password=hunter-two")

    first, second = pager.calls
    assert (second["rule"], second["severity"]) == ("dead_letters", "notice") and second["key"] != first["key"]
    [cause] = [it for it in watch.json("causes") if "The login was refused" in it["summary"]]
    assert second["details"][0] == f"1 letter: An error (cause {cause['id']})"
    assert any("The login was refused" in line for alert in watch.json("alerts") for line in alert["details"])
    assert not any(text in repr(pager.calls) for text in ("hunter-two", "48211", "payload"))


def test_cases_24_and_28_arrivals_by_redrive_page_on_top_of_a_standing_backlog(sqs, watch, pager):
    sqs.create("orders", dlq="orders-dlq")
    watch.set_queue("orders-dlq", dead_letters="count")
    sqs.send("orders-dlq", *texts(3000))
    watch.collect()
    sqs.fail("orders", texts(200))
    watch.collect()
    watch.collect()

    assert [call["severity"] for call in pager.calls] == ["notice", "page"]
    assert "200 letters arrived in the last 5 min" in pager.calls[1]["details"]


def test_case_27_an_old_backlog_pages_only_once_its_progress_stops_and_then_recovers(rabbit, watch, pager):
    rabbit.declare("orders")
    watch.set_queue("orders", stalled_after="8s")
    rabbit.publish("orders", *numbered(300), properties=BasicProperties(timestamp=int(time.time()) - 7200))
    for _ in range(8):
        rabbit.take("orders", 20)
        watch.collect()
        time.sleep(1)
    assert pager.calls == []

    collect_until(watch, lambda: pager.calls)
    rabbit.take("orders", 140)
    collect_until(watch, lambda: len(pager.calls) == 2)

    assert pager.story() == [("firing", "stalled", "orders"), ("resolved", "stalled", "orders")]
    assert [firing["rule"] for firing in watch.json("alerts", "backtest")] == ["stalled"]
    watch.set_queue("orders", rules={"stalled": "notice", "too_old": "off"})
    assert [firing["severity"] for firing in watch.json("alerts", "backtest")] == ["notice"]


def test_case_5_on_call_is_paged_before_retention_destroys_a_letter(sqs, watch, pager):
    sqs.create("orders-dlq", MessageRetentionPeriod="120")
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", ["x"])
    watch.collect()
    watch.sql("UPDATE letters SET arrived_at = arrived_at - 90")
    watch.collect()
    watch("capture", "--dlq", "orders-dlq", "--yes")
    watch.collect()

    assert pager.story()[1:] == [("firing", "expiring", "orders-dlq"), ("resolved", "expiring", "orders-dlq")]


def test_dead_letters_that_were_there_at_installation_give_one_summary(sqs, watch, pager):
    watch.set_queue("*", critical=True, dead_letters="count")
    for number in range(60):
        sqs.create(f"q{number}-dlq")
        sqs.send(f"q{number}-dlq", "x")
    watch.collect()
    watch.collect()

    [summary] = pager.calls
    assert (summary["summary"], summary["severity"], len(summary["alerts"])) == (
        "60 queues on sqs have dead letters",
        "notice",
        60,
    )


def test_a_failing_channel_is_reported_through_the_others_and_retry_after_is_honoured(sqs, watch, pager):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", ["x"])
    answers, calls = [(500, b"")] * 2 + [(429, b"", {"Retry-After": "6"})], []

    def respond(*request):
        calls.append(time.monotonic())
        return answers.pop(0) if answers else (200, b"")

    with LocalServer(respond) as flaky:
        watch.config["alerts"]["channels"]["flaky"] = {"type": "webhook", "url": flaky.url}
        eventually(lambda: watch("collect").status == 0 and len(pager.calls) == 3)

    assert pager.story()[1:] == [("firing", "channel", None), ("resolved", "channel", None)]
    assert len(calls) == 4 and calls[3] - calls[2] >= 6


def test_the_heartbeat_goes_out_only_while_passes_are_being_made(sqs, watch):
    beats = []
    with LocalServer(lambda *request: beats.append(request[1]) or (200, b"")) as monitor:
        watch.config["alerts"]["heartbeat"] = {"url": f"{monitor.url}/alive"}
        watch.collect()
        watch.sql("UPDATE rule_progress SET last_at = 0")
        beat(watch.context())

    assert beats == ["/alive"]


def test_a_threshold_is_tried_acknowledged_silenced_and_found_in_the_history(sqs, watch, pager):
    sqs.create("orders")
    watch.set_queue("orders", thresholds=[{"measure": "depth", "above": 2}])
    assert watch.json("alerts", "test") == [{"channel": "ops", "ok": True, "error": None}]
    sqs.send("orders", *texts(3))
    watch.collect()
    [alert] = watch.json("alerts")
    assert watch("alerts", "silence", alert["key"], "--reason", "a test").status == 2

    watch("alerts", "ack", alert["id"])
    [silence] = watch.json("alerts", "silence", alert["key"], "--reason", "a test", "--for", "1h")
    for change in (lambda: sqs.drain("orders"), lambda: sqs.send("orders", *texts(3))):
        change()
        time.sleep(1)
        watch.collect()
    assert [call["rule"] for call in pager.calls] == ["test", "test", "threshold", "threshold"]
    watch("alerts", "unsilence", silence["id"])
    watch.collect()

    assert pager.story()[-1] == ("firing", "threshold", "orders")
    assert [bool(past["acknowledged_by"]) for past in watch.json("alerts", "history")] == [False, True]


def test_a_job_that_pauses_by_itself_tells_the_owner_of_its_origin(rabbit, watch, pager):
    rabbit.work_queue()
    rabbit.fail("orders", numbered(15))
    watch.set_queue("orders", owner="payments")
    watch.collect()
    replay = watch.spawn("replay", "--dlq", "orders.dlq", "--yes")
    rabbit.take("orders", 10, reject=True)
    replay.wait(60)
    watch.collect()
    watch("jobs", "cancel", 1)
    watch.collect()

    paused, over = (call for call in pager.calls if call["rule"] == "job_paused")
    assert (paused["owner"], over["status"]) == ("payments", "resolved") and "came back" in paused["details"][0]


def test_traces_are_judged_without_a_configuration(tmp_path):
    def run(*arguments):
        return subprocess.run(
            [sys.executable, *map(str, arguments)], cwd=tmp_path, check=True, capture_output=True
        ).stdout

    (tmp_path / "traces").write_bytes(run(TRACES, "make", "--per-kind", 1))
    (tmp_path / "alerts").write_bytes(run("-m", "queuewatch", "alerts", "backtest", "traces", "--json"))

    score = json.loads(run(TRACES, "score", "traces", "alerts"))
    assert (score["caught"], score["false"], sorted(tmp_path.iterdir())) == (
        7,
        0,
        [tmp_path / "alerts", tmp_path / "traces"],
    )


def test_on_call_follows_the_link_on_a_phone_and_acknowledges(sqs, watch, pager, page):
    sqs.create("orders", dlq="orders-dlq")
    watch.set_queue("orders", critical=True)
    watch.collect()
    sqs.fail("orders", ["x"])
    watch.run()
    eventually(lambda: pager.calls)
    page.set_viewport_size({"width": 390, "height": 800})

    page.goto(pager.calls[0]["link"])
    expect(page.get_by_text("has 1 dead letter from orders")).to_be_in_viewport()
    expect(chart(page)).to_contain_text("Alert")
    expect(chart(page)).to_be_in_viewport(ratio=0.9)
    assert page.get_by_test_id("stMain").evaluate("it => it.scrollWidth <= it.clientWidth")
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.get_by_text("Acknowledged by")).to_be_visible()
    page.get_by_role("button", name="Silence…").click()
    page.get_by_role("textbox", name="For how long").fill("37m")
    page.get_by_role("textbox", name="Reason").fill("being fixed")
    page.get_by_role("button", name="Silence", exact=True).click()

    expect(page.get_by_text("Silenced: being fixed")).to_be_visible()
    expect(page.locator(".qw-headline")).to_contain_text("Silenced")
    [(since, until)] = watch.sql("SELECT since, until FROM silences")
    assert round((until - since) / 60) == 37

    watch("discard", "--dlq", "orders-dlq", "--reason", "a test order", "--yes")
    expect(page.locator(".qw-headline")).to_have_text("Resolved orders-dlq on sqs has no dead letters left.")

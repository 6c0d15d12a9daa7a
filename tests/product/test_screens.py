"""What holds for every page: on a wall, during a refresh, and with hostile text."""

import os
import re
import signal

import httpx2
from pika.spec import BasicProperties
from playwright.sync_api import expect

from tests.product.letter_pages import address_of_cause, chart, go, link, tick
from tests.rig.pager import LocalServer
from tests.rig.sqs import texts
from tests.rig.waiting import eventually

COUNTDOWN = "async () => (await document.querySelector('.stale-overlay').getAnimations()[0].ready).startTime"


def wait_for_refreshes(page, number=2):
    for _ in range(number):
        before = page.locator(".stale-overlay").get_attribute("data-at")
        expect(page.locator(".stale-overlay")).not_to_have_attribute("data-at", before)


def wait_for_the_run_to_end(page):
    """Only then is all of the page before it gone."""
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")


def test_a_wall_screen_says_when_queuewatch_hangs_or_dies_and_recovers_by_itself(sqs, watch, page):
    sqs.create("orders")
    process, warning = watch.run(), page.get_by_text("Not up to date")
    page.goto(watch.url)
    expect(page.get_by_role("link", name="orders")).to_be_visible()
    countdowns = set()
    for _ in range(2):
        wait_for_refreshes(page, 1)
        countdowns.add(page.evaluate(COUNTDOWN))
    assert (len(countdowns), warning.is_hidden()) == (2, True)

    os.kill(process.pid, signal.SIGSTOP)
    try:
        expect(warning).to_be_visible()
        assert "grayscale" in page.locator(".stale-overlay").evaluate("it => getComputedStyle(it).backdropFilter")
    finally:
        process.kill()
    process.wait()
    expect(page.get_by_test_id("stDialog")).to_be_attached()  # Streamlit's own, about the connection
    assert (page.get_by_test_id("stDialog").is_hidden(), warning.is_visible()) == (True, True)
    sqs.create("payments")
    watch.run()

    expect(page.get_by_role("link", name="payments")).to_be_visible(timeout=90_000)
    expect(warning).to_be_hidden()


def test_an_unreadable_broker_is_named_and_neither_its_queues_nor_an_empty_dlq_are_shown_as_well(rabbit, watch, page):
    rabbit.work_queue()
    watch.collect()
    rabbit.put(f"/users/{rabbit.user}", password="changed", tags="management")
    watch.run()

    page.goto(watch.url)

    expect(page.locator(".qw-outage").filter(visible=True)).to_contain_text("No data from rabbit")
    expect(page.get_by_role("row", name="orders")).to_contain_text("No recent data")
    expect(page.get_by_text("1 queue without recent data")).to_be_visible()
    link(page, "Dead letters").first.click()
    expect(page.get_by_text("It was empty at")).to_be_visible()
    expect(page.get_by_text("1 DLQ could not be read in full, so there may be dead letters.")).to_be_visible()
    expect(page.get_by_text("There is no dead letter")).to_be_hidden()
    go(page, "queue?id=1")
    expect(page.get_by_text("(classic) on rabbit")).to_be_visible()
    expect(page.get_by_text("wrong name or password")).to_be_visible()
    expect(page.get_by_text("No recent data")).to_have_count(2)  # the work queue and its DLQ


def test_a_ticked_letter_and_a_half_typed_reason_outlast_refreshes_and_new_letters(sqs, watch, page):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", texts(5))
    sqs.settings["monthly_copy_requests"] = 10**9
    watch.collect()
    watch.run()
    page.goto(address_of_cause(watch))
    tick(page, 3)
    page.get_by_role("button", name="Discard letter 3…").click()
    page.get_by_role("textbox", name="Reason").fill("half a tho")

    sqs.fail("orders", texts(2, start=5))
    watch.collect()
    expect(page.get_by_role("button", name="Show 2 new letters")).to_be_visible()
    wait_for_refreshes(page)

    expect(page.get_by_role("checkbox", name="Letter 3")).to_be_checked()
    expect(page.get_by_role("textbox", name="Reason")).to_have_value("half a tho")


def test_a_letter_cannot_be_ticked_before_the_script_that_records_ticks_is_ready(sqs, watch, page):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", texts(1))
    watch.collect()
    watch.run()
    page.route("**/site.js*", lambda route: route.abort())

    page.goto(address_of_cause(watch))

    expect(page.get_by_role("checkbox", name="Letter 1", exact=True)).to_be_disabled()


def test_a_silence_that_is_being_typed_stays_with_its_alert_when_another_ends(sqs, watch, page):
    for name in ("billing", "orders"):
        sqs.create(name, dlq=f"{name}-dlq")
    watch.collect()
    for name in ("billing", "orders"):
        sqs.fail(name, ["x"])
        watch.collect()
    watch.run()
    page.goto(f"{watch.url}/alerts")
    expect(page.get_by_role("button", name="Silence…")).to_have_count(2)
    page.get_by_role("button", name="Silence…").last.click()
    page.get_by_role("textbox", name="Reason").fill("known")

    watch.replay("--dlq", "billing-dlq")
    expect(page.get_by_text("billing-dlq")).to_be_hidden()
    wait_for_refreshes(page, 1)

    expect(page.get_by_role("textbox", name="Reason")).to_have_value("known")
    page.get_by_role("button", name="Silence", exact=True).click()
    assert [it["match"] for it in eventually(lambda: watch.json("alerts", "silences"))] == ["orders-dlq"]


def test_the_map_leads_to_a_queue_whose_chart_marks_its_alert_and_job_and_the_timeline_exports_them(sqs, watch, page):
    sqs.create("orders", dlq="orders-dlq")
    watch.collect()
    sqs.fail("orders", texts(2))
    watch.collect()
    watch.replay("--id", 1)
    watch.run()
    page.goto(f"{watch.url}/map")
    expect(page.get_by_test_id("stGraphVizChart")).to_contain_text(re.compile(r"DLQ, 1 message\s*▲ Dead letters"))

    page.get_by_test_id("stGraphVizChart").locator("a").filter(has_text="orders-dlq").click()

    for mark in ("Alert", "Job"):
        expect(chart(page).locator(".legend")).to_contain_text(mark)
    link(page, "History").click()
    page.get_by_role("button", name="Export CSV…").click()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert "Replay from orders-dlq to orders" in download.value.path().read_text("utf-8-sig")


def test_hostile_names_headers_and_bodies_stay_text_on_every_page_and_nothing_is_fetched_or_run(rabbit, watch, page):
    with LocalServer(lambda *_: (200, b"")) as elsewhere:
        url = elsewhere.url
        hostile = f'"] [URL="x" `:red[x]` ![x]({url}) <img src={url} onerror=alert(1)> \\N &lt;'
        rabbit.work_queue(hostile)
        rabbit.channel.exchange_declare(hostile, "fanout")
        rabbit.channel.queue_bind(hostile, hostile)
        watch.collect()
        headers = {hostile: hostile, "x-exception-message": hostile, "x-exception-stacktrace": hostile}
        rabbit.fail(hostile, [hostile.encode()] * 2, properties=BasicProperties(headers=headers, type=hostile))
        watch.collect()
        watch("note", watch.json("causes")[0]["id"], hostile)
        watch("discard", "--id", 2, "--reason", hostile, "--yes")
        watch("alerts", "silence", "--for", "1h", "--match", hostile, "--reason", hostile)
        watch.run()
        requests, alarms = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("dialog", lambda dialog: alarms.append(dialog.message))
        page.on("console", lambda line: url in line.text and alarms.append(line.text))  # a fetch that was blocked

        page.goto(f"{watch.url}/account")
        for path in (
            *("", "queue?id=1", "alerts", "alerts?tab=Silences", "alerts?tab=History", "alert?id=1", "letters"),
            *(
                address_of_cause(watch).rpartition("/")[2],
                "letter?id=1",
                "job?id=1",
                "jobs",
                "timeline",
                "audit",
                "map",
                "review",
                "review?tab=Agreements",
                "queue?id=1&view=Review",
            ),
        ):
            expect(page.get_by_role("heading", name="Account")).to_be_visible()
            wait_for_the_run_to_end(page)
            go(page, f"/{path}")
            expect(page.get_by_text(hostile[:12] if path == "map" else hostile).first).to_be_attached()
            expect(page.get_by_test_id("stSkeleton")).to_have_count(0)
            assert page.locator(f"img[src^='{url}'], a[*|href^='{url}'], a[*|href='x']").count() == 0, path
            go(page, "/account")

    assert ([it for it in requests if not it.startswith((watch.url, "data:", "blob:"))], alarms) == ([], [])


def test_addresses_stay_out_of_the_log(sqs, watch):
    watch.run()

    httpx2.get(f"{watch.url}/healthz?code=one-time-secret", trust_env=False)

    assert "one-time-secret" not in watch.output()

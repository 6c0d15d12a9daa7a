import re

from pika.spec import BasicProperties
from playwright.sync_api import expect

from tests.product.letter_pages import (
    address_of_cause,
    address_of_dlq,
    button,
    causes,
    chart,
    confirm,
    expect_job,
    go,
    link,
    open_dead_letters,
    open_first_cause,
    open_form,
    tick,
)
from tests.rig.consumers import Consumer, never
from tests.rig.rabbit import numbered
from tests.rig.sqs import texts
from tests.rig.waiting import eventually


def see_the_letter_and_replay_it(watch, pager, page, dlq):
    eventually(lambda: pager.story() == [("firing", "dead_letters", dlq)])
    page.goto(watch.url)
    expect(page.get_by_text("has 1 dead letter from orders")).to_be_visible()
    open_dead_letters(page)
    open_first_cause(page)
    link(page, "Letter 1").click()
    expect(page.get_by_test_id("stCode").filter(has_text='{ "order": 7 }')).to_be_visible()
    expect(page.get_by_test_id("stCode").filter(has_text="tenant")).to_contain_text("acme")
    link(page, "View its cause").click()
    expect(page.get_by_role("button", name="Replay", exact=False)).to_have_text(["Replay 1 letter"])
    expect(page.get_by_text(re.compile(r"\bchecks\b|Check again"))).to_have_count(0)
    button(page, "Replay 1 letter").dblclick()
    expect_job(page, "1 of 1 sent")
    eventually(lambda: len(pager.calls) == 2)
    assert pager.story() == [("firing", "dead_letters", dlq), ("resolved", "dead_letters", dlq)]
    assert pager.calls[0]["key"] == pager.calls[1]["key"]
    assert len(watch.json("jobs")) == 1


def test_on_rabbitmq_a_rejected_message_alerts_appears_and_one_click_replays_it(rabbit, watch, pager, page):
    rabbit.work_queue()
    got = rabbit.idle_consumer("orders")
    watch.run()
    properties = BasicProperties("application/json", headers={"tenant": "acme"}, delivery_mode=2, message_id="m1")
    rabbit.publish("orders", b'{"order": 7}', properties=properties)
    eventually(lambda: rabbit.connection.process_data_events() or got)
    rabbit.channel.basic_reject(got[0][0].delivery_tag, requeue=False)

    see_the_letter_and_replay_it(watch, pager, page, "orders.dlq")

    eventually(lambda: rabbit.connection.process_data_events() or len(got) == 2)
    first, again = ((method.exchange, method.routing_key, properties.raw, body) for method, properties, body in got)
    assert (again, rabbit.depth("orders.dlq")) == (first, 0)


def test_on_sqs_a_rejected_message_alerts_appears_and_one_click_replays_it(sqs, watch, pager, page):
    sqs.create("orders", dlq="orders-dlq")
    watch.run()
    attributes = {"tenant": {"DataType": "String", "StringValue": "acme"}}
    sqs.fail("orders", ['{"order": 7}'], MessageAttributes=attributes)

    see_the_letter_and_replay_it(watch, pager, page, "orders-dlq")

    assert [(got["Body"], got["MessageAttributes"]) for got in sqs.drain("orders")] == [('{"order": 7}', attributes)]
    assert sqs.depth("orders-dlq") == 0


def test_case_9_letters_that_arrive_while_the_page_is_open_are_not_replayed_unseen(sqs, watch, page):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", texts(100))
    watch.collect()
    sqs.settings["monthly_copy_requests"] = 10**9
    watch.run()
    page.goto(address_of_dlq(watch))
    expect(page.get_by_role("button", name="Replay all 100")).to_be_visible()
    sqs.fail("orders", texts(50, start=100))
    watch.collect()
    expect(page.get_by_role("button", name="Show 50 new letters")).to_be_visible()

    page.get_by_role("button", name="Replay all 100").click()

    eventually(lambda: sqs.depth("orders") >= 10)
    page.reload()
    expect_job(page, "of 100 sent")
    [job] = watch.json("jobs")
    assert job["selected"] == 100 and set(sqs.bodies("orders")) <= set(texts(100))


def test_a_dlq_that_cannot_be_listed_is_captured_with_a_button_and_a_warning_asks_once(rabbit, watch, page):
    rabbit.declare("orders.dlq", "quorum", delivery_limit=5)
    rabbit.work_queue(dlq="orders.dlq")
    rabbit.fail("orders", numbered(3))
    watch.collect()
    watch.run()
    page.goto(f"{watch.url}/letters")
    expect(causes(page)).to_contain_text(["delivery limit of 5"])
    link(page, "Letters not read in orders.dlq").click()

    button(page, "Capture into the store…").click()
    expect(open_form(page)).to_contain_text("would have no other copy")
    confirm(page, "Capture 3 letters anyway").click()
    expect_job(page, "3 of 3 captured")
    page.get_by_role("link", name="Back to its DLQ").click()
    open_first_cause(page)
    tick(page, 1)
    button(page, "Replay letter 1…").click()
    expect(open_form(page)).to_contain_text("orders has no consumers")
    confirm(page, "Replay 1 letter anyway").click()

    expect_job(page, "1 of 1 sent")
    assert rabbit.bodies("orders", 1) == numbered(1)


def test_an_operator_edits_one_letter_discards_the_rest_restores_them_and_finds_it_all_audited(sqs, watch, page):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", ['{"id": 9007199254740993,\r\n"currency": "XAF"}', *texts(3)])
    watch.collect()
    watch.run()
    page.goto(f"{watch.url}/letter?id={watch.letters('--search', 'XAF')[0]['id']}")

    page.get_by_role("tab", name="Edit and replay").click()
    editor = page.get_by_role("textbox", name="A copy of the body")
    expect(editor).to_have_value(re.compile("XAF"))
    body = editor.input_value()
    editor.fill(body.replace('"XAF"', "EUR"))
    editor.blur()
    expect(page.get_by_text("The body was valid JSON, and the edited copy is not")).to_be_visible()
    editor.fill(body.replace("XAF", "EUR"))
    editor.blur()
    expect(page.get_by_text("The body was valid JSON")).to_have_count(0)
    expect(page.get_by_text('+"currency": "EUR"}')).to_be_visible()
    confirm_with_reason(page, "Replay the edited copy…", "wrong currency", "Replay 1 letter")
    expect_job(page, "1 of 1 sent")
    page.get_by_role("link", name="Back to its DLQ").click()
    confirm_with_reason(page, "Discard all…", "test orders", "Discard 3 letters")
    expect_job(page, "3 of 3 discarded")
    page.get_by_role("link", name="Back to its DLQ").click()
    link(page, "View 3 discarded letters").click()
    confirm_with_reason(page, "Restore 3 letters…", "not tests after all", "Restore")
    expect(page.get_by_text("There is no discarded letter in orders-dlq")).to_be_visible()
    link(page, "Back to the letters that wait").click()
    button(page, "Move back to the DLQ…").click()
    expect(open_form(page)).to_contain_text(re.compile("This is not a replay.*forgets their source queue"))
    confirm(page, "Move back 3 letters").click()
    expect_job(page, "3 of 3 put back")
    link(page, "History").click()
    link(page, "Audit log").click()

    for text in ("wrong currency", "test orders", "Restore", "not tests after all"):
        expect(page.get_by_role("table", name="Audit log")).to_contain_text(text)
    assert sqs.bodies("orders") == ['{"id": 9007199254740993,\r\n"currency": "EUR"}']
    assert sqs.depth("orders-dlq") == 3


def test_the_worst_queue_heads_the_table_and_opens_with_its_charts(sqs, watch, page):
    sqs.create("a-healthy-one")
    sqs.create("z-orders", dlq="z-dlq")
    sqs.fail("z-orders", ["x"])
    watch.collect()
    watch.run()
    page.goto(watch.url)
    first = page.get_by_role("table", name="Queues").locator("tbody tr").first

    first.get_by_role("link", name="z-orders", exact=True).click()

    expect(page.get_by_text("queue (standard) on sqs")).to_be_visible()
    expect(chart(page)).to_contain_text("Depth")


def test_a_job_is_steered_from_its_page(sqs, watch, page):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail("orders", texts(300))
    watch.collect()
    watch.run()
    watch.spawn("replay", "--dlq", "orders-dlq", "--no-trial", "--rate", 1)
    eventually(lambda: watch.json("jobs"))
    page.goto(address_of_cause(watch))
    expect(page.get_by_role("progressbar", name="Progress of job 1")).to_be_visible()
    expect(page.get_by_text("Nothing to replay")).to_be_visible()
    expect(page.get_by_role("button", name="Replay")).to_have_count(0)
    page.get_by_text("claimed by job 1.").get_by_role("link").click()
    expect(page.get_by_role("heading", name="Job 1: Replay")).to_be_visible()
    expect(page.get_by_text("min left")).to_be_visible()

    page.get_by_role("button", name="Pause").click()
    expect(page.get_by_text("Paused by dashboard.")).to_be_visible()
    button(page, "Change rate or limits…").click()
    page.get_by_role("spinbutton", name="Letters a second").fill("500")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("At most 500 a second")).to_be_visible()
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Resume", exact=True).click()

    expect_job(page, "300 of 300 sent")


def confirm_with_reason(page, opener, reason, action):
    button(page, opener).click()
    page.get_by_role("textbox", name="Reason").fill(reason)
    confirm(page, action).click()


def test_an_operator_opens_a_cause_searches_reveals_and_replays_the_result(sqs, watch, page):
    sqs.create("orders", dlq="orders-dlq")
    sqs.fail(
        "orders", [*texts(60), *(f'{{"type": "Paid", "id": "A-{n}", "password": "hunter-two"}}' for n in range(3))]
    )
    watch.collect()
    watch.run()
    page.goto(f"{watch.url}/letters")
    open_first_cause(page)
    page.get_by_role("button", name="Later").click()
    expect(page.get_by_text("21 to 40 of 60")).to_be_visible()
    go(page, f"{address_of_dlq(watch)}&order=newest")
    expect(page.get_by_text("1 to 20 of 63")).to_be_visible()
    expect(page.locator(".qw-letter a").first).to_have_text("Letter 63")
    open_dead_letters(page)
    page.get_by_role("link", name="message type Paid").click()
    # A standard queue keeps no order and is read by several calls at once, so the ids need not follow the sending.
    first_paid = min(letter["id"] for letter in watch.letters("--search", "Paid"))
    expect(link(page, f"Letter {first_paid}")).to_be_visible()
    assert "hunter-two" not in page.content()
    link(page, f"Letter {first_paid}").click()
    expect(page.get_by_role("heading", name=f"Letter {first_paid}", exact=True)).to_be_visible()
    expect(page.get_by_text("Headers and properties")).to_be_visible()
    assert "hunter-two" not in page.content()
    page.get_by_role("button", name="Reveal").click()
    expect(page.get_by_text("hunter-two").first).to_be_visible()

    open_dead_letters(page)
    link(page, "Search").click()
    expect(page.get_by_text("Finds waiting, discarded and sent")).to_be_visible()
    page.get_by_role("textbox", name="Search for").fill("A-")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", name="3 letters found")).to_be_visible()
    expect(page).to_have_url(f"{watch.url}/search?q=A-")
    page.goto(f"{page.url}&field=id!%3DA-0&field=id!%3DA-2&missing=total")
    expect(page.get_by_role("textbox", name="JSON field").last).to_have_value("id!=A-2")
    button(page, "Replay 1 letter").click()

    expect_job(page, "1 of 1 sent")
    assert sqs.bodies("orders") == ['{"type": "Paid", "id": "A-1", "password": "hunter-two"}']
    assert "reveal" in [entry["action"] for entry in watch.json("audit")]


def test_a_job_says_how_it_ended_and_leads_to_the_letters_that_came_back(rabbit, watch, page):
    watch.set_queue("orders", replay_watch="5s")
    rabbit.work_queue()
    rabbit.fail("orders", numbered(8))
    with Consumer(lambda body: body >= b"letter 000005").on_rabbitmq(rabbit, "orders") as consumer:
        watch.collect()
        watch.run()
        page.goto(address_of_dlq(watch, "orders.dlq"))
        expect(page.get_by_text("It sends them all, and then watches orders for about 5 s")).to_be_visible()

        page.get_by_role("button", name="Replay all 8", exact=True).click()

        expect(page.get_by_text("3 of the 8 letters that were sent came back.")).to_be_visible()
        page.get_by_role("link", name="View the 3 that came back").click()
        expect(page.get_by_role("link", name=re.compile(r"^Letter \d"))).to_have_text(
            ["Letter 9", "Letter 10", "Letter 11"]
        )
        expect(page.get_by_text("letter 000005")).to_be_visible()
        consumer.fails = never
        page.get_by_role("button", name="Replay 3 letters again", exact=True).click()

        expect(page.get_by_text("None came back.").first).to_be_visible()
    assert consumer.handled == numbered(8)

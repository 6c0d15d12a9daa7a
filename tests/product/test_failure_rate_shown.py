"""The failure rate, wherever an operator looks."""

import time

from playwright.sync_api import expect
from prometheus_client.parser import text_string_to_metric_families

from tests.product.letter_pages import chart
from tests.rig.http_clients import client_of
from tests.rig.rabbit import numbered
from tests.rig.waiting import eventually


def test_a_queue_that_dead_letters_everything_is_failing_everywhere_and_an_idle_one_has_no_rate(
    rabbit, watch, pager, page
):
    rabbit.work_queue()
    rabbit.work_queue("idle")
    watch.set_queue("*", thresholds={"measure": "failure_rate", "above": "20%"})
    watch.config["alerts"]["rules"] = {"threshold": "notice"}
    watch.collect()

    def fail_more():
        rabbit.fail("orders", numbered(40))
        time.sleep(1)
        watch.collect()
        return watch.queue("orders")["failure_rate"] == 1

    eventually(fail_more)

    assert [queue for _, rule, queue in pager.story() if rule == "threshold"] == ["orders"]
    rates = {
        sample.labels["queue"]: sample.value
        for family in text_string_to_metric_families(client_of(watch).get("/metrics").text)
        for sample in family.samples
        if sample.name == "queuewatch_queue_failure_ratio"
    }
    assert rates == {"orders": 1}
    assert "100%" in watch("queues").out
    watch.run()
    page.goto(watch.url)
    expect(page.get_by_role("cell", name="Failing")).to_be_visible()
    [alert] = [it for it in watch.json("alerts") if it["rule"] == "threshold"]
    page.goto(f"{watch.url}/alert?id={alert['id']}")
    expect(chart(page).locator(".annotation")).to_contain_text("Failed")
    page.get_by_role("link", name="View the queue").click()
    expect(page.get_by_text("Failing")).to_be_visible()
    [(idle,)] = watch.sql("SELECT id FROM queues WHERE name = 'idle'")
    page.goto(f"{watch.url}/queue?id={idle}")
    expect(page.get_by_text("The failure rate is unknown: the broker has counted no finished")).to_be_visible()

import pika
import pytest

from tests.rig.rabbit import PASSWORD, numbered, shell
from tests.rig.waiting import eventually

HOSTILE = "-it's $(touch pwned) `x`.*[a]\\ é\t"


def named(findings):
    return {(it["check"], it["name"]) for it in findings}


def apply_fixes(rabbit, watch, *checks):
    """Runs each fix as it is printed."""
    for finding in watch.findings(*checks):
        shell(rabbit.node, finding["commands"])
    eventually(lambda: not watch.findings(*checks))


def monitor(rabbit):
    rabbit.put(f"/users/{rabbit.user}", password=PASSWORD, tags="monitoring")


def test_a_sound_set_up_passes_on_a_fresh_store_and_nothing_is_read(rabbit, watch):
    rabbit.work_queue("orders")
    rabbit.fail("orders", numbered(2))
    rabbit.publish("orders", b"live")
    rabbit.declare("billing.retry", message_ttl=5000, dead_letter_exchange="", dead_letter_routing_key="billing")
    rabbit.declare("billing", dead_letter_exchange="", dead_letter_routing_key="billing.retry")
    rabbit.declare("billing.parked")
    rabbit.declare("graveyard")
    rabbit.work_queue("shipping", dlq="graveyard")
    rabbit.declare("submit-order")
    rabbit.declare("submit-order_error")
    rabbit.declare("no-failure-yet")
    rabbit.exchange("no-failure-yet", "fanout", **{"no-failure-yet": ""})
    rabbit.exchange("Shop.Contracts:OrderPlaced", "fanout")
    rabbit.channel.exchange_bind("no-failure-yet", "Shop.Contracts:OrderPlaced")
    rabbit.declare("delay", message_ttl=1000, dead_letter_exchange="")
    rabbit.exchange("later", "fanout", delay="")
    rabbit.declare("events", "stream")
    rabbit.declare("replies", auto_delete=True)
    rabbit.declare("session-7", expires=600_000)
    rabbit.channel.queue_declare("cache")
    rabbit.channel.queue_declare("", exclusive=True)
    watch.set_queue("cache", disposable=True)
    watch.set_queue("billing.parked", role="dlq")

    eventually(lambda: all("messages" in it for it in rabbit.api.get(f"/queues/{rabbit.vhost}").json()))
    result = watch("review", "--json")

    assert (result.status, [it for it in result.json if it["severity"] != "advice"]) == (0, [])
    assert "plaintext-listener, " in result.err and "needs the monitoring tag" in result.err
    assert [rabbit.channel.basic_get(name)[0].redelivered for name in ("orders", "orders.dlq")] == [False, False]
    assert watch.json("alerts") == []


def test_queues_declared_a_moment_ago_are_checked_without_statistics(rabbit, watch):
    rabbit.policy("ttl", "dlq$", {"message-ttl": 60_000})
    rabbit.work_queue("orders", dlq_kind="quorum")
    rabbit.declare("bare")

    result = watch("review", "--json")

    expected = {("no-dlq", "bare"), ("dlq-expires", "orders.dlq")}
    expected |= {("dlq-delivery-limit", "orders.dlq")} if rabbit.major >= 4 else set()
    assert (result.status, named(it for it in result.json if it["severity"] == "serious")) == (1, expected)


def test_the_fix_for_a_missing_route_keeps_the_policy_that_it_displaces(rabbit, watch, kind):
    rabbit.put(f"/policies/{rabbit.vhost}/cap", pattern="s$", priority=7, definition={"max-length": 5000})
    rabbit.declare("orders", kind)
    rabbit.declare("ordersXs", kind)
    watch.set_queue("ordersXs", disposable=True)

    apply_fixes(rabbit, watch, "no-dlq")

    rabbit.fail("orders", [b"kept"])
    assert rabbit.stats("orders")["effective_policy_definition"]["max-length"] == 5000
    assert rabbit.stats("ordersXs")["policy"] == "cap"
    assert watch("review").status == 0


def test_a_hostile_name_stays_text_in_its_fix(rabbit, watch):
    rabbit.channel.queue_declare(HOSTILE, durable=True)

    apply_fixes(rabbit, watch, "no-dlq")

    rabbit.fail(HOSTILE, [b"kept"])
    assert not (rabbit.node.directory / "pwned").exists()


def test_routes_that_lead_nowhere_are_completed(rabbit, watch):
    rabbit.declare("no-exchange", dead_letter_exchange="gone")
    rabbit.declare("no-queue", dead_letter_exchange="", dead_letter_routing_key="deleted.dlq")
    rabbit.declare("half", dead_letter_exchange="dlx")
    rabbit.declare("half.dlq")
    rabbit.exchange("dlx", "direct", **{"half.dlq": "paid"})
    rabbit.exchange("shop", "direct", half="paid")
    rabbit.channel.queue_bind("half", "shop", "refunded")
    found = {it["queue"]: it["severity"] for it in watch.findings("dead-end-route")}
    assert found == {"no-exchange": "serious", "no-queue": "serious", "half": "warning"}

    apply_fixes(rabbit, watch, "dead-end-route")

    rabbit.fail("no-exchange", [b"kept"])
    rabbit.fail("no-queue", [b"kept"], dlq="deleted.dlq")
    rabbit.fail("half", [b"kept"], exchange="shop", key="refunded")
    assert watch.findings() == []


def test_a_route_must_take_every_key_and_its_fix_takes_no_other_queues_letters(rabbit, watch):
    ways_in = {  # the type of its exchange, its binding there, and its DLQ's binding to a direct exchange
        "by-name": ("direct", "order.created", "by-name"),
        "literal": ("topic", "#", "#"),
        "fanned": ("fanout", "", "fanned"),
        "narrow": ("topic", "order.*", "order.paid"),
    }
    for name, (kind, key, dlq_key) in ways_in.items():
        rabbit.declare(name, dead_letter_exchange=f"{name}.out")
        rabbit.declare(f"{name}.dlq")
        rabbit.exchange(f"{name}.in", kind, **{name: key})
        rabbit.exchange(f"{name}.out", "direct", **{f"{name}.dlq": dlq_key})
    for name in ("billing", "shipping"):
        rabbit.declare(name, dead_letter_exchange="gone")
    rabbit.exchange("events", "fanout", billing="", shipping="")
    rabbit.declare("covered", dead_letter_exchange="covered.out")
    rabbit.declare("covered.dlq")
    rabbit.exchange("covered.in", "topic", covered="order.*")
    rabbit.exchange("covered.out", "topic", **{"covered.dlq": "*.#"})
    found = {it["queue"]: it["severity"] for it in watch.findings("dead-end-route")}
    serious = dict.fromkeys(("by-name", "literal", "billing", "shipping"), "serious")
    assert found == serious | {"fanned": "warning", "narrow": "warning"}

    apply_fixes(rabbit, watch, "dead-end-route")

    for name in ways_in:
        rabbit.fail(name, [b"kept"], exchange=f"{name}.in", key="order.created")
    rabbit.fail("shipping", [b"kept"], exchange="events")
    assert rabbit.depth("billing.dlq") == 0


def test_no_fix_has_the_broker_dead_letter_into_a_loop_or_a_dead_end(rabbit, watch):
    rabbit.work_queue("orders", dlq="orders.retry")
    rabbit.work_queue("orders.retry", dlq="orders", message_ttl=500)
    rabbit.declare(
        "billing", "quorum", dead_letter_exchange="gone", **({"delivery_limit": -1} if rabbit.major >= 4 else {})
    )
    found = {(it["check"], it["queue"]): it["commands"] for it in watch.findings("no-ttl", "unlimited-redelivery")}
    assert found["unlimited-redelivery", "billing"] is None
    assert found["no-ttl", "orders"] is None


def test_a_queues_fixes_hold_in_any_order_and_its_new_dlq_escapes_the_policies_that_match(rabbit, watch):
    rabbit.policy("brief", "^orders", {"message-ttl": 3_600_000, "max-length": 2})
    rabbit.declare("orders")
    rabbit.unlimited_quorum("billing")
    found = watch.findings("no-dlq", "outage-storage", "unlimited-redelivery", "no-ttl")
    assert len(found) == 5

    for finding in reversed(found):  # the gravest last, since it asks for least
        shell(rabbit.node, finding["commands"])

    eventually(lambda: not watch.findings() and not watch.findings("no-ttl"))
    for body in numbered(3):
        rabbit.fail("orders", [body])
    assert rabbit.bodies("orders.dlq", 3) == numbered(3)


def test_a_retry_queue_with_a_mistyped_route_is_routed_back_to_its_work_queue(rabbit, watch):
    rabbit.work_queue("orders", dlq="orders.retry")
    rabbit.declare("orders.retry", message_ttl=50, dead_letter_exchange="shop", dead_letter_routing_key="order.typo")
    rabbit.exchange("shop", "topic", orders="order.created")
    assert named(watch.findings()) == {("dead-end-route", "orders.retry")}

    apply_fixes(rabbit, watch, "dead-end-route")

    rabbit.publish("orders", b"again")
    rabbit.take("orders", 1, reject=True)
    assert rabbit.bodies("orders", 1) == [b"again"]


def test_every_way_in_which_a_dlq_loses_letters_is_found_and_a_guess_gets_no_command(rabbit, watch):
    rabbit.declare("a.dlq", auto_delete=True)
    rabbit.declare("b.dlq", "stream", max_age="1h")
    rabbit.declare("c.dlq", "stream")
    rabbit.policy("short", "^c.dlq$", {"max-age": "1h"})
    rabbit.declare("graveyard", expires=3_600_000)
    rabbit.declare("orders", max_length=1000)
    targets = {"a": "a.dlq", "b": "b.dlq", "c": "c.dlq", "d": "graveyard", "orders.later": "orders"}
    for name, target in targets.items():
        rabbit.work_queue(name, dlq=target)
    for name in ("pair", "pair.dlq", "pair-audit.dlq"):
        rabbit.declare(name)
    rabbit.exchange("dlx", "fanout", **{"pair.dlq": "", "pair-audit.dlq": ""})
    rabbit.policy("all", "^pair", {"dead-letter-exchange": "dlx", "message-ttl": 60_000})

    found = watch.findings("dlq-expires")

    assert {it["queue"]: (it["severity"], bool(it["commands"])) for it in found} == {
        **dict.fromkeys(("a.dlq", "b.dlq"), ("serious", False)),
        **dict.fromkeys(("c.dlq", "pair.dlq", "pair-audit.dlq"), ("serious", True)),
        **dict.fromkeys(("graveyard", "orders"), ("warning", False)),
    }
    assert all('role: "dlq"' in it["fix"] for it in found if it["severity"] == "warning")
    shell(rabbit.node, "\n".join(it["commands"] or "" for it in found))
    eventually(lambda: not any(it["commands"] for it in watch.findings("dlq-expires")))


def test_one_policy_stops_a_dlq_from_destroying_letters(rabbit, watch):
    rabbit.policy("all", "dlq$", {"message-ttl": 86_400_000, "max-length": 100, "delivery-limit": 2})
    rabbit.work_queue("orders", dlq_kind="quorum")
    found = watch.findings()
    assert named(found) == {("dlq-delivery-limit", "orders.dlq"), ("dlq-expires", "orders.dlq")}
    assert found[0]["commands"] == found[1]["commands"]

    apply_fixes(rabbit, watch, "dlq-delivery-limit", "dlq-expires")

    rabbit.fail("orders", [b"kept"])
    for _ in range(25):
        method, *_ = eventually(lambda: (got := rabbit.channel.basic_get("orders.dlq"))[0] and got)
        rabbit.channel.basic_nack(method.delivery_tag)
    rabbit.await_depth("orders.dlq", 1)


def test_no_policy_is_offered_against_an_argument_or_an_operator_policy(rabbit, watch):
    rabbit.declare("a.dlq", "quorum", delivery_limit=3)
    rabbit.declare("b.dlq")
    rabbit.put(
        f"/operator-policies/{rabbit.vhost}/ops", pattern="^b", definition={"max-length": 9}, **{"apply-to": "queues"}
    )
    eventually(lambda: len(watch.findings()) == 2)

    limit, length = sorted(watch.findings(), key=lambda it: it["queue"])

    assert (limit["commands"], length["commands"]) == (None, None)
    assert "without x-delivery-limit" in limit["fix"] and "operator policy" in length["fix"]


def test_what_a_restart_would_lose_is_found_unless_it_is_disposable(rabbit, watch):
    rabbit.channel.queue_declare("fleeting")
    rabbit.work_queue("orders")
    rabbit.channel.exchange_declare("shop", "topic")
    rabbit.channel.queue_bind("orders", "shop", "#")
    rabbit.publish("orders", b"transient", properties=pika.BasicProperties())
    checks = ("not-durable", "exchange-not-durable", "transient-messages")
    assert named(watch.findings(*checks)) == set(zip(checks, ("fleeting", "shop", "orders"), strict=True))

    rabbit.take("orders", 1)
    assert watch.findings("transient-messages"), "an empty queue proves nothing"
    rabbit.publish("orders", b"persistent")
    assert not watch.findings("transient-messages")
    watch.set_queue("*", disposable=True)
    assert not watch.findings(*checks)


@pytest.mark.parametrize("monitoring", [False, True])
def test_automatic_acknowledgement_is_found_until_the_consumer_is_fixed(rabbit, watch, monitoring):
    if monitoring:
        monitor(rabbit)
    rabbit.work_queue("orders")
    careless = rabbit.connection.channel()
    careless.basic_consume("orders", lambda *_: None, auto_ack=True)
    rabbit.publish("orders", b"one")
    eventually(lambda: watch.findings("auto-ack"))

    careless.close()
    rabbit.publish("orders", b"two")
    rabbit.idle_consumer("orders")

    eventually(lambda: not watch.findings("auto-ack"))


def test_unroutable_publishes_are_kept_after_the_fix(rabbit, watch):
    rabbit.work_queue("orders")
    rabbit.exchange("shop", "topic", orders="order.*")
    rabbit.publish("odrer.paid", b"lost", exchange="shop")
    eventually(lambda: any("at shop" in it["evidence"] for it in watch.findings("unroutable")))

    apply_fixes(rabbit, watch, "unroutable")

    rabbit.publish("odrer.paid", b"kept", exchange="shop")
    assert rabbit.bodies("unroutable.dlq", 1) == [b"kept"]


def test_a_quorum_queue_gets_a_delivery_limit_and_a_dlq_for_what_exceeds_it(rabbit, watch):
    rabbit.unlimited_quorum("orders")
    assert named(watch.findings()) == {("no-dlq", "orders"), ("unlimited-redelivery", "orders")}

    apply_fixes(rabbit, watch, "unlimited-redelivery")

    assert watch.findings() == []


def test_a_monitoring_user_sees_guest_but_no_harm_in_loopback(rabbit, watch):
    monitor(rabbit)
    rabbit.work_queue("orders")

    eventually(lambda: watch.findings("guest-account"))

    assert named(watch.findings()) == {("guest-account", "guest")}
    assert "monitoring tag" not in watch("review").err
    assert PASSWORD not in repr([watch.sql(f"SELECT * FROM {table}") for table in ("surveys", "findings")])


def test_design_trouble_is_found_from_bindings_depths_and_names(rabbit, watch):
    for name in ("orders.v1", "orders.v2"):
        rabbit.work_queue(name)
    rabbit.exchange("shop", "topic")
    for number in range(12):
        rabbit.channel.queue_bind("orders.v2", "shop", f"event.{number}")
    rabbit.channel.basic_qos(prefetch_count=1)
    rabbit.idle_consumer("orders.v1")
    rabbit.publish("orders.v1", *numbered(1100))
    watch.set_queue("orders.v1", ends_on="2020-01-31")

    assert named(watch.findings("many-event-types", "single-consumer", "old-version")) == {
        ("many-event-types", "orders.v2"),
        ("single-consumer", "orders.v1"),
        ("old-version", "orders.v1"),
    }
    assert watch("review").status == 1
    apply_fixes(rabbit, watch, "no-ttl")


def test_a_queue_that_comes_back_with_other_settings_is_noticed(rabbit, watch):
    rabbit.work_queue("orders", message_ttl=60_000)
    assert watch.findings("settings-changed") == []
    rabbit.channel.queue_delete("orders")
    assert watch.findings("settings-changed") == []

    rabbit.work_queue("orders", dlq="orders.dlq", message_ttl=5000)

    [finding] = watch.findings("settings-changed")
    assert "message-ttl changed from 60,000 to 5,000" in finding["evidence"]
    assert [it["setting"] for it in watch.json("review", "show", "orders")["changes"]] == ["deleted", "message-ttl"]
    assert "deleted" not in finding["evidence"]


def test_a_login_that_sees_nothing_does_not_pass(rabbit, watch):
    rabbit.api.delete(f"/permissions/{rabbit.vhost}/{rabbit.user}")

    result = watch("review", "--json")

    assert (result.status, result.json) == (1, [])
    assert "could not be reviewed" in result.err and "sees no vhost" in result.err

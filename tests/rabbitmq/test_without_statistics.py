"""A node whose management plugin collects no statistics."""

from pathlib import Path

import pytest

from tests.conftest import SERVERS
from tests.rabbitmq.test_review import monitor, named
from tests.rig.rabbit import Rabbit, SmallNode, numbered
from tests.rig.waiting import eventually
from tests.rig.watch import done, job_counts


@pytest.fixture(scope="module", params=SERVERS, ids=lambda server: Path(server).name)
def node(request, tmp_path_factory):
    settings = "management_agent.disable_metrics_collector = true"
    node = SmallNode(tmp_path_factory.mktemp("node"), Path(request.param).absolute(), settings=settings)
    node.start()
    yield node
    node.kill()


@pytest.fixture
def rabbit(node):
    rabbit = Rabbit(node)
    yield rabbit
    rabbit.close()


def test_depths_and_policies_are_still_known(rabbit, watch):
    for name, kind in (("orders", "classic"), ("orders.dlq", "classic"), ("other", "quorum")):
        rabbit.declare(name, kind)
    rabbit.policy(
        "p", "^orders$", {"max-length": 5, "dead-letter-exchange": "", "dead-letter-routing-key": "orders.dlq"}
    )
    rabbit.fail("orders", numbered(3))
    rabbit.publish("orders", *[b"live"] * 5)

    eventually(lambda: watch("collect").status == 0 and watch.queue("orders")["ready"] == 5)

    assert [watch.queue("orders")[name] for name in ("oldest_age_s", "rate_out")] == [None, None]
    assert [letter["origin"] for letter in watch.letters()] == ["orders"] * 3
    assert "evict live messages" in watch("replay", "--dlq", "orders.dlq", "--yes").err
    assert rabbit.bodies("orders", 5) == [b"live"] * 5
    assert job_counts(watch.replay("--dlq", "orders.dlq")) == done(sent=3)


def test_the_set_up_is_checked_and_the_rest_is_not_checked(rabbit, watch):
    monitor(rabbit)
    rabbit.policy("ttl", "dlq$", {"message-ttl": 60_000})
    rabbit.work_queue("orders")
    rabbit.declare("billing")

    result = watch("review", "--json")

    serious = named(it for it in result.json if it["severity"] == "serious")
    assert serious == {("no-dlq", "billing"), ("dlq-expires", "orders.dlq")}, result.err
    assert "unroutable: the broker keeps no message statistics" in result.err

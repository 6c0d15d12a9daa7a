from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import pytest

from queuewatch.clock import Clock
from tests import memory_broker
from tests.conftest import SERVERS
from tests.contract.drivers.memory import MemoryDriver
from tests.contract.drivers.own_account import is_opted_in, own_account_driver
from tests.contract.drivers.rabbitmq import RabbitDriver
from tests.contract.drivers.sqs import MotoDriver, MotoServer, SqsDriver
from tests.contract.under_test import BrokerUnderTest
from tests.memory_broker.server import Server
from tests.rig.rabbit import Rabbit

SQS_KINDS = ("standard", "fifo")
# Each with the fixture that makes its driver, and that fixture's arguments.
BROKERS = [
    ("in_memory",),
    *(("on_rabbitmq", server, kind) for server in SERVERS for kind in ("classic", "quorum")),
    *((emulator, kind) for emulator in ("on_ministack", "on_moto") for kind in SQS_KINDS),
    *(("on_own_account", kind) for kind in SQS_KINDS if is_opted_in()),
]


@pytest.fixture(params=BROKERS, ids=lambda broker: "-".join(Path(word).name for word in broker).removeprefix("on_"))
def driver(request):
    fixture, *arguments = request.param
    with request.getfixturevalue(fixture)(*arguments) as driver:
        yield driver


@pytest.fixture
def watch(driver, watch):
    watch.add_broker("broker", driver)
    if not driver.names_the_origin:  # Queuewatch does not guess it
        watch.set_queue(driver.name("orders-dlq"), origin=driver.name("orders"))
    return watch


@pytest.fixture
def broker(driver):
    return BrokerUnderTest(driver)


@pytest.fixture
def orders(driver):
    return driver.declare("orders")


@pytest.fixture
def in_memory():
    @contextmanager
    def in_memory():
        with memory_broker.registered(), Server(Clock()).running() as server:
            yield MemoryDriver(server)

    return in_memory


@pytest.fixture
def on_rabbitmq(running_nodes):
    @contextmanager
    def on_rabbitmq(server, kind):
        with closing(Rabbit(running_nodes(server))) as rabbit:
            yield RabbitDriver(rabbit, kind)

    return on_rabbitmq


@pytest.fixture(scope="session")
def moto(tmp_path_factory):
    server = MotoServer(tmp_path_factory.mktemp("moto"))
    server.start()
    yield server
    server.kill()


@pytest.fixture
def on_ministack(emulator, short_polls, no_real_aws, monkeypatch):
    return partial(SqsDriver, monkeypatch, region="eu-west-1", endpoint_url=emulator.url)


@pytest.fixture
def on_moto(moto, short_polls, no_real_aws, monkeypatch):
    return partial(MotoDriver, monkeypatch, region="eu-west-1", endpoint_url=moto.url)


@pytest.fixture
def on_own_account(no_real_aws, monkeypatch):
    return partial(own_account_driver, monkeypatch)

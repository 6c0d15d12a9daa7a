import gc
import os
import random
import sys
import zlib
from contextlib import closing
from pathlib import Path

import hypothesis
import pytest

from queuewatch.demo.servers import RABBITMQ_SERVER, SqsEmulator, dummy_aws_environment
from queuewatch.store import Store
from tests.rig import caches
from tests.rig.pager import Pager
from tests.rig.rabbit import Rabbit, SmallNode
from tests.rig.shares import in_shares
from tests.rig.sqs import Sqs
from tests.rig.stores import PostgresServer, SqliteFile
from tests.rig.watch import Watch

# One `rabbitmq-server` command for each version to test on, separated like PATH.
SERVERS = os.environ.get("QUEUEWATCH_TEST_RABBITMQ", str(RABBITMQ_SERVER)).split(os.pathsep)
STORES = ("sqlite", "postgresql")
CHOSEN_STORE = os.environ.get("QUEUEWATCH_TEST_STORE")
assert CHOSEN_STORE in (None, "", *STORES), "QUEUEWATCH_TEST_STORE is sqlite or postgresql"

# The same examples in every run, and no limit on time, which a busy machine would break.
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("seeded")
caches.install()
# No test needs a public certificate authority, and loading them all takes 60 ms for each HTTP client.
os.environ["SSL_CERT_FILE"] = os.devnull


def stores_allowed(test):
    marked = [kind for kind in STORES if test.get_closest_marker(kind)]
    return marked or ([CHOSEN_STORE] if CHOSEN_STORE else STORES)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
        items[:] = in_shares(items, int(workers))


def pytest_collection_finish():
    """Spares the garbage collector from walking all that has been imported, in every test."""
    gc.freeze()


def pytest_generate_tests(metafunc):
    """A test that needs a store and no broker is quick, and so runs on both."""
    if "database" in metafunc.fixturenames:
        metafunc.parametrize("store_kind", stores_allowed(metafunc.definition))


@pytest.fixture
def store_kind(request):
    allowed = stores_allowed(request.node)
    chosen = request.node.callspec.params.values() if hasattr(request.node, "callspec") else ()
    if len(SERVERS) == 1:
        return allowed[0]
    if servers := [it for it in chosen if isinstance(it, str) and it in SERVERS]:
        return allowed[SERVERS.index(servers[0]) % len(allowed)]
    return allowed[zlib.crc32(request.node.nodeid.encode()) % len(allowed)]


@pytest.fixture(scope="session")
def postgres():
    with PostgresServer(autovacuum="off") as server:
        yield server


@pytest.fixture(autouse=True)
def new_database(request, store_kind, monkeypatch, tmp_path):
    """Makes an empty store of this test's kind, or only a place for one."""
    for name in [name for name in os.environ if name.startswith(("PG", "QUEUEWATCH_MOVE_TO"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))

    # Making the tables takes longer than most tests, so they are copied from a store that was made once.
    with_tables = "store" in request.fixturenames or "watch" in request.fixturenames

    def new_database(directory):
        if store_kind == "sqlite":
            return SqliteFile(directory, with_tables)
        return request.getfixturevalue("postgres").new_database(with_tables)

    monkeypatch.setattr(Watch, "new_database", new_database)
    return new_database


@pytest.fixture
def database(new_database, tmp_path):
    return new_database(tmp_path / "a?b #1")


@pytest.fixture
def store(database):
    with closing(Store(database.location)) as store:
        yield store


@pytest.fixture(autouse=True)
def no_real_aws(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("AWS_", "QUEUEWATCH_CONFIG"))]:
        monkeypatch.delenv(name)
    for name, value in dummy_aws_environment(tmp_path).items():
        monkeypatch.setenv(name, value)
    # The emulator takes a key of twelve digits for an account, so each test has one to itself.
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", str(random.SystemRandom().randrange(10**11, 10**12)))


@pytest.fixture(autouse=True)
def own_main_module(monkeypatch):
    """Streamlit's AppTest leaves its script as `__main__`, which every process that a later test forks would run."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])


@pytest.fixture(autouse=True)
def dlqs_are_read_in_order(monkeypatch):
    """On a busy machine any read can seem slow. The next would then start beside it, and change the letters' ids."""
    monkeypatch.setattr("queuewatch.collectors.turns.SLOW_AFTER_S", 60)


@pytest.fixture(scope="session")
def running_nodes(tmp_path_factory):
    nodes = {}

    def node_of(server):
        if server not in nodes:
            assert Path(server).exists(), f"RabbitMQ is not installed at {server}; scripts/test installs it"
            nodes[server] = SmallNode(tmp_path_factory.mktemp("rabbitmq"), Path(server).absolute(), statistics_ms=250)
            nodes[server].start()
        return nodes[server]

    yield node_of
    for node in nodes.values():
        node.kill()


@pytest.fixture(params=SERVERS, ids=lambda server: Path(server).name)
def rabbit(request, running_nodes):
    rabbit = Rabbit(running_nodes(request.param))
    yield rabbit
    rabbit.close()


@pytest.fixture(params=["classic", "quorum"])
def kind(request):
    return request.param


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    emulator = SqsEmulator(tmp_path_factory.mktemp("sqs"))
    emulator.start()
    yield emulator
    emulator.kill()


@pytest.fixture
def short_polls(monkeypatch):
    """An emulator is one server, so a short poll misses nothing, and a long one would only wait."""
    monkeypatch.setattr("queuewatch.brokers.aws.reader.LONG_POLL_S", 0)


@pytest.fixture
def sqs(emulator, short_polls, no_real_aws):
    return Sqs(emulator.url)


@pytest.fixture
def pager():
    with Pager() as pager:
        yield pager


@pytest.fixture
def watch(request, tmp_path, pager):
    """Queuewatch, configured for the brokers that the test asks for."""
    port = request.getfixturevalue("browser_port") if "browser_port" in request.fixturenames else None
    watch = Watch(tmp_path, pager, port)
    for name in ("rabbit", "sqs"):
        if name in request.fixturenames:
            watch.add_broker(name, request.getfixturevalue(name))
    yield watch
    watch.close()


@pytest.fixture
def no_store_yet(watch):
    """As in a new installation."""
    watch.database.remove_store()

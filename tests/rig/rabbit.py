import os
import re
import shlex
import struct
import subprocess
import uuid
from pathlib import Path
from typing import NamedTuple

import httpx2
import pika
from pika.spec import BasicProperties

from queuewatch.brokers.rabbitmq.framing import FramingConnection, RawProperties
from queuewatch.demo.servers import RABBITMQ_SERVER, RabbitNode
from tests.rig.waiting import BRIEFLY_IDLE, eventually

PASSWORD = "s3cret-pw"
ERLANG_LIBRARIES = Path("/usr/lib/erlang/lib")  # of RABBITMQ_SERVER; other servers have their own
# Several nodes share the cores with the tests, so Erlang's idle schedulers would only cost processor time.
FEW_THREADS = "+S 1:1 +SDcpu 1:1 +SDio 2 +sbwt none +sbwtdcpu none +sbwtdio none"

# A node measures its own figures, such as open files, as often as its queues. At 250 ms that is most of what an idle
# one does, so this replaces the interval in the state of the process that measures them.
SLOW_NODE_STATISTICS = """catch sys:replace_state(rabbit_mgmt_external_stats, fun(State) ->
    list_to_tuple([case Field of 250 -> 2000; _ -> Field end || Field <- tuple_to_list(State)]) end)"""


class SmallNode(RabbitNode):
    def start(self):
        (self.directory / "libraries").mkdir(exist_ok=True)
        if self.executable == RABBITMQ_SERVER:
            self._load_libraries_lazily()
        arguments = f"-pa {self.directory}/libraries -eval '{SLOW_NODE_STATISTICS}'"
        (self.directory / "arguments").write_text(arguments)
        super().start()

    def _load_libraries_lazily(self):
        """RabbitMQ loads at boot every module that a library's .app file lists, so it gets copies that list none."""
        for file in ERLANG_LIBRARIES.glob("*/ebin/*.app"):
            without_modules = re.sub(r"\{modules,\s*\[[^]]*]", "{modules, []", file.read_text())
            (self.directory / "libraries" / file.name).write_text(without_modules)

    def environment(self):
        return super().environment() | {
            "ERL_ZFLAGS": FEW_THREADS,
            "RABBITMQ_CTL_ERL_ARGS": f"-pa {self.directory}/libraries",  # rabbitmqctl then loads lazily too
            "RABBITMQ_SCHEDULER_BIND_TYPE": "u",  # or every node's only scheduler is bound to the first core
            "RABBITMQ_SERVER_START_ARGS": f"-args_file {self.directory}/arguments",
        }


def field(name, tag, value=b""):
    """One header as it is on the wire, written without the product's or pika's encoder."""
    sized = struct.pack(">I", len(value)) + value if tag in "SxAF" else value
    return bytes([len(name)]) + name.encode() + tag.encode() + sized


def with_headers(*fields):
    """Raw properties of a persistent message."""
    table = b"".join(fields)
    return RawProperties(b"\x30\x00" + struct.pack(">I", len(table)) + table + b"\x02")


def rabbitmqctl(node, *arguments):
    shell(node, shlex.join(["rabbitmqctl", *map(str, arguments)]))


def shell(node, lines):
    """Runs them as an operator would, with `rabbitmqctl` standing for this node's."""
    beside = node.executable.with_name("rabbitmqctl")
    tool = shlex.quote(str(beside if beside.exists() else node.executable))
    script = f'rabbitmqctl() {{ RABBITMQ_TOOL=rabbitmqctl {tool} "$@"; }}\n{lines}'
    environment = {"PATH": os.environ["PATH"], "HOME": str(node.directory), "TMPDIR": str(node.directory)}
    options = {"cwd": node.directory, "env": node.environment() | environment, "stdin": subprocess.DEVNULL}
    done = subprocess.run(["bash", "-ec", script], capture_output=True, **options)
    assert done.returncode == 0, done.stderr


class Got(NamedTuple):
    body: bytes
    exchange: str
    key: str
    raw: bytes

    @property
    def properties(self):
        return BasicProperties().decode(self.raw)


class Rabbit:
    """A vhost of its own, with the application's side of it and a login for Queuewatch that sees no other."""

    def __init__(self, node):
        self.node = node
        self.vhost = self.user = f"t{uuid.uuid4().hex[:10]}"
        options = {"auth": ("guest", "guest"), "trust_env": False, "limits": BRIEFLY_IDLE}
        self.api = httpx2.Client(base_url=f"{node.management_url}/api", **options)
        self.put(f"/vhosts/{self.vhost}")
        self.put(f"/users/{self.user}", password=PASSWORD, tags="management")
        self.permit()
        self.major = int(self.api.get("/overview").json()["rabbitmq_version"].split(".")[0])
        self.settings = {
            "type": "rabbitmq",
            "url": f"amqp://{self.user}:{PASSWORD}@127.0.0.1:{node.port}",
            "management_url": node.management_url,
        }
        self.connect()

    def connect(self):
        url = f"{self.node.url}/{self.vhost}?heartbeat=0&connection_attempts=3&stack_timeout=10"
        self.connection = pika.BlockingConnection(pika.URLParameters(url), _impl_class=FramingConnection)
        self.channel = self.connection.channel()

    def close(self):
        if self.connection.is_open:
            self.connection.close()
        self.api.delete(f"/vhosts/{self.vhost}", timeout=60)
        self.api.close()

    def control(self, *arguments):
        rabbitmqctl(self.node, *arguments)

    def restart(self):
        """After `node.kill()`."""
        self.node.start()
        self.connect()

    def put(self, path, **body):
        self.api.put(path, json=body, timeout=60).raise_for_status()

    def permit(self, configure=".*", write=".*", read=".*"):
        self.put(f"/permissions/{self.vhost}/{self.user}", configure=configure, write=write, read=read)

    def policy(self, name, pattern, definition, apply_to="queues"):
        self.put(f"/policies/{self.vhost}/{name}", pattern=pattern, definition=definition, **{"apply-to": apply_to})

    def declare(self, name, kind="classic", auto_delete=False, **arguments):
        arguments = {f"x-{key.replace('_', '-')}": value for key, value in arguments.items()}
        self.channel.queue_declare(
            name, durable=True, auto_delete=auto_delete, arguments={"x-queue-type": kind, **arguments}
        )

    def exchange(self, name, kind, **bindings):
        self.channel.exchange_declare(name, kind, durable=True)
        for queue, key in bindings.items():
            self.channel.queue_bind(queue, name, key)

    def work_queue(self, name="orders", kind="classic", dlq=None, dlq_kind="classic", **arguments):
        if dlq is None:
            self.declare(dlq := f"{name}.dlq", dlq_kind)
        self.declare(name, kind, dead_letter_exchange="", dead_letter_routing_key=dlq, **arguments)

    def unlimited_quorum(self, name):
        self.declare(name, "quorum", **({"delivery_limit": -1} if self.major >= 4 else {}))

    def publish(self, key, *bodies, exchange="", properties=None):
        for body in bodies:
            self.channel.basic_publish(exchange, key, body, properties or BasicProperties(delivery_mode=2))

    def depth(self, queue):
        return self.channel.queue_declare(queue, passive=True).method.message_count

    def await_depth(self, queue, depth):
        eventually(lambda: self.depth(queue) == depth)

    def take(self, queue, count, reject=False):
        """Consumes exactly this many, and acknowledges or rejects them."""
        channel, got = self.connection.channel(), []
        channel.basic_qos(prefetch_count=min(count, 65535))
        consumer = channel.basic_consume(queue, lambda _, *delivery: got.append(delivery))
        eventually(lambda: self._pump(lambda: len(got) >= count), 60)
        channel.basic_cancel(consumer)
        if reject:
            channel.basic_nack(got[-1][0].delivery_tag, multiple=True, requeue=False)
        else:
            channel.basic_ack(got[-1][0].delivery_tag, multiple=True)
        channel.queue_declare(queue, passive=True)  # or the close may reach a queue on another node first
        channel.close()
        return [Got(body, method.exchange, method.routing_key, properties.raw) for method, properties, body in got]

    def _pump(self, done):
        for _ in range(200):
            if not done():
                self.connection.process_data_events(0.005)
        return done()

    def bodies(self, queue, count):
        """All that the queue holds, which must be this many."""
        found = [got.body for got in self.take(queue, count)]
        assert self.depth(queue) == 0
        return found

    def fail(self, queue, bodies, dlq=None, key=None, **publishing):
        """Publishes them, and has the consumer reject them."""
        dlq = dlq or f"{queue}.dlq"
        before = self.depth(dlq)
        self.publish(key or queue, *bodies, **publishing)
        got = self.take(queue, len(bodies), reject=True)
        self.await_depth(dlq, before + len(bodies))
        return got

    def idle_consumer(self, queue):
        """Takes deliveries into the returned list whenever the test pumps, and never answers them."""
        got = []
        self.channel.basic_consume(queue, lambda _, *delivery: got.append(delivery))
        return got

    def stats(self, queue):
        return self.api.get(f"/queues/{self.vhost}/{queue}").json()

    def await_written(self, queue, count):
        """Dead letters are confirmed to nobody, so a classic queue may write them only when it goes idle."""
        eventually(lambda: (it := self.stats(queue)).get("idle_since") and it.get("messages_persistent") == count)

    def settle(self):
        """Waits until the management API has caught up with the queues."""

        def caught_up(item):
            if "effective_policy_definition" not in item or "messages_ready" not in item:
                return False
            live = self.channel.queue_declare(item["name"], passive=True).method
            return item["type"] == "stream" or (
                (item["messages_ready"], item["consumers"]) == (live.message_count, live.consumer_count)
                and (live.consumer_count or not item["messages_unacknowledged"])
            )

        eventually(lambda: all(map(caught_up, self.api.get(f"/queues/{self.vhost}").json())))


def numbered(count, start=0):
    return [b"letter %06d" % number for number in range(start, start + count)]

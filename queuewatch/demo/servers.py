"""Throwaway brokers on loopback, for the demo and the tests."""

import importlib.util
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import httpx2

from queuewatch.errors import QueuewatchError, UsageError

# Not /usr/sbin/rabbitmq-server, which switches to the system's own node and user.
RABBITMQ_SERVER = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")
START_S = 90


def free_ports(count: int) -> list[int]:
    """Below the range that outgoing connections use, or one of those could take a port before its server does."""
    ports: set[int] = set()
    while len(ports) < count:
        port = random.SystemRandom().randrange(10_000, 32_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.add(port)
    return list(ports)


def dummy_aws_environment(directory: Path) -> dict[str, str]:
    """With every other AWS_* variable removed, these leave boto3 no way to a real account."""
    return {
        "AWS_ACCESS_KEY_ID": "demo",
        "AWS_SECRET_ACCESS_KEY": "demo",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(directory / "no-aws-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(directory / "no-aws-credentials"),
        "no_proxy": "127.0.0.1",
    }


def use_dummy_aws(directory: Path) -> None:
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(dummy_aws_environment(directory))


class _Server:
    def __init__(self, directory: Path) -> None:
        self.directory = directory
        directory.mkdir(parents=True, exist_ok=True)
        self._processes: list[subprocess.Popen[bytes]] = []

    def kill(self) -> None:
        """Ends it as a crash would. Its data stays."""
        while self._processes:
            process = self._processes.pop()
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _spawn(self, command: Sequence[str], environment: dict[str, str]) -> None:
        basics = {"PATH": os.environ.get("PATH", os.defpath), "HOME": str(self.directory), "LANG": "C.UTF-8"}
        with (self.directory / "output").open("ab") as output:
            process = subprocess.Popen(
                command,
                env=basics | environment,
                cwd=self.directory,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._processes.append(process)

    def _await(self, name: str, try_once: Callable[[], object]) -> None:
        deadline = time.monotonic() + START_S
        while time.monotonic() < deadline and self._processes[-1].poll() is None:
            with suppress(OSError, httpx2.HTTPError):
                try_once()
                return
            time.sleep(0.1)
        self.kill()
        output = (self.directory / "output").read_text(errors="replace")
        raise QueuewatchError(f"{name} did not start. Its last output: {output[-1000:]}")


class SqsEmulator(_Server):
    def __init__(self, directory: Path) -> None:
        super().__init__(directory)
        [self.port] = free_ports(1)
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self) -> None:
        if importlib.util.find_spec("ministack") is None:
            raise UsageError(
                "the demo needs the SQS emulator: pip install ministack==1.5.33, or install the [demo] extra"
            )
        # By default it listens everywhere, opens more ports, and removes Docker containers.
        self._spawn(
            [sys.executable, "-c", "from ministack.app import main; main()"],
            {
                "BIND_HOST": "127.0.0.1",
                "MINISTACK_HOST": "127.0.0.1",
                "GATEWAY_PORT": str(self.port),
                "IOT_MTLS_ENABLED": "0",
                "SFTP_ENABLED": "0",
                "DOCKER_HOST": f"unix://{self.directory}/no-docker",
                "AWS_EC2_METADATA_DISABLED": "true",
                "LOG_LEVEL": "WARNING",
                "TMPDIR": str(self.directory),
            },
        )
        self._await("The SQS emulator", lambda: socket.create_connection(("127.0.0.1", self.port), 1).close())


class RabbitNode(_Server):
    plugins: tuple[str, ...] = ("rabbitmq_management",)

    def __init__(
        self, directory: Path, executable: Path = RABBITMQ_SERVER, statistics_ms: int = 5000, settings: str = ""
    ) -> None:
        super().__init__(directory)
        self.executable, self._statistics_ms = executable, statistics_ms
        self._settings = settings
        self.port, self.management_port, self._node_port, self._epmd_port = free_ports(4)
        self.name = f"queuewatch{self.port}@localhost"
        self.url = f"amqp://guest:guest@127.0.0.1:{self.port}"
        self.management_url = f"http://127.0.0.1:{self.management_port}"

    def start(self) -> None:
        (self.directory / "plugins").write_text(f"[{','.join(self.plugins)}].")
        # The management API takes in statistics as often as it samples them: every 5 s, and at best every second.
        sections = ("global", "basic", "detailed") if self._statistics_ms <= 1000 else ()
        samples = "".join(f"management.sample_retention_policies.{section}.minute = 1\n" for section in sections)
        (self.directory / "rabbitmq.conf").write_text(
            f"listeners.tcp.1 = 127.0.0.1:{self.port}\n"
            "management.tcp.ip = 127.0.0.1\n"
            f"management.tcp.port = {self.management_port}\n"
            "distribution.listener.interface = 127.0.0.1\n"
            f"collect_statistics_interval = {self._statistics_ms}\n{samples}{self._settings}\n"
        )
        self._spawn([str(self.executable)], self.environment())
        self._await("RabbitMQ", self._try_once)

    def environment(self) -> dict[str, str]:
        return {
            "RABBITMQ_NODENAME": self.name,
            "RABBITMQ_DIST_PORT": str(self._node_port),
            "RABBITMQ_CONF_ENV_FILE": str(self.directory / "no-system-settings"),
            "RABBITMQ_CONFIG_FILE": str(self.directory / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.directory / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.directory / "plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.directory / "data"),
            "RABBITMQ_LOG_BASE": str(self.directory / "log"),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._epmd_port),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": (
                f"+sbwt none +sbwtdcpu none +sbwtdio none -rabbit quorum_tick_interval {self._statistics_ms} "
                # By default, every two minutes it forgets what closed channels did, even if that was not yet counted.
                "-rabbit core_metrics_gc_interval 86400000"
            ),
        }

    def kill(self) -> None:
        super().kill()
        # Erlang's port mapper detaches itself. It obeys this request once its last node has gone.
        for _ in range(50):
            try:
                with socket.create_connection(("127.0.0.1", self._epmd_port), 1) as epmd:
                    epmd.sendall(b"\0\1k")
            except OSError:
                return
            time.sleep(0.05)

    def _try_once(self) -> None:
        # The port first, since trying it costs far less than making an HTTP client.
        socket.create_connection(("127.0.0.1", self.port), 1).close()
        httpx2.get(f"{self.management_url}/api/overview", auth=("guest", "guest"), trust_env=False).raise_for_status()

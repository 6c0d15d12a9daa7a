import io
import json
import secrets
import signal
import subprocess
import time
from contextlib import closing, redirect_stderr, redirect_stdout
from typing import NamedTuple

import httpx2
import yaml

from queuewatch.access.identity import LINK_USER, hashed
from queuewatch.cli import main
from queuewatch.config import load_config
from queuewatch.context import open_context
from queuewatch.demo.servers import free_ports
from queuewatch.model.people import Session
from queuewatch.server.link_sessions import cookie_name
from queuewatch.store import Store, people
from tests.rig.fixes import assert_described
from tests.rig.forks import Forked
from tests.rig.stores import SqliteFile
from tests.rig.waiting import eventually


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)


def run_command(*arguments):
    out, err, status = io.StringIO(), io.StringIO(), 0
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code or 0
    return Result(status, out.getvalue(), err.getvalue())


def job_counts(job):
    """A job's state and its non-zero figures, having checked that they balance."""
    parts = {name: job[name] for name in ("sent", "left_out", "not_found", "failed", "in_doubt", "not_yet_sent")}
    assert job["selected"] == sum(parts.values())
    return {"state": job["state"]} | {name: number for name, number in parts.items() if number}


def done(**figures):
    return {"state": "done"} | figures


def answers(url):
    try:
        return httpx2.get(f"{url}/_stcore/health", trust_env=False).status_code in (200, 401)
    except httpx2.HTTPError:
        return False


class Watch:
    new_database = SqliteFile  # each test's `new_database` takes its place

    def __init__(self, directory, pager, port=None):
        self.directory = directory
        self.file = directory / "config.yaml"
        self.database = Watch.new_database(directory)
        port = port or free_ports(1)[0]
        self.url = f"http://127.0.0.1:{port}"
        channels = {"ops": {"type": "webhook", "url": f"{pager.url}/hook-secret"}}
        self.config = {"interval": "1s", "web": {"port": port}, "brokers": {}, "alerts": {"channels": channels}}
        self.config["store"] = self.database.setting
        self._brokers, self._processes, self._contexts = [], [], []
        self._browser_secret = None

    def add_broker(self, name, broker):
        self.config["brokers"][name] = broker.settings
        self._brokers.append(broker)

    def set_queue(self, match, **settings):
        self.config.setdefault("queues", []).append({"match": match, **settings})

    def save(self):
        """Replaces the file in one step, since a process that was just spawned may be reading it."""
        draft = self.file.with_suffix(f".{secrets.token_hex(4)}")
        draft.write_text(yaml.safe_dump(self.config))
        return draft.replace(self.file)

    def context(self):
        self._contexts.append(open_context(load_config(self.save())))
        return self._contexts[-1]

    def __call__(self, *arguments):
        return run_command("--config", self.save(), *arguments)

    def json(self, *arguments):
        return self(*arguments, "--json").json

    def settle(self):
        for broker in self._brokers:
            broker.settle()

    def collect(self):
        self.settle()
        result = self("collect")
        assert result.status == 0, result.err

    def queue(self, name):
        [found] = [queue for queue in self.json("queues") if queue["name"] == name]
        return found

    def findings(self, *checks):
        """Of a fresh review: those of these checks, or else all that are more than advice."""
        self.settle()
        found = self.json("review")
        for finding in found:
            assert_described(finding["commands"], finding["changes"])
        return [it for it in found if (it["check"] in checks if checks else it["severity"] != "advice")]

    def letters(self, *arguments):
        return self.json("letters", *arguments)

    def replay(self, *arguments):
        return self.json("replay", "--yes", "--no-trial", "--rate", 0, *arguments)

    def sql(self, statement, *parameters):
        return self.database.sql(statement, *parameters)

    def spawn(self, *arguments, command=None, **options):
        """Starts `queuewatch` with these arguments, or else `command`, in a new interpreter."""
        output = self.directory / "output"
        with output.open("ab") as file:
            if command:
                streams = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file}
                process = subprocess.Popen(list(map(str, [*command, *arguments])), **streams, **options)
            else:
                process = Forked(list(map(str, ["--config", self.save(), *arguments])), output, **options)
        self._processes.append(process)
        return process

    def output(self):
        return (self.directory / "output").read_text()

    def run(self, *arguments, **options):
        process = self.spawn(*(arguments or ([] if "command" in options else ["run"])), **options)
        eventually(lambda: answers(self.url) or process.poll() is not None, 90)
        assert process.poll() is None, self.output()
        if self._browser_secret and "demo" not in arguments:
            self._open_browser_session()
        return process

    def browser_state(self):
        """Playwright's `storage_state` for a browser that has opened a link. It is valid from the next `run`."""
        secret = self._browser_secret = self._browser_secret or secrets.token_urlsafe(32)
        return {
            "cookies": [{"name": cookie_name(self.url), "value": hashed(secret), "domain": "127.0.0.1", "path": "/"}],
            "origins": [{"origin": self.url, "localStorage": [{"name": "queuewatch-session", "value": secret}]}],
        }

    def _open_browser_session(self):
        is_ours = self.config.get("store") == self.database.setting
        location = self.database.location if is_ours else load_config(self.file).store
        secret_hash, now = hashed(self._browser_secret), time.time()
        with closing(Store(location)) as store, store.write() as db:
            people.end_session(db, secret_hash)
            people.open_session(db, secret_hash, Session(LINK_USER, (), "link", now + 86400), now)

    def close(self):
        for process in self._processes:
            process.terminate()
            process.send_signal(signal.SIGCONT)
            try:
                process.wait(15)
            except subprocess.TimeoutExpired:
                process.kill()
        for context in self._contexts:
            context.store.close()
        if self._processes:
            print(self.output())

"""Everything that runs without a browser: collectors, alerts and the job worker."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from queuewatch.alerts.channels import destination_of
from queuewatch.alerts.delivery import deliver, deliver_all
from queuewatch.alerts.evaluation import evaluate_alerts
from queuewatch.alerts.former_channels import resolve_removed
from queuewatch.alerts.heartbeat import beat
from queuewatch.alerts.store_alarm import StoreAlarm
from queuewatch.app import review_refresh
from queuewatch.app.digest import send_digest
from queuewatch.app.scheduler import Scheduler, Task
from queuewatch.automations.runner import advance_automations
from queuewatch.collectors.broker_tasks import BrokerTask, tasks_of
from queuewatch.collectors.dlq_contents import DlqCollector, collect_contents
from queuewatch.collectors.housekeeping import clean_up
from queuewatch.collectors.metrics import collect_metrics, collect_queues
from queuewatch.collectors.observations import remeasure
from queuewatch.config import Config
from queuewatch.config.channels import Channel
from queuewatch.context import Context
from queuewatch.errors import QueuewatchError
from queuewatch.replay.worker import Worker, run_job, watch_jobs
from queuewatch.review.survey import MAX_LOOKUPS_IN_COLLECT, collect_survey
from queuewatch.store import automations, leases
from queuewatch.threads import join_service_threads

SHUTDOWN_S = 5
HOUSEKEEPING_S = 300
EARLIEST_RUN = 0.9  # of the period, since no timer is exact


class Service:
    """`context` is always that of the configuration in force."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._stop = threading.Event()
        self._worker = Worker(lambda: self.context, self._stop)
        self._alarm = StoreAlarm(context.config)
        self._busy: dict[str, threading.Lock] = defaultdict(threading.Lock)  # by task, across configurations
        self._removed_channels: dict[tuple[str, str], Channel] = {}  # their settings are kept nowhere else
        self._lease: leases.Lease | None = None
        self._scheduler: Scheduler | None = None

    @contextmanager
    def running(self) -> Iterator[None]:
        with leases.hold(self.context.store, leases.name_for_a_service(self.context.store)) as self._lease:
            if self._lease is None:
                raise self._already_running()
            self._scheduler = Scheduler(self._tasks)
            try:
                yield
            finally:
                self._stop.set()
                self._scheduler.stop()
                join_service_threads(SHUTDOWN_S)

    def reconfigure(self, config: Config) -> None:
        """A job that is running keeps its configuration until it pauses or ends."""
        earlier, current = self._removed_channels | _channels(self.context.config), _channels(config)
        self._removed_channels = {key: it for key, it in earlier.items() if key not in current}
        self.context, self._alarm.config = self.context.with_config(config), config
        if self._scheduler and not self._stop.is_set():
            self._scheduler.stop()
            self._scheduler = Scheduler(self._tasks)

    def _tasks(self, stop: threading.Event) -> list[tuple[float, Task]]:
        own: list[tuple[str, float, Task]] = [
            ("jobs", 0.5, self._worker.take_up_jobs),
            ("service lease", leases.TERM_S / 3, self._renew_lease),
            ("store alarm", self.context.config.interval, partial(self._alarm.check, self.context.store)),
        ]
        for (name, destination), settings in self._removed_channels.items():
            task = partial(resolve_removed, self.context, name, settings, stop)
            own.append((f"channel {name} to {destination}", 5, task))
        tasks = (*_collectors(self.context, stop), *own)
        return [(seconds, partial(_unless_busy, self._busy[name], task)) for name, seconds, task in tasks]

    def _renew_lease(self) -> None:
        """Takes the lease again after a freeze or an outage."""
        with self.context.store.write() as db:
            if self._lease and not self._stop.is_set() and not self._lease.claim(db):
                raise self._already_running()

    def _already_running(self) -> QueuewatchError:
        return QueuewatchError(f"another queuewatch run is already using the store {self.context.store.name}")


def _channels(config: Config) -> dict[tuple[str, str], Channel]:
    """By name and destination."""
    return {(name, destination_of(it)): it for name, it in config.alerts.channels.items()}


def collect_once(context: Context) -> list[str]:
    """One full pass of every collector and of the alert rules. Returns what went wrong."""
    never, problems = threading.Event(), StoreAlarm(context.config).check(context.store)

    def one_broker(name: str) -> list[str]:
        status = collect_queues(context, name)
        problems = [problem for problem in (status.error, status.warning) if problem]
        if status.error is None:
            problems += collect_contents(context, name, never, at_once=True)
            for task in tasks_of(context, name).scheduled:
                if task.in_collect:
                    _run_under_lease(context, f"{task.name} of {name}", partial(_for_broker, task, name))
            remeasure(context, name)
        # Before the alerts, which go by tags too.
        problems += collect_survey(context, name, at_once=True, lookups=MAX_LOOKUPS_IN_COLLECT)
        return problems

    with ThreadPoolExecutor(len(context.brokers)) as pool:
        problems += [problem for found in pool.map(one_broker, context.brokers) for problem in found]
    watch_jobs(context, never)
    for name in context.brokers:  # in this order, since each goes by what the one before has found
        _advance_automations(context, name)
        evaluate_alerts(context, name, at_once=True)
    send_digest(context)
    problems += deliver_all(context, never)
    problems += beat(context)
    clean_up(context)
    _run_automation_jobs(context, never)  # last, since a trial takes a while
    return list(dict.fromkeys(problems))


def _advance_automations(context: Context, broker: str) -> None:
    _run_under_lease(context, f"automations of {broker}", partial(advance_automations, broker=broker))


def _run_automation_jobs(context: Context, stop: threading.Event) -> None:
    """Where no `queuewatch run` is alive to do it. An attempt may go on with a further job."""
    tried: set[int] = set()
    while True:
        with context.store.read() as db:
            unended = [] if leases.is_served(db) else automations.unended_jobs(db)
        if not (due := [job.id for job in unended if job.state != "paused" and job.id not in tried]):
            return
        tried.update(due)
        for job_id in due:
            run_job(context, job_id, stop)
        watch_jobs(context, stop)
        for broker in context.brokers:
            _advance_automations(context, broker)


def survey_afresh(context: Context) -> None:
    """For a review: needs no earlier pass, reads no DLQ and sends no alert."""
    with ThreadPoolExecutor(len(context.brokers)) as pool:
        list(pool.map(partial(review_refresh.review_now, context), context.brokers))


def _collectors(context: Context, stop: threading.Event) -> Iterator[tuple[str, float, Task]]:
    """Each with its name and period. `leased` runs one on a single instance; the others take their own leases."""

    def leased(name: str, seconds: float, work: Callable[[Context], object]) -> tuple[str, float, Task]:
        return name, seconds, partial(_run_under_lease, context, name, work, EARLIEST_RUN * seconds)

    interval = context.config.interval
    for name in context.brokers:
        yield leased(f"broker {name}", interval, partial(_watch, context, name))
        # Cheap while nothing has changed, and so a new letter is listed just after it is counted.
        yield f"DLQs of {name}", min(interval, 3), DlqCollector(context, name, stop).poll
        yield leased(f"automations of {name}", interval, partial(advance_automations, broker=name))
        yield leased(f"survey of {name}", interval, partial(collect_survey, name=name))
        yield f"review of {name}", review_refresh.POLL_S, partial(review_refresh.review_if_asked, context, name)
        for task in tasks_of(context, name).scheduled:
            yield leased(f"{task.name} of {name}", interval, partial(_for_broker, task, name))
    for channel in context.config.alerts.channels:
        yield f"channel {channel}", 1, partial(deliver, context, channel, stop)
    if heartbeat := context.config.alerts.heartbeat:
        yield leased("heartbeat", heartbeat.every, beat)
    yield "digest", 60, partial(send_digest, context)
    yield leased("housekeeping", HOUSEKEEPING_S, lambda _: clean_up(context))


def _run_under_lease(context: Context, name: str, work: Callable[[Context], object], once_in_s: float = 0) -> object:
    """`work` gets a context whose writes fail once the lease has lapsed."""
    with leases.hold(context.store, name, once_in_s) as lease:
        return work(context.under(lease)) if lease else None


def _for_broker(task: BrokerTask, broker: str, context: Context) -> object:
    return task.run(context, broker)


def _watch(context: Context, broker: str, fenced: Context) -> list[str]:
    status = collect_metrics(fenced, broker)
    evaluate_alerts(context, broker)  # it reads and writes in one transaction, and so cannot be out of date
    return [status.error] if status.error else []


def _unless_busy(busy: threading.Lock, task: Task) -> object:
    """The same task of an earlier configuration may still be at work."""
    if not busy.acquire(blocking=False):
        return None
    try:
        return task()
    finally:
        busy.release()

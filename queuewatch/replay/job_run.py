"""One run of a job by one worker: from taking its lease until the job ends, pauses or is interrupted."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from queuewatch.brokers.base import Delivery
from queuewatch.context import Context
from queuewatch.dlq import read_pass, read_safety
from queuewatch.dlq.conversion import ConversionGuard
from queuewatch.model.jobs import CONVERTED, Check, Job
from queuewatch.model.queues import Queue
from queuewatch.model.trial import TrialAnalysis
from queuewatch.replay.checks import check_source
from queuewatch.replay.control import find_job
from queuewatch.replay.plan import rules_for
from queuewatch.store import Db, jobs, leases
from queuewatch.store.eligibility import Rules

POLL_S = 0.25
RENEW_S = 10
HIDDEN_S = 330
ELECTION_S = 30


class Interrupted(Exception):
    """The operator paused or cancelled the job, or the process is ending."""


class Pause(Exception):
    """The job must wait for the operator. Resuming it accepts the warnings that are named."""

    def __init__(self, reason: str, warnings: tuple[str, ...] = (), analysis: TrialAnalysis | None = None) -> None:
        self.reason, self.warnings, self.analysis = reason, warnings, analysis


class JobRun:
    def __init__(self, context: Context, job: Job, dlq: Queue, lease: leases.Lease, stop: threading.Event) -> None:
        self.context, self.clock, self.job, self.dlq = context, context.clock, job, dlq
        self.read = context.store.read
        self.broker = context.brokers[dlq.key.broker]
        self.mode = context.config.for_queue(dlq.key).dead_letters
        self.stop, self._leases = stop, [lease]
        self._taken_over = job.state == "running"  # after a crash; nobody has just started or resumed it
        self._renewed_at = self.clock.monotonic()

    @contextmanager
    def write(self) -> Iterator[Db]:
        with self.context.store.write() as db:
            for lease in self._leases:
                lease.renew(db)
            self._renewed_at = self.clock.monotonic()
            yield db

    def confirm_running(self, db: Db) -> None:
        self.job = find_job(db, self.job.id)
        if not self.is_running:
            raise Interrupted

    @property
    def is_running(self) -> bool:
        return (self.job.state == "running" or self.job.outcome == "watching") and not self.stop.is_set()

    def save_progress(self, db: Db, **changes: object) -> None:
        self.job = replace(self.job, progress=jobs.change_progress(db, self.job.id, **changes))

    def checkpoint(self) -> None:
        due = self.clock.monotonic() - self._renewed_at > RENEW_S
        with self.write() if due else self.read() as db:
            self.confirm_running(db)

    def sleep(self, seconds: float) -> None:
        end = self.clock.monotonic() + seconds
        while (left := end - self.clock.monotonic()) > 0:
            self.clock.wait(min(left, POLL_S), self.stop)
            self.checkpoint()

    def rules(self) -> Rules:
        """The rules by which the job's letters were selected."""
        return rules_for(self.context.config, self.job.kind, self.job.options, self.job.created_at)

    def enforce_checks(self, checks: list[Check], *, ask: bool = True) -> None:
        if refusals := [check.text for check in checks if check.result == "refuse"]:
            raise Pause(f"{'. '.join(refusals)}.")
        unaccepted = [check for check in checks if check.result == "warn" and not self.job.options.accepts(check.name)]
        if unaccepted and ask:
            texts = ". ".join(check.text for check in unaccepted)
            raise Pause(f"{texts}. Resume to go on all the same.", tuple(check.name for check in unaccepted))

    def ask_before_converting(self, deliveries: Sequence[Delivery], *, capturing: bool = True) -> None:
        """Before letters of the open pass may be removed. The plan saw only those that were listed then.

        Raises `ReadAgain` where another pass can keep them whole.
        """
        accepted, name = self.job.options.accepts(CONVERTED), self.dlq.key.name
        if not (found := self._conversions.check(deliveries, ask_broker=capturing and not accepted)):
            return
        if not accepted:
            self._conversions.give_back(deliveries)
            text = f"In {name}, {found.why}. Moving them converts them. To keep them as they are, {found.remedy}"
            self.enforce_checks([Check(CONVERTED, "warn", text)])
        if (note := f"It was allowed to convert letters of {name}, where {found.why}.") not in self.job.notes:
            with self.write() as db:
                jobs.change(db, self.job.id, notes=(*find_job(db, self.job.id).notes, note))
                self.job = find_job(db, self.job.id)

    @contextmanager
    def lease_dlqs(self, dlqs: Sequence[Queue]) -> Iterator[list[leases.Lease]]:
        """Waits for their leases. Callers pass them in the order of their ids, so that two jobs cannot deadlock."""
        with ExitStack() as stack:
            held = []
            for dlq in dlqs:
                name = read_pass.lease_name(dlq)
                while (lease := stack.enter_context(leases.hold(self.context.store, name))) is None:
                    self.sleep(POLL_S)
                held.append(lease)
                self._leases.append(lease)
                stack.callback(self._leases.remove, lease)
            yield held

    @contextmanager
    def reading(self, more_checks: Callable[[Queue], list[Check]] = lambda _: []) -> Iterator[read_pass.DlqPass]:
        with self.lease_dlqs([self.dlq]) as [lease]:
            self.dlq = read_pass.inspect_dlq(self.context, self.dlq, lease)
            # The consumer may be that of the frozen process from which the job was taken.
            self.enforce_checks(check_source(self.dlq), ask=not (self._taken_over and self.dlq.dlq.may_hold))
            if self.dlq.facts.depth is None:
                self._await_depth(lease)
            self.enforce_checks(more_checks(self.dlq))
            looping = read_safety.repeatedly_interrupted(self.dlq.facts, self.dlq.dlq)
            if looping and self._taken_over and read_safety.release_hazard(self.dlq.facts, self.dlq.dlq, self.mode):
                raise Pause(f"{self.dlq.key.name}: {looping}.")
            with read_pass.open_pass(self.context, self.dlq, lease, self.job) as reading:
                self._conversions = ConversionGuard(self.context, reading)
                yield reading

    def _await_depth(self, lease: leases.Lease) -> None:
        deadline, name = self.clock.monotonic() + ELECTION_S, self.dlq.key.name
        with self._temporary_status(f"Waiting for the broker to report the depth of {name}"):
            while self.dlq.facts.depth is None:
                if self.clock.monotonic() > deadline:
                    raise Pause(f"{name} cannot be read now: {self.dlq.facts.problem}.")
                self.sleep(1)
                self.dlq = read_pass.inspect_dlq(self.context, self.dlq, lease)

    def await_hidden_letters(self) -> bool:
        """After a crash or a lost connection, the broker hides what we held for a while. True if it had to wait."""
        if not self._letters_may_be_hidden:
            return False
        deadline = self.clock.monotonic() + HIDDEN_S
        with self._temporary_status(f"Waiting for messages that are in flight to return to {self.dlq.key.name}"):
            while self.clock.monotonic() < deadline and self._letters_may_be_hidden:
                self.sleep(1)
                with self.lease_dlqs([self.dlq]) as [lease]:
                    self.dlq = read_pass.inspect_dlq(self.context, self.dlq, lease)
        return True

    @property
    def _letters_may_be_hidden(self) -> bool:
        return bool(self.dlq.dlq.may_hold if self.dlq.facts.traits.exact_counts else self.dlq.facts.in_flight)

    @contextmanager
    def _temporary_status(self, doing: str) -> Iterator[None]:
        """Shows `doing` as the job's status during the block.

        It stays after an exception, since the lease or the store may be gone. The job's next run clears it.
        """
        before = self.job.progress.doing
        with self.write() as db:
            self.save_progress(db, doing=doing)
        yield
        with self.write() as db:
            self.save_progress(db, doing=before)

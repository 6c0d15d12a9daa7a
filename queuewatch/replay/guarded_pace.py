"""A replay's pace: a trial, a watch, a ramp, and a pause when letters come back or the target falls behind."""

import time
from collections import Counter

from queuewatch import words
from queuewatch.collectors.dlq_pass import BATCH
from queuewatch.model import Queue, QueueFacts
from queuewatch.replay import guard
from queuewatch.replay.gate import Gate
from queuewatch.replay.guard import TrialWatch
from queuewatch.replay.pace import Pace
from queuewatch.replay.returns import Returns
from queuewatch.replay.shift import Pause, Shift
from queuewatch.store import Db, queues

LOOK_S = 1
READING_SHARE = 0.2  # of the job's time, at most, while other letters keep arriving


class GuardedPace(Pace):
    def __init__(self, shift: Shift, gate: Gate) -> None:
        super().__init__(shift)
        self._gate, job = gate, shift.job
        with shift.context.store.read() as db:
            known = queues.of_brokers(db, [shift.dlq.key.broker])
        self._queues = {queue.key.name: queue for queue in known if queue.key.vhost == shift.dlq.key.vhost}
        self._returns = Returns(shift, self._dlqs_of(gate.targets))
        self._in_trial = job.order.trial and not job.progress.trial_passed
        self._before = {name: gate.facts(name) for name in gate.targets}
        self._lowest = {name: facts.depth for name, facts in self._before.items() if facts}
        self._sent: Counter[str] = Counter()
        self._ramp_began_at = self._looked_at = time.monotonic()
        self._suspicious, self._verify_after = False, 0.0
        self._returns.start_afresh()
        self._announce("Sending a trial" if self._in_trial else None)

    @property
    def rate(self) -> float:
        order = self._shift.job.order
        if self._in_trial or not order.trial:
            return order.rate
        return guard.ramped_rate(order.rate, time.monotonic() - self._ramp_began_at)

    @property
    def room(self) -> int:
        if self._suspicious:
            return 0
        return guard.TRIAL - self._sent.total() if self._in_trial else BATCH

    def note_sent(self, db: Db, sent: dict[str, int], started_at: float) -> None:
        self._sent.update(sent)
        super().note_sent(db, sent, started_at)

    def review(self) -> None:
        if self._in_trial and not self.room:
            self._watch_trial()
            self._in_trial, self._ramp_began_at = False, time.monotonic()
            self._announce(None, trial_passed=True)
        elif self._suspicious:
            self._announce("Checking whether letters have come back")
            self._verify()
            self._announce(None)

    def _look_around(self, held: int) -> None:
        if self._in_trial or time.monotonic() - self._looked_at < LOOK_S:
            return
        self._looked_at = time.monotonic()
        self._brake_on_backlog()
        self._suspicious = self._is_suspicious(held, lagging=True)

    def _is_suspicious(self, held: int = 0, *, lagging: bool = False) -> bool:
        if self._returns.recognised > self._allowed:
            return True
        due = time.monotonic() >= self._verify_after
        return due and self._returns.recognised + self._returns.arrivals(held, lagging=lagging) > self._allowed

    def _brake_on_backlog(self) -> None:
        for name in self._sent:
            facts = self._gate.facts(name)
            if facts and facts.depth is not None and facts.kind != "stream":
                lowest = self._lowest.get(name)
                self._lowest[name] = lowest = facts.depth if lowest is None else min(lowest, facts.depth)
                if facts.depth - lowest > guard.growth_allowed(self._shift.job.order.rate):
                    raise Pause(
                        f"{name}'s backlog grew from {lowest:,} to {facts.depth:,}: its consumers are behind. "
                        "Resume once it has drained, perhaps at a lower rate."
                    )

    def _watch_trial(self) -> None:
        shift, now = self._shift, time.time()
        watches = {
            name: TrialWatch(before, letters, self._watch_seconds(name, before), now, self._rate_out(name))
            for name, letters in self._sent.items()
            if (before := self._before.get(name) or self._gate.facts(name))
        }
        while watches:
            shift.sleep(LOOK_S)
            if self._is_suspicious():
                self._verify()
            for name, watch in list(watches.items()):
                watches[name] = self._follow(name, watch)
            watches = {name: watch for name, watch in watches.items() if not watch.passed}
            if waiting := [name for name, watch in watches.items() if watch.cleared_at is None]:
                self._announce(f"Waiting for {', '.join(waiting)} to get to the trial")
            elif watches:
                until = max((watch.cleared_at or 0) + watch.watch_s for watch in watches.values())
                self._announce("Watching the trial", watch_until=until)
        # The last word is a read, since counts can be late and can hide an arrival behind a removal.
        self._verify()

    def _follow(self, name: str, watch: TrialWatch) -> TrialWatch:
        facts = self._gate.facts(name, fresh=True)
        if facts is None:
            raise Pause(f"{name} was deleted during the trial.")
        if watch.is_stuck(facts, time.time()):
            raise Pause(
                f"{name} has not got to the trial in {words.duration(guard.GIVE_UP_S)}. "
                "Resume once its consumers work, or resume without a trial."
            )
        retrying = (self._gate.facts(queue.key.name, fresh=True) for queue in self._retry_queues(name))
        return watch.seen(facts, sum(queue.depth or 0 for queue in retrying if queue), time.time())

    def _verify(self) -> None:
        started = time.monotonic()
        found, certain = self._returns.verify(self._allowed)
        self._suspicious, self._verify_after = False, started + (time.monotonic() - started) / READING_SHARE
        if found <= self._allowed:
            return
        sent = f"the {self._sent.total():,} {'of the trial' if self._in_trial else 'just sent'}"
        self._announce(
            None, trial_passed=False, presumed_back=self._shift.job.progress.presumed_back + (0 if certain else found)
        )
        what = f"{words.count(found, 'letter')} came back, of {sent}."
        if not certain:
            what = f"The DLQ cannot be read, but grew by {words.count(found, 'letter')} after {sent}."
        raise Pause(f"{what} Mend the cause, and then resume.")

    @property
    def _allowed(self) -> int:
        return guard.returns_allowed(self._sent.total(), self._shift.job.order.tolerate, in_trial=self._in_trial)

    def _dlqs_of(self, targets: set[str]) -> list[Queue]:
        own = self._shift.dlq
        theirs = (queue for queue in self._queues.values() if not targets.isdisjoint(queue.pairing.origins))
        return sorted(
            {queue.id: queue for queue in (*theirs, own) if queue.role == "dlq"}.values(), key=lambda queue: queue.id
        )

    def _retry_queues(self, target: str) -> list[Queue]:
        onward = self._queues[target].facts.dead_letters_to or () if target in self._queues else ()
        return [
            queue
            for name, queue in self._queues.items()
            if queue.role == "retry" and (name in onward or target in (queue.facts.dead_letters_to or ()))
        ]

    def _watch_seconds(self, target: str, facts: QueueFacts) -> float:
        return guard.watch_seconds(facts, [queue.facts for queue in self._retry_queues(target)])

    def _rate_out(self, target: str) -> float | None:
        return self._queues[target].flow.rate_out if target in self._queues else None

    def _announce(self, doing: str | None, watch_until: float | None = None, **changes: object) -> None:
        progress = self._shift.job.progress
        if changes or (doing, watch_until) != (progress.doing, progress.watch_until):
            self._window = (time.monotonic(), 0)
            with self._shift.write() as db:
                self.report(db, doing=doing, watch_until=watch_until, speed=None, **changes)

"""The values that the other parts pass around. `None` always means "not known", never zero."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

Role = Literal["work", "retry", "dlq"]
Mode = Literal["copy", "capture", "count"]
Kind = Literal["classic", "quorum", "stream", "standard", "fifo"]
AgeSource = Literal["measured", "estimated", "lower_bound", "unknown"]
Severity = Literal["page", "notice"]
LetterState = Literal["queued", "captured", "sent", "put_back", "discarded", "gone"]
JobKind = Literal["replay", "capture", "put_back", "discard"]
JobState = Literal["queued", "running", "paused", "done", "cancelled"]
ItemState = Literal["pending", "sending", "sent", "left_out", "not_found", "failed", "in_doubt"]
# Why a letter is left out of a job. The operator lifts each by naming it.
Exclusion = Literal["old", "attempts", "duplicate", "doubt", "sent"]

WAITING: tuple[LetterState, ...] = ("queued", "captured")
UNFINISHED: tuple[JobState, ...] = ("queued", "running", "paused")


class QueueKey(NamedTuple):
    broker: str
    vhost: str  # empty on SQS
    name: str

    def sibling(self, name: str) -> "QueueKey":
        return self._replace(name=name)

    @property
    def place(self) -> str:
        return self.broker if self.vhost in ("", "/") else f"{self.broker}/{self.vhost}"

    @property
    def label(self) -> str:
        return f"{self.name} on {self.place}"


class Counters(NamedTuple):
    """Totals since the broker last restarted."""

    published: int = 0
    delivered: int = 0
    redelivered: int = 0
    finished: int = 0

    def since(self, earlier: "Counters") -> "Counters":
        return Counters(*(new - old for new, old in zip(self, earlier, strict=True)))


@dataclass(frozen=True, slots=True)
class QueueFacts:
    """What a broker says of one queue at one moment."""

    kind: Kind
    ready: int | None = None
    in_flight: int | None = None
    delayed: int | None = None
    consumers: int | None = None
    size_bytes: int | None = None
    counters: Counters | None = None
    head_timestamp: float | None = None
    dead_letters_to: tuple[str, ...] | None = None
    durable: bool = True
    auto_delete: bool = False
    exclusive: bool = False
    ttl_s: float | None = None
    delivery_limit: int | Literal["none", "unknown"] = "none"
    max_length: int | None = None
    max_bytes: int | None = None
    overflow: str = "drop-head"
    policy_known: bool = True  # it may hold any of the limits
    max_message_bytes: int | None = None
    visibility_s: float | None = None
    problem: str | None = None  # why figures are missing

    @property
    def on_sqs(self) -> bool:
        return self.kind in ("standard", "fifo")

    @property
    def depth(self) -> int | None:
        return None if self.ready is None else self.ready + (self.in_flight or 0) + (self.delayed or 0)

    @property
    def stats_lag_s(self) -> float:
        """How long the broker's figures may go on showing the time before a change."""
        return 60 if self.on_sqs else 15


@dataclass(frozen=True, slots=True)
class BrokerFacts:
    alarm: str | None = None
    login: str | None = None
    may_impersonate: bool = False


@dataclass(frozen=True, slots=True)
class BrokerStatus:
    name: str
    facts: BrokerFacts
    read_at: float | None = None
    error: str | None = None
    warning: str | None = None  # readable, but something that was there is no longer listed
    troubled_passes: int = 0  # in a row


class Age(NamedTuple):
    seconds: float | None = None
    source: AgeSource = "unknown"
    note: str = ""  # why it is unknown, or where it came from


class Flow(NamedTuple):
    rate_in: float | None = None  # messages a second
    rate_out: float | None = None
    retry_rate: float | None = None  # the share of deliveries that were retries, from 0 to 1


class CloudWatchReading(NamedTuple):
    fetched_at: float
    valid_until: float
    measured_at: float | None = None
    age_s: float | None = None
    flow: Flow = Flow()
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class Pairing:
    role: Role
    origins: tuple[str, ...] = ()
    consumed: bool = False  # someone other than Queuewatch has been seen consuming from it
    doubt: str | None = None  # why a dead-letter target is not taken for a DLQ
    declared: bool = False  # the role is from the configuration
    visited: int = 0  # passes in a row on which a DLQ had a consumer


@dataclass(frozen=True, slots=True)
class DlqState:
    """What our own looks at a DLQ found. They are fresher than the broker's statistics."""

    live_at: float = 0
    ready: int = 0
    in_flight: int = 0
    consumers: int | None = None
    read_at: float = 0
    read_depth: int | None = None  # the depth that the last pass left behind
    read_mark: str | None = None  # tells a change of contents at an unchanged depth
    whole: bool = False  # the stored copies are all that was there
    read_to_the_end: bool = False  # the last pass went as far as a copy may go
    next_read_at: float = 0
    hazard: str | None = None  # why it is only counted
    error: str | None = None
    deliveries: int = 0  # of the most delivered letter
    fruitless_reads: int = 0  # passes in a row that received without storing
    unsettled_since: float | None = None
    may_hold: bool = False  # a pass is under way, or ended without releasing
    removed: int = 0  # by us, ever
    removed_at: float = 0
    origin_basis: str = ""


def without_our_reads(reported: QueueFacts, dlq: DlqState, now: float) -> QueueFacts:
    """Statistics lag, and show us as a consumer. Until they have caught up, our last look stands in."""
    if now - dlq.live_at > reported.stats_lag_s:
        return reported
    return replace(
        reported,
        ready=dlq.ready,
        in_flight=dlq.in_flight,
        consumers=dlq.consumers,
        delayed=reported.delayed or 0,
        problem=None,
    )


@dataclass(frozen=True, slots=True)
class Queue:
    """A queue as the store knows it. `facts` has our own reads taken out; `reported` has not."""

    id: int
    key: QueueKey
    facts: QueueFacts
    reported: QueueFacts
    pairing: Pairing
    age: Age
    flow: Flow
    seen_at: float
    missing_since: float | None
    deleted: bool
    viewed_at: float
    cloudwatch: CloudWatchReading | None
    dlq: DlqState
    copied: int
    captured: int

    @property
    def role(self) -> Role:
        return self.pairing.role

    @property
    def depth(self) -> int | None:
        held = 0 if self.deleted else self.facts.depth
        return None if held is None else held + self.captured

    def is_fresh(self, now: float, interval_s: float) -> bool:
        return self.missing_since is None and now - self.seen_at <= max(3 * interval_s, 30)


class Step(NamedTuple):
    t: float
    departed: int  # since the trail began
    depth: int
    in_flight: int
    counters: Counters
    unexplained: int = 0  # published, yet neither waiting nor known to have left


class Trail(NamedTuple):
    """What measuring a queue remembers from one pass to the next."""

    steps: tuple[Step, ...] = ()  # the last minute's passes
    arrivals: tuple[tuple[float, int], ...] = ()  # time, and how many had arrived by then
    moved_at: float = 0  # when a message last left
    empty_at: float | None = None
    head_timestamp: float | None = None


class Sample(NamedTuple):
    t: int
    ready: int | None
    in_flight: int | None
    delayed: int | None
    captured: int
    age_s: float | None
    retry_rate: float | None
    rate_in: float | None
    rate_out: float | None
    consumers: int | None

    @property
    def backlog(self) -> int:
        return (self.ready or 0) + (self.in_flight or 0)


class Message(NamedTuple):
    """A message exactly as it was received. `letters.amqp` and `letters.sqs` define the envelope."""

    envelope: bytes
    body: bytes


class Death(NamedTuple):
    queue: str
    reason: str
    times: int | None = None
    time: float | None = None
    exchange: bytes | None = None
    routing_key: bytes | None = None


class Marks(NamedTuple):
    """What a message says of itself. Its sender may have forged any of it."""

    fingerprint: bytes  # the same on every read of this message
    content_key: bytes  # the same after a replay and another failure
    size: int
    deaths: tuple[Death, ...] = ()  # newest first
    failed_at: float | None = None
    deliveries: int = 0
    group: str | None = None
    user_id: str | None = None
    transient: bool = False
    had_deadline: bool = False


class Letter(NamedTuple):
    id: int
    dlq_id: int
    state: LetterState
    cause: str
    origin: str | None
    reason: str | None
    attempts: int | None
    failed_at: float | None
    first_seen_at: float
    removed_at: float | None  # when we took it off the broker
    ended_at: float | None  # when it stopped waiting
    size: int
    group_id: str | None
    user_id: str | None
    transient: bool
    had_deadline: bool
    replays: int
    first_id: int | None  # on a letter that came back: the letter that it first was
    doubt: Literal["duplicate", "doubt"] | None
    job_id: int | None  # the unfinished job that has claimed it

    @property
    def whereabouts(self) -> str:
        place = {"queued": "in the DLQ", "gone": "no longer in the DLQ"}.get(self.state, self.state.replace("_", " "))
        doubt = {"doubt": ", may have been sent", "duplicate": ", possible duplicate", None: ""}[self.doubt]
        return place + doubt + (f", in job {self.job_id}" if self.job_id else "")


class Item(NamedTuple):
    """As much of a letter as a job needs to send it."""

    id: int
    state: LetterState
    origin: str | None
    size: int
    group_id: str | None


class Cause(NamedTuple):
    id: str
    dlq_id: int
    origin: str | None
    reason: str | None
    letters: int
    first_at: float
    last_at: float


@dataclass(frozen=True, slots=True)
class Selection:
    """Letters of one DLQ. `up_to` keeps out those that arrive after the operator has looked."""

    dlq_id: int | None = None
    cause: str | None = None
    ids: tuple[int, ...] | None = None
    search: str | None = None
    up_to: int | None = None
    states: tuple[LetterState, ...] | None = None  # by default those that wait, or any if named by id

    @property
    def is_whole_dlq(self) -> bool:
        return self.cause is None and self.ids is None and self.search is None


@dataclass(frozen=True, slots=True)
class Order:
    """What the operator asked of a job."""

    rate: float = 0  # letters a second; 0 is no limit
    to: str | None = None
    include: tuple[Exclusion, ...] = ()
    accepted: tuple[str, ...] = ()  # the warnings that were answered; "*" is all of them
    trial: bool = True
    tolerate: float | None = None  # the percentage of letters that may come back

    def accepts(self, check: str) -> bool:
        return "*" in self.accepted or check in self.accepted


@dataclass(frozen=True, slots=True)
class Progress:
    """What the worker tells of a job, and what its next turn must know."""

    doing: str | None = None  # when it is not simply sending
    watch_until: float | None = None
    speed: float | None = None  # letters a second, lately
    has_sent: bool = False
    tried: tuple[str, ...] = ()  # the targets that have passed a trial
    presumed_back: int = 0  # arrivals in a DLQ that could not be read


@dataclass(frozen=True, slots=True)
class Job:
    id: int
    kind: JobKind
    dlq_id: int
    state: JobState
    title: str
    order: Order
    up_to: int
    unread: int  # letters that were frozen as a number and have not been met yet
    unread_at_start: int
    unread_outcome: ItemState
    created_at: float
    ended_at: float | None
    reason: str | None  # why it paused, or did not wholly succeed
    notes: tuple[str, ...]
    progress: Progress
    came_back: int


@dataclass(frozen=True, slots=True)
class Books:
    sent: int = 0
    left_out: int = 0
    not_found: int = 0
    failed: int = 0
    in_doubt: int = 0
    not_yet_sent: int = 0
    came_back: int = 0

    @property
    def selected(self) -> int:
        return self.sent + self.left_out + self.not_found + self.failed + self.in_doubt + self.not_yet_sent


class Outcome(NamedTuple):
    state: ItemState
    reason: str | None = None


SENT = Outcome("sent")
NOT_TRIED = Outcome("pending")
HELD_BACK = Outcome("failed", "held back behind an earlier letter of its group, to keep the order")


@dataclass(frozen=True, slots=True)
class Alert:
    key: str
    rule: str
    severity: Severity
    broker: str
    vhost: str | None
    queue: str | None
    since: float
    summary: str

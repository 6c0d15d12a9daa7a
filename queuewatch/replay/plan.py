"""What a job would do, worked out from the store alone."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from queuewatch import words
from queuewatch.collectors import coverage, hazards
from queuewatch.config import Config
from queuewatch.context import Context
from queuewatch.errors import UsageError
from queuewatch.model import BrokerFacts, JobKind, Order, Queue, Selection
from queuewatch.replay.checks import Check, Load, check_broker, check_source, check_target
from queuewatch.store import Db, eligibility, intake, jobs, queues
from queuewatch.store.eligibility import Bundle, Rules


@dataclass(frozen=True)
class Plan:
    kind: JobKind
    dlq: Queue
    selection: Selection
    order: Order
    title: str
    known: int = 0  # listed letters that would be sent
    unread: int = 0  # and those that are frozen as a number
    left_out: tuple[tuple[str, int], ...] = ()  # a key of `eligibility.REASONS`, and how many
    checks: tuple[Check, ...] = ()
    notes: tuple[str, ...] = ()
    last_job_id: int = 0

    @property
    def letters(self) -> int:
        return self.known + self.unread

    @property
    def refusals(self) -> list[Check]:
        return [check for check in self.checks if check.result == "refuse"]

    @property
    def warnings(self) -> list[Check]:
        return [check for check in self.checks if check.result == "warn"]


def rules_for(config: Config, order: Order, now: float) -> Rules:
    return Rules(order, now - config.replay.max_age, config.replay.max_attempts)


def plan_capture(context: Context, dlq: Queue) -> Plan:
    depth = 0 if dlq.deleted else dlq.facts.depth or 0
    note = (
        f"The letters move from {dlq.key.name} into the store, {context.config.store}, which then holds the only copy."
    )
    checks = tuple(check_source(dlq.key.name, dlq.facts))
    title = f"Capture {dlq.key.name}"
    return Plan("capture", dlq, Selection(dlq.id, up_to=0), Order(), title, unread=depth, checks=checks, notes=(note,))


def plan_replay(context: Context, dlq: Queue, selection: Selection, order: Order, rate: float | None = None) -> Plan:
    """Without `rate`, it is the lowest that the configuration gives for any target."""
    if order.to is not None and order.to.strip() in ("", dlq.key.name):
        raise UsageError("the target must be the name of a queue other than the DLQ itself")
    config = context.config
    with context.store.read() as db:
        selection = replace(
            selection, dlq_id=dlq.id, up_to=intake.last_id(db) if selection.up_to is None else selection.up_to
        )
        rules = rules_for(config, replace(order, accepted=("*",)), time.time())
        bundles = eligibility.bundles(db, selection, rules)
        going = [bundle for bundle in bundles if bundle.left_out is None]
        unread = _unread_to_freeze(db, config, dlq) if selection.is_whole_dlq else 0
        last_job_id = jobs.last_id(db)
        account = queues.broker_status(db, dlq.key.broker).facts
        loads = _loads(config, dlq, order, going, unread, account)
        checks = _checks(db, config, dlq, loads, account, reads_dlq=bool(unread or dlq.copied))
        if dlq.facts.kind == "fifo" and (skipping := eligibility.groups_out_of_order(db, selection, rules)):
            text = f"In {words.count(skipping, 'message group')}, this skips earlier letters, which changes their order"
            checks.append(Check("order", "warn", text))
    left_out: Counter[str] = Counter()
    for bundle in bundles:
        if bundle.left_out:
            left_out[bundle.left_out] += bundle.letters
    if rate is None:
        agreed = (config.for_queue(dlq.key.sibling(target)).replay_rate for target in loads)
        rate = min((limit or config.replay.rate for limit in agreed), default=config.replay.rate)
    targets = ", ".join(loads) if 0 < len(loads) <= 3 else "their origins"
    return Plan(
        kind="replay",
        dlq=dlq,
        selection=selection,
        order=replace(order, rate=rate),
        title=f"Replay from {dlq.key.name} to {targets}",
        known=sum(bundle.letters for bundle in going),
        unread=unread,
        left_out=tuple(left_out.most_common()),
        checks=tuple(dict.fromkeys(checks)),
        notes=tuple(_notes(config, dlq, selection, unread)),
        last_job_id=last_job_id,
    )


def _unread_to_freeze(db: Db, config: Config, dlq: Queue) -> int:
    """Where the letters can be listed, a job takes those that the operator saw, and no later ones."""
    capturing = config.for_queue(dlq.key).dead_letters == "capture" and dlq.dlq.hazard is None
    if capturing or (coverage.will_be_read(dlq) and dlq.copied):
        return 0
    return max(0, coverage.unread(dlq) - jobs.unread_claimed(db, dlq.id))


def unread_targets(config: Config, dlq: Queue, order: Order) -> set[str]:
    """Where letters that nobody has read yet may have to go."""
    named = {order.to} if order.to else {*dlq.pairing.origins, config.for_queue(dlq.key).origin}
    return {name for name in named if name}


def _loads(
    config: Config, dlq: Queue, order: Order, going: Sequence[Bundle], unread: int, account: BrokerFacts
) -> dict[str, Load]:
    by_target: dict[str, list[Bundle]] = defaultdict(list)
    for bundle in going:
        by_target[order.to or bundle.origin or ""].append(bundle)
    if unread:
        size = (dlq.facts.size_bytes or 0) * unread // (dlq.facts.depth or 1)
        for target in unread_targets(config, dlq, order):
            by_target[target].append(Bundle(None, target, None, False, False, unread, size, 0, 0))
    own_ids = (None, account.login)
    return {
        target: Load(
            letters=sum(bundle.letters for bundle in alike),
            total_bytes=sum(bundle.total_bytes for bundle in alike),
            smallest=min(bundle.smallest for bundle in alike),
            largest=max(bundle.largest for bundle in alike),
            transient=sum(bundle.letters for bundle in alike if bundle.transient),
            foreign_user=0 if account.may_impersonate else sum(b.letters for b in alike if b.user_id not in own_ids),
            had_deadline=sum(bundle.letters for bundle in alike if bundle.had_deadline),
        )
        for target, alike in sorted(by_target.items())
    }


def _checks(
    db: Db, config: Config, dlq: Queue, loads: dict[str, Load], account: BrokerFacts, reads_dlq: bool
) -> list[Check]:
    checks = check_broker(dlq.key.broker, account, dlq.facts.on_sqs)
    if reads_dlq:
        checks += check_source(dlq.key.name, dlq.facts)
        if not loads and coverage.unread(dlq) and not dlq.copied:
            text = f"No queue is known to dead-letter into {dlq.key.name}; name a target, or set origin: for it"
            checks.append(Check("exists", "refuse", text))
    by_target = []
    for name, load in loads.items():
        key = dlq.key.sibling(name)
        target = queues.by_key(db, key)
        facts = target.facts if target and target.missing_since is None else None
        by_target.append(check_target(name, facts, load, config.for_queue(key).idempotent))
    # Letters that cannot be sent stay where they are, and need not hold up those for other targets.
    some_can_go = any(all(check.result != "refuse" for check in found) for found in by_target)
    for check in (check for found in by_target for check in found):
        passable = check.result == "refuse" and some_can_go and check.name != "room"
        checks.append(check._replace(result="warn") if passable else check)
    return checks


def _notes(config: Config, dlq: Queue, selection: Selection, unread: int) -> list[str]:
    notes = []
    if unread:
        notes.append(f"{words.count(unread, 'letter')} cannot be listed, so the job takes that many from the head.")
    elif selection.is_whole_dlq and coverage.unread(dlq):
        notes.append(f"Not included: {words.count(coverage.unread(dlq), 'letter')} that nobody has seen yet.")
    hazard = hazards.release_hazard(dlq.facts, dlq.dlq, config.for_queue(dlq.key).dead_letters)
    if hazard and (unread or dlq.copied):
        notes.append(f"Whatever the job receives and does not send is captured, because {hazard}.")
    if dlq.facts.on_sqs:
        notes.append(
            "Body, attributes, group and trace header are kept. SQS gives each message a new id and send time."
        )
    else:
        notes.append(
            "The broker's x-death headers are removed, and all else is kept. A letter goes through its original "
            "exchange where that reaches the target alone, else through queuewatch.replay.<target>. Without permission "
            "for that it goes through the default exchange, and the consumer sees the queue's name as routing key."
        )
    return notes

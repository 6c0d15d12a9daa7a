"""Commands that make and steer jobs."""

import math
from enum import StrEnum
from typing import Annotated, cast

import typer

from queuewatch import words
from queuewatch.cli import options
from queuewatch.cli.following import carry_out, follow, report_as_json
from queuewatch.cli.options import LARGEST_ID, AsJson, CauseId, Dlq, DryRun, InBroker, InVhost, Yes, context_of
from queuewatch.cli.output import print_json, print_table, say
from queuewatch.collectors.metrics import collect_metrics
from queuewatch.config.settings import MIN_RATE
from queuewatch.context import Context
from queuewatch.errors import BrokerError, UsageError
from queuewatch.model import Exclusion, Order, Queue, Selection
from queuewatch.replay import control
from queuewatch.replay.plan import plan_capture, plan_replay
from queuewatch.replay.report import report_on
from queuewatch.store import eligibility, letters, queues
from queuewatch.store import jobs as stored_jobs

LISTED_JOBS = 100
MAX_IDS = 10_000


class Action(StrEnum):
    pause = "pause"
    resume = "resume"
    cancel = "cancel"


def replay(
    call: typer.Context,
    more_ids: Annotated[list[int] | None, typer.Argument(hidden=True, min=1, max=LARGEST_ID)] = None,
    dlq: Dlq = None,
    cause: CauseId = None,
    ids: Annotated[
        list[int] | None,
        typer.Option("--id", metavar="ID...", min=1, max=LARGEST_ID, help="Ids from `queuewatch letters`."),
    ] = None,
    to: Annotated[str | None, typer.Option(metavar="QUEUE", help="Send here instead of to each origin.")] = None,
    rate: Annotated[float | None, typer.Option(metavar="N", help="Letters a second; 0 is no limit.")] = None,
    include: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help=f"Do not leave out: {', '.join(eligibility.INCLUDABLE)}.")
    ] = None,
    broker: InBroker = None,
    vhost: InVhost = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Send dead letters back to the queue that failed on them."""
    if rate is not None and rate != 0 and not MIN_RATE <= rate < math.inf:
        raise UsageError(f"--rate must be 0, for no limit, or at least {MIN_RATE}")
    if unknown := set(include or ()) - set(eligibility.INCLUDABLE):
        raise UsageError(f"--include {unknown.pop()}: expected one of {', '.join(eligibility.INCLUDABLE)}")
    if more_ids and not ids:
        raise UsageError("put --id before the letters' ids")
    context = context_of(call)
    selection = Selection(cause=cause, ids=(*ids, *(more_ids or ())) if ids else None)
    order = Order(to=to, include=cast(tuple[Exclusion, ...], tuple(include or ())))
    plan = plan_replay(context, _source(context, selection, dlq, broker, vhost), selection, order, rate)
    carry_out(context, plan, dry_run=dry_run, yes=yes, as_json=as_json)


def capture(
    call: typer.Context,
    dlq: Annotated[str, typer.Option(metavar="QUEUE", help="The DLQ's name.")],
    broker: InBroker = None,
    vhost: InVhost = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Move a DLQ's letters into the store, once."""
    context = context_of(call)
    plan = plan_capture(context, _source(context, Selection(), dlq, broker, vhost))
    carry_out(context, plan, dry_run=dry_run, yes=yes, as_json=as_json)


def jobs(
    call: typer.Context,
    action: Annotated[Action | None, typer.Argument(help="What to do to one job.")] = None,
    job_id: Annotated[int | None, typer.Argument(metavar="[ID]", min=1, max=LARGEST_ID)] = None,
    as_json: AsJson = False,
) -> None:
    """List the jobs, or pause, resume or cancel one."""
    context, followed = context_of(call), None
    if action is not None:
        if job_id is None:
            raise UsageError(f"name the job: queuewatch jobs {action} ID")
        steer = {Action.pause: control.pause_job, Action.resume: control.resume_job, Action.cancel: control.cancel_job}
        steer[action](context.store, job_id)
        followed = follow(context, job_id)
    with context.store.read() as db:
        reports = [followed] if followed else [report_on(db, job.id) for job in stored_jobs.newest(db, LISTED_JOBS)]
    if as_json:
        print_json([report_as_json(report) for report in reports])
    elif not followed:
        rows = ((r.job.id, r.job.state, words.clock_time(r.job.created_at), r.job.title, r.tally) for r in reports)
        print_table(("Id", "State", "Made", "Job", "Letters"), rows, "There are no jobs.")
    raise typer.Exit(followed is not None and action is Action.resume and not followed.wholly_done)


def _source(context: Context, selection: Selection, name: str | None, broker: str | None, vhost: str | None) -> Queue:
    """The DLQ of the selection. Its broker is looked at first, so that the checks use today's facts."""
    if name is not None:
        named = options.named_queues(context, name, broker, vhost)
        _refresh(context, {queue.key.broker for queue in named} or set(context.brokers))
        dlq = options.find_dlq(context, name, broker, vhost)
        if selection.is_whole_dlq:
            return dlq
        if _dlq_holding(context, selection).id != dlq.id:
            raise UsageError(f"those letters are not in {name}")
        return dlq
    if selection.is_whole_dlq:
        raise UsageError("say which letters: --dlq QUEUE, --cause ID or --id ID...")
    _refresh(context, {_dlq_holding(context, selection).key.broker})
    return _dlq_holding(context, selection)


def _refresh(context: Context, brokers: set[str]) -> None:
    errors = [error for name in sorted(brokers) if (error := collect_metrics(context, name).error)]
    if len(errors) == len(brokers):
        raise BrokerError(errors[0])
    for error in errors:
        say(error)


def _dlq_holding(context: Context, selection: Selection) -> Queue:
    if len(selection.ids or ()) > MAX_IDS:
        raise UsageError(f"at most {MAX_IDS:,} ids at once; select by --cause or --dlq instead")
    with context.store.read() as db:
        found = letters.find(db, selection, None if selection.ids else 1)
        if missing := set(selection.ids or ()) - {letter.id for letter in found}:
            raise UsageError(f"there is no letter {min(missing)}; queuewatch letters lists them")
        if not found:
            raise UsageError(f"no letter waits with cause {selection.cause}; queuewatch causes lists them")
        if len({letter.dlq_id for letter in found}) > 1:
            raise UsageError("those letters are in different DLQs; a job takes one DLQ")
        dlq = queues.by_id(db, found[0].dlq_id)
    if dlq is None or dlq.key.broker not in context.brokers:
        raise UsageError("the broker of those letters is no longer in the configuration")
    return dlq

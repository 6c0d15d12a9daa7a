"""Planning, listing and following jobs. `replay.control` starts and steers them."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial

from queuewatch import clock
from queuewatch.access import visibility
from queuewatch.app.letter_detail import OpenLetter
from queuewatch.app.results import Result, Time
from queuewatch.app.selecting import LetterFilter, select
from queuewatch.app.trial import TrialInfo, describe_trials
from queuewatch.context import Context
from queuewatch.errors import Missing, UsageError
from queuewatch.letters.codec import view_of
from queuewatch.letters.editing import difference
from queuewatch.model.jobs import Job, JobCounts, JobKind, JobOptions, JobOutcome, JobState
from queuewatch.model.letters import SEARCHED, Selection
from queuewatch.model.queues import Queue
from queuewatch.replay import control
from queuewatch.replay.control import find_job, lease_name, pause_job
from queuewatch.replay.outcome import LOOK_S
from queuewatch.replay.peek import DEFAULT_LETTERS as PEEKED_LETTERS
from queuewatch.replay.peek import plan_peek
from queuewatch.replay.plan import Plan
from queuewatch.replay.plan_builders import plan_capture, plan_discard, plan_edit, plan_put_back, plan_replay
from queuewatch.replay.report import JobReport, report_on
from queuewatch.replay.targets import Targets
from queuewatch.replay.worker import run_job, watch_job
from queuewatch.store import eligibility, jobs, leases, letters, queues

LISTED_JOBS = 100
POLL_S = 0.2  # while another process runs the job
PROGRESS_S = 2
OUTCOME_WAIT_S = 120
OUTCOME_POLL_S = 0.25
OUTCOME_PROGRESS_S = 10
INCLUDABLE = eligibility.INCLUDABLE
LEFT_OUT_REASONS = eligibility.REASONS
ACTIONS = {"pause": control.pause_job, "resume": control.resume_job, "cancel": control.cancel_job}


class JobTotals(Result):
    selected: int
    sent: int
    left_out: int
    not_found: int
    failed: int
    in_doubt: int
    not_yet_sent: int
    came_back: int


class UnsentLetters(Result):
    state: str
    reason: str
    count: int
    ids: list[int]


class JobInfo(JobTotals):
    id: int
    kind: JobKind
    title: str
    state: JobState
    outcome: JobOutcome | None
    outcome_text: str | None
    came_back_ids: list[int]
    second_copies: int
    certain_copy_ids: list[int]
    possible_copy_ids: list[int]
    rate: float
    doing: str | None
    seconds_left: int | None
    reason: str | None
    awaits_approval: bool
    automation: str | None
    notes: list[str]
    not_sent: list[UnsentLetters]
    trials: list[TrialInfo]
    created_at: Time
    ended_at: Time | None


class PlanCheck(Result):
    name: str
    result: str
    text: str


class PlanInfo(JobTotals):
    """The answer where no job was made."""

    id: None = None
    state: str
    checks: list[PlanCheck]
    notes: list[str]
    watch_s: float | None


def plan_job(
    context: Context,
    kind: JobKind,
    wanted: LetterFilter,
    options: JobOptions | None = None,
    rate: float | None = None,
    *,
    live: bool,
    limit: int = PEEKED_LETTERS,
) -> Plan:
    """`options` and `rate` are for a replay, and `limit` is for a peek. `live` asks the broker first."""
    chosen = partial(select, context, wanted, live=live)
    match kind:
        case "replay":
            return plan_replay(context, *chosen(searched=SEARCHED), options or JobOptions(), rate)
        case "capture":
            return plan_capture(context, chosen()[0])
        case "peek":
            return plan_peek(context, chosen()[0], limit)
        case "put_back":
            return plan_put_back(context, *chosen(states=("captured",)))
        case "discard":
            return plan_discard(context, *chosen())


def plan_discarding_copies(context: Context, report: JobReport) -> Plan:
    """Of the second copies in this report, only those that are certain."""
    job = report.job
    with context.store.read() as db:
        dlq = visibility.queue(context, db, job.dlq_id)
    if dlq is None or dlq.key.broker not in context.brokers:
        raise Missing(f"the DLQ of job {job.id} is not on a broker that you can see")
    plan = plan_discard(context, dlq, Selection(ids=report.copies.certain))
    return replace(plan, title=f"Discard the second copies of job {job.id} from {dlq.key.name}")


def reason_to_discard_copies(job_id: int) -> str:
    return f"Job {job_id} has already sent these letters"


def plan_edited_replay(context: Context, opened: OpenLetter, body: bytes, options: JobOptions) -> Plan:
    if body == opened.contents.body_bytes:
        raise UsageError("the body is unchanged; a replay sends it as it is")
    return plan_edit(context, opened.dlq, opened.letter.id, body, options)


def describe_job(context: Context, report: JobReport) -> JobInfo:
    job = report.job
    unsent = [UnsentLetters(state=state, reason=why, count=n, ids=ids) for state, why, n, ids in report.unsent_reasons]
    return JobInfo.of(
        report.counts,
        job,
        report,
        outcome_text=report.outcome,
        came_back_ids=report.returned,
        second_copies=report.copies.total,
        certain_copy_ids=report.copies.certain,
        possible_copy_ids=report.copies.possible,
        rate=job.options.rate,
        awaits_approval=awaits_approval(job),
        not_sent=unsent,
        trials=describe_trials(context, job),
    )


def describe_plan(plan: Plan, state: str) -> PlanInfo:
    counts = JobCounts(left_out=sum(number for _, number in plan.left_out), not_yet_sent=plan.letters)
    notes = [note for note in (plan.watch_note, *plan.notes, *plan.changes) if note]
    return PlanInfo.of(counts, state=state, checks=plan.checks, notes=notes, watch_s=plan.watch_s)


def awaits_approval(job: Job) -> bool:
    return job.state == "paused" and job.progress.asked_by is not None


def job_report(context: Context, job_id: int) -> JobReport:
    with context.store.read() as db:
        return report_on(db, visibility.job(context, db, job_id).id, context.clock.now())


def job_reports(context: Context, limit: int = LISTED_JOBS) -> list[JobReport]:
    with context.store.read() as db:
        return [report_on(db, job.id, context.clock.now()) for job in visibility.newest_jobs(context, db, limit)]


def job_for_token(context: Context, token: str) -> int | None:
    with context.store.read() as db:
        return jobs.id_for_token(db, token)


def newest_jobs(context: Context, limit: int) -> list[Job]:
    with context.store.read() as db:
        return visibility.newest_jobs(context, db, limit)


def jobs_of_dlqs(context: Context, dlqs: Iterable[Queue], since: float) -> list[Job]:
    with context.store.read() as db:
        return jobs.of_dlqs_since(db, [dlq.id for dlq in dlqs], since)


def replay_targets(context: Context, dlq: Queue) -> Targets:
    """For making many plans for one DLQ, without loading its broker's queues for each."""
    with context.store.read() as db:
        return Targets(db, context.config, dlq)


def describe_edit(context: Context, job: Job) -> list[str]:
    """The masked difference, and what it cannot show. Empty for a job without an edit."""
    with context.store.read() as db:
        edited, dlq = jobs.edited_body(db, job.id), queues.by_id(db, job.dlq_id)
        if edited is None or dlq is None:
            return []
        context.person.require("operator", dlq.key)
        original = next(iter(letters.contents(db, jobs.letters_of(db, job.id)).values()), None)
    if original is None:
        return ["The letter has been erased."]
    form = view_of(dlq.facts, original).declared_form()
    before, after = (context.masker.body(body, *form) for body in (original.body, edited))
    lines = difference(before.decoded.text, after.decoded.text) or ["No difference is visible in the decoded text."]
    if before.masked or after.masked:
        lines.append("Masked values are not compared, and may have been changed.")
    if cut := before.decoded.cut or after.decoded.cut:
        lines.append(f"The comparison is incomplete: {cut}.")
    return lines


def follow_job(context: Context, job_id: int, say: Callable[[str], None]) -> JobReport:
    """Until it ends or pauses. It runs here whenever no `queuewatch run` is alive, and Ctrl-C pauses it."""
    stop, shown_at = threading.Event(), time.monotonic()
    own: Future[None] | None = None
    with ThreadPoolExecutor(1) as pool:
        try:
            while True:
                if own and own.done():
                    own = own.result()
                with context.store.read() as db:
                    job, taken = find_job(db, job_id), leases.is_held(db, lease_name(job_id))
                    served = leases.is_served(db)
                    if time.monotonic() - shown_at >= PROGRESS_S:
                        say(f"Job {job_id}: {report_on(db, job_id, context.clock.now()).progress}")
                        shown_at = time.monotonic()
                if not (own or taken):
                    if job.state == "paused" or job.ended_at:
                        break
                    own = None if served else pool.submit(run_job, context, job_id, stop)
                if own:
                    wait([own], PROGRESS_S)
                else:
                    time.sleep(POLL_S)
        except KeyboardInterrupt:
            if not (own and own.done()):
                pause_job(context, job_id)
        finally:
            stop.set()
    report = job_report(context, job_id)
    return _await_outcome(context, report, say) if report.job.state == "done" and report.job.options.trial else report


def _await_outcome(context: Context, report: JobReport, say: Callable[[str], None]) -> JobReport:
    """Ctrl-C only ends the wait."""
    job_id, deadline, shown = report.job.id, context.clock.monotonic() + OUTCOME_WAIT_S, None
    never = threading.Event()
    with suppress(KeyboardInterrupt):
        while report.job.outcome == "watching" and context.clock.monotonic() < deadline:
            if shown is None or context.clock.monotonic() - shown > OUTCOME_PROGRESS_S:
                say(f"Job {job_id}: {report.progress}")
                shown = context.clock.monotonic()
            if not clock.is_pending(report.job.progress.next_look_at, context.clock.now(), LOOK_S[1]):
                watch_job(context, job_id, never)
            context.clock.wait(OUTCOME_POLL_S, never)
            report = job_report(context, job_id)
    return report

"""Runs jobs. A job lives in the store, so any process can continue it where another stopped."""

import logging
import re
import threading
from collections.abc import Callable
from dataclasses import replace

from queuewatch import clock
from queuewatch.context import Context
from queuewatch.errors import LeaseLost, QueuewatchError, StoreError, StoreUnreachable
from queuewatch.model.jobs import Job
from queuewatch.replay.control import finalize_job, find_job, lease_name, note_in_audit
from queuewatch.replay.job_run import Interrupted, JobRun, Pause
from queuewatch.replay.outcome import LOOK_S, look_for_outcome, note_failed_look
from queuewatch.replay.runners import RUNNERS
from queuewatch.store import Db, audit, jobs, journal, leases, queues
from queuewatch.threads import ServiceThread

log = logging.getLogger(__name__)

MAX_SENDING = 8
MAX_THREADS = 64


def run_job(context: Context, job_id: int, stop: threading.Event) -> None:
    """Returns when the job has ended or paused, at once if someone else runs it, and soon after `stop`."""
    with leases.hold(context.store, lease_name(job_id)) as lease:
        if lease is None:
            return
        pause, problem, finished = None, None, False
        try:
            if run := _begin(context, job_id, lease, stop):
                run.checkpoint()
                RUNNERS[run.job.kind](run)
                finished = True
        except Interrupted:
            pass
        except LeaseLost as error:
            log.warning("job %s: %s", job_id, error)
            return
        except StoreUnreachable as error:  # it is continued later, as after a crash
            log.warning("job %s: %s", job_id, error)
        except Pause as raised:
            pause = raised
        except QueuewatchError as error:
            pause, problem = Pause(f"{error}. Resume the job once that is fixed."), str(error)
        except Exception as error:
            problem = _log_internal_error(job_id, error)
            pause = Pause(f"{problem}.")
        with context.store.write() as db:
            lease.renew(db)
            _end(db, job_id, pause, problem, finished, context.clock.now())


def watch_job(context: Context, job_id: int, stop: threading.Event) -> None:
    """One look at a replay that is waiting for its outcome. Returns at once if someone else is looking."""
    with leases.hold(context.store, lease_name(job_id)) as lease:
        if lease is None:
            return
        try:
            with context.store.read() as db:
                job = find_job(db, job_id)
            if job.outcome == "watching":
                look_for_outcome(_run(context, job, lease, stop))
            return
        except Interrupted:
            return
        except (LeaseLost, StoreError):
            raise
        except Pause as pause:
            problem = pause.reason.removesuffix(".")
        except QueuewatchError as error:
            problem = str(error)
        except Exception as error:
            problem = _log_internal_error(job_id, error)
        with context.store.write() as db:
            lease.renew(db)
            note_failed_look(db, job_id, problem, context.clock.read())


def watch_jobs(context: Context, stop: threading.Event) -> None:
    """One look at each replay that is waiting for its outcome."""
    with context.store.read() as db:
        watching = jobs.watching(db)
    for job in watching:
        watch_job(context, job.id, stop)


def _log_internal_error(job_id: int, error: Exception) -> str:
    log.error("job %s met an internal error", job_id, exc_info=error)
    return f"Queuewatch met an internal error ({type(error).__name__}); its log has the details"


def _begin(context: Context, job_id: int, lease: leases.Lease, stop: threading.Event) -> JobRun | None:
    with context.store.write() as db:
        job = find_job(db, job_id)
        if job.state not in ("queued", "running"):
            return None
        journal.doubt_interrupted(db, job, context.clock.now())
        jobs.change(db, job_id, state="running")
        jobs.change_progress(db, job_id, doing=None, watch_until=None)  # an earlier run may have left them
    return _run(context, job, lease, stop)


def _run(context: Context, job: Job, lease: leases.Lease, stop: threading.Event) -> JobRun:
    with context.store.read() as db:
        dlq = queues.by_id(db, job.dlq_id)
    if dlq is None or dlq.key.broker not in context.brokers:
        raise Pause("Its broker is no longer in the configuration.")
    return JobRun(context, job, dlq, lease, stop)


def _end(db: Db, job_id: int, pause: Pause | None, problem: str | None, finished: bool, now: float) -> None:
    job = find_job(db, job_id)
    journal.doubt_interrupted(db, job, now)
    if job.state == "cancelled":
        finalize_job(db, job_id, now)
    elif finished or (pause and not jobs.counts(db, job).not_yet_sent):
        reasons = [job.reason if job.state == "running" else None, problem and _after_the_last_letter(job, problem)]
        jobs.change(db, job_id, state="done", reason=" ".join(filter(None, reasons)) or None)
        finalize_job(db, job_id, now)
    elif pause and job.automation and job.state == "running":
        # Nobody is there to resume it, and its letters must not stay claimed. Its rule decides what comes next.
        progress = replace(job.progress, paused_itself=True)
        jobs.change(db, job_id, state="cancelled", reason=_without_advice(pause.reason), progress=progress)
        finalize_job(db, job_id, now)
    elif pause:
        options = replace(job.options, accepted=job.options.accepted + pause.warnings)
        analyses = (*job.progress.applied_analyses, *filter(None, [pause.analysis]))
        progress = replace(job.progress, paused_itself=True, analyses=analyses)
        jobs.change(db, job_id, state="paused", reason=pause.reason, options=options, progress=progress)
        note_in_audit(db, job, audit.ITSELF, "pause", pause.reason)


def _without_advice(reason: str) -> str:
    """Leaves out the sentences about resuming."""
    what, *rest = re.split(r"(?<=\.) ", reason)
    return " ".join([what, *(sentence for sentence in rest if "resume" not in sentence.lower())])


def _after_the_last_letter(job: Job, problem: str) -> str:
    left = "" if job.kind == "put_back" else " Copies of its letters may still be in the DLQ, as possible duplicates."
    return f"The job failed after its last letter: {problem}.{left}"


class Worker:
    """Gives each job that needs running a thread, so that a slow one delays no other."""

    def __init__(self, current: Callable[[], Context], stop: threading.Event) -> None:
        self._current, self._stop = current, stop
        self._threads: dict[int, threading.Thread] = {}

    def take_up_jobs(self) -> None:
        """A job that only watches its trial, or looks for its outcome, does not count towards MAX_SENDING."""
        self._threads = {job_id: thread for job_id, thread in self._threads.items() if thread.is_alive()}
        with self._current().store.read() as db:
            unfinished, now = jobs.needing_a_worker(db), self._current().clock.now()
            due = [job for job in jobs.watching(db) if not clock.is_pending(job.progress.next_look_at, now, LOOK_S[1])]
            free = [
                job
                for job in (*unfinished, *sorted(due, key=lambda job: job.progress.next_look_at))
                if job.id not in self._threads and not leases.is_held(db, lease_name(job.id))
            ]
        sending = sum(job.id in self._threads and job.progress.doing is None for job in unfinished)
        starting = [job for job in free if not job.outcome][: max(0, MAX_SENDING - sending)]
        looking = [job for job in free if job.outcome][:MAX_SENDING]
        for job in (*starting, *looking)[: MAX_THREADS - len(self._threads)]:
            work = watch_job if job.outcome else run_job
            thread = ServiceThread(target=self._run, args=(work, job.id), name=f"job {job.id}", daemon=True)
            self._threads[job.id] = thread
            thread.start()

    def _run(self, work: Callable[[Context, int, threading.Event], None], job_id: int) -> None:
        try:
            work(self._current(), job_id, self._stop)
        except (StoreError, LeaseLost) as error:
            log.error("job %s: %s", job_id, error)
            self._current().clock.wait(5, self._stop)

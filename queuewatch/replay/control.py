"""Starting, pausing, resuming and cancelling jobs. Each only writes to the store; a worker does the rest."""

import time
from dataclasses import replace

from queuewatch.context import Context
from queuewatch.errors import QueuewatchError, UsageError
from queuewatch.model import UNFINISHED, Job
from queuewatch.replay.plan import Plan, rules_for
from queuewatch.store import Db, Store, eligibility, jobs, journal, leases


def lease_name(job_id: int) -> str:
    return f"job {job_id}"


def start_job(context: Context, plan: Plan, token: str, *, accept_any: bool = False) -> int:
    """Calling this answers the plan's warnings. The same token always gives the same job."""
    if plan.refusals:
        raise QueuewatchError(plan.refusals[0].text)
    order = replace(plan.order, accepted=("*",) if accept_any else tuple(check.name for check in plan.warnings))
    with context.store.write() as db:
        if (existing := jobs.id_for_token(db, token)) is not None:
            return existing
        now, unread = time.time(), plan.unread
        job_id = jobs.create(db, token, plan.kind, plan.dlq.id, plan.title, order, plan.selection.up_to or 0, now)
        if plan.kind == "replay":
            eligibility.freeze(db, job_id, plan.selection, rules_for(context.config, order, now))
            # Another operator may have frozen the same number since the plan was made.
            unread = max(0, unread - jobs.unread_frozen_since(db, plan.dlq.id, plan.last_job_id))
        jobs.change(db, job_id, unread=unread, unread_at_start=unread)
    return job_id


def pause_job(store: Store, job_id: int) -> None:
    with store.write() as db:
        if _unfinished(db, job_id).state != "paused":
            jobs.change(db, job_id, state="paused", reason="Paused by the operator.")


def resume_job(store: Store, job_id: int) -> None:
    with store.write() as db:
        if _unfinished(db, job_id).state == "paused":
            jobs.change(db, job_id, state="queued", reason=None)


def cancel_job(store: Store, job_id: int) -> None:
    """The letters that were not sent stay where they are."""
    with store.write() as db:
        _unfinished(db, job_id)
        jobs.change(db, job_id, state="cancelled", reason=None)
        if not leases.is_held(db, lease_name(job_id)):
            close_books(db, job_id)


def close_books(db: Db, job_id: int) -> None:
    """Only once no worker can be sending for the job."""
    now = time.time()
    journal.doubt_interrupted(db, job_id, now)
    journal.release_pending(db, job_id)
    jobs.change(db, job_id, ended_at=now)


def find_job(db: Db, job_id: int) -> Job:
    job = jobs.by_id(db, job_id)
    if job is None:
        raise UsageError(f"there is no job {job_id}; queuewatch jobs lists them")
    return job


def _unfinished(db: Db, job_id: int) -> Job:
    job = find_job(db, job_id)
    if job.state not in UNFINISHED:
        raise UsageError(f"job {job_id} is already {job.state}")
    return job

"""Jobs and their progress. They run in the worker, so closing this page stops nothing."""

from collections.abc import Callable
from contextlib import suppress

import streamlit as st

from queuewatch import words
from queuewatch.context import Context
from queuewatch.errors import UsageError
from queuewatch.model import UNFINISHED
from queuewatch.replay import control
from queuewatch.replay.report import Report, report_on
from queuewatch.store import Store, jobs
from queuewatch.web import navigation
from queuewatch.web.widgets import Tone, badge, live

SHOWN_JOBS = 15


def show_jobs(context: Context) -> None:
    live(lambda: _show(context, navigation.number_in_address("id")), 1)


def _show(context: Context, only: int | None) -> None:
    with context.store.read() as db:
        reports = [
            report_on(db, job_id) for job_id in ([only] if only else [job.id for job in jobs.newest(db, SHOWN_JOBS)])
        ]
    if not reports:
        st.info("There are no jobs yet. Replay and Capture, on the Dead letters page, each make one.")
    for report in reports:
        with st.container(border=True, key=f"job {report.job.id}"):
            _show_job(context.store, report)
    if only:
        navigation.link("jobs", "All jobs")


def _show_job(store: Store, report: Report) -> None:
    job = report.job
    tone: Tone = "ok" if report.wholly_done else "info" if job.state in ("queued", "running") else "warning"
    with st.container(horizontal=True, vertical_alignment="center"):
        badge(tone, job.state.capitalize())
        st.text(f"Job {job.id}: {job.title}", width="stretch")
        st.caption(words.clock_time(job.created_at), width="content")
    st.progress(report.fraction, report.tally)
    with st.container(gap="xsmall"):
        for line in report.details:
            st.text(line)
    with st.container(horizontal=True, vertical_alignment="center"):
        if job.state in UNFINISHED:
            label, action = ("Resume", control.resume_job) if job.state == "paused" else ("Pause", control.pause_job)
            st.button(label, key=f"{label} {job.id}", on_click=_steer, args=(action, store, job.id))
            st.button("Cancel", key=f"Cancel {job.id}", on_click=_steer, args=(control.cancel_job, store, job.id))
        navigation.link("letters", "Back to its DLQ", dlq=job.dlq_id)


def _steer(action: Callable[[Store, int], None], store: Store, job_id: int) -> None:
    with suppress(UsageError):  # it ended just before the click, as the page is about to show
        action(store, job_id)

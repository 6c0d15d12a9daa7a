"""A plan with its checks, and the button that turns exactly that plan into a job."""

from hashlib import sha256

import streamlit as st

from queuewatch import words
from queuewatch.context import Context
from queuewatch.replay.control import start_job
from queuewatch.replay.plan import Plan
from queuewatch.store import eligibility
from queuewatch.web import navigation
from queuewatch.web.widgets import notice

_SIGNS = {"pass": "✓", "unknown": "?", "warn": "▲", "refuse": "✖"}


def show_job_button(context: Context, plan: Plan, label: str, key: str, *, primary: bool = False) -> None:
    """One click where every check passes, and one question where any warns."""

    def start() -> None:
        # A double click, or two operators with the same view, make the same token and so one job.
        seen = (plan.kind, plan.selection, plan.order, plan.last_job_id)
        navigation.go("jobs", id=start_job(context, plan, sha256(repr(seen).encode()).hexdigest()))

    blocked = bool(plan.refusals) or not plan.letters
    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        if plan.warnings and not blocked:
            with st.popover(f"{label}…", type="primary" if primary else "secondary", key=f"{key} question"):
                for check in plan.warnings:
                    st.text(f"{check.text}.")
                st.button("Go on all the same", key=f"{key} confirm", type="primary", on_click=start)
        else:
            st.button(label, key=key, type="primary" if primary else "secondary", disabled=blocked, on_click=start)
        with st.popover(_checks_in_brief(plan), type="tertiary", key=f"{key} plan"):
            pace = f", at most {plan.order.rate:g} a second" if plan.order.rate else ""
            st.text(f"{plan.title}: {words.count(plan.letters, 'letter')}{pace}.")
            st.text("\n".join(f"{_SIGNS[check.result]} {check.text}" for check in plan.checks))
            for note in plan.notes:
                st.text(note)
    for check in plan.refusals:
        notice("error", "Refused", f"{check.text}.")
    for check in plan.warnings:
        notice("warning", "Warning", f"{check.text}.")
    for reason, number in plan.left_out:
        notice("info", "Left out", f"{words.count(number, 'letter')}: {eligibility.REASONS[reason]}.")


def _checks_in_brief(plan: Plan) -> str:
    if not plan.checks:
        return "What it does"
    results = [check.result for check in plan.checks]
    unknown = f", {results.count('unknown')} unknown" if "unknown" in results else ""
    return f"{results.count('pass')} of {words.count(len(results), 'check')} pass{unknown}"

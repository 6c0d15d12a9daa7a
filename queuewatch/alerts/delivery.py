"""Delivers what waits in the store: at least once, and in order for each alert."""

import threading
import time

from queuewatch.alerts import webhook
from queuewatch.context import Context
from queuewatch.store import alerts, leases

FIRST_RETRY_S = 2
LONGEST_RETRY_S = 300


def deliver(context: Context, channel: str, stop: threading.Event, *, at_once: bool = False) -> list[str]:
    """`at_once` does not wait out a back-off. Returns what went wrong."""
    with context.store.read() as db:
        if not any(at_once or waiting.due_at <= time.time() for waiting in alerts.undelivered(db, channel)):
            return []
    problems = []
    with leases.hold(context.store, f"channel {channel}") as lease:
        if lease is None:
            return []
        with context.store.read() as db:
            waiting = alerts.undelivered(db, channel)
        held_up: set[str] = set()
        for notification in waiting:
            if stop.is_set() or notification.key in held_up or (notification.due_at > time.time() and not at_once):
                held_up.add(notification.key)
                continue
            error = webhook.post(context.config.alerts.channels[channel], notification.payload)
            with context.store.write() as db:
                lease.renew(db)
                if error is None:
                    alerts.mark_delivered(db, notification.id)
                    continue
                pause = min(LONGEST_RETRY_S, FIRST_RETRY_S * 2 ** min(notification.attempts, 10))
                alerts.postpone(db, notification.id, time.time() + pause, error)
            problems.append(f"channel {channel} did not take an alert: {error}")
            held_up.add(notification.key)
    return list(dict.fromkeys(problems))

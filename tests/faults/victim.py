"""The process that is struck. It does one phase of work, and stops at the chosen point for the fault."""

import logging
import os
import resource
import signal
import sys
import threading
from collections import Counter
from contextlib import suppress
from functools import cache

from queuewatch.automations.runner import advance_automations
from queuewatch.brokers.aws import reader as sqs_reader
from queuewatch.collectors import dlq_contents
from queuewatch.config import load_config
from queuewatch.context import open_context
from queuewatch.dlq import read_pass, reading
from queuewatch.errors import QueuewatchError
from queuewatch.replay import batch_source, runners, throttle
from queuewatch.replay.worker import run_job
from queuewatch.store import automations

# Small batches give few letters many boundaries, and short holds spare the wait after a crash.
SMALLER = [(module, "BATCH", 20) for module in (reading, read_pass, runners, batch_source)]
SMALLER += [(module, "SEND_BATCH", 10) for module in (batch_source, throttle)]
SMALLER += [(sqs_reader, "SHORT_HOLD_S", 2), (sqs_reader, "LONG_POLL_S", 0)]
_WATCHED = tuple(f"queuewatch/{part}/" for part in ("brokers", "store", "collectors", "dlq", "replay", "automations"))
AUTOMATION = "automation"  # in place of a job's id


def work(config, job_id, point, fault, pipe, environment):
    """`point` is a function, "call" or "return", and which time. Sends back how often each was passed."""
    for module, name, value in SMALLER:
        setattr(module, name, value)
    logging.disable()
    os.environ.clear()
    os.environ.update(environment)  # the fork server has that of an earlier test
    context, passed = open_context(load_config(config)), Counter()

    def trace(frame, event, _):
        code = frame.f_code
        if event in ("call", "return") and _is_watched(code.co_filename) and "<" not in code.co_qualname:
            place = (f"{frame.f_globals['__name__']}.{code.co_qualname}", event)
            passed[place] += 1
            if (*place, passed[place]) == point:
                _strike(fault, pipe)

    sys.setprofile(trace)
    with suppress(QueuewatchError):
        if job_id == AUTOMATION:
            advance_automations(context, "broker")
            with context.store.read() as db:
                made = automations.unended_jobs(db)
            for job in made:
                run_job(context, job.id, threading.Event())
        elif job_id:
            run_job(context, job_id, threading.Event())
        else:
            dlq_contents.collect_contents(context, "broker", threading.Event(), at_once=True)
    sys.setprofile(None)
    pipe.send(passed)


@cache
def _is_watched(file):
    return any(part in file for part in _WATCHED)


def _strike(fault, pipe):
    pipe.send("now")
    pipe.recv()
    if fault == "SIGKILL":
        os.kill(os.getpid(), signal.SIGKILL)
    elif fault == "disk full":  # from here on, no write to any file succeeds
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

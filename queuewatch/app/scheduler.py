"""Runs tasks at their periods, by the monotonic clock. Each has a thread, so that one which hangs delays no other."""

import logging
import threading
from collections.abc import Callable, Iterable

from queuewatch.clock import Clock, step_between
from queuewatch.errors import QueuewatchError
from queuewatch.threads import ServiceThread

log = logging.getLogger(__name__)

CLOCK_CHECK_S = 1

Task = Callable[[], object]  # a list tells what went wrong


class Scheduler:
    """Starts at once. `tasks_until` is given the event that `stop` sets, and returns each task with its period."""

    def __init__(self, tasks_until: Callable[[threading.Event], Iterable[tuple[float, Task]]]) -> None:
        self._stop = threading.Event()
        for period_s, task in tasks_until(self._stop):
            ServiceThread(target=self._repeat, args=(period_s, task), name="scheduled task").start()

    def stop(self) -> None:
        """Does not wait for the tasks that are running."""
        self._stop.set()

    def _repeat(self, period_s: float, task: Task) -> None:
        """A run that falls due while the one before is still going is skipped."""
        clock = Clock()
        while not self._stop.is_set():
            started = clock.read()
            _run(task)
            due = started.monotonic + ((clock.monotonic() - started.monotonic) // period_s + 1) * period_s
            # A step of the wall clock makes everything stored look stale, so the next run does not wait.
            while (left := due - clock.monotonic()) > 0 and not step_between(started, clock.read()):
                if self._stop.wait(min(left, CLOCK_CHECK_S)):
                    return


def _run(task: Task) -> None:
    try:
        result = task()
        for problem in result if isinstance(result, list) else ():
            log.warning("%s", problem, extra={"event": "problem"})
    except QueuewatchError as error:
        log.error("%s", error, extra={"event": "task_failed"})
    except Exception:
        log.exception("a scheduled task failed", extra={"event": "task_failed"})

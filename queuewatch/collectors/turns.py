"""Runs queued work on one thread, and starts another only while all the work in progress is slow.

So a broker usually sees one reader, and a slow DLQ holds up the others for no more than a moment.
"""

import threading
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext

from queuewatch.threads import ServiceThread

MAX_THREADS = 4
SLOW_AFTER_S = 1.0

Turn = Callable[[], bool]  # false: it could not start, and is to be tried again when another turn has ended


class Turns:
    """Each key has one turn at a time. A thread stays within `scope` until it runs out of turns."""

    def __init__(self, scope: Callable[[], AbstractContextManager[None]] = nullcontext) -> None:
        self._scope = scope
        self._changed = threading.Condition()
        self._queued: dict[int, Turn] = {}
        self._put_off: dict[int, Turn] = {}
        self._running: dict[int, bool] = {}  # whether it has become slow
        self._cut_off: list[int] = []  # those that were queued when a turn failed
        self._threads = self._ended = 0
        self._failure: BaseException | None = None

    def running(self) -> set[int]:
        with self._changed:
            return set(self._running)

    def offer(self, turns: Mapping[int, Turn]) -> None:
        """Replaces all that has not started. A key that was waiting keeps its place, so that each gets its turn."""
        with self._changed:
            self._put_off = {key: turns[key] for key in self._put_off if key in turns}
            order, self._cut_off = dict.fromkeys((*self._cut_off, *self._queued, *turns)), []
            ready = turns.keys() - self._running.keys() - self._put_off.keys()
            self._queued = {key: turns[key] for key in order if key in ready}
            self._start_thread_if_needed()

    def run_all(self, turns: Mapping[int, Turn]) -> None:
        """Starts on the caller's thread, and returns when all have ended."""
        with self._changed:
            self._queued |= turns
            self._threads += 1
        self._work()
        self.wait(None)

    def wait(self, seconds: float | None) -> None:
        """Until nothing is left to do. Raises what a turn has raised since the last call."""
        with self._changed:
            self._changed.wait_for(lambda: not self._threads, seconds)
            failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _start_thread_if_needed(self) -> None:
        if self._queued and sum(self._running.values()) == self._threads < MAX_THREADS:
            ServiceThread(target=self._work, name="DLQ reader", daemon=False).start()
            self._threads += 1

    def _work(self) -> None:
        with self._scope():
            while True:
                with self._changed:
                    if not self._queued:
                        self._threads -= 1
                        self._changed.notify_all()
                        return
                    key = next(iter(self._queued))
                    turn, self._running[key], ended_before = self._queued.pop(key), False, self._ended
                self._run(key, turn, ended_before)

    def _run(self, key: int, turn: Turn, ended_before: int) -> None:
        timer = threading.Timer(SLOW_AFTER_S, self._note_slow, [key])
        started, failure = True, None
        try:
            timer.start()
            started = turn()
        except BaseException as error:
            failure = error
        timer.cancel()
        with self._changed:
            del self._running[key]
            if not started:
                # What was in its way may have ended just now, and then nothing else would queue it again.
                (self._put_off if ended_before == self._ended else self._queued)[key] = turn
                return
            self._ended += 1
            self._queued, self._put_off = self._queued | self._put_off, {}
            if failure:  # such as a store that cannot be written, which the other turns would meet too
                self._cut_off += self._queued
                self._failure, self._queued = self._failure or failure, {}

    def _note_slow(self, key: int) -> None:
        with self._changed:
            if key in self._running:
                self._running[key] = True
                self._start_thread_if_needed()

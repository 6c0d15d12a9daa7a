"""The threads that a stopping service waits for."""

import threading
import time


class ServiceThread(threading.Thread):
    """A thread that must clean up before the process ends, for example by releasing the messages that it holds."""


def join_service_threads(seconds: float) -> None:
    """Call it before the main thread ends. After that, Python's thread pools refuse the work of cleaning up."""
    deadline = time.monotonic() + seconds
    # The threads are listed again after each join, since one of them may have started another.
    while (left := deadline - time.monotonic()) > 0 and (thread := _any_alive()):
        thread.join(left)


def _any_alive() -> ServiceThread | None:
    return next((it for it in threading.enumerate() if isinstance(it, ServiceThread) and it.is_alive()), None)

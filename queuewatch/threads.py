"""The threads that a stopping service waits for."""

import threading
import time


class ServiceThread(threading.Thread):
    """Does work that has to be wound up, such as handing the messages that it holds back to their broker."""


def join_service_threads(seconds: float) -> None:
    """Call it before the main thread ends. After that, Python refuses the thread pools that winding up needs."""
    deadline = time.monotonic() + seconds
    # Listed anew each time, since one may start another.
    while (left := deadline - time.monotonic()) > 0 and (thread := _any_alive()):
        thread.join(left)


def _any_alive() -> ServiceThread | None:
    return next((it for it in threading.enumerate() if isinstance(it, ServiceThread) and it.is_alive()), None)

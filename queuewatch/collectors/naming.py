"""What a queue's name says about its role."""

import re
from collections.abc import Container

_MARK = r"dlq|dlx|xq|dead[-._ ]?letter(?:s|[-._ ]?queue)?|poison(?:ed)?|parking[-._ ]?lot"
_WEAK_MARK = r"errors?|failed|failures?|dead|parked|rejected|skipped"
_SUFFIXED = re.compile(
    rf"(.*?)(?:^|[-._:/ ]|(?<=[a-z0-9])(?=[A-Z]))(?i:({_MARK})|{_WEAK_MARK})(?i:[-._]?queue)?(\.fifo)?"
)
_PREFIXED = re.compile(rf"(?i:{_MARK})[-._:/](.+)")
_LOG_LEVELS = ("debug", "info", "warn", "warning")


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def stem(name: str) -> str | None:
    """`orders` for `orders.dlq`."""
    if match := _SUFFIXED.fullmatch(name):
        return match[1] + (match[3] or "")
    return match[1] if (match := _PREFIXED.fullmatch(name)) else None


def says_dlq(name: str, neighbours: Container[str]) -> bool:
    """True for names that nobody gives to a work queue."""
    suffixed, prefixed = _SUFFIXED.fullmatch(name), _PREFIXED.fullmatch(name)
    return bool(
        (suffixed and suffixed[2]) or (prefixed and prefixed[1] in neighbours) or name == "EasyNetQ_Default_Error_Queue"
    )


def hints_dlq(name: str) -> bool:
    """`payments.failed` may be a DLQ, or the work queue for an event of that name."""
    return stem(name) is not None or "dlq" in _words(name)


def follows_a_framework(name: str, neighbours: Container[str]) -> bool:
    """Frameworks park letters themselves, so no dead-letter route leads to their queues."""
    if name == "error":  # NServiceBus and Rebus
        return not any(level in neighbours for level in _LOG_LEVELS)
    if name.endswith(("_error", "_skipped")):  # MassTransit
        return name.rpartition("_")[0] in neighbours
    return name.endswith("-error") and f"{name.removesuffix('-error')}-retry" in neighbours  # Sneakers


def says_retry(name: str) -> bool:
    return not _words(name).isdisjoint(("retry", "retries", "backoff", "wait", "requeue")) or says_delay(name)


def says_delay(name: str) -> bool:
    words = _words(name)
    return not words.isdisjoint(("delay", "delayed", "scheduled")) and "retry" not in words

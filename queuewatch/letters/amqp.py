"""A RabbitMQ letter. Its envelope is the exchange and routing key as short strings, then the raw properties."""

import math
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from queuewatch import words
from queuewatch.letters import amqp_wire as wire
from queuewatch.letters.annotations import describes_a_failure
from queuewatch.model import Death, Marks, Message

# The broker changes these on every delivery.
_DELIVERY_COUNTS = frozenset((b"x-delivery-count", b"x-acquired-count"))
_BOOKKEEPING = _DELIVERY_COUNTS | {
    b"x-death",
    *(b"x-%s-death-%s" % (end, part) for end in (b"first", b"last") for part in (b"queue", b"reason", b"exchange")),
}
_YEAR_2000, _YEAR_2200 = 946_684_800, 7_258_118_400


class Resend(NamedTuple):
    properties: bytes
    exchange: bytes | None  # through which the origin received it, if the letter says
    routing_key: bytes
    has_cc: bool
    user_id: bytes | None


class _Headers(NamedTuple):
    kept: bytes  # without the bookkeeping
    stable_digest: bytes
    content_digest: bytes
    deaths: tuple[Death, ...] = ()
    had_deadline: bool = False
    deliveries: int = 0
    has_cc: bool = False


def pack(exchange: bytes, routing_key: bytes, properties: bytes) -> bytes:
    return b"%c%b%c%b%b" % (len(exchange), exchange, len(routing_key), routing_key, properties)


def unpack(envelope: bytes) -> tuple[bytes, bytes, bytes]:
    key_at = 1 + envelope[0]
    properties_at = key_at + 1 + envelope[key_at]
    return envelope[1:key_at], envelope[key_at + 1 : properties_at], envelope[properties_at:]


def epoch_seconds(timestamp: object) -> float | None:
    """Producers write seconds, milliseconds or finer into the same field."""
    if isinstance(timestamp, int):
        for scale in (1, 1e3, 1e6, 1e9):
            if _YEAR_2000 <= timestamp / scale < _YEAR_2200:
                return timestamp / scale
    return None


def read_marks(message: Message) -> Marks:
    exchange, routing_key, raw = unpack(message.envelope)
    try:
        properties = wire.split_properties(raw)
    except wire.Malformed:
        properties = {"unreadable": raw}
    headers = _read_headers(properties.pop("headers", b""))
    body = sha256(message.body).digest()
    ids = (properties.get("message_id"), properties.get("correlation_id"), properties.get("type"))
    user_id = properties.get("user_id")
    return Marks(
        fingerprint=sha256(body + headers.stable_digest + repr((exchange, routing_key, properties)).encode()).digest()[
            :16
        ],
        content_key=sha256(body + headers.content_digest + repr(ids).encode()).digest()[:16],
        size=len(message.body),
        deaths=headers.deaths,
        failed_at=headers.deaths[0].time if headers.deaths else None,
        deliveries=headers.deliveries + 1,
        user_id=None if user_id is None else _text(user_id),
        transient=properties.get("delivery_mode") != b"\x02",
        had_deadline=headers.had_deadline,
    )


def prepare_resend(message: Message, origin: str | None) -> Resend:
    """Cuts out the broker's failure bookkeeping, and keeps every other byte."""
    _, routing_key, raw = unpack(message.envelope)
    try:
        properties = wire.split_properties(raw)
    except wire.Malformed:
        return Resend(raw, None, routing_key, has_cc=True, user_id=None)
    table = properties.get("headers", b"")
    headers = _read_headers(table)
    if len(headers.kept) != len(table):
        if headers.kept:
            properties["headers"] = headers.kept
        else:
            del properties["headers"]
        raw = wire.join_properties(properties)
    at_origin = next((death for death in headers.deaths if death.queue == origin), None)
    death = at_origin or next(iter(headers.deaths), None)
    return Resend(
        raw,
        at_origin.exchange if at_origin else None,
        death.routing_key if death and death.routing_key is not None else routing_key,
        headers.has_cc,
        properties.get("user_id"),
    )


def prepare_return(message: Message) -> Resend:
    """For putting a letter back as it was, the way that it came."""
    exchange, routing_key, raw = unpack(message.envelope)
    return prepare_resend(message, None)._replace(properties=raw, exchange=exchange, routing_key=routing_key)


def describe(message: Message) -> dict[str, object]:
    exchange, routing_key, raw = unpack(message.envelope)
    shown: dict[str, object] = {"exchange": _text(exchange), "routing_key": _text(routing_key)}
    try:
        for name, value in wire.split_properties(raw).items():
            if name == "headers":
                shown[name] = {_text(key): _plain(wire.decode_value(item)) for key, item in wire.split_table(value)}
            else:
                shown[name] = int.from_bytes(value) if name in wire.NUMERIC_PROPERTIES else _text(value)
    except wire.Malformed:
        shown["malformed properties (hex)"] = raw.hex(" ")
    return shown


# Letters of one incident mostly share their headers, and a replay reads each letter twice.
@lru_cache(maxsize=256)
def _read_headers(table: bytes) -> _Headers:
    try:
        entries = wire.split_table(table)
    except wire.Malformed:
        digest = sha256(table).digest()
        return _Headers(table, digest, digest, has_cc=True)
    values = dict(entries)
    # Sorted, because RabbitMQ 4 reorders headers.
    stable = sorted(entry for entry in values.items() if entry[0] not in _DELIVERY_COUNTS)
    deaths, had_deadline = _read_deaths(values.get(b"x-death", b"V"))
    deliveries = 0
    with suppress(wire.Malformed):
        if isinstance(number := wire.decode_value(values.get(b"x-delivery-count", b"V")), int):
            deliveries = min(max(number, 0), 1_000_000)
    return _Headers(
        kept=wire.join_table(entry for entry in entries if entry[0] not in _BOOKKEEPING),
        stable_digest=sha256(wire.join_table(stable)).digest(),
        content_digest=sha256(wire.join_table(entry for entry in stable if not describes_a_failure(entry[0]))).digest(),
        deaths=deaths,
        had_deadline=had_deadline,
        deliveries=deliveries,
        has_cc=b"CC" in values or b"BCC" in values,
    )


@lru_cache(maxsize=256)
def _read_deaths(header: bytes) -> tuple[tuple[Death, ...], bool]:
    try:
        decoded = wire.decode_value(header)
    except wire.Malformed:
        return (), False
    tables = [table for table in decoded if isinstance(table, dict)] if isinstance(decoded, list) else []
    deaths = []
    for table in tables:
        queue, reason = _short_string(table.get(b"queue")), _short_string(table.get(b"reason"))
        count, time, keys = table.get(b"count"), table.get(b"time"), table.get(b"routing-keys")
        if queue is not None and reason is not None:
            deaths.append(
                Death(
                    _text(queue),
                    _text(reason),
                    count if isinstance(count, int) and 0 < count < 2**31 else None,
                    epoch_seconds(time.value) if isinstance(time, wire.Timestamp) else None,
                    _short_string(table.get(b"exchange")),
                    _short_string(keys[0]) if isinstance(keys, list) and keys else None,
                )
            )
    return tuple(deaths), bool(tables) and b"original-expiration" in tables[0]


def _short_string(value: object) -> bytes | None:
    return value if isinstance(value, bytes) and len(value) < 256 else None


def _text(value: bytes) -> str:
    return value.decode(errors="backslashreplace")


def _plain(value: object) -> object:
    if isinstance(value, wire.Timestamp):
        return words.iso_time(value.value) if value.value < _YEAR_2200 else value.value
    if isinstance(value, dict):
        return {_text(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, bytes):
        return _text(value)
    finite = isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
    return value if finite or value is None else str(value)

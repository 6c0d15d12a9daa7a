"""Frames for messages, written and read here instead of by pika.

pika makes three objects and a dozen calls for each frame, which would be a quarter of a replay's time. Frames that
are not part of a publish or a delivery stay with pika. This leans on its private methods, so its version is pinned.
"""

import struct
from collections.abc import Callable
from functools import lru_cache

from pika.adapters.select_connection import SelectConnection

_METHOD, _HEADER, _BODY, _END = 1, 2, 3, b"\xce"
_BASIC, _PUBLISH, _DELIVER = 60, 40, b"\x00\x3c\x00\x3c"
_FRAME = struct.Struct(">BHI")  # type, channel, size
_CONTENT = struct.Struct(">BHIHHQ")  # the same, then class, weight and the body's size
_TAG = struct.Struct(">Q?")  # and whether it is a redelivery
_OVERHEAD = _FRAME.size + 1

# Gets the tag, whether it is a redelivery, exchange and key as short strings followed by the properties, and the body.
OnDelivery = Callable[[int, bool, bytes, bytes], None]


def publish_frames(channel: int, exchange: str, key: bytes, properties: bytes, body: bytes, frame_max: int) -> bytes:
    """Always `mandatory`."""
    header = _CONTENT.pack(_HEADER, channel, 12 + len(properties), _BASIC, 0, len(body))
    pieces = [_publish_method(channel, exchange, key), header, properties, _END]
    for start in range(0, len(body), frame_max - _OVERHEAD):
        part = body[start : start + frame_max - _OVERHEAD]
        pieces += (_FRAME.pack(_BODY, channel, len(part)), part, _END)
    return b"".join(pieces)


@lru_cache(maxsize=256)
def _publish_method(channel: int, exchange: str, key: bytes) -> bytes:
    name = exchange.encode()
    method = struct.pack(">HHH", _BASIC, _PUBLISH, 0) + b"%c%b%c%b\x01" % (len(name), name, len(key), key)
    return _FRAME.pack(_METHOD, channel, len(method)) + method + _END


class DeliverySieve:
    """Takes deliveries out of the bytes from a broker, and passes every other frame on whole and in order."""

    def __init__(self, on_delivery: OnDelivery, pass_on: Callable[[bytes], None]) -> None:
        self._on_delivery, self._pass_on = on_delivery, pass_on
        self._rest = b""
        self._channel: int | None = None  # of the delivery under way
        self._tag, self._redelivered, self._envelope, self._missing = 0, False, b"", 0
        self._parts: list[bytes] = []

    def feed(self, data: bytes) -> None:
        data, offset = self._rest + data, 0
        while offset + _OVERHEAD <= len(data):
            kind, channel, size = _FRAME.unpack_from(data, offset)
            start, end = offset + _FRAME.size, offset + _FRAME.size + size
            if end >= len(data):
                break
            if kind == _METHOD and data.startswith(_DELIVER, start):
                tag_at = start + 5 + data[start + 4]  # after the consumer's tag
                self._tag, self._redelivered = _TAG.unpack_from(data, tag_at)
                self._channel, self._envelope = channel, data[tag_at + _TAG.size : end]
            elif channel != self._channel or kind == _METHOD:
                self._pass_on(data[offset : end + 1])
            else:
                if kind == _HEADER:
                    self._missing = _CONTENT.unpack_from(data, offset)[-1]
                    self._envelope += data[start + 12 : end]
                else:
                    self._missing -= size
                    self._parts.append(data[start:end])
                if not self._missing:
                    self._on_delivery(self._tag, self._redelivered, self._envelope, b"".join(self._parts))
                    self._channel, self._parts = None, []
            offset = end + 1
        self._rest = data[offset:]


class FramingConnection(SelectConnection):
    _sieve: DeliverySieve | None = None

    def divert_deliveries(self, on_delivery: OnDelivery) -> None:
        """For a connection with one consuming channel. Call it before consuming."""
        self._sieve = DeliverySieve(on_delivery, super()._on_data_available)
        self._sieve.feed(bytes(self._frame_buffer))
        self._frame_buffer.clear()

    def publish(self, channel: int, exchange: str, key: bytes, properties: bytes, body: bytes) -> None:
        self._output_marshaled_frames([publish_frames(channel, exchange, key, properties, body, self.params.frame_max)])

    def _on_data_available(self, data_in: bytes) -> None:
        if self._sieve:
            self._sieve.feed(data_in)
        else:
            super()._on_data_available(data_in)

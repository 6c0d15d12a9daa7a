"""Publishes with `mandatory` and pipelined confirms, and says what became of each message."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pika import spec

from queuewatch.brokers.rabbitmq.link import Channel, Link, RawProperties
from queuewatch.errors import BrokerError
from queuewatch.model import SENT, Outcome

REJECTED = Outcome("failed", "the target queue refused it, as a full queue does")
RETURNED = Outcome("failed", "the broker returned it: the target queue is gone or no longer bound")


class Publication(NamedTuple):
    exchange: str
    key: Any  # bytes, which pika accepts although it does not declare so
    properties: bytes
    body: bytes


class Publisher:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._channel: Channel | None = None
        self._next_tag = 1
        self._unconfirmed: dict[int, int] = {}  # tag to position in the batch, in order
        self._outcomes: list[Outcome | None] = []
        self._returned: list[Publication] = []

    def open(self) -> Channel:
        if self._channel is None or self._channel.error:
            self._channel, self._next_tag = self._link.channel(), 1
            self._channel.pika.add_on_return_callback(self._on_return)
            self._channel.call(self._channel.pika.confirm_delivery, self._on_confirm)
        self._channel.raise_if_ended()
        return self._channel

    def publish(self, batch: Sequence[Publication]) -> tuple[list[Outcome], BrokerError | None]:
        """Raises only if nothing was published. A later failure is returned, with its victims in doubt."""
        channel = self.open()
        self._outcomes, self._returned = [None] * len(batch), []
        self._unconfirmed = {self._next_tag + position: position for position in range(len(batch))}
        self._next_tag += len(batch)
        for exchange, key, properties, body in batch:
            channel.pika.basic_publish(exchange, key, body, RawProperties(properties), mandatory=True)
        error = None
        try:
            while waiting := len(self._unconfirmed):
                channel.expect(lambda: len(self._unconfirmed) < waiting)
        except BrokerError as failure:
            error = failure
        doubt = Outcome("in_doubt", f"published, but no confirm came ({error})")
        return self._with_returns(batch, [outcome or doubt for outcome in self._outcomes]), error

    def _with_returns(self, batch: Sequence[Publication], outcomes: list[Outcome]) -> list[Outcome]:
        """A returned message is confirmed like any other, and carries no tag: only its content tells which."""
        if not self._returned:
            return outcomes
        positions: dict[Publication, list[int]] = {}
        for position, publication in enumerate(batch):
            positions.setdefault(publication, []).append(position)
        for publication in self._returned:
            if not positions.get(publication):
                unknown = Outcome("in_doubt", "the broker returned part of its batch, and it is not clear which")
                return [unknown if outcome == SENT else outcome for outcome in outcomes]
            outcomes[positions[publication].pop()] = RETURNED
        return outcomes

    def _on_confirm(self, frame: Any) -> None:
        outcome = SENT if isinstance(frame.method, spec.Basic.Ack) else REJECTED
        last = frame.method.delivery_tag
        tags = [tag for tag in self._unconfirmed if tag <= last] if frame.method.multiple else [last]
        for tag in tags:
            if tag in self._unconfirmed:
                self._outcomes[self._unconfirmed.pop(tag)] = outcome

    def _on_return(self, _: object, method: Any, properties: Any, body: bytes) -> None:
        key = method.routing_key.encode() if isinstance(method.routing_key, str) else method.routing_key
        self._returned.append(Publication(method.exchange, key, properties.raw, body))

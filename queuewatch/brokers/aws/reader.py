"""One pass over an SQS DLQ. SQS cannot peek, so messages stay hidden until the pass removes or releases them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from queuewatch.brokers.aws.clients import LONG_POLL_S, Clients
from queuewatch.brokers.protocol import Delivery
from queuewatch.errors import BrokerError
from queuewatch.letters import sqs
from queuewatch.model import QueueFacts

BATCH = 10
BILLED_BYTES = 65_536
SMALL_DLQ = 1000


@dataclass
class _Hold:
    receipt: str
    renew_at: float


class SqsReader:
    def __init__(self, clients: Clients, name: str, url: str, facts: QueueFacts) -> None:
        self.whole = False
        self.requests = 0
        self._clients, self._name, self._url, self._facts = clients, name, url, facts
        self._sqs = clients.get("sqs")
        # Short, so that letters soon show again after a crash; but renewing many holds costs requests.
        self._visibility_s = 30 if (facts.depth or 0) <= SMALL_DLQ else 300
        self._handles: dict[str, int] = {}  # by MessageId
        self._held: dict[int, _Hold] = {}
        self._ended = False
        self._undeleted = 0

    def receive(self, limit: int) -> list[Delivery]:
        self._renew()
        empty_replies = 0
        while not self._ended:
            if fresh := self._receive(min(limit, BATCH)):
                return fresh
            # One empty reply proves little while the count says that there is more.
            empty_replies += 1
            saw_count = len(self._handles) >= (self._facts.ready or 0)
            if empty_replies >= (1 if saw_count else 3):
                self._ended = True
                self.whole = saw_count or not self._held
        return []

    def remove(self, deliveries: Sequence[Delivery]) -> None:
        # A delete with a lapsed receipt may succeed without deleting.
        self._renew()
        handles = [delivery.handle for delivery in deliveries]
        failed = self._batch("delete_message_batch", "sqs:DeleteMessage", handles)
        self._undeleted += len(failed)
        for handle in set(handles) - failed:
            del self._held[handle]

    def close(self) -> None:
        self._hide(list(self._held), 0)
        if self._undeleted:
            raise BrokerError(f"{self._clients.name} did not delete {self._undeleted} messages from {self._name}")

    def _receive(self, limit: int) -> list[Delivery]:
        renew_at = time.monotonic() + self._visibility_s / 2
        with self._clients.calling("sqs:ReceiveMessage", self._name):
            reply = self._sqs.receive_message(
                QueueUrl=self._url,
                MaxNumberOfMessages=limit,
                WaitTimeSeconds=LONG_POLL_S,  # a short poll asks only some of the servers
                VisibilityTimeout=self._visibility_s,
                MessageSystemAttributeNames=["All"],
                MessageAttributeNames=["All"],
            )
        fresh = []
        for received in reply.get("Messages", []):
            handle = self._handles.get(received["MessageId"])
            if handle is None:
                handle = self._handles[received["MessageId"]] = len(self._handles)
                fresh.append(Delivery(sqs.pack(received), handle))
            self._held[handle] = _Hold(received["ReceiptHandle"], renew_at)
        self.requests += 1 + sum(len(delivery.message.body) for delivery in fresh) // BILLED_BYTES
        return fresh

    def _renew(self) -> None:
        now = time.monotonic()
        due = [handle for handle, hold in self._held.items() if hold.renew_at <= now]
        self._hide(due, self._visibility_s)
        for handle in due:
            self._held[handle].renew_at = now + self._visibility_s / 2

    def _hide(self, handles: list[int], seconds: int) -> None:
        # An entry fails when its hold has lapsed, and then the message is back in the DLQ anyway.
        self._batch(
            "change_message_visibility_batch", "sqs:ChangeMessageVisibility", handles, VisibilityTimeout=seconds
        )

    def _batch(self, call: str, permission: str, handles: list[int], **fields: int) -> set[int]:
        """Returns the handles whose entries failed."""
        failed: set[int] = set()
        for start in range(0, len(handles), BATCH):
            entries = [
                {"Id": str(handle), "ReceiptHandle": self._held[handle].receipt, **fields}
                for handle in handles[start : start + BATCH]
            ]
            self.requests += 1
            with self._clients.calling(permission, self._name):
                reply = getattr(self._sqs, call)(QueueUrl=self._url, Entries=entries)
            failed.update(int(entry["Id"]) for entry in reply.get("Failed", []))
        return failed

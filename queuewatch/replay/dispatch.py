"""The one path by which letters are sent, from either source: journal, send, confirmed, record."""

import time
from collections.abc import Mapping, Sequence

from queuewatch.brokers.protocol import Outgoing, Sender
from queuewatch.collectors.dlq_pass import BATCH, DlqPass
from queuewatch.collectors.recogniser import Held
from queuewatch.model import HELD_BACK, SENT, Letter, Message, Outcome
from queuewatch.replay.gate import Gate
from queuewatch.replay.shift import Shift
from queuewatch.store import jobs, journal

BATCHES_A_SECOND = 10


class Dispatch:
    def __init__(self, shift: Shift, gate: Gate, sender: Sender) -> None:
        self._shift, self._gate, self._sender = shift, gate, sender
        self._next_at = 0.0
        self._stopped_groups: dict[str, int] = {}
        self.recall_stopped_groups()

    def recall_stopped_groups(self) -> None:
        if self._shift.dlq.facts.kind == "fifo":
            with self._shift.context.store.read() as db:
                self._stopped_groups = journal.stopped_groups(db, self._shift.job.id, self._shift.job.up_to)

    def await_turn(self) -> int:
        """Keeps to the rate. Returns how many letters may go now."""
        self._shift.sleep(self._next_at - time.monotonic())
        rate = self._shift.job.order.rate
        return min(BATCH, max(1, int(rate / BATCHES_A_SECOND))) if rate else BATCH

    def send(
        self,
        letters: Sequence[Letter],
        messages: Mapping[int, Message],
        reading: DlqPass | None = None,
        held: Mapping[int, Held] | None = None,
    ) -> None:
        """`reading` and `held` are given for letters that are still in the DLQ, and must then be removed from it."""
        shift, started = self._shift, time.monotonic()
        outcomes = self._objections(letters)
        going = [letter for letter in letters if letter.id not in outcomes]
        with shift.write() as db:
            shift.confirm_running(db)
            journal.mark_sending(db, shift.job.id, [letter.id for letter in going])
        outgoing = [Outgoing(messages[letter.id], letter.origin, self._gate.target_of(letter)) for letter in going]
        outcomes |= zip((letter.id for letter in going), self._sender.send(outgoing), strict=True)
        leaving = [held[letter.id] for letter in going if outcomes[letter.id] == SENT] if held else []
        with shift.write() as db:
            now = time.time()
            journal.record(db, shift.job.id, outcomes, now, shift.job.order.to)
            if reading and leaving:
                reading.announce_removal(db, leaving, now)
            if notes := [note for note in self._sender.notes if note not in shift.job.notes]:
                jobs.change(db, shift.job.id, notes=(*shift.job.notes, *notes))
        if reading:
            reading.remove(leaving)
        if self._sender.broken:
            raise self._sender.broken
        for letter in letters:
            if letter.group_id and outcomes[letter.id] != SENT and shift.dlq.facts.kind == "fifo":
                self._stopped_groups.setdefault(letter.group_id, letter.id)
        if rate := shift.job.order.rate:
            self._next_at = max(self._next_at, started - 1 / BATCHES_A_SECOND) + len(going) / rate

    def _objections(self, letters: Sequence[Letter]) -> dict[int, Outcome]:
        absent = self._gate.admit(letters)
        objections = {}
        for letter in letters:
            if (target := self._gate.target_of(letter)) in absent:
                objections[letter.id] = Outcome("failed", f"{target} does not exist")
            elif letter.group_id and self._stopped_groups.get(letter.group_id, letter.id) < letter.id:
                objections[letter.id] = HELD_BACK
        return objections

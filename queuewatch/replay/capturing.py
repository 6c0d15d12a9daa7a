"""A capture on request: as many letters as the DLQ held at the click move into the store."""

from queuewatch.collectors.dlq_pass import BATCH
from queuewatch.replay.control import find_job
from queuewatch.replay.shift import Shift
from queuewatch.store import jobs


def capture(shift: Shift) -> None:
    waited = False
    while shift.job.unread:
        if _capture_until_overdue(shift):
            continue
        if waited or not shift.await_hidden_letters():
            with shift.write() as db:
                jobs.change(
                    db, shift.job.id, unread_outcome="not_found", reason="The DLQ held fewer letters than it had shown."
                )
            return
        waited = True


def _capture_until_overdue(shift: Shift) -> bool:
    """False once the DLQ has no more to give."""
    with shift.reading() as reading:
        while shift.job.unread:
            going_on = shift.is_running and not reading.overdue
            if not (going_on or reading.reader.overdrawn):
                break
            deliveries = reading.receive(min(BATCH, shift.job.unread))
            if not deliveries:
                return False
            reading.send_for(shift.job.unread - len(deliveries) if going_on else 0)
            with shift.write() as db:
                batch = reading.record(db, deliveries, capture=True)
                jobs.count_captured(db, shift.job.id, sum(not held.leftover for held in batch))
                shift.job = find_job(db, shift.job.id)
            reading.remove(batch)
    if shift.job.unread:
        shift.checkpoint()
    return True

"""How SQS queues behave, and Lambda functions as the targets of a replay. Pure."""

from dataclasses import replace

from queuewatch.model.aws import MAX_EVENT_BYTES
from queuewatch.model.queues import QueueFacts, QueueTraits

STATS_LAG_S = 60


def traits_of(kind: str, has_redrive_policy: bool) -> QueueTraits:
    harm = "it has a redrive policy of its own, and reading would push its letters onward"
    return QueueTraits(
        broker_type="sqs",
        read="harmful" if has_redrive_policy else "release",
        read_note=harm if has_redrive_policy else "",
        has_message_ids=True,
        order="group" if kind == "fifo" else "none",
        stats_lag_s=STATS_LAG_S,
        exact_counts=False,
        lists_consumers=False,
        metrics_service="CloudWatch",
        expiry="retention",
        has_backlog=True,
        records_deliveries=False,
        may_forget_acks=False,
    )


_FUNCTION_TRAITS = replace(traits_of("function", False), read="never", read_note="it is a function", has_backlog=False)
FUNCTION = QueueFacts("function", _FUNCTION_TRAITS, max_message_bytes=MAX_EVENT_BYTES)

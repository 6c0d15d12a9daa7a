"""Commands that list dead letters."""

from typing import Annotated

import typer

from queuewatch import words
from queuewatch.cli.options import LARGEST_ID, AsJson, CauseId, Dlq, InBroker, InVhost, context_of, find_dlq
from queuewatch.cli.output import print_json, print_table, say
from queuewatch.collectors import coverage
from queuewatch.context import Context
from queuewatch.letters.causes import summarise
from queuewatch.model import Letter, QueueKey, Selection
from queuewatch.store import letters as stored_letters
from queuewatch.store import queues


def causes(
    call: typer.Context, dlq: Dlq = None, broker: InBroker = None, vhost: InVhost = None, as_json: AsJson = False
) -> None:
    """List why the waiting letters failed."""
    context = context_of(call)
    selection = Selection(_chosen_dlq(context, dlq, broker, vhost))
    with context.store.read() as db:
        found, keys = stored_letters.causes(db, selection), queues.keys(db)
    documents = [
        {
            "id": cause.id,
            **_where(keys[cause.dlq_id]),
            "origin": cause.origin,
            "error_type": None,
            "reason": cause.reason,
            "summary": summarise(cause.reason),
            "count": cause.letters,
            "first_failed_at": words.iso_time(cause.first_at),
            "last_failed_at": words.iso_time(cause.last_at),
        }
        for cause in found
    ]
    if as_json:
        print_json(documents)
    else:
        rows = (
            (
                cause.id,
                keys[cause.dlq_id].name,
                cause.origin or words.UNKNOWN,
                f"{cause.letters:,}",
                summarise(cause.reason),
            )
            for cause in found
        )
        print_table(("Cause", "DLQ", "Origin", "Letters", "Summary"), rows, "No letter is listed.")


def letters(
    call: typer.Context,
    dlq: Dlq = None,
    cause: CauseId = None,
    search: Annotated[str | None, typer.Option(metavar="TEXT", help="Exact text in the body or headers.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, max=LARGEST_ID, metavar="N", help="The first N only.")] = None,
    broker: InBroker = None,
    vhost: InVhost = None,
    as_json: AsJson = False,
) -> None:
    """List the letters that wait for a person, oldest first."""
    context = context_of(call)
    selection = Selection(_chosen_dlq(context, dlq, broker, vhost), cause, search=search)
    with context.store.read() as db:
        found, keys = stored_letters.find(db, selection, limit), queues.keys(db)
    if as_json:
        print_json([_letter_as_json(letter, keys[letter.dlq_id]) for letter in found])
        return
    rows = (
        (
            letter.id,
            keys[letter.dlq_id].name,
            letter.origin or words.UNKNOWN,
            letter.cause,
            words.clock_time(letter.failed_at),
            letter.replays,
            letter.whereabouts,
        )
        for letter in found
    )
    print_table(("Id", "DLQ", "Origin", "Cause", "Failed", "Replays", "Where"), rows, "No letter is listed.")


def _chosen_dlq(context: Context, name: str | None, broker: str | None, vhost: str | None) -> int | None:
    """Also says where the list will fall short of what the broker holds."""
    with context.store.read() as db:
        dlqs = [queue for queue in queues.of_brokers(db, context.brokers) if queue.role == "dlq"]
    chosen = None if name is None else find_dlq(context, name, broker, vhost)
    for dlq in [chosen] if chosen else dlqs:
        if coverage.unread(dlq):
            say(f"{dlq.key.name}: {coverage.describe_coverage(dlq)}")
    return chosen.id if chosen else None


def _where(dlq: QueueKey) -> dict[str, object]:
    return {"broker": dlq.broker, "vhost": dlq.vhost or None, "dlq": dlq.name}


def _letter_as_json(letter: Letter, dlq: QueueKey) -> dict[str, object]:
    return {
        "id": letter.id,
        **_where(dlq),
        "cause": letter.cause,
        "origin": letter.origin,
        "error_type": None,
        "error_message": None,
        "reason": letter.reason,
        "attempts": letter.attempts,
        "failed_at": words.iso_time(letter.failed_at),
        "replays": letter.replays,
        "size": letter.size,
        "group": letter.group_id,
        "captured": letter.state == "captured",
        "in_doubt": letter.doubt == "doubt",
        "possible_duplicate": letter.doubt == "duplicate",
    }

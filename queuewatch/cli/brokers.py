"""Commands that ask the brokers, or list what was found there besides queues."""

from typing import Annotated

import typer

from queuewatch import formatting
from queuewatch.alerts.store_alarm import StoreAlarm
from queuewatch.app.alerts import open_alerts
from queuewatch.app.brokers import visible_topics, wirings_of
from queuewatch.app.diagnostics import check_everything
from queuewatch.app.queues import visible_queues
from queuewatch.app.service import collect_once
from queuewatch.cli.options import AsJson, context_of
from queuewatch.cli.output import print_json, print_lines, print_list, print_table, say
from queuewatch.collectors.metrics import forget_missing
from queuewatch.config import load_config
from queuewatch.errors import StoreError

_MARKS = {True: "ok", False: "FAILED", None: "note"}


def collect(call: typer.Context, as_json: AsJson = False) -> None:
    """Make one full pass of every collector and of the alert rules."""
    for is_last_try in (False, True):  # a single failure may be only a dropped connection, or a busy store
        try:
            context = context_of(call)
            problems = collect_once(context)
            break
        except StoreError as error:  # on a completely full disk, the store does not even open
            if is_last_try:
                StoreAlarm(load_config(call.obj)).notify(str(error))
                raise
            say(f"Trying once more, after this error: {error}")
    known, alerts = visible_queues(context), open_alerts(context)
    waiting = sum(queue.copied + queue.captured for queue in known)
    if as_json:
        print_json({"queues": len(known), "letters": waiting, "alerts": len(alerts), "problems": problems})
    for problem in problems:
        say(problem)
    totals = {"queue": len(known), "letter": waiting, "open alert": len(alerts)}
    say(", ".join(formatting.count(number, noun) for noun, number in totals.items()))
    raise typer.Exit(bool(problems))


def topics(call: typer.Context, as_json: AsJson = False) -> None:
    """List SNS topics, with their subscriptions and the last hour's failed deliveries."""
    context = context_of(call)
    found = list(visible_topics(context))
    for problem in filter(None, (wiring.problems.get("sns") for wiring in wirings_of(context).values())):
        say(problem)
    rows = (
        (topic.broker, topic.name, formatting.figure(topic.failed), formatting.figure(topic.lost), *subscription)
        for topic in found
        for subscription in [(it.endpoint, it.dlq or "none", it.filter or "") for it in topic.subscriptions]
        or [("no subscription", "none", "")]
    )
    headings = ("Broker", "Topic", "Failed", "Lost", "Subscriber", "DLQ", "Filter")
    print_list(found, as_json, headings, rows, "No topic has been seen.")


def forget(call: typer.Context, broker: Annotated[str, typer.Argument(help="A name under brokers:")]) -> None:
    """Mark the queues that a broker no longer lists as deleted. Captured letters stay."""
    say(f"Forgot {formatting.count(forget_missing(context_of(call), broker), 'queue')}.")


def check(call: typer.Context, as_json: AsJson = False) -> None:
    """Try the configuration, each connection and each permission; print the least permissions and the AWS cost."""
    found = check_everything(context_of(call))
    if as_json:
        print_json(found)
    else:
        rows = ((_MARKS[it["ok"]], it["broker"] or "", it["subject"], it["detail"]) for it in found if not it["text"])
        print_table(("Result", "Broker", "Subject", "Detail"), rows, "")
        for part in (it for it in found if it["text"]):
            # As a comment, so that a heading can be pasted into a shell along with its lines.
            heading = f"# {': '.join(filter(None, (part['broker'], part['subject'])))} ({part['detail']})"
            print_lines(["", heading, *part["text"].split("\n")])
    raise typer.Exit(any(it["ok"] is False for it in found))

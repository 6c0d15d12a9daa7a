"""Commands that change who holds a letter, or copy what the store holds."""

from pathlib import Path
from typing import Annotated

import typer

from queuewatch import words
from queuewatch.cli.following import carry_out
from queuewatch.cli.options import (
    AsJson,
    CauseId,
    Dlq,
    DryRun,
    InBroker,
    InVhost,
    Reason,
    Yes,
    context_of,
    find_dlq,
    operator,
)
from queuewatch.cli.output import print_json, say
from queuewatch.cli.selecting import Ids, MoreIds, Wanted, select
from queuewatch.collectors import coverage
from queuewatch.replay.control import restore_letters
from queuewatch.replay.custody_plans import plan_capture, plan_discard, plan_put_back
from queuewatch.store import audit
from queuewatch.store.custody import back_up
from queuewatch.transfer import export_letters, import_letters


def capture(
    call: typer.Context,
    dlq: Annotated[str, typer.Option(metavar="QUEUE", help="The DLQ's name.")],
    reason: Reason = None,
    broker: InBroker = None,
    vhost: InVhost = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Move a DLQ's letters into the store, once."""
    context = context_of(call)
    source, _ = select(context, Wanted(dlq, broker, vhost))
    carry_out(context, plan_capture(context, source), reason, dry_run=dry_run, yes=yes, as_json=as_json)


def put_back(
    call: typer.Context,
    more_ids: MoreIds = None,
    dlq: Dlq = None,
    cause: CauseId = None,
    ids: Ids = None,
    reason: Reason = None,
    broker: InBroker = None,
    vhost: InVhost = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Return captured letters to their DLQ."""
    context = context_of(call)
    chosen = select(context, Wanted(dlq, broker, vhost, cause, ids, more_ids), states=("captured",))
    carry_out(context, plan_put_back(context, *chosen), reason, dry_run=dry_run, yes=yes, as_json=as_json)


def discard(
    call: typer.Context,
    more_ids: MoreIds = None,
    dlq: Dlq = None,
    cause: CauseId = None,
    ids: Ids = None,
    reason: Reason = None,
    broker: InBroker = None,
    vhost: InVhost = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Take letters out of their DLQ for good. They can be restored for 30 days."""
    context = context_of(call)
    chosen = select(context, Wanted(dlq, broker, vhost, cause, ids, more_ids))
    carry_out(context, plan_discard(context, *chosen), reason, dry_run=dry_run, yes=yes, as_json=as_json)


def restore(
    call: typer.Context,
    more_ids: MoreIds = None,
    dlq: Dlq = None,
    cause: CauseId = None,
    ids: Ids = None,
    reason: Reason = None,
    broker: InBroker = None,
    vhost: InVhost = None,
    as_json: AsJson = False,
) -> None:
    """Make discarded letters wait again, as captured ones."""
    context = context_of(call)
    chosen = select(context, Wanted(dlq, broker, vhost, cause, ids, more_ids), live=False, states=("discarded",))
    restored = restore_letters(context.store, *chosen, operator(), reason)
    _tell(as_json, f"Restored {words.count(restored, 'letter')}.", restored=restored)


def export(
    call: typer.Context,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A file that does not exist yet.")],
    more_ids: MoreIds = None,
    dlq: Dlq = None,
    cause: CauseId = None,
    ids: Ids = None,
    broker: InBroker = None,
    vhost: InVhost = None,
    as_json: AsJson = False,
) -> None:
    """Write letters to a JSON Lines file. They stay where they are."""
    context = context_of(call)
    source, selection = select(context, Wanted(dlq, broker, vhost, cause, ids, more_ids), live=False)
    written = export_letters(context, source, selection, output, operator())
    unread = coverage.unread(source) if selection.is_whole_dlq else 0
    _tell(as_json, f"Wrote {words.count(written, 'letter')} to {output}.", exported=written, unread=unread)
    if unread:
        say(f"That is not all: {coverage.describe_coverage(source)}")
    raise typer.Exit(bool(unread))


def import_file(
    call: typer.Context,
    file: Annotated[Path, typer.Argument(help="From `queuewatch export`.")],
    dlq: Annotated[str | None, typer.Option(metavar="QUEUE", help="Instead of the DLQ that each line names.")] = None,
    broker: InBroker = None,
    vhost: InVhost = None,
    as_json: AsJson = False,
) -> None:
    """Read exported letters into the store, as captured ones."""
    context = context_of(call)
    added, skipped = import_letters(context, file, find_dlq(context, dlq, broker, vhost) if dlq else None, operator())
    _tell(
        as_json,
        f"Imported {words.count(added, 'letter')}; {skipped:,} were there already.",
        imported=added,
        skipped=skipped,
    )


def backup(
    call: typer.Context,
    file: Annotated[Path, typer.Argument(help="A file that does not exist yet.")],
    as_json: AsJson = False,
) -> None:
    """Make a consistent copy of the store, also while Queuewatch runs."""
    store = context_of(call).store
    back_up(store, file)
    _tell(as_json, f"Wrote {file}.", bytes=file.stat().st_size)
    with store.write() as db:
        audit.record(db, operator(), "backup", str(file.absolute()))


def _tell(as_json: bool, sentence: str, **figures: int) -> None:
    say(sentence)
    if as_json:
        print_json(figures)

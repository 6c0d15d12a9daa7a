"""Causes and their counts. Whatever changes a letter's state or cause keeps the counts true in the same commit."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import sqlalchemy as sa

from queuewatch.model.letters import EVERY_STATE, WAITING, Cause, CauseKey, LetterState, Selection
from queuewatch.store.database import Db
from queuewatch.store.dialects import among, among_given
from queuewatch.store.schema import causes, job_items, jobs, letters

COUNTED = ("queued", "captured", "discarded")
NEWEST_SEARCHED = 50_000  # letters of all DLQs, so that a pass never scans the whole table
FEW_LETTERS = 30  # up to this many, it is quicker to read them all than to search an index for each part
_KEY_COLUMNS = causes.c[CauseKey._fields]
_WAITING_COUNT = causes.c.queued + causes.c.captured
_LIKENESSES = sa.select(causes.c.id, causes.c.likeness).where(among_given(causes.c.id, "ids"))
_OF_DLQ = causes.c.dlq_id == sa.bindparam("dlq")
_NAMING = sa.select(causes.c.named_origin, causes.c.id).where(
    _OF_DLQ, causes.c.named_origin.is_not(None), _WAITING_COUNT > 0
)
_ANY = sa.select(causes.c.id).where(_OF_DLQ).limit(1)
_ANY_WITHOUT_ERROR = _ANY.where(causes.c.grouped_by != "error")
_THE_CAUSE = causes.update().where(causes.c.id == sa.bindparam("cause"))
_COUNT_MORE = {state: _THE_CAUSE.values({state: causes.c[state] + sa.bindparam("more")}) for state in COUNTED}


def register(db: Db, dlq_id: int, keys: Mapping[str, CauseKey]) -> None:
    known = dict(db.execute(_LIKENESSES, {"ids": list(keys)}).all())
    if changed := [{"cause": key, "likeness": keys[key].likeness} for key in known if known[key] != keys[key].likeness]:
        db.execute(causes.update().where(causes.c.id == sa.bindparam("cause")), changed)
    if new := [{"id": key, "dlq_id": dlq_id, **it._asdict()} for key, it in keys.items() if key not in known]:
        db.execute(causes.insert(), new)


def count(db: Db, changes: Mapping[tuple[str, str], int]) -> None:
    """Adds to the count of each cause and state."""
    for state in COUNTED:
        if rows := [{"cause": cause, "more": more} for (cause, its), more in changes.items() if its == state and more]:
            db.execute(_COUNT_MORE[state], rows)


def count_leaving(db: Db, which: sa.ColumnElement[bool], to: LetterState | None) -> None:
    """For letters that are about to change their state, or with None to be deleted."""
    keys, changes = (letters.c.cause, letters.c.state), Counter[tuple[str, str]]()
    for (cause, state), number in Counter(map(tuple, db.execute(sa.select(*keys).where(which)).all())).items():
        changes[cause, state] -= number
        changes[cause, to or ""] += number
    count(db, changes)


class Tally(NamedTuple):
    cause: str
    dlq_id: int
    origin: str | None
    letters: int


def of(db: Db, selection: Selection, limit: int | None = None) -> list[Cause]:
    """The largest first. The selection's ids play no part."""
    chosen = tallies(db, selection, limit)
    return described(db, {it.cause: it.letters for it in chosen}, selection.states or WAITING)


def tallies(db: Db, selection: Selection, limit: int | None = None) -> list[Tally]:
    """Each cause that has selected letters, the largest first. It reads the counts, and no letter before `up_to`."""
    total = _count_in(selection.states or WAITING)
    statement = sa.select(causes.c.id, causes.c.dlq_id, causes.c.origin, total).where(total > 0, *_within(selection))
    if selection.up_to is None or not (newer := later(db, selection)):
        return list(map(Tally._make, db.execute(statement.order_by(total.desc(), causes.c.id).limit(limit)).all()))
    rows = db.execute(statement.order_by(causes.c.id)).all()
    found = (Tally(key, dlq_id, origin, number - newer.get(key, 0)) for key, dlq_id, origin, number in rows)
    return sorted((it for it in found if it.letters > 0), key=lambda it: -it.letters)[:limit]


def largest_among(db: Db, ids: Collection[str], limit: int) -> list[Cause]:
    """Those of them that have waiting letters, the largest first."""
    statement = sa.select(causes.c.id, _WAITING_COUNT).where(among(causes.c.id, ids))
    counts = db.execute(statement.order_by(_WAITING_COUNT.desc(), causes.c.id).limit(limit)).all()
    return described(db, dict(counts), WAITING)


def _count_in(states: Sequence[LetterState]) -> sa.ColumnElement[int]:
    return sum((causes.c[state] for state in states[1:]), causes.c[states[0]])


def described(db: Db, counts: Mapping[str, int], states: Sequence[LetterState]) -> list[Cause]:
    """These causes in the same order, with the times of their letters in these states. One with none is left out."""
    found, key_length = {}, len(_KEY_COLUMNS)
    for key, dlq_id, note, *rest in db.execute(_details(tuple(states)), {"ids": list(counts)}).all():
        if times := [at for at in rest[key_length : -len(states)] if at is not None]:
            cause_key, is_dated = CauseKey._make(rest[:key_length]), max(times) not in rest[-len(states) :]
            found[key] = Cause(key, dlq_id, cause_key, note, counts[key], min(times), max(times), is_dated)
    return [found[key] for key in counts if key in found]


@cache
def _details(states: tuple[LetterState, ...]) -> sa.Select[*tuple[Any, ...]]:
    ends = [_end(function(letters.c.at), state) for function in (sa.func.min, sa.func.max) for state in states]
    columns = (causes.c.id, causes.c.dlq_id, causes.c.note, *_KEY_COLUMNS, *ends, *map(_last_seen, states))
    return sa.select(*columns).where(among_given(causes.c.id, "ids"))


def _last_seen(state: str) -> sa.ColumnElement[Any]:
    """When we first saw the cause's last letter. For one without a date, that is also its `at`."""
    its = sa.select(letters.c.first_seen_at).where(letters.c.cause == causes.c.id, letters.c.state == state)
    return its.order_by(letters.c.at.desc()).limit(1).scalar_subquery()


def last_failures(db: Db, ids: Collection[str], states: Sequence[LetterState]) -> dict[str, float]:
    ends = (_end(sa.func.max(letters.c.at), state) for state in states)
    rows = db.execute(sa.select(causes.c.id, *ends).where(among(causes.c.id, ids)))
    return {key: max(at or 0 for at in times) for key, *times in rows}


def counts_by_state(db: Db, selection: Selection) -> tuple[int, ...]:
    """For each of the `COUNTED` states, how many letters of its DLQ or cause are in it, up to the selection's last."""
    sums = db.execute(sa.select(*(sa.func.sum(causes.c[state]) for state in COUNTED)).where(*_within(selection))).one()
    newer = Counter[str]()
    if selection.up_to is not None:
        newer.update(db.scalars(sa.select(letters.c.state).where(*_after_last(selection))))
    return tuple(int(total or 0) - newer[state] for state, total in zip(COUNTED, sums, strict=True))


def _within(selection: Selection) -> list[sa.ColumnElement[bool]]:
    wanted = ((causes.c.dlq_id, selection.dlq_id), (causes.c.id, selection.cause))
    return [column == value for column, value in wanted if value is not None]


def later(db: Db, selection: Selection) -> Counter[str]:
    """The letters of each cause that came after the selection's last."""
    in_state = (letters.c.state + "").in_(selection.states or WAITING)
    return Counter(db.scalars(sa.select(letters.c.cause).where(in_state, *_after_last(selection))))


def _after_last(selection: Selection) -> list[sa.ColumnElement[bool]]:
    # An expression around a column keeps SQLite from preferring its index to the range of ids.
    wanted = ((letters.c.dlq_id + 0, selection.dlq_id), (letters.c.cause + "", selection.cause))
    return [letters.c.id > selection.up_to, *(column == value for column, value in wanted if value is not None)]


def _end(min_or_max: sa.ColumnElement[Any], state: str) -> sa.ColumnElement[Any]:
    """One state at a time, so that it is one step in an index. A count of zero saves even that."""
    found = sa.select(min_or_max).where(letters.c.cause == causes.c.id, letters.c.state == state).scalar_subquery()
    return sa.case((causes.c[state] > 0, found)) if state in COUNTED else found


def waiting(db: Db, dlq_id: int) -> int:
    return db.scalar(sa.select(sa.func.sum(_WAITING_COUNT)).where(causes.c.dlq_id == dlq_id)) or 0


def keys_of(db: Db, ids: Collection[str]) -> dict[str, CauseKey]:
    rows = db.execute(sa.select(causes.c.id, *_KEY_COLUMNS).where(among(causes.c.id, ids)))
    return {key: CauseKey(*cause_key) for key, *cause_key in rows}


def trends(
    db: Db, ids: Collection[str], edges: Sequence[float], states: Sequence[LetterState] = WAITING
) -> dict[str, list[int]]:
    """For each cause, how many of its letters failed between each edge and the next."""
    found, are_few = {key: [0] * (len(edges) - 1) for key in ids}, _count_in(states) <= FEW_LETTERS
    wanted = sa.select(causes.c.id).where(among(causes.c.id, ids))
    times = sa.select(letters.c.cause, letters.c.at).where(letters.c.at >= edges[0], letters.c.at < edges[-1])
    of_small = times.where(letters.c.cause.in_(wanted.where(are_few)), letters.c.state.in_(states))
    for key, at in db.execute(of_small).all():
        found[key][bisect_right(edges, at) - 1] += 1
    alike = sa.select(sa.func.count()).where(letters.c.cause == causes.c.id, letters.c.state.in_(states))
    steps = (alike.where(letters.c.at >= start, letters.c.at < end).scalar_subquery() for start, end in pairwise(edges))
    return found | {key: counts for key, *counts in db.execute(wanted.add_columns(*steps).where(~are_few))}


class FirstFailure(NamedTuple):
    at: float
    is_dated: bool  # false where the letter has no time of its own, so that `at` is only when it was first read


def first_failures(db: Db, ids: Collection[str]) -> dict[str, FirstFailure]:
    """Letters that no longer wait count too: replaying the earliest does not make a cause begin later."""
    alike = sa.select(letters.c.id).where(letters.c.cause == causes.c.id).order_by(letters.c.at).limit(1)
    firsts = (alike.where(letters.c.state == state).scalar_subquery() for state in EVERY_STATE)
    rows = db.execute(sa.select(causes.c.id, *firsts).where(among(causes.c.id, ids))).all()
    first_ids = [letter_id for _, *its in rows for letter_id in its if letter_id]
    times = sa.select(letters.c.cause, letters.c.at, letters.c.first_seen_at).where(among(letters.c.id, first_ids))
    latest_first = db.execute(times.order_by(letters.c.at.desc(), letters.c.first_seen_at.desc())).all()
    return {cause: FirstFailure(at, at != first_seen_at) for cause, at, first_seen_at in latest_first}


def jobs_that_took(db: Db, cause: str, job_ids: Collection[int]) -> set[int]:
    """Which of these jobs took a letter of the cause. Only their items within the cause's range of ids are read."""
    ends = (_end(function(letters.c.id), state) for function in (sa.func.min, sa.func.max) for state in EVERY_STATE)
    if not (ids := [it for row in db.execute(sa.select(*ends).where(causes.c.id == cause)) for it in row if it]):
        return set()
    item = job_items.c
    its_cause = sa.select(letters.c.cause).where(letters.c.id == item.letter_id).scalar_subquery()
    within = (item.job_id == jobs.c.id, item.letter_id.between(min(ids), max(ids)), item.state != "left_out")
    took = sa.exists().where(*within, its_cause == cause)
    return set(db.scalars(sa.select(jobs.c.id).where(among(jobs.c.id, job_ids), took)))


def oldest_failure(db: Db, dlq_id: int) -> tuple[float | None, bool]:
    """When the oldest waiting letter failed, and whether that is known or is only when we first saw it."""
    firsts = []
    for state in WAITING:
        firsts += [(at, key, state) for at, key in db.execute(_oldest_cause(state), {"dlq": dlq_id}) if at]
    if not firsts:
        return None, False
    at, cause, state = min(firsts)
    oldest = (letters.c.cause == cause, letters.c.state == state, letters.c.at == at)
    return at, db.scalar(sa.select(letters.c.first_seen_at).where(*oldest).limit(1)) != at


@cache
def _oldest_cause(state: LetterState) -> sa.Select[Any, Any]:
    first = _end(sa.func.min(letters.c.at), state).label("first")
    return sa.select(first, causes.c.id).where(_OF_DLQ, causes.c[state] > 0).order_by(first, causes.c.id).limit(1)


def first_seen_after(db: Db, dlq_id: int, letter_id: int) -> set[str]:
    """The DLQ's causes whose waiting letters all came after this one."""
    earlier = (letters.c.cause == causes.c.id, letters.c.state.in_(WAITING), letters.c.id <= letter_id)
    waits = (causes.c.dlq_id == dlq_id, _WAITING_COUNT > 0)
    return set(db.scalars(sa.select(causes.c.id).where(*waits, ~sa.exists().where(*earlier))))


def waiting_by_origin(db: Db) -> dict[tuple[int, str | None], int]:
    keys = (causes.c.dlq_id, causes.c.origin)
    rows = db.execute(sa.select(*keys, sa.func.sum(_WAITING_COUNT)).group_by(*keys))
    return {(dlq_id, origin): number for dlq_id, origin, number in rows}


def waiting_origins(db: Db, dlq_id: int) -> set[str]:
    waits = (causes.c.dlq_id == dlq_id, causes.c.origin.is_not(None), _WAITING_COUNT > 0)
    return set(db.scalars(sa.select(causes.c.origin).where(*waits).distinct()))


def origins_by_dlq(db: Db) -> dict[int, list[str]]:
    """Where each DLQ's stored letters failed, whether or not they still wait."""
    has_letters = sa.exists().where(letters.c.cause == causes.c.id)
    statement = sa.select(causes.c.dlq_id, causes.c.origin).where(causes.c.origin.is_not(None), has_letters)
    origins = defaultdict(list)
    for dlq_id, origin in db.execute(statement.distinct()):
        origins[dlq_id].append(origin)
    return origins


def origins_of_newest(db: Db, dlq_id: int, seen_since: float, limit: int) -> Counter[str | None]:
    """Of the letters that arrived last, without duplicates and without those that were only put back."""
    last_id = sa.select(sa.func.max(letters.c.id)).scalar_subquery()
    failed_anew = letters.c.first_id.is_(None) | ((letters.c.replays > 0) & (letters.c.at >= seen_since))
    statement = sa.select(letters.c.origin).where(
        letters.c.id > last_id - NEWEST_SEARCHED,
        letters.c.dlq_id + 0 == dlq_id,
        letters.c.first_seen_at >= seen_since,
        letters.c.doubt.is_distinct_from("duplicate"),
        failed_anew,
    )
    return Counter(db.scalars(statement.order_by(letters.c.id.desc()).limit(limit)))


def newest_letters(db: Db, dlq_id: int, limit: int) -> list[int]:
    """The newest waiting letter of each of its largest causes that have an origin."""
    return [letter for row in db.execute(_newest_letters(limit), {"dlq": dlq_id}) for letter in row if letter]


@cache
def _newest_letters(limit: int) -> sa.Executable:
    newest = (_end(sa.func.max(letters.c.id), state) for state in WAITING)
    statement = sa.select(*newest).where(_OF_DLQ, causes.c.origin.is_not(None), _WAITING_COUNT > 0)
    return statement.order_by(_WAITING_COUNT.desc()).limit(limit)


def parking(db: Db) -> list[tuple[int, str]]:
    """Each DLQ and origin whose consumer has parked a letter there itself. One letter of each cause is checked."""
    parked = sa.select(letters.c.parked).where(letters.c.cause == causes.c.id).limit(1).scalar_subquery()
    statement = sa.select(causes.c.dlq_id, causes.c.origin).where(causes.c.origin.is_not(None), parked == sa.true())
    return [(dlq_id, origin) for dlq_id, origin in db.execute(statement.distinct())]


def any_in(db: Db, dlq_id: int) -> bool:
    """False for a DLQ that has no letters in the store, in any state."""
    return db.scalar(_ANY, {"dlq": dlq_id}) is not None


def any_without_error(db: Db, dlq_id: int) -> bool:
    return db.scalar(_ANY_WITHOUT_ERROR, {"dlq": dlq_id}) is not None


def naming_absent_origins(db: Db, dlq_id: int) -> dict[str, list[str]]:
    """Queues that waiting letters name and that did not exist, each with its causes."""
    named = defaultdict(list)
    for origin, cause in db.execute(_NAMING, {"dlq": dlq_id}):
        named[origin].append(cause)
    return named


def waiting_letters(db: Db, ids: Collection[str]) -> dict[str, list[int]]:
    """In order, for each of these causes that has any."""
    statement = sa.select(letters.c.cause, letters.c.id).where(
        among(letters.c.cause, ids), letters.c.state.in_(WAITING)
    )
    found = defaultdict(list)
    for cause, letter_id in db.execute(statement).all():
        found[cause].append(letter_id)
    return {cause: sorted(its) for cause, its in found.items()}


def note_of(db: Db, cause: str) -> str | None:
    note: str | None = db.scalar(sa.select(causes.c.note).where(causes.c.id == cause))
    return note


def set_note(db: Db, cause: str, note: str | None) -> int | None:
    """Returns its DLQ, if there is such a cause."""
    statement = causes.update().where(causes.c.id == cause).values(note=note)
    dlq_id: int | None = db.scalar(statement.returning(causes.c.dlq_id))
    return dlq_id


def copy_notes(db: Db, moves: Collection[tuple[str, str]]) -> None:
    """From each old cause to the new one, unless that has a note."""
    noted = sa.select(causes.c.id, causes.c.note).where(among(causes.c.id, {old for old, _ in moves}))
    notes = dict(db.execute(noted.where(causes.c.note.is_not(None))).all())
    if rows := [{"cause": new, "note": notes[old]} for old, new in sorted(moves) if old in notes]:
        db.execute(causes.update().where(causes.c.id == sa.bindparam("cause"), causes.c.note.is_(None)), rows)

"""A job's progress and counts, as pages and the terminal show them."""

import math
from dataclasses import dataclass

from queuewatch import formatting
from queuewatch.model.jobs import DONE, UNFINISHED, ItemState, Job, JobCounts
from queuewatch.replay.control import find_job, lease_name
from queuewatch.replay.tally import tally
from queuewatch.store import Db, jobs, leases, returns, second_copies
from queuewatch.store.second_copies import SecondCopies

LISTED_RETURNS = 100
NO_COPIES = SecondCopies()


@dataclass(frozen=True)
class JobReport:
    job: Job
    counts: JobCounts
    unsent_reasons: list[tuple[ItemState, str, int, list[int]]]
    now: float
    returned: list[int]  # the first of the letters that came back, by the ids that they have now
    copies: SecondCopies = NO_COPIES
    interrupted: bool = False  # its process has gone, and no instance is alive to continue it

    @property
    def succeeded(self) -> bool:
        job, counts = self.job, self.counts
        troubled = counts.came_back or job.reason or job.outcome == "unknown"
        return job.state == "done" and counts.sent == counts.selected and not troubled

    @property
    def outcome(self) -> str | None:
        note, came_back = self.job.progress.outcome_watch.note, self.counts.came_back
        match self.job.outcome:
            case "clear":
                return "None came back"
            case "came_back" if came_back > self.job.came_back:
                return f"{came_back:,} probably came back: {note or 'the DLQ cannot be read, but it grew'}"
            case "came_back":
                return f"{came_back:,} came back"
            case "unknown":
                return f"Whether any came back is unknown: {note or 'it was not watched after its last letter'}"
        return None

    @property
    def fraction(self) -> float:
        return 1 - self.counts.not_yet_sent / self.counts.selected if self.counts.selected else 1

    @property
    def tally(self) -> str:
        ended, probably = self.job.state not in UNFINISHED, self.counts.came_back > self.job.came_back
        return tally(self.counts, DONE[self.job.kind], ended=ended, probably=probably)

    @property
    def doing(self) -> str | None:
        progress = self.job.progress
        if self.interrupted:
            return f"Interrupted. To continue it, start Queuewatch or run: queuewatch jobs resume {self.job.id}"
        if self.job.outcome == "watching":
            doing: str | None = progress.doing or "Watching for letters that come back"
        else:
            doing = progress.doing if self.job.state == "running" else None
        if doing and progress.watch_until and progress.watch_until > self.now:
            return f"{doing}, for about {formatting.duration(progress.watch_until - self.now)} more"
        return doing

    @property
    def seconds_left(self) -> int | None:
        job, progress = self.job, self.job.progress
        speed = min(filter(None, (progress.speed, job.options.rate)), default=None)
        if job.state != "running" or self.interrupted or speed is None or (progress.doing and not progress.watch_until):
            return None
        return math.ceil(self.counts.not_yet_sent / speed + max(0, (progress.watch_until or 0) - self.now))

    @property
    def outlook(self) -> str:
        left = None if self.seconds_left is None else f"About {formatting.duration(self.seconds_left)} left"
        return ". ".join(filter(None, (self.doing, left, self.outcome)))

    @property
    def copies_left(self) -> str | None:
        """They are no part of the tally, since each repeats a letter that it counts as sent."""
        certain, possible = map(len, self.copies)
        kinds = [f"{number:,} {kind}" for kind, number in (("certain", certain), ("possible", possible)) if number]
        return f"Second copies left: {' and '.join(kinds)}" if kinds else None

    @property
    def progress(self) -> str:
        if self.job.outcome == "came_back":  # the tally has their number, which must not read as further letters
            parts = ["; ".join(filter(None, (self.tally, (self.outcome or "").partition(": ")[2])))]
        else:
            parts = [self.tally, self.outlook]
        return ". ".join(filter(None, (*parts, self.copies_left)))

    @property
    def details(self) -> list[str]:
        lines = [self.job.reason] if self.job.reason else []
        for state, reason, number, ids in self.unsent_reasons:
            letters = formatting.count(number, "letter")
            lines.append(f"{letters} {state.replace('_', ' ')} ({_first(ids, number)}): {reason}.")
        if self.returned:
            which = _first(self.returned, self.job.came_back)
            lines.append(f"Listed again as {'letters' if self.returned[1:] else 'letter'} {which}.")
        return [*lines, *self.job.notes]


def _first(ids: list[int], number: int) -> str:
    return ", ".join(map(str, ids[:10])) + (", ..." if number > 10 else "")


def report_on(db: Db, job_id: int, now: float) -> JobReport:
    job = find_job(db, job_id)
    interrupted = job.state == "running" and not (leases.is_served(db) or leases.is_held(db, lease_name(job_id)))
    returned = returns.of_job(db, job_id, LISTED_RETURNS) if job.came_back else []
    copies = second_copies.of_job(db, job)
    return JobReport(job, jobs.counts(db, job), jobs.unsent_reasons(db, job_id), now, returned, copies, interrupted)

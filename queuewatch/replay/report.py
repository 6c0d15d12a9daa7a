"""A job's progress and books, as pages and the terminal show them."""

from dataclasses import asdict, dataclass

from queuewatch import words
from queuewatch.model import Books, ItemState, Job
from queuewatch.replay.control import find_job
from queuewatch.store import Db, jobs


@dataclass(frozen=True)
class Report:
    job: Job
    books: Books
    setbacks: list[tuple[ItemState, str, int, list[int]]]

    @property
    def wholly_done(self) -> bool:
        return self.job.state == "done" and self.books.sent == self.books.selected

    @property
    def fraction(self) -> float:
        return 1 - self.books.not_yet_sent / self.books.selected if self.books.selected else 1

    @property
    def tally(self) -> str:
        done = "captured" if self.job.kind == "capture" else "sent"
        others = {name: number for name, number in asdict(self.books).items() if number and name != "sent"}
        rest = "".join(f", {number:,} {name.replace('_', ' ')}" for name, number in others.items())
        return f"{self.books.sent:,} of {self.books.selected:,} {done}{rest}"

    @property
    def details(self) -> list[str]:
        lines = [self.job.reason] if self.job.reason else []
        for state, reason, number, ids in self.setbacks:
            which = ", ".join(map(str, ids[:10])) + (", ..." if number > 10 else "")
            lines.append(f"{words.count(number, 'letter')} {state.replace('_', ' ')} ({which}): {reason}.")
        return [*lines, *self.job.notes]


def report_on(db: Db, job_id: int) -> Report:
    job = find_job(db, job_id)
    return Report(job, jobs.books(db, job), jobs.setbacks(db, job_id))

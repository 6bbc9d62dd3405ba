from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    import psycopg


@dataclass(frozen=True)
class Entry:
    """A contender and its sizing: one row of a table. None leaves the choice to the contender."""

    name: str
    processes: int = 1
    threads: int | None = None
    batch_size: int | None = None
    pooled: bool = False
    # Celery runs a worker of its solo pool as each process, in place of one prefork pool.
    solo: bool = False
    # No worker runs: djbus's claim and completion are looped inside PostgreSQL.
    sql_alone: bool = False
    admin: bool = False
    # The task that it is given in bulk: one of `benchmarks.work`, or of `benchmarks.project.tasks`.
    task: str = "noop"
    # djbus's KEEP_FINISHED, in seconds.
    keep: float | None = None
    # How many steps its task takes. Each makes an entry in the ledger.
    steps: int = 0
    # If its task takes a key after the number: over how many keys the jobs are dealt, in turn.
    keys: int = 0

    @property
    def label(self) -> str:
        batch = f", batch {self.batch_size}" if self.batch_size else ""
        task = f", {self.task}" if self.task != "noop" else ""
        keep = f", keeping {self.keep:g} s" if self.keep else ""
        keys = f", {self.keys:,} keys" if self.keys > 1 else ""
        pool = ", on a pool" if self.pooled else ", solo" if self.solo else ""
        return self.name + batch + task + keys + keep + pool

    @property
    def sizing(self) -> str:
        return "1 process" if self.processes == 1 else f"{self.processes} processes"


class Contender(ABC):
    """A queue with one task, which takes a number and passes it to `ledger.record`."""

    # The distributions whose versions the report shows.
    packages: ClassVar[tuple[str, ...]] = ()
    # The part of a scenario's jobs that it gets, so that a slow peer does not take all day.
    drain_share: float = 1
    bulk_share: float = 1
    # Seconds between looks at the queue, for workers that are not notified.
    poll_interval: ClassVar[float] = 0
    # Whether one process can run `entry.threads` jobs at once.
    has_threads: ClassVar[bool] = True

    def __init__(self, entry: Entry, url: str, database: "psycopg.Connection[Any]") -> None:
        self.entry = entry
        self.url = url
        self.database = database

    @abstractmethod
    def installed(self) -> AbstractContextManager[None]:
        """Create its tables and connect. All other methods are called inside this block."""

    @abstractmethod
    def enqueue_each(self, numbers: range) -> None:
        """Enqueue with one call and one commit for each job."""

    @abstractmethod
    def enqueue_many(self, numbers: range | list[str]) -> None:
        """Enqueue in the fastest way that it offers. Texts are for jobs that will not run."""

    @abstractmethod
    def worker_commands(self) -> list[list[str]]:
        """The commands that together run `entry.processes` worker processes."""

    @abstractmethod
    def is_empty(self) -> bool:
        """Whether no job waits or runs. Polled while the clock runs, so it must be cheap."""

    @abstractmethod
    def waiting(self) -> int:
        """How many jobs the store has as waiting."""

    @abstractmethod
    def done(self) -> int:
        """How many jobs the store has as successful."""

    def send_workers_to(self, url: str) -> None:
        """Workers that start from now on reach the same database by this address."""
        self.url = url

    def _count(self, rows: str) -> int:
        return self.database.execute(f"SELECT count(*) FROM {rows}").fetchall()[0][0]

    def _none(self, rows: str) -> bool:
        return not self.database.execute(f"SELECT FROM {rows} LIMIT 1").rowcount


class WithSteps(Contender):
    """A contender that also has the tasks `ten_steps`, `ten_async_steps` and `receiver`."""

    @abstractmethod
    def enqueue_receiver(self, number: int) -> None:
        """Enqueue a job that waits for an event of its own, and then records its number."""

    @abstractmethod
    def is_receiving(self, number: int) -> bool:
        """Whether that job has begun to wait."""

    @abstractmethod
    def publish(self, number: int) -> None:
        """Send that job its event."""

    @abstractmethod
    def stored_steps(self) -> int:
        """How many finished steps the store has."""

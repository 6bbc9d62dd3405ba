from typing import Any

import djbus
from benchmarks import work
from benchmarks.contenders.base import WithSteps
from benchmarks.contenders.django_backend import DjangoBackend

# The statistics count what has been pruned too.
_SUCCESSES = """
    SELECT coalesce(sum(jobs), 0) FROM (
        SELECT jobs FROM djbus_total WHERE kind = 'succeeded'
        UNION ALL SELECT jobs FROM djbus_tally WHERE outcome = 'succeeded'
    ) successes
"""


class Djbus(DjangoBackend, WithSteps):
    """djbus as it comes: nothing is set but the number of processes."""

    app = "djbus"
    decorator = "djbus.task"
    conn_max_age = 0
    _disregarded_to = 0

    def backend(self) -> dict[str, Any]:
        return {"BACKEND": "djbus.Backend"}

    def enqueue_many(self, numbers: range) -> None:
        task = getattr(self.tasks, self.entry.task)
        if keys := self.entry.keys:
            djbus.enqueue_many(djbus.job(task, number, number % keys) for number in numbers)
        else:
            djbus.enqueue_many(djbus.job(task, number) for number in numbers)

    def enqueue_mixed(self, numbers: range, slow: set[int]) -> None:
        """Enqueue in one call, with a one-minute job for each number in `slow`."""
        noop, one_minute = self.tasks.noop, self.tasks.one_minute
        djbus.enqueue_many(djbus.job(one_minute if n in slow else noop, n) for n in numbers)

    def enqueue_urgent(self, number: int, queue: str) -> None:
        self.tasks.noop.using(priority=50, queue_name=queue).enqueue(number)

    def enqueue_receiver(self, number: int) -> None:
        self.tasks.receiver.enqueue(number)

    def is_receiving(self, number: int) -> bool:
        return not self._none(f"djbus_eventwait WHERE topic = '{work.topic(number)}'")

    def publish(self, number: int) -> None:
        djbus.publish(work.topic(number), {"by": 1})

    def stored_steps(self) -> int:
        return self._count("djbus_step WHERE state = 'done'")

    def worker_commands(self) -> list[list[str]]:
        threads = ["--threads", str(self.entry.threads)] if self.entry.threads else []
        return [self._manage("runbus", "--processes", str(self.entry.processes), *threads)]

    def is_empty(self) -> bool:
        return self._none(f"djbus_job WHERE id > {self._disregarded_to} ORDER BY id DESC")

    def disregard_waiting(self) -> None:
        """The jobs that are there now need not have ended for the queue to count as empty."""
        [(self._disregarded_to,)] = self.database.execute("SELECT max(id) FROM djbus_job")

    def waiting(self) -> int:
        return self._count("djbus_job WHERE state = 'ready'")

    def done(self) -> int:
        if self.entry.keep:
            [(jobs,)] = self.database.execute(_SUCCESSES)
            return int(jobs)
        return self._count("djbus_finishedjob WHERE outcome = 'succeeded'")

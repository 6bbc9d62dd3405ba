"""DBOS, which is no Django app. This module is also its worker."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy
from dbos import DBOS, DBOSClient, EnqueueOptions

from benchmarks import work
from benchmarks.contenders.base import WithSteps
from benchmarks.ledger import record

QUEUE = "default"
VERSION = "1"
# Each poll takes processor time from the jobs, so a drain polls seldom and claims ahead.
DRAIN_POLL_INTERVAL = 0.1

step = DBOS.step(name="step")(record)
async_step = DBOS.step(name="async_step")(work.arecord)


@DBOS.workflow(name="noop")
def noop(number: int) -> None:
    record(number)


@DBOS.workflow(name="ten_steps")
def ten_steps(number: int) -> None:
    for _, one in work.steps_of(number):
        step(one)


@DBOS.workflow(name="ten_async_steps")
async def ten_async_steps(number: int) -> None:
    for _, one in work.steps_of(number):
        await async_step(one)


@DBOS.workflow(name="receiver")
def receiver(number: int) -> None:
    if DBOS.recv(timeout_seconds=3600):
        record(number)


class Dbos(WithSteps):
    packages = ("dbos",)
    drain_share = 0.25
    poll_interval = 0.005

    @contextmanager
    def installed(self) -> Iterator[None]:
        DBOS.migrate(self.url)
        self._client = DBOSClient(system_database_url=self.url)
        self._client.register_queue(
            QUEUE,
            worker_concurrency=self.entry.batch_size,
            polling_interval_sec=DRAIN_POLL_INTERVAL if self.entry.steps else self.poll_interval,
        )
        try:
            yield
        finally:
            self._client.destroy()

    def enqueue_each(self, numbers: range) -> None:
        for number in numbers:
            self._client.enqueue(_options(self.entry.task, number), number)

    def enqueue_many(self, numbers: range) -> None:
        url = sqlalchemy.make_url(self.url).set(drivername="postgresql+psycopg")
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as connection:
            for number in numbers:
                options = _options(self.entry.task, number)
                self._client.enqueue_in_transaction(connection, options, number)

    def enqueue_receiver(self, number: int) -> None:
        self._client.enqueue(_options("receiver", number), number)

    def is_receiving(self, number: int) -> bool:
        # `recv` stores its timeout as a step, just before it waits.
        return not self._none(f"dbos.operation_outputs WHERE workflow_uuid = '{_id(number)}'")

    def publish(self, number: int) -> None:
        self._client.send(_id(number), {"by": 1})

    def stored_steps(self) -> int:
        return self._count("dbos.operation_outputs")

    def worker_commands(self) -> list[list[str]]:
        command = [sys.executable, "-m", __name__, self.url, str(self.entry.threads or 4)]
        return [command] * self.entry.processes

    def is_empty(self) -> bool:
        return self._none("dbos.workflow_status WHERE status IN ('ENQUEUED', 'PENDING')")

    def waiting(self) -> int:
        return self._count("dbos.workflow_status WHERE status = 'ENQUEUED'")

    def done(self) -> int:
        return self._count("dbos.workflow_status WHERE status = 'SUCCESS'")


def _id(number: int) -> str:
    return f"job-{number:09}"


def _options(task: str, number: int) -> EnqueueOptions:
    return {
        "queue_name": QUEUE,
        "workflow_name": task,
        "workflow_id": _id(number),
        "app_version": VERSION,
    }


def _work(url: str, threads: str) -> None:
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": url,
            "application_version": VERSION,
            # A process that starts takes over the running workflows that have its executor's id.
            "executor_id": str(os.getpid()),
            "max_executor_threads": int(threads),
            "log_level": "WARNING",
            "run_migrations": False,
        }
    )
    DBOS.launch()
    signal.pause()


if __name__ == "__main__":
    _work(*sys.argv[1:])

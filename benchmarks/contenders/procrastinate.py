import sys
from collections.abc import Iterator
from contextlib import contextmanager

import uvloop
from procrastinate import App, PsycopgConnector, SyncPsycopgConnector

from benchmarks import work
from benchmarks.contenders.base import Contender
from benchmarks.ledger import record


async def noop(number: int) -> None:
    record(number)


class Procrastinate(Contender):
    packages = ("procrastinate",)
    drain_share = 0.03
    bulk_share = 0.2

    @contextmanager
    def installed(self) -> Iterator[None]:
        app = App(connector=SyncPsycopgConnector(conninfo=self.url))
        self._task = app.task(name="noop")(noop)
        with app.open():
            app.schema_manager.apply_schema()
            yield

    def enqueue_each(self, numbers: range) -> None:
        for number in numbers:
            self._task.defer(number=number)

    def enqueue_many(self, numbers: range | list[str]) -> None:
        self._task.batch_defer(*({"number": number} for number in numbers))

    def worker_commands(self) -> list[list[str]]:
        sizing = [self.entry.task, str(self.entry.threads or 10)]
        return [[sys.executable, "-m", __name__, self.url, *sizing]] * self.entry.processes

    def is_empty(self) -> bool:
        return self._none("procrastinate_jobs WHERE status IN ('todo', 'doing')")

    def waiting(self) -> int:
        return self._count("procrastinate_jobs WHERE status = 'todo'")

    def done(self) -> int:
        return self._count("procrastinate_jobs WHERE status = 'succeeded'")


async def serve(url: str, task: str, concurrency: int) -> None:
    app = App(connector=PsycopgConnector(conninfo=url))
    app.task(name="noop")(noop if task == "noop" else work.outside_django(task, url))
    async with app.open_async():
        await app.run_worker_async(concurrency=concurrency)


if __name__ == "__main__":
    uvloop.run(serve(sys.argv[1], sys.argv[2], int(sys.argv[3])))

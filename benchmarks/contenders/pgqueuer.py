import asyncio
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, PgQueuer, Queries
from pgqueuer.models import Job

from benchmarks import work
from benchmarks.contenders.base import Contender
from benchmarks.ledger import record

DEFAULT_BATCH_SIZE = 10


class Pgqueuer(Contender):
    """pgqueuer on asyncpg and uvloop, with its own recommended autovacuum settings."""

    packages = ("pgqueuer", "asyncpg", "uvloop")

    @cached_property
    def drain_share(self) -> float:
        # Its default batch is there for reference; the sizes it is judged by get every job.
        return 0.2 if self.entry.batch_size == DEFAULT_BATCH_SIZE else 1

    @contextmanager
    def installed(self) -> Iterator[None]:
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            self._run = runner.get_loop().run_until_complete
            connection = self._run(asyncpg.connect(self.url))
            self._queries = Queries(AsyncpgDriver(connection))
            self._run(self._queries.install())
            self._run(self._queries.optimize_autovacuum())
            try:
                yield
            finally:
                self._run(connection.close())

    def enqueue_each(self, numbers: range) -> None:
        async def enqueue() -> None:
            for number in numbers:
                await self._queries.enqueue("noop", b"%d" % number)

        self._run(enqueue())

    def enqueue_many(self, numbers: range | list[str]) -> None:
        payloads = [str(number).encode() for number in numbers]
        self._run(self._queries.enqueue(["noop"] * len(numbers), payloads, [0] * len(numbers)))

    def worker_commands(self) -> list[list[str]]:
        batch_size = self.entry.batch_size or DEFAULT_BATCH_SIZE
        command = [sys.executable, "-m", __name__, self.url, str(batch_size)]
        command += [self.entry.task, str(self.entry.threads or 0)]
        return [[*command, "--pool"] if self.entry.pooled else command] * self.entry.processes

    def is_empty(self) -> bool:
        return self._none("pgqueuer ORDER BY id DESC")

    def waiting(self) -> int:
        return self._count("pgqueuer WHERE status = 'queued'")

    def done(self) -> int:
        return self._count("pgqueuer_log WHERE status = 'successful'")


async def serve(url: str, batch_size: int, task: str, threads: int, pooled: bool) -> None:
    if pooled:
        queuer = PgQueuer.from_asyncpg_pool(await asyncpg.create_pool(url))
    else:
        queuer = PgQueuer.from_asyncpg_connection(await asyncpg.connect(url))

    async def noop(job: Job) -> None:
        record(int(job.payload))

    async def in_thread(job: Job) -> None:
        await asyncio.get_running_loop().run_in_executor(pool, body, int(job.payload))

    if task == "noop":
        queuer.entrypoint("noop")(noop)
        await queuer.run(batch_size=batch_size)
    else:
        body, pool = work.outside_django(task, url), ThreadPoolExecutor(threads)
        queuer.entrypoint("noop")(in_thread)
        # With no bound, the first process to start would take every job.
        await queuer.run(batch_size=batch_size, max_concurrent_tasks=2 * batch_size)


if __name__ == "__main__":
    url, batch_size, task, threads, *flags = sys.argv[1:]
    uvloop.run(serve(url, int(batch_size), task, int(threads), pooled="--pool" in flags))

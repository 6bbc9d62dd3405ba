import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from celery import Celery
from redis import Redis

from benchmarks import work
from benchmarks.contenders.base import Contender
from benchmarks.project import celery_tasks

QUEUE = "celery"
# The hash in which Celery's Redis transport keeps a message from delivery to acknowledgement.
UNACKNOWLEDGED = "unacked"

app = Celery("benchmarks")
app.conf.update(celery_tasks.CONFIG)

if "BENCHMARK_TASK" in os.environ:
    # Before the pool forks, so that no job pays for the imports.
    work.prepare(os.environ["BENCHMARK_TASK"], os.environ["BENCHMARK_URL"])


class CeleryOnRedis(Contender):
    """Celery keeps no history, and its Redis writes nothing to disk."""

    packages = ("celery", "redis")
    drain_share = 0.04
    bulk_share = 0.03
    has_threads = False

    @contextmanager
    def installed(self) -> Iterator[None]:
        # The worker imports this file too, and should not carry the harness in its memory.
        from benchmarks import redis_server

        with redis_server.running() as url, Redis.from_url(url) as self._redis, app:
            # Celery lets these outrank every setting, so the caller's must not get through.
            for name in [name for name in os.environ if name.startswith("CELERY_")]:
                del os.environ[name]
            os.environ["CELERY_BROKER_URL"] = url
            os.environ.update(BENCHMARK_TASK=self.entry.task, BENCHMARK_URL=self.url)
            yield

    def enqueue_each(self, numbers: range) -> None:
        for number in numbers:
            celery_tasks.noop.delay(number)

    def enqueue_many(self, numbers: range | list[str]) -> None:
        # It has no bulk call: a group also publishes one message at a time.
        task = app.tasks[self.entry.task]
        with app.producer_or_acquire() as producer:
            for number in numbers:
                task.apply_async((number,), producer=producer)

    def worker_commands(self) -> list[list[str]]:
        worker = [sys.executable, "-m", "celery", "--app", __name__, "worker"]
        worker += ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        if self.entry.batch_size:
            worker += ["--prefetch-multiplier", str(self.entry.batch_size)]
        if self.entry.solo:
            solo = [*worker, "--pool", "solo", "--concurrency", "1", "--hostname"]
            return [[*solo, f"worker{number}@%h"] for number in range(self.entry.processes)]
        return [[*worker, "--pool", "prefork", "--concurrency", str(self.entry.processes)]]

    def is_empty(self) -> bool:
        return not self._redis.exists(QUEUE, UNACKNOWLEDGED)

    def waiting(self) -> int:
        return self._redis.llen(QUEUE)

    def done(self) -> int:
        # With results off, the only trace of a finished job is the HDEL that acknowledged it.
        return self._redis.info("commandstats").get("cmdstat_hdel", {"calls": 0})["calls"]

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from celery import Celery
from redis import Redis

from benchmarks import work
from benchmarks.contenders.base import Contender
from benchmarks.ledger import record

QUEUE = "celery"
# The hash in which Celery's Redis transport keeps a message from delivery to acknowledgement.
UNACKNOWLEDGED = "unacked"

app = Celery("benchmarks")
app.conf.update(task_acks_late=True, task_ignore_result=True)


@app.task(name="noop")
def noop(number: int) -> None:
    record(number)


@app.task(name="real")
def real(number: int) -> None:
    _body()(number)


@cache
def _body() -> Callable[[int], None]:
    return work.outside_django(os.environ["BENCHMARK_TASK"], os.environ["BENCHMARK_URL"])


if os.environ.get("BENCHMARK_TASK", "noop") != "noop":
    # Before the pool forks, so that no job pays for the imports.
    _body()


class CeleryOnRedis(Contender):
    """Celery's prefork pool. It keeps no history, and its Redis writes nothing to disk."""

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
            noop.delay(number)

    def enqueue_many(self, numbers: range) -> None:
        # It has no bulk call: a group also publishes one message at a time.
        task = noop if self.entry.task == "noop" else real
        with app.producer_or_acquire() as producer:
            for number in numbers:
                task.apply_async((number,), producer=producer)

    def worker_commands(self) -> list[list[str]]:
        worker = [sys.executable, "-m", "celery", "--app", __name__, "worker", "--pool", "prefork"]
        alone = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
        return [[*worker, "--concurrency", str(self.entry.processes), *alone]]

    def is_empty(self) -> bool:
        return not self._redis.exists(QUEUE, UNACKNOWLEDGED)

    def waiting(self) -> int:
        return self._redis.llen(QUEUE)

    def done(self) -> int:
        # With results off, the only trace of a finished job is the HDEL that acknowledged it.
        return self._redis.info("commandstats").get("cmdstat_hdel", {"calls": 0})["calls"]

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from multiprocessing.sharedctypes import Synchronized

import psycopg

from benchmarks import work
from benchmarks.contenders.base import Contender

# A thread takes this many numbers at once, so that sharing them out costs next to nothing.
SHARE = 5


class BareLoop(Contender):
    """No queue, and so the ceiling: threads call the job's function for each number in turn."""

    _jobs = 0

    @contextmanager
    def installed(self) -> Iterator[None]:
        self.database.execute("CREATE TABLE ended ()")
        yield

    def enqueue_many(self, numbers: range) -> None:
        self._jobs += len(numbers)

    enqueue_each = enqueue_many

    def worker_commands(self) -> list[list[str]]:
        sizes = self._jobs, self.entry.processes, self.entry.threads or 1
        return [[sys.executable, "-m", __name__, self.url, self.entry.task, *map(str, sizes)]]

    def is_empty(self) -> bool:
        return not self._none("ended")

    def waiting(self) -> int:
        return self._jobs - self.done()

    def done(self) -> int:
        return self._jobs if self.is_empty() else 0


def serve(url: str, task: str, jobs: int, threads: int, taken: "Synchronized[int]") -> None:
    function = work.outside_django(task, url)

    def loop(_: int) -> None:
        while True:
            with taken.get_lock():
                first, taken.value = taken.value, taken.value + SHARE
            if first >= jobs:
                return
            for number in range(first, min(first + SHARE, jobs)):
                function(number)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(loop, range(threads)))
    # The interpreter's orderly end would be timed as work.
    os._exit(0)


def main(url: str, task: str, jobs: int, processes: int, threads: int) -> None:
    arguments = (url, task, jobs, threads, multiprocessing.Value("q"))
    children = [multiprocessing.Process(target=serve, args=arguments) for _ in range(processes)]
    for child in children:
        child.start()
    with psycopg.connect(url, autocommit=True) as database:
        for child in children:
            child.join()
        if any(child.exitcode for child in children):
            sys.exit("A process of the loop failed.")
        database.execute("INSERT INTO ended DEFAULT VALUES")
    signal.pause()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], *map(int, sys.argv[3:]))

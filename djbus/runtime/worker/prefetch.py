"""How many jobs a worker reserves beyond those that its threads are running."""

import math

# Reserve about this many seconds of work.
_HORIZON = 0.075
# A reserved job that has not started after this many seconds goes back.
PATIENCE = 0.25
# Two claims of this many empty jobs run within `_HORIZON`.
MOST_JOBS_PER_CLAIM = 1000
_MOST_RESERVED = 2 * MOST_JOBS_PER_CLAIM
# A reserved job counts against its concurrency limit, so other workers would park its successors.
_MOST_WITH_KEYS = 200
_GROWTH = 4
_SMOOTHING_JOBS = 20
# After reserved jobs have gone back, the ceiling rises by this for each job that ends.
_RECOVERY = 0.05
_LOWEST_CEILING = 50


class Prefetch:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._mean: float | None = None
        self.reserve = 0
        self._ceiling: float = _MOST_RESERVED
        # Whether the latest claim met any job with a limit key.
        self.has_limit_keys = False
        # How soon its jobs had to start, if any had a rate key.
        self.start_within = math.inf

    @property
    def low_mark(self) -> int:
        """A claim is due once so few are reserved. It costs as much as several quick jobs."""
        return max(self.reserve // 3, self.reserve - MOST_JOBS_PER_CLAIM)

    def observe(self, jobs: int, seconds: float) -> None:
        """Adapt the reserve to `jobs` that have ended after running for `seconds` in all."""
        mean = seconds / jobs
        if self._mean is not None:
            mean = self._mean + (mean - self._mean) * jobs / (jobs + _SMOOTHING_JOBS)
        self._mean = mean
        horizon = min(_HORIZON, self.start_within / 4)
        # A lone thread reserves for longer, or its claims would cost a tenth of its jobs.
        fitting = int(max(self._threads, 4 / 3) * horizon / max(mean, 1e-6))
        most = _MOST_WITH_KEYS if self.has_limit_keys else _MOST_RESERVED
        self._ceiling = min(self._ceiling + _RECOVERY * jobs, _MOST_RESERVED)
        self.reserve = min(fitting, self.reserve + _GROWTH * jobs, most, int(self._ceiling))

    def handed_back(self, jobs: int) -> None:
        """Reserve no more than did start in time. A starved host is slow between its jobs too."""
        # With no reserve, these are the last of a hand-back that was counted, or a breaker's.
        if jobs and self.reserve:
            self._ceiling = max((self.reserve - jobs) / 2, self.reserve / 4, _LOWEST_CEILING)
        self.reserve = 0

    def limit(self, jobs: int) -> None:
        """Cut the reserve to `jobs`, when past durations say little about the jobs to come."""
        self.reserve = min(self.reserve, jobs)

"""How many jobs a worker reserves beyond those that its threads are running."""

# Reserve about this many seconds of work.
_HORIZON = 0.05
# A reserved job that has not started after this many seconds goes back.
PATIENCE = 0.25
# Two claims of no-ops are about the horizon.
MOST_A_CLAIM = 1000
_MOST_RESERVED = 2 * MOST_A_CLAIM
# A reserved job holds its slot, so other workers would have to park that key's next jobs.
_MOST_WITH_KEYS = 200
_GROWTH = 4
_MEMORY = 20


class Prefetch:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._mean: float | None = None
        self.reserve = 0
        # Whether the latest claim had to do with keys.
        self.meets_keys = False

    def observe(self, jobs: int, seconds: float) -> None:
        """That many jobs ended, having run that long in all."""
        mean = seconds / jobs
        if self._mean is not None:
            mean = self._mean + (mean - self._mean) * jobs / (jobs + _MEMORY)
        self._mean = mean
        fitting = int(self._threads * _HORIZON / max(mean, 1e-6))
        most = _MOST_WITH_KEYS if self.meets_keys else _MOST_RESERVED
        self.reserve = min(fitting, self.reserve + _GROWTH * jobs, most)

    def limit(self, jobs: int) -> None:
        """The measured pace says little about what comes next, so earn the reserve again."""
        self.reserve = min(self.reserve, jobs)

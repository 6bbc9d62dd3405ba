"""How far this process's jobs are. Tasks record it here, and the worker's loop stores it."""

from collections.abc import Callable, Mapping

from djbus.conf import values
from djbus.store.claims import Claim
from djbus.tasks.options import read_option
from djbus.tasks.reporting import job_secrets
from djbus.tasks.serialization.errors import storable

PUBLISH_EVERY = 0.5


def _amount(value: object) -> float:
    return read_option("Each amount of progress()", values.number, value, 0, 1e18)


class Progress:
    def __init__(self) -> None:
        # A job's id gives its amounts and its note. With " step" added, it gives its running step.
        self.by_job: dict[str, object] = {}
        self._scrubbers: dict[str, Callable[[str], str]] = {}
        self.changed = False
        self.on_change: Callable[[], None] | None = None

    def record(self, job: str, done: object, total: object, note: object) -> None:
        amount, whole = _amount(done), None if total is None else _amount(total)
        self.by_job[job] = (amount, whole, storable(str(note or ""), values.LONGEST_NAME))
        self._change()

    def without_secrets(self, claim: Claim, note: object) -> str:
        """A task may report thousands of times, so its secrets are looked for only once."""
        if (job := str(claim.id)) not in self._scrubbers:
            self._scrubbers[job] = job_secrets.of_claim(claim)
        return self._scrubbers[job](str(note))

    def enter_step(self, job: str, name: str | None) -> None:
        if name is None:
            self.by_job.pop(f"{job} step", None)
        else:
            self.by_job[f"{job} step"] = name
        self._change()

    def adopt(self, job: str, reported: Mapping[str, object]) -> None:
        """Take over all that the process of an isolated job has recorded."""
        self.by_job.pop(f"{job} step", None)
        self.by_job.update(reported)
        self._change()

    def forget(self, job: str) -> None:
        self._scrubbers.pop(job, None)
        if any([self.by_job.pop(job, None), self.by_job.pop(f"{job} step", None)]):
            self._change()

    def publish(self, store: Callable[[Mapping[str, object]], None]) -> None:
        self.changed = False
        try:
            store(self.by_job.copy())
        except BaseException:
            self.changed = True
            raise

    def _change(self) -> None:
        if not self.changed:
            self.changed = True
            if self.on_change:
                self.on_change()


progress = Progress()

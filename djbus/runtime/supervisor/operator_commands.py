"""What operators ask of a host: to cancel a running job, show its stack, or quiet a process."""

from collections.abc import Mapping
from time import monotonic

from djbus.db import Link
from djbus.runtime.process.spawn import Child
from djbus.store import processes

# While any job runs. An idle host asks at each beat, and when it is notified.
_EVERY = 0.4


class Commands:
    def __init__(self, lease: float) -> None:
        self._idle_every = lease / 4
        self._asked_at = 0.0
        # By process: "quiet" or "stop". The supervisor's loop carries them out.
        self.wishes: Mapping[str, str] = {}

    def hurry(self) -> None:
        self._asked_at = 0

    def run(self, link: Link, children: Mapping[str, Child | None]) -> float:
        """Gives the seconds until it should be called again."""
        is_busy = any(child.board.is_busy for child in children.values() if child)
        if monotonic() - self._asked_at < (_EVERY * 0.9 if is_busy else self._idle_every):
            return _EVERY
        self._asked_at = monotonic()
        asked = processes.errands(link, list(children))
        self.wishes = {one.process: one.wish for one in asked if one.wish}
        for errand in asked:
            if (child := children[errand.process]) is None:
                continue
            cancelled = set(errand.cancelled)
            for slot, job in enumerate(map(abs, child.board.running)) if cancelled else ():
                if job in cancelled:
                    child.board.cancelled[slot] = job
            if errand.wants_stacks:
                processes.show_stacks(link, errand.process, child.stacks().by_job)
        return _EVERY

"""What operators ask of a host: to cancel a running job, show its stack, or quiet a process."""

from collections.abc import Mapping
from time import monotonic

from djbus.db import Link
from djbus.runtime.process.spawn import Child
from djbus.store import processes

# A host fetches commands this often while a job runs; otherwise at each beat, and when notified.
_BUSY_EVERY = 0.4


class Commands:
    def __init__(self, lease: float) -> None:
        self._idle_every = lease / 4
        self._fetched_at = 0.0
        # Each is "quiet" or "stop". The supervisor's loop carries them out.
        self.by_process: Mapping[str, str] = {}

    def hurry(self) -> None:
        self._fetched_at = 0

    def run(self, link: Link, children: Mapping[str, Child | None]) -> float:
        """Fetch the commands if it is time, and give the seconds until the next call."""
        is_busy = any(child.shared.is_busy for child in children.values() if child)
        if monotonic() - self._fetched_at < (_BUSY_EVERY * 0.9 if is_busy else self._idle_every):
            return _BUSY_EVERY
        self._fetched_at = monotonic()
        pending = processes.pending_commands(link, list(children))
        self.by_process = {one.process: one.command for one in pending if one.command}
        for command in pending:
            if (child := children[command.process]) is None:
                continue
            cancelled = set(command.cancelled)
            for index, job in enumerate(map(abs, child.shared.running)) if cancelled else ():
                if job in cancelled:
                    child.shared.cancelled[index] = job
            if command.wants_stacks:
                processes.store_stacks(link, command.process, child.stacks().by_job)
        return _BUSY_EVERY

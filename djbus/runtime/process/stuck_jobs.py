"""The supervisor's view of jobs that did not stop when they were interrupted."""

from collections.abc import Mapping
from time import monotonic

from djbus.exceptions import JobTimeout
from djbus.runtime.process.shared_state import SharedState
from djbus.tasks.execution import retry_policy


class StuckJobs:
    def __init__(self, board: SharedState, grace: float) -> None:
        self._board, self._grace = board, grace
        self._cancelled_at: dict[int, float] = {}

    def stuck(self) -> set[int]:
        """A cancelled job has one grace to notice by itself, and one after it is interrupted."""
        board, now = self._board, monotonic()
        if not (any(board.deadlines) or any(board.cancelled)):
            return set()
        # Each deadline is read after its job, so it cannot be that of the job before.
        seats = [
            one
            for one in zip(board.running, board.deadlines, board.cancelled, strict=True)
            if one[0] > 0
        ]
        self._cancelled_at = {
            job: self._cancelled_at.get(job, now) for job, _, cancelled in seats if cancelled == job
        }
        late = {job for job, deadline, _ in seats if deadline and board.age(deadline) > self._grace}
        return late | {job for job, at in self._cancelled_at.items() if now - at > 2 * self._grace}

    def timeouts(self, where: Mapping[int, str]) -> dict[int, JobTimeout]:
        """Once the child has ended: the error of each job that was past its time."""
        board = self._board
        seats = zip(board.running, board.deadlines, board.timeouts, strict=True)
        return {
            job: retry_policy.timeout_error(timeout / 1e6, where.get(job, ""), was_stuck=True)
            for job, deadline, timeout in seats
            if job > 0 and deadline and board.age(deadline) > 0
        }

    def only_remains(self, stuck: set[int]) -> bool:
        """Every other job has ended and is stored, or never will be, as no Python can run."""
        board = self._board
        others = set(filter(None, board.running)) - stuck
        return (not others and board.held <= len(stuck)) or board.age(board.pulse) > self._grace

"""What djbus says during the cut, held against the tables just before and just after it said so."""

from collections import defaultdict
from collections.abc import Callable

import djbus
from benchmarks.soak.hostages import Captive
from benchmarks.soak.stage import Stage

# It is null once the job has been taken from that claim.
_IS_SILENT = """
    SELECT (
        SELECT s.beat_at + s.lease < now() FROM djbus_job j
        JOIN djbus_process w ON w.id = j.process JOIN djbus_process s ON s.id = w.supervisor
        WHERE j.id = %s AND j.claim = %s
    )
"""
_LOSS = {"worker_lost", "silent_processes"}
# The soak's own jobs cause these: some are meant to die, and one key is paused.
_EXPECTED = {"dead_jobs", "key_paused"}


class Observer:
    def __init__(self, stage: Stage, say: Callable[[str], None]) -> None:
        self._stage, self._say = stage, say
        self._last: dict[str, object] = defaultdict(str)
        self.untruths: list[str] = []

    def look(self, captive: Captive) -> None:
        """The captive is a hostage's run. The next job waits behind it on both of its keys."""
        before = self._is_silent(captive)
        why = djbus.why(captive.job)
        is_steady = before == self._is_silent(captive)
        behind, codes = djbus.why(captive.job + 1), self.verdict()
        self._note("the cut-off job", why.code, why)
        self._note("the job behind it", behind.code, behind)
        if behind.code not in ("ordered_behind", "concurrency_limit"):
            self.untruths.append(f"Of a job that waits on its keys, `why` said: {behind}")
        if is_steady and before is not None and (why.code == "worker_lost") != before:
            self.untruths.append(f"Its lease had {'' if before else 'not '}run out: {why}")
        if before and self._is_silent(captive) and not codes & _LOSS:
            self.untruths.append(f"The verdict named no silent host, but only {sorted(codes)}.")

    def verdict(self) -> set[str]:
        """The codes of its reasons, except those that the soak's jobs are meant to cause."""
        health = djbus.health()
        reasons = [one for one in health.reasons if one.code not in _EXPECTED]
        codes = {one.code for one in reasons}
        text = " ".join(map(str, reasons)) or "Nothing is amiss but the jobs that are meant to die."
        self._note("the verdict", codes, f"{health.verdict}. {text}")
        if health.verdict == "stalled":
            self.untruths.append(f"Other hosts were at work, but the verdict was stalled: {text}")
        return codes

    def _is_silent(self, captive: Captive) -> bool | None:
        return self._stage.database.column(_IS_SILENT, captive.job, captive.claim)[0]

    def _note(self, subject: str, code: object, text: object) -> None:
        if self._last[subject] != code:
            self._last[subject] = code
            self._say(f"  {subject}: {text}")

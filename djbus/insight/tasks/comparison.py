"""Whether a task does worse on one revision than on another.

A difference must be both large and beyond chance. The question is asked again after every few
attempts of every task, so "beyond chance" means about one in a million.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import takewhile
from typing import NamedTuple

FEWEST_ATTEMPTS = 15
FEWEST_BEFORE = 10
LEAST_ADDED_FAILURES = 0.1
LEAST_SLOWDOWN = 3
LEAST_ADDED_SECONDS = 0.05
# The mark of a failure among the `latest`.
FAILED = -1
_DEVIATIONS = 4.9
_DECISIVE = math.log(1e5)
# Outcomes are stored in batches, successes first, so a shorter run of either can mislead.
_SHORTEST_RUN = 50
# The attempts of a rare task come too far apart to share a batch.
_SHORTEST_RARE_RUN = 5
_BUCKETS_TO_A_DOUBLING = 3


@dataclass(frozen=True)
class Record:
    """A row of `TaskRevision`, which says what the fields hold."""

    task: str
    revision: str
    released_at: datetime
    last_at: datetime
    succeeded: int
    failed: int
    first_attempts: int
    first_failures: int
    run_seconds: float
    runs: Counter[int]
    latest: Sequence[int]

    @property
    def attempts(self) -> int:
        return self.succeeded + self.failed

    @property
    def failure_rate(self) -> float:
        return self.failed / self.attempts

    @property
    def mean_run(self) -> float | None:
        return self.run_seconds / self.succeeded if self.succeeded else None

    def followed_by(self, later: "Record") -> "Record":
        return replace(
            self,
            last_at=later.last_at,
            succeeded=self.succeeded + later.succeeded,
            failed=self.failed + later.failed,
            first_attempts=self.first_attempts + later.first_attempts,
            first_failures=self.first_failures + later.first_failures,
            run_seconds=self.run_seconds + later.run_seconds,
            runs=self.runs + later.runs,
            latest=later.latest,
        )


class Regression(NamedTuple):
    # From the revision that broke the task, with any later ones that did not mend it.
    since: Record
    before: Record
    fails: bool
    # How many times longer its successful attempts take, if that is part of the trouble.
    slowdown: float | None


def earlier(record: Record, others: Iterable[Record]) -> list[Record]:
    """The revisions that were released before this one, the nearest first.

    A canary that was withdrawn is further off than the revision that ran on after it.
    """
    found = (one for one in others if one.released_at < record.released_at)
    return sorted(
        found, key=lambda one: (min(one.last_at, record.released_at), one.last_at), reverse=True
    )


def regression(current: Record, others: Iterable[Record]) -> Regression | None:
    """Judge a revision by the one before it. A failure is followed back to where it began."""
    baselines = [one for one in earlier(current, others) if one.first_attempts >= FEWEST_BEFORE]
    if not baselines:
        return None
    fails, slowdown = _has_broken(current, baselines[0]), _slowdown(current, baselines[0])
    if fails or slowdown:
        return Regression(current, baselines[0], fails, slowdown)
    since = current
    for place, before in enumerate(baselines[1:], 1):
        since = baselines[place - 1].followed_by(since)
        if all(_has_broken(one, before) for one in (current, *baselines[:place])):
            return Regression(since, before, True, None)
    return None


def fails_more(new: Record, old: Record) -> bool:
    """A G-test of the first attempts."""
    if new.first_attempts < FEWEST_ATTEMPTS or old.first_attempts < FEWEST_BEFORE:
        return False
    now, then = (one.first_failures / one.first_attempts for one in (new, old))
    if now - then < max(LEAST_ADDED_FAILURES, min(then, 0.3)):
        return False
    pooled = _likelihood(
        new.first_failures + old.first_failures, new.first_attempts + old.first_attempts
    )
    apart = sum(_likelihood(one.first_failures, one.first_attempts) for one in (new, old))
    return 2 * (apart - pooled) >= _DEVIATIONS**2


def runs_longer(new: Record, old: Record) -> float | None:
    """Give how many times longer, after a t-test of the logarithms of the run times.

    Only successes count, or mending a task that failed at once would pass for a slowdown.
    """
    if new.succeeded < FEWEST_BEFORE or old.succeeded < FEWEST_BEFORE:
        return None
    now, then = new.mean_run or 0, max(old.mean_run or 0, 1e-6)
    if new.attempts < FEWEST_ATTEMPTS:
        return None
    if now < max(then * LEAST_SLOWDOWN, then + LEAST_ADDED_SECONDS):
        return None
    shift = _middle(new) - _middle(old)
    error = math.sqrt(_variance(new, old) * (1 / new.succeeded + 1 / old.succeeded))
    return now / then if shift >= max(_BUCKETS_TO_A_DOUBLING, _DEVIATIONS * error) else None


def _has_broken(new: Record, old: Record) -> bool:
    if not fails_more(new, old):
        return False
    good, bad = (
        one.first_failures / max(one.first_failures + one.succeeded, 1) for one in (old, new)
    )
    good = min(max(good, 0.02), 0.9)
    weights = _weights(good, bad)
    of_new, of_old = ([weights[mark == FAILED] for mark in one.latest] for one in (new, old))
    return _is_lasting_and_new(of_new, of_old, _SHORTEST_RUN) and not _has_mended(new, good)


def _weights(good: float, bad: float) -> tuple[float, float]:
    """The evidence of a success, and of a failure, that the share which fails is the bad one."""
    bad = min(bad, 0.95)
    return math.log((1 - bad) / (1 - good)), math.log(bad / good)


def _has_mended(new: Record, good: float) -> bool:
    """Weigh the latest attempts against the rest, whose share of failures they would dilute."""
    failures, fewest = 0, _shortest_run(new)
    for count, mark in enumerate(new.latest[:_SHORTEST_RUN], 1):
        failures += mark == FAILED
        rest = new.first_failures + new.succeeded - count
        if count < fewest or rest < FEWEST_BEFORE:
            continue
        if (bad := (new.first_failures - failures) / rest) > good:
            of_success, of_failure = _weights(good, bad)
            evidence = of_success * (count - failures) + of_failure * failures
            if abs(evidence) >= _DECISIVE:
                return evidence < 0
    return False


def _shortest_run(record: Record) -> int:
    """The attempts that it takes to end the blame: a day's, so that one burst cannot."""
    days = (record.last_at - record.released_at) / timedelta(days=1)
    return min(max(math.ceil(record.attempts / max(days, 1)), _SHORTEST_RARE_RUN), _SHORTEST_RUN)


def _slowdown(new: Record, old: Record) -> float | None:
    if (times := runs_longer(new, old)) is None:
        return None
    slow = _before_quick_run(new, (_middle(new) + _middle(old)) / 2)
    bad, good = _middle(slow), _middle(old)
    slope, between = (bad - good) / _variance(slow, old), (bad + good) / 2
    of_new, of_old = (
        [max(-1, min(slope * (mark - between), 1)) for mark in one.latest if mark != FAILED]
        for one in (new, old)
    )
    return times if _is_lasting_and_new(of_new, of_old, _shortest_run(new)) else None


def _before_quick_run(record: Record, bucket: float) -> Record:
    """Leave out the latest successes below that bucket, which would blur how slow it has been."""
    marks = (mark for mark in record.latest if mark != FAILED)
    runs = record.runs - Counter(takewhile(lambda mark: mark < bucket, marks))
    return replace(record, runs=runs, succeeded=runs.total()) if runs.total() > 1 else record


def _is_lasting_and_new(of_new: Sequence[float], of_old: Sequence[float], fewest: int) -> bool:
    """Each number is the evidence of one attempt for the trouble, the newest first.

    Trouble that the old revision had at its end, or has beside the new one, is not the release's.
    """
    has_recovered = _evidence(of_new, fewest) < 0
    beside = min(max(len(of_new), FEWEST_ATTEMPTS), _SHORTEST_RUN)
    return not has_recovered and _evidence(of_old, beside) < _DECISIVE


def _evidence(weights: Sequence[float], fewest: int) -> float:
    """A sequential test, from the newest attempt back until the answer is clear."""
    total = 0.0
    for count, weight in enumerate(weights, 1):
        total += weight
        if count >= fewest and abs(total) >= _DECISIVE:
            break
    return total if len(weights) >= fewest else 0


def _likelihood(failures: int, attempts: int) -> float:
    return sum(n * math.log(n / attempts) for n in (failures, attempts - failures) if n)


def _middle(record: Record) -> float:
    return sum(bucket * jobs for bucket, jobs in record.runs.items()) / record.succeeded


def _variance(*records: Record) -> float:
    """The greater of the two, as a few attempts may by chance have missed a task's slow cases."""
    found = [1.0]
    for one in records:
        middle = _middle(one)
        squares = sum((bucket - middle) ** 2 * jobs for bucket, jobs in one.runs.items())
        found.append(squares / (one.succeeded - 1))
    return max(found)

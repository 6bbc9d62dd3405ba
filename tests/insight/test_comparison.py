"""Whether a revision is blamed, for histories drawn from a seed."""

import math
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from djbus.insight.tasks.comparison import FAILED, Record, regression

START = datetime(2026, 3, 9, tzinfo=UTC)


def attempts(chance, count, failing=0.0, typical=0.1, spread=0.5):
    """Run times in seconds, with None for a failure."""
    return [
        None if chance.random() < failing else typical * chance.lognormvariate(0, spread)
        for _ in range(count)
    ]


def record(day, runs, until=None):
    marks = [FAILED if one is None else int(3 * math.log2(one * 1e6 + 1)) for one in runs]
    failed, released = runs.count(None), START + timedelta(days=day)
    return Record(
        *("shop.charge", f"v{day}", released, START + timedelta(days=until or day + 1)),
        *(len(runs) - failed, failed, len(runs), failed, sum(filter(None, runs))),
        Counter(mark for mark in marks if mark != FAILED),
        marks[::-1][:200],
    )


def judged(*histories):
    known = [record(day, runs) for day, runs in enumerate(histories, 1)]
    return regression(known[-1], known)


def test_task_that_does_as_it_always_did_is_never_blamed_however_often_it_is_judged():
    for seed in range(600):
        chance = random.Random(seed)
        habits = {
            "failing": chance.choice([0, 0.01, 0.03, 0.05, 0.1, 0.2, 0.5, 0.9]),
            "typical": chance.choice([0.001, 0.1, 30]),
            "spread": chance.choice([0, 0.5, 1, 2]),
        }
        sizes = [chance.choice([3, 10, 30, 100, 500]) for _ in range(chance.randint(1, 4))]
        earlier = [record(day, attempts(chance, n, **habits)) for day, n in enumerate(sizes, 1)]
        runs = attempts(chance, 400, **habits)
        for count in (1, 5, 15, 20, 30, 50, 80, 150, 400):
            assert regression(record(9, runs[:count]), earlier) is None, (seed, count)


@pytest.mark.parametrize("seed", range(3))
def test_few_runs_prove_nothing(seed):
    chance = random.Random(seed)
    good = attempts(chance, 1000)
    assert judged(good, [None] * 14) is None
    assert judged(good, attempts(chance, 14, typical=100)) is None
    assert judged(good[:9], [None] * 500) is None


def test_real_breakage_is_found_soon_and_is_not_dropped_while_it_lasts():
    for seed in range(100):
        chance = random.Random(seed)
        before = attempts(chance, 300, failing=0.02)
        failing, slow = attempts(chance, 500, failing=0.64), attempts(chance, 500, typical=3)
        for count in range(40, 500, 20):
            found = judged(before, failing[:count])
            assert (found.fails, found.slowdown) == (True, None), (seed, count)
            found = judged(before, slow[:count])
            assert not found.fails, (seed, count)
            assert found.slowdown == pytest.approx(30, rel=0.4)


def test_it_ends_when_the_task_recovers_and_begins_again_if_it_relapses():
    chance = random.Random(1)
    good = attempts(chance, 300, failing=0.02)
    for bad in (attempts(chance, 2000, failing=0.64), attempts(chance, 2000, typical=3)):
        assert judged(good, bad + good[:20])
        assert judged(good, bad + good[:60]) is None
        assert judged(good, bad + good + bad[:60])


def test_rare_task_is_cleared_after_a_few_good_attempts_and_not_by_chance():
    def daily(runs):
        return regression(record(2, runs, until=2 + len(runs)), [before])

    before, good = record(1, [0.1] * 100), [0.1] * 20
    assert daily([None] * 15 + good[:4])
    assert daily([None] * 15 + good[:5]) is None
    assert daily([None] * 15 + good[:8] + [None]) is None
    assert daily([None] * 15 + good[:8] + [None] * 6)
    assert daily([3] * 15 + good[:4])
    assert daily([3] * 15 + good[:12]) is None
    for seed in range(200):
        bad = attempts(random.Random(seed), 120, failing=0.64)
        assert all(daily(bad[:count]) for count in range(40, 120, 4)), seed
        assert daily(bad + good) is None, seed


def test_trouble_that_both_revisions_have_is_not_the_release_s():
    chance = random.Random(2)
    good = attempts(chance, 5000)
    for bad in (attempts(chance, 60, failing=0.8), attempts(chance, 60, typical=3)):
        assert judged(good, bad)
        assert judged(good + bad, bad) is None


def test_mending_a_task_that_failed_at_once_is_no_slowdown():
    assert judged([None] * 100, attempts(random.Random(3), 100, typical=5)) is None


def test_release_that_does_not_mend_a_failure_leaves_the_blame_where_it_began():
    chance = random.Random(4)
    good, bad = attempts(chance, 200), attempts(chance, 200, failing=0.6)

    found = judged(good, bad, bad)

    assert (found.since.revision, found.before.revision, found.since.attempts) == ("v2", "v1", 400)
    assert judged(good, bad, good) is None


def test_withdrawn_canary_is_not_what_the_next_release_is_judged_by():
    chance = random.Random(5)
    good, bad = attempts(chance, 200), attempts(chance, 200, failing=0.6)
    known = [record(1, good, until=5), record(2, bad), record(5, bad)]

    found = regression(known[-1], known)

    assert (found.since.revision, found.before.revision) == ("v5", "v1")

from datetime import timedelta

import pytest

from djbus import Backoff


def test_wait_doubles_from_the_base_to_the_cap():
    backoff = Backoff(base=timedelta(seconds=2), cap=10, jitter=0)

    assert [backoff.delay(attempt) for attempt in range(1, 6)] == [2, 4, 8, 10, 10]


@pytest.mark.parametrize("attempt", [2000, 10**9])
@pytest.mark.parametrize("base", [1e-6, 5, timedelta(days=365)])
def test_late_attempt_waits_for_the_cap(base, attempt):
    assert Backoff(base, timedelta(days=3650), 0).delay(attempt) == 3650 * 86_400


def test_jitter_spreads_the_wait_both_ways_but_never_past_the_cap():
    backoff = Backoff(base=100, cap=300, jitter=0.15)
    first = [backoff.delay(1) for _ in range(500)]
    capped = [backoff.delay(9) for _ in range(500)]

    assert 85 <= min(first) < 95 < 105 < max(first) <= 115
    assert 255 <= min(capped) < 285 < max(capped) <= 300


def test_long_base_is_not_cut_by_the_default_cap():
    assert Backoff(base=3600, jitter=0).delay(1) == 3600


@pytest.mark.parametrize(("field", "wrong"), [("base", -1), ("cap", "never"), ("jitter", 15)])
def test_wrong_value_is_refused_by_name(field, wrong):
    with pytest.raises(ValueError, match=f"The {field} of a Backoff must be"):
        Backoff(**{field: wrong})

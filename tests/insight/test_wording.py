from datetime import UTC, datetime, timedelta
from html import escape

import pytest
from django.utils import translation

from djbus.insight.base.wording import Count, Moment, QueueName, amount, duration, number, say, size


def test_durations_are_rounded_to_one_unit():
    shown = {
        -3: "0 ms",
        0.0123: "12 ms",
        0.9996: "1 s",
        18: "18 s",
        89: "89 s",
        89.7: "90 s",
        90: "2 min",
        5380: "90 min",
        7200: "2 h",
        47 * 3600: "47 h",
        48 * 3600: "2 days",
        86_400 * 1500: "1,500 days",
    }
    assert {seconds: duration(seconds) for seconds in shown} == shown


def test_exact_durations_keep_the_digits_that_tell():
    shown = {0.00004: "0.04 ms", 0.0015: "1.5 ms", 1.02: "1 s", 9.97: "10 s", 150: "2.5 min"}
    assert {seconds: duration(seconds, exact=True) for seconds in shown} == shown


def test_amounts_have_decimals_only_where_they_tell():
    shown = {0: "0", 0.034: "0.03", 0.099: "0.1", 0.29: "0.3", 2.04: "2", 9.96: "10", 1e4: "10,000"}
    assert {value: amount(value) for value in shown} == shown


def test_sizes_have_a_unit_that_suits_them():
    shown = {40: "40 B", 1536: "1.5 kB", 200 * 2**10: "200 kB", 85 * 2**20: "85 MB"}
    assert {octets: size(octets) for octets in shown} == shown


def test_counts_stop_at_ten_thousand():
    assert [str(Count.capped(n)) for n in (0, 10_000, 10_001)] == ["0", "10,000", "10,000+"]


def test_numbers_follow_the_language():
    with translation.override("de"):
        assert (number(1240), amount(1.5)) == ("1.240", "1,5")


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [
        (-7200, "2 h ago"),
        (-0.5, "just now"),
        (0, "just now"),
        (0.5, "in a moment"),
        (18, "in 18 s"),
    ],
)
def test_moments_are_relative(seconds, shown):
    now = datetime(2026, 3, 1, tzinfo=UTC)

    assert str(Moment(now + timedelta(seconds=seconds), now)) == shown


def test_parts_of_a_sentence_are_never_read_as_a_pattern():
    phrase = say("<%(queue)s>", queue=QueueName("%(x)s<")) + say("95%% done.") + None

    assert str(phrase) == "<`%(x)s<`> 95% done."
    assert phrase.fill(lambda part: escape(str(part)), escape) == "&lt;`%(x)s&lt;`&gt; 95% done."

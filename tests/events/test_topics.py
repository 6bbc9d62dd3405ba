"""Which topics a pattern matches, and what is refused."""

import random
import unicodedata

import pytest

import djbus
from djbus import testing
from djbus.events.topics import Matcher
from djbus.exceptions import InvalidOption
from djbus.models import Job


def matches(pattern, topic):
    if not pattern:
        return not topic
    if pattern[0] == "#":
        return any(matches(pattern[1:], topic[n:]) for n in range(len(topic) + 1))
    return bool(topic) and pattern[0] in ("*", topic[0]) and matches(pattern[1:], topic[1:])


def test_matching_agrees_with_a_plain_reference():
    chance, answers = random.Random(6), []

    def words(*vocabulary):
        return chance.choices(vocabulary, k=chance.randint(1, 5))

    for _ in range(150):
        owners = [
            [words("a", "b", "ab", "*", "#") for _ in range(chance.randint(1, 3))] for _ in range(8)
        ]
        matcher = Matcher((n, map(".".join, patterns)) for n, patterns in enumerate(owners))
        for topic in (words("a", "b", "ab", "A") for _ in range(20)):
            wanted = [any(matches(one, topic) for one in patterns) for patterns in owners]
            found = matcher.match(".".join(topic))
            assert found == [n for n, yes in enumerate(wanted) if yes], (owners, topic)
            answers += wanted

    assert 0.2 < sum(answers) / len(answers) < 0.8


def test_many_hashes_do_not_make_matching_explode():
    matcher = Matcher([("it", ["#.a." * 45 + "b"])])

    assert matcher.match("a." * 98 + "c") == []
    assert matcher.match("a." * 98 + "b") == ["it"]


MALFORMED = [
    ("", "1 to 200 characters"),
    ("a" * 201, "1 to 200 characters"),
    (None, "text"),
    (b"a.b", "text"),
    ("a\0b", "control characters"),
    ("a\ud800", "control characters"),
    (".a", "empty word"),
    ("a.", "empty word"),
    ("a..b", "empty word"),
    ("a. b", "space"),
    ("a\N{NO-BREAK SPACE}b", "space"),
    ("\ufeffa.b", "invisible"),
    ("a.b\N{ZERO WIDTH SPACE}", "invisible"),
]


def test_malformed_topics_are_refused_with_the_reason():
    for topic, reason in [*MALFORMED, ("a.*", "only a subscriber"), ("a#", "only a subscriber")]:
        with pytest.raises(InvalidOption, match=f"The topic .*{reason}"):
            djbus.publish(topic)


def test_malformed_patterns_are_refused_with_the_reason():
    more = [("a*", "whole word"), ("a.**", "whole word"), ("a.b,c.d", "comma"), ([], "missing")]
    for pattern, reason in [*MALFORMED, *more]:
        with pytest.raises(InvalidOption, match=f"The pattern .*{reason}"):
            djbus.subscribe(pattern)


def test_topics_that_look_the_same_match_but_case_counts(db, subscribe):
    subscribe("cafes", unicodedata.normalize("NFD", "café.*\n"))

    djbus.publish_many([(" café.open\r\n", 1), ("Café.open", 2)])

    assert Job.objects.count() == 1
    assert [event.topic for event in testing.published()] == ["café.open", "Café.open"]

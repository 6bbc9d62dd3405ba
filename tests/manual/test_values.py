"""What people type, and what the task gets."""

import enum
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NewType, TypedDict
from uuid import UUID

import pytest
from django.utils import timezone, translation

from djbus.manual import kinds
from djbus.manual.scalars import Unreadable
from djbus.manual.texts import Typed
from tests.manual.tasks import Parcel, Post, Size


class Right(enum.Flag):
    READ = 1
    WRITE = 2


class Address(TypedDict):
    city: str
    since: date


@dataclass
class Login:
    password: str

    def __post_init__(self):
        raise ValueError(f"{self.password} is too weak")


ID = UUID(int=0xABC)
NOON = datetime(2026, 3, 9, 11, tzinfo=UTC)
SPELLINGS = [
    (str, " as typed ", [" as typed "]),
    (int, 1200, ["1200", " +1200 ", "1,200", "1 200", "1\xa0200", "1_200", "1'200", "1200.0"]),
    (int, -12, ["\N{MINUS SIGN}12", "-\uff11\uff12"]),
    (int, 2**63 + 1, ["9223372036854775809"]),
    (float, 1234.5, ["1234.5", "1,234.5", "1.234,5", "1 234,50", "1.2345E3"]),
    (Decimal, Decimal("12.50"), ["12.50", "12,50"]),
    (bool, True, ["yes", "TRUE", " on", "1", "y"]),
    (bool | None, False, ["false", "No"]),
    (date, date(2026, 3, 19), ["2026-03-19", "2026/3/19", "19.03.2026", "March 19, 2026"]),
    (date, date(2026, 3, 19), ["3/19/2026", "19/03/2026", "19-Mar-2026", "2026-03-19 00:00:00"]),
    (time, time(14, 30), ["14:30", "2:30 pm", "14:30:00"]),
    (datetime, NOON, ["2026-03-09 12:00", "2026-03-09T12:00", "2026-03-09T11:00:00Z"]),
    (datetime, NOON, ["9 March 2026 12:00", "2026-03-09 20:00+09:00", "2026-03-09 12:00 PM"]),
    (timedelta, timedelta(minutes=90), ["90m", "1h 30 min", "5400", "1:30:00", "PT1H30M", "1.5h"]),
    (timedelta, -timedelta(days=2, seconds=0.5), ["-2d 0.5s"]),
    (UUID, ID, [str(ID), ID.hex.upper(), f" {{{ID}}} "]),
    (Size, Size.VERY_BIG, ["VERY_BIG", "very big", "very-big", "2"]),
    (Post, Post.AIR, ["a", "air", "By Air"]),
    (Right, Right.READ | Right.WRITE, ["read, write"]),
    (Literal[1, -1], -1, ["-1"]),
    (Literal["a", "A"], "A", ["A"]),
    (Path, Path("/a b"), ["/a b"]),
    (Annotated[NewType("Id", int), "an id"], 7, ["7"]),
    (int | str, 7, ["7"]),
    (int | str, "seven", ["seven"]),
    (list[int], [1, 200, 3], ["1,200,3", "1, 200, 3,", "1 200 3", "1;200;3", "[1, 200, 3]"]),
    (list[int], [1, 200, 3], ["\ufeff1\r\n200\r\n\r\n3\r\n", "1,\n200,\n3", "1\t200\t3"]),
    (list[int], [1000, 2000], ["1,000, 2,000"]),
    (list[Decimal], [Decimal("1.5"), Decimal("2.125")], ["1,5; 2.125", "[1.5, 2.125]"]),
    (list[str], ["a b", "c"], ["a b, c", "a b; c", "['a b', 'c']", '["a b", "c"]']),
    (list[str], ["Doe, Jo", "c"], ["Doe, Jo\nc", '"Doe, Jo", c']),
    (list[str], ["Doe, Jo"], ['"Doe, Jo"']),
    (list[list[int]], [[1], [2, 3], []], ["[[1], [2, 3], []]"]),
    (set[Post], {Post.AIR, Post.SEA}, ["air, sea"]),
    (tuple[int, str], (1, "a"), ["1, a"]),
    (dict[int, date], {1: date(2026, 3, 9)}, ['{"1": "2026-03-09"}']),
    (list[Parcel], [Parcel(Size.SMALL, tags=["x"])], ['[{"size": "small", "tags": ["x"]}]']),
    (Address, {"city": "Ur", "since": date(2026, 3, 9)}, ['{"city": "Ur", "since": "2026-3-9"}']),
    (Any, 17, ["17"]),
    (Any, "17", ['"17"']),
    (Any, "007", ["007"]),
    (Any, "1.10", ["1.10"]),
    (Any, "NaN", ["NaN"]),
    (Any, {"a": [1.5, None, "2"]}, ['{"a": [1.5, null, "2"]}']),
]


@pytest.mark.parametrize(("annotation", "value", "texts"), SPELLINGS)
def test_each_spelling_gives_the_value_and_so_does_the_text_that_a_form_shows(
    annotation, value, texts
):
    with timezone.override("Europe/Berlin"):
        kind = kinds.of(annotation)
        for text in (*texts, kind.write(value)):
            found = kind.read(Typed(text))
            assert (found, type(found)) == (value, type(value)), text


@pytest.mark.parametrize(
    ("annotation", "text", "advice"),
    [
        (int, "1.5", "whole number"),
        (int, "1.000", "whole number"),
        (Decimal, "1,200", "thousands or decimals"),
        (int, "9" * 5000, "at most 100 digits"),
        (float, "nan", "Enter a number"),
        (float, "1e999", "too large"),
        (date, "01/02/2026", "could be swapped"),
        (date, "2026-02-30", "Enter a date"),
        (date, "2026-03-09 14:00", "Enter a date"),
        (datetime, "2h", "in 2h"),
        (datetime, "2026-03-29 02:30", "clocks change"),
        (datetime, "2026-10-25 02:30", "clocks change"),
        (timedelta, "1:30", "Enter a duration"),
        (Size, "huge", "Choose from: SMALL, VERY_BIG."),
        (list[int], "1, x", "Item 2: Enter a whole number"),
        (list[int], "1,000,2,000", "without marks for thousands"),
        (list[int], "1 " * 1001, "at most 1000 items"),
        (tuple[int, int], "1", "must be 2"),
        (Parcel, '{"sise": 1}', "these names: size, grams, tags"),
        (Login, '{"password": "hunter2"}', r"Login: \S+redacted\S+ is too weak"),
        (Any, "{'a': 1}", "as JSON"),
        (Any, "[" * 100_000, "JSON"),
    ],
    ids=lambda one: str(one)[:20],
)
def test_what_is_wrong_or_ambiguous_is_refused_with_advice(annotation, text, advice):
    with timezone.override("Europe/Berlin"), pytest.raises(Unreadable, match=f"(?i){advice}"):
        kinds.of(annotation).read(Typed(text))


def test_the_language_decides_what_one_mark_means_but_not_in_json():
    with translation.override("de"):
        assert kinds.of(int).read(Typed("1.200")) == 1200
        assert kinds.of(float).read(Typed("1,200")) == 1.2
        assert kinds.of(list[float]).read(Typed("[1.200]")) == [1.2]


def test_a_time_can_be_relative():
    read = kinds.of(datetime).read
    with timezone.override("Asia/Tokyo"):
        before = timezone.now()
        assert before + timedelta(hours=2) <= read("in 2h") <= timezone.now() + timedelta(hours=2)
        assert read("tomorrow 9:00") - read("Today") == timedelta(hours=33)

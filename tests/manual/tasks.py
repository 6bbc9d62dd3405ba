from __future__ import annotations

import enum
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import TYPE_CHECKING, Literal

from django.db import models
from django.views.decorators.debug import sensitive_variables

import djbus
from tests.tasks.framework import task as django_task

if TYPE_CHECKING:
    from decimal import Decimal
    from uuid import UUID

    from tests.project.models import Note


class Size(enum.Enum):
    SMALL = 1
    VERY_BIG = 2


class Post(models.TextChoices):
    AIR = "a", "By air"
    SEA = "s", "By sea"


@dataclass
class Parcel:
    size: Size
    grams: int = 100
    tags: list[str] = field(default_factory=list)

    def __post_init__(self):
        if self.grams < 0:
            raise ValueError("nothing weighs less than nothing")


@djbus.task(manual=True)
def tidy_up(days: int = 30, dry_run: bool = True) -> None:
    """Delete what is <old>.

    This paragraph is for developers.
    """


@djbus.task(manual=True)
def ship(
    note: Note,
    parcel: Parcel,
    price: Decimal,
    at: datetime,
    day: date | None,
    anything,
    ids: list[int],
    post: Post = Post.SEA,
    mode: Literal["fast", "cheap"] = "cheap",
    within: timedelta = timedelta(minutes=90),
    ratio: float = 0.5,
    trace: UUID | None = None,
    next: str = "soon",
    back: Parcel | None = None,
) -> None: ...


@djbus.task(manual=True, labels={"shop": "{shop}"})
@sensitive_variables("pin")
def sync(shop: int, api_token, pin: int = 4321, extra: dict | None = None) -> None: ...


@djbus.task(manual=True, unique=True)
def once(first: int, /, second: int = 2, *rest: int, **more: str) -> None: ...


@djbus.task(manual=True, chunk=djbus.Chunk(10))
def index(days: list[date]) -> None: ...


@djbus.task(manual=True)
def odd(lock: slice) -> None: ...


@djbus.task
def private(n: int = 1) -> None: ...


@django_task
def plain(n: int, day: date | None = None) -> None: ...


@dataclass
class Login:
    user: str
    password: str

    def __post_init__(self):
        if self.user == "root":
            raise ValueError(f"root cannot have {self.password}")


@djbus.task(manual=True)
@sensitive_variables("pin")
def connect(login: Login, token: str | None = None, **more: str) -> None: ...


@djbus.task(manual=True)
def annotate(note: Note) -> None: ...

"""Classes whose instances jobs carry."""

import enum
from dataclasses import InitVar, dataclass, field
from fractions import Fraction
from typing import Any

import pydantic
from django.db import models

import djbus


class Size(enum.Enum):
    SMALL = enum.auto()
    BIG = enum.auto()


class Level(enum.IntEnum):
    HIGH = 3


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Colour(models.TextChoices):
    RED = "red"


@dataclass(frozen=True, slots=True)
class Parcel:
    size: Size
    content: Any = None
    tags: frozenset[str] = field(default_factory=frozenset)


@dataclass
class Price:
    @dataclass
    class Tax:
        percent: int

    amount: int
    factor: InitVar[int]
    doubled: int = field(init=False)

    def __post_init__(self, factor):
        self.amount *= factor
        self.doubled, self.note = 2 * self.amount, "set by hand"


@dataclass
class Square:
    side: int
    area: int = field(init=False)

    def __post_init__(self):
        self.area = self.side**2


@dataclass
class Login:
    user: str
    password: str


class Account(pydantic.BaseModel):
    size: Size
    token: str


djbus.register_type(Account, name="account", dump=Account.model_dump, load=Account.model_validate)
djbus.register_type(Fraction, name="fraction", dump=str, load=Fraction)

"""The limits, the fair key and the chunk, as a task declares them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal, TypeAlias

from djbus.conf import values
from djbus.exceptions import InvalidOption

# A template over the task's parameters, or a function of its arguments.
Key: TypeAlias = str | Callable[..., object] | None
Size: TypeAlias = int | Callable[..., int]

LARGEST_SIZE = 1_000_000_000
LEAST_WEIGHT, MOST_WEIGHT = 0.001, 1_000_000
LARGEST_CHUNK, LONGEST_WAIT = 10_000, 86_400


def _read_key(value: object) -> object:
    if value is None or callable(value) or (isinstance(value, str) and value.strip()):
        return value
    raise values.refusal('a template such as "shop:{shop_id}", or a function', value)


def _read_size(value: object) -> object:
    return value if callable(value) else values.whole(value, 1, LARGEST_SIZE)


def _validate(limit: object, /, **readers: Callable[[Any], object]) -> None:
    for name, read in readers.items():
        try:
            object.__setattr__(limit, name, read(getattr(limit, name)))
        except ValueError as error:
            raise InvalidOption(f"{name} of {type(limit).__name__}() {error}.") from None


@dataclass(frozen=True)
class Unique:
    """Allow at most one job with this key: `@task(unique=Unique("receipt:{order_id}"))`.

    Without a key, it allows one job of the task for each set of arguments.
    """

    key: Key = None
    until: Literal["finished", "started"] = "finished"
    on_conflict: Literal["keep", "replace", "raise"] = "keep"

    def __post_init__(self) -> None:
        _validate(
            self,
            key=_read_key,
            until=lambda value: values.choice(value, "finished", "started"),
            on_conflict=lambda value: values.choice(value, "keep", "replace", "raise"),
        )


@dataclass(frozen=True)
class Concurrency:
    """Run at most `limit` jobs of a key at once.

    For example, `@task(concurrency=Concurrency(2, key="{shop}"))`.
    """

    limit: Size
    key: Key = None
    when_full: Literal["wait", "discard"] = "wait"

    def __post_init__(self) -> None:
        when_full = lambda value: values.choice(value, "wait", "discard")  # noqa: E731
        _validate(self, limit=_read_size, key=_read_key, when_full=when_full)


@dataclass(frozen=True)
class RateLimit:
    """Start at most `limit` jobs of a key in any `per` seconds.

    For example, `@task(rate_limit=RateLimit(100, per=60))`.
    """

    limit: Size
    per: float | timedelta | str = 1
    key: Key = None

    def __post_init__(self) -> None:
        _validate(
            self, limit=_read_size, per=lambda value: values.duration(value, 0.001), key=_read_key
        )


@dataclass(frozen=True)
class Ordered:
    """Run the jobs of a key one at a time, in the order in which they were enqueued.

    For example, `@task(ordered=Ordered("order:{order_id}"))`.
    """

    key: Key = None
    on_dead: Literal["hold", "skip"] = "hold"

    def __post_init__(self) -> None:
        _validate(self, key=_read_key, on_dead=lambda value: values.choice(value, "hold", "skip"))


def read_weight(value: object) -> float:
    return values.number(value, LEAST_WEIGHT, MOST_WEIGHT)


@dataclass(frozen=True)
class Fair:
    """Share a queue's threads among keys, in proportion to their weights.

    For example, `@task(fair=Fair("{tenant_id}", weight=weight_of))`.
    """

    key: Key = None
    weight: float | Callable[..., float] = 1

    def __post_init__(self) -> None:
        _validate(
            self, key=_read_key, weight=lambda one: one if callable(one) else read_weight(one)
        )


@dataclass(frozen=True)
class Chunk:
    """Call the task with a list of up to `size` items, each of which is a job of its own.

    A chunk starts when it is full, or when its oldest item has waited `wait` seconds. Its items
    have one key and the same labels, but for those in `ignore_labels`.
    For example, `@task(chunk=Chunk(100, wait=2, key="{item[shop]}"))`.
    """

    size: int
    wait: float | timedelta | str = 1
    key: Key = None
    ignore_labels: str | Sequence[str] = ()

    def __post_init__(self) -> None:
        _validate(
            self,
            size=lambda value: values.whole(value, 1, LARGEST_CHUNK),
            wait=lambda value: values.duration(value, 0, LONGEST_WAIT),
            key=_read_key,
            ignore_labels=values.names,
        )


Limit = Unique | Concurrency | RateLimit | Ordered | Fair | Chunk
# By the name of the task option.
KINDS: dict[str, type[Limit]] = {
    "unique": Unique,
    "concurrency": Concurrency,
    "rate_limit": RateLimit,
    "ordered": Ordered,
    "fair": Fair,
    "chunk": Chunk,
}

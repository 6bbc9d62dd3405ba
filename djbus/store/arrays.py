"""Array literals, several times quicker than letting psycopg adapt a list."""

from collections.abc import Iterable


def integers(numbers: Iterable[int]) -> str:
    # One format takes half the time of a call of `str` for each number.
    numbers = tuple(numbers)
    return "{" + ("%d," * len(numbers) % numbers)[:-1] + "}"


def texts(items: Iterable[str | None]) -> str:
    return "{" + ",".join(["NULL" if item is None else _quoted(item) for item in items]) + "}"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

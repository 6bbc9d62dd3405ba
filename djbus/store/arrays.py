"""Array literals, several times quicker than letting psycopg adapt a list."""

from collections.abc import Iterable


def integers(numbers: Iterable[int]) -> str:
    return "{" + ",".join(map(str, numbers)) + "}"


def texts(items: Iterable[str | None]) -> str:
    return "{" + ",".join(["NULL" if item is None else _quoted(item) for item in items]) + "}"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

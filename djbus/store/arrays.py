from collections.abc import Iterable


def integers(numbers: Iterable[int]) -> str:
    """An array literal; several times quicker than letting psycopg adapt a long list."""
    return "{" + ",".join(map(str, numbers)) + "}"

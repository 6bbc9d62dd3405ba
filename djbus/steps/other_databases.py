"""Refusing the writes of an atomic step that could not commit with its record."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from django.db import connections

from djbus.exceptions import StepError

# Quoted text, quoted names and comments may hold any word.
_INERT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_WRITE = re.compile(
    r"""
    (?:^|;) \s* (?:INSERT|UPDATE|DELETE|MERGE|REPLACE|TRUNCATE|CREATE|ALTER|DROP|CALL|DO) \b
    | [()] \s* (?:INSERT \s+ INTO | UPDATE \s | DELETE \s+ FROM | MERGE \s+ INTO)
    """,
    re.IGNORECASE | re.VERBOSE,
)


@contextmanager
def read_only(step: str, own_alias: str, remedy: str) -> Iterator[None]:
    """Stop each write to another database before it is sent, since a crash would repeat it."""
    refusals: list[StepError] = []

    def guard(execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: Any) -> Any:
        if _WRITE.search(_INERT.sub(" ", _text(sql, context["cursor"]))):
            refusals.append(
                StepError(
                    f"The step {step!r} writes to the database {context['connection'].alias!r}, "
                    f"which cannot commit with its record in {own_alias!r}, so a crash would "
                    f"repeat the write. {remedy}"
                )
            )
            raise refusals[0]
        return execute(sql, params, many, context)

    with ExitStack() as guards:
        for alias in connections:
            if alias != own_alias:
                guards.enter_context(connections[alias].execute_wrapper(guard))
        yield
    # A function that caught the refusal must not be recorded as done without its write.
    if refusals:
        raise refusals[0]


def _text(sql: Any, cursor: Any) -> str:
    """psycopg also takes a query as bytes, or composed of parts."""
    if isinstance(sql, bytes):
        return sql.decode(errors="replace")
    return str(sql.as_string(cursor.cursor) if hasattr(sql, "as_string") else sql)

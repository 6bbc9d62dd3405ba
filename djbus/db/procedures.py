"""Calling a procedure on Django's connection without a cursor, which costs as much as the call."""

from collections.abc import Sequence
from typing import Any

import psycopg
from django.db.backends.base.base import BaseDatabaseWrapper
from psycopg import errors, generators
from psycopg.pq import Escaping, ExecStatus

from djbus import private_apis

Argument = str | int | None


def call(connection: BaseDatabaseWrapper, name: str, arguments: Sequence[Argument]) -> list[Any]:
    """Its OUT parameters, each None or something that `int` or `float` can read."""
    if private_apis.watches_queries(connection):
        marks = ", ".join(["%s"] * len(arguments))
        with connection.cursor() as cursor:
            cursor.execute(f"CALL {name.replace('%', '%%')}({marks})", arguments)
            return list(cursor.fetchone())
    connection.close_if_health_check_failed()
    connection.ensure_connection()
    with connection.wrap_database_errors:
        return _exchange(connection.connection, name, arguments)


def _exchange(raw: psycopg.Connection[Any], name: str, arguments: Sequence[Argument]) -> list[Any]:
    quote = Escaping(raw.pgconn).escape_literal
    literals = [
        b"NULL" if one is None else quote(one.encode()) if isinstance(one, str) else b"%d" % one
        for one in arguments
    ]
    with raw.lock:
        raw.pgconn.send_query(b"CALL %b(%b)" % (name.encode(), b",".join(literals)))
        result = raw.wait(generators.execute(raw.pgconn))[0]
    if result.status != ExecStatus.TUPLES_OK:
        raise errors.error_from_result(result)
    return [result.get_value(0, column) for column in range(result.nfields)]

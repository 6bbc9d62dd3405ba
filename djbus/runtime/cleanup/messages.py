"""Statements sent straight through libpq, unseen by a job's cursors, wrappers and query log."""

import select
from typing import Any

import psycopg
from psycopg.pq import ExecStatus, PipelineStatus
from psycopg.pq.abc import PGresult

from djbus import private_apis
from djbus.db import libpq

Raw = psycopg.Connection[Any]
Rows = list[list[str]]

_FLUSH_PATIENCE = 2.0
# A wait ends this often, so that a job's timeout can reach its thread.
_LONGEST_WAIT = 0.1


def ask(raw: Raw, statements: bytes) -> Rows:
    """The rows of the last statement."""
    send(raw, statements)
    return receive(raw)


def ask_each(raw: Raw, statements: bytes) -> Rows:
    """The rows of all the statements, in order."""
    send(raw, statements)
    return [row for result in private_apis.await_results(raw) for row in _rows(result)]


def send(raw: Raw, statements: bytes) -> None:
    raw.pgconn.send_query(statements)


def receive(raw: Raw) -> Rows:
    """The rows of the last statement. The server runs none after one that fails."""
    return _rows(private_apis.await_results(raw)[-1])


def receive_between_jobs(raw: Raw) -> Rows:
    """`receive`, but quicker among busy threads. The last job's notifications are dropped."""
    connection, last = raw.pgconn, None
    if connection.flush():
        return receive(raw)
    connection.consume_input()
    while True:
        while libpq.is_busy(connection):
            libpq.read(connection, _LONGEST_WAIT)
        if (result := connection.get_result()) is None:
            libpq.drop_notifications(connection)
            return _rows(last) if last else []
        last = result


def ask_and_keep_session(raw: Raw, *statements: bytes) -> Rows:
    """The rows of all the statements. A pooler sends the next message to the same server session.

    The statements end in Flush and not in Sync, so the server does not report that it is ready,
    which is a pooler's sign to lend the session to another client.
    """
    _send_with_flush(raw, *statements)
    rows = [row for _ in statements for row in _rows(private_apis.await_results(raw)[-1])]
    raw.pgconn.exit_pipeline_mode()
    return rows


def passes_flush(raw: Raw) -> bool:
    """Some poolers hold a client's statements back until it sends Sync."""
    # Within a transaction, the wait for an answer includes no wait for a server session.
    ask(raw, b"BEGIN")
    _send_with_flush(raw, b"ROLLBACK")
    raw.pgconn.flush()
    is_answered = is_readable(raw, _FLUSH_PATIENCE)
    raw.pgconn.pipeline_sync()
    while raw.pgconn.pipeline_status == PipelineStatus.ON:
        results = private_apis.await_results(raw)
        if any(one.status == ExecStatus.PIPELINE_SYNC for one in results):
            raw.pgconn.exit_pipeline_mode()
    return is_answered


def is_readable(raw: Raw, timeout: float = 0) -> bool:
    poll = select.poll()
    poll.register(raw.fileno(), select.POLLIN)
    return bool(poll.poll(timeout * 1000))


def _send_with_flush(raw: Raw, *statements: bytes) -> None:
    raw.pgconn.enter_pipeline_mode()
    for statement in statements:
        raw.pgconn.send_query_params(statement, None)
    raw.pgconn.send_flush_request()


def _rows(result: PGresult) -> Rows:
    if result.status == ExecStatus.FATAL_ERROR:
        raise psycopg.errors.error_from_result(result)
    return [
        [(result.get_value(row, column) or b"").decode() for column in range(result.nfields)]
        for row in range(result.ntuples)
    ]

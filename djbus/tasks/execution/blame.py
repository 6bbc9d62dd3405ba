"""Telling the errors that are the database's fault, and so spend none of a job's attempts."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg
from django.db import Error

from djbus import conf, private_apis
from djbus.exceptions import BusError, NotMigrated

# These SQLSTATEs are for a broken connection, a lack of resources, a shutdown and a standby.
_OUTAGES = ("08", "53", "57P", "25006")
# These are for a conflict with another transaction, and for too long a wait on its locks.
_CONTENTION = ("40", "55P03", "57014")
# This is for a limit on one session, such as `temp_file_limit`, which only its own query passes.
_OWN_LIMIT = "53400"
_MARK = "_djbus_is_own_trouble"


class Outage(BusError):
    """Stands for the error of a task's query in the job's failures, where these are counted."""


def is_outage(error: BaseException, also: tuple[str, ...] = ()) -> bool:
    """Whether Django's or psycopg's error says that PostgreSQL cannot be used for now."""
    raw = error if isinstance(error, psycopg.Error) else error.__cause__
    if not isinstance(raw, psycopg.Error):
        return False
    if raw.sqlstate is None:
        return isinstance(raw, psycopg.OperationalError)
    return raw.sqlstate.startswith(_OUTAGES + also) and raw.sqlstate != _OWN_LIMIT


@contextmanager
def own_queries() -> Iterator[None]:
    """Wrap the queries that djbus makes for a running job, for `is_own_trouble` to know them."""
    try:
        yield
    except Exception as error:
        if isinstance(error, NotMigrated) or is_outage(error, _CONTENTION):
            setattr(error, _MARK, True)
        raise


def is_own_trouble(error: BaseException) -> bool:
    """Django raises an error of its own from the one that psycopg raised."""
    is_wrapped = isinstance(error, Error) and error.__cause__ is not None
    return _MARK in vars(error) or (is_wrapped and _MARK in vars(error.__cause__))


def outage_behind(error: BaseException) -> BaseException | None:
    """The error with which djbus's database failed a query, if this error is or came of that."""
    for one in with_causes(error):
        is_from_server = isinstance(one, Error) and is_outage(one)
        if is_from_server and private_apis.alias_that_raised(one) == conf.current().database:
            return one
    return None


def with_causes(error: BaseException) -> Iterator[BaseException]:
    waiting: list[BaseException | None] = [error]
    seen = set()
    while waiting:
        if (one := waiting.pop()) is not None and id(one) not in seen:
            seen.add(id(one))
            yield one
            waiting += [one.__cause__, one.__context__]
            waiting += one.exceptions if isinstance(one, BaseExceptionGroup) else ()

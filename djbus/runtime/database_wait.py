"""Waiting, as `runbus` starts, for a database that is reachable and migrated."""

import logging
from contextlib import closing

import psycopg
from django.db import OperationalError, connections

from djbus import conf
from djbus.db.caller import Caller
from djbus.db.session import Session
from djbus.exceptions import BusError, NotConfigured, NotMigrated
from djbus.runtime.process.sockets import Waker
from djbus.runtime.process.stop_request import StopRequest

logger = logging.getLogger("djbus")

_LONGEST_WAIT = 2.0


def await_database(waker: Waker, stop: StopRequest, *, retry: bool) -> str | None:
    """Give djbus's schema once the database is usable, or None if a stop is requested first."""
    last_logged, wait = "", 0.1
    while not stop.wants_drain:
        try:
            return _reach_database()
        except (OperationalError, psycopg.OperationalError, NotMigrated) as error:
            why = " ".join(str(error).split())
            if not isinstance(error, NotMigrated):
                why = f"The database {conf.current().database!r} cannot be reached: {why}"
            if not retry:
                raise BusError(why) from error
        if why != last_logged:
            logger.warning("Waiting for the database. %s", last_logged := why)
        close_connections()
        waker.wait(wait := min(wait * 2, _LONGEST_WAIT))
    return None


def _reach_database() -> str:
    caller = Caller()
    if caller.connection.vendor == "postgresql":
        # Django's connection would wait minutes for a silent server, ignoring signals.
        with closing(Session("supervisor", "")) as session:
            session.execute("SELECT 1")
    schema = caller.schema()
    caller.connection.ensure_connection()
    if caller.connection.connection.info.server_version < 150000:
        raise NotConfigured(f"djbus needs PostgreSQL 15 or newer; {caller.alias!r} is older.")
    if caller.connection.in_atomic_block:
        raise BusError(
            "runbus cannot run inside a transaction, whose jobs no worker would see. "
            "In a TestCase, use djbus.testing.drain()."
        )
    return schema


def close_connections() -> None:
    for connection in connections.all(initialized_only=True):
        connection.close()
        if hasattr(connection, "close_pool"):
            connection.close_pool()

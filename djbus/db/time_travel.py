"""In a test under time-machine or freezegun, the database goes by the clock that the test sees.

Routines read the time from a setting if it is set (see `routines.with_test_clock`). An execute
wrapper sets it around each of djbus's queries, so nothing is left in the session.
"""

import re
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from django.db import connections
from psycopg.pq import TransactionStatus

from djbus import private_apis
from djbus.db import routines

# A migration under such a clock must still install the routines as they are.
_OWN_QUERY = re.compile(r"\s*(SELECT|WITH|INSERT|UPDATE|DELETE)\b.*\bdjbus_", re.DOTALL)


def is_on() -> bool:
    machine, gun = sys.modules.get("time_machine"), sys.modules.get("freezegun.api")
    is_moved = (machine and machine.escape_hatch.is_travelling()) or (gun and gun.freeze_factories)
    return bool(is_moved) and private_apis.is_under_test_runner()


def follow() -> None:
    """Wrap this thread's connections until the clock is the real one again."""
    for connection in connections.all():
        if connection.vendor == "postgresql" and _at_test_time not in connection.execute_wrappers:
            # Django's `execute_wrapper` removes the last of the list as its own.
            connection.execute_wrappers.insert(0, _at_test_time)


def _at_test_time(
    execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: dict[str, Any]
) -> Any:
    connection = context["connection"]
    if not is_on():
        connection.execute_wrappers.remove(_at_test_time)
    elif isinstance(sql, str) and _OWN_QUERY.match(sql):
        _set(connection.connection, datetime.now(UTC).isoformat())
        try:
            return execute(routines.with_test_clock(sql), params, many, context)
        finally:
            _set(connection.connection, "")
    return execute(sql, params, many, context)


def _set(raw: Any, moment: str) -> None:
    """Django's cursor would count in `assertNumQueries`. A rollback undoes the setting too."""
    if raw.pgconn.transaction_status in (TransactionStatus.IDLE, TransactionStatus.INTRANS):
        raw.execute(f"SET {routines.TEST_CLOCK} = '{moment}'", prepare=False)

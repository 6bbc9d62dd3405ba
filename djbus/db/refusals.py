"""Showing that the database refuses a process, which then may be unable to write that anywhere.

The process keeps a transaction open under a name that says so, and any reader finds that name in
`pg_stat_activity`. The transaction writes nothing and holds no snapshot. It keeps a pooler from
lending the session, and so the name, to another client.
"""

import contextlib
import os
import re

from djbus.db.session import Session

PREFIX = "djbus refused "
# The name goes on with the SQLSTATE, the role and the pid.
NAME = re.compile(PREFIX + r"(\w{5}) (\w+) (\d+)")
_ROLES = ("supervisor", "worker", "scheduler")
# These classes of SQLSTATE are no refusal: a lost connection, a deadlock, a lock or a timeout.
_PASSING = ("08", "40", "55", "57")
# The server ends the transaction of a process that has frozen.
_BEGIN = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 30000"
)


class RefusalNotice:
    def __init__(self, role: str) -> None:
        self._role = role
        self._session: Session | None = None

    def show(self, error: BaseException) -> None:
        state = getattr(error, "sqlstate", None) or getattr(error.__cause__, "sqlstate", None)
        if not state or state.startswith(_PASSING) or self._role not in _ROLES:
            self.withdraw()
            return
        session, self._session = self._session, None
        # A session closes itself at an error, and the next refusal opens another.
        with contextlib.suppress(Exception):
            if session is None:
                session = Session(self._role, schema="")
                session.execute(_BEGIN)
            name = f"{PREFIX}{state} {self._role} {os.getpid()}"
            session.execute("SET LOCAL application_name = %s", [name])
            self._session = session

    def withdraw(self) -> None:
        if self._session:
            self._session.close()
            self._session = None

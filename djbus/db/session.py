"""djbus's own connections: outside Django's pool, with no session state and no endless wait."""

import math
from collections.abc import Callable, Sequence

from django.db import connections

from djbus import conf
from djbus.db import Call, Rows
from djbus.db.wire import Wire


class Session:
    """Connects when first used, and again after any error."""

    def __init__(self, role: str, schema: str, alias: str | None = None) -> None:
        self._role = role
        self._schema = schema
        self._alias = alias or conf.current().database
        self._patience = conf.current().lease / 2
        self._wire: Wire | None = None
        self._preamble: list[str] = []
        # Called once, as the next message has left and before its answer is awaited.
        self.once_sent: Callable[[], None] | None = None

    def run(self, *calls: Call) -> list[Rows]:
        """One round trip: the statements of a single message share a transaction."""
        statements = [call.sql(self._schema) for call in calls]
        arguments = [argument for call in calls for argument in call.arguments]
        self._connect()
        return self.execute("; ".join(self._preamble + statements), arguments)

    def execute(self, statements: str, arguments: Sequence[object] = ()) -> list[Rows]:
        once_sent, self.once_sent = self.once_sent, None
        try:
            return self._connect().exchange(statements, arguments, once_sent)
        except BaseException:
            # Whatever the error: a session that began on a read-only server stays read-only.
            self.close()
            raise

    def notifications(self, timeout: float) -> list[str]:
        return self._connect().notifications(timeout)

    def is_pooled(self) -> bool:
        """A pooler makes up the process id that it greets with."""
        return self.execute("SELECT pg_backend_pid()") != [[(self._connect().greeted_by,)]]

    def close(self) -> None:
        wire, self._wire = self._wire, None
        if wire is not None:
            wire.close()

    def _connect(self) -> Wire:
        if self._wire is None:
            wrapper = connections[self._alias]
            parameters = wrapper.get_connection_params()
            # Django's adapters would stamp its time zone on instants instead of converting them.
            parameters.pop("context", None)
            parameters.setdefault("connect_timeout", max(2, math.ceil(self._patience)))
            parameters.setdefault("application_name", f"djbus {self._role}")
            self._wire = wire = Wire(parameters, self._patience)
            # Otherwise a session that was given up on would wait on for its lock, and they pile up.
            self._preamble = [f"SET LOCAL statement_timeout = {math.ceil(self._patience * 900)}"]
            if self.execute("SHOW transaction_isolation") != [[("read committed",)]]:
                self._preamble.append("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
            if role := wrapper.settings_dict["OPTIONS"].get("assume_role"):
                quoted = role.replace('"', '""').replace("%", "%%")
                self._preamble.append(f'SET LOCAL ROLE "{quoted}"')
            return wire
        return self._wire

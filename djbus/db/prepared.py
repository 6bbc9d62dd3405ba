"""Calls of routines as prepared statements, on a connection that keeps one server session.

To parse and plan a call takes a fifth of the server's time for a claim of one job.
"""

from psycopg import errors

from djbus.db import Call, routines

# Either shows that a pooler has passed for the server, and has lent another session.
LOST = (errors.InvalidSqlStatementName, errors.DuplicatePreparedStatement)


class PreparedCalls:
    """It must go with its connection, and so after any error: `PREPARE` may not have run."""

    def __init__(self, schema: str) -> None:
        self._schema = schema.replace("%", "%%")
        self._statements: dict[tuple[str, int], str] = {}

    def sql(self, call: Call) -> str:
        """In place of `Call.sql`. The first call of each shape prepares it too."""
        count = len(call.arguments)
        if statement := self._statements.get((call.routine, count)):
            return statement
        routine = routines.name(call.routine)
        name, marks = f"{routine}_{count}", ", ".join(["%s"] * count)
        statement = f"EXECUTE {name}({marks})" if count else f"EXECUTE {name}"
        self._statements[call.routine, count] = statement
        parameters = ", ".join(f"${number + 1}" for number in range(count))
        query = f"SELECT * FROM {self._schema}.{routine}({parameters})"
        return f"PREPARE {name} AS {query}; {statement}"

"""A statement that the server runs while its caller goes on with other work."""

from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import errors, generators
from psycopg.adapt import Transformer
from psycopg.pq import ExecStatus
from psycopg.pq.abc import PGresult

from djbus.db import Rows


class SentAhead:
    """It stands in for the connection's lock, so any other use first waits for its answer."""

    def __init__(
        self, raw: psycopg.Connection[Any], statement: str, arguments: Sequence[object]
    ) -> None:
        self._raw, self._lock = raw, raw.lock
        self._results: list[PGresult] = []
        encoding = raw.info.encoding
        texts = [None if one is None else str(one).encode(encoding) for one in arguments]
        with self._lock:
            raw.pgconn.send_query_params(statement.encode(encoding), texts)
            vars(raw)["lock"] = self
            raw.wait(generators.send(raw.pgconn))

    def __enter__(self) -> None:
        self._await_answer()
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def rows(self) -> Rows:
        self._await_answer()
        if not self._results:
            raise psycopg.OperationalError("the connection was lost before the answer came")
        if (result := self._results[0]).status != ExecStatus.TUPLES_OK:
            raise errors.error_from_result(result, self._raw.info.encoding)
        reader = Transformer(self._raw)
        reader.set_pgresult(result)
        return reader.load_rows(0, result.ntuples, tuple)

    def _await_answer(self) -> None:
        raw = self._raw
        with self._lock:
            if vars(raw)["lock"] is self:
                raw.lock = self._lock
                self._results = raw.wait(generators.execute(raw.pgconn))

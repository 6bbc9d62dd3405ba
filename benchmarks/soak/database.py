"""The soak's PostgreSQL: a primary, and a standby without which it acknowledges no commit."""

import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Self

import psycopg

from benchmarks.exceptions import TrialError
from benchmarks.soak.kinds import ROWS
from djbus.db import routines
from scripts.devdb import PrivateServer

SETTINGS = {
    "synchronous_standby_names": "*",
    "wal_retrieve_retry_interval": "100ms",
    "wal_keep_size": "1GB",
    "max_connections": "200",
    # Only processes crash here, and what they wrote outlives them.
    "fsync": "off",
}

TABLES = f"""
    CREATE TABLE soak_effect (token text);
    CREATE TABLE soak_step_effect (name text);
    CREATE TABLE soak_witness (name text);
    CREATE TABLE soak_row AS SELECT generate_series(0, {ROWS - 1}) AS id
"""
# The sweep wakes the jobs whose events an older release published, and would hide a lost wake-up.
NO_SWEEP = """
    CREATE OR REPLACE FUNCTION djbus_sweep_steps(p_above bigint) RETURNS bigint
    LANGUAGE sql AS 'SELECT 0'
"""

_SIGNATURE = """
    SELECT pg_get_function_arguments(oid), proargnames[1:pronargs]
    FROM pg_proc WHERE proname = 'djbus_finish_jobs'
"""
# It takes any claim for the current one, and calls a job ended that had ended already.
_UNFENCED = """
    ALTER FUNCTION djbus_finish_jobs RENAME TO fenced_end;
    CREATE FUNCTION djbus_finish_jobs({parameters}) LANGUAGE plpgsql AS $$
    BEGIN
        p_claims := ARRAY(
            SELECT CASE WHEN j.process IS NOT NULL THEN j.claim END
            FROM unnest(p_ids) one LEFT JOIN djbus_job j ON j.id = one ORDER BY one
        );
        SELECT e.ids, e.freed, e.has_followups INTO ids, freed, has_followups
        FROM fenced_end({arguments}) e;
        ids := ARRAY(
            SELECT one FROM unnest(p_ids) one
            WHERE NOT EXISTS (SELECT FROM djbus_job j WHERE j.id = one)
        );
    END $$
"""


class Database:
    def __init__(self, settings: dict[str, str] = SETTINGS) -> None:
        self._settings = settings

    def __enter__(self) -> Self:
        # Held while there is no primary.
        self._whole = threading.RLock()
        self._session: psycopg.Connection[Any] | None = None
        with ExitStack() as self._servers:
            self.primary = self._servers.enter_context(PrivateServer(self._settings))
            if "synchronous_standby_names" in self._settings:
                self._standby = self._standby_of(self.primary)
            self._servers = self._servers.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._hang_up()
        self._servers.close()

    def query(self, sql: str, *parameters: object) -> list[Any]:
        """On the primary itself, past the proxies."""
        with self._whole:
            if self._session is None:
                self._session = psycopg.connect(self.primary.url, autocommit=True)
            cursor = self._session.execute(sql, parameters or None)
            return [] if cursor.description is None else cursor.fetchall()

    def column(self, sql: str, *parameters: object) -> list[Any]:
        return [value for (value,) in self.query(sql, *parameters)]

    def take_out_fencing(self) -> None:
        [(parameters, names)] = self.query(routines.bind(_SIGNATURE))
        unfenced = _UNFENCED.format(parameters=parameters, arguments=", ".join(names))
        self.query(routines.bind(unfenced))

    @contextmanager
    def history_locked(self) -> Iterator[None]:
        with psycopg.connect(self.primary.url, options="-c lock_timeout=200") as session:
            while True:
                # A request that stayed in line would stall a rescue that the holder waits for.
                with suppress(psycopg.errors.LockNotAvailable, psycopg.errors.DeadlockDetected):
                    session.execute("LOCK djbus_finishedjob")
                    break
                session.rollback()
                time.sleep(0.2)
            yield

    def crash(self, down_for: float) -> None:
        with self._whole:
            self._hang_up()
            self.primary.stop("immediate")
            time.sleep(down_for)
            self.primary.start()

    def fail_over(self) -> None:
        """The primary is lost with its data. A copy of its standby becomes the next standby."""
        successor = self._standby_of(self._standby)
        with self._whole:
            self._hang_up()
            self.primary.destroy()
            self.primary, self._standby = self._standby, successor
            if self.column("SELECT pg_promote(wait_seconds => 120)") != [True]:
                raise TrialError("The standby was not promoted within two minutes.")

    def _hang_up(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            session.close()

    def _standby_of(self, source: PrivateServer) -> PrivateServer:
        return self._servers.enter_context(PrivateServer(self._settings, standby_of=source))

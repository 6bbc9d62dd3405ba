"""What in the database itself keeps workers from claiming jobs and storing outcomes.

None of djbus's tables is read, so the answer comes even while they are locked.
"""

from collections.abc import Iterator
from typing import NamedTuple

from psycopg import errors

from djbus.conf.language import gettext as _
from djbus.db import refusals
from djbus.insight.base import table_locks
from djbus.insight.base.reasons import Reason, Verdict, finding
from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.insight.base.table_locks import TRANSACTION, Transaction
from djbus.insight.base.wording import Name, Phrase, number, role_in_words, say

# Every job that runs and ends writes to these tables, or needs a heartbeat in them.
_ON_EVERY_PATH = {"djbus_job", "djbus_finishedjob", "djbus_tally", "djbus_process"}
_SERVER = """
    SELECT pg_is_in_recovery() OR current_setting('default_transaction_read_only')::bool, ARRAY(
        SELECT application_name FROM pg_stat_activity
        WHERE datname = current_database() AND starts_with(application_name, %s) ORDER BY 1 DESC
    ), tightest.* FROM (
        SELECT limits.* FROM (
            SELECT count(*) AS everyone, count(*) FILTER (WHERE usename = session_user) AS own,
                count(*) FILTER (WHERE datname = current_database()) AS here
            FROM pg_stat_activity WHERE datid IS NOT NULL AND usesysid IS NOT NULL
        ) used, pg_roles r, pg_database d, LATERAL (VALUES
            ('max_connections', everyone, current_setting('max_connections')::int - CASE
                WHEN r.rolsuper THEN 0 ELSE current_setting('superuser_reserved_connections')::int
            END),
            ('CONNECTION LIMIT', own, CASE WHEN NOT r.rolsuper THEN nullif(r.rolconnlimit, -1) END),
            ('CONNECTION LIMIT', here, CASE WHEN NOT r.rolsuper THEN nullif(d.datconnlimit, -1) END)
        ) limits (setting, used, most)
        WHERE r.rolname = session_user AND d.datname = current_database()
        ORDER BY limits.most - limits.used LIMIT 1
    ) tightest
"""
# The transactions that workers have waited for longer than they do for each other.
_AWAITED = f"""
    SELECT {TRANSACTION} FROM pg_stat_activity a
    WHERE a.wait_event_type IS DISTINCT FROM 'Lock' AND a.pid IN (
        SELECT unnest(pg_blocking_pids(w.pid)) FROM pg_locks l JOIN pg_stat_activity w USING (pid)
        WHERE NOT l.granted AND l.waitstart < clock_timestamp() - interval '0.25 s'
            AND w.datname = current_database() AND w.application_name = 'djbus worker'
    ) ORDER BY a.xact_start LIMIT 1
"""


class Obstacle(NamedTuple):
    reason: Reason
    # Whether it stops workers, and so is the reason of their jobs.
    stops_jobs: bool
    # The pids of the workers that it stops, unless it stops them all.
    workers: frozenset[int] | None = None


@remembered
def read(snapshot: Snapshot) -> list[Obstacle]:
    return [*_of_locks(snapshot), *_of_server(snapshot)]


def reasons(snapshot: Snapshot) -> list[Reason]:
    return [obstacle.reason for obstacle in read(snapshot)]


def _meanwhile() -> Phrase:
    return say(_("Meanwhile workers keep the outcomes of finished jobs, and claim no more."))


def _of_locks(snapshot: Snapshot) -> Iterator[Obstacle]:
    locks = table_locks.read(snapshot.rows, snapshot.schema)
    awaited = {row[0]: Transaction(*row) for row in snapshot.rows(_AWAITED)}
    for lock in locks:
        is_awaited = awaited.pop(lock.holder.pid, None) is not None
        if lock.holder.has_lasted or snapshot.is_locked_out:
            stops_jobs = is_awaited or not _ON_EVERY_PATH.isdisjoint(lock.tables)
            phrase = lock.sentence() + lock.holder.remedy() + (_meanwhile() if stops_jobs else None)
            facts = {"tables": list(lock.tables), **lock.holder.facts()}
            verdict: Verdict = "stalled" if stops_jobs else "degraded"
            yield Obstacle(finding(verdict, "table_locked", phrase, **facts), stops_jobs)
    for holder in awaited.values():
        if holder.has_lasted:
            phrase = say(_("%(who)s holds a lock that a worker waits for."), who=holder.subject())
            phrase = phrase + holder.remedy() + _meanwhile()
            yield Obstacle(finding("stalled", "worker_blocked", phrase, **holder.facts()), True)


def _of_server(snapshot: Snapshot) -> Iterator[Obstacle]:
    [(is_read_only, notices, setting, used, most)] = snapshot.rows(_SERVER, [refusals.PREFIX])
    refused: dict[str, list[tuple[str, int]]] = {}
    for notice in filter(None, map(refusals.NAME.fullmatch, notices)):
        state, role, pid = notice.groups()
        refused.setdefault(state, []).append((role, int(pid)))
    if is_read_only:
        refused.pop(errors.ReadOnlySqlTransaction.sqlstate or "", None)
        phrase = _read_only() + _meanwhile()
        yield Obstacle(finding("stalled", "read_only", phrase), True)
    for state, processes in refused.items():
        roles = {role for role, _pid in processes}
        # A worker may not claim once its supervisor's heartbeats have stopped.
        stops_jobs = not roles.isdisjoint({"worker", "supervisor"})
        workers = frozenset(pid for role, pid in processes if role == "worker")
        reason = _refusal(state, processes[0][0], stops_jobs)
        yield Obstacle(reason, stops_jobs, None if "supervisor" in roles else workers)
    if used >= most:
        pattern = _(
            "All %(n)s connections that %(setting)s allows are in use. A process or a job that "
            "needs a new one cannot start."
        )
        phrase = say(pattern, n=number(most), setting=Name(setting))
        yield Obstacle(finding("degraded", "connections_used_up", phrase, limit=most), False)


def _read_only() -> Phrase:
    pattern = _("The database is read-only: it is a standby, or %(setting)s is on.")
    return say(pattern, setting=Name("default_transaction_read_only"))


def _refusal(state: str, role: str, stops_jobs: bool) -> Reason:
    try:
        error = errors.lookup(state)
    except KeyError:
        error = errors.DatabaseError
    if error is errors.DiskFull:
        code = "disk_full"
        phrase = say(_("The database's disk is full. Free some space, or add some."))
    elif error is errors.ReadOnlySqlTransaction:
        code = "read_only"
        phrase = _read_only()
    elif error in (errors.UndefinedFunction, errors.UndefinedTable, errors.UndefinedColumn):
        code = "not_migrated"
        pattern = _("The database lacks routines or tables that a %(role)s needs. Run %(command)s.")
        phrase = say(pattern, role=role_in_words(role), command=Name("manage.py migrate"))
    else:
        code = "database_refuses"
        pattern = _("The database keeps refusing a %(role)s, with %(error)s. Read its log.")
        phrase = say(pattern, role=role_in_words(role), error=Name(error.__name__))
    phrase += _meanwhile() if stops_jobs else None
    return finding("stalled" if stops_jobs else "degraded", code, phrase, sqlstate=state)

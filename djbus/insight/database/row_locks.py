"""Jobs whose rows an open transaction has locked. Workers and schedulers skip such a job."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from djbus.conf.language import gettext as _
from djbus.conf.language import ngettext
from djbus.insight.base.reasons import Reason, finding
from djbus.insight.base.snapshot import Snapshot, remembered
from djbus.insight.base.table_locks import TRANSACTION, Transaction
from djbus.insight.base.wording import JobId, Phrase, listed, number, say
from djbus.store.arrays import integers, texts

_MOST_NAMED = 3
# The transactions that may have locked a row, the one with the newest id first.
_WRITERS = f"""
    SELECT age(a.backend_xid), a.wait_event_type = 'Lock', {TRANSACTION} FROM pg_stat_activity a
    WHERE a.backend_xid IS NOT NULL AND a.datname = current_database() AND a.pid IN (
        SELECT l.pid FROM pg_locks l WHERE l.relation = 'djbus_job'::regclass AND l.granted
            AND l.mode IN ('RowShareLock', 'RowExclusiveLock') AND l.pid <> pg_backend_pid()
    ) ORDER BY 1
"""
# A row's `xmax` is the transaction or the savepoint that last locked it, or else the number of a
# group of them. SQL cannot see which, so both readings are tried. Each is first shown to be in
# range, since its function would otherwise raise.
_LOCKERS = """
    SELECT j.id, age(locker.xid) FROM ({jobs}) j, LATERAL (
        SELECT j.xmax UNION ALL SELECT m.xid FROM (
            SELECT j.xmax AS multi WHERE mxid_age(j.xmax) BETWEEN 1
                AND (SELECT mxid_age(relminmxid) FROM pg_class WHERE oid = 'djbus_job'::regclass)
            OFFSET 0
        ) valid, pg_get_multixact_members(valid.multi) m
    ) locker (xid), (SELECT pg_snapshot_xmax(pg_current_snapshot()) AS xid) known
    WHERE NOT j.xmax = '0' AND CASE WHEN age(locker.xid) BETWEEN 1 AND %(oldest)s THEN
        pg_xact_status(
            (known.xid::text::bigint + age(known.xid::xid) - age(locker.xid))::text::xid8
        ) = 'in progress'
    END ORDER BY j.id
"""
_ASKED = "SELECT j.id, j.xmax FROM djbus_job j WHERE j.id = ANY (%(ids)s::bigint[])"
# A job that is skipped soon comes to be the first in its line.
_FOREMOST = """
    SELECT head.* FROM unnest(%(queues)s::text[]) q (name), LATERAL (
        SELECT j.id, j.xmax FROM djbus_job j WHERE j.state = 'ready' AND j.queue = q.name
        ORDER BY j.position LIMIT 100
    ) head UNION ALL (
        SELECT j.id, j.xmax FROM djbus_job j
        WHERE j.state IN ('scheduled', 'retrying') AND j.run_at <= now() ORDER BY j.run_at LIMIT 100
    ) UNION ALL (SELECT j.id, j.xmax FROM djbus_job j WHERE j.state = 'running' LIMIT 2000)
"""


class RowLock(NamedTuple):
    # There may be several for a lock taken in a savepoint, whose session PostgreSQL does not tell.
    suspects: Sequence[Transaction]

    def sentence(self, job: int) -> Phrase:
        if len(self.suspects) > 1:
            pids = [one.pid for one in self.suspects]
            pattern = _("The transaction of one of the sessions %(pids)s has locked job %(job)s.")
            named = listed(pids[:_MOST_NAMED], more=len(pids) > _MOST_NAMED)
            return say(pattern, pids=named, job=JobId(job))
        pattern = _("%(who)s has locked job %(job)s.")
        return say(pattern, who=self.suspects[0].subject(), job=JobId(job))

    def facts(self) -> dict[str, Any]:
        return self.suspects[0].facts() if len(self.suspects) == 1 else {"pid": None}


@remembered
def _writers(snapshot: Snapshot) -> dict[int, Transaction | None]:
    """By the age of its id. None is one of djbus's own that is brief, or waits for another's lock.

    Such a transaction is how jobs move, and ending it would free none.
    """
    found: dict[int, Transaction | None] = {}
    for age, is_blocked, *rest in snapshot.rows(_WRITERS):
        one = Transaction(*rest)
        lingers = one.seconds and one.has_lasted and not is_blocked
        found[age] = one if lingers or not one.application.startswith("djbus ") else None
    return found


def _among(snapshot: Snapshot, jobs: str, **arguments: object) -> dict[int, RowLock]:
    writers = _writers(snapshot)
    oldest = max((age for age, one in writers.items() if one), default=0)
    locks = {}
    for job, age in snapshot.rows(_LOCKERS.format(jobs=jobs), {**arguments, "oldest": oldest}):
        older = [one for its_age, one in writers.items() if its_age > age]
        if suspects := list(filter(None, [writers[age]] if age in writers else older)):
            locks[job] = RowLock(suspects)
    return locks


def of_jobs(snapshot: Snapshot, jobs: Iterable[int]) -> dict[int, RowLock]:
    return _among(snapshot, _ASKED, ids=integers(jobs))


def reasons(snapshot: Snapshot, queues: Iterable[str]) -> Iterator[Reason]:
    if not any(one and one.has_lasted for one in _writers(snapshot).values()):
        return
    found = _among(snapshot, _FOREMOST, queues=texts(queues))
    if jobs := [job for job, lock in found.items() if any(one.has_lasted for one in lock.suspects)]:
        pattern = ngettext(
            "%(n)s job is held up by an open transaction.",
            "%(n)s jobs are held up by an open transaction.",
            len(jobs),
        )
        lock = found[jobs[0]]
        phrase = say(pattern, n=number(len(jobs))) + lock.sentence(jobs[0])
        phrase += lock.suspects[0].remedy() if len(lock.suspects) == 1 else None
        yield finding("degraded", "job_locked", phrase, jobs=len(jobs), **lock.facts())

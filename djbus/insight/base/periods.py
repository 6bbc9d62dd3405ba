"""Conditions on when jobs were enqueued that an index can follow.

No index has that time, but ids rise with it. So a binary search over the ids finds where a period
starts or ends, and a list need not read past that.
"""

from datetime import datetime, timedelta

from django.db.models import Q

from djbus.insight.base.snapshot import Snapshot

# Ids and times are only roughly in step: a bulk insert reads the clock before it takes its ids, and
# a server's clock can be set back.
_SLACK = timedelta(minutes=10)
_FIRST_FROM = " UNION ALL ".join(
    f"(SELECT j.id, j.enqueued_at FROM {table} j WHERE j.id >= m.middle ORDER BY j.id LIMIT 1)"
    for table in ("djbus_job", "djbus_finishedjob", "djbus_deadjob")
)
_SEARCH = f"""
    WITH RECURSIVE halves (low, high, bounded) AS (
        SELECT 0::bigint, pg_sequence_last_value('djbus_job_id_seq'), false
        UNION ALL
        SELECT CASE WHEN early THEN middle ELSE low END, CASE WHEN early THEN high ELSE middle END,
            bounded OR NOT early
        FROM halves, LATERAL (SELECT (low + high) / 2) m (middle), LATERAL (
            SELECT coalesce(bool_and(enqueued_at < %s), false)
            FROM (SELECT enqueued_at FROM ({_FIRST_FROM}) firsts ORDER BY id LIMIT 1) first
        ) e (early)
        WHERE high - low > 20000
    )
    SELECT max(low), min(high) FILTER (WHERE bounded) FROM halves
"""


def since(snapshot: Snapshot, moment: datetime) -> Q:
    [(low, _)] = snapshot.rows(_SEARCH, [moment - _SLACK])
    return Q(enqueued_at__gte=moment, id__gte=low)


def until(snapshot: Snapshot, moment: datetime) -> Q:
    [(_, high)] = snapshot.rows(_SEARCH, [min(moment, snapshot.now) + _SLACK])
    return Q(enqueued_at__lt=moment) & (Q() if high is None else Q(id__lt=high))

"""Graphs of jobs in any states, without a worker."""

from django.db import connection

from djbus.models import Job
from tests.dashboard import rows


def after(needs, state="blocked", *, done=0, **fields):
    """A blocked one watches the first of its dependencies that is not `done`."""
    if state == "blocked":
        fields.update(limits=None, waits_on=f"after:{needs[done]}")
    job = rows.job(state, dependencies=len(needs), **fields)
    Job.objects.filter(pk=job, state="blocked").update(position=done)
    _tie([job] * len(needs), list(range(len(needs))), needs)
    return job


def each_after(need, many, state="ready", **fields):
    ids = rows.jobs(many, state, dependencies=1, **fields)
    _tie(ids, [0] * many, [need] * many)
    return ids


def chain(first, links):
    ids = [first]
    for _ in range(links):
        ids.append(after([ids[-1]]))
    return ids


def _tie(jobs, ranks, needs):
    with connection.cursor() as cursor:
        cursor.execute(
            "INSERT INTO djbus_dependency (job_id, rank, needs) "
            "SELECT * FROM unnest(%s::bigint[], %s::integer[], %s::bigint[])",
            [jobs, ranks, needs],
        )

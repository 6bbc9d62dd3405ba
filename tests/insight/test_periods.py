from datetime import timedelta

import pytest

from djbus import testing
from djbus.insight.base.snapshot import reading
from djbus.insight.jobs import filters
from djbus.models import FinishedJob, Job
from tests.project.tasks import noop
from tests.support.databases import query


@pytest.mark.django_db
def test_range_of_ids_narrows_a_period_and_leaves_out_none_of_its_jobs():
    for hour in range(12):
        noop.using(delay=10**6 * (hour % 2)).enqueue()
        testing.drain()
        testing.advance(timedelta(hours=1))
        query("SELECT setval('djbus_job_id_seq', nextval('djbus_job_id_seq') + 50000)")

    def found(condition):
        return sum(table.objects.filter(condition).count() for table in (Job, FinishedJob))

    with reading() as snapshot:
        for hours in range(13):
            moment = snapshot.now - timedelta(hours=hours + 0.5)
            since, until = filters.since(snapshot, moment), filters.until(snapshot, moment)

            assert (found(since), found(until)) == (hours, 12 - hours)
            width = dict(until.children).get("id__lt", 0) - dict(since.children)["id__gte"]
            assert 0 < width <= 20_000

from datetime import timedelta

import pytest
from django.db.models.functions import Now

import djbus
from djbus.models import Gauge
from tests.dashboard import rows
from tests.insight import fleet
from tests.tasks.samples import echo


@pytest.mark.django_db
@pytest.mark.parametrize("swinging_rate", [0, 0.001, 0.25])
def test_estimate_in_a_slow_queue_follows_the_half_hour_not_the_gauge(swinging_rate):
    fleet.worker()
    *_, last = djbus.enqueue_many([djbus.job(echo)] * 101)
    Gauge.objects.create(
        name="default", read_at=Now(), ready=101, ended=0, rate=swinging_rate, trend=0
    )
    rows.figures(queue="default", minutes=25)
    rows.Rollup.objects.update(succeeded=5, failed=0, dead=0)

    eight_hours = timedelta(minutes=5 * 100).total_seconds()
    assert djbus.why(last).facts["starts_in"] == pytest.approx(eight_hours, rel=0.1)

"""Jobs that are at a step, without a worker. Each function gives the job's id."""

from djbus.models import EventWait, Step
from djbus.steps.backfill import Place
from tests.dashboard import rows


def _step(job, number, kind, name, state, **fields):
    usual = {"occurrence": 0, "claim": 1, "started_at": rows.ago(seconds=30)}
    Step.objects.create(
        job_id=job, number=number, kind=kind, name=name, state=state, **usual, **fields
    )


def sleeping():
    job = rows.job("scheduled", cause="sleeping", claim=1)
    _step(job, 1, "sleep", "cool off", "parked", until=rows.ago(hours=-1))
    return job


def waiting(topics=("orders.7.approved",)):
    job = rows.job("scheduled", cause="waiting_for_event", claim=1)
    wait = {"until": rows.ago(hours=-1), "detail": {"topics": topics}}
    _step(job, 1, "receive", topics[0], "parked", **wait)
    EventWait.objects.bulk_create(EventWait(job_id=job, topic=one, step=1) for one in topics)
    return job


def dead_at_a_row(name="slugs"):
    job = rows.job("dead")
    _step(job, 1, "step", "prepare", "done", result="null", finished_at=rows.ago(seconds=29))
    place = Place(10, 6, "6", row={"label": "shop.Product 7", "cursor": "7"})
    _step(job, 2, "each", name, "failed", error_class=rows.ERROR, message="bad", detail=vars(place))
    return job

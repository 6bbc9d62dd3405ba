"""What is kept with an event, and what goes with its deliveries."""

import pytest

import djbus
from djbus import testing
from djbus.db.caller import Caller
from djbus.models import DeadJob, FailedEvent, FinishedJob, Job, PublishedEvent
from djbus.operations import events
from djbus.store import upkeep

pytestmark = pytest.mark.django_db


class Tenant:
    name = "operator"

    def on_enqueue(self, job):
        job.labels["tenant"] = self.name


@pytest.mark.parametrize("earlier", [None, {}, {"labels": {"own": "{event.topic}"}}])
def test_replay_has_the_publishers_labels(subscribe, settings, monkeypatch, earlier):
    settings.DJBUS = {"MIDDLEWARE": [f"{__name__}.Tenant"]}
    if earlier is not None:
        subscribe("earlier", "paid", keep=0, **earlier)
    with monkeypatch.context() as request:
        request.setattr(Tenant, "name", "acme")
        djbus.publish("paid")
    testing.drain()
    subscribe("later", "paid")

    events.replay(PublishedEvent.objects.get().id, "later", "ana")

    assert Job.objects.get().labels == {"tenant": "acme"}
    assert [event.labels for event in PublishedEvent.objects.all()] == [{"tenant": "acme"}] * 2


def abort(event):
    raise djbus.Abort("the card 4242 is stolen")


@pytest.mark.parametrize("keep", [{}, {"keep": 0}])
@pytest.mark.parametrize("mend", ["handled", "edited"])
def test_failures_go_with_a_delivery_that_an_operator_has_mended(subscribe, keep, mend):
    if mend == "handled":
        subscribe("crm", "paid", then=abort, **keep)
    else:
        subscribe("crm", "paid", labels={"order": "{event.payload[id]}"}, **keep)
    djbus.publish("paid", {})
    testing.drain(raise_errors=False)
    job = DeadJob.objects.get().id
    assert FailedEvent.objects.count() == 1

    if mend == "handled":
        events.mark_handled(job, "ana")
    else:
        events.edit(job, {"id": 7}, "ana")
        assert testing.drain() == 1
    upkeep.prune(Caller(), 0)

    assert not any(one.objects.exists() for one in (FinishedJob, FailedEvent, PublishedEvent))

import re
from datetime import timedelta
from pathlib import Path

import pytest
from django.apps import apps
from django.utils import timezone

import djbus
from djbus import models, testing
from djbus.db import Call
from djbus.db.caller import Caller
from djbus.store import upkeep
from tests.project.tasks import noop
from tests.support.waiting import wait_for
from tests.tasks.samples import fail

DAY = 86_400


def ago(days):
    return timezone.now() - timedelta(days=days)


def names(model):
    return sorted(model.objects.values_list("name", flat=True))


def test_every_model_has_a_stated_retention():
    manual = (Path(djbus.__file__).parents[1] / "docs/database.md").read_text()
    rows = re.findall(
        r"(?m)^\| (`.*?) \| \S", manual.partition("## Retention")[2].split("\n## ")[0]
    )

    stated = set(re.findall(r"`(\w+)`", " ".join(rows)))

    assert stated == {model.__name__ for model in apps.get_app_config("djbus").get_models()}


def test_dead_jobs_stay_unless_keep_dead_is_set(db, settings):
    dead = fail.using(max_attempts=1).enqueue()
    dependant = noop.using(after=[dead]).enqueue()
    testing.drain(raise_errors=False)
    testing.advance(400 * DAY)
    settings.DJBUS = {"KEEP_DEAD": 401 * DAY}
    testing.advance(1)
    assert djbus.why(dead).code == "dead"

    testing.advance(DAY)
    testing.drain()

    assert (djbus.why(dead).code, djbus.why(dead).facts["by"]) == ("discarded", "KEEP_DEAD")
    assert djbus.why(dependant).code == "cancelled"
    testing.advance(8 * DAY)
    assert not models.FailedEvent.objects.exists()


def test_scheduler_discards_the_dead_and_fingerprints_those_that_stay(runbus):
    dead, recent = (fail.using(max_attempts=1).enqueue() for _ in range(2))
    testing.drain(raise_errors=False)
    fingerprint = models.DeadJob.objects.get(id=recent.id).fingerprint
    models.DeadJob.objects.update(fingerprint=None)
    models.DeadJob.objects.filter(id=dead.id).update(finished_at=ago(2))

    runbus("--only", "scheduler", DJBUS={"KEEP_DEAD": DAY})

    wait_for(lambda: djbus.why(dead).code == "discarded")
    wait_for(lambda: models.DeadJob.objects.get().fingerprint == fingerprint)


@pytest.mark.parametrize(("kind", "model"), [("queue", models.Queue), ("task", models.TaskPause)])
def test_ended_pauses_are_forgotten_and_lasting_ones_are_not(db, kind, model):
    for name, until in {"a.lasting": None, "a.resumed": None, "a.lapsed": 60}.items():
        djbus.pause(**{kind: name}, until=until)
    djbus.resume(**{kind: "a.resumed"})
    testing.advance(89 * DAY)
    upkeep.prune_statistics(Caller())
    assert len(names(model)) == 3

    testing.advance(2 * DAY)
    upkeep.prune_statistics(Caller())

    assert names(model) == ["a.lasting"]


def test_quiet_queues_go_with_their_breakers_in_bounded_batches(db):
    for name, days in {"a": 91, "b": 91, "c": 91, "recent": 89}.items():
        models.Gauge.objects.create(name=name, read_at=ago(days), ready=0, ended=0, rate=0, trend=0)
        models.Breaker.objects.create(kind="queue", name=name, failures=1, trips=0)

    deleted = [Caller().run(Call("prune_statistics", [2]))[0][0][0] for _ in range(3)]

    assert deleted == [2, 1, 0]
    assert names(models.Gauge) == names(models.Breaker) == ["recent"]


def test_events_of_an_outbox_that_is_no_longer_relayed_start_to_grow_old(db):
    for alias, days in {"gone": 91, "failing": 0}.items():
        models.Relay.objects.create(alias=alias, looked_at=ago(days))
        models.PublishedEvent.objects.create(
            event_id=alias, outbox=alias, published_at=ago(100), deliveries=[]
        )

    upkeep.prune_statistics(Caller())
    testing.advance(8 * DAY)

    assert [one.outbox for one in models.PublishedEvent.objects.all()] == ["failing"]
    assert [one.alias for one in models.Relay.objects.all()] == ["failing"]

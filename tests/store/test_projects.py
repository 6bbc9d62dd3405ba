"""Projects that share a database retire only their own declarations."""

from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.test import override_settings
from django.utils import timezone

from djbus.conf import project
from djbus.db.caller import Caller
from djbus.models import Declaration, Manifest, Process
from djbus.runtime import manifest
from djbus.store import upkeep
from djbus.store.declarations import Declared

pytestmark = pytest.mark.django_db

CRM = Declared("subscriber", "crm", {"patterns": ["orders.#"], "queue_name": "crm_1"})
SIZES = Declared("parameters", "crm.sync", {})


def start(name, *declared):
    """The two projects have the same settings module, and no PROJECT."""
    with override_settings(SECRET_KEY=name):
        manifest.declare(Caller(), name, "", 600, declared)


def stop(name):
    Manifest.objects.filter(name=name).update(live_until=timezone.now() - timedelta(hours=1))
    manifest.reconcile(Caller())


def in_force(after):
    upkeep.shift_time(Caller(), after)
    manifest.reconcile(Caller())
    return set(Declaration.objects.filter(in_force=True).values_list("key", flat=True))


def test_declarations_outlast_their_projects_outage_until_it_runs_without_them():
    start("shop")
    start("crm", CRM, SIZES)
    stop("crm")
    assert in_force(after=86_400) == {"crm", "crm.sync"}

    upkeep.shift_time(Caller(), 86_400)
    start("crm", SIZES)
    assert in_force(after=3590) == {"crm", "crm.sync"}
    assert in_force(after=20) == {"crm.sync"}


def test_declaration_that_moves_to_another_project_becomes_its_own():
    start("shop", CRM)
    start("crm", CRM)
    start("shop")
    stop("crm")

    assert in_force(after=86_400) == {"crm"}


@pytest.mark.parametrize(
    ("served", "left"),
    [
        ("shop", {"crm", "crm.sync"}),
        ("cr__1", {"crm", "crm.sync"}),
        ("crm_*", {"crm.sync"}),
        ("*", set()),
    ],
)
def test_what_the_first_release_stored_belongs_to_whoever_serves_its_queue(served, left):
    start("crm", CRM, SIZES)
    Manifest.objects.all().delete()
    Declaration.objects.update(project=None)
    start("shop")
    now, sizes = timezone.now(), {"pid": 1, "threads": 1, "lease": timedelta(minutes=9)}
    state = {"ready": True, "draining": False, "started_at": now, "beat_at": now}
    Process.objects.create(id="w", role="worker", queues=[served], **sizes, **state)

    assert in_force(after=86_400) == left


def test_operator_retires_the_subscriber_of_a_project_that_is_gone():
    start("shop")
    start("crm", CRM)
    with pytest.raises(CommandError, match="Running code declares"):
        call_command("bus", "subscribers", "retire", "crm", "--yes")
    stop("crm")
    call_command("bus", "subscribers", "retire", "crm", "--yes")

    assert in_force(after=120) == set()


def test_setting_names_the_project(settings):
    settings.DJBUS = {"PROJECT": "shop"}

    assert project.name() == "shop"

"""Projects that share a database retire only their own declarations."""

from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.test import modify_settings, override_settings
from django.utils import timezone

from djbus.conf import project
from djbus.db.caller import Caller
from djbus.models import Declaration, Manifest, Process, Rollup
from djbus.runtime import manifest
from djbus.store import upkeep
from djbus.store.fleet.declarations import Declared

pytestmark = pytest.mark.django_db

CRM = Declared("subscriber", "crm", {"patterns": ["orders.#"], "queue_name": "crm_1"})
SIZES = Declared("parameters", "crm.sync", {})


def start(name, *declared, project=None):
    with override_settings(DJBUS={"PROJECT": project or name}):
        manifest.declare(Caller(), name, "", 600, declared)


def serve(queue):
    now, sizes = timezone.now(), {"pid": 1, "threads": 1, "lease": timedelta(minutes=9)}
    state = {"ready": True, "draining": False, "started_at": now, "beat_at": now}
    Process.objects.create(id=queue, role="worker", queues=[queue], **sizes, **state)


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
    serve(served)

    assert in_force(after=86_400) == left


@pytest.mark.parametrize(
    ("named", "ran_in", "served"),
    [("mail", "a", "mail"), (None, "a", "a"), (None, None, "default")],
)
def test_entry_of_the_first_release_is_retired_by_workers_of_named_queues(named, ran_in, served):
    call = {"task": "crm.sync", "queue_name": named}
    start("crm", Declared("entry", "nightly", {"call": call}))
    Manifest.objects.all().delete()
    Declaration.objects.update(project=None)
    if ran_in:
        sums = (
            "succeeded",
            "failed",
            "dead",
            "dropped",
            "timed_runs",
            "run_seconds",
            "longest_run",
        )
        where = {"span": 60, "start": timezone.now(), "queue": ran_in, "task": "crm.sync"}
        Rollup.objects.create(**where, **dict.fromkeys(sums, 1))
    start("shop")
    serve("shop")
    assert in_force(after=86_400) == {"nightly"}

    serve(served)
    assert in_force(after=86_400) == set()


def test_project_with_a_new_secret_key_retires_what_it_removed(settings):
    manifest.declare(Caller(), "before", "", 600, [CRM])
    stop("before")
    settings.SECRET_KEY = "rotated"
    manifest.declare(Caller(), "after", "", 600, [])

    assert in_force(after=3590) == {"crm"}
    assert in_force(after=20) == set()


@pytest.mark.parametrize(
    ("successor", "served", "left"),
    [
        ("renamed.settings#apps", "crm_1", set()),
        ("config.settings#more", "*", set()),
        ("config.settings#more", "shop", {"crm"}),
        ("shop.settings#more", "*", {"crm"}),
    ],
)
def test_project_whose_name_changed_by_half_is_known_by_its_queues(successor, served, left):
    start("before", CRM, project="config.settings#apps")
    stop("before")
    start("after", project=successor)
    serve(served)

    assert in_force(after=86_400) == left


def test_projects_with_one_settings_module_differ_by_their_apps():
    before = project.name()
    with modify_settings(INSTALLED_APPS={"append": "django.contrib.syndication"}):
        assert project.name() != before
        assert project.name().split("#")[0] == before.split("#")[0]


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

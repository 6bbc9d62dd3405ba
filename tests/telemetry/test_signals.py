"""The signals of an operator's rarer actions. The others are tested beside their features."""

import pytest

from djbus import signals
from djbus.models import Job
from djbus.operations import events, limits
from tests.dashboard import event_rows, rows
from tests.dashboard.conftest import no_own_subscribers  # noqa: F401

pytestmark = pytest.mark.django_db


@pytest.fixture
def received():
    found = []

    def note(signal, sender, task_result, **given):
        found.append((signal, int(task_result.id), given))

    watched = (signals.key_released, signals.delivery_rerouted, signals.delivery_marked_handled)
    for signal in watched:
        signal.connect(note)
    yield found
    for signal in watched:
        signal.disconnect(note)


def test_releasing_a_key_tells_which_and_by_whom(received):
    job = rows.job(unique="shop:7")

    limits.release("unique:shop:7", job, "ana")

    assert received == [
        (signals.key_released, job, {"kind": "unique", "key": "shop:7", "by": "ana"})
    ]


def test_a_delivery_tells_that_it_was_rerouted_and_marked_handled(received):
    event_rows.register("hooks.crm", "orders.#")
    event_rows.publish()
    event_rows.register("hooks.erp", "orders.#")
    job = Job.objects.get().id

    events.reroute(job, "hooks.erp", "ana")
    events.mark_handled(job, "bo")

    assert received == [
        (signals.delivery_rerouted, job, {"former": "hooks.crm", "by": "ana"}),
        (signals.delivery_marked_handled, job, {"by": "bo"}),
    ]

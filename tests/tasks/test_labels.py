"""Labels, and the rest of what a task can learn from `current_job()`."""

from uuid import UUID

import pytest

import djbus
from djbus.models import DeadJob, FinishedJob, Job
from tests.tasks.samples import echo, fail, run

pytestmark = pytest.mark.django_db


@djbus.task(labels={"shop": "{shop_id}", "place": "{order[city]}/{zone}", "version": 2})
def ship(order, shop_id, zone="eu"):
    return dict(djbus.current_job().labels)


@djbus.task(takes_context=True, labels={"who": "{name}"})
async def introduce(context, **kwargs):
    job = djbus.current_job()
    return job.id, job.queue_name, job.attempt, job.max_attempts, dict(job.labels)


def test_templates_are_filled_however_the_arguments_were_passed():
    order, shop = {"city": "Zürich"}, UUID(int=7)
    expected = {"shop": str(shop), "place": "Zürich/eu", "version": "2"}

    assert run(ship.enqueue(order, shop)).return_value == expected
    assert run(ship.enqueue(shop_id=shop, order=order)).return_value == expected


def test_using_adds_to_the_declared_labels():
    task = ship.using(labels={"shop": "other", "braces": "{{}}"})

    assert run(task.enqueue({"city": "{zone}"}, 1)).return_value == {
        "shop": "other",
        "place": "{zone}/eu",
        "version": "2",
        "braces": "{}",
    }


def test_labels_stay_with_an_ended_job():
    echo.using(labels={"n": "{value}"}).enqueue(1)
    run(fail.using(labels={"n": 2}, max_attempts=1).enqueue())

    assert (FinishedJob.objects.get().labels, DeadJob.objects.get().labels) == (
        {"n": "1"},
        {"n": "2"},
    )


@pytest.mark.parametrize("template", ["{valeu}", "{}", "{0}", "{value", "{value.__class__}"])
def test_template_that_could_never_be_filled_is_refused_at_declaration(template):
    with pytest.raises(ValueError, match=r"label 'tag' of .*echo"):
        djbus.task(labels={"tag": template})(echo.func)


@pytest.mark.parametrize(
    ("template", "value"),
    [("{value[city]}", {}), ("{value:d}", "a"), ("{value}", "x" * 201), ("{value:c}", 0)],
)
def test_label_that_does_not_fit_the_arguments_refuses_the_job(template, value):
    with pytest.raises(ValueError, match="label 'tag'"):
        echo.using(labels={"tag": template}).enqueue(value)

    assert not Job.objects.exists()


def test_number_of_labels_is_bounded():
    with pytest.raises(ValueError, match="more than 32 labels"):
        echo.using(labels={f"label {n}": "x" for n in range(33)}).enqueue()


def test_current_job_describes_the_job_in_async_code_too():
    result = run(introduce.using(queue_name="mail").enqueue(name="Ada"))

    assert result.return_value == (result.id, "mail", 1, 5, {"who": "Ada"})


def test_there_is_no_current_job_once_it_has_ended():
    run(fail.enqueue())

    assert djbus.current_job(None) is None
    with pytest.raises(djbus.BusError, match="outside a job"):
        djbus.current_job()

import pytest

from djbus.events.subscribers import Subscriber
from djbus.tasks.definition import Task, unchecked, undeclared
from tests.tasks.samples import echo


@pytest.mark.parametrize("kind", [Task, Subscriber])
def test_tasks_that_differ_only_in_labels_do_not_collide_in_caches(kind):
    task = undeclared(kind, func=echo.func, patterns=())

    assert len({hash(unchecked(kind, task, labels={"n": str(n)})) for n in range(100)}) == 100


def test_order_of_labels_does_not_count():
    assert len({echo.using(labels={"a": 1, "b": 2}), echo.using(labels={"b": 2, "a": 1})}) == 1

import pytest

import djbus
from tests.contrib.celery import run_tasks as tasks

pytestmark = pytest.mark.django_db


@tasks.task(bind=True)
def bill(self, order_id, shop=None): ...


def test_a_celery_task_is_found_by_its_parameters(admin_client):
    bill.delay(17)
    bill.delay(order_id=17)
    bill.delay(3, 17)

    found = djbus.jobs(task=bill, args={"order_id": 17})
    assert [(one.args, one.kwargs) for one in found] == [([], {"order_id": 17}), ([17], {})]
    assert admin_client.get("/bus/jobs/?arg=order_id=17").text.count("bill(order_id=17)") == 2

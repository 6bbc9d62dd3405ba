"""A wake-up is taken only after its commit, when a publish that raced with it can be seen."""

import pytest
from django.db import transaction

from djbus.db.caller import Caller
from djbus.models import Wakeup
from djbus.workflows import followups


@pytest.mark.django_db(transaction=True)
def test_worker_leaves_the_wakeup_of_its_own_transaction_for_another_round():
    Wakeup.objects.create(job_id=6)
    with transaction.atomic():
        Wakeup.objects.create(job_id=7)
        [rows] = Caller().run(followups.REQUEST)
    assert [one.job_id for one in Wakeup.objects.all()] == [7]
    assert followups.Round.of(rows).next_in == 0

    Caller().run(followups.REQUEST)
    assert not Wakeup.objects.exists()

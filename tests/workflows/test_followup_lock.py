"""A round of follow-ups that meets another's lock comes back only if there is work."""

import math

from django.db import transaction

from djbus.db.caller import Caller
from djbus.models import Followup
from djbus.workflows import followups
from tests.support.databases import query
from tests.support.threads import in_another_thread


def test_round_asks_for_the_lock_only_if_there_is_work(transactional_db):
    def next_in():
        with transaction.atomic():
            query("SELECT pg_advisory_xact_lock(hashtext('djbus followups'), 0)")
            return in_another_thread(lambda: followups.run(Caller())).next_in

    assert next_in() == math.inf
    Followup.objects.create(job_id=1)
    assert next_in() <= followups.PROMPT
    assert followups.run(Caller()).next_in == math.inf
    assert not Followup.objects.exists()

"""A worker's calls to the store, made one at a time, and with no sweep unless a test asks."""

from djbus.db.caller import Caller
from djbus.limits import waking
from djbus.models import Job
from djbus.store import claims, outcomes, positions
from djbus.store.claims import Range
from djbus.store.outcomes import Failure, Setback, Success
from tests.support.databases import query

FAILURE = Failure("builtins.OSError", "no", "Traceback")


class Desk:
    def __init__(self, link=None, name="desk", queue="default"):
        self.link, self.name = link or Caller(), name
        self.ranges = [Range(queue, 0, positions.END)]
        self.admit_result = None
        # The claims whose outcomes the last call did not store: they were fenced or locked.
        self.unstored = []

    def request(self, limit, **options):
        return claims.request(self.name, limit, self.ranges, registered=False, **options)

    def claim(self, limit=100, *, after=(), freed=(), **options):
        """Stores the outcomes `after` and claims, in one transaction."""
        keys = {key for claim, _ in after for key in (claim.keys or "").split("\n") if key}
        outcome_batch = outcomes.OutcomeBatch([outcome for _, outcome in after])
        request = self.request(limit, freed={*keys, *freed}, **options)
        *results, rows = self.link.run(*outcome_batch.calls(), request)
        outcome_batch.read(results)
        self.unstored = [claim for claim, _ in after if claim.id not in outcome_batch.written]
        result = claims.receive(self.name, rows)
        self.admit_result = result.admit_result
        return result.claims

    def finish(self, *held, limit=100):
        return self.claim(limit, after=[(one, Success(*one[:2], 0, 1, None)) for one in held])

    def fail(self, claim, delay=0):
        return self.claim(after=[(claim, Setback(*claim[:2], "failed", delay, 0, 1, FAILURE))])

    def bury(self, claim):
        death = Setback(*claim[:2], "dead", 0, 0, 1, FAILURE, "exhausted")
        return self.claim(after=[(claim, death)])

    def wake(self, *keys):
        """Wake the waiters of these keys, as a scheduler does on a hint."""
        while waking.wake(self.link, keys).admit_result.hints.due_in == 0:
            keys = ()

    def park_all(self):
        """Claim until no job is ready. Gives the jobs that fit; the others are now parked."""
        taken = []
        while Job.objects.filter(state="ready", queue=self.ranges[0].queue).exists():
            taken += self.claim(2500)
        return taken


def ids(jobs):
    return [int(getattr(job, "id", job)) for job in jobs]


def versions():
    """An entry for each waiter's row, which changes whenever that row is written."""
    return set(query("SELECT id, ctid::text, xmin::text FROM djbus_job WHERE state = 'blocked'"))

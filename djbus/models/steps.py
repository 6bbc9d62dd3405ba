"""The steps of jobs, and what wakes a job that waits at one."""

from django.db import models
from django.db.models import Q

from djbus.models.base import BusModel, NameField, index


class Step(BusModel):
    """One step of a job. It is deleted with its job."""

    class Kind(models.TextChoices):
        STEP = "step"
        SLEEP = "sleep"
        RECEIVE = "receive"
        CALL = "call"
        EACH = "each"

    class State(models.TextChoices):
        # It has begun to wait, or is an `each` with pages left.
        OPEN = "open"
        # The job was suspended here, under this step's `claim`.
        PARKED = "parked"
        # It raised, and runs again in the next attempt.
        FAILED = "failed"
        # It raised, and the task went on. A replay raises the same error.
        CAUGHT = "caught"
        DONE = "done"

    pk = models.CompositePrimaryKey("job_id", "number")
    job_id = models.BigIntegerField()
    # Rises in the order in which the job first reached its steps.
    number = models.IntegerField()
    # A replay knows a step by these three. `occurrence` counts its namesakes from 0.
    kind = models.TextField(choices=Kind)
    name = models.TextField()
    occurrence = models.IntegerField()
    state = models.TextField(choices=State)
    # The job's claim number at the last write.
    claim = models.IntegerField()
    started_at = models.DateTimeField()
    finished_at = models.DateTimeField(null=True)
    # The end of a sleep, or the timeout of a receive.
    until = models.DateTimeField(null=True)
    # JSON text. A call has a list, even for one child.
    result = models.TextField(null=True)  # noqa: DJ001
    error_class = models.TextField(null=True)  # noqa: DJ001
    message = models.TextField(null=True)  # noqa: DJ001
    # The `PublishedEvent` that a receive was given or, until it is done, was woken by.
    event = models.BigIntegerField(null=True)
    # The "topics" of a receive, the "children" of a call, the cursor of an `each`, and the "error"
    # of a step that raised. A call's "secret" has the place and id of each child with secrets.
    detail = models.JSONField(null=True)

    class Meta(BusModel.Meta):
        indexes = [index("djbus_step_event", "event", "job_id", where=Q(event__isnull=False))]

    def __str__(self) -> str:
        return f"step {self.name!r} of job {self.job_id}"


class EventWait(BusModel):
    """A topic that a suspended job waits on, at the step with the number `step`."""

    pk = models.CompositePrimaryKey("job_id", "topic")
    job_id = models.BigIntegerField()
    topic = NameField()
    step = models.IntegerField()

    class Meta(BusModel.Meta):
        indexes = [index("djbus_eventwait_topic", "topic", "job_id")]

    def __str__(self) -> str:
        return f"job {self.job_id} waits on {self.topic}"


class Wakeup(BusModel):
    """Something to look at after a commit. The routine `take_wakeups` reads and deletes it."""

    id = models.BigAutoField(primary_key=True)
    # Events were published on these topics. Their waiters up to the id `above` are dealt with.
    topics = models.JSONField(null=True)
    above = models.BigIntegerField(null=True)
    # This job has begun to wait for an event, or was dropped and leaves `children` to cancel.
    job_id = models.BigIntegerField(null=True)
    children = models.JSONField(null=True)

    def __str__(self) -> str:
        return f"wake-up {self.pk}"

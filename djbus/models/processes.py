"""The live processes, and what each version of the project's code has declared."""

from django.db import models

from djbus.models.base import BusModel, NameField


class Process(BusModel):
    """A live process of a web server, or of a `runbus`, whose supervisor sends its heartbeats."""

    class Role(models.TextChoices):
        SUPERVISOR = "supervisor"
        WORKER = "worker"
        SCHEDULER = "scheduler"
        WEB = "web"

    # "host:pid:nonce": jobs and failures name it, and it stays readable after the row is gone.
    id = NameField(primary_key=True)
    supervisor = NameField(null=True)
    role = models.TextField(choices=Role)
    host = models.TextField()
    pid = models.IntegerField()
    revision = models.TextField(blank=True)
    # The set of SQL routines that it calls, which `migrate` therefore keeps.
    routines = models.TextField(null=True)  # noqa: DJ001
    group = models.TextField(blank=True)
    queues = models.JSONField(default=list)
    threads = models.IntegerField()
    ready = models.BooleanField()
    draining = models.BooleanField()
    # What its supervisor has found: "stalled", "quiet", "deaf", "crashed", or why it is being
    # replaced. A child that has crashed keeps its row until its replacement has one.
    condition = models.TextField(null=True)  # noqa: DJ001
    # Its place under its supervisor, which its replacement takes over, and the crashes there.
    slot = models.TextField(null=True)  # noqa: DJ001
    restarts = models.JSONField(null=True)
    # The recycling limits and other unusual options of its group.
    setup = models.JSONField(null=True)
    # What an operator has asked of it: "quiet" or "stop".
    wish = models.TextField(null=True)  # noqa: DJ001
    wished_by = models.TextField(null=True)  # noqa: DJ001
    # The stacks of its jobs by id, as they were when last asked for.
    stacks_wanted = models.BooleanField(null=True)
    stacks = models.JSONField(null=True)
    stacks_at = models.DateTimeField(null=True)
    # Null where the process did not report it.
    memory = models.BigIntegerField(null=True)
    attempts = models.BigIntegerField(null=True)
    job_rate = models.FloatField(null=True)
    failure_rate = models.FloatField(null=True)
    # [done, total, note] by job id.
    progress = models.JSONField(null=True)
    lease = models.DurationField()
    started_at = models.DateTimeField()
    beat_at = models.DateTimeField()

    class Meta(BusModel.Meta):
        verbose_name_plural = "processes"

    def __str__(self) -> str:
        return f"{self.role} {self.id}"


class Declaration(BusModel):
    """One definition of one thing. Of those with the same kind and key, one is in force."""

    # A hash of the kind, the key and the definition.
    digest = NameField(primary_key=True)
    kind = models.TextField()
    key = NameField()
    definition = models.JSONField()
    introduced_at = models.DateTimeField()
    in_force = models.BooleanField()
    # The project whose `runbus` last had it. Only that project's omitting it retires it.
    project = models.TextField(null=True)  # noqa: DJ001
    # Null while a live process declares it.
    omitted_since = models.DateTimeField(null=True)

    class Meta(BusModel.Meta):
        constraints = [
            models.UniqueConstraint(
                name="djbus_declaration_in_force",
                fields=["kind", "key"],
                condition=models.Q(in_force=True),
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


class Manifest(BusModel):
    """All that the code of one `runbus` declares. Its supervisor keeps it live until it drains."""

    name = NameField(primary_key=True)
    revision = models.TextField(blank=True)
    # See `conf/project.py`. Release 0.1.0 leaves it null.
    project = models.TextField(null=True)  # noqa: DJ001
    digests = models.JSONField()
    live_until = models.DateTimeField()

    def __str__(self) -> str:
        return f"manifest of {self.revision or 'no revision'}"

"""The queues that are measured, one to a file."""

from pkgutil import resolve_name

from benchmarks.contenders.base import Contender

# Imported by name, so that a worker's memory holds no other contender's libraries.
CONTENDERS = {
    "djbus": "djbus:Djbus",
    "pgqueuer": "pgqueuer:Pgqueuer",
    "dj-queue": "dj_queue:DjQueue",
    "django-tasks-db": "django_tasks_db:DjangoTasksDb",
    "procrastinate": "procrastinate:Procrastinate",
    "celery": "celery:CeleryOnRedis",
    "djbus-celery": "djbus_celery:CeleryOnDjbus",
    "dbos": "dbos:Dbos",
    "django-absurd": "django_absurd:DjangoAbsurd",
    "bare-loop": "bare_loop:BareLoop",
}
STEP_PEERS = ("dbos", "django-absurd")
# Each of these takes part in one scenario, and in no other.
ONLY_IN = {**dict.fromkeys(STEP_PEERS, "steps"), "djbus-celery": "celery", "bare-loop": "realistic"}


def load(name: str) -> type[Contender]:
    return resolve_name(f"{__name__}.{CONTENDERS[name]}")

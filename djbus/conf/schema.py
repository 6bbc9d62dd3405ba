"""The keys of `DJBUS`, and their defaults."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from django.conf import settings
from django.db import connections
from django.utils.module_loading import import_string

from djbus.conf.alerts import Alerts
from djbus.conf.backoff import Backoff
from djbus.exceptions import NotConfigured


@dataclass(frozen=True)
class WorkerGroup:
    name: str = "default"
    queues: tuple[str, ...] = ("*",)
    processes: int = 1
    threads: int = 4
    coroutines: int | None = None
    strict: bool = False
    standby: float = 0
    drain: float | None = None
    max_jobs: int | None = None
    max_memory_mb: float | None = None
    max_lifetime: float | None = None
    # The keys that the settings or the command line gave.
    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    @classmethod
    def of(cls, name: str, given: Mapping[str, Any]) -> "WorkerGroup":
        return cls(name, **given, given=frozenset(given))

    def with_defaults(self, defaults: Mapping[str, Any]) -> "WorkerGroup":
        """A default number of processes suits only the default size of each."""
        kept = self.given | ({"processes"} if self.given & {"threads", "coroutines"} else set())
        return replace(self, **{key: value for key, value in defaults.items() if key not in kept})

    @property
    def job_slots(self) -> int:
        """The number of jobs that one process of the group runs at once."""
        return self.coroutines or self.threads

    @property
    def connections(self) -> int:
        """The most connections that the group's processes keep to djbus's database."""
        return self.processes * (1 + self.threads * (2 if self.coroutines else 1))

    def setup(self) -> dict[str, object]:
        shown = ("coroutines", "strict", "standby", "max_jobs", "max_memory_mb", "max_lifetime")
        return {name: value for name in shown if (value := getattr(self, name))}


@dataclass(frozen=True)
class Breaker:
    failures: int = 5
    pause: float = 30.0
    max_pause: float = 600.0
    per: str = "task"


@dataclass(frozen=True)
class Logs:
    level: int = 20
    max_bytes: int = 65_536


@dataclass(frozen=True)
class Streams:
    keep: float = 600.0
    expires: float = 86_400.0
    authorize: str | None = None

    def check(self) -> Callable[..., Any] | None:
        place = f'DJBUS["STREAMS"]["authorize"], {self.authorize!r},'
        try:
            found = import_string(self.authorize) if self.authorize else None
        except ImportError as error:
            raise NotConfigured(f"{place} cannot be imported: {error}") from error
        if self.authorize and not callable(found):
            raise NotConfigured(f"{place} is not a function.")
        return found


class TaskOptions(dict[object, object]):
    """`TASK_OPTIONS` as it was written. Reading it imports the project's code, so that waits."""

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            pickle.dumps(dict(self))
        except (pickle.PicklingError, AttributeError, TypeError):
            # A lambda cannot be sent to a child, which therefore takes it from its own settings.
            return _own_task_options, ()
        return TaskOptions, (dict(self),)


def _own_task_options() -> TaskOptions:
    return TaskOptions(getattr(settings, "DJBUS", {}).get("TASK_OPTIONS", {}))


@dataclass(frozen=True, eq=False)
class Settings:
    database: str = "default"
    max_attempts: int = 5
    backoff: Backoff = Backoff()  # noqa: RUF009
    middleware: tuple[str, ...] = ()
    lease: float = 20.0
    drain: float = 25.0
    timeout: float | None = None
    grace: float = 3.0
    breaker: Breaker | None = None
    poll: float = 1.0
    listen: bool | str = True
    keep_finished: float = 7 * 86_400.0
    keep_dead: float | None = None
    max_payload: int = 1_048_576
    # The first line covers all that Django's SafeExceptionReporterFilter hides.
    redact: tuple[str, ...] = (
        *("api", "auth", "token", "key", "secret", "pass", "signature", "cookie"),
        *("credential", "card_number", "cvv"),
    )
    metrics_token: str | None = field(default=None, repr=False)
    api_token: str | None = field(default=None, repr=False)
    api_payloads: bool = False
    revision: str | None = None
    project: str | None = None
    email_backend: str | None = None
    outbox: tuple[str, ...] = ("default",)
    logs: Logs | None = Logs()
    streams: Streams = Streams()
    alerts: Alerts = field(default_factory=Alerts)
    workers: tuple[WorkerGroup, ...] = (WorkerGroup(),)
    task_options: TaskOptions = field(default_factory=TaskOptions)
    # Entries stay unparsed here, so that a faulty one is skipped without failing the rest.
    deploy_tasks: Mapping[object, object] = field(default_factory=dict)
    recurring_tasks: Mapping[object, object] = field(default_factory=dict)

    @property
    def outboxes(self) -> tuple[str, ...]:
        others = (alias for alias in self.outbox if alias != self.database)
        # A project with no use for `default` leaves its entry empty, which has no vendor.
        return tuple(alias for alias in others if connections[alias].vendor != "unknown")

    def drain_of(self, group: WorkerGroup | None) -> float:
        return self.drain if group is None or group.drain is None else group.drain

    @property
    def listen_alias(self) -> str | None:
        if isinstance(self.listen, str):
            return self.listen
        return self.database if self.listen else None

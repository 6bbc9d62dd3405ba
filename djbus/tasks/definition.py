"""`djbus.Task`: Django's Task, with djbus's options."""

import inspect
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeAlias, TypeVar, Unpack

from djbus import compat
from djbus.conf.backoff import Backoff
from djbus.exceptions import InvalidOption
from djbus.limits.kinds import KINDS, Concurrency, Ordered, RateLimit, Unique
from djbus.tasks import options, templates
from djbus.tasks.ids import JobRef
from djbus.tasks.parameters import parameters_of

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T", bound="AnyTask")

if TYPE_CHECKING:
    AnyTask: TypeAlias = compat.Task[..., Any]
    _Base = compat.Task

    class Enqueued(compat.TaskResult[P, R]):
        duplicate: bool

else:
    AnyTask = compat.Task

    # Django's Task can be subscripted by type checkers only.
    class _Base(compat.Task, Generic[P, R]):
        pass


@dataclass(frozen=True, kw_only=True)
class Task(_Base[P, R]):
    """What `@djbus.task` makes. An option that is None follows the `DJBUS` setting."""

    max_attempts: int | None = None
    backoff: Backoff | None = None
    retry_on: tuple[type[BaseException], ...] | None = None
    atomic: bool = False
    keep: float | None = None
    aliases: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    delay: float | None = None
    expires: float | datetime | None = None
    timeout: float | None = None
    on_interrupt: str = "rerun"
    unique: Unique | None = None
    concurrency: Concurrency | None = None
    rate_limit: RateLimit | None = None
    ordered: Ordered | None = None
    on_failure: "AnyTask | str | None" = None
    # It differs from job to job, and the tasks of those jobs are otherwise one.
    after: tuple[str | int, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        _backends().validate(self)
        if self.atomic and inspect.iscoroutinefunction(self.func):
            raise InvalidOption(
                f"{self.module_path} is async, so it cannot be atomic: "
                "Django has no transactions in async code."
            )
        for key, template in self.labels.items():
            try:
                templates.check(template, parameters_of(self))
            except ValueError as error:
                raise InvalidOption(f"The label {key!r} of {self.module_path} {error}.") from None
        for option in KINDS:
            if (limit := getattr(self, option)) and isinstance(limit.key, str):
                try:
                    templates.check(limit.key, parameters_of(self), "labels")
                except ValueError as error:
                    which = f"The key of {type(limit).__name__} on {self.module_path}"
                    raise InvalidOption(f"{which} {error}.") from None

    def __reduce__(self) -> tuple[Any, ...]:
        # The function's own name leads to the task, so pickle cannot find the function itself.
        state = {one.name: getattr(self, one.name) for one in fields(self) if one.name != "func"}
        # Nor can it find a lambda in a limit, so those are taken from the declaration too.
        declared = getattr(sys.modules.get(self.func.__module__), self.func.__name__, None)
        for option in KINDS:
            if state[option] and state[option] is getattr(declared, option, None):
                del state[option]
        return _unpickle, (type(self), self.module_path, state)

    def using(
        self,
        *,
        run_after: datetime | None = None,
        delay: options.Duration | None = None,
        after: JobRef | Iterable[JobRef] | None = None,
        **changes: Unpack[options.JobOptions],
    ) -> Self:
        """This task with other options: `send.using(delay=30, max_attempts=1).enqueue(7)`."""
        owner = f"{self.module_path}.using()"
        if run_after is not None and delay is not None:
            raise InvalidOption(f"{owner} takes run_after or delay, not both.")
        given = {**changes, "run_after": run_after, "delay": delay, "after": after}
        clean = options.read(given, options.OF_USING, owner)
        if run_after is not None or delay is not None:
            clean = {"run_after": None, "delay": None, **clean}
        if "labels" in clean:
            clean["labels"] = {**self.labels, **clean["labels"]}
        return replace(self, **clean)

    def get_backend(self) -> compat.BaseTaskBackend:
        backend: compat.BaseTaskBackend = _backends().backend_for(self)
        return backend

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> "Enqueued[P, R]":
        """Make a job that runs this task, as part of the current transaction."""
        result: Enqueued[P, R] = _backends().enqueue(self, args, kwargs)
        return result

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> "Enqueued[P, R]":
        result: Enqueued[P, R] = await _backends().aenqueue(self, args, kwargs)
        return result


def _backends() -> Any:
    # The backend is written in terms of tasks, so a task can only reach it late.
    from djbus.tasks import routing

    return routing


def _unpickle(kind: type[T], path: str, state: dict[str, Any]) -> T:
    from djbus.tasks import registry

    return unchecked(kind, registry.at(path), **state)


def unchecked(kind: type[T], source: object, **changes: Any) -> T:
    """A task of this kind with the fields of `source`, that no backend was asked to validate.

    A stored job must stay readable after its queue has left QUEUES or its function has gone.
    """
    made = object.__new__(kind)
    for one in fields(kind):
        value = changes[one.name] if one.name in changes else getattr(source, one.name)
        object.__setattr__(made, one.name, value)
    return made

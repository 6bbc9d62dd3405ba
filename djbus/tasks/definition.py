"""`djbus.Task`: Django's Task, with djbus's options."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from functools import cached_property
from operator import attrgetter
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    ParamSpec,
    Self,
    TypeAlias,
    TypeVar,
    Unpack,
    cast,
)

from asgiref.sync import sync_to_async

from djbus import compat
from djbus.conf.backoff import Backoff
from djbus.exceptions import InvalidOption
from djbus.limits.kinds import KINDS, Chunk, Concurrency, Fair, Limit, Ordered, RateLimit, Unique
from djbus.tasks import options
from djbus.tasks.error_classes import ErrorClass
from djbus.tasks.function_like import FunctionLike, freeze_only_fields
from djbus.tasks.hooks import Hook
from djbus.tasks.ids import JobRef
from djbus.tasks.options import read_option
from djbus.tasks.parameters import Parameters, check_template, item_parameters_of, parameters_of

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T", bound="AnyTask")
DJANGO_DEFAULTS = {"priority": 0, "queue_name": "default", "backend": "default", "run_after": None}

if TYPE_CHECKING:
    AnyTask: TypeAlias = compat.Task[..., Any]
    _Base = compat.Task

    class Enqueued(compat.TaskResult[P, R]):
        duplicate: bool

else:
    AnyTask = compat.Task

    # Django's Task can be subscripted by type checkers only.
    class _Base(compat.TaskBase, Generic[P, R]):
        pass


@freeze_only_fields
@dataclass(frozen=True, kw_only=True)
class Task(FunctionLike, _Base[P, R]):
    """What `@djbus.task` makes. Its fields are what the decorator and `using` gave it."""

    max_attempts: int | None = None
    backoff: Backoff | None = None
    retry_on: tuple[ErrorClass, ...] | None = None
    discard_on: tuple[ErrorClass, ...] | None = None
    atomic: bool = False
    keep: float | None = None
    aliases: tuple[str, ...] = ()
    manual: bool = False
    labels: Mapping[str, str] = field(default_factory=dict, hash=False)
    # What `using(delay=...)` sets. The name `delay` is left to tell Celery's users what to write.
    start_delay: float | None = None
    expires: float | datetime | None = None
    timeout: float | None = None
    on_interrupt: str = "rerun"
    unique: Unique | None = None
    concurrency: Concurrency | None = None
    rate_limit: RateLimit | None = None
    ordered: Ordered | None = None
    fair: Fair | None = None
    chunk: Chunk | None = None
    on_failure: "AnyTask | str | None" = None
    # Left out of comparisons, so that jobs which differ only in it share one cached RowBuilder.
    after: tuple[str | int, ...] = field(default=(), compare=False, repr=False)
    # The names of the options that were given, which rank them against `TASK_OPTIONS`.
    # A label is named as "labels.<key>".
    from_decorator: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    from_using: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    # On a copy that `adopt` has applied `TASK_OPTIONS` to, the task as it was before.
    unconfigured: "OwnTask | None" = field(default=None, repr=False)

    # False for a task of Django's own `@task`, which takes only JSON and has no signature check.
    is_typed: ClassVar[bool] = True
    is_subscriber: ClassVar[bool] = False
    # False for another project's subscriber, whose options that project has settled.
    is_configurable: ClassVar[bool] = True
    # For a task of another library: the subclass of `Attempt` that runs its jobs. See `Library`.
    attempt_class: ClassVar[Any] = None
    # Whether a worker may reserve its jobs ahead even if they have `on_interrupt="dead"`.
    is_always_prefetched: ClassVar[bool] = False

    if TYPE_CHECKING:
        __name__: ClassVar[str]
        __qualname__: ClassVar[str]

    def __hash__(self) -> int:
        # The labels count, or tasks that differ only in them would collide in every cache.
        return hash((self.module_path, _hashable_options(self), frozenset(self.labels.items())))

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # `dataclass` would otherwise give the subclass a hash that leaves out the labels.
        cls.__hash__ = Task.__hash__  # type: ignore[method-assign]

    def __post_init__(self) -> None:
        self.validate()
        self.check_options()

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Run the function here and now, as if it had no decorator. No job is made."""
        return cast("R", routing.require().call(self, args, kwargs))

    def validate(self) -> None:
        """Have the backend check the function and Django's own options."""
        routing.require().validate(self)

    def check_options(self) -> None:
        """Refuse options that do not fit the function or each other."""
        if self.atomic and inspect.iscoroutinefunction(self.func):
            raise InvalidOption(
                f"{self.module_path} is async, so it cannot be atomic: "
                "Django has no transactions in async code."
            )
        if self.chunk and (conflict := self._conflict_with_chunks()):
            raise InvalidOption(f"{self.module_path} runs in chunks, so it {conflict}.")
        for key, template in self.labels.items():
            subject = f"The label {key!r} of {self.module_path}"
            read_option(subject, check_template, template, self.parameters)
        for limit in self.limits.values():
            if isinstance(limit.key, str):
                subject = f"The key of {type(limit).__name__} on {self.module_path}"
                read_option(subject, check_template, limit.key, self.parameters, "labels")

    def _conflict_with_chunks(self) -> str | None:
        if self.takes_context:
            return "cannot have takes_context: a context describes one job, and a chunk has many"
        if error := parameters_of(self.func, False).signature_error(1):
            return f"must take one list of items: {error}"
        if self.ordered:
            return (
                "cannot be ordered: an item that fails is tried again after later ones. "
                "Concurrency(1) runs one chunk at a time"
            )
        if self.unique and self.unique.until == "started":
            return 'cannot have Unique(until="started"). Drop repeated items in the function'
        if self.concurrency and self.concurrency.when_full == "discard":
            return 'cannot have when_full="discard": a whole chunk would be lost for one slot'
        if self.on_interrupt == "dead":
            return 'cannot have on_interrupt="dead": items would die for a crash of their neighbour'
        return None

    @property
    def original(self) -> AnyTask:
        """The task as its project knows it, for results and middleware. See `adoption.py`."""
        return self if self.unconfigured is None else self._placed_original

    @cached_property
    def _placed_original(self) -> AnyTask:
        assert self.unconfigured is not None
        return placed(self.unconfigured.original, self.queue_name, self.priority)

    @property
    def paths(self) -> tuple[str, str]:
        """What a pattern may match. They differ for a subscriber that has a name."""
        return self.module_path, f"{self.func.__module__}.{self.func.__qualname__}"

    @property
    def parameters(self) -> Parameters:
        """The parameters of one job."""
        if self.chunk:
            return item_parameters_of(self.func)
        return parameters_of(self.func, self.takes_context)

    @property
    def is_manual(self) -> bool:
        """Whether staff may start it. A broad pattern must not offer them `run_command`."""
        is_djbus = self.func.__module__.partition(".")[0] == "djbus"
        return self.manual and not (self.is_subscriber or is_djbus)

    @property
    def retried_errors(self) -> tuple[ErrorClass, ...] | None:
        """The errors after which a job has another attempt. None stands for all."""
        return self.retry_on

    def attempts_allowed(self, default: int) -> int:
        return self.max_attempts or default

    @property
    def limits(self) -> dict[str, Limit]:
        """The limits that are set, by the names of their options."""
        return {option: limit for option in KINDS if (limit := getattr(self, option))}

    def __reduce__(self) -> tuple[Any, ...]:
        # The function's own name leads to the task, so pickle cannot find the function itself.
        state = {one.name: getattr(self, one.name) for one in fields(self) if one.name != "func"}
        # Nor can it find a lambda in a limit, so those are taken from the declaration too.
        declared = getattr(sys.modules.get(self.func.__module__), self.func.__name__, None)
        for option, limit in self.limits.items():
            if limit is getattr(declared, option, None):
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
        """Give a copy with other options: `send.using(delay=30, max_attempts=1).enqueue(7)`."""
        owner = f"{self.module_path}.using()"
        if run_after is not None and delay is not None:
            raise InvalidOption(f"{owner} takes run_after or delay, not both.")
        given = {**changes, "run_after": run_after, "delay": delay, "after": after}
        clean = options.read(given, options.OF_USING, owner)
        clean["from_using"] = self.from_using.union(options.names(clean))
        if run_after is not None or delay is not None:
            clean.update(run_after=run_after, start_delay=clean.pop("delay", None))
        if "labels" in clean:
            clean["labels"] = {**self.labels, **clean["labels"]}
        return replace(self, **clean)

    def get_backend(self) -> compat.BaseTaskBackend:
        return routing.require().backend_for(self)

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> "Enqueued[P, R]":
        """Make a job that runs this task, as part of the current transaction: `send.enqueue(7)`."""
        return routing.require().enqueue(self, args, kwargs)

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> "Enqueued[P, R]":
        backend = self.get_backend()
        if type(backend).aenqueue is not compat.BaseTaskBackend.aenqueue:
            return cast("Enqueued[P, R]", await backend.aenqueue(self, list(args), kwargs))
        return await sync_to_async(routing.require().enqueue)(self, args, kwargs)


OwnTask: TypeAlias = Task[..., Any]
_hashable_options = attrgetter(
    *(one.name for one in fields(Task) if one.compare and one.hash is not False)
)


def placement(queue_name: str | None, priority: int | None) -> dict[str, Any]:
    given = {"queue_name": queue_name, "priority": priority}
    return {option: value for option, value in given.items() if value is not None}


def placed(task: T, queue_name: str | None, priority: int | None) -> T:
    """The task on another queue or at another priority, as after `using`, but not validated."""
    changes = placement(queue_name, priority)
    if isinstance(task, Task):
        changes["from_using"] = task.from_using.union(changes)
    return unchecked(type(task), task, **changes)


class Routing(NamedTuple):
    """What a task needs of the modules that are built on this one."""

    validate: Callable[[AnyTask], None]
    backend_for: Callable[[AnyTask], compat.BaseTaskBackend]
    enqueue: Callable[[OwnTask, Sequence[Any], Mapping[str, Any]], "Enqueued[Any, Any]"]
    find: Callable[[str], AnyTask]
    call: Callable[[OwnTask, Sequence[Any], Mapping[str, Any]], Any]


routing: Hook[Routing] = Hook(provider="djbus.tasks.routing")


class Library(NamedTuple):
    """The tasks of another library, which go by their names and need not be at any path."""

    find: Callable[[str], OwnTask | None]
    tasks: Callable[[], Iterable[OwnTask]]


library: Hook[Library] = Hook()


def _unpickle(kind: type[T], path: str, state: dict[str, Any]) -> T:
    # The first release pickled `start_delay` as "delay".
    state.setdefault("start_delay", state.get("delay"))
    return unchecked(kind, routing.require().find(path), **state)


def unchecked(kind: type[T], source: object, **changes: Any) -> T:
    """Make a task of this kind from the fields of `source`, without validating it.

    A stored job must stay readable after its queue has left QUEUES or its function has gone.
    """
    made = object.__new__(kind)
    for one in fields(kind):
        value = changes[one.name] if one.name in changes else getattr(source, one.name)
        object.__setattr__(made, one.name, value)
    return made


def undeclared(kind: type[T], **given: Any) -> T:
    """Make a task that no decorator declares. Options that are not given take their defaults."""
    defaults = {**DJANGO_DEFAULTS, "takes_context": False, "labels": {}}
    return unchecked(kind, kind, **{**defaults, **given})

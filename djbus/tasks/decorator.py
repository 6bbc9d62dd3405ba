"""`djbus.task`."""

from collections.abc import Callable, Coroutine, Sequence
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    Literal,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    Unpack,
    overload,
)

from djbus import compat
from djbus.limits.kinds import Chunk
from djbus.tasks import options, registry
from djbus.tasks.definition import DJANGO_DEFAULTS, Task

P = ParamSpec("P")
R = TypeVar("R")
Item = TypeVar("Item")
Outcomes: TypeAlias = Sequence[object] | None
Context: TypeAlias = "compat.TaskContext[Any, Any]"
Call = TypeVar("Call")
R_co = TypeVar("R_co", covariant=True)
Returned = TypeVar("Returned", bound=Outcomes | Coroutine[Any, Any, Outcomes])

if TYPE_CHECKING:

    class CalledAs(Task[P, R], Generic[P, R, Call]):
        """A task whose function is called in another way than its jobs are enqueued."""

        __call__: Call  # type: ignore[assignment]

    class _WithContext(Protocol[P, R_co]):
        @overload
        def __call__(self, context: Context, /, *args: P.args, **kwargs: P.kwargs) -> R_co: ...
        @overload
        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R_co: ...

    AsyncTask: TypeAlias = CalledAs[P, R, Callable[P, Coroutine[Any, Any, R]]]


# In each pair of overloads, the first gives an async task the type of its awaited value.
class _Decorator(Protocol):
    @overload
    def __call__(self, function: Callable[P, Coroutine[Any, Any, R]], /) -> "AsyncTask[P, R]": ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...


class _ContextDecorator(Protocol):
    @overload
    def __call__(
        self, function: "Callable[Concatenate[Context, P], Coroutine[Any, Any, R]]", /
    ) -> "CalledAs[P, R, _WithContext[P, Coroutine[Any, Any, R]]]": ...
    @overload
    def __call__(
        self, function: "Callable[Concatenate[Context, P], R]", /
    ) -> "CalledAs[P, R, _WithContext[P, R]]": ...


class _ChunkDecorator(Protocol):
    def __call__(
        self, function: Callable[[list[Item]], Returned], /
    ) -> "CalledAs[[Item], Any, Callable[[list[Item]], Returned]]": ...


@overload
def task(*, chunk: Chunk, **given: Unpack[options.TaskOptions]) -> _ChunkDecorator: ...
@overload
def task(
    function: Callable[P, Coroutine[Any, Any, R]],
    /,
    *,
    takes_context: Literal[False] = False,
    **given: Unpack[options.TaskOptions],
) -> "AsyncTask[P, R]": ...
@overload
def task(
    function: Callable[P, R],
    /,
    *,
    takes_context: Literal[False] = False,
    **given: Unpack[options.TaskOptions],
) -> Task[P, R]: ...
@overload
def task(
    *, takes_context: Literal[False] = False, **given: Unpack[options.TaskOptions]
) -> _Decorator: ...
@overload
def task(
    *, takes_context: Literal[True], **given: Unpack[options.TaskOptions]
) -> _ContextDecorator: ...
def task(function: Callable[..., Any] | None = None, /, **given: Any) -> Any:
    """Declare a module-level function as a task.

    @task(queue_name="mail", max_attempts=8)
    def send_receipt(order_id: int) -> None: ...
    """

    def declare(func: Callable[..., Any]) -> Task[..., Any]:
        owner = f"@task on {getattr(func, '__qualname__', func)}"
        clean = options.read(given, options.OF_DECORATOR, owner)
        declared: Task[..., Any] = Task(
            func=func, from_decorator=frozenset(clean), **{**DJANGO_DEFAULTS, **clean}
        )
        registry.register(declared)
        return declared

    return declare if function is None else declare(function)

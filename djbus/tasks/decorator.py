from collections.abc import Callable
from typing import Any, Concatenate, Literal, ParamSpec, TypeVar, Unpack, overload

from djbus import compat
from djbus.tasks import options, registry
from djbus.tasks.definition import Task

P = ParamSpec("P")
R = TypeVar("R")

_DJANGO_DEFAULTS = {"priority": 0, "queue_name": "default", "backend": "default", "run_after": None}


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
) -> Callable[[Callable[P, R]], Task[P, R]]: ...
@overload
def task(
    *, takes_context: Literal[True], **given: Unpack[options.TaskOptions]
) -> "Callable[[Callable[Concatenate[compat.TaskContext[Any, Any], P], R]], Task[P, R]]": ...
def task(function: Callable[..., Any] | None = None, /, **given: Any) -> Any:
    """Declare a module-level function as a task.

    @task(queue_name="mail", max_attempts=8)
    def send_receipt(order_id: int) -> None: ...
    """

    def declare(func: Callable[..., Any]) -> Task[..., Any]:
        owner = f"@task on {getattr(func, '__qualname__', func)}"
        clean = options.read(given, options.OF_DECORATOR, owner)
        declared: Task[..., Any] = Task(func=func, **{**_DJANGO_DEFAULTS, **clean})
        registry.note_aliases(declared.module_path, declared.aliases)
        return declared

    return declare if function is None else declare(function)

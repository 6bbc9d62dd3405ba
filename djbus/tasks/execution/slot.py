"""How the executor calls the project's code, so that a worker can interrupt it and nothing else."""

import os
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any, NoReturn, Protocol

from asgiref.sync import async_to_sync
from django.db import connections

from djbus.store.claims import Claim

# After a timeout, middleware has this many seconds to clean up before it is interrupted in turn.
CLEANUP = 3.0
# This grows in the child of every fork, which is cheaper to check than the process id.
_forks: list[None] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _forks.append(None))


class Slot(Protocol):
    """A place for one running job. Its deadline spans every call, from `limit` to `release`."""

    def limit(self, timeout: float | None) -> None: ...

    def paused(self) -> AbstractContextManager[None]: ...

    def call(self, claim: Claim, function: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...

    def call_async(self, claim: Claim, work: Coroutine[Any, Any, Any]) -> Any: ...

    def release(self) -> None: ...


class Unlimited:
    """The slot outside a worker, where nothing interrupts a job."""

    def limit(self, timeout: float | None) -> None:
        pass

    def paused(self) -> AbstractContextManager[None]:
        return nullcontext()

    def call(self, claim: Claim, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        return function(*args, **kwargs)

    def call_async(self, claim: Claim, work: Coroutine[Any, Any, Any]) -> Any:
        async def wait() -> Any:
            return await work

        return async_to_sync(wait)()

    def release(self) -> None:
        pass


def call(
    slot: Slot,
    claim: Claim,
    function: Callable[..., Any],
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] = {},
    is_async: bool = False,
) -> Any:
    """Run some of the project's code for the job. A child that it forks ends with it."""
    forks, error = len(_forks), None
    try:
        if is_async:
            return slot.call_async(claim, function(*args, **kwargs))
        return slot.call(claim, function, args, kwargs)
    except BaseException as raised:
        error = raised
        raise
    finally:
        if len(_forks) > forks:
            _end_fork(error)
        error = None


def close_unusable() -> None:
    """Close the connections that an interruption left in the middle of a query."""
    for one in connections.all(initialized_only=True):
        if one.connection is not None and not one.is_usable():
            one.close()


@contextmanager
def entered(
    slot: Slot, claim: Claim, managers: Iterator[AbstractContextManager[Any]]
) -> Iterator[None]:
    """Be inside these context managers, which may be interrupted as they enter and as they exit."""
    # The outer exit finds the stack empty, unless an interrupt came before the inner one began.
    with ExitStack() as stack, ExitStack() as interruptible:
        interruptible.push(lambda *raised: call(slot, claim, stack.__exit__, raised))
        call(slot, claim, _enter, (stack, managers))
        yield


def _enter(stack: ExitStack, managers: Iterator[AbstractContextManager[Any]]) -> None:
    for manager in managers:
        stack.enter_context(manager)


def _end_fork(error: BaseException | None) -> NoReturn:
    """The child would otherwise complete its parent's job, and run copies of the next ones."""
    status = error.code if isinstance(error, SystemExit) else error
    os._exit(status if isinstance(status, int) else int(status is not None))

"""Which batch's block a thread works for.

Python gives a new thread no context and records no parent, so such a thread would look like that of
another request. `Thread.start` and `ThreadPoolExecutor.submit` are therefore wrapped for as long as
any block is open. For a caller that is in no block, the wrappers only pass the call on.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial, wraps
from threading import Lock, Thread
from typing import Any

from djbus.exceptions import WrongState


@dataclass
class _Block:
    batch: int
    is_open: bool = True
    has_refused: bool = False

    def refusal(self) -> WrongState:
        return WrongState(
            f"A thread of the block of batch {self.batch} enqueued outside its transaction, so the "
            "batch would not wait for that job. Return djbus.job(...) from the thread, and enqueue "
            "that in the block."
        )


_block: ContextVar[_Block | None] = ContextVar("djbus_batch_block", default=None)


@contextmanager
def watching(batch: int | None) -> Iterator[None]:
    """Fail if a thread's enqueue is refused, as a thread's own error often reaches nobody."""
    block = None if batch is None else _Block(batch)
    outer = _block.get()
    _block.set(block)
    try:
        with _wrappers if block else nullcontext():
            yield
    finally:
        _block.set(outer)
        if block:
            block.is_open = False
    if block and block.has_refused:
        raise block.refusal()


def refuse_enqueue() -> None:
    """Raise if this thread, which is in no batch's transaction, works for an open block."""
    if (block := _block.get()) and block.is_open:
        block.has_refused = True
        raise block.refusal()


def _within(
    block: _Block | None, function: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    token = _block.set(block)
    try:
        return function(*args, **kwargs)
    finally:
        _block.reset(token)


def _start(plain: Callable[[Thread], None], thread: Thread) -> None:
    if block := _block.get():
        thread.run = partial(_within, block, thread.run)  # type: ignore[method-assign]
    plain(thread)


def _submit(plain: Callable[..., Any], pool: object, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not (block := _block.get()):
        return plain(pool, fn, *args, **kwargs)
    # A thread that the pool starts now serves others too, so only this call is the block's.
    return _within(None, plain, pool, partial(_within, block, fn), *args, **kwargs)


@contextmanager
def _wrapped(owner: type, name: str, around: Callable[..., Any]) -> Iterator[None]:
    plain = getattr(owner, name)
    wrapper = wraps(plain)(lambda *args, **kwargs: around(plain, *args, **kwargs))
    setattr(owner, name, wrapper)
    yield
    # Putting the method back would undo a wrapper that another library has added meanwhile.
    if vars(owner)[name] is wrapper:
        setattr(owner, name, plain)


class _Wrappers:
    """The first block to open puts the wrappers in place, and the last to close removes them."""

    def __init__(self) -> None:
        self._lock, self._blocks, self._installed = Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._blocks:
                self._installed.enter_context(_wrapped(Thread, "start", _start))
                self._installed.enter_context(_wrapped(ThreadPoolExecutor, "submit", _submit))
            self._blocks += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._blocks -= 1
            if not self._blocks:
                self._installed.close()


_wrappers = _Wrappers()

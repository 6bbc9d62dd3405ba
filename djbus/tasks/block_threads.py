"""Which batch's block a thread works for.

Python gives a new thread no context and records no parent, so such a thread would look like that of
another request. `Thread.start` and `ThreadPoolExecutor.submit` are therefore wrapped when the first
block opens. Outside a block, the wrappers only pass the call on.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, partial, wraps
from threading import Thread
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
    if block:
        _follow_threads()
    outer = _block.get()
    _block.set(block)
    try:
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


@cache
def _follow_threads() -> None:
    plain_start = Thread.start
    plain_submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @wraps(plain_start)
    def start(self: Thread) -> None:
        if block := _block.get():
            self.run = partial(_within, block, self.run)  # type: ignore[method-assign]
        plain_start(self)

    @wraps(plain_submit)
    def submit(self: ThreadPoolExecutor, fn: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (block := _block.get()):
            return plain_submit(self, fn, *args, **kwargs)
        # A thread that the pool starts now serves others too, so only this call is the block's.
        return _within(None, plain_submit, self, partial(_within, block, fn), *args, **kwargs)

    Thread.start = start  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign, assignment]
